"""Grow one level of a tree from rows at hand. Each cell above it is annealed on its own."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skgreedy._core.limits import check_limit
from skgreedy._core.parallel import map_tasks, one_blas_thread
from skgreedy._core.progress import counted, part, report
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.annealer import Log, Schedule, anneal_for_task, draw_for_annealing
from skgreedy.annealing._solvers.clustering import discover_clusters, find_clusters
from skgreedy.annealing._solvers.shape import BRANCHING, MAX_SIBLINGS, apportion
from skgreedy.annealing._tasks.classification import Classification

_TASK = Classification()
_SMALL_CELL = 256  # With no budget, a cell of no more rows anneals until right, so the tree ends.
_BASE_NEED = 0.05  # Tuning can use prototypes where the annealed ones make no mistake.
_IMPURITY_NEED = 0.1  # A mixed cell may need children though the level above gets it right.
_CHILDREN_AN_ERROR = 8  # An error or two can justify only a few prototypes.
_NEGLIGIBLE_ERROR = 0.05  # In rows. A cell with less counts as pure.
_DISTORTION_POWER = 0.8  # Below 1, since each further child of a cell gains less.
# A cluster splits again only on clear evidence, since many cells give chance many tries.
_EVIDENCE_BELOW_ROOT = 2.5
_BAR_SHARE = 0.25  # Of what is left of the progress bar. Tuning or more levels may follow.


@dataclass
class Node:
    """The work of one cell. It has its own seed, so the order of the work does not matter."""

    space: Space
    rows: Embedded
    schedule: Schedule
    seed: tuple[int, ...]
    start: Codebook | None
    budget: int | None
    # For classifiers: the classes that get prototypes here, and whether those will be tuned.
    classes: Array | None = None
    tuned: bool = False


def _mean_of(node: Node, rows: Embedded, label: int) -> tuple[Codebook, Log]:
    mean = np.average(rows.Z[:, :-1], axis=0, weights=rows.weights).astype(rows.Z.dtype)
    return Codebook.of(node.space, mean[None], np.ones(1), 1.0, np.array([label])), Log()


def _classify_node(node: Node) -> tuple[Codebook, Log]:
    assert node.classes is not None
    rng, rows = np.random.default_rng(node.seed), node.rows
    majority = node.classes[0]
    if len(node.classes) > 1 or (node.budget or 1) > 1:
        among = np.flatnonzero(np.isin(rows.targets, node.classes))
        budget = node.budget or (len(among) if len(among) <= _SMALL_CELL else BRANCHING)
        sample = draw_for_annealing(_TASK, rows, among, budget, rng)
        codebook, log = anneal_for_task(
            _TASK,
            node.space,
            sample,
            budget,
            node.schedule,
            rng,
            node.start,
            _BASE_NEED * node.tuned,
        )
        if node.tuned or node.seed[1] == 0 or (node.budget is None and budget < len(among)):
            return codebook, log
        if node.budget is None and log.stop_reason != "no_error":
            # Annealing can stall on a few rows; each distinct one as its own prototype cannot.
            firsts = np.unique(sample.Z, axis=0, return_index=True)[1]
            Z, labels, weights, _ = sample.take(firsts)
            codebook = Codebook.of(node.space, Z[:, :-1], weights, 1.0, labels)
        # Untuned children that gain nothing would raise the training error.
        if rows.weights @ _TASK.errors(codebook, rows)[1] < rows.weights @ (
            rows.targets != majority
        ):
            return codebook, log
    return _mean_of(node, rows.take(rows.targets == majority), majority)


def _cluster_node(node: Node) -> tuple[Codebook, Log]:
    if node.budget == 1:
        return _mean_of(node, node.rows, 0)
    rng, (Z, _, weights, _) = np.random.default_rng(node.seed), node.rows
    start = None if node.start is None else node.start.points
    if node.budget is None:
        needed = _EVIDENCE_BELOW_ROOT if node.seed[1] else 0.0
        cells, log = discover_clusters(node.space, Z, weights, node.schedule, rng, start, needed)
    else:
        cells, log = find_clusters(
            node.space, Z, weights, node.budget, node.schedule, rng, start, False
        )
    return cells.codebook(), log


def cell_members(above: Codebook, X: Array, beam: Array | None, among: Array) -> list[Array]:
    """Return the rows, of those `among`, that each prototype wins: the first of their `beam`.

    One that wins none is lent the row that suits it best, so that it can have a child.
    """
    cells = (above.winners(above.space.embed(X)) if beam is None else beam[0])[among]
    counts = np.bincount(cells, minlength=len(above))
    members = np.split(among[np.argsort(cells, kind="stable")], np.cumsum(counts)[:-1])
    if len(empty := np.flatnonzero(counts == 0)):
        some = among[:: 1 + len(among) // 2048]
        values = above.score(above.space.embed(X[some])).values
        best = (values[empty] - values.max(axis=0)).argmax(axis=1)
        for cell, row in zip(empty, best, strict=True):
            members[cell] = some[row : row + 1]
    return members


def reassign_parents(level: Codebook, winners: Array, cell_rows: list[Array]) -> Codebook:
    """Hang each prototype under the cell that most of its rows lie in.

    When every row meets a whole level, tuning may carry a prototype far from its first parent.
    """
    counts = np.array([np.bincount(winners[rows], minlength=len(level)) for rows in cell_rows])
    parents, n_children = level.parents.copy(), np.diff(level.starts)
    for child in np.argsort(-counts.max(axis=0), kind="stable"):
        old, new = parents[child], counts[:, child].argmax()
        if counts[new, child] > counts[old, child] and n_children[old] > 1:
            parents[child] = new
            n_children[[old, new]] += -1, 1
    return replace(level, parents=parents).take(np.argsort(parents, kind="stable"))


def _join(space: Space, parts: list[Codebook]) -> Codebook:
    def column(name: str) -> Array:
        return np.concatenate([getattr(part, name) for part in parts])

    level = Codebook.of(space, column("points"), column("masses"), 1.0, column("labels"))
    parents = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    return replace(level, parents=parents)


@dataclass
class LevelGrower:
    """Grows the children of all the cells of one level. `start` holds children to build on."""

    space: Space
    rows: Embedded
    cell_rows: list[Array]
    schedule: Schedule
    seed: tuple[int, int]
    n_jobs: int | None
    start: Codebook | None = None

    def _floors(self) -> Array:
        if self.start is None:
            return np.ones(len(self.cell_rows), int)
        return np.diff(self.start.starts)

    def _run(
        self, work: Callable[[Node], Any], extras: list[dict[str, Any]]
    ) -> tuple[Codebook, list[Log]]:
        check_limit(
            max(extra["budget"] or 0 for extra in extras),
            MAX_SIBLINGS,
            "One node of the tree would have {} children",
            "Give the tree more levels, by max_depth or a longer list of sizes, or fewer leaves.",
        )
        unstaged = replace(self.schedule, keep_stages=False)
        nodes = []
        for cell, (rows, extra) in enumerate(zip(self.cell_rows, extras, strict=True)):
            start = None if self.start is None else self.start.take(self.start.parents == cell)
            whole = len(extras) == 1 and len(rows) == len(self.rows.Z)
            own = self.rows._replace(beam=None).take(slice(None) if whole else rows)
            nodes.append(Node(self.space, own, unstaged, (*self.seed, cell), start, **extra))
        report(f"level {self.seed[1]}")
        # Threads change how BLAS rounds, and the model must not depend on n_jobs.
        with part(_BAR_SHARE), one_blas_thread() if len(nodes) > 1 else nullcontext():
            parts, logs = zip(*counted(map_tasks(work, nodes, self.n_jobs), nodes), strict=True)
        return _join(self.space, list(parts)), list(logs)

    def classify(
        self, budget: int | None, tuned: bool, errors: Array | None = None
    ) -> tuple[Codebook, list[Log]]:
        """Share `budget` among the cells by their error, and anneal them. Pure cells stay whole."""
        (_, y, weights, _), n_classes = self.rows, self.rows.targets.max() + 1
        # The weight of each class in each cell.
        table = np.array([np.bincount(y[r], weights[r], n_classes) for r in self.cell_rows])
        impurity = np.sort(table, axis=1)[:, :-1].sum(axis=1)
        # Every class keeps a prototype: in the cell that has most of it.
        rank = table.copy()
        homes, present = table.argmax(axis=0), np.flatnonzero(table.any(axis=0))
        rank[homes[present], present] += table.max()
        rank[np.arange(len(table)), table.argmax(axis=1)] += 2 * table.max()
        counts: Any = [None] * len(table)
        if budget is not None:
            floors = np.maximum(self._floors(), (rank > table).sum(axis=1))
            if floors.sum() > budget:
                floors = self._floors()
            sizes = np.array([len(rows) for rows in self.cell_rows])
            needs = impurity if errors is None else errors + _IMPURITY_NEED * impurity
            wrong = np.maximum(needs, impurity) * sizes / table.sum(axis=1)
            useful = 1 + _CHILDREN_AN_ERROR * wrong + np.sqrt(sizes) * (wrong > _NEGLIGIBLE_ERROR)
            ceilings = np.minimum(sizes // 2, useful).astype(int)
            ceilings = np.maximum(ceilings, (table > 0).sum(axis=1))
            counts = apportion(budget, np.sqrt(needs), floors, ceilings).tolist()
        extras = []
        for cell, (order, count) in enumerate(zip(np.argsort(-rank, axis=1), counts, strict=True)):
            classes = order[: np.count_nonzero(table[cell])][:count]
            if self.start is not None and count is not None:
                # Classes that are new to the cell get only the room that its old children leave.
                old = self.start.labels[self.start.parents == cell]
                new = ~np.isin(classes, old)
                fits = ~new | (np.cumsum(new) <= count - len(old))
                classes = classes[fits] if fits.any() else classes[:1]
            extras.append({"budget": count, "classes": classes, "tuned": tuned})
        return self._run(_classify_node, extras)

    def cluster(self, budget: int | None, distortions: Array) -> tuple[Codebook, list[Log]]:
        """Share `budget` among the cells by their distortion. With None, each finds its own K."""
        counts: Any = [None] * len(self.cell_rows)
        if budget is not None:
            needs, floors = (
                distortions**_DISTORTION_POWER + 1e-9 * distortions.max() + 1e-300,
                self._floors(),
            )
            ceilings = np.array([len(rows) for rows in self.cell_rows])
            counts = apportion(budget, needs, floors, ceilings).tolist()
        return self._run(_cluster_node, [{"budget": count} for count in counts])
