"""Read X, in any container, as a table of floats with one column for each of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skgreedy._core.columns.categories import MAX_CATEGORIES
from skgreedy._core.columns.encoder import Encoder
from skgreedy._core.columns.values import CATEGORY, EMPTY, NUMBER, check_categories, read_column
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Data, Table
from skgreedy._core.validation import FLOATS, check_names

_SPARE_NAMES = 2 * MAX_CATEGORIES
_ROWS_TO_TELL = 64  # What a column of text holds.
_PLAIN_TYPES = {nw.Boolean, nw.Float32, nw.Float64, nw.Int8, nw.Int16, nw.Int32, nw.Int64}
_PLAIN_TYPES |= {nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64}
_CATEGORY_TYPES = {nw.Categorical, nw.Enum}


@record
@dataclass(frozen=True)
class Schema:
    """What each column of X holds."""

    kinds: Array
    # The text behind the codes of categories.
    names: dict[float, str] = field(default_factory=dict)
    # The columns that count as categories only because of how their first values looked.
    guessed: tuple[int, ...] = ()

    @cached_property
    def is_numeric(self) -> bool:
        return bool((self.kinds == NUMBER).all())

    @property
    def is_crowded(self) -> bool:
        """Whether there are more names than the categories that a stream counts can need."""
        return len(self.names) > _SPARE_NAMES and len(self.names) > _SPARE_NAMES * np.sum(
            self.kinds == CATEGORY
        )

    def extremes(self, table: Table) -> tuple[Array, Array]:
        """Return each column's lowest and highest value. A column of categories has 0 and 1."""
        if sparse.issparse(table):
            return table.nanmin(axis=0).toarray().ravel(), table.nanmax(axis=0).toarray().ravel()
        coded = self.kinds == CATEGORY
        return np.where(coded, 0, np.fmin.reduce(table)), np.where(coded, 1, np.fmax.reduce(table))

    def keeping(self, codes: Array) -> Schema:
        """Return the schema with only these codes' names."""
        kept = sorted(self.names.keys() & codes.tolist())
        return replace(self, names={code: self.names[code] for code in kept})

    def check_guesses(self, estimator: Any, table: Table) -> None:
        for column in self.guessed:
            check_categories(table[:, column], self.names, column_label(estimator, column))

    def categories(self, encoder: Encoder) -> list[Array | None]:
        """Return, for each column of categories, the names of those that the encoder knows."""
        found: list[Array | None] = [None] * len(self.kinds)
        for column in np.flatnonzero(self.kinds == CATEGORY).tolist():
            codes = encoder.codes_of(column).tolist()
            found[column] = np.array(sorted({self.names[code] for code in codes}), object)
        return found


def column_label(estimator: Any, column: int) -> str:
    """Return what messages call a column."""
    names = getattr(estimator, "feature_names_in_", None)
    return str(column) if names is None else repr(str(names[column]))


def is_plain(estimator: Any, X: Data) -> bool:
    """Return whether X is a finite array of the fitted width, that needs no conversion."""
    return (
        type(X) is np.ndarray
        and X.shape[1:] == (estimator.n_features_in_,)
        and X.dtype in FLOATS
        and len(X) > 0
        and "feature_names_in_" not in estimator.__dict__
        and _is_finite(X)
    )


def _is_finite(values: Array) -> bool:
    # Unlike a mask, the extremes of a large array take no memory.
    some = values if values.size < 1 << 22 else np.array([values.min(), values.max()])
    return bool(np.isfinite(some).all())


def _declared(estimator: Any, width: int) -> Array:
    """Return a mask of the columns that `categorical_features` lists."""
    listed, mask = estimator.categorical_features, np.zeros(width, bool)
    listed = [] if listed is None or isinstance(listed, str) else list(listed)
    if listed and all(isinstance(entry, bool | np.bool_) for entry in listed):
        if len(listed) != width:
            raise ValueError(
                f"categorical_features is a mask of {len(listed)} columns, but X has {width}."
            )
        return np.array(listed)
    names = list(getattr(estimator, "feature_names_in_", []))
    for entry in listed:
        if entry not in (range(width) if isinstance(entry, Integral) else names):
            raise ValueError(
                f"categorical_features lists {entry!r}, but X has no such column. Give positions "
                f"from 0 to {width - 1}, or the column names of a data frame."
            )
        mask[entry if isinstance(entry, Integral) else names.index(entry)] = True
    return mask


def _values(frame: nw.DataFrame, title: Any, dtype: Any) -> Array:
    if dtype in _PLAIN_TYPES:
        # NumPy takes these from any library, in a third of the time that narwhals needs.
        return np.asarray(frame.to_native()[title])
    series = frame.get_column(title)
    if frame.implementation.is_pyarrow() and dtype is nw.Categorical and series.null_count():
        # As an array, an Arrow dictionary gives its nulls the name of a category.
        return np.fromiter(series.to_list(), object, len(series))
    return series.to_numpy()


class Columns:
    """One view of frames, arrays and lists."""

    def __init__(self, estimator: Any, X: Data, reset: bool) -> None:
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect it first, or give partial_fit its parts.")
        self.column: Callable[[int], Array]
        # All of X in one array, unless it is a frame with columns that are not plain numbers.
        self.whole: Table
        if isinstance(frame, nw.DataFrame):
            titles = frame.columns
            check_names(estimator, titles, reset)
            if 0 in frame.shape:
                check_array(np.empty(frame.shape), estimator=estimator)
            types = list(map(type, frame.schema.values()))
            self.numeric = np.array([t in _PLAIN_TYPES for t in types])
            self.categorical = np.array([t in _CATEGORY_TYPES for t in types])
            self.column = lambda j: _values(frame, titles[j], types[j])
            self.whole = np.asarray(X) if self.numeric.all() else None
            self.shape = frame.shape
            return
        if isinstance(X, list | tuple):
            # NumPy would make text of the numbers that lie beside text.
            array = np.asarray(X)
            X = array if array.dtype.kind in "biuf" else np.array(X, object)
        elif isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
        options = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        self.whole = whole = validate_data(estimator, X, reset=reset, **options)
        self.shape, self.column = whole.shape, lambda j: whole[:, j]
        self.numeric = np.full(whole.shape[1], whole.dtype.kind in "biuf")
        self.categorical = np.zeros(whole.shape[1], bool)


def read_table(
    estimator: Any, X: Data, schema: Schema | None, used: Array | None = None
) -> tuple[Table, Schema]:
    """Return X as C-ordered floats or as a CSR array, and the schema with what X adds to it.

    Without a `schema`, this sets the estimator's `n_features_in_` and `feature_names_in_`. If the
    `used` columns are listed, the others may be left as NaN. The result may be X itself.
    """
    if schema is not None and schema.is_numeric and is_plain(estimator, X):
        return np.ascontiguousarray(X), schema
    columns = Columns(estimator, X, reset=schema is None)
    names: dict[float, str] = {}
    if schema is None:
        declared = _declared(estimator, columns.shape[1]) | columns.categorical
        schema = Schema(np.where(declared, CATEGORY, EMPTY).astype(np.int8))
    kinds, table = schema.kinds.copy(), columns.whole
    others = np.flatnonzero(~columns.numeric | (kinds > NUMBER))
    if sparse.issparse(table):
        if len(others):
            raise ValueError(
                f"X is sparse, so column {column_label(estimator, others[0])} cannot hold "
                "categories or dates. One-hot encode it, or pass a dense table."
            )
        table = sparse.csr_array(table, dtype=_float_type(table))
        if not table.has_canonical_format:
            table = table.copy()
            table.sum_duplicates()
        kinds[:] = NUMBER
    elif not len(others) and table.dtype.kind in "biuf":
        table = np.ascontiguousarray(table, _float_type(table))
        empty = np.flatnonzero(kinds == EMPTY)
        kinds[empty] = NUMBER
        gaps = empty[np.isnan(table[0, empty])]
        kinds[gaps[np.isnan(table[:, gaps]).all(axis=0)]] = EMPTY
    else:
        transposed = np.full(columns.shape[::-1], np.nan)
        for j in range(len(kinds)) if used is None else used.tolist():
            label = column_label(estimator, j)
            transposed[j], kinds[j] = read_column(columns.column(j), kinds[j], label, names)
        table = np.ascontiguousarray(transposed.T)
    _refuse_infinity(estimator, table)
    learned = used is None and not names.keys() <= schema.names.keys()
    unsure = (kinds == CATEGORY) & (schema.kinds == EMPTY) & (table.shape[0] < _ROWS_TO_TELL)
    guessed = (*schema.guessed, *np.flatnonzero(unsure).tolist())
    return table, Schema(kinds, schema.names | names if learned else schema.names, guessed)


def _float_type(table: Table) -> np.dtype:
    return table.dtype if table.dtype in FLOATS else np.dtype(np.float64)


def _refuse_infinity(estimator: Any, table: Table) -> None:
    values = table.data if sparse.issparse(table) else table
    if not _is_finite(values) and (infinite := np.isinf(values)).any():
        column = table.indices[infinite][0] if sparse.issparse(table) else infinite.any(0).argmax()
        raise ValueError(
            f"Column {column_label(estimator, int(column))} of X holds infinity. Replace it by "
            "NaN, which stands for a missing value, or by a finite number."
        )
