"""Dask collections as blocks of rows, and sums over those blocks."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from skgreedy._core.batches import Batch
from skgreedy._core.parallel import one_blas_thread
from skgreedy._core.typing import Data
from skgreedy._core.validation import check_weights

# So many results are added in one task, so that no process receives those of all blocks.
_FAN_IN = 8


def is_dask(X: Data) -> bool:
    return hasattr(type(X), "__dask_graph__")


def _is_frame(X: Data) -> bool:
    return hasattr(type(X), "map_partitions")


def parts_of(X: Data) -> list[Any]:
    """Return the delayed blocks of whole rows.

    They are not optimised: X and y would each read, shuffle and cut their source in their own way.
    """
    import dask

    if _is_frame(X):
        # After any other kind of shuffle, the order of the rows differs from pass to pass.
        with dask.config.set({"dataframe.shuffle.method": "tasks"}):
            return X.to_delayed(optimize_graph=False)
    whole_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()


def known_lengths(X: Data) -> tuple[float, ...]:
    """Return each block's number of rows, or NaN where that takes a computation."""
    return (np.nan,) * X.npartitions if _is_frame(X) else X.chunks[0]


def _lengths(X: Data) -> tuple[int, ...]:
    from dask import compute, delayed

    if np.isnan(known_lengths(X)).any():
        return compute(*map(delayed(len), parts_of(X)), optimize_graph=False)
    return X.chunks[0]


def _as_array(values: Data) -> Any:
    """Return a Dask array whose blocks have known lengths."""
    import dask.array as da
    from dask import delayed

    if not is_dask(values):
        return da.from_array(np.asarray(values), chunks=-1, name=False)
    meta, pairs = np.asarray(values._meta), zip(parts_of(values), _lengths(values), strict=True)
    return da.concatenate(
        [
            da.from_delayed(delayed(np.asarray)(p), (n, *values.shape[1:]), meta=meta)
            for p, n in pairs
        ]
    )


def _parts_beside(X: Data, values: Data, name: str) -> list[Any]:
    """Return the blocks of y or of the weights, cut where those of X are."""
    lengths = known_lengths(X)
    if values is None or np.isscalar(values):
        return [values] * len(lengths)
    theirs = known_lengths(values) if is_dask(values) else ()
    if len(theirs) == len(lengths) and not (np.abs(np.subtract(theirs, lengths)) > 0).any():
        return parts_of(values)
    lengths = _lengths(X)
    if len(values := _as_array(values)) != sum(lengths):
        raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {len(values):,}.")
    return parts_of(values.rechunk({0: lengths}))


@one_blas_thread()
def _run(
    function: Callable[[Batch, int], Any], number: int, X: Data, y: Data, weights: Data
) -> Any:
    n_rows = X.shape[0]
    if any(np.ndim(part) and len(part) != n_rows for part in (y, weights)):
        raise ValueError(
            f"Block {number} of X has {n_rows:,} rows, but that of y or sample_weight has not. "
            "Select them all as columns of one Dask frame, after any filter, sort or join."
        )
    if not n_rows:
        return None
    weights = check_weights(weights, n_rows, allow_all_zero=True)
    return function(Batch(X, None if y is None else np.asarray(y), weights), number)


def added(*results: Any) -> Any:
    """Add results, entry by entry if they are tuples. None is nothing."""
    if not (results := tuple(result for result in results if result is not None)):
        return None
    if type(results[0]) is tuple:
        return tuple(added(*entries) for entries in zip(*results, strict=True))
    return reduce(operator.or_ if type(results[0]) is dict else operator.add, results)


class Blocks:
    """Rows that are read afresh for each pass, so that no worker has to hold its whole share."""

    def __init__(self, X: Data, y: Data, sample_weight: Data) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have 2 dimensions, but this Dask collection has {X.ndim}.")
        others = _parts_beside(X, y, "y"), _parts_beside(X, sample_weight, "sample_weight")
        self.parts: Sequence[tuple[Any, ...]] = list(zip(parts_of(X), *others, strict=True))
        self.is_frame, self.width = _is_frame(X), X.shape[1]

    def sum(self, function: Callable[[Batch, int], Any]) -> Any:
        """Return the sum of ``function(block, its number)``, in a fixed order, over all blocks."""
        from dask import delayed

        shared = delayed(function, traverse=False)  # One copy a worker, and not one a block.
        results = [delayed(_run)(shared, number, *part) for number, part in enumerate(self.parts)]
        while len(results) > 1:
            starts = range(0, len(results), _FAN_IN)
            results = [delayed(added)(*results[k : k + _FAN_IN]) for k in starts]
        return results[0].compute(optimize_graph=False)

    def stack(self, tables: list[Data]) -> Data:
        """Join rows of X. Each block of a frame may have its own list of categories."""
        from dask.array.core import concatenate_lookup
        from dask.dataframe.dispatch import concat

        return (concat if self.is_frame else concatenate_lookup.dispatch(type(tables[0])))(tables)
