"""Measure how wide a grown tree's beam has to be."""

import numpy as np

from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.predictor import route
from skgreedy.annealing._solvers.shape import EVERY_CELL
from skgreedy.annealing._tasks.base import Task

_TOLERANCE = 0.005  # By what share rows may end further from a leaf than a full search leaves them.
# The rows that a beam is tried on: so many, or fewer if their scores with all leaves would be more.
_ROWS, _MIN_ROWS, _MAX_SCORES = 512, 128, 1 << 21
_GROWTH = 1.4  # From one width to the next.
_MAX_SHARE = 0.25  # Of the cells. One product with all the leaves is faster than a wider beam.


def needed_beam_width(levels: list[Codebook], samples: Samples, width: int) -> int:
    """Return the least width, from `width` up, at which rows end nearly at their nearest leaf.

    The leaves' masses must include these rows, in the same units of weight.
    """
    last = levels[-1]
    # Tuned leaves have learned to beat only those that they met, so a wider beam is less accurate.
    if len(levels) < 2 or width >= len(levels[-2]) or last.tuned_classes:
        return width
    count = int(np.clip(_MAX_SCORES // len(last), _MIN_ROWS, _ROWS))
    X, _, weights = samples.take(np.random.default_rng(0).permutation(len(samples.X))[:count])
    Z, rows = last.space.embed(X), np.arange(len(X))
    by_cell = np.minimum.reduceat(_left_out_distances(last, Z, weights), last.starts[:-1])
    least = by_cell.min(axis=0)
    # A row far from everything would drown the others.
    weights = weights / np.maximum(least, np.median(least) + 1e-30)
    # A last line, for the padding of a beam.
    by_cell = np.vstack([by_cell, np.full(len(X), np.inf)])
    while True:
        found = by_cell[route(levels[:-1], X, width, (last.space, Z)), rows].min(axis=0)
        if weights @ found <= (1 + _TOLERANCE) * (weights @ least):
            return width
        if (width := round(width * _GROWTH + 0.5)) > _MAX_SHARE * len(levels[-2]):
            return EVERY_CELL


def retallied(
    levels: list[Codebook], samples: Samples, task: Task, width: int
) -> tuple[list[Codebook], Array]:
    """Tally the leaves' rows and errors under another beam. Also return each row's leaf."""
    (*above, last), (X, y, weights) = levels, samples
    rows = Embedded(last.space.embed(X), y, weights, route(above, X, width))
    winners, errors = task.errors(last, rows)
    return [*above, last.tallied(winners, weights, errors)], winners


def _left_out_distances(level: Codebook, Z: Array, weights: Array) -> Array:
    """Return each leaf's divergence from each row, as if no row had drawn its own leaf near."""
    distances = level.space.from_centre(Z[:, :-1]) - level.space.affine(level.points) @ Z.T
    own, rows = distances.argmin(axis=0), np.arange(len(Z))
    others = 1 - weights / np.maximum(level.masses[own], weights)
    own_distances = level.space.to_own(Z, level.points, own) / np.maximum(others, 1e-3) ** 2
    distances[own, rows] = np.where(others > 1e-3, own_distances, distances.max(axis=0))
    return np.maximum(distances, 0, out=distances)
