"""Fit a tree on rows at hand, level by level."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.annealing._batch import Log, Schedule
from skgreedy.annealing._codebook import Codebook, Rows, route_all
from skgreedy.annealing._growing import LevelGrower, cell_members, rehomed
from skgreedy.annealing._merging import pool
from skgreedy.annealing._scales import WIDE, Spaces
from skgreedy.annealing._space import Space
from skgreedy.annealing._training import Training, best_sharpness, calibrated
from skgreedy.annealing._tuning import with_metric


@dataclass
class TreeSolver:
    """`levels` may hold a fitted tree, whose last level is then grown further."""

    spaces: Spaces
    targets: Array
    schedule: Schedule
    n_jobs: int | None
    levels: list[Codebook]
    logs: list[Log] = field(default_factory=list)
    _embedded: tuple[Space, Array] | None = None
    _leaves: Array | None = None

    def __post_init__(self) -> None:
        self.X, self.layout = self.spaces.X, self.spaces.layout
        if self.levels and not self._has_room():
            self.levels = []
        self.layout.check_fits(self.levels)
        for level in self.levels:
            self._log(level, [])

    def _has_room(self) -> bool:
        """Return whether the parameters ask for more than the fitted tree has."""
        layout, sizes = self.layout, [len(level) for level in self.levels]
        if layout.budget is None:
            return bool(self.levels[-1].errors.any())
        if isinstance(layout.budget, str):
            return len(sizes) < (layout.depth or 0)
        if layout.by_level:
            return len(layout.budget) >= len(sizes) and layout.budget[-1] > sizes[-1]
        return bool(layout.budget > (sizes[-1] if layout.counts_leaves else sum(sizes)))

    def _grower(self, depth: int, train: Array) -> LevelGrower:
        above, start = self.levels[:depth], self.levels[depth] if depth < len(self.levels) else None
        space = self.spaces.at(depth) if start is None else start.space
        if self._embedded is None or self._embedded[0] is not space:
            self._embedded = (space, space.embed(self.X))
        beam = route_all(above, self.X, self.layout.beam_width, self._embedded)
        cell_rows = cell_members(above[-1], self.X, beam, train) if above else [train]
        rows = Rows(self._embedded[1], self.targets, self.spaces.weights, beam)
        seed = (self.spaces.seed, depth)
        return LevelGrower(space, rows, cell_rows, self.schedule, seed, self.n_jobs, start)

    def leaves(self) -> Array:
        """Return the leaf that wins each row."""
        if self._leaves is None:
            beam = route_all(self.levels[:-1], self.X, self.layout.beam_width)
            self._leaves = self.levels[-1].winners(self.levels[-1].space.embed(self.X), beam)
        return self._leaves

    def _log(self, level: Codebook, logs: list[Log]) -> None:
        """The root logs each temperature, and every level logs how it ended."""
        ends = np.array([log.entries[-1] for log in logs if log.entries]).reshape(-1, 4)
        error = float(level.errors.sum() / level.masses.sum())
        error *= level.space.size if self.layout.counts_leaves else 1
        temperature = float(np.median(ends[:, 0])) if len(ends) else 0.0
        entries = logs[0].entries[:-1] if len(logs) == 1 else []
        before = self.logs[-1].entries[-1][3] if self.logs else 0
        self.logs.append(
            Log([*entries, (temperature, len(level), error, before + int(ends[:, 3].sum()))])
        )

    def _keep(self, depth: int, level: Codebook, logs: list[Log]) -> None:
        self.levels[depth:] = [level]
        del self.logs[depth:]
        self._log(level, logs)

    def _budgets(self, n_classes: int, spend_all: bool = False) -> Iterator[tuple[int, int]]:
        """Yield each level to grow, with its budget, given what the levels above it have used."""
        sizes = self.layout.sizes(len(self.X), n_classes)
        total = sum(sizes) if not self.layout.counts_leaves and not self.layout.by_level else None
        if self.levels and not self.layout.by_level:
            # A warm start keeps its depth, unless a parameter asks for more.
            sizes = [len(level) for level in self.levels[:-1]] + sizes[
                -max(1, (self.layout.depth or 0) - len(self.levels) + 1) :
            ]
        for depth in range(max(len(self.levels) - 1, 0), len(sizes)):
            budget = sizes[depth]
            if total is not None and depth == len(sizes) - 1:
                budget = total - sum(map(len, self.levels[:depth]))
            if depth >= len(self.levels) or budget > len(self.levels[depth]):
                yield depth, max(budget, n_classes)
        # Cells that stopped early leave some of a total over, which may pay for more levels.
        while (
            spend_all
            and total is not None
            and self.layout.depth is None
            and len(self.levels) < self.layout.max_depth
        ):
            if (left := total - sum(map(len, self.levels))) < 1.5 * len(self.levels[-1]):
                return
            yield len(self.levels), left

    def _unbounded(self, most: int) -> Iterator[tuple[int, None]]:
        # A warm start that may add no level grows its last one again.
        stop = self.layout.depth or most
        return ((depth, None) for depth in range(min(len(self.levels), stop - 1), stop))

    def grow_classifier(self, fine_tune: bool, split: tuple[Array, Array] | None) -> None:
        unbounded = self.layout.budget is None
        plan = (
            self._unbounded(self.layout.max_depth)
            if unbounded
            else self._budgets(
                len(np.unique(self.targets)),
                not fine_tune and not isinstance(self.layout.budget, str),
            )
        )
        reason = "max_depth" if unbounded else "max_prototypes"
        for depth, budget in plan:
            if not self._add_classifier_level(depth, budget, fine_tune, split):
                reason = "no_gain"
                if depth >= len(self.levels):
                    break
        self.logs[-1].stop_reason = reason if self.levels[-1].errors.any() else "no_error"

    def grow_quantiser(self) -> None:
        auto = isinstance(self.layout.budget, str)
        for depth, budget in (
            self._unbounded(min(self.layout.max_depth, 4)) if auto else self._budgets(1)
        ):
            grower = self._grower(depth, np.arange(len(self.X)))
            level, logs = grower.cluster(
                budget, self.levels[depth - 1].errors if depth else np.ones(1)
            )
            if depth and len(level) == len(grower.cell_rows) and self.layout.columns is None:
                break
            # Nodes saw samples, and the beam lets rows change parents: settle the level as one.
            Z, _, weights, beam = grower.rows
            winners = level.winners(Z, beam)
            means, masses = pool(Z, weights, winners, len(level))
            level = replace(
                level, points=np.where(masses[:, None] > 0, means[:, :-1], level.points)
            )
            distances = level.space.to_own(Z, level.points, winners)
            self._keep(depth, level.numbered().tallied(winners, weights, distances), logs)

    def _add_classifier_level(
        self, depth: int, budget: int | None, fine_tune: bool, split: tuple[Array, Array] | None
    ) -> bool:
        """Grow level `depth`. Return False, and leave the tree as it is, if no cell gains."""
        train = np.arange(len(self.X)) if split is None else split[0]
        grower, rng = self._grower(depth, train), np.random.default_rng((self.spaces.seed, depth))
        rows, errors = grower.rows, None
        if grower.start is not None:
            winners, wrong = grower.start.mistakes(rows)
            parents = grower.start.parents[winners]
            errors = np.bincount(parents, rows.weights * wrong, len(grower.cell_rows))
        elif fine_tune and depth:
            # A tuned level is often right on all its training rows; its doubts show what is left.
            above = self.levels[-1]
            beam = route_all(self.levels[:-1], self.X, self.layout.beam_width)
            Z = rows.Z if above.space is grower.space else above.space.embed(self.X)
            doubts = rows.weights * above.doubts(rows._replace(Z=Z, beam=beam))[0]
            errors = np.array([doubts[cell].sum() for cell in grower.cell_rows])
        if not fine_tune and depth and (budget or 0) >= len(self.X):
            budget = None
        level, logs = grower.classify(budget, fine_tune, errors)
        if (
            depth
            and len(level) == len(grower.cell_rows)
            and (self.layout.columns is None or not self.levels[-1].errors.any())
        ):
            return False
        if fine_tune and len(level) > 1:
            if self.levels and self.levels[-1].space is level.space:
                learned = self.levels[-1]
                level = replace(level, log_weights=learned.log_weights, mixing=learned.mixing)
            level = with_metric(level, self.spaces.targets is not None)
            # Upper levels have only to route.
            planned = len(self.layout.sizes(len(self.X), self.targets.max() + 1))
            effort = 0.2 if depth < planned - 1 else 0.7 if level.points.shape[1] > WIDE else 1.0
            training = Training(level, rows, train, rng, self.schedule.verbose, effort)
            held_out = None if split is None else rows.take(split[1])
            training.run(held_out)
            sharpness = 1.0 if held_out is None else best_sharpness(training.codebook, held_out)[0]
            training.finish_on_all_rows()
            level = training.codebook.sharpened(sharpness)
            if depth and rows.beam is None:
                level = rehomed(level, level.winners(rows.Z), grower.cell_rows)
        else:
            level = replace(
                calibrated(level, rows.take(rng.permutation(train)[:2048])), nearest_only=True
            )
        winners, wrong = level.mistakes(rows)
        level = level.tallied(winners, rows.weights, wrong)
        # Only a single untuned path is sure to end up right; others could grow for ever.
        unsure = depth and budget is None and (fine_tune or self.layout.beam_width > 1)
        if unsure and level.errors.sum() > 0.9 * self.levels[-1].errors.sum():
            return False
        self._leaves = winners
        self._keep(depth, level, logs)
        return True
