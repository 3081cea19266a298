"""Learn clusters, or a tree of them, from a stream."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._clustering import MOST_AUTO_CLUSTERS, choose_size, likeliest_temperature
from skgreedy.annealing._codebook import Codebook, route_all
from skgreedy.annealing._merging import heirs, merge_path, merged, pool
from skgreedy.annealing._online import PERIOD, Settings, Stream, absorb, first_children, with_births
from skgreedy.annealing._partition import Partition, draw_by_need
from skgreedy.annealing._scales import choose_space
from skgreedy.annealing._space import Space


@record
@dataclass
class ClusterStream(Stream):
    """A tree's leaves are its clusters. A flat model keeps finer cells, and merges them to K."""

    # A split must gain more than this, which is what the last merge cost.
    price: float = 0.0
    clusters: Codebook | None = None

    def resume(self, levels: list[Codebook], n_rows: int, weight_unit: float) -> None:
        super().resume(levels, n_rows, weight_unit)
        self.clusters = levels[0] if len(levels) == 1 else None

    def _reweigh(self, factor: float) -> None:
        super()._reweigh(factor)
        self.price *= factor

    def update(self, X: Array, weights: Array, settings: Settings) -> None:
        rng, weights, layout = self.generator(), self.relative(weights), settings.layout
        depth = len(self.levels) if self.n_before else layout.stream_depth(2)
        flat = depth == 1
        # Rows that are all alike give no scale, so wait for some that differ.
        young = not self.n_before and (self.n_seen <= PERIOD or not self.levels[-1].points.any())
        if len(self.levels) < depth or young:
            self.reservoir.add((X, weights), settings.half_life, rng)
        if young:
            self._recentre(settings, rng)
        elif len(self.levels) < depth and self.ready_to_deepen(layout, 2):
            self._deepen(settings, rng)
        if not young and len(self.levels) >= depth:
            self.reservoir.columns = []
        size = (
            None
            if isinstance(layout.budget, str)
            else layout.stream_budget(len(self.levels) - 1, 0, 2)
        )
        if not flat and size is None:
            size = len(self.levels[-1])
        if flat:
            budget = (
                max(128, min(6 * size, 2 * size + 400_000 // X.shape[1], size + 2048))
                if size
                else 512
            )
        else:
            budget = size or layout.stream_budget(len(self.levels) - 1, self.n_seen, 2)
        changed = self._learn(X, weights, budget, settings, rng)
        if flat:
            self._publish(size, changed or self.doubled, settings, rng)
        self.stop_reason = (
            "n_clusters" if len(self.published(settings)[-1]) == size else "end_of_data"
        )

    def published(self, settings: Settings) -> list[Codebook]:
        last = (
            self.clusters
            if self.clusters is not None and len(self.levels) == 1
            else self.levels[-1]
        )
        distortion = last.errors.sum() / max(last.masses.sum(), 1e-300)
        temperature = likeliest_temperature(distortion, last.points.shape[1])
        return [*self.levels[:-1], replace(last, temperature=temperature)]

    def _space(self, depth: int, settings: Settings, rng: np.random.Generator) -> Space:
        X, weights = self.reservoir.columns
        space = choose_space(
            settings.divergence, X, None, weights, settings.layout.columns_at(depth), rng
        )
        # The rows still to come may lie far from these, where float32 could not tell them apart.
        return replace(space, precision="float64")

    def _recentre(self, settings: Settings, rng: np.random.Generator) -> None:
        space = self._space(0, settings, rng)
        if not self.levels:
            first = space.embed(self.reservoir.columns[0][:1])[:, :-1]
            self.levels = [Codebook.of(space, first, np.zeros(1), 1.0)]
            return
        ratio = self.levels[0].space.size / space.size

        def moved(old: Codebook) -> Codebook:
            points = space.locate(old.space.restore(old.points))
            return replace(old, space=space, points=points, errors=old.errors * ratio)

        self.levels, self.price = [moved(self.levels[0])], self.price * ratio
        self.clusters = self.clusters and moved(self.clusters)

    def _deepen(self, settings: Settings, rng: np.random.Generator) -> None:
        """Freeze the last level. Each cell's first child is its mean, and takes over its label."""
        (X, weights), above = self.reservoir.columns, self.levels[-1]
        space = self._space(len(self.levels), settings, rng)
        cell_rows = first_children(self.levels, X, settings.layout.beam_width)
        rows, parents = np.concatenate(cell_rows), np.arange(len(above), dtype=np.int32)
        cells = np.repeat(parents, [len(part) for part in cell_rows])
        means, masses = pool(space.embed(X[rows])[:, :-1], weights[rows], cells, len(above))
        level = Codebook.of(space, means, masses / masses.mean(), 1.0, above.labels)
        self.levels.append(replace(level, parents=parents))
        self.level_began, self.price = self.n_seen, 0.0

    def _learn(
        self, X: Array, weights: Array, budget: int, settings: Settings, rng: np.random.Generator
    ) -> bool:
        """Split where the chunk is badly served, absorb it, and merge back to the budget.

        Return whether it showed something new.
        """
        level, fade = self.levels[-1], settings.fade(len(X))
        Z, beam = level.space.embed(X), route_all(self.levels[:-1], X, settings.layout.beam_width)
        level = replace(
            level, masses=level.masses * fade, errors=level.errors * fade, temperature=1.0
        )
        price = self.price = self.price * fade
        winners, distances = level.nearest(Z, beam)
        self.cool(distances, level.points.shape[1], settings.schedule)
        needs = np.where(self.unstable(distances), weights * distances, 0)
        count = min(budget - len(level), len(X) // (1 if self.n_seen <= PERIOD else 2))
        means, masses = pool(Z[:, :-1], weights, winners, len(level))
        busy = masses > 0
        # What a prototype of their own would gain for the rows that each cell has just won.
        gains = masses[busy] * level.space.between(means[busy], level.points[busy])
        gain = max(gains.max(), needs.max())
        # Merging is costly, and in a steady stream single rows often gain a little.
        if gain > 3 * self.price:
            count = max(count, min(32, 2 + budget // 8))
        chosen = draw_by_need(needs, count, rng)
        if len(chosen):
            chosen = (
                chosen[np.unique(Z[chosen], axis=0, return_index=True)[1]]
                if Z.shape[1] < 64
                else chosen
            )
            cells, labels = winners[chosen], len(level) + np.arange(len(chosen))
            parents = level.parents[cells] if beam is None else beam[0, chosen]
            level = with_births(
                level, cells, Z[chosen, :-1], labels, parents, np.zeros(len(chosen))
            )[0]
            winners, distances = level.nearest(Z, beam)
            self.cool(distances, level.points.shape[1], settings.schedule)
        shares = replace(level, temperature=self.temperature).score(Z, beam)
        shares.associate(weights.astype(Z.dtype))
        moved = absorb(level, shares, Z)
        # The rows' distortion about the old points, less what the move to their mean saved.
        errors = level.errors + np.bincount(winners, weights * distances, len(level))
        errors -= moved.masses * level.space.between(moved.points, level.points)
        self.levels[-1] = self._merge(replace(moved, errors=errors.clip(0)), budget)
        return len(chosen) > 0 and gain > 10 * price

    def _merge(self, level: Codebook, budget: int) -> Codebook:
        """Merge siblings down to the budget, and those that coincide. The older keeps its label."""
        idle = int(np.count_nonzero(level.masses <= 0))
        if len(level) <= budget and not idle and len(level) == len(self.levels[-1]):
            return level
        excess = max(len(level) - budget, 0)
        count = min(len(level) - 1, excess + max(idle, len(level) - len(self.levels[-1])))
        kept, lost, costs = merge_path(
            level.space, level.points, level.masses, count, level.parents
        )
        done = max(excess, int(np.count_nonzero(costs <= 1e-13 * level.masses.sum())))
        if excess and len(costs):
            self.price = float(costs[:excess].max())
        cells = np.unique(heirs(len(level), kept[:done], lost[:done]), return_inverse=True)[1]
        survivors, points, masses = merged(level.points, level.masses, kept[:done], lost[:done])
        labels = np.full(len(survivors), len(level), np.int32)
        np.minimum.at(labels, cells, level.labels)
        errors = _pooled_errors(level, points, cells)
        return replace(
            level.take(survivors),
            points=points,
            masses=masses,
            errors=errors,
            labels=_consecutive(labels),
        )

    def _publish(
        self, size: int | None, afresh: bool, settings: Settings, rng: np.random.Generator
    ) -> None:
        """Group the fine cells into clusters, each labelled as the one that it continues."""
        fine, old = self.levels[0], self.clusters
        Z, weights = (
            np.column_stack([fine.points, np.ones(len(fine))]).astype(fine.points.dtype),
            fine.masses + 1e-300,
        )
        options = []
        if old is not None:
            options.append(Partition(fine.space, Z, weights, old.points))
            options[0].step()
        if old is None or afresh or len(options[0].points) != (size or len(old)):
            cells = Partition(fine.space, Z, weights, fine.points)
            if size is None:
                n_rows = min(self.n_seen, 4 * (settings.half_life or np.inf))
                most = min(MOST_AUTO_CLUSTERS // 2, int(np.sqrt(n_rows)) + 1)
                size = (
                    choose_size(cells, most, n_rows, float(fine.errors.sum()), rng)
                    if n_rows > 8
                    else 1
                )
            cells.merge(max(len(fine) - 2 * size, 0))
            cells.merge_to(size)
            options = [option for option in options if len(option.points) == len(cells.points)] + [
                cells
            ]
        clusters = min(options, key=Partition.distortion).codebook()
        cells_of = clusters.winners(Z)
        labels = np.arange(len(clusters), dtype=np.int32)
        if old is not None:
            shared = np.zeros((len(clusters), len(old)))
            np.add.at(shared, (cells_of, old.winners(Z)), weights)
            ours, theirs = linear_sum_assignment(shared, maximize=True)
            labels += len(old)
            labels[ours] = old.labels[theirs]
        clusters = replace(
            clusters,
            errors=_pooled_errors(fine, clusters.points, cells_of),
            labels=_consecutive(labels),
        )
        self.clusters = clusters.take(np.argsort(clusters.labels))


def _pooled_errors(fine: Codebook, points: Array, cells: Array) -> Array:
    """Return the distortion of larger cells, from that of the fine cells within them."""
    added = fine.masses * fine.space.between(fine.points, points[cells])
    return np.bincount(cells, fine.errors + added, len(points))


def _consecutive(labels: Array) -> Array:
    """Renumber only those labels that are too large, so that all run from 0 without a gap."""
    labels = labels.astype(np.int32)
    labels[labels >= len(labels)] = np.setdiff1d(np.arange(len(labels)), labels)
    return labels
