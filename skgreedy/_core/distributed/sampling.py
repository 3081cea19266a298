"""Draw the rows that the client searches on, in two passes over the blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skgreedy._core.batches import Batch
from skgreedy._core.distributed.blocks import Blocks
from skgreedy._core.samples import odds_per_weight
from skgreedy._core.typing import Array, Data

# The client takes so many numbers, where each row counts for some more than it has: a fit keeps
# that many beside it. This suits a client of 1.5 GB. It takes at least so many rows.
SAMPLE_NUMBERS, _NUMBERS_A_ROW, _MIN_ROWS = 23_800_000, 48, 1024
# One drawn row in so many is kept from the search, and judges the passes that follow it.
_HELD_OUT = 5
# Rows beyond so many standard deviations are drawn more often, and add at most this share.
_FAR, _FAR_SHARE = 4.0, 0.25

Strata = Callable[[Batch], Array]


def sample_size(width: int) -> int:
    return max(SAMPLE_NUMBERS // (width + _NUMBERS_A_ROW), _MIN_ROWS)


class _Block(NamedTuple):
    """What the first pass learns of a block. Only rows of positive weight have a stratum."""

    number: int
    n_rows: int
    # For each stratum: its label, its first row, its number of rows and its weight.
    labels: Array
    firsts: Array
    counts: Array
    totals: Array


def _survey(strata_of: Strata, block: Batch, number: int) -> list[_Block]:
    weights = np.asarray(block.weights)
    rows = np.flatnonzero(weights)
    labels, firsts, strata = np.unique(strata_of(block)[rows], True, True)
    sums = np.bincount(strata), np.bincount(strata, weights[rows])
    return [_Block(number, len(weights), labels, rows[firsts], *sums)]


def _numeric_columns(X: Data) -> Iterator[Array]:
    if hasattr(X, "columns"):
        numeric = (j for j, dtype in enumerate(X.dtypes) if dtype.kind in "biuf")
        return (X.iloc[:, j].to_numpy(float, na_value=np.nan) for j in numeric)
    is_numeric = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
    return (column.astype(float) for column in (X.T if is_numeric else ()))


@np.errstate(all="ignore")
def _leverage(X: Data) -> Array:
    """Return a factor on each row's odds. A few far rows can decide a coefficient by themselves."""
    excess = np.zeros(X.shape[0])
    for values in _numeric_columns(X):
        known = np.isfinite(values)
        squares = np.where(known, values - values.sum(where=known) / known.sum(), 0) ** 2
        excess += np.fmax(squares * (known.sum() / squares.sum()) - _FAR**2, 0)
    return 1 + excess * min(1, _FAR_SHARE / excess.mean())


class Sample(NamedTuple):
    """Drawn rows, with their own weights, and how many rows of the data each stands for."""

    rows: Batch
    copies: Array
    is_held: Array
    block_numbers: Array

    def for_search(self) -> Batch:
        rows = self.rows._replace(weights=self.rows.weights * self.copies)
        return rows.take(np.flatnonzero(~self.is_held))


class Survey:
    """The size and the strata of all rows."""

    def __init__(self, blocks: Blocks, strata_of: Strata) -> None:
        self.blocks, self.strata_of = blocks, strata_of
        found: list[_Block] = blocks.sum(partial(_survey, strata_of)) or []
        self.n_rows = sum(block.n_rows for block in found)
        if not (found := [block for block in found if len(block.labels)]):
            raise ValueError("X has no rows, or none with a positive sample weight.")
        numbers = np.repeat([b.number for b in found], [len(b.labels) for b in found])
        labels, firsts, counts, totals = (
            np.concatenate([b[k] for b in found]) for k in range(2, 6)
        )
        self.labels, earliest, strata = np.unique(labels, True, True)
        self.counts, self.totals = np.bincount(strata, counts), np.bincount(strata, totals)
        # The search must see every class, however rare.
        self.needed = set(zip(numbers[earliest].tolist(), firsts[earliest].tolist(), strict=True))
        self.size = sample_size(blocks.width)

    def _joined(self, batches: Sequence[Batch]) -> Batch:
        X, y, weights, _ = zip(*batches, strict=True)
        targets = None if y[0] is None else np.concatenate(y)
        return Batch(self.blocks.stack(list(X)), targets, np.concatenate(weights))

    def all_rows(self) -> Batch:
        return self._joined(self.blocks.sum(_whole))

    def draw(self, seed: int) -> Sample:
        factors = odds_per_weight(self.counts, self.totals, self.size)
        draw = partial(_draw, self.strata_of, self.labels, factors, self.needed, seed)
        batches, *parts = zip(*self.blocks.sum(draw), strict=True)
        rows, (strata, odds, is_needed, homes) = self._joined(batches), map(np.concatenate, parts)
        is_held, free = np.zeros(len(odds), bool), np.flatnonzero(~is_needed)
        free = np.random.default_rng(seed).permutation(free)
        is_held[free[np.argsort(strata[free], kind="stable")][::_HELD_OUT]] = True
        # On either side, each stratum has the weight that it has in all the data.
        sides = 2 * strata + is_held
        drawn = np.bincount(sides, rows.weights / odds)
        return Sample(rows, self.totals[strata] / drawn[sides] / odds, is_held, homes)


def _whole(block: Batch, number: int) -> list[Batch]:
    return [block]


def _draw(
    strata_of: Strata,
    labels: Array,
    factors: Array,
    needed: set[tuple[int, int]],
    seed: int,
    block: Batch,
    number: int,
) -> list[tuple[Batch, Array, Array, Array, Array]]:
    strata = labels.searchsorted(strata_of(block)).clip(max=len(labels) - 1)
    is_needed = np.zeros(len(strata), bool)
    is_needed[[row for own, row in needed if own == number]] = True
    odds = np.clip(block.weights * factors[strata] * _leverage(block.X), is_needed, 1)
    rows = np.flatnonzero(np.random.default_rng([seed, number]).random(len(odds)) < odds)
    return [
        (block.take(rows), strata[rows], odds[rows], is_needed[rows], np.full(len(rows), number))
    ]
