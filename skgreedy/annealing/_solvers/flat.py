"""Fit a flat classifier or regressor: scale, anneal, fine-tune, and choose the size."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skgreedy._core.dual_ridge import suits_dual
from skgreedy._core.folds import Folds, check_room
from skgreedy._core.holdout import Split
from skgreedy._core.parallel import ThreadMap, thread_map
from skgreedy._core.progress import part, report
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.space import WIDE, Space
from skgreedy.annealing._solvers import linear
from skgreedy.annealing._solvers.annealer import Log, anneal_for_task, draw_for_annealing
from skgreedy.annealing._solvers.fine_tuning import Trial
from skgreedy.annealing._solvers.scaling import neighbour_losses, supervised_space
from skgreedy.annealing._solvers.settings import Problem, Solution
from skgreedy.annealing._solvers.validation import Verdict, levelled_weights, tune

_ROWS_TO_VALIDATE, _MAX_FOLDS = 1500, 4  # Fewer rows than this need several folds for a verdict.
_REFIT_ROWS = 5000  # Up to here, held-out rows are missed enough to pay for a second fit.
_SHRINK = 4  # Each size tried is this many times smaller: finer steps drown in the noise.
_LEAST_TUNED = 16  # Early stopping serves better than a size between this and the linear model.
# With fewer rows a column, scales that had seen the held-out rows would flatter the model.
_ROWS_TO_SHARE_SCALES = 20
_LINE_LEAVES = 0.8  # If a line leaves more of the variance, a few columns may hold the signal.
_FAR_WIDER = 8  # With so many columns a row, a line has all the freedom that the rows can use.
_TUNED_LEAVES = 0.8  # Of the neighbours' error: about what tuned prototypes would leave.
# The standard errors by which a model must beat the linear one: the first number, plus the second
# over the rows. A few rows flatter the model whose stopping and calibration they have chosen.
_MIN_EVIDENCE, _EVIDENCE_ROWS = 0.3, 60
# Of what is left of the progress bar. Other sizes and a final fit may follow.
_ANNEALING_SHARE, _TUNING_SHARE = 0.15, 0.5


class _Sized(NamedTuple):
    """The fits of one size on every split."""

    size: int
    trials: list[Trial]
    verdict: Verdict
    log: Log
    tied: bool = False


def fit_flat(problem: Problem) -> Solution:
    (X, y, weights), task = problem.samples, problem.settings.task
    outputs = task.output_scales(y, weights)
    samples = Samples(X, task.standardise(y, outputs), weights)
    task.loss.name_on_bar(None if outputs is None else outputs[1])
    with thread_map(problem.settings.n_jobs) as each:
        level, rows, log = _Search(problem._replace(samples=samples), each).run()
    winners, errors = task.outcomes(level, rows)
    level = level.tallied(winners, weights, errors)
    log.close(level, task.mean_error(level), problem.settings.schedule)
    log.stages = [replace(stage, outputs=outputs) for stage in log.stages]
    return [replace(level, outputs=outputs)], [log], winners


class _Search:
    """Compares sizes on held-out rows, and fits the best on all."""

    def __init__(self, problem: Problem, each: ThreadMap) -> None:
        self.samples, holdout, self.settings, seed, self.start = problem
        self.task, self.rng, self.each = self.settings.task, np.random.default_rng(seed), each
        (self.n_rows, self.width), shape = self.samples.X.shape, self.settings.shape
        self.n_labels = len(np.unique(self.task.labels(self.samples.y)))
        self.budget = max(self.n_labels, shape.sizes(self.n_rows, self.n_labels)[0])
        self.least = self.n_labels if shape.is_auto else self.budget
        self.splits = holdout.splits(min(1 + _ROWS_TO_VALIDATE // self.n_rows, _MAX_FOLDS))
        self.at_random = holdout.is_random
        self.has_linear = (
            self.least == self.n_labels
            and bool(self.splits)
            and self.settings.fine_tune
            and self.settings.divergence == "squared_euclidean"
            and self.n_labels > self.task.calibrates
            and linear.is_affordable(self.samples.X)
        )

    def _embedded(self, space: Space) -> tuple[Space, Embedded]:
        return space, Embedded(space.embed(self.samples.X), *self.samples[1:])

    @cached_property
    def _on_all(self) -> tuple[Space, Embedded]:
        return self._embedded(supervised_space(self.samples, self.settings, None, self.rng))

    def _on_rows(self, train: Array) -> tuple[Space, Embedded]:
        if self.n_rows > min(_ROWS_TO_SHARE_SCALES * self.width, _REFIT_ROWS):
            return self._on_all
        rows = self.samples.take(train)
        return self._embedded(supervised_space(rows, self.settings, None, self.rng))

    @cached_property
    def _on_splits(self) -> list[tuple[Space, Embedded]]:
        return [self._on_rows(train) for train, _ in self.splits]

    @cached_property
    def _folds(self) -> Folds:
        vectors = self.task.as_vectors(self.samples.y)
        folds = Folds(vectors, self.samples.weights, self.splits, self.task.loss)
        folds.held_weights = levelled_weights(folds.held_weights)
        return folds

    def _annealed(
        self, size: int, space: Space, rows: Embedded, train: Array
    ) -> tuple[Codebook, Log]:
        sample, start = draw_for_annealing(self.task, rows, train, size, self.rng), self.start
        begin = start[0].moved_to(space) if start and len(start[0]) <= size else None
        schedule = self.settings.schedule
        return anneal_for_task(self.task, space, sample, size, schedule, self.rng, begin)

    def _fit(
        self,
        size: int,
        splits: list[Split],
        spaces: list[tuple[Space, Embedded]],
        given: Verdict,
        tied: bool = False,
    ) -> _Sized:
        """Anneal up to `size` prototypes on the training rows of each split, and fine-tune them."""
        trials, logs = [], []
        for split, (space, rows) in zip(splits, spaces, strict=True):
            with part(_ANNEALING_SHARE / len(splits)):
                level, log = self._annealed(size, space, rows, split[0])
            trials.append(Trial(level, rows, split, self.settings, self.rng, given, tied=tied))
            logs.append(log)
        n_held_out = sum(len(test) for _, test in splits)
        with part(_TUNING_SHARE):
            verdict = tune(trials, self.task, n_held_out)
        return _Sized(size, trials, verdict, logs[0], tied)

    def _best_size(self) -> _Sized:
        """Try fewer prototypes for as long as held-out rows prefer it."""
        best = self._fit(self.budget, self.splits, self._on_splits, Verdict())
        least = max(self.least + 1, _LEAST_TUNED) if self.has_linear else self.least
        while (size := len(best.trials[0].level)) >= 2 * least:
            if best.trials[0].is_tuned and not best.verdict.shows_overfitting:
                break
            smaller = self._fit(
                max(least, size // _SHRINK), self.splits, self._on_splits, Verdict()
            )
            # The smaller model stands unless the held-out rows, taken together, clearly object.
            slack = self.task.loss_of_one_row(best.verdict.loss) / len(self._folds.held_y)
            if smaller.verdict.loss > best.verdict.loss + slack:
                break
            best = smaller
        if self.least == self.budget and best.trials[0].is_crowded:
            # A given size cannot shrink. Tying helps on some features, and harms on others.
            tied = self._fit(self.budget, self.splits, self._on_splits, Verdict(), tied=True)
            best = min(best, tied, key=lambda fit: fit.verdict.loss)
        return best

    @cached_property
    def _line(self) -> linear.LinearModel:
        report("linear model")
        check_room(self.n_rows, max(self.n_labels, self.samples.y[0].size))
        return linear.fit_linear(
            self.samples, self.splits, self.at_random, self.settings, self.rng, self.each
        )

    def _line_suffices(self) -> bool:
        """Return whether wide rows, which are costly to tune on, show that it would not pay."""
        if self.width < WIDE or not suits_dual(self.samples.X):
            return False
        folds, held_out = self._folds, np.concatenate(self._folds.held_out)
        y, weights = folds.y[held_out], self.samples.weights[held_out]
        guesses = (self.task.loss.inverse_link(self._line.held), folds.y.mean(axis=0))
        line, constant = (weights @ ((guess - y) ** 2).sum(axis=1) for guess in guesses)
        if line >= _LINE_LEAVES * constant or self.width > _FAR_WIDER * self.n_rows:
            return bool(line < _LINE_LEAVES * constant)
        z = self._line.rows.Z[:, :-1]
        votes = [neighbour_losses(z, folds.y, split) for split in self.splits]
        return bool(line < _TUNED_LEAVES * weights @ np.concatenate(votes))

    def _gains_on_line(self, best: _Sized) -> Array:
        """Return whether each output, or all of them, are clearly better than the linear model."""
        ample = self.n_rows > _REFIT_ROWS and not best.verdict.shows_overfitting
        # The fit of a line is worth its many steps only where prototypes may lack rows.
        if not self.has_linear or (
            ample and best.size == self.budget and not self.task.loss.is_quadratic
        ):
            return np.ones(1, bool)
        held = np.concatenate([trial.held_outputs(best.verdict.sharpness) for trial in best.trials])
        needed = _MIN_EVIDENCE + _EVIDENCE_ROWS / self.n_rows
        return self._folds.evidence(self.task.loss, held, self._line.held) > needed

    def _finished_line(self) -> tuple[Codebook, Embedded, Log]:
        level, rows, held = self._line
        report(loss=lambda: self._folds.metric(held))
        level = self.task.finished(level, rows, np.ones(1, bool), self.rng)
        error = float(np.average(self.task.errors(level, rows)[1], weights=rows.weights))
        log = Log([(level.temperature, len(level), error, self.n_rows)])
        log.stages = [level] * self.settings.schedule.keep_stages
        log.stop_reason = "validation" if self.budget > self.least else "max_prototypes"
        return level, rows, log

    def run(self) -> tuple[Codebook, Embedded, Log]:
        if self.has_linear and (self.budget == self.least or self._line_suffices()):
            return self._finished_line()
        best = self._best_size() if self.splits else _Sized(self.budget, [], Verdict(), Log())
        if not (gains := self._gains_on_line(best)).any():
            return self._finished_line()
        size, trials, verdict, log, tied = best
        report("final fit", loss=self.task.as_metric(verdict.loss) if trials else None)
        # Scales that were chosen afresh might be worse than those that the folds have proven.
        losses = [trial.rounds[verdict.n_rounds - 1][1].loss for trial in trials]
        embedded = self._on_splits[np.argmin(losses)] if trials and self.at_random else self._on_all
        if trials and trials[0].is_tuned and self.n_rows > _REFIT_ROWS and self.at_random:
            trials[0].finish_on_all_rows()
        else:
            no_split = (np.arange(self.n_rows), np.arange(0))
            given = verdict if self.at_random else verdict.tempered()
            _, trials, _, log, _ = self._fit(size, [no_split], [embedded], given, tied)
        level, rows = (
            trials[0].level.sharpened(verdict.sharpness),
            trials[0].warped(embedded[1]),
        )
        log.stop_reason = "validation" if size < self.budget else log.stop_reason
        return (
            self.task.finished(level, rows, gains, self.rng) if trials[0].is_tuned else level,
            rows,
            log,
        )
