"""Which samples each bank of filters reads, and over which stretch of time it counts."""

import math
from dataclasses import dataclass

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# A bank is 16 filters that read the same 8 samples: a vector of the kernels, and their unrolling.
N_FILTERS, N_TAPS = 16, 8
# Each filter has a column of its own, and one that it shares with the next.
BANK_WIDTH = 2 * N_FILTERS
# Stretches start and stop at multiples of this share of a recording.
N_TICKS = 16
# The share of the banks that count over the whole, a half, a quarter and an eighth.
_LEVEL_SHARES = (0.5, 0.2, 0.15, 0.15)
N_LEVELS = len(_LEVEL_SHARES)
# Time grows with this. Half as many again gain under 0.1 points on validation rows.
_N_BANKS = 256
# Very short signals hold too little to fill that many. The first half a filter counts for nothing.
_BANKS_A_SAMPLE = 6
# Banks grow as the root of the number of channels, up to this factor.
_MAX_GROWTH = 4
# How many channels successive banks read, if there are that many.
_CHANNELS_A_BANK = (1, 8, 2, 8, 4, 8, 8)


def spread_evenly(count: int, start: int = 0) -> Array:
    """Return numbers in [0, 1) of which every run is about evenly spread, and has no period."""
    return np.arange(start + 1, start + count + 1) * (math.sqrt(5) - 1) / 2 % 1


def stretch_label(level: int, start: int) -> str:
    stop = start + (N_TICKS >> level)
    return f"level{level}_t{100 * start / N_TICKS:g}-{100 * stop / N_TICKS:g}"


@record
@dataclass(frozen=True)
class BankLayout:
    """An entry for each bank, from the coarsest level to the finest.

    A bank reads the undecimated Haar transform: the means of ``2**scale`` samples, or the
    differences between neighbouring means.
    """

    levels: Array  # It counts over a stretch of 1 / 2**level of the recording,
    starts: Array  # from this tick on.
    scales: Array
    is_detail: Array  # Whether it reads the differences.
    is_balanced: Array  # Whether its weights on each channel add up to 0, and so ignore an offset.
    dilations: Array  # Samples between its taps on a channel.
    channels: Array  # (banks, taps)
    offsets: Array  # (banks, taps): where each tap's mean begins, from the time counted.

    def __len__(self) -> int:
        return len(self.levels)

    def names(self, channel_labels: list[str]) -> list[str]:
        names = []
        for bank in range(len(self)):
            stretch = stretch_label(self.levels[bank], self.starts[bank])
            channels = "".join(channel_labels[c] for c in sorted(set(self.channels[bank])))
            band = f"{'detail' if self.is_detail[bank] else 'mean'}{1 << self.scales[bank]}"
            prefix = f"{stretch}_{channels}{band}_step{self.dilations[bank]}"
            own = [f"w{bank * N_FILTERS + lane}" for lane in range(N_FILTERS)]
            joint = [f"{a}_{b}" for a, b in zip(own, own[1:] + own[:1], strict=True)]
            names += [f"{prefix}_{filters}" for filters in own + joint]
        return names


def _tap_channels(n_banks: int, n_channels: int) -> tuple[Array, Array]:
    """Return how many channels each bank reads, and the channel of each tap."""
    counts = np.minimum(np.resize(_CHANNELS_A_BANK, n_banks), n_channels)
    if n_channels == 1:
        return counts, np.zeros((n_banks, N_TAPS), np.intp)
    rng, unused, channels = np.random.default_rng(0), np.empty(0, np.intp), []
    for count in counts:
        # Dealt like cards, so that every channel is read about as often.
        if len(unused) < count:
            unused = rng.permutation(n_channels)
        channels.append(np.resize(unused[:count], N_TAPS))
        unused = unused[count:]
    return counts, np.array(channels)


def plan_banks(length: int, n_channels: int) -> BankLayout:
    """Return banks for recordings of about this length."""
    growth = min(math.sqrt(n_channels), _MAX_GROWTH)
    total = min(_N_BANKS * growth, _BANKS_A_SAMPLE * (length * n_channels - N_TAPS / 2))
    counts = [max(round(total * share), 1) for share in _LEVEL_SHARES]
    levels = np.repeat(np.arange(N_LEVELS), counts)
    index = np.arange(len(levels))
    n_read, channels = _tap_channels(len(levels), n_channels)
    n_times = -(-N_TAPS // n_read)

    # In each level, filters range from 8 samples to the whole recording, evenly in octaves.
    ranks = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
    dilations = (max((length - 1) / (N_TAPS - 1), 1) ** ranks).astype(np.intp)
    # Neighbouring banks take every combination of these three choices in turn.
    is_detail, is_smooth, is_balanced = (index & bit > 0 for bit in (1, 2, 4))
    scales = np.where(is_smooth, np.log2(dilations).astype(np.intp), 0)
    times = np.arange(N_TAPS) // n_read[:, None]
    spans = (n_times - 1) * dilations + (1 << scales + is_detail) - 1
    # A few more stretches than their share lie at the ends, which fewer can reach.
    widths = N_TICKS >> levels
    starts = np.rint(spread_evenly(len(levels)) * (N_TICKS - widths / 2) - widths / 4)
    return BankLayout(
        levels=levels,
        starts=starts.clip(0, N_TICKS - widths).astype(np.intp),
        scales=scales,
        is_detail=is_detail,
        is_balanced=is_balanced & (n_times > 1),
        dilations=dilations,
        channels=channels,
        offsets=times * dilations[:, None] - spans[:, None] // 2,
    )
