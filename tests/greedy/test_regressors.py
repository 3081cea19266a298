"""What a fitted regressor offers, and how well the defaults choose."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.datasets import make_friedman1

from skgreedy import (
    Dictionary,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)
from skgreedy._core.losses import HalfSquaredError
from skgreedy.greedy.dictionaries._ridges import SigmoidDictionary
from skgreedy.greedy.rules._network import Network

DICTIONARIES = ["relu", RidgeDictionary(3), "heaviside", "sigmoid", "stump", "box", "features"]
RULES = {
    "refined": OrthogonalGreedyRegressor(8, cv=2, random_state=0),
    "penalised": OrthogonalGreedyRegressor(8, refine=False, alpha=1e-4, random_state=0),
    "orthogonal": OrthogonalGreedyRegressor(8, refine=False, alpha=0, random_state=0),
    "relaxed": RelaxedGreedyRegressor(8, random_state=0),
    "pure": PureGreedyRegressor(8, shrinkage=0.7, random_state=0),
}


def rule(name, **parameters):
    return clone(RULES[name]).set_params(**parameters)


def table(n_rows=200):
    X = np.random.default_rng(0).standard_normal((n_rows, 3))
    return X * [1, 10, 0.1] + 5, np.c_[np.sin(X[:, 0]) + X[:, 1], 50 * (X[:, 2] + X[:, 0] ** 2 / 4)]


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("dictionary", DICTIONARIES, ids=str)
@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("outputs, fit_intercept", [(0, False), ([0, 1], True)])
def test_every_rule_works_with_every_dictionary(name, dictionary, outputs, fit_intercept):
    X, y = table()
    X, y = X if fit_intercept else X - 5, y[:, outputs]
    model = rule(name, dictionary=dictionary, fit_intercept=fit_intercept).fit(X, y)
    stages = list(model.staged_predict(X))
    assert model.score(X, y) > 0.6
    assert len(stages) == len(model.atoms_) == model.n_atoms_
    assert_allclose(stages[-1], model.predict(X), atol=1e-8)
    assert_allclose([rms(stage - y) for stage in stages], model.residual_norms_, rtol=1e-7)
    assert_allclose(model.variation_norm_, np.abs(model.atom_coef_).sum(axis=0))
    assert np.shape(model.intercept_) == y.shape[1:]
    assert fit_intercept or model.intercept_ == 0
    assert hasattr(model, "coef_") == (dictionary == "features")


@pytest.mark.parametrize("dictionary", DICTIONARIES, ids=str)
def test_the_formula_equals_predict_whatever_the_names(dictionary):
    X, y = table()
    frame = pd.DataFrame(X, columns=["E", "lambda", 'it\'s "x^2" (µm)\n\\ + print(1)'])
    for data, names in [(frame, frame.columns), (X, ["x0", "x1", "x2"])]:
        model = rule("orthogonal", n_atoms=3, dictionary=dictionary).fit(data, y)
        for formula, predicted in zip(model.to_expression(), model.predict(data).T, strict=True):
            parsed = sympy.sympify(formula)
            for row, value in zip(X[:3], predicted, strict=False):
                point = dict(zip(map(sympy.Symbol, names), map(sympy.Float, row), strict=True))
                assert float(parsed.xreplace(point)) == pytest.approx(value)


def test_a_long_formula_parses():
    X, y = table()
    model = rule("pure", n_atoms=70, dictionary="features", shrinkage=0.05).fit(X, y[:, 0])
    function = sympy.lambdify(sympy.symbols("x0:3"), sympy.sympify(model.to_expression()))
    assert_allclose(function(*X.T), model.predict(X))


@pytest.mark.parametrize("dictionary", DICTIONARIES, ids=str)
def test_gradient_equals_finite_differences(dictionary):
    X, y = table()
    model = rule("refined", dictionary=dictionary).fit(X, y)
    points = X[:5] + 0.001
    numeric = [approx_fprime(x, lambda x: model.predict(x[None])[0], 1e-7) for x in points]
    assert_allclose(model.predict_gradient(points), numeric, rtol=1e-4, atol=1e-4)
    assert model.fit(X, y[:, 0]).predict_gradient(X).shape == X.shape


@pytest.mark.parametrize(
    "dictionary", [RidgeDictionary(1), RidgeDictionary(3), SigmoidDictionary()]
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_refinement_gradient_equals_finite_differences(dictionary, n_outputs):
    rng = np.random.default_rng(0)
    start = rng.normal(size=(4, 3)), rng.normal(size=(4, n_outputs)), rng.normal(size=n_outputs)
    network = Network(dictionary._activation, HalfSquaredError(), *start, 0.1, True)
    blocks = [(rng.normal(size=(3, 30)), rng.normal(size=(n_outputs, 30)), rng.random(30) / 30)]
    numeric = approx_fprime(network.start, lambda point: network.objective(point, blocks)[0])
    assert_allclose(network.objective(network.start, blocks)[1], numeric, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", RULES)
def test_outputs_count_equally_whatever_their_units(name):
    X, y = table()
    scaled = rule(name).fit(X, y * [1e9, 1e-9]).predict(X) / [1e9, 1e-9]
    assert_allclose(scaled, rule(name).fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("name", ["orthogonal", "relaxed", "pure"])
@pytest.mark.parametrize("dictionary", ["relu", "stump"])
def test_a_warm_start_continues_the_same_run(name, dictionary):
    X, y = table()
    warm = rule(name, n_atoms=4, dictionary=dictionary, warm_start=True).fit(X, y)
    cold = rule(name, dictionary=dictionary).fit(X, y)
    assert_allclose(warm.set_params(n_atoms=8).fit(X, y).predict(X), cold.predict(X), atol=1e-6)
    assert_allclose(warm.residual_norms_, cold.residual_norms_)


def test_a_warm_start_grows_a_refined_model():
    X, y = table()
    model = rule("refined", n_atoms=4, warm_start=True).fit(X, y)
    before = model.residual_norms_[-1]
    model.set_params(n_atoms=12).fit(X, y)
    assert model.n_atoms_ == 12 and model.residual_norms_[-1] < 0.6 * before


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("n_atoms", ["auto", 200])
def test_tol_stops_at_the_first_size_that_meets_it(name, n_atoms):
    X, y = table()
    model = rule(name, n_atoms=n_atoms, tol=0.12).fit(X, y[:, 0])
    assert model.stop_reason_ == "tol"
    assert rms(model.predict(X) - y[:, 0]) <= 0.12 * y[:, 0].std() < model.residual_norms_[-2]


def test_a_larger_penalty_gives_a_smaller_variation_norm():
    X, y = table()
    norms = [rule("refined", alpha=a).fit(X, y[:, 0]).variation_norm_ for a in (1e-4, 1e-2, 0.1, 9)]
    assert np.all(np.diff(norms) < 0) and norms[-1] == 0


def test_refinement_lowers_the_error_on_a_smooth_function():
    X = np.random.default_rng(0).random((4000, 3))
    y = np.sin(np.pi * X).prod(axis=1)
    errors = [
        rms(rule(name, n_atoms=48).fit(X[:2000], y[:2000]).predict(X[2000:]) - y[2000:])
        for name in ("refined", "orthogonal")
    ]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("n_rows, width, most", [(200, 10, 1.6), (600, 200, 1.7)])
def test_defaults_on_small_and_wide_noisy_tables(n_rows, width, most):
    X, y = make_friedman1(n_rows + 2000, width, noise=1, random_state=0)
    model = OrthogonalGreedyRegressor(random_state=0).fit(X[:n_rows], y[:n_rows])
    # The noise alone is 1, and a linear model's error is 2.6.
    assert rms(model.predict(X[n_rows:]) - y[n_rows:]) < most


@pytest.mark.parametrize(
    "cls", [OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor]
)
def test_defaults_do_not_learn_noise(cls):
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 5)), rng.standard_normal(300)
    model = cls(random_state=0).fit(X, y)
    assert model.stop_reason_ == "validation"
    assert rms(model.predict(rng.random((1000, 5)))) < 0.25


def test_growth_waits_for_a_target_that_no_few_atoms_show():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    y = np.sin(9 * X).prod(axis=1)
    model = rule("orthogonal", n_atoms="auto").fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.9


def test_prediction_holds_only_a_block_of_atom_values():
    X, y = table()
    model = rule("pure", n_atoms=100).fit(X, y[:, 0])
    rows = np.tile(X, (1000, 1))
    tracemalloc.start()
    predicted = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows.nbytes
    assert_allclose(predicted[-200:], model.predict(X))


class Broken(Dictionary):
    def __init__(self, atoms=None):
        self.atoms = atoms

    def find(self, search):
        if self.atoms is None:
            raise KeyboardInterrupt
        return self.atoms

    def evaluate(self, X, atoms):
        return X[:, :1] * atoms.T


def test_faults_in_a_users_dictionary_are_named():
    X, y = table()
    with pytest.raises(ValueError, match=r"Broken\.find .* one atom a row"):
        rule("pure", dictionary=Broken([1.0])).fit(X, y)
    with pytest.raises(ValueError, match=r"Broken\.evaluate must return finite"):
        rule("pure", dictionary=Broken([[np.nan]])).fit(X, y)
    with pytest.raises(NotImplementedError, match="Broken to define gradient"):
        rule("pure", dictionary=Broken([[1.0]])).fit(X, y).predict_gradient(X)


def test_an_interrupted_fit_leaves_the_model():
    X, y = table()
    model = rule("pure").fit(X, y)
    before = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(dictionary=Broken()).fit(X, y)
    assert_array_equal(model.predict(X), before)
