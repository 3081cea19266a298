"""Measure the evidence that a valley of low density parts two groups of rows.

The rows of both are projected on the line that tells them apart best. One cluster has no valley
on any line, whatever its size, spread and shape. The idea is that of ISO-SPLIT (Magland & Barnett).
"""

import numpy as np
from scipy.spatial.distance import cdist

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array

CHANCE = 1.0  # So much evidence is common where there is no valley.
# Of the mean variance, what is added to a covariance: always, and for each column over each row.
_RIDGE, _RIDGE_A_COLUMN = 0.05, 1.5
# A row pulls the line, and has chosen its group, so it seems further from the other group than a
# new row would. It is moved back by so many times its own pull.
_OPTIMISM = 3.0
_CORE = 2.5  # In standard deviations. Rows further out say nothing of where a peak is.
_PEAK = 0.7  # In standard deviations: half the width of a peak.
_BINS = 96  # Along the line. No peak is taken for narrower than about one.
# The valleys tried: their width, as a share of the way from peak to peak, at how many places to
# either side of the likeliest, and what that many tries cost in evidence.
_VALLEYS = ((0.5, 1.0, 0.0), (0.25, 2.0, 0.3), (0.1, 4.0, 0.6))
_VALLEY_STEP = 0.35  # Of its width.
# The lower peak decides, but the higher one adds a share of its lead, up to a bound.
_LEAD_SHARE, _MAX_LEAD = 0.3, 2.0
# Two parts of a uniform density lie this many times the sum of their standard deviations apart.
_UNIFORM_GAP = 3**0.5
# Fewer rows have no spread to compare a gap with. With more, a valley shows for itself.
_MIN_GAP_ROWS, _MAX_GAP_ROWS = 4, 100
# The smaller group counts as so many rows at most. More would reveal the faint waists that the
# corners of a cube leave.
_AMPLE_ROWS = 500
_FEW_ROWS = 2.0  # Chance clumps are small. Over the root of a group's rows, what they gain.


@kernel
def _add_scatters(
    Y: Array, weights: Array, groups: Array, means: Array, scatters: Array, radii: Array
) -> None:
    offset = np.empty(Y.shape[1])
    for row in range(len(Y)):
        mean, scatter = means[groups[row]], scatters[groups[row]]
        square = 0.0
        for i in range(len(offset)):
            offset[i] = Y[row, i] - mean[i]
            square += offset[i] ** 2
        radii[groups[row]] = max(radii[groups[row]], np.sqrt(square))
        for i in range(len(offset)):
            pull = weights[row] * offset[i]
            for j in range(len(offset)):
                scatter[i, j] += pull * offset[j]


@kernel
def _project(Y: Array, weights: Array, mean: Array, line: Array, out: Array) -> tuple[float, float]:
    """Put the rows' places about their mean in `out`. Return the centre and spread of the core."""
    mass = square = 0.0
    for row in range(len(Y)):
        out[row] = place = _along(Y[row], mean, line)
        mass += weights[row]
        square += weights[row] * place * place
    limit, mass, total, square = _CORE**2 * square / mass, 0.0, 0.0, 0.0
    for row in range(len(Y)):
        weight = weights[row] * (out[row] * out[row] <= limit)
        mass += weight
        total += weight * out[row]
        square += weight * out[row] * out[row]
    return total / mass, np.sqrt(max(square / mass - (total / mass) ** 2, 0.0))


@kernel
def _excess(peak: float, peak_width: int, valley: float, valley_width: int) -> float:
    """Return by how many standard errors one Poisson count is denser than another."""
    density = (peak + valley) / (peak_width + valley_width) + 1e-300
    ratio = peak * np.log(peak / (peak_width * density) + 1e-300)
    ratio += valley * np.log(valley / (valley_width * density) + 1e-300)
    return np.copysign(np.sqrt(max(2 * ratio, 0.0)), peak * valley_width - valley * peak_width)


@kernel
def _deepest_valley(counts: Array, left: float, right: float, likeliest: float) -> float:
    """`counts` is a histogram after a 0. The peaks, around these bins, reach to its ends."""
    below = np.cumsum(counts)
    best, left_end, right_start = -np.inf, int(2 * left) + 1, int(2 * right - _BINS)
    for size in range(len(_VALLEYS) + 1):
        share, reach, cost = _VALLEYS[size - 1] if size else (0.0, 0.0, 0.0)
        width = share * (right - left)
        for step in range(-int(reach), int(reach) + 1):
            start, end = left_end, right_start
            if size:
                middle = likeliest + step * _VALLEY_STEP * width + 0.5
                start = max(int(middle - width / 2), int(left) + 1)
                end = min(int(middle + width / 2), int(right))
            if 0 < start < end < _BINS:
                valley, low, high = (
                    below[end] - below[start],
                    min(start, left_end),
                    max(end, right_start),
                )
                one = _excess(below[low], low, valley, end - start)
                if one + _LEAD_SHARE * _MAX_LEAD - cost <= best:
                    continue
                other = _excess(below[_BINS] - below[high], _BINS - high, valley, end - start)
                lead = _LEAD_SHARE * min(abs(one - other), _MAX_LEAD)
                best = max(best, min(one, other) + lead - cost)
    return best


@kernel
def _count(below: Array, place: float, weight: float) -> None:
    if 0 <= place < _BINS:
        below[int(place) + 1] += weight


@kernel
def _along(row: Array, origin: Array, line: Array) -> float:
    place = 0.0
    for j in range(len(line)):
        place += (row[j] - origin[j]) * line[j]
    return place


@kernel
def _measure(
    Y: Array,
    weights: Array,
    starts: Array,
    means: Array,
    radii: Array,
    pairs: Array,
    adjacent: Array,
    lines: Array,
    gaps: Array,
    units: Array,
    out: Array,
) -> None:
    """Fill in, for each pair, its deepest valley, the gap between its peaks and their spreads."""
    places, counts, toward = np.empty(len(Y)), np.empty(_BINS + 1), np.empty(Y.shape[1])
    for k in range(len(lines)):
        a, b, line = pairs[0, k], pairs[1, k], lines[k]
        own, other = slice(starts[a], starts[a + 1]), slice(starts[b], starts[b + 1])
        left, out[2, k] = _project(Y[own], weights[own], means[a], line, places[own])
        right, out[3, k] = _project(Y[other], weights[other], means[b], line, places[other])
        out[1, k] = gap = gaps[k] + right - left
        if not 0 < gap < np.inf:
            continue
        before = _PEAK * max(out[2, k], gap / _BINS)
        after = _PEAK * max(out[3, k], gap / _BINS)
        scale, shift = _BINS / (before + gap + after), before - left
        peaks = (before * scale, (before + gap) * scale, before * _BINS / (before + after))
        for i in range(_BINS + 1):
            counts[i] = 0
        for row in range(starts[a], starts[a + 1]):
            _count(counts, (places[row] + shift) * scale, weights[row] / units[k])
        for row in range(starts[b], starts[b + 1]):
            _count(counts, (places[row] + shift + gaps[k]) * scale, weights[row] / units[k])
        out[0, k] = _deepest_valley(counts, *peaks)
        if out[0, k] < CHANCE or not adjacent[k]:
            continue
        # Other groups may cut a waist into the two. Add what a mean half way would win of them.
        shift += (gaps[k] - _along(means[b], means[a], line)) / 2
        for c in range(len(means)):
            square = 0.0
            for j in range(len(toward)):
                toward[j] = (means[a, j] + means[b, j]) / 2 - means[c, j]
                square += toward[j] ** 2
            if c != a and c != b and square < 4 * radii[c] ** 2:
                for row in range(starts[c], starts[c + 1]):
                    if _along(Y[row], means[c], toward) > square / 2:
                        place = _along(Y[row], means[a], line) + shift
                        _count(counts, place * scale, weights[row] / units[k])
        out[0, k] = _deepest_valley(counts, *peaks)


def border_evidence(
    Y: Array, weights: Array, copies: float, groups: Array, means: Array, pairs: Array
) -> Array:
    """Return the evidence for a valley between each pair of groups, in standard errors.

    The rows are sorted by group, and come in so many `copies`. `pairs` has two lines.
    """
    (a, b), width = pairs, Y.shape[1]
    masses, squares = np.bincount(groups, weights), copies * np.bincount(groups, weights**2)
    scatters, radii = np.zeros((len(means), width, width)), np.zeros(len(means))
    _add_scatters(Y, weights, groups, means, scatters, radii)
    # Rows of unequal weight tell as much as fewer equal ones, each of the weight in `units`.
    counts = np.maximum(masses**2 / squares, 1)
    units = (squares[a] + squares[b]) / (masses[a] + masses[b])
    units *= np.maximum(counts[pairs].min(axis=0) / _AMPLE_ROWS, 1)
    steps = means[b] - means[a]
    covariances = (scatters[a] + scatters[b]) / (masses[a] + masses[b])[:, None, None]
    variances = np.einsum("kii->k", covariances) / width + 1e-20 * (steps**2).sum(axis=1) + 1e-100
    ridges = variances * (_RIDGE + _RIDGE_A_COLUMN * width / (counts[a] + counts[b]))
    inverses = np.linalg.inv(covariances + ridges[:, None, None] * np.eye(width))
    lines = np.einsum("kij,kj->ki", inverses, steps)
    freedom = np.maximum(np.einsum("kij,kij->k", inverses, covariances) - 1, 0)
    gaps = np.einsum("ki,ki->k", lines, steps) - _OPTIMISM * freedom * (1 / counts[pairs]).sum(0)
    starts, measured = np.searchsorted(groups, np.arange(len(means) + 1)), np.zeros((4, len(a)))
    _measure(
        Y,
        weights,
        starts,
        means,
        radii,
        pairs,
        _adjacent(means, pairs),
        lines,
        gaps,
        units,
        measured,
    )
    apart = _too_far_apart(measured[1], measured[2:], counts[pairs])
    return np.maximum(measured[0], apart) - _FEW_ROWS / np.sqrt(counts[pairs].min(axis=0))


def _adjacent(means: Array, pairs: Array) -> Array:
    """Return which pairs have no third mean in the ball between them (Gabriel & Sokal)."""
    squares = cdist(means, means, "sqeuclidean")
    return (squares[pairs[0]] + squares[pairs[1]]).min(axis=1) >= squares[pairs[0], pairs[1]]


def _too_far_apart(gaps: Array, spreads: Array, counts: Array) -> Array:
    """Return the evidence that pairs lie further apart than two parts of one cluster can.

    It speaks for groups whose rows are too few to show a valley.
    """
    n_rows, squares = counts.sum(axis=0), counts * spreads**2
    # One row has no spread of its own, so each group borrows a row's worth from the pair.
    spreads = np.sqrt((squares + squares.sum(axis=0) / n_rows) / np.maximum(counts - 1, 1))
    ratios = gaps / (_UNIFORM_GAP * spreads.sum(axis=0) + 1e-9 * np.abs(gaps) + 1e-100)
    # The logarithm of that ratio has a variance of about 1 over this.
    precisions = np.minimum(4 / (1 / counts).sum(axis=0), _MAX_GAP_ROWS) * (n_rows > _MIN_GAP_ROWS)
    return np.log(np.maximum(ratios, 1e-9)) * np.sqrt(precisions)
