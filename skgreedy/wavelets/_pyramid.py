"""The WaveletPyramid transformer."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import ClassVar, Self

import pywt
from sklearn.utils.validation import check_is_fitted

from skgreedy._core.batches import column_names
from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.parallel import row_blocks
from skgreedy._core.parameters import AUTO, Constraint, integer, one_of
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data
from skgreedy.wavelets._base import FixedShapeTransformer, allocate, check_numbers
from skgreedy.wavelets._decomposition import Decomposition
from skgreedy.wavelets._row_format import float_type

_WAVELET = Constraint(
    "a name in pywt.wavelist(kind='discrete') or a pywt.Wavelet",
    lambda value: (
        isinstance(value, pywt.Wavelet)
        or (isinstance(value, str) and value in pywt.wavelist(kind="discrete"))
    ),
)


class WaveletPyramid(FixedShapeTransformer):
    """Discrete wavelet coefficients of signals, images or volumes, in columns from coarse to fine.

    The first ``resolutions_[l]`` columns describe the input at resolution `l`. They keep the
    distances between those approximations if the wavelet is orthonormal, the mode is
    "periodization" and ``2**n_levels`` divides every side.

    Parameters
    ----------
    wavelet : str or pywt.Wavelet, default="haar"
        Any discrete wavelet of PyWavelets.
    n_levels : int or "auto", default="auto"
        How many times to halve the input. "auto" goes on while the shortest side holds the filter.
    drop_levels : int, default=0
        How many of the finest levels to leave out.
    mode : str, default="periodization"
        How to extend the input past its edges: any of ``pywt.Modes.modes``.
    shape : tuple of int, default=None
        The shape of one row; with `channels`, that axis may be left out. Needed for flat rows
        that are not signals, for volumes, and for images with a side under 8 or one side over
        four times the other.
    channels : {"first", "last"}, default=None
        The axis of a row that holds channels, which are transformed separately.
    n_jobs : int, default=None
        Threads, or workers of the active joblib back end. -1 uses every core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_levels_ : int
        The number of levels, dropped ones included.
    resolutions_ : list of int
        The number of columns up to and including each level.
    input_shape_ : tuple of int
        The shape of the rows seen in `fit`.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of str
        The input's column names, if it had any.

    Notes
    -----
    The column ``ch0_level1_ad_2_3`` is channel 0, level 1 (0 is the coarsest approximation),
    PyWavelets' band "ad" (low-pass along axis 0, high-pass along axis 1), at index (2, 3).

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import WaveletPyramid
    >>> images = np.random.default_rng(0).random((5, 28, 28))
    >>> pyramid = WaveletPyramid(n_levels=2).fit(images)
    >>> pyramid.resolutions_
    [49, 196, 784]
    >>> np.allclose(pyramid.inverse_transform(pyramid.transform(images)), images)
    True
    """

    _max_dims = 3
    _fixed_parameters = ("wavelet", "n_levels", "drop_levels", "mode", "shape", "channels")
    _constraints: ClassVar[dict[str, Constraint]] = {
        "wavelet": _WAVELET,
        "n_levels": AUTO | integer(0),
        "drop_levels": integer(0),
        "mode": one_of(*pywt.Modes.modes),
    }

    def __init__(
        self,
        wavelet: str | pywt.Wavelet = "haar",
        *,
        n_levels: int | str = "auto",
        drop_levels: int = 0,
        mode: str = "periodization",
        shape: tuple[int, ...] | None = None,
        channels: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.wavelet = wavelet
        self.n_levels = n_levels
        self.drop_levels = drop_levels
        self.mode = mode
        self.shape = shape
        self.channels = channels
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _configure(self) -> None:
        shape = self._row_format_.shape
        auto = self.n_levels == "auto"
        self.n_levels_ = pywt.dwtn_max_level(shape, self.wavelet) if auto else int(self.n_levels)
        if self.n_levels_ > (most := max(shape).bit_length()):
            raise ValueError(
                f"n_levels={self.n_levels} is too many for inputs of shape {shape}: "
                f"use at most {most}, or 'auto'."
            )
        if self.drop_levels > self.n_levels_:
            raise ValueError(
                f"drop_levels={self.drop_levels} is more than the {self.n_levels_} levels that "
                "there are: lower it, or raise n_levels."
            )
        n_kept = self.n_levels_ - int(self.drop_levels)
        self._decomposition_ = Decomposition(
            self._row_format_, self.wavelet, self.mode, self.n_levels_, n_kept
        )
        halved = self._decomposition_.shapes()[2:]
        if "reflect" in self.mode and any(1 in sides for sides in halved):
            raise ValueError(
                f"mode={self.mode!r} cannot extend a side of one sample, which inputs of shape "
                f"{shape} reach in {self.n_levels_} levels: lower n_levels, or change the mode."
            )
        self.resolutions_ = list(accumulate(self._decomposition_.widths()))

    def _names(self) -> list[str]:
        return self._decomposition_.names()

    def _fill(self, function: Callable[[Array], Array], rows: Array, out: Array) -> Array:
        blocks = row_blocks(len(rows), self.n_features_in_ * out.itemsize)
        for block, result in self._map(function, [rows[block] for block in blocks], blocks):
            out[block] = result
        return out

    @all_or_nothing
    def fit(self, X: Data, y: Data = None) -> Self:
        """Learn the shape of the rows. Nothing depends on their values.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Signals, images or volumes.
        y : ignored

        Returns
        -------
        self : WaveletPyramid
        """
        self._start(X)
        return self

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Fit on the first batch, and check the shape of later ones.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
        y : ignored

        Returns
        -------
        self : WaveletPyramid
        """
        self._start_or_read(X)
        return self

    @lazy_on_dask
    def transform(self, X: Data) -> Array:
        """Return the coefficients of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, *input_shape_)

        Returns
        -------
        coefficients : ndarray of shape (n_samples, resolutions_[-1])
            float64 for float64 input, and float32 otherwise.
        """
        rows, advice = self._read(X), "Raise drop_levels, or transform fewer rows at a time."
        out = allocate(len(rows), self.resolutions_[-1], float_type(rows), advice)
        return self._fill(self._decomposition_.decompose, rows, out)

    def inverse_transform(self, X: Data) -> Array:
        """Rebuild rows from their coefficients. Dropped levels count as zero.

        Parameters
        ----------
        X : array-like of shape (n_samples, resolutions_[-1])
            Named columns must be those of `get_feature_names_out`, in that order.

        Returns
        -------
        rows : ndarray of shape (n_samples, *input_shape_)
        """
        check_is_fitted(self)
        table, width = check_numbers(X, self), self.resolutions_[-1]
        if table.shape[1:] != (width,):
            raise ValueError(
                f"X has shape {table.shape}, but this pyramid gives rows of {width} coefficients."
            )
        names = column_names(X)
        if names is not None and names != self._names():
            raise ValueError(
                "The columns of X must have the names that get_feature_names_out gives, in the "
                "same order. Select them by those names, or pass an array."
            )
        dtype = float_type(table)
        out = allocate(len(table), self.n_features_in_, dtype, "Invert fewer rows at a time.")
        self._fill(partial(self._decomposition_.reconstruct, dtype=dtype), table, out)
        return out.reshape(len(table), *self.input_shape_)
