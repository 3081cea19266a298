"""Other processes, uneven splits, and numbers at the limits of floating point."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.model_selection import TimeSeriesSplit

from skgreedy import OrthogonalGreedyRegressor, PureGreedyRegressor
from skgreedy.greedy.dictionaries._ridge_search import _bin

X = np.random.default_rng(0).random((200, 2))
Y = np.abs(X[:, 0] - 0.5) + X[:, 1]
MODELS = [OrthogonalGreedyRegressor(6, cv=2, random_state=0)] + [
    PureGreedyRegressor(12, dictionary=name, random_state=0)
    for name in ["relu", "sigmoid", "heaviside", "stump", "box", "features"]
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: f"{m.n_atoms}-{m.dictionary}")
both_methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_every_back_end_gives_the_serial_model(backend):
    X, y = make_friedman1(100, noise=2, random_state=0)
    options = [{"n_atoms": 3}] + [
        {"dictionary": name, "refine": False, "alpha": 0} for name in ("stump", "features")
    ]
    for option in options[: 3 if backend != "multiprocessing" else 1]:
        model = OrthogonalGreedyRegressor(cv=2, random_state=0, **option)
        serial = model.fit(X, y).predict(X)
        # Every array then reaches a process as a read-only map.
        with joblib.parallel_config(backend=backend, max_nbytes=0):
            assert_allclose(model.set_params(n_jobs=2).fit(X, y).predict(X), serial, atol=1e-6)


def test_the_short_splits_of_a_time_series_do_not_set_the_size():
    X, y = make_friedman1(3000, noise=0.5, random_state=0)
    model = PureGreedyRegressor(dictionary="stump", cv=TimeSeriesSplit(5))
    longest = clone(model).set_params(cv=list(model.cv.split(X[:600]))[-2:])
    assert_allclose(*(one.fit(X[:600], y[:600]).predict(X) for one in (model, longest)))


@every_model
@both_methods
@pytest.mark.parametrize("x_unit, y_unit", [(1e-200, 1), (1e140, 1e140), (1, 1e-200)])
def test_extreme_units_give_a_good_model(model, method, x_unit, y_unit):
    found = getattr(clone(model), method)(X * x_unit, Y * y_unit).predict(X * x_unit) / y_unit
    expected = getattr(clone(model), method)(X, Y).predict(X)
    assert np.std(found - Y) < 1.5 * np.std(expected - Y) + 0.01


@every_model
@both_methods
def test_numbers_that_cannot_be_squared_are_refused(model, method):
    for name, rows, y in [("X", X * 1e308, Y), ("y", X, Y * 1e200), ("Rescale", X * 1e-310, Y)]:
        with pytest.raises(ValueError, match=name):
            getattr(clone(model), method)(rows, y)


def test_a_row_that_cannot_be_squared_does_not_block_a_stream():
    model = clone(MODELS[1]).partial_fit(X[:64], Y[:64])
    with pytest.raises(ValueError, match="column 'x1' of X"):
        model.partial_fit([[0, 1e300]], [0])
    assert model.partial_fit(X, Y).score(X, Y) > 0.8


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@every_model
def test_a_nearly_weightless_row_that_overflows_in_standard_units(model):
    rows, weights = np.vstack([[1e100, -1e100], X]), np.r_[1e-300, np.ones(len(X))]
    try:
        model = clone(model).fit(rows, np.r_[0, Y], sample_weight=weights)
    except ValueError:
        return
    assert model.score(X, Y) > 0.7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_position_lands_in_a_bin(dtype):
    positions, bins = np.array([[np.nan, np.inf, -np.inf, 1e30]], dtype), np.zeros((1, 1, 49))
    _bin(positions, np.ones((1, 4), dtype), bins)
    assert_allclose(bins.sum(), 4)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_extreme_rows_do_not_give_the_pure_rule_a_steep_atom(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(5, (4000, 3))
    y = rows[:, 0] + rng.standard_t(3, 4000) / 3
    model = PureGreedyRegressor(150, random_state=seed).fit(rows[:500], y[:500])
    assert np.abs(model.atom_coef_).max() < 30
    assert model.score(rows[500:], y[500:]) > 0.5
