"""Held-out rows, warm starts, interruptions, and parameters that change between calls."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification, make_moons
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from skgreedy import ODAClassifier, ODAClusterer, ODARegressor, TreeODAClassifier, TreeODAClusterer
from skgreedy.annealing._solvers.online import Stream

SUPERVISED = [ODAClassifier, TreeODAClassifier, ODARegressor]
ALL = [*SUPERVISED, ODAClusterer, TreeODAClusterer]
X, y = make_moons(9000, noise=0.15, random_state=0)


def answers(model):
    return getattr(model, "predict_proba", model.predict)(X[:500])


@pytest.mark.parametrize("make", SUPERVISED)
def test_cv_decides_which_rows_are_held_out(make):
    """The labels are noise, but near copies of a row vouch for it unless `cv` parts the groups."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    rows, labels = rng.normal(size=(60, 6))[groups], rng.integers(2, size=60)[groups]
    rows, fresh = rows + rng.normal(0, 1e-3, rows.shape), rng.normal(size=(500, 6))
    models = (
        make(cv=cv, random_state=0).fit(rows, labels)
        for cv in (None, list(GroupKFold(3).split(rows, groups=groups)))
    )
    leaky, grouped = (
        np.abs(getattr(model, "predict_proba", model.predict)(fresh) - 0.5).mean()
        for model in models
    )
    assert grouped < leaky - 0.1


@pytest.mark.parametrize("make", SUPERVISED)
def test_the_last_rows_of_a_time_series_are_learned_too(make):
    late = np.arange(6000) >= 5000
    rows, labels = X[:6000] + 6 * late[:, None], y[:6000] ^ late
    model = make(30, cv=TimeSeriesSplit(), random_state=0).fit(rows, labels)
    assert np.mean((model.predict(X[6000:] + 6) > 0.5) != y[6000:]) > 0.97


@pytest.mark.parametrize(("shift", "factor"), [(1.5, 1), (20, 100), (0, 0.01)])
@pytest.mark.parametrize(
    ("make", "small", "large"),
    [
        (ODAClassifier, 10, 30),
        (ODARegressor, 10, 30),
        (ODAClusterer, 10, 30),
        (TreeODAClassifier, [6, 12], [6, 40]),
        (TreeODAClusterer, [6, 12], [6, 40]),
    ],
)
def test_a_warm_start_on_moved_rows_is_as_good_as_a_cold_one(make, small, large, shift, factor):
    moved, name = (
        shift + factor * X,
        "n_clusters" if "Cluster" in make.__name__ else "max_prototypes",
    )
    warm = make(small, warm_start=True, random_state=0).fit(X[:1600], y[:1600])
    cold = clone(warm.set_params(**{name: large}))
    found, expected = (
        model.fit(moved[1600:3200], y[1600:3200]).score(moved[3200:], y[3200:])
        for model in (warm, cold)
    )
    assert found > expected - 0.03 * abs(expected)


@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize("make", ALL)
def test_an_interrupted_batch_leaves_no_trace(make, half_life, monkeypatch):
    """By row 5,000 the reservoir is full, so the lost rows have overwritten remembered ones."""
    model = make(40, half_life=half_life, random_state=0).partial_fit(X[:5000], y[:5000])
    expected, before = copy.deepcopy(model), joblib.hash(pickle.loads(pickle.dumps(model)))
    updated = Stream.updated

    def interrupt(stream, *arguments):
        result = updated(stream, *arguments)
        if stream.n_seen > 7000:
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stream, "updated", interrupt)
        model.partial_fit(-X[5000:], y[5000:])
    assert joblib.hash(pickle.loads(pickle.dumps(model))) == before
    np.testing.assert_array_equal(
        *(answers(one.partial_fit(X[5000:], y[5000:])) for one in (model, expected))
    )


CHANGES = {
    "max_prototypes": 8,
    "n_clusters": 8,
    "scale": None,
    "fine_tune": False,
    "class_weight": {0: 5, 1: 1},
    "divergence": "kl",
    "min_temperature": 0.9,
    "half_life": 100,
    "resolutions": [1, 2],
    "max_depth": 1,
    "beam_width": 1,
    "random_state": 1,
}


@pytest.mark.parametrize(
    ("make", "name"),
    [(make, name) for make in ALL for name in CHANGES if name in make().get_params()],
)
def test_a_parameter_changed_in_mid_stream_takes_effect_or_raises(make, name):
    tree = "Tree" in make.__name__
    model = make([6, 60] if tree else 60, random_state=0).partial_fit(X[:2560] + 2, y[:2560])
    value = [6, 8] if tree and CHANGES[name] == 8 else CHANGES[name]
    changed = copy.deepcopy(model).set_params(**{name: value})
    rows, labels = 2 + X[2560:4200] * [1, 0.8], y[2560:4200]
    try:
        changed.partial_fit(rows, labels)
    except ValueError as error:
        assert name in ("scale", "divergence", "resolutions", "max_depth")
        assert name in str(error)
    else:
        same = np.array_equal(changed.prototypes_, model.partial_fit(rows, labels).prototypes_)
        assert not same or changed.temperature_ != model.temperature_


@pytest.mark.parametrize("make", [TreeODAClassifier, TreeODAClusterer])
def test_an_upper_level_follows_a_smaller_budget(make):
    model = make([12, 40], warm_start=True, random_state=0).fit(X[:1000], y[:1000])
    model.set_params(**{"n_clusters" if make is TreeODAClusterer else "max_prototypes": [4, 60]})
    assert np.sum(copy.deepcopy(model).partial_fit(X[:300], y[:300]).prototype_levels_ == 0) <= 4
    assert np.sum(model.fit(X[:1000], y[:1000]).prototype_levels_ == 0) <= 4


def test_the_beam_may_change_after_fit():
    rows = np.random.default_rng(0).normal(size=(1000, 10))
    model = TreeODAClusterer([16, 128], beam_width=1, random_state=0).fit(rows)
    nearest = model.transform(rows).argmin(axis=1)
    shares = [
        np.mean(model.set_params(beam_width=width).predict(rows) == nearest)
        for width in (1, "auto", 16)
    ]
    assert shares[0] < shares[1] < shares[2] == 1
    with pytest.raises(ValueError, match="beam_width"):
        model.set_params(beam_width=0).predict(rows)


def test_a_stream_without_a_half_life_notices_that_its_rows_have_left_their_range():
    times = np.arange(20_000.0)[:, None]
    model = ODARegressor(random_state=0).partial_fit(times, times[:, 0] / 1000)
    assert model.predict([[19_900]]) == pytest.approx(19.9, abs=0.2)


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_every_back_end_gives_the_same_tree(backend):
    # Large enough that joblib hands the workers mapped arrays.
    rows, labels = make_classification(6000, 200, n_informative=20, random_state=0)
    for model in TreeODAClassifier([2, 12], fine_tune=False), TreeODAClusterer([2, 12]):
        serial = clone(model.set_params(random_state=0)).fit(rows, labels)
        with joblib.parallel_config(backend=backend):
            predicted = model.set_params(n_jobs=2).fit(rows, labels).predict(rows)
        np.testing.assert_array_equal(predicted, serial.predict(rows))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("value", "share"), [(np.finfo(float).max, 0.6), (1e200, 0.01), (np.nan, 0.6)]
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("make", ALL)
def test_values_that_overflow_give_an_answer_or_a_value_error(make, method, share, value):
    """Under NUMBA_BOUNDSCHECK=1, an index out of bounds would be an IndexError."""
    rng, (rows, labels) = np.random.default_rng(0), make_blobs(1400, 3, random_state=0)
    bad = np.where(rng.random(rows.shape) < share, value * rng.choice([-1, 1], rows.shape), rows)
    model = make([4, 12], beam_width=2) if "Tree" in make.__name__ else make(12)
    for train, queries in (rows, bad), (bad, rows):
        model = clone(model).set_params(random_state=0)
        with config_context(assume_finite=True):
            try:
                getattr(model, method)(train, labels)
                assert len(model.predict(queries)) == len(queries)
                model.partial_fit(queries[:600], labels[:600]).predict(train)
            except ValueError:
                pass


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize(("before", "after"), [(200, 8), ([10, 60], [30, 60])])
def test_a_stream_follows_a_new_budget_on_every_level(first, before, after):
    tree = TreeODAClassifier(before, max_depth=2, random_state=0)
    getattr(tree, first)(X[:4096], y[:4096]).set_params(max_prototypes=after)
    sizes = np.bincount(tree.partial_fit(X[4096:], y[4096:]).prototype_levels_)
    assert sizes.sum() <= 8 if after == 8 else 10 < sizes[0] <= 30


def test_a_lower_total_shrinks_a_fitted_trees_last_level():
    tree = TreeODAClassifier(200, max_depth=2, random_state=0).fit(X[:4096], y[:4096])
    assert tree.n_prototypes_ > 100
    assert tree.set_params(max_prototypes=80).partial_fit(X[4096:], y[4096:]).n_prototypes_ <= 80


def test_a_warm_tree_follows_a_larger_upper_budget():
    tree = TreeODAClusterer([3, 12], warm_start=True, random_state=0).fit(X[:1000])
    tree.set_params(n_clusters=[6, 24]).fit(X[:1000])
    assert np.bincount(tree.prototype_levels_).tolist() == [6, 24]


def test_a_warm_tree_is_as_good_as_a_cold_one_when_other_columns_matter():
    rows = np.random.default_rng(0).normal(size=(5000, 4))
    first, second = (np.sin(3 * rows[:, j]) > rows[:, j + 1] for j in (0, 2))
    warm = TreeODAClassifier(60, warm_start=True, random_state=0).fit(rows[:1500], first[:1500])
    cold = clone(warm.set_params(max_prototypes=90))
    warm_score, cold_score = (
        tree.fit(rows[1500:3000], second[1500:3000]).score(rows[3000:], second[3000:])
        for tree in (warm, cold)
    )
    assert warm_score > cold_score - 0.01


def test_stages_can_be_switched_on_in_mid_stream():
    model = ODAClassifier(random_state=0).partial_fit(X[:2100], y[:2100])
    model.set_params(keep_stages=True).partial_fit(X[2100:2400], y[2100:2400])
    assert len(list(model.staged_predict(X[:5]))) == 1
