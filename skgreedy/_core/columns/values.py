"""Read one column of any type as floats."""

import datetime as dt
import re
from collections import Counter
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np

from skgreedy._core.typing import Array

# What a column holds. One that has had only gaps is EMPTY, and takes the kind of its first values.
EMPTY, NUMBER, CATEGORY, DATE, DURATION = range(5)
_KIND_NAMES = ["gaps", "numbers", "categories", "dates", "durations"]

# A text column is meant as numbers, or as dates, if this share of its rows look like them.
_NEARLY_ALL = 0.8
# So few different whole numbers lose nothing as categories.
_FEW_INTEGERS = 16
_REMEMBERED_CODES = 4096  # Small batches name the same categories again and again.
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_DECIMAL = re.compile(
    r"\s*[-+]?[$€£]?(\d{1,3}(,\d{3})+(\.\d+)?|\d*\.\d+|\d+,\d\d?)([eE].\d+)? ?[%€]?\s*"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?", re.ASCII)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DURATIONS = (dt.timedelta, np.timedelta64, dt.time)
_SYNONYMS = {"True": "1", "False": "0"}


def is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas.NA cannot tell.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _kind_of(value: Any, label: str) -> int:
    if isinstance(value, str | bytes):
        return CATEGORY
    if isinstance(value, _DURATIONS):
        return DURATION
    if isinstance(value, Real | Decimal | np.bool_):
        return NUMBER
    if isinstance(value, dt.date | np.datetime64):
        return DATE
    raise TypeError(
        f"Column {label} holds {value!r}, a {type(value).__name__}. Each value of this argument "
        "must be a string, a number, a date or a duration: convert the column, or drop it."
    )


def _distinct(values: Array, label: str) -> tuple[list[Any], Array]:
    """Return the different values, with None for a gap, and each row's position among them."""
    if values.dtype.kind in "biufmM":
        distinct, inverse = np.unique(values, return_inverse=True)
        items = list(distinct) if values.dtype.kind in "mMf" else distinct.tolist()
    else:
        rows = values.tolist()
        try:
            position = {value: index for index, value in enumerate(dict.fromkeys(rows))}
        except TypeError:
            for value in rows:
                if value.__hash__ is None:
                    _kind_of(value, label)
            raise
        items, inverse = list(position), np.fromiter(map(position.get, rows), np.intp, len(rows))
    return [item if type(item) is str or not is_missing(item) else None for item in items], inverse


def _seconds(value: Any) -> float:
    """Return a duration, or the time since 1970 in UTC, in seconds."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_array_seconds(np.array([value]))[0])
    if isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value)
    elif isinstance(value, dt.date) and not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - _EPOCH
    return value / dt.timedelta(seconds=1)


def _array_seconds(values: Array) -> Array:
    # Through one unit, so that every unit rounds alike.
    microseconds = values.astype(f"{values.dtype.kind}8[us]").view("m8[us]")
    return microseconds / np.timedelta64(1, "s")


def _date_in(text: str) -> dt.datetime | None:
    try:
        return dt.datetime.fromisoformat(text) if _DATE.fullmatch(text) else None
    except ValueError:  # Such as "0000-00-00".
        return None


def category_name(value: Any) -> str:
    """Return the text that stands for a category, whatever its type: 7, 7.0 and "7" are one."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating | Decimal) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, np.datetime64 | dt.date):
        return str(np.datetime_as_string(np.datetime64(round(_seconds(value) * 1e6), "us"), "auto"))
    return f"{_seconds(value)} s" if isinstance(value, _DURATIONS) else str(value)


def canonical_name(name: str) -> str:
    """Return one text for all ways to write a date, or a truth value."""
    date = _date_in(name)
    return category_name(date) if date else _SYNONYMS.get(name, name)


def spellings(name: str) -> list[str]:
    """Return the usual ways to write a category."""
    canonical = canonical_name(name)
    return [name, canonical, *(word for word, same in _SYNONYMS.items() if same == canonical)]


@lru_cache(_REMEMBERED_CODES)
def category_code(name: str) -> float:
    """Return a hash that a float64 holds exactly. It needs no table, so a stream can be cut."""
    text = canonical_name(name).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=6).digest())


def _kind_of_text(items: list[Any], counts: Array, label: str) -> int:
    """Return what a column with text in it is meant to hold."""
    step = 1 + len(items) // 512
    some = Counter({str(v): n for v, n in zip(items[::step], counts[::step], strict=True) if v})
    if sum(some[text] for text in some if _DATE.fullmatch(text)) >= _NEARLY_ALL * some.total():
        return DATE if some else CATEGORY
    decimals = {text for text in some if _DECIMAL.fullmatch(text)}
    numbers = decimals | {text for text in some if _NUMBER.fullmatch(text)}
    if sum(some[text] for text in numbers) < _NEARLY_ALL * some.total():
        return CATEGORY
    odd = next((v for v in items if isinstance(v, str) and not _NUMBER.fullmatch(v)), None)
    if not decimals:
        # Whole numbers are codes, unless one odd value seems to be all that made them text.
        widths = set(map(len, numbers))
        postal = (len(widths) == 1 and min(widths) > 4) or any(re.match("0.", t) for t in numbers)
        if odd is None or postal or len(numbers) <= _FEW_INTEGERS:
            return CATEGORY
    if odd is not None:
        raise ValueError(
            f"Column {label} is text, but nearly all numbers, and it holds {odd!r}. Convert it to "
            "numbers, as pandas.to_numeric(column, errors='coerce') does. If it holds "
            "categories, give it a categorical dtype or list it in categorical_features."
        )
    return NUMBER


def _converted(value: Any, kind: int, label: str) -> float:
    if value is None:
        return np.nan
    if isinstance(value, str) and kind == DATE and (date := _date_in(value)):
        return _seconds(date)
    if isinstance(value, str) and kind == NUMBER and _NUMBER.fullmatch(value):
        return float(value)
    if _kind_of(value, label) != kind:
        raise ValueError(
            f"Column {label} holds {value!r} among {_KIND_NAMES[kind]}. Convert the column to "
            "one type, with NaN or None for what is missing."
        )
    return float(value) if kind == NUMBER else _seconds(value)


def read_column(values: Array, kind: int, label: str, names: dict[float, str]) -> tuple[Array, int]:
    """Return a column as floats, and its kind. The names of its categories go into `names`."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {label} is complex.")
    if values.ndim > 1:
        raise TypeError(f"Column {label} holds several values a row. Give each a column.")
    own = {"M": DATE, "m": DURATION}.get(values.dtype.kind, NUMBER)
    if values.dtype.kind in "biufmM" and kind in (own, EMPTY):
        floats = values if own == NUMBER else _array_seconds(values)
        return floats, kind if kind != EMPTY or np.isnan(floats).all() else own
    items, inverse = _distinct(values, label)
    if kind == EMPTY and (examples := {type(item): item for item in items if item is not None}):
        kinds = [_kind_of(item, label) for item in examples.values()]
        kind = _kind_of_text(items, np.bincount(inverse), label) if CATEGORY in kinds else kinds[0]
    if kind != CATEGORY:
        return np.array([_converted(item, kind, label) for item in items])[inverse], kind
    texts = [v if type(v) is str else "" if v is None else category_name(v) for v in items]
    codes = [category_code(text) if text else np.nan for text in texts]
    names.update((code, text) for code, text in zip(codes, texts, strict=True) if text)
    return np.array(codes, float)[inverse], kind


def check_categories(codes: Array, names: dict[float, str], label: str) -> None:
    """Refuse a column that only its first few values made look like categories."""
    distinct, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    if (kind := _kind_of_text([names[c] for c in distinct.tolist()], counts, label)) != CATEGORY:
        raise ValueError(
            f"Column {label} is text that began like categories, but holds {_KIND_NAMES[kind]}. "
            "Convert it to those, or list it in categorical_features, and start again from a clone."
        )
