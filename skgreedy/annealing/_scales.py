"""Choose how much each column counts, before annealing."""

from dataclasses import dataclass, field, replace

import numpy as np

from skgreedy._core.outliers import outlier_bounds
from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array
from skgreedy.annealing._codebook import Scores
from skgreedy.annealing._divergences import Divergence
from skgreedy.annealing._layout import Layout
from skgreedy.annealing._space import Space, fit_space

# With more columns than this, X is more likely one kind of measurement than a table of many.
WIDE = 128
_BINS = 8
_NEIGHBOURS = 5


def _spreads(space: Space, X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's standard deviation and range, in the units of z."""
    low, high = np.full_like(space.unit, np.inf), np.full_like(space.unit, -np.inf)
    first, second = np.zeros_like(space.unit), np.zeros_like(space.unit)
    for rows in row_blocks(len(X), 8 * len(space.unit), min_rows=64):
        z = space.embed(X[rows], np.float64)[:, :-1]
        low, high = np.minimum(low, z.min(axis=0)), np.maximum(high, z.max(axis=0))
        first += weights[rows] @ z
        second += weights[rows] @ (z * z)
    variances = second / weights.sum() - (first / weights.sum()) ** 2
    return np.sqrt(np.maximum(variances, 0)), high - low


def _relevance(z: Array, ranked: Array, targets: Array) -> Array:
    """Return the variance of the targets that each column's quantiles explain, beyond chance."""
    # The lowest value has a bin of its own, since sparse columns are mostly that.
    bins = np.zeros(z.shape, np.int8)
    for edge in ranked[np.arange(_BINS) * len(z) // _BINS]:
        bins += z > edge
    centred = (targets - targets.mean(axis=0)).astype(np.float32)
    chance, explained = centred.var(axis=0).sum(), np.zeros(z.shape[1])
    for number in range(_BINS + 1):
        inside = (bins == number).astype(np.float32)
        counts = inside.sum(axis=0)
        explained += ((centred.T @ inside) ** 2).sum(axis=0) / np.maximum(counts, 1)
        explained -= chance * (counts > 0)
    explained = np.maximum(explained + chance, 0)
    # No column is silenced: it may matter together with others.
    return (explained + chance) / (explained.max() + chance) + 0.003 if chance else 1 + explained


def _neighbour_losses(z: Array, targets: Array, n_queries: int) -> Array:
    """Return the squared error of a neighbours' vote among the other rows, on the first rows."""
    z = np.clip(z / (np.median(np.abs(z).max(axis=1)) or 1), -1e6, 1e6).astype(np.float32)
    known = z[n_queries:]
    closeness = known @ (2 * z[:n_queries].T)
    closeness -= np.einsum("ij,ij->i", known, known)[:, None]
    neighbours = Scores(closeness).best(_NEIGHBOURS)
    votes = 1 / np.arange(1, len(neighbours) + 1)
    guesses = np.tensordot(votes / votes.sum(), targets[n_queries:][neighbours], 1)
    return ((guesses - targets[:n_queries]) ** 2).sum(axis=1)


def choose_space(
    divergence: str | Divergence,
    X: Array,
    targets: Array | None,
    weights: Array,
    columns: Array | None,
    rng: np.random.Generator,
    n_sample: int = 3000,
) -> Space:
    """Return coordinates for these columns: rescaled to predict `targets`, if there are any."""
    width = X.shape[1] if columns is None else len(columns)
    sample = rng.choice(len(X), min(len(X), n_sample if width <= WIDE else n_sample // 2), False)
    space = fit_space(divergence, X[sample[:1000]], weights[sample[:1000]], columns)
    if targets is None:
        return space
    # Local linear models suffer from a far row much sooner than prototypes do.
    reach = 3 if targets.ndim == 2 else 1000
    space = replace(space, fences=outlier_bounds(X[sample][:, space.columns], reach))
    if targets.ndim == 2:
        return _rescale(space, X, weights, sample, targets[sample], keep_units=width > WIDE)
    one_hot = targets[sample, None] == np.unique(targets[sample])
    return _rescale(space, X, weights, sample, one_hot.astype(np.float32), keep_units=True)


def _rescale(
    space: Space, X: Array, weights: Array, sample: Array, targets: Array, keep_units: bool
) -> Space:
    """Return `space` under the column scales with which neighbours predict `targets` best.

    `sample` lists rows of X in random order, and `targets` has a vector for each. All candidates
    are blind to units but one, which leaves X as it is and runs only if `keep_units`.
    """
    z = space.embed(X[sample], np.float64)[:, :-1]
    n_queries = len(z) // 3
    ranked = np.sort(z[n_queries:], axis=0)
    deviations, ranges = _spreads(space, X, weights)
    varying = (ranges > 0) & (deviations > 0)
    if not varying.any():
        return space
    bulk = deviations
    for share, in_deviations in ((20, 3.3), (4, 1.35)):
        span = ranked[-1 - len(ranked) // share] - ranked[len(ranked) // share]
        bulk = np.where(span > 0, span / in_deviations, bulk)
    relevance = _relevance(z[n_queries:], ranked, targets[n_queries:])
    candidates = [
        deviations / relevance**0.25,
        deviations / relevance**0.5,
        ranges / relevance**0.125,
        # For columns with a few wild values.
        bulk / relevance**0.25,
    ]
    candidates = [np.where(varying, units, units.max()) for units in candidates]
    as_given = np.ones_like(ranges)
    # Units that differ this much are an accident, and must not sway the result.
    if keep_units and np.median(ranges[varying]) > ranges.max() / (30 if len(ranges) > WIDE else 3):
        candidates.insert(0 if len(ranges) > WIDE else len(candidates), as_given)
    chosen = candidates[0]
    if n_queries >= 10:
        losses = np.array([_neighbour_losses(z / u, targets, n_queries) for u in candidates])
        changes = losses - losses[0]
        # The first candidate stands unless another is better by a standard error.
        bounds = changes.mean(axis=1) + changes.std(axis=1) / np.sqrt(n_queries)
        chosen = candidates[bounds.argmin()]
    if chosen is as_given:
        return space
    lengths = np.linalg.norm(z / chosen, axis=1)
    typical = np.median(lengths[lengths > 0]) if lengths.any() else 1.0
    return replace(space, unit=space.unit * chosen * typical, size=1.0)


@dataclass
class Spaces:
    """Coordinates for each level of a tree. Levels that see the same columns share them."""

    divergence: str | Divergence
    X: Array
    targets: Array | None
    weights: Array
    layout: Layout
    seed: int
    precision: str = "float32"
    _made: dict[bytes, Space] = field(default_factory=dict)

    def at(self, depth: int) -> Space:
        columns = self.layout.columns_at(depth)
        if (key := b"" if columns is None else columns.tobytes()) not in self._made:
            rng = np.random.default_rng(self.seed)
            space = choose_space(self.divergence, self.X, self.targets, self.weights, columns, rng)
            self._made[key] = replace(space, precision=max(space.precision, self.precision))
        return self._made[key]
