"""The scikit-learn contract, and input that breaks similar libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from skgreedy import (
    HalfSpaceDictionary,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)

CLASSES = [OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor]
MODELS = [cls(6, random_state=0) for cls in CLASSES] + [
    OrthogonalGreedyRegressor(6, dictionary=name, alpha=0, refine=False, random_state=0)
    for name in ["heaviside", "sigmoid", "stump", "box", "features"]
]
every_model = pytest.mark.parametrize(
    "model", MODELS, ids=lambda m: f"{type(m).__name__[:4]}-{m.dictionary}"
)


def table(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 3))
    return X, np.abs(X[:, 0]) + X[:, 1] + 0.1 * rng.standard_normal(n_rows)


def fitted(model, X, y, **options):
    return clone(model).fit(X, y, **options)


@every_model
@pytest.mark.parametrize("x_scale, y_scale", [(1e-12, 1e12), (1e12, 1e-12), ([1, 1e9, 1e-9], 1)])
def test_units_do_not_matter(model, x_scale, y_scale):
    X, y = table()
    scaled = fitted(model, X * x_scale, y * y_scale).predict(X * x_scale) / y_scale
    assert_allclose(scaled, fitted(model, X, y).predict(X), atol=1e-6)


@every_model
def test_float32_rows_far_from_the_origin(model):
    X, y = table()
    far = (X + 1e4).astype(np.float32)
    near = far.astype(np.float64) - 1e4
    assert_allclose(
        fitted(model, far, y).predict(far), fitted(model, near, y).predict(near), atol=1e-6
    )


@every_model
def test_rows_of_weight_zero_are_ignored(model):
    X, y = table()
    weights = np.r_[0, np.ones(len(X))]
    padded = fitted(model, np.vstack([[1e30] * 3, X]), np.r_[-1e30, y], sample_weight=weights)
    assert_array_equal(padded.predict(X), fitted(model, X, y).predict(X))


@pytest.mark.parametrize("dictionary", ["stump", "features", "heaviside"])
@pytest.mark.parametrize("cls", CLASSES)
def test_weights_count_as_repeats_in_exact_searches(cls, dictionary):
    X, y = table()
    X, counts = X[:, :2], np.random.default_rng(0).integers(1, 4, len(X))
    model = cls(5, dictionary=dictionary)
    if cls is OrthogonalGreedyRegressor:
        model.set_params(alpha=0)
    repeated = fitted(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(fitted(model, X, y, sample_weight=counts).predict(X), repeated.predict(X))


@every_model
def test_containers_types_and_layouts(model):
    X, y = table()
    X = np.clip(60 * X + 128, 0, 255).round()
    expected = fitted(model, X, y).predict(X)
    frozen = X.copy()
    frozen.flags.writeable = False
    for form in [
        X.astype(np.uint8),
        X.astype(np.float16),
        X.tolist(),
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        pd.DataFrame(X).astype("Int64"),
        frozen,
    ]:
        assert_allclose(fitted(model, form, y).predict(form), expected, atol=1e-9)


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_stops_at_the_rank_of_the_columns(alpha):
    X, y = table()
    X = np.column_stack([X, 3 * X[:, 0] + 1, np.full(len(X), 0.1)])
    model = OrthogonalGreedyRegressor(20, dictionary="features", alpha=alpha).fit(X, y)
    assert model.n_atoms_ <= 3 and model.stop_reason_ == "rank"
    assert model.coef_[-1] == 0


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("dictionary", ["relu", "heaviside", "sigmoid", "stump"])
def test_stops_at_the_rank_of_the_rows(dictionary, refine):
    X, y = table(6)
    X, y = np.vstack([X, X]), np.r_[y, y + 1]
    model = OrthogonalGreedyRegressor(
        40, dictionary=dictionary, refine=refine, alpha=0, random_state=0
    )
    model.fit(X, y)
    assert model.n_atoms_ <= 5 and model.stop_reason_ == "rank"
    assert_allclose(model.predict(X[:6]), y[:6] + 0.5, atol=1e-4)


def test_defaults_take_no_more_atoms_than_distinct_rows():
    X, y = table(20)
    model = OrthogonalGreedyRegressor(100, random_state=0).fit(np.tile(X, (3, 1)), np.r_[y, y, -y])
    assert model.n_atoms_ <= 19 and model.stop_reason_ == "rank"


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("dictionary", ["relu", "heaviside", "sigmoid", "stump", "box", "features"])
def test_constant_data(cls, dictionary):
    X, y = table(20)
    model = cls(dictionary=dictionary).fit(X, np.full(20, 0.1))
    assert (model.n_atoms_, model.stop_reason_) == (0, "exact_fit")
    assert_allclose(model.predict(X), 0.1)
    assert_allclose(model.fit(np.full_like(X, 0.3), y).predict(X), y.mean())
    assert_allclose(model.fit(X[:1], y[:1]).predict(X), y[0])


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"n_atoms": 0}, "n_atoms"),
        ({"dictionary": "tanh"}, "dictionary"),
        ({"dictionary": RidgeDictionary(0)}, "HalfSpaceDictionary"),
        ({"dictionary": HalfSpaceDictionary(exact=True)}, "at most 2 columns"),
        ({"alpha": -1}, "alpha"),
        ({"tol": np.nan}, "tol"),
        ({"n_atoms": 2, "warm_start": True}, "less than the 6 atoms"),
        ({"dictionary": RidgeDictionary(2), "warm_start": True}, "cannot go on"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_model(parameters, message):
    X, y = table()
    model = fitted(MODELS[0], X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_splitters_decide_the_held_out_rows():
    # Near-copies in both parts of a split make noise look learnable.
    rng = np.random.default_rng(0)
    X, y = rng.random((40, 2)).repeat(5, axis=0), rng.standard_normal(40).repeat(5)
    X += rng.normal(0, 1e-6, X.shape)
    model, groups = PureGreedyRegressor(dictionary="stump", random_state=0), np.arange(200) // 5
    assert fitted(model, X, y).n_atoms_ > 50
    assert model.set_params(cv=GroupKFold(4)).fit(X, y, groups=groups).n_atoms_ < 10
    assert model.set_params(cv=TimeSeriesSplit(3)).fit(X, y).n_atoms_ < 10
    for cv in (None, 3):
        assert model.set_params(cv=cv).fit(X, y, groups=groups).n_atoms_ < 10


def test_copies_of_a_row_do_not_make_noise_look_learnable():
    rng = np.random.default_rng(0)
    X, y = rng.random((60, 2)).repeat(5, axis=0), rng.standard_normal(60).repeat(5)
    assert PureGreedyRegressor(dictionary="stump", random_state=0).fit(X, y).n_atoms_ < 10


@pytest.mark.parametrize("outlier", [999, -1e9])
def test_one_outlier_spoils_neither_the_fit_nor_its_formula(outlier):
    (X, y), (X_test, y_test) = table(300), table(300, seed=1)
    X[7, 0] = outlier
    for dictionary in "auto", "relu":
        model = OrthogonalGreedyRegressor(dictionary=dictionary, random_state=0).fit(X, y)
        assert model.score(X_test, y_test) > 0.97
    formula = sympy.lambdify(sympy.symbols("x:3"), sympy.sympify(model.to_expression()), "math")
    assert_allclose([formula(*row) for row in X[5:9]], model.predict(X[5:9]), atol=1e-9)
    assert model.predict_gradient(X[7:8])[0, 0] == 0


def test_a_far_row_that_the_target_follows_is_not_clipped():
    X, _ = table(300)
    X[7, 0] = 100
    model = OrthogonalGreedyRegressor(random_state=0).fit(X, 2 * X[:, 0])
    assert_allclose(model.predict(X[7:8]), 200, rtol=0.01)


@pytest.mark.parametrize("dictionary", ["relu", "stump"])
@pytest.mark.parametrize("cls", CLASSES)
def test_a_warm_start_adapts_to_new_rows(cls, dictionary):
    X, y = table(400)
    model = cls(dictionary=dictionary, warm_start=True, random_state=0).fit(X, X[:, 2])
    assert model.fit(X, y).score(*table(seed=1)) > 0.9


def test_threads_give_the_serial_result():
    X, y = table()
    assert_array_equal(
        fitted(MODELS[0], X, y).predict(X),
        clone(MODELS[0]).set_params(n_jobs=2).fit(X, y).predict(X),
    )


@every_model
def test_a_pickle_names_no_private_module_and_holds_no_row(model):
    X, y = table()
    model = fitted(model, X, y)
    saved = pickle.dumps(model)
    assert b"skgreedy." not in saved
    assert not any(row.tobytes() in saved for row in X)
    assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))


def test_verbose_shows_progress(capsys):
    X, y = table(2100)
    model = PureGreedyRegressor(3).fit(X, y)
    assert not capsys.readouterr().err
    model.set_params(verbose=True).fit(X, y)
    assert "3 atoms" in capsys.readouterr().err
    model.partial_fit(X, y)
    assert "streaming" in capsys.readouterr().err
