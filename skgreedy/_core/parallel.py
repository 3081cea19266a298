"""Cut work into blocks of rows, and share the blocks among threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

# About the size of a core's own cache.
BLOCK_BYTES = 1 << 20


def row_blocks(
    n_rows: int, row_bytes: int, block_bytes: int = BLOCK_BYTES, min_rows: int = 1
) -> list[slice]:
    """Return slices that cover the rows, each needing about `block_bytes` of working memory."""
    step = max(min_rows, block_bytes // max(row_bytes, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


_limit_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread.

    The setting is global, so uses are counted: the last thread out restores it.
    """
    with _limit_lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _limit_lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()


def _run_on_one_blas_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with one_blas_thread():
        return function(task)


def map_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(task)` in order, from threads or from the user's joblib back end.

    A task must carry its input and return its output, since it may run on another machine.
    """
    if len(tasks) < 2 or effective_n_jobs(n_jobs) == 1:
        yield from map(function, tasks)
        return
    run = partial(_run_on_one_blas_thread, function)
    if not isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
        yield from Parallel(n_jobs, return_as="generator")(map(delayed(run), tasks))
        return
    # joblib polls its threads every 10 ms, which is longer than many calls take in all.
    with one_blas_thread(), ThreadPoolExecutor(effective_n_jobs(n_jobs)) as threads:
        yield from threads.map(run, tasks)
