"""The tree classifier."""

from collections.abc import Sequence
from typing import Any, ClassVar

from skgreedy._core.parameters import AUTO, NONE, Constraint
from skgreedy._core.typing import Seed
from skgreedy.annealing._kinds import PrototypeClassifier
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._solvers.tree import fit_classifier_tree
from skgreedy.annealing._tree_base import BUDGETS, TREE_SIZE, TreeModel


class TreeODAClassifier(PrototypeClassifier, TreeModel):
    """Classify by a tree of annealed prototypes, whose levels may see finer and finer columns.

    Each node is a prototype, as in :class:`ODAClassifier`, and its cell is the set of samples
    assigned to it. A cell with several classes is split into child prototypes, and cells with more
    errors get more children. To predict, a sample follows the nearest few nodes of each level.
    ``beam_width=1, fine_tune=False, scale=None`` is the algorithm of Mavridis & Baras.

    Parameters
    ----------
    max_prototypes : int, list of int, "auto" or None, default="auto"
        The maximum number of prototypes over all levels, or a list with one number for each level.
        "auto" sets the total from the size of X. None grows the tree until every cell is pure, or a
        level gains little.
    max_depth : int or "auto", default="auto"
        The maximum number of levels. "auto" gives a node about two dozen children.
    resolutions : list, optional
        The columns that each level sees: an int (the first k), a float (that share of them), a
        slice, or a regular expression to search column names for. None shows all to every level.
    beam_width : int or "auto", default="auto"
        How many nodes of each level a sample follows. 1 is a single path, as in a decision tree;
        more is slower and usually more accurate. It may be changed after `fit`.
    cv : int, splitter or list of splits, optional
        The validation split for fine-tuning. Of several, the one with most training samples is
        used. By default it is random, so set this for time series. For grouped samples, just
        pass `groups` to `fit`.
    categorical_features : "from_dtype" or list, default="from_dtype"
        As in :class:`ODAClassifier`.
    warm_start : bool, default=False
        Whether `fit` keeps the tree, and adds prototypes where it errs most. It starts afresh if
        `max_prototypes` leaves no room, or if the distribution of X has changed.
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
        The count over all levels. A node that is not split is repeated on each later level.
    n_levels_ : int
    prototype_levels_, prototype_parents_ : ndarray of shape (n_prototypes,)
        Each node's level, from 0, and its parent, which is -1 on level 0.
    cell_weights_, cell_errors_ : ndarray of shape (n_prototypes,)
        The number of training samples below each node (with weights scaled to a mean of 1),
        and the tree's mean error on them.
    classes_, prototype_labels_, temperature_, history_
        As in :class:`ODAClassifier`. Below the root, `history_` has one entry a level.
    stop_reason_ : str
        "max_depth", or one of those of :class:`ODAClassifier`.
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
        "max_prototypes": AUTO | NONE | TREE_SIZE | BUDGETS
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
        half_life: float | str | None = None,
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
