"""The flat prototype classifier."""

from typing import Any, Self

from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Data, Seed
from skgreedy.annealing._divergences import Divergence
from skgreedy.annealing._flat import FlatPredictor
from skgreedy.annealing._labelled import PrototypeClassifier


class ODAClassifier(PrototypeClassifier, FlatPredictor):
    """Classify by a few prototypes, grown by deterministic annealing and then fine-tuned.

    Each class starts as one prototype. As the temperature falls, prototypes split where rows
    are misclassified.

    Parameters
    ----------
    max_prototypes : int or "auto", default="auto"
        The budget, up to 10,000. Every class has one prototype, whatever the budget. "auto"
        sets it from the size of X, and then goes lower if held-out rows prefer that.
    scale : "auto" or None, default="auto"
        "auto" learns how much each column counts, so that units do not matter. None takes the
        columns as they are.
    fine_tune : bool, default=True
        After annealing, move the prototypes to minimise the log loss (soft LVQ).
    class_weight : dict or "balanced", optional
        A weight for the rows of each class.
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
    classes_ : ndarray of shape (n_classes,)
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        In the units of X.
    prototype_labels_ : ndarray of shape (n_prototypes,)
    n_prototypes_ : int
    temperature_ : float
        The last temperature of the annealing.
    history_ : dict of arrays
        "temperature", "n_prototypes", "error", "rows_seen" and "level" at each temperature. After
        `fit`, a last entry of temperature 0 stands for the finished model.
    stop_reason_ : str
        "max_prototypes", "validation", "no_error", "no_gain", "min_temperature" or "end_of_data".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import ODAClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ODAClassifier(40, random_state=0).fit(X[::2], y[::2])
    >>> model.prototypes_.shape
    (40, 64)
    >>> model.score(X[1::2], y[1::2]) > 0.96
    True
    """

    def __init__(
        self,
        max_prototypes: int | str = "auto",
        *,
        scale: str | None = "auto",
        fine_tune: bool = True,
        class_weight: Any = None,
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
        self.fine_tune = fine_tune
        self.class_weight = class_weight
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

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Grow and fine-tune the prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together.

        Returns
        -------
        self
        """
        X, codes, weights, levels = self._begin_fit(X, y, sample_weight)
        return self._fit_codebook(X, codes, weights, groups, levels)
