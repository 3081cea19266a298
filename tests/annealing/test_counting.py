"""n_clusters="auto", on data whose clusters are known."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from skgreedy import ODAClusterer, TreeODAClusterer

BOTH = pytest.mark.parametrize("make", [ODAClusterer, TreeODAClusterer])
METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def count(X, make=ODAClusterer, method="fit", seed=0, **options):
    return getattr(make(random_state=seed, **options), method)(X).n_clusters_


def grid(side, n_rows, step=7):
    centres = step * np.indices((side, side)).reshape(2, -1).T
    return make_blobs(n_rows, centers=centres, random_state=0)


@pytest.mark.parametrize(("side", "n_rows"), [(2, 60), (3, 900), (6, 4000)])
def test_the_blobs_of_a_grid_are_counted(side, n_rows):
    model = ODAClusterer(random_state=0).fit(grid(side, n_rows)[0])
    sizes, evidence = model.cluster_evidence_.values()
    assert model.n_clusters_ == sizes[evidence.argmax()] == side**2
    assert (sizes[0], evidence[0]) == (1, 0) and (np.diff(sizes) > 0).all()


def test_many_shallow_valleys_add_up():
    assert 90 <= count(grid(10, 4000, step=4.5)[0]) <= 105
    # A stream remembers too few rows for these, and needs its fine cells too.
    assert 90 <= count(grid(10, 24_576, step=4.2)[0], method="partial_fit") <= 105


@BOTH
@METHODS
@pytest.mark.parametrize(
    ("sizes", "centres", "spreads"),
    [
        ([1024, 1024], [[0], [50]], 1),
        ([4000, 48, 48], [[0, 0], [15, 0], [0, 15]], 1),
        ([1024, 512, 512], [[0, 0], [40, 0], [41, 0]], [6, 0.1, 0.1]),
        ([64, 64, 128], 14 * np.eye(3, 1000), 1),
    ],
    ids=["line", "sizes", "spreads", "wide"],
)
def test_unlike_blobs_are_counted(make, method, sizes, centres, spreads):
    X, y = make_blobs(sizes, centers=centres, cluster_std=spreads, random_state=0)
    model = getattr(make(random_state=0), method)(X)
    assert model.n_clusters_ == len(sizes)
    assert adjusted_rand_score(y, model.labels_) > 0.97


@BOTH
@METHODS
def test_long_clusters_side_by_side_are_not_cut_across(make, method):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=2560)
    X = rng.normal(size=(2560, 2)) * [12, 1] + np.outer(y, [0, 9])
    assert adjusted_rand_score(y, getattr(make(random_state=0), method)(X).labels_) > 0.9


@pytest.mark.parametrize(
    "shape", [(100, 2), (3000, 1), (3000, 2), (6000, 6), (1000, 30), (60, 200)]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_gaussian_and_a_cube_are_one_cluster(shape, seed):
    rng, scales = np.random.default_rng(seed), np.geomspace(1, 1 + 9 * seed, shape[1])
    assert count(rng.normal(size=shape) * scales, seed=seed) == 1
    assert count(rng.random(shape) * scales, TreeODAClusterer, seed=seed) == 1


def test_rounding_and_copies_make_no_clusters_unless_few_rows_differ():
    rng = np.random.default_rng(0)
    assert count(np.rint(3 * rng.normal(size=(3000, 1)))) == 1
    assert count(rng.integers(7, size=(3000, 2))) == 1
    assert count(np.repeat(rng.normal(size=(5, 3)), 20, axis=0)) == 5
    assert count(np.repeat(rng.normal(size=(200, 2)), 5, axis=0)) == 1
    assert count(np.ones((50, 2))) == count(np.ones((1, 2))) == count(np.eye(2)) == 1


@BOTH
def test_real_clusters_are_found(make):
    assert count(scale(load_wine().data), make) == 3
    X, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, make(random_state=0).fit_predict(X)) > 0.55


@pytest.mark.parametrize("divergence", ["kl", "itakura_saito"])
def test_other_divergences_count_in_their_own_geometry(divergence):
    rng = np.random.default_rng(0)
    means = np.repeat([[3, 3, 30], [30, 3, 3], [300, 300, 300]], 400, axis=0)
    X = rng.poisson(means) if divergence == "kl" else rng.gamma(8, means)
    assert count(X, divergence=divergence) == 3
    assert count(X[:400], divergence=divergence) == 1


def test_weights_shape_the_density_and_their_scale_is_moot():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 1))
    for unit in (1e-9, 1e9):
        weights = unit * np.where(np.abs(X[:, 0]) < 0.3, 0.02, 1)
        assert ODAClusterer(random_state=0).fit(X, sample_weight=weights).n_clusters_ == 2


@BOTH
@pytest.mark.parametrize("width", [2, 50])
def test_one_fill_value_is_a_cluster_and_hides_no_other(make, width):
    X, y = make_blobs(600, centers=12 * np.eye(2, width), random_state=0)
    X[0, 0], y[0] = 9.97e36, 2
    assert adjusted_rand_score(y, make(random_state=0).fit_predict(X)) == 1


@BOTH
@pytest.mark.parametrize("gap", [900, 1e7])
def test_clusters_within_clusters_are_found(make, gap):
    corners = np.array([[0, 0], [1, 0], [0, 1]])
    X, y = make_blobs(
        1800, centers=np.vstack(gap * corners[:, None] + 12 * corners), random_state=0
    )
    assert adjusted_rand_score(y, make(random_state=0).fit_predict(X)) == 1


@BOTH
@pytest.mark.parametrize("n_topics", [1, 5])
def test_the_topics_of_wide_sparse_rows_are_counted(make, n_topics):
    rng, shape = np.random.default_rng(0), (1000, 40)
    topical = 100 * rng.integers(n_topics, size=(1000, 1)) + rng.integers(100, size=shape)
    words = np.where(rng.random(shape) < 0.4, topical, rng.integers(9000, size=shape))
    X = sparse.csr_array((np.ones(40_000), (np.arange(40_000) // 40, words.ravel())), (1000, 9000))
    model = make(random_state=0).fit(X)
    assert model.n_clusters_ == model.cluster_evidence_["evidence"].argmax() + 1 == n_topics


def test_a_stream_gains_clusters_and_with_a_half_life_loses_them():
    X, y = grid(2, 16_384, step=10)
    model = ODAClusterer(half_life=300, random_state=0)
    phases = [X[y < 2][:2048], X[:2048], X[y == 3][:4096], X[y == 3][:2048]]
    counts = [model.partial_fit(rows).n_clusters_ for rows in phases]
    assert (counts[0], counts[1], counts[3]) == (2, 4, 1)


@pytest.mark.parametrize(("method", "first"), [("fit", "auto"), ("partial_fit", 4)])
def test_a_stream_keeps_the_clusters_of_rows_that_it_did_not_keep(method, first):
    X, _ = grid(2, 1024, step=10)
    model = getattr(ODAClusterer(first, random_state=0), method)(X)
    labels = model.predict(X)
    model.set_params(n_clusters="auto").partial_fit(grid(1, 1024)[0] + 40)
    assert model.n_clusters_ == 5
    np.testing.assert_array_equal(model.predict(X), labels)


@METHODS
def test_a_given_number_has_no_evidence(method):
    assert not hasattr(getattr(ODAClusterer(4), method)(grid(2, 64)[0]), "cluster_evidence_")


def test_a_tree_does_not_count_long_clusters_twice():
    X = np.random.default_rng(0).normal(size=(1000, 2)) * [20, 1]
    X[500:, 1] += 10
    assert TreeODAClusterer(random_state=0).fit(X).n_clusters_ == 2


@pytest.mark.parametrize("seed", range(4))
def test_a_gaussian_that_is_rounded_to_three_values_is_one_cluster(seed):
    assert count((np.random.default_rng(seed).normal(size=(1000, 2)) / 2).round()) == 1
