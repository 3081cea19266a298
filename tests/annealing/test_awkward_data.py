"""Outliers, drifting ranges, and parameters that change between calls."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_classification, make_friedman1, make_moons

from skgreedy import ODAClassifier, ODAClusterer, ODARegressor, TreeODAClassifier, TreeODAClusterer

CLASSIFIERS = pytest.mark.parametrize("make", [ODAClassifier, TreeODAClassifier])


@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_one_outlier_does_not_spoil_a_regression(outlier):
    X, y = make_friedman1(2000, 6, noise=0.5, random_state=0)
    X[7, 3] = outlier
    assert ODARegressor(30, random_state=0).fit(X[:1600], y[:1600]).score(X[1600:], y[1600:]) > 0.95


@CLASSIFIERS
@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_one_outlier_does_not_spoil_a_classifier(make, outlier):
    X, y = make_moons(2000, noise=0.15, random_state=0)
    X[7, 1] = outlier
    assert make(40, random_state=0).fit(X[:1600], y[:1600]).score(X[1600:], y[1600:]) > 0.97


def test_a_far_row_does_not_stop_the_annealing_of_the_others():
    X, _ = make_blobs(1000, centers=10 * np.eye(5), random_state=0)
    X[0] = 1e7
    best = KMeans(6, init=np.vstack([10 * np.eye(5), X[:1]]), n_init=1).fit(X)
    spread = ((X - best.cluster_centers_[best.labels_]) ** 2).sum()
    assert ODAClusterer(6, random_state=0).fit(X).inertia_ < 1.001 * spread


@pytest.mark.parametrize(("shift", "factor"), [(1000, 1), (0, 1000), (0, 0.001)])
def test_a_half_life_follows_a_target_out_of_its_range(shift, factor):
    X, y = make_friedman1(17_000, 5, noise=0.5, random_state=0)
    model = ODARegressor(half_life=500, random_state=0).partial_fit(X[:4000], y[:4000])
    y = shift + factor * y
    assert model.partial_fit(X[4000:16_000], y[4000:16_000]).score(X[16_000:], y[16_000:]) > 0.85


def test_a_half_life_follows_rows_out_of_their_range():
    X, y = make_moons(13_000, noise=0.15, random_state=0)
    model = ODAClassifier(half_life=500, random_state=0).partial_fit(X[:4000], y[:4000])
    X = X + np.array([1e4, -300])
    assert model.partial_fit(X[4000:12_000], y[4000:12_000]).score(X[12_000:], y[12_000:]) > 0.95


@pytest.mark.parametrize("make", [ODAClassifier, ODARegressor])
def test_a_stream_may_have_a_column_of_times(make):
    X, y = make_moons(13_000, noise=0.1, random_state=0)
    X = np.column_stack([X, 1.7e9 + np.arange(len(X))])
    model = make(random_state=0).partial_fit(X[:12_000], y[:12_000])
    assert model.score(X[12_000:], y[12_000:]) > 0.9


@CLASSIFIERS
def test_two_classes_may_come_one_after_the_other(make):
    X, y = make_moons(9000, noise=0.15, random_state=0)
    order = np.argsort(y[:8000], kind="stable")
    assert make(random_state=0).partial_fit(X[order], y[order]).score(X[8000:], y[8000:]) > 0.9


def test_a_stream_of_tiny_clusters_may_begin_with_constant_rows():
    X, _ = make_blobs(4096, centers=1e-8 * np.eye(4), cluster_std=1e-10, random_state=0)
    model = ODAClusterer(5, random_state=0).partial_fit(np.zeros((600, 4))).partial_fit(X)
    assert -model.score(X) < 1.05 * X.size * 1e-20


@pytest.mark.parametrize("make", [ODAClassifier, ODARegressor])
def test_the_first_weight_of_a_stream_sets_no_scale(make):
    X, y = make_moons(5000, noise=0.1, random_state=0)
    weights = np.append(1e-40, np.ones(3999))
    model = make(random_state=0).partial_fit(X[:4000], y[:4000], sample_weight=weights)
    assert model.score(X[4000:], y[4000:]) > 0.9


def test_an_unbounded_tuned_tree_stops_on_noisy_labels():
    X, y = make_classification(600, 5, flip_y=0.3, random_state=0)
    assert TreeODAClassifier(None, random_state=0).fit(X, y).n_levels_ < 10


@pytest.mark.parametrize("make", [ODAClusterer, TreeODAClusterer])
def test_a_warm_start_fits_the_rows_that_it_is_given(make):
    X, _ = make_blobs(800, centers=10 * np.eye(4), random_state=0)
    model = make(4, warm_start=True, random_state=0).fit(X)
    before = model.inertia_
    assert model.fit(1e6 + X / 100).inertia_ == pytest.approx(before / 100**2, rel=0.01)


def test_the_number_of_clusters_may_change_in_mid_stream():
    X, _ = make_blobs(4096, centers=10 * np.eye(6), random_state=0)
    model = ODAClusterer(3, random_state=0).partial_fit(X[:2048])
    assert model.set_params(n_clusters=6).partial_fit(X[2048:]).n_clusters_ == 6
    assert -model.score(X) < 1.05 * X.size


def test_one_group_is_refused():
    X, y = make_moons(100, random_state=0)
    with pytest.raises(ValueError, match="groups has one value"):
        ODAClassifier().fit(X, y, groups=np.zeros(100))
