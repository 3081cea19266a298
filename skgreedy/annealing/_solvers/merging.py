"""Merge the cheapest pairs of prototypes, by Ward's cost."""

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, cell_means
from skgreedy.annealing._model.space import Space


@kernel
def _merge_path(gaps: Array, masses: Array, kept: Array, lost: Array, costs: Array) -> None:
    """Fill in successive cheapest merges. `gaps` and `masses` are spoiled."""
    size = len(masses)
    partner, price = np.empty(size, np.int64), np.empty(size, np.float64)
    for i in range(size):
        partner[i] = -1
    for step in range(len(costs)):
        a = 0
        for i in range(size):
            if partner[i] < 0:
                best, lowest = i, np.inf
                for j in range(size):
                    cost = gaps[i, j] * masses[j] / (masses[i] + masses[j])
                    if cost < lowest:
                        best, lowest = j, cost
                partner[i], price[i] = best, lowest * masses[i]
            if price[i] < price[a]:
                a = i
        b = partner[a]
        kept[step], lost[step], costs[step] = a, b, price[a]
        if price[a] == np.inf:
            continue
        share = masses[a] / (masses[a] + masses[b])
        inner = share * (1 - share) * gaps[a, b]
        for j in range(size):
            gaps[a, j] = gaps[j, a] = share * gaps[a, j] + (1 - share) * gaps[b, j] - inner
            gaps[b, j] = gaps[j, b] = np.inf
            # A merge makes no other merge cheaper, so only these partners are out of date.
            if partner[j] == a or partner[j] == b:
                partner[j] = -1
        masses[a] += masses[b]
        partner[a], partner[b], price[b] = -1, b, np.inf


def merge_path(
    space: Space, points: Array, masses: Array, count: int, groups: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return up to `count` merges within groups: who stays, who goes, and the distortion added.

    The cost is exact for squared Euclidean, and right to second order for other divergences.
    """
    gaps = space.pairwise(points.astype(np.float64))
    gaps = np.maximum(gaps + gaps.T, 0) / 2
    # Far from the centre, the product leaves a gap between a point and its own copy.
    gaps[gaps < 16 * np.finfo(float).eps * space.from_centre(points.astype(np.float64))] = 0
    np.fill_diagonal(gaps, np.inf)
    if groups is not None:
        gaps[groups[:, None] != groups] = np.inf
    kept, lost, costs = np.empty(count, int), np.empty(count, int), np.empty(count)
    _merge_path(gaps, masses + 1e-12 * masses.max(), kept, lost, costs)
    possible = np.isfinite(costs)
    return kept[possible], lost[possible], costs[possible]


def merge_targets(size: int, kept: Array, lost: Array) -> Array:
    """Return the prototype that each one ends up in after these merges."""
    target = np.arange(size)
    target[lost] = kept
    while not np.array_equal(further := target[target], target):
        target = further
    return target


def merged(points: Array, masses: Array, kept: Array, lost: Array) -> tuple[Array, Array, Array]:
    """Apply merges. Return the survivors' old positions, and their new points and masses."""
    survivors, cells = np.unique(merge_targets(len(points), kept, lost), return_inverse=True)
    return survivors, *cell_means(points, masses + 1e-300, cells, len(survivors))


def pooled_errors(fine: Codebook, points: Array, cells: Array) -> Array:
    """Return the distortion of larger cells, from that of the fine cells within them."""
    added = fine.masses * fine.space.between(fine.points, points[cells])
    return np.bincount(cells, fine.errors + added, len(points))
