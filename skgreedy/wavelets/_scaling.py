"""Compress scattering coefficients, and bring their paths to one scale."""

from dataclasses import dataclass

import numpy as np

from skgreedy._compile import kernel
from skgreedy._saving import record
from skgreedy._typing import Array

# The stateless logarithm is linear below this.
_LOG_KNEE = 1e-6
# A spread below this share of the values' own size is not stretched any further.
_MIN_SPREAD = 1e-3


def compress(coefficients: Array, scaling: str | None, n_roots: int) -> None:
    """Compress coefficients of shape (n, paths, places) in place. Path 0 is the signed average."""
    if scaling == "auto":
        envelopes = coefficients[:, 1:]
        np.abs(envelopes, out=envelopes)
        for _ in range(n_roots):
            np.sqrt(envelopes, out=envelopes)
    elif scaling is not None:
        size = np.abs(coefficients)
        size = np.sqrt(size) if scaling == "sqrt" else np.log(size + _LOG_KNEE) - np.log(_LOG_KNEE)
        np.copysign(size, coefficients, out=coefficients)


@kernel
def _add_moments(rows: Array, weights: Array, origin: Array, sums: Array, squares: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(origin)):
            deviation = rows[i, j] - origin[j]
            sums[j] += weights[i] * deviation
            squares[j] += weights[i] * deviation * deviation


@record
@dataclass(frozen=True)
class Moments:
    """The weighted mean and variance of each column. Those of two sets of rows merge with `+`."""

    weight: float
    mean: Array
    variance: Array

    @classmethod
    def of_nothing(cls, width: int) -> "Moments":
        return cls(0.0, np.zeros(width), np.zeros(width))

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "Moments":
        if not weights.all():
            rows, weights = rows[weights > 0], weights[weights > 0]
        if len(rows) == 0:
            return cls.of_nothing(rows.shape[1])
        origin, (shift, squares) = rows[0].astype(np.float64), np.zeros((2, rows.shape[1]))
        _add_moments(rows, weights / weights.sum(), origin, shift, squares)
        return cls(float(weights.sum()), origin + shift, np.maximum(squares - shift**2, 0))

    def __add__(self, other: "Moments") -> "Moments":
        if other.weight == 0:
            return self
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(weight, self.mean + share * gap, variance)


def path_gains(moments: Moments, shape: tuple[int, int, int], n_roots: int) -> Array:
    """Return the factor for each column, of (channels, paths, places), that evens out the paths.

    The places of a path share one factor, so that a quiet corner stays quiet.
    """
    variance = moments.variance.reshape(shape).mean(axis=2)
    size = np.sqrt(variance + (moments.mean**2).reshape(shape).mean(axis=2))
    # The average of a centred signal is all rounding error, which only its envelopes reveal.
    size[:, 0] += size[:, 1:].max(axis=1, initial=0) ** 2**n_roots
    spread = np.maximum(np.sqrt(variance), _MIN_SPREAD * size)
    return np.repeat(1 / np.where(spread > 0, spread, 1), shape[2])
