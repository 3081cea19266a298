"""Supervised prototypes against the linear model, base rates, and their own explanations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifierCV, RidgeCV
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from skgreedy import ODAClassifier, ODARegressor, TreeODAClassifier
from skgreedy._core import dual_ridge
from skgreedy.annealing._model.warp import Warp

CLASSIFIERS = pytest.mark.parametrize("make", [ODAClassifier, TreeODAClassifier])


def noisy_logistic(rng, n_rows, offset=0.0):
    X = rng.normal(size=(n_rows, 12))
    return X, (rng.random(n_rows) < expit(X @ np.linspace(-0.7, 0.7, 12) + offset)).astype(int)


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_law_is_learned_as_well_as_by_logistic_regression(seed):
    X, y = noisy_logistic(np.random.default_rng(seed), 6000)
    models = ODAClassifier(random_state=seed), LogisticRegression()
    ours, theirs = (
        log_loss(y[800:], m.fit(X[:800], y[:800]).predict_proba(X[800:])) for m in models
    )
    assert ours < 1.03 * theirs


def test_one_prototype_a_class_is_a_logistic_regression():
    X, y = noisy_logistic(np.random.default_rng(0), 5000)
    ours = ODAClassifier(2, random_state=0).fit(X, y).predict_proba(X)
    assert ours == pytest.approx(LogisticRegression().fit(X, y).predict_proba(X), abs=0.03)


def test_an_exact_line_through_skewed_columns_stays_exact():
    X = np.random.default_rng(0).lognormal(size=(1200, 3))
    model = ODARegressor(random_state=0).fit(X[:600], X[:600] @ [1, -2, 3])
    assert model.n_prototypes_ == 1
    assert model.predict(X[600:] / 2) == pytest.approx(X[600:] @ [1, -2, 3] / 2, abs=1e-3)


def test_with_more_columns_than_rows_ridge_is_matched():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1150, 30))
    X = factors @ rng.normal(size=(30, 900)) + 4 * rng.normal(size=(1150, 900))
    y, penalties = factors @ rng.normal(size=30), np.logspace(0, 6, 13)
    for ours, theirs, target in (
        (ODARegressor(random_state=0), RidgeCV(penalties), y),
        (ODAClassifier(random_state=0), RidgeClassifierCV(penalties), y > 0),
    ):
        scores = [m.fit(X[:150], target[:150]).score(X[150:], target[150:]) for m in (ours, theirs)]
        assert scores[0] > scores[1] - 0.01


def test_a_few_columns_are_found_among_thousands():
    X = np.random.default_rng(0).normal(size=(700, 2000))
    y = X[:, :2].sum(axis=1) > 0
    assert ODAClassifier(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.8


@pytest.mark.parametrize("exchangeable", [False, True])
def test_the_dual_ridge_is_a_ridge_and_its_blocks_are_truly_left_out(exchangeable, monkeypatch):
    monkeypatch.setattr(dual_ridge, "_PENALTIES", np.array([0.3]))
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(30, 50)), rng.normal(size=(30, 2)), rng.uniform(1, 3, 30)
    weights /= weights.mean()
    blocks = [np.arange(7), np.arange(20, 30)]
    coef, held, _ = dual_ridge.fit_dual_ridge(X.copy(), y, weights, blocks, exchangeable, False)
    peer = Ridge(0.3 * weights @ ((X - weights @ X / 30) ** 2).sum(axis=1) / 30)
    assert X @ coef[:-1] + coef[-1] == pytest.approx(peer.fit(X, y, weights).predict(X), abs=1e-5)
    for rows, ours in zip(blocks, np.split(held, [7]), strict=True):
        rest = np.setdiff1d(np.arange(30), rows)
        theirs = peer.fit(X[rest], y[rest], weights[rest]).predict(X[rows])
        assert ours == pytest.approx(theirs, abs=1e-5)


@CLASSIFIERS
def test_probabilities_average_to_the_rate_of_a_rare_class(make):
    X, y = noisy_logistic(np.random.default_rng(0), 3000, offset=-4)
    model = make(80, random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.05)
    assert np.exp(model.predict_log_proba(X)) == pytest.approx(model.predict_proba(X))


@CLASSIFIERS
def test_weights_raise_the_recall_of_a_class_told_by_its_own_column(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 6))
    y = np.where(rng.random(len(X)) < 0.004, 2, X[:, 0] > X[:, 1])
    X[y == 2, 5] += 2.5
    plain, weighted = (
        recall_score(y[1::2], model.fit(X[::2], y[::2]).predict(X[1::2]), average=None)
        for model in (make(60, class_weight=w, random_state=0) for w in (None, "balanced"))
    )
    assert weighted[2] > plain[2] + 0.2
    assert weighted[:2].min() > 0.8


@CLASSIFIERS
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_prototype_that_answers_has_the_predicted_class(make, method):
    X, y = noisy_logistic(np.random.default_rng(0), 2000)
    model = getattr(make(100, random_state=0), method)(X[:1000], y[:1000])
    assert (model.prototype_labels_[model.apply(X)] == model.predict(X)).all()


@CLASSIFIERS
def test_an_unseen_digit_scores_low(make):
    X, y = load_digits(return_X_y=True)
    known = (y != 4) & (np.arange(len(y)) % 2 == 0)
    scores = make(random_state=0).fit(X[known], y[known]).score_samples(X[1::2])
    assert roc_auc_score(y[1::2] != 4, scores) > 0.9


def test_noisy_outputs_leave_a_clean_one_alone_and_are_not_fitted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    Y = np.c_[np.sin(2 * X[:, 0]) + X[:, 1], rng.normal(size=(1500, 6))]
    predicted = ODARegressor(random_state=0).fit(X[:500], Y[:500]).predict(X[500:])
    assert np.mean((predicted[:, 0] - Y[500:, 0]) ** 2) < 0.02 * Y[:, 0].var()
    assert predicted[:, 1:].std() < 0.2


@pytest.mark.parametrize("divergence", ["squared_euclidean", "kl"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_gradient_is_that_of_finite_differences(divergence, n_outputs):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.lognormal(size=600), "b": rng.uniform(100, 900, 600)})
    X["kind"] = rng.choice(["u", "v"], 600)
    y = np.c_[np.log(X.a) * X.b + 90 * (X.kind == "u"), np.sin(X.b / 100)][:, :n_outputs].squeeze()
    model = ODARegressor(12, divergence=divergence, random_state=0).fit(X, y)
    gradient = model.predict_gradient(X)
    assert gradient.shape == (*y.shape, 3) and not gradient[..., 2].any()
    for k, (name, step) in enumerate({"a": 1e-3, "b": 0.3}.items()):
        up, down = (model.predict(X.assign(**{name: X[name] + s})) for s in (step, -step))
        errors = np.abs((up - down) / (2 * step) - gradient[..., k])
        # The few rows within a step of a knot have two slopes.
        assert (
            np.quantile(errors, 0.9, axis=0) < 0.01 * np.abs(gradient[..., k]).mean(axis=0)
        ).all()


def test_a_long_tail_is_drawn_in():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(2400, 3))
    y = logs[:, 0] * logs[:, 1] > 0
    X = np.exp(2 * logs)
    assert ODAClassifier(random_state=0).fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.95


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_a_warp_is_undone_by_its_inverse_and_pulls_gradients_back(seed):
    rng = np.random.default_rng(seed)
    knots = np.sort(rng.integers(-3, 4, (4, 3)), axis=0).astype(np.float32)
    warp = Warp(knots, rng.uniform(0.2, 3, (5, 3)).astype(np.float32))
    Z, gradient = 3 * rng.normal(size=(2, 20, 3))
    assert warp.inverse.apply(warp.apply(Z.copy())) == pytest.approx(Z, abs=1e-4)
    assert warp.apply(np.zeros((1, 3))) == pytest.approx(0, abs=1e-5)
    change = rng.uniform(-0.5, 0.5, (5, 3)).astype(np.float32)
    moved = warp.with_slopes(warp.slopes * (1 + change)).apply(Z.copy()) - warp.apply(Z.copy())
    expected = np.vdot(moved, gradient)
    assert np.vdot(warp.pull_back(Z, gradient), change) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("make", [ODAClassifier, ODARegressor])
def test_threads_give_the_same_model(make):
    X, y = noisy_logistic(np.random.default_rng(0), 2500)
    one, two = (make(600, n_jobs=n, random_state=0).fit(X, y).prototypes_ for n in (1, 2))
    assert len(one) > 512 and (one == two).all()


@pytest.mark.parametrize("make", [ODAClassifier, TreeODAClassifier])
def test_a_few_rows_do_not_make_a_large_model_by_luck(make):
    rng, ratios = np.random.default_rng(6), []
    for seed in range(6):
        X = rng.normal(size=(2040, 5))
        y = X @ rng.normal(0, 0.7, 5) + rng.logistic(size=len(X)) > 0
        ours, line = (
            log_loss(y[40:], model.fit(X[:40], y[:40]).predict_proba(X[40:]))
            for model in (make(random_state=seed), LogisticRegression())
        )
        ratios.append(ours / line)
    assert max(ratios) < 1.3


def test_a_line_holds_along_a_skewed_column():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (300, 3))
    model = ODARegressor(random_state=0).fit(X, X.sum(axis=1) + 0.1 * rng.normal(size=300))
    far = 10 * X.max(axis=0, keepdims=True)
    assert model.predict(far) == pytest.approx(far.sum(), rel=0.01)
