"""Tell whether a fitted model is a good place to start from, for other rows."""

import numpy as np

from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.predictor import read
from skgreedy.annealing._model.space import Space, typical

_SAMPLE_ROWS = 4096  # Enough to compare two distributions.
_SIZE_FACTOR = 2.0  # Rows have moved if their size has changed this much,
_MOVED_SHARE = 0.1  # or if this share of them, beyond chance, ends in other leaves.
_MIN_COSINE = 0.95  # Between two sets of column spreads that count as the same.


def rows_have_moved(levels: list[Codebook], samples: Samples, beam_width: int) -> bool:
    X, _, weights = samples.take(slice(0, None, 1 + len(samples.X) // _SAMPLE_ROWS))
    for level in levels:
        # Coordinates are chosen so that a typical row has a length of 1.
        lengths = np.linalg.norm(level.space.embed(X, np.float64)[:, :-1], axis=1)
        if not 1 / _SIZE_FACTOR < typical(lengths) < _SIZE_FACTOR:
            return True
    masses, leaves = levels[-1].masses + 1e-300, read(Codebook.winners, levels, X, beam_width)
    before, now = masses / masses.sum(), np.bincount(leaves, weights, len(masses)) / weights.sum()
    chance = np.sqrt(before * (1 / len(X) + 1 / masses.sum())).sum() / 2
    return bool(np.abs(now - before).sum() / 2 > _MOVED_SHARE + chance)


def weigh_alike(first: Space, second: Space, X: Array) -> bool:
    """Return whether the columns of X have about the same proportions in two spaces."""
    some = X[:: 1 + len(X) // _SAMPLE_ROWS]
    a, b = (space.embed(some, np.float64).std(axis=0) for space in (first, second))
    return bool(a @ b >= _MIN_COSINE * np.linalg.norm(a) * np.linalg.norm(b))
