"""Cut work into blocks of rows, and share the blocks among threads."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from skgreedy._core.progress import muted

ThreadMap = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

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


def _limit_blas(stack: ExitStack) -> bool:
    """Set a limit of 1 until `stack` closes, and tell whether any library needed it.

    One that is at 1 already may be under another thread's limit, which must not be restored later.
    """
    paths = [library.filepath for library in _blas().lib_controllers if library.num_threads != 1]
    stack.enter_context(_blas().select(filepath=paths).limit(limits=1))
    return bool(paths)


class _SharedBlasLimit:
    """A limit belongs to a thread in some libraries, and to the process in others.

    Either way only the thread that set it can lift it, so each user restores its own. If others
    are still at work then, an idle thread holds the limit for them until the last one leaves.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_users = 0
        self._holder: ThreadPoolExecutor | None = None
        self._held = ExitStack()

    @contextmanager
    def use(self) -> Iterator[None]:
        own = ExitStack()
        with self._lock:
            limited = _limit_blas(own)
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                own.close()
                if self._n_users and limited and not self._holder:
                    self._holder = ThreadPoolExecutor(1)
                    self._holder.submit(_limit_blas, self._held).result()
                elif not self._n_users and self._holder:
                    holder, self._holder = self._holder, None
                    with holder:
                        holder.submit(self._held.close)


# Holds BLAS to one thread, as `with one_blas_thread():` or as the decorator `@one_blas_thread()`.
one_blas_thread = _SharedBlasLimit().use


@contextmanager
def thread_map(n_jobs: int | None) -> Iterator[ThreadMap]:
    """Give a `map` for many short tasks that share their memory, whatever joblib's back end."""
    if (n_threads := effective_n_jobs(n_jobs)) == 1:
        yield lambda function, tasks: list(map(partial(_run_muted, function), tasks))
        return
    with ThreadPoolExecutor(n_threads) as threads:
        yield lambda function, tasks: list(
            threads.map(partial(_run_on_one_blas_thread, function), tasks)
        )


def _run_muted[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    """Wherever a task runs, it leaves the progress bar to its caller."""
    with muted():
        return function(task)


def _run_on_one_blas_thread[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    with one_blas_thread():
        return _run_muted(function, task)


def map_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(task)` in order, from threads or from the user's joblib back end.

    A task must carry its input and return its output, since it may run on another machine. BLAS
    stays limited until the iterator is used up or dropped, so do not store it.
    """
    if len(tasks) < 2 or effective_n_jobs(n_jobs) == 1:
        yield from map(partial(_run_muted, function), tasks)
        return
    run = partial(_run_on_one_blas_thread, function)
    backend, _ = get_active_backend(prefer="threads")
    if isinstance(backend, ThreadingBackend):
        # joblib polls its threads every 10 ms, which is longer than many calls take in all.
        with one_blas_thread(), ThreadPoolExecutor(effective_n_jobs(n_jobs)) as threads:
            yield from threads.map(run, tasks)
    else:
        return_as = "generator" if backend.supports_return_generator else "list"
        # Large arrays reach a process as mapped files. Copy-on-write lets a task change its own.
        yield from Parallel(n_jobs, return_as=return_as, mmap_mode="c")(map(delayed(run), tasks))
