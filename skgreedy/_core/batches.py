"""Batches of rows in the containers that users hold them in: cut, copied and joined."""

from copy import deepcopy
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights


def _wrap(X: Data) -> Any:
    """Return a data frame or a series of any library as narwhals', and anything else as it is."""
    return nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)


def column_names(X: Data) -> list[str] | None:
    """Return the names of a data frame's columns, if they are all text."""
    frame = _wrap(X)
    named = isinstance(frame, nw.DataFrame) and all(isinstance(c, str) for c in frame.columns)
    return frame.columns if named else None


def check_alike(X: Data, earlier: Data, estimator: Any) -> None:
    """Refuse a table whose columns are not those of an earlier one."""
    shapes: Any = [getattr(rows, "shape", ()) for rows in (X, earlier)]
    if len(shapes[0]) == len(shapes[1]) == 2 and shapes[0][1] != shapes[1][1]:
        raise ValueError(
            f"X has {shapes[0][1]} features, but {type(estimator).__name__} is expecting "
            f"{shapes[1][1]} features as input."
        )
    if (names := column_names(X)) and names != (column_names(earlier) or names):
        raise ValueError("X must have the columns of the earlier batches, in the same order.")


def take_rows(X: Data, rows: Array) -> Data:
    """Return a copy of some rows, in a container of the same kind."""
    if isinstance(frame := _wrap(X), nw.DataFrame | nw.Series):
        return frame[rows].to_native()
    X = _safe_indexing(X, rows)
    return deepcopy(X) if isinstance(X, list) else X


def _concat_frames(frames: list[Any]) -> Any:
    """Join frames whose types may differ, as they do when each batch was parsed by itself."""
    schemas = [frame.schema for frame in frames]
    for name in schemas[0]:
        dtypes = {schema.get(name) for schema in schemas} - {None}
        # A column with no values has no type.
        known = [dtype for dtype in dtypes if dtype != nw.Unknown]
        if len(dtypes) > 1 and (len(known) == 1 or all(dtype.is_numeric() for dtype in known)):
            widest = nw.Int64 if all(dtype.is_integer() for dtype in known) else nw.Float64
            common = known[0] if len(known) == 1 else widest
            frames = [frame.with_columns(frame.get_column(name).cast(common)) for frame in frames]
    return nw.concat(frames)


def stack_rows(parts: list[Data]) -> Data:
    """Join rows in a container of their own kind, or in an array if the kinds differ."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(parts, "csr")
    if len(set(map(type, parts))) == 1:
        wrapped = list(map(_wrap, parts))
        if isinstance(wrapped[0], nw.DataFrame):
            return _concat_frames(wrapped).to_native()
        if isinstance(wrapped[0], nw.Series):
            frame = _concat_frames([series.alias("values").to_frame() for series in wrapped])
            return frame["values"].alias(wrapped[0].name).to_native()
    return np.concatenate(parts)


class Batch(NamedTuple):
    X: Data
    y: Array | None
    weights: Array | None
    # Other metadata, with one entry a row.
    extras: dict[str, Data] | None = None

    @classmethod
    def checked(cls, X: Data, y: Data, sample_weight: Data, extras: Any = None) -> Batch:
        """Return the rows that carry any weight."""
        X, y = indexable(X, None if y is None else np.asarray(y))
        batch = cls(X, y, None, extras)
        if batch.n_rows == 0:
            raise ValueError("X has 0 samples; a batch needs at least one.")
        if sample_weight is None:
            return batch
        weights = check_weights(sample_weight, batch.n_rows, allow_all_zero=True)
        batch = batch._replace(weights=weights)
        return batch if weights.all() else batch.take(np.flatnonzero(weights))

    @property
    def n_rows(self) -> int:
        return self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)

    def take(self, rows: Array) -> Batch:
        """Return a copy of some rows."""
        y, weights = (None if part is None else part[rows] for part in self[1:3])
        extras = {name: take_rows(value, rows) for name, value in (self.extras or {}).items()}
        return Batch(take_rows(self.X, rows), y, weights, extras)


def join(batches: list[Batch]) -> Batch:
    """Return the rows of several batches as one."""
    targets = [batch.y for batch in batches if batch.y is not None]
    if 0 < len(targets) < len(batches) or len({y.dtype.kind in "biuf" for y in targets}) > 1:
        raise ValueError("y is not of the kind (numbers, text or None) of the earlier batches.")
    weights = [np.ones(b.n_rows) if b.weights is None else b.weights for b in batches]
    extras = [batch.extras or {} for batch in batches]
    if uneven := [name for one in extras for name in one if not all(name in e for e in extras)]:
        raise ValueError(f"{uneven[0]} came with some batches of the warm-up. Pass it with all.")
    return Batch(
        stack_rows([batch.X for batch in batches]),
        np.concatenate(targets) if targets else None,
        np.concatenate(weights) if any(b.weights is not None for b in batches) else None,
        {name: stack_rows([one[name] for one in extras]) for name in extras[0]},
    )
