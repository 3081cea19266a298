"""The fitted features: what they learn from recordings, and the order and scale of the columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skgreedy._core.moments import Moments
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.wavelets.signals._envelopes import Envelopes
from skgreedy.wavelets.signals._joined import ChannelUnits, Joined
from skgreedy.wavelets.signals._layout import BANK_WIDTH, N_LEVELS, plan_banks, spread_evenly
from skgreedy.wavelets.signals._occupancy import Occupancy

# The moments that each bank learns from. More gain nothing on validation rows.
_N_DRAWS = 64
# The recordings that they are drawn from hold about this many values at most, or are only one.
_MAX_DRAWN_VALUES = 1 << 24
# The columns' variances add up to this, which centres RidgeClassifierCV's default penalties.
_TOTAL_VARIANCE = 32.0
# Scattering's share of that. Noisy signals gain from it, and short aligned ones lose from more.
_SCATTERING_SHARE = 0.05
# This share of the typical spread is added to each column's, so that rare values stay in bounds.
_SPREAD_FLOOR = 0.25
# A spread below this share of the values' own size is rounding error.
_MIN_SPREAD = 1e-4


def _draw(recordings: list[Array], weights: Array) -> Array:
    """Return `_N_DRAWS` indices of recordings, each about as often as its weight says."""
    # Sorted by content, so that the order of the rows does not matter.
    lengths = np.array([recording.shape[1] for recording in recordings])
    keys = np.array([recording[0, recording.shape[1] // 2] for recording in recordings], float)
    order = np.lexsort((keys, lengths))
    shares = np.cumsum(weights[order] / weights.max())
    drawn = order[np.searchsorted(shares, spread_evenly(_N_DRAWS) * shares[-1], side="right")]
    n_affordable = np.searchsorted(
        np.cumsum(lengths[drawn]) * len(recordings[0]), _MAX_DRAWN_VALUES
    )
    drawn = np.resize(drawn[: max(n_affordable, 1)], _N_DRAWS)
    return drawn[np.lexsort((keys[drawn], lengths[drawn]))]


@record
@dataclass(frozen=True)
class SignalModel:
    """Columns go by level, from the whole recording to its eighths: occupancy, then scattering."""

    typical_length: int
    units: ChannelUnits
    occupancy: Occupancy
    envelopes: Envelopes

    @classmethod
    def learn(cls, recordings: list[Array], weights: Array) -> SignalModel:
        drawn = _draw(recordings, weights)
        is_new = np.r_[True, drawn[1:] != drawn[:-1]]
        picks = np.cumsum(is_new) - 1
        samples = Joined.of([recordings[index] for index in drawn[is_new]])
        units, length = ChannelUnits.of(samples, picks), int(samples.lengths[picks[_N_DRAWS // 2]])
        samples = units.standardise(samples)
        layout = plan_banks(length, len(samples.values))
        occupancy = Occupancy.learn(layout, samples, np.bincount(picks))
        envelopes = Envelopes.plan(length, len(samples.values), BANK_WIDTH * len(layout))
        return cls(length, units, occupancy, envelopes)

    @cached_property
    def block_widths(self) -> Array:
        """For each level, the number of columns of occupancy and of scattering."""
        n_banks, n_channels = np.bincount(self.occupancy.layout.levels), self.occupancy.n_channels
        scattering = [self.envelopes.width(level, n_channels) for level in range(N_LEVELS)]
        return np.column_stack([BANK_WIDTH * n_banks, scattering])

    @cached_property
    def resolutions(self) -> list[int]:
        return np.cumsum(self.block_widths.sum(axis=1)).tolist()

    @cached_property
    def _is_scattering(self) -> Array:
        return np.repeat(np.tile([False, True], N_LEVELS), self.block_widths.ravel())

    @cached_property
    def _bank_columns(self) -> Array:
        return np.flatnonzero(~self._is_scattering)[::BANK_WIDTH].copy()

    def names(self, channel_labels: list[str]) -> list[str]:
        names = np.empty(self.resolutions[-1], object)
        names[~self._is_scattering] = self.occupancy.layout.names(channel_labels)
        names[self._is_scattering] = [
            name
            for level in range(N_LEVELS)
            for name in self.envelopes.names(level, channel_labels)
        ]
        return names.tolist()

    def features(self, recordings: list[Array]) -> Array:
        """Return the columns before they are centred and scaled."""
        samples = self.units.standardise(Joined.of(recordings))
        out = np.empty((len(recordings), self.resolutions[-1]), np.float32)
        self.occupancy.measure(samples, self._bank_columns, out)
        for stop, level in zip(self.resolutions, self.envelopes.measure(samples), strict=True):
            out[:, stop - level.shape[1] : stop] = level
        return out

    def gains(self, moments: Moments) -> Array:
        """Return the factor for each column that evens them out, and weighs the two kinds."""
        gains = np.ones(len(moments.mean))
        kinds = (
            (~self._is_scattering, 1 - _SCATTERING_SHARE),
            (self._is_scattering, _SCATTERING_SHARE),
        )
        for columns, share in kinds:
            variance, size = moments.variance[columns], np.mean(moments.mean[columns] ** 2)
            if variance.mean() > _MIN_SPREAD**2 * size:
                even = 1 / (np.sqrt(variance) + _SPREAD_FLOOR * np.sqrt(variance.mean()))
                gains[columns] = even * np.sqrt(share * _TOTAL_VARIANCE / (variance @ even**2))
        return gains
