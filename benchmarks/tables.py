"""Raw tables against a hand-built pipeline; codes for "missing"; wide sparse matrices."""

import tracemalloc
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skgreedy as sg
from benchmarks.annealing import seeded
from benchmarks.harness import Run, compare, geometric_mean, load, main, options

CLASSIFIERS = [sg.ODAClassifier(), sg.TreeODAClassifier(), sg.OrthogonalGreedyClassifier()]
REGRESSORS = [
    sg.ODARegressor(),
    sg.OrthogonalGreedyRegressor(),
    sg.RelaxedGreedyRegressor(),
    sg.PureGreedyRegressor(),
]
BATCH = 1024


def chosen(models: list[Any]) -> list[Any]:
    """Return the models that --models names, or all."""
    return [m for m in models if not options.models or type(m).__name__ in options.models]


def table_names(model: Any) -> list[str]:
    kinds = ["classify"] * (not is_regressor(model)) + ["regress"] * (not is_classifier(model))
    paths = [path for kind in kinds for path in (options.data / "tables" / kind).glob("*.csv.gz")]
    return sorted(f"{path.parent.name}/{path.name}" for path in paths)


@cache
def raw_table(name: str) -> tuple[Any, ...]:
    """Return the training rows, shuffled, and the test rows."""
    X = pd.read_csv(options.data / "tables" / name).sample(frac=1, random_state=0)
    y, train = X.pop("target").to_numpy(), (X.pop("split") == "train").to_numpy()
    return X[train], y[train], X[~train], y[~train]


def hand_encoder() -> Any:
    """Without the cap, one column of job titles would add thousands."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    text = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=64, sparse_output=False
    )
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=text
    )


def _learn(model: Any, method: str, X: Any, y: Any, encode: Any = lambda rows: rows) -> Any:
    if method == "fit":
        return model.fit(encode(X), y)
    for start in range(0, len(y), BATCH):
        model.partial_fit(encode(X[start : start + BATCH]), y[start : start + BATCH])
    return model


def learn_table(model: Any, method: str, name: str, by_hand: bool, run: Run) -> None:
    X, y, X_test, y_test = raw_table(name)
    with run.timing("time"):
        # A streamed pipeline is given an advantage: its encoder knows all the rows in advance.
        encode = hand_encoder().fit(X).transform if by_hand else lambda rows: rows
        model = _learn(seeded(model, run.seed), method, X, y, encode)
        predicted = getattr(model, "predict_proba", model.predict)(encode(X_test))
    if is_classifier(model):
        error = np.mean(model.classes_[predicted.argmax(axis=1)] != y_test)
        run.report(loss=log_loss(y_test, predicted, labels=model.classes_), accuracy=1 - error)
    else:
        run.report(loss=root_mean_squared_error(y_test, predicted))


def _against_pipeline(models: list[Any], method: str) -> None:
    for model in chosen(models):
        learn_table(model, method, table_names(model)[0], False, Run(0))  # Loads the kernels.
        pairs = [
            compare(
                f"{model} {method}, {name}",
                {
                    title: partial(learn_table, model, method, name, title == "by hand")
                    for title in ("raw", "by hand")
                },
            ).values()
            for name in table_names(model)
        ]
        keys = [key for key in ("loss", "accuracy", "time") if key in next(iter(pairs[0]))]
        ratios = {k: geometric_mean(raw[k] / hand[k] for raw, hand in pairs) for k in keys}
        print(f"\n{model} {method}, raw over by hand:", {k: round(v, 3) for k, v in ratios.items()})


def prototypes() -> None:
    _against_pipeline([*CLASSIFIERS[:2], REGRESSORS[0]], "fit")


def greedy() -> None:
    _against_pipeline([CLASSIFIERS[2], *REGRESSORS[1:]], "fit")


def streams() -> None:
    _against_pipeline([*CLASSIFIERS, *REGRESSORS], "partial_fit")


def against_linear() -> None:
    """The worst of five seeds, against a linear model after the hand-built pipeline."""
    for model in chosen([sg.ODAClassifier(), sg.ODARegressor()]):
        for name in table_names(model):
            (X, y, X_test, y_test), ratios, gaps = raw_table(name), [], [0.0]
            line = LogisticRegression(max_iter=2000) if is_classifier(model) else RidgeCV()
            fits = [
                make_pipeline(hand_encoder(), line),
                *(seeded(model, seed) for seed in range(5)),
            ]
            for fitted in (one.fit(X, y) for one in fits):
                if is_regressor(model):
                    ratios.append(root_mean_squared_error(y_test, fitted.predict(X_test)))
                    continue
                ratios.append(
                    log_loss(y_test, fitted.predict_proba(X_test), labels=fitted.classes_)
                )
                rates = (y[:, None] == fitted.classes_).mean(axis=0)
                gaps.append(np.abs(fitted.predict_proba(X).mean(axis=0) / rates - 1).max())
            print(
                f"{name}: loss {max(ratios[1:]) / ratios[0]:.3f} of the linear model's; "
                f"a class's rate is off by {max(gaps[2:], default=0):.1%} of itself",
                flush=True,
            )


def containers() -> None:
    """Every estimator fits and streams every table, and predicts alike from three libraries."""
    for model in chosen([*CLASSIFIERS, *REGRESSORS, sg.ODAClusterer(), sg.TreeODAClusterer()]):
        n_same = n_runs = 0
        for name in table_names(model):
            X, y, X_test, _ = raw_table(name)
            for method in ("fit", "partial_fit"):
                found = [
                    _learn(seeded(model, 0), method, form(X[:2100]), y[:2100]).predict(form(X_test))
                    for form in (
                        pd.DataFrame,
                        pl.from_pandas,
                        partial(pa.Table.from_pandas, preserve_index=False),
                    )
                ]
                n_same += all(np.array_equal(found[0], other) for other in found[1:])
                n_runs += 1
        print(f"{model}: equal predictions in {n_same} of {n_runs}", flush=True)


def codes() -> None:
    """The score on clean test rows with a code in one column, less that with NaN in its place."""
    for model in chosen([*CLASSIFIERS, *REGRESSORS]):
        X, y, X_test, y_test = load("satimage" if is_classifier(model) else "power_plant")
        order = np.random.default_rng(0).permutation(len(X))[:4096]
        X, y, column = X[order], y[order], 16 if is_classifier(model) else 0
        for method in ("fit", "partial_fit"):
            changes = []
            for share in (0.001, 0.02, 0.3):
                scores = np.zeros(4)
                for seed in range(options.seeds):
                    rows = np.random.default_rng(seed).random(len(X)) < share
                    for index, code in enumerate((np.nan, -9999, 999, 9.96921e36)):
                        coded = X.copy()
                        coded[rows, column] = code
                        fitted = _learn(seeded(model, seed), method, coded, y)
                        scores[index] += fitted.score(X_test, y_test) / options.seeds
                changes.append(f"{share:.1%}: {(scores[1:] - scores[0]).min():+.4f}")
            print(f"{model} {method}, worst of three codes:", ", ".join(changes), flush=True)


def _documents(n_rows: int, n_topics: int, seed: int) -> tuple[Any, Any]:
    """Return rows of 50 words from 100,000: some of a topic's own, the rest by Zipf's law."""
    words = np.random.default_rng(99).integers(100_000, size=(n_topics, 1000))
    rng, odds = np.random.default_rng(seed), 1 / np.arange(50, 100_050)
    topics, entries = (
        rng.integers(n_topics, size=n_rows),
        rng.choice(100_000, (n_rows, 50), p=odds / odds.sum()),
    )
    own = rng.random(entries.shape) < (0.05 if n_topics < 20 else 0.3)
    entries[own] = words[topics[np.nonzero(own)[0]], rng.integers(1000, size=own.sum())]
    starts = np.arange(0, entries.size + 1, 50, dtype=np.int32)
    X = sparse.csr_array(
        (np.ones(entries.size), entries.ravel().astype(np.int32), starts), (n_rows, 100_000)
    )
    X.sum_duplicates()
    return X, topics


def wide_sparse() -> None:
    def contender(model: Any, method: str, n_topics: int, run: Run) -> None:
        X, y = _documents(100_000, n_topics, run.seed)
        tracemalloc.start()
        with run.timing("fit"):
            model = _learn(
                seeded(model, run.seed), method, X, y * 1.0 if is_regressor(model) else y
            )
        run.report(allocated_MB=tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
        if hasattr(model, "inertia_"):
            run.report(inertia=-model.score(X))
        else:
            run.report(score=model.score(*_documents(20_000, n_topics, 9)))

    for n_topics, models in [
        (2, [sg.ODAClassifier(), LogisticRegression(), sg.OrthogonalGreedyRegressor()]),
        (10, [sg.ODAClassifier(), LogisticRegression()]),
        (50, [sg.ODAClusterer(50), KMeans(50, n_init=10)]),
    ]:
        contenders = {str(m): partial(contender, m, "fit", n_topics) for m in chosen(models)}
        for model in chosen(models[:1]):
            contenders["ours, streamed"] = partial(contender, model, "partial_fit", n_topics)
        if contenders:
            compare(f"100,000 x 100,000, {n_topics} topics", contenders)


if __name__ == "__main__":
    main(prototypes, greedy, streams, against_linear, containers, codes, wide_sparse)
