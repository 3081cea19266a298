"""The upper levels of a streamed tree.

Its leaves learn from the first row on, at the finest resolution. The levels above only lead rows
to them. They are fitted on the remembered rows, and again whenever those have mostly been replaced.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skgreedy._core.holdout import Holdout
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, cell_means
from skgreedy.annealing._model.predictor import route
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.settings import AnnealingSettings, Problem, Solution
from skgreedy.annealing._solvers.tree_nodes import cell_members


def fit_upper_levels(
    solver: Callable[[Problem], Solution],
    rows: Samples,
    sizes: list[int],
    settings: AnnealingSettings,
    seed: int,
) -> list[Codebook]:
    """Return up to one level for each size. There are fewer if no more would gain."""
    columns = settings.shape.columns and settings.shape.columns[: len(sizes)]
    shape = replace(settings.shape, budget=sizes, depth=len(sizes), columns=columns)
    unstaged = replace(settings.schedule, keep_stages=False)
    holdout = Holdout(None, rows.X, rows.y, None, rows.weights > 0, rows.y, seed)
    rows = rows._replace(weights=rows.weights / rows.weights.mean())
    settings = replace(settings, shape=shape, schedule=unstaged)
    return solver(Problem(rows, holdout, settings, seed, []))[0]


def single_children(levels: list[Codebook], rows: Samples, space: Space, width: int) -> Codebook:
    """Return a level in which each cell above has one child: the mean of its main class."""
    (X, y, weights), above = rows, levels[-1]
    members = cell_members(above, X, route(levels, X, width), np.arange(len(X)))
    labels = np.array([np.bincount(y[own], weights[own]).argmax() for own in members])
    members = [own[y[own] == label] for own, label in zip(members, labels, strict=True)]
    chosen, parents = np.concatenate(members), np.arange(len(above), dtype=np.int32)
    cells = parents.repeat([len(own) for own in members])
    means, masses = cell_means(space.embed(X[chosen])[:, :-1], weights[chosen], cells, len(above))
    return replace(Codebook.of(space, means, masses, 1.0, labels), parents=parents)


def hung_under(
    upper: list[Codebook], leaves: Codebook, X: Array, width: int
) -> tuple[list[Codebook], Array]:
    """Give each leaf the cell that most of its rows lie in, and drop the cells that get none.

    Return all levels, and where each leaf came from.
    """
    beam, Z = route(upper, X, min(width, len(upper[-1]) - 1) or 1), leaves.space.embed(X)
    cells = np.zeros(len(X), int) if beam is None else beam[0]
    scores = leaves.score(Z)
    votes = np.zeros((len(leaves), len(upper[-1])))
    np.add.at(votes, (scores.winners(), cells), 1)
    # A leaf that wins no row goes with the one that it comes nearest to winning.
    nearest = (scores.values - scores.values.max(axis=0)).argmax(axis=1)
    votes[np.arange(len(leaves)), cells[nearest]] += 0.5
    parents = votes.argmax(axis=1)
    origins = np.argsort(parents, kind="stable")
    levels = [replace(leaves, parents=parents).take(origins)]
    for level in upper[::-1]:
        used, parents = np.unique(levels[0].parents, return_inverse=True)
        levels[:1] = level.take(used), replace(levels[0], parents=parents.astype(np.int32))
    return levels, origins
