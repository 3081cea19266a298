"""Bounds beyond which a cell counts as wild. One such cell would set its whole column's scale."""

import numpy as np

from skgreedy._core.typing import Array


def unbounded(width: int) -> Array:
    return np.full((2, width), [[-np.inf], [np.inf]])


def outlier_bounds(sample: Array, reach: float) -> Array:
    """Return each column's lower and upper fence, `reach` spans outside the bulk of its values."""
    if len(sample) < 50:
        return unbounded(sample.shape[1])
    ranked, few = np.sort(sample, axis=0), 1 + len(sample) // 500
    low, high = ranked[few].astype(float), ranked[-1 - few].astype(float)
    # A column that is nearly constant has no span to go by.
    margin = np.where(high > low, reach * (high - low), np.inf)
    return np.array([low - margin, high + margin])
