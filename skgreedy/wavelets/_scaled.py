"""Transformers that learn to centre and scale their columns, a block of rows at a time."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skgreedy._core.compile import exact_kernel
from skgreedy._core.moments import Moments
from skgreedy._core.typing import Array
from skgreedy.wavelets._base import WaveletTransformer


def refuse_one_row(weights: Array, advice: str) -> None:
    """Check a whole training set. A stream may begin with one row."""
    if np.count_nonzero(weights) == 1:
        raise ValueError(
            "The scaling is learned from the differences between rows, so it would turn 1 sample "
            f"into zeros. {advice}"
        )


@exact_kernel
def _centre_and_scale(table: Array, means: Array, gains: Array) -> None:
    for row in table:
        for j in range(len(row)):
            row[j] = (row[j] - means[j]) * gains[j]


def _summarise(
    features_of: Callable[[Any], Array], keep: bool, task: tuple[Any, Array]
) -> tuple[Moments, Array | None]:
    features = features_of(task[0])
    return Moments.of(features, task[1]), features if keep else None


class ScaledTransformer(WaveletTransformer):
    """Its `rows` are whatever a subclass reads X as: any sequence that can be sliced."""

    _moments_: Moments

    @property
    @abstractmethod
    def _feature_map(self) -> Any:
        """What a worker needs: its `features(rows)` gives the columns before they are scaled."""

    @abstractmethod
    def _allocate(self, rows: Any) -> Array:
        """Return an empty output for these rows."""

    @abstractmethod
    def _blocks(self, rows: Any) -> list[slice]:
        """Cut the rows into tasks."""

    @abstractmethod
    def _column_gains(self, moments: Moments) -> Array:
        """Return the factor for each centred column."""

    def _learn_scaling(self, rows: Any, weights: Array, out: Array | None = None) -> None:
        """Add rows to the statistics, and put their unscaled features in `out`."""
        moments, blocks = getattr(self, "_moments_", None), self._blocks(rows)
        summarise = partial(_summarise, self._feature_map.features, out is not None)
        tasks = [(rows[block], weights[block]) for block in blocks]
        for block, (block_moments, features) in self._map(summarise, tasks, blocks):
            moments = block_moments if moments is None else moments + block_moments
            if out is not None:
                out[block] = features
        assert moments is not None
        self._moments_, self._gains_ = moments, self._column_gains(moments)

    def _standardise(self, table: Array) -> None:
        _centre_and_scale(table, self._moments_.mean, self._gains_)

    def _learn_scaling_and_transform(self, rows: Any, weights: Array, out: Array) -> Array:
        self._learn_scaling(rows, weights, out)
        self._standardise(out)
        return out

    def _transform(self, rows: Any, scaled: bool = True) -> Array:
        out, blocks = self._allocate(rows), self._blocks(rows)
        tasks = [rows[block] for block in blocks]
        for block, features in self._map(self._feature_map.features, tasks, blocks):
            out[block] = features
            if scaled:
                self._standardise(out[block])
        return out
