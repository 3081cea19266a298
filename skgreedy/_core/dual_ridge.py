"""Ridge regression with more columns than rows, where one decomposition serves every fold."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from skgreedy._core.losses import LogLoss
from skgreedy._core.typing import Array

_PENALTIES = np.logspace(-5, 2, 22)  # Relative to the mean variance in the span of the rows.
_LOG_FACTORS = (-2.0, 6.0)  # Bounds on what turns predicted indicators into logits.


class DualRidge(NamedTuple):
    # One column an output, ending with the intercept.
    coef: Array
    # What each row is predicted to be by a fit without it.
    held: Array


def fit_dual_ridge(
    Z: Array, y: Array, weights: Array, blocks: list[Array], shared: bool
) -> DualRidge:
    """Choose each output's penalty, or a `shared` one, by leaving out one row at a time.

    The rows of each of the `blocks` are left out together, and then they alone judge. Z is spoiled.
    """
    weights = weights / weights.mean()
    root, share = np.sqrt(weights)[:, None], weights / weights.sum()
    centre, mean = share.astype(Z.dtype) @ Z, share @ y
    Z -= centre
    Z *= root.astype(Z.dtype)
    gram = (Z @ Z.T).astype(float)
    typical = np.trace(gram) / len(Z) or 1.0
    # The intercept has no penalty: it acts as a column that outweighs all others.
    variances, axes = np.linalg.eigh(gram + 1e6 * typical * (root @ root.T))
    inverses = 1 / (variances.clip(0)[:, None] + typical * _PENALTIES)
    along = axes.T @ ((y - mean) * root)
    duals = (axes @ (inverses[:, :, None] * along[:, None]).reshape(len(Z), -1)).reshape(
        len(Z), len(_PENALTIES), -1
    )
    errors = duals / (axes**2 @ inverses)[:, :, None]
    for rows in blocks:
        for k, inverse in enumerate(inverses.T):
            errors[rows, k] = np.linalg.solve(axes[rows] * inverse @ axes[rows].T, duals[rows, k])
    squares = (errors[np.concatenate(blocks)] if blocks else errors) ** 2
    best = squares.sum(axis=(0, 2) if shared else 0).argmin(axis=0)
    chosen = slice(None), best, np.arange(y.shape[1])
    slopes = (Z.T @ duals[chosen].astype(Z.dtype)).astype(float)
    return DualRidge(np.vstack([slopes, mean - centre @ slopes]), y - errors[chosen] / root)


def as_logits(ridge: DualRidge, y: Array, weights: Array, judges: Array) -> DualRidge:
    """Scale a fit of the classes' indicators to the least log loss on the held-out `judges`."""
    loss, held, weights = LogLoss(), ridge.held[judges], weights[judges]
    targets = loss.tempered(y[judges])
    best = minimize_scalar(
        lambda log: loss.total(targets, np.exp(log) * held, weights),
        bounds=_LOG_FACTORS,
        options={"xatol": 0.02},
    )
    return DualRidge(*(np.exp(best.x) * part for part in ridge))
