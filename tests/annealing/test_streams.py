import pickle

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs, make_friedman1, make_moons
from sklearn.metrics import adjusted_rand_score

from skgreedy import ODAClassifier, ODAClusterer, ODARegressor, TreeODAClassifier, TreeODAClusterer

CLASSIFIERS = pytest.mark.parametrize("make", [ODAClassifier, TreeODAClassifier])
GRID = 8 * np.indices((4, 4)).reshape(2, -1).T


def stream(model, X, y=None, size=200):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], None if y is None else y[start : start + size])
    return model


@CLASSIFIERS
@pytest.mark.parametrize("fine_tune", [True, False])
def test_one_pass_learns_in_any_units(make, fine_tune):
    X, y = make_moons(7000, noise=0.15, random_state=0)
    X = X * [1e-6, 1e6] + [0, 1e8]
    model = stream(make(fine_tune=fine_tune, random_state=0), X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.97


@CLASSIFIERS
def test_classes_may_come_one_row_at_a_time_in_any_order(make):
    model = make(random_state=0)
    rows = {"m": [0.0, 0.0], "z": [5.0, 0.0], "a": [0.0, 5.0], "k": [5.0, 5.0]}
    for count, (label, row) in enumerate(rows.items(), 1):
        for _ in range(3):
            assert model.partial_fit([row], [label]).predict([row]) == [label]
        assert list(model.classes_) == sorted(list(rows)[:count])
    assert list(model.predict(list(rows.values()))) == list(rows)


def test_announced_classes_have_columns_before_they_are_seen():
    model = ODAClassifier().partial_fit([[0.0], [1.0]], [3, 7], classes=[1, 3, 7, 9])
    assert model.predict_proba([[0.0], [1.0]]).argmax(axis=1).tolist() == [1, 2]
    with pytest.raises(ValueError, match="Mix of label"):
        model.partial_fit([[0.0]], ["a"])
    assert model.classes_.tolist() == [1, 3, 7, 9]


@CLASSIFIERS
def test_a_stream_sorted_by_class_forgets_none(make):
    X, y = load_digits(return_X_y=True)
    order = np.tile(np.arange(0, len(X), 2), 8)
    order = order[np.argsort(y[order], kind="stable")]
    predicted = stream(make(random_state=0), X[order], y[order]).predict(X[1::2])
    assert min(np.mean(predicted[y[1::2] == digit] == digit) for digit in range(10)) > 0.8


@CLASSIFIERS
def test_a_half_life_follows_classes_that_swap_places(make):
    X, y = make_moons(16_000, noise=0.15, random_state=0)
    model = stream(make(half_life=500, random_state=0), X[:10_000], y[:10_000])
    before = model.score(X[15_000:], y[15_000:])
    stream(model, X[10_000:15_000], 1 - y[10_000:15_000])
    assert model.score(X[15_000:], 1 - y[15_000:]) > before - 0.02


def test_a_half_life_follows_moving_clusters():
    X, y = make_blobs(4000, centers=GRID[:4], random_state=0)
    model = stream(ODAClusterer(4, half_life=200, random_state=0), X)
    assert adjusted_rand_score(y, stream(model, X + 100).predict(X + 100)) > 0.99


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("n_clusters", [16, "auto"])
def test_one_pass_of_the_clusterer_is_as_good_as_k_means(ordered, n_clusters):
    X, _ = make_blobs(8192, centers=GRID, shuffle=not ordered, random_state=0)
    model = stream(ODAClusterer(n_clusters, random_state=0), X)
    assert model.n_clusters_ == 16
    assert -model.score(X) < 1.01 * KMeans(16, init=GRID, n_init=1).fit(X).inertia_


@pytest.mark.parametrize(
    "model", [ODAClusterer(16), TreeODAClusterer([4, 16])], ids=["flat", "tree"]
)
def test_a_cluster_keeps_its_label(model):
    X, _ = make_blobs(12_000, centers=GRID, random_state=0)
    labels = stream(model.set_params(random_state=0), X[:6000]).predict(GRID)
    assert sorted(labels) == list(range(16))
    for batch in np.split(X[6000:], 20):
        np.testing.assert_array_equal(model.partial_fit(batch).predict(GRID), labels)
        np.testing.assert_array_equal(model.labels_, model.predict(batch))


def test_one_pass_of_the_regressor():
    X, y = make_friedman1(11_000, noise=0.5, random_state=0)
    model = stream(ODARegressor(random_state=0), X[:10_000], 1e6 * y[:10_000])
    assert model.score(X[10_000:], 1e6 * y[10_000:]) > 0.95


def test_a_trees_busier_branches_grow_first():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2048, 2))
    y = (X * 4).astype(int).sum(axis=1) % 2
    X[:, 0] += 3 * (rng.random(len(X)) < 0.05)
    tree = stream(TreeODAClassifier([12, 400], random_state=0), X, y)
    leaves = tree.prototypes_[tree.prototype_levels_ == 1]
    assert np.sum(leaves[:, 0] < 2) > 3 * np.sum(leaves[:, 0] > 2) > 0


def test_learning_goes_on_after_the_last_temperature():
    X, y = make_moons(8000, noise=0.15, random_state=0)
    model = stream(
        ODAClassifier(min_temperature=0.5, scale=None, random_state=0), X[:4000], y[:4000]
    )
    assert model.temperature_ > 0.5 * X.var(axis=0).sum()
    assert model.score(X, y) > 0.8
    stream(model, X[4000:] + 10, y[4000:] + 2)
    assert model.score(X + 10, y + 2) > 0.8


@CLASSIFIERS
def test_partial_fit_adds_a_class_to_what_fit_learned(make):
    X, y = load_digits(return_X_y=True)
    old = y != 4
    model = make(random_state=0).fit(X[old], y[old])
    stream(model, X[~old], y[~old])
    assert model.score(X[old], y[old]) > 0.95
    assert model.score(X[~old], y[~old]) > 0.85


@pytest.mark.parametrize(
    "make", [ODAClassifier, TreeODAClassifier, ODARegressor, ODAClusterer, TreeODAClusterer]
)
def test_a_long_drifting_stream_leaves_the_size_flat(make):
    X, y = make_moons(24_576, noise=0.3, random_state=0)
    X[:, 0] += np.linspace(0, 30, len(X))
    model = make(40, half_life=1000, random_state=0)
    sizes = [
        len(pickle.dumps(model.partial_fit(*half)))
        for half in zip(np.split(X, 2), np.split(y, 2), strict=True)
    ]
    assert sizes[1] < 1.05 * sizes[0]
    assert len(model.cluster_centers_ if hasattr(model, "labels_") else model.prototypes_) <= 40
