"""What a parameter may be, with errors that name the cause and the cure."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

# Each job may be a thread, of which a system grants some thousands.
_MAX_JOBS = 4096


@dataclass(frozen=True)
class Constraint:
    """What a parameter may be. Constraints combine with `|`."""

    wording: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.wording} or {other.wording}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.wording}, but it is {value!r}.")


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: float = math.inf) -> Constraint:
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Constraint(
        f"an integer {bounds}", lambda v: _is_number(v, Integral) and low <= v <= high
    )


def real(low: float, high: float = math.inf, brackets: str = "[)") -> Constraint:
    """A number in an interval, whose ends are closed or open as `brackets` shows."""

    def accepts(value: Any) -> bool:
        return _is_number(value, Real) and (
            low < value < high
            or (value == low and brackets[0] == "[")
            or (value == high and brackets[1] == "]")
        )

    return Constraint(f"a number in {brackets[0]}{low}, {high}{brackets[1]}", accepts)


def one_of(*options: str) -> Constraint:
    return Constraint(
        " or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options
    )


def instance_of(kind: type) -> Constraint:
    return Constraint(f"a {kind.__name__}", lambda value: isinstance(value, kind))


AUTO = one_of("auto")
NONE = Constraint("None", lambda value: value is None)
FLAG = Constraint("True or False", lambda value: isinstance(value, bool | np.bool_))
SPLITTER = Constraint(
    "a splitter or a list of (train, test) indices",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or hasattr(v, "__iter__")),
)
# Parameters that mean the same in every class.
COMMON_CONSTRAINTS = {
    "cv": NONE | integer(2) | SPLITTER,
    "categorical_features": NONE
    | one_of("from_dtype")
    | Constraint(
        "a list of column positions or names, or a mask",
        lambda v: not isinstance(v, str) and hasattr(v, "__len__"),
    ),
    "n_jobs": NONE
    | Constraint(
        f"an integer other than 0, up to {_MAX_JOBS} (-1 uses every core)",
        lambda v: _is_number(v, Integral) and 0 != v <= _MAX_JOBS,
    ),
    "random_state": NONE | integer(0, 2**32 - 1) | instance_of(np.random.RandomState),
    "verbose": FLAG | integer(0),
    "warm_start": FLAG,
}


def _plain(value: Any) -> Any:
    """Return a copy that compares by value, and that later changes to `value` cannot reach."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, slice | str | Real):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "__name__"):  # A function or a class.
        return value.__name__
    # Such as a dictionary of atoms, a divergence or a wavelet.
    names = [name for name in getattr(value, "__dict__", ()) if "_" not in (name[0], name[-1])]
    settings = {name: _plain(getattr(value, name)) for name in names}
    return type(value).__name__, getattr(value, "name", None), settings


def snapshot(parameters: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Return some of an estimator's parameters, to be compared with their later values."""
    return {name: _plain(parameters[name]) for name in names if name in parameters}
