"""The shape of a tree: how many levels, and how many prototypes on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from skgreedy._core.typing import Array

BRANCHING = 24  # Children a node, where the budget leaves the depth open.
_DEPTH_BIAS = 0.2  # In a close call, one more level costs less than wide nodes do.
_LEAVES_A_CELL = 10  # With no more in a deep tree, a beam can be both wide and cheap.
MAX_DEPTH = 64  # Only a tree that gains next to nothing a level gets this far.
# Of a flat model, or below one node of a tree. Merging compares all their pairs, in memory.
MAX_SIBLINGS = 10_000
_TYPICAL_STREAM, _TYPICAL_CLASSES = 30_000, 10  # What sizes a tree before its rows are known.
# For "auto": a prototype needs rows to learn from, and the time to fit grows with their number.
_ROWS_A_PROTOTYPE, _SMALL_BUDGET, _BUDGET_A_ROOT_ROW, _MAX_AUTO_BUDGET = 10, 32, 6, 2000
# Wide prototypes cost more, so their numbers are bounded, down to a floor. A beam saves on that.
_MAX_NUMBERS, _WIDE_BUDGET, _WIDE_BUDGET_A_CLASS, _TREE_SAVING = 400_000, 200, 10, 4
# The "auto" beam meets about so many numbers, within bounds on the leaves met and on its width.
_BEAM_NUMBERS, _BEAM_LEAVES, _BEAM_WIDTHS, _CLUSTER_BEAM = 120_000, (100, 300), (4, 12), 3
# What scoring a leaf costs beyond its columns: in a matrix product, and when picked out by a beam.
_PRODUCT_OVERHEAD, _BEAM_OVERHEAD = 40, 120
EVERY_CELL = 1 << 30
_LISTS = (list, tuple, np.ndarray)


def natural_depth(n_leaves: float, least: int) -> int:
    """Return the depth at which a tree whose root has `least` children or more branches well."""
    return 1 + max(
        0, round(np.log(max(n_leaves / max(least, BRANCHING), 1)) / np.log(BRANCHING) + _DEPTH_BIAS)
    )


@lru_cache(256)
def level_sizes(n_leaves: int, depth: int, least: int) -> list[int]:
    """Return sizes that grow by one factor, from `least` or more to `n_leaves`."""
    root = min(n_leaves, max(least, n_leaves ** (1 / depth)))
    sizes = [round(size) for size in np.geomspace(n_leaves, root, depth)[::-1]]
    if depth > 2 and n_leaves > _LEAVES_A_CELL * sizes[-2]:
        return [*level_sizes(n_leaves // _LEAVES_A_CELL, depth - 1, least), n_leaves]
    return sizes


@lru_cache(256)
def share_total(total: int, depth: int, least: int) -> list[int]:
    """Return the largest such sizes that add up to `total` at most."""
    depth = max(1, min(depth, total // least))
    if depth == 1:
        return [total]
    low, high = least, total
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (
            (middle, high) if sum(level_sizes(middle, depth, least)) <= total else (low, middle - 1)
        )
    return level_sizes(low, depth, least)


def apportion(total: int, needs: Array, floors: Array, ceilings: Array) -> Array:
    """Share `total` in proportion to `needs`, as far as each floor and ceiling allows."""
    counts = floors.astype(int)
    while (spare := total - counts.sum()) > 0:
        open_needs = np.where(counts < ceilings, needs, 0)
        if not open_needs.any():
            break
        quotas = spare * open_needs / open_needs.sum()
        grants = np.floor(quotas).astype(int)
        if not grants.any():
            ranked = np.argsort(-open_needs / np.maximum(counts, 1), kind="stable")
            grants[ranked[: min(spare, np.count_nonzero(open_needs))]] = 1
        counts = np.minimum(counts + grants, np.maximum(ceilings, counts))
    return counts


@dataclass(frozen=True)
class TreeShape:
    """The size parameters of an estimator, resolved. A flat model is a tree of depth 1."""

    # "auto", a total, one budget a level, or None for no bound.
    budget: Any
    width: int
    depth: int | None = 1
    # The most levels, when `depth` is open.
    max_depth: int = MAX_DEPTH
    columns: list[Array] | None = None
    # The user's choice, or None for `auto_beam_width`.
    chosen_beam_width: int | None = 1
    # Whether the budget counts leaves alone, as for clusters.
    counts_leaves: bool = False

    @property
    def by_level(self) -> bool:
        return isinstance(self.budget, _LISTS)

    @property
    def is_auto(self) -> bool:
        return isinstance(self.budget, str)

    @property
    def beam_width(self) -> int:
        return self.chosen_beam_width or self.auto_beam_width

    def columns_at(self, depth: int) -> Array | None:
        return None if self.columns is None else self.columns[depth]

    def overfull_level(self, levels: Sequence[Any]) -> int | None:
        """Return the first frozen level that is larger than its budget now allows, if any."""
        for depth, level in enumerate(levels[:-1][: len(self.budget)] if self.by_level else []):
            n_classes = 1 if self.counts_leaves else np.count_nonzero(np.bincount(level.labels))
            if len(level) > max(self.budget[depth], n_classes):
                return depth
        return None

    @property
    def plain_budget(self) -> Any:
        return [int(size) for size in self.budget] if self.by_level else self.budget

    def most_leaves(self, levels: Sequence[Any]) -> Any:
        """Return what the frozen levels leave of the budget for the last one."""
        if self.budget is None or self.is_auto:
            return np.inf
        if self.by_level:
            return self.budget[min(len(levels), len(self.budget)) - 1]
        return self.budget - (0 if self.counts_leaves else sum(map(len, levels[:-1])))

    def needs_new_levels(self, earlier_budget: Any, levels: Sequence[Any]) -> bool:
        """Return whether the budget has changed in a way that the frozen levels cannot follow."""
        if len(levels) < 2 or earlier_budget == self.plain_budget:
            return False
        if self.by_level and isinstance(earlier_budget, list):
            pairs = zip(self.budget, earlier_budget[: len(levels) - 1], strict=False)
            if any(now > before for now, before in pairs):
                return True
        return earlier_budget is not None and self.most_leaves(levels) < len(levels[-2])

    def check_fits(self, levels: Sequence[Any]) -> None:
        """Refuse to build on levels that these parameters could not have made."""
        if len(levels) > (self.depth or self.max_depth):
            raise ValueError(f"The tree already has {len(levels)} levels. Fit it afresh for fewer.")
        if (full := self.overfull_level(levels)) is not None:
            raise ValueError(f"Level {full} already has more prototypes. Fit it afresh for fewer.")
        self.check_columns(levels)

    def check_columns(self, levels: Sequence[Any]) -> None:
        if self.columns is not None and len(levels) > len(self.columns):
            raise ValueError(f"The tree already has {len(levels)} levels. Fit it afresh for fewer.")
        for depth, level in enumerate(levels):
            columns = np.arange(self.width) if self.columns is None else self.columns[depth]
            if not np.array_equal(level.space.columns, columns):
                raise ValueError(f"resolutions has changed at level {depth}. Fit the tree afresh.")

    def _auto_budget(self, n_rows: float, n_classes: int) -> int:
        """Return the most prototypes for "auto": a tenth of the rows, less if long or wide."""
        by_rows = max(n_rows / _ROWS_A_PROTOTYPE, min(n_rows / 2, _SMALL_BUDGET))
        by_rows = min(by_rows, _BUDGET_A_ROOT_ROW * np.sqrt(n_rows), _MAX_AUTO_BUDGET)
        width = self.width if self.depth == 1 else self.width // _TREE_SAVING
        by_width = max(_MAX_NUMBERS / max(width, 1), _WIDE_BUDGET_A_CLASS * n_classes, _WIDE_BUDGET)
        return int(max(n_classes, min(by_rows, by_width)))

    def sizes(self, n_rows: float, n_classes: int) -> list[int]:
        """Return the budget of each level."""
        if self.by_level:
            return self.plain_budget
        total = self.budget
        if total is None or self.is_auto:
            total = self._auto_budget(n_rows, n_classes)
        depth = self.depth or min(self.max_depth, natural_depth(total, n_classes))
        if self.counts_leaves:
            return level_sizes(total, depth, 2)
        if self.depth and total < 2 * depth * n_classes and self.is_auto:
            # Many levels, few rows: the finest resolution gets what a flat model would.
            return [*[n_classes] * (depth - 1), total]
        # Each level needs a prototype for each class, and none that was asked for may be dropped.
        return share_total(max(total, (self.depth or 1) * n_classes), depth, n_classes)

    @cached_property
    def auto_beam_width(self) -> int:
        """Return the beam to grow with. It meets a like number of leaves in any tree."""
        if self.depth == 1:
            return EVERY_CELL
        if self.counts_leaves:
            return _CLUSTER_BEAM
        sizes = [1, *self.sizes(_TYPICAL_STREAM, _TYPICAL_CLASSES)]
        n_leaves = np.clip(_BEAM_NUMBERS / self.width, *_BEAM_LEAVES)
        # With few columns, one product with all the leaves costs less than picking some out.
        all_leaves = sizes[-1] * (self.width + _PRODUCT_OVERHEAD)
        if all_leaves < 2 * n_leaves * (self.width + _BEAM_OVERHEAD):
            return EVERY_CELL
        return int(np.clip(round(n_leaves * sizes[-2] / sizes[-1]), *_BEAM_WIDTHS))

    def stream_depth(self, n_classes: int) -> int:
        if self.counts_leaves and self.is_auto:
            # Only a flat stream can count its clusters again as it goes.
            return 1
        return self.depth or len(self.sizes(_TYPICAL_STREAM, n_classes))

    def upper_sizes(self, depth: int, n_classes: int) -> list[int]:
        """Return the budgets of a stream's levels above the last."""
        sizes = self.sizes(_TYPICAL_STREAM, n_classes)
        return [sizes[min(level, len(sizes) - 1)] for level in range(depth - 1)]

    def stream_budget(self, n_rows: float, n_classes: int) -> int:
        """Return how many leaves a stream of so many rows may have."""
        if self.budget is None or self.is_auto:
            return self._auto_budget(n_rows, n_classes)
        return self.sizes(_TYPICAL_STREAM, n_classes)[-1]
