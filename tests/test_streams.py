"""What every estimator promises of a stream."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_blobs, make_friedman1, make_moons

import skgreedy as sg

CLASSIFIERS = [sg.ODAClassifier(), sg.TreeODAClassifier(), sg.OrthogonalGreedyClassifier()]
REGRESSORS = [
    sg.ODARegressor(),
    sg.OrthogonalGreedyRegressor(),
    sg.OrthogonalGreedyRegressor(8),
    sg.RelaxedGreedyRegressor(),
    sg.PureGreedyRegressor(),
]
CLUSTERERS = [sg.ODAClusterer(3), sg.TreeODAClusterer([2, 6])]


def each(models):
    seeded = [clone(model).set_params(random_state=0) for model in models]
    return pytest.mark.parametrize("model", seeded, ids=map(str, models))


def table(model, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = np.abs(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n_rows)
    return X, (y > 0.8).astype(int) if is_classifier(model) else y


def answer(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@each(CLASSIFIERS + REGRESSORS + CLUSTERERS)
@pytest.mark.parametrize("begin", ["fit", "partial_fit"])
def test_each_row_changes_the_next_prediction(model, begin):
    X, y = table(model, 330)
    model = getattr(clone(model), begin)(X[:318], y[:318])
    for row in range(318, 330):
        before = answer(model, X)
        assert not np.array_equal(answer(model.partial_fit(X[[row]], y[[row]]), X), before)


@each(CLASSIFIERS + REGRESSORS + CLUSTERERS)
@pytest.mark.parametrize("seed", range(3))
def test_a_stream_is_the_same_however_it_is_cut_saved_and_asked(model, seed):
    rng, (X, y) = np.random.default_rng(seed), table(model, 700, seed)
    model = clone(model).set_params(half_life=[None, "auto", 300][seed])
    if is_classifier(model) and seed:
        model.set_params(class_weight="balanced")
    start, weights = 200 * (seed == 0), np.r_[1, rng.integers(0, 4, 699)]
    y[500:] = 1 - y[500:]
    whole = model.fit(X[:start], y[:start]) if start else model
    cut = pickle.loads(pickle.dumps(whole))
    whole.partial_fit(X[start:], y[start:], sample_weight=weights[start:])
    ends = [*np.sort(rng.choice(np.arange(1, 490), 3, replace=False)), *range(-4, 0)]
    for rows in np.split(np.arange(start, 700), ends):
        answer(cut.partial_fit(X[rows], y[rows], sample_weight=weights[rows]), X[:1])
        cut = pickle.loads(pickle.dumps(cut)) if rng.random() < 0.3 else cut
    assert_array_equal(answer(cut, X), answer(whole, X))


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("change", ["units", "order", "weights", "fit first"])
def test_a_stream_scores_alike_after_a_change_that_should_not_matter(model, change):
    (X, y), (fresh, truth) = table(model, 1500), table(model, 2000, seed=1)
    expected, model = clone(model).partial_fit(X, y).score(fresh, truth), clone(model)
    if change == "units":
        X, fresh = (rows * [1e-4, 1, 1e5] + [5, 0, 1e7] for rows in (X, fresh))
    order = np.argsort(X[:, 1] if change == "order" else np.arange(1500))
    if change == "fit first":
        model, order = model.fit(X[:700], y[:700]), order[700:]
    model.partial_fit(X[order], y[order], sample_weight=1e-5 if change == "weights" else None)
    assert model.score(fresh, truth) > expected - 0.04


@each(REGRESSORS)
def test_the_last_rows_teach_a_new_region(model):
    X = np.random.default_rng(0).random((1200, 2))
    X[1040:, 1] += 1
    y = 8 * np.maximum(X[:, 1] - 1, 0)
    assert clone(model).partial_fit(X, y).score(X[1040:], y[1040:]) > 0.8


@each(REGRESSORS[:2])
def test_a_column_may_go_on_growing(model):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(9000), rng.normal(size=9000)]
    y = X @ [0.002, 1] + 0.1 * rng.normal(size=9000)
    errors = clone(model).partial_fit(X[:-50], y[:-50]).predict(X[-50:]) - y[-50:]
    assert np.sqrt(np.mean(errors**2)) < 0.15


@each(CLASSIFIERS + REGRESSORS[:3])
def test_more_rows_after_fit_do_no_harm(model):
    X, y = (
        load_digits(return_X_y=True)
        if is_classifier(model)
        else make_friedman1(1797, noise=1, random_state=0)
    )
    X, y = (array[np.random.default_rng(0).permutation(1797)] for array in (X, y))
    model = clone(model).fit(X[:700], y[:700])
    before = model.score(X[1000:], y[1000:])
    for rows in slice(700, 732), slice(732, 1000):
        assert model.partial_fit(X[rows], y[rows]).score(X[1000:], y[1000:]) > before - 0.01


@each(CLASSIFIERS)
@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 200}], ids=["balanced", "dict"])
def test_class_weights_find_a_rare_class(model, class_weight):
    rng = np.random.default_rng(0)
    y = np.r_[rng.random(6000) < 0.005, np.arange(2000) % 2].astype(int)
    X = rng.normal(size=(8000, 4)) + np.outer(y, [3, 0, 0, 0])
    model = clone(model).set_params(class_weight=class_weight).partial_fit(X[:6000], y[:6000])
    # The best rule scores 0.933, and the best one without weights 0.70.
    assert model.score(X[6000:], y[6000:]) > 0.85


def rows_to_recover(model):
    X, y = make_moons(7000, noise=0.1, random_state=0)
    model.partial_fit(X[:4100], y[:4100])
    scores = [
        model.partial_fit(X[rows], 1 - y[rows]).score(X[6000:], 1 - y[6000:])
        for rows in np.split(np.arange(4100, 5700), 40)
    ]
    return 40 * np.sum(np.array(scores) < 0.7)


@each(CLASSIFIERS[:2])
def test_a_shorter_half_life_recovers_sooner(model):
    counts = [
        rows_to_recover(clone(model).set_params(half_life=h)) for h in (20, 100, 1500, "auto")
    ]
    assert counts[0] < counts[1] < min(counts[2], 400)
    assert counts[3] < counts[2]


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("half_life", [128, "auto"])
def test_a_half_life_follows_a_target_that_changes(model, half_life):
    (X, y), (fresh, truth) = table(model, 2300), table(model, 1000, seed=1)
    model = clone(model).set_params(half_life=half_life).partial_fit(X[:1300], y[:1300])
    assert model.partial_fit(X[1300:], 1 - y[1300:]).score(fresh, 1 - truth) > 0.8


@each(CLUSTERERS[:1])
def test_auto_follows_clusters_that_move(model):
    X, _ = make_blobs(6000, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = clone(model).set_params(half_life="auto").partial_fit(X[:4000])
    assert -model.partial_fit(X[4000:] + 30).score(X + 30) / len(X) < 2.2


@each(CLASSIFIERS[:1] + REGRESSORS[:1])
def test_auto_forgets_nothing_of_a_steady_stream(model):
    (X, y), (fresh, truth) = table(model, 20_000), table(model, 4000, seed=1)
    plain, auto = (clone(model).set_params(half_life=h).partial_fit(X, y) for h in (None, "auto"))
    assert_array_equal(auto.prototypes_, plain.prototypes_)
    assert auto.score(fresh, truth) > plain.score(fresh, truth) - 0.005


@pytest.mark.parametrize("make", [sg.ODAClassifier, sg.TreeODAClassifier, sg.ODARegressor])
def test_a_half_life_finds_a_column_that_begins_to_matter(make):
    rng, early = np.random.default_rng(1), np.arange(9000) < 3000
    X = np.column_stack([rng.uniform(size=9000), rng.integers(2, size=9000)])
    y = np.where(early, X[:, 0] > 0.7, (X[:, 0] > 0.3) & (X[:, 1] == 1)).astype(int)
    model = make(half_life=500, random_state=0).partial_fit(X[:8000], y[:8000])
    assert np.mean(model.predict(X[8000:]).round() == y[8000:]) > 0.95


def test_auto_follows_labels_that_run_in_streaks():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 2)), np.arange(1200) // 40 % 2
    model = sg.ODAClassifier(half_life="auto", random_state=0).partial_fit(X[:800], y[:800])
    right = []
    for row in range(800, 1200):
        right.append(model.predict(X[[row]]) == y[row])
        model.partial_fit(X[[row]], y[[row]])
    assert np.mean(right) > 0.9


def test_a_short_stream_reaches_a_trees_last_resolution():
    X, y = make_moons(900, noise=0.1, random_state=0)
    X = np.c_[np.random.default_rng(0).normal(size=(900, 2)), X]
    tree = sg.TreeODAClassifier([4, 10, 40], resolutions=[1, 2, 4], random_state=0)
    assert tree.partial_fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95
    assert tree.n_levels_ == 3


def test_a_quantiser_copes_with_a_sorted_stream():
    grid = 10 * np.indices((6, 6)).reshape(2, -1).T
    X, _ = make_blobs(14_400, centers=grid, shuffle=False, random_state=0)
    tree = sg.TreeODAClusterer([6, 36], random_state=0).partial_fit(X)
    assert_allclose(-tree.score(X) / len(X), 2, rtol=0.25)


@each(CLASSIFIERS[::2] + REGRESSORS[:2])
def test_an_update_does_not_undo_a_recovery(model):
    (X, y), (fresh, truth) = table(model, 2048), table(model, 1000, seed=1)
    y[1100:] = 1 - y[1100:]
    model = clone(model).set_params(half_life="auto").partial_fit(X[:1280], y[:1280])
    for rows in np.split(np.arange(1280, 2048), 3):
        assert model.partial_fit(X[rows], y[rows]).score(fresh, 1 - truth) > 0.8


def test_a_parameter_that_is_changed_waits_for_the_next_call_in_a_saved_model_too():
    model = sg.ODARegressor(random_state=0, keep_stages=True)
    X, y = table(model, 700)
    before = clone(model).partial_fit(X, y).predict(X)
    loaded = pickle.loads(pickle.dumps(model.partial_fit(X, y).set_params(half_life=20)))
    assert_array_equal(list(model.staged_predict(X))[-1], before)
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict(X), before)
    for one in (model, loaded):
        one.set_params(half_life="auto").partial_fit(X[:1], y[:1])
    assert_array_equal(loaded.predict(X), model.predict(X))
