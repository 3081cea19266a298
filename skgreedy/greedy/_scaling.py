"""The means and standard deviations that put columns in standard units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skgreedy._core.moments import Moments
from skgreedy._core.typing import Array

# Beyond these sizes, the sums of squares of float64 overflow or underflow.
LARGEST, SMALLEST = 1e150, 1e-140
_SCREENED_ROWS = 64


def may_overflow(values: Array) -> bool:
    return values.dtype == np.float64 and not np.vdot(values, values) < LARGEST**2


def check_magnitude(values: Array, label: Callable[[int], str]) -> None:
    """Refuse a table that could not be standardised. `label` names one of its columns."""
    if values.dtype != np.float64:
        return
    some = np.abs(values[:: 1 + len(values) // _SCREENED_ROWS]).max(axis=0, initial=0)
    columns = np.flatnonzero((some < SMALLEST**2) | may_overflow(values))
    sizes = np.abs(values[:, columns]).max(axis=0, initial=0)
    for k in np.flatnonzero((sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST**2))):
        raise ValueError(
            f"The size of {label(columns[k])} reaches {sizes[k]:.3g}, but must lie between "
            f"{SMALLEST**2:g} and {LARGEST:g}. Rescale it, or drop the rows that are out of range."
        )


class Scaling(NamedTuple):
    """``(x - mean) * gain`` is a row in standard units. A constant column has gain 0."""

    mean: Array
    std: Array
    gain: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> Scaling:
        moments = Moments.of(X, weights)
        std = moments.std
        tiny = np.flatnonzero(np.abs(moments.mean) + std < SMALLEST)
        if X.dtype == np.float64 and (columns := X[:, tiny]).any():
            std[tiny] = Moments.of(columns * LARGEST, weights).std / LARGEST
        varied = std > np.finfo(float).tiny
        return cls(moments.mean, std, np.divide(1, std, out=np.zeros_like(std), where=varied))
