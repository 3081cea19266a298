"""ONNX Runtime must answer as Python does."""

from functools import partial

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skl2onnx
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_friedman1
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import skgreedy as sg
from skgreedy.export import onnx_inputs, to_onnx

InferenceSession = pytest.importorskip("onnxruntime").InferenceSession
DIGITS, DIGIT = load_digits(return_X_y=True)
FRIEDMAN, HEIGHT = make_friedman1(1200, 6, noise=0.5, random_state=0)


def run(exported, X):
    return InferenceSession(exported.SerializeToString()).run(None, onnx_inputs(exported, X))


def assert_agrees(model, X, tolerance=2e-5):
    exported = to_onnx(model, X[:3])
    onnx.checker.check_model(exported, full_check=True)
    first, *others = run(exported, X)
    expected = model.predict(X)
    assert first.shape == expected.shape
    if is_regressor(model):
        np.testing.assert_allclose(first, expected, atol=tolerance * np.abs(expected).max())
    else:
        assert np.mean(first == expected) >= 0.998
    for numbers in others:
        expected = model.predict_proba(X) if is_classifier(model) else model.transform(X)
        np.testing.assert_allclose(numbers, expected, rtol=tolerance, atol=tolerance)
    return exported


def raw_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(80 + 10 * seed, size=n_rows), rng.lognormal(size=n_rows)
    colour = rng.choice(["red", "grün", "blue", f"new {seed}"], n_rows)
    days, member = rng.integers(900, size=n_rows), rng.random(n_rows) < 0.4
    y = np.sin(shop) + np.log(size) * (colour == "red") + days / 500 + member
    frame = pd.DataFrame(
        {
            "shop": [f"shop {k}" for k in shop],
            "size (m²)": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "label": np.where(rng.random(n_rows) < 0.1, None, colour),
            "prediction": np.where(rng.random(n_rows) < 0.1, -9999, rng.normal(size=n_rows)),
            "1st day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "1st_day": (pd.Timestamp("2021-01-01") + pd.to_timedelta(days % 7, "D")).astype(str),
            "member": member,
            "zip": pd.Categorical(rng.choice([75001, 13001, 69002], n_rows)),
            "id": [f"{seed}-{k}" for k in range(n_rows)],
            "empty": np.nan,
        }
    )
    return frame, y + 0.1 * rng.normal(size=n_rows)


MODELS = [
    sg.OrthogonalGreedyRegressor(),
    sg.OrthogonalGreedyClassifier(),
    sg.RelaxedGreedyRegressor(20),
    sg.PureGreedyRegressor(20),
    sg.ODARegressor(),
    sg.ODAClassifier(),
    sg.TreeODAClassifier([6, 30], beam_width=3),
    sg.ODAClusterer(7),
    sg.TreeODAClusterer([5, 20], beam_width=2),
]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_raw_table(model, method):
    (X, y), (new, _) = raw_table(1100, 0), raw_table(600, 1)
    if is_classifier(model):
        y = np.array(["low", "middle", "high"])[np.digitize(y, [0.7, 2])]
    model = getattr(clone(model).set_params(random_state=0), method)(X, y)
    exported = assert_agrees(model, new)
    assert [entry.name for entry in exported.graph.input] == list(X)
    # The IDs are all that could tell a training row.
    assert b"0-1099" not in exported.SerializeToString()


def test_any_frame_gives_the_same_inputs():
    X, y = raw_table(300, 0)
    exported = to_onnx(sg.ODARegressor(random_state=0).fit(X, y), X[:1])
    expected, X["zip"] = run(exported, X)[0], X["zip"].astype(int)
    for other in (pl.from_pandas(X), pa.Table.from_pandas(X), X[X.columns[::-1]], X.to_numpy()):
        np.testing.assert_array_equal(run(exported, other)[0], expected)
    with pytest.raises(ValueError, match="needs the column 'shop'"):
        onnx_inputs(exported, X.drop(columns="shop"))


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize(
    "dictionary",
    ["relu", sg.RidgeDictionary(2), "sigmoid", "heaviside", "stump", "box", "features"],
)
def test_each_dictionary(dictionary, loss):
    model = sg.OrthogonalGreedyRegressor(5, dictionary=dictionary, loss=loss, random_state=0)
    assert_agrees(model.fit(FRIEDMAN[:400], HEIGHT[:400].clip(0)), FRIEDMAN[400:])


def test_a_cold_regressor_keeps_its_precision():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(3000), rng.integers(2, size=3000)])
    model = sg.ODARegressor(random_state=0).fit(X, np.sin(40 * X[:, 0]) * X[:, 1])
    assert np.abs(model._levels[-1].new_lines(np.dtype(float))).max() > 1000
    assert_agrees(model, X, 1e-6)


def test_each_kind_of_atom_with_several_outputs():
    steps = (FRIEDMAN[:, 0] > 0.5) * (FRIEDMAN[:, 1] > 0.3) + HEIGHT / 10
    y = np.column_stack([steps, np.sin(3 * FRIEDMAN[:, :2].sum(axis=1)), FRIEDMAN @ np.ones(6)])
    model = sg.OrthogonalGreedyRegressor(random_state=0).fit(FRIEDMAN[:600], y[:600])
    assert set(model.atom_kinds_) >= {"linear", "ridge", "box", "wave"}
    assert_agrees(model, FRIEDMAN[600:])
    assert_agrees(sg.ODARegressor(random_state=0).fit(FRIEDMAN[:600], y[:600]), FRIEDMAN[600:])


@pytest.mark.parametrize(
    "model",
    [
        sg.ODAClassifier(20, fine_tune=False),
        sg.ODAClassifier(20, divergence="kl"),
        sg.ODAClassifier(20, half_life="auto"),
        sg.TreeODAClassifier([10, 30, 90], resolutions=[16, 32, 64], beam_width=4),
        sg.TreeODAClassifier([10, 30, 90], beam_width=12),
        sg.TreeODAClassifier([10, 40], beam_width=1, fine_tune=False),
        sg.ODAClusterer(8, divergence="kl"),
        sg.ODAClusterer(8, divergence="itakura_saito"),
        sg.TreeODAClusterer([4, 12, 40], beam_width=3),
    ],
    ids=repr,
)
def test_prototype_settings(model):
    X = DIGITS + np.random.default_rng(0).uniform(0.1, 1, DIGITS.shape)
    model = clone(model).set_params(random_state=0)
    (model.partial_fit if model.half_life else model.fit)(X[:900], DIGIT[:900])
    assert_agrees(model, X[900:])


@pytest.mark.parametrize("make", [sg.ODAClassifier, sg.OrthogonalGreedyClassifier])
@pytest.mark.parametrize("y", [DIGIT > 4, DIGIT * 0, DIGIT % 3 * 2.0], ids=["two", "one", "floats"])
def test_labels_keep_their_type(make, y):
    model = make(random_state=0).fit(DIGITS[:200].astype(np.float32), y[:200])
    # In single precision, the order of a sum matters.
    exported = assert_agrees(model, DIGITS[200:500].astype(np.float32), tolerance=1e-4)
    assert run(exported, DIGITS[:1])[0].dtype == y.dtype
    assert run(exported, DIGITS[:1])[1].dtype == np.float32


def test_numeric_codes_for_categories():
    rng = np.random.default_rng(0)
    codes = np.append(2**40 + np.arange(70.0), [0.1, -3, np.nan])
    picks = rng.integers(len(codes), size=2000)
    X, y = np.column_stack([codes[picks], rng.random(2000)]), np.sin(picks)
    model = sg.ODARegressor(categorical_features=[0], random_state=0).fit(
        X[picks > 3], y[picks > 3]
    )
    assert_agrees(model, np.vstack([X, [[-7, 0], [1e300, 0]]]))


def test_a_far_fill_value_stays_apart():
    X = FRIEDMAN.copy()
    X[::9, 0] = 9.97e36
    model = sg.ODAClusterer(5, random_state=0).fit(X)
    np.testing.assert_array_equal(run(to_onnx(model, X[:1]), X)[0], model.predict(X))


@pytest.mark.parametrize("model", [sg.ODAClassifier(), sg.ODAClusterer(3)], ids=repr)
def test_a_wide_sparse_matrix(model):
    X = sparse.random_array((1500, 3000), density=0.01, format="csr", random_state=0)
    y = X[:, :1500].sum(axis=1) > X[:, 1500:].sum(axis=1)
    model = clone(model).set_params(random_state=0).fit(X, y)
    assert model._encoder.projection is not None
    assert_agrees(model, X[:200])


CLASSIFIER, REGRESSOR = sg.ODAClassifier(20, random_state=0), sg.ODARegressor(4, random_state=0)
CLUSTERS = sg.ODAClusterer(12, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), "passthrough", PCA(10), CLASSIFIER),
        make_pipeline(StandardScaler(), make_pipeline(REGRESSOR)),
        make_pipeline(CLUSTERS, StandardScaler(), LogisticRegression(max_iter=500)),
        make_pipeline(make_union(CLUSTERS, PCA(3)), Ridge()),
        make_pipeline(PCA(5), CLUSTERS),
        GridSearchCV(make_pipeline(PCA(), CLASSIFIER), {"pca__n_components": [5, 9]}, cv=2),
        VotingRegressor([("ours", REGRESSOR), ("ridge", Ridge())]),
        VotingClassifier(
            [("a", CLASSIFIER), ("b", CLASSIFIER)], voting="soft", flatten_transform=False
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_with_scikit_learn_steps(model):
    assert_agrees(clone(model).fit(DIGITS[:400], DIGIT[:400]), DIGITS[400:900])


@pytest.mark.parametrize("n_rows", [300, 1200], ids=["warming up", "frozen"])
def test_a_streaming_pipeline(n_rows):
    model = sg.make_streaming_pipeline(StandardScaler(), clone(REGRESSOR))
    assert_agrees(model.partial_fit(FRIEDMAN[:n_rows], HEIGHT[:n_rows]), FRIEDMAN)


@pytest.mark.parametrize(
    "encoder", [OneHotEncoder(sparse_output=False), OrdinalEncoder()], ids=repr
)
def test_a_column_transformer_on_a_raw_frame(encoder):
    X, y = raw_table(600, 0)
    X = X[["size (m²)", "prediction", "shop", "label"]].fillna({"label": "?"})
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = make_column_transformer((numbers, list(X)[:2]), (encoder, list(X)[2:]))
    assert_agrees(make_pipeline(steps, clone(REGRESSOR)).fit(X, y), X)


TEXT, CODES = ["a", "b", "b", np.nan, "new"], [0.1, 7, 7, np.nan, 3]
ORDINAL = partial(OrdinalEncoder, handle_unknown="use_encoded_value")
ONE_HOT = OneHotEncoder(handle_unknown="ignore", sparse_output=False)


@pytest.mark.parametrize(
    "steps, values",
    [
        ([ORDINAL(unknown_value=-1)], TEXT),
        ([ORDINAL(unknown_value=-1)], CODES),
        ([ORDINAL(unknown_value=np.nan, max_categories=2)], TEXT),
        ([SimpleImputer(strategy="most_frequent"), ONE_HOT], TEXT),
        ([SimpleImputer(strategy="constant", add_indicator=True), ONE_HOT], TEXT),
    ],
)
def test_scikit_learn_encoders_keep_missing_and_new_categories_apart(steps, values):
    X = pd.DataFrame({"p": values[:4] * 50, "q": values[1:3] * 100})
    model = make_pipeline(*map(clone, steps), clone(REGRESSOR)).fit(X, np.tile([0, 1, 2, 10], 50))
    assert_agrees(model, pd.DataFrame({"p": values, "q": values[::-1]}))


def test_skl2onnx_knows_the_converters():
    X = FRIEDMAN.astype(np.float32)
    model = make_pipeline(StandardScaler(), clone(REGRESSOR)).fit(X, HEIGHT)
    session = InferenceSession(skl2onnx.to_onnx(model, X[:1]).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0][:, 0], model.predict(X), atol=1e-3)
    with pytest.raises(ValueError, match="target_opset=18"):
        skl2onnx.to_onnx(model, X[:1], target_opset=15)


class Shifted(sg.RidgeDictionary):
    def evaluate(self, X, atoms):
        return super().evaluate(X, atoms) + 1


class Exponential(sg.Divergence):
    def potential(self, x):
        return np.exp(x)

    gradient = curvature = potential


def test_a_users_divergence_needs_no_code_to_predict():
    model = sg.ODAClusterer(5, divergence=Exponential(), random_state=0).fit(FRIEDMAN)
    assert len(assert_agrees(model, FRIEDMAN).graph.output) == 1


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (make_pipeline(sg.WaveletPyramid(shape=(8, 8)), CLASSIFIER), "WaveletPyramid"),
        (sg.ScatteringFeatures(shape=(8, 8)), "ScatteringFeatures"),
        (make_pipeline(sg.SignalFeatures(), Ridge()), "SignalFeatures"),
        (sg.PureGreedyRegressor(2, dictionary=Shifted()), "Shifted"),
        (make_pipeline(sg.ODAClusterer(2, divergence=Exponential()), Ridge()), "Exponential"),
    ],
)
def test_what_cannot_be_converted_is_named(model, name):
    model = clone(model).fit(DIGITS[:100] / 16, DIGIT[:100])
    with pytest.raises(TypeError, match=name):
        to_onnx(model, DIGITS[:1] / 16)


def test_bad_requests():
    with pytest.raises(NotFittedError):
        to_onnx(sg.ODARegressor(), FRIEDMAN[:1])
    with pytest.raises(ValueError, match="has 5 features"):
        to_onnx(clone(REGRESSOR).fit(FRIEDMAN, HEIGHT), FRIEDMAN[:1, :5])
    X, y = raw_table(300, 0)
    step = make_column_transformer((StandardScaler(), ["size (m²)"]), ("passthrough", ["label"]))
    model = make_pipeline(step.set_output(transform="pandas"), clone(REGRESSOR))
    X = X[["size (m²)", "label"]]
    with pytest.raises(ValueError, match="cannot pass on text"):
        to_onnx(model.fit(X, y), X[:2])
