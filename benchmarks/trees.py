"""The multi-resolution tree on MNIST, and the tree against flat models."""

from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.cluster import BisectingKMeans
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC

from benchmarks.annealing import seeded, supervised, table
from benchmarks.harness import Run, compare, load, main
from skgreedy import (
    ODAClassifier,
    ScatteringFeatures,
    TreeODAClassifier,
    TreeODAClusterer,
    WaveletPyramid,
)

RESOLUTIONS = [49, 196, slice(196, None)]


def mnist_features(n_jobs: int | None = None) -> Any:
    return make_union(
        WaveletPyramid(n_levels=2, drop_levels=1),
        ScatteringFeatures(n_scales=2, n_angles=4, n_jobs=n_jobs),
    )


def mnist_tree(budget: Any = (10, 202, 1748), **settings: Any) -> TreeODAClassifier:
    return TreeODAClassifier(budget, resolutions=RESOLUTIONS, **settings)


@cache
def _features() -> tuple[Any, ...]:
    X, y, X_test, y_test = load("mnist")
    features = mnist_features(-1)
    return features.fit_transform(X), y, features.transform(X_test), y_test


def _report_levels(tree: TreeODAClassifier, features: Any, run: Run) -> None:
    for level, stage in enumerate(tree.staged_predict(features), 1):
        run.report(**{f"level_{level}": 100 * np.mean(stage == load("mnist")[3])})
    run.report(prototypes=tree.n_prototypes_)


def _our_pipeline(run: Run) -> None:
    X, y, X_test, _ = load("mnist")
    with run.timing("pixels to predictions"):
        model = seeded(make_pipeline(mnist_features(-1), mnist_tree(n_jobs=-1)), run.seed).fit(X, y)
        model.predict(X_test)
    _report_levels(model[-1], model[0].transform(X_test), run)


def _their_pipeline(run: Run) -> None:
    import torch
    from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

    X, y, X_test, y_test = load("mnist")
    with run.timing("pixels to predictions"), torch.no_grad():
        scattering = ScatteringTorch2D(2, (28, 28), L=4)
        train, test = (
            torch.cat([scattering(part) for part in torch.tensor(images).float().split(128)])
            for images in (X, X_test)
        )
        # A square root and a scale for each path, as in ours, raise its accuracy.
        train, test = train.abs().sqrt(), test.abs().sqrt()
        spread = train.std((0, 2, 3), keepdim=True)
        train, test = ((part / spread).flatten(1).numpy() for part in (train, test))
        predicted = (
            make_pipeline(PCA(192, whiten=True), SVC(C=10, cache_size=2000))
            .fit(train, y)
            .predict(test)
        )
    run.report(accuracy=100 * np.mean(predicted == y_test))


def pipeline() -> None:
    compare("MNIST", {"tree pipeline": _our_pipeline})


def pipeline_against_svc() -> None:
    compare("MNIST", {"tree pipeline": _our_pipeline, "Kymatio, PCA, SVC": _their_pipeline}, 1)


def paper_settings() -> None:
    def paper(run: Run) -> None:
        X, y, X_test, _ = _features()
        tree = TreeODAClassifier(
            [10, 202, 600, 1148],
            resolutions=[*RESOLUTIONS, RESOLUTIONS[-1]],
            beam_width=1,
            fine_tune=False,
            scale=None,
            random_state=run.seed,
        )
        with run.timing("fit"):
            tree.fit(X, y)
        _report_levels(tree, X_test, run)

    compare("MNIST, four levels, one path, no tuning", {"tree": paper})


def _predictions(models: dict[str, Any]) -> None:
    def contender(model: Any, run: Run) -> None:
        X, y, X_test, y_test = _features()
        model = seeded(model, run.seed).fit(X, y)
        for _ in range(5):
            with run.timing("5 x predict"):
                predicted = model.predict(X_test)
        run.report(accuracy=100 * np.mean(predicted == y_test), prototypes=model.n_prototypes_)

    compare("MNIST features", {name: partial(contender, model) for name, model in models.items()})


def tree_against_flat() -> None:
    _predictions({"tree": mnist_tree(n_jobs=-1), "flat": ODAClassifier(1960, n_jobs=-1)})


def tree_size() -> None:
    _predictions({f"{size} prototypes": mnist_tree(size, n_jobs=-1) for size in (1000, 10_000)})


def flat_pipeline() -> None:
    model = make_pipeline(ScatteringFeatures(n_jobs=-1), ODAClassifier(n_jobs=-1))
    compare("MNIST", {"scattering, flat": supervised(model, load("mnist"))})


def novelty() -> None:
    """One run for each of three digits, which is left out of the training rows."""
    X, y, X_test, y_test = load("mnist")
    scattering = ScatteringFeatures(n_jobs=-1).fit(X)
    X, X_test = scattering.transform(X), scattering.transform(X_test)

    def contender(model: Any, run: Run) -> None:
        with run.timing("fit"):
            model = seeded(model, run.seed).fit(X[y != digit], y[y != digit])
        with run.timing("score_samples"):
            scores = model.score_samples(X_test)
        run.report(auc=roc_auc_score(y_test != digit, scores))

    models = ODAClassifier(n_jobs=-1), LocalOutlierFactor(novelty=True, n_jobs=-1)
    for digit in (3, 5, 9):
        compare(f"without {digit}", {type(m).__name__: partial(contender, m) for m in models}, 1)


def tables() -> None:
    for name in ("letter", "shuttle"):
        compare(
            name,
            {str(m): supervised(m, table(name)) for m in (TreeODAClassifier(), ODAClassifier())},
        )


def quantiser() -> None:
    X, _, X_test, _ = table("mnist")

    def contender(model: Any, run: Run) -> None:
        with run.timing("fit"):
            model = seeded(model, run.seed).fit(X)
        for _ in range(5):
            with run.timing("5 x predict"):
                model.predict(X_test)
        run.report(inertia=model.inertia_)

    models = {
        "TreeODAClusterer": TreeODAClusterer(1024, n_jobs=-1),
        "BisectingKMeans": BisectingKMeans(1024),
    }
    compare(
        "MNIST, 1,024 clusters", {name: partial(contender, model) for name, model in models.items()}
    )


if __name__ == "__main__":
    main(
        pipeline,
        pipeline_against_svc,
        paper_settings,
        tree_against_flat,
        tree_size,
        flat_pipeline,
        novelty,
        tables,
        quantiser,
    )
