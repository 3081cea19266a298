"""What held-out rows decide about fine-tuning: its length, its temperature and the calibration."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skgreedy._core.progress import report
from skgreedy._core.typing import Array
from skgreedy.annealing._tasks.base import SupervisedTask

if TYPE_CHECKING:
    from skgreedy.annealing._solvers.fine_tuning import Trial

# The shares of the steps after which held-out rows judge. Noisy targets are best learned briefly.
ROUNDS = (1 / 32, 1 / 16, *np.linspace(0, 1, 9)[1:].tolist())
_MAX_SAY = 5  # No held-out row counts for more than so many of mean weight.
_PATIENCE = 2  # Rounds without a gain.
_TOLERATED_ROWS = 4  # A later round stands unless it loses more than so many unlucky rows would.
_OVERFIT_HEATING = 1.5  # A model that held-out rows heated less than this is not too large.
_MAX_HEATING = 2.0  # Held-out rows that ask for more are unlike the rest.


def levelled_weights(weights: Array) -> Array:
    """Bound the weights of held-out rows, so that no verdict hangs on a few heavy ones."""
    return np.minimum(weights, _MAX_SAY * weights.mean())


class Verdict(NamedTuple):
    """What held-out rows have shown. A fit that has none is given that of one that had."""

    # The factor by which they raised the temperature of the tuning.
    heating: float = 1.0
    # The factor that then calibrates the scores.
    sharpness: float = 1.0
    # The factor on the steps of the columns' weights.
    weighting: float = 1.0
    n_rounds: int = len(ROUNDS)
    loss: float = 0.0

    def tempered(self) -> Verdict:
        """Bound what held-out rows may ask for if they can be unlike the rest, as a refit cures."""
        n_rounds = max(self.n_rounds, ROUNDS.index(0.5) + 1)
        return self._replace(heating=min(self.heating, _MAX_HEATING), n_rounds=n_rounds)

    @property
    def shows_overfitting(self) -> bool:
        return self.n_rounds < len(ROUNDS) - 1 or self.heating > _OVERFIT_HEATING


def tune(trials: Sequence[Trial], task: SupervisedTask, n_held_out: int) -> Verdict:
    """Tune the trials in step, for as long as their held-out rows, taken together, gain."""
    n_rounds, best = trials[0].given.n_rounds if any(t.is_tuned for t in trials) else 1, 0
    losses: list[float] = []
    for number in range(n_rounds):
        report("fine-tuning", done=ROUNDS[number - 1] if number else 0)
        for trial in trials:
            trial.run_round(number)
        if n_held_out:
            losses.append(float(np.mean([trial.rounds[-1][1].loss for trial in trials])))
            slack = _TOLERATED_ROWS * task.loss_of_one_row(min(losses)) / n_held_out
            best = number if losses[-1] <= min(losses) + slack else best
            report(loss=task.as_metric(losses[best]))
            if number >= best + _PATIENCE + task.calibrates and trials[0].may_stop:
                break
    if not n_held_out:
        return trials[0].given
    for trial in trials:
        trial.go_back(best + 1)
    factors = np.exp(np.log([trial.rounds[best][1][:2] for trial in trials]).mean(axis=0))
    weighting = float(np.mean([trial.given.weighting for trial in trials]))
    return Verdict(factors[0], factors[1], weighting, best + 1, losses[best])
