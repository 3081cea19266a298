"""The results of Siegel & Xu, and the rules against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, OrthogonalMatchingPursuit

from skgreedy import (
    Dictionary,
    HalfSpaceDictionary,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)
from skgreedy.greedy.rules import _orthogonal


class Vectors(Dictionary):
    """The columns of X as they are, unnormalised; the rows are then coordinates."""

    def find(self, search):
        return np.arange(search.X.shape[1])[:, None]

    def evaluate(self, X, atoms):
        return X[:, atoms[:, 0].astype(int)]


class SignedVectors(Vectors):
    def find(self, search):
        return [[np.argmax(search.X.T @ search.residual)]]


def paper_rule(n_atoms, dictionary, **options):
    options = {"fit_intercept": False, "random_state": 0} | options
    return OrthogonalGreedyRegressor(
        n_atoms, dictionary=dictionary, refine=False, alpha=0, **options
    )


def order(errors, skip=10):
    return -np.polyfit(np.log(np.arange(skip, len(errors)) + 1), np.log(errors[skip:]), 1)[0]


def test_the_experiment_has_the_predicted_order():
    X = np.random.default_rng(0).random((5000, 2))
    y = np.sin(np.pi * X.sum(axis=1)) ** 2 * np.sin(np.pi * (X[:, 0] - X[:, 1] ** 2))
    model = paper_rule(100, HalfSpaceDictionary(exact=True, normalize=False)).fit(X, y)
    assert 0.68 < order(model.residual_norms_) < 0.78


@pytest.mark.parametrize("power", [1, 2])
def test_ridges_reach_the_predicted_order(power):
    X = np.random.default_rng(0).random((3000, 2))
    model = paper_rule(64, RidgeDictionary(power)).fit(X, np.sin(np.pi * X).prod(axis=1))
    assert order(model.residual_norms_) > 0.5 + (2 * power + 1) / 4 - 0.1


def proposition_1(eps):
    s, delta = np.sqrt(1 - eps**2), eps / 4
    c = np.sqrt(0.75 - eps**2 / 8 - delta**2)
    vectors = [[eps, -s, 0, 0, 0], [0, eps, s, 0, 0], [0, 0, 1, 0, 0]]
    vectors += [[eps / 4, eps / 4, 0.5, sign * c, delta] for sign in (1, -1)]
    X = np.array(vectors).T
    return X, (X[:, 3] + X[:, 4]) / 2, s


@pytest.mark.parametrize("eps", [0.1, 0.01, 0.001])
def test_proposition_1_the_variation_norm_is_unbounded(eps):
    X, y, s = proposition_1(eps)
    model = paper_rule(3, SignedVectors()).fit(X, y)
    assert_array_equal(model.atoms_[:, 0], [2, 1, 0])
    # Eq. 68 as printed lacks the factor 4 under epsilon.
    expected = [0.5 - s / 4 - s**2 / (4 * eps), 0.25 + s / (4 * eps), 0.25]
    assert_allclose(model.atom_coef_, expected)
    assert model.variation_norm_ > s / (4 * eps)


def test_proposition_1_needs_signed_selection():
    X, y, _ = proposition_1(0.01)
    chosen = paper_rule(3, Vectors()).fit(X, y).atoms_[:, 0]
    assert list(chosen[:2]) == [2, 0] and chosen[2] in (3, 4)


@pytest.mark.parametrize("decay", [0.25, 1.0])
@pytest.mark.parametrize("n", [4, 32])
def test_proposition_2_the_rate_is_sharp(n, decay):
    lengths = np.arange(1.0, 2 * n + 1) ** -decay
    X, y = np.diag(lengths), lengths / (2 * n)
    model = paper_rule(n, Vectors()).fit(X, y)
    assert_array_equal(model.atoms_[:, 0], np.arange(n))
    error = model.residual_norms_[-1] * np.sqrt(2 * n)
    assert_allclose(error, np.linalg.norm(y[n:]))
    assert error >= 2 ** -(1 + decay) * n ** -(0.5 + decay)


def correlated_columns(n_rows=80, width=150):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, width)) + rng.standard_normal((n_rows, 1))
    y = X[:, :8] @ rng.standard_normal(8) + rng.standard_normal(n_rows)
    X -= X.mean(axis=0)
    return X / np.linalg.norm(X, axis=0), y


@pytest.mark.parametrize("offset", [0, 1e5])
def test_features_give_orthogonal_matching_pursuit(offset):
    X, y = correlated_columns()
    peer = OrthogonalMatchingPursuit(n_nonzero_coefs=60).fit(X, y)
    model = paper_rule(60, "features", fit_intercept=True).fit(X + offset, y)
    assert_array_equal(model.coef_ != 0, peer.coef_ != 0)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-6)
    assert_allclose((X + offset) @ model.coef_ + model.intercept_, peer.predict(X), atol=1e-6)


def test_penalised_features_give_the_lasso():
    X, y = correlated_columns(200, 12)
    X, y = X / X.std(axis=0), y / y.std()
    model = OrthogonalGreedyRegressor(12, dictionary="features", alpha=0.05).fit(X, y)
    peer = Lasso(0.05, tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=2e-3)
    assert (model.n_atoms_, model.stop_reason_) == (np.count_nonzero(peer.coef_), "penalty")


@pytest.mark.parametrize("shrinkage", [1.0, 0.3])
def test_the_pure_rule_is_equation_12(shrinkage):
    X, y = correlated_columns()
    model = PureGreedyRegressor(20, dictionary="features", shrinkage=shrinkage).fit(X, y)
    residual = y - y.mean()
    for stage in model.staged_predict(X):
        best = X[:, np.argmax(np.abs(X.T @ residual))]
        residual = residual - shrinkage * (best @ residual) * best
        assert_allclose(stage, y - residual, atol=1e-9)


@pytest.mark.parametrize("dictionary", [Vectors(), "features"])
def test_the_relaxed_rule_is_equation_3(dictionary):
    X, y = correlated_columns(40, 25)
    model = RelaxedGreedyRegressor(8, dictionary=dictionary, fit_intercept=False).fit(X, y)
    f = np.zeros_like(y)
    for stage in model.staged_predict(X):
        planes = [np.c_[f, column] for column in X.T]
        fits = [plane @ np.linalg.lstsq(plane, y, rcond=None)[0] for plane in planes]
        f = min(fits, key=lambda fit: np.linalg.norm(y - fit))
        assert_allclose(stage, f, atol=1e-9)


@pytest.mark.parametrize("basis_size", [1 << 24, 5000])
def test_orthogonal_stages_are_projections_on_nearly_dependent_atoms(basis_size, monkeypatch):
    monkeypatch.setattr(_orthogonal, "BASIS_SIZE", basis_size)
    X = np.random.default_rng(0).random((1000, 2))
    y, dictionary = np.sin(np.pi * X).prod(axis=1), RidgeDictionary(4)
    model = paper_rule(40, dictionary, fit_intercept=True).fit(X, y)
    design = np.c_[np.ones(len(X)), dictionary.evaluate(X, model.atoms_)]
    assert model.n_atoms_ == 40
    for size, stage in enumerate(model.staged_predict(X), start=2):
        basis = np.linalg.qr(design[:, :size])[0]
        assert_allclose(stage, basis @ (basis.T @ y), atol=1e-8)
