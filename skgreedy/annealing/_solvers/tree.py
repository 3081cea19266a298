"""Fit a tree on rows at hand, level by level."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from skgreedy._core.holdout import Split
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded, cell_means
from skgreedy.annealing._model.predictor import Embedding, read, route
from skgreedy.annealing._model.space import Space, by_width
from skgreedy.annealing._solvers.annealer import Log
from skgreedy.annealing._solvers.clustering import fit_mixture
from skgreedy.annealing._solvers.fine_tuning import Trial, holds_out_at_random
from skgreedy.annealing._solvers.scaling import plain_space, supervised_space
from skgreedy.annealing._solvers.settings import Problem, Solution
from skgreedy.annealing._solvers.tree_nodes import LevelGrower, cell_members, reassign_parents
from skgreedy.annealing._solvers.warm_start import weigh_alike
from skgreedy.annealing._tasks.classification import miss_probabilities

_MIN_GROWTH = 1.5  # What is left of a total pays for a level only if that is this much larger.
_MIN_GAIN = 0.1  # With no budget, growth stops at a level that lowers the error by less.
_ROUTING_EFFORT = 0.2  # Of a whole fine-tuning. Upper levels have only to route.
_LEAF_EFFORT = (1.0, 0.7)  # Narrow and wide. Wide prototypes move with their class, and so sooner.
_MAX_HEATING = 2.0  # Held-out rows that ask for more are unlike the rest, which a refit cures.
_MAX_AUTO_DEPTH = 4  # Of clusters within clusters.


def fit_classifier_tree(problem: Problem) -> Solution:
    tree = _ClassifierTree(problem, partial(supervised_space, problem.samples, problem.settings))
    splits = problem.holdout.splits(1) if problem.settings.fine_tune else []
    tree.grow(splits[0] if splits else tree.no_split, not holds_out_at_random(problem.holdout))
    return tree.levels, tree.logs, tree.leaves()


def fit_cluster_tree(problem: Problem) -> Solution:
    def grow(precision: str) -> tuple[list[Codebook], list[Log]]:
        new_space = partial(plain_space, problem.samples, problem.settings, precision=precision)
        (tree := _ClusterTree(problem, new_space)).grow()
        return tree.levels, tree.logs

    return fit_mixture(grow, problem)


class _Tree:
    """A tree as it grows. It may start from a fitted one, whose last level it grows further."""

    def __init__(self, problem: Problem, new_space: Callable[..., Space]) -> None:
        samples, _, settings, self.seed, start = problem
        self.samples, self.settings = samples, settings
        self.X, self.shape, self.task = samples.X, settings.shape, settings.task
        self.no_split = (np.arange(len(self.X)), np.arange(0))
        self.levels, self._new_space = list(start), new_space
        self.logs: list[Log] = []
        self._spaces: dict[bytes, Space] = {}
        self._embedding: Embedding = None
        self._leaves: Array | None = None
        if start and not (self._has_room() and self._scales_still_suit()):
            self.levels = []
        for level in self.levels:
            self._log(level, [])

    def _has_room(self) -> bool:
        """Return whether the parameters ask for more than the fitted tree has."""
        shape, sizes = self.shape, [len(level) for level in self.levels]
        if shape.budget is None:
            return bool(self.levels[-1].errors.any())
        if shape.is_auto:
            return len(sizes) < (shape.depth or 0)
        if shape.by_level:
            if shape.overfull_level(self.levels) is not None:
                return False
            return len(shape.budget) >= len(sizes) and shape.budget[-1] > sizes[-1]
        return bool(shape.budget > (sizes[-1] if shape.counts_leaves else sum(sizes)))

    def _scales_still_suit(self) -> bool:
        """Return whether these rows would weight the columns as the fitted levels do."""
        self.shape.check_fits(self.levels)
        return all(
            weigh_alike(level.space, self._fresh_space(depth), self.X)
            for depth, level in enumerate(self.levels)
        )

    def _budgets(self, n_classes: int, spend_all: bool = False) -> Iterator[tuple[int, int]]:
        """Yield each level to grow, with its budget, given what the levels above it have used."""
        sizes = self.shape.sizes(len(self.X), n_classes)
        total = sum(sizes) if not self.shape.counts_leaves and not self.shape.by_level else None
        if self.levels and not self.shape.by_level:
            # A warm start keeps its depth, unless a parameter asks for more.
            n_open = max(1, (self.shape.depth or 0) - len(self.levels) + 1)
            sizes = [len(level) for level in self.levels[:-1]] + sizes[-n_open:]
        for depth in range(max(len(self.levels) - 1, 0), len(sizes)):
            budget = sizes[depth]
            if total is not None and depth == len(sizes) - 1:
                budget = total - sum(map(len, self.levels[:depth]))
            if depth >= len(self.levels) or budget > len(self.levels[depth]):
                yield depth, max(budget, n_classes)
        # Cells that stopped early leave some of a total over, which may pay for more levels.
        spend_all = spend_all and self.shape.depth is None
        while spend_all and total is not None and len(self.levels) < self.shape.max_depth:
            if (left := total - sum(map(len, self.levels))) < _MIN_GROWTH * len(self.levels[-1]):
                return
            yield len(self.levels), left

    def _unbounded(self, most: int) -> Iterator[tuple[int, None]]:
        # A warm start that may add no level grows its last one again.
        stop = self.shape.depth or most
        return ((depth, None) for depth in range(min(len(self.levels), stop - 1), stop))

    def _space(self, depth: int) -> Space:
        """Return the coordinates of a level. Levels that see the same columns share them."""
        return self.levels[depth].space if depth < len(self.levels) else self._fresh_space(depth)

    def _fresh_space(self, depth: int) -> Space:
        columns = self.shape.columns_at(depth)
        if (key := b"" if columns is None else columns.tobytes()) not in self._spaces:
            rng = np.random.default_rng(self.seed)
            self._spaces[key] = self._new_space(columns, rng)
        return self._spaces[key]

    def _grower(self, depth: int, train: Array) -> LevelGrower:
        above, start = self.levels[:depth], self.levels[depth] if depth < len(self.levels) else None
        space, schedule = self._space(depth), self.settings.schedule
        if self._embedding is None or self._embedding[0] is not space:
            self._embedding = (space, space.embed(self.X))
        beam = route(above, self.X, self.shape.beam_width, self._embedding)
        cell_rows = cell_members(above[-1], self.X, beam, train) if above else [train]
        rows = Embedded(self._embedding[1], self.samples.y, self.samples.weights, beam)
        seed = (self.seed, depth)
        return LevelGrower(space, rows, cell_rows, schedule, seed, self.settings.n_jobs, start)

    def _log(self, level: Codebook, logs: list[Log]) -> None:
        """The root logs each temperature, and every level logs how it ended."""
        ends = np.array([log.entries[-1] for log in logs if log.entries]).reshape(-1, 4)
        temperature = float(np.median(ends[:, 0])) if len(ends) else 0.0
        entries = logs[0].entries[:-1] if len(logs) == 1 else []
        rows_seen = int(ends[:, 3].sum()) + (self.logs[-1].entries[-1][3] if self.logs else 0)
        end = (temperature, len(level), self.task.mean_error(level), rows_seen)
        self.logs.append(Log([*entries, end]))

    def _keep(self, depth: int, level: Codebook, logs: list[Log]) -> None:
        self.levels[depth:] = [level]
        del self.logs[depth:]
        self._log(level, logs)


class _ClusterTree(_Tree):
    def grow(self) -> None:
        most = min(self.shape.max_depth, _MAX_AUTO_DEPTH)
        for depth, budget in self._unbounded(most) if self.shape.is_auto else self._budgets(1):
            grower = self._grower(depth, self.no_split[0])
            distortions = self.levels[depth - 1].errors if depth else np.ones(1)
            level, logs = grower.cluster(budget, distortions)
            if depth and len(level) == len(grower.cell_rows) and self.shape.columns is None:
                break
            # Nodes saw samples, and the beam lets rows change parents: settle the level as one.
            Z, _, weights, beam = grower.rows
            winners = level.winners(Z, beam)
            means, masses = cell_means(Z, weights, winners, len(level))
            points = np.where(masses[:, None] > 0, means[:, :-1], level.points)
            distances = level.space.to_own(Z, points, winners)
            level = replace(level, points=points).numbered()
            self._keep(depth, level.tallied(winners, weights, distances), logs)


class _ClassifierTree(_Tree):
    def leaves(self) -> Array:
        if self._leaves is None:
            return read(Codebook.winners, self.levels, self.X, self.shape.beam_width)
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
        if (attempt := self._attempt(depth, budget, split)) is None:
            return False
        trial, grower, logs = attempt
        sharpness = trial.sharpness
        if refit and len(split[1]):
            heating = min(trial.heating, _MAX_HEATING)
            attempt = self._attempt(depth, budget, self.no_split, heating, trial.weighting)
            trial, grower, logs = attempt or (trial, grower, logs)
        level, rows = trial.finish_on_all_rows().sharpened(sharpness), grower.rows
        if trial.is_tuned and depth and rows.beam is None:
            level = reassign_parents(level, level.winners(rows.Z), grower.cell_rows)
        winners, wrong = self.task.errors(level, rows)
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
        heating: float = 1.0,
        weighting: float = 1.0,
    ) -> tuple[Trial, LevelGrower, list[Log]] | None:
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
        trial = Trial(
            level, grower.rows, split, self.settings, rng, heating, weighting, effort, tied=True
        )
        return trial, grower, logs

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
