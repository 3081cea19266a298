"""One dictionary beside scikit-learn: streams, sparse regression and scale."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import OrthogonalMatchingPursuit, SGDRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Run, compare, load, main
from skgreedy import OrthogonalGreedyRegressor

OURS = "OrthogonalGreedyRegressor"


def _standardised(model: Any) -> Any:
    pipeline = make_pipeline(StandardScaler(), model)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def _ours(seed: int) -> Any:
    return OrthogonalGreedyRegressor(dictionary="relu", random_state=seed)


def _long_mlp(seed: int) -> Any:
    mlp = MLPRegressor(max_iter=2000, tol=1e-6, n_iter_no_change=30, random_state=seed)
    return _standardised(mlp)


def _boosting(seed: int) -> Any:
    return HistGradientBoostingRegressor(random_state=seed)


def _fit(make: Callable[[int], Any], data: tuple[Any, ...], run: Run) -> None:
    X, y, X_test, y_test = data
    with run.timing("fit"):
        model = make(run.seed).fit(X, y)
    with run.timing("predict"):
        predicted = model.predict(X_test)
    run.report(rmse=root_mean_squared_error(y_test, predicted))
    if hasattr(model, "n_atoms_"):
        run.report(atoms=model.n_atoms_)


def _warm_up() -> None:
    OrthogonalGreedyRegressor(2).fit(np.eye(9), np.arange(9))


def _one_pass(make: Callable[[int], Any], data: tuple[Any, ...], run: Run) -> None:
    X, y, X_test, y_test = data
    order, model = np.random.default_rng(run.seed).permutation(len(X)), make(run.seed)
    mean, spread = y.mean(), y.std()
    with run.timing("fit"):
        for start in range(0, len(X), 256):
            rows = order[start : start + 256]
            model.partial_fit(X[rows], (y[rows] - mean) / spread)
    run.report(rmse=root_mean_squared_error(y_test, model.predict(X_test) * spread + mean))


def streams() -> None:
    _warm_up()
    for table in ["kin8nm", "california_housing", "protein"]:
        data = load(table, standardise=True)
        contenders = {
            "ours, one pass": partial(_one_pass, _ours, data),
            "ours, fit": partial(_fit, _ours, data),
            "MLPRegressor, one pass": partial(
                _one_pass, lambda s: MLPRegressor(random_state=s), data
            ),
        }
        compare(table, contenders)


def _synthetic(n_rows: int, width: int, dtype: type = float, seed: int = 0) -> tuple[Any, ...]:
    """Return a noisy function of three columns, as training rows and 5,000 test rows."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows + 5000, width)).astype(dtype)
    y = np.tanh(X[:, 0] * X[:, 1]) + np.hypot(1, X[:, 0] - X[:, -1]) + rng.normal(0, 0.3, len(X))
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def one_row() -> None:
    _warm_up()
    X, y, _, _ = _synthetic(8192, 8)

    def calls(make: Callable[[], Any], run: Run) -> None:
        model = make()
        for method, arrays in [("partial_fit", (X, y)), ("predict", (X,))]:
            with run.timing(method):
                for row in range(len(X)):
                    getattr(model, method)(*(array[row : row + 1] for array in arrays))

    makers = {OURS: partial(_ours, 0), "SGDRegressor": SGDRegressor}
    compare("8,192 calls of one row", {name: partial(calls, make) for name, make in makers.items()})


def long_stream() -> None:
    model, (_, _, X_test, y_test) = _ours(0), _synthetic(0, 8, seed=99)

    def more_rows(seed: int, run: Run) -> None:
        with run.timing("partial_fit"):
            model.partial_fit(*_synthetic(250_000, 8, seed=seed)[:2])
        run.report(
            rmse=root_mean_squared_error(y_test, model.predict(X_test)), atoms=model.n_atoms_
        )

    parts = {f"rows to {250_000 * (k + 1):,}": partial(more_rows, k) for k in range(6)}
    compare("One stream, 250,000 rows at a time", parts, seeds=1)


def matching_pursuit() -> None:
    for shape in [(2000, 10_000), (20_000, 1000)]:
        rng = np.random.default_rng(0)
        X = rng.standard_normal(shape)
        X -= X.mean(axis=0)
        X /= np.linalg.norm(X, axis=0)
        y = X[:, :100] @ rng.standard_normal(100) + rng.normal(0, 0.01, len(X))
        data = X, y - y.mean(), X, y - y.mean()
        ours = OrthogonalGreedyRegressor(100, dictionary="features", refine=False, alpha=0)
        models = {OURS: ours}
        # The data are centred already, so the peer may skip that.
        for intercept in [True, False]:
            peer = OrthogonalMatchingPursuit(n_nonzero_coefs=100, fit_intercept=intercept)
            models[f"peer, fit_intercept={intercept}"] = peer
        contenders = {k: partial(_fit, lambda _, m=m: m, data) for k, m in models.items()}
        compare(f"100 of the columns of {shape}", contenders, seeds=5)
        print(
            "  largest gap in coef_", max(abs(m.coef_ - ours.coef_).max() for m in models.values())
        )


def shapes() -> None:
    _warm_up()
    for shape in [(100, 2), (100, 1000), (10_000, 2), (10_000, 100), (10_000, 1000)]:
        makers = {OURS: _ours, "MLPRegressor": _long_mlp, "HistGradientBoosting": _boosting}
        data = _synthetic(*shape)
        compare(str(shape), {k: partial(_fit, make, data) for k, make in makers.items()}, seeds=1)


def million_rows() -> None:
    _warm_up()
    makers = {
        "refined ridges": _ours,
        "32 atoms": lambda seed: OrthogonalGreedyRegressor(32, random_state=seed),
        "32 atoms, paper's rule": lambda _: OrthogonalGreedyRegressor(32, refine=False, alpha=0),
        "HistGradientBoosting": _boosting,
    }

    def traced(make: Callable[[int], Any], data: tuple[Any, ...], run: Run) -> None:
        tracemalloc.start()
        _fit(make, data, run)
        run.report(allocated_MB=tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()

    for n_rows in [100_000, 1_000_000]:
        data = _synthetic(n_rows, 10)
        contenders = {name: partial(traced, make, data) for name, make in makers.items()}
        compare(f"{n_rows:,} x 10, {data[0].nbytes / 1e6:.0f} MB", contenders, seeds=1)


if __name__ == "__main__":
    main(streams, one_row, long_stream, matching_pursuit, shapes, million_rows)
