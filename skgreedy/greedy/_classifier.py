"""The orthogonal greedy algorithm under the log loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.losses import LogLoss
from skgreedy._core.targets import Classifier
from skgreedy._core.typing import Array, Data, Seed
from skgreedy.greedy._base import OrthogonalEstimator
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.mixed._model import MixedModel
from skgreedy.greedy.mixed._solver import MixedSolver
from skgreedy.greedy.solvers._online import GreedyState

# The logit of a class of which no row has been learned.
UNSEEN = -30.0


class OrthogonalGreedyClassifier(OrthogonalEstimator, Classifier):
    """A classifier whose logits grow by the orthogonal greedy algorithm.

    The logits are weighted sums of simple functions, called atoms, such as ReLU units. Each step
    adds the atoms that best match the gradient of the log loss, and fits them by Newton's method.
    The probabilities are calibrated on validation samples.

    Parameters
    ----------
    n_atoms : int or "auto", default="auto"
        The maximum number of atoms. Growth stops early once the validation loss stops falling.
    dictionary : str or Dictionary, default="auto"
    refine : bool, default=True
    alpha : float or "auto", default="auto"
        These three are as in `OrthogonalGreedyRegressor`.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. The probabilities are then those of the weighted classes.
    half_life, cv, categorical_features, n_jobs, random_state, verbose
        As in `OrthogonalGreedyRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    atom_coef_ : ndarray of shape (n_atoms_,) or (n_atoms_, n_classes)
    intercept_ : float or ndarray of shape (n_classes,)
        With two classes there is one logit: the log-odds of ``classes_[1]``.
    n_atoms_, atoms_, atom_kinds_, clip_limits_, alpha_, stop_reason_
        As in `OrthogonalGreedyRegressor`.
    encoded_features_, categories_, feature_importances_
        See :doc:`/tables`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skgreedy import OrthogonalGreedyClassifier
    >>> X, y = make_moons(600, noise=0.2, random_state=0)
    >>> model = OrthogonalGreedyClassifier(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.93
    True
    """

    warm_start = False

    def __init__(
        self,
        n_atoms: int | str = "auto",
        *,
        dictionary: str | Dictionary = "auto",
        refine: bool = True,
        alpha: float | str = "auto",
        class_weight: Any = None,
        half_life: float | str | None = None,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_atoms = n_atoms
        self.dictionary = dictionary
        self.refine = refine
        self.alpha = alpha
        self.class_weight = class_weight
        self.half_life = half_life
        self.cv = cv
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _solver(self) -> MixedSolver:
        n_classes = len(self.classes_)
        return MixedSolver("log_loss", self._size, self._only(), self.n_jobs, n_classes=n_classes)

    def _relabelled(
        self, model: MixedModel, state: GreedyState, new_codes: Array
    ) -> tuple[MixedModel, GreedyState]:
        n_old, n_classes = len(new_codes), len(self.classes_)
        matrix, offsets = np.zeros((len(model.units), n_classes)), np.full(n_classes, UNSEEN)
        matrix[:, new_codes] = np.eye(n_old) if n_old > 2 else np.arange(n_old)
        offsets[new_codes] = 0
        if n_classes == 2:
            matrix, offsets = np.diff(matrix), np.diff(offsets)
        return model.mapped(matrix, offsets), state.relabelled(new_codes)

    def _like_logits(self, values: Array) -> Array:
        return values if len(self.classes_) > 2 else values[..., 0][()]

    def _log_probabilities(self, X: Array) -> Array:
        if len(self.classes_) == 1:
            return np.zeros((len(X), 1))
        return LogLoss().log_probabilities(self._in_blocks(self._model.raw, X))

    def _outputs(self, X: Array) -> Array:
        return np.exp(self._log_probabilities(X))

    def _likeliest(self, logits: Array) -> Array:
        codes = logits.argmax(axis=1) if logits.shape[1] > 1 else logits[:, 0] > 0
        return self.classes_.take(codes.astype(int), mode="clip")

    def _logits(self, X: Data) -> Array:
        return self._apply(lambda X: self._in_blocks(self._model.raw, X), X)

    @property
    def atom_coef_(self) -> Array:
        return self._like_logits(self._model.coef)

    @property
    def intercept_(self) -> Array:
        return self._like_logits(self._model.intercept)

    @lazy_on_dask
    def decision_function(self, X: Data) -> Array:
        """Return the logits. With two classes, the log-odds of ``classes_[1]``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        logits : ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._like_logits(self._logits(X))

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._likeliest(self._logits(X))

    @lazy_on_dask
    def predict_proba(self, X: Data) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return self._apply(self._outputs, X)

    @lazy_on_dask
    def predict_log_proba(self, X: Data) -> Array:
        """Return the logarithm of the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        return self._apply(self._log_probabilities, X)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield the classes predicted by the first 1, 2, ... `n_atoms_` of the final atoms.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        y : ndarray of shape (n_samples,)
        """
        X = self._read(X)
        return map(self._likeliest, self._model.raw_stages(X))

    def to_expression(self) -> str | list[str]:
        """Return `decision_function` as SymPy source, as `OrthogonalGreedyRegressor` does.

        Returns
        -------
        formula : str, or with more than two classes a list with one for each
        """
        formulas = self._formulas()
        return formulas if len(self.classes_) > 2 else formulas[0]
