"""Each limit of doc/limits.rst refuses by name, keeps the fitted model, and spares real use."""

import pickle
from itertools import repeat
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, LeavePOut, ShuffleSplit

import skgreedy as sg
from skgreedy.annealing import _resolutions
from skgreedy.greedy.mixed import _solver
from skgreedy.greedy.rules._pure import PureRule

X = np.random.default_rng(0).normal(size=(10_002, 2))
y = (X[:, 0] * X[:, 1] > 0).astype(int)
SPLIT = (np.arange(10), np.arange(10, 20))


def check_refused(model, match, parameters=(), data=(X, y), method="fit", error=ValueError):
    model = clone(model).set_params(random_state=0).fit(X[:40], y[:40])
    before = pickle.loads(pickle.dumps(model))
    with pytest.raises(error, match=match):
        getattr(model.set_params(**dict(parameters)), method)(*data)
    model.set_params(**before.get_params())
    assert_array_equal(model.predict(X[:200]), before.predict(X[:200]))


@pytest.mark.parametrize(
    ("model", "parameters", "match"),
    [
        (sg.PureGreedyRegressor(3), {"n_atoms": 10**9}, r"n_atoms.*100,000\. Lower"),
        (sg.RelaxedGreedyRegressor(3), {"n_atoms": 100_001}, "n_atoms.*100,000"),
        (sg.OrthogonalGreedyRegressor(3, dictionary="relu"), {"n_atoms": 10**9}, "is 10,000"),
        (sg.ODAClassifier(), {"max_prototypes": 10_001}, "max_prototypes.*10000"),
        (sg.ODAClusterer(2), {"n_clusters": 10_001}, "n_clusters.*10000"),
        (sg.ODAClusterer(2), {"cooling": 1 - 1e-9}, r"cooling.*0\.9999\]"),
        (sg.ODAClusterer(2), {"n_jobs": 10**6}, "n_jobs.*4096"),
        (sg.ODAClassifier(), {"cv": 10**30}, "cv.*1,000. Use fewer"),
        (sg.ODAClassifier(), {"cv": LeavePOut(5)}, "cv.*1,000"),
        (sg.ODAClassifier(), {"cv": ShuffleSplit(10**9, test_size=2, train_size=2)}, "cv.*1,000"),
        (sg.PureGreedyRegressor(), {"cv": repeat(SPLIT)}, "cv.*1,000"),
        (sg.TreeODAClusterer(2), {"n_clusters": 10**6, "max_depth": 1}, "children.*more levels"),
        (sg.TreeODAClassifier(), {"max_prototypes": 10**30}, "max_prototypes must be"),
        (sg.TreeODAClassifier(), {"resolutions": [1.0] * 257}, "resolutions.*256"),
        (sg.TreeODAClassifier(), {"max_prototypes": [4] * 257}, "max_prototypes.*256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_parameter_past_its_limit_is_refused(model, parameters, match):
    check_refused(model, match, parameters)


def test_a_stream_refuses_a_size_though_its_rows_would_only_wait():
    large = {"n_atoms": 10**9}
    check_refused(sg.PureGreedyRegressor(3), "n_atoms", large, (X[:1], y[:1]), "partial_fit")


@pytest.mark.parametrize(
    "model",
    [
        sg.PureGreedyRegressor(10**9, tol=0.8),
        sg.PureGreedyRegressor(10**9, dictionary="features"),
        sg.OrthogonalGreedyRegressor(10**9),
        sg.OrthogonalGreedyRegressor(10**9, refine=False, alpha=0),
        sg.TreeODAClassifier(10**9, max_depth=10**9, beam_width=10**9),
        sg.ODAClassifier(cv=LeaveOneOut(), cooling=0.9999),
        sg.ODAClassifier(cv=10**30),
    ],
    ids=repr,
)
def test_a_large_value_is_allowed_where_something_else_ends_the_fit(model):
    assert clone(model).set_params(random_state=0).fit(X[:20], y[:20]).predict(X).shape == y.shape


def test_a_tol_out_of_reach_ends_at_the_limit(monkeypatch):
    monkeypatch.setattr(PureRule, "size_limit", 10)
    check_refused(sg.PureGreedyRegressor(3), "11 atoms.*tol", {"n_atoms": 10**9, "tol": 1e-9})


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [sg.OrthogonalGreedyClassifier(3), sg.ODAClassifier(), sg.TreeODAClassifier()],
    ids=repr,
)
def test_a_y_of_ids_is_refused(model, method):
    check_refused(model, "10,002 classes.*IDs", data=(X, np.arange(len(X))), method=method)


def test_the_greedy_classifier_refuses_fewer_ids():
    ids = X[:1001], np.arange(1001)
    check_refused(sg.OrthogonalGreedyClassifier(3), "1,001 classes.*IDs", data=ids)


def test_outputs_are_limited_where_they_cost_their_square():
    wide = X[:6], np.outer(X[:6, 0], np.arange(10_001))
    for model in sg.OrthogonalGreedyRegressor(), sg.ODARegressor():
        check_refused(model, "10,001 outputs.*PCA", data=wide)
    assert sg.PureGreedyRegressor(2, dictionary="features").fit(*wide).n_atoms_


def test_a_table_that_is_both_long_and_wide_is_refused(monkeypatch):
    monkeypatch.setattr(_solver, "MAX_RANK", 4)
    square = X[:50].reshape(20, 5), y[:20]
    check_refused(sg.OrthogonalGreedyRegressor(), "5 samples and as many features", data=square)


@pytest.mark.parametrize("model", [sg.OrthogonalGreedyClassifier(3), sg.ODAClassifier()], ids=repr)
def test_logits_that_would_not_fit_in_memory_are_refused(model, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**8))
    many = X, np.arange(len(X)) % 1000
    check_refused(model, "1,000 classes.*GB", data=many, error=MemoryError)


@pytest.mark.parametrize(
    ("pattern", "match"), [("(a|aa)+$", "nested"), ("(a{1001}){1000}", "1,001,000"), ("(", "bad")]
)
def test_a_costly_or_broken_pattern_is_refused(pattern, match, monkeypatch):
    monkeypatch.setattr(_resolutions, "_PATTERN_SECONDS", 0.05)
    frame = pd.DataFrame(X[:40], columns=["a" * 80 + "!", "b"])
    slow = {"resolutions": [pattern, 2]}
    check_refused(sg.TreeODAClassifier(), f"resolutions.*{match}", slow, (frame, y[:40]))


@pytest.mark.parametrize(
    ("name", "value", "shape"), [("n_angles", 64, (256, 256)), ("n_per_octave", 256, (2**17,))]
)
def test_many_wavelets_are_refused_only_on_large_inputs(name, value, shape):
    small = np.ones((2, *[16] * len(shape)))
    model = sg.ScatteringFeatures(scaling=None, **{name: value}).fit(small)
    with pytest.raises(ValueError, match=f"{name}={value}.*Lower {name}"):
        model.fit(np.ones((2, *shape)))
    assert model.input_shape_ == small.shape[1:]


@pytest.mark.parametrize(
    ("parameters", "shape"),
    [
        ({"n_angles": 16}, (2048, 2048)),
        ({"n_angles": 32}, (256, 256)),
        ({"n_angles": 64, "n_scales": 2}, (256, 256)),
        ({"n_per_octave": 32}, (2**22,)),
    ],
)
def test_large_inputs_pass_with_fewer_wavelets(parameters, shape):
    model = sg.ScatteringFeatures(scaling=None, **parameters)
    assert model.fit(np.ones((1, *shape), np.uint8)).input_shape_ == shape
