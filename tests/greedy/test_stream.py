"""Learning with partial_fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression

from skgreedy import OrthogonalGreedyRegressor, PureGreedyRegressor, RelaxedGreedyRegressor
from skgreedy.greedy.solvers import _online

RULES = [
    OrthogonalGreedyRegressor(12, random_state=0),
    OrthogonalGreedyRegressor(12, refine=False, alpha=0, random_state=0),
    RelaxedGreedyRegressor(12, random_state=0),
    PureGreedyRegressor(12, shrinkage=0.5, random_state=0),
]
every_rule = pytest.mark.parametrize("model", RULES, ids=["refined", "paper", "relaxed", "pure"])
X, Y = make_friedman1(14000, 6, noise=1, random_state=0)
X_TEST, Y_TEST = make_friedman1(2000, 6, noise=0, random_state=1)


def error(model):
    return np.sqrt(np.mean((model.predict(X_TEST) - Y_TEST) ** 2))


@every_rule
def test_cuts_pickling_and_predicting_do_not_change_the_model(model):
    rng = np.random.default_rng(0)
    weights = np.r_[1, rng.integers(0, 4, 7000)]
    whole, cut = clone(model).partial_fit(X[:7001], Y[:7001], weights), clone(model)
    for rows in np.split(np.arange(7001), [1, 2, 3, *np.sort(rng.choice(6900, 20, False) + 9)]):
        cut.partial_fit(X[rows], Y[rows], weights[rows]).predict(X[:1])
        cut = pickle.loads(pickle.dumps(cut))
    assert_array_equal(cut.predict(X_TEST), whole.predict(X_TEST))
    assert cut.n_atoms_ == 12
    assert_allclose(list(cut.staged_predict(X_TEST))[-1], cut.predict(X_TEST))


@every_rule
@pytest.mark.parametrize("dictionary", ["relu", "heaviside", "sigmoid", "stump", "box", "features"])
def test_every_dictionary_learns_from_one_row_on(model, dictionary):
    model = clone(model).set_params(dictionary=dictionary, n_atoms="auto")
    y = np.c_[Y, -1e6 * Y]
    assert_allclose(model.partial_fit(X[:1], y[:1]).predict(X[:1]), y[:1])
    model.partial_fit(X[1:1024], y[1:1024])
    assert model.score(X_TEST, np.c_[Y_TEST, -1e6 * Y_TEST]) > 0.7


def test_the_stream_teaches_more_than_the_rows_that_can_be_held():
    # With this much noise it is the rows that limit the model, and not its size.
    streamed = held_only = 0
    for seed in range(3):
        rows, y = make_friedman1(24000, 6, noise=3, random_state=seed + 2)
        model = OrthogonalGreedyRegressor(30, random_state=seed)
        streamed += error(clone(model).partial_fit(rows, y))
        held_only += error(clone(model).fit(rows[-4096:], y[-4096:]))
    assert streamed < held_only


@pytest.mark.parametrize(
    "make", [OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor]
)
def test_a_faint_signal_is_learned_and_its_noise_is_not(make):
    rng = np.random.default_rng(5)
    rows, fresh = rng.normal(size=(16384, 8)), rng.normal(size=(2000, 8))
    model = make(random_state=0).partial_fit(rows, 0.3 * rows[:, 0] + rng.normal(size=len(rows)))
    assert model.score(fresh, 0.3 * fresh[:, 0]) > 0.6


def test_rare_categories_are_not_forgotten():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(size=(40_000, 2)), rng.random((40_000, 10)) < 3e-4]
    y = 10 * rows.sum(axis=1) + rng.normal(0, 0.3, len(rows))
    model = OrthogonalGreedyRegressor(dictionary="features", random_state=0).partial_fit(rows, y)
    assert_allclose(model.coef_, 10, atol=0.5)


def test_a_stream_clips_outliers():
    spoilt = X[:4096].copy()
    spoilt[::1000, 5] = -999
    model = OrthogonalGreedyRegressor(30, random_state=0).partial_fit(spoilt, Y[:4096])
    assert -2 < model.clip_limits_[0, 5] < 0
    assert error(model) < 0.6


def test_a_sorted_stream_is_not_forgotten():
    order = np.argsort(X[:, 0])
    model = OrthogonalGreedyRegressor(30, random_state=0).partial_fit(X[order], Y[order])
    assert error(model) < 0.5


@every_rule
def test_partial_fit_builds_on_fit(model):
    model = clone(model).fit(X[:3000], Y[:3000])
    before, predicted = error(model), model.predict(X_TEST)
    narrow = np.flatnonzero(X[:, 0] < 0.1)[-100:]
    model.partial_fit(X[narrow], Y[narrow])
    assert not np.array_equal(model.predict(X_TEST), predicted)
    assert error(model) < 1.2 * before


def test_a_long_stream_with_fixed_atoms_is_least_squares(monkeypatch):
    monkeypatch.setattr(_online, "MATURE_ROWS", 4096)
    monkeypatch.setattr(_online, "GROWTH", 0.7)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60_000, 3))
    y = rows @ [1, 2, 3] + rng.normal(size=len(rows))
    y[8192:] += 0.4 * rows[8192:, 0]
    model = OrthogonalGreedyRegressor(3, dictionary="features", alpha=0, random_state=0)
    for stop in range(2500, len(rows) + 1, 2500):
        model = model.partial_fit(rows[stop - 2500 : stop], y[stop - 2500 : stop])
        model, exact = (
            pickle.loads(pickle.dumps(model)),
            LinearRegression().fit(rows[:stop], y[:stop]),
        )
        assert_allclose(model.coef_, exact.coef_, atol=1e-6)
        assert_allclose(model.intercept_, exact.intercept_, atol=1e-6)


def test_a_surprise_is_learned_at_once(monkeypatch):
    monkeypatch.setattr(_online, "MATURE_ROWS", 2048)
    monkeypatch.setattr(_online, "GROWTH", 1)
    # One stump can fit the plateau. Whether ridges do so in one update depends on the seed.
    model = clone(RULES[1]).set_params(dictionary="stump").partial_fit(X[:4096], Y[:4096])
    far = X[4096:5120] + 3
    assert np.abs(model.partial_fit(far, np.full(1024, -50.0)).predict(far) + 50).mean() < 2


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(_online, "MATURE_ROWS", 4096)
    model = clone(RULES[0]).partial_fit(X[: 12 * 1024 - 1], Y[: 12 * 1024 - 1])
    saved = pickle.dumps(model)
    assert 3000 < sum(row.tobytes() in saved for row in X) <= 4096
    assert error(model) < 1


@pytest.mark.parametrize(
    "rows, y, message",
    [
        (np.full((2, 6), np.inf), Y[:2], "infinity"),
        (X[:2, :5], Y[:2], "5 features"),
        (X[:2], np.array([1, np.inf]), "infinity"),
        (X[:2], X[:2, :2], "2 outputs"),
        (X[:2], Y[:3], "inconsistent"),
    ],
)
def test_a_bad_batch_changes_nothing(rows, y, message):
    model = clone(RULES[3]).partial_fit(X[:63], Y[:63])
    saved = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, y)
    assert pickle.dumps(model) == saved
