"""A tree's automatic beam, against a search of all its leaves."""

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances

from skgreedy import TreeODAClassifier, TreeODAClusterer


def excess(tree, X):
    """Return by what share rows end further from a leaf than they need to."""
    leaves = tree.prototypes_[tree.prototype_levels_ == tree.n_levels_ - 1]
    squares = pairwise_distances(X, leaves, metric="sqeuclidean")
    found = squares[np.arange(len(X)), tree.apply(X) - tree.n_prototypes_]
    return found.sum() / squares.min(axis=1).sum() - 1


@pytest.mark.parametrize(("method", "n_rows"), [("fit", 3000), ("partial_fit", 8192)])
def test_the_beam_is_as_wide_as_the_data_needs(method, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows + 2000, 20))
    tree, plane = (TreeODAClusterer([64, 1024], random_state=0) for _ in range(2))
    for model, rows in (tree, X), (plane, X[:, :2]):
        getattr(model, method)(rows[:n_rows])
        assert excess(model, rows[n_rows:]) < 0.01
        np.testing.assert_array_equal(model.labels_, model.predict(rows[:n_rows]))
    assert plane.beam_width_ < 6 < tree.beam_width_
    assert excess(tree.set_params(beam_width=3), X[n_rows:]) > 0.02
    assert excess(tree.set_params(beam_width=64), X[n_rows:]) < 1e-6


def test_an_untuned_classifier_widens_its_beam_too():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 20)), rng.integers(2, size=8000)
    tree = TreeODAClassifier([60, 4000], fine_tune=False, scale=None, random_state=0)
    tree.fit(X[:8000], y)
    assert tree.beam_width_ > 6  # It grew with 4.
    assert excess(tree, X[8000:]) < 0.01
    counts = np.bincount(tree.apply(X[:8000]), minlength=tree.n_prototypes_)
    assert np.abs(tree.cell_weights_ - counts)[tree.prototype_levels_ == 1].sum() < 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_error_holds_for_rows_at_every_scale(dtype):
    X, y = (1.2 ** np.arange(60)[:, None]).astype(dtype), np.arange(60) % 2
    tree = TreeODAClassifier(None, beam_width=1, fine_tune=False, scale=None, random_state=0)
    assert tree.fit(X, y).stop_reason_ == "no_error"
    assert tree.score(X, y) == 1
