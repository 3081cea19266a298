"""The shape of a tree: how many levels, with which columns and how many prototypes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from skgreedy._core.typing import Array

# Children a node, where the budget leaves the depth open.
BRANCHING = 24
# The length of stream for which the upper levels of a tree are sized.
_TYPICAL_STREAM = 30_000
_EVERY_CELL = 1 << 30
_LISTS = (list, tuple, np.ndarray)


def auto_budget(n_rows: float, width: int, n_classes: int) -> int:
    """Return the most prototypes for "auto": a tenth of the rows, less for long or wide data."""
    by_rows = min(max(n_rows / 10, min(n_rows / 2, 32)), 6 * np.sqrt(n_rows))
    return int(
        max(n_classes, min(by_rows, 2000, max(400_000 / max(width, 1), 10 * n_classes, 200)))
    )


def _columns(resolution: Any, n_columns: int, names: Array | None) -> Array:
    everything = np.arange(n_columns)
    if isinstance(resolution, str):
        if names is None:
            raise ValueError(
                f"resolutions has the pattern {resolution!r}, but X has no column names. Pass a "
                "DataFrame, as from set_output(transform='pandas'), or use counts or slices."
            )
        try:
            pattern = re.compile(resolution)
        except re.error as error:
            raise ValueError(f"resolutions has a bad pattern, {resolution!r}: {error}.") from error
        return everything[[pattern.search(name) is not None for name in names]]
    if isinstance(resolution, slice):
        ends = [end for end in (resolution.start, resolution.stop) if end is not None]
        fits = all(abs(end) <= n_columns for end in ends)
        return np.sort(everything[resolution]) if fits else everything[:0]
    if isinstance(resolution, Integral) and not isinstance(resolution, bool):
        return everything[: int(resolution) if 0 < int(resolution) <= n_columns else 0]
    if isinstance(resolution, Real) and 0 < float(resolution) <= 1:
        return everything[: max(1, round(float(resolution) * n_columns))]
    raise ValueError(
        f"resolutions has the entry {resolution!r}; each must be a count of columns, a share of "
        "them in (0, 1], a slice or a regular expression."
    )


def level_columns(resolutions: Sequence[Any], n_columns: int, names: Array | None) -> list[Array]:
    """Return the columns of X that each level sees."""
    columns = [_columns(resolution, n_columns, names) for resolution in resolutions]
    for resolution, found in zip(resolutions, columns, strict=True):
        if not len(found):
            raise ValueError(
                f"The entry {resolution!r} of resolutions does not fit X, which has {n_columns} "
                "columns. Each entry must pick at least one column, and none past the last."
            )
    return columns


def fixed_depth(max_depth: int | str, **per_level: Any) -> int | None:
    """Return the depth that the lists among `per_level` agree on, or None if there are none."""
    depths = {name: len(value) for name, value in per_level.items() if isinstance(value, _LISTS)}
    if depths and not isinstance(max_depth, str):
        depths["max_depth"] = max_depth
    if len(set(depths.values())) > 1:
        found = ", ".join(f"{name} gives {depth}" for name, depth in depths.items())
        raise ValueError(f"The depths of the tree disagree: {found}. Make them equal.")
    return next(iter(depths.values()), None)


def natural_depth(n_leaves: float, least: int) -> int:
    """Return the depth at which a tree whose root has `least` children or more branches well."""
    return 1 + max(
        0, round(np.log(max(n_leaves / max(least, BRANCHING), 1)) / np.log(BRANCHING) + 0.2)
    )


@lru_cache(256)
def level_sizes(n_leaves: int, depth: int, least: int) -> list[int]:
    """Return sizes that grow by one factor, from `least` or more to `n_leaves`."""
    root = min(n_leaves, max(least, n_leaves ** (1 / depth)))
    sizes = [round(size) for size in np.geomspace(n_leaves, root, depth)[::-1]]
    if depth > 2 and n_leaves > 10 * sizes[-2]:
        # With ten leaves a cell at most, a beam can be both wide and cheap.
        return [*level_sizes(n_leaves // 10, depth - 1, least), n_leaves]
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
class Layout:
    """The size parameters of an estimator, resolved. A flat model is a tree of depth 1."""

    # "auto", a total, one budget a level, or None for no bound.
    budget: Any
    width: int
    depth: int | None = 1
    # The most levels, when `depth` is open.
    max_depth: int = 64
    columns: list[Array] | None = None
    beam_width: int = 1
    # Whether the budget counts leaves alone, as for clusters.
    counts_leaves: bool = False

    @property
    def by_level(self) -> bool:
        return isinstance(self.budget, _LISTS)

    def columns_at(self, depth: int) -> Array | None:
        return None if self.columns is None else self.columns[depth]

    def check_fits(self, levels: Sequence[Any]) -> None:
        """Refuse to build on levels that these parameters could not have made."""
        if len(levels) > (self.depth or self.max_depth):
            raise ValueError(f"The tree already has {len(levels)} levels. Fit it afresh for fewer.")
        for depth, level in enumerate(levels):
            columns = np.arange(self.width) if self.columns is None else self.columns[depth]
            if not np.array_equal(level.space.columns, columns):
                raise ValueError(f"resolutions has changed at level {depth}. Fit the tree afresh.")

    def sizes(self, n_rows: float, n_classes: int) -> list[int]:
        """Return the budget of each level."""
        if self.by_level:
            return [int(size) for size in self.budget]
        total = self.budget
        if total is None or isinstance(total, str):
            total = auto_budget(
                n_rows, self.width if self.depth == 1 else self.width // 4, n_classes
            )
        depth = self.depth or min(self.max_depth, natural_depth(total, n_classes))
        if self.counts_leaves:
            return level_sizes(total, depth, 2)
        if self.depth and total < 2 * depth * n_classes and isinstance(self.budget, str):
            # Many levels, few rows: the finest resolution gets what a flat model would.
            return [*[n_classes] * (depth - 1), total]
        # Each level needs a prototype for each class, and none that was asked for may be dropped.
        return share_total(max(total, (self.depth or 1) * n_classes), depth, n_classes)

    def auto_beam(self) -> int:
        """Return a beam that meets a like number of leaves, however many there are."""
        if self.counts_leaves:
            return 3
        sizes = [1, *self.sizes(_TYPICAL_STREAM, 10)]
        n_leaves = np.clip(120_000 / self.width, 100, 300)
        # With few columns, one product with all the leaves costs less than picking some out.
        if sizes[-1] * (self.width + 40) < 2 * n_leaves * (self.width + 120):
            return _EVERY_CELL
        return int(np.clip(round(n_leaves * sizes[-2] / sizes[-1]), 4, 12))

    def stream_depth(self, n_classes: int) -> int:
        if self.counts_leaves and isinstance(self.budget, str):
            # Choosing K takes the fine cells that only a flat stream keeps.
            return 1
        return self.depth or len(self.sizes(_TYPICAL_STREAM, n_classes))

    def stream_budget(self, depth: int, n_rows: int, n_classes: int) -> int:
        """Return a level's budget so far. Upper levels freeze early, so theirs cannot wait."""
        sizes = self.sizes(_TYPICAL_STREAM, n_classes)
        if depth < len(sizes) - 1 or not (self.budget is None or isinstance(self.budget, str)):
            return sizes[min(depth, len(sizes) - 1)]
        return auto_budget(n_rows, self.width if self.depth == 1 else self.width // 4, n_classes)
