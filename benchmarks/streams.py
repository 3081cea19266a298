"""One pass through `partial_fit`, in batches of 256, against other online learners."""

import contextlib
import io
import pickle
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import psutil
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import load_sample_images, make_classification
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import SGDClassifier
from sklearn.neural_network import MLPClassifier

from benchmarks.annealing import assess, authors_model, seeded, table
from benchmarks.harness import CLUSTER_SETS, Run, compare, geometric_mean, load, main
from benchmarks.tables import CLASSIFIERS, REGRESSORS, chosen, learn_table, raw_table, table_names
from benchmarks.trees import mnist_features, mnist_tree
from skgreedy import (
    ODAClassifier,
    ODAClusterer,
    ScatteringFeatures,
    TreeODAClusterer,
    make_streaming_pipeline,
)

SETS = ["satimage", "letter", "mnist"]
BATCH = 256


def _order(y: Any, seed: int, by_class: bool = False) -> Any:
    order = np.random.default_rng(seed).permutation(len(y))
    return order[np.argsort(y[order], kind="stable")] if by_class else order


def _feed(model: Any, X: Any, y: Any, **first_call: Any) -> Any:
    for start in range(0, len(X), BATCH):
        rows = slice(start, start + BATCH)
        model.partial_fit(X[rows], y[rows], **(first_call if start == 0 else {}))
    return model


def _one_pass(model: Any, data: tuple[Any, ...], run: Run, by_class: bool = False) -> None:
    order = _order(data[1], run.seed, by_class)
    X, y, model = data[0][order], data[1][order], seeded(model, run.seed)
    with run.timing("pass"):
        _feed(model, X, y, classes=np.unique(y))
    run.report(rows_a_second=len(X) / run.seconds["pass"])
    assess(model, run, *data[2:])


def _unit_pixels(name: str) -> tuple[Any, ...]:
    """Peers need pixels in [0, 1]; it makes no difference to ours."""
    X, y, X_test, y_test = table(name)
    return (X / 255, y, X_test / 255, y_test) if name == "mnist" else (X, y, X_test, y_test)


def classifiers() -> None:
    models = {
        "ODAClassifier": ODAClassifier(),
        "MLPClassifier": MLPClassifier(),
        "MLPClassifier, tuned": MLPClassifier(batch_size=32, learning_rate_init=0.005),
        "SGDClassifier": SGDClassifier(average=True),
    }
    found = [
        compare(name, {k: partial(_one_pass, m, _unit_pixels(name)) for k, m in models.items()})
        for name in SETS
    ]
    for peer in list(models)[1:]:
        ratio = geometric_mean(row[peer]["pass"] / row["ODAClassifier"]["pass"] for row in found)
        print(f"rows a second against {peer}: {ratio:.2f}x")
    for name in SETS[:2]:
        compare(
            f"{name}, raw",
            {"ODAClassifier": partial(_one_pass, ODAClassifier(), table(name, False))},
        )


def row_by_row_peers() -> None:
    """These take rows one at a time, so on MNIST they get the first 5,000 only."""
    from river.forest import AMFClassifier

    def forest(X: Any, y: Any, X_test: Any, y_test: Any, run: Run) -> None:
        model, rows = AMFClassifier(seed=run.seed), [dict(enumerate(row)) for row in X.tolist()]
        with run.timing("pass"):
            for row, label in zip(rows, y.tolist(), strict=True):
                model.learn_one(row, label)
        predicted = [model.predict_one(dict(enumerate(row))) for row in X_test.tolist()]
        run.report(accuracy=100 * np.mean(predicted == y_test))

    def authors(X: Any, y: Any, run: Run) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            model, rows = authors_model((X - X.min(axis=0)) / (np.ptp(X, axis=0) + 1e-9), y, 100)
            with run.timing("pass"):
                for row in zip(*rows.values(), strict=True):
                    model.train_step(*row, **rows)

    for name in SETS:
        X, y, X_test, y_test = _unit_pixels(name)
        order = _order(y, 0)[: 5000 if name == "mnist" else None]
        data = X[order], y[order], X_test[:2000], y_test[:2000]
        contenders = {
            "ODAClassifier": partial(_one_pass, ODAClassifier(), data),
            "AMFClassifier": partial(forest, *data),
            "authors'": partial(authors, *data[:2]),
        }
        compare(name, contenders)


def pipelines() -> None:
    models = {
        "scattering, flat": make_streaming_pipeline(ScatteringFeatures(n_jobs=-1), ODAClassifier()),
        "tree": make_streaming_pipeline(mnist_features(-1), mnist_tree()),
    }
    compare(
        "MNIST", {name: partial(_one_pass, model, load("mnist")) for name, model in models.items()}
    )


def sorted_and_drifting() -> None:
    X, y, X_test, y_test = data = table("mnist")
    compare(
        "MNIST, sorted by class",
        {"ODAClassifier": partial(_one_pass, ODAClassifier(), data, by_class=True)},
    )

    def swap(run: Run) -> None:
        first, second = np.split(_order(y, run.seed)[:50_000], [30_000])
        model = _feed(ODAClassifier(half_life=2000, random_state=run.seed), X[first], y[first])
        run.report(before=100 * model.score(X_test, y_test))
        run.report(after=100 * _feed(model, X[second], 9 - y[second]).score(X_test, 9 - y_test))

    compare("MNIST, labels reversed, then ten half-lives of 2,000 rows", {"ODAClassifier": swap})


def clusters() -> None:
    def contender(model: Any, name: str, by_class: bool, run: Run) -> None:
        X, y = load(name)
        order = _order(y, run.seed, by_class)
        with run.timing("pass"):
            model = _feed(seeded(model, run.seed), X[order], y[order])
        run.report(inertia=-model.score(X))

    for name in CLUSTER_SETS:
        size = len(np.unique(load(name)[1]))
        for by_class in (False, True):
            models = (ODAClusterer(size), MiniBatchKMeans(size))
            title = f"{name}, {'sorted' if by_class else 'shuffled'}"
            ours, theirs = compare(
                title, {type(m).__name__: partial(contender, m, name, by_class) for m in models}
            ).values()
            print(f"  inertia ratio {ours['inertia'] / theirs['inertia']:.4f}")


def _drifting(concept: str, gradual: bool, seed: int) -> tuple[Any, Any]:
    """Return 12,000 rows of river's generators, whose concept changes every 3,000."""
    from river.datasets import synth

    make = {
        "SEA": lambda k: synth.SEA(variant=k, noise=0.1, seed=seed + k),
        "Sine": lambda k: synth.Sine(k, seed=seed + k, has_noise=True),
        "Agrawal": lambda k: synth.Agrawal(k, seed=seed + k),
        "RBF": lambda k: synth.RandomRBF(seed_model=seed + k, seed_sample=seed, n_classes=4),
    }[concept]
    sources = [iter(make(k)) for k in range(4)]
    times = np.arange(12_000) + gradual * np.random.default_rng(seed).logistic(0, 250, 12_000)
    rows = [next(sources[k]) for k in (times // 3000).clip(0, 3).astype(int)]
    return np.array([list(x.values()) for x, _ in rows], float), np.array([y for _, y in rows], int)


def _test_then_train(name: str, data: Callable[[int], Any], run: Run) -> None:
    from river.forest import ARFClassifier

    (X, y), predicted = data(run.seed), []
    rows, labels = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    with run.timing("all rows"):
        if name == "ARFClassifier":
            model = ARFClassifier(seed=run.seed)
            for row, label in zip(rows, labels, strict=True):
                predicted.append(model.predict_one(row))
                model.learn_one(row, label)
        else:
            model = ODAClassifier(half_life="auto", random_state=run.seed)
            for k in range(len(y)):
                predicted.append(model.predict(X[k : k + 1])[0] if k else None)
                model.partial_fit(X[k : k + 1], y[k : k + 1])
    run.report(accuracy=100 * np.mean(predicted == y), last_label=100 * np.mean(y[1:] == y[:-1]))
    run.report(us_a_row=1e6 * run.seconds["all rows"] / len(y))


def drift() -> None:
    """Predict each row, and then learn it."""
    sets = {name: lambda _, n=name: load(f"stream_{n}") for name in ("electricity", "weather")}
    for concept, gradual in product(["SEA", "Sine", "Agrawal", "RBF"], [False, True]):
        sets[f"{concept}, {'gradual' if gradual else 'abrupt'}"] = partial(
            _drifting, concept, gradual
        )
    _test_then_train("ours", lambda _: [part[:300] for part in load("stream_weather")], Run(0))
    for title, data in sets.items():
        names = ["ODAClassifier", "ARFClassifier"]
        compare(title, {name: partial(_test_then_train, name, data) for name in names})


def steady_streams() -> None:
    for name in SETS[:2]:
        models = {str(h): ODAClassifier(half_life=h) for h in (None, "auto")}
        compare(name, {k: partial(_one_pass, m, table(name)) for k, m in models.items()})


def against_fit() -> None:
    """The loss of one pass over that of `fit`, on the raw tables of 4,000 rows or more."""
    for model in chosen([CLASSIFIERS[0], CLASSIFIERS[2], *REGRESSORS[:2]]):
        ratios = []
        for name in table_names(model):
            if len(raw_table(name)[1]) + len(raw_table(name)[3]) >= 4000:
                ways = {
                    m: partial(learn_table, model, m, name, False) for m in ("fit", "partial_fit")
                }
                fitted, streamed = compare(f"{model}, {name}", ways).values()
                ratios.append(streamed["loss"] / fitted["loss"])
        print(f"\n{model}: {geometric_mean(ratios):.3f}, at worst {max(ratios):.3f}")


def patches() -> None:
    """Colour patches of 6 x 6 from scikit-learn's two photographs, in batches of 1,024."""
    images = load_sample_images().images
    X = np.concatenate(
        [extract_patches_2d(image, (6, 6), max_patches=100_000, random_state=0) for image in images]
    )
    X = np.random.default_rng(0).permutation(X.reshape(len(X), -1).astype(np.float32))

    def contender(model: Any, run: Run) -> None:
        model = seeded(model, run.seed)
        with run.timing("pass"):
            for start in range(0, len(X), 1024):
                model.partial_fit(X[start : start + 1024])
        run.report(inertia=-model.score(X) / len(X))

    models = MiniBatchKMeans(256), ODAClusterer(256), TreeODAClusterer(256)
    compare("200,000 patches", {type(m).__name__: partial(contender, m) for m in models})


def single_rows() -> None:
    X, y, _, _ = table("letter")

    def contender(model: Any, run: Run) -> None:
        model = seeded(model, run.seed).partial_fit(X[:1024], y[:1024], classes=np.unique(y))
        for row in range(1024, 1536):
            with run.timing("512 x predict"):
                model.predict(X[row : row + 1])
            with run.timing("512 x partial_fit"):
                model.partial_fit(X[row : row + 1], y[row : row + 1])

    compare("letter", {str(m): partial(contender, m) for m in (ODAClassifier(), SGDClassifier())})


def ten_million_rows() -> None:
    X, y = make_classification(1_000_000, 16, n_informative=8, n_classes=5, random_state=0)
    X, model = X.astype(np.float32), ODAClassifier(random_state=0)
    for million in range(1, 11):
        with (run := Run(0)).timing("pass"):
            _feed(model, X + np.float32(1e-3 * million), y)
        print(
            f"{million} million: {run.seconds['pass']:.2f} us a row, "
            f"{model.n_prototypes_} prototypes, "
            f"saved {len(pickle.dumps(model)) / 1e3:.0f} kB, "
            f"resident {psutil.Process().memory_info().rss / 1e6:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main(
        classifiers,
        row_by_row_peers,
        pipelines,
        sorted_and_drifting,
        drift,
        steady_streams,
        against_fit,
        clusters,
        patches,
        single_rows,
        ten_million_rows,
    )
