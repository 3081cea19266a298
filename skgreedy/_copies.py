"""Find rows that are copies of each other, so that none is held out to judge its own twin."""

import numpy as np

from skgreedy._blocks import row_blocks
from skgreedy._typing import Array


def _hashes(X: Array) -> Array:
    words = np.ascontiguousarray(X).reshape(len(X), -1).view(np.uint32)
    factors = np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64)
    return np.concatenate([words[rows] @ factors for rows in row_blocks(len(X), factors.nbytes)])


def first_copies(X: Array, y: Array) -> Array:
    """Return, for each row, the first one with the same X and y, if repeats look like copies.

    Where every column takes few values, rows repeat by nature and will do so again in new data.
    Each then stands for itself.
    """
    keys = _hashes(X) + 3 * _hashes(y.astype(np.float64))
    _, firsts, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    if 20 <= len(firsts) < len(X):
        some = np.sort(X[firsts[:256]], axis=0)
        if np.count_nonzero(np.diff(some, axis=0), axis=0).max() > len(some) / 2:
            return firsts[copy_of]
    return np.arange(len(X))
