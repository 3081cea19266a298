"""Learn from a stream with targets: absorb each chunk, tune on it, split, and replay old rows."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from skgreedy._core.drift import Memory
from skgreedy._core.samples import Samples, Summary
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded, Scores
from skgreedy.annealing._model.predictor import PrototypeModel, route
from skgreedy.annealing._model.space import Space, by_width
from skgreedy.annealing._solvers.online import PERIOD, Stream, absorb, with_new_prototypes
from skgreedy.annealing._solvers.optimizer import Optimizer, start_tuning, typical_distance
from skgreedy.annealing._solvers.scaling import supervised_space
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._solvers.shape import TreeShape

_STAND_INS = 2048  # For the rows of `fit`. They leave about half the reservoir to new ones.
_RESCALINGS = (1, 2, 8, 64, 256, 1024)  # Counts of rows. After the last, scales hardly change.
_SCALING_ROWS, _TUNING_ROWS = 768, 512  # Smaller samples than in `fit`, since they recur.
_FIRST_RATE, _STEADY_ROWS = (1.6, 3.0), (4000, 8000)  # Narrow and wide. One pass needs bold steps.
_RATE_AFTER_FIT = 0.25  # The reservoir then holds only stand-ins for the old rows.
_TUNED_MEMORY = 3.0  # Under tuning, the pull to the mean serves only to place young prototypes.
# Under drift, so many over the rows that count are replayed a chunk, up to the second number.
_DRIFT_REPLAYS, _MAX_REPLAYS = 6000, 24
_MAX_WEIGHT = 8  # A heavier row would decide a step alone. It comes the more often in replay.
# A rescaling forgets the tuning, which a column that varies in fewer of the rows cannot repay.
_ALIVE_SHARE = 0.01
_SUPPORTING_HORIZONS = 4
_OUTGROWN = 4  # A stream that is so many times as long as the fit before it goes its own way.
_PERTURBATION = 0.05  # In radii.
_MAGNIFIED = 4  # A column that grows so many times in a rescaling had next to no say before.


@dataclass
class SupervisedStream(Stream):
    # The fewest and the most batches that are replayed a chunk. Between these, their number is the
    # third one over the number of rows, since a young level gains most from replay.
    _replays: ClassVar[tuple[float, float, float]]

    optimizer: Optimizer | None = None
    # Where the rows of `fit` lay, until the stream begins.
    summary: Summary | None = None
    # The numbers of labels and of varying columns when the columns were last scaled.
    scaled_for: tuple[int, int] = (0, 0)
    # When to scale them again, once what has newly come has settled in.
    next_rescaling: int = 0
    # Whether a chunk has shown that the rows of `fit` were not the whole story.
    was_surprised: bool = False

    @classmethod
    def after_fit(cls, samples: Samples, winners: Array, settings: AnnealingSettings) -> Self:
        (X, y, weights), stream = samples, super().after_fit(samples, winners, settings)
        summary = Summary.of(X, weights / stream.weight_unit, winners, settings.task.labels(y))
        return replace(stream, summary=summary)

    def widened(self, shape: TreeShape, n_new: int) -> Self:
        summary = self.summary and self.summary.widened(n_new)
        return replace(super().widened(shape, n_new), summary=summary)

    def typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        if self.summary is not None:
            return self.summary.draw(count, rng)[0]
        return self.remembered.X[rng.permutation(len(self.reservoir))[:count]]

    @abstractmethod
    def _stand_in_targets(self, X: Array) -> Array:
        """Return the model's own answers, which hold it in place."""

    @abstractmethod
    def _learn_rows(
        self, rows: Embedded, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None: ...

    @abstractmethod
    def _restart(self, settings: AnnealingSettings) -> None:
        """Make the last level ready to learn, after its coordinates have changed."""

    def _copy(self) -> Self:
        other = super()._copy()
        other.optimizer = self.optimizer and self.optimizer.copy()
        return other

    def _resume(
        self, model: PrototypeModel, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None:
        super()._resume(model, settings, rng)
        assert self.summary is not None
        X = self.summary.draw(min(self.n_fitted, _STAND_INS), rng)[0]
        stand_ins = Samples(X, self._stand_in_targets(X), np.ones(len(X)))
        self._remember(stand_ins, settings, rng, self.n_fitted)
        self.summary = None

    def _embed(self, rows: Samples, settings: AnnealingSettings) -> Embedded:
        level, beam = self.levels[-1], route(self.levels[:-1], rows.X, settings.shape.beam_width)
        targets = settings.task.standardise(rows.y, level.outputs)
        return Embedded(level.space.embed(rows.X), targets, rows.weights, beam)

    def _recall(self, chosen: Array | slice, settings: AnnealingSettings) -> Embedded:
        return self._embed(self.remembered.take(chosen), settings)

    def _drawn(
        self,
        rows: Samples,
        odds: Array | float,
        count: int,
        offset: float,
        settings: AnnealingSettings,
    ) -> tuple[Array, Embedded]:
        """Draw rows by systematic sampling, in which a heavy one comes many times, unweighted."""
        ends, count = (odds * rows.weights).cumsum(), min(count, len(rows.y))
        chosen = ends[:-1].searchsorted((np.arange(count) + offset) * (ends[-1] / count))
        return chosen, self._embed(rows.take(chosen)._replace(weights=np.ones(count)), settings)

    def _learn(self, chunk: Samples, settings: AnnealingSettings, rng: np.random.Generator) -> None:
        self._remember(chunk, settings, rng)
        if not settings.fine_tune:
            self.optimizer = None
        if self._scales_are_due(settings) or _follows_a_change(settings.memory, len(chunk.X)):
            self._rescale(settings, rng)
        elif self._has_drifted(settings) or self._ignores_a_column(settings, rng):
            self._rescale(settings, rng)
            if settings.forgets:
                wait = PERIOD * int(1 + 4 * settings.memory.horizon / PERIOD)
                self.next_rescaling = self.n_streamed + wait
        elif self.optimizer is None and settings.fine_tune:
            self._start_tuning(settings)
        self._learn_rows(self._embed(chunk, settings), settings, rng)

    def _depth(self, shape: TreeShape) -> int:
        return shape.stream_depth(len(np.unique(self.levels[-1].labels)))

    def _adopt(self, leaves: Codebook, settings: AnnealingSettings) -> None:
        self._restart(settings)

    def _reorder(self, origins: Array, n_before: int) -> None:
        super()._reorder(origins, n_before)
        if self.optimizer is not None:
            self.optimizer.take(origins)

    def _scales_are_due(self, settings: AnnealingSettings) -> bool:
        """Scales are chosen a few times early on, and later if classes or columns come alive."""
        (X, y, _), count = self.remembered, self.n_streamed
        if count != self.next_rescaling and (count < 4 * self.n_fitted or self.n_fitted > PERIOD):
            return False
        planned = count in (*_RESCALINGS, self.next_rescaling)
        if not planned and (count <= _RESCALINGS[-1] or count % (2 * PERIOD)):
            return False
        n_labels = int(np.count_nonzero(np.bincount(settings.task.labels(y))))
        if not (planned or self.has_doubled or n_labels >= 2 * self.scaled_for[0]):
            return False
        n_varied = np.minimum((X.min(axis=0) < X).sum(axis=0), (X.max(axis=0) > X).sum(axis=0))
        varying = int(np.count_nonzero(n_varied > _ALIVE_SHARE * len(X)))
        if not planned:
            # Among many columns, a few that come alive matter little.
            if (n_labels, varying * by_width(X.shape[1], 1, 0.5)) <= self.scaled_for:
                return False
            self.next_rescaling = count + _RESCALINGS[-1]
        self.scaled_for = (n_labels, varying)
        return True

    def _has_drifted(self, settings: AnnealingSettings) -> bool:
        """Return whether the remembered rows have left the range that the coordinates suit."""
        level, horizon = self.levels[-1], settings.memory.horizon
        if self.n_streamed % (PERIOD * int(np.clip(horizon / PERIOD, 2, 8))):
            return False
        sample = self._recall(slice(0, None, 1 + len(self.reservoir) // 64), settings)
        # When the coordinates were chosen, rows and outputs had a size and a spread of about 1.
        sizes, spreads = self._target_sizes(sample.targets)
        sizes.append(float(np.median(level.space.from_centre(sample.Z[:, :-1]))) / 2)
        spreads.append(float(sample.Z.var(axis=0).sum()) * 10)
        # Stand-ins for the rows of `fit` may be less spread than those were.
        real = self.n_streamed > min(2 * self.n_fitted, 3 * horizon)
        if self.optimizer is not None:
            # Steps that were sized for far larger cells would scatter the present ones.
            squared_step = 4 * (level.width + 1) * self.optimizer.radius**2
            spreads.append(typical_distance(level, sample) / squared_step)
        return max(sizes) > 3 or (real and any(0 < v < 0.01 for v in spreads))

    def _ignores_a_column(self, settings: AnnealingSettings, rng: np.random.Generator) -> bool:
        """Under a set half-life no change is ever announced, so look for one now and then."""
        if not settings.forgets or settings.memory.n_since_change:
            return False
        if self.n_streamed % (PERIOD * int(max(2 * settings.memory.horizon / PERIOD, 4))):
            return False
        level, X = self.levels[-1], self.remembered.X
        fresh = self._new_space(len(self.levels) - 1, settings, rng)
        had, needs = (space.embed(X)[:, :-1].std(axis=0) for space in (level.space, fresh))
        leading = needs > needs.max() / 2
        return bool((needs > _MAGNIFIED * had)[leading].any())

    def _target_sizes(self, targets: Array) -> tuple[list[float], list[float]]:
        """Return the squared sizes and spreads of standardised targets, if they have any."""
        return [], []

    def _new_space(
        self, depth: int, settings: AnnealingSettings, rng: np.random.Generator
    ) -> Space:
        (X, y, weights), task = self.remembered, settings.task
        rows = Samples(X, task.standardise(y, task.output_scales(y, weights)), weights)
        columns = settings.shape.columns_at(depth)
        return supervised_space(rows, settings, columns, rng, _SCALING_ROWS, warped=False)

    def _rescale(self, settings: AnnealingSettings, rng: np.random.Generator) -> None:
        depth = len(self.levels) - 1
        (X, y, _), space = self.remembered, self._new_space(depth, settings, rng)
        labels = settings.task.labels(y)
        if not self.levels:
            level = Codebook.of(space, space.embed(X[:1])[:, :-1], np.zeros(1), 1.0, labels[:1])
        else:
            level = replace(self.levels[-1].moved_to(space), temperature=1.0)
            level = _without_drift(level, self.levels[-1].space, space.embed(X)[:, :-1])
            if settings.forgets:
                level = _with_idle_moved(level, space.embed(X), labels, rng)
        self.levels[-1:] = [level]
        self._restart(settings)
        if self.n_streamed > _RESCALINGS[-1]:
            self.level_start = 0

    def _start_tuning(self, settings: AnnealingSettings) -> Codebook:
        """Make an optimizer, and return the last level as it would have it."""
        # Drawn by weight, since here a heavy class has as many prototypes as any other.
        sample = self._drawn(self.remembered, 1.0, _TUNING_ROWS, 0.5, settings)[1]
        # On wide rows, one pass is too short for a metric to repay its cost.
        weighting = settings.rescale * by_width(self.levels[-1].width, 1, 0)
        level, optimizer = start_tuning(settings.task, self.levels[-1], sample, weighting > 0)
        # A stream's bold steps make sharing noisy, so it pays only with very many columns.
        sharing = optimizer.sharing * min(1, (level.width / 2000) ** 2)
        # One pass is too short for dropout to pay.
        self.optimizer = replace(
            optimizer, dropout=0.0, weighting=weighting, sharing=sharing, shrinkage=0.002 * sharing
        )
        return level

    def _resize(self, level: Codebook, origins: Array) -> None:
        self._reorder(origins, len(self.levels[-1]))
        self.levels[-1] = level

    def _rate(self, settings: AnnealingSettings) -> float:
        width = self.levels[-1].width
        age = settings.memory.n_effective
        rate = by_width(width, *_FIRST_RATE) / np.sqrt(1 + age / by_width(width, *_STEADY_ROWS))
        if self._refines(settings):
            rate *= _RATE_AFTER_FIT * np.sqrt(self.n_streamed / self.n_seen)
        return rate

    def _absorb(
        self,
        level: Codebook,
        rows: Embedded,
        shares: Scores,
        tally: Array,
        settings: AnnealingSettings,
        memory: float = _TUNED_MEMORY,
    ) -> None:
        """Let the past decay, add the chunk's errors, and move prototypes to their shares of it."""
        decay = settings.memory.decay
        level = replace(level, masses=level.masses * decay, errors=level.errors * decay + tally)
        moved = absorb(level, shares, rows.Z, memory)
        # Long-tuned prototypes stand back from their rows, and must not be drawn to them.
        self.levels[-1] = replace(moved, points=level.points) if self._refines(settings) else moved

    def _n_supporting(self, settings: AnnealingSettings) -> float:
        """The rows that the prototypes rest on. With a short memory, fewer of them adapt sooner."""
        return min(self.n_seen, _SUPPORTING_HORIZONS * settings.memory.horizon)

    def _refines(self, settings: AnnealingSettings) -> bool:
        """Whether the model is that of `fit`, which bold moves would only spoil."""
        outgrown = self.was_surprised or self.n_streamed >= _OUTGROWN * self.n_fitted
        return self.optimizer is not None and not (outgrown or settings.forgets)

    def _split_in_place(self, cells: Array, rng: np.random.Generator) -> None:
        """Split cells into pairs that answer as they did, for tuning to draw apart."""
        assert self.optimizer is not None
        level, cells = self.levels[-1], np.unique(cells)
        points, bias, masses = level.points.copy(), level.bias.copy(), level.masses.copy()
        offsets = _PERTURBATION * self.optimizer.radius * rng.normal(size=points[cells].shape)
        twins, points[cells] = (
            level.space.moved(points[cells], sign * offsets) for sign in (1, -1)
        )
        bias[cells] -= np.log(2)
        masses[cells] /= 2
        level = replace(level, points=points, bias=bias, masses=masses)
        added = twins, level.labels[cells], level.parents[cells], masses[cells]
        self._resize(*with_new_prototypes(level, cells, *added))

    def _room(self, budget: int, n_labels: int, settings: AnnealingSettings) -> int:
        """Return how many prototypes may be added now."""
        size = len(self.levels[-1])
        self.stop_reason = "max_prototypes" if size >= budget else "end_of_data"
        return min(budget, int(self._n_supporting(settings)) // 4 + n_labels) - size

    def _trim(self, budget: int, size_before: int, settings: AnnealingSettings) -> None:
        # `fit` may have sized "auto", or shared out a tree's total, otherwise than a stream does.
        if self.n_fitted and (settings.shape.is_auto or len(self.levels) > 1):
            budget = max(budget, size_before)
        budget = min(budget, settings.shape.most_leaves(self.levels))
        if (excess := len(self.levels[-1]) - budget) > 0:
            kept = _without_idlest(self.levels[-1], excess)
            self._resize(self.levels[-1].take(kept), np.flatnonzero(kept))

    def _share(self, rows: Embedded, settings: AnnealingSettings) -> float:
        """Return what part of a whole chunk some rows are. That of a young stream is short."""
        return min(1, len(rows.Z) / min(PERIOD, settings.memory.n_effective / 2))

    def _tune_on_chunk(
        self,
        level: Codebook,
        rows: Embedded,
        scores: Scores,
        settings: AnnealingSettings,
        rng: np.random.Generator,
        gain: float = 1.0,
    ) -> tuple[Codebook, Array]:
        assert self.optimizer is not None
        # Adam's step has one length whatever the rows, so a short chunk must not take all of it.
        gain *= self._share(rows, settings)
        rows = rows._replace(weights=np.minimum(rows.weights, _MAX_WEIGHT))
        rate = gain * self._rate(settings)
        return self.optimizer.step(settings.task, level, rows, rate, rng, scores)

    def _replay_odds(self, errors: Array) -> Array:
        return np.ones(len(errors))

    def _replay(
        self,
        share: float,
        settings: AnnealingSettings,
        rng: np.random.Generator,
        at_least: float = 0,
    ) -> None:
        """Tune on remembered rows, often while the level is young, for a `share` of a chunk."""
        if self.optimizer is None or len(self.reservoir) < 16:
            return
        least, most, by_rows = self._replays
        count = max(min(by_rows / self.n_seen, most), _DRIFT_REPLAYS / settings.memory.horizon)
        count = min(max(count, least, at_least) * share, _MAX_REPLAYS)
        errors, remembered = np.array(self.reservoir.arrays[3]), self.remembered
        for _ in range(int(count + rng.random())):
            # Under drift, the rows with most error are often those that are out of date.
            odds = 1 if settings.forgets else self._replay_odds(errors)
            chosen, rows = self._drawn(remembered, odds, PERIOD, rng.random(), settings)
            rate = self._rate(settings)
            self.levels[-1], errors[chosen] = self.optimizer.step(
                settings.task, self.levels[-1], rows, rate, rng
            )
        self._replace_remembered(3, errors)


def _follows_a_change(memory: Memory, n_new: int) -> bool:
    """Other columns may matter after a change, so scales are chosen again as in a new stream."""
    since = memory.n_since_change
    has_doubled = since.bit_length() > max(since - n_new, 0).bit_length()
    return has_doubled and since < 2 * _RESCALINGS[-1]


def _without_drift(level: Codebook, before: Space, z: Array) -> Codebook:
    """Centre the coordinates that tuning moved far out, in columns that were too small to count."""
    low, high = z.min(axis=0), z.max(axis=0)
    outside = np.abs(level.points - (low + high) / 2) > high - low
    magnified = before.unit > _MAGNIFIED * level.space.unit
    return replace(level, points=np.where(outside & magnified, 0, level.points))


def _with_idle_moved(
    level: Codebook, Z: Array, labels: Array, rng: np.random.Generator
) -> Codebook:
    """Move the prototypes that the stream has left behind on to rows of their label."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    first, last = (np.searchsorted(labels[order], level.labels, end) for end in ("left", "right"))
    idle = (np.bincount(level.winners(Z), minlength=len(level)) == 0) & (first < last)
    points = level.points.copy()
    points[idle] = Z[order[rng.integers(first[idle], last[idle])], :-1]
    return replace(level, points=points)


def _without_idlest(level: Codebook, count: int) -> Array:
    """Mask out the idlest prototypes of crowded classes; never the last of a class or cell."""
    by_class, by_parent = np.bincount(level.labels), np.bincount(level.parents)
    class_masses = np.bincount(level.labels, level.masses) + 1e-300
    use = (level.masses + 1) / class_masses[level.labels] / by_class[level.labels]
    kept = np.ones(len(level), bool)
    for k in np.argsort(use, kind="stable"):
        label, parent = level.labels[k], level.parents[k]
        if by_class[label] > 1 and by_parent[parent] > 1:
            kept[k], count = False, count - 1
            by_class[label] -= 1
            by_parent[parent] -= 1
            if not count:
                break
    return kept
