"""What the classifiers share: classes, class weights, held-out rows and the posterior."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from skgreedy._core.holdout import _duplicates
from skgreedy._core.parameters import NONE, Constraint, instance_of, one_of, real
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights, drop_weightless
from skgreedy.annealing._codebook import Codebook
from skgreedy.annealing._estimator import AnnealingModel
from skgreedy.annealing._supervised import Splits, default_splits, usable_splits


def require_y(estimator: Any, y: Data) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def held_out_splits(
    cv: Any, X: Array, y: Array, groups: Data, weights: Array, rng: np.random.Generator
) -> Splits:
    """Return splits of the rows of positive weight, numbered as if the others were not there."""
    kept = weights > 0
    strata = y[kept] if y.ndim == 1 else np.zeros(kept.sum(), int)
    if cv is None and groups is None:
        copies = _duplicates(*drop_weightless(weights, X, y)[1:])
        return usable_splits(default_splits(strata, copies, rng), strata)
    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        if (n_groups := len(np.unique(groups))) < 2:
            raise ValueError("groups has one value, so no group can be held out. Leave it out.")
        cv = GroupKFold(min(cv or 5, n_groups))
    place = np.cumsum(kept) - 1
    splits = check_cv(cv, y, classifier=y.ndim == 1).split(X, y, groups)
    rows = [(np.arange(len(X))[train], np.arange(len(X))[held]) for train, held in splits]
    return usable_splits([(place[a[kept[a]]], place[b[kept[b]]]) for a, b in rows], strata)


def _posterior(n_classes: int, level: Codebook, Z: Array, beam: Array | None) -> Array:
    return level.posterior(level.score(Z, beam), n_classes)


def _likeliest(n_classes: int, level: Codebook, Z: Array, beam: Array | None) -> Array:
    return _posterior(n_classes, level, Z, beam).argmax(axis=1)


class PrototypeClassifier(ClassifierMixin, AnnealingModel):
    """Base of the flat classifier and the tree."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "class_weight": NONE | one_of("balanced") | instance_of(dict)
    }
    class_weight: Any
    classes_: Array

    def _labels(self, y: Data, X: Array) -> Array:
        require_y(self, y)
        # For a few rows, scikit-learn's checks cost more than learning does.
        if not (type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "iubU"):
            y = column_or_1d(y, warn=True)
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(y)
            check_consistent_length(X, y)
        return y

    def _weigh_classes(self, weights: Array, codes: Array) -> Array:
        if self.class_weight is None:
            return weights
        if isinstance(self.class_weight, dict):
            for weight in self.class_weight.values():
                real(0).check("Each value of class_weight", weight)
            return weights * np.array([self.class_weight.get(c, 1) for c in self.classes_])[codes]
        totals = np.bincount(codes, weights)
        return (
            weights * (totals.sum() / np.count_nonzero(totals) / np.maximum(totals, 1e-300))[codes]
        )

    def _check_class_weight(self, labels: Array) -> None:
        """Refuse keys that look misspelt: they name no class, while some class has no key."""
        if isinstance(self.class_weight, dict):
            classes, keys = set(np.unique(labels).tolist()), set(self.class_weight)
            if keys - classes and classes - keys:
                raise ValueError(
                    f"class_weight names {keys - classes}, but the classes are {classes}."
                )

    def _begin_fit(
        self, X: Data, y: Data, sample_weight: Data
    ) -> tuple[Array, Array, Array, list[Codebook]]:
        """Return X, class codes, weights and the levels of a warm start."""
        X, levels = self._begin(X, self.warm_start)
        y, weights = self._labels(y, X), check_weights(sample_weight, len(X))
        classes = np.unique(y[weights > 0])
        if levels and not np.array_equal(classes, self.classes_):
            raise ValueError(
                "warm_start needs the classes of the first fit. Use partial_fit to add one."
            )
        self._check_class_weight(y)
        self.classes_ = classes
        codes = np.searchsorted(classes, y).clip(max=len(classes) - 1).astype(np.int32)
        return X, codes, check_weights(self._weigh_classes(weights, codes), len(X)), levels

    @all_or_nothing
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Learn from one more batch. The model does not depend on how the stream is cut.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        classes : array-like, optional
            Classes to list in `classes_` even before they are seen.
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        X, weights = self._begin_batch(X, sample_weight)
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all rows at once. For partial_fit, pass a dict, as "
                "from sklearn.utils.class_weight.compute_class_weight on a sample."
            )
        weights, X, y = self._weighted(weights, X, self._labels(y, X))
        known = self.__dict__.get("classes_")
        offered = [
            labels for labels in (y, np.asarray([] if classes is None else classes)) if len(labels)
        ]
        if known is None:
            self.classes_ = unique_labels(*offered)
        elif not all(_all_among(labels, known) for labels in offered):
            self.classes_ = unique_labels(known, *offered)
        if classes is not None:
            self._check_class_weight(self.classes_)
        codes: Array = np.searchsorted(self.classes_, np.asarray(y)).astype(np.int32)
        if self.class_weight is not None:
            weights, X, codes = self._weighted(self._weigh_classes(weights, codes), X, codes)
        if known is not None and len(known) < len(self.classes_):
            self._relabel(np.searchsorted(self.classes_, known).astype(np.int32))
        self._feed(X, codes, weights)
        # A class is predictable from its first row on, though that row waits for the next update.
        stream = self._stream_
        if (
            stream.levels
            and stream.chunker.waiting
            and not _all_among(codes, np.unique(stream.levels[-1].labels))
        ):
            self._publish(self._settings())
        return self

    def _relabel(self, new_codes: Array) -> None:
        if "_stream_" in self.__dict__:
            self._stream_ = self._stream_.branch()
            self._stream_.relabel(new_codes)
        if summary := self.__dict__.get("_summary_"):
            self._summary_ = replace(summary, targets=new_codes[summary.targets])
        if self.__sklearn_is_fitted__():
            self._levels_ = [level.relabelled(new_codes) for level in self._levels_]
            self._stages_ = [stage.relabelled(new_codes) for stage in self._stages_]

    def _names(self, labels: Array) -> Array:
        return self.classes_[labels]

    def predict_proba(self, X: Data) -> Array:
        """Return each class's probability: the association, summed over its prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        X = self._checked(X)
        return self._read(partial(_posterior, len(self.classes_)), X)

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self.classes_[self._read(partial(_likeliest, len(self.classes_)), X, levels)]


def _all_among(values: Array, ordered: Array) -> bool:
    if values.dtype.kind != ordered.dtype.kind or values.dtype.kind == "O":
        return False
    return bool((ordered.take(ordered.searchsorted(values), mode="clip") == values).all())
