"""StreamingPipeline: warm-up, freezing, and rejected batches."""

import pickle
from copy import deepcopy
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils import check_random_state
from sklearn.utils.estimator_checks import parametrize_with_checks

from skgreedy import ODAClassifier, ScatteringFeatures, WaveletPyramid
from skgreedy._core.batches import stack_rows, take_rows
from skgreedy.pipeline import StreamingPipeline, make_streaming_pipeline

X, y = make_classification(300, 6, n_informative=4, n_classes=3, shift=5, scale=3, random_state=0)
CLASSES = [0, 1, 2]
AS_PIPELINE = "Like Pipeline, it fits its steps in place."


def bayes(warmup=100):
    """GaussianNB keeps the count and mean of what it was fed, so tests can read them."""
    return make_streaming_pipeline(StandardScaler(), GaussianNB(), warmup=warmup)


def stream(model, cuts, X=X, y=y, weights=None, classes=CLASSES):
    for start, stop in pairwise(cuts):
        batch_weights = None if weights is None else weights[start:stop]
        first_classes = classes if start == 0 else None
        model.partial_fit(X[start:stop], y[start:stop], first_classes, batch_weights)
    return model


def class_means(features, labels=y, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    return [np.average(features, axis=0, weights=weights * (labels == c)) for c in CLASSES]


@parametrize_with_checks(
    [make_streaming_pipeline(StandardScaler(with_mean=False), GaussianNB(), warmup=100)],
    expected_failed_checks=lambda estimator: {
        "check_dont_overwrite_parameters": AS_PIPELINE,
        "check_estimators_overwrite_params": AS_PIPELINE,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cuts", [[0, 300], [0, 100, 300], [0, 7, 99, 101, 300], range(301)])
def test_last_step_learns_each_row_once_on_frozen_features(cuts):
    model, scaler = stream(bayes(), cuts), StandardScaler().fit(X[:100])
    assert_allclose(model[0].mean_, scaler.mean_)
    assert_array_equal(model[-1].class_count_, np.bincount(y))
    assert_allclose(model[-1].theta_, class_means(scaler.transform(X)))


@pytest.mark.parametrize("n_rows", [45, 200])
def test_model_does_not_depend_on_cuts_during_or_after_warm_up(n_rows):
    model = make_streaming_pipeline(StandardScaler(), ODAClassifier(random_state=0), warmup=64)
    whole = stream(clone(model), [0, n_rows], classes=None).predict_proba(X)
    for cuts in range(n_rows + 1), [0, 3, 41, n_rows]:
        assert_array_equal(stream(clone(model), cuts, classes=None).predict_proba(X), whole)


def test_predicts_after_every_call_from_all_rows_so_far():
    model = make_streaming_pipeline(StandardScaler(), ODAClassifier(random_state=0))
    names = np.array(["cat", "dog", "eel"])[y]
    for stop in range(1, 30):
        model.partial_fit(X[stop - 1 : stop], names[stop - 1 : stop])
        assert set(model.predict(X)) <= set(model.classes_) == set(names[:stop])
    assert stream(bayes(), [0, 40, 45])[-1].class_count_.sum() == 45


def test_warm_up_costs_a_few_passes_and_keeps_no_rows_afterwards(monkeypatch):
    counts, partial_fit = [], StandardScaler.partial_fit

    def counted(self, X, y=None):
        counts.append(len(X))
        return partial_fit(self, X, y)

    monkeypatch.setattr(StandardScaler, "partial_fit", counted)
    model = stream(bayes(256), range(258))
    assert sum(counts) < 7 * 256
    assert len(pickle.dumps(model)) < X[:50].nbytes


@pytest.mark.parametrize("n_seen", [0, 33, 60, 95, 150])
@pytest.mark.parametrize("fault", ["nan", "infinity", "length", "weight", "width"])
def test_bad_batch_changes_nothing(n_seen, fault):
    model = stream(bayes(), [0, n_seen] if n_seen else [])
    rows, labels, weights = X[-6:].copy(), y[-6:].copy(), np.ones(6)
    if fault in ("nan", "infinity"):
        rows[-1, 0] = float(fault)
    weights[-1] -= 2 * (fault == "weight")
    rows = {"width": rows[:, : 5 if n_seen else 0], "length": rows[:5]}.get(fault, rows)
    before = joblib.hash(model)
    with pytest.raises(ValueError):
        model.partial_fit(rows, labels, CLASSES, weights)
    assert joblib.hash(model) == before


def test_batch_that_only_the_last_step_rejects_does_not_end_the_warm_up():
    model = stream(bayes(), [0, 95])
    before = joblib.hash(model)
    with pytest.raises(ValueError, match="label"):
        model.partial_fit(X[95:105], [0] * 9 + [7])
    assert joblib.hash(model) == before


def test_labels_cannot_change_kind_while_rows_are_kept():
    model = make_streaming_pipeline(StandardScaler(), ODAClassifier()).partial_fit(X[:8], y[:8])
    with pytest.raises(ValueError, match="kind"):
        model.partial_fit(X[:8], y[:8].astype(str))


def test_weights_reach_every_step_and_weightless_rows_do_not_count():
    weights = np.random.default_rng(0).integers(0, 3, len(X)).astype(float)
    extreme = np.where(weights[:, None] > 0, X, 1e30)
    model = make_streaming_pipeline(MinMaxScaler(), StandardScaler(), GaussianNB(), warmup=100)
    stream(model, range(0, 301, 20), extreme, weights=weights)
    first = np.flatnonzero(weights)[:100]
    steps = make_pipeline(MinMaxScaler(), StandardScaler())
    steps.fit(X[first], standardscaler__sample_weight=weights[first])
    assert_allclose(model[-1].theta_, class_means(steps.transform(X), y, weights))


def test_fit_takes_weights_with_and_without_routing():
    weights = np.random.default_rng(0).random(len(X))
    features = StandardScaler().fit_transform(X, sample_weight=weights)
    expected = class_means(features, y, weights)
    assert_allclose(bayes().fit(X, y, sample_weight=weights)[-1].theta_, expected)
    with config_context(enable_metadata_routing=True):
        model = bayes()
        for _, step in model.steps:
            step.set_fit_request(sample_weight=True)
        assert_allclose(model.fit(X, y, sample_weight=weights)[-1].theta_, expected)


@pytest.mark.parametrize("n_streamed", [0, 40])
def test_partial_fit_after_fit_builds_on_the_model(n_streamed):
    model = stream(bayes(), [0, n_streamed] if n_streamed else []).fit(X[:50], y[:50])
    stream(model, [50, 120, 300])
    assert_allclose(model[-1].theta_, class_means(StandardScaler().fit(X[:50]).transform(X)))


@pytest.mark.parametrize("method", ["fit_transform", "fit_predict"])
def test_other_ways_to_fit_end_the_warm_up(method):
    model = make_streaming_pipeline(StandardScaler(), MiniBatchKMeans(2, random_state=0))
    getattr(model.partial_fit(X[:20]), method)(X[100:200])
    assert_allclose(model.partial_fit(X)[0].mean_, X[100:200].mean(axis=0))
    assert not hasattr(bayes(), method)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_names(frame):
    columns = list(zip("abcdef", X.T, strict=True))
    table = frame(dict(columns))
    model = stream(bayes(), [0, 30, 50], table)
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(frame(dict(columns[::-1]))[50:], y[50:])
    stream(model, [50, 300], table)
    assert list(model.feature_names_in_) == list("abcdef")
    assert_allclose(model[-1].theta_, stream(bayes(), [0, 300])[-1].theta_)


def test_lists_sparse_rows_and_text():
    expected = stream(bayes(), [0, 300])[-1].theta_
    assert_allclose(stream(bayes(), [0, 9, 300], X.tolist(), y.tolist())[-1].theta_, expected)
    model = make_streaming_pipeline(MaxAbsScaler(), MultinomialNB(), warmup=100)
    stream(model, [0, 9, 300], sparse.csr_array(abs(X)))
    assert_allclose(model[0].scale_, abs(X[:100]).max(axis=0))
    words = [["red rose", "blue sky", "green leaf"][label] for label in y]
    model = make_streaming_pipeline(HashingVectorizer(alternate_sign=False, n_features=64), *model)
    assert stream(clone(model), [0, 9, 300], words).score(words, y) == 1


def test_caller_may_reuse_its_buffer():
    model, buffer = bayes(), np.empty((20, 6))
    for start in range(0, 300, 20):
        buffer[:] = X[start : start + 20]
        model.partial_fit(buffer, y[start : start + 20], CLASSES)
    assert_allclose(model[0].mean_, X[:100].mean(axis=0))


def test_unions_and_frozen_stateless_and_nested_steps():
    frozen = FrozenEstimator(StandardScaler().fit(X[200:]))
    nested = make_pipeline(Normalizer(), MinMaxScaler())
    union = make_union(frozen, nested, "passthrough", FrozenEstimator(PCA(2).fit(X)))
    expected = deepcopy(union).fit(X[:100]).transform(X)
    model = make_streaming_pipeline(union, "passthrough", GaussianNB(), warmup=100)
    assert_allclose(stream(model, [0, 10, 300])[-1].theta_, class_means(expected))


def test_step_that_needs_a_whole_first_batch():
    model = make_streaming_pipeline(StandardScaler(), MiniBatchKMeans(19, random_state=0))
    assert model.partial_fit(X[:19]).transform(X).shape == (300, 19)


def test_last_transformer_goes_on_learning():
    model = make_streaming_pipeline(StandardScaler(), IncrementalPCA(2), warmup=100)
    assert stream(model, [0, 50, 300], classes=None)[-1].n_samples_seen_ == 300


def test_refuses_a_last_step_that_cannot_stream():
    with pytest.raises(TypeError, match="'logisticregression'"):
        make_streaming_pipeline(StandardScaler(), LogisticRegression()).partial_fit(X, y)


@pytest.mark.filterwarnings("ignore:The pipeline cannot predict")
@pytest.mark.parametrize("cuts", [[0, 300], [0, 7, 99, 101, 300], range(301)])
def test_any_transformer_is_fitted_on_the_warm_up_rows(cuts):
    table = pd.DataFrame(X).add_prefix("x").assign(city=np.arange(300).clip(0, 50) // 10)
    table.loc[5::9, "x0"] = np.nan
    numbers = make_pipeline(SimpleImputer(), make_union(StandardScaler(), PCA(4)))
    columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder=numbers)
    model = make_streaming_pipeline(columns, GaussianNB(), warmup=100)
    expected = clone(columns).fit(table[:100]).transform(table)
    assert_allclose(stream(model, cuts, table)[-1].theta_, class_means(expected), atol=1e-9)


def test_a_step_that_lacks_rows_is_waited_for():
    model = make_streaming_pipeline(PCA(5), GaussianNB())
    with pytest.warns(UserWarning, match="more rows"):
        stream(model, [0, 3])
    assert stream(model, [3, 20])[-1].class_count_.sum() == 20


@pytest.mark.parametrize("wrap", [clone, make_union, make_pipeline])
def test_warm_up_rows_are_cross_fitted(wrap):
    ids, labels = np.arange(300)[:, None], y % 2
    model = make_streaming_pipeline(wrap(TargetEncoder(smooth=1.0)), GaussianNB(), warmup=300)
    means = model.partial_fit(ids, labels, [0, 1])[-1].theta_
    assert abs(means[1, 0] - means[0, 0]) < 0.02


@pytest.mark.parametrize("cuts", [[0, 300], [0, 30, 70, 300]])
def test_a_stream_routes_metadata_as_requested(cuts):
    weights = 1.0 + np.arange(300) % 7
    with config_context(enable_metadata_routing=True, enable_metadata_auto_requests=False):
        model = bayes()
        with pytest.raises(UnsetMetadataPassedError):
            model.partial_fit(X, y, CLASSES, weights)
        model[0].set_partial_fit_request(sample_weight=False)
        model[1].set_partial_fit_request(sample_weight="trust")
        for rows in map(slice, cuts[:-1], cuts[1:], strict=True):
            model.partial_fit(X[rows], y[rows], CLASSES, trust=weights[rows])
    features = StandardScaler().fit(X[:100]).transform(X)
    assert_allclose(model[-1].theta_, class_means(features, y, weights))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_routed_weights_need_no_request_as_in_scikit_learn(method):
    def learned():
        model = make_streaming_pipeline(StandardScaler(), ODAClassifier(random_state=0), warmup=100)
        return getattr(model, method)(X, y, sample_weight=1.0 + 20 * (y == 0)).predict_proba(X)

    expected = learned()
    with config_context(enable_metadata_routing=True):
        assert_allclose(learned(), expected)


def test_transform_input_reaches_the_last_step_of_a_stream():
    class Recorder(BaseEstimator):
        def fit(self, X, y, X_val=None):
            self.seen_ = X_val
            return self

        def partial_fit(self, X, y, X_val=None):
            return self.fit(X, y, X_val)

    model = make_streaming_pipeline(StandardScaler(), Recorder(), transform_input=["X_val"])
    with config_context(enable_metadata_routing=True):
        model[-1].set_partial_fit_request(X_val=True)
        model.partial_fit(X[:64], y[:64], X_val=X[100:164])
    assert_allclose(model[-1].seen_, StandardScaler().fit(X[:64]).transform(X[100:164]))


def test_several_outputs_with_their_own_classes():
    model = make_streaming_pipeline(StandardScaler(), MultiOutputClassifier(GaussianNB()))
    stream(model, [0, 40, 300], y=np.c_[y, y > 0], classes=[CLASSES, [0, 1]])
    assert model[-1].estimators_[1].class_count_.tolist() == np.bincount(y > 0).tolist()


def test_bagging_a_last_step_that_takes_no_weights():
    steps = make_pipeline(StandardScaler(), KNeighborsClassifier())
    ours, theirs = (
        BaggingClassifier(model, 3, random_state=0).fit(X, y).predict_proba(X)
        for model in (StreamingPipeline(steps.steps), steps)
    )
    assert_allclose(ours, theirs)


def test_refuses_new_features_under_a_learned_model_and_a_long_warm_up():
    with pytest.raises(ValueError, match="would shift"):
        make_streaming_pipeline(StandardScaler(), GaussianNB().fit(X, y)).partial_fit(X, y)
    with pytest.raises(ValueError, match="warmup"):
        bayes(4097).partial_fit(X, y, CLASSES)


@pytest.mark.parametrize("n_seen", [45, 150])
def test_saved_mid_stream_continues_identically(n_seen):
    model = stream(bayes(), [0, n_seen])
    saved = pickle.dumps(model)
    assert b"skgreedy.pipeline" not in saved
    loaded = stream(pickle.loads(saved), [n_seen, 300])
    assert_array_equal(loaded.predict_proba(X), stream(model, [n_seen, 300]).predict_proba(X))


def test_clone_slices_and_search():
    model = stream(bayes(77), [0, 40])
    assert model[:1].warmup == clone(model).warmup == 77
    assert stream(clone(model), [0, 10])[-1].class_count_.sum() == 10
    search = GridSearchCV(model, {"gaussiannb__var_smoothing": [1e3, 1e-9]}, cv=2)
    assert search.fit(X, y, sample_weight=1.0 + y).best_index_ == 1


def test_images_through_both_wavelet_transformers():
    digits = load_digits()
    union = make_union(WaveletPyramid(), ScatteringFeatures(n_angles=4))
    expected = clone(union).fit(digits.images[:100]).transform(digits.images[:300])
    model = make_streaming_pipeline(union, GaussianNB(), warmup=100)
    stream(model, [0, 1, 60, 300], digits.images, digits.target % 3)
    assert_allclose(model[-1].theta_, class_means(expected, digits.target[:300] % 3), atol=1e-12)


@pytest.mark.parametrize("weights", [None, np.ones(len(X))])
def test_a_failed_fit_leaves_every_step_as_it_was(weights):
    model = make_streaming_pipeline(StandardScaler(), ODAClassifier(6, random_state=0)).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="label"):
        model.fit(100 * X, X[:, 0], sample_weight=weights)
    assert_array_equal(model.predict_proba(X), before)


def test_a_step_that_is_replaced_during_warm_up_is_refused_by_name():
    model = bayes().partial_fit(X[:64], y[:64], classes=CLASSES)
    with pytest.raises(ValueError, match="step 'standardscaler' is not"):
        model.set_params(standardscaler=MinMaxScaler()).partial_fit(X[64:65], y[64:65])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_batches_whose_column_types_differ_are_joined(frame):
    parts = [frame({"a": [1, 2], "b": [None, None]}), frame({"a": [0.5], "b": ["x"]})]
    joined = take_rows(stack_rows(parts), np.array([2, 0]))
    assert type(joined) is type(parts[0])
    assert np.asarray(joined["a"]).tolist() == [0.5, 1]
    column = stack_rows([part["a"] for part in parts])
    assert type(column) is type(parts[0]["a"])
    assert np.asarray(column).tolist() == [1, 2, 0.5]


def test_pandas_without_names():
    joined = stack_rows([pd.DataFrame([[1, 2]]), pd.DataFrame([[0.5, 3]], index=[7])])
    pd.testing.assert_frame_equal(joined, pd.DataFrame([[1, 2], [0.5, 3]], index=[0, 7]))
    joined = stack_rows([pd.Series(["a"]), pd.Series(["b"], index=[7])])
    pd.testing.assert_series_equal(take_rows(joined, np.array([1])), pd.Series(["b"], index=[7]))


def test_a_weighted_fit_is_pipelines_own(tmp_path, capsys):
    codes, target, weights = np.arange(300)[:, None] // 2, X[:, 0], 1.0 + y
    steps = make_pipeline(TargetEncoder(), make_pipeline(StandardScaler()), Ridge())
    model = StreamingPipeline(clone(steps).steps, memory=str(tmp_path), verbose=True)
    # The encoder shuffles its folds with NumPy's global generator.
    state = check_random_state(None).get_state()
    model.fit(codes, target, sample_weight=weights)
    check_random_state(None).set_state(state)
    keywords = "ridge__sample_weight", "pipeline__standardscaler__sample_weight"
    steps.fit(codes, target, **dict.fromkeys(keywords, weights))
    assert_allclose(model.predict(codes), steps.predict(codes))
    assert "step 3 of 3" in capsys.readouterr().out
    assert list(tmp_path.rglob("output.pkl"))


@pytest.mark.parametrize("method", ["transform", "predict"])
def test_weightless_rows_are_answered_and_not_learned_from(method):
    weights = y.astype(float)
    model = make_streaming_pipeline(MinMaxScaler(), MiniBatchKMeans(3, random_state=0))
    expected = getattr(clone(model).fit(X[y > 0], sample_weight=weights[y > 0]), method)(X)
    assert_allclose(getattr(model, f"fit_{method}")(X, sample_weight=weights), expected)


def test_weights_in_a_union_reach_every_branch_or_none_with_a_warning():
    frozen, weights = FrozenEstimator(PCA(2).fit(X)), 1.0 + y
    model = make_streaming_pipeline(make_union(StandardScaler(), frozen), GaussianNB())
    model.fit(X, y, sample_weight=weights)
    assert_allclose(model[0]["standardscaler"].mean_, np.average(X, axis=0, weights=weights))
    model = make_streaming_pipeline(make_union(StandardScaler(), PCA(2)), GaussianNB())
    with pytest.warns(UserWarning, match="metadata routing"):
        model.fit(X, y, sample_weight=weights)
    assert model[-1].class_count_.sum() == weights.sum()


@pytest.mark.parametrize("n_seen", [0, 40, 150])
@pytest.mark.parametrize(
    ("name", "value"),
    [("warmup", 7), ("standardscaler__with_std", False), ("standardscaler", "passthrough")],
)
def test_a_change_that_the_stream_cannot_follow_is_refused(n_seen, name, value):
    model = stream(bayes(), [0, n_seen]) if n_seen else bayes().fit(X, y)
    model, before = pickle.loads(pickle.dumps(model)), model.get_params()[name]
    with pytest.raises(ValueError, match=f"{name.split('__')[0]}'? has changed"):
        model.set_params(**{name: value}).partial_fit(X, y)
    deepcopy(model).fit(X, y).partial_fit(X, y)
    model.set_params(**{name: before}).partial_fit(X, y)


def test_changes_that_leave_the_features_alone_are_allowed():
    steps = WaveletPyramid(), StandardScaler(), GaussianNB()
    model = stream(make_streaming_pipeline(*steps, warmup=100), [0, 150])
    model.set_params(waveletpyramid__n_jobs=2, gaussiannb__var_smoothing=1).partial_fit(X, y)
    model.set_params(standardscaler=MinMaxScaler(), gaussiannb=GaussianNB(), warmup=20)
    assert stream(model, [0, 300])[1].n_samples_seen_ == 20


def test_a_stateless_step_that_never_looks_fitted():
    class Doubler(TransformerMixin, BaseEstimator):
        def __init__(self, missing=np.nan):
            self.missing = missing

        def fit(self, X, y=None):
            return self

        partial_fit = fit

        def transform(self, X):
            return 2 * X

    model = stream(make_streaming_pipeline(Doubler(), GaussianNB(), warmup=50), [0, 9, 99, 300])
    assert_allclose(model[-1].theta_, class_means(2 * X))
