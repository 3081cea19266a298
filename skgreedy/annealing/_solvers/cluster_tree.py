"""Fit a tree of clusters on rows at hand, level by level."""

from dataclasses import replace
from functools import partial

import numpy as np

from skgreedy._core.progress import report
from skgreedy.annealing._model.codebook import Codebook, cell_means
from skgreedy.annealing._solvers.annealer import Log
from skgreedy.annealing._solvers.clustering import fit_mixture
from skgreedy.annealing._solvers.scaling import plain_space
from skgreedy.annealing._solvers.settings import Problem, Solution
from skgreedy.annealing._solvers.tree_growth import GrowingTree

_MAX_AUTO_DEPTH = 4  # Of clusters within clusters.


def fit_cluster_tree(problem: Problem) -> Solution:
    def grow(precision: str) -> tuple[list[Codebook], list[Log]]:
        new_space = partial(plain_space, problem.samples, problem.settings, precision=precision)
        (tree := _ClusterTree(problem, new_space)).grow()
        return tree.levels, tree.logs

    return fit_mixture(grow, problem)


class _ClusterTree(GrowingTree):
    def grow(self) -> None:
        most = min(self.shape.max_depth, _MAX_AUTO_DEPTH)
        for depth, budget in self._unbounded(most) if self.shape.is_auto else self._budgets(1):
            grower = self._grower(depth, self.no_split[0])
            distortions = self.levels[depth - 1].errors if depth else np.ones(1)
            level, logs = grower.cluster(budget, distortions)
            if depth and len(level) == len(grower.cell_rows) and self.shape.columns is None:
                break
            # Nodes saw samples, and the beam lets rows change parents: settle the level as one.
            Z, _, weights, beam = grower.rows
            winners = level.winners(Z, beam)
            means, masses = cell_means(Z, weights, winners, len(level))
            # Clusters that were counted have settled already, as far as is good for them.
            moves = (masses > 0) & (budget is not None)
            points = np.where(moves[:, None], means[:, :-1], level.points)
            distances = level.space.to_own(Z, points, winners)
            level = replace(level, points=points).numbered()
            self._keep(depth, level.tallied(winners, weights, distances), logs)
            report(loss=self.task.mean_error(self.levels[-1]))
            # Around long clusters, a cell holds pieces of others, which would be counted again.
            if (
                budget is None
                and self.shape.depth is None
                and not all(log.is_settled for log in logs)
            ):
                break
