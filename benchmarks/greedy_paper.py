"""The experiment of Siegel & Xu, and measured against predicted orders of convergence."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from scipy.stats import qmc

from benchmarks.harness import Run, compare, main
from skgreedy import (
    HalfSpaceDictionary,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)

EXACT = HalfSpaceDictionary(exact=True, normalize=False)
paper_rule = partial(OrthogonalGreedyRegressor, refine=False, alpha=0, fit_intercept=False)


def equation_57(X: Any) -> Any:
    return np.sin(np.pi * X.sum(axis=1)) ** 2 * np.sin(np.pi * (X[:, 0] - X[:, 1] ** 2))


def _order(errors: Any) -> float:
    return -np.polyfit(np.log(np.arange(10, len(errors)) + 1), np.log(errors[10:]), 1)[0]


def _points(n_points: int, seed: int) -> Any:
    return np.random.default_rng(seed).random((n_points, 2))


def _converge(model: Any, target: Callable[[Any], Any], n_points: int, run: Run) -> None:
    X = _points(n_points, run.seed)
    with run.timing("fit"):
        errors = model.set_params(random_state=run.seed).fit(X, target(X)).residual_norms_
    run.report(order=_order(errors), error=errors[-1])


@njit
def _turn(pivot: int, order: Any, x: Any, residual: Any) -> float:
    """Return the best |sum| on one side of a line that turns about a point."""
    total = inside = best = 0.0
    for point in range(len(x)):
        total += residual[point]
        inside += residual[point] * (x[point] > x[pivot])
    for point in order:
        if point != pivot:
            inside += -residual[point] if x[point] > x[pivot] else residual[point]
        for part in (inside, inside + residual[pivot]):
            best = max(best, abs(part), abs(total - part))
    return best


def sorting_search(X: Any, residual: Any) -> float:
    """The paper's O(N^2 log N) search, with NumPy's vectorised sort and a compiled sweep."""
    x, y = X.T.copy()
    slopes = ((y - y[i]) / (x - x[i] + 1e-300) for i in range(len(x)))
    return max(_turn(i, np.argsort(s), x, residual) for i, s in enumerate(slopes))


def experiment() -> None:
    X = _points(5000, 0)
    y = equation_57(X)
    model = paper_rule(100, dictionary=EXACT).fit(X, y)
    residuals = [y - stage for stage in model.staged_predict(X)]
    sorting_search(X[:9], y[:9])

    def sorting(run: Run) -> None:
        step = 20 * run.seed + 10
        with run.timing("fit"):
            best = sorting_search(X, residuals[step])
        run.seconds["fit"] *= 100
        found = abs(residuals[step] @ EXACT.evaluate(X, model.atoms_[[step + 1]])).item()
        run.report(ours_over_its_optimum=found / best)

    ours = partial(_converge, paper_rule(100, dictionary=EXACT), equation_57)
    contenders = {"branch and bound": partial(ours, 5000), "100 x one sorting search": sorting}
    compare("N = 5,000, 100 steps", contenders, seeds=5)
    compare("N = 50,000, 100 steps", {"branch and bound": partial(ours, 50_000)}, seeds=1)


def _noisy(model: Any, run: Run) -> None:
    """Theorem 1 bounds the squared error less that of the noise."""
    X = _points(20_000, run.seed)
    clean = equation_57(X)
    noise = np.random.default_rng([run.seed, 1]).normal(0, 0.01, len(X))
    errors = model.set_params(random_state=run.seed).fit(X, clean + noise).residual_norms_
    excess = errors**2 - np.mean(noise**2)
    # Once the excess is under the noise, the model is fitting the noise as well.
    run.report(order=_order(np.sqrt(excess[excess > 0.1 * np.mean(noise**2)])))


def orders() -> None:
    def disc(X: Any) -> Any:
        return 1.0 * (np.linalg.norm(X - 0.5, axis=1) < 0.3)

    for power in range(4):
        model = paper_rule(100, dictionary=RidgeDictionary(power) if power else EXACT)
        predicted = 0.5 + (2 * power + 1) / 4
        # The disc has 1/2 a derivative in L2, and the variation space needs k + 3/2.
        theta = 0.5 / (power + 1.5)
        contenders = {
            f"smooth, predicted {predicted}": partial(_converge, model, equation_57, 20_000),
            f"noisy, predicted {predicted}": partial(_noisy, model),
            f"disc, predicted {predicted * theta:.2f}": partial(_converge, model, disc, 20_000),
        }
        compare(f"k = {power}", contenders)


def rules() -> None:
    for dictionary in [EXACT, RidgeDictionary(1)]:
        options = {"n_atoms": 100, "dictionary": dictionary, "fit_intercept": False}
        models = {
            "orthogonal": paper_rule(**options),
            "relaxed": RelaxedGreedyRegressor(**options),
            "pure": PureGreedyRegressor(**options),
            "pure, shrinkage 0.5": PureGreedyRegressor(shrinkage=0.5, **options),
        }
        contenders = {k: partial(_converge, m, equation_57, 5000) for k, m in models.items()}
        compare(str(dictionary), contenders)


def _sines(width: int, power: int, options: dict[str, Any], run: Run) -> None:
    X = qmc.Sobol(width, seed=run.seed).random(32_768)
    fresh = np.random.default_rng(run.seed).random((100_000, width))
    model = OrthogonalGreedyRegressor(
        128, dictionary=RidgeDictionary(power), random_state=run.seed, **options
    )
    with run.timing("fit"):
        model.fit(X, np.sin(np.pi * X).prod(axis=1))
    errors = model.predict(fresh) - np.sin(np.pi * fresh).prod(axis=1)
    run.report(error=np.sqrt(np.mean(errors**2)))


def sines() -> None:
    settings = {"defaults": {}, "paper's rule": {"refine": False, "alpha": 0}}
    for width, power in [(3, 1), (4, 1), (4, 4)]:
        contenders = {name: partial(_sines, width, power, s) for name, s in settings.items()}
        compare(f"Product of sines, d = {width}, k = {power}", contenders)


if __name__ == "__main__":
    main(experiment, orders, rules, sines)
