"""The tree classifier and the tree-structured vector quantiser."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix

from skgreedy._core.parameters import AUTO, NONE, Constraint, integer
from skgreedy._core.typing import Array, Data, Seed
from skgreedy.annealing._base import AnnealingModel
from skgreedy.annealing._kinds import PrototypeClassifier, PrototypeClusterer
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._resolutions import level_columns, level_features
from skgreedy.annealing._solvers.shape import MAX_DEPTH, TreeShape
from skgreedy.annealing._solvers.tree import fit_classifier_tree, fit_cluster_tree

_LIST = Constraint(
    "a list with one entry a level",
    lambda v: isinstance(v, list | tuple | np.ndarray) and len(v) > 0,
)
_BUDGETS = Constraint(
    "a list of one integer a level, none below the one before",
    lambda v: _LIST.accepts(v) and all(map(integer(1).accepts, v)) and list(v) == sorted(v),
)


class _Tree(AnnealingModel):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "max_depth": AUTO | integer(1),
        "resolutions": NONE | _LIST,
        "beam_width": AUTO | integer(1),
    }
    max_depth: int | str
    resolutions: Sequence[Any] | None
    beam_width: int | str
    # The parameter that holds the budget.
    _size_name: ClassVar[str]

    def _shape(self, width: int) -> TreeShape:
        budget, columns = getattr(self, self._size_name), None
        lists = {"resolutions": self.resolutions, self._size_name: budget}
        depths = {name: len(value) for name, value in lists.items() if _LIST.accepts(value)}
        max_depth = MAX_DEPTH if isinstance(self.max_depth, str) else int(self.max_depth)
        if depths and not isinstance(self.max_depth, str):
            depths["max_depth"] = max_depth
        if len(set(depths.values())) > 1:
            found = ", ".join(f"{name} gives {depth}" for name, depth in depths.items())
            raise ValueError(f"The depths of the tree disagree: {found}. Make them equal.")
        if self.resolutions is not None:
            names = getattr(self, "feature_names_in_", None)
            picked = level_columns(self.resolutions, self.n_features_in_, names)
            columns = level_features(picked, self._encoder_)
        depth, counts_leaves = next(iter(depths.values()), None), self._size_name == "n_clusters"
        beam_width = None if isinstance(self.beam_width, str) else int(self.beam_width)
        return TreeShape(budget, width, depth, max_depth, columns, beam_width, counts_leaves)

    def _beam_width(self) -> int:
        # Prediction follows this parameter, so it may have changed since it was last checked.
        _Tree._constraints["beam_width"].check("beam_width", self.beam_width)
        auto = isinstance(self.beam_width, str)
        return self._model.auto_beam_width if auto else int(self.beam_width)

    def _staged_levels(self) -> Iterator[list[Codebook]]:
        return (self._levels[:depth] for depth in range(1, self.n_levels_ + 1))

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
        """Return, for each row, the leaf that wins it and that leaf's ancestors.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        sparse matrix of shape (n_rows, n_prototypes)
            1 for each node on the path.
        """
        path, parents = [self.apply(X)], self.prototype_parents_
        while len(path) < self.n_levels_:
            path.insert(0, parents[path[0]])
        nodes = np.column_stack(path).ravel()
        starts = np.arange(0, len(nodes) + 1, len(path))
        return csr_matrix((np.ones(len(nodes), int), nodes, starts), (len(path[0]), len(parents)))


class TreeODAClassifier(PrototypeClassifier, _Tree):
    """Classify by a tree of annealed prototypes, whose levels may see finer and finer columns.

    Each impure cell of one level is annealed on its own rows to make the next level, and the
    budget goes where the error is. A row descends through the best few cells of each level.
    ``beam_width=1, fine_tune=False, scale=None`` is the algorithm of Mavridis & Baras.

    Parameters
    ----------
    max_prototypes : int, list of int, "auto" or None, default="auto"
        The total over all levels, or one budget a level. "auto" sets the total from the size of
        X. None grows the tree until every cell is pure, or a level gains little.
    max_depth : int or "auto", default="auto"
        The most levels. "auto" gives a node about two dozen children.
    resolutions : list, optional
        The columns that each level sees: an int (the first k), a float (that share of them), a
        slice, or a regular expression to search column names for. None shows all to every level.
    beam_width : int or "auto", default="auto"
        How many cells of each level a row descends into. 1 is the paper's single path. It may
        be changed after `fit`.
    cv : int, splitter or list of splits, optional
        Which rows to hold out while fine-tuning; the one that trains on most is used. By
        default a random part is, so set this for time-ordered rows. Groups need only `groups`.
    categorical_features : "from_dtype" or list, default="from_dtype"
        As in :class:`ODAClassifier`.
    warm_start : bool, default=False
        Have `fit` spend a larger budget on the worst cells of the present tree. With no
        more to spend, or on rows that have moved, it starts afresh.
    n_jobs : int, optional
        Threads for growing sibling nodes and for predicting. The model does not depend on it.
    scale, fine_tune, class_weight, random_state, verbose
        As in :class:`ODAClassifier`.
    divergence, cooling, min_temperature, half_life
        As in :class:`ODAClassifier`.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The nodes, level after level. Columns that a level does not see are NaN.
    n_prototypes_ : int
        The count over all levels. A cell that has stopped has one child, so it counts at each.
    n_levels_ : int
    prototype_levels_, prototype_parents_ : ndarray of shape (n_prototypes,)
        Each node's level, from 0, and its parent, which is -1 on level 0.
    cell_weights_, cell_errors_ : ndarray of shape (n_prototypes,)
        The training rows that end below each node, counted in units of the mean sample weight,
        and the tree's mean error on them.
    classes_, prototype_labels_, temperature_, history_
        As in :class:`ODAClassifier`. Below the root, `history_` has one entry a level.
    stop_reason_ : str
        "max_prototypes", "max_depth", "no_error", "no_gain" or "end_of_data".
    encoded_features_, categories_, feature_importances_
        See :doc:`/tables`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import TreeODAClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> tree = TreeODAClassifier([10, 60], resolutions=[0.5, 1.0], random_state=0)
    >>> coarse, fine = tree.fit(X[::2], y[::2]).staged_predict(X[1::2])
    >>> bool((coarse == y[1::2]).mean() < 0.9 < (fine == y[1::2]).mean())
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "max_prototypes": AUTO | NONE | integer(1) | _BUDGETS
    }
    _size_name = "max_prototypes"
    _solver = fit_classifier_tree

    def __init__(
        self,
        max_prototypes: int | Sequence[int] | str | None = "auto",
        *,
        max_depth: int | str = "auto",
        resolutions: Sequence[Any] | None = None,
        beam_width: int | str = "auto",
        scale: str | None = "auto",
        fine_tune: bool = True,
        class_weight: Any = None,
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | None = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.max_prototypes = max_prototypes
        self.max_depth = max_depth
        self.resolutions = resolutions
        self.beam_width = beam_width
        self.scale = scale
        self.fine_tune = fine_tune
        self.class_weight = class_weight
        self.divergence = divergence
        self.cooling = cooling
        self.min_temperature = min_temperature
        self.half_life = half_life
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class TreeODAClusterer(PrototypeClusterer, _Tree):
    """A tree-structured vector quantiser: many clusters, found and searched quickly.

    The leaves are the clusters. Each cell of one level is annealed on its own rows to make the
    next level, and the budget goes where the distortion is.

    Parameters
    ----------
    n_clusters : int, list of int or "auto", default="auto"
        The number of leaves, or the size of each level. With "auto", each cell chooses its own
        number of children as :class:`ODAClusterer` does, until none splits.
    max_depth, resolutions, beam_width, categorical_features, warm_start, n_jobs
        As in :class:`TreeODAClassifier`.
    divergence, cooling, min_temperature, half_life, random_state, verbose
        As in :class:`ODAClassifier`.

    Attributes
    ----------
    prototypes_, n_prototypes_, n_levels_, prototype_levels_, prototype_parents_
        As in :class:`TreeODAClassifier`.
    cell_weights_, cell_errors_
        As in :class:`TreeODAClassifier`, with the distortion in place of the error.
    cluster_centers_, n_clusters_, labels_, inertia_, temperature_, history_, stop_reason_
        As in :class:`ODAClusterer`, for the leaves and on the columns of the last level.
    encoded_features_, categories_
        See :doc:`/tables`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import TreeODAClusterer
    >>> tree = TreeODAClusterer(100, random_state=0).fit(load_digits().data)
    >>> tree.n_clusters_, tree.n_levels_
    (100, 2)
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"n_clusters": AUTO | integer(1) | _BUDGETS}
    _size_name = "n_clusters"
    _solver = fit_cluster_tree

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        max_depth: int | str = "auto",
        resolutions: Sequence[Any] | None = None,
        beam_width: int | str = "auto",
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_depth = max_depth
        self.resolutions = resolutions
        self.beam_width = beam_width
        self.divergence = divergence
        self.cooling = cooling
        self.min_temperature = min_temperature
        self.half_life = half_life
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
