"""What the families share: folds, moments, the reservoir, the summary and the rollback."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_validate

import skgreedy as sg
from skgreedy._core.holdout import Holdout
from skgreedy._core.moments import Moments
from skgreedy._core.rollback import overwrite, restored_on_failure
from skgreedy._core.samples import Reservoir, Summary

SUPERVISED = pytest.mark.parametrize(
    "model",
    [
        make(random_state=0)
        for make in (
            sg.ODAClassifier,
            sg.TreeODAClassifier,
            sg.ODARegressor,
            sg.OrthogonalGreedyRegressor,
            sg.RelaxedGreedyRegressor,
            sg.PureGreedyRegressor,
        )
    ],
    ids=lambda model: type(model).__name__,
)


def holdout(cv, X, strata=None, groups=None, kept=None):
    strata = np.zeros(len(X), int) if strata is None else strata
    kept = np.ones(len(X), bool) if kept is None else kept
    return Holdout(cv, X, strata, groups, kept, strata, 0)


@pytest.mark.parametrize("cv", [None, 4])
def test_folds_are_stratified_and_keep_groups_and_copies_whole(cv):
    X, groups = np.random.default_rng(0).random((200, 3)), np.arange(200) // 5
    strata = (groups < 20) * 1
    for splits in (
        holdout(cv, X, strata, groups).splits(5),
        holdout(cv, X[groups * 5], strata).splits(5),
    ):
        assert len(splits) == (cv or 5)
        assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), range(200))
        for train, test in splits:
            assert len(train) + len(test) == 200 and not set(groups[train]) & set(groups[test])
            assert strata[test].mean() == 0.5


def test_a_row_whose_copies_would_outvote_a_fold_is_always_trained_on():
    X = np.random.default_rng(0).random((200, 3))[np.r_[:200, [0] * 300]]
    tests = [test for _, test in holdout(None, X).splits(5)]
    assert_array_equal(np.sort(np.concatenate(tests)), range(1, 200))


def test_a_splitters_rows_are_numbered_as_if_the_weightless_were_absent():
    kept = np.arange(12) % 3 > 0
    splits = holdout(TimeSeriesSplit(2), np.eye(12), kept=kept).splits(1)
    original = [[np.flatnonzero(kept)[part].tolist() for part in split] for split in splits]
    assert original == [[[1, 2, 4, 5, 7], [8, 10, 11]], [[1, 2], [4, 5, 7]]]


def test_every_class_is_trained_on():
    strata = np.arange(9) // 4
    for train, test in holdout(KFold(2), np.eye(9), strata).splits(1):
        assert set(strata[train]) == {0, 1, 2} and not set(train) & set(test)


def problem(model, n_rows=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n_rows)
    return X, y > 0 if is_classifier(model) else y


def answer(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@SUPERVISED
def test_a_splitter_gets_the_groups_and_decides_the_model(model):
    (X, y), groups = problem(model), np.arange(300) // 30
    splits = list(GroupKFold(2).split(X, y, groups))
    by_splitter, by_list, by_default = (
        answer(clone(model).set_params(cv=cv).fit(X, y, groups=groups), X)
        for cv in (GroupKFold(2), splits, None)
    )
    assert_array_equal(by_splitter, by_list)
    assert not np.array_equal(by_splitter, by_default)


@SUPERVISED
def test_routed_groups_arrive_without_a_request(model):
    (X, y), groups = problem(model), np.arange(300) // 30
    model = type(model)(6, cv=GroupKFold(2), random_state=0)  # It fails if it gets no groups.
    options = {"params": {"groups": groups}, "return_estimator": True, "return_indices": True}
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, y, cv=GroupKFold(2), **options)
    rows, routed = found["indices"]["train"][0], answer(found["estimator"][0], X)
    assert_array_equal(routed, answer(clone(model).fit(X[rows], y[rows], groups=groups[rows]), X))


@SUPERVISED
def test_rows_that_no_split_trains_on_are_learned_in_the_end(model):
    X, y = problem(model, 1200)
    X[900:, 0] += 8
    y[900:] = True if is_classifier(model) else 4
    # A fixed size, since no split could show that the last rows need a large one.
    fitted = type(model)(40, cv=TimeSeriesSplit(3), random_state=0).fit(X, y)
    assert np.mean(np.abs(fitted.predict(X[900:]) * 1.0 - y[900:])) < 0.1 * float(y[-1])


def test_moments_of_parts_add_up_to_those_of_the_whole():
    rng = np.random.default_rng(0)
    X, weights = np.c_[1e9 + rng.normal(size=99), np.full(99, 0.1)], rng.integers(0, 4, 99)
    found = Moments.of(X[:30], weights[:30]) + Moments.of(X[30:], weights[30:])
    repeated = X.repeat(weights, axis=0)
    assert_allclose(found.mean, repeated.mean(axis=0))
    assert_allclose(found.std, [repeated[:, 0].std(), 0], rtol=1e-6)


def test_a_reservoirs_weighted_rows_estimate_the_stream():
    rng, reservoir, rows = np.random.default_rng(0), Reservoir(), np.arange(100_000)
    importance = np.where(rows % 1000 == 0, 1000.0, 1)
    for part in np.split(rows, 100):
        reservoir = reservoir.added((part,), 2000, rng, importance[part])
    (kept,) = reservoir.arrays
    copies = np.maximum(reservoir.threshold / importance[kept], 1)
    assert len(set(kept)) == 2000 and np.sum(kept % 1000 == 0) == 100
    assert_allclose([copies.sum(), copies @ kept], [len(rows), rows.sum()], rtol=0.06)


def test_a_summary_draws_rows_with_the_means_and_covariances_of_each_class():
    rng = np.random.default_rng(0)
    X = 1e6 + rng.normal(size=(20_000, 4)) @ rng.normal(size=(4, 4))
    labels = np.arange(20_000) % 2
    X[:, 0] += 9 * labels
    drawn, drawn_labels = Summary.of(X, np.ones(20_000), 0 * labels, labels).draw(20_000, rng)
    for label in (0, 1):
        real, made = X[labels == label], drawn[drawn_labels == label]
        assert_allclose(made.mean(axis=0), real.mean(axis=0), rtol=0, atol=0.1)
        assert_allclose(np.corrcoef(made.T), np.corrcoef(real.T), atol=0.08)
        assert_allclose(made.std(axis=0), real.std(axis=0), rtol=0.05)


def test_an_outer_failure_undoes_what_an_inner_call_overwrote():
    array = np.zeros(4)
    with pytest.raises(KeyboardInterrupt), restored_on_failure():
        with restored_on_failure():
            overwrite(array, np.array([1, 2]), 5)
        assert_array_equal(overwrite(array, np.array([2]), 7), [0, 5, 7, 0])
        raise KeyboardInterrupt
    assert not array.any()
