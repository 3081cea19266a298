"""Tasks under each joblib back end, and the limits on BLAS. Dask has a file of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import permutations
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import skgreedy as sg
from skgreedy._core import parallel
from skgreedy._core.parallel import map_tasks, one_blas_thread

BACKENDS = pytest.mark.parametrize(
    "backend", ["sequential", "threading", "loky", "multiprocessing"]
)


@BACKENDS
def test_a_task_may_change_its_own_large_array(backend):
    tasks = [np.full(300_000, 1.0 + i) for i in range(3)]
    with joblib.parallel_config(backend=backend):
        assert list(map_tasks(np.sum, tasks, 2)) == [3e5, 6e5, 9e5]
        assert list(map_tasks(np.ndarray.sort, tasks, 2)) == [None] * 3


@BACKENDS
@pytest.mark.parametrize("make", [sg.WaveletPyramid, sg.ScatteringFeatures])
def test_read_only_rows_give_the_serial_result(backend, make):
    X = np.random.default_rng(0).normal(size=(1500, 256))
    X.flags.writeable = False
    with joblib.parallel_config(backend=backend):
        found = make(n_jobs=2).fit_transform(X)
    assert_array_equal(found, make().fit_transform(X))


class MockLibrary:
    """A BLAS with four threads, whose limit is kept in `state`."""

    user_api, prefix, filepath = "blas", "mock", "mock"

    def __init__(self, state):
        self.state = state

    @property
    def num_threads(self):
        return getattr(self.state, "limit", 4)

    def set_num_threads(self, limit):
        self.state.limit = limit

    def info(self, **options):
        return {"user_api": "blas", "prefix": "mock", "num_threads": self.num_threads}


def mock_blas(monkeypatch, state):
    controller = ThreadpoolController().select(user_api=[])
    controller.lib_controllers = [MockLibrary(state)]
    monkeypatch.setattr(parallel, "_blas", lambda: controller)


def limits():
    return {library.num_threads for library in parallel._blas().lib_controllers}


@pytest.fixture(params=["installed", "per process", "per thread"])
def scope(request, monkeypatch):
    if request.param != "installed":
        mock_blas(
            monkeypatch, threading.local() if "thread" in request.param else SimpleNamespace()
        )
    elif limits() <= {1}:
        pytest.skip("BLAS has one thread already")
    return request.param


@pytest.mark.parametrize("leaving", list(permutations(range(3))), ids=str)
def test_overlapping_limits_are_restored_whoever_leaves_last(scope, leaving):
    before = limits()
    with ExitStack() as stack:
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in leaving]
        held = [one_blas_thread() for _ in leaving]
        for thread, limit in zip(threads, held, strict=True):
            thread.submit(limit.__enter__).result()
            assert thread.submit(limits).result() == {1}
        for index in leaving:
            assert threads[index].submit(limits).result() == {1}
            threads[index].submit(held[index].__exit__, None, None, None).result()
        assert [thread.submit(limits).result() for thread in threads] == [before] * 3
        # Those threads live on, and must not have kept the sole right to set limits.
        with one_blas_thread():
            assert limits() == {1}
    assert limits() == before


def test_every_worker_is_limited_and_a_failure_lifts_the_limit(scope):
    before = limits()
    assert list(map_tasks(lambda _: limits(), range(8), 2)) == [{1}] * 8
    with pytest.raises(ZeroDivisionError):
        list(map_tasks(lambda n: 1 / n, range(8), 2))
    next(map_tasks(abs, range(8), 2))
    assert limits() == before


def test_a_threads_own_limit_is_kept(monkeypatch):
    mock_blas(monkeypatch, threading.local())
    with one_blas_thread(), ThreadPoolExecutor(1) as thread:
        thread.submit(parallel._blas().limit, limits=3).result()
        assert thread.submit(one_blas_thread()(limits)).result() == {1}
        assert thread.submit(limits).result() == {3}
