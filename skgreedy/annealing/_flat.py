"""The flat estimators: one set of prototypes, all of which every row meets."""

from typing import Any, ClassVar

from skgreedy._core.columns.fitting import without_levelling
from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.parameters import Constraint
from skgreedy._core.targets import Regressor
from skgreedy._core.typing import Array, Data, Seed, Table
from skgreedy.annealing._base import FLAT_SIZE
from skgreedy.annealing._kinds import PrototypeClassifier, SupervisedModel
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._solvers.flat import fit_flat
from skgreedy.annealing._solvers.online_regression import RegressorStream
from skgreedy.annealing._solvers.shape import TreeShape
from skgreedy.annealing._tasks.regression import Regression


class _FlatPredictor(SupervisedModel):
    _constraints: ClassVar[dict[str, Constraint]] = {"max_prototypes": FLAT_SIZE}
    _solver = fit_flat
    max_prototypes: int | str

    def _shape(self, width: int) -> TreeShape:
        return TreeShape(self.max_prototypes, width)


class ODAClassifier(PrototypeClassifier, _FlatPredictor):
    """Classify by a few prototypes, grown by deterministic annealing and then fine-tuned.

    A prototype is a labelled point in feature space, like a centroid of ``NearestCentroid``, but a
    class may have many. Each class starts with one. Samples are assigned to prototypes softly, and
    the temperature says how softly. As it falls, prototypes split where samples are misclassified.

    Parameters
    ----------
    max_prototypes : int or "auto", default="auto"
        The maximum number of prototypes, up to 10,000, though every class gets at least one.
        "auto" sets it from the size of X, and lowers it if that does as well in validation.
    scale : "auto" or None, default="auto"
        "auto" learns a weight for each feature, so X needs no scaling. None uses the features
        as they are.
    fine_tune : bool, default=True
        After annealing, move the prototypes to minimise the log loss.
    class_weight : dict or "balanced", optional
        A weight for the samples of each class. It multiplies `sample_weight`.
    divergence : {"squared_euclidean", "kl", "itakura_saito"} or Divergence
        The measure of distance between a sample and a prototype.
    cooling : float, default=0.8
        The factor on the temperature at each step, up to 0.9999. Closer to 1 takes more steps.
    min_temperature : float, default=0.0
        Stop annealing at this fraction of the temperature of the first split.
    half_life : float or "auto", optional
        In `partial_fit`, the number of later samples after which a sample's weight has halved.
        "auto" forgets faster when it detects drift, and None never forgets.
    keep_stages : bool, default=False
        Keep the prototypes of every temperature, for `staged_predict` and the bifurcation plot.
    cv : int, splitter or list of splits, optional
        The validation splits for fine-tuning and for choosing the size. By default they are
        random, so set this for time series. For grouped samples, just pass `groups` to `fit`.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Numeric columns that hold codes for categories: positions, names or a mask. Text and
        categorical dtypes always count as categories. See :doc:`/tables`.
    warm_start : bool, default=False
        Whether `fit` starts from the prototypes of the previous fit.
    n_jobs : int, optional
        Threads for predicting, and for the linear model's folds.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show a progress bar with the stage of the fit, the number of prototypes and the validation
        loss, or for a clusterer the distortion (the inertia divided by the number of samples).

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
    encoded_features_, categories_, feature_importances_
        See :doc:`/tables`.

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
        half_life: float | str | None = None,
        keep_stages: bool = False,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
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
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class ODARegressor(Regressor, _FlatPredictor):
    """Predict by a smooth blend of local linear models, each centred on a prototype.

    A prototype is a point in feature space, and the nearest ones count most. They are grown by
    deterministic annealing, and split where one linear model fits badly. Then the prototypes and
    their models are tuned together, on the squared error.
    Several outputs count equally, whatever their units.

    Parameters
    ----------
    max_prototypes : int or "auto", default="auto"
        The maximum number of prototypes, up to 10,000. "auto" sets it from the size of X, and
        lowers it if that does as well in validation. With one, the model is a ridge regression.
    n_jobs : int, optional
        Threads for predicting, and for the linear model's folds.
    scale, divergence, cooling, min_temperature, half_life, random_state, verbose, keep_stages, cv
        As in :class:`ODAClassifier`.
    categorical_features, warm_start
        As in :class:`ODAClassifier`.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        In the units of X.
    n_prototypes_, temperature_, history_, stop_reason_
        As in :class:`ODAClassifier`. The error is the mean square, on standardised outputs.
    encoded_features_, categories_, feature_importances_
        See :doc:`/tables`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skgreedy import ODARegressor
    >>> X, y = make_friedman1(1500, random_state=0)
    >>> ODARegressor(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95
    True
    """

    _task = Regression()
    _stream = RegressorStream

    def __init__(
        self,
        max_prototypes: int | str = "auto",
        *,
        scale: str | None = "auto",
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | str | None = None,
        keep_stages: bool = False,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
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
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _finish_call(self, table: Table, weights: Array, stream: bool) -> None:
        # Unlike a local slope, that of a model which is one line holds beyond the data.
        if not stream and self.n_prototypes_ == 1 and (columns := self._training_.columns):
            self._encoder_ = without_levelling(self._encoder_, columns)

    @lazy_on_dask
    def predict_gradient(self, X: Data) -> Array:
        """Return the derivative of the prediction with respect to each feature.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
        """
        table, encoder = self._read_table(X), self._encoder
        features = encoder.transform(table)
        slopes = self._levels[0].space.slopes(features) * encoder.follows(table)
        gradient = self._answer(readers.gradients, features) * slopes[:, None]
        return self._like_target(encoder.slopes(gradient, self.n_features_in_), axis=1)

    def _outputs(self, X: Array) -> Array:
        return self._answer(readers.outputs, X)

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self._like_target(self._answer(readers.outputs, X, levels))
