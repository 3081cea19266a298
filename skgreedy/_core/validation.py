"""Checks on data, with errors that name the cause and the cure."""

from numbers import Real
from typing import Any
from warnings import warn

import numpy as np
from sklearn.utils import check_array, check_random_state

from skgreedy._core.typing import Array, Data, Seed

FLOATS = (np.float64, np.float32)


def draw_seed(random_state: Seed) -> int:
    """Return a seed for `numpy.random.default_rng`. Models store this, not a generator."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_names(estimator: Any, columns: list[Any], reset: bool) -> None:
    """Record or check a frame's columns as scikit-learn would, if it knew every library's."""
    are_text, who = [isinstance(name, str) for name in columns], type(estimator).__name__
    if any(are_text) and not all(are_text):
        raise TypeError(
            "X has column names that are strings and others that are not. Make them all strings, "
            "as with X.columns = X.columns.astype(str)."
        )
    names = columns if any(are_text) else None
    if reset:
        estimator.n_features_in_ = len(columns)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, object)
        return
    known = getattr(estimator, "feature_names_in_", None)
    if known is None and names is not None:
        warn(f"X has feature names, but {who} was fitted without feature names", stacklevel=2)
    elif known is not None and names is None:
        warn(
            f"X does not have valid feature names, but {who} was fitted with feature names",
            stacklevel=2,
        )
    elif known is not None and columns != known.tolist():
        lists = {
            "unseen at fit time": sorted(set(columns) - set(known)),
            "seen at fit time, yet now missing": sorted(set(known) - set(columns)),
        }
        causes = "".join(
            f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in found[:20])
            for title, found in lists.items()
            if found
        )
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (causes or "Feature names must be in the same order as they were in fit.\n")
        )
    if len(columns) != estimator.n_features_in_:
        raise ValueError(
            f"X has {len(columns)} features, but {who} is expecting {estimator.n_features_in_} "
            "features as input."
        )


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
