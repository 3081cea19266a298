"""Learn the features of numeric columns: a fill for gaps, codes for "missing", and limits."""

from typing import Any

import numpy as np

from skgreedy._core.columns import outliers
from skgreedy._core.columns.encoder import MATCH, MISSING, VALUE, new_features
from skgreedy._core.columns.needs import Needs
from skgreedy._core.typing import Array

# What is known of a column's usual values: the lowest and highest (NaN while there are none), how
# many differ, how many rows were not at the median, and the latest outlier at each end.
RANGE = np.dtype(
    [
        ("low", float),
        ("high", float),
        ("n_distinct", "f4"),
        ("n_varied", "f4"),
        ("outliers", float, 2),
    ]
)
_UNKNOWN = np.array((np.nan, np.nan, 0, 0, (-np.inf, np.inf)), RANGE)
# Rows from which medians are taken and columns screened.
_SAMPLE_ROWS = 1024
# Past so many different values, their number tells no more about a column.
_MANY_VALUES = 128
# Among so many columns, hundreds look odd by chance, and none matters much alone. Only those are
# inspected that stand out of the whole table, by so many typical ranges.
_MANY_COLUMNS, _STANDS_OUT = 2048, 5


class NumericFitter:
    """Extends copies of an encoder's `features` and of the columns' `ranges`, by one table."""

    def __init__(self, features: Array, ranges: Array, needs: Needs) -> None:
        self.features, self.ranges, self.needs = features.copy(), ranges.copy(), needs
        self.n_before, self.is_first = len(features), not len(features)
        self.can_add = needs.can_widen or self.is_first

    def _add(self, role: int, columns: Array | list[int], **fields: Array | float) -> None:
        if len(columns) and self.can_add:
            self.features = np.concatenate([self.features, new_features(role, columns, **fields)])

    def _latest(self, role: int) -> Array:
        """Return each column's last feature of a role, or -1."""
        latest, chosen = (
            np.full(len(self.ranges), -1),
            np.flatnonzero(self.features["role"] == role),
        )
        latest[self.features["column"][chosen]] = chosen
        return latest

    @np.errstate(over="ignore", invalid="ignore")
    def fit(self, table: Array, numeric: Array, deviations: Array) -> None:
        """Learn the `numeric` columns. `deviations` is as in `outliers.inspect`."""
        if n_new := table.shape[1] - len(self.ranges):
            self.ranges = np.append(self.ranges, np.full(n_new, _UNKNOWN))
        low, high = table.min(axis=0).astype(float), table.max(axis=0).astype(float)
        if (gaps := np.isnan(low) & numeric).any():
            low[gaps], high[gaps] = (f.reduce(table[:, gaps]) for f in (np.fmin, np.fmax))
        known = self.ranges
        within = (known["low"] <= low) & (high <= known["high"])
        unsettled = ~within | ((known["n_varied"] < outliers.MIN_ROWS) & (low < high))
        if len(columns := np.flatnonzero(unsettled & numeric & (low <= high))):
            for column in self._screen(table, columns, low[columns], high[columns]):
                self._inspect(column, table[:, column].astype(float), deviations)
            if self.needs.supervised:
                self._move_limits()
        if gaps.any() and self.needs.supervised and self.needs.indicators:
            unmarked = gaps & (self._latest(VALUE) >= 0) & (self._latest(MISSING) < 0)
            self._add(MISSING, np.flatnonzero(unmarked))

    def _screen(self, table: Array, columns: Array, low: Array, high: Array) -> list[int]:
        """Take in the columns that look ordinary, and return the others."""
        known = self.ranges[columns]
        some = table[:: 1 + len(table) // _SAMPLE_ROWS].T[columns]
        ordered = np.sort(np.column_stack([some, low, high]), axis=1)
        medians = ordered[np.arange(len(columns)), (~np.isnan(ordered)).sum(axis=1) // 2]
        n_varied = (np.abs(some - medians[:, None]) > 0).sum(axis=1)
        # One value alone may have been a code, so a column is new until it has varied.
        new = ~(known["low"] < known["high"])
        lowest, highest = np.fmin(known["low"], low), np.fmax(known["high"], high)
        if self.is_first:
            self._add(VALUE, columns, fill=medians)
        elif (unseen := self._latest(VALUE)[columns] < 0).any():
            spans = np.where(known["n_varied"] + n_varied < outliers.MIN_ROWS, 0, highest - lowest)
            self._add_late(columns[unseen], medians[unseen], spans[unseen])
        ordered = np.column_stack([lowest, np.fmin(ordered, high[:, None]), highest])
        n_distinct = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
        suspect = np.zeros(len(columns), bool)
        if self.needs.reach is not None:
            excess = np.maximum(known["low"] - low, high - known["high"])
            gap = outliers.widest_gap(known["n_distinct"], known["n_varied"])
            suspect = excess > np.minimum(gap, self.needs.reach) * (known["high"] - known["low"])
            if len(columns) > max(_MANY_COLUMNS, len(table)):
                margin = _STANDS_OUT * np.median(high - low)
                odd = (low < np.median(low) - margin) | (high > np.median(high) + margin)
                suspect, new = suspect & odd, new & odd
            suspect[new] = outliers.screen(
                ordered[new], n_distinct[new], n_varied[new], self.needs.reach
            )
        known["n_distinct"] = np.where(
            suspect, known["n_distinct"], np.maximum(known["n_distinct"], n_distinct)
        )
        known["n_varied"] += n_varied
        known["low"][~suspect], known["high"][~suspect] = lowest[~suspect], highest[~suspect]
        self.ranges[columns] = known
        return columns[suspect].tolist()

    def _add_late(self, columns: Array, medians: Array, spans: Array) -> None:
        """Add columns that had no value so far, by features that were 0 until now.

        A column's values wait until their span is known, which is 0 before.
        """
        if self.needs.mixtures:
            varied = spans > 0
            self._add(VALUE, columns[varied], **self._late_scale(medians[varied], spans[varied]))
            if self.needs.supervised:
                self._add(MISSING, columns[self._latest(MISSING)[columns] < 0], origin=1, gain=-1)

    def _late_scale(self, medians: Any, spans: Any) -> dict[str, Any]:
        """Bring a late column to a spread of about 1, as the model has done with the others."""
        return {
            "fill": medians,
            "origin": medians,
            "gain": 4 / spans if self.needs.supervised else 1,
        }

    def _inspect(self, column: int, values: Array, deviations: Array) -> None:
        """Find a column's codes and outliers."""
        known, k = self.ranges[column], self._latest(VALUE)[column]
        own, rows = self.features[self.features["column"] == column], ~np.isnan(values)
        for code in own[own["role"] == MATCH]:
            rows &= (values < code["low"]) | (values > code["high"])
        values, deviations, constant = values[rows], deviations[rows], known["low"]
        if k < 0 or not len(values):
            return
        earlier = np.empty(0)
        if known["low"] < known["high"]:
            count = int(np.clip(known["n_distinct"], 2, _MANY_VALUES))
            earlier = np.linspace(known["low"], known["high"], count)
        elif known["low"] == known["high"]:
            values, deviations = np.append(values, [constant] * 2), np.append(deviations, [0, 0])
        suspects = known["outliers"][np.isin(known["outliers"], values)]
        found = outliers.inspect(values, deviations, self.needs.reach or 0, earlier, suspects)
        if found.codes and not len(earlier):
            median = np.median(values[~np.isin(values, found.codes)])
            if constant in found.codes and self.can_add and self.needs.mixtures:
                # The model knows the code as this feature's constant, so the values need another.
                self.features["low"][k] = self.features["high"][k] = constant
                self.features["fill"][k] = constant
                self._add(VALUE, [column])
                k = self._latest(VALUE)[column]
            self.features["fill"][k] = median
            if k >= self.n_before > 0:
                for name, value in self._late_scale(median, found.high - found.low).items():
                    self.features[name][k] = value
        known["low"], known["high"], known["n_distinct"] = found.low, found.high, found.n_distinct
        for end, name in enumerate(("low", "high")):
            if np.isfinite(found.limits[end]):
                self.features[name][k], known["outliers"][end] = (
                    found.limits[end],
                    found.outliers[end],
                )
        others = np.array([found.low, found.high])
        for code in found.codes:
            if self.needs.indicators and self.can_add:
                # The same code may come as a float32 and as a float64.
                slack = min(1e-6 * abs(code), 0.01 * np.abs(others - code).min())
                self._add(MATCH, [column], low=code - slack, high=code + slack, link=k)
            elif code < found.low:
                self.features["low"][k] = found.low
            else:
                self.features["high"][k] = found.high

    def _move_limits(self) -> None:
        """Lift the limits that a column's range has outgrown, and hold rounding noise constant."""
        latest = self._latest(VALUE)
        known, k = self.ranges[latest >= 0], latest[latest >= 0]
        lower, upper, fills = (self.features[name][k] for name in ("low", "high", "fill"))
        lower[known["low"] < lower], upper[known["high"] > upper] = -np.inf, np.inf
        held = self.features["low"][k] == self.features["high"][k]
        lower[held], upper[held] = -np.inf, np.inf
        if self.needs.levels_off:
            spans = np.where(known["n_varied"] < outliers.MIN_ROWS, 0, known["high"] - known["low"])
            margins = np.where(spans > 0, spans * self.needs.reach, np.inf)
            for end, (limit, edge, sign) in enumerate([(lower, "low", -1), (upper, "high", 1)]):
                free = np.isinf(limit) | np.isinf(known["outliers"][:, end]) & (
                    limit != known[edge]
                )
                limit[free] = (known[edge] + sign * margins)[free]
        noise = outliers.is_rounding_noise(known["low"], known["high"])
        self.features["low"][k] = np.where(noise, fills, lower)
        self.features["high"][k] = np.where(noise, fills, upper)
