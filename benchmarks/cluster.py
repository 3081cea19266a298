"""One fit over a Dask cluster of two worker processes, on rows that lie on disk."""

import multiprocessing
import pickle
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import log_loss, root_mean_squared_error

import skgreedy as sg
from benchmarks.harness import Run, compare, main, options
from skgreedy._core.distributed.passes import Passes
from skgreedy._core.distributed.sampling import sample_size

WIDTH, BLOCK = 20, 100_000
MODELS = [
    sg.OrthogonalGreedyRegressor(),
    sg.OrthogonalGreedyClassifier(),
    sg.ODARegressor(),
    sg.ODAClassifier(),
    sg.ODAClusterer(100),
]


def _models() -> list[Any]:
    return [m for m in MODELS if not options.models or type(m).__name__ in options.models]


def _table(n_rows: int, seed: int) -> da.Array:
    """Normal columns and, last, a target of products, kinks and a step, with noise of 1."""
    table = da.random.default_rng(seed).standard_normal((n_rows, WIDTH + 1), chunks=(BLOCK, -1))

    def with_target(block: np.ndarray) -> np.ndarray:
        *x, noise = block.T
        y = 2 * np.sin(x[0] * x[1]) + np.abs(x[2] + x[3]) + x[4] ** 2 / 2 + np.tanh(sum(x[7:14]))
        return np.column_stack([*x, y + 2 * (x[5] > 0.5) * x[6] + noise])

    return table.map_blocks(with_target, dtype=float)


def _split(model: Any, table: Any) -> tuple[Any, Any]:
    return table[:, :-1], table[:, -1] > 1.6 if is_classifier(model) else table[:, -1]


def _loss(model: Any) -> float:
    X, y = _split(model, _table(200_000, 1000).compute(scheduler="synchronous"))
    if is_regressor(model):
        return root_mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X)) if is_classifier(model) else -model.score(X) / len(X)


@contextmanager
def _cluster() -> Iterator[Client]:
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, memory_limit="1.5GB", **settings) as both,
        Client(both) as client,
    ):
        yield client


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _large_fit(model: Any, folder: str) -> str:
    passes, original = [], Passes.sum

    def recording(self: Passes, function: Any) -> Any:
        start, result = time.perf_counter(), original(self, function)
        passes.append((time.perf_counter() - start, self, function, result))
        return result

    with _cluster() as client, patch.object(Passes, "sum", recording):
        start = time.perf_counter()
        model.fit(*_split(model, da.from_npy_stack(folder, mmap_mode=None)))
        seconds, workers = time.perf_counter() - start, max(client.run(_peak_gigabytes).values())
        cells = [f"fit {seconds:.0f} s, of which {sum(p[0] for p in passes):.0f} s"]
        cells += [f"in {len(passes)} passes; client {_peak_gigabytes():.2f} GB,"]
        cells += [f"worker {workers:.2f} GB; loss {_loss(model):.4f};"]
        # The second pass, since the first one loads the kernels.
        two, own, function, result = passes[1]
        sent = len(pickle.dumps(partial(own._reader.apply, function)))
        cells += [
            f"{sent / 1e3:.0f} kB to a worker, {len(pickle.dumps(result)) / 1e3:.0f} kB back;"
        ]
        client.cluster.scale(1)
        while len(client.nthreads()) > 1:
            time.sleep(0.1)
        own.sum(function)
    return " ".join([*cells, f"a pass {two:.1f} s, {passes[-1][0] / two:.2f}x one worker's speed"])


def large() -> None:
    """Each fit has a new client process, so that its peak memory is its own."""
    print("\n15,000,000 x 20")
    with tempfile.TemporaryDirectory() as folder:
        da.to_npy_stack(folder, _table(15_000_000, 0))
        for model in _models():
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as client:
                fit = client.submit(_large_fit, clone(model).set_params(random_state=0), folder)
                print(f"  {type(model).__name__:<28}{fit.result()}", flush=True)


def against_memory() -> None:
    def fit(model: Any, how: str, run: Run) -> None:
        table = _table(1_000_000, run.seed)
        if how != "Dask":
            table = table.compute(scheduler="threads")
            table = table[: sample_size(WIDTH)] if how == "the sample alone" else table
        model = clone(model).set_params(random_state=run.seed)
        with run.timing("fit"):
            model.fit(*_split(model, table))
        run.report(loss=_loss(model))

    with _cluster():
        for model in _models():
            ways = {how: partial(fit, model, how) for how in ["Dask", "memory", "the sample alone"]}
            compare(f"{type(model).__name__}, 1,000,000 x 20", ways)


if __name__ == "__main__":
    main(large, against_memory)
