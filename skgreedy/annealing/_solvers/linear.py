"""Fit the smallest model, which is linear, exactly. Every larger one has to beat it."""

from typing import NamedTuple

import numpy as np

from skgreedy._core.dual_ridge import fit_dual_ridge, suits_dual
from skgreedy._core.folds import Folds
from skgreedy._core.holdout import Split
from skgreedy._core.linear import fit_on_folds
from skgreedy._core.parallel import ThreadMap
from skgreedy._core.samples import Samples, sample_by_group
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._solvers.scaling import linear_space
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._tasks.base import SupervisedTask

_MAX_PRODUCTS = 1e10  # Rows times the square of the columns.
_MAX_ROWS = 1 << 17  # More would hardly change a linear model.


class LinearModel(NamedTuple):
    level: Codebook
    rows: Embedded
    # The raw outputs on the held-out rows of each split in turn.
    held: Array


def is_affordable(X: Array) -> bool:
    return suits_dual(X) or min(len(X), _MAX_ROWS) * X.shape[1] ** 2 < _MAX_PRODUCTS


def fit_linear(
    samples: Samples,
    splits: list[Split],
    at_random: bool,
    settings: AnnealingSettings[SupervisedTask],
    rng: np.random.Generator,
    each: ThreadMap,
) -> LinearModel:
    """Choose the penalty on `splits`. If they were made `at_random`, others may stand in."""
    task, every_row = settings.task, samples
    if len(splits[0][0]) > _MAX_ROWS:
        samples, splits = _thinned(samples, splits, task, rng)
    space, z = linear_space(samples, settings, rng)
    vectors, weights = task.as_vectors(samples.y).astype(float), samples.weights
    held_out = [test for _, test in splits]
    if suits_dual(z):
        coef, held, _ = fit_dual_ridge(z, vectors, weights, held_out, at_random, task.calibrates)
    else:
        folds = Folds(vectors, weights, splits, task.loss)
        outputs, coef, _ = fit_on_folds(z, folds, task.loss, each)
        held = folds.gather(outputs)
    rows = Embedded(space.embed(every_row.X), *every_row[1:])
    return LinearModel(task.linear_level(space, coef, rows), rows, held)


def _thinned(
    samples: Samples, splits: list[Split], task: SupervisedTask, rng: np.random.Generator
) -> tuple[Samples, list[Split]]:
    """Keep the held-out rows, and about `_MAX_ROWS` of those that are never held out."""
    weights, kept = samples.weights.copy(), np.zeros(len(samples.X), bool)
    kept[np.concatenate([test for _, test in splits])] = True
    if len(rest := np.flatnonzero(~kept)):
        chosen, new = sample_by_group(task.labels(samples.y[rest]), weights[rest], _MAX_ROWS, rng)
        kept[rest[chosen]], weights[rest[chosen]] = True, new * (weights[rest].mean() / new.mean())
    position = np.cumsum(kept) - 1
    splits = [(position[train[kept[train]]], position[test]) for train, test in splits]
    return samples._replace(weights=weights).take(kept), splits
