"""SignalFeatures with ODAClassifier, beside aeon's MiniRocket and MultiRocket-Hydra."""

from functools import cache, partial

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.harness import compare, geometric_mean, load, main
from skgreedy import ODAClassifier, ScatteringFeatures, SignalFeatures
from skgreedy.wavelets.scattering._geometry import geometry_for
from skgreedy.wavelets.scattering._tables import tables_for

_UCR_NAMES = """adiac arrowhead beef beetlefly car cbf chlorineconcentration coffee computers crop
diatomsizereduction distalphalanxoutlinecorrect dodgerloopday earthquakes ecg200 ecg5000
eoghorizontalsignal fiftywords forda fungi gesturepebblez1 gunpoint osuleaf"""
UCR = [f"ucr_{name}" for name in _UCR_NAMES.split()]
# The features were designed on training rows of the first half.
HALVES = {"design half": UCR[::2], "other half": UCR[1::2], "all": UCR}
CHANNELS = {"uea_basicmotions": "last", "uea_japanesevowels": "first"}
PEERS = {"MiniRocket": "MiniRocketClassifier", "Hydra": "MultiRocketHydraClassifier"}
# The penalties that aeon's classifiers try.
ALPHAS = np.logspace(-3, 3, 10)


def _model(kind, seed, channels=None):
    if kind in PEERS:
        from aeon.classification import convolution_based

        return getattr(convolution_based, PEERS[kind])(random_state=seed, n_jobs=1)
    learner = RidgeClassifierCV(ALPHAS) if kind == "ridge" else ODAClassifier(random_state=seed)
    return make_pipeline(SignalFeatures(channels=channels), learner)


def _for_aeon(X, channels=None):
    """Return (rows, channels, samples), with gaps bridged by lines and zeros for padding."""
    X = X.swapaxes(1, 2) if channels == "last" else X.reshape(len(X), -1, X.shape[-1])
    X = np.array(X, np.float32, order="C")
    for signal in X.reshape(-1, X.shape[-1]):
        if len(seen := np.flatnonzero(~np.isnan(signal))) < len(signal):
            signal[:] = np.interp(np.arange(len(signal)), seen, signal[seen], right=0)
    return X


@cache
def _compile(kind, channels):
    shape = {None: (60, 50), "first": (60, 3, 50), "last": (60, 50, 3)}[channels]
    X = np.random.default_rng(0).standard_normal(shape, np.float32)
    X = _for_aeon(X, channels) if kind in PEERS else X
    _model(kind, 0, channels).fit(X, np.arange(60) % 3).predict(X[:17])


def _fit_and_predict(kind, name, run):
    (X, y, X_test, y_test), channels = load(name), CHANNELS.get(name)
    if kind in PEERS:
        X, X_test = _for_aeon(X, channels), _for_aeon(X_test, channels)
    _compile(kind, channels)
    # A user's first fit builds the scattering filters, so every run does.
    tables_for.cache_clear()
    geometry_for.cache_clear()
    with run.timing("fit and predict"):
        model = _model(kind, run.seed, channels).fit(X, y)
        # Hydra's features of all the test rows would not fit in memory.
        size = 1000 if kind == "Hydra" else len(X_test)
        labels = [model.predict(X_test[i : i + size]) for i in range(0, len(X_test), size)]
    run.report(accuracy=100 * np.mean(np.concatenate(labels) == y_test))


def compare_on(name, kinds, seeds=None):
    return compare(name, {kind: partial(_fit_and_predict, kind, name) for kind in kinds}, seeds)


def summarise(results):
    """Print each half's mean accuracy, and the geometric mean of the ratios of time to ours."""
    for half, names in HALVES.items():
        rows = [results[name] for name in names if name in results]
        print(f"\n{half}: {len(rows)} sets")
        for kind in rows[0]:
            accuracy = np.mean([row[kind]["accuracy"] for row in rows])
            ratios = (row[kind]["fit and predict"] / row["ours"]["fit and predict"] for row in rows)
            print(f"  {kind:<12}accuracy {accuracy:.2f}  time {geometric_mean(ratios):.2f}x")


def minirocket():
    summarise({n: compare_on(n, ["ours", "ridge"]) | compare_on(n, ["MiniRocket"], 1) for n in UCR})


def hydra(names=UCR):
    """It takes minutes on the larger sets, so it runs once."""
    summarise({n: compare_on(n, ["ours"]) | compare_on(n, ["Hydra"], 1) for n in names})


def hydra_on_small_sets():
    hydra([name for name in UCR if load(name)[0].size + load(name)[2].size < 100_000])


def speech_and_sensors():
    for name in "fsdd", *CHANNELS:
        compare_on(name, ["ours"])
        compare_on(name, ["MiniRocket"], 1)


def _calls(make, X, run):
    make().fit(X[:20]).transform(X[:20])
    with run.timing("fit_transform"):
        (model := make()).fit_transform(X)
    with run.timing("transform"):
        model.transform(X)
    with run.timing("100 single rows"):
        for index in range(100):
            model.transform(X[None, index % len(X)])
    if hasattr(model, "partial_fit"):
        with run.timing("partial_fit by 32"):
            model = make()
            for start in range(0, len(X), 32):
                model.partial_fit(X[start : start + 32])


def transformers():
    from aeon.transformations.collection.convolution_based import MiniRocket

    for shape in (50, 1, 150), (4000, 1, 500), (300, 12, 256), (200, 1, 8192):
        X = np.random.default_rng(0).standard_normal(shape, np.float32)
        makers = {"ours": partial(SignalFeatures, channels="first"), "MiniRocket": MiniRocket}
        compare(f"{shape}", {name: partial(_calls, make, X) for name, make in makers.items()})


def _one_recording(make, length, run):
    make().fit(np.random.default_rng(0).random((20, 100)))
    X = np.random.default_rng(0).standard_normal((1, length))
    tables_for.cache_clear()
    with run.timing("partial_fit"):
        model = make().partial_fit(X)
    with run.timing("transform"):
        model.transform(X)


def long_recordings():
    for length in 1_000_000, 10_000_000:
        makers = SignalFeatures, ScatteringFeatures
        contenders = {make.__name__: partial(_one_recording, make, length) for make in makers}
        compare(f"one recording of {length:,} samples", contenders)


if __name__ == "__main__":
    # aeon's classifiers set numba and PyTorch to `n_jobs` threads, and this holds BLAS to match.
    with threadpool_limits(1):
        main(
            minirocket,
            hydra,
            hydra_on_small_sets,
            speech_and_sensors,
            transformers,
            long_recordings,
        )
