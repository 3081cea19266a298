"""Choose the prototypes that a picture of images or of curves has room for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from skgreedy._core.typing import Array, Data
from skgreedy.plot._inputs import FLAT, TREES, check_index, check_model, class_codes
from skgreedy.plot._means import (
    POSITIONS,
    means_of,
    prototype_table,
    table_means,
    warn_of_lost_classes,
)
from skgreedy.plot._ticks import plain_number
from skgreedy.wavelets import WaveletPyramid


@dataclass(frozen=True)
class Selection:
    """Prototypes in the order of drawing."""

    # Places in `prototypes_`.
    indices: Array
    values: Array
    # The samples of each, if they are known.
    weights: Array | None
    # A classifier's class numbers and classes.
    codes: Array | None
    classes: Array | None
    # Any other model's cluster numbers or mean targets, and which of the two they are.
    names: list[str] | None
    kind: str
    value_name: str


def _inverted(coefficients: Array, pyramid: Any) -> Array:
    """Undo a pyramid whose coefficients are the first features. Unseen ones count as 0."""
    width = pyramid.resolutions_[-1]
    if coefficients.shape[1] < width or np.isnan(coefficients[:, :width]).all():
        raise ValueError(
            f"These prototypes do not hold the pyramid's {width} columns. The model's input must "
            "start with them, and with positions='fitted', `level` must see some of them."
        )
    return pyramid.inverse_transform(np.nan_to_num(coefficients[:, :width]))


def _as_floats(X: Data) -> Array:
    try:
        return np.asarray(X.toarray() if hasattr(X, "toarray") else X, float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "X must hold numbers, in samples of one shape. Pad short signals with NaN."
        ) from error


def _describe(model: Any, table: dict[str, Array] | None, level: Array) -> tuple[Array, str]:
    """Return the number by which each prototype is sorted and named, and what that is."""
    if is_regressor(model) and table is not None and "target" in table:
        return table["target"], "Mean target"
    if not is_regressor(model) and level[-1] == model.n_prototypes_ - 1:
        return model.prototype_labels_, "Cluster"
    return np.arange(model.n_prototypes_), "Prototype"


def select(
    display: type, estimator: Any, X: Data, positions: str, level: int, pyramid: Any, most: int
) -> Selection:
    """Return a level's prototypes that win most samples, with an equal share for each class."""
    chained = isinstance(estimator, Pipeline) and X is not None
    model = estimator[-1] if chained else estimator
    check_model(display, model, *FLAT, *TREES)
    POSITIONS.check("positions", positions)
    if X is not None and positions == "fitted":
        raise ValueError("X gives the samples to average, so it cannot go with positions='fitted'.")
    levels = getattr(model, "prototype_levels_", np.zeros(model.n_prototypes_, int))
    in_level = np.flatnonzero(levels == check_index("level", level, levels[-1] + 1))

    table, weights = None, None
    if X is not None:
        features = estimator[:-1].transform(X) if chained and len(estimator) > 1 else X
        values, weights = means_of(model, features, _as_floats(X))
    elif (table := prototype_table(model, positions)) is not None:
        values, weights = table_means(model, table), table["weight"]
    else:
        values = model.prototypes_
    has_mean = ~np.isnan(values[in_level]).reshape(len(in_level), -1).all(axis=1)
    shown = in_level[has_mean]
    if not len(shown):
        raise ValueError(
            "No prototype has numbers to draw. A mean needs numeric features, and two training "
            "samples or more. Pass X, or positions='fitted'."
        )
    if weights is not None:
        shown = shown[np.argsort(-weights[shown], kind="stable")]

    classes, codes, names, kind = getattr(model, "classes_", None), None, None, "Class"
    if classes is None:
        keys, kind = _describe(model, table, in_level)
        shown = shown[:most][np.argsort(keys[shown[:most]], kind="stable")]
        names = [plain_number(key) for key in keys[shown]]
    else:
        codes, share = class_codes(classes, model.prototype_labels_), max(most // len(classes), 1)
        warn_of_lost_classes(classes, codes[in_level], has_mean)
        shown = np.concatenate([shown[codes[shown] == c][:share] for c in range(len(classes))])
        codes = codes[shown]
    values = values[shown]
    if pyramid is not None:
        check_model(display, pyramid, WaveletPyramid)
        values = _inverted(values.reshape(len(values), -1), pyramid)
    value_name = "Fitted value" if weights is None else "Mean value"
    weights = None if weights is None else weights[shown]
    return Selection(shown, values, weights, codes, classes, names, kind, value_name)
