"""Work on a real cluster: two worker processes on loopback."""

import dask.array as da
import joblib
import numpy as np
import pytest
from dask_ml.wrappers import Incremental, ParallelPostFit
from distributed import Client, LocalCluster, get_task_stream
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skgreedy as sg

X, y = load_digits(return_X_y=True)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def on_the_cluster(function):
    with joblib.parallel_config(backend="dask"), get_task_stream() as tasks:
        result = function()
    assert tasks.data, "nothing ran on the workers"
    return result


@pytest.mark.parametrize("make", [sg.TreeODAClassifier, sg.TreeODAClusterer])
def test_tree_nodes(make):
    tree = make([10, 60], n_jobs=2, random_state=0)
    remote = on_the_cluster(lambda: clone(tree).fit(X, y))
    np.testing.assert_array_equal(remote.prototypes_, tree.fit(X, y).prototypes_)
    np.testing.assert_array_equal(on_the_cluster(lambda: tree.predict(X)), tree.predict(X))


@pytest.mark.parametrize("make", [sg.WaveletPyramid, sg.ScatteringFeatures])
def test_transformer_blocks(make):
    images = np.random.default_rng(0).random((3000, 32, 32), dtype=np.float32)
    transformer = make(n_jobs=2).fit(images[:50])
    np.testing.assert_array_equal(
        on_the_cluster(lambda: transformer.transform(images)), transformer.transform(images)
    )


def test_a_search():
    model = make_pipeline(
        sg.WaveletPyramid(shape=(8, 8)), sg.ODAClassifier(fine_tune=False, random_state=0)
    )
    search = GridSearchCV(model, {"odaclassifier__max_prototypes": [10, 40]}, cv=2, n_jobs=2)
    remote = on_the_cluster(lambda: clone(search).fit(X, y))
    assert remote.best_params_ == {"odaclassifier__max_prototypes": 40}
    assert remote.best_score_ == pytest.approx(
        search.set_params(n_jobs=1).fit(X, y).best_score_, abs=0.01
    )


@pytest.mark.parametrize(
    "model",
    [
        sg.ODAClassifier(random_state=0),
        sg.TreeODAClassifier(random_state=0),
        sg.ODARegressor(random_state=0),
        sg.ODAClusterer(10, random_state=0),
        sg.TreeODAClusterer([4, 12], random_state=0),
        sg.OrthogonalGreedyRegressor(8, random_state=0),
        sg.make_streaming_pipeline(
            sg.ScatteringFeatures(shape=(8, 8)), sg.ODAClassifier(random_state=0), warmup=300
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_incremental_and_parallel_post_fit(model):
    rows, labels = da.from_array(X, (450, 64)), da.from_array(y, 450)
    streamed = Incremental(model, shuffle_blocks=False).fit(rows, labels).estimator_
    assert streamed.score(X, y) == pytest.approx(
        clone(model).partial_fit(X, y).score(X, y), rel=0.03
    )
    np.testing.assert_allclose(
        ParallelPostFit(streamed).predict(rows).compute(), streamed.predict(X)
    )
