"""Tell a numeric column's values from its codes for "missing", and from its outliers."""

from typing import NamedTuple

import numpy as np

from skgreedy._core.typing import Array

# A value is detached if it lies further from the rest than so many times their range. Few values
# may be spaced by decades, as doses are, so the factor falls as they grow in number.
_WIDEST_GAP, _NARROWEST_GAP, _GAP_TIMES_VALUES = 12.0, 0.5, 60.0
# More repeated values than this, on one side, are a population of their own and not codes.
_MAX_CODES = 4
# A code matters if it adds about as much to the variance as the other values have, which is so
# many times the square of their range.
_SPOILING = 1 / 32
# The rows, besides those of the commonest value, that it takes to know a column's range.
MIN_ROWS = 10
# Until a column has those, as with a pixel that is seldom lit, only a huge gap means anything.
_GAP_IN_QUIET_COLUMN = 1000.0
# The share of rows at each end that the range leaves out, and the most that may be outliers.
_TAIL, _MAX_OUTLIERS = 0.002, 0.02
# A target follows a far value if it lies so many standard deviations out, or so many for each
# decade of the value's distance.
_EXTREME_TARGET, _TARGET_A_DECADE = 2.5, 1.5


class Findings(NamedTuple):
    codes: list[float]
    # The range of the values that are taken as they are, and how many different ones there are.
    low: float
    high: float
    n_distinct: int
    # The limits to clip to, and the outlier that lies nearest to each. Infinite if there is none.
    limits: tuple[float, float]
    outliers: tuple[float, float]


def is_rounding_noise(low: Array, high: Array) -> Array:
    """Return which ranges span only the last bits of a float64, or of a float32."""
    span, size = high - low, np.maximum(-low, high)
    single = (low.astype(np.float32) == low) & (high.astype(np.float32) == high) & (span < 0.5)
    tolerance = np.where(single, 8 * np.finfo(np.float32).eps, 32 * np.finfo(float).eps)
    return (span > 0) & (span <= tolerance * size)


def widest_gap(n_distinct: Array, n_varied: Array | float = MIN_ROWS) -> Array:
    """Return how many times their range a value may lie from so many others, and belong to them."""
    gaps = np.clip(_GAP_TIMES_VALUES / np.maximum(n_distinct, 1), _NARROWEST_GAP, _WIDEST_GAP)
    return np.where(np.asarray(n_varied) < MIN_ROWS, _GAP_IN_QUIET_COLUMN, gaps)


def screen(ordered: Array, n_distinct: Array, n_varied: Array, reach: float) -> Array:
    """Return which columns to `inspect`, given a sorted sample of each that has its extremes."""
    # Halved, so that no difference overflows.
    ordered, trim = ordered / 2, min(3 + int(_TAIL * ordered.shape[1]), ordered.shape[1] // 2)
    span, bulk = ordered[:, -1] - ordered[:, 0], ordered[:, -1 - trim] - ordered[:, trim]
    gaps = np.partition(np.diff(ordered, axis=1), -2, axis=1)
    first, second = gaps[:, -1], gaps[:, -2]
    # There may be a code at each end.
    rest = np.where(
        (n_distinct > 3) & (second > span - first - second), span - first - second, span - first
    )
    detached = first > widest_gap(n_distinct, n_varied) * rest / 2
    return (n_distinct > 2) & (detached | ((bulk > 0) & (span / (1 + reach) > bulk)))


def _attached(distinct: Array, first: int, last: int) -> tuple[int, int]:
    """Grow a run of sorted values outwards, on each side as far as the first wide gap."""

    def grow(values: Array, start: int, stop: int) -> int:
        factors = widest_gap(np.arange(stop - start + 1, len(values) - start))
        allowed = factors * (values[stop:-1] - values[start])
        return stop + int(np.append(np.diff(values[stop:]) > allowed, True).argmax())

    end = len(distinct) - 1
    return end - grow(-distinct[::-1], end - last, end - first), grow(distinct, first, last)


def _usual_run(
    distinct: Array, counts: Array, first: int, last: int, few: float
) -> tuple[int, int]:
    """Grow a run of sorted values until only a few codes and single values lie on each side."""

    def is_population(side: Array) -> bool:
        return bool((side > 1).sum() > _MAX_CODES or (side == 1).sum() > few)

    while True:
        first, last = _attached(distinct, first, last)
        below, above = is_population(counts[:first]), is_population(counts[last + 1 :])
        if not (below or above):
            return first, last
        first, last = first - below, last + above


def _core(distinct: Array) -> tuple[int, int]:
    """Return the narrowest run of half the values, or of a few values the closest pair."""
    size = len(distinct) // 2 if len(distinct) > 4 * _MAX_CODES else 1
    spans = distinct[size:] - distinct[:-size]
    # Of two like runs, the one nearer 0 is the data: codes are large numbers.
    close = np.flatnonzero(spans <= 1.001 * spans.min())
    first = int(close[np.abs(distinct[close]).argmin()])
    return first, first + size


def inspect(
    values: Array, deviations: Array, reach: float, known: Array, suspects: Array
) -> Findings:
    """Examine one column's finite values.

    `deviations` says how many standard deviations each row's target lies from its mean. In a
    stream, `known` is spread over the range of the earlier values, and `suspects` are earlier
    outliers, which are codes if they come again.
    """
    distinct, counts = np.unique(np.concatenate([values, known, suspects]), return_counts=True)
    usual, codes = np.ones(len(distinct), bool), []
    if len(distinct) > 2:
        first, last = distinct.searchsorted(known[[0, -1]]) if len(known) else _core(distinct)
        first, last = _usual_run(distinct, counts, first, last, 3 + _MAX_OUTLIERS * len(values))
        rest = counts[first : last + 1]
        if len(known) or rest.sum() - rest.max() >= MIN_ROWS:
            low, high = distinct[first], distinct[last]
            distances = np.maximum(low - distinct, distinct - high) / (high - low)
            spoiling = (distances > 1) & (counts * distances**2 > _SPOILING * len(values))
            usual[:first] = usual[last + 1 :] = False
            codes = distinct[spoiling & (counts > 1)].tolist()
    rows = ~np.isin(values, codes)
    values, deviations = values[rows], deviations[rows]
    bulk = np.sort(values[usual[distinct.searchsorted(values)]])
    trim = 3 + int(_MAX_OUTLIERS * len(values)) if len(known) else 1 + int(_TAIL * len(bulk))
    bulk = np.append(bulk[trim:-trim], known)
    limits, outliers = [-np.inf, np.inf], [-np.inf, np.inf]
    if (len(known) or len(bulk) >= 2 * MIN_ROWS) and (span := np.ptp(bulk)) > 0:
        for end, sign in enumerate((-1, 1)):
            edge = (sign * bulk).max()
            far = sign * values > edge + reach * span
            heights = sign * values[far]
            needed = _TARGET_A_DECADE * np.log10(heights / span - edge / span)
            followed = heights[deviations[far] > np.maximum(needed, _EXTREME_TARGET)]
            # An outlier is pulled in to where it cannot set the scale.
            limit = np.append(followed, sign * values[~far]).max(initial=edge + span)
            if (beyond := heights[heights > limit]).size:
                limits[end], outliers[end] = sign * limit, sign * beyond.min()
    kept = np.unique(np.append(values[(limits[0] <= values) & (values <= limits[1])], known))
    return Findings(
        codes, kept[0], kept[-1], len(kept), (limits[0], limits[1]), (outliers[0], outliers[1])
    )
