"""Passes over all rows, as the features that a model fitted on the sample sees."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skgreedy._core.batches import Batch
from skgreedy._core.columns.categories import CategorySums
from skgreedy._core.columns.fitting import ColumnStatistics
from skgreedy._core.columns.reading import read_table
from skgreedy._core.columns.values import CATEGORY
from skgreedy._core.distributed.blocks import Blocks, added
from skgreedy._core.distributed.sampling import Sample
from skgreedy._core.holdout import N_CROSS_FITS, repeat_by_nature, sample_hashes
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array

# How much of a block is encoded at a time.
_BLOCK_BYTES = 1 << 24


def _folds(rows: Samples, block_numbers: Array | int, by_nature: bool) -> Array:
    """Deal rows into folds by what they hold, since a shuffle may reorder a block at each pass.

    Copies of a row share a fold. Rows that repeat `by_nature` do not, or a whole category might.
    """
    keys = sample_hashes(rows.X, rows.y)
    if by_nature:
        keys += np.asarray(block_numbers, np.uint64) << np.uint64(32)
        ordered = keys[order := keys.argsort()]
        keys[order] += (np.arange(len(keys)) - ordered.searchsorted(ordered)).astype(np.uint64)
    for shift in np.array([31, 29, 32], np.uint64):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> shift
    return (keys % np.uint64(N_CROSS_FITS)).astype(int)


@dataclass(frozen=True)
class _Reader:
    """Reads and encodes rows. Its estimator has no model, and so is light to send."""

    estimator: Any
    # For each column with EFFECT features, and each fold: the sums over the other folds.
    others: dict[int, list[CategorySums]] = field(default_factory=dict)
    by_nature: bool = False

    def read(self, block: Batch) -> tuple[Samples, Array, dict[float, str]]:
        """Return the rows of positive weight, their positions, and their categories' names."""
        estimator = self.estimator._twin()
        table, schema = read_table(estimator, block.X, estimator._schema_)
        y, weights = estimator._read_target(block.y, block.weights, True)
        return estimator._weighted(table, y, weights), np.flatnonzero(weights), schema.names

    def folds(self, rows: Samples, block_numbers: Array | int) -> Array:
        if not self.others:
            return np.zeros(len(rows.y), np.int8)
        return _folds(rows, block_numbers, self.by_nature)

    def encoded(self, rows: Samples, folds: Array) -> Samples:
        encoder = self.estimator._encoder_
        X = encoder.transform(rows.X)
        for column, others in self.others.items():
            for fold, sums in enumerate(others):
                effects = sums.effects(rows.X[folds == fold, column], encoder.categories[column])
                encoder.put_effects(X, folds == fold, column, effects)
        return rows._replace(X=X)

    def apply(self, function: Callable[[Samples, Samples], Any], block: Batch, number: int) -> Any:
        rows, total = self.read(block)[0], None
        if not len(rows.y):
            return None
        folds, row_bytes = self.folds(rows, number), 8 * len(self.estimator._encoder_.features)
        for some in row_blocks(len(folds), row_bytes, _BLOCK_BYTES):
            total = added(total, function(self.encoded(raw := rows.take(some), folds[some]), raw))
        return total

    def category_sums(self, stats: ColumnStatistics, block: Batch, number: int) -> Any:
        rows, _, names = self.read(block)
        if not len(rows.y):
            return None
        folds, targets = _folds(rows, number, self.by_nature), stats.targets(rows.y)
        table, weights = rows.X, rows.weights / stats.weight_unit
        return names, tuple(
            tuple(
                CategorySums.of(table[:, column], targets, weights * (folds != fold))
                for fold in range(-1, N_CROSS_FITS)
            )
            for column in self.estimator._encoder_.categories
        )


def _weights_of_copies(keys: Array, features: Samples, rows: Samples) -> Array:
    """Return the weight of the rows that have each of some sorted hashes."""
    own = sample_hashes(rows.X, rows.y)
    places = keys.searchsorted(own).clip(max=len(keys) - 1)
    return np.bincount(places, rows.weights * (keys[places] == own), len(keys))


class Validation(NamedTuple):
    """The distinct held-out rows of which the search has seen no copy."""

    # Each weighted to stand for all rows, and with the weight that its copies have in a pass.
    judges: Samples
    held_out: Samples
    # The weight, in a pass, of the rows of the search and of their copies.
    seen_weight: float


class Passes:
    """What a family needs in order to refit, on all rows, what it has found on a sample."""

    def __init__(self, estimator: Any, blocks: Blocks, drawn: Sample) -> None:
        """Begin by giving a fitted estimator the categories' effects that all rows show."""
        self._blocks, self._reader = blocks, _Reader(estimator._reader())
        rows, kept, _ = self._reader.read(drawn.rows)
        by_nature = repeat_by_nature(rows.X, rows.y, estimator._schema_.kinds != CATEGORY)
        self._reader = replace(self._reader, by_nature=by_nature)
        if estimator._encoder_.categories:
            self._count_categories(estimator)
        self._keys = np.arange(len(kept)) if by_nature else sample_hashes(rows.X, rows.y)
        rows = self._reader.encoded(rows, self._reader.folds(rows, drawn.block_numbers[kept]))
        self._is_held, self._weights = drawn.is_held[kept], rows.weights
        standing = rows._replace(weights=rows.weights * drawn.copies[kept])
        # The rows of the search, and the others, each weighted to stand for all rows.
        self.sample, self.held = standing.take(~self._is_held), standing.take(self._is_held)

    def validation(self) -> Validation:
        keys, firsts, copy_of = np.unique(self._keys, True, True)
        weights = self._weights[firsts]
        # Data with many copies would show some in a sample of this size.
        if len(keys) < len(copy_of):
            weights = self.sum(partial(_weights_of_copies, keys))
        is_seen = np.bincount(copy_of, ~self._is_held) > 0
        new = self.held.take(self._is_held.cumsum()[firsts[~is_seen]] - 1)
        standing = np.bincount(copy_of[self._is_held], self.held.weights, len(keys))
        judges, held_out = (new._replace(weights=each[~is_seen]) for each in (standing, weights))
        return Validation(judges, held_out, weights[is_seen].sum())

    def _count_categories(self, estimator: Any) -> None:
        encoder, training = estimator._encoder_, estimator._training_
        names, sums = self._blocks.sum(partial(self._reader.category_sums, training.columns))
        by_column = dict(zip(encoder.categories, sums, strict=True))
        totals = {column: own[0] for column, own in by_column.items()}
        estimator._encoder_ = encoder = replace(encoder, categories=totals)
        estimator._schema_ = replace(estimator._schema_, names=names).keeping(encoder.codes)
        estimator._training_ = replace(training, columns=training.columns.keeping(encoder))
        others = {column: list(own[1:]) for column, own in by_column.items()}
        self._reader = replace(self._reader, estimator=estimator._reader(), others=others)

    def sum(self, function: Callable[[Samples, Samples], Any]) -> Any:
        """Return the sum over all rows of ``function(their features, the rows as read)``."""
        return self._blocks.sum(partial(self._reader.apply, function))
