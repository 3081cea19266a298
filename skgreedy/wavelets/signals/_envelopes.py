"""Scattering of each channel, averaged over the whole, halves, quarters and eighths."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.wavelets.scattering._filters import auto_per_octave
from skgreedy.wavelets.scattering._geometry import (
    MAX_AUTO_SCALES,
    ScatteringGeometry,
    geometry_for,
    segment_settings,
)
from skgreedy.wavelets.scattering._scaling import compress
from skgreedy.wavelets.signals._joined import Joined
from skgreedy.wavelets.signals._layout import N_LEVELS, N_TICKS, stretch_label

# A typical recording has from this many frames to twice as many.
_MIN_FRAMES = 8
_N_PARTS = 1 << (N_LEVELS - 1)
# Levels get first-order paths, and then second-order ones, from the coarsest on while the columns
# number at most this share of those of occupancy. The whole recording always gets the first order.
_MAX_SHARE_OF_COLUMNS = 0.25


@record
@dataclass(frozen=True)
class Envelopes:
    """Which scattering coefficients are taken. Nothing here depends on the samples' values."""

    n_scales: int
    per_octave: int
    max_orders: tuple[int, ...]  # For each level.

    @classmethod
    def plan(cls, length: int, n_channels: int, n_other_columns: int) -> Envelopes:
        n_scales = min(max((length // _MIN_FRAMES).bit_length() - 1, 1), MAX_AUTO_SCALES)
        plan = cls(n_scales, auto_per_octave(length), (1,) + (0,) * (N_LEVELS - 1))
        for order, level in product((1, 2), range(N_LEVELS)):
            orders = (*plan.max_orders[:level], order, *plan.max_orders[level + 1 :])
            wider = replace(plan, max_orders=orders)
            n_columns = sum(wider.width(level, n_channels) for level in range(N_LEVELS))
            if n_columns > _MAX_SHARE_OF_COLUMNS * n_other_columns:
                break
            plan = wider
        return plan

    @cached_property
    def _geometries(self) -> list[ScatteringGeometry]:
        wavelets = self.n_scales, self.per_octave
        return [geometry_for(segment_settings(*wavelets, order)) for order in self.max_orders]

    def _paths(self, level: int) -> list[str]:
        """Return the paths of a level. Order 0 is left to occupancy."""
        return self._geometries[level].labels[1:]

    def width(self, level: int, n_channels: int) -> int:
        return n_channels * len(self._paths(level)) << level

    def names(self, level: int, channel_labels: list[str]) -> list[str]:
        return [
            f"{stretch_label(level, start)}_{channel}{path}"
            for channel in channel_labels
            for path in self._paths(level)
            for start in range(0, N_TICKS, N_TICKS >> level)
        ]

    def _part_means(self, samples: Joined) -> Array:
        """Return the coefficients of each part: (channels x recordings, paths, parts)."""
        # Here, because they import numba.
        from skgreedy.wavelets.scattering._segments import scatter_frames
        from skgreedy.wavelets.signals._kernels import pool_frames

        lengths, step = np.tile(samples.lengths, len(samples.values)), 1 << self.n_scales
        counts = -(-lengths // step)
        firsts = (lengths - 1 - (counts - 1) * step) // 2
        settings = self._geometries[0].settings
        frames = scatter_frames(settings, samples.values.ravel(), lengths, firsts, counts)
        means = np.zeros((len(lengths), _N_PARTS, frames.shape[1]))
        pool_frames(frames, lengths, firsts, counts, step, means)
        return np.ascontiguousarray(means.swapaxes(1, 2), np.float32)

    def measure(self, samples: Joined) -> list[Array]:
        """Return the compressed coefficients of each level, from the whole to the eighths."""
        means, levels = self._part_means(samples), []
        shape = len(samples.values), len(samples.lengths)
        for level in reversed(range(N_LEVELS)):
            kept = means[:, : 1 + len(self._paths(level))].copy()
            compress(kept, "auto", self._geometries[level])
            levels.append(np.concatenate(kept[:, 1:].reshape(*shape, self.width(level, 1)), axis=1))
            means = (means[:, :, ::2] + means[:, :, 1::2]) / 2
        return levels[::-1]
