"""Compiled loops of the association rule.

Scores are laid out as (candidates, rows), so that every loop vectorises across rows however few
the candidates are. `index` gives each candidate's prototype; when it is empty, candidate k is
prototype k for every row.
"""

from typing import Any

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array

# The score of a padding candidate. It is finite, so that differences of scores are defined.
ABSENT = -1e30


@kernel
def _exp(x: float) -> np.float32:
    """exp(x) for x <= 0, to float32 precision. Unlike a call to libm, this vectorises."""
    # The floor keeps later products clear of denormal numbers, which are slow.
    power = max(np.float32(x), np.float32(-40)) * np.float32(1.4426950408889634)
    whole = np.floor(power + np.float32(0.5))
    rest = (power - whole) * np.float32(0.6931471805599453)
    series = np.float32(1 / 120) + rest * np.float32(1 / 720)
    series = np.float32(1 / 6) + rest * (np.float32(1 / 24) + rest * series)
    series = np.float32(1) + rest * (np.float32(1) + rest * (np.float32(0.5) + rest * series))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel
def embed_rows(X: Array, first: int, centre: Array, gain: Array, far: float, out: Array) -> None:
    """Write each row's (z, 1). Beyond `far`, z grows only as a logarithm."""
    width = len(centre)
    for row in range(len(X)):
        source, target, n_far = X[row, first:], out[row], 0
        for j in range(width):
            z = (source[j] - centre[j]) * gain[j]
            target[j] = z
            n_far += abs(z) > far
        target[width] = 1
        for j in range(width if n_far else 0):
            height = (source[j] - centre[j]) * gain[j]
            if abs(height) > far:
                target[j] = np.copysign(far, height) * (1 + np.log(min(abs(height), 1e300) / far))


@kernel
def best_of(scores: Array) -> tuple[Array, Array]:
    """Return each row's best candidate and its score."""
    n_candidates, n_rows = scores.shape
    top = np.empty(n_rows, scores.dtype)
    winners = np.empty(n_rows, np.int32)
    for row in range(n_rows):
        top[row], winners[row] = scores[0, row], 0
    for k in range(1, n_candidates):
        line = scores[k]
        for row in range(n_rows):
            score, best, winner = line[row], top[row], winners[row]
            winners[row] = np.int32(k) if score > best else winner
            top[row] = score if score > best else best
    return winners, top


@kernel
def associate(scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Turn scores, in place, into shares of each row's weight, by the softmax.

    Return the best candidates, their scores, and the sums of exp(score - best score).
    """
    n_candidates, n_rows = scores.shape
    winners, top = best_of(scores)
    totals = np.empty(n_rows, scores.dtype)
    factors = np.empty(n_rows, scores.dtype)
    for row in range(n_rows):
        totals[row] = 0
    for k in range(n_candidates):
        line = scores[k]
        for row in range(n_rows):
            share = _exp(line[row] - top[row])
            line[row] = share
            totals[row] += share
    for row in range(n_rows):
        factors[row] = weights[row] / totals[row]
    for k in range(n_candidates):
        line = scores[k]
        for row in range(n_rows):
            line[row] *= factors[row]
    return winners, top, totals


@kernel
def contrast(scores: Array, own: Array, weights: Array) -> Array:
    """Turn scores, in place, into the slope of the log posterior of each row's own class.

    That is the association within the own class minus the association with all. Return one minus
    the posterior. A row with no candidate of its own class has no slope.
    """
    n_candidates, n_rows = scores.shape
    top_own, top_other = np.empty(n_rows, scores.dtype), np.empty(n_rows, scores.dtype)
    sum_own, sum_other = np.empty(n_rows, scores.dtype), np.empty(n_rows, scores.dtype)
    misses = np.empty(n_rows, scores.dtype)
    absent, zero = np.float32(ABSENT), np.float32(0)
    for row in range(n_rows):
        top_own[row], top_other[row], sum_own[row], sum_other[row] = absent, absent, zero, zero
    for k in range(n_candidates):
        line, mine = scores[k], own[k]
        for row in range(n_rows):
            score = line[row]
            top_own[row] = max(top_own[row], score if mine[row] else absent)
            top_other[row] = max(top_other[row], absent if mine[row] else score)
    for k in range(n_candidates):
        line, mine = scores[k], own[k]
        for row in range(n_rows):
            first, second = top_own[row], top_other[row]
            share = _exp(line[row] - (first if mine[row] else second))
            line[row] = share
            sum_own[row] += share if mine[row] else zero
            sum_other[row] += zero if mine[row] else share
    for row in range(n_rows):
        top = max(top_own[row], top_other[row])
        right = sum_own[row] * _exp(top_own[row] - top)
        wrong = sum_other[row] * _exp(top_other[row] - top)
        misses[row] = wrong / (right + wrong)
        found = top_own[row] > absent / 2
        pull = weights[row] * misses[row] if found and misses[row] > 1e-9 else zero
        sum_own[row] = pull / max(sum_own[row], 1)
        sum_other[row] = -pull / max(sum_other[row], 1)
    for k in range(n_candidates):
        line, mine = scores[k], own[k]
        for row in range(n_rows):
            first, second = sum_own[row], sum_other[row]
            line[row] *= first if mine[row] else second
    return misses


@kernel
def pool_by_label(shares: Array, index: Array, labels: Array, add: bool, out: Array) -> None:
    """Add each candidate's share to its label's line of `out`, or keep the largest there."""
    n_candidates, n_rows = shares.shape
    for k in range(n_candidates):
        line = shares[k]
        if index.size:
            for row in range(n_rows):
                label = labels[index[k, row]]
                out[label, row] = (
                    out[label, row] + line[row] if add else max(out[label, row], line[row])
                )
        else:
            target = out[labels[k]]
            for row in range(n_rows):
                target[row] = target[row] + line[row] if add else max(target[row], line[row])


@kernel
def add_rows(shares: Array, index: Array, Z: Array, floor: float, out: Array) -> None:
    """out[prototype] += share * row, skipping the many shares that are all but zero."""
    n_candidates, n_rows = shares.shape
    for k in range(n_candidates):
        for row in range(n_rows):
            share = shares[k, row]
            if abs(share) > floor:
                source, target = Z[row], out[index[k, row] if index.size else k]
                for j in range(len(source)):
                    target[j] += share * source[j]


@kernel
def push_axes(
    Z: Array, weights: Array, winners: Array, points: Array, probes: Array, out: Array
) -> None:
    """Add each cell's scatter matrix times its probe to `out`, whose last column sums weights."""
    width = points.shape[1]
    for row in range(len(Z)):
        k = winners[row]
        source, point, probe, target = Z[row], points[k], probes[k], out[k]
        along = np.float32(0)
        for j in range(width):
            along += (source[j] - point[j]) * probe[j]
        along *= weights[row]
        for j in range(width):
            target[j] += along * (source[j] - point[j])
        target[width] += weights[row]


@kernel
def adam_step(
    slope: Array, first: Array, second: Array, rate: float, forget: float, floor: float
) -> None:
    """Update Adam's two moments, and overwrite `slope` with the step to take."""
    rate32, forget32, floor32 = np.float32(rate), np.float32(forget), np.float32(floor)
    # Without the tiny term, the moments of an idle prototype decay into slow denormal numbers.
    for i in range(len(slope)):
        value = slope[i] + np.float32(1e-15)
        first[i] += np.float32(0.1) * (value - first[i])
        second[i] += forget32 * (value * value - second[i])
        slope[i] = rate32 * first[i] / (np.sqrt(second[i]) + floor32)


@kernel
def _add_products(sums: Any, factor: float, values: Any) -> Any:
    first, second, third, fourth = values
    return (
        sums[0] + factor * first,
        sums[1] + factor * second,
        sums[2] + factor * third,
        sums[3] + factor * fourth,
    )


@kernel
def score_children(
    Z: Array,
    lines: Array,
    starts: Array,
    beam: Array,
    slots: Array,
    order: Array,
    scores: Array,
    index: Array,
) -> None:
    """Score each row against the children of the parents in its beam.

    `order` visits the beam parent by parent, so that the children stay in the fastest cache.
    Four rows meet four children at a time, to share the loads; spare lanes repeat the last one.
    """
    n_rows, width = Z.shape
    parents, places, begin, zero = beam.ravel(), slots.ravel(), 0, Z.dtype.type(0)
    while begin < len(order):
        parent, end = parents[order[begin]], begin
        while end < min(begin + 3, len(order) - 1) and parents[order[end + 1]] == parent:
            end += 1
        z0, z1 = Z[order[begin] % n_rows], Z[order[min(begin + 1, end)] % n_rows]
        z2, z3 = Z[order[min(begin + 2, end)] % n_rows], Z[order[end] % n_rows]
        first, last = 0, -1
        if 0 <= parent < len(starts) - 1:
            first, last = starts[parent], starts[parent + 1] - 1
        for k in range(first, last + 1, 4):
            line0, line1 = lines[k], lines[min(k + 1, last)]
            line2, line3 = lines[min(k + 2, last)], lines[min(k + 3, last)]
            sums0 = sums1 = sums2 = sums3 = (zero, zero, zero, zero)
            for j in range(width):
                values = (line0[j], line1[j], line2[j], line3[j])
                sums0 = _add_products(sums0, z0[j], values)
                sums1 = _add_products(sums1, z1[j], values)
                sums2 = _add_products(sums2, z2[j], values)
                sums3 = _add_products(sums3, z3[j], values)
            for i in range(end + 1 - begin):
                pair, sums = order[begin + i], (sums0, sums1, sums2, sums3)[i]
                slot, row = places[pair] + k - first, pair % n_rows
                for lane in range(min(4, last + 1 - k)):
                    scores[slot + lane, row], index[slot + lane, row] = sums[lane], k + lane
        begin = end + 1


@kernel
def take_best(scores: Array, index: Array, kinds: Array, penalty: float, out: Array) -> None:
    """Fill `out` with each row's best prototypes, best first, then -1. This spoils `scores`.

    If candidates have `kinds`, each pick costs the others of its kind a `penalty`.
    """
    picked, cost = np.empty(scores.shape[1], np.int32), np.float32(penalty)
    for rank in range(len(out)):
        winners, top = best_of(scores)
        for row in range(len(winners)):
            k = winners[row]
            scores[k, row] = ABSENT
            prototype = index[k, row] if index.size else k
            # The first place is always filled, even if the scores are NaN.
            out[rank, row] = prototype if top[row] > ABSENT / 2 or rank == 0 else -1
            picked[row] = kinds[k, row] if kinds.size else 0
        for k in range(len(kinds)):
            line, kind = scores[k], kinds[k]
            for row in range(len(line)):
                line[row] -= cost * (kind[row] == picked[row])


@kernel
def move_with_class(points: Array, labels: Array, shifts: Array, keep: float, steps: Array) -> None:
    """Turn `steps` into the new points: keep * point + step + the shift of its class."""
    keep32 = np.float32(keep)
    for k in range(len(points)):
        point, shift, step = points[k], shifts[labels[k]], steps[k]
        for j in range(len(point)):
            step[j] += keep32 * point[j] + shift[j]


@kernel
def squared_gaps(Z: Array, points: Array, cells: Array, out: Array) -> None:
    for row in range(len(Z)):
        z, point, total = Z[row], points[cells[row]], Z.dtype.type(0)
        for j in range(len(point)):
            total += (z[j] - point[j]) * (z[j] - point[j])
        out[row] = total
