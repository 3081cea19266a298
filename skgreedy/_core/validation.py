"""Checks on data, with errors that name the cause and the cure."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from skgreedy._core.typing import Array, Data, Seed

FLOATS = (np.float64, np.float32)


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
