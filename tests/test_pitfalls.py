"""Awkward and bad input, for every public estimator. Each family's tests add its own cases."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor

import skgreedy as sg

MODELS = [
    sg.OrthogonalGreedyRegressor(6, random_state=0),
    sg.OrthogonalGreedyClassifier(cv=2, random_state=0),
    sg.RelaxedGreedyRegressor(6, random_state=0),
    sg.PureGreedyRegressor(6, random_state=0),
    sg.ODAClassifier(8, cv=2, random_state=0),
    sg.ODARegressor(4, cv=2, random_state=0),
    sg.ODAClusterer(4, random_state=0),
    sg.TreeODAClassifier([3, 9], random_state=0),
    sg.TreeODAClusterer([2, 6], random_state=0),
    sg.WaveletPyramid(),
    sg.ScatteringFeatures(),
    sg.SignalFeatures(),
    sg.make_streaming_pipeline(
        sg.WaveletPyramid(), sg.ODAClassifier(8, cv=2, random_state=0), warmup=32
    ),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


EVERY = each(MODELS)
PREDICTORS = each([model for model in MODELS if hasattr(model, "predict")])
METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])
SEEDED = settings(max_examples=6, deadline=None, derandomize=True, database=None)


def data(n_rows=128, n_columns=8, seed=0):
    """Small whole numbers, which every dtype holds exactly, and three classes."""
    y = np.arange(n_rows) % 3
    noise = np.random.default_rng(seed).integers(0, 40, (n_rows, n_columns))
    return (noise + 25 * y[:, None] * (np.arange(n_columns) % 3 == 0)).astype(float), y


def answer(model, X):
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(X))


def learn(model, method, X, y, **options):
    return getattr(clone(model), method)(X, y, **options)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "lists": lambda X: X.tolist(),
    "uint8": lambda X: X.astype(np.uint8),
    "int16": lambda X: X.astype(np.int16),
    "float16": lambda X: X.astype(np.float16),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "nullable": lambda X: pd.DataFrame(X).add_prefix("x").astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@EVERY
@METHODS
def test_any_form_of_the_data_gives_the_result_of_a_clean_array(model, method, tmp_path):
    X, y = data()
    # Transformers work on integers in float32, which is their clean array.
    clean = [answer(learn(model, method, rows, y), rows) for rows in (X, X.astype(np.float32))]
    np.save(tmp_path / "X.npy", X)
    forms = {name: form(X) for name, form in FORMS.items()}
    for name, held in (forms | {"mapped": np.load(tmp_path / "X.npy", mmap_mode="r")}).items():
        found = answer(learn(model, method, held, y.tolist()), held)
        assert any(np.allclose(found, expected, rtol=1e-6, atol=1e-9) for expected in clean), name
    np.testing.assert_array_equal(X, data()[0])


@PREDICTORS
@METHODS
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40], ids=["1e-12", "1e12"])
def test_the_scale_of_the_data_does_not_matter(model, method, factor):
    X, y = data()
    unit = factor if is_regressor(model) else 1
    expected = answer(learn(model, method, X, y), X)
    found = answer(learn(model, method, X * factor, y * unit), X * factor) / unit
    np.testing.assert_allclose(found, expected, atol=1e-4)


@PREDICTORS
@METHODS
def test_rows_of_weight_zero_are_as_if_absent(model, method):
    X, y = data()
    padded = np.insert(X, [0, 50, 50], 1e30, axis=0), np.insert(y, [0, 50, 50], 77)
    weights = np.insert(np.ones(len(X)), [0, 50, 50], 0)
    expected = answer(learn(model, method, X, y, sample_weight=np.ones(len(X))), X)
    np.testing.assert_allclose(
        answer(learn(model, method, *padded, sample_weight=weights), X), expected, atol=1e-9
    )


@PREDICTORS
@METHODS
def test_duplicate_and_constant_columns_and_rows(model, method):
    X, y = data()
    X = np.column_stack([X[:, :3], X[:, :3], np.zeros(len(X)), np.full(len(X), 1e9)])
    assert np.isfinite(answer(learn(model, method, X, y), X)).all()
    same = np.ones((40, 8))
    with pytest.warns() if method == "fit" and "Cluster" in type(model).__name__ else np.errstate():
        assert np.isfinite(answer(learn(model, method, same, y[:40]), X)).all()


@each([model for model in MODELS if hasattr(model, "predict_proba")])
@pytest.mark.parametrize(
    ("dtype", "far"), [(np.float32, 1e30), (np.float64, 1e30), (np.float64, 1e300)]
)
def test_a_very_far_query_has_probabilities(model, dtype, far):
    X, y = data()
    probabilities = clone(model).fit(X, y).predict_proba((far * np.sin(X[:9])).astype(dtype))
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)


BAD_INPUT = {
    "NaN": lambda X: np.where(X[-1, -1] == X, np.nan, X),
    "infinity": lambda X: np.where(X[-1, -1] == X, np.inf, X),
    "0 sample": lambda X: X[:0],
    "features|shape": lambda X: X[:, :5],
    "2D|Reshape|shape": lambda X: X[:, 0],
    "[Ss]parse": sparse.csr_matrix,
}


@EVERY
@METHODS
def test_bad_input_is_named_and_leaves_the_model_as_it_was(model, method):
    X, y = data()
    model = learn(model, method, X, y)
    before = joblib.hash(pickle.loads(pickle.dumps(model)))
    for cause, spoil in BAD_INPUT.items():
        if cause in ("NaN", "[Ss]parse") and hasattr(model, "categorical_features"):
            continue
        if cause == "NaN" and isinstance(model, sg.SignalFeatures):
            continue
        bad = spoil(X)
        calls = [model.partial_fit, lambda rows, _: answer(model, rows)]
        for call in calls + [model.fit] * (cause != "features|shape"):
            with pytest.raises((ValueError, TypeError), match=cause):
                call(bad, y[: bad.shape[0]])
    if is_classifier(model) or is_regressor(model):
        for bad_y in (y[:-1], np.where(y == 1, np.nan, y)):
            with pytest.raises(ValueError, match=r"inconsistent|NaN|rows"):
                model.partial_fit(X, bad_y)
    assert joblib.hash(pickle.loads(pickle.dumps(model))) == before


@each(MODELS[:-1])
@METHODS
def test_every_bad_parameter_is_named(model, method):
    for name in model.get_params(deep=False):
        with pytest.raises(ValueError, match=name):
            learn(clone(model).set_params(**{name: "nonsense"}), method, *data())


@EVERY
def test_a_model_mapped_read_only_predicts_and_learns_on(model, tmp_path):
    X, y = data(600)
    model = learn(model, "partial_fit", X[:300], y[:300])
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    np.testing.assert_array_equal(answer(mapped, X), answer(model, X))
    np.testing.assert_array_equal(
        *(answer(m.partial_fit(X[300:], y[300:]), X) for m in (mapped, model))
    )


@PREDICTORS
@settings(SEEDED, max_examples=4)
@given(cuts=st.lists(st.integers(1, 1399), max_size=8, unique=True), resumed=st.booleans())
def test_cutting_saving_and_predicting_do_not_change_a_stream(model, cuts, resumed):
    X, y = data(1400)
    whole, cut = (learn(model, "fit", *data(seed=1)) if resumed else clone(model) for _ in range(2))
    for rows in np.split(np.arange(len(X)), sorted(cuts)):
        batch = X[rows]
        answer(cut.partial_fit(batch, y[rows]), X[:3])
        batch[:] = np.nan
        cut = pickle.loads(pickle.dumps(cut))
    np.testing.assert_array_equal(answer(cut, X), answer(whole.partial_fit(X, y), X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@EVERY
@SEEDED
@given(
    n_rows=st.integers(1, 70),
    n_columns=st.integers(1, 140),
    dtype=st.sampled_from([np.float32, np.float64, np.int64, bool]),
    exponent=st.integers(-12, 12),
    method=st.sampled_from(["fit", "partial_fit"]),
)
def test_any_small_table_gives_finite_answers_row_by_row(
    model, n_rows, n_columns, dtype, exponent, method
):
    if n_rows == 1 and isinstance(model, sg.ScatteringFeatures | sg.SignalFeatures):
        method = "partial_fit"  # Its fit refuses to learn a scaling from one row.
    X, y = data(n_rows, n_columns)
    X = (X * 10.0**exponent).astype(dtype)
    model = learn(model, method, X, y)
    together = answer(model, X)
    assert len(together) == n_rows
    assert np.isfinite(together).all()
    np.testing.assert_allclose(
        answer(model, X[-1:]), together[-1:], atol=1e-3 * np.abs(together).max()
    )


@each(MODELS[:-1])
def test_verbose_shows_a_bar_and_is_otherwise_silent(model, capsys):
    X, y = data(600, 64)
    answer(clone(model).fit(X, y), X)
    assert capsys.readouterr() == ("", "")
    answer(clone(model).set_params(verbose=True).fit(X, y), X)
    assert "100%|" in capsys.readouterr().err


@PREDICTORS
def test_an_interrupted_fit_leaves_the_model_as_it_was(model, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    X, y = data()
    model = clone(model).fit(X, y)
    expected = answer(model, X)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np.random, "default_rng", interrupt)
        model.fit(*data(50, 8, seed=3))
    np.testing.assert_array_equal(answer(model, X), expected)


@each([model for model in MODELS[:-1] if hasattr(model, "predict")])
def test_predicting_many_rows_needs_only_a_block(model):
    import tracemalloc

    X, y = data(3000, 2)
    large = (
        {"n_atoms": 100}
        if hasattr(model, "n_atoms")
        else {"n_clusters": 500}
        if hasattr(model, "n_clusters")
        else {"max_prototypes": 300}
    )
    model = (
        clone(model)
        .set_params(**large)
        .partial_fit(X + np.random.default_rng(0).random(X.shape), y)
    )
    queries = np.tile(X, (100, 1))
    model.predict(X)
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * queries.nbytes + 10e6
