"""`prototype_table`: take a census of the leaves, keep it up in a stream, and lay it out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skgreedy._core.columns.reading import Schema
from skgreedy._core.columns.values import CATEGORY, DATE, DURATION
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array, Table
from skgreedy.annealing._model.census import Census, Counts
from skgreedy.annealing._model.codebook import Codebook, cell_means
from skgreedy.annealing._solvers.merging import pooled_errors

_SPARSE_COLUMNS = 1024  # Of a wide sparse matrix, the most that are described.
_BLOCK_BYTES = 1 << 24  # How much of a sparse matrix is made dense at a time.
# A prototype is the one that had its place before if it lies this near it, as a share of the
# divergence from the next in line.
_SMALL_MOVE = 0.05

Columns = dict[str, Array]


@dataclass(frozen=True)
class Tabulator(ABC):
    """Counts rows in the leaves of a model. A subclass knows one kind of target."""

    levels: list[Codebook]
    schema: Schema
    # If X is a wide sparse matrix: the columns that the model sees as they are.
    kept: Array | None

    def _with_targets(self, rows: Census, y: Array) -> Census:
        return rows

    def _kinds(self, level: Codebook) -> Array:
        """Return what a prototype must share with the one that takes over its rows."""
        return np.zeros(len(level), np.int32)

    @abstractmethod
    def _describe(self, census: Census, level: Codebook, nodes: Array) -> tuple[Columns, Array]:
        """Return a level's columns about the target, and its purities. Leaves lie under `nodes`."""

    def counted(
        self,
        census: Census | None,
        rows: Samples,
        winners: Array,
        decay: float = 1.0,
        described: Array | bool = True,
    ) -> Census:
        """Add rows, as they were read. Those that are not `described` count without their X."""
        columns = self._columns(rows.X) if census is None else census.columns
        blocks, shown = [slice(None)], rows.weights * described
        if sparse.issparse(rows.X):
            blocks = row_blocks(len(winners), 8 * len(columns), _BLOCK_BYTES)
        for block in blocks:
            new = self._of_rows(
                rows.take(block) if len(blocks) > 1 else rows, shown[block], columns
            )
            if census is None:
                census = new.pooled(winners[block], len(self.levels[-1])).summed()
            else:
                census, decay = census.added(new, winners[block], decay), 1.0
        assert census is not None
        return census

    def _columns(self, X: Table) -> Array:
        if self.kept is None:
            return np.arange(X.shape[1])
        uses = np.bincount(sparse.csr_array(X).indices, minlength=X.shape[1]).astype(float)
        uses[self.kept] = np.inf
        return np.sort(np.argsort(-uses, kind="stable")[:_SPARSE_COLUMNS])

    def _of_rows(self, rows: Samples, shown: Array, columns: Array) -> Census:
        table: Table = rows.X[:, columns] if len(columns) < rows.X.shape[1] else rows.X
        X = np.ascontiguousarray(table.toarray() if sparse.issparse(table) else table)
        coded, present, categories = self.schema.kinds[columns] == CATEGORY, {}, {}
        if np.isnan(X.min()):
            for j in np.flatnonzero(np.isnan(X.min(axis=0)) & ~coded).tolist():
                present[j] = shown * ~np.isnan(X[:, j])
        for j in np.flatnonzero(coded).tolist():
            known = np.flatnonzero(shown * ~np.isnan(X[:, j]))
            categories[j] = Counts(known, X[known, j], shown[known])
        census = Census(rows.weights, columns, X, shown, present, categories)
        return self._with_targets(census, rows.y)

    def without_unnamed(self, census: Census) -> Census:
        """Forget the codes of categories that the model has no name for. They may be IDs."""
        named, categories = np.array(list(self.schema.names)), {}
        for j, counts in census.categories.items():
            # Each keeps an entry of its own, lest a rarer one that has a name seem the commonest.
            blanks = -1.0 - np.arange(len(counts.codes))
            codes = np.where(np.isin(counts.codes, named), counts.codes, blanks)
            categories[j] = replace(counts, codes=codes)
        return replace(census, categories=categories)

    def carried_over(self, census: Census, before: list[Codebook]) -> Census:
        """Give each earlier leaf's rows to the one that continues it: itself, or the nearest."""
        old, new = before[-1], self.levels[-1]
        kinds, new_kinds = self._kinds(old), self._kinds(new)
        if not np.array_equal(old.space.columns, new.space.columns):
            return census.pooled((kinds[:, None] == new_kinds).argmax(axis=1), len(new))
        if old.space is not new.space and not all(
            np.array_equal(getattr(old.space, name), getattr(new.space, name))
            for name in ("centre", "unit")
        ):
            old = old.moved_to(new.space)
        # New leaves go behind their siblings, so most keep their rank, and need no search.
        ranks = np.arange(len(old)) - old.starts[old.parents]
        heirs = np.minimum(new.starts.take(old.parents, mode="clip") + ranks, len(new) - 1)
        moves, others = (new.space.between(old.points, new.points[k]) for k in (heirs, heirs - 1))
        if len(
            lost := np.flatnonzero((moves > _SMALL_MOVE * others) | (kinds != new_kinds[heirs]))
        ):
            Z = np.column_stack([old.points[lost], np.ones(len(lost), old.points.dtype)])
            scores = Codebook.of(new.space, new.points, new.masses, 1.0).score(Z)
            heirs[lost] = scores.of_class(new_kinds, kinds[lost]).winners()
        unchanged = np.array_equal(heirs, np.arange(len(new)))
        return census if unchanged else census.pooled(heirs, len(new))

    def table(self, census: Census, names: list[str]) -> Columns:
        """Return one line for each node, level after level."""
        parts: list[Columns] = []
        nodes = np.arange(len(census))
        for level in self.levels[::-1]:
            own = census.pooled(nodes, len(level))
            part, purities = self._describe(own, level, nodes)
            part |= {"weight": own.weights, "purity": np.where(own.weights > 0, purities, np.nan)}
            taken = set(part)
            for j, column in enumerate(own.columns.tolist()):
                name = names[column]
                while name in taken or (name != names[column] and name in names):
                    name += "_"
                part[name] = self._typical(own, j, self.schema.kinds[column])
            parts.insert(0, part)
            nodes = level.parents[nodes]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _typical(self, census: Census, j: int, kind: int) -> Array:
        """Return a column's means or commonest categories, in its own type."""
        if kind == CATEGORY:
            counts = census.categories.get(j)
            codes = counts.commonest(len(census)).tolist() if counts else [np.nan] * len(census)
            return np.array([self.schema.names.get(code) for code in codes], object)
        means = np.where(census.present.get(j, census.described) > 0, census.means[:, j], np.nan)
        if kind in (DATE, DURATION):
            return np.rint(1e6 * means).astype("M8[us]" if kind == DATE else "m8[us]")
        return means


@dataclass(frozen=True)
class ClassTabulator(Tabulator):
    classes: Array

    def _with_targets(self, rows: Census, y: Array) -> Census:
        return replace(rows, classes=Counts(np.arange(len(y)), y, rows.weights))

    def _kinds(self, level: Codebook) -> Array:
        return level.labels

    def _describe(self, census: Census, level: Codebook, nodes: Array) -> tuple[Columns, Array]:
        counts = census.classes
        assert counts is not None
        own = counts.codes == level.labels[counts.cells]
        right = np.bincount(counts.cells, counts.weights * own, len(level))
        return {"class": self.classes[level.labels]}, right / np.maximum(census.weights, 1e-300)


class OutputTabulator(Tabulator):
    def _with_targets(self, rows: Census, y: Array) -> Census:
        return replace(rows, outputs=np.hstack([y, np.zeros_like(y)]))

    def _describe(self, census: Census, level: Codebook, nodes: Array) -> tuple[Columns, Array]:
        whole = census.pooled(np.zeros(len(census), int), 1).outputs
        assert census.outputs is not None and whole is not None
        means, within = np.hsplit(np.where(census.weights[:, None] > 0, census.outputs, np.nan), 2)
        names = [f"target_{k}" for k in range(means.shape[1])] if means.shape[1] > 1 else ["target"]
        purities = _explained(within, np.hsplit(whole, 2)[1]).mean(axis=1)
        return dict(zip(names, means.T, strict=True)), purities


class ClusterTabulator(Tabulator):
    def _describe(self, census: Census, level: Codebook, nodes: Array) -> tuple[Columns, Array]:
        numbers = level.labels if level is self.levels[-1] else np.full(len(level), -1)
        within, overall = self._distortions(nodes, len(level)), self._distortions(0 * nodes, 1)
        return {"cluster": numbers}, _explained(within, overall)

    def _distortions(self, nodes: Array, n_nodes: int) -> Array:
        leaves = self.levels[-1]
        means, masses = cell_means(leaves.points, leaves.masses, nodes, n_nodes)
        return pooled_errors(leaves, means, nodes) / np.maximum(masses, 1e-300)


def _explained(within: Array, overall: Array) -> Array:
    return np.maximum(1 - within / np.maximum(overall, 1e-300), 0)
