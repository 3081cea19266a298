"""Models that are fitted in step, one on each fold and the last on all rows, and their judge."""

from collections.abc import Sequence

import numpy as np

from skgreedy._core.holdout import Split
from skgreedy._core.limits import check_memory
from skgreedy._core.losses import Loss
from skgreedy._core.typing import Array

# Under a robust loss, the typical loss of a row counts none above this quantile.
ROBUST_QUANTILE = 0.8
# A fit holds at least so many bytes for each row and output: targets, and each fold's predictions.
_BYTES_A_TARGET = 32


def check_room(n_rows: int, n_outputs: int) -> None:
    """Refuse targets whose folds would not fit in memory, before any table of them is made."""
    what = f"Fitting {n_rows:,} samples with {n_outputs:,} classes or outputs"
    check_memory(_BYTES_A_TARGET * n_rows * n_outputs, what, "Use fewer of either, or partial_fit.")


class Folds:
    """The targets, each model's rows, and the held-out rows that judge them all together."""

    def __init__(self, y: Array, weights: Array, splits: list[Split], loss: Loss) -> None:
        self.y, self.weights, self.splits = y, weights / weights.mean(), splits
        self.training = [*(train for train, _ in splits), np.arange(len(y))]
        self.held_out = [test for _, test in splits]
        self.weightings = [
            self.weights * np.bincount(rows, minlength=len(y)) for rows in self.training
        ]
        every = np.concatenate(self.held_out)
        self.held_y, self.held_weights = loss.tempered(y[every]), self.weights[every]
        self._loss, self._every = loss, every

    def metric(self, held: Array) -> float:
        """Return the held-out error for the progress bar."""
        levelled = self.levelled(self._loss, held)
        return self._loss.metric(self.y[self._every], levelled, self.held_weights)

    def gather(self, outputs: Sequence[Array]) -> Array:
        """Return each fold's outputs on its own held-out rows."""
        parts = zip(outputs, self.held_out, strict=False)
        return np.concatenate([values.take(rows, axis=0) for values, rows in parts], dtype=float)

    def levelled(self, loss: Loss, held: Array) -> Array:
        if not loss.shifts_with_spread:
            return held
        return held + loss.shift(self.held_y, held, self.held_weights)

    def row_losses(self, loss: Loss, held: Array) -> Array:
        return loss(self.held_y, self.levelled(loss, held))

    def losses(self, loss: Loss, held: Array) -> Array:
        """Return the mean loss of each output, or just one if the loss joins them."""
        return self.held_weights @ self.row_losses(loss, held) / self.held_weights.sum()

    def typical_losses(self, loss: Loss, held: Array) -> Array:
        """Return what a change of the losses is measured against."""
        losses = self.row_losses(loss, held)
        if loss.is_robust:
            losses = np.minimum(losses, np.quantile(losses, ROBUST_QUANTILE, axis=0))
        return np.maximum(self.held_weights @ losses / self.held_weights.sum(), 1e-30)

    def evidence(self, loss: Loss, held: Array, rival: Array) -> Array:
        """Return by how many standard errors each output's loss is below the rival's."""
        gains = self.row_losses(loss, rival) - self.row_losses(loss, held)
        mean = self.held_weights @ gains / self.held_weights.sum()
        scatter = np.sqrt(self.held_weights**2 @ (gains - mean) ** 2) / self.held_weights.sum()
        return mean / (scatter + 1e-15)
