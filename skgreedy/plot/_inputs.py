"""Check what a display is given, and read what several of them need from a model."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skgreedy._core.batches import take_rows
from skgreedy._core.parameters import integer
from skgreedy._core.typing import Array, Data
from skgreedy.annealing import (
    ODAClassifier,
    ODAClusterer,
    ODARegressor,
    TreeODAClassifier,
    TreeODAClusterer,
)

FLAT = (ODAClassifier, ODAClusterer, ODARegressor)
TREES = (TreeODAClassifier, TreeODAClusterer)


def check_model(display: type, model: Any, *kinds: type) -> None:
    """Refuse anything but a fitted model of one of these classes."""
    if not isinstance(model, kinds):
        cure = ""
        if isinstance(model, Pipeline):
            cure = " Pass one step, such as pipeline[-1], with data as that step sees it."
        elif hasattr(model, "best_estimator_"):
            cure = " Pass its best_estimator_."
        raise TypeError(
            f"{display.__name__} draws a fitted {' or '.join(kind.__name__ for kind in kinds)}, "
            f"but was given a {type(model).__name__}.{cure}"
        )
    check_is_fitted(model)


def check_index(name: str, index: int, length: int) -> int:
    """Return the index counted from 0. A negative one counts from the end."""
    integer(-length, length - 1).check(name, index)
    return int(index) % length


def one_row(X: Data, row: int) -> Data:
    """Return a batch of one row, in the container of X so that column names are checked."""
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    return take_rows(X, np.array([check_index("row", row, n_rows)]))


def one_signal(transformer: Any, batch: Data, channel: int, n_channels: int) -> Array:
    """Return one channel of the only sample in a batch that the transformer has accepted."""
    sample, channels = np.asarray(batch, float)[0], transformer.channels
    if channels is None:
        return sample.ravel()
    # A flat sample holds its channels one after the other, or interleaved.
    if channels == "first":
        return sample.reshape(n_channels, -1)[channel]
    return sample.reshape(-1, n_channels)[:, channel]


def class_codes(classes: Array, labels: Data) -> Array:
    """Return the position of each label in `classes`."""
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.array([code_of[label] for label in np.ravel(labels).tolist()], int)
    except KeyError as error:
        raise ValueError(f"y has the label {error}, which is not in classes_.") from None
