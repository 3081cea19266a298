"""Checks on parameters and data, with errors that name the cause and the cure."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from skgreedy._typing import Array, Data, Seed

FLOATS = (np.float64, np.float32)


@dataclass(frozen=True)
class Rule:
    """What a parameter may be. Rules combine with `|`."""

    wording: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wording} or {other.wording}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.wording}, but it is {value!r}.")


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: float = math.inf) -> Rule:
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Rule(f"an integer {bounds}", lambda v: _is_number(v, Integral) and low <= v <= high)


def real(low: float, high: float = math.inf, brackets: str = "[)") -> Rule:
    """A number in an interval, whose ends are closed or open as `brackets` shows."""

    def accepts(value: Any) -> bool:
        return _is_number(value, Real) and (
            low < value < high
            or (value == low and brackets[0] == "[")
            or (value == high and brackets[1] == "]")
        )

    return Rule(f"a number in {brackets[0]}{low}, {high}{brackets[1]}", accepts)


def one_of(*options: str) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


def instance_of(kind: type) -> Rule:
    return Rule(f"a {kind.__name__}", lambda value: isinstance(value, kind))


AUTO = one_of("auto")
NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
SPLITTER = Rule(
    "a splitter or a list of (train, test) indices",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or hasattr(v, "__iter__")),
)
# Parameters that mean the same in every class.
COMMON_RULES = {
    "cv": NONE | integer(2) | SPLITTER,
    "n_jobs": NONE | Rule("an integer other than 0", lambda v: _is_number(v, Integral) and v != 0),
    "random_state": NONE | integer(0, 2**32 - 1) | instance_of(np.random.RandomState),
    "verbose": FLAG | integer(0),
    "warm_start": FLAG,
}


def draw_seed(random_state: Seed) -> int:
    """Return a seed for `numpy.random.default_rng`. Models store this, not a generator."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def _is_clean_table(estimator: Any, X: Data) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in FLOATS
        and X.shape[1] == estimator.n_features_in_
        and 0 < X.size <= 1 << 22
        and X.flags.c_contiguous
        and not hasattr(estimator, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )


def check_table(estimator: Any, X: Data, *, reset: bool) -> Array:
    """Return X as a finite, C-ordered float32 or float64 table. It may be the user's own array."""
    # For a few rows, scikit-learn's checks cost many times what the model does.
    if not reset and _is_clean_table(estimator, X):
        return X
    return validate_data(estimator, X, reset=reset, dtype=FLOATS, order="C")


def check_weights(sample_weight: Data, n_rows: int, *, allow_all_zero: bool = False) -> Array:
    """Return one finite, non-negative float64 weight a row. It may be the user's own array."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight for each of {n_rows} rows."
        )
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values; weights must be 0 or more.")
    if not allow_all_zero and not weights.any():
        raise ValueError("Every sample weight is zero; give at least one row a positive weight.")
    return weights


def drop_weightless(weights: Array, *arrays: Array) -> tuple[Array, ...]:
    """Return the weights and the arrays without their rows of weight 0."""
    if weights.all():
        return (weights, *arrays)
    kept = weights > 0
    return tuple(array[kept] for array in (weights, *arrays))
