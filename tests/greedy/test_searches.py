"""Searches for the best atom, against brute force."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgreedy import HalfSpaceDictionary, RidgeDictionary
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._base import Search
from skgreedy.greedy.dictionaries._halfspaces import StumpDictionary


def every_half_plane(points):
    """List every set that a line cuts off from integer points, in exact arithmetic."""
    sets = [np.ones(len(points), bool)]
    for a, b in permutations(np.unique(points, axis=0), 2):
        across = (points - a) @ [a[1] - b[1], b[0] - a[0]]
        along = (points - a) @ (b - a)
        sets += [across > 0, across >= 0, (across > 0) | ((across == 0) & (along <= 0))]
        sets += [(across > 0) | ((across == 0) & (along > 0))]
    return np.array(sets).T.astype(float)


def scores(search, values, normalize):
    values = values - search.fit_intercept * search.weights @ values
    products = ((values.T * search.weights @ search.residual) ** 2).sum(axis=1)
    return products / (search.weights @ values**2 + 1e-20) if normalize else products


def search_for(X, y, weights, fit_intercept):
    weights, rng = weights / weights.sum(), np.random.default_rng(0)
    residual, none = y - fit_intercept * weights @ y, np.empty((0, 0))
    private = Scaling.of(X, weights), np.ones(X.shape[1]), residual, none, none
    return Search(X, weights, residual, fit_intercept, True, 1, rng, {}, *private)


def random_search(X, rng, fit_intercept, n_outputs=1):
    y, weights = rng.standard_normal((len(X), n_outputs)), rng.uniform(0.2, 1, len(X))
    return search_for(X, y, weights, fit_intercept)


POINTS = {
    "scattered": lambda rng: rng.integers(0, 10**4, (45, 2)),
    "gridded, with duplicates": lambda rng: rng.integers(0, 7, (60, 2)),
    "collinear": lambda rng: rng.integers(0, 40, (30, 1)) * [3, -2],
    "two lines": lambda rng: np.c_[rng.integers(0, 2, 40), rng.integers(0, 99, 40)],
    "constant column": lambda rng: np.c_[np.full(25, 3), rng.integers(0, 20, 25)],
    "tight clusters": lambda rng: rng.integers(0, 9, (40, 2)) + 10**4 * rng.integers(0, 2, (40, 2)),
    "three points": lambda rng: rng.integers(0, 3, (3, 2)),
}


@pytest.mark.parametrize("kind", POINTS)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_exact_half_plane_search_equals_brute_force(kind, normalize, fit_intercept):
    dictionary = HalfSpaceDictionary(exact=True, normalize=normalize)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        points = POINTS[kind](rng)
        # Tenths have no exact binary form, so collinear points are only nearly so.
        X = points * 0.1 + 0.7
        search = random_search(X, rng, fit_intercept, n_outputs=1 + seed % 2)
        found = scores(search, dictionary.evaluate(X, dictionary.find(search)), normalize)
        best = scores(search, every_half_plane(points), normalize).max()
        assert_allclose(found, best, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    "dictionary, width", [(StumpDictionary(), 4), (HalfSpaceDictionary(exact=True), 1)]
)
def test_searches_along_the_axes_equal_brute_force(dictionary, width, fit_intercept):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 12, (40, width)) / 10
        search = random_search(X, rng, fit_intercept, n_outputs=2)
        sets = np.hstack([side * X >= side * t for t in np.unique(X) for side in (1, -1)]) * 1.0
        found = scores(search, dictionary.evaluate(X, dictionary.find(search)), True)
        assert_allclose(found, scores(search, sets, True).max())


@pytest.mark.parametrize("power", [1, 2, 3])
@pytest.mark.parametrize("width", [2, 30])
def test_ridge_search_finds_a_planted_atom(power, width):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, width))
    y = np.maximum(X @ rng.standard_normal(width) - 0.5, 0)[:, None] ** power
    search, dictionary = search_for(X, y, np.ones(len(X)), True), RidgeDictionary(power)
    found = scores(search, dictionary.evaluate(X, dictionary.find(search)), True)
    assert found[0] > 0.95 * y.var()
