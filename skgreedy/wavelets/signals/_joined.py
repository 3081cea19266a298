"""Recordings as the kernels take them: end to end, with no gaps, and in standard units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# Standardised samples are clipped here, so that no filter of them overflows float32.
_LARGEST = 1e18


class Joined(NamedTuple):
    values: Array  # (channels, the samples of every recording)
    lengths: Array

    @classmethod
    def of(cls, recordings: list[Array]) -> Joined:
        """Join recordings in float64, bridging gaps. A channel with no sample at all stays NaN."""
        lengths = np.array([recording.shape[1] for recording in recordings])
        values = np.empty((len(recordings[0]), lengths.sum()))
        samples = cls(np.concatenate(recordings, axis=1, out=values, casting="unsafe"), lengths)
        is_missing, starts = np.isnan(values), samples.starts
        if is_missing.any():
            for channel, index in np.argwhere(np.logical_or.reduceat(is_missing, starts, axis=1)):
                _bridge_gaps(values[channel, starts[index] : starts[index] + lengths[index]])
        return samples

    @property
    def starts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    def means(self, values: Array) -> Array:
        """Return the mean of `values`, laid out like the samples, over each recording."""
        return np.add.reduceat(values, self.starts, axis=1) / self.lengths


def _bridge_gaps(signal: Array) -> None:
    """Draw a straight line across each gap, and hold the nearest sample at either end."""
    is_missing = np.isnan(signal)
    # Only the samples that border on a gap are needed.
    changes = np.flatnonzero(is_missing[1:] != is_missing[:-1])
    if len(borders := changes + is_missing[changes]):
        signal[is_missing] = np.interp(np.flatnonzero(is_missing), borders, signal[borders])


def _median(values: Array, is_valid: Array, default: float) -> Array:
    """Return the lower median of the valid entries in each row."""
    counts = is_valid.sum(axis=1)
    ordered = np.sort(np.where(is_valid, values, np.inf), axis=1)
    return np.where(counts > 0, ordered[np.arange(len(values)), (counts - 1) // 2], default)


@record
@dataclass(frozen=True)
class ChannelUnits:
    """The level and the spread of each channel in a typical training recording."""

    origins: Array
    units: Array

    @classmethod
    def of(cls, samples: Joined, picks: Array) -> ChannelUnits:
        """Learn from the recordings that `picks` lists, each as often as it is listed."""
        # A recording whose sums overflow is left out, as is a missing channel.
        with np.errstate(over="ignore", invalid="ignore"):
            means = samples.means(samples.values)[:, picks]
            origins = _median(means, np.isfinite(means), 0.0)
            deviations = samples.values - origins[:, None]
            spreads = samples.means(np.abs(deviations, out=deviations))[:, picks]
        return cls(origins, _median(spreads, np.isfinite(spreads) & (spreads > 0), 1.0))

    def standardise(self, samples: Joined) -> Joined:
        """Return float32 samples, in which a missing channel is 0. It overwrites `samples`."""
        values = samples.values
        with np.errstate(over="ignore"):
            values -= self.origins[:, None]
            values /= self.units[:, None]
        values = values.clip(-_LARGEST, _LARGEST, out=values).astype(np.float32)
        values[np.isnan(values)] = 0
        return Joined(values, samples.lengths)
