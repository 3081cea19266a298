"""Lay a column of any type along an axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from skgreedy._core.columns.reading import read_table
from skgreedy._core.columns.values import CATEGORY, DATE, DURATION
from skgreedy._core.typing import Array, Data
from skgreedy.plot._means import as_numbers

_N_DATE_TICKS = 4
# The rows of a category are spread over so much of its strip, lest they hide each other.
_JITTER = 0.7


@dataclass(frozen=True)
class ColumnAxis:
    """Categories lie at 0, 1, ..., and dates and durations at their seconds."""

    kind: int
    # Where each row lies.
    positions: Array
    categories: list[str | None]

    @classmethod
    def of_columns(cls, estimator: Any, X: Data) -> list[ColumnAxis]:
        table, schema = read_table(clone(estimator), X, None)
        table, axes = table if isinstance(table, np.ndarray) else table.toarray(), []
        rng = np.random.default_rng(0)
        for kind, values in zip(schema.kinds.tolist(), table.T.astype(float), strict=True):
            categories = []
            if kind == CATEGORY:
                names = [schema.names.get(code) for code in values.tolist()]
                categories = sorted(set(names), key=lambda name: (name is None, name))
                place = {name: index for index, name in enumerate(categories)}
                values = _JITTER * (rng.random(len(names)) - 0.5) + [place[name] for name in names]
            axes.append(cls(kind, values, categories))
        return axes

    def positions_of(self, column: Array) -> Array:
        """Return where the entries of a column of `prototype_table` lie."""
        if self.kind != CATEGORY:
            return as_numbers(column)
        place = {name: index for index, name in enumerate(self.categories) if name is not None}
        return np.array([place.get(name, np.nan) for name in column], float)

    def values_at(self, positions: Array) -> Array:
        """Return what the column holds at some positions."""
        if self.kind == CATEGORY:
            places = np.rint(positions).astype(int).clip(0, len(self.categories) - 1)
            return np.array(self.categories, object)[places]
        if self.kind in (DATE, DURATION):
            return (
                (1e6 * positions).astype("M8[us]" if self.kind == DATE else "m8[us]").astype(object)
            )
        return positions

    def ticks(self, low: float, high: float) -> dict[float, str]:
        """Return the labels of an axis that does not show plain numbers."""
        if self.kind == DATE:
            places = np.linspace(low, high, 2 * _N_DATE_TICKS + 1)[1::2]
            labels = np.datetime_as_string(places.astype("M8[s]"), "D" if high - low > 1e6 else "s")
            return dict(zip(places.tolist(), labels.tolist(), strict=True))
        return {place: name or "missing" for place, name in enumerate(self.categories)}
