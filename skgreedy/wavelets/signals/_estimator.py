"""The SignalFeatures transformer."""

from typing import Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skgreedy._core.batches import column_names
from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.moments import Moments
from skgreedy._core.parallel import row_blocks
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_names, check_weights
from skgreedy.wavelets._base import allocate
from skgreedy.wavelets._row_format import RowFormat
from skgreedy.wavelets._scaled import ScaledTransformer, refuse_one_row
from skgreedy.wavelets.signals._model import SignalModel
from skgreedy.wavelets.signals._reading import check_channel_names, read_recordings

# A stream keeps its first rows, to learn the filters again, until it has this many rows or values.
_WARM_UP_ROWS, _WARM_UP_VALUES = 256, 1 << 22
# Rows in a task: enough to hide its overhead, and a multiple of the lanes of scattering.
_BLOCK_ROWS = 64
# A task with more values than this is cut further, which bounds the working memory.
_BLOCK_VALUES = 1 << 21
_ONE_ROW_ADVICE = "Fit on more recordings, or cut this one into pieces."


class SignalFeatures(ScaledTransformer):
    """Turn time series into a table of standardised features, for any classifier or regressor.

    Most features are occupancies: the fraction of time in which a short convolution filter's
    response exceeds a threshold. The rest are those of `ScatteringFeatures`. Both are measured over
    the whole recording, and over halves, quarters and eighths of it. The filters and thresholds are
    fitted to the training signals, without labels and without randomness.

    Recordings may have any lengths, gaps, and several channels, which filters also read together.

    Parameters
    ----------
    channels : {"first", "last"}, default=None
        The axis of a recording that holds channels, if it has two axes.
    n_jobs : int, default=None
        Threads, or workers of the active joblib back end. -1 uses every core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    resolutions_ : list of int
        The number of columns up to and including each level: the whole recording, halves,
        quarters and eighths.
    n_channels_ : int
        The number of channels.
    typical_length_ : int
        The length that the filters were sized for: about the median of the training recordings.
    n_features_in_ : int
        The number of values in the longest row seen in `fit`.
    feature_names_in_ : ndarray of str
        The input's column names, if it had any.

    Notes
    -----
    The column ``level1_t25-75_ch0_ch3_detail4_step6_w2100`` is the occupancy of filter 2100 from
    25% to 75% of the recording. That filter reads, every 6 samples, the differences between means
    of 4 samples in channels 0 and 3. A name that ends in two filters counts the time in which both
    exceed a threshold. ``level0_t0-100_ch0_order1_f0.175`` is a path of `ScatteringFeatures`.

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import SignalFeatures
    >>> rng = np.random.default_rng(0)
    >>> recordings = [rng.normal(size=(3, length)) for length in (90, 120, 150)]
    >>> features = SignalFeatures(channels="first")
    >>> features.fit_transform(recordings).shape == (3, features.resolutions_[-1])
    True
    >>> features.n_channels_, features.typical_length_
    (3, 120)
    """

    _fixed_parameters = ("channels",)
    _model_: SignalModel
    # The recordings and weights of a stream that is still warming up.
    _kept_: tuple[list[Array], Array] | None

    def __init__(
        self, *, channels: str | None = None, n_jobs: int | None = None, verbose: bool = False
    ) -> None:
        self.channels = channels
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _start(self, X: Data) -> list[Array]:
        """Forget earlier calls, learn the format of X, and return its recordings."""
        self._start_or_resume(resume=False)
        reading = read_recordings(X, self.channels, self)
        recordings, self._fixed_length_, width, self._channel_names_ = reading
        if names := column_names(X):
            check_names(self, names, reset=True)
        self.n_features_in_, self.n_channels_ = width, len(recordings[0])
        self._kept_ = None
        return recordings

    def _read(self, X: Data) -> list[Array]:
        """Return the recordings of X, which must have the channels seen in `fit`."""
        known = list(getattr(self, "feature_names_in_", ()))
        names = column_names(X) if known else None
        # Padded frames may be of different widths, but the columns that they share must agree.
        if names and (self._fixed_length_ or names[: len(known)] != known[: len(names)]):
            check_names(self, names, reset=False)
        recordings, length, width, labels = read_recordings(X, self._fixed_["channels"], self)
        check_channel_names(labels, self._channel_names_)
        if len(recordings[0]) != self.n_channels_:
            raise ValueError(
                f"X has {len(recordings[0])} channels, but fit saw {self.n_channels_}. Check which "
                "axis holds them, and fill a channel that is missing with NaN."
            )
        if length and self._fixed_length_ and length != self._fixed_length_:
            raise ValueError(
                f"X has {width} features, but SignalFeatures is expecting {self.n_features_in_} "
                f"features as input: rows of {self._fixed_length_} samples, not {length}. If the "
                "recordings are meant to have another length, pass them as a list."
            )
        if length == 1 < self.typical_length_:
            raise ValueError(
                "X has rows of one sample. If it is one recording, put it in a list: [recording]."
            )
        return recordings

    def _learn_filters(self, recordings: list[Array], weights: Array) -> None:
        self._model_ = SignalModel.learn(recordings, weights)
        self.resolutions_ = list(self._model_.resolutions)
        self.typical_length_ = self._model_.typical_length
        self._moments_ = Moments.of_nothing(self.resolutions_[-1])

    def _start_fit(self, X: Data, sample_weight: Data) -> tuple[list[Array], Array]:
        recordings = self._start(X)
        weights = check_weights(sample_weight, len(recordings))
        refuse_one_row(weights, _ONE_ROW_ADVICE)
        self._learn_filters(recordings, weights)
        return recordings, weights

    def _warm_up(
        self, kept: list[Array], kept_weights: Array, batch: list[Array], weights: Array
    ) -> tuple[list[Array], Array]:
        """Add a batch to a stream's first rows, and return those that the scaling has to learn."""
        new = [batch[index] for index in np.flatnonzero(weights)]
        seen = kept + new, np.r_[kept_weights, weights[weights > 0]]
        n_rows, n_values = len(seen[0]), sum(recording.size for recording in seen[0])
        is_warm = n_rows >= _WARM_UP_ROWS or n_values >= _WARM_UP_VALUES
        self._kept_ = None if is_warm else (kept + [row.copy() for row in new], seen[1])
        # Only at each power of two, so that a row is transformed about three times in all.
        if is_warm or n_rows.bit_length() > len(kept).bit_length():
            self._learn_filters(*seen)
            return seen
        return batch, weights

    def _names(self) -> list[str]:
        row_format = RowFormat((), self._fixed_["channels"], self.n_channels_)
        return self._model_.names(row_format.channel_labels())

    @property
    def _feature_map(self) -> SignalModel:
        return self._model_

    def _allocate(self, rows: list[Array]) -> Array:
        advice = "Transform fewer recordings at a time."
        return allocate(len(rows), self.resolutions_[-1], np.dtype(np.float32), advice)

    def _blocks(self, rows: list[Array]) -> list[slice]:
        blocks = []
        for block in row_blocks(len(rows), row_bytes=1, block_bytes=_BLOCK_ROWS):
            largest = max(recording.size for recording in rows[block])
            for part in row_blocks(block.stop - block.start, largest, _BLOCK_VALUES):
                blocks.append(slice(block.start + part.start, block.start + part.stop))
        return blocks

    def _column_gains(self, moments: Moments) -> Array:
        return self._model_.gains(moments)

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn the filters, their thresholds, and the scale of each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_times), or with an axis for channels; or a list
            Two recordings or more. In a list, they may differ in length. NaN is padding at the
            end of a recording, and a gap inside it.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How much each recording counts.

        Returns
        -------
        self : SignalFeatures
        """
        self._learn_scaling(*self._start_fit(X, sample_weight))
        return self

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from one more batch.

        Until a stream has brought 256 recordings, or four million values, they are kept, and are
        fitted afresh whenever their number reaches a power of two. From then on, or after `fit`,
        the filters stay as they are, and only the scale of the columns is updated.

        Parameters
        ----------
        X : array-like or list
            As in `fit`, but one recording is enough.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : SignalFeatures
        """
        if is_resumed := hasattr(self, "_model_"):
            self._start_or_resume(resume=True)
            recordings = self._read(X)
        else:
            recordings = self._start(X)
            self._kept_ = [], np.empty(0)
        weights = check_weights(sample_weight, len(recordings), allow_all_zero=is_resumed)
        if self._kept_ is not None:
            recordings, weights = self._warm_up(*self._kept_, recordings, weights)
        self._learn_scaling(recordings, weights)
        return self

    @all_or_nothing
    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and return the features of the same recordings, computing them once.

        Parameters
        ----------
        X : array-like or list
            As in `fit`.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        features : ndarray of float32, of shape (n_samples, resolutions_[-1])
        """
        recordings, weights = self._start_fit(X, sample_weight)
        return self._learn_scaling_and_transform(recordings, weights, self._allocate(recordings))

    @lazy_on_dask
    def transform(self, X: Data) -> Array:
        """Return the features of each recording.

        Parameters
        ----------
        X : array-like or list
            As in `fit`. Recordings in a list may have any lengths.

        Returns
        -------
        features : ndarray of float32, of shape (n_samples, resolutions_[-1])
        """
        check_is_fitted(self)
        return self._transform(self._read(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
