"""The three greedy regressors."""

from typing import Any

from skgreedy._core.typing import Seed
from skgreedy.greedy._base import DISTANT, NEAR, GreedyRegressor
from skgreedy.greedy.dictionaries import resolve
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.rules._base import Settings
from skgreedy.greedy.rules._orthogonal import OrthogonalRule
from skgreedy.greedy.rules._penalised import PenalisedRule
from skgreedy.greedy.rules._pure import PureRule, RelaxedRule
from skgreedy.greedy.rules._refined import RefinedRule


class OrthogonalGreedyRegressor(GreedyRegressor):
    """A shallow network that grows by the orthogonal greedy algorithm.

    Each step finds the atoms that best match the residual, and then fits the coefficients of
    all atoms again. ``refine=False, alpha=0`` is the algorithm of Siegel & Xu.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The most atoms. "auto" chooses on held-out rows, up to 256 (512 for the paper's
        algorithm), and then refits on all rows.
    dictionary : str or Dictionary, default="relu"
        "relu", "heaviside", "sigmoid", "stump", "features" (the columns of X), or a
        `Dictionary`.
    refine : bool, default=True
        Whether to move all atoms together as the model grows. Only ReLU^k and sigmoid atoms
        can move.
    alpha : float or "auto", default="auto"
        The weight of the variation norm, against half the mean squared error of y in units of
        its standard deviation. "auto" chooses on held-out rows, and with refinement also
        learns how much each column counts.
    fit_intercept : bool, default=True
    tol : float, default=None
        Stop at this training RMS error, relative to the standard deviation of y.
    cv : int, splitter or list of (train, test) indices, default=None
        The held-out rows for "auto". An int takes that many shuffled folds, and None fewer the
        more rows there are. Both keep each of `groups` whole. `partial_fit` does not use it.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Numeric columns that hold codes for categories: positions, names or a mask. Text and
        categorical dtypes always count as categories. See :doc:`/tables`.
    warm_start : bool, default=False
        Whether `fit` adds to the atoms that the model has. On other rows it does so only if
        that is as good as starting afresh.
    n_jobs : int, default=None
        How many folds to grow at once.
    random_state : int or RandomState, default=None
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_atoms_ : int
    atoms_ : ndarray of shape (n_atoms_, n_parameters)
        For ridges and half-spaces, rows (w, b) over `encoded_features_`. For stumps,
        (column, threshold, side); for features, (column, 1 / spread).
    atom_coef_ : ndarray of shape (n_atoms_,) or (n_atoms_, n_outputs)
    intercept_ : float or ndarray of shape (n_outputs,)
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        With ``dictionary="features"`` only.
    variation_norm_ : float or ndarray of shape (n_outputs,)
        The sum of the absolute coefficients, which bounds the model's variation norm.
    residual_norms_ : ndarray of shape (n_atoms_,)
        The training RMS error of each stage of `staged_predict`.
    clip_limits_ : ndarray of shape (2, n_features)
        X is clipped to these before it meets the atoms. They are infinite, except where training
        met an outlier.
    alpha_ : float
        The penalty that was used.
    stop_reason_ : str
        "n_atoms", "tol", "validation" (more atoms did not help on held-out rows), "max_atoms"
        (the limit of "auto"), "rank" (no atom adds anything), "exact_fit", "penalty" (it
        removed atoms), or "rows" (a stream's rows so far support no more).
    encoded_features_, categories_, feature_importances_
        See :doc:`/tables`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgreedy import OrthogonalGreedyRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = OrthogonalGreedyRegressor(random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.99
    True
    """

    def __init__(
        self,
        n_atoms: int | str = "auto",
        *,
        dictionary: str | Dictionary = "relu",
        refine: bool = True,
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        tol: float | None = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_atoms = n_atoms
        self.dictionary = dictionary
        self.refine = refine
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _refines(self) -> bool:
        return self.refine and resolve(self.dictionary)._movable

    @property
    def _outlier_reach(self) -> float:
        return NEAR if self._refines and self.alpha == "auto" else DISTANT

    def _settings(self) -> Settings:
        rule = RefinedRule if self._refines else PenalisedRule if self.alpha else OrthogonalRule
        if self.alpha == "auto":
            return self._settings_for(rule, tunes_alpha=True)
        return self._settings_for(rule, alpha=float(self.alpha))

    @property
    def alpha_(self) -> float:
        self._model  # noqa: B018
        return self._training_.solver.alpha


class RelaxedGreedyRegressor(GreedyRegressor):
    """A shallow network that grows by the relaxed greedy algorithm.

    Each step chooses an atom g and numbers a and b together, and replaces the model f by
    ``a * f + b * g``.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The number of steps. "auto" chooses it on held-out rows, up to 1,024.
    dictionary : str or Dictionary, default="relu"
        "relu", "heaviside", "sigmoid", "stump", "features", or a `Dictionary`.
    fit_intercept, tol, cv, categorical_features, warm_start, n_jobs, random_state, verbose
        As in `OrthogonalGreedyRegressor`, whose fitted attributes this class has too, except
        for `alpha_`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgreedy import RelaxedGreedyRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = RelaxedGreedyRegressor(100, random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.8
    True
    """

    def __init__(
        self,
        n_atoms: int | str = "auto",
        *,
        dictionary: str | Dictionary = "relu",
        fit_intercept: bool = True,
        tol: float | None = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_atoms = n_atoms
        self.dictionary = dictionary
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _settings(self) -> Settings:
        return self._settings_for(RelaxedRule)


class PureGreedyRegressor(GreedyRegressor):
    """A shallow network that grows by the pure greedy algorithm, or matching pursuit.

    Each step adds the residual's projection on one atom, and leaves the earlier atoms alone.
    With shrinkage, this is boosting.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The number of steps. "auto" chooses it on held-out rows, up to 1,024.
    dictionary : str or Dictionary, default="relu"
        "relu", "heaviside", "sigmoid", "stump", "features", or a `Dictionary`.
    shrinkage : float, default=1.0
        The share of each projection to add, above 0 and at most 1.
    fit_intercept, tol, cv, categorical_features, warm_start, n_jobs, random_state, verbose
        As in `OrthogonalGreedyRegressor`, whose fitted attributes this class has too, except
        for `alpha_`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgreedy import PureGreedyRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = PureGreedyRegressor(200, dictionary="stump", shrinkage=0.5).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.8
    True
    """

    def __init__(
        self,
        n_atoms: int | str = "auto",
        *,
        dictionary: str | Dictionary = "relu",
        shrinkage: float = 1.0,
        fit_intercept: bool = True,
        tol: float | None = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_atoms = n_atoms
        self.dictionary = dictionary
        self.shrinkage = shrinkage
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _settings(self) -> Settings:
        return self._settings_for(PureRule, shrinkage=float(self.shrinkage))
