"""Weighted means and variances of columns."""

from dataclasses import dataclass

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# A column whose standard deviation is below this share of its mean varies only in its last bits.
_ROUNDING = 1e-15


@kernel
def _add_moments(X: Array, weights: Array, origin: Array, sums: Array, squares: Array) -> None:
    for i in range(len(X)):
        row, weight = X[i], weights[i]
        if weight > 0:
            for j in range(len(origin)):
                deviation = row[j] - origin[j]
                sums[j] += weight * deviation
                squares[j] += weight * deviation * deviation


@record
@dataclass(frozen=True)
class Moments:
    """The weighted mean and variance of each column. Those of two sets of rows merge with `+`."""

    weight: float
    mean: Array
    variance: Array

    @classmethod
    def of_nothing(cls, n_features: int) -> Moments:
        return cls(0.0, np.zeros(n_features), np.zeros(n_features))

    @classmethod
    def of(cls, X: Array, weights: Array) -> Moments:
        if not weights.any():
            return cls.of_nothing(X.shape[1])
        # Measuring from a row avoids cancellation, and gives a constant column exactly 0.
        origin, (shift, squares) = X[weights.argmax()].astype(float), np.zeros((2, X.shape[1]))
        total = float(weights.sum(dtype=float))
        _add_moments(X, weights.astype(float) / total, origin, shift, squares)
        return cls(total, origin + shift, np.maximum(squares - shift**2, 0))

    def __add__(self, other: Moments) -> Moments:
        if other.weight == 0:
            return self
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(weight, self.mean + share * gap, variance)

    @property
    def std(self) -> Array:
        """The standard deviation, which is 0 for a column that is constant but for rounding."""
        std = np.sqrt(self.variance)
        return np.where(std > _ROUNDING * np.abs(self.mean), std, 0)

    @property
    def scale(self) -> Array:
        """What to divide a column by: `std`, or for a constant column its size, or 1."""
        return np.where(self.std > 0, self.std, np.abs(self.mean) + (self.mean == 0))
