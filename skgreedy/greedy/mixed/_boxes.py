"""Boxes by the thousand, kept as the trees in which they were found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._box_search import (
    ABOVE,
    COLUMN,
    CUT,
    MAX_LEAVES,
    PARENT,
    Bins,
    TreeSearch,
    search_terms,
)
from skgreedy.greedy.dictionaries._boxes import BoxDictionary, box_rows, tree_boxes
from skgreedy.greedy.mixed._base import Grower, Start, Term

# A step grows so many trees, and takes this share of each one's Newton step. The share grows by a
# factor each step, up to a limit: noisy data stop early, and need the short steps most.
N_TREES, RATE, RATE_GROWTH, MAX_RATE = 8, 0.05, 1.03, 0.2
# On few rows it grows fewer, with longer steps.
ROWS_A_TREE, MIN_TREES = 48, 3
# With room for fewer boxes than this, the share rises.
AMPLE_SIZE = 4096
# A tree has so many times the square root of the rows as leaves, but at least so many.
LEAVES, MIN_LEAVES = 0.5, 6
# It is searched on this share of the rows, but on at most so many.
ROW_SHARE, MAX_ROWS = 0.75, 1 << 16
# It sees this share of up to so many columns, a falling share of more, and at least so many.
COLUMN_SHARE, MANY_COLUMNS, MIN_COLUMNS = 0.7, 20, 3
# In rows: the penalty on a box's step from its parent's value, and the least size of a box.
PENALTY, MIN_ROWS = 1.5, 1.0
# A split must gain so many times what a fixed one would on noise. A stream holds out no rows, and
# so asks for more.
MIN_GAIN, MIN_GAIN_IN_STREAM = 1.5, 8.0
# The spread of the random factor on each column's gain, on a log scale. It varies the trees.
JITTER = 0.3
# Rows whose leaves are found together.
BLOCK = 1024


@kernel
def _route(codes: Array, splits: Array, leaves: Array) -> None:
    """Find each row's leaf in one tree. Narrow types and no branch let the loop vectorise."""
    for i in range(len(leaves)):
        leaves[i] = 0
    for s in range(len(splits)):
        parent, column = np.uint8(splits[s, PARENT]), codes[splits[s, COLUMN]]
        cut, above = codes.dtype.type(splits[s, CUT]), splits[s, ABOVE] > 0
        change = np.uint8(s + 1 - splits[s, PARENT])
        for i in range(len(leaves)):
            leaves[i] += change * np.uint8((leaves[i] == parent) & ((column[i] > cut) == above))


@kernel
def _fit_leaves(
    codes: Array,
    splits: Array,
    gradient: Array,
    curvature: Array,
    output: Array,
    rate: float,
    values: Array,
    weights: Array,
) -> None:
    """Set the leaves' `values` and the boxes' `weights`; update `output` and `gradient`."""
    (n_rows, n_outputs), n_leaves = gradient.shape, len(splits) + 1
    leaves = np.empty(n_rows, np.uint8)
    _route(codes, splits, leaves)
    work = np.zeros((3, n_leaves, n_outputs))
    sums, other_sums, other_weights = work[0], work[1], work[2]
    for i in range(n_rows):
        if n_outputs == 1:  # Spare the set-up of a vector loop.
            sums[leaves[i], 0] += gradient[i, 0]
            weights[leaves[i], 0] += curvature[i, 0]
        else:
            total, mass, slopes, factors = (
                sums[leaves[i]],
                weights[leaves[i]],
                gradient[i],
                curvature[i],
            )
            for k in range(n_outputs):
                total[k] += slopes[k]
                mass[k] += factors[k]
    for k in range(n_outputs):
        for s in range(n_leaves - 1, 0, -1):
            parent = splits[s - 1, PARENT]
            other_sums[s, k], other_weights[s, k] = sums[parent, k], weights[parent, k]
            sums[parent, k] += sums[s, k]
            weights[parent, k] += weights[s, k]
        # Each side of a split is shrunk towards the value that they had together.
        values[0, k] = -sums[0, k] / (weights[0, k] + PENALTY)
        for s in range(1, n_leaves):
            parent = splits[s - 1, PARENT]
            pull = PENALTY * values[parent, k]
            values[s, k] = (pull - sums[s, k]) / (weights[s, k] + PENALTY)
            values[parent, k] = (pull - other_sums[s, k]) / (other_weights[s, k] + PENALTY)
        for s in range(n_leaves):
            values[s, k] *= rate
    for i in range(n_rows):
        if n_outputs == 1:
            output[i, 0] += values[leaves[i], 0]
            gradient[i, 0] += curvature[i, 0] * values[leaves[i], 0]
        else:
            step, row, slopes, factors = values[leaves[i]], output[i], gradient[i], curvature[i]
            for k in range(n_outputs):
                row[k] += step[k]
                slopes[k] += factors[k] * step[k]


@kernel
def _rank(block: Array, features: Array, thresholds: Array, codes: Array) -> None:
    """Count the thresholds below each value of a transposed block."""
    for k in range(len(features)):
        column, counts, threshold = block[features[k]], codes[features[k]], thresholds[k]
        for i in range(len(column)):
            counts[i] += column[i] > threshold


@kernel
def _predict(codes: Array, starts: Array, splits: Array, values: Array, out: Array) -> None:
    leaves = np.empty(len(out), np.uint8)
    for tree in range(len(starts) - 1):
        _route(codes, splits[starts[tree] : starts[tree + 1]], leaves)
        own = values[starts[tree] + tree :]
        if out.shape[1] == 1:
            for i in range(len(out)):
                out[i, 0] += own[leaves[i], 0]
        else:
            for i in range(len(out)):
                source, target = own[leaves[i]], out[i]
                for k in range(len(target)):
                    target[k] += source[k]


@kernel
def _sum_by_leaf(
    codes: Array,
    starts: Array,
    splits: Array,
    values: Array,
    residual: Array,
    weights: Array,
    sums: Array,
) -> None:
    """Add the weighted residual before each tree, and lastly the weight, to each leaf's `sums`."""
    leaves, n_outputs = np.empty(len(weights), np.uint8), residual.shape[1]
    for tree in range(len(starts) - 1):
        _route(codes, splits[starts[tree] : starts[tree + 1]], leaves)
        own, totals = values[starts[tree] + tree :], sums[starts[tree] + tree :]
        for i in range(len(weights)):
            totals[leaves[i], n_outputs] += weights[i]
        for k in range(n_outputs):
            for i in range(len(weights)):
                totals[leaves[i], k] += weights[i] * residual[i, k]
                residual[i, k] -= own[leaves[i], k]


@record
@dataclass(frozen=True)
class BoxTerm(Term):
    """Each atom is the box of the rows that one split of a tree moves to its new leaf."""

    kind = "box"
    # Where each tree's splits start, and where the last one's end.
    starts: Array
    # For each split: twice the leaf that it cuts, plus 1 if it takes the rows above the threshold.
    links: Array
    # And its position in the table of distinct conditions, which is the last two arrays.
    conditions: Array
    features: Array
    thresholds: Array

    @cached_property
    def _trees(self) -> tuple[Array, ...]:
        arrays = self.starts, self.links, self.features[self.conditions]
        return *(array.astype(np.int64) for array in arrays), self.thresholds[self.conditions]

    @cached_property
    def _layers(self) -> list[tuple[Array, Array, Array]]:
        """For the first split of every tree, then the second...: it, its leaf and its parent."""
        starts, links, _, _ = self._trees
        layers = []
        for k in range(np.diff(starts).max()):
            trees = np.flatnonzero(np.diff(starts) > k)
            splits, roots = starts[trees] + k, starts[trees] + trees
            layers.append((splits, roots + k + 1, roots + (links[splits] >> 1)))
        return layers

    @cached_property
    def leaf_values(self) -> Array:
        values = np.zeros((len(self.coef) + len(self.starts) - 1, self.coef.shape[1]))
        for splits, leaves, parents in self._layers:
            values[leaves] = values[parents] + self.coef[splits]
        return values

    def _boxes(self, trees: range) -> Array:
        starts, links, columns, cuts = self._trees
        boxes = []
        for own in (slice(starts[tree], starts[tree + 1]) for tree in trees):
            splits = links[own] >> 1, columns[own], cuts[own], links[own] & 1
            boxes += [new for new, _ in tree_boxes(zip(*(a.tolist() for a in splits), strict=True))]
        return box_rows(boxes, max(map(len, boxes)))

    def values(self, X: Array) -> Array:
        return BoxDictionary().evaluate(X, self._boxes(range(len(self.starts) - 1)))

    def columns(self, X: Array) -> Iterator[Array]:
        for tree in range(len(self.starts) - 1):
            yield from BoxDictionary().evaluate(X, self._boxes(range(tree, tree + 1))).T

    @cached_property
    def _splits(self) -> Array:
        """The splits as the search gave them, but with cuts counted among this term's own."""
        _, links, columns, _ = self._trees
        ranks = self.conditions - self.features.searchsorted(columns)
        return np.column_stack([links >> 1, columns, ranks, links & 1])

    @cached_property
    def _code_type(self) -> np.dtype:
        return np.min_scalar_type(np.bincount(self.features).max())

    def _coded(self, X: Array) -> Iterator[tuple[slice, Array]]:
        for rows in (slice(k, k + BLOCK) for k in range(0, len(X), BLOCK)):
            block = X[rows].T.astype(float, order="C")
            codes = np.zeros(block.shape, self._code_type)
            _rank(block, self.features, self.thresholds, codes)
            yield rows, codes

    def predict(self, X: Array, leaf_values: Array | None = None) -> Array:
        out = np.zeros((len(X), self.coef.shape[1]))
        values = self.leaf_values if leaf_values is None else leaf_values
        for rows, codes in self._coded(X):
            _predict(codes, self.starts, self._splits, values, out[rows])
        return out

    def leaf_sums(self, X: Array, residual: Array, weights: Array, values: Array) -> Array:
        """Return the sums of `_sum_by_leaf`, where the leaves have these `values`."""
        sums, left = np.zeros((len(values), values.shape[1] + 1)), residual.copy()
        for rows, codes in self._coded(X):
            _sum_by_leaf(codes, self.starts, self._splits, values, left[rows], weights[rows], sums)
        return sums

    def with_leaf_values(self, values: Array) -> tuple[BoxTerm, Array]:
        """Return the term whose leaves have these values, but for a constant, and that constant."""
        coef = np.empty(self.coef.shape)
        for splits, leaves, parents in self._layers:
            coef[splits] = values[leaves] - values[parents]
        roots = self.starts[:-1] + np.arange(len(self.starts) - 1)
        return replace(self, coef=_half(coef)), values[roots].sum(axis=0)

    def gradient(self, X: Array, coef: Array) -> Array:
        return np.zeros(X.shape)

    def sources(self, names: Sequence[str]) -> list[str]:
        boxes = self._boxes(range(len(self.starts) - 1))
        return [BoxDictionary().expression(box, names) for box in boxes]

    def stage_changes(self, X: Array, residual: Array, weights: Array) -> Array:
        values, coef, means = self.leaf_values, self.coef.astype(float), self.means[:, None]
        sums = self.leaf_sums(X, residual, weights, values)
        # For each box: its weight, and the sum of the uncentred residual on it before its stage.
        masses, products = np.empty((len(coef), 1)), np.empty(coef.shape)
        for splits, leaves, parents in self._layers[::-1]:
            masses[splits] = sums[leaves, -1:]
            products[splits] = sums[leaves, :-1] - masses[splits] * values[parents]
            sums[parents] += sums[leaves]
        squares = np.cumsum(coef * (coef * masses - 2 * products), axis=0)
        totals = weights @ residual - np.cumsum(coef * masses, axis=0)
        levels = np.cumsum(coef * means, axis=0)
        squares += levels * (2 * totals + levels * weights.sum())
        return np.diff(squares, axis=0, prepend=0)

    def __add__(self, later: BoxTerm) -> BoxTerm:
        parts = [(t.coef, t.means, np.diff(t.starts), *t._trees[1:]) for t in (self, later)]
        return _box_term(*map(np.concatenate, zip(*parts, strict=True)))


def _half(coef: Array) -> Array:
    """Each box adds so little that half precision will do."""
    return coef.clip(-1e4, 1e4).astype(np.float16)


def _box_term(
    coef: Array, means: Array, sizes: Array, links: Array, columns: Array, cuts: Array
) -> BoxTerm:
    distinct, conditions = np.unique(columns + 1j * cuts, return_inverse=True)
    return BoxTerm(
        _half(coef),
        means.astype(np.float16),
        np.append(0, np.cumsum(sizes)).astype(np.int32),
        links.astype(np.uint8),
        conditions.astype(np.min_scalar_type(len(distinct))),
        distinct.real.astype(np.min_scalar_type(columns.max())),
        distinct.imag.copy(),
    )


class Tree(NamedTuple):
    splits: Array
    coef: Array
    means: Array


class BoxGrower(Grower):
    """Grows small trees on the gradient, and takes a short Newton step in the boxes of each."""

    def __init__(self, bins: Bins, max_size: int, start: Start) -> None:
        super().__init__(bins.codes.T, start)
        self.bins, self.earlier, self.trees = bins, start.term, list[Tree]()
        self.max_size = max_size
        self.room = max_size - (len(start.term.coef) if start.term else 0)
        self.n_trees = int(np.clip(len(self.output) // ROWS_A_TREE, MIN_TREES, N_TREES))
        self.rate = RATE * min(max(AMPLE_SIZE / max_size, 1) ** 0.5 * N_TREES / self.n_trees, 4)
        self.min_gain = MIN_GAIN if start.new_share == 1 else MIN_GAIN_IN_STREAM
        self.n_leaves = int(np.clip(LEAVES * np.sqrt(len(self.output)), MIN_LEAVES, MAX_LEAVES))
        self.varied = np.flatnonzero(bins.n_cuts)
        width = len(self.varied)
        share = COLUMN_SHARE * min(MANY_COLUMNS / max(width, 1), 1) ** 0.5
        self.n_columns = min(max(int(np.ceil(share * width)), MIN_COLUMNS), width)

    def step(self, gradient: Array, curvature: Array, importance: Array) -> None:
        rng, gradient, output = self.rng, gradient.copy(), self.output.copy()
        noise = np.exp(
            JITTER * rng.standard_normal((2 * self.n_leaves, self.n_columns), np.float32)
        )
        search = TreeSearch(self.bins, PENALTY, MIN_ROWS, noise)
        weights, factors = curvature.mean(axis=1), np.sqrt(importance)
        share = min(ROW_SHARE, MAX_ROWS / len(self.rows))
        for _ in range(self.n_trees if self.n_columns else 0):
            rows = self.rows[rng.random(len(self.rows), np.float32) < share]
            terms = search_terms(gradient.take(rows, axis=0) * factors, weights.take(rows), rng)
            pulls = terms[:, 1:].ravel()
            min_gain = self.min_gain * (pulls @ pulls) / (terms[:, 0].sum() + 1e-30)
            columns = rng.permutation(self.varied)[: self.n_columns]
            offsets = rng.integers(256, size=self.n_columns)
            splits = search.splits(rows, terms, columns, offsets, min_gain)[: max(self.room, 0)]
            if len(splits):
                shape = len(splits) + 1, len(importance)
                values, masses = np.empty(shape, np.float32), np.zeros(shape)
                arrays = gradient, curvature, output
                _fit_leaves(self.bins.codes, splits, *arrays, self.rate, values, masses)
                coef = values[1:] - values[splits[:, PARENT]]
                self.trees.append(Tree(splits, coef, masses[1:, 0] / (masses[0, 0] + 1e-300)))
                self.room -= len(splits)
        self.output, self.rate = output, min(self.rate * RATE_GROWTH, max(self.rate, MAX_RATE))

    @property
    def size(self) -> int:
        return self.max_size - self.room

    def state(self) -> int:
        return len(self.trees)

    def term(self, state: int) -> Term:
        if not state:
            none = np.empty(0)
            empty = BoxTerm(self.output[:0], *[none] * 6)
            return self.earlier or empty
        splits, coef, means = map(np.concatenate, zip(*self.trees[:state], strict=True))
        sizes = np.array([len(tree.splits) for tree in self.trees[:state]])
        links, columns = 2 * splits[:, PARENT] + splits[:, ABOVE], splits[:, COLUMN]
        term = _box_term(
            coef, means, sizes, links, columns, self.bins.cuts[columns, splits[:, CUT]]
        )
        return self.earlier + term if self.earlier else term
