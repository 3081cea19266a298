"""Fit a flat classifier or regressor: scale, anneal, fine-tune, and choose the size."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skgreedy._core.holdout import Split
from skgreedy._core.samples import Samples
from skgreedy.annealing._model.codebook import Embedded
from skgreedy.annealing._solvers.annealer import Log, anneal_for_task, draw_for_annealing
from skgreedy.annealing._solvers.fine_tuning import Trial, holds_out_at_random, pooled_calibration
from skgreedy.annealing._solvers.scaling import supervised_space
from skgreedy.annealing._solvers.settings import Problem, Solution
from skgreedy.annealing._tasks.base import SupervisedTask

_ROWS_TO_VALIDATE, _MAX_FOLDS = 1500, 4  # Fewer rows than this need several folds for a verdict.
_REFIT_ROWS = 5000  # Up to here, held-out rows are missed enough to pay for a second fit.
_SHRINK = 4  # Each size tried is this many times smaller: finer steps drown in the noise.
_OVERFIT_HEATING = 1.5  # A model that held-out rows heated less than this is not too large.
# Sizes that overfit more than this score alike, so a worse one ends nothing.
_PLATEAU_HEATING = 4.0


def fit_flat(problem: Problem) -> Solution:
    (X, y, weights), holdout, settings, seed, start = problem
    task, rng = settings.task, np.random.default_rng(seed)
    outputs = task.output_scales(y, weights)
    targets = task.standardise(y, outputs)
    space = supervised_space(Samples(X, targets, weights), settings, None, rng)
    rows = Embedded(space.embed(X), targets, weights)

    def attempt(
        size: int, split: Split, heating: float = 1.0, weighting: float = 1.0
    ) -> tuple[Trial, Log]:
        """Anneal up to `size` prototypes on the training rows of a split, and fine-tune them."""
        sample = draw_for_annealing(task, rows, split[0], size, rng)
        begin = start[0].moved_to(space) if start and len(start[0]) <= size else None
        level, log = anneal_for_task(task, space, sample, size, settings.schedule, rng, begin)
        return Trial(level, rows, split, settings, rng, heating, weighting), log

    n_labels = len(np.unique(task.labels(y)))
    size = budget = max(n_labels, settings.shape.sizes(len(X), n_labels)[0])
    least = n_labels if settings.shape.is_auto else budget
    trials: list[Trial] = []
    if splits := holdout.splits(min(1 + _ROWS_TO_VALIDATE // len(X), _MAX_FOLDS)):
        size, trials, log = _choose_size(attempt, splits, budget, least, task)
    heating, sharpness = pooled_calibration(trials)
    if trials and trials[0].is_tuned and len(X) > _REFIT_ROWS and holds_out_at_random(holdout):
        level = trials[0].finish_on_all_rows()
    else:
        weighting = float(np.mean([trial.weighting for trial in trials] or 1))
        final, log = attempt(size, (np.arange(len(X)), np.arange(0)), heating, weighting)
        level = final.level

    level = level.sharpened(sharpness)
    winners, errors = task.errors(level, rows)
    level = level.tallied(winners, weights, errors)
    log.close(level, task.mean_error(level), settings.schedule)
    log.stages = [replace(stage, outputs=outputs) for stage in log.stages]
    log.stop_reason = "validation" if size < budget else log.stop_reason
    return [replace(level, outputs=outputs)], [log], winners


def _choose_size(
    attempt: Callable, splits: list[Split], budget: int, least: int, task: SupervisedTask
) -> tuple[int, list[Trial], Log]:
    """Try fewer prototypes for as long as held-out rows prefer it. Return the best size's fits."""

    def validated(size: int) -> tuple[float, int, list[Trial], Log]:
        trials, logs = zip(*(attempt(size, split) for split in splits), strict=True)
        return sum(trial.loss for trial in trials), size, list(trials), logs[0]

    best = latest = validated(budget)
    while len((trial := latest[2][0]).level) > least:
        heeds_held_out = task.calibrates and trial.is_tuned and len(splits) == 1
        if heeds_held_out and trial.heating < _OVERFIT_HEATING:
            break
        latest = validated(max(least, len(trial.level) // _SHRINK))
        # The smaller model stands unless the held-out rows, taken together, clearly object.
        if latest[0] <= best[0] + task.loss_of_one_row(best[0] / len(splits)) / len(splits[0][1]):
            best = latest
        elif pooled_calibration(latest[2])[0] < _PLATEAU_HEATING:
            if task.tries_linear_model and latest[1] > least:
                best = min(validated(least), best, key=lambda fits: fits[0])
            break
    return best[1:]
