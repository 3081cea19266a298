"""Leave estimators as they were when a call fails or is interrupted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, cast

import numpy as np

from skgreedy._core.typing import Array

# What `overwrite` has replaced during the present call: (array, index, old values).
_undo_log: ContextVar[list[tuple[Array, Array, Array]]] = ContextVar("undo_log")
_copying = ContextVar("copying", default=False)


@contextmanager
def restored_on_failure(*estimators: Any) -> Iterator[None]:
    """Put back the estimators' attributes, and whatever `overwrite` changed, if the body raises."""
    before = [estimator.__dict__.copy() for estimator in estimators]
    log = _undo_log.get([])
    n_earlier, token = len(log), _undo_log.set(log)
    try:
        yield
    except BaseException:
        while len(log) > n_earlier:
            array, index, values = log.pop()
            array[index] = values
        for estimator, attributes in zip(estimators, before, strict=True):
            estimator.__dict__ = attributes
        raise
    finally:
        _undo_log.reset(token)


def all_or_nothing[Method: Callable[..., Any]](method: Method) -> Method:
    """Run a method under `restored_on_failure`."""

    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        with restored_on_failure(self):
            return method(self, *args, **kwargs)

    return cast(Method, guarded)


@contextmanager
def sparing_arrays() -> Iterator[None]:
    """Have `overwrite` copy, for an update that must leave the state before it as it is."""
    token = _copying.set(True)
    try:
        yield
    finally:
        _copying.reset(token)


def overwrite(array: Array, index: Array, values: Any) -> Array:
    """Return `array` with `values` at `index`. Use this where a stored array is too large to copy.

    It writes in place, unless the array belongs to a file.
    """
    if _copying.get() or isinstance(array, np.memmap) or not array.flags.writeable:
        array = np.array(array)
    else:
        _undo_log.get([]).append((array, index, array[index]))
    array[index] = values
    return array
