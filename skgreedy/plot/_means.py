"""What stands for a prototype in a picture: the mean of its samples, or its fitted position."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from skgreedy._core.columns.names import column_names
from skgreedy._core.parameters import one_of
from skgreedy._core.typing import Array, Data

POSITIONS = one_of("means", "fitted")


def prototype_table(model: Any, positions: str) -> dict[str, Array] | None:
    """Return the model's table, or None if the fitted positions are to be drawn."""
    POSITIONS.check("positions", positions)
    if positions == "fitted":
        return None
    try:
        return model.prototype_table()
    except ValueError:
        warnings.warn(
            "This model was saved by a release that kept no means of samples, so its fitted "
            "prototypes are drawn. Fit it again, or pass positions='fitted'.",
            stacklevel=4,
        )
        return None


def warn_of_lost_classes(classes: Array | None, codes: Array, has_mean: Any) -> None:
    """Warn if a whole class is left out of a picture, which would then mislead."""
    if classes is not None and len(lost := np.setdiff1d(codes, codes[has_mean])):
        warnings.warn(
            f"{len(lost)} of the classes, such as {classes.tolist()[lost[0]]!r}, have no prototype "
            "that wins enough samples for a mean, and are left out. positions='fitted' draws all.",
            stacklevel=3,
        )


def feature_columns(model: Any, table: dict[str, Array]) -> list[Array]:
    """Return the table's column for each feature. Those of a wide sparse X may be absent: NaN."""
    keys = list(table)
    # By place, since a feature that is called "weight" has another name in the table.
    described = keys[keys.index("purity") + 1 :]
    if len(described) == model.n_features_in_:
        return [table[key] for key in described]
    absent = np.full(model.n_prototypes_, np.nan)
    return [table.get(name, absent) for name in column_names(model)]


def as_numbers(column: Array) -> Array:
    """Return dates and durations in seconds, as `prototypes_` has them, and categories as NaN."""
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    return np.full(len(column), np.nan) if column.dtype == object else column


def table_means(model: Any, table: dict[str, Array]) -> Array:
    """Return an array like `prototypes_`. A prototype that won too few samples is all NaN."""
    return np.column_stack([as_numbers(column) for column in feature_columns(model, table)])


def means_of(model: Any, features: Data, values: Array) -> tuple[Array, Array]:
    """Return the mean of `values` over the samples that each prototype wins, and their number."""
    if hasattr(model, "decision_path"):
        wins = sparse.csr_array(model.decision_path(features)).T
    else:
        winners = model.apply(features)
        entries = np.ones(len(winners)), (winners, np.arange(len(winners)))
        wins = sparse.csr_array(entries, shape=(model.n_prototypes_, len(winners)))
    flat = values.reshape(len(values), -1)
    known = ~np.isnan(flat)
    counts = wins @ known.astype(float)
    means = (wins @ np.where(known, flat, 0)) / np.where(counts > 0, counts, np.nan)
    return means.reshape(-1, *values.shape[1:]), wins.sum(axis=1)
