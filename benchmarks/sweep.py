"""Every public class through each of its methods, beside its nearest peer, on untuned inputs."""

import compileall
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pywt
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier, is_regressor
from sklearn.cluster import BisectingKMeans, KMeans, MiniBatchKMeans
from sklearn.datasets import make_classification
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import skgreedy as sg
from benchmarks.annealing import seeded
from benchmarks.harness import Run, compare, main
from benchmarks.tables import hand_encoder

# (rows, columns, classes, dtype)
SMALL = [(100, 2, 2, "f8"), (100, 1000, 2, "f4"), (10_000, 2, 2, "f4"), (10_000, 30, 200, "f8")]
WIDE = [(10_000, 1000, 10, "f4")]
LONG = [(1_000_000, 10, 5, "f4")]


class PlainWavelets(TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Any:
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X: Any) -> Any:
        return np.hstack(pywt.wavedec(X, "haar", "periodization"))


class Kymatio(PlainWavelets):
    def fit(self, X: Any, y: Any = None) -> Any:
        from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

        self.scattering_ = ScatteringTorch1D(3, X.shape[1], Q=2)
        return self

    def transform(self, X: Any) -> Any:
        import torch

        with torch.no_grad():
            parts = torch.tensor(X, dtype=torch.float32).split(256)
            return torch.cat([self.scattering_(part).flatten(1) for part in parts]).numpy()


class MiniRocket(PlainWavelets):
    def fit(self, X: Any, y: Any = None) -> Any:
        from aeon.transformations.collection import convolution_based

        self.rocket_ = convolution_based.MiniRocket(n_jobs=-1, random_state=0).fit(X[:, None])
        return self

    def transform(self, X: Any) -> Any:
        return self.rocket_.transform(X[:, None])


def _families(n_classes: int) -> dict[str, tuple[Any, Any, list[Any]]]:
    """Return, by family, the peer, the peer for streams, and our models."""
    network = MLPRegressor(early_stopping=True)
    regressors = [
        sg.OrthogonalGreedyRegressor(),
        sg.RelaxedGreedyRegressor(),
        sg.PureGreedyRegressor(),
        sg.ODARegressor(),
    ]
    size = max(n_classes, 8)
    scattering = sg.ScatteringFeatures(3, n_per_octave=2, scaling=None, n_jobs=-1)
    return {
        "regressors": (network, MLPRegressor(), regressors),
        "classifiers": (
            MLPClassifier(early_stopping=True),
            MLPClassifier(),
            [sg.OrthogonalGreedyClassifier(), sg.ODAClassifier(), sg.TreeODAClassifier()],
        ),
        "clusterer": (KMeans(size, n_init=10), MiniBatchKMeans(size), [sg.ODAClusterer(size)]),
        "quantiser": (
            BisectingKMeans(4 * size),
            MiniBatchKMeans(4 * size),
            [sg.TreeODAClusterer(4 * size)],
        ),
        "pyramid": (PlainWavelets(), None, [sg.WaveletPyramid()]),
        "scattering": (Kymatio(), None, [scattering]),
        "signals": (MiniRocket(), None, [sg.SignalFeatures(n_jobs=-1)]),
    }


def _table(n_rows: int, width: int, n_classes: int, dtype: str) -> tuple[Any, Any, Any]:
    """Return rows, classes and a noisy smooth target; twice the rows, half of them for testing."""
    X, y = make_classification(
        2 * n_rows,
        width,
        n_informative=min(width, 10),
        n_redundant=0,
        n_classes=n_classes,
        class_sep=1.5,
        random_state=1,
    )
    X, rng = (X / X.std(axis=0)).astype(dtype), np.random.default_rng(1)
    some = X[:, :8] @ rng.normal(size=(min(width, 8), 3)) / 2
    return (
        X,
        y,
        np.sin(some[:, 0]) + np.abs(some[:, 1]) * np.tanh(some[:, 2]) + rng.normal(0, 0.1, len(X)),
    )


def _methods(model: Any, streamer: Any, table: tuple[Any, ...], run: Run) -> None:
    y, y_test = np.split(table[2 if is_regressor(model) else 1], 2)
    X, X_test = table[0][: len(y)], table[0][len(y) :]
    with run.timing("fit"):
        fitted = seeded(model, 0).fit(X, y)
    for method in ("predict", "predict_proba", "transform"):
        if hasattr(fitted, method):
            with run.timing(method):
                getattr(fitted, method)(X_test)
    if hasattr(fitted, "score"):
        run.report(score=fitted.score(X_test, y_test))
    if streamer is not None:
        streamer, classes = (
            seeded(streamer, 0),
            {"classes": np.unique(y)} if is_classifier(model) else {},
        )
        with run.timing("partial_fit"):
            for start in range(0, len(X), 1024):
                streamer.partial_fit(X[start : start + 1024], y[start : start + 1024], **classes)
        if hasattr(streamer, "score"):
            run.report(streamed_score=streamer.score(X_test, y_test))


def _warm_up(family: str, table: tuple[Any, ...]) -> None:
    """Loading and compiling kernels is measured by `first_calls`, so do it beforehand."""
    peer, stream_peer, models = _families(2)[family]
    _methods(peer, stream_peer, table, Run(0))
    for model in models:
        _methods(model, model, table, Run(0))


def _sweep(shapes: list[tuple[Any, ...]]) -> None:
    for shape in shapes:
        table = _table(*shape)
        for family, (peer, stream_peer, models) in _families(shape[2]).items():
            if family in ("scattering", "signals") and shape[1] < 30:
                continue
            _warm_up(family, _table(300, min(shape[1], 260), 2, shape[3]))
            contenders = {type(peer).__name__: partial(_methods, peer, stream_peer, table)}
            contenders |= {type(m).__name__: partial(_methods, m, m, table) for m in models}
            compare(f"{shape}, {family}: ratios are our time over the peer's", contenders, 1)


def small() -> None:
    _sweep(SMALL)


def wide() -> None:
    _sweep(WIDE)


def long() -> None:
    _sweep(LONG)


def _as_frame(X: Any) -> pd.DataFrame:
    """Turn every fourth column into text, and blank a twentieth of another fourth."""
    frame, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(1)
    for name in frame.columns[::4]:
        frame[name] = "level " + (4 * frame[name]).round().astype(int).astype(str)
    for name in frame.columns[1::4]:
        frame[name] = frame[name].mask(rng.random(len(X)) < 0.05)
    return frame


def frames() -> None:
    """A raw frame. The peers need an imputer, a scaler and a one-hot encoder."""
    X, *targets = _table(10_000, 20, 4, "f8")
    table = _as_frame(X), *targets
    for family, (peer, _, models) in list(_families(4).items())[:4]:
        _warm_up(family, _table(300, 20, 2, "f8"))
        peer = make_pipeline(hand_encoder(), seeded(peer, 0))
        contenders = {type(m).__name__: partial(_methods, m, None, table) for m in (peer, *models)}
        compare(f"A raw frame, {family}: ratios are our time over the peer's", contenders, 1)


def searches() -> None:
    """Each class in a Pipeline, in a search of four fits and a refit."""
    table = _table(1000, 32, 4, "f8")

    def search(model: Any, run: Run) -> None:
        last = [] if hasattr(model, "predict") else [RidgeClassifier()]
        pipeline = make_pipeline(StandardScaler(), seeded(model, 0), *last)
        if type(model).__module__.startswith("skgreedy."):
            pipeline = sg.StreamingPipeline(pipeline.steps)
        with run.timing("search"):
            found = GridSearchCV(pipeline, {"standardscaler__with_mean": [True, False]}, cv=2)
            found.fit(table[0], table[2 if is_regressor(model) else 1])
        run.report(score=found.best_score_)

    for family, (peer, _, models) in _families(4).items():
        contenders = {type(m).__name__: partial(search, m) for m in (peer, *models)}
        compare(f"{family}: ratios are our time over the peer's", contenders, 3)


def ten_times_the_rows() -> None:
    X, y, target = _table(200_000, 16, 4, "f4")
    models = [
        make(16)
        for make in (
            sg.OrthogonalGreedyRegressor,
            sg.RelaxedGreedyRegressor,
            sg.PureGreedyRegressor,
        )
    ]
    models += [
        make(64)
        for make in (
            sg.ODARegressor,
            sg.ODAClassifier,
            sg.TreeODAClassifier,
            sg.ODAClusterer,
            sg.TreeODAClusterer,
        )
    ]
    for model in [*models, sg.WaveletPyramid(), sg.ScatteringFeatures()]:
        costs = []
        for n_rows in (400, 40_000, 400_000):
            rows, fitted = X[:n_rows], seeded(model, 0)
            tracemalloc.start()
            start = time.perf_counter()
            fitted.fit(rows, (target if is_regressor(model) else y)[:n_rows])
            getattr(fitted, "predict" if hasattr(fitted, "predict") else "transform")(rows)
            costs.append((time.perf_counter() - start, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        seconds, memory = np.divide(costs[2], costs[1])
        print(f"{type(model).__name__:<28} time x {seconds:.1f}, memory x {memory:.1f}", flush=True)


def first_calls() -> None:
    def seconds(setup: str, timed: str, cache: str) -> float:
        lines = [f"import os, time; os.environ['NUMBA_CACHE_DIR'] = {cache!r}", setup]
        lines += ["start = time.perf_counter()", timed, "print(time.perf_counter() - start)"]
        code = "; ".join(lines)
        return float(
            subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
        )

    compileall.compile_dir(Path(sg.__file__).parent, quiet=1)  # As pip does when it installs.
    modules = "import sklearn.base, sklearn.frozen, sklearn.model_selection, sklearn.pipeline"
    print(f"import: {np.median([seconds(modules, 'import skgreedy', '') for _ in range(3)]):.3f} s")
    setup = "import numpy as np, skgreedy; X = np.random.default_rng(0).random((200, 16))"
    setup += "; y = 1 * (X[:, 0] > X[:, 1])"
    for name in sg.__all__:
        if hasattr(getattr(sg, name), "fit") and not issubclass(getattr(sg, name), Pipeline):
            with tempfile.TemporaryDirectory() as cache:
                cold, warm = (
                    seconds(setup, f"skgreedy.{name}().fit(X, y)", cache) for _ in range(2)
                )
            print(f"{name:<28} empty cache {cold:.1f} s, then {warm:.2f} s", flush=True)


def parallel_search() -> None:
    X, y, _ = _table(10_000, 32, 10, "f4")
    grid = {
        "odaclassifier__max_prototypes": [200, 400, 600, 800],
        "waveletpyramid__wavelet": ["haar", "db2", "sym4", "coif1"],
    }

    def search(n_jobs: int, run: Run) -> None:
        pipeline = make_pipeline(sg.WaveletPyramid(), sg.ODAClassifier(random_state=0))
        with threadpool_limits(1), run.timing("search"):
            found = GridSearchCV(pipeline, grid, n_jobs=n_jobs, refit=False).fit(X, y)
        run.report(score=found.cv_results_["mean_test_score"].max())

    compare("80 fits, one BLAS thread", {f"n_jobs={n}": partial(search, n) for n in (2, 1)}, 1)


if __name__ == "__main__":
    main(small, wide, long, frames, searches, ten_times_the_rows, first_calls, parallel_search)
