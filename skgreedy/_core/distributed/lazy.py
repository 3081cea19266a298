"""Answers for the rows of a Dask collection, as a Dask array that is computed on demand."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial, wraps
from typing import Any, cast

import numpy as np

from skgreedy._core.distributed.blocks import is_dask, known_lengths, parts_of
from skgreedy._core.parallel import one_blas_thread
from skgreedy._core.typing import Array, Data


def _blank_row(X: Data, value: float) -> Data:
    """Return a made-up row with the columns of X, since a real one would have to be computed."""
    if hasattr(X, "columns"):
        single = set(X.dtypes) == {np.dtype(np.float32)}
        return type(X._meta)(value, [0], X.columns, np.float32 if single else float)
    return np.full((1, *X.shape[1:]), value, np.float32 if X.dtype == np.float32 else float)


@one_blas_thread()
def _answer(estimator: Any, name: str, nothing: Array, X: Data) -> Array:
    return np.asarray(getattr(estimator, name)(X)) if X.shape[0] else nothing


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Have a method that answers row by row return a Dask array for a Dask collection."""

    @wraps(method)
    def dispatching(self: Any, X: Data) -> Any:
        if not is_dask(X):
            return method(self, X)
        import dask.array as da
        from dask import delayed

        nothing = method(self, _blank_row(X, self._blank))[:0]
        # A copy, since the estimator may learn on before the answers are computed.
        answer = delayed(partial(_answer, deepcopy(self), method.__name__, nothing), traverse=False)
        blocks = [
            da.from_delayed(answer(part), (length, *nothing.shape[1:]), meta=nothing)
            for part, length in zip(parts_of(X), known_lengths(X), strict=True)
        ]
        return da.concatenate(blocks)

    return cast(Method, dispatching)
