"""What only a new process can show: imports, the compile cache and Ctrl-C."""

import os
import signal
import subprocess
import sys

import pytest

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


def test_kernels_run_where_no_folder_is_writable():
    # Permissions do not bind root, so refuse the probe by which numba tests a folder.
    code = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError("read-only")
tempfile.TemporaryFile = refuse
import numpy as np
from skgreedy.annealing._kernels import best_of
print(best_of(np.eye(2))[0], best_of._compiled.stats.cache_path)
"""
    assert run(code) == "[0 1] None"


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
X = np.random.default_rng(0).normal(size=(500_000, 30))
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
