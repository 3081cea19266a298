"""Several kinds of atom in one model, the losses, and the classifier."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import train_test_split

from skgreedy import OrthogonalGreedyClassifier, OrthogonalGreedyRegressor, PureGreedyRegressor
from skgreedy._core.losses import named_loss


def regressor(**parameters):
    return OrthogonalGreedyRegressor(random_state=0, cv=2, **parameters)


def classifier(**parameters):
    return OrthogonalGreedyClassifier(random_state=0, cv=2, **parameters)


def rms(values):
    return np.sqrt(np.mean(values**2))


def rows(n_rows, width=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, width)), rng


def rough(X):
    return np.sin(X[:, 0] + X[:, 1]) + 2.0 * (X[:, 2] > 0.3) * (X[:, 3] < 0.5) + np.abs(X[:, 0])


@cache
def fitted(case):
    X, rng = rows(600)
    y = rough(X) + 0.1 * rng.normal(size=len(X))
    if case == "waves":
        X, y = X[:100, :2], np.sin(X[:100, 0]) * X[:100, 1]
    elif case == "outputs":
        y = np.c_[y, 1e3 * X[:, 1] + 5]
    elif case == "poisson":
        y = rng.poisson(np.exp(y / 2))
    loss = case if case in ("poisson", "quantile", "huber") else "squared_error"
    return regressor(loss=loss).fit(X, y), X, y


CASES = pytest.mark.parametrize(
    "case", ["plain", "waves", "outputs", "poisson", "quantile", "huber"]
)


@CASES
def test_the_stages_lead_to_the_prediction(case):
    model, X, y = fitted(case)
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_atoms_ == len(model.atom_coef_) == len(model.atom_kinds_)
    assert_allclose(stages[-1], model.predict(X), atol=1e-6)
    if case == "poisson":
        assert not hasattr(model, "residual_norms_")
    else:
        errors = [rms(stage - y) for stage in stages]
        assert_allclose(model.residual_norms_, errors, rtol=1e-4, atol=1e-4)


@CASES
def test_the_gradient_equals_finite_differences(case):
    model, X, _ = fitted(case)
    points = X[:4] + 0.001
    numeric = [approx_fprime(x, lambda x: model.predict(x[None])[0], 1e-6) for x in points]
    assert_allclose(model.predict_gradient(points), numeric, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("case", ["plain", "waves", "poisson"])
def test_the_formula_equals_predict(case):
    model, X, _ = fitted(case)
    names = {name: getattr(np, name) for name in ("sqrt", "exp", "cos", "sin")}
    names |= {"Abs": abs, "Heaviside": np.heaviside} | {f"x{k}": x for k, x in enumerate(X.T)}
    assert_allclose(eval(model.to_expression(), names), model.predict(X), atol=1e-6)
    for atom in dict(zip(model.atom_kinds_, model.atoms_, strict=True)).values():
        point = {sympy.Symbol(f"x{k}"): sympy.Float(x) for k, x in enumerate(X[0])}
        assert float(sympy.sympify(atom).xreplace(point)) == pytest.approx(eval(atom, names)[0])


def test_the_kinds_together_beat_each_dictionary_alone():
    (model, X, y), fresh = fitted("plain"), rows(2000, seed=1)[0]
    assert {"ridge", "box"} <= set(model.atom_kinds_)
    for name in "relu", "box":
        alone = regressor(dictionary=name).fit(X, y)
        assert rms(model.predict(fresh) - rough(fresh)) < rms(alone.predict(fresh) - rough(fresh))


def test_a_smooth_target_with_no_noise_is_met_closely():
    model, fresh = fitted("waves")[0], rows(500, 2, seed=1)[0].clip(-1.5, 1.5)
    assert "wave" in model.atom_kinds_
    assert rms(model.predict(fresh) - np.sin(fresh[:, 0]) * fresh[:, 1]) < 1e-3


def test_units_and_threads_do_not_change_the_model():
    model, X, y = fitted("plain")
    assert_array_equal(regressor(n_jobs=2).fit(X, y).predict(X), model.predict(X))
    moved = X * [1e-9, 1, 1e9, 3] + [0, 100, 0, -7]
    assert_allclose(
        regressor().fit(moved, y * 1e12).predict(moved) / 1e12, model.predict(X), atol=1e-3
    )


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_line_goes_on_and_a_small_difference_of_columns_is_found(method):
    X, rng = rows(512, 2)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    y = 1e4 * (X[:, 1] - X[:, 0]) + 0.01 * rng.normal(size=len(X))
    model = getattr(regressor(), method)(X, y)
    assert_allclose(model.linear_coef_, [-1e4, 1e4], rtol=0.01)
    assert_allclose(model.predict([[30, 30.002]]), 20, atol=0.3)


def test_more_columns_than_rows_do_as_well_as_ridge():
    factors, rng = rows(600, 8)
    X = factors @ rng.normal(size=(8, 400)) + 2 * rng.normal(size=(600, 400))
    y = factors.sum(axis=1) + 0.5 * rng.normal(size=600)
    ours, ridge = (
        model.fit(X[:100], y[:100]).score(X[100:], y[100:])
        for model in (OrthogonalGreedyRegressor(random_state=0), RidgeCV())
    )
    assert ours > ridge - 0.005


def test_noisy_outputs_leave_a_clean_one_alone():
    (model, X, y), (fresh, rng) = fitted("plain"), rows(1000, seed=1)
    joint = regressor().fit(X, np.c_[y, rng.normal(size=(len(y), 9))]).predict(fresh)
    assert rms(joint[:, 0] - rough(fresh)) < 1.05 * rms(model.predict(fresh) - rough(fresh))
    assert rms(joint[:, 1:]) < 0.2


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_quantile_follows_the_spread(level):
    X, rng = rows(6000, 2)
    spread = np.where(X[:, 1] > 0, 1, 0.2)
    y, truth = X[:, 0] + spread * rng.normal(size=len(X)), X[:, 0] + spread * norm.ppf(level)
    found = regressor(loss="quantile", quantile=level).fit(X[:2000], y[:2000]).predict(X[2000:])
    assert np.mean(y[2000:] < found) == pytest.approx(level, abs=0.025)
    assert rms(found - truth[2000:]) < 0.25  # One shift for all rows would be off by 0.5.


@pytest.mark.parametrize("options", [{}, {"dictionary": "stump", "n_atoms": 30}], ids=str)
@pytest.mark.parametrize("size", [1e3, 1e30])
def test_huber_resists_absurd_targets(size, options):
    X, rng = rows(1500, 2)
    y = np.abs(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=len(X))
    spoilt = np.where(np.arange(800) % 50, y[:800], size)
    clean, found = (
        regressor(loss="huber", **options).fit(X[:800], target).score(X[800:], y[800:])
        for target in (y[:800], spoilt)
    )
    assert found > max(clean - 0.01, 0.93)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_poisson_finds_a_log_linear_rate(method):
    X, rng = rows(2048, 2)
    rate = np.exp(1 + X[:, 0] - 0.5 * X[:, 1])
    model = getattr(regressor(loss="poisson"), method)(X, rng.poisson(rate))
    assert rms(np.log(model.predict(X) / rate)) < 0.08
    with pytest.raises(ValueError, match="not negative"):
        getattr(model, method)(X, -rate)


@pytest.mark.parametrize("name", ["squared_error", "huber", "quantile", "poisson", "log_loss"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_loss_has_the_gradient_of_its_value(name, n_outputs):
    (raw, rng), loss = rows(7, n_outputs), named_loss(name, 0.2)
    y = np.eye(3)[rng.integers(3, size=7), :n_outputs]
    numeric = approx_fprime(raw.ravel(), lambda raw: loss(y, raw.reshape(y.shape)).sum())
    assert_allclose(loss.gradient(y, raw).ravel(), numeric, atol=1e-5)


def labelled(n_rows, n_classes, seed=0):
    X, rng = rows(n_rows, 3, seed)
    logits = np.c_[np.zeros(n_rows), 2 * X[:, 0] * X[:, 1], 3 * (X[:, 2] > 0.5) - 1][:, :n_classes]
    shares = softmax(logits, axis=1)
    return X, (rng.random((n_rows, 1)) > shares.cumsum(axis=1)).sum(axis=1), shares


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    (X, y, _), (fresh, _, truth) = labelled(2000, n_classes), labelled(1000, n_classes, 1)
    model = classifier().fit(X, np.array(["a", "b", "c"])[y])
    found, logits = model.predict_proba(fresh), model.decision_function(fresh)
    assert np.abs(found - truth).mean() < 0.06
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=2e-3)
    assert_allclose(found[:, 1], expit(logits) if n_classes == 2 else softmax(logits, axis=1)[:, 1])
    assert_allclose(np.exp(model.predict_log_proba(fresh)), found)
    assert_array_equal(list(model.staged_predict(fresh[:50]))[-1], model.predict(fresh[:50]))


@pytest.mark.parametrize("dictionary", ["auto", "sigmoid", "heaviside", "box"])
def test_the_classifier_works_with_one_dictionary(dictionary):
    X, y, truth = labelled(600, 3)
    model = classifier(n_atoms=12, dictionary=dictionary).fit(X, y)
    assert model.n_atoms_ <= 12 and len(model.to_expression()) == 3
    assert (
        np.abs(model.predict_proba(X) - truth).mean()
        < 0.6 * np.abs(truth.mean(axis=0) - truth).mean()
    )


def test_balanced_weights_raise_the_recall_of_a_rare_class():
    X, rng = rows(3000, 2)
    y = rng.random(3000) < expit(2 * X[:, 0] - 4.5)
    plain, balanced = (
        recall_score(y[1500:], classifier(class_weight=w).fit(X[:1500], y[:1500]).predict(X[1500:]))
        for w in (None, "balanced")
    )
    assert balanced > 0.7 > 0.4 > plain


def test_a_long_stream_learns_a_late_class_and_a_late_category():
    X, rng = rows(7168, 2)
    late = np.arange(len(X)) >= 4096
    frame = pd.DataFrame(X).assign(kind=np.where(late & (rng.random(len(X)) < 0.3), "new", "old"))
    frame.columns, y = ["u", "v", "kind"], np.where(X[:, 0] > 0, "c", "b")
    y[frame["kind"] == "new"] = "a"
    model = classifier().partial_fit(frame[~late], y[~late])
    copy = pickle.loads(pickle.dumps(model)).partial_fit(frame[4096:5000], y[4096:5000])
    assert model.partial_fit(frame[late], y[late]).score(frame, y) > 0.97
    assert_array_equal(
        copy.partial_fit(frame[5000:], y[5000:]).predict_proba(frame), model.predict_proba(frame)
    )


def test_rows_after_fit_refine_the_model():
    model, (X, rng), fresh = (
        pickle.loads(pickle.dumps(fitted("plain")[0])),
        rows(4096, seed=2),
        rows(2000, seed=1)[0],
    )
    y, errors = rough(X) + 0.1 * rng.normal(size=len(X)), []
    for part in slice(0), slice(32), slice(32, None):
        model = model.partial_fit(X[part], y[part]) if len(y[part]) else model
        errors.append(rms(model.predict(fresh) - rough(fresh)))
    assert errors[1] < 1.02 * errors[0] and errors[2] < 0.9 * errors[0]


def test_a_size_is_kept_to_and_a_stream_refuses_other_atoms():
    _, X, y = fitted("plain")
    model = regressor(n_atoms=300).fit(X, y)
    assert 100 < model.n_atoms_ <= 300 and model.score(X, y) > 0.9
    for change in {"alpha": 0.1}, {"loss": "huber"}:
        with pytest.raises(ValueError, match="cannot go on"):
            pickle.loads(pickle.dumps(model)).set_params(**change).partial_fit(X, y)
    assert not hasattr(clone(model).set_params(n_atoms=3).fit(X, y), "atom_kinds_")


def test_one_box_is_found_in_a_few_steps():
    X = np.random.default_rng(0).integers(6, size=(400, 3))
    y = (X[:, 0] > 2) & (X[:, 1] <= 1) & (X[:, 2] > 1)
    assert_allclose(PureGreedyRegressor(1, dictionary="box").fit(X, y).predict(X), y, atol=1e-9)


@pytest.mark.parametrize("seed", [9, 11])
def test_a_few_separable_rows_do_not_make_the_classifier_certain(seed):
    X, y = load_breast_cancer(return_X_y=True)
    X, fresh, y, truth = train_test_split(X, y, train_size=40, random_state=seed, stratify=y)
    model = OrthogonalGreedyClassifier(random_state=0).fit(X, y)
    assert log_loss(truth, model.predict_proba(fresh)) < 0.3


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("n_rows", [2, 20])
def test_without_a_signal_a_quantile_is_the_samples(n_rows, level):
    y = np.random.default_rng(0).exponential(size=n_rows)
    model = regressor(loss="quantile", quantile=level).fit(np.ones((n_rows, 1)), y)
    assert_allclose(model.predict([[1]]), np.quantile(y, level, method="inverted_cdf"))


def test_a_low_quantile_of_mostly_zeros_is_zero():
    X, rng = rows(600, 2)
    y = (rng.random(600) < 0.3) * np.exp(X[:, 0])
    assert_allclose(regressor(loss="quantile", quantile=0.05).fit(X, y).predict(X), 0, atol=1e-12)
