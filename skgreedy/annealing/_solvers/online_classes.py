"""Learn a classifier, flat or tree, from a stream that may be sorted or bring new classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded, Scores
from skgreedy.annealing._model.space import by_width
from skgreedy.annealing._solvers.online import MEMORY, PERIOD, with_new_prototypes
from skgreedy.annealing._solvers.online_supervised import SupervisedStream
from skgreedy.annealing._solvers.partition import draw_by_need
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._solvers.tree import fit_classifier_tree

_MARGIN_HEATING = (1.0, 1.4)  # Narrow and wide. Learning hotter than is calibrated widens margins.
# The fewest rows to calibrate on, and after how many more it is done half as often.
_CALIBRATION_ROWS, _CALIBRATION_SLOWING = 32, 4096
_CALIBRATION_SKEW = 0.1
_RISE = 0.05  # A surprise has this error rate beyond twice the usual one, and beyond chance.
_NEW_SHARE = 0.4  # A class is new if this share of its rows is in the latest chunk.
_SORTED_SKEW = 0.5  # A chunk whose classes are more skewed than this comes from a sorted stream.
# Batches replayed for a chunk of one class. Such a chunk adds prototypes but cannot tune them, so
# replay alone has to win back the borders of the earlier classes. Narrow and wide: as many
# would ruin a long stream of wide rows.
_SORTED_REPLAYS = (8, 2)
_REPLAY_ODDS = (0.03, 0.5)  # Bounds on a row's error, as its odds of being replayed.


@record
@dataclass
class ClassifierStream(SupervisedStream):
    _replays = (0.5, 2, 6000)
    _tree_solver = fit_classifier_tree

    # The rows of each class so far, unweighted. They tell whether the stream is sorted.
    counts: Array | None = None

    @classmethod
    def after_fit(cls, samples: Samples, winners: Array, settings: AnnealingSettings) -> Self:
        return replace(super().after_fit(samples, winners, settings), counts=np.bincount(samples.y))

    def relabelled(self, new_codes: Array) -> ClassifierStream:
        """Follow the classes to their new positions, after another has joined them."""
        other = replace(self, levels=[level.relabelled(new_codes) for level in self.levels])
        if self.counts is not None:
            other.counts = np.bincount(new_codes[: len(self.counts)], self.counts)
        if self.summary is not None:
            other.summary = replace(self.summary, labels=new_codes[self.summary.labels])
        if len(self.reservoir):
            other._replace_remembered(1, new_codes[self.reservoir.arrays[1]])
        return other

    def _last_level(self) -> Codebook:
        return self.levels[-1].sharpened(self._heating)

    @property
    def _heating(self) -> float:
        return by_width(self.levels[-1].width, *_MARGIN_HEATING) if self.optimizer else 1.0

    @property
    def _n_classes(self) -> int:
        return int(np.count_nonzero(np.bincount(self.levels[-1].labels)))

    def _stand_in_targets(self, X: Array) -> Array:
        last = self.levels[-1]
        return last.labels[last.deciders(last.space.embed(X))]

    def _replay_odds(self, errors: Array) -> Array:
        return np.clip(errors, *_REPLAY_ODDS)

    def _restart(self, settings: AnnealingSettings) -> None:
        if settings.fine_tune:
            self.levels[-1] = self._start_tuning(settings)
        else:
            sample = self._recall(slice(2 * PERIOD), settings)
            self.levels[-1] = settings.task.untuned(self.levels[-1], sample)

    def _parents(self, rows: Embedded, winners: Array) -> Array:
        return self.levels[-1].parents[winners] if rows.beam is None else rows.beam[0]

    def _with_new_classes(self, rows: Embedded) -> tuple[Codebook, Array] | None:
        """Give each class that has no prototype one, at the mean of its rows."""
        level = self.levels[-1]
        known = np.bincount(level.labels, minlength=rows.targets.max() + 1) > 0
        if known[rows.targets].all():
            return None
        labels, firsts = np.unique(rows.targets, return_index=True)
        new = rows.take(firsts[~known[labels]])
        labels, winners = new.targets, level.winners(new.Z, new.beam)
        points = np.array([rows.Z[rows.targets == label, :-1].mean(axis=0) for label in labels])
        parents, masses = self._parents(new, winners), np.full(len(labels), 1e-9)
        return with_new_prototypes(level, winners, points, labels, parents, masses)

    def _learn_rows(
        self, rows: Embedded, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None:
        n_classes = self._n_classes
        if grown := self._with_new_classes(rows):
            self._resize(*grown)
        level = self.levels[-1]
        here = np.bincount(rows.targets, minlength=level.labels.max() + 1)
        usual = np.bincount(level.labels, level.masses) if self.counts is None else self.counts
        usual = np.pad(usual, (0, len(here) - len(usual))) * settings.memory.decay
        skew, self.counts = _class_skew(usual, here), usual + here
        self._step(rows, n_classes, settings, rng)
        if skew > _SORTED_SKEW and self.n_seen > PERIOD:
            # Classes that have stopped coming need splits too, against those that came later.
            old = self._recall(rng.integers(len(self.reservoir), size=PERIOD), settings)
            self._step(old._replace(weights=old.weights / 4), n_classes, settings, rng)
        self._replay(
            self._share(rows, settings),
            settings,
            rng,
            by_width(self.levels[-1].width, *_SORTED_REPLAYS) * skew,
        )
        # A class that is new, or that floods the stream, must get no more than its share.
        shares = here / np.maximum(self.counts, 1e-300)
        floods = skew > _SORTED_SKEW or shares.max() > _NEW_SHARE
        if floods and self.optimizer is not None and self.n_seen > PERIOD:
            old = self._recall(slice(0, None, 1 + len(self.reservoir) // PERIOD), settings)
            label = int(shares.argmax())
            # In a sorted stream, the latest rows of a class are not typical of it.
            own = old if np.count_nonzero(old.targets == label) >= _CALIBRATION_ROWS else rows
            self.levels[-1] = _with_fair_bias(self.levels[-1], label, own, old)

    def _step(
        self, rows: Embedded, n_classes: int, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None:
        """Absorb, tune on and split for some rows."""
        level, task = self.levels[-1], settings.task
        # Rows whose weight is not shared among the classes as usual would teach a false prior.
        masses = np.bincount(level.labels, level.masses)
        here = np.bincount(rows.targets, rows.weights, len(masses))
        skew = _class_skew(masses, here * (len(rows.Z) / here.sum()))
        # The right temperature changes ever more slowly.
        period = PERIOD << int(min(settings.memory.n_effective // _CALIBRATION_SLOWING, 4))
        is_due = self.has_doubled or self.n_streamed % period == 0
        if is_due and len(rows.Z) >= _CALIBRATION_ROWS and skew < _CALIBRATION_SKEW:
            # These rows are still unseen, so they can calibrate the posterior.
            level = level.sharpened((task.validate(level, rows)[0] / self._heating) ** 0.5)
        scores = level.score(rows.Z, rows.beam)
        winners = scores.winners()
        self.winners = self.winners if len(self.winners) else winners
        cells, wrong = winners.copy(), level.labels[winners] != rows.targets
        if wrong.any():
            cells[wrong] = scores.of_class(level.labels, rows.targets, wrong).winners()
        # A beam may hold no prototype of a row's class.
        found = level.labels[cells] == rows.targets
        distances = level.space.to_own(rows.Z, level.points, cells)
        self.cool(distances, level.width, settings.schedule)
        weights = (rows.weights * found).astype(rows.Z.dtype)
        tally = np.bincount(winners, rows.weights * wrong, len(level))
        rise = tally.sum() / rows.weights.sum() - 2 * task.mean_error(level)
        self.was_surprised |= bool(skew < _SORTED_SKEW and rise > _RISE + len(wrong) ** -0.5)
        if self.optimizer is None:
            shares = scores.of_class(level.labels, rows.targets)
            shares.values[:] *= min(level.temperature / self.temperature, 1e6)
            shares.associate(weights)
            self._absorb(level, rows, shares, tally, settings, MEMORY)
        else:
            level = self._tune_on_chunk(level, rows, scores, settings, rng, 1 - skew)[0]
            # Tuning moves the borders, so a row goes wholly to its winner, as at temperature 0.
            self._absorb(level, rows, Scores(weights[None], cells[None]), tally, settings)
        needs = np.where(self.unstable(distances) | ~found, wrong * rows.weights, 0)
        in_place = self._refines(settings) and skew < _SORTED_SKEW
        self._split(
            rows, needs, np.where(found, cells, winners), n_classes, in_place, settings, rng
        )

    def _split(
        self,
        rows: Embedded,
        needs: Array,
        cells: Array,
        n_classes: int,
        in_place: bool,
        settings: AnnealingSettings,
        rng: np.random.Generator,
    ) -> None:
        """Split the cells of badly served rows, towards those rows."""
        level = self.levels[-1]
        budget = max(
            settings.shape.stream_budget(self._n_supporting(settings), n_classes), n_classes
        )
        room = self._room(budget, n_classes, settings)
        if len(level) >= budget:
            if not settings.forgets:
                # Prototypes change hands only for classes that came too late to get their share.
                needs = needs * (
                    np.bincount(level.labels)[rows.targets] < len(level) / n_classes / 3
                )
            room = min(1 + budget // 32, int(np.count_nonzero(needs)) // 4)
        chosen = draw_by_need(needs, room, rng)
        if len(chosen) and in_place:
            self._split_in_place(cells[chosen], rng)
        elif len(chosen):
            new, cells = rows.take(chosen), cells[chosen]
            own = (level.labels[cells] == new.targets)[:, None]
            points = new.Z[:, :-1] + 0.5 * own * (level.points[cells] - new.Z[:, :-1])
            parents, penalties = self._parents(new, cells), np.zeros(len(cells))
            if self.n_fitted and level.tuned_classes:
                # Long-tuned prototypes stand back from the rows. Let a newcomer just win its own.
                lines = level.space.affine(points, level.metric, 1 / level.temperature)
                lead = np.einsum("ij,ij->i", lines, new.Z) + level.bias[cells]
                lead -= level.score(new.Z, new.beam).values.max(axis=0)
                penalties = np.maximum(lead - 1, 0)
            added = (cells, points, new.targets, parents, 2 * new.weights, penalties)
            self._resize(*with_new_prototypes(level, *added))
        self._trim(budget, len(level), settings)


def _class_skew(usual: Array, here: Array) -> float:
    """Return 0 if the chunk's classes come in about their usual shares, and up to 1 if not."""
    n_rows = here.sum()
    usual, here = (usual + 1e-9) / (usual + 1e-9).sum(), here / n_rows
    chance = 3 * np.sqrt(usual / n_rows) + 2 / n_rows
    excess = np.maximum(here - usual - chance, 0) / np.maximum(1 - usual - chance, 0.05)
    return min(1.0, float(excess.sum()))


def _with_fair_bias(level: Codebook, label: int, new: Embedded, old: Embedded) -> Codebook:
    """Shift a class's bias to the least log loss on its `new` rows and the others' `old` ones.

    Tuned prototypes stand back from their rows, so a newcomer in the midst of its own would win
    everyone's.
    """
    mine = (level.labels == label).astype(np.int32)
    share = max(level.masses @ mine / level.masses.sum(), 2 / PERIOD)
    shifts, losses = np.linspace(-40, 10, 101), np.zeros(101)
    for side, part, chosen in ((1, new, new.targets == label), (0, old, old.targets != label)):
        if not chosen.any():
            return level
        Z, _, weights, beam = part.take(chosen)
        sides = np.log(replace(level, labels=mine).posterior(level.score(Z, beam), 2, 0) + 1e-30)
        against = (sides[:, 0] - sides[:, 1] - shifts[:, None]) * (1 if side else -1)
        mean_loss = np.logaddexp(0, against) @ weights / weights.sum()
        losses += mean_loss * (share if side else 1 - share)
    shift = shifts[losses.argmin()]
    return replace(level, bias=level.bias + float(shift) * mine.astype(level.bias.dtype))
