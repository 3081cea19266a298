"""Occupancy: the share of a stretch of time in which a filter's response exceeds a threshold.

MiniRocket (Dempster, Schmidt & Webb) pools fixed filters this way over a whole signal. Here the
filters are whitened, so that they see a signal's faint directions as well as its loud ones.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.wavelets.signals._joined import Joined
from skgreedy.wavelets.signals._layout import (
    N_FILTERS,
    N_TAPS,
    N_TICKS,
    BankLayout,
    spread_evenly,
)

# Whitening stops at this share of the mean variance, below which it would mostly raise noise.
_WHITENING_FLOOR = 1e-4
# A draw this many times the size of a loud one is a glitch, which would decide the whitening alone.
_WILD_FACTOR, _LOUD_QUANTILE = 8, 0.85
# Well above float32's relative rounding error in a filter's response.
_ROUNDING = 4e-6
# Far below any variation in standard units.
_TINY = 1e-10
# A threshold is a ramp from this far below its quantile to this far above. A step would round
# the occupancy of a short stretch to a few values.
_RAMP = 1 / 32


def _tables(layout: BankLayout, n_channels: int) -> Any:
    from skgreedy.wavelets.signals._kernels import BankTables  # Here, because it imports numba.

    return BankTables(
        order=np.argsort(layout.scales, kind="stable"),
        scales=np.array(layout.scales),
        ticks=np.column_stack([layout.starts, layout.starts + (N_TICKS >> layout.levels)]),
        lines=np.array(layout.channels + n_channels * layout.is_detail[:, None]),
        offsets=np.array(layout.offsets),
        margin=int((np.abs(layout.offsets).max(axis=1) + (2 << layout.scales)).max()),
    )


def _workspace(samples: Joined, margin: int) -> Array:
    return np.zeros(2 * len(samples.values) * (samples.lengths.max() + 2 * margin), np.float32)


@lru_cache(maxsize=4)
def _fixed_draws(n_banks: int, n_draws: int) -> tuple[Array, Array, Array]:
    """Return the filters' directions, the moments to learn from, and the ranks of the ramps."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((n_banks, N_TAPS, N_FILTERS))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    even = spread_evenly(2 * n_banks * N_FILTERS).reshape(2, n_banks, N_FILTERS, 1)
    # Denser in the tails, where rare events show.
    quantiles = np.sin(even * np.pi / 2) ** 2
    ranks = (np.array([quantiles - _RAMP, quantiles + _RAMP]) * n_draws).astype(np.intp)
    return directions, rng.random((n_banks, n_draws)), ranks.clip(0, n_draws - 1)


def _tame(taps: Array) -> Array:
    """Shrink each bank's wild draws in place, and return the size of its median draw."""
    sizes = np.abs(taps).max(axis=1)
    ordered, n_draws = np.sort(sizes), taps.shape[2]
    limits = _WILD_FACTOR * ordered[:, int(_LOUD_QUANTILE * n_draws), None]
    # Where nearly all draws are 0, the rest are the signal.
    is_wild = (sizes > limits) & (limits > 0)
    taps *= np.divide(limits, sizes, out=np.ones_like(sizes), where=is_wild)[:, None]
    return ordered[:, n_draws // 2]


def _whitened(directions: Array, taps: Array, layout: BankLayout) -> Array:
    """Return weights, (banks, taps, filters), whose responses to centred `taps` have variance 1."""
    same = layout.channels[:, :, None] == layout.channels[:, None, :]
    balance = np.eye(N_TAPS) - layout.is_balanced[:, None, None] * same / same.sum(2)[:, :, None]
    covariance = taps @ taps.swapaxes(1, 2) / taps.shape[2]
    rounding = _ROUNDING**2 * np.einsum("bii->b", covariance) + _TINY**2
    covariance = balance @ covariance @ balance
    floor = _WHITENING_FLOOR * np.einsum("bii->b", covariance) / N_TAPS + rounding
    root = np.linalg.cholesky(covariance + floor[:, None, None] * np.eye(N_TAPS))
    return balance @ np.linalg.inv(root).swapaxes(1, 2) @ directions


def _ramps(responses: Array, ranks: Array, rounding: Array) -> Array:
    """Return the slopes and intercepts of lines that rise from 0 to 1 across each threshold."""
    responses.sort()
    low, high = (np.take_along_axis(responses, end, axis=3)[..., 0] for end in ranks)
    # Flat or quantised signals repeat a response exactly, and rounding must not decide its side.
    slopes = 1 / np.maximum(high - low, rounding)
    return np.concatenate([slopes, -(low + rounding) * slopes]).swapaxes(0, 1)


@record
@dataclass(frozen=True)
class Occupancy:
    layout: BankLayout
    n_channels: int
    # (banks, 13, filters): the weights of the 8 taps and the bias; the slopes of the ramps for a
    # filter's own response, and for the lesser of that and the next one's; their intercepts.
    filters: Array

    @classmethod
    def learn(cls, layout: BankLayout, samples: Joined, n_draws: Array) -> Occupancy:
        """Fit the filters to `n_draws[i]` moments of each recording."""
        from skgreedy.wavelets.signals._kernels import gather_taps

        tables, bounds = _tables(layout, len(samples.values)), np.r_[0, np.cumsum(n_draws)]
        directions, moments, ranks = _fixed_draws(len(layout), int(bounds[-1]))
        taps = np.empty((len(layout), N_TAPS, bounds[-1]))
        gather_taps(*samples, tables, _workspace(samples, tables.margin), bounds, moments, taps)
        sizes = _tame(taps)
        centres = taps.mean(axis=2, keepdims=True)
        sizes += np.abs(centres).max(axis=(1, 2))
        taps -= centres
        weights = _whitened(directions, taps, layout)
        bias = -(centres * weights).sum(axis=1, keepdims=True)
        rounding = _ROUNDING * np.abs(weights).sum(axis=1).max(axis=1) * (sizes + _TINY)

        own, joint = responses = np.empty((2, len(layout), N_FILTERS, bounds[-1]), np.float32)
        np.matmul(weights.swapaxes(1, 2).astype(np.float32), taps.astype(np.float32), out=own)
        np.minimum(own, np.roll(own, -1, axis=1), out=joint)
        ramps = _ramps(responses, ranks, rounding[:, None])
        filters = np.concatenate([weights, bias, ramps], axis=1, dtype=np.float32)
        return cls(layout, len(samples.values), filters)

    @cached_property
    def _kernel_input(self) -> tuple[Any, Array]:
        """Copies, so that a model mapped from a file needs no kernel of its own."""
        return _tables(self.layout, self.n_channels), np.array(self.filters, order="C")

    def measure(self, samples: Joined, columns: Array, out: Array) -> None:
        """Write ``sqrt(p) - sqrt(1 - p)`` for each occupancy p, from each bank's column on.

        The roots give a share near 0 or 1 about the same variance as one near a half.
        """
        from skgreedy.wavelets.signals._kernels import measure_occupancy

        tables, filters = self._kernel_input
        haar = _workspace(samples, tables.margin)
        measure_occupancy(*samples, tables, haar, filters, columns, out)
