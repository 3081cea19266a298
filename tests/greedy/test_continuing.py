"""Calls that build on earlier ones: warm starts, and parameters that have changed in between."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgreedy import (
    Dictionary,
    HalfSpaceDictionary,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)

RULES = {
    "default": OrthogonalGreedyRegressor(6, cv=2, random_state=0),
    "paper": OrthogonalGreedyRegressor(6, refine=False, alpha=0, cv=2, random_state=0),
    "relaxed": RelaxedGreedyRegressor(6, cv=2, random_state=0),
    "pure": PureGreedyRegressor(6, cv=2, random_state=0),
}
every_rule = pytest.mark.parametrize("model", RULES.values(), ids=RULES)
both_methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def table(seed, n_rows=256):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 3 + np.abs(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n_rows)


@every_rule
@pytest.mark.parametrize(
    "dictionary, n_atoms",
    [(name, 6) for name in ["relu", "sigmoid", "heaviside", "stump", "box", "features"]]
    + [("relu", "auto"), ("stump", "auto")],
)
def test_a_warm_start_on_moved_rows_is_as_good_as_a_cold_one(model, dictionary, n_atoms):
    cold = clone(model).set_params(dictionary=dictionary, n_atoms=n_atoms)
    (X, y), (fresh, fresh_y) = table(1), table(2, 2000)
    for scale, shift in (1, 20), (100, 0), (1, 0.7):
        warm = clone(cold).set_params(warm_start=True).fit(*table(0))
        found, expected = (
            one.fit(X * scale + shift, y).score(fresh * scale + shift, fresh_y)
            for one in (warm, cold)
        )
        assert found > expected - 0.02


def test_a_warm_start_keeps_atoms_that_still_suit_the_rows():
    X, y = table(0, 1000)
    model = PureGreedyRegressor(10, dictionary="stump", warm_start=True).fit(X[:-5], y[:-5])
    atoms = model.atoms_
    assert_array_equal(model.set_params(n_atoms=20).fit(X, y).atoms_[:10], atoms)


def test_a_warm_start_keeps_the_seed_that_a_generator_gave():
    X, y = table(0)
    warm, cold = (
        PureGreedyRegressor(n, warm_start=True, random_state=np.random.RandomState(0)).fit(X, y)
        for n in (3, 6)
    )
    assert_allclose(warm.set_params(n_atoms=6).fit(X, y).predict(X), cold.predict(X), atol=1e-6)


@every_rule
@both_methods
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_changed_fit_intercept_takes_effect(model, method, fit_intercept):
    X, y = table(0)
    model = clone(model).set_params(warm_start=True, fit_intercept=not fit_intercept)
    getattr(model, method)(X, y).set_params(fit_intercept=fit_intercept)
    assert (getattr(model, method)(X, y).intercept_ != 0) == fit_intercept
    cold = getattr(clone(model), method)(X, y)
    assert model.score(X, y) > cold.score(X, y) - 0.25


@both_methods
@pytest.mark.parametrize(
    "name, before, after",
    [
        ("default", {}, {"refine": False}),
        ("default", {"refine": False}, {"refine": True}),
        ("default", {}, {"alpha": 0.05}),
        ("default", {"alpha": 0.05}, {"alpha": "auto"}),
        ("paper", {}, {"alpha": "auto", "refine": True}),
        ("paper", {}, {"tol": 0.9}),
        ("pure", {}, {"shrinkage": 0.3}),
        ("pure", {}, {"random_state": 1}),
        ("relaxed", {}, {"n_atoms": 9}),
    ],
    ids=str,
)
def test_a_changed_parameter_takes_effect(name, before, after, method):
    X, y = table(0)
    predictions = []
    for change in {}, after:
        model = clone(RULES[name]).set_params(warm_start=True, **before)
        getattr(model, method)(X, y).set_params(**{"n_atoms": 8} | change)
        assert getattr(model, method)(X, y).score(X, y) > 0.6
        predictions.append(model.predict(X))
    assert not np.allclose(*predictions)


class Waves(Dictionary):
    def __init__(self, shape=np.cos, options=None):
        self.shape = shape
        self.options = options

    def find(self, search):
        assert not hasattr(search, "grow")
        return search.rng.normal(size=(8, search.X.shape[1]))

    def evaluate(self, X, atoms):
        return self.shape(X @ atoms.T)


@both_methods
@pytest.mark.parametrize(
    "dictionary, change",
    [
        ("relu", {"dictionary": "stump"}),
        (RidgeDictionary(2), {"dictionary__power": 3}),
        (HalfSpaceDictionary(), {"dictionary__normalize": False}),
        (Waves(), {"dictionary__shape": np.sin}),
        (Waves(options={"a": 1}), {"dictionary__options": {"a": 2}}),
    ],
)
def test_a_changed_dictionary_is_refused_and_changes_no_prediction(dictionary, change, method):
    X, y = table(0)
    model = clone(PureGreedyRegressor(3, dictionary=dictionary, warm_start=True))
    before = getattr(getattr(model, method)(X, y), method)(X, y).predict(X)
    with pytest.raises(ValueError, match="dictionary has changed"):
        getattr(model.set_params(**change), method)(X, y)
    assert_array_equal(model.predict(X), before)
