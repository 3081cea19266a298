"""Regression by local linear models on annealed cells."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length

from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data, Seed
from skgreedy._core.validation import check_weights
from skgreedy.annealing._codebook import Codebook
from skgreedy.annealing._divergences import Divergence
from skgreedy.annealing._flat import FlatPredictor
from skgreedy.annealing._labelled import require_y


def _blend(level: Codebook, Z: Array, beam: Array | None) -> Array:
    assert level.outputs is not None
    return level.outputs[0] + level.outputs[1] * level.blend(Z)


class ODARegressor(MultiOutputMixin, RegressorMixin, FlatPredictor):
    """Predict by a linear model in each annealed cell, blended by the association.

    Cells split where a linear model fits badly. Then the cells and their models are tuned
    together, on the squared error. Several outputs count equally, whatever their units.

    Parameters
    ----------
    max_prototypes : int or "auto", default="auto"
        The budget, up to 10,000. "auto" sets it from the size of X, and then goes lower if
        held-out rows prefer that. One prototype is a ridge regression.
    scale : "auto" or None, default="auto"
        "auto" learns how much each column counts, so that units do not matter. None takes the
        columns as they are.
    divergence : {"squared_euclidean", "kl", "itakura_saito"} or Divergence
        How a row is compared with a prototype.
    cooling : float, default=0.8
        The factor by which the temperature falls at each step.
    min_temperature : float, default=0.0
        The lowest temperature, relative to the first critical one.
    half_life : float, optional
        In `partial_fit`, the number of rows after which a row counts half. None never forgets.
    keep_stages : bool, default=False
        Keep the prototypes of every temperature, for `staged_predict` and the bifurcation plot.
    cv : int, splitter or list of splits, optional
        Which rows to hold out while fine-tuning and choosing the size. By default a random part
        is, so set this for time-ordered rows. Grouped rows need only `groups` in `fit`.
    warm_start : bool, default=False
        Have `fit` anneal on from the present prototypes.
    n_jobs : int, optional
        Threads for predicting.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        In the units of X.
    n_prototypes_, temperature_, history_, stop_reason_
        As in :class:`ODAClassifier`. The error is the mean square, on standardised outputs.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgreedy import ODARegressor
    >>> X, y = make_friedman1(1500, random_state=0)
    >>> ODARegressor(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95
    True
    """

    def __init__(
        self,
        max_prototypes: int | str = "auto",
        *,
        scale: str | None = "auto",
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | None = None,
        keep_stages: bool = False,
        cv: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.max_prototypes = max_prototypes
        self.scale = scale
        self.divergence = divergence
        self.cooling = cooling
        self.min_temperature = min_temperature
        self.half_life = half_life
        self.keep_stages = keep_stages
        self.cv = cv
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _outputs(self, y: Data, X: Array) -> Array:
        """Return y as a table, after checking that it has as many columns as before."""
        require_y(self, y)
        if not (
            type(y) is np.ndarray
            and y.dtype == float
            and y.shape == X.shape[:1]
            and np.isfinite(y).all()
        ):
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            check_consistent_length(X, y)
        shape = self.__dict__.setdefault("_output_shape_", y.shape[1:])
        if np.prod(shape) != np.prod(y.shape[1:]):
            raise ValueError(
                f"y has {y.size // len(y)} outputs, but the model was fitted on "
                f"{int(np.prod(shape))}. Fit it afresh to change them."
            )
        return y.reshape(len(y), -1)

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Grow the cells, and fit their models.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together.

        Returns
        -------
        self
        """
        X, levels = self._begin(X, self.warm_start)
        weights = check_weights(sample_weight, len(X))
        return self._fit_codebook(X, self._outputs(y, X), weights, groups, levels)

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from one more batch. The model does not depend on how the stream is cut.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        X, weights = self._begin_batch(X, sample_weight)
        weights, X, y = self._weighted(weights, X, self._outputs(y, X))
        return self._feed(X, y, weights)

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self._read(_blend, X, levels).reshape(len(X), *self._output_shape_)
