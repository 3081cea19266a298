"""The compiled loops of SignalFeatures. Importing this module imports numba.

The lanes of a vector are the filters of one bank, so one recording runs as fast as a batch, and
recordings may have any lengths. The banks are visited from fine scales to coarse. They read `haar`,
a flat array with a padded line for the means of each channel, and then one for their differences.
"""

from typing import NamedTuple

import numpy as np

from skgreedy._core.compile import exact_kernel
from skgreedy._core.typing import Array
from skgreedy.wavelets._lanes import clip_to_unit, load, min_with_next, multiply_add, store
from skgreedy.wavelets.signals._layout import BANK_WIDTH, N_FILTERS, N_TAPS, N_TICKS

# Times summed in one go. A longer float32 sum would round away the fractions.
_MAX_RUN = 1 << 12


class BankTables(NamedTuple):
    order: Array  # The banks, by scale.
    scales: Array
    ticks: Array  # (banks, 2): the start and the stop of the stretch.
    lines: Array  # (banks, taps): the line of `haar` that each tap reads.
    offsets: Array  # (banks, taps)
    margin: int  # Padding at each end of a line.


@exact_kernel
def _take_differences(haar: Array, size: int, scale: int) -> None:
    width = 1 << scale
    means, later, differences = haar[: size - width], haar[width:size], haar[size:]
    for t in range(size - width):
        differences[t] = later[t] - means[t]


@exact_kernel
def _begin(haar: Array, values: Array, start: int, length: int, margin: int) -> int:
    """Put a recording in `haar` at scale 0, and return the length of a line."""
    line = length + 2 * margin
    for channel in range(len(values)):
        signal, means = values[channel, start : start + length], haar[channel * line :]
        before, inside, after = means[:margin], means[margin:], means[margin + length :]
        for t in range(margin):
            before[t], after[t] = 0, 0
        for t in range(length):
            inside[t] = signal[t]
    _take_differences(haar, len(values) * line, 0)
    return line


@exact_kernel
def _coarsen(haar: Array, size: int, scale: int, new_scale: int) -> int:
    """Take `haar` to a coarser scale. What spills between lines stays in the unread margin."""
    means, differences = haar[:size], haar[size:]
    while scale < new_scale:
        for t in range(size - (1 << scale)):
            means[t] += np.float32(0.5) * differences[t]
        scale += 1
        _take_differences(haar, size, scale)
    return scale


@exact_kernel
def _stretch(ticks: Array, bank: int, length: int) -> tuple[int, int]:
    start = ticks[bank, 0] * length // N_TICKS
    return start, max(ticks[bank, 1] * length // N_TICKS, start + 1)


@exact_kernel
def gather_taps(
    values: Array,
    lengths: Array,
    tables: BankTables,
    haar: Array,
    bounds: Array,
    moments: Array,
    out: Array,
) -> None:
    """Fill `out`, (banks, taps, draws), with what each bank reads at some `moments` in [0, 1).

    The draws from `bounds[i]` up to `bounds[i + 1]` come from recording i.
    """
    first = 0
    for i in range(len(lengths)):
        line, scale = _begin(haar, values, first, lengths[i], tables.margin), 0
        for bank in tables.order:
            if scale < tables.scales[bank]:
                scale = _coarsen(haar, len(values) * line, scale, tables.scales[bank])
            start, stop = _stretch(tables.ticks, bank, lengths[i])
            for draw in range(bounds[i], bounds[i + 1]):
                t = tables.margin + start + int(moments[bank, draw] * (stop - start))
                for k in range(N_TAPS):
                    at = tables.lines[bank, k] * line + tables.offsets[bank, k] + t
                    out[bank, k, draw] = haar[at]
        first += lengths[i]


@exact_kernel
def _count(haar: Array, at: Array, start: int, stop: int, filters: Array, totals: Array) -> None:
    """Add to `totals` the time from `start` to `stop` that each filter, and each pair, occupies."""
    # Unsigned, so that numba adds no test for negative indices.
    a0, a1, a2, a3, a4, a5, a6, a7 = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
    w0, w1, w2, w3 = load(filters, 0), load(filters, 1), load(filters, 2), load(filters, 3)
    w4, w5, w6, w7 = load(filters, 4), load(filters, 5), load(filters, 6), load(filters, 7)
    bias, slope, joint_slope = load(filters, 8), load(filters, 9), load(filters, 10)
    intercept, joint_intercept = load(filters, 11), load(filters, 12)
    while start < stop:
        count = joint_count = bias * 0.0
        for t in range(np.uint64(start), np.uint64(min(start + _MAX_RUN, stop))):
            # Two sums, so that neither waits for the other.
            even = multiply_add(w2, haar[a2 + t], multiply_add(w0, haar[a0 + t], bias))
            odd = multiply_add(w3, haar[a3 + t], w1 * haar[a1 + t])
            even = multiply_add(w6, haar[a6 + t], multiply_add(w4, haar[a4 + t], even))
            odd = multiply_add(w7, haar[a7 + t], multiply_add(w5, haar[a5 + t], odd))
            own = even + odd
            joint = multiply_add(min_with_next(own), joint_slope, joint_intercept)
            count = count + clip_to_unit(multiply_add(own, slope, intercept))
            joint_count = joint_count + clip_to_unit(joint)
        store(totals, 0, load(totals, 0) + count)
        store(totals, 1, load(totals, 1) + joint_count)
        start += _MAX_RUN


@exact_kernel
def measure_occupancy(
    values: Array,
    lengths: Array,
    tables: BankTables,
    haar: Array,
    filters: Array,
    columns: Array,
    out: Array,
) -> None:
    """Write each bank's occupancies to `out`, from its column on."""
    totals, at = np.zeros((2, N_FILTERS), np.float32), np.empty(N_TAPS, np.uint64)
    flat_totals, first = totals.reshape(-1), 0
    for i in range(len(lengths)):
        line, scale = _begin(haar, values, first, lengths[i], tables.margin), 0
        for bank in tables.order:
            if scale < tables.scales[bank]:
                scale = _coarsen(haar, len(values) * line, scale, tables.scales[bank])
            start, stop = _stretch(tables.ticks, bank, lengths[i])
            for k in range(N_TAPS):
                at[k] = tables.lines[bank, k] * line + tables.offsets[bank, k] + tables.margin
            _count(haar, at, start, stop, filters[bank], totals)
            n_times, column = np.float32(stop - start), np.uint64(columns[bank])
            unit = np.float32(1) / np.sqrt(n_times)
            for j in range(np.uint64(BANK_WIDTH)):
                above, flat_totals[j] = flat_totals[j], 0
                below = max(n_times - above, np.float32(0))
                out[i, column + j] = (np.sqrt(above) - np.sqrt(below)) * unit
        first += lengths[i]


@exact_kernel
def pool_frames(
    frames: Array, lengths: Array, firsts: Array, counts: Array, step: int, out: Array
) -> None:
    """Add to `out`, (signals, parts, paths), the mean of the scattering frames in each part.

    A frame stands for the step around it, and counts as far as that lies in the part.
    """
    row = 0
    for i in range(len(lengths)):
        width = lengths[i] / out.shape[1]
        for frame in range(counts[i]):
            begin = firsts[i] + frame * step - step // 2 + 1
            for part in range(out.shape[1]):
                overlap = min(begin + step, (part + 1) * width) - max(begin, part * width)
                if overlap > 0:
                    for path in range(frames.shape[1]):
                        out[i, part, path] += overlap / width * frames[row, path]
            row += 1
