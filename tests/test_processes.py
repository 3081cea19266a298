"""What spans processes: imports, the compile cache and Ctrl-C."""

import errno
import importlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

from skgreedy._core.kernel_cache import KernelCache
from skgreedy.wavelets.scattering._kernels import cascade

CLUSTER = """
import numpy as np
from skgreedy import ODAClusterer
X = np.random.default_rng(0).normal(size=(200, 2)) + 9 * (np.arange(200) % 2)[:, None]
"""


def run(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_importing_loads_nothing_slow():
    code = (
        "import sys, skgreedy; print({'numba', 'matplotlib', 'tqdm', 'torch'} & set(sys.modules))"
    )
    assert run(code) == "set()"


OUTER = """
from skgreedy._core.compile import kernel
from inner import OFFSET, scaled
@kernel
def outer(x):
    return scaled(x) + OFFSET
"""
INNER = """
from skgreedy._core.compile import kernel
from constants import OFFSET
@kernel
def scaled(x):
    return {} * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that imports a kernel afresh, so that it has only the disk cache."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "outer.py").write_text(OUTER)

    def load(factor=2, offset=1):
        (tmp_path / "inner.py").write_text(INNER.format(factor))
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}")
        for name in "constants", "inner", "outer":
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("outer").outer

    yield load
    for name in "constants", "inner", "outer":
        sys.modules.pop(name, None)


def answer_and_hits(kernel):
    return kernel(10), sum(kernel._compiled.stats.cache_hits.values())


def refuse(*args, **kwargs):
    raise OSError(errno.ENOSPC, "full")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[::-1],
        lambda data: data[:-300] + bytes(200) + data[-100:],
        lambda data: data.replace(b"\x7fELF", b"junk").replace(b"numba.core", b"numba.junk"),
    ],
    ids=["empty", "truncated", "garbage", "hole", "valid pickle"],
)
def test_a_damaged_cache_is_compiled_again_and_repaired(load, tmp_path, suffix, damage):
    load()(10)
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert answer_and_hits(load()) == (21, 0)
    assert answer_and_hits(load()) == (21, 1)


def test_kernels_run_where_no_folder_is_writable(load, monkeypatch):
    # Permissions do not bind root, so refuse the probe by which numba tests a folder.
    started = load()
    started(10)
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert started(0.25) == 1.5
    assert answer_and_hits(load()) == (21, 0)


def test_a_disk_that_fills_up_leaves_no_stale_code(load, monkeypatch):
    load()(10)
    replace = os.replace
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", lambda a, b: (refuse if b.endswith("nbc") else replace)(a, b))
        assert load(factor=3)(10) == 31
    assert load(factor=3)(10) == 31


def test_a_change_in_another_file_renews_the_cache(load):
    assert answer_and_hits(load()) == (21, 0)
    assert answer_and_hits(load()) == (21, 1)
    assert answer_and_hits(load(factor=3)) == (31, 0)
    assert answer_and_hits(load(factor=3, offset=2)) == (32, 0)


def test_a_parallel_search_with_an_empty_compile_cache(tmp_path):
    code = """
from sklearn.model_selection import GridSearchCV
for n_jobs in (2, 1):
    search = GridSearchCV(ODAClusterer(random_state=0), {"n_clusters": [1, 2]}, cv=2, n_jobs=n_jobs)
    print(search.fit(X).cv_results_["mean_test_score"].round(4))
"""
    parallel, serial = run(CLUSTER + code, NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    assert parallel == serial
    assert "nan" not in serial


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("model", ["ODARegressor(2000", "OrthogonalGreedyRegressor(2000"])
def test_ctrl_c_stops_a_long_fit(model):
    code = f"""
import signal, numpy as np
from skgreedy import *
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(100_000, 30))
try:
    {model}, verbose=True).fit(X, np.sin(X).sum(axis=1))
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            # The first progress bar shows that the fit has begun.
            process.stderr.read(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0].strip() == b"stopped"
        finally:
            process.kill()


def test_a_change_to_the_lanes_renews_the_scattering_cache(monkeypatch):
    def stamp():
        return KernelCache(cascade.__wrapped__)._cache_file._source_stamp

    before, read = stamp(), Path.read_bytes
    assert stamp() == before
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * (p.name == "_lanes.py"))
    assert stamp() != before
