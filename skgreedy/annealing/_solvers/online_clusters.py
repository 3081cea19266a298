"""Learn clusters, or a tree of them, from a stream."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.samples import Reservoir, Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Scores, cell_means
from skgreedy.annealing._model.predictor import PrototypeModel, route
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.annealer import Log
from skgreedy.annealing._solvers.cluster_tree import fit_cluster_tree
from skgreedy.annealing._solvers.clustering import discover_clusters, likeliest_temperature
from skgreedy.annealing._solvers.merging import merge_path, merge_targets, merged, pooled_errors
from skgreedy.annealing._solvers.online import (
    PERIOD,
    Stream,
    absorb,
    is_round,
    widened,
    with_new_prototypes,
)
from skgreedy.annealing._solvers.partition import Partition, draw_by_need
from skgreedy.annealing._solvers.scaling import plain_space
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._solvers.shape import TreeShape

LONGEST_PERIOD = 4 * PERIOD
# A flat model has so many fine cells a cluster, at most and at least. Those beyond the clusters are
# bounded in count and in numbers, for the sake of speed.
_FINE_FACTORS, _MIN_FINE, _MAX_SPARE, _SPARE_NUMBERS = (6, 1.5), 128, 2048, 1 << 14
_AUTO_FINE = 512
_STAND_INS = 2048  # For rows that came before "auto" kept any. They leave room for new ones.
_ROWS_A_CLUSTER, _MAX_STAND_INS = 120, 16_000  # What a count needs, to see shallow valleys.
# With a half-life, clusters may fade without any sign in new rows, so they are counted this often.
# Without one, at ever rarer multiples of it.
_RECOUNT_PERIOD = 4 * PERIOD


@record
@dataclass
class ClusterStream(Stream):
    """A tree's leaves are its clusters. A flat model keeps finer cells, and merges them to K."""

    _tree_solver = fit_cluster_tree
    _longest_chunk = LONGEST_PERIOD

    # A split must gain more than this, which is what the last merge cost.
    merge_cost: float = 0.0
    clusters: Codebook | None = None
    # The cluster of each fine cell, for as long as no cell has been born or merged.
    groups: Array | None = None
    # From the last count of "auto", as in the annealer's `Log`.
    evidence: Array | None = None
    is_settled: bool = True

    def widened(self, shape: TreeShape, n_new: int) -> Self:
        clusters = self.clusters and widened([self.clusters], shape)[0]
        return replace(super().widened(shape, n_new), clusters=clusters)

    def _resume(
        self, model: PrototypeModel, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None:
        super()._resume(model, settings, rng)
        self.clusters = model.levels[0] if len(model.levels) == 1 else None

    def _model(
        self, before: PrototypeModel | None, chunk: Samples, settings: AnnealingSettings
    ) -> PrototypeModel:
        return replace(super()._model(before, chunk, settings), evidence=self.evidence)

    def _reweigh(self, factor: float) -> None:
        super()._reweigh(factor)
        self.merge_cost *= factor

    def _learn(self, chunk: Samples, settings: AnnealingSettings, rng: np.random.Generator) -> None:
        (X, _, weights), shape = chunk, settings.shape
        if shape.is_auto and shape.columns is not None and not self.levels:
            raise ValueError(
                "With resolutions, partial_fit needs n_clusters to be a number or a list."
            )
        flat = max(self._depth(shape), len(self.levels)) == 1
        young = not self.n_fitted and (self.n_seen <= PERIOD or self._lacks_scale())
        counts = flat and shape.is_auto
        if counts and self.levels and not len(self.reservoir):
            stand_ins = self._stand_ins(min(self.n_seen, _STAND_INS), rng)
            self._remember(stand_ins, settings, rng, self.n_seen - len(X))
        if young or counts or not flat:
            self._remember(chunk, settings, rng)
        else:
            self.reservoir = Reservoir(threshold=0.0)
        if young:
            self._recentre(X, settings, rng)
        size = None if shape.is_auto else shape.stream_budget(0, 2)
        if flat:
            budget = _fine_budget(size, X.shape[1]) if size else _AUTO_FINE
        else:
            size = budget = size or len(self.levels[-1])
            self.clusters = None
        changed = self._absorb(X, weights, budget, settings, rng)
        if counts:
            self._label(self._counted(changed, settings, rng))
        elif flat and size:
            self.evidence = None
            self._group(size, changed)
        if flat and self.groups is not None:
            self.winners = self.groups[self.winners]
        self.stop_reason = "n_clusters" if len(self._last_level()) == size else "end_of_data"

    def _depth(self, shape: TreeShape) -> int:
        return len(self.levels) if self.n_fitted and shape.is_auto else shape.stream_depth(2)

    def _adopt(self, leaves: Codebook, settings: AnnealingSettings) -> None:
        self.levels[-1], self.merge_cost, self.clusters = leaves.numbered(), 0.0, None

    def _new_space(
        self, depth: int, settings: AnnealingSettings, rng: np.random.Generator
    ) -> Space:
        return self._space(self.remembered.X, depth, settings, rng)

    def _group(self, size: int, changed: bool) -> None:
        """Make `size` clusters of the fine cells. Mostly, each keeps the cells that it has."""
        fine, clusters, groups = self.levels[0], self.clusters, self.groups
        periods, rest = divmod(self.n_streamed, LONGEST_PERIOD)
        settled = clusters is not None and len(clusters) == size and periods > 0
        if clusters is None or groups is None or not settled or (not rest and is_round(periods)):
            self._label(self._merged(size, changed or self.has_doubled))
            return
        points, masses = cell_means(fine.points, fine.masses + 1e-300, groups, size)
        errors = pooled_errors(fine, points, groups)
        self.clusters = replace(clusters, points=points, masses=masses, errors=errors)

    def _lacks_scale(self) -> bool:
        """Rows that are all alike give no scale, and one of two may be a fill value."""
        few = bool(self.levels) and len(self.levels[-1]) < 3 and len(self.reservoir) > 0
        return few and len(np.unique(self.remembered.X, axis=0)) < 3

    def _last_level(self) -> Codebook:
        last = (len(self.levels) == 1 and self.clusters) or self.levels[-1]
        distortion = last.errors.sum() / max(last.masses.sum(), 1e-300)
        return replace(last, temperature=likeliest_temperature(distortion, last.width))

    def _space(
        self, X: Array, depth: int, settings: AnnealingSettings, rng: np.random.Generator
    ) -> Space:
        columns, rows = settings.shape.columns_at(depth), Samples(X, X[:, 0], np.ones(len(X)))
        # The rows still to come may lie far from these, where float32 could not tell them apart.
        return plain_space(rows, settings, columns, rng, "float64")

    def _recentre(self, X: Array, settings: AnnealingSettings, rng: np.random.Generator) -> None:
        distinct = {row.tobytes(): row for row in np.vstack([self.remembered.X, X])}
        space = self._space(np.array(list(distinct.values())), len(self.levels) - 1, settings, rng)
        if not self.levels:
            first = space.embed(self.remembered.X[:1])[:, :-1]
            self.levels = [Codebook.of(space, first, np.zeros(1), 1.0)]
            return
        ratio = self.levels[-1].space.size / space.size

        def moved(old: Codebook) -> Codebook:
            return replace(old.moved_to(space), errors=old.errors * ratio)

        self.levels[-1], self.merge_cost = moved(self.levels[-1]), self.merge_cost * ratio
        self.clusters = self.clusters and moved(self.clusters)

    def _absorb(
        self,
        X: Array,
        weights: Array,
        budget: int,
        settings: AnnealingSettings,
        rng: np.random.Generator,
    ) -> bool:
        """Split where the chunk is badly served, absorb it, and merge back to the budget.

        Return whether it showed something new.
        """
        level, decay = self.levels[-1], settings.memory.decay
        Z, beam = level.space.embed(X), route(self.levels[:-1], X, settings.shape.beam_width)
        level = replace(level.scaled(decay), temperature=1.0)
        merge_cost = self.merge_cost = self.merge_cost * decay
        winners, distances = level.nearest(Z, beam)
        self.cool(distances, level.width, settings.schedule)
        needs = np.where(self.unstable(distances), weights * distances, 0)
        count = min(budget - len(level), len(X) // (1 if self.n_seen <= PERIOD else 2))
        means, masses = cell_means(Z[:, :-1], weights, winners, len(level))
        busy = masses > 0
        # What a prototype of their own would gain for the rows that each cell has just won.
        gains = masses[busy] * level.space.between(means[busy], level.points[busy])
        gain = max(gains.max(), needs.max())
        # Merging is costly, and in a steady stream single rows often gain a little.
        if gain > 3 * self.merge_cost:
            count = max(count, min(32, 2 + budget // 8))
        chosen = draw_by_need(needs, count, rng)
        if len(chosen):
            if Z.shape[1] < 64:
                chosen = chosen[np.unique(Z[chosen], axis=0, return_index=True)[1]]
            cells, labels = winners[chosen], len(level) + np.arange(len(chosen))
            parents = level.parents[cells] if beam is None else beam[0, chosen]
            level = with_new_prototypes(
                level, cells, Z[chosen, :-1], labels, parents, np.zeros(len(chosen))
            )[0]
            winners, distances = level.nearest(Z, beam)
            self.cool(distances, level.width, settings.schedule)
            self.groups = None
        # So far below its critical temperature, a row's association is all but hard.
        moved = absorb(level, Scores(weights.astype(Z.dtype)[None], winners[None]), Z)
        # The rows' distortion about the old points, less what the move to their mean saved.
        errors = level.errors + np.bincount(winners, weights * distances, len(level))
        errors -= moved.masses * level.space.between(moved.points, level.points)
        self.winners = winners
        self.levels[-1] = self._merge(replace(moved, errors=errors.clip(0)), budget)
        return len(chosen) > 0 and gain > 10 * merge_cost

    def _merge(self, level: Codebook, budget: int) -> Codebook:
        """Merge siblings down to the budget, and those that coincide. The older keeps its label."""
        idle = int(np.count_nonzero(level.masses <= 0))
        if len(level) <= budget and not idle and len(level) == len(self.levels[-1]):
            return level
        excess, self.groups = max(len(level) - budget, 0), None
        count = min(len(level) - 1, excess + max(idle, len(level) - len(self.levels[-1])))
        kept, lost, costs = merge_path(
            level.space, level.points, level.masses, count, level.parents
        )
        done = max(excess, int(np.count_nonzero(costs <= 1e-13 * level.masses.sum())))
        if excess and len(costs):
            self.merge_cost = float(costs[:excess].max())
        cells = np.unique(merge_targets(len(level), kept[:done], lost[:done]), return_inverse=True)[
            1
        ]
        survivors, points, masses = merged(level.points, level.masses, kept[:done], lost[:done])
        labels = np.full(len(survivors), len(level), np.int32)
        np.minimum.at(labels, cells, level.labels)
        errors, labels = pooled_errors(level, points, cells), _consecutive(labels)
        level, self.winners = level.take(survivors), cells[self.winners]
        return replace(level, points=points, masses=masses, errors=errors, labels=labels)

    def _stand_ins(self, count: int, rng: np.random.Generator) -> Samples:
        """Draw rows from a round Gaussian in each cell."""
        level = self.levels[0]
        masses = level.masses + 1e-300
        cells = rng.choice(len(level), count, p=masses / masses.sum())
        variances = (level.errors / masses / level.width)[:, None]
        spreads = np.sqrt(variances / level.space.stiffness(level.points))[cells]
        z = level.space.moved(level.points[cells], spreads * rng.normal(size=(count, level.width)))
        X = np.zeros((count, level.space.columns[-1] + 1))
        X[:, level.space.columns] = level.space.restore(z)
        return Samples(X, np.zeros(count, np.int32), np.ones(count))

    def _partition(self, points: Array) -> Partition:
        """Return cells whose rows are the fine cells."""
        fine = self.levels[0]
        Z = np.column_stack([fine.points, np.ones(len(fine), fine.points.dtype)])
        return Partition(fine.space, Z, fine.masses + 1e-300, points)

    def _merged(self, size: int, afresh: bool) -> Partition:
        """Return `size` clusters: the present ones, moved on, or new ones if those are better."""
        options = []
        if self.clusters is not None:
            options.append(self._partition(self.clusters.points))
            options[0].step()
        if not options or afresh or len(options[0].points) != size:
            cells = self._partition(self.levels[0].points)
            cells.merge(max(len(cells.points) - 2 * size, 0))
            cells.merge_to(size)
            options = [one for one in options if len(one.points) == len(cells.points)] + [cells]
        return min(options, key=lambda cells: cells.distortion)

    def _counted(
        self, changed: bool, settings: AnnealingSettings, rng: np.random.Generator
    ) -> Partition:
        """Return the present clusters, moved on, or those that the remembered rows now show."""
        periods, rest = divmod(self.n_streamed, _RECOUNT_PERIOD)
        due = not rest and (settings.forgets or is_round(periods))
        if self.clusters is None or changed or due or self.has_doubled:
            found, log = self._count(settings, rng)
            self.evidence, self.is_settled = log.evidence, log.is_settled
            cells = self._partition(found.points)
        else:
            cells = self._partition(self.clusters.points)
        if self.is_settled:
            cells.step()
        else:
            cells.tally()
        return cells

    def _count(
        self, settings: AnnealingSettings, rng: np.random.Generator
    ) -> tuple[Partition, Log]:
        (X, _, weights), fine = self.remembered, self.levels[0]
        # Many clusters leave each too few remembered rows, but the fine cells know of them all.
        wanted = min(_ROWS_A_CLUSTER * len(self.clusters or []), fine.masses.sum(), _MAX_STAND_INS)
        if self.n_seen > MAX_BUFFERED_ROWS and (missing := int(wanted) - len(X)) > 0:
            more = self._stand_ins(missing, rng)
            X, weights = np.vstack([X, more.X]), np.append(weights / weights.mean(), more.weights)
        unstaged = replace(settings.schedule, keep_stages=False)
        return discover_clusters(fine.space, fine.space.embed(X), weights, unstaged, rng)

    def _label(self, cells: Partition) -> None:
        """Make these cells the clusters, each labelled as the one that it continues."""
        fine, old, Z, weights = self.levels[0], self.clusters, cells.Z, cells.weights
        clusters, cells_of = cells.codebook(), cells.winners()
        labels = np.arange(len(clusters), dtype=np.int32)
        if old is not None:
            shared = np.zeros((len(clusters), len(old)))
            np.add.at(shared, (cells_of, old.winners(Z)), weights)
            ours, theirs = linear_sum_assignment(shared, maximize=True)
            labels += len(old)
            labels[ours] = old.labels[theirs]
        errors = pooled_errors(fine, clusters.points, cells_of)
        clusters = replace(clusters, errors=errors, labels=_consecutive(labels))
        self.clusters = clusters.take(np.argsort(clusters.labels))
        self.groups = clusters.labels[cells_of]


def _fine_budget(n_clusters: int, width: int) -> int:
    most, least = (int(factor * n_clusters) for factor in _FINE_FACTORS)
    size = max(min(most, n_clusters + _SPARE_NUMBERS // width), least, _MIN_FINE)
    return min(size, n_clusters + _MAX_SPARE)


def _consecutive(labels: Array) -> Array:
    """Renumber only those labels that are too large, so that all run from 0 without a gap."""
    labels = labels.astype(np.int32)
    labels[labels >= len(labels)] = np.setdiff1d(np.arange(len(labels)), labels)
    return labels
