import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.metrics import pairwise_distances

from skgreedy import ODAClassifier, TreeODAClassifier, TreeODAClusterer

PAPER = {"beam_width": 1, "fine_tune": False, "scale": None, "random_state": 0}
X, y = load_digits(return_X_y=True)


def noisy(seed=0):
    return make_classification(1500, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=seed)


@pytest.mark.parametrize("settings", [PAPER, {"random_state": 0}], ids=["paper", "tuned"])
def test_training_error_falls_level_by_level(settings):
    X, y = noisy()
    tree = TreeODAClassifier([4, 20, 200], **settings).fit(X, y)
    stages = list(tree.staged_predict(X))
    assert len(stages) == 3
    assert (np.diff([np.mean(stage != y) for stage in stages]) < 0).all()
    assert (np.bincount(tree.prototype_levels_) <= [4, 20, 200]).all()
    np.testing.assert_array_equal(stages[-1], tree.predict(X))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("budget", [None, 100_000])
def test_an_unbounded_tree_fits_its_rows_exactly(budget, seed):
    X, y = noisy(seed)
    tree = TreeODAClassifier(budget, **PAPER).fit(X, y)
    assert tree.score(X, y) == 1
    assert tree.stop_reason_ == "no_error"


def test_an_unbounded_tree_ends_on_rows_that_contradict_each_other():
    tree = TreeODAClassifier(None, **PAPER).fit(
        np.repeat(X[:20], 3, axis=0), np.tile([0, 0, 1], 20)
    )
    assert tree.stop_reason_ == "no_gain"
    assert tree.n_levels_ < 5


def test_pure_cells_stop():
    tree = TreeODAClassifier([3, 30], **PAPER).fit(
        *make_blobs(300, centers=3, cluster_std=0.1, random_state=0)
    )
    assert (tree.n_prototypes_, tree.stop_reason_) == (3, "no_error")


@pytest.mark.parametrize("beam_width", [1, 3, 1000])
def test_routing_equals_a_brute_force_beam_search(beam_width):
    tree = TreeODAClusterer([6, 30, 150], beam_width=beam_width, random_state=0).fit(X)
    queries = X[:200] + np.random.default_rng(0).normal(size=(200, 64))
    for distances, found in zip(
        pairwise_distances(queries, tree.prototypes_), tree.apply(queries), strict=True
    ):
        beam = [-1]
        for _ in range(3):
            children = np.flatnonzero(np.isin(tree.prototype_parents_, beam))
            beam = children[np.argsort(distances[children])[:beam_width]]
        assert found == beam[0]


def test_paths_and_cell_counts_agree_with_apply():
    X, y = noisy()
    tree = TreeODAClassifier([4, 12, 50], **PAPER).fit(X, y)
    path, wrong = tree.decision_path(X).toarray(), tree.predict(X) != y
    assert (path.sum(axis=1) == 3).all()
    assert path[np.arange(len(X)), tree.apply(X)].all()
    np.testing.assert_array_equal(tree.prototype_labels_[tree.apply(X)], tree.predict(X))
    np.testing.assert_allclose(tree.cell_weights_, path.sum(axis=0))
    np.testing.assert_allclose(tree.cell_errors_ * tree.cell_weights_, wrong @ path)


def test_the_default_tree_is_about_as_good_as_the_flat_model():
    tree, flat = (
        np.mean([m(random_state=s).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for s in range(3)])
        for m in (TreeODAClassifier, ODAClassifier)
    )
    assert tree > flat - 0.015


@pytest.mark.parametrize("make", [TreeODAClassifier, TreeODAClusterer])
def test_the_model_is_the_same_for_any_n_jobs(make):
    serial, parallel = (make([10, 80], n_jobs=n, random_state=0).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(serial.prototypes_, parallel.prototypes_)
    np.testing.assert_array_equal(serial.predict(X), parallel.predict(X))


def test_all_kinds_of_resolution_pick_the_same_columns():
    frame = pd.DataFrame(X, columns=[f"{'top' if j < 32 else 'low'}_{j}" for j in range(64)])
    trees = [
        TreeODAClassifier([10, 40], resolutions=[first, second], **PAPER).fit(frame, y)
        for first, second in [(32, slice(32, None)), (0.5, "low"), ("^top", slice(-32, 64))]
    ]
    for tree in trees:
        np.testing.assert_array_equal(tree.prototypes_, trees[0].prototypes_)
        assert (np.isnan(tree.prototypes_[:, 0]) == (tree.prototype_levels_ == 1)).all()


def test_a_level_is_blind_to_other_columns():
    tree = TreeODAClassifier([10, 40], resolutions=[slice(0, 64, 2), 64], random_state=0).fit(X, y)
    changed = X * (np.arange(64) % 2 == 0)
    (coarse, fine), (coarse_changed, fine_changed) = (
        tree.staged_predict(X),
        tree.staged_predict(changed),
    )
    np.testing.assert_array_equal(coarse, coarse_changed)
    assert (fine != fine_changed).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"resolutions": [10, 65]}, "does not fit X"),
        ({"resolutions": [slice(64, None)]}, "does not fit X"),
        ({"resolutions": [slice(0, 99)]}, "does not fit X"),
        ({"resolutions": [1.5]}, "share"),
        ({"resolutions": ["level"]}, "no column names"),
        ({"resolutions": [8, 64], "max_depth": 3}, "disagree"),
        ({"resolutions": [8, 64], "max_prototypes": [10, 20, 30]}, "disagree"),
        ({"max_prototypes": [30, 20]}, "none below the one before"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_layout_that_does_not_fit_is_an_error(settings, message, method):
    with pytest.raises(ValueError, match=message):
        getattr(TreeODAClassifier(**settings), method)(X, y)


@pytest.mark.parametrize(
    ("small", "large"), [([6, 20], [6, 120]), ([6, 60], [6, 60, 300]), (160, 400)]
)
def test_a_warm_start_grows_the_worst_cells(small, large):
    X, y = noisy()
    tree = TreeODAClassifier(small, warm_start=True, **PAPER).fit(X, y)
    roots = tree.prototype_levels_ == 0
    before, score = tree.prototypes_[roots], tree.score(X, y)
    errors = (tree.cell_errors_ * tree.cell_weights_)[roots]
    tree.set_params(max_prototypes=large).fit(X, y)
    np.testing.assert_array_equal(tree.prototypes_[: len(before)], before)
    assert tree.score(X, y) > score + 0.02
    assert tree.n_prototypes_ <= np.sum(large)
    descendants = [
        len(np.unique(tree.apply(X)[tree.decision_path(X)[:, k].toarray()[:, 0] > 0]))
        for k in (errors.argmin(), errors.argmax())
    ]
    assert descendants[0] < descendants[1]


@pytest.mark.parametrize("budget", ["auto", 25])
def test_no_resolution_is_dropped_for_want_of_budget(budget):
    model = TreeODAClassifier(budget, resolutions=[4, 8, 16, 32, 64], random_state=0)
    assert model.fit(X[:200], y[:200]).n_levels_ == 5
    stages = [np.mean(stage == y[200:]) for stage in model.staged_predict(X[200:])]
    assert stages[-1] > stages[-2] > stages[1]


def test_a_warm_start_keeps_to_its_new_budget():
    rows, labels = make_classification(
        3000, 12, n_informative=8, n_classes=20, n_clusters_per_class=3, random_state=0
    )
    model = TreeODAClassifier([20, 80], warm_start=True, random_state=0).fit(rows, labels)
    model.set_params(max_prototypes=[20, 150]).fit(rows, labels)
    assert 120 < np.count_nonzero(model.prototype_levels_ == 1) <= 150


def test_a_warm_start_without_bound_grows_the_last_resolution():
    model = TreeODAClassifier([10, 12], resolutions=[8, 24], warm_start=True, random_state=0)
    before = model.fit(X, y).score(X, y)
    assert model.set_params(max_prototypes=None).fit(X, y).score(X, y) > before + 0.05
