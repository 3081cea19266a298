"""The three kinds of learner, each with its public methods and its way of reading y."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    ClusterMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_regressor,
)
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from skgreedy._core.batches import Batch
from skgreedy._core.columns.values import is_missing
from skgreedy._core.compile import exact_kernel
from skgreedy._core.distributed.blocks import Blocks, is_dask
from skgreedy._core.importance import importances, n_rows_for
from skgreedy._core.limits import check_limit
from skgreedy._core.parameters import NONE, Constraint, instance_of, one_of, real
from skgreedy._core.streaming import StreamLearner, TrackingLearner
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import FLOATS, check_weights

# Memory grows with the square of either: all pairs of classes' prototypes are compared, and
# outputs are mixed by matrices.
MAX_CLASSES = MAX_OUTPUTS = 10_000
TOO_MANY_CLASSES = (
    "If y holds IDs, pass the labels instead; if it holds quantities, use a regressor. "
    "Otherwise merge or drop the rarest classes."
)


class Supervised(TrackingLearner):
    # As for a splitter, routed groups arrive without being asked for, so that they cannot leak.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def _beside_targets(self: Any, X: Data, y: Data, sample_weight: Data) -> tuple[Data, ...]:
        """Return predictions, y and weights. Computed apart, Dask may order their rows apart."""
        if not is_dask(X):
            return self.predict(X), y, sample_weight
        self._require(y)
        blocks = Blocks(X, y, sample_weight).sum(self._block_beside_targets)
        return tuple(map(np.concatenate, zip(*blocks, strict=True)))

    def _block_beside_targets(self: Any, block: Batch, number: int) -> list[tuple[Data, ...]]:
        return [(self.predict(block.X), block.y, block.weights)]

    def _require(self, y: Data) -> None:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")

    @abstractmethod
    def _outputs(self, X: Array) -> Array:
        """Return the probabilities or the predictions for some features, as a table."""

    @property
    def feature_importances_(self) -> Array:
        encoder, columns = self._current._encoder_, self._current._training_.columns
        X = self._current._typical_rows(n_rows_for(encoder), np.random.default_rng(0))
        units = self._outputs(X).std(axis=0) if is_regressor(self) else 1
        units = np.where(units > 0, units, 1)
        sizes = np.sqrt(columns.precisions) if columns and columns.precisions is not None else None
        return importances(
            lambda X: self._outputs(X) / units, X, encoder, self.n_features_in_, sizes
        )

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Choose the model's size on validation samples, and then fit it on all samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Needs no scaling.
        y : array-like of shape (n_samples,), or (n_samples, n_outputs) for a regressor
        sample_weight : array-like of shape (n_samples,), default=None
        groups : array-like of shape (n_samples,), default=None
            Samples of one group stay in one validation fold. Passed on to a splitter in `cv`.

        Returns
        -------
        self : object
        """
        self._require(y)
        return self._fit(X, y, sample_weight, groups)


class Regressor(MultiOutputMixin, RegressorMixin, Supervised):
    """Its solvers see y as a table of floats, with one column an output."""

    _output_shape_: tuple[int, ...]

    @property
    def _takes_any_outputs(self) -> bool:
        """Whether the cost is only in proportion to the size of y."""
        return False

    def _read_target(self, y: Data, weights: Array, stream: bool) -> tuple[Array, Array]:
        self._require(y)
        # For a few rows, scikit-learn's checks cost more than learning does.
        plain = type(y) is np.ndarray and y.dtype in FLOATS and y.shape == weights.shape
        if not (plain and np.isfinite(y).all()):
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            check_consistent_length(weights, y)
            if not np.isfinite(y).all():
                raise ValueError("y contains NaN or infinity. Drop those rows.")
        table = np.ascontiguousarray(y, np.float64).reshape(len(y), -1)
        if table.shape[1] > MAX_OUTPUTS and not self._takes_any_outputs:
            cure = "Reduce y first, as with PCA in a TransformedTargetRegressor, or split it."
            check_limit(table.shape[1], MAX_OUTPUTS, "y has {} outputs", cure)
        known = (*self.__dict__.setdefault("_output_shape_", y.shape[1:]), 1)[0]
        if table.shape[1] != known:
            raise ValueError(
                f"y has {table.shape[1]} outputs, but the model has {known}. To start again, "
                "clone it."
            )
        return table, weights

    def _like_target(self, values: Array, axis: int = -1) -> Array:
        """Drop the axis of outputs if y had none."""
        return values if self._output_shape_ else values.squeeze(axis)[()]

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from one more batch. The result does not depend on the batch sizes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        return self._partial_fit(X, y, sample_weight)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the coefficient of determination, R², of the predictions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        predicted, y, weights = self._beside_targets(X, y, sample_weight)
        return float(r2_score(y, predicted, sample_weight=weights))


class Classifier(ClassifierMixin, Supervised):
    """Its solvers see y as positions in `classes_`, and class weights as sample weights."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "class_weight": NONE | one_of("balanced") | instance_of(dict)
    }
    class_weight: Any
    classes_: Array
    # The weight of each class so far, if they are to be balanced.
    _class_totals_: Array

    @abstractmethod
    def _relabelled(self, model: Any, state: Any, new_codes: Array) -> tuple[Any, Any]:
        """Follow the classes to their new positions, after another has joined them."""

    def _strata(self, y: Array) -> Array:
        return y

    @staticmethod
    def _block_strata(block: Batch) -> Array:
        return _sortable(_labels(block.y))

    def _reader(self) -> Self:
        reader = super()._reader()
        if self.class_weight == "balanced":
            # A block must not be balanced by itself.
            factors = self._class_totals_.mean() / self._class_totals_
            reader.class_weight = dict(zip(self.classes_, factors.tolist(), strict=True))
        return reader

    def _read_target(
        self, y: Data, weights: Array, stream: bool, classes: Data = None
    ) -> tuple[Array, Array]:
        self._require(y)
        # For a few rows, scikit-learn's checks cost more than learning does.
        if not (type(y) is np.ndarray and y.shape == weights.shape and y.dtype.kind in "iubU"):
            y = _labels(y)
            check_consistent_length(weights, y)
        if stream:
            self._add_classes(y[weights > 0], np.asarray([] if classes is None else classes))
        else:
            found = np.unique(y[weights > 0])
            if not np.array_equal(self.__dict__.setdefault("classes_", found), found):
                raise ValueError(
                    "warm_start needs the classes of the first fit. Use partial_fit to add one."
                )
        check_limit(len(self.classes_), MAX_CLASSES, "y has {} classes", TOO_MANY_CLASSES)
        codes = _sortable(self.classes_).searchsorted(_sortable(y))
        codes = codes.clip(max=len(self.classes_) - 1).astype(np.int32)
        if self.class_weight is None:
            return codes, weights
        if not stream or classes is not None:
            self._check_class_weight(self.classes_ if stream else np.unique(y))
        weights = weights * self._class_weights(codes, weights, stream)
        may_be_empty = stream and "_encoder_" in self.__dict__
        return codes, check_weights(weights, len(y), allow_all_zero=may_be_empty)

    def _add_classes(self, *offered: Array) -> None:
        known, offered = self.__dict__.get("classes_"), tuple(filter(len, offered))
        if known is None:
            self.classes_ = _union(*offered)
        elif not all(_all_among(labels, known) for labels in offered):
            self.classes_ = _union(known, *offered)
            if len(known) < len(self.classes_):
                new_codes = _sortable(self.classes_).searchsorted(_sortable(known)).astype(np.int32)
                training = self._training_
                if (totals := self.__dict__.get("_class_totals_")) is not None:
                    self._class_totals_ = np.bincount(new_codes, totals, len(self.classes_))

                def relabelled(pieces: Any) -> Any:
                    return pieces and [(X, new_codes[y], weights) for X, y, weights in pieces]

                self._model_, state = self._relabelled(self._model_, training.solver, new_codes)
                self._training_ = replace(
                    training,
                    solver=state,
                    chunker=replace(training.chunker, waiting=relabelled(training.chunker.waiting)),
                    columns=training.columns and training.columns.relabelled(new_codes),
                    first_chunks=relabelled(training.first_chunks),
                    tracker=None,
                )

    def _check_class_weight(self, labels: Array) -> None:
        """Refuse keys that look misspelt: they name no class, while some class has no key."""
        if isinstance(self.class_weight, dict):
            classes, keys = set(labels.tolist()), set(self.class_weight)
            if keys - classes and classes - keys:
                raise ValueError(
                    f"class_weight names {keys - classes}, but the classes are {classes}."
                )

    def _class_weights(self, codes: Array, weights: Array, stream: bool) -> Array:
        if isinstance(self.class_weight, dict):
            for weight in self.class_weight.values():
                real(0).check("Each value of class_weight", weight)
            return np.array([self.class_weight.get(label, 1) for label in self.classes_])[codes]
        if not stream:
            totals = self._class_totals_ = np.bincount(codes, weights, len(self.classes_))
            return totals.sum() / np.count_nonzero(totals) / np.maximum(totals[codes], 1e-300)
        known, factors = self.__dict__.get("_class_totals_"), np.empty(len(codes))
        self._class_totals_ = np.zeros(len(self.classes_)) if known is None else np.array(known)
        _balance(codes, weights, self._class_totals_, factors)
        return factors

    def _n_until_new_classes(self, y: Array) -> int:
        columns = self._training_.columns
        new = set(y.tolist()).difference(() if columns is None else columns.classes.tolist())  # type: ignore[union-attr]
        places = (np.flatnonzero(y == label) for label in new)
        return max((1 + int(at[(1 << len(at).bit_length() - 1) - 1]) for at in places), default=0)

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Learn from one more batch. The result does not depend on the batch sizes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            Classes to list in `classes_` even before they are seen.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        return self._partial_fit(X, y, sample_weight, classes=classes)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the mean accuracy on the given samples and labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        predicted, y, weights = self._beside_targets(X, y, sample_weight)
        y, predicted = _sortable(_labels(y)), _sortable(predicted)
        return float(accuracy_score(y, predicted, sample_weight=weights))


@exact_kernel
def _balance(codes: Array, weights: Array, totals: Array, factors: Array) -> None:
    """Weight each row as "balanced" would among the rows up to it, and count it in `totals`."""
    for row in range(len(codes)):
        totals[codes[row]] += weights[row]
        everything, n_classes = 0.0, 0
        for total in totals:
            everything, n_classes = everything + total, n_classes + (total > 0)
        factors[row] = everything / (n_classes * totals[codes[row]]) if weights[row] else 0


def _labels(y: Data) -> Array:
    """Return labels as a vector of their own type, which scikit-learn's checks would not keep."""
    y = np.asarray(y)
    plain = column_or_1d(_sortable(y), warn=True)
    if plain.dtype == object:
        if any(map(is_missing, set(plain.tolist()))):
            raise ValueError("y has missing labels, such as NaN or None. Drop those rows.")
        if not any(isinstance(label, str) for label in set(plain.tolist())):
            y = plain = np.array(plain.tolist())
    check_classification_targets(check_array(plain, ensure_2d=False, dtype=None, input_name="y"))
    return y.ravel()


def _sortable(labels: Array) -> Array:
    """Return labels that scikit-learn can take, which NumPy's StringDType is not."""
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def _union(*labels: Array) -> Array:
    union = unique_labels(*map(_sortable, labels))
    return union.astype(labels[0].dtype) if labels[0].dtype.kind == "T" else union


def _all_among(values: Array, ordered: Array) -> bool:
    if values.dtype.kind != ordered.dtype.kind or values.dtype.kind in "OT":
        return False
    return bool((ordered.take(ordered.searchsorted(values), mode="clip") == values).all())


class Clusterer(ClusterMixin, StreamLearner):
    """Its solvers see every row as of class 0."""

    def _read_target(self, y: Data, weights: Array, stream: bool) -> tuple[Array, Array]:
        return np.zeros(len(weights), np.int32), weights

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        return self._fit(X, None, sample_weight, None)

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from one more batch, and set `labels_` and `inertia_` for it.

        The model does not depend on how the stream is cut, and a cluster keeps its label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        return self._partial_fit(X, None, sample_weight)
