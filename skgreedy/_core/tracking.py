"""A linear term on top of a model's raw outputs, that learns row by row.

It lets each row count before the next update of the model. It can also run at several rates and
follow the one of least recent loss, which catches drift that is faster than the updates.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skgreedy._core.compile import exact_kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# The first rate gives a row its due share, one over the number of rows. These are the others.
_FAST_RATES = (0.01, 0.04, 0.15, 0.5, 2.0, 10.0)
# A fast rate is noisy, so it must lower the loss by a share, and by the loss of so many rows.
_MIN_GAIN, _LUCKY_ROWS = 0.02, 3
_TYPICAL_CURVATURE = 0.2  # Of the log loss.
# A row this far out, in typical squared lengths, may hold a code that the encoder has yet to find.
_FAR = 100.0


class LinearView(NamedTuple):
    """Rows as a tracker needs them."""

    # (z, 1), where z has a length of about 1.
    Z: Array
    raw: Array
    # Class codes; or for each output, where a Newton step would take `raw`, and its curvature.
    targets: Array
    curvatures: Array | None = None


@exact_kernel
def _class_loss(logits: Array, label: int, slopes: Array) -> tuple[float, float]:
    """Fill in the slopes of the log loss. Return it, and the probability of a wrong class."""
    if len(logits) == 1:
        slopes[0] = 1 / (1 + np.exp(-logits[0])) - label
        miss = abs(slopes[0])
    else:
        top, total, miss = logits[0], 0.0, 1.0
        for logit in logits:
            top = max(top, logit)
        for k in range(len(logits)):
            slopes[k] = np.exp(logits[k] - top)
            total += slopes[k]
        for k in range(len(logits)):
            slopes[k] = slopes[k] / total - (k == label)
            miss = -slopes[k] if k == label else miss
    return -np.log(1 + 1e-4 - miss), miss


@exact_kernel
def _track(
    Z: Array,
    raw: Array,
    targets: Array,
    curvatures: Array,
    weights: Array,
    rates: Array,
    coef: Array,
    losses: Array,
    errors: Array,
) -> None:
    """Take one normalised gradient step a row at each rate. Classes have no `curvatures`."""
    n_outputs, width = coef.shape[1:]
    values, slopes = np.empty(n_outputs), np.empty(n_outputs)
    for row in range(len(Z)):
        z, length = Z[row], 0.0
        for j in range(width):
            length += z[j] * z[j]
        trust = weights[row] / (1 + (length / _FAR) ** 2)
        for r in range(len(rates) if trust > 1e-12 else 0):
            for k in range(n_outputs):
                values[k] = raw[row, k]
                for j in range(width):
                    values[k] += coef[r, k, j] * z[j]
            if not curvatures.size:
                loss, miss = _class_loss(values, int(targets[row, 0]), slopes)
                losses[r, 0] += trust * loss
                errors[row, 0] += miss * (r == 0)
            for k in range(n_outputs):
                curvature = _TYPICAL_CURVATURE
                if curvatures.size:
                    gap, curvature = values[k] - targets[row, k], curvatures[row, k]
                    slopes[k] = curvature * gap
                    losses[r, k] += trust * slopes[k] * gap
                    errors[row, k] += np.sqrt(abs(gap)) * (r == 0)
                rate = rates[r] * trust
                step = rate * slopes[k] / (1 + rate * curvature * length)
                for j in range(width):
                    coef[r, k, j] -= step * z[j]


@record
@dataclass(frozen=True)
class Tracker:
    """For each rate: the coefficients of (z, 1) for each output, and its losses on `n_rows`."""

    coef: Array
    losses: Array
    n_rows: int = 0

    @classmethod
    def for_view(cls, view: LinearView, earlier: Tracker | None, fast: bool) -> Tracker:
        """Return the earlier one if it still suits the rows, and otherwise a new one."""
        n_rates, n_outputs = 1 + fast * len(_FAST_RATES), view.raw.shape[1]
        shape = (n_rates, n_outputs, view.Z.shape[1])
        if earlier is not None and earlier.coef.shape == shape:
            return earlier
        return cls(
            np.zeros(shape), np.zeros((n_rates, 1 if view.curvatures is None else n_outputs))
        )

    def after(self, view: LinearView, weights: Array, n_rows: float) -> tuple[Tracker, Array]:
        """Learn rows, whose weights are about 1, behind `n_rows` others. Also give errors."""
        coef, losses = np.array(self.coef), np.array(self.losses)
        errors, of_classes = np.zeros((len(weights), losses.shape[1])), view.curvatures is None
        due = 1 / (n_rows * (_TYPICAL_CURVATURE if of_classes else 1))
        arrays = *view[:2], view.targets.reshape(len(weights), -1)
        _track(
            *(np.ascontiguousarray(array, float) for array in arrays),
            np.empty((0, 0)) if of_classes else np.ascontiguousarray(view.curvatures, float),
            weights,
            np.array([due, *_FAST_RATES][: len(coef)]),
            coef,
            losses,
            errors,
        )
        return Tracker(coef, losses, self.n_rows + len(weights)), errors

    def without_losses(self) -> Tracker:
        return Tracker(self.coef, 0 * self.losses)

    def without_slowest(self) -> Tracker:
        """Start the slowest rate again, since the model has now given the rows their due."""
        return replace(self, coef=np.concatenate([0 * self.coef[:1], self.coef[1:]]))

    @property
    def best(self) -> Array:
        """The coefficients to predict with, one line an output."""
        if len(self.coef) == 1:
            return self.coef[0]
        losses = self.losses.copy()
        losses[0] *= 1 - _MIN_GAIN - _LUCKY_ROWS / self.n_rows
        return self.coef[losses.argmin(axis=0), np.arange(self.coef.shape[1])]
