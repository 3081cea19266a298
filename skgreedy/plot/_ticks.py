"""Ticks that read as plain numbers: no powers of ten, and no offset in a corner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import Formatter, Locator, MaxNLocator, NullLocator

from skgreedy._core.typing import Array
from skgreedy.plot._text import PLAIN_TEXT

# Outside this range, a row of zeros is harder to read than an exponent.
_SMALLEST, _LARGEST = 1e-7, 1e15
# Smaller numbers may be years, which take no separator.
_GROUPED_FROM = 10_000
# From here on, a round number is shorter in words.
_WORDS_FROM = 1e7
_WORDS = {1e12: "trillion", 1e9: "billion", 1e6: "million"}
_MOST_TICKS = 9
# matplotlib counts the room along an axis in steps of three ems, which hold so many characters.
_CHARACTERS_A_STEP = 5.2
# The first digits of a logarithmic axis's ticks, from the most crowded choice.
_MULTIPLES = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


def plain_number(value: float, digits: int = 3, grouped: bool = True) -> str:
    """Write a number to some significant digits, but never round its whole part."""
    if value == 0 or not _SMALLEST <= abs(value) < _LARGEST:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - int(np.floor(np.log10(abs(value)))), 0)
    text = f"{value:{',' * grouped}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def tick_texts(ticks: Any) -> list[str]:
    """Write the ticks of one axis, all in the same style."""
    largest = np.abs(ticks).max(initial=0)
    in_words = _WORDS_FROM <= largest < _LARGEST and all(
        float(f"{t:.4g}") == round(t) for t in ticks
    )
    texts = []
    for tick in ticks:
        unit = next((unit for unit in _WORDS if in_words and abs(tick) >= unit), 1)
        number = plain_number(tick / unit, 12, grouped=bool(largest >= _GROUPED_FROM))
        texts.append(f"{number} {_WORDS.get(unit, '')}".strip())
    return texts


def fit_side_by_side(axis: Any, texts: list[str]) -> bool:
    """Return whether evenly spaced labels keep clear of each other."""
    needed = len(texts) * (max(map(len, texts), default=0) + 1)
    return axis.axis_name == "y" or needed <= _CHARACTERS_A_STEP * axis.get_tick_space()


class PlainFormatter(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return plain_number(x, 6)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return list(map(self.fix_minus, tick_texts(values)))


class RoundLocator(Locator):
    """Round numbers, on a linear or a logarithmic axis, and as many as have room for their text."""

    def __init__(self, integer: bool = False) -> None:
        self.integer = integer

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        room = min(max(axis.get_tick_space(), 2), _MOST_TICKS)
        for most in range(room, 1, -1):
            ticks = self._ticks(low, high, most, axis.get_scale() == "log")
            if fit_side_by_side(axis, tick_texts(ticks)):
                break
        return ticks

    def _ticks(self, low: float, high: float, most: int, logarithmic: bool) -> Any:
        if logarithmic and high > 3 * low > 0:
            return log_ticks(low, high, most, self.integer)
        even = MaxNLocator(most, integer=self.integer, steps=[1, 2, 5, 10], min_n_ticks=2)
        ticks = np.asarray(even.tick_values(low, high))
        slack = 1e-9 * (high - low)
        ticks = ticks[(ticks >= low - slack) & (ticks <= high + slack)]
        # Rounding may leave a tick that should be 0 a hair away from it.
        ticks[np.abs(ticks) < slack] = 0
        return ticks[ticks % 1 == 0] if self.integer else ticks


def log_ticks(low: float, high: float, most: int, integer: bool = False) -> Array:
    """Return at most `most` round numbers that a logarithmic axis spreads about evenly."""
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    for multiples in _MULTIPLES[integer:]:
        ticks = np.outer(powers, multiples).ravel()
        ticks = ticks[(ticks >= low) & (ticks <= high) & (ticks >= integer)]
        if len(ticks) <= most:
            return ticks
    return ticks[:: -(-len(ticks) // most)]


def plain_ticks(*axes: Any, integer: bool = False) -> None:
    """Call this after setting the scale, which resets the ticks."""
    for axis in axes:
        axis.set_major_locator(RoundLocator(integer))
        axis.set_major_formatter(PlainFormatter())
        axis.set_minor_locator(NullLocator())


def label_ticks(axis: Any, places: Array, labels: Sequence[Any], most: int = 20) -> None:
    """Label evenly spaced places, at most `most` of them. Text that would collide is turned."""
    step = -(-len(labels) // most)
    texts = list(map(str, labels[::step]))
    axis.set_ticks(places[::step], texts, **PLAIN_TEXT)
    if not fit_side_by_side(axis, texts):
        axis.set_tick_params(labelrotation=90)
