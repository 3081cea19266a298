"""The scikit-learn contract, for every public estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone, is_clusterer
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_iris, make_friedman1
from sklearn.ensemble import BaggingRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import estimator_checks

from skgreedy import (
    ODAClassifier,
    ODAClusterer,
    ODARegressor,
    OrthogonalGreedyClassifier,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    ScatteringFeatures,
    SignalFeatures,
    TreeODAClassifier,
    TreeODAClusterer,
    WaveletPyramid,
)

TRANSFORMERS = [
    WaveletPyramid(),
    ScatteringFeatures(),
    SignalFeatures(),
    ODAClusterer(),
    TreeODAClusterer(),
]
ESTIMATORS = [
    *TRANSFORMERS,
    *(make() for make in (ODAClassifier, TreeODAClassifier, ODARegressor)),
    OrthogonalGreedyClassifier(),
    *(make() for make in (OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor)),
]

# The checks fit hundreds of times, so they get sizes that need no search.
SIZED = [
    *TRANSFORMERS,
    ODAClassifier(12, cv=2),
    TreeODAClassifier(),
    ODARegressor(2, cv=2),
    OrthogonalGreedyClassifier(cv=2),
    OrthogonalGreedyRegressor(cv=2),
    *(
        make(4, cv=2)
        for make in (OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor)
    ),
]


def expected_failures(estimator):
    if not hasattr(estimator, "predict"):
        return {}
    reason = "As with KMeans, random draws of rows differ when rows are repeated, not weighted."
    forms = ("dense", "sparse")
    failures = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms}
    if is_clusterer(estimator):
        reason = "It takes whatever has predict_proba for a classifier. See test_sparse.py."
        failures |= {f"check_estimator_sparse_{form}": reason for form in ("array", "matrix")}
    return failures


@estimator_checks.parametrize_with_checks(SIZED, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(
        type(estimator).__name__, clone(estimator)
    )


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=str)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_output_names_and_containers(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, clone(transformer))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_inside_a_column_transformer(frame):
    X, y = load_digits(return_X_y=True)
    table = frame({f"p{j}": column for j, column in enumerate(X[:600].T)})
    names = list(table.columns)
    columns = make_column_transformer(
        (WaveletPyramid(shape=(4, 8)), names[:32]), (ODAClusterer(12, random_state=0), names[32:])
    )
    model = make_pipeline(columns, ODAClassifier(20, random_state=0)).fit(table, y[:600])
    assert columns.get_feature_names_out()[-1] == "odaclusterer__odaclusterer11"
    assert model.score(table, y[:600]) > 0.95


@pytest.mark.parametrize("make", [ODAClassifier, TreeODAClassifier])
def test_inside_calibrated_classifier_cv(make):
    X, y = load_iris(return_X_y=True)
    assert CalibratedClassifierCV(make(9, random_state=0), cv=3).fit(X, y).score(X, y) > 0.93


@pytest.mark.parametrize("make", [OrthogonalGreedyRegressor, ODARegressor])
def test_inside_bagging_and_permutation_importance(make):
    X, y = make_friedman1(600, 8, random_state=0)
    model = BaggingRegressor(make(12), 3, random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.85
    importances = permutation_importance(model, X[400:], y[400:], random_state=0).importances_mean
    assert set(np.argsort(importances)[-5:]) == set(range(5))


@pytest.mark.parametrize(
    "make", [ODAClassifier, TreeODAClassifier, ODARegressor, OrthogonalGreedyRegressor]
)
def test_weights_and_groups_are_routed(make):
    X, y = load_iris(return_X_y=True)
    weights, groups = 1.0 * (y < 2), np.arange(150) % 6
    with sklearn.config_context(enable_metadata_routing=True):
        model = make(6, cv=GroupKFold(2), random_state=0).set_fit_request(
            sample_weight=True, groups=True
        )
        model.set_score_request(sample_weight=False)
        found = cross_validate(
            model,
            X,
            y,
            cv=GroupKFold(2),
            params={"sample_weight": weights, "groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    train = found["indices"]["train"][0]
    direct = clone(model).fit(
        X[train], y[train], sample_weight=weights[train], groups=groups[train]
    )
    np.testing.assert_array_equal(found["estimator"][0].predict(X), direct.predict(X))


def test_a_search_over_a_pipeline_that_feeds_each_level_its_own_columns():
    digits = load_digits()
    model = make_pipeline(
        make_union(WaveletPyramid(n_levels=1), ScatteringFeatures(n_scales=1)),
        TreeODAClassifier(resolutions=[16, "^scattering"], random_state=0),
    ).set_output(transform="pandas")
    grid = {
        "featureunion__scatteringfeatures__n_angles": [2, 4],
        "treeodaclassifier__max_prototypes": [[10, 40]],
    }
    serial, parallel = (
        GridSearchCV(model, grid, cv=2, n_jobs=n).fit(digits.images[:800], digits.target[:800])
        for n in (1, 2)
    )
    assert serial.best_score_ > 0.85
    np.testing.assert_allclose(
        *(s.cv_results_["mean_test_score"] for s in (serial, parallel)), atol=0.01
    )
