"""The three greedy regressors."""

from copy import deepcopy
from typing import Any, ClassVar

from sklearn.utils import Tags

from skgreedy._core import parameters as allowed
from skgreedy._core.typing import Array, Data, Seed
from skgreedy.greedy._base import OrthogonalEstimator
from skgreedy.greedy._regression import GreedyRegressor
from skgreedy.greedy.dictionaries import resolve
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.mixed._solver import MixedSolver
from skgreedy.greedy.rules._base import Rule, Settings
from skgreedy.greedy.rules._pure import PureRule, RelaxedRule
from skgreedy.greedy.solvers._rule import RuleSolver


def _stepwise_solver(model: Any, rule: type[Rule], shrinkage: float = 1.0) -> RuleSolver:
    name, options = deepcopy(model.dictionary), (bool(model.fit_intercept), model.tol or 0.0)
    settings = Settings(rule, deepcopy(resolve(name)), *options, shrinkage=shrinkage)
    return RuleSolver(name, settings, model._size)


class OrthogonalGreedyRegressor(OrthogonalEstimator, GreedyRegressor):
    """A shallow network that grows by the orthogonal greedy algorithm.

    The model is a weighted sum of simple functions, called atoms, such as ReLU units. Each step
    adds the atoms that best match the residual, and then refits all the coefficients.
    ``refine=False, alpha=0`` is the algorithm of Siegel & Xu.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The maximum number of atoms. "auto" chooses it by validation: up to 32,768 of several kinds,
        or 256 of one dictionary (512 with ``refine=False, alpha=0``). The final model is fitted
        on all samples. See :doc:`/limits`.
    dictionary : str or Dictionary, default="auto"
        The family of functions that atoms come from. "auto" mixes a linear term with four kinds:
        bends (functions of one feature), ridges (hidden units, as in an MLP), boxes (rules,
        as in a decision tree) and waves (sinusoids). It falls back to "relu" if `n_atoms` is 256
        or less, or if `refine`, `alpha`, `fit_intercept` or `tol` is not at its default. The other
        options are "relu", "heaviside", "sigmoid", "stump", "box", "features" (the columns of X),
        or a `Dictionary`.
    loss : {"squared_error", "huber", "quantile", "poisson"}, default="squared_error"
        "huber" is robust to outliers in y, and chooses its own threshold. "poisson" is for counts
        and rates, and uses a log link.
    quantile : float, default=0.5
        The quantile that ``loss="quantile"`` predicts, between 0 and 1.
    refine : bool, default=True
        Whether to keep training the weights inside all atoms as the model grows, as an MLP does.
        It applies only to ReLU and sigmoid atoms.
    alpha : float or "auto", default="auto"
        The strength of an L1 penalty on the atoms' coefficients, as in ``Lasso``, for a
        standardised y. "auto" chooses it by validation, and with `refine` also learns a weight
        for each feature.
    fit_intercept : bool, default=True
    tol : float, default=None
        Stop once the training RMSE, divided by the standard deviation of y, falls to this.
    half_life : float or "auto", default=None
        In `partial_fit`, the number of later samples after which a sample's weight has halved.
        "auto" forgets faster when it detects drift, and None never forgets.
    cv : int, splitter or list of (train, test) indices, default=None
        The validation splits behind every "auto". An int gives that many shuffled folds. None
        uses up to 5, and fewer on large data. Both keep each of `groups` in one fold.
        `partial_fit` does not use it.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Numeric columns that hold codes for categories: positions, names or a mask. Text and
        categorical dtypes always count as categories. See :doc:`/tables`.
    warm_start : bool, default=False
        Whether `fit` adds to the atoms that the model has. On new data it does so only if
        that is as good as starting afresh. With several kinds of atom, or another loss than the
        squared error, it always starts afresh.
    n_jobs : int, default=None
        The number of threads that fit the validation folds and predict.
        It does not change the result.
    random_state : int or RandomState, default=None
    verbose : bool, default=False
        Show a progress bar with the stage of the fit, the number of atoms and the validation loss.

    Attributes
    ----------
    n_atoms_ : int
    atoms_ : ndarray of shape (n_atoms_, n_parameters)
        For ridges and half-spaces, rows (w, b) over `encoded_features_`. For stumps,
        (column, threshold, side); for boxes, six of those, with a side of 0 where unused; for
        features, (column, 1 / spread). If kinds are mixed, a vector of the atoms' formulas.
    atom_kinds_ : ndarray of shape (n_atoms_,)
        Only if `dictionary` mixes kinds: "linear", "bend", "ridge", "box" or "wave".
    linear_coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        Only if `dictionary` mixes kinds: the slopes of the linear term.
    atom_coef_ : ndarray of shape (n_atoms_,) or (n_atoms_, n_outputs)
    intercept_ : float or ndarray of shape (n_outputs,)
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        With ``dictionary="features"`` and the squared error only.
    variation_norm_ : float or ndarray of shape (n_outputs,)
        The sum of the absolute values of `atom_coef_`: a measure of the model's complexity.
    residual_norms_ : ndarray of shape (n_atoms_,)
        The training RMS error of each stage of `staged_predict`. Not with the Poisson loss.
    clip_limits_ : ndarray of shape (2, n_features)
        The lower and upper bounds to which each feature is clipped. They are infinite, except for
        features that had outliers in training.
    alpha_ : float
        The penalty that was used. If kinds are mixed, the L2 penalty of the linear term.
    stop_reason_ : str
        "n_atoms", "tol", "validation" (more atoms did not lower the validation loss), "max_atoms"
        (the limit of "auto"), "rank" (no atom adds anything), "exact_fit", "penalty" (it
        removed atoms), or "rows" (`partial_fit` has seen too few samples for more).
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

    _constraints: ClassVar[dict[str, allowed.Constraint]] = {
        "loss": allowed.one_of("squared_error", "huber", "quantile", "poisson"),
        "quantile": allowed.real(0, 1, "()"),
    }
    _fixed_parameters = (*OrthogonalEstimator._fixed_parameters, "loss", "quantile")

    def __init__(
        self,
        n_atoms: int | str = "auto",
        *,
        dictionary: str | Dictionary = "auto",
        loss: str = "squared_error",
        quantile: float = 0.5,
        refine: bool = True,
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        tol: float | None = None,
        half_life: float | str | None = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_atoms = n_atoms
        self.dictionary = dictionary
        self.loss = loss
        self.quantile = quantile
        self.refine = refine
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.half_life = half_life
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _solver(self) -> RuleSolver | MixedSolver:
        only = self._only()
        if only is not None and self.loss == "squared_error":
            return RuleSolver(only.name, only.settings, self._size)
        return MixedSolver(self.loss, self._size, only, self.n_jobs, float(self.quantile))

    def _read_target(self, y: Data, weights: Array, stream: bool) -> tuple[Array, Array]:
        y, weights = super()._read_target(y, weights, stream)
        if self.loss == "poisson" and (least := y[weights > 0].min(initial=0)) < 0:
            raise ValueError(
                f"loss='poisson' needs a y that is not negative, but it reaches {least:g}. Drop "
                "those rows, or choose another loss."
            )
        return y, weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    @property
    def linear_coef_(self) -> Array:
        model = self._mixed_model("linear_coef_")
        return self._by_column(model.slopes(len(self._encoder.features)))


class RelaxedGreedyRegressor(GreedyRegressor):
    """A shallow network that grows by the relaxed greedy algorithm.

    Each step chooses an atom g and numbers a and b together, and replaces the model f by
    ``a * f + b * g``.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The number of atoms (simple functions, such as ReLU units), one for each step. "auto"
        chooses it by validation, up to 1,024. See :doc:`/limits`.
    dictionary : str or Dictionary, default="relu"
        "relu", "heaviside", "sigmoid", "stump", "box", "features", or a `Dictionary`.
    fit_intercept, tol, half_life, cv, categorical_features
        As in `OrthogonalGreedyRegressor`.
    warm_start, n_jobs, random_state, verbose
        As in `OrthogonalGreedyRegressor`, whose fitted attributes this class has too, except
        for `alpha_`, `atom_kinds_` and `linear_coef_`.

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
        half_life: float | str | None = None,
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
        self.half_life = half_life
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _solver(self) -> RuleSolver:
        return _stepwise_solver(self, RelaxedRule)


class PureGreedyRegressor(GreedyRegressor):
    """A shallow network that grows by the pure greedy algorithm, or matching pursuit.

    Each step fits one atom to the residual and adds it, without changing the earlier atoms.
    With shrinkage, this is boosting.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The number of atoms (simple functions, such as ReLU units), one for each step. "auto"
        chooses it by validation, up to 1,024. See :doc:`/limits`.
    dictionary : str or Dictionary, default="relu"
        "relu", "heaviside", "sigmoid", "stump", "box", "features", or a `Dictionary`.
    shrinkage : float, default=1.0
        The factor on each new atom, in (0, 1]: the `learning_rate` of gradient boosting.
    fit_intercept, tol, half_life, cv, categorical_features
        As in `OrthogonalGreedyRegressor`.
    warm_start, n_jobs, random_state, verbose
        As in `OrthogonalGreedyRegressor`, whose fitted attributes this class has too, except
        for `alpha_`, `atom_kinds_` and `linear_coef_`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgreedy import PureGreedyRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = PureGreedyRegressor(200, dictionary="stump", shrinkage=0.5).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.8
    True
    """

    _constraints: ClassVar[dict[str, allowed.Constraint]] = {"shrinkage": allowed.real(0, 1, "(]")}

    def __init__(
        self,
        n_atoms: int | str = "auto",
        *,
        dictionary: str | Dictionary = "relu",
        shrinkage: float = 1.0,
        fit_intercept: bool = True,
        tol: float | None = None,
        half_life: float | str | None = None,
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
        self.half_life = half_life
        self.cv = cv
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _solver(self) -> RuleSolver:
        return _stepwise_solver(self, PureRule, float(self.shrinkage))
