"""Fit a classifier tree on rows at hand, level by level."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from skgreedy._core.holdout import Split
from skgreedy._core.progress import part
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.predictor import read, route
from skgreedy.annealing._model.space import by_width
from skgreedy.annealing._solvers.annealer import Log
from skgreedy.annealing._solvers.fine_tuning import Trial
from skgreedy.annealing._solvers.flat import fit_flat
from skgreedy.annealing._solvers.scaling import supervised_space
from skgreedy.annealing._solvers.settings import Problem, Solution
from skgreedy.annealing._solvers.tree_growth import GrowingTree
from skgreedy.annealing._solvers.tree_nodes import LevelGrower, reassign_parents
from skgreedy.annealing._solvers.validation import Verdict, tune
from skgreedy.annealing._tasks.classification import miss_probabilities

_MIN_GAIN = 0.1  # With no budget, growth stops at a level that lowers the error by less.
_ROUTING_EFFORT = 0.2  # Of a whole fine-tuning. Upper levels have only to route.
_LEAF_EFFORT = (1.0, 0.7)  # Narrow and wide. Wide prototypes move with their class, and so sooner.
_BAR_SHARE = 0.4  # Of what is left of the progress bar, for tuning a level. More may follow.


def fit_classifier_tree(problem: Problem) -> Solution:
    (X, y, _), shape = problem.samples, problem.settings.shape
    # An automatic tree of one level is a flat model, whose size can be chosen on held-out rows.
    is_free = shape.is_auto and shape.depth is None and problem.settings.fine_tune
    if is_free and not problem.start and len(shape.sizes(len(X), len(np.unique(y)))) == 1:
        return fit_flat(problem)
    problem.settings.task.loss.name_on_bar()
    tree = _ClassifierTree(problem, partial(supervised_space, problem.samples, problem.settings))
    splits = problem.holdout.splits(1) if problem.settings.fine_tune else []
    tree.grow(splits[0] if splits else tree.no_split, not problem.holdout.is_random)
    return tree.levels, tree.logs, tree.leaves()


class _ClassifierTree(GrowingTree):
    def leaves(self) -> Array:
        if self._leaves is None:
            return read(Codebook.deciders, self.levels, self.X, self.shape.beam_width)
        return self._leaves

    def grow(self, split: Split, refit: bool) -> None:
        """Add levels. With `refit`, each is made again on all rows once the split has judged it."""
        budgets: Iterator[tuple[int, int | None]] = self._unbounded(self.shape.max_depth)
        reason = "max_depth"
        if self.shape.budget is not None:
            spend_all = not self.settings.fine_tune and not self.shape.is_auto
            budgets = self._budgets(len(np.unique(self.samples.y)), spend_all)
            reason = "max_prototypes"
        for depth, budget in budgets:
            if not self._add_level(depth, budget, split, refit):
                reason = "no_gain"
                if depth >= len(self.levels):
                    break
        self.logs[-1].stop_reason = reason if self.levels[-1].errors.any() else "no_error"

    def _add_level(self, depth: int, budget: int | None, split: Split, refit: bool) -> bool:
        """Grow level `depth`. Return False, and leave the tree as it is, if no cell gains."""
        fine_tune = self.settings.fine_tune
        if not fine_tune and depth and (budget or 0) >= len(self.X):
            budget = None
        if (attempt := self._attempt(depth, budget, split, Verdict())) is None:
            return False
        trial, verdict, grower, logs = attempt
        if refit and len(split[1]):
            given = verdict.tempered()
            trial, _, grower, logs = self._attempt(depth, budget, self.no_split, given) or attempt
        trial.finish_on_all_rows()
        level, rows = trial.level.sharpened(verdict.sharpness), trial.warped(grower.rows)
        if trial.is_tuned:
            level = self.task.finished(
                level, rows, np.ones(1, bool), np.random.default_rng(self.seed)
            )
        if trial.is_tuned and depth and rows.beam is None:
            level = reassign_parents(level, level.winners(rows.Z), grower.cell_rows)
        winners, wrong = self.task.outcomes(level, rows)
        level = level.tallied(winners, rows.weights, wrong)
        # Only a single untuned path is sure to end up right; others could grow for ever.
        unsure = depth and budget is None and (fine_tune or self.shape.beam_width > 1)
        if unsure and level.errors.sum() > (1 - _MIN_GAIN) * self.levels[-1].errors.sum():
            return False
        self._leaves = winners
        self._keep(depth, level, logs)
        return True

    def _attempt(
        self,
        depth: int,
        budget: int | None,
        split: Split,
        given: Verdict,
    ) -> tuple[Trial, Verdict, LevelGrower, list[Log]] | None:
        """Anneal each cell above on the training rows of a split, and fine-tune all as one."""
        grower, fine_tune = self._grower(depth, split[0]), self.settings.fine_tune
        level, logs = grower.classify(budget, fine_tune, self._cell_errors(depth, grower))
        no_split = depth and len(level) == len(grower.cell_rows)
        if no_split and (self.shape.columns is None or not self.levels[-1].errors.any()):
            return None
        if not fine_tune or len(level) == 1:
            level = replace(level, nearest_only=True)
        n_levels = len(self.shape.sizes(len(self.X), self.samples.y.max() + 1))
        effort = _ROUTING_EFFORT if depth < n_levels - 1 else by_width(level.width, *_LEAF_EFFORT)
        rng = np.random.default_rng((self.seed, depth))
        trial = Trial(level, grower.rows, split, self.settings, rng, given, effort, tied=True)
        with part(_BAR_SHARE):
            verdict = tune([trial], self.task, len(split[1]))
        return trial, verdict, grower, logs

    def _cell_errors(self, depth: int, grower: LevelGrower) -> Array | None:
        """Return what the tree so far gets wrong in each cell, where it knows more than a count."""
        rows = grower.rows
        if grower.start is not None:
            winners, wrong = self.task.errors(grower.start, rows)
            parents = grower.start.parents[winners]
            return np.bincount(parents, rows.weights * wrong, len(grower.cell_rows))
        if not (self.settings.fine_tune and depth):
            return None
        # A tuned level is often right on all its training rows; its posterior shows what is left.
        above, beam = self.levels[-1], route(self.levels[:-1], self.X, self.shape.beam_width)
        Z = rows.Z if above.space is grower.space else above.space.embed(self.X)
        misses = rows.weights * miss_probabilities(above, rows._replace(Z=Z, beam=beam))[0]
        return np.array([misses[cell].sum() for cell in grower.cell_rows])
