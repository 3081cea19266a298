import numpy as np
import pytest
from sklearn.cluster import BisectingKMeans, KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from skgreedy import ODAClusterer, TreeODAClusterer

BOTH = pytest.mark.parametrize(
    "make",
    [ODAClusterer, lambda k, **kw: TreeODAClusterer(k, max_depth=2, **kw)],
    ids=["flat", "tree"],
)


def grid_of_blobs(side, n_rows, seed=0):
    centres = 7 * np.indices((side, side)).reshape(2, -1).T
    return *make_blobs(n_rows, centers=centres, random_state=seed), centres


@pytest.mark.parametrize("seed", range(3))
def test_every_cluster_of_a_grid_is_found(seed):
    X, _, centres = grid_of_blobs(7, 5000, seed)
    found = ODAClusterer(49, random_state=seed).fit(X).cluster_centers_
    assert pairwise_distances(centres, found).min(axis=1).max() < 0.6


def test_inertia_is_no_worse_than_that_of_k_means_with_restarts():
    X = load_digits().data
    model = ODAClusterer(30, random_state=0).fit(X)
    assert model.inertia_ < KMeans(30, n_init=10, random_state=0).fit(X).inertia_
    assert model.score(X) == pytest.approx(-model.inertia_)


def test_a_tiny_far_cluster_is_found_though_annealing_sees_a_sample():
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    X[:30_000] += 10
    X[-4:] += 500
    labels = ODAClusterer(3, random_state=0).fit_predict(X)
    assert sorted(np.bincount(labels)) == [4, 29_996, 30_000]


@BOTH
def test_fewer_distinct_rows_than_clusters(make):
    X = np.repeat(np.random.default_rng(0).normal(size=(5, 3)), 20, axis=0)
    with pytest.warns(ConvergenceWarning, match="distinct rows"):
        model = make(9, random_state=0).fit(X)
    assert model.n_clusters_ == 5
    assert set(model.labels_) == set(range(5))
    assert model.stop_reason_ == "distinct_rows"


@BOTH
@pytest.mark.parametrize("n_clusters", [1, 2, 17, 39, 40])
def test_there_are_exactly_k_clusters(make, n_clusters):
    X = np.random.default_rng(0).normal(size=(40, 3))
    assert set(make(n_clusters, random_state=0).fit_predict(X)) == set(range(n_clusters))


@BOTH
def test_float32_far_from_the_origin_gives_the_partition_of_float64(make):
    X = (make_blobs(800, 3, centers=6, random_state=0)[0] + 1e4).astype(np.float32)
    single, double = (make(6, random_state=0).fit_predict(rows) for rows in (X, X.astype(float)))
    np.testing.assert_array_equal(single, double)


@BOTH
def test_tight_clusters_far_apart_are_resolved(make):
    X, y = make_blobs(600, centers=[[0, 0], [20, 0], [1e7, 0], [1e7, 20]], random_state=0)
    assert adjusted_rand_score(y, make(4, random_state=0).fit_predict(X)) == 1


@BOTH
def test_weights_act_as_copies(make):
    X, _, _ = grid_of_blobs(2, 200)
    weights = np.random.default_rng(0).integers(0, 5, 200)
    weighted = make(4, random_state=0).fit(X, sample_weight=weights)
    copied = make(4, random_state=0).fit(np.repeat(X, weights, axis=0))
    assert weighted.inertia_ == pytest.approx(copied.inertia_)


def test_stages_follow_the_history():
    X, _, _ = grid_of_blobs(3, 900)
    model = ODAClusterer(9, keep_stages=True, random_state=0).fit(X)
    stages, history = list(model.staged_predict(X)), model.history_
    assert [stage.max() + 1 for stage in stages] == list(history["n_prototypes"])
    assert (np.diff(history["temperature"]) < 0).all()
    assert history["distortion"][0] == pytest.approx(X.var(axis=0).sum(), rel=1e-5)
    assert history["distortion"][-1] == pytest.approx(model.inertia_ / len(X), rel=1e-4)
    np.testing.assert_array_equal(stages[-1], model.labels_)
    with pytest.raises(ValueError, match="keep_stages"):
        ODAClusterer(2).fit(X).staged_predict(X)


def test_the_tree_beats_bisecting_k_means():
    X = load_digits().data
    tree = TreeODAClusterer(128, random_state=0).fit(X)
    assert tree.inertia_ < 0.95 * BisectingKMeans(128, random_state=0).fit(X).inertia_
    assert tree.inertia_ == pytest.approx(((X - tree.cluster_centers_[tree.labels_]) ** 2).sum())


@BOTH
def test_a_warm_start_adds_clusters(make):
    X = load_digits().data
    model = make(20, warm_start=True, random_state=0).fit(X)
    before = model.inertia_
    assert model.set_params(n_clusters=50).fit(X).n_clusters_ == 50
    assert model.inertia_ < 0.85 * before
