"""Ridge regression with more columns than rows, where one decomposition serves every fold."""

from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar

from skgreedy._core.losses import LogLoss
from skgreedy._core.typing import Array

_PENALTIES = np.logspace(-5, 2, 22)  # Relative to the mean variance in the span of the rows.
_LOG_FACTORS = (-2.0, 6.0)  # Bounds on what turns predicted indicators into logits.
_MAX_ROWS = 8192  # Their products with each other have to be decomposed.


def suits_dual(X: Array) -> bool:
    """With under two rows a column, a fit is cheapest, and best regularised, in their span."""
    return len(X) < min(2 * X.shape[1], _MAX_ROWS)


def fit_dual_ridge(
    Z: Array, y: Array, weights: Array, blocks: list[Array], exchangeable: bool, classes: bool
) -> tuple[Array, Array, float]:
    """Return the coefficients and intercept, each block's outputs without it, and the penalty.

    The penalty is chosen by leaving out one row at a time if rows are `exchangeable`, and otherwise
    one block. For the indicators of `classes` it is shared, and the outputs are calibrated logits.
    Z is spoiled.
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
    inverses = 1 / (variances.clip(0) + typical * _PENALTIES[:, None])
    along = axes.T @ ((y - mean) * root)
    duals = np.tensordot(axes, inverses[:, :, None] * along, (1, 1)).swapaxes(0, 1)

    @cache
    def block_errors(k: int) -> Array:
        systems = ((axes[rows] * inverses[k] @ axes[rows].T, duals[k, rows]) for rows in blocks)
        return np.concatenate([np.linalg.solve(*system) for system in systems])

    judges = held_out = np.concatenate(blocks)
    if exchangeable:
        judges, errors = np.arange(len(Z)), duals / (inverses @ (axes**2).T)[:, :, None]
    else:
        errors = np.array([block_errors(k) for k in range(len(_PENALTIES))])
    outputs = np.arange(y.shape[1])
    best = (errors**2).sum(axis=(1, 2) if classes else 1).argmin(axis=0) + 0 * outputs
    slopes = (Z.T @ duals[best, :, outputs].T.astype(Z.dtype)).astype(float)
    held = np.column_stack([block_errors(k)[:, output] for output, k in enumerate(best.tolist())])
    factor = 1.0
    if classes:
        judged = y[judges] - errors[best[0]] / root[judges]
        factor = _logit_factor(y[judges], judged, weights[judges])
    coef, penalty = np.vstack([slopes, mean - centre @ slopes]), typical * _PENALTIES[best.min()]
    return factor * coef, factor * (y[held_out] - held / root[held_out]), penalty


def _logit_factor(y: Array, predicted: Array, weights: Array) -> float:
    """Return what turns predictions of the classes' indicators into the best logits."""
    loss = LogLoss()
    targets = loss.tempered(y)
    best = minimize_scalar(
        lambda log: loss.total(targets, np.exp(log) * predicted, weights),
        bounds=_LOG_FACTORS,
        options={"xatol": 0.02},
    )
    return float(np.exp(best.x))
