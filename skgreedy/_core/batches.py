"""Batches of rows in the containers that users hold them in: cut, copied and joined."""

import sys
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights


class Batch(NamedTuple):
    X: Data
    y: Array | None
    weights: Array | None

    @classmethod
    def checked(cls, X: Data, y: Data, sample_weight: Data) -> "Batch":
        """Return the rows that carry any weight."""
        X, y = indexable(X, None if y is None else np.asarray(y))
        batch = cls(X, y, None)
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

    def take(self, rows: Array) -> "Batch":
        """Return a copy of some rows."""
        y, weights = (None if part is None else part[rows] for part in self[1:])
        X = _safe_indexing(self.X, rows)
        return Batch(deepcopy(X) if isinstance(X, list) else X, y, weights)


def _stack(tables: list[Data]) -> Data:
    """Join tables in a container of their own kind."""
    libraries = {type(table).__module__.partition(".")[0] for table in tables}
    if libraries == {"pandas"}:
        return sys.modules["pandas"].concat(tables)
    if libraries == {"polars"}:
        return sys.modules["polars"].concat(tables, how="vertical_relaxed")
    return sparse.vstack(tables, "csr") if "scipy" in libraries else np.concatenate(tables)


def join(batches: list[Batch]) -> Batch:
    """Return the rows of several batches as one."""
    targets = [batch.y for batch in batches if batch.y is not None]
    if 0 < len(targets) < len(batches) or len({y.dtype.kind in "biuf" for y in targets}) > 1:
        raise ValueError("y is not of the kind (numbers, text or None) of the earlier batches.")
    weights = [np.ones(b.n_rows) if b.weights is None else b.weights for b in batches]
    return Batch(
        _stack([batch.X for batch in batches]),
        np.concatenate(targets) if targets else None,
        np.concatenate(weights) if any(b.weights is not None for b in batches) else None,
    )
