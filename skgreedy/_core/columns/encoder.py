"""The fitted map from a table of floats to the features that a solver sees."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skgreedy._core.columns.categories import GAP, CategorySums
from skgreedy._core.columns.projection import Projection, squared_norms
from skgreedy._core.compile import exact_kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Table

# What a feature makes of its column:
# VALUE    the value, clipped to [low, high], or `fill` for a gap;
# MATCH    1 for a value in [low, high]; if it has a `link`, that feature then takes its `fill`;
# MISSING  1 for a gap;
# EFFECT   what the row's category says about target number `link`.
# The result is then shifted by `origin` and multiplied by `gain`.
VALUE, MATCH, MISSING, EFFECT = range(4)
_NUMBERS = [(name, float) for name in ("low", "high", "fill", "origin", "gain")]
FEATURE = np.dtype([("role", "i4"), ("column", "i4"), ("link", "i8"), *_NUMBERS])


def new_features(role: int, columns: Array | Sequence[int], **fields: Array | float) -> Array:
    features = np.zeros(len(columns), FEATURE)
    usual = {"role": role, "column": columns, "link": -1, "low": -np.inf, "high": np.inf, "gain": 1}
    for name, value in (usual | fields).items():
        features[name] = value
    return features


@exact_kernel
def _encode(table: Array, features: Array, out: Array) -> None:
    for i in range(len(table)):
        row, encoded = table[i], out[i]
        for k in range(len(features)):
            feature = features[k]
            value = np.float64(row[feature.column])
            if feature.role == VALUE:
                value = feature.fill if np.isnan(value) else value
                value = min(max(value, feature.low), feature.high)
            elif feature.role == MISSING:
                value = np.float64(np.isnan(value))
            else:
                value = np.float64(feature.low <= value <= feature.high)
                if value and feature.role == MATCH and feature.link >= 0:
                    linked = features[feature.link]
                    encoded[feature.link] = (linked.fill - linked.origin) * linked.gain
            encoded[k] = (value - feature.origin) * feature.gain


@record
@dataclass(frozen=True)
class Encoder:
    """A stream only ever appends features, each of them 0 for the rows before."""

    features: Array
    # For each column that has EFFECT features.
    categories: dict[int, CategorySums] = field(default_factory=dict)
    # For a column of two categories: the one that is told by the absence of the other.
    baselines: dict[int, float] = field(default_factory=dict)
    # For wide sparse input, which this reduces to the table that `features` speak of.
    projection: Projection | None = None

    @cached_property
    def is_identity(self) -> bool:
        """Whether the features of a finite table are its first columns, as they are."""
        plain = new_features(VALUE, range(len(self.features)), fill=self.features["fill"])
        return self.projection is None and np.array_equal(self.features, plain)

    def dense(self, table: Table) -> Array:
        if self.projection is not None:
            return self.projection.transform(table)
        return table.toarray() if sparse.issparse(table) else table

    def transform(self, table: Table) -> Array:
        """Return the features of some rows. They may be the table itself."""
        return self.encode(self.dense(table))

    def encode(self, table: Array) -> Array:
        """Return the features of a table that is dense already."""
        as_wide = table.shape[1] == len(self.features)
        if self.is_identity and as_wide and not np.isnan(table.min(initial=0)):
            return table
        out = np.empty((len(table), len(self.features)), table.dtype)
        _encode(table, self.features, out)
        for column, sums in self.categories.items():
            self.put_effects(out, slice(None), column, sums.effects(table[:, column]))
        return out

    def put_effects(self, out: Array, rows: slice | Array, column: int, effects: Array) -> None:
        for k in np.flatnonzero(
            (self.features["column"] == column) & (self.features["role"] == EFFECT)
        ):
            out[rows, k] = effects[:, self.features["link"][k]]

    def _to_columns(self, values: Array, chosen: Array, n_columns: int) -> Array:
        """Sum the last axis, over the `chosen` features, by the column of X that they read."""
        if self.projection is not None:
            n_columns = len(self.projection.kept) + self.projection.weights.shape[1]
        sums = np.zeros((*values.shape[:-1], n_columns))
        np.add.at(sums.T, self.features["column"][chosen], values.T[chosen])
        return sums if self.projection is None else self.projection.pull_back(sums)

    def slopes(self, gradient: Array, n_columns: int) -> Array:
        """Turn derivatives by feature, on the last axis, into derivatives by column of X."""
        numbers = (self.features["role"] == VALUE) & (self.features["low"] < self.features["high"])
        return self._to_columns(gradient * self.features["gain"], numbers, n_columns)

    def follows(self, table: Table) -> Array:
        """Return which features move with their column, in each row."""
        values = self.dense(table)[:, self.features["column"]]
        inside = (self.features["low"] <= values) & (values <= self.features["high"])
        for k in np.flatnonzero((self.features["role"] == MATCH) & (self.features["link"] >= 0)):
            inside[:, self.features["link"][k]] &= ~inside[:, k]
        return inside

    def is_clipped(self, X: Array) -> Array:
        """Return which rows, given as features, have one at a limit."""
        clipped = np.zeros(len(X), bool)
        for k in np.flatnonzero(
            np.isfinite(self.features["low"]) | np.isfinite(self.features["high"])
        ):
            role, _, _, low, high, _, origin, gain = self.features[k].tolist()
            if role == VALUE and low < high:
                lowest, highest = ((np.array([low, high]) - origin) * gain).astype(X.dtype)
                clipped |= (X[:, k] <= lowest) | (X[:, k] >= highest)
        return clipped

    def lost(self, table: Table) -> Array:
        """Return each row's squared distance from the subspace that a clusterer keeps."""
        if self.projection is None:
            return np.zeros(table.shape[0])
        inside = np.linalg.norm(self.projection.transform(table).astype(float), axis=1)
        return np.maximum(squared_norms(table) - inside**2, 0)

    def restore(self, points: Array, n_columns: int) -> Array:
        """Return points in the units of X. A column that has no number there is NaN."""
        values = points / self.features["gain"] + self.features["origin"]
        if self.projection is not None and not len(self.projection.kept):
            return self._to_columns(values, self.features["role"] == VALUE, n_columns)
        return self._by_column(values, np.full((len(points), n_columns), np.nan))

    def limits(self, n_columns: int) -> Array:
        """Return the lowest and the highest value that each column is clipped to."""
        limits = np.array([self.features["low"], self.features["high"]])
        return self._by_column(limits, np.full((2, n_columns), [[-np.inf], [np.inf]]))

    def _by_column(self, values: Array, out: Array) -> Array:
        """Copy the entries of the features that are columns of X to those columns of `out`."""
        numbers, columns = self.features["role"] == VALUE, self.features["column"]
        kept = np.arange(out.shape[1]) if self.projection is None else self.projection.kept
        numbers &= columns < len(kept)
        out[:, kept[columns[numbers]]] = values[:, numbers]
        return out

    def codes_of(self, column: int) -> Array:
        """Return the values of a column that features look for."""
        own = self.features[(self.features["column"] == column) & (self.features["role"] == MATCH)]
        counted: Any = self.categories[column].codes if column in self.categories else []
        codes = np.concatenate([own["low"], counted, [self.baselines.get(column, GAP)]])
        return codes[(codes != GAP) & (codes < np.inf)]

    @property
    def codes(self) -> Array:
        columns = {
            *self.features["column"][self.features["role"] != VALUE].tolist(),
            *self.baselines,
        }
        return np.concatenate([[], *map(self.codes_of, columns)])

    @property
    def n_codes(self) -> int:
        """How many codes for "missing" there are."""
        return int(np.sum((self.features["role"] == MATCH) & (self.features["link"] >= 0)))

    @cached_property
    def columns(self) -> Array | None:
        """The columns that are read, or None for all of them."""
        return None if self.projection else np.unique(self.features["column"])

    def has_features_of(self, other: Encoder) -> bool:
        """Return whether the two make features of the same meaning."""
        names = ["role", "column", "link", "origin", "gain"]
        return (
            self.projection is other.projection
            and np.array_equal(self.features[names], other.features[names])
            and np.array_equal(
                *(e.features["low"][e.features["role"] == MATCH] for e in (self, other))
            )
        )
