"""The ScatteringFeatures transformer."""

import math
from typing import ClassVar, NamedTuple, Self

from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.limits import check_limit
from skgreedy._core.moments import Moments
from skgreedy._core.parallel import row_blocks
from skgreedy._core.parameters import AUTO, FLAG, NONE, Constraint, integer, one_of
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights
from skgreedy.wavelets._base import FixedShapeTransformer, allocate
from skgreedy.wavelets._row_format import RowFormat, float_type
from skgreedy.wavelets._scaled import ScaledTransformer, refuse_one_row
from skgreedy.wavelets.scattering._filters import auto_per_octave
from skgreedy.wavelets.scattering._geometry import (
    MAX_AUTO_SCALES,
    SEGMENT_STEPS,
    ScatteringSettings,
    geometry_for,
    segment_settings,
)
from skgreedy.wavelets.scattering._scaling import compress, path_gains

_MEMORY_ADVICE = (
    "Raise n_scales, set pooling='global' or max_order=1, or transform fewer rows at a time."
)
_ONE_ROW_ADVICE = "Fit on more rows, or set scaling to 'sqrt', 'log' or None."
# From this length on, filters for the whole signal cost more time and memory than the transform.
_MIN_SEGMENTED_LENGTH = 1 << 18
# With up to so many wavelets a scale, the work is a modest multiple of the input's size. With
# more, it is held to so many points, which take about a minute.
_USUAL_FILTERS, _MAX_POINTS = 16, 500_000_000


class _FeatureMap(NamedTuple):
    """What a worker needs beside its rows. It rebuilds the filters from this."""

    row_format: RowFormat
    settings: ScatteringSettings
    scaling: str | None

    def features(self, rows: Array) -> Array:
        # Here, because they import numba.
        from skgreedy.wavelets.scattering._cascade import scatter
        from skgreedy.wavelets.scattering._segments import scatter_in_segments

        signals = self.row_format.split(rows).reshape(-1, math.prod(self.row_format.shape))
        transform = scatter_in_segments if self.settings.segmented else scatter
        coefficients = transform(self.settings, signals)
        compress(coefficients, self.scaling, geometry_for(self.settings))
        return coefficients.reshape(len(rows), -1)


def _auto_scales(shape: tuple[int, ...], sampling: str) -> int:
    """Return the scales that leave 4 to 7 windows along the shortest side, or 2 on a tiny one."""
    side = min(shape)
    # Images are wide already, and with centred windows 3 to 5 a side cover them as evenly.
    fewest_windows = 3 if len(shape) == 2 and sampling == "centred" else 4
    return max((side // fewest_windows).bit_length() - 1, min(side.bit_length() - 1, 2))


class ScatteringFeatures(FixedShapeTransformer, ScaledTransformer):
    """Morlet scattering of signals or images: features that small shifts and warps hardly change.

    It works like a convolutional network with fixed filters. Order 0 is a local average of the
    input. Order 1 averages the magnitude of each wavelet filter's response: how much there is of
    each frequency and direction. Order 2 filters those magnitudes again: how they vary. A path is
    one such sequence of filters.

    Parameters
    ----------
    n_scales : int or "auto", default="auto"
        Octaves of wavelets (Kymatio's J). Averages span about ``2**n_scales`` samples. On signals
        of ``2**18`` samples or more, "auto" is 11, which keeps time and memory linear in length.
    n_angles : int, default=8
        Filter orientations in 180 degrees (Kymatio's L), up to 64. For images only. On large
        images the limit is lower; see :doc:`/limits`.
    n_per_octave : int or "auto", default="auto"
        First-order wavelets in an octave (Kymatio's Q), up to 256. For signals only.
    max_order : {0, 1, 2}, default=2
        The highest order.
    pooling : {"local", "global"}, default="local"
        Average in windows, or over the whole input.
    rotation_invariant : bool, default=False
        Average over the first wavelet's angle, at each angle between the two wavelets. For images
        only, and meant for use with ``pooling="global"``.
    scaling : {"auto", "sqrt", "log"} or None, default="auto"
        "auto" gives features that need no further scaling. It spaces the windows evenly, compresses
        large magnitudes and differences in overall amplitude, centres each column and gives each
        path unit variance. For that, `fit` needs at least two samples. The other options
        learn nothing, and start from Kymatio's coefficients `s`: None returns them as they are,
        "sqrt" gives ``sign(s) sqrt|s|``, and "log" gives ``sign(s) log(1 + 1e6 |s|)``.
    shape : tuple of int, default=None
        The shape of one row; with `channels`, that axis may be left out. Needed for images that
        come as flat rows, have a side under 8, or have one side over four times the other.
    channels : {"first", "last"}, default=None
        The axis of a row that holds channels, which are transformed separately.
    n_jobs : int, default=None
        Threads, or workers of the active joblib back end. -1 uses every core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_scales_ : int
        The number of scales.
    n_per_octave_ : int or None
        The number of wavelets in an octave; None for images.
    output_shape_ : tuple of int
        A row of features, reshaped to this, has the axes (channel, path, *position).
    path_names_ : list of str
        The name of each path.
    input_shape_ : tuple of int
        The shape of the rows seen in `fit`.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of str
        The input's column names, if it had any.

    Notes
    -----
    The column ``ch0_order2_j0_a45_j1_a90_y12_x8`` is channel 0, through a wavelet of scale 0 at 45
    degrees and one of scale 1 at 90, averaged around pixel (12, 8). Angles give the direction in
    which the wave travels, from axis 0 toward axis 1; scale j has a wavelength of
    ``2**j / 0.375`` pixels. For signals, ``order1_f0.175_t64`` is the frequency of 0.175 times the
    sampling rate, around time step 64.

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import ScatteringFeatures
    >>> images = np.random.default_rng(0).random((5, 32, 32))
    >>> scattering = ScatteringFeatures(n_scales=3, n_angles=4)
    >>> scattering.fit_transform(images).shape
    (5, 976)
    >>> scattering.output_shape_
    (1, 61, 4, 4)
    """

    _max_dims = 2
    _fixed_parameters = (
        "n_scales",
        "n_angles",
        "n_per_octave",
        "max_order",
        "pooling",
        "rotation_invariant",
        "scaling",
        "shape",
        "channels",
    )
    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_scales": AUTO | integer(1),
        "n_angles": integer(1, 64),
        "n_per_octave": AUTO | integer(1, 256),
        "max_order": integer(0, 2),
        "pooling": one_of("local", "global"),
        "rotation_invariant": FLAG,
        "scaling": NONE | one_of("auto", "sqrt", "log"),
    }

    def __init__(
        self,
        n_scales: int | str = "auto",
        *,
        n_angles: int = 8,
        n_per_octave: int | str = "auto",
        max_order: int = 2,
        pooling: str = "local",
        rotation_invariant: bool = False,
        scaling: str | None = "auto",
        shape: tuple[int, ...] | None = None,
        channels: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_scales = n_scales
        self.n_angles = n_angles
        self.n_per_octave = n_per_octave
        self.max_order = max_order
        self.pooling = pooling
        self.rotation_invariant = rotation_invariant
        self.scaling = scaling
        self.shape = shape
        self.channels = channels
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _configure(self) -> None:
        shape = self._row_format_.shape
        local_sampling = "centred" if self.scaling == "auto" else "kymatio"
        auto = self.n_scales == "auto"
        window_scales = _auto_scales(shape, local_sampling) if auto else int(self.n_scales)
        is_long = len(shape) == 1 and shape[0] >= _MIN_SEGMENTED_LENGTH
        self.n_scales_ = MAX_AUTO_SCALES if auto and is_long else window_scales
        self.n_per_octave_ = None
        if len(shape) == 1:
            if self.rotation_invariant:
                raise ValueError(
                    "rotation_invariant needs images, but the rows are signals. If they are "
                    "flattened images, set shape=(height, width)."
                )
            auto = self.n_per_octave == "auto"
            self.n_per_octave_ = auto_per_octave(shape[0]) if auto else int(self.n_per_octave)
        self._settings_ = ScatteringSettings(
            shape=shape,
            n_scales=self.n_scales_,
            n_filters=self.n_per_octave_ or int(self.n_angles),
            max_order=int(self.max_order),
            rotation_invariant=bool(self.rotation_invariant),
            sampling="global" if self.pooling == "global" else local_sampling,
            segmented=is_long and shape[0] >= SEGMENT_STEPS[-1] << self.n_scales_,
            extra_window_scales=window_scales - self.n_scales_,
        )
        self._scaling_ = self.scaling
        self._check_work(self._settings_)
        geometry = geometry_for(self._settings_)
        self.path_names_ = list(geometry.labels)
        n_paths = len(geometry.labels)
        self.output_shape_ = self._row_format_.n_channels, n_paths, *map(len, geometry.positions)

    def _check_work(self, settings: ScatteringSettings) -> None:
        if settings.n_filters <= _USUAL_FILTERS:
            return
        name = "n_per_octave" if self.n_per_octave_ else "n_angles"
        cause = f"{name}={settings.n_filters} on inputs of shape {settings.shape}"
        if settings.segmented:
            wavelets = settings.n_scales, settings.n_filters, settings.max_order
            settings = segment_settings(*wavelets, SEGMENT_STEPS[-1])
        check_limit(
            geometry_for(settings).n_points,
            _MAX_POINTS,
            cause + " needs {} filter values",
            f"Lower {name} ({_USUAL_FILTERS} always passes) or n_scales, or shrink the inputs.",
        )

    def _names(self) -> list[str]:
        positions = geometry_for(self._settings_).position_labels()
        return [
            f"{channel}{path}{position}"
            for channel in self._row_format_.channel_labels()
            for path in self.path_names_
            for position in positions
        ]

    @property
    def _feature_map(self) -> _FeatureMap:
        return _FeatureMap(self._row_format_, self._settings_, self._scaling_)

    def _allocate(self, rows: Array) -> Array:
        return allocate(len(rows), math.prod(self.output_shape_), float_type(rows), _MEMORY_ADVICE)

    def _blocks(self, rows: Array) -> list[slice]:
        # Here, because it imports numba.
        from skgreedy.wavelets.scattering._cascade import rows_per_block

        size = 1
        if not self._settings_.segmented:
            size = rows_per_block(self._settings_, float_type(rows), self._row_format_.n_channels)
        return row_blocks(len(rows), row_bytes=1, block_bytes=size)

    def _column_gains(self, moments: Moments) -> Array:
        return path_gains(moments, geometry_for(self._settings_))

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn the shape of the rows and, with ``scaling="auto"``, the scale of each path.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Signals or images.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts in the scaling.

        Returns
        -------
        self : ScatteringFeatures
        """
        rows = self._start(X)
        weights = check_weights(sample_weight, len(rows))
        if self._scaling_ == "auto":
            refuse_one_row(weights, _ONE_ROW_ADVICE)
            self._learn_scaling(rows, weights)
        return self

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add a batch to the learned scaling, which ends up as after `fit` on all the batches.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : ScatteringFeatures
        """
        rows = self._start_or_read(X)
        weights = check_weights(sample_weight, len(rows), allow_all_zero=True)
        if self._scaling_ == "auto":
            self._learn_scaling(rows, weights)
        return self

    @all_or_nothing
    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and return the features of the same rows, computing them once.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        features : ndarray of shape (n_samples, prod(output_shape_))
        """
        rows = self._start(X)
        if self._scaling_ != "auto":
            return self._transform(rows, scaled=False)
        out, weights = self._allocate(rows), check_weights(sample_weight, len(rows))
        refuse_one_row(weights, _ONE_ROW_ADVICE)
        return self._learn_scaling_and_transform(rows, weights, out)

    @lazy_on_dask
    def transform(self, X: Data) -> Array:
        """Return the features of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, *input_shape_)

        Returns
        -------
        features : ndarray of shape (n_samples, prod(output_shape_))
            float64 for float64 input, and float32 otherwise.
        """
        return self._transform(self._read(X), scaled=self._scaling_ == "auto")
