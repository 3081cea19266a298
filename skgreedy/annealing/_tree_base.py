"""What both trees share: their shape, their beam and the attributes of their nodes."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix

from skgreedy._core.limits import check_limit
from skgreedy._core.parameters import AUTO, NONE, Constraint, integer
from skgreedy._core.typing import Array, Data
from skgreedy.annealing._base import AnnealingModel
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._resolutions import level_columns, level_features
from skgreedy.annealing._solvers.shape import MAX_DEPTH, TreeShape

# Each level that a list asks for is fitted, whether or not it gains.
_MAX_LISTED_LEVELS = 256
# The rows bound a tree's size, so any budget will do that NumPy can count.
TREE_SIZE = integer(1, np.iinfo(np.int64).max)
_LIST = Constraint(
    "a list with one entry a level",
    lambda v: isinstance(v, list | tuple | np.ndarray) and len(v) > 0,
)
BUDGETS = Constraint(
    "a list of one integer a level, none below the one before",
    lambda v: _LIST.accepts(v) and all(map(TREE_SIZE.accepts, v)) and list(v) == sorted(v),
)


class TreeModel(AnnealingModel):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "max_depth": AUTO | integer(1),
        "resolutions": NONE | _LIST,
        "beam_width": AUTO | integer(1),
    }
    _can_refit = False
    max_depth: int | str
    resolutions: Sequence[Any] | None
    beam_width: int | str
    # The parameter that holds the budget.
    _size_name: ClassVar[str]

    def _shape(self, width: int) -> TreeShape:
        budget, columns = getattr(self, self._size_name), None
        lists = {"resolutions": self.resolutions, self._size_name: budget}
        depths = {name: len(value) for name, value in lists.items() if _LIST.accepts(value)}
        for name, count in depths.items():
            check_limit(count, _MAX_LISTED_LEVELS, name + " lists {} levels", "Shorten the list.")
        max_depth = MAX_DEPTH if isinstance(self.max_depth, str) else int(self.max_depth)
        if depths and not isinstance(self.max_depth, str):
            depths["max_depth"] = max_depth
        if len(set(depths.values())) > 1:
            found = ", ".join(f"{name} gives {depth}" for name, depth in depths.items())
            raise ValueError(f"The depths of the tree disagree: {found}. Make them equal.")
        if self.resolutions is not None:
            names = getattr(self, "feature_names_in_", None)
            picked = level_columns(self.resolutions, self.n_features_in_, names)
            columns = level_features(picked, self._encoder)
        depth, counts_leaves = next(iter(depths.values()), None), self._size_name == "n_clusters"
        beam_width = None if isinstance(self.beam_width, str) else int(self.beam_width)
        return TreeShape(budget, width, depth, max_depth, columns, beam_width, counts_leaves)

    def _beam_width(self) -> int:
        # Prediction follows this parameter, so it may have changed since it was last checked.
        TreeModel._constraints["beam_width"].check("beam_width", self.beam_width)
        auto = isinstance(self.beam_width, str)
        return self._model.auto_beam_width if auto else int(self.beam_width)

    def _staged_levels(self) -> Iterator[list[Codebook]]:
        return (self._levels[:depth] for depth in range(1, self.n_levels_ + 1))

    @property
    def beam_width_(self) -> int:
        return min(self._beam_width(), len(self._levels[-2]) if self.n_levels_ > 1 else 1)

    @property
    def n_levels_(self) -> int:
        return len(self._levels)

    @property
    def prototype_levels_(self) -> Array:
        return np.repeat(np.arange(self.n_levels_), [len(level) for level in self._levels])

    @property
    def prototype_parents_(self) -> Array:
        firsts = np.cumsum([-1, 1] + [len(level) for level in self._levels])
        return np.concatenate(
            [level.parents + first for level, first in zip(self._levels, firsts, strict=False)]
        )

    def _summed_upwards(self, values: Array) -> Array:
        sums = [values]
        for level in self._levels[:0:-1]:
            sums.append(np.bincount(level.parents, sums[-1]))
        return np.concatenate(sums[::-1])

    @property
    def cell_weights_(self) -> Array:
        return self._summed_upwards(self._levels[-1].masses)

    @property
    def cell_errors_(self) -> Array:
        last = self._levels[-1]
        errors = self._summed_upwards(last.errors) * self._task.error_unit(last)
        return errors / np.maximum(self.cell_weights_, 1e-300)

    def decision_path(self, X: Data) -> csr_matrix:
        """Return, for each sample, the leaf that it is assigned to and that leaf's ancestors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        sparse matrix of shape (n_samples, n_prototypes)
            1 for each node on the path.
        """
        path, parents = [self.apply(X)], self.prototype_parents_
        while len(path) < self.n_levels_:
            path.insert(0, parents[path[0]])
        nodes = np.column_stack(path).ravel()
        starts = np.arange(0, len(nodes) + 1, len(path))
        return csr_matrix((np.ones(len(nodes), int), nodes, starts), (len(path[0]), len(parents)))
