"""Count clusters: merge fine cells down to one, and see where valleys part the groups best."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import cell_means
from skgreedy.annealing._model.divergences import resolve
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.valleys import CHANCE, border_evidence

# Valleys are sought in the leading principal components: so many, with so many rows for each.
_MAX_RANK, _ROWS_A_RANK = 32, 8
_SPARE_RANK, _POWER_STEPS = 8, 3  # For the subspace iteration that finds them.
_FAR_ROW = 10  # Times the median length. No row counts for more in that iteration.
_STEP_ROWS = 512  # Enough to show the step that a column is rounded to.
# So many of its gaps, and such a share, are one step. Fewer are real, as between categories.
_MIN_STEPS, _SHARE_OF_STEPS = 2, 0.25
_FEW_DISTINCT = (
    32  # So few different rows are clusters by their copies. Copies of more are no news.
)
_NEIGHBOURS = 5  # The nearest groups, against which each one is measured.
_FIRM = 6.0  # Rows move to a nearer mean, unless across a border with more evidence.
_WEAK = 1.5  # Borders with less evidence may go several at a time.
_PAST_THE_PEAK = 0.8  # Below this share of the best evidence so far, borders need not be weak.
# Evidence beyond the first bound says little more, and beyond the second, nothing: a few wide
# gaps must not outweigh many clear ones.
_CLEAR, _CERTAIN, _SLOPE_BETWEEN = 3.5, 7.5, 0.3
_MARGIN = 2.5  # The standard errors by which a sum over groups must beat chance.


class _Way(NamedTuple):
    """A way to merge the fine cells."""

    moves_rows: bool
    # A step merges up to this share of the groups, but skips no number below `every_size`.
    stride: float
    every_size: int
    # What is added to `_MARGIN`.
    handicap: float


# Moving rows mends the borders of round clusters that overlap, but lets the sparse ends of long
# ones eat into them. So a second, quicker way leaves them. It gives chance another try.
_WAYS = (_Way(True, 0.25, 10, 0.0), _Way(False, 0.5, 1, 0.5))


class Count(NamedTuple):
    # Each row's group, at the number of groups with the most evidence.
    groups: Array
    # Each number that was tried, from 1 up, and below it its evidence.
    evidence: Array


def count_clusters(
    space: Space, Z: Array, weights: Array, cells: Array, needed: float, rng: np.random.Generator
) -> Count:
    """Group rows that are numbered by fine cell. Several groups must beat the `needed` evidence."""
    Y, weights = _coordinates(space, Z[:, :-1].astype(float), rng), weights / weights.mean()
    chosen, totals, best = np.zeros(len(Y), np.int32), {1: 0.0}, needed
    repeats = np.unique(Y @ rng.standard_normal(Y.shape[1]), return_counts=True)[1]
    copies = float(np.median(repeats)) if len(repeats) > _FEW_DISTINCT else 1.0
    for way in _WAYS:
        for rows, groups, total in _path(Y, weights, copies, _renumbered(cells), way):
            size = int(groups[-1]) + 1
            totals[size] = max(total, totals.get(size, -np.inf))
            if total > best:
                chosen[rows], best = groups, total
            # Fewer groups cannot win, however clear, and the first way has shown their evidence.
            if way.handicap and _total(np.full(size - 1, _CERTAIN)) < best:
                break
    return Count(chosen, np.array(sorted(totals.items())).T)


def _path(
    Y: Array, weights: Array, copies: float, groups: Array, way: _Way
) -> Iterator[tuple[Array, Array, float]]:
    """Merge down to two groups. At each step, yield the rows by group, those, and the evidence."""
    rows, best = np.arange(len(Y)), 0.0
    while (size := int(groups.max()) + 1) > 1:
        order = np.argsort(groups.astype(np.int16), kind="stable")
        Y, weights, rows, groups = Y.take(order, axis=0), weights[order], rows[order], groups[order]
        means, masses = cell_means(Y, weights, groups, size)
        pairs, squares = _neighbours(means)
        evidence = border_evidence(Y, weights, copies, groups, means, pairs)
        total = _total(_least_of_each(evidence, pairs, size)) - way.handicap * np.sqrt(size)
        yield rows, groups, total
        best = max(best, total)
        # Ward's cost orders the merges, times e for each standard error beyond chance.
        costs = np.log(squares / (1 / masses[pairs]).sum(axis=0) + 1e-300)
        costs += np.maximum(evidence - CHANCE, 0)
        weak = (evidence < _WEAK) | (0 < total < _PAST_THE_PEAK * best)
        targets = _merge_targets(pairs, costs, weak, size, way)
        groups = targets[groups]
        if way.moves_rows:
            groups = _reassigned(Y, weights, groups, targets[pairs[:, evidence < _FIRM]])


def _total(weakest: Array) -> float:
    """Return the evidence for some groups, given that for the weakest border of each."""
    worth = weakest.clip(0, _CLEAR) + _SLOPE_BETWEEN * (weakest.clip(_CLEAR, _CERTAIN) - _CLEAR)
    return float((worth - CHANCE).sum() - _MARGIN * np.sqrt(len(weakest)))


def _coordinates(space: Space, z: Array, rng: np.random.Generator) -> Array:
    """Return the rows in a few columns, in which only clusters leave gaps."""
    z = _unrounded(space, z, rng)
    if not space.euclidean:
        # In deviance residuals, a cluster's spread depends little on where it lies.
        terms = resolve(space.divergence)(space.restore(z), space.centre)
        z = np.sign(z) * np.sqrt(np.maximum(terms, 0) / space.size)
    rank = min(_MAX_RANK, max(2, len(z) // _ROWS_A_RANK))
    if z.shape[1] <= rank:
        return np.ascontiguousarray(z)
    lengths = np.sqrt(np.einsum("ij,ij->i", z, z)) + 1e-100
    near = z * np.minimum(_FAR_ROW * np.median(lengths) / lengths, 1)[:, None]
    near -= near.mean(axis=0)
    axes = rng.standard_normal((z.shape[1], rank + _SPARE_RANK))
    for _ in range(_POWER_STEPS):
        axes = np.linalg.qr(near.T @ (near @ axes))[0]
    scores = near @ axes
    return z @ (axes @ np.linalg.eigh(scores.T @ scores)[1][:, -rank:])


def _unrounded(space: Space, z: Array, rng: np.random.Generator) -> Array:
    """Spread rounded values over their step, or each would be a peak of its own."""
    gaps = np.diff(np.sort(z[:: 1 + len(z) // _STEP_ROWS], axis=0), axis=0)
    n_gaps = np.count_nonzero(gaps, axis=0)
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    n_steps = np.count_nonzero((gaps > 0) & (gaps < 1.5 * steps), axis=0)
    rounded = n_steps >= np.maximum(_MIN_STEPS, _SHARE_OF_STEPS * n_gaps)
    if not rounded.any():
        return z
    shifts = (rng.random(z.shape) - 0.5) * np.where(rounded, steps, 0)
    # At an end of the divergence's domain, a value goes the other way.
    return z + np.where(space.moved(z, shifts) == z + shifts, shifts, -shifts)


def _renumbered(groups: Array) -> Array:
    return (np.cumsum(np.bincount(groups) > 0, dtype=np.int32) - 1)[groups]


def _neighbours(means: Array) -> tuple[Array, Array]:
    """Return the pairs in which one group is among the other's nearest, and their squared gaps."""
    squares, count = cdist(means, means, "sqeuclidean"), min(_NEIGHBOURS, len(means) - 1)
    np.fill_diagonal(squares, np.inf)
    near = np.zeros(squares.shape, bool)
    near[np.arange(len(means))[:, None], squares.argpartition(count - 1)[:, :count]] = True
    a, b = np.nonzero(near | near.T)
    pairs = np.array([a[a < b], b[a < b]])
    return pairs, squares[pairs[0], pairs[1]]


def _least_of_each(values: Array, pairs: Array, size: int) -> Array:
    """Return, for each group, the least value among its pairs."""
    least = np.full(size, np.inf)
    for side in pairs:
        np.minimum.at(least, side, values)
    return least


def _merge_targets(pairs: Array, costs: Array, weak: Array, size: int, way: _Way) -> Array:
    """Merge the cheapest pair, and some weak ones that are the cheapest for both their groups."""
    order = np.argsort(costs, kind="stable")
    pairs, weak, ranks = pairs[:, order], weak[order], np.arange(len(order))
    mutual = (_least_of_each(ranks * 1.0, pairs, size)[pairs] == ranks).all(axis=0)
    most = max(1, min(int(way.stride * size), size - way.every_size))
    kept, lost = pairs[:, (mutual & weak & (ranks < size)) | (ranks == 0)][:, :most]
    targets = np.arange(size)
    targets[lost] = kept
    return _renumbered(targets)


@kernel
def _move_rows(Y: Array, groups: Array, means: Array, starts: Array, rivals: Array) -> None:
    for row in range(len(Y)):
        home, least = groups[row], np.inf
        for k in rivals[starts[home] : starts[home + 1]]:
            square = 0.0
            for j in range(Y.shape[1]):
                square += (Y[row, j] - means[k, j]) ** 2
            if square < least:
                groups[row], least = k, square


def _reassigned(Y: Array, weights: Array, groups: Array, pairs: Array) -> Array:
    """Take a step of k-means, in which rows cross only the borders of these pairs."""
    size = int(groups.max()) + 1
    allowed = np.eye(size, dtype=bool)
    allowed[pairs, pairs[::-1]] = True
    homes, rivals = np.divmod(np.flatnonzero(allowed), size)
    starts = np.searchsorted(homes, np.arange(size + 1))
    _move_rows(Y, groups, cell_means(Y, weights, groups, size)[0], starts, rivals)
    return _renumbered(groups)
