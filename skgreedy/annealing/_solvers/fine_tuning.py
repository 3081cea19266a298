"""Fine-tune and calibrate annealed prototypes: those of a flat model, or one level of a tree."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skgreedy._core.holdout import Split
from skgreedy._core.parallel import one_blas_thread
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.space import WIDE, by_width
from skgreedy.annealing._model.warp import Warp
from skgreedy.annealing._solvers.optimizer import start_tuning
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._solvers.validation import ROUNDS, Verdict, levelled_weights
from skgreedy.annealing._tasks.base import SupervisedTask

_SAMPLE_ROWS = 2048  # Enough to measure distances and margins.
_BATCH_ROWS = 256  # With fewer, the update of the prototypes costs more than the gradient.
# A batch grows once a row meets less than one prototype in so many, up to a factor; again past so
# many prototypes; and up to a factor with the width.
_SPARSE_BEAM, _MAX_BEAM_GROWTH, _MANY_PROTOTYPES, _MAX_WIDTH_GROWTH = 4, 3, 10_000, 2
_PROBE_ROWS = 64  # Enough to count the prototypes that a beam meets.
# With so many scores a batch, it is doubled, and is worked in halves that fit the cache.
_MANY_SCORES = 1 << 17
_STEPS_A_ROOT_ROW, _MIN_STEPS = 12, 60  # The steps grow as the square root of the rows.
_HEATED_ROUNDS = range(2, 8)  # The last rounds settle at a fixed temperature.
# The rate is level for a third of the steps, and then falls to this share, for narrow and wide X.
_RATE_DECAY, _LAST_RATE = 1.5, (0.6, 0.0)
# The result is an average of every so many steps, mostly over the last one in so many of them.
_AVERAGING_PERIOD, _AVERAGED = 4, 8.0
_LEARNED = ("points", "bias", "log_weights", "mixing", "models")
# On narrow X with fewer rows than this, the steps are few, and so longer by up to a factor.
_AMPLE_ROWS, _MAX_GAIN = 12_000, 1.6
_WARP_RATE = 0.015  # In the logarithm of a slope.
_MARGIN_HEATING = 1.35  # Tuning a little hotter than is calibrated widens the margins.
_ERROR_DECAY = 8  # A row that was wrong stays likely to be drawn for a few passes.
_FINISH_RATE, _FINISH_SHARE = 0.5, 6  # Held-out rows join for a sixth more steps, gently.
# A tree's level cannot shrink to suit its rows. With more numbers to learn from each than this,
# its prototypes are tied to their class: they move with it faster, and are drawn to its mean.
_NUMBERS_A_ROW, _MAX_CROWDING, _SHARING_GAIN, _MAX_SHARING, _SHRINKAGE = 20, 20.0, 0.6, 4.0, 1.5
_MIN_PRIOR = 0.01  # Of the largest mass. It keeps a rare class predictable without tuning.


class _Iterate(NamedTuple):
    level: Codebook
    # The logarithms of the factors by which tuning has multiplied the slopes of the warp.
    log_slopes: Array | None


class Trial:
    """A level that is tuned on the training rows of a split, and judged by its held-out rows."""

    def __init__(
        self,
        level: Codebook,
        rows: Embedded,
        split: Split,
        settings: AnnealingSettings[SupervisedTask],
        rng: np.random.Generator,
        given: Verdict,
        effort: float = 1.0,
        tied: bool = False,
    ) -> None:
        self._rows, self._train, self._task, self._rng = rows, split[0], settings.task, rng
        self.is_tuned = settings.fine_tune and len(level) > 1
        self._held_out, self.is_crowded = None, False
        if len(split[1]):
            weights = levelled_weights(rows.weights[split[1]])
            self._held_out = rows.take(split[1])._replace(weights=weights)
        self._sample = sample = rows.take(rng.permutation(split[0])[:_SAMPLE_ROWS])
        self.given, self.rounds, self._warp = given, list[tuple[_Iterate, Verdict]](), None
        if self.is_tuned:
            level, self._optimizer = start_tuning(self._task, level, sample, settings.rescale)
            if self._held_out is not None:
                self.given = Verdict(weighting=self._task.weighting(level, self._held_out))
            self._optimizer.weighting = self.given.weighting
            self._plan(level, sample, effort)
            crowding = level.points.size / len(self._train) / _NUMBERS_A_ROW
            self.is_crowded = crowding * self._optimizer.sharing > 1
            if tied:
                self._tie_to_classes(crowding)
            level = self._task.for_batch(level, self._optimizer)
            gain = float(np.clip(np.cbrt(_AMPLE_ROWS / len(self._train)), 1, _MAX_GAIN))
            self._optimizer.gain = by_width(level.width, gain, 1)
            self._first_temperature, level = level.temperature, level.heated(self.given.heating)
            if level.space.warp and rows.beam is None:
                # The rows are warped already, so the pieces that are tuned lie on top of that.
                knots, slopes = level.space.warp.inverse.knots, level.space.warp.slopes
                self._warp = Warp(knots, np.ones_like(slopes))
        elif self._task.calibrates:
            level = self._task.untuned(level, sample)
            if not level.nearest_only:
                priors = np.maximum(level.masses / level.masses.max(), _MIN_PRIOR)
                level = replace(level, bias=np.log(priors).astype(level.bias.dtype))
        # Prototypes that are drawn together lose at first, and gain once the rate falls.
        self.may_stop = not (tied and self.is_crowded)
        log_slopes = np.zeros_like(self._warp.slopes) if self._warp else None
        self._latest = self._mean = _Iterate(level, log_slopes)

    def _plan(self, level: Codebook, sample: Embedded, effort: float) -> None:
        """Set the size and number of the batches."""
        n_rows, some = len(self._train), sample.take(slice(_PROBE_ROWS))
        # Each step updates every prototype, so batches grow with them: the cost a row stays level.
        n_candidates = len(level.score(some.Z, some.beam).values)
        growth = np.clip(len(level) / n_candidates / _SPARSE_BEAM, 1, _MAX_BEAM_GROWTH)
        growth *= max(1, len(level) / _MANY_PROTOTYPES)
        batch = int(_BATCH_ROWS * growth * np.clip(level.width / WIDE, 1, _MAX_WIDTH_GROWTH))
        # The products of wide rows are large enough for BLAS to share out.
        self._n_parts = 1 + (level.width < WIDE and n_candidates * batch >= _MANY_SCORES)
        batch *= self._n_parts
        n_steps = int(_STEPS_A_ROOT_ROW * np.sqrt(n_rows) * _BATCH_ROWS / batch)
        self._n_steps, self._batch = max(int(n_steps * effort), _MIN_STEPS), min(batch, n_rows)
        self._errors, self._queue = np.ones(len(self._rows.Z), np.float32), np.zeros(0, int)

    def _tie_to_classes(self, crowding: float) -> None:
        crowding, optimizer = min(crowding**2, 2 * crowding, _MAX_CROWDING), self._optimizer
        optimizer.shrinkage = _SHRINKAGE * crowding * optimizer.sharing / self._n_steps
        optimizer.sharing *= min(1 + _SHARING_GAIN * crowding, _MAX_SHARING)

    @property
    def level(self) -> Codebook:
        level, log_slopes = self._mean
        if log_slopes is None or (warp := level.space.warp) is None:
            return level
        warp = Warp(warp.knots, warp.slopes * np.exp(log_slopes))
        return replace(level, space=replace(level.space, warp=warp))

    def warped(self, rows: Embedded) -> Embedded:
        """Return some of the rows that this trial was given, in the coordinates of `level`."""
        warp = self._warp_of(self._mean)
        return rows._replace(Z=warp.apply(rows.Z.copy())) if warp else rows

    def held_outputs(self, sharpness: float) -> Array:
        assert self._held_out is not None
        return self._task.raw_outputs(self.level.sharpened(sharpness), self.warped(self._held_out))

    def _warp_of(self, iterate: _Iterate) -> Warp | None:
        if self._warp is None or iterate.log_slopes is None:
            return None
        return self._warp.with_slopes(np.exp(iterate.log_slopes))

    def run_round(self, number: int) -> None:
        """Tune, and have the held-out rows judge. They heat a model that is too sure of itself."""
        if self.is_tuned:
            steps = np.arange(self._optimizer.n_steps, np.ceil(ROUNDS[number] * self._n_steps))
            last = by_width(self._latest.level.width, *_LAST_RATE)
            self._advance(
                last + (1 - last) * (_RATE_DECAY * (1 - steps / self._n_steps)).clip(0, 1)
            )
        if self._held_out is None:
            return
        sharpness, loss = self._task.validate(self._mean.level, self.warped(self._held_out))
        heating = self._mean.level.temperature / self._first_temperature if self.is_tuned else 1
        verdict = Verdict(heating, sharpness, self.given.weighting, number + 1, loss)
        self.rounds.append((self._mean, verdict))
        if self._task.calibrates and number in _HEATED_ROUNDS:
            factor = (sharpness / _MARGIN_HEATING) ** -0.5
            self._latest, self._mean = (
                _Iterate(level.heated(factor), log_slopes)
                for level, log_slopes in (self._latest, self._mean)
            )

    def go_back(self, n_rounds: int) -> None:
        self._latest = self._mean = self.rounds[n_rounds - 1][0]

    def _next_batch(self) -> tuple[Array, Embedded]:
        while len(self._queue) < self._batch:
            # A heavy row comes often, since one rare, large step would undo many others.
            self._odds = self._task.sampling_odds(self._errors) * np.maximum(self._rows.weights, 1)
            counts = self._odds[self._train] + self._rng.random(len(self._train))
            drawn = self._train.repeat(counts.astype(int))
            self._queue = np.concatenate([self._queue, self._rng.permutation(drawn)])
        chosen, self._queue = self._queue[: self._batch], self._queue[self._batch :]
        rows = self._rows.take(chosen)
        weights = rows.weights / self._odds[chosen]
        return chosen, rows._replace(
            weights=(weights * (len(chosen) / weights.sum())).astype(rows.Z.dtype)
        )

    def _slopes(
        self, lines: Array, warp: Warp | None, rows: Embedded
    ) -> tuple[Array, dict[str, Array]]:
        level, straight = self._latest.level, rows.Z
        rows = rows._replace(Z=warp.apply(rows.Z.copy())) if warp else rows
        scores = level.score(rows.Z, rows.beam, lines)
        errors, slopes = self._task.gradient(level, scores, rows, warp is not None)
        slopes["lines"] = scores.sum_rows(rows.Z, len(level))
        if warp:
            by_rows = scores.values.T @ lines[:, :-1] + slopes.pop("rows", 0)
            slopes["warp"] = warp.pull_back(straight, by_rows)
        return errors, slopes

    def _advance(self, rates: Array) -> None:
        # These products are too small to gain from threads, BLAS's or our own.
        with one_blas_thread() if self._n_parts > 1 else nullcontext():
            self._take_steps(rates)

    def _take_steps(self, rates: Array) -> None:
        optimizer = self._optimizer
        for count, rate in enumerate(rates, 1 - len(rates)):
            (level, log_slopes), (chosen, rows) = self._latest, self._next_batch()
            lines = optimizer.lines(level, rows, self._rng)
            work = partial(self._slopes, lines, self._warp_of(self._latest))
            if self._n_parts > 1:
                halves = [work(rows.take(slice(k, None, 2))) for k in range(2)]
                errors, chosen = (
                    np.concatenate([h[0] for h in halves]),
                    np.r_[chosen[::2], chosen[1::2]],
                )
                slopes = {name: value + halves[1][1][name] for name, value in halves[0][1].items()}
            else:
                errors, slopes = work(rows)
            by_warp = slopes.pop("warp", None)
            level = optimizer.move(self._task, level, slopes, rate)
            if by_warp is not None:
                step = optimizer.adam(
                    "warp", by_warp, rate * by_width(level.width, _WARP_RATE, 0), 0.1
                )
                # How much a column counts as a whole is for the metric to learn.
                log_slopes = log_slopes + (step - step.sum(axis=0) / len(step))
            self._latest = _Iterate(level, log_slopes)
            self._errors[chosen] = np.fmax(self._errors[chosen] / _ERROR_DECAY, errors)
            if count % _AVERAGING_PERIOD == 0:
                self._average(min(1.0, _AVERAGING_PERIOD * _AVERAGED / optimizer.n_steps))

    def _average(self, share: float) -> None:
        def mixed(old: Array | None, new: Array | None) -> Array | None:
            return None if old is None else old + share * (new - old)

        (old, old_slopes), (new, new_slopes) = self._mean, self._latest
        fields: dict[str, Any] = {k: mixed(getattr(old, k), getattr(new, k)) for k in _LEARNED}
        self._mean = _Iterate(replace(new, **fields), mixed(old_slopes, new_slopes))

    def finish_on_all_rows(self) -> None:
        """Tune for a short while more, with the held-out rows too."""
        if self.is_tuned and self._held_out is not None:
            self._train, self._queue = np.arange(len(self._rows.Z)), self._queue[:0]
            n_steps = self._optimizer.n_steps // _FINISH_SHARE
            self._advance(np.linspace(_FINISH_RATE, 0, n_steps, endpoint=False))
