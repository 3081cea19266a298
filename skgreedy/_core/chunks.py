"""Regroup a stream into chunks that end at fixed row counts, however it was cut."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# The most rows that a model may hold, waiting or kept for replay.
MAX_BUFFERED_ROWS = 4096


def concatenate(pieces: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Join pieces that are each some parallel arrays. The first array may be sparse."""
    if len(pieces) == 1:
        return pieces[0]
    return tuple(
        sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
        if any(map(sparse.issparse, parts))
        else np.concatenate(parts)
        for parts in zip(*pieces, strict=True)
    )


@record
@dataclass
class Chunker:
    """Holds rows back until the count reaches 1, `growth`, its square, ... and then each period."""

    n_released: int = 0
    n_waiting: int = 0
    waiting: list[tuple[Array, ...]] = field(default_factory=list)

    def copy(self) -> Chunker:
        """Return one to feed in its place, so that a call that fails leaves this one as it was."""
        return Chunker(self.n_released, self.n_waiting, self.waiting.copy())

    def feed(
        self, arrays: tuple[Array, ...], growth: int, period: Callable[[int], int]
    ) -> Iterator[tuple[Array, ...]]:
        """Take parallel arrays of rows, and yield a copy of each chunk that they complete.

        `period` gives the longest chunk after a number of rows, as a power of 2.
        """
        start, n_rows = 0, arrays[0].shape[0]
        while start < n_rows:
            longest = period(self.n_released)
            size = min((growth - 1) * self.n_released, longest - self.n_released % longest)
            size = max(size, self.n_waiting + 1)
            stop = min(start + size - self.n_waiting, n_rows)
            self.waiting.append(tuple(array[start:stop].copy() for array in arrays))
            self.n_waiting += stop - start
            start = stop
            if self.n_waiting == size:
                pieces, self.waiting, self.n_waiting = self.waiting, [], 0
                self.n_released += size
                yield concatenate(pieces)
