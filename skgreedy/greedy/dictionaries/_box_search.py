"""Search for boxes on histograms: each split of a best-first tree cuts a box out of another."""

from typing import NamedTuple

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array

# A column has at most so many cuts, taken from at most so many of its values.
MAX_CUTS, MAX_SORTED_ROWS = 254, 1 << 16
# One search joins the bins into about so many, from a random offset. That is faster, and over
# many searches smoother, than looking at every cut each time.
N_COARSE = 32
# A leaf's number must fit in a byte.
MAX_LEAVES = 128
# Several outputs are searched through so many random mixtures of them.
N_MIXTURES = 3
# The columns of a table of splits. Split s moves the rows of leaf PARENT that lie ABOVE the CUT of
# a COLUMN, or else those that do not, to the new leaf s + 1.
PARENT, COLUMN, CUT, ABOVE = range(4)


class Bins(NamedTuple):
    """For each column and row, the number of cuts below the value."""

    codes: Array
    cuts: Array
    n_cuts: Array

    @classmethod
    def of(cls, X: Array) -> Bins:
        ordered = np.sort(X[:: 1 + len(X) // MAX_SORTED_ROWS].T.astype(float, order="C"))
        cuts = np.empty((X.shape[1], min(MAX_CUTS, len(X))))
        bins = cls(np.empty(X.shape[::-1], np.uint8), cuts, np.empty(X.shape[1], np.int64))
        _bin(X.T, ordered, *bins)
        return bins


@kernel
def _bin(columns: Array, ordered: Array, codes: Array, cuts: Array, n_cuts: Array) -> None:
    padded = np.empty(256)
    for j in range(len(columns)):
        values, n_changes, count, last = ordered[j], 0, 0, 0
        for i in range(1, len(values)):
            n_changes += values[i] > values[i - 1]
        for i in range(1, len(values)):
            due = n_changes <= MAX_CUTS or (i - last) * (MAX_CUTS + 1 - count) >= len(values) - last
            if values[i] > values[i - 1] and due and count < MAX_CUTS:
                # Not half way, where a value of a grid would fall to either side by rounding.
                cuts[j, count] = values[i - 1] + 0.4987654321 * (values[i] - values[i - 1])
                count, last = count + 1, i
        n_cuts[j] = count
        for k in range(256):
            padded[k] = cuts[j, k] if k < count else np.inf
        for i in range(columns.shape[1]):
            code = 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                code += step * (padded[code + step - 1] < columns[j, i])
            codes[j, i] = code


@kernel
def _count(coarse: Array, terms: Array, rows: Array, counts: Array, lanes: tuple[int, ...]) -> None:
    """Fill a flat histogram. The length of `lanes`, 2 or 4, is known at compile time."""
    for k in range(len(counts)):
        counts[k] = 0
    width, one = np.uint64(len(lanes)), np.uint64(1)
    for i in rows:
        row = coarse[i]
        a, b, c, d = terms[i, 0], terms[i, 1], terms[i, len(lanes) - 2], terms[i, len(lanes) - 1]
        for j in range(len(row)):
            at = (np.uint64(j * (N_COARSE + 1)) + np.uint64(row[j])) * width
            counts[at] += a
            counts[at + one] += b
            if len(lanes) > 2:
                counts[at + one + one] += c
                counts[at + one + one + one] += d


@kernel
def _best_split(
    counts: Array, sizes: Array, noise: Array, penalty: float, least: float, lanes: tuple[int, ...]
) -> tuple[np.float32, int, int]:
    """Return the gain, column and coarse bin of the best split. `noise` jitters the choice."""
    zero, width = np.float32(0), len(lanes)
    total, mean_b, mean_c, mean_d = zero, zero, zero, zero
    for k in range(0, width * sizes[0], width):
        total += counts[k]
        mean_b += counts[k + 1]
        mean_c += counts[k + width - 2]
        mean_d += counts[k + width - 1]
    best, top, best_column, best_bin = zero, zero, 0, 0
    for j in range(len(sizes) if total >= 2 * least else 0):
        own = counts[j * (N_COARSE + 1) * width :]
        left, b, c, d, gain, cut = zero, zero, zero, zero, zero, 0
        for k in range(sizes[j] - 1):
            at = np.uint64(k * width)
            left += own[at]
            b += own[at + np.uint64(1)]
            square = (b - left * (mean_b / total)) ** 2
            if len(lanes) > 2:
                c += own[at + np.uint64(2)]
                d += own[at + np.uint64(3)]
                square += (c - left * (mean_c / total)) ** 2 + (d - left * (mean_d / total)) ** 2
            square *= (total + penalty + penalty) / ((left + penalty) * (total - left + penalty))
            if (square > gain) & (left >= least) & (total - left >= least):
                gain, cut = square, k
        if gain * noise[j] > top:
            top, best, best_column, best_bin = gain * noise[j], gain, j, cut
    return best, best_column, best_bin


@kernel
def _grow(
    codes: Array,
    n_cuts: Array,
    rows: Array,
    terms: Array,
    columns: Array,
    offsets: Array,
    noise: Array,
    penalty: float,
    least: float,
    min_gain: float,
    splits: Array,
    lanes: tuple[int, ...],
) -> int:
    n_rows, width, n_leaves = len(rows), len(columns), len(splits) + 1
    coarse = np.empty((n_rows, width), np.uint8)
    shifts, sizes = np.empty(width, np.int64), np.empty(width, np.int64)
    for j in range(width):
        column, shift = codes[columns[j]], 0
        while n_cuts[columns[j]] >> shift >= N_COARSE:
            shift += 1
        offset = offsets[j] & ((1 << shift) - 1)
        shifts[j], sizes[j] = shift, ((n_cuts[columns[j]] + offset) >> shift) + 1
        for i in range(n_rows):
            coarse[i, j] = (column[rows[i]] + offset) >> shift
    order, spare = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    for i in range(n_rows):
        order[i] = i
    counts = np.empty((n_leaves, width * (N_COARSE + 1) * len(lanes)), np.float32)
    starts, stops, best_columns, best_bins = np.empty((4, n_leaves), np.int64)
    gains, parent = np.empty(n_leaves, np.float32), 0
    starts[0], stops[0] = 0, n_rows
    for leaf in range(n_leaves - 1):
        _count(coarse, terms, order[starts[leaf] : stops[leaf]], counts[leaf], lanes)
        if leaf:
            whole, part = counts[parent], counts[leaf]
            for k in range(len(whole)):
                whole[k] -= part[k]
        for side in range(2 if leaf else 1):
            node = parent if side else leaf
            gains[node], best_columns[node], best_bins[node] = _best_split(
                counts[node], sizes, noise[2 * leaf + side], penalty, least, lanes
            )
        for node in range(leaf + 1):
            if gains[node] > gains[parent]:
                parent = node
        if not gains[parent] > min_gain:
            return leaf
        j, cut, start, stop = best_columns[parent], best_bins[parent], starts[parent], stops[parent]
        n_below, n_above = np.uint64(start), np.uint64(0)
        for k in range(start, stop):
            i = order[np.uint64(k)]
            order[n_below], spare[n_above] = i, i
            step = np.uint64(coarse[i, np.uint64(j)] > cut)
            n_below, n_above = n_below + np.uint64(1) - step, n_above + step
        middle = np.int64(n_below)
        for k in range(stop - middle):
            order[middle + k] = spare[k]
        # The smaller side is counted, and the other is what is left.
        above = stop - middle <= middle - start
        starts[leaf + 1], stops[leaf + 1] = (middle, stop) if above else (start, middle)
        starts[parent], stops[parent] = (start, middle) if above else (middle, stop)
        splits[leaf, PARENT], splits[leaf, COLUMN], splits[leaf, ABOVE] = parent, columns[j], above
        splits[leaf, CUT] = ((cut + 1) << shifts[j]) - 1 - (offsets[j] & ((1 << shifts[j]) - 1))
    return n_leaves - 1


class TreeSearch(NamedTuple):
    """How a tree is grown. Weights are in units of the curvature."""

    bins: Bins
    # What is added to a box's weight in its gain, and the least weight on each side of a split.
    penalty: float
    least: float
    # Factors on each column's gain, with two rows for each leaf that the tree may have.
    noise: Array

    def splits(
        self, rows: Array, terms: Array, columns: Array, offsets: Array, min_gain: float
    ) -> Array:
        """Grow on `terms`: for each of the rows, its curvature and then 1 or 3 gradients."""
        splits = np.empty((len(self.noise) // 2 - 1, 4), np.int64)
        limits = map(np.float32, (self.penalty, self.least, min_gain))
        data = self.bins.codes, self.bins.n_cuts, rows, terms, columns, offsets, self.noise
        return splits[: _grow(*data, *limits, splits, (0,) * terms.shape[1])]


def search_terms(gradient: Array, curvature: Array, rng: np.random.Generator) -> Array:
    """Return what `TreeSearch.splits` takes, given one curvature a row."""
    n_outputs = gradient.shape[1]
    terms = np.empty((len(gradient), 2 if n_outputs == 1 else 1 + N_MIXTURES), np.float32)
    if n_outputs > 1:
        mixtures = rng.standard_normal((n_outputs, N_MIXTURES), np.float32)
        gradient = gradient @ (mixtures / np.float32(np.sqrt(mixtures.size)))
    terms[:, 0], terms[:, 1:] = curvature, gradient
    return terms
