"""Exact searches for the best cut of points on a line, and of points in a plane.

A set of points is scored from its sums: `masses[0]` holds each point's weight, and the other
rows its weight times each residual. `mode` says what the squared residual sum is divided by.

In the plane, the cut ``u + slope * v >= offset`` is found by branch and bound on boxes of
(slope, offset). Most points lie on one side of every line in a box, and only the others are
passed down. A box is dropped if it could not win even were each of those on its best side.
"""

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array

RAW, NORMALIZED, CENTRED = range(3)
# Relative to the spread of the data, points that are closer to a line count as on it.
MARGIN = 1e-10
# A box with no more undecided points than this is solved outright.
LEAF_SIZE = 6
# Enough halvings to take both sides of a box down to the margin.
MAX_DEPTH = 160
# How many points the compiled search visits before it lets Python see an interrupt.
WORK_BETWEEN_PAUSES = 1 << 26


@kernel
def _ratio(square: float, weight: float, mode: int) -> float:
    if mode == RAW:
        return square
    return square / max(weight * (1 - weight) if mode == CENTRED else weight, 1e-14)


@kernel
def _score(sums: Array, totals: Array, mode: int) -> float:
    """Return the score of a set or of its complement, whichever is higher."""
    inside = outside = 0.0
    for k in range(1, len(sums)):
        inside += sums[k] ** 2
        outside += (totals[k] - sums[k]) ** 2
    return max(_ratio(inside, sums[0], mode), _ratio(outside, 1 - sums[0], mode))


@kernel
def best_cuts(
    heights: Array, order: Array, masses: Array, gap: float, mode: int, cuts: Array
) -> None:
    """For each column of `heights`, write the best cut's score, threshold and side to `cuts`.

    A row of `order` sorts a column. Neighbours within `gap` of each other are never parted.
    """
    totals, sums = np.zeros(len(masses)), np.zeros(len(masses))
    for k in range(len(masses)):
        for point in range(masses.shape[1]):
            totals[k] += masses[k, point]
    for line in range(len(order)):
        low, high = heights[order[line, 0], line], heights[order[line, -1], line]
        # With nothing to cut, the set of all points is still a half-space.
        for k in range(len(sums)):
            sums[k] = 0.0
        best = 0.0 if mode == CENTRED else _score(sums, totals, mode)
        threshold, side = low - (high - low) - abs(low) - 1e-300, 1.0
        for rank in range(order.shape[1] - 1):
            below = above = 0.0
            sums[0] += masses[0, order[line, rank]]
            for k in range(1, len(sums)):
                sums[k] += masses[k, order[line, rank]]
                below += sums[k] ** 2
                above += (totals[k] - sums[k]) ** 2
            below, above = _ratio(below, sums[0], mode), _ratio(above, 1 - sums[0], mode)
            if max(below, above) > best:
                left, right = heights[order[line, rank], line], heights[order[line, rank + 1], line]
                middle = left / 2 + right / 2
                if right - left > gap and left < middle < right:
                    best, threshold = max(below, above), middle
                    side = -1.0 if below > above and mode != CENTRED else 1.0
        cuts[line, 0], cuts[line, 1], cuts[line, 2] = best, threshold, side


@kernel
def _bound(points: Array, start: int, stop: int, box: Array, totals: Array, mode: int) -> float:
    """Add the points above all of the box's lines to its sums, and bound its best score.

    `box` holds the middle and half-width of its slopes and of its offsets, then its sums.
    """
    slope, slope_reach, offset, offset_reach = box[0], box[1], box[2], box[3] + MARGIN
    u, v = points[0, start:stop], points[1, start:stop]
    inside = outside = lightest = heaviest = 0.0
    for k in range(1 if mode == RAW else 0, len(totals)):
        above = gain = loss = 0.0
        mass = points[2 + k, start:stop]
        for i in range(len(u)):
            height = u[i] + slope * v[i] - offset
            reach = abs(v[i]) * slope_reach + offset_reach
            above += mass[i] if height > reach else 0.0
            open_mass = mass[i] if abs(height) <= reach else 0.0
            gain += max(open_mass, 0.0)
            loss += min(open_mass, 0.0)
        box[4 + k] += above
        high, low = box[4 + k] + gain, box[4 + k] + loss
        if k == 0:
            lightest, heaviest = low, high
        else:
            inside += max(high**2, low**2)
            outside += max((totals[k] - high) ** 2, (totals[k] - low) ** 2)
    if mode == CENTRED:
        return max(_ratio(inside, lightest, mode), _ratio(inside, heaviest, mode))
    return max(_ratio(inside, lightest, mode), _ratio(outside, 1 - heaviest, mode))


@kernel
def _sweep(
    points: Array, start: int, stop: int, box: Array, totals: Array, mode: int, best: Array
) -> None:
    """Turn a line about each undecided point, within the box; keep the best (score, slope)."""
    u, v = points[0, start:stop], points[1, start:stop]
    crossings, owners = np.empty(len(u) + 1), np.empty(len(u), np.int64)
    sums = np.empty(len(totals))
    for pivot in range(len(u)):
        low, high = box[0] - box[1], box[0] + box[1]
        if v[pivot] != 0:
            middle, reach = (box[2] - u[pivot]) / v[pivot], (box[3] + MARGIN / 2) / abs(v[pivot])
            low, high = max(low, middle - reach), min(high, middle + reach)
        if low >= high:
            continue
        for k in range(len(sums)):
            sums[k] = box[4 + k]
        count = 0
        for i in range(len(u)):
            du, dv = u[i] - u[pivot], v[i] - v[pivot]
            starts_above = du + low * dv > 0
            if starts_above:
                for k in range(len(sums)):
                    sums[k] += points[2 + k, start + i]
            if starts_above != (du + high * dv > 0):
                crossings[count], owners[count] = -du / dv, i
                count += 1
        crossings[count] = np.inf
        for event in np.argsort(crossings[: count + 1]):
            slope, low = (low + min(crossings[event], high)) / 2, crossings[event]
            score = _score(sums, totals, mode)
            for sign in (1.0, -1.0):
                for k in range(len(sums)):
                    sums[k] += sign * points[2 + k, start + pivot]
                score = max(score, _score(sums, totals, mode))
            if score > best[0]:
                n_on_line = 0
                for i in range(len(u)):
                    n_on_line += abs(u[i] - u[pivot] + slope * (v[i] - v[pivot])) <= MARGIN
                if n_on_line == 1:
                    best[0], best[1] = score, slope
            if event < count:
                sign = 1.0 if v[owners[event]] > v[pivot] else -1.0
                for k in range(len(sums)):
                    sums[k] += sign * points[2 + k, start + owners[event]]


@kernel
def _pass_down(points: Array, start: int, stop: int, box: Array, index: Array) -> int:
    """Copy a box's undecided points to just after its parent's, and return where they end."""
    u, v = points[0, start:stop], points[1, start:stop]
    slope, slope_reach, offset, offset_reach = box[0], box[1], box[2], box[3] + MARGIN
    count = np.uint64(0)
    for i in range(len(u)):
        index[count] = i
        reach = abs(v[i]) * slope_reach + offset_reach
        count += np.uint64(abs(u[i] + slope * v[i] - offset) <= reach)
    for row in range(len(points)):
        source, copy = points[row, start:stop], points[row, stop:]
        for i in range(count):
            copy[i] = source[index[i]]
    return stop + int(np.int64(count))


@kernel
def _branch_and_bound(
    points: Array, totals: Array, mode: int, boxes: Array, spans: Array, depth: int, best: Array
) -> int:
    """Work through a stack of boxes, whose last column is their bound. Return its depth.

    That is 0 when all is done. Otherwise the caller had better lengthen `points` if they are
    nearly full, and call again: pauses also let Python see an interrupt.
    """
    index, work = np.empty(spans[0, 1] + 1, np.uint32), 0
    while depth:
        box, start, stop = boxes[depth - 1], spans[depth - 1, 0], spans[depth - 1, 1]
        if 2 * stop - start > points.shape[1] or work > WORK_BETWEEN_PAUSES:
            break
        depth -= 1
        if box[-1] <= best[0] * (1 + 1e-13) or depth + 2 >= len(boxes):
            continue
        end = _pass_down(points, start, stop, box, index)
        lowest, highest, lever = np.inf, -np.inf, 0.0
        for v in points[1, stop:end]:
            lowest, highest, lever = min(lowest, v), max(highest, v), lever + abs(v)
        count = end - stop
        work += stop - start
        # No split would part a tight cluster.
        if count <= LEAF_SIZE or (highest - lowest) * count**2 < lever:
            _sweep(points, stop, end, box, totals, mode, best)
            work += count**2
        elif max(box[1] * lever / count, box[3]) > MARGIN / 4:
            axis = 0 if box[1] * lever > box[3] * count else 2
            box[axis + 1] /= 2
            twin = boxes[depth + 1]
            for k in range(len(box)):
                twin[k] = box[k]
            box[axis] -= box[axis + 1]
            twin[axis] += box[axis + 1]
            for child in range(depth, depth + 2):
                boxes[child, -1] = _bound(points, stop, end, boxes[child], totals, mode)
                spans[child, 0], spans[child, 1] = stop, end
            if box[-1] > twin[-1]:
                for k in range(len(box)):
                    box[k], twin[k] = twin[k], box[k]
            depth += 2
    return depth


def best_direction(plane: Array, masses: Array, mode: int, to_beat: float) -> Array | None:
    """Return the normal of the best line, if it scores more than `to_beat`.

    `plane` has shape (2, n_points), is roughly standardised, and repeats no point.
    """
    n_points, totals, direction = plane.shape[1], masses.sum(axis=1), None
    if not np.isfinite(np.abs(plane).sum() + totals.sum() + to_beat):
        return None  # No bound would ever drop a box.
    best = np.array([to_beat, 0.0])
    for axes in ([0, 1], [1, 0]):
        points = np.empty((2 + len(masses), 6 * n_points))
        points[:2, :n_points], points[2:, :n_points] = plane[axes], masses
        boxes, spans = np.zeros((MAX_DEPTH, 5 + len(masses))), np.zeros((MAX_DEPTH, 2), np.int64)
        boxes[0, :4] = 0, 1.001, 0, 1.002 * np.abs(plane).sum(axis=0).max()
        boxes[0, -1], spans[0, 1], depth, before = np.inf, n_points, 1, best[0]
        while depth := _branch_and_bound(points, totals, mode, boxes, spans, depth, best):
            if spans[depth - 1, 1] + n_points > points.shape[1]:
                points = np.hstack([points, points])
        if best[0] > before:
            direction = np.array([1, best[1]])[axes]
    return direction
