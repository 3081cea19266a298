"""What the solvers of both trees share: the budget, space and log of each level."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from skgreedy._core.progress import report
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.predictor import Embedding, route
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.annealer import Log
from skgreedy.annealing._solvers.settings import Problem
from skgreedy.annealing._solvers.tree_nodes import LevelGrower, cell_members
from skgreedy.annealing._solvers.warm_start import weigh_alike

_MIN_GROWTH = 1.5  # What is left of a total pays for a level only if that is this much larger.


class GrowingTree:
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
            space = self._new_space(columns, rng)
            # An exact fit must part the closest rows, in the precision that will predict them.
            exact = self.shape.budget is None and not self.settings.fine_tune
            self._spaces[key] = replace(space, precision="float64") if exact else space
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
        self.logs.append(
            Log([*entries, end], evidence=logs[0].evidence if len(logs) == 1 else None)
        )

    def _keep(self, depth: int, level: Codebook, logs: list[Log]) -> None:
        self.levels[depth:] = [level]
        del self.logs[depth:]
        self._log(level, logs)
        report(size=sum(map(len, self.levels)))
