"""Compress scattering coefficients, and bring their paths to one scale."""

import numpy as np

from skgreedy._core.moments import Moments
from skgreedy._core.typing import Array
from skgreedy.wavelets.scattering._geometry import ScatteringGeometry

# The stateless logarithm is linear below this.
_LOG_KNEE = 1e-6
# A spread below this share of the values' own size is not stretched any further.
_MIN_SPREAD = 1e-3


def _n_roots(geometry: ScatteringGeometry) -> int:
    """Return how many square roots "auto" takes. Sound spans more decades than images do."""
    return 2 if len(geometry.positions) == 1 else 1


def compress(coefficients: Array, scaling: str | None, geometry: ScatteringGeometry) -> None:
    """Compress coefficients (n, paths, positions) in place. Path 0 is the signed average."""
    if scaling == "auto" and geometry.n_first > 0:
        # Loudness, or contrast, moves all envelopes at once and would swamp distances. Its fourth
        # root is left in, so that it can still be learned from.
        first = coefficients[:, 1 : 1 + geometry.n_first].reshape(len(coefficients), 1, -1)
        root = np.sqrt(np.sqrt(first.mean(axis=2, keepdims=True)))
        envelopes = coefficients[:, 1:]
        envelopes /= np.where(root > 0, root * root * root, 1)
        for _ in range(_n_roots(geometry)):
            np.sqrt(envelopes, out=envelopes)
    elif scaling == "sqrt":
        np.copysign(np.sqrt(np.abs(coefficients)), coefficients, out=coefficients)
    elif scaling == "log":
        size = np.log(np.abs(coefficients) + _LOG_KNEE) - np.log(coefficients.dtype.type(_LOG_KNEE))
        np.copysign(size, coefficients, out=coefficients)


def path_gains(moments: Moments, geometry: ScatteringGeometry) -> Array:
    """Return the factor for each column, of (channels, paths, positions), that evens out the paths.

    The positions of a path share one factor, so that a quiet corner stays quiet.
    """
    shape = -1, len(geometry.labels), geometry.n_positions
    variance = moments.variance.reshape(shape).mean(axis=2)
    size = np.sqrt(variance + (moments.mean**2).reshape(shape).mean(axis=2))
    if geometry.n_first > 0:
        # The average of a centred signal is all rounding error, as only its loudness reveals.
        first = size[:, 1 : 1 + geometry.n_first] ** 2 ** _n_roots(geometry)
        size[:, 0] += first.mean(axis=1) ** 4
    spread = np.maximum(np.sqrt(variance), _MIN_SPREAD * size)
    return np.repeat(1 / np.where(spread > 0, spread, 1), geometry.n_positions)
