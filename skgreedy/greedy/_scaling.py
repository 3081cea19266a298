"""The means and standard deviations that put columns in standard units."""

from typing import NamedTuple

import numpy as np

from skgreedy._core.moments import Moments
from skgreedy._core.typing import Array

# Beyond these sizes, the sums of squares of float64 overflow or underflow.
LARGEST, SMALLEST = 1e150, 1e-140


def check_magnitude(values: Array, name: str) -> None:
    """Refuse a table whose squares would overflow."""
    if values.dtype == np.float64 and not np.vdot(values, values) < LARGEST**2:
        sizes = np.abs(values).max(axis=0)
        if sizes.max() > LARGEST:
            raise ValueError(
                f"Column {sizes.argmax()} of {name} reaches {sizes.max():.3g}, which is too large "
                "to square. Rescale it, or drop the rows that hold such values."
            )


class Scaling(NamedTuple):
    """``(x - mean) * gain`` is a row in standard units. A constant column has gain 0."""

    mean: Array
    std: Array
    gain: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Scaling":
        moments = Moments.of(X, weights)
        std = moments.std
        tiny = np.flatnonzero(np.abs(moments.mean) + std < SMALLEST)
        if X.dtype == np.float64 and (columns := X[:, tiny]).any():
            std[tiny] = Moments.of(columns * LARGEST, weights).std / LARGEST
            if (columns.any(axis=0) & (np.abs(columns).max(axis=0) < SMALLEST**2)).any():
                raise ValueError(f"A column's values are all below {SMALLEST**2:g}. Rescale it.")
        return cls(moments.mean, std, np.divide(1, std, out=np.zeros_like(std), where=std > 0))
