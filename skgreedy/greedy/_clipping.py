"""Clip the outliers of X, since one of them would set the scale of its whole column."""

import numpy as np

from skgreedy._core.outliers import outlier_bounds, unbounded
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array

# How far outside the bulk of its column a value of X, or of y, is an outlier, in its ranges.
X_REACH, Y_REACH = 1.0, 0.5
# About so many rows show where the bulk lies.
N_BULK_ROWS = 2048
# Values beyond a limit are no longer outliers once they outnumber this count plus this share.
USUAL_COUNT, USUAL_SHARE = 3, 0.02


def clip_limits(samples: Samples, bulk: Array | None = None) -> Array:
    """Return the bounds that some value of X lies beyond, unless y follows it there.

    `bulk` picks a uniform sample of the rows, if they are not one themselves.
    """
    X, y, _ = samples
    rows = slice(0, None, 1 + len(X) // N_BULK_ROWS) if bulk is None else bulk
    limits, (low, high) = outlier_bounds(X[rows], X_REACH), outlier_bounds(y[rows], Y_REACH)
    extreme = ((y < low) | (y > high)).any(axis=1)
    for limit, sign, farthest in zip(limits, (-1, 1), (np.min, np.max), strict=True):
        needed = sign * farthest(X, axis=0) > sign * limit
        needed &= ~(sign * X[extreme] > sign * limit).any(axis=0)
        limit[~needed] = sign * np.inf
    return limits


def without_crowded(limits: Array, X: Array) -> Array:
    """Drop the limits that many of these rows lie beyond."""
    beyond = np.array([limits[0] > X, limits[1] < X]).sum(axis=1)
    return np.where(beyond > USUAL_COUNT + USUAL_SHARE * len(X), unbounded(X.shape[1]), limits)


def clipped(X: Array, limits: Array) -> Array:
    return np.clip(X, *limits) if np.isfinite(limits).any() else X


def unclipped_rows(X: Array, limits: Array) -> Array:
    columns = np.isfinite(limits).any(axis=0)
    return (np.clip(X[:, columns], *limits[:, columns]) == X[:, columns]).all(axis=1)


def clipped_names(names: list[str], limits: Array) -> list[str]:
    """Return the SymPy source of each clipped column, given that of the column."""
    names = names.copy()
    for function, bounds in zip(("Max", "Min"), limits.tolist(), strict=True):
        for column in np.flatnonzero(np.isfinite(bounds)):
            names[column] = f"{function}({names[column]}, {bounds[column]!r})"
    return names
