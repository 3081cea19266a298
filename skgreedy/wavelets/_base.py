"""What the wavelet transformers share: reading rows, and filling an output block by block."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skgreedy._core.base import Estimator
from skgreedy._core.limits import check_memory
from skgreedy._core.parallel import map_tasks
from skgreedy._core.parameters import NONE, Constraint, integer, one_of
from skgreedy._core.progress import progress
from skgreedy._core.typing import Array, Data
from skgreedy.wavelets._row_format import RowFormat, find_row_format

_SIDE = integer(1)
_SHAPE = Constraint(
    "a tuple of positive integers",
    lambda v: isinstance(v, tuple | list) and len(v) > 0 and all(map(_SIDE.accepts, v)),
)


def allocate(n_rows: int, width: int, dtype: np.dtype, advice: str) -> Array:
    """Return an empty table, or refuse one that the system would grant and then fail to fill."""
    what = f"The output, {n_rows:,} rows of {width:,} {dtype} columns,"
    check_memory(n_rows * width * dtype.itemsize, what, advice)
    return np.empty((n_rows, width), dtype)


def holds_arrays(X: Data) -> bool:
    """Tell whether X is an array or a series whose every element is a row."""
    is_flat = len(getattr(X, "shape", ())) == 1 and not sparse.issparse(X)
    return is_flat and np.ndim(next(iter(X), 0)) > 0


def check_real(X: Data, owner: Any) -> Array:
    """Return X as a numeric array. Integers stay, to be converted a block at a time."""
    X = check_array(X, allow_nd=True, ensure_all_finite=False, estimator=owner, input_name="X")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    if X.size == 0:
        raise ValueError(f"X has shape {X.shape}, so its rows are empty.")
    return X


def check_numbers(X: Data, owner: Any) -> Array:
    """Return X as a finite numeric array."""
    if isinstance(X, list | tuple) or holds_arrays(X):
        if len(shapes := {np.shape(row) for row in X}) > 1:
            raise ValueError(
                f"The rows of X have different shapes, such as {shapes.pop()} and {shapes.pop()}. "
                "Pad or crop them to one size. For signals of unequal length, use SignalFeatures."
            )
        X = np.asarray(list(X))
    X = check_real(X, owner)
    try:
        assert_all_finite(X, input_name="X")
    except ValueError as error:
        if np.isnan(X).any():
            raise ValueError(
                f"X contains NaN, which {type(owner).__name__} cannot take. Fill it in. For "
                "signals with gaps, or padded with NaN, use SignalFeatures."
            ) from error
        raise
    return X


class WaveletTransformer(TransformerMixin, Estimator, ABC):
    """Base of the transformers that take signals, images or volumes, and return a table."""

    _constraints: ClassVar[dict[str, Constraint]] = {"channels": NONE | one_of("first", "last")}
    # What a made-up row may hold, to show the shape of a lazy answer.
    _blank = 1.0
    channels: str | None
    n_jobs: int | None
    verbose: bool

    @abstractmethod
    def _names(self) -> list[str]:
        """Return the name of each output column."""

    def _map(
        self, function: Callable[[Any], Any], tasks: list[Any], blocks: list[slice]
    ) -> Iterator[tuple[slice, Any]]:
        """Yield each block with the result of its task."""
        results = map_tasks(function, tasks, self.n_jobs)
        shown = progress(results, self.verbose, type(self).__name__, len(tasks))
        return zip(blocks, shown, strict=True)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return the name of each output column.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the columns seen in `fit`.

        Returns
        -------
        names : ndarray of str, of shape (n_features_out,)
        """
        check_is_fitted(self)
        if input_features is not None:
            known = getattr(self, "feature_names_in_", None)
            if known is not None and not np.array_equal(input_features, known):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features, "
                    f"{self.n_features_in_}, but has {len(input_features)}."
                )
        return np.array(self._names(), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class FixedShapeTransformer(WaveletTransformer):
    """Base of those whose rows all have one shape, with no values missing."""

    _constraints: ClassVar[dict[str, Constraint]] = {"shape": NONE | _SHAPE}
    _max_dims: ClassVar[int]
    shape: tuple[int, ...] | None
    input_shape_: tuple[int, ...]
    _row_format_: RowFormat

    @abstractmethod
    def _configure(self) -> None:
        """Fix every setting that follows from the parameters and the format."""

    def _start(self, X: Data) -> Array:
        """Forget earlier calls, learn the format of X, and return its rows."""
        self._start_or_resume(resume=False)
        rows = check_numbers(X, self)
        shape = None if self.shape is None else tuple(map(int, self.shape))
        self._row_format_ = find_row_format(rows.shape[1:], shape, self.channels, self._max_dims)
        validate_data(self, X, skip_check_array=True)
        self.input_shape_ = rows.shape[1:]
        self.n_features_in_ = self._row_format_.size
        self._configure()
        return rows

    def _start_or_read(self, X: Data) -> Array:
        """Return the rows of one batch of a stream."""
        if not hasattr(self, "input_shape_"):
            return self._start(X)
        self._start_or_resume(resume=True)
        return self._read(X)

    def _read(self, X: Data) -> Array:
        """Return the rows of X, which must have the format seen in `fit`."""
        check_is_fitted(self)
        if hasattr(X, "columns") or (hasattr(self, "feature_names_in_") and np.ndim(X) == 2):
            validate_data(self, X, skip_check_array=True, reset=False)
        rows, row_format = check_numbers(X, self), self._row_format_
        either_form = (row_format.row_shape, (row_format.size,)) if self.shape is not None else ()
        if rows.shape[1:] not in (self.input_shape_, *either_form):
            name, width = type(self).__name__, math.prod(rows.shape[1:])
            widths = f" X has {width} features, but {name} is expecting {row_format.size} features"
            raise ValueError(
                f"X has rows of shape {rows.shape[1:]}, but fit saw shape {self.input_shape_}."
                + (f"{widths} as input." if width != row_format.size else "")
            )
        return rows
