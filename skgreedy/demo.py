"""A tour of the core classes, on data that needs no download: `python -m skgreedy.demo`."""

from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union

from skgreedy import (
    ODAClassifier,
    ODAClusterer,
    OrthogonalGreedyRegressor,
    ScatteringFeatures,
    TreeODAClassifier,
    WaveletPyramid,
    make_streaming_pipeline,
)
from skgreedy._core.typing import Array

_LINE = "{:<46}{:<17}{:<16}{:>8}"


def _show(title: str, model: Any, method: str, X: Array, y: Array, measure: str) -> None:
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    # A small fit first, so that compiling is not timed.
    getattr(clone(model), method)(X[:300], y[:300])
    start = perf_counter()
    getattr(model, method)(X, y)
    seconds = perf_counter() - start
    if measure == "ARI":
        score = adjusted_rand_score(y_test, model.predict(X_test))
    else:
        score = model.score(X_test, y_test)
    last = model[-1] if hasattr(model, "steps") else model
    size = f"{last.n_atoms_} atoms" if measure == "R2" else f"{last.n_prototypes_} prototypes"
    print(_LINE.format(title, f"{measure} {score:.4f}", size, f"{seconds:.2f}"), flush=True)


def main() -> None:
    print("The first run compiles the kernels, which takes about half a minute.\n")
    print(_LINE.format("model and data", "test score", "size", "seconds"))
    points = np.random.default_rng(0).random((3000, 2))
    u, v = points.T
    target = np.sin(np.pi * (u + v)) ** 2 * np.sin(np.pi * (u - v**2))
    network = OrthogonalGreedyRegressor(50, random_state=0)
    _show("OrthogonalGreedyRegressor, Siegel & Xu's f", network, "fit", points, target, "R2")

    digits = load_digits()
    pixels, images, y = digits.data, digits.images, digits.target
    classifier = ODAClassifier(random_state=0)
    _show("ODAClusterer, digits", ODAClusterer(10, random_state=0), "fit", pixels, y, "ARI")
    _show("ODAClassifier, digits", classifier, "fit", pixels, y, "accuracy")
    tree = make_pipeline(
        make_union(WaveletPyramid(n_levels=1), ScatteringFeatures()),
        TreeODAClassifier([10, 30, 120], resolutions=[16, 64, slice(64, None)], random_state=0),
    )
    _show("pyramid + scattering, TreeODAClassifier", tree, "fit", images, y, "accuracy")
    stream = make_streaming_pipeline(ScatteringFeatures(), clone(classifier), warmup=256)
    _show(
        "scattering, ODAClassifier, one streamed pass", stream, "partial_fit", images, y, "accuracy"
    )


if __name__ == "__main__":
    main()
