"""A sketch of the rows that `fit` saw, so that `partial_fit` does not forget them.

Tuned prototypes cannot serve: they lie where they draw the best borders, not where the rows are.
"""

from dataclasses import dataclass

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._merging import pool

_MOST_NUMBERS = 32_768
_STRAYS = 24


@record
@dataclass
class Summary:
    """The means of the heaviest cells, as offsets from `origin` in units of `spread`."""

    origin: Array
    spread: Array
    offsets: Array
    # Random sums of how rows stray from their cell's mean, which keep the columns' correlations.
    strays: Array
    targets: Array
    masses: Array

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return rows and targets that stand in for the real ones."""
        odds = self.masses + self.masses.mean() / 4
        cells = rng.choice(len(odds), count, p=odds / odds.sum())
        # Noise would make a regression's targets wrong, whereas a class has room for it.
        noise = (
            rng.standard_normal((count, len(self.strays))) @ self.strays * (self.targets.ndim == 1)
        )
        return self.origin + self.spread * (self.offsets[cells] + noise), self.targets[cells]


def summarise(X: Array, targets: Array, weights: Array, winners: Array) -> Summary:
    """Sketch rows by the prototypes that win them, and by class if `targets` are classes."""
    classify = targets.ndim == 1
    n_classes = int(targets.max()) + 1 if classify else 1
    keys = winners.astype(np.int64) * n_classes + (targets if classify else 0)
    keys, cells = np.unique(keys, return_inverse=True)
    labels = (keys % n_classes).astype(np.int32)
    means, masses = pool(X, weights, cells, len(keys))
    some = slice(0, None, 1 + len(X) // 1024)
    residuals = (X[some] - means[cells[some]]).astype(float)
    spread = residuals.std(axis=0) + 1e-6 * np.abs(means).max(axis=0).astype(float) + 1e-300
    mixing = np.random.default_rng(0).standard_normal((_STRAYS, len(residuals)))
    strays = (mixing @ residuals / spread / np.sqrt(mixing.size)).astype(np.float32)
    # Ranked within their class, so that every class is there.
    order = np.lexsort((-masses, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    count = min(winners.max() + 1 + n_classes, max(4 * n_classes, _MOST_NUMBERS // X.shape[1]))
    kept = order[np.argsort(ranks, kind="stable")[:count]]
    origin = means[kept].mean(axis=0, dtype=float)
    offsets = ((means[kept] - origin) / spread).astype(np.float32)
    values = labels if classify else pool(targets, weights, cells, len(keys))[0]
    return Summary(origin, spread, offsets, strays, values[kept], masses[kept])
