"""The main classes at their default settings: `python -m skgreedy.demo`. It needs no download."""

from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_friedman1
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skgreedy import (
    ODAClassifier,
    ODAClusterer,
    OrthogonalGreedyClassifier,
    OrthogonalGreedyRegressor,
    ScatteringFeatures,
    TreeODAClassifier,
    make_streaming_pipeline,
)
from skgreedy._core.typing import Array

_LINE = "{:<44}{:<22}{:<17}{:<17}{:>7}"


def _tasks() -> list[tuple[Any, ...]]:
    """Return each model, the method that trains it, and the name, X and y of its data."""
    digits = load_digits()
    centres = 8 * np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 2]])
    blobs = make_blobs(2000, centers=centres, random_state=0)
    tree = make_pipeline(ScatteringFeatures(), TreeODAClassifier())
    stream = make_streaming_pipeline(ScatteringFeatures(), ODAClassifier())
    return [
        (OrthogonalGreedyRegressor(), "fit", "Friedman #1", *make_friedman1(1000, random_state=0)),
        (
            OrthogonalGreedyClassifier(),
            "fit",
            "breast cancer",
            *load_breast_cancer(return_X_y=True),
        ),
        (ODAClassifier(), "fit", "digits", digits.data, digits.target),
        (ODAClusterer(), "fit", "five blobs", *blobs),
        (tree, "fit", "digit images", digits.images, digits.target),
        (stream, "partial_fit", "digit images, stream", digits.images, digits.target),
    ]


def _score(model: Any, X: Array, y: Array) -> str:
    if is_classifier(model) or is_regressor(model):
        return f"{'accuracy' if is_classifier(model) else 'R2'} {model.score(X, y):.4f}"
    return f"ARI {adjusted_rand_score(y, model.predict(X)):.4f}"


def _size(model: Any) -> str:
    unit = next(u for u in ("atoms", "clusters", "prototypes") if hasattr(model, f"n_{u}_"))
    return f"{getattr(model, f'n_{unit}_')} {unit}"


def _show(model: Any, method: str, data_name: str, X: Array, y: Array) -> None:
    steps = [step for _, step in getattr(model, "steps", [("", model)])]
    title = " + ".join(map(repr, steps))
    steps[-1].set_params(random_state=0)
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    # A small fit first, so that compiling is not timed.
    getattr(clone(model), method)(X[:300], y[:300])
    start = perf_counter()
    getattr(model, method)(X, y)
    seconds = perf_counter() - start
    score, size = _score(model, X_test, y_test), _size(model[-1] if len(steps) > 1 else model)
    print(_LINE.format(title, data_name, score, size, f"{seconds:.2f}"), flush=True)


def main() -> None:
    print("Default settings, with random_state=0. The first run compiles, for a minute or so.\n")
    print(_LINE.format("model", "data", "test score", "size", "seconds"))
    for task in _tasks():
        _show(*task)


if __name__ == "__main__":
    main()
