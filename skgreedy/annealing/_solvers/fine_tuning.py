"""Fine-tune and calibrate annealed prototypes: those of a flat model, or one level of a tree."""

from dataclasses import replace

import numpy as np

from skgreedy._core.holdout import Holdout, Split
from skgreedy._core.progress import progress
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.space import WIDE
from skgreedy.annealing._solvers.optimizer import start_tuning
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._tasks.base import SupervisedTask

_SAMPLE_ROWS = 2048  # Enough to measure distances and margins.
_BATCH_ROWS = 256  # With fewer, the update of the prototypes costs more than the gradient.
# A batch grows once a row meets less than one prototype in so many, up to a factor; again past so
# many prototypes; and up to a factor with the width.
_SPARSE_BEAM, _MAX_BEAM_GROWTH, _MANY_PROTOTYPES, _MAX_WIDTH_GROWTH = 4, 3, 10_000, 2
_PROBE_ROWS = 64  # Enough to count the prototypes that a beam meets.
_STEPS_A_ROOT_ROW, _MIN_STEPS = 12, 60  # The steps grow as the square root of the rows.
_N_ROUNDS, _LAST_HEATED_ROUND = 8, 5  # The last rounds settle at a fixed temperature.
_RATE_DECAY = 1.5  # The rate is level for a third of the steps, and then falls to 0.
_MARGIN_HEATING = 1.2  # Tuning a little hotter than is calibrated widens the margins.
_ERROR_DECAY = 8  # A row that was wrong stays likely to be drawn for a few passes.
_FINISH_RATE, _FINISH_SHARE = 0.3, 6  # Held-out rows join for a sixth more steps, gently.
# A tree's level cannot shrink to suit its rows. With more numbers to learn from each than this,
# its prototypes are tied to their class: they move with it faster, and are drawn to its mean.
_NUMBERS_A_ROW, _MAX_CROWDING, _SHARING_GAIN, _MAX_SHARING, _SHRINKAGE = 20, 20.0, 0.6, 4.0, 1.5
_MIN_PRIOR = 0.01  # Of the largest mass. It keeps a rare class predictable without tuning.


def holds_out_at_random(holdout: Holdout) -> bool:
    """If not, the held-out rows may be unlike the others, and need a whole fit that sees them."""
    return holdout.cv is None and holdout.groups is None


def pooled_calibration(trials: "list[Trial]") -> tuple[float, float]:
    """Return the geometric means of the trials' `heating` and `sharpness`."""
    logs = np.log([(trial.heating, trial.sharpness) for trial in trials] or [(1, 1)])
    return tuple(np.exp(logs.mean(axis=0)))


class Trial:
    """A level that is tuned on the training rows of a split, and what its held-out rows show.

    `heating` is the factor by which they raised the temperature of the tuning, `sharpness` the
    one that calibrates the scores of `level`, and `loss` their loss after that. `weighting` is
    the factor that they set on the steps of the columns' weights. A fit that has no such rows is
    given the `heating` and `weighting` of one that had.
    """

    def __init__(
        self,
        level: Codebook,
        rows: Embedded,
        split: Split,
        settings: AnnealingSettings[SupervisedTask],
        rng: np.random.Generator,
        heating: float = 1.0,
        weighting: float = 1.0,
        effort: float = 1.0,
        tied: bool = False,
    ) -> None:
        self._rows, self._train, self._task, self._rng = rows, split[0], settings.task, rng
        self.is_tuned = settings.fine_tune and len(level) > 1
        self.level, self.heating, self.sharpness, self.loss = level, 1.0, 1.0, 0.0
        self.weighting = weighting
        held_out = rows.take(split[1]) if len(split[1]) else None
        if self.is_tuned:
            sample = rows.take(rng.permutation(split[0])[:_SAMPLE_ROWS])
            level, self._optimizer = start_tuning(self._task, level, sample, settings.rescale)
            if held_out is not None:
                self.weighting = self._task.weighting(level, held_out)
            self._optimizer.weighting = self.weighting
            self._plan(sample, effort)
            if tied:
                self._tie_to_classes()
            self.level = level.heated(heating)
            self._run(held_out, settings.schedule.verbose)
        elif self._task.calibrates:
            level = self._task.untuned(level, rows.take(rng.permutation(split[0])[:_SAMPLE_ROWS]))
            if not level.nearest_only:
                priors = np.maximum(level.masses / level.masses.max(), _MIN_PRIOR)
                level = replace(level, bias=np.log(priors).astype(level.bias.dtype))
            self.level = level
        if held_out is not None:
            self.sharpness, self.loss = self._task.validate(self.level, held_out)

    def _plan(self, sample: Embedded, effort: float) -> None:
        """Set the size and number of the batches."""
        level, n_rows, some = self.level, len(self._train), sample.take(slice(_PROBE_ROWS))
        # Each step updates every prototype, so batches grow with them: the cost a row stays level.
        n_candidates = len(level.score(some.Z, some.beam).values)
        growth = np.clip(len(level) / n_candidates / _SPARSE_BEAM, 1, _MAX_BEAM_GROWTH)
        growth *= max(1, len(level) / _MANY_PROTOTYPES)
        batch = int(_BATCH_ROWS * growth * np.clip(level.width / WIDE, 1, _MAX_WIDTH_GROWTH))
        n_steps = int(_STEPS_A_ROOT_ROW * np.sqrt(n_rows) * _BATCH_ROWS / batch)
        self._n_steps, self._batch = max(int(n_steps * effort), _MIN_STEPS), min(batch, n_rows)
        self._errors, self._queue = np.ones(len(self._rows.Z), np.float32), np.zeros(0, int)

    def _tie_to_classes(self) -> None:
        crowding = self.level.points.size / len(self._train) / _NUMBERS_A_ROW
        crowding, optimizer = min(crowding**2, 2 * crowding, _MAX_CROWDING), self._optimizer
        optimizer.shrinkage = _SHRINKAGE * crowding * optimizer.sharing / self._n_steps
        optimizer.sharing *= min(1 + _SHARING_GAIN * crowding, _MAX_SHARING)

    def _run(self, held_out: Embedded | None, verbose: bool) -> None:
        """Tune at a falling rate. Held-out rows heat a model that grows too sure of itself."""
        rates = np.linspace(_RATE_DECAY, 0, self._n_steps + _N_ROUNDS, endpoint=False)
        rounds, first = np.array_split(np.minimum(rates, 1), _N_ROUNDS), self.level.temperature
        for number, part in enumerate(progress(rounds, verbose, "fine-tuning")):
            self._advance(part)
            if held_out is not None and self._task.calibrates and number <= _LAST_HEATED_ROUND:
                factor = self._task.validate(self.level, held_out)[0] / _MARGIN_HEATING
                self.level = self.level.heated(factor**-0.5)
        self.heating = self.level.temperature / first

    def _advance(self, rates: Array) -> None:
        for rate in rates:
            while len(self._queue) < self._batch:
                self._odds = self._task.sampling_odds(self._errors)
                drawn = self._train[self._rng.random(len(self._train)) < self._odds[self._train]]
                self._queue = np.concatenate([self._queue, self._rng.permutation(drawn)])
            chosen, self._queue = self._queue[: self._batch], self._queue[self._batch :]
            rows = self._rows.take(chosen)
            rows = rows._replace(weights=rows.weights / self._odds[chosen])
            self.level, errors = self._optimizer.step(self._task, self.level, rows, rate, self._rng)
            self._errors[chosen] = np.fmax(self._errors[chosen] / _ERROR_DECAY, errors)

    def finish_on_all_rows(self) -> Codebook:
        """Return the level after a short run that includes the held-out rows."""
        if self.is_tuned:
            self._train, self._queue = np.arange(len(self._rows.Z)), self._queue[:0]
            n_steps = self._n_steps // _FINISH_SHARE
            self._advance(np.linspace(_FINISH_RATE, 0, n_steps, endpoint=False))
        return self.level
