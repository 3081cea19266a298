"""Weighted rows, and the two ways to remember many of them in little space."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skgreedy._core.rollback import overwrite
from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# A mean of fewer rows than this would give those rows away.
_MIN_GROUP_SIZE = 4
# The most means, counted in numbers, that a summary keeps.
_SUMMARY_SIZE = 1 << 14
# How many rows it looks at for each mean, and how many directions of correlation it keeps.
_ROWS_A_GROUP, _N_FACTORS = 32, 16
_MIN_GROUP_SHARE = 0.25  # Of an equal share of a sample, so that rare classes are seen too.


class Samples(NamedTuple):
    """Rows as a solver gets them: finite floats, with positive weights.

    y holds class codes, or has one column an output. A clusterer's rows are all of class 0.
    """

    X: Array
    y: Array
    weights: Array

    def take(self, rows: slice | Array) -> Samples:
        return Samples(self.X[rows], self.y[rows], self.weights[rows])


def odds_per_weight(counts: Array, totals: Array, size: int) -> Array:
    """Return, for groups of these counts and weights, the odds that give about `size` rows."""
    quota = size * np.maximum(counts / counts.sum(), _MIN_GROUP_SHARE / np.count_nonzero(counts))
    return quota / np.maximum(totals, 1e-300)


def sample_by_group(
    groups: Array, weights: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw about `size` rows, sorted by group, and return them with their new weights.

    Small groups are kept whole, and heavy rows are the more likely to be drawn.
    """
    if len(groups) <= size:
        chosen = np.argsort(groups, kind="stable")
        return chosen, weights[chosen]
    counts, totals = np.bincount(groups), np.bincount(groups, weights)
    odds = np.minimum(1, weights * odds_per_weight(counts, totals, size)[groups])
    chosen = np.flatnonzero(rng.random(len(groups)) < odds)
    if len(missed := np.setdiff1d(np.flatnonzero(counts), groups[chosen])):
        chosen = np.append(chosen, [np.argmax(groups == group) for group in missed])
    chosen = chosen[np.argsort(groups[chosen], kind="stable")]
    return chosen, weights[chosen] / odds[chosen]


@record
@dataclass(frozen=True)
class Reservoir:
    """A priority sample of a stream's rows (Duffield, Lund & Thorup), as parallel arrays.

    A row's priority is its importance over a uniform random number, and the highest are kept. A
    kept row stands for ``max(threshold / importance, 1)`` rows of the stream.
    """

    arrays: tuple[Array, ...] = ()
    priorities: Array = field(default_factory=lambda: np.empty(0))
    # The highest priority that has been dropped.
    threshold: float = 1.0

    def __len__(self) -> int:
        return len(self.priorities)

    def widened(self, n_new: int) -> Reservoir:
        """Append columns of zeros to the first array."""
        first = [np.pad(X, [(0, 0), (0, n_new)]) for X in self.arrays[:1]]
        return replace(self, arrays=(*first, *self.arrays[1:]))

    def take(self, rows: Array) -> Reservoir:
        arrays = tuple(array[rows] for array in self.arrays)
        return Reservoir(arrays, self.priorities[rows], self.threshold)

    def scaled(self, factor: float) -> Reservoir:
        """Multiply the importance of all rows so far."""
        return Reservoir(self.arrays, self.priorities * factor, self.threshold * factor)

    def added(
        self,
        new: tuple[Array, ...],
        capacity: int,
        rng: np.random.Generator,
        importance: Array | float = 1.0,
        decay: float = 1.0,
    ) -> Reservoir:
        """Return the sample after it has been offered rows. This one must not be used again.

        `decay` multiplies the importance of the earlier rows, so that recent ones prevail.
        """
        held, offered = self.priorities * decay, importance / (1 - rng.random(len(new[0])))
        both = np.concatenate([held, offered])
        cut = -1.0
        if len(both) > capacity:
            cut = float(np.partition(both, -capacity - 1)[-capacity - 1])
        stay, enter = held > cut, np.flatnonzero(offered > cut)
        free = np.flatnonzero(~stay)
        old = self.arrays or [array[:0] for array in new]
        pairs = list(zip((*old, held), (*new, offered), strict=True))
        if len(free) == len(enter) and all(np.can_cast(b.dtype, a.dtype) for a, b in pairs):
            *arrays, priorities = (overwrite(a, free, b[enter]) for a, b in pairs)
        else:
            *arrays, priorities = (np.concatenate([a[stay], b[enter]]) for a, b in pairs)
        return Reservoir(tuple(arrays), priorities, max(self.threshold * decay, cut))


@record
@dataclass(frozen=True)
class Summary:
    """Where the rows of a `fit` lay, so that `partial_fit` can remember them without the rows.

    It is a mixture of Gaussians, one for each group of rows, that share their correlations.
    """

    origin: Array
    unit: Array
    # For each group, as multiples of `unit`: the mean's offset from `origin`, and the spread.
    offsets: Array
    spreads: Array
    labels: Array
    masses: Array
    # The correlation matrix is factors.T @ factors, but for its diagonal.
    factors: Array

    @classmethod
    def of(cls, X: Array, weights: Array, groups: Array, labels: Array) -> Summary:
        """Summarise rows that are numbered by group and by class, both from 0."""
        # Each class is thinned to its share of the rows looked at, so a rare one stays whole.
        counts = np.bincount(labels)
        quota = max(_SUMMARY_SIZE * _ROWS_A_GROUP // X.shape[1] // len(counts), _ROWS_A_GROUP)
        step = np.maximum(counts / quota, 1)[labels]
        # Not a seed that may have drawn the rows themselves, which would bias the sample.
        some = np.flatnonzero(np.random.default_rng(X.shape).random(len(X)) * step < 1)
        X, weights, labels = X[some].astype(float), (weights * step)[some], labels[some]
        n_classes = int(labels.max()) + 1
        keys, group_of, counts = np.unique(
            (groups[some] + 1) * n_classes + labels, return_inverse=True, return_counts=True
        )
        # Small groups, and those that there is no room for, are pooled by class.
        most = max(_SUMMARY_SIZE // X.shape[1], n_classes)
        least = max(_MIN_GROUP_SIZE, np.sort(counts)[-most - 1] + 1 if len(keys) > most else 0)
        keys = np.where(counts < least, keys % n_classes, keys)[group_of]
        keys, group_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        masses = np.bincount(group_of, weights)
        # Unweighted, since one heavy row would be its group's mean.
        average = sparse.csr_array((1 / counts[group_of], (group_of, np.arange(len(X)))))
        origin = X.mean(axis=0)
        X -= origin
        offsets = average @ X
        X -= offsets[group_of]
        spreads = np.sqrt(average @ X**2)
        unit = np.median(np.abs(offsets) + spreads, axis=0) + 1e-4 * np.abs(offsets).max(axis=0)
        unit = np.where(unit > 0, unit, spreads.max(axis=0) + 1e-300)
        standard = X[:: 1 + len(X) // 1024] / (spreads[group_of[:: 1 + len(X) // 1024]] + 1e-300)
        kept = (counts >= _MIN_GROUP_SIZE) | (np.bincount(keys % n_classes)[keys % n_classes] == 1)
        offsets, spreads = (
            np.clip(values[kept] / unit, -6e4, 6e4).astype(np.float16)
            for values in (offsets, spreads)
        )
        labels = (keys % n_classes).astype(np.int32)
        return cls(origin, unit, offsets, spreads, labels[kept], masses[kept], _factors(standard))

    def widened(self, n_new: int) -> Summary:
        """Append columns of zeros."""
        fields = {
            name: getattr(self, name)
            for name in ("origin", "unit", "offsets", "spreads", "factors")
        }
        ends = {name: [(0, 0)] * (value.ndim - 1) + [(0, n_new)] for name, value in fields.items()}
        return replace(self, **{name: np.pad(value, ends[name]) for name, value in fields.items()})

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return rows that stand in for the real ones, and their labels."""
        # Light groups come up more often than their share, lest they be forgotten.
        odds = self.masses + self.masses.mean() / 4
        groups, factors = rng.choice(len(odds), count, p=odds / odds.sum()), self.factors * 1.0
        own = np.sqrt(np.maximum(1 - (factors**2).sum(axis=0), 0))
        noise = rng.standard_normal((count, len(factors))) @ factors
        noise += rng.standard_normal(noise.shape) * own
        offsets = self.offsets[groups] + noise * self.spreads[groups]
        return self.origin + self.unit * offsets, self.labels[groups]


def _factors(Z: Array) -> Array:
    """Return the leading principal axes of centred rows' correlations, scaled by their spread."""
    Z = Z / (np.linalg.norm(Z, axis=0) + 1e-300)
    # One step of subspace iteration finds them well enough.
    probes = np.random.default_rng(0).standard_normal((Z.shape[1], min(_N_FACTORS, *Z.shape)))
    return (np.linalg.qr(Z @ (Z.T @ (Z @ probes)))[0].T @ Z).astype(np.float32)
