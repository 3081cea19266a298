"""The default models beside CatBoost, LightGBM and a Gaussian process."""

import pickle
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics import log_loss, mean_pinball_loss, root_mean_squared_error

from benchmarks.harness import REGRESSION_TABLES, Run, compare, geometric_mean, load, main, options
from benchmarks.tables import raw_table, table_names
from skgreedy import (
    ODAClassifier,
    ODARegressor,
    OrthogonalGreedyClassifier,
    OrthogonalGreedyRegressor,
)

THREADS = 2


def _table(name: str) -> tuple[Any, ...]:
    """Return a table with its text as categories, the form that all three libraries take."""
    if name in REGRESSION_TABLES:
        X, y, X_test, y_test = load(name)
        return pd.DataFrame(X).add_prefix("x"), y, pd.DataFrame(X_test).add_prefix("x"), y_test
    X, y, X_test, y_test = raw_table(name)
    text = X.select_dtypes(exclude=["number", "bool"]).columns
    both = pd.concat([X, X_test]).fillna(dict.fromkeys(text, "?"))
    both = both.astype(dict.fromkeys(text, "category"))
    both.columns = [f"x{k}" for k in range(both.shape[1])]
    return both[: len(X)], y, both[len(X) :], y_test


def _ours(X: Any, n_classes: int, seed: int) -> Any:
    make = OrthogonalGreedyClassifier if n_classes else OrthogonalGreedyRegressor
    return make(n_jobs=THREADS, random_state=seed)


def _prototypes(X: Any, n_classes: int, seed: int) -> Any:
    return (ODAClassifier if n_classes else ODARegressor)(n_jobs=THREADS, random_state=seed)


def _catboost(X: Any, n_classes: int, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostClassifier if n_classes else CatBoostRegressor)(
        cat_features=list(X.select_dtypes("category")),
        one_hot_max_size=16 if n_classes > 2 else None,
        thread_count=THREADS,
        random_seed=seed,
        verbose=False,
        allow_writing_files=False,
    )


def _lightgbm(X: Any, n_classes: int, seed: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    make = LGBMClassifier if n_classes else LGBMRegressor
    return make(n_jobs=THREADS, random_state=seed, verbose=-1)


def _fastest(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _contender(make: Callable[..., Any], name: str, run: Run) -> None:
    X, y, X_test, y_test = _table(name)
    n_classes = len(set(y)) if name.startswith("classify") else 0
    model = make(X, n_classes, run.seed)
    with run.timing("fit"):
        model.fit(X, y)
    predict = model.predict_proba if n_classes else model.predict
    predicted = predict(X_test)
    run.seconds["predict"] = _fastest(partial(predict, X_test))
    run.seconds["one row"] = _fastest(partial(predict, X_test[:1]))
    if n_classes:
        run.report(loss=log_loss(y_test, predicted, labels=model.classes_))
        run.report(error=np.mean(model.classes_[predicted.argmax(axis=1)] != y_test))
    else:
        run.report(loss=root_mean_squared_error(y_test, predicted))
    run.report(kB=len(pickle.dumps(model)) / 1e3)


def _against_boosting(names: list[str]) -> None:
    """The peers run once, on their default seed: CatBoost takes minutes on some tables."""
    ours, results = {"greedy": _ours, "prototypes": _prototypes}, []
    for name, make in product(names[:4], ours.values()):
        _contender(make, name, Run(0))  # Loads the kernels.
    for name in names:
        peers = {"CatBoost": _catboost, "LightGBM": _lightgbm}
        results.append(
            compare(name, {k: partial(_contender, make, name) for k, make in ours.items()})
            | compare(name, {k: partial(_contender, make, name) for k, make in peers.items()}, 1)
        )
    for rival in (*ours, "LightGBM"):
        print(f"\n{rival} over CatBoost, as a geometric mean and at worst")
        for key in [key for key in results[0]["greedy"] if key != "peak_MB"]:
            # A table on which CatBoost makes no error has no ratio of errors.
            usable = [(n, r) for n, r in zip(names, results, strict=True) if r["CatBoost"][key]]
            ratios = [r[rival][key] / r["CatBoost"][key] for _, r in usable]
            worst = usable[int(np.argmax(ratios))][0]
            halves = " and ".join(f"{geometric_mean(ratios[k::2]):.3f}" for k in (0, 1))
            print(f"  {key}: {geometric_mean(ratios):.3f} ({halves}); {max(ratios):.3f} on {worst}")
        older = [n in REGRESSION_TABLES for n in names]
        raw = [r for r, skip in zip(results, older, strict=True) if not skip]
        for key in ("loss", "fit") * any(older):
            ratio = geometric_mean(r[rival][key] / r["CatBoost"][key] for r in raw)
            print(f"  {key}, on the raw tables alone: {ratio:.3f}")


def regression() -> None:
    _against_boosting([*table_names(OrthogonalGreedyRegressor()), *REGRESSION_TABLES])


def classification() -> None:
    _against_boosting(table_names(OrthogonalGreedyClassifier()))


def _borehole(U: Any) -> Any:
    low, high = (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045],
    )
    bore, reach, upper, upper_head, lower, lower_head, length, conductivity = qmc.scale(
        U, low, high
    ).T
    log = np.log(reach / bore)
    resistance = log * (1 + upper / lower) + 2 * length * upper / (bore**2 * conductivity)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


def _ishigami(U: Any) -> Any:
    a, b, c = (np.pi * (2 * U - 1)).T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def _friedman(U: Any) -> Any:
    return 10 * np.sin(np.pi * U[:, 0] * U[:, 1]) + 20 * (U[:, 2] - 0.5) ** 2 + U[:, 3:5] @ [10, 5]


def _piston(U: Any) -> Any:
    low, high = [30, 0.005, 0.002, 1000, 9e4, 290, 340], [60, 0.02, 0.01, 5000, 11e4, 296, 360]
    mass, area, start, spring, pressure, ambient, filling = qmc.scale(U, low, high).T
    force, gas = (
        pressure * area + 19.62 * mass - spring * start / area,
        pressure * start * ambient / filling,
    )
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / volume**2))


SIMULATORS = {_borehole: 8, _ishigami: 3, _friedman: 10, _piston: 7}


def _emulate(function: Callable[[Any], Any], n_points: int, ours: bool, run: Run) -> None:
    width = SIMULATORS[function]
    U = qmc.Sobol(width, seed=run.seed).random(n_points)
    fresh = np.random.default_rng(run.seed).random((2000, width))
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(width))
    process = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=run.seed
    )
    with run.timing("fit"):
        model = (_ours(U, 0, run.seed) if ours else process).fit(U, function(U))
    truth = function(fresh)
    run.report(error=root_mean_squared_error(truth, model.predict(fresh)) / truth.std())


def _against_process(functions: list[Any], sizes: list[int], seeds: int | None = None) -> None:
    _emulate(_ishigami, 128, True, Run(0))
    for function in functions:
        for size in sizes:
            names = {"ours": True, "Gaussian process": False}
            contenders = {k: partial(_emulate, function, size, ours) for k, ours in names.items()}
            compare(f"{function.__name__[1:]}, {size} points", contenders, seeds)


def simulators() -> None:
    _against_process(list(SIMULATORS), [128, 512])


def large_simulator() -> None:
    _against_process([_piston], [2048], seeds=1)


def quantiles() -> None:
    coverages, ratios = [], []
    for name in table_names(OrthogonalGreedyRegressor()):
        X, y, X_test, y_test = _table(name)
        # Boosting takes at most 255 categories.
        usable = [k for k in X if X[k].dtype != "category" or len(X[k].cat.categories) < 256]
        ends, losses = np.empty((options.seeds, 2, len(y_test))), np.empty((options.seeds, 2, 2))
        for seed, side in np.ndindex(options.seeds, 2):
            level = {"loss": "quantile", "quantile": (0.05, 0.95)[side]}
            ends[seed, side] = _ours(X, 0, seed).set_params(**level).fit(X, y).predict(X_test)
            peer = HistGradientBoostingRegressor(random_state=seed, **level).fit(X[usable], y)
            for k, predicted in enumerate([ends[seed, side], peer.predict(X_test[usable])]):
                losses[seed, side, k] = mean_pinball_loss(
                    y_test, predicted, alpha=level["quantile"]
                )
        coverages.append(np.mean((ends[:, 0] <= y_test) & (y_test <= ends[:, 1])))
        ratios.append(losses[..., 0].mean() / losses[..., 1].mean())
        print(
            f"{name}: coverage {coverages[-1]:.3f}, loss over boosting's {ratios[-1]:.3f}",
            flush=True,
        )
    print(f"Mean coverage {np.mean(coverages):.3f}, loss {geometric_mean(ratios):.3f}")


def huber() -> None:
    """R2 lost when 2% of the training targets lie 50 to 1,000 standard deviations too high."""
    costs = []
    for name in table_names(OrthogonalGreedyRegressor()):
        (X, y, X_test, y_test), scores = _table(name), np.zeros(2)
        for seed in range(options.seeds):
            rng, model = np.random.default_rng(seed), _ours(X, 0, seed).set_params(loss="huber")
            absurd = (rng.random(len(y)) < 0.02) * rng.uniform(50, 1000, len(y)) * y.std()
            scores += [model.fit(X, y + extra).score(X_test, y_test) for extra in (0, absurd)]
        costs.append((scores[0] - scores[1]) / options.seeds)
        print(f"{name}: R2 {scores[0] / options.seeds:.4f}, lost {costs[-1]:.4f}", flush=True)
    print(f"Mean {np.mean(costs):.4f}, worst {max(costs):.4f}")


def threads() -> None:
    def fit(make: Any, name: str, n_jobs: int, run: Run) -> None:
        X, y, X_test, _ = load(name)
        make().fit(X[:500], y[:500])
        with run.timing("fit"):
            model = make(n_jobs=n_jobs, random_state=run.seed).fit(X, y)
        run.report(checksum=model.predict(X_test).sum() % 1000)

    for make, name in [
        (OrthogonalGreedyRegressor, "protein"),
        (ODARegressor, "protein"),
        (ODAClassifier, "letter"),
    ]:
        contenders = {f"n_jobs={n}": partial(fit, make, name, n) for n in (2, 1)}
        compare(f"{make.__name__}, {name}", contenders)


if __name__ == "__main__":
    main(regression, classification, simulators, large_simulator, quantiles, huber, threads)
