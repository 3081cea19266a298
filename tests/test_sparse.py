"""Sparse matrices, narrow and wide."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, pairwise_distances

import skgreedy as sg

SUPERVISED = [
    sg.ODAClassifier(8, random_state=0),
    sg.TreeODAClassifier([3, 9], random_state=0),
    sg.ODARegressor(4, random_state=0),
    sg.OrthogonalGreedyRegressor(8, random_state=0),
    sg.PureGreedyRegressor(30, random_state=0),
]
CLUSTERERS = [sg.ODAClusterer(6, random_state=0), sg.TreeODAClusterer([2, 6], random_state=0)]
METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def documents(n_rows, n_topics=2, own_share=0.2, seed=0, width=50_000):
    """Twenty words a row, some of them from the 200 of the row's topic."""
    rng = np.random.default_rng(seed)
    topics, words = rng.integers(n_topics, size=n_rows), rng.integers(width, size=(n_rows, 20))
    own = 200 * topics[:, None] + rng.integers(200, size=words.shape)
    words = np.where(rng.random(words.shape) < own_share, own, words)
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), 20)
    return sparse.coo_array(
        (np.ones(words.size), (rows, words.ravel().astype(np.int32))), (n_rows, width)
    ).tocsr(), topics


@each(SUPERVISED + CLUSTERERS)
@METHODS
def test_a_narrow_matrix_gives_the_result_of_its_array(model, method):
    X = sparse.random_array((300, 30), density=0.2, random_state=0).toarray()
    y = (X[:, :5].sum(axis=1) > 0.4) * 1
    expected = getattr(clone(model), method)(X, y).predict(X)
    for form in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array):
        fitted = getattr(clone(model), method)(form(X), y)
        assert_array_equal(fitted.predict(form(X)), expected)
        assert_array_equal(fitted.predict(X), expected)


@each(SUPERVISED)
@METHODS
def test_a_wide_matrix_is_learned_and_never_dense(model, method):
    (X, y), test = documents(8192), documents(2000, seed=1)
    tracemalloc.start()
    fitted = getattr(clone(model), method)(X, y)
    predicted = fitted.predict(test[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # The dense matrix has 3,300 MB.
    assert (
        np.mean((predicted > 0.5) == test[1]) > LogisticRegression().fit(X, y).score(*test) - 0.02
    )
    assert_allclose(fitted.predict(test[0][:9].toarray()), predicted[:9])
    assert np.mean(np.argsort(-fitted.feature_importances_)[:300] < 400) > 0.9


def test_frequent_columns_of_a_wide_matrix_can_interact():
    (X, _), rng = documents(4000), np.random.default_rng(0)
    pair = rng.normal(size=(4000, 2))
    X, y = sparse.hstack([X, pair], "csr"), pair.prod(axis=1) > 0
    assert sg.ODAClassifier(random_state=0).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.93


def test_matching_pursuit_on_a_wide_matrix_finds_the_true_columns():
    X, _ = documents(4000)
    coef = np.zeros(X.shape[1])
    coef[[3, 250, 399]] = 2, -1, 4
    model = sg.OrthogonalGreedyRegressor(3, dictionary="features", alpha=0).fit(X, X @ coef)
    assert_allclose(model.coef_, coef, atol=1e-9)


def test_the_gradient_on_a_wide_matrix_equals_finite_differences():
    X, y = documents(2000)
    model, row = sg.OrthogonalGreedyRegressor(4, random_state=0).fit(X, y), X[:1].toarray()
    nudge = 1e-7 * np.random.default_rng(0).normal(size=row.shape)
    change = model.predict(row + nudge) - model.predict(row)
    assert_allclose((model.predict_gradient(X[:1]) * nudge).sum(), change, rtol=1e-3)


@each(CLUSTERERS)
@METHODS
def test_clusters_of_a_wide_matrix_have_true_centres_and_distances(model, method):
    X, y = documents(4096, 6, 0.7, width=5000)
    fitted = getattr(clone(model), method)(X)
    distances = pairwise_distances(X, fitted.cluster_centers_)
    assert adjusted_rand_score(y, fitted.predict(X)) > 0.95
    assert_allclose(fitted.transform(X), distances, rtol=1e-4)
    assert -fitted.score(X) == pytest.approx((distances.min(axis=1) ** 2).sum(), rel=1e-4)
    assert fitted.inertia_ == pytest.approx(-fitted.score(X), rel=1e-4)
    best = KMeans(6, init=np.array([X[y == k].mean(axis=0) for k in range(6)]), n_init=1).fit(X)
    assert fitted.inertia_ < (1.0001 if method == "fit" else 1.02) * best.inertia_


@each([SUPERVISED[0], SUPERVISED[3], CLUSTERERS[0]])
def test_cutting_and_saving_do_not_change_a_wide_stream(model):
    X, y = documents(3100, 3)
    y = np.minimum(y, 1 + (np.arange(3100) > 2300)) if is_classifier(model) else y
    cut = clone(model)
    for rows in np.split(np.arange(3100), [1, 70, 900, 2500]):
        cut = pickle.loads(pickle.dumps(cut.partial_fit(X[rows], y[rows])))
    assert_array_equal(cut.predict(X), clone(model).partial_fit(X, y).predict(X))


@pytest.mark.parametrize("code", [-9999, 1e20])
def test_a_code_in_a_wide_matrix_counts_as_a_gap(code):
    rng, scores = np.random.default_rng(0), []
    x, topics = rng.normal(size=3000), rng.integers(2, size=3000)
    words = sparse.csr_array(
        (np.ones(3000), 9000 * topics + rng.integers(60, size=3000), np.arange(3001))
    )
    lost, y = rng.random(3000) < np.repeat([0.05, 0], 1500), x + 2 * topics
    for value in (code, np.nan):
        X = sparse.hstack([np.where(lost, value, x)[:, None], words], "csr")
        model = sg.OrthogonalGreedyRegressor(4, random_state=0).fit(X[:1500], y[:1500])
        scores.append(model.score(X[1500:], y[1500:]))
    assert scores[0] > scores[1] - 0.01 > 0.9
