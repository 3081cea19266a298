"""Run skgreedy and its peers in turn, and report times, ratios, quality and memory."""

import argparse
import gc
import os
import platform
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

REGRESSION_TABLES = [
    "airfoil",
    "concrete",
    "kin8nm",
    "power_plant",
    "california_housing",
    "protein",
]
CLUSTER_SETS = [f"cluster_{name}" for name in ["s1", "s4", "a3", "unbalance", "d31", "birch1"]]
_PACKAGES = {"skgreedy", "numpy", "scipy", "scikit-learn", "numba", "pywavelets", "kymatio"}
_PACKAGES |= {"torch", "faiss-cpu", "bkmeans", "river", "online-deterministic-annealing"}
_PACKAGES |= {"catboost", "lightgbm"}
options = argparse.Namespace(data=None, seeds=3, models=None)


class Run:
    """The figures of one contender on one seed."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.seconds: dict[str, float] = defaultdict(float)
        self.quality: dict[str, float] = {}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start

    def report(self, **quality: float) -> None:
        self.quality.update(quality)


@contextmanager
def _peak_memory(run: Run) -> Iterator[None]:
    """Sample resident memory, which unlike tracemalloc sees compiled peers and slows nothing."""
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    run.report(peak_MB=(max(samples) - samples[0]) / 1e6)


def compare(
    title: str, contenders: Mapping[str, Callable[[Run], None]], seeds: int | None = None
) -> dict[str, dict[str, float]]:
    """Run each contender once a seed, in turn. Print and return median times and mean quality.

    The first contender is the reference: a ratio above 1 means that it is the faster.
    """
    runs: dict[str, list[Run]] = defaultdict(list)
    for seed in range(seeds or options.seeds):
        for name, contender in contenders.items():
            gc.collect()
            runs[name].append(run := Run(seed))
            with _peak_memory(run):
                contender(run)
    print(f"\n{title}")
    results: dict[str, dict[str, float]] = {}
    for name, repeats in runs.items():
        seconds = {k: float(np.median([r.seconds[k] for r in repeats])) for k in repeats[0].seconds}
        quality = {k: float(np.mean([r.quality[k] for r in repeats])) for k in repeats[0].quality}
        results[name] = seconds | quality
        reference = next(iter(results.values()))
        cells = [f"{k} {v:.3g} s ({v / reference.get(k, v):.2f}x)" for k, v in seconds.items()]
        cells += [f"{key} {value:.5g}" for key, value in quality.items()]
        print(f"  {name:<32}" + "  ".join(cells), flush=True)
    return results


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


@cache
def load(name: str, standardise: bool = False) -> tuple[Any, ...]:
    """Return X_train, y_train, X_test, y_test of a set, or X, y of a clustering set."""
    if options.data is None:
        raise SystemExit(f"This benchmark reads {name}.npz: name its folder with --data.")
    with np.load(options.data / f"{name}.npz") as arrays:
        if "X" in arrays:
            return arrays["X"], arrays["y"]
        X, y, X_test, y_test = (arrays[key] for key in ["X_train", "y_train", "X_test", "y_test"])
    if standardise:
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return X, y, X_test, y_test


def main(*benchmarks: Callable[[], None]) -> None:
    """Describe the machine, then run the benchmarks named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(by_name))
    parser.add_argument("--data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--seeds", type=int, default=options.seeds, help="runs of each contender")
    parser.add_argument("--models", nargs="+", metavar="CLASS", help="for raw tables: only these")
    parser.parse_args(namespace=options)
    if unknown := set(options.names) - set(by_name):
        parser.error(f"no benchmark {sorted(unknown)}; choose from {list(by_name)}")
    versions = {f"{d.name} {d.version}" for d in distributions() if d.name.lower() in _PACKAGES}
    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores;", ", ".join(sorted(versions))
    )
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            kernel, threads = pool.get("architecture"), pool["num_threads"]
            print(f"{pool['internal_api']} {pool['version']}, kernel {kernel}, {threads} threads")
    warnings.simplefilter("ignore")
    for name in options.names or by_name:
        by_name[name]()
