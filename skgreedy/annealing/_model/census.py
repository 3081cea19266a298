"""What the rows that each prototype wins are like, in a form that can be pooled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import cell_means

_KEPT_CATEGORIES = 16  # For each cell and column. A rarer one will hardly become the commonest.


@record
@dataclass(frozen=True)
class Counts:
    """The weight of each code in each cell, as parallel arrays. An entry may repeat."""

    cells: Array
    codes: Array
    weights: Array

    def moved(self, targets: Array) -> Counts:
        return Counts(targets[self.cells], self.codes, self.weights)

    def summed(self, most: float = np.inf) -> Counts:
        """Add up equal entries, and keep the `most` heaviest of each cell."""
        if not len(self.cells):
            return self
        distinct = np.unique(self.codes)
        keys = self.cells.astype(int) * len(distinct) + distinct.searchsorted(self.codes)
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        rows, weights = order[firsts], np.add.reduceat(self.weights[order], firsts)
        sums = Counts(self.cells[rows].astype(np.int32), self.codes[rows], weights)
        return sums._heaviest(most) if np.bincount(sums.cells).max() > most else sums

    def _heaviest(self, most: float) -> Counts:
        ranks = np.arange(len(self.cells)) - self.cells.searchsorted(self.cells)
        kept = np.lexsort((-self.weights, self.cells))[ranks < most]
        return Counts(self.cells[kept], self.codes[kept], self.weights[kept])

    def after(self, first: Counts | None, n_cells: int, decay: float) -> Counts:
        """Return these behind the counts of `n_cells` earlier cells, whose weights decay."""
        if first is None:
            return replace(self, cells=self.cells + n_cells)
        return Counts(
            np.append(first.cells, self.cells + n_cells),
            np.append(first.codes, self.codes),
            np.append(first.weights * decay, self.weights),
        )

    def commonest(self, n_cells: int) -> Array:
        """Return the heaviest code of each cell, or NaN."""
        codes, heaviest = np.full(n_cells, np.nan), self.summed(1)
        codes[heaviest.cells] = heaviest.codes
        return codes


@record
@dataclass(frozen=True)
class Census:
    """One line for each of some cells. A row by itself is such a cell."""

    weights: Array
    # The columns of X that are described, their means, and the weight of the rows behind those.
    columns: Array
    means: Array
    described: Array
    # By place in `columns`: that weight for a column with gaps, and the counts of categories.
    present: dict[int, Array]
    categories: dict[int, Counts]
    # A classifier's classes, or a regressor's mean outputs followed by their variances.
    classes: Counts | None = None
    outputs: Array | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def pooled(self, targets: Array, n_cells: int) -> Self:
        """Return the census of the larger cells that these go to."""
        means, described = cell_means(self.means, self.described, targets, n_cells)
        present = {}
        for place, own in self.present.items():
            values = np.where(own > 0, self.means[:, place], 0)[:, None]
            means[:, place : place + 1], present[place] = cell_means(values, own, targets, n_cells)
        outputs = self.outputs
        if outputs is not None:
            values, variances = np.hsplit(outputs, 2)
            centres = cell_means(values.copy(), self.weights, targets, n_cells)[0]
            variances = variances + (values - centres[targets]) ** 2
            outputs = np.hstack([centres, cell_means(variances, self.weights, targets, n_cells)[0]])
        return replace(
            self,
            weights=np.bincount(targets, self.weights, n_cells),
            means=means,
            described=described,
            present=present,
            categories={j: c.moved(targets) for j, c in self.categories.items()},
            classes=self.classes and self.classes.moved(targets),
            outputs=outputs,
        )

    def summed(self) -> Self:
        """Return the same census in bounded space."""
        categories = {j: counts.summed(_KEPT_CATEGORIES) for j, counts in self.categories.items()}
        return replace(self, categories=categories, classes=self.classes and self.classes.summed())

    def added(self, rows: Census, winners: Array, decay: float = 1.0) -> Census:
        """Return the census once its weights have decayed, and these rows have joined its cells."""
        size = len(self)
        present = {
            j: np.append(
                decay * self.present.get(j, self.described), rows.present.get(j, rows.described)
            )
            for j in sorted({*self.present, *rows.present})
        }
        both = Census(
            np.append(decay * self.weights, rows.weights),
            self.columns,
            np.vstack([self.means, rows.means]),
            np.append(decay * self.described, rows.described),
            present,
            {j: c.after(self.categories.get(j), size, decay) for j, c in rows.categories.items()},
            rows.classes and rows.classes.after(self.classes, size, decay),
            None if rows.outputs is None else np.vstack([np.asarray(self.outputs), rows.outputs]),
        )
        return both.pooled(np.append(np.arange(size), winners), size).summed()

    def __add__(self, other: Census) -> Census:
        return self.added(other, np.arange(len(self)))

    def relabelled(self, new_labels: Array) -> Self:
        assert self.classes is not None
        return replace(self, classes=replace(self.classes, codes=new_labels[self.classes.codes]))
