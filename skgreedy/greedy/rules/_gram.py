"""Choose among vectors, and make them orthonormal, knowing only their inner products."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from skgreedy._core.typing import Array

# Relative to the diagonal, what keeps a Gram matrix positive definite in spite of rounding.
JITTER = 1e-12


def orthonormaliser(gram: Array) -> Array:
    """Return the upper triangular matrix that makes vectors with this Gram matrix orthonormal."""
    if not len(gram):
        return gram
    padded = gram + np.diag(JITTER * gram.diagonal() + 1e-100)
    return dtrtri(np.linalg.cholesky(padded).T)[0]


def forward_selection(gram: Array, products: Array, floor: Array, count: int) -> list[int]:
    """Pick up to `count` vectors, each lowering the error most given those before it.

    `products` holds their inner products with the target. A vector is passed over once what
    is new in it has a squared norm under its `floor`.
    """
    rows = np.zeros((min(count, len(gram)), len(gram)))
    squares, products = gram.diagonal().copy(), products.copy()
    picks: list[int] = []
    for row in rows:
        gains = (products**2).sum(axis=1) / np.maximum(squares, 1e-200)
        pick = int(np.argmax(np.where(squares > floor, gains, -1)))
        if squares[pick] <= floor[pick]:
            break
        norm = np.sqrt(squares[pick])
        row[:] = (gram[pick] - rows[: len(picks), pick] @ rows[: len(picks)]) / norm
        products -= row[:, None] * (products[pick] / norm)
        squares -= row**2
        squares[pick] = 0
        picks.append(pick)
    return picks


def backward_elimination(gram: Array, products: Array, count: int) -> Array:
    """Return which `count` vectors are left after dropping, in turn, the one missed least."""
    factor = orthonormaliser(gram)
    inverse = factor @ factor.T
    coef, kept = inverse @ products, np.ones(len(gram), bool)
    for _ in range(len(gram) - count):
        losses = (coef**2).sum(axis=1) / np.maximum(inverse.diagonal(), 1e-200)
        drop = np.argmin(np.where(kept, losses, np.inf))
        shares = inverse[drop] / inverse[drop, drop]
        coef -= np.outer(shares, coef[drop])
        inverse -= np.outer(shares, inverse[drop])
        kept[drop] = False
    return np.flatnonzero(kept)
