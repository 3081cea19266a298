"""The flat classifier and the regressor; and the tree, where it should behave alike."""

import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.datasets import load_digits, load_wine, make_blobs, make_friedman1, make_moons
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from skgreedy import (
    Divergence,
    ODAClassifier,
    ODAClusterer,
    ODARegressor,
    TreeODAClassifier,
    TreeODAClusterer,
)
from skgreedy._core.samples import Samples
from skgreedy.annealing._solvers import flat
from skgreedy.annealing._solvers.warm_start import rows_have_moved

CLASSIFIERS = pytest.mark.parametrize("make", [ODAClassifier, TreeODAClassifier])


class Logistic(Divergence):
    domain = (0.0, 1.0)

    def potential(self, x):
        return xlogy(x, x) + xlogy(1 - x, 1 - x)

    def gradient(self, x):
        return np.log(x / (1 - x))

    def curvature(self, x):
        return 1 / (x * (1 - x))


def test_digits_are_learned_as_well_as_by_neighbours_from_a_tenth_of_the_rows():
    X, y = load_digits(return_X_y=True)
    model = ODAClassifier(random_state=0).fit(X[::2], y[::2])
    peer = KNeighborsClassifier().fit(X[::2], y[::2])
    assert model.n_prototypes_ <= 90
    assert model.score(X[1::2], y[1::2]) > peer.score(X[1::2], y[1::2]) - 0.01
    assert (model.prototype_labels_ == peer.predict(model.prototypes_)).mean() > 0.9


@CLASSIFIERS
@pytest.mark.parametrize("odd_unit", [1e-6, 1e3])
def test_a_column_in_other_units_changes_nothing(make, odd_unit):
    X, y = load_wine(return_X_y=True)
    other = X * np.where(np.arange(13) == 3, odd_unit, 1)
    expected = make(random_state=0).fit(X[::2], y[::2]).predict_proba(X[1::2])
    found = make(random_state=0).fit(other[::2], y[::2]).predict_proba(other[1::2])
    assert np.abs(found - expected).mean() < 1e-3
    assert (found.argmax(axis=1) == y[1::2]).mean() > 0.93


def test_columns_of_noise_count_for_little():
    X, y = make_moons(2000, noise=0.1, random_state=0)
    X = np.column_stack([X, 3 * np.random.default_rng(0).normal(size=(2000, 30))])
    scores = [
        ODAClassifier(scale=s, random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for s in ("auto", None)
    ]
    assert scores[0] > 0.97 > 0.9 > scores[1]


@pytest.mark.parametrize("width", [64, 129, 256])
def test_a_pair_of_columns_is_found_among_any_number_of_idle_ones(width):
    X = np.random.default_rng(1).normal(size=(4000, width))
    y = X[:, 0] * X[:, 1] > 0
    assert ODAClassifier(random_state=0).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.9


def test_prototypes_go_to_the_classes_that_need_them():
    X, y = make_moons(1000, noise=0.2, random_state=0)
    X = np.vstack([X, np.random.default_rng(0).normal(20, 2, size=(2000, 2))])
    model = ODAClassifier(20, random_state=0).fit(X, np.append(y, [2] * 2000))
    assert model.n_prototypes_ == 20
    assert (model.prototype_labels_ == 2).sum() == 1


def test_labels_of_pure_noise_give_a_small_and_unsure_model():
    rng = np.random.default_rng(0)
    model = ODAClassifier(random_state=0).fit(
        rng.normal(size=(1000, 5)), rng.integers(2, size=1000)
    )
    assert np.abs(model.predict_proba(rng.normal(size=(500, 5))) - 0.5).mean() < 0.08
    assert model.stop_reason_ == "validation"


@CLASSIFIERS
@pytest.mark.parametrize("n_rare", [1, 6])
def test_a_rare_class_keeps_a_prototype_and_is_predicted(make, n_rare):
    X, y = make_moons(6000, noise=0.2, random_state=0)
    X[:n_rare], y[:n_rare] = np.random.default_rng(0).normal([3, 2], 0.05, (n_rare, 2)), 2
    model = make(40, random_state=0).fit(X, y)
    assert model.predict([[3, 2]]) == [2]


@CLASSIFIERS
@pytest.mark.parametrize("names", [["b", "a"], [True, False], [70, -3]])
def test_labels_are_kept_as_given(make, names):
    X, y = make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    labels = np.array(names)[y]
    model = make(random_state=0).fit(X, labels.tolist())
    np.testing.assert_array_equal(model.predict(X), labels, strict=True)
    np.testing.assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], labels)


@CLASSIFIERS
def test_balanced_class_weights_raise_the_recall_of_the_small_class(make):
    X, y = make_blobs([1900, 100], centers=[[0, 0], [1.5, 0]], random_state=0)
    fresh = np.random.default_rng(1).normal([1.5, 0], size=(1000, 2))
    plain, balanced = (
        make(8, class_weight=w, random_state=0).fit(X, y).predict(fresh).mean()
        for w in (None, "balanced")
    )
    assert plain < 0.35 < 0.6 < balanced


@pytest.mark.parametrize("divergence", ["kl", "itakura_saito", Logistic()], ids=["kl", "is", "own"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_every_estimator_learns_under_every_divergence(divergence, method):
    X, y = make_moons(2560, noise=0.1, random_state=0)
    X = (X + 2) / 5

    def learn(model, *targets):
        return getattr(model.set_params(divergence=divergence, random_state=0), method)(X, *targets)

    for model in (ODAClassifier(30), TreeODAClassifier([8, 30])):
        assert learn(model, y).score(X, y) > 0.95
        assert model.prototypes_.min() > 0
    assert learn(ODARegressor(20), y).score(X, y) > 0.8
    one_cluster = learn(ODAClusterer(1)).score(X)
    for model in (ODAClusterer(16), TreeODAClusterer([4, 16])):
        assert learn(model).score(X) > 0.1 * one_cluster


@pytest.mark.parametrize("divergence", ["kl", Logistic()], ids=["kl", "own"])
def test_values_on_the_edge_of_the_domain(divergence):
    X, y = load_digits(return_X_y=True)
    model = ODAClassifier(30, divergence=divergence, random_state=0).fit(X[::2] / 16, y[::2])
    assert model.score(X[1::2] / 16, y[1::2]) > 0.9


@pytest.mark.parametrize(
    ("divergence", "value"), [("kl", -1), ("itakura_saito", 0), (Logistic(), 2)]
)
def test_values_outside_the_domain_are_refused(divergence, value):
    X = np.random.default_rng(0).uniform(0.1, 0.9, (30, 2))
    model = ODAClusterer(2, divergence=divergence).fit(X)
    X[4, 1] = value
    for method in (model.fit, model.partial_fit, model.predict):
        with pytest.raises(ValueError, match=f"needs values in .* but X holds {value}"):
            method(X)


def test_stages_show_the_trade_between_size_and_error():
    X, y = make_moons(1000, noise=0.15, random_state=0)
    model = ODAClassifier(24, keep_stages=True, random_state=0).fit(X, y)
    errors = [np.mean(stage != y) for stage in model.staged_predict(X)]
    np.testing.assert_allclose(errors, model.history_["error"], atol=0.01)
    assert errors[0] > 5 * errors[-1]
    assert errors[-1] == pytest.approx(1 - model.score(X, y))


def test_a_warm_start_grows_on():
    X, y = load_digits(return_X_y=True)
    model = ODAClassifier(20, warm_start=True, fine_tune=False, random_state=0).fit(X, y)
    before = model.score(X, y)
    model.set_params(max_prototypes=60).fit(X, y)
    assert model.history_["n_prototypes"][0] == 20
    assert model.score(X, y) > before


@CLASSIFIERS
def test_groups_keep_near_copies_of_a_row_from_vouching_for_it(make):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    X, y = rng.normal(size=(60, 6))[groups], rng.integers(2, size=60)[groups]
    fresh = rng.normal(size=(500, 6))
    X += rng.normal(0, 1e-3, X.shape)
    leaky, grouped = (
        make(random_state=0).fit(X, y, groups=g).predict_proba(fresh).max(axis=1).mean()
        for g in (None, groups)
    )
    assert grouped < leaky - 0.1


@pytest.mark.parametrize("cv", [2, KFold(3), TimeSeriesSplit(2), [(range(100), range(100, 150))]])
def test_cv_takes_what_scikit_learn_does(cv):
    X, y = make_blobs(150, centers=3, cluster_std=0.3, shuffle=False, random_state=0)
    assert ODAClassifier(cv=cv, random_state=0).fit(X, y).score(X, y) == 1


def test_the_regressor_beats_neighbours():
    X, y = make_friedman1(2000, noise=0.5, random_state=0)
    ours, theirs = (
        m.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for m in (ODARegressor(random_state=0), KNeighborsRegressor())
    )
    assert 1 - ours < (1 - theirs) / 4


def test_a_linear_target_needs_one_prototype():
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = X @ [1, -2, 3, 0] + 5
    model = ODARegressor(random_state=0).fit(X, y)
    assert model.n_prototypes_ == 1
    np.testing.assert_allclose(
        model.predict(3 * X), LinearRegression().fit(X, y).predict(3 * X), atol=1e-4
    )


def test_units_of_columns_and_outputs_do_not_matter_to_the_regressor():
    X, y = make_friedman1(300, 5, random_state=0)
    Y, in_x, in_y = (
        np.column_stack([y, X[:, 0] ** 2]),
        np.array([1, 1e6, 1, 1e-4, 1]),
        np.array([1e-12, 1e12]),
    )
    expected = ODARegressor(10, random_state=0).fit(X, Y).predict(X)
    found = ODARegressor(10, random_state=0).fit(X * in_x, Y * in_y).predict(X * in_x) / in_y
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert ((expected - Y).std(axis=0) < 0.2 * Y.std(axis=0)).all()


@pytest.mark.parametrize("make", [ODARegressor, ODAClassifier, TreeODAClassifier])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_row_that_fills_most_of_the_table_does_not_hide_the_others(make, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((6000, 4))
    y = np.sin(3 * X[:, 0]) + 2 * np.abs(X[:, 1] - X[:, 2]) + rng.normal(0, 0.3, len(X))
    y = y if make is ODARegressor else y > 1.3
    X, X_test, y, y_test = X[:1500], X[1500:], y[:1500], y[1500:]
    idle = np.vstack([X, np.zeros((3000, 4))]), np.append(y, np.zeros(3000, y.dtype))
    plain, crowded = (make(random_state=seed).fit(*data) for data in [(X, y), idle])
    if make is ODARegressor:
        assert crowded.score(X_test, y_test) > plain.score(X_test, y_test) - 0.03
    else:
        expected, found = (log_loss(y_test, m.predict_proba(X_test)) for m in (plain, crowded))
        assert found < 1.1 * expected


def test_too_many_wide_prototypes_are_tied_only_if_held_out_rows_prefer_it(monkeypatch):
    X, y = load_digits(return_X_y=True)
    X = np.maximum(X[:600] @ np.random.default_rng(0).normal(size=(64, 600)), 0)
    fits, fit = [], flat._Search._fit
    monkeypatch.setattr(flat._Search, "_fit", lambda *a, **k: fits.append(fit(*a, **k)) or fits[-1])
    ODAClassifier(100, random_state=0).fit(X, y[:600])
    free, tied, final = fits
    assert tied.tied and not free.tied
    assert final.tied == (tied.verdict.loss < free.verdict.loss)


def test_a_warm_start_knows_its_own_rows_when_most_are_copies_of_one():
    X = np.vstack([np.random.default_rng(0).random((500, 4)), np.full((1000, 4), 0.5)])
    y = np.abs(X[:, :1] - X[:, 1:2])
    levels = ODARegressor(8, random_state=0).fit(X, y)._levels
    assert not rows_have_moved(levels, Samples(X, y, np.ones(len(X))), 1)
    assert rows_have_moved(levels, Samples(1000 * X, y, np.ones(len(X))), 1)
