"""How much of a stream's past still counts, under a fixed half-life or one that follows drift."""

from dataclasses import dataclass, field, replace

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# Errors are averaged in bins of so many rows, of which the latest are kept.
_BIN_ROWS, _MAX_BINS, _MIN_BINS = 32, 256, 6
# A rise in the error is a change if it is so many standard errors, and such a share of the error.
_SIGNIFICANCE, _MIN_RISE = 4.5, 0.05
# What is left of a row from before a change. Solvers need weights that are not 0.
_REMNANT = 1e-4


@record
@dataclass(frozen=True)
class Memory:
    """A stream's count of rows, and how it forgets them."""

    n_rows: int = 0
    # The factor on the weight of all rows before the latest chunk.
    decay: float = 1.0
    # About how many rows count, if any have been forgotten.
    horizon: float = np.inf
    # For "auto": the rows since the last change, if there was one, and the errors since then.
    n_since_change: int = 0
    errors: Array = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def n_effective(self) -> float:
        return min(self.n_rows, self.horizon)

    def after(self, n_new: int, half_life: float | None) -> Memory:
        """Return the memory after a chunk, under a half-life that the user has set."""
        horizon = np.inf if half_life is None else half_life / np.log(2)
        return Memory(self.n_rows + n_new, max(float(np.exp(-n_new / horizon)), 1e-12), horizon)

    def following(self, errors: Array) -> tuple[Memory, Array]:
        """Return the memory after a chunk, and a factor on the weight of each of its rows.

        `errors` are those of the model before it learned the rows, with one column an output.
        """
        n_new, width = errors.shape
        bins = errors[n_new % _BIN_ROWS :].reshape(-1, _BIN_ROWS, width).mean(axis=1)
        if self.errors.shape[1] == width:
            bins = np.vstack([self.errors, bins])[-_MAX_BINS:]
        memory, factors = replace(self.after(n_new, None), errors=bins), np.ones(n_new)
        if n_after := _bins_since_rise(bins):
            since = n_after * _BIN_ROWS
            factors[:-since] = _REMNANT
            decay = float(np.clip((since - n_new) / 2 / self.n_effective, _REMNANT, 1))
            # The errors so far are those of a model that had not caught up.
            memory = replace(memory, errors=bins[:0])
        elif self.n_since_change:
            # A change may be gradual, so a row counts in proportion to its time since then.
            since = self.n_since_change + n_new
            decay = self.n_since_change / since
        else:
            return memory, factors
        horizon = max(since / 2, min(since, n_new))
        return replace(memory, decay=decay, horizon=horizon, n_since_change=since), factors


def _bins_since_rise(bins: Array) -> int:
    """Return how many of the last bins have a clearly higher error than those before, or 0."""
    if (n_bins := len(bins)) <= _MIN_BINS:
        return 0
    n_before = np.arange(1, n_bins)[:, None]
    n_after, centred = n_bins - n_before, bins - bins.mean(axis=0)
    # The share of the bins' scatter that a step explains, for each place of the step.
    rises = -centred.cumsum(axis=0)[:-1] * n_bins / (n_before * n_after)
    explained = rises**2 * n_before * n_after / n_bins
    left = np.maximum((centred**2).sum(axis=0) - explained, 0) / (n_bins - 2)
    clear = (rises > _MIN_RISE * bins.mean(axis=0)) & (n_before >= _MIN_BINS)
    # The scatter of a few bins is itself unsure, and each output is another chance.
    needed = (_SIGNIFICANCE**2 + 2 * np.log(bins.shape[1])) * (1 + 16 / n_bins)
    scores = (clear * explained / (left + 1e-300)).max(axis=1)
    return int(n_after[scores.argmax(), 0]) if scores.max() > needed else 0
