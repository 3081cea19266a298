"""Compile kernels with numba on first use, and cache them where that is possible."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Any

# Everything in LLVM's "fast" except the promise that no value is NaN or infinite.
_REORDER_ARITHMETIC = {"reassoc", "contract", "nsz", "arcp"}
_lock = threading.RLock()


class Kernel:
    """A compiled loop that releases the GIL. Kernels may call each other by name, in any file."""

    __qualname__: str

    def __init__(self, function: Callable[..., Any], fastmath: bool) -> None:
        update_wrapper(self, function)
        self._function = function
        self._fastmath = fastmath
        self._compiled: Any = None

    def _dispatcher(self) -> Any:
        with _lock:
            if self._compiled is None:
                import numba  # Here, because importing it takes longer than all of skgreedy.

                from skgreedy._core.kernel_cache import KernelCache

                flags = _REORDER_ARITHMETIC if self._fastmath else False
                compiled: Any = numba.njit(nogil=True, fastmath=flags, error_model="numpy")(
                    self._function
                )
                # There may be no folder to write to, or no source to read.
                with suppress(RuntimeError, OSError):
                    compiled._cache = KernelCache(self._function)
                self._compiled = compiled
        return self._compiled

    @property
    def _numba_type_(self) -> Any:
        return self._dispatcher()._numba_type_

    def __call__(self, *args: Any) -> Any:
        return (self._compiled or self._dispatcher())(*args)

    def __reduce__(self) -> str:
        return self.__qualname__


def kernel(function: Callable[..., Any]) -> Kernel:
    """Mark a loop for compiling. Its sums may be reordered, so that they vectorise."""
    return Kernel(function, fastmath=True)


def exact_kernel(function: Callable[..., Any]) -> Kernel:
    """Mark a loop for compiling, with every operation rounded as it is written."""
    return Kernel(function, fastmath=False)
