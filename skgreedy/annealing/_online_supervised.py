"""Learn a classifier, a regressor or a classifier tree from a stream."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._balance import lopsidedness, recalled, survivors, with_fair_bias
from skgreedy.annealing._codebook import Codebook, Rows, Scores, route_all
from skgreedy.annealing._online import (
    MEMORY,
    PERIOD,
    Settings,
    Stream,
    absorb,
    first_children,
    with_births,
)
from skgreedy.annealing._partition import draw_by_need
from skgreedy.annealing._scales import WIDE, choose_space
from skgreedy.annealing._space import Space
from skgreedy.annealing._summary import Summary
from skgreedy.annealing._supervised import linear_fit, output_scales, standardised, with_models
from skgreedy.annealing._training import best_sharpness, calibrated, prepare, typical_distance
from skgreedy.annealing._tuning import Tuner, with_metric


@record
@dataclass
class SupervisedStream(Stream):
    """Targets with one dimension are classes; with two, the outputs of a regression."""

    tuner: Tuner | None = None
    # The latest error on each row of the reservoir.
    doubts: Array = field(default_factory=lambda: np.ones(MAX_BUFFERED_ROWS, np.float32))
    # What the rows looked like when the columns were last scaled.
    scaled_for: tuple[int, int] = (0, 0)
    # When to scale them again, once what has newly come has settled in.
    second_look: int = 0

    def rehearse(self, summary: Summary, half_life: float | None) -> None:
        """Remember stand-ins for the rows that `fit` saw."""
        rng, count = self.generator(), min(self.n_before, 2048)
        self.reservoir.add((*summary.draw(count, rng), np.ones(count)), half_life, rng)
        self.reservoir.n_seen = self.n_before

    def relabel(self, new_codes: Array) -> None:
        """Follow the classes to their new positions, after another has joined them."""
        self.levels = [level.relabelled(new_codes) for level in self.levels]
        self.chunker.waiting = [(X, new_codes[y], w) for X, y, w in self.chunker.waiting]
        if self.reservoir.columns:
            X, y, weights = self.reservoir.columns
            self.reservoir.columns = [X.copy(), new_codes[y], weights.copy()]

    def branch(self) -> Self:
        other = super().branch()
        other.tuner = self.tuner and replace(self.tuner, moments=dict(self.tuner.moments))
        return other

    def _rows(self, X: Array, y: Array, weights: Array, settings: Settings) -> Rows:
        level = self.levels[-1]
        if level.outputs is not None:
            y = standardised(y, level.outputs)
        beam = route_all(self.levels[:-1], X, settings.layout.beam_width)
        return Rows(level.space.embed(X), y, weights, beam)

    def _recall(self, chosen: Array | slice, settings: Settings) -> Rows:
        X, y, weights = (column[chosen] for column in self.reservoir.columns)
        return self._rows(X, y, weights, settings)

    def update(self, X: Array, y: Array, weights: Array, settings: Settings) -> None:
        rng, weights = self.generator(), self.relative(weights)
        self.doubts[self.reservoir.add((X, y, weights), settings.half_life, rng)] = 1
        if not settings.fine_tune:
            self.tuner = None
        if len(self.levels) < 2 and self._scales_are_due():
            self._rescale(settings, rng)
        elif len(self.levels) < 2 and self._has_drifted(settings):
            self._rescale(settings, rng)
            if settings.half_life is not None:
                wait = PERIOD * int(1 + 6 * settings.half_life / PERIOD)
                self.second_look = self.chunker.n_released + wait
        elif self.tuner is None and settings.fine_tune:
            self._prepare(settings, resumed=True)
        n_classes = int(np.count_nonzero(np.bincount(self.levels[-1].labels)))
        if self.ready_to_deepen(settings.layout, n_classes) and self.levels[-1].errors.any():
            self._deepen(settings, rng)
        rows = self._rows(X, y, weights, settings)
        self._admit(rows)
        lopsided = self._learn(rows, settings, n_classes, rng)
        if lopsided > 0.5 and self.n_seen > PERIOD:
            # Classes that have stopped coming need splits too, against those that came later.
            old = self._recall(rng.integers(len(self.reservoir), size=PERIOD), settings)
            self._learn(old._replace(weights=old.weights / 4), settings, n_classes, rng)
        if self.tuner is not None and len(self.reservoir) >= 32:
            self._replay(lopsided, settings, rng)
            if y.ndim == 1:
                self.levels[-1] = self._curbed(self.levels[-1], rows, lopsided > 0.5, settings)

    def _scales_are_due(self) -> bool:
        """Scales are chosen a few times early on, and later if classes or columns come alive."""
        (X, y, _), count = self.reservoir.columns, self.chunker.n_released
        if count != self.second_look and (count < 4 * self.n_before or self.n_before > PERIOD):
            return False
        planned = count in (1, 2, 8, 64, 256, 1024, self.second_look)
        if not planned and (count <= 1024 or count % (2 * PERIOD)):
            return False
        n_classes = np.count_nonzero(np.bincount(y)) if y.ndim == 1 else 1
        if not (planned or self.doubled or n_classes >= 2 * self.scaled_for[0]):
            return False
        varying = int(np.count_nonzero(np.ptp(X, axis=0))) if X.shape[1] <= WIDE else 0
        if not planned:
            if (n_classes, varying) <= self.scaled_for:
                return False
            self.second_look = count + 1024
        self.scaled_for = (int(n_classes), varying)
        return True

    def _has_drifted(self, settings: Settings) -> bool:
        """Return whether the remembered rows have left the range that the coordinates suit."""
        count, level = self.chunker.n_released, self.levels[0]
        every = np.clip(2 * (settings.half_life or np.inf) // PERIOD, 2, 8)
        if count % (every * PERIOD):
            return False
        z, y, _, _ = sample = self._recall(slice(0, None, 1 + len(self.reservoir) // 64), settings)
        # When the coordinates were chosen, rows and outputs had a size and a spread of about 1.
        sizes = [float(np.median(level.space.from_centre(z[:, :-1]))) / 2]
        spreads = [float(z.var(axis=0).sum()) * 10]
        if y.ndim == 2:
            sizes.append(float(np.median(y * y, axis=0).max()))
            spreads += [float(y.var(axis=0).mean())]
        fenced = 0.0
        if (fences := level.space.fences) is not None:
            X = self.reservoir.columns[0][::64, level.space.columns]
            fenced = float(((fences[0] > X) | (fences[1] < X)).mean(axis=0).max())
        # Stand-ins for the rows of `fit` are less spread than those were.
        real = count > min(2 * self.n_before, 4 * (settings.half_life or np.inf))
        if self.tuner is not None:
            # Steps that were sized for far larger cells would scatter the present ones.
            spreads += [typical_distance(level, sample) / len(z[0]) / self.tuner.radius**2 / 4]
        return max(sizes) > 3 or fenced > 0.2 or (real and any(0 < v < 0.01 for v in spreads))

    def _new_space(self, depth: int, settings: Settings, rng: np.random.Generator) -> Space:
        X, y, weights = self.reservoir.columns
        if y.ndim == 2:
            y = standardised(y, output_scales(y, weights))
        targets, columns = y if settings.rescale else None, settings.layout.columns_at(depth)
        return choose_space(settings.divergence, X, targets, weights, columns, rng, 768)

    def _rescale(self, settings: Settings, rng: np.random.Generator) -> None:
        X, y, weights = self.reservoir.columns
        space = self._new_space(0, settings, rng)
        if self.levels:
            old = self.levels[0]
            points = space.locate(old.space.restore(old.points))
            level = replace(
                Codebook.of(space, points, old.masses, 1.0, old.labels), errors=old.errors
            )
            if settings.half_life is not None:
                level = recalled(level, space.embed(X), y, rng)
        else:
            label = y[:1] if y.ndim == 1 else None
            level = Codebook.of(space, space.embed(X[:1])[:, :-1], np.zeros(1), 1.0, label)
        self.levels = [level]
        if y.ndim == 2:
            self.levels = [replace(level, outputs=output_scales(y, weights))]
            rows = self._recall(slice(None), settings)
            self.levels = [with_models(self.levels[0], rows, linear_fit(rows))]
        self._prepare(settings)

    def _prepare(self, settings: Settings, resumed: bool = False) -> None:
        sample, level = self._recall(slice(512), settings), self.levels[-1]
        if not settings.fine_tune:
            self.levels[-1] = calibrated(level, sample)
            return
        ready, self.tuner = prepare(with_metric(level, settings.rescale), sample)
        # One pass is too short for dropout, or for a hot start, to pay.
        self.tuner.dropout = 0.0
        # A stream's bold steps make sharing noisy, so it pays only with very many columns.
        self.tuner.sharing *= min(1, (level.points.shape[1] / 2000) ** 2)
        self.tuner.shrinkage = 0.002 * self.tuner.sharing
        if not resumed:
            self.levels[-1] = ready.sharpened(1 if ready.models is None else 3)

    def _deepen(self, settings: Settings, rng: np.random.Generator) -> None:
        """Freeze the last level, and give each of its cells one child: its own class's mean."""
        X, y, weights = self.reservoir.columns
        above, space = self.levels[-1], self._new_space(len(self.levels), settings, rng)
        cell_rows = first_children(self.levels, X, settings.layout.beam_width)
        Z, labels, points, masses = space.embed(X), [], [], []
        for rows in cell_rows:
            labels.append(np.bincount(y[rows], weights[rows]).argmax())
            own = rows[y[rows] == labels[-1]]
            masses.append(weights[own].sum())
            points.append(weights[own] @ Z[own, :-1] / masses[-1])
        level = Codebook.of(
            space, np.array(points, Z.dtype), np.array(masses), 1.0, np.array(labels)
        )
        parents = np.arange(len(above), dtype=np.int32)
        self.levels.append(replace(level, parents=parents, nearest_only=not settings.fine_tune))
        self.level_began = self.n_seen
        self._admit(self._recall(slice(None), settings))
        self._prepare(settings)

    def _parents(self, rows: Rows, winners: Array) -> Array:
        return self.levels[-1].parents[winners] if rows.beam is None else rows.beam[0]

    def _with_new_classes(self, rows: Rows) -> tuple[Codebook, Array] | None:
        level = self.levels[-1]
        if rows.targets.ndim == 2:
            return None
        known = np.bincount(level.labels, minlength=rows.targets.max() + 1) > 0
        if known[rows.targets].all():
            return None
        labels, firsts = np.unique(rows.targets, return_index=True)
        new = rows.take(firsts[~known[labels]])
        labels, winners = new.targets, level.winners(new.Z, new.beam)
        points = [rows.Z[rows.targets == label, :-1].mean(axis=0) for label in labels]
        parents = self._parents(new, winners)
        return with_births(
            level, winners, np.array(points), labels, parents, np.full(len(labels), 1e-9)
        )

    def _admit(self, rows: Rows) -> None:
        """Give each class that has no prototype one, at the mean of its rows."""
        if (grown := self._with_new_classes(rows)) is not None:
            self._resize(*grown)

    def _resize(self, level: Codebook, origins: Array) -> None:
        self.levels[-1] = level
        if self.tuner is not None:
            self.tuner.take(origins)

    def published(self, settings: Settings) -> list[Codebook]:
        """Return the levels to predict with. A class whose rows still wait is in them too."""
        last = self.levels[-1]
        if self.chunker.waiting and last.models is None:
            X, y, weights = map(np.concatenate, zip(*self.chunker.waiting, strict=True))
            rows = self._rows(X, y, weights, settings)
            if grown := self._with_new_classes(rows):
                last = self._curbed(grown[0], rows, True, settings) if self.tuner else grown[0]
        return [*self.levels[:-1], last.sharpened(self._warmth)]

    @property
    def _wide(self) -> bool:
        return self.levels[-1].points.shape[1] > WIDE

    @property
    def _warmth(self) -> float:
        """How much hotter than its calibrated temperature the level learns, for wider margins."""
        return (
            1.4 if self._wide and self.tuner is not None and self.levels[-1].models is None else 1.0
        )

    def _pace(self, settings: Settings) -> float:
        age = min(self.n_seen - self.level_began, 2 * (settings.half_life or np.inf))
        first, steady_rows = (3.0, 8000) if self._wide else (1.6, 4000)
        # After `fit`, the reservoir holds only stand-ins for the old rows.
        cautious = self.n_before and settings.half_life is None
        return first / np.sqrt(1 + age / steady_rows) * (0.25 if cautious else 1)

    def _learn(
        self, rows: Rows, settings: Settings, n_classes: int, rng: np.random.Generator
    ) -> float:
        """Absorb, tune on and split for one chunk. Return how lopsided its classes are."""
        level, classify = self.levels[-1], rows.targets.ndim == 1
        if (
            classify
            and self.n_seen >= 64
            and (self.doubled or self.n_seen % (16 * PERIOD) == self.n_before % (16 * PERIOD))
        ):
            # These rows are still unseen, so they can calibrate the posterior.
            level = level.sharpened((best_sharpness(level, rows)[0] / self._warmth) ** 0.5)
        scores = level.score(rows.Z, rows.beam)
        winners = scores.winners()
        cells, found = winners.copy(), np.ones(len(winners), bool)
        wrong: Array = ~found
        if classify and (wrong := level.labels[winners] != rows.targets).any():
            cells[wrong] = scores.of_class(level.labels, rows.targets, wrong).winners()
            found = level.labels[cells] == rows.targets
        distances = level.space.to_own(rows.Z, level.points, cells)
        self.cool(distances, level.points.shape[1], settings.schedule)
        weights = (rows.weights * found).astype(rows.Z.dtype)
        lopsided = lopsidedness(level, rows) if classify else 0.0
        if self.tuner is None:
            shares, errors = scores.of_class(level.labels, rows.targets), wrong
            np.multiply(
                shares.values, min(level.temperature / self.temperature, 1e6), out=shares.values
            )
            shares.associate(weights)
        else:
            # Tuning moves the borders, so a row goes wholly to its winner, as at temperature 0.
            shares = Scores(weights[None], cells[None])
            pace = self._pace(settings) * (1 - lopsided)
            level, errors = self.tuner.step(level, rows, pace, rng, scores)
        fade, mistakes = settings.fade(len(rows.Z)), wrong if classify else errors
        tally = np.bincount(winners, rows.weights * mistakes, len(level))
        level = replace(level, masses=level.masses * fade, errors=level.errors * fade + tally)
        # Under tuning, the pull to the mean serves only to place young prototypes.
        self.levels[-1] = absorb(level, shares, rows.Z, MEMORY if self.tuner is None else 3.0)
        needs = np.where(self.unstable(distances) | ~found, mistakes * rows.weights, 0)
        self._split(rows, needs, np.where(found, cells, winners), found, settings, n_classes, rng)
        return lopsided

    def _split(
        self,
        rows: Rows,
        needs: Array,
        cells: Array,
        found: Array,
        settings: Settings,
        n_classes: int,
        rng: np.random.Generator,
    ) -> None:
        """Split the cells of badly served rows, towards those rows."""
        level, layout = self.levels[-1], settings.layout
        budget = max(layout.stream_budget(len(self.levels) - 1, self.n_seen, n_classes), n_classes)
        if rows.targets.ndim == 2 and isinstance(layout.budget, str):
            budget = 1 + budget // 4
        room = min(budget, self.n_seen // 4 + n_classes) - len(level)
        full = len(level) >= budget and len(self.levels) >= (layout.depth or 0)
        self.stop_reason = "max_prototypes" if full else "end_of_data"
        if room <= 0 and rows.targets.ndim == 1 and len(level) >= budget:
            counts = np.bincount(level.labels)
            if settings.half_life is None:
                # Prototypes change hands only for classes that came too late to get their share.
                needs = needs * (counts[rows.targets] < len(level) / n_classes / 3)
            room = min(1 + budget // 32, int(np.count_nonzero(needs)) // 4)
        chosen = draw_by_need(needs, room, rng)
        if len(chosen):
            born, cells = rows.take(chosen), cells[chosen]
            points = born.Z[:, :-1] + 0.5 * found[chosen, None] * (
                level.points[cells] - born.Z[:, :-1]
            )
            labels = born.targets if born.targets.ndim == 1 else level.labels[cells]
            parents, handicaps = self._parents(born, cells), np.zeros(len(cells))
            if self.n_before and level.tuned_classes:
                # Long-tuned prototypes stand back from the rows. Let a newcomer just win its own.
                lines = level.space.affine(points, level.metric, 1 / level.temperature)
                lead = np.einsum("ij,ij->i", lines, born.Z) + level.bias[cells]
                lead -= level.score(born.Z, born.beam).values.max(axis=0)
                handicaps = np.maximum(lead - 1, 0)
            self._resize(
                *with_births(level, cells, points, labels, parents, 2 * born.weights, handicaps)
            )
        # `fit` may have sized "auto", or shared out a tree's total, otherwise than a stream does.
        if self.n_before and (isinstance(layout.budget, str) or len(self.levels) > 1):
            budget = max(budget, len(level))
        if (excess := len(self.levels[-1]) - budget) > 0:
            kept = survivors(self.levels[-1], excess)
            self._resize(self.levels[-1].take(kept), np.flatnonzero(kept))

    def _curbed(self, level: Codebook, rows: Rows, lopsided: bool, settings: Settings) -> Codebook:
        """Give a class that is new, or that floods the stream, no more than its share."""
        usual = np.bincount(level.labels, level.masses)
        here = np.bincount(rows.targets, rows.weights, len(usual))
        label = int((here / np.maximum(usual, here + 1e-300)).argmax())
        if self.n_seen <= PERIOD or not (lopsided or here[label] > 0.4 * usual[label]):
            return level
        old = self._recall(slice(0, None, 1 + len(self.reservoir) // PERIOD), settings)
        return with_fair_bias(level, label, max(usual[label] / usual.sum(), 2 / PERIOD), rows, old)

    def _replay(self, lopsided: float, settings: Settings, rng: np.random.Generator) -> None:
        """Tune on remembered rows: often while the level is young, or the stream is lopsided."""
        assert self.tuner is not None
        classify, age = self.levels[-1].models is None, self.n_seen - self.level_began
        rate = max(min(2, 6000 / (age + 1)), 0.5 if classify else 1, 2 * lopsided)
        rate *= min(1, self.chunker.n_released / PERIOD)
        for _ in range(int(rate + rng.random())):
            odds = (
                np.clip(self.doubts[: len(self.reservoir)], 0.03, 0.5)
                if classify
                else np.ones(len(self.reservoir))
            )
            chosen = draw_by_need(odds, PERIOD, rng)
            rows = self._recall(chosen, settings)
            self.levels[-1], self.doubts[chosen] = self.tuner.step(
                self.levels[-1], rows, self._pace(settings), rng
            )
