"""What a flat estimator and a tree of the same kind share: the task, and the answers."""

from dataclasses import replace
from functools import partial
from typing import Any
from warnings import warn

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skgreedy._core.samples import Samples
from skgreedy._core.targets import Classifier, Clusterer
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights
from skgreedy.annealing._base import AnnealingModel
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._solvers.online_classes import ClassifierStream
from skgreedy.annealing._solvers.online_clusters import ClusterStream
from skgreedy.annealing._tasks.classification import Classification
from skgreedy.annealing._tasks.clustering import Clustering


class PrototypeClassifier(Classifier, AnnealingModel):
    _task = Classification()
    _stream = ClassifierStream

    def _relabelled(self, model: Any, state: Any, new_codes: Array) -> tuple[Any, Any]:
        return model.relabelled(new_codes), state.relabelled(new_codes)

    def _describe_rows(self, X: Array, weights: Array) -> None:
        """Make a class predictable from its first row on, though that row waits for its chunk."""
        waiting, stream = self._training_.chunker.waiting, self._training_.solver
        if not waiting:
            return
        *above, last = self._levels
        labels = waiting[-1][1]
        known = np.bincount(last.labels, minlength=len(self.classes_))[labels].all()
        if not known or len(last) > len(stream.levels[-1]):
            rows = Samples(*map(np.concatenate, zip(*waiting, strict=True)))
            last = stream.with_waiting_classes(rows, self._settings(rows.X.shape[1]))
            self._model_ = replace(self._model_, levels=[*above, last])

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
        X = self._read(X)
        return self._answer(partial(readers.posterior, len(self.classes_)), X)

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self.classes_[
            self._answer(partial(readers.likeliest_class, len(self.classes_)), X, levels)
        ]


class PrototypeClusterer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer, AnnealingModel
):
    """The labels of its last level number the clusters."""

    _task = Clustering()
    _stream = ClusterStream
    n_clusters: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _describe_fit(self, last: Codebook, leaves: Array, weights: Array) -> None:
        self.labels_ = last.labels[leaves]
        self.inertia_ = float(last.errors.sum() * weights.mean()) * last.space.size

    def _describe_rows(self, X: Array, weights: Array) -> None:
        last, streaming = self._levels[-1], self._training_.chunker.n_released > 0
        if streaming or not weights.all():
            winners, distances = self._answer(readers.nearest, X).T
            self.labels_ = last.labels[winners.astype(int)]
            self.inertia_ = float(weights @ np.where(weights > 0, distances, 0)) * last.space.size
        if self.stop_reason_ == "distinct_rows" and not streaming:
            warn(
                f"X has too few distinct rows for n_clusters={self.n_clusters}, so there are "
                f"{len(last)} clusters.",
                ConvergenceWarning,
                stacklevel=5,
            )

    @property
    def temperature_(self) -> float:
        return self._levels[-1].temperature * self._levels[-1].space.size

    @property
    def n_clusters_(self) -> int:
        return len(self._levels[-1])

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    @property
    def cluster_centers_(self) -> Array:
        last = self._levels[-1]
        return self._in_units_of_X(last)[np.argsort(last.labels)]

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self._answer(readers.labels, X, levels)

    def predict_proba(self, X: Data) -> Array:
        """Return soft memberships, in proportion to ``exp(-d(x, centre) / temperature_)``.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        return self._answer(readers.memberships, self._read(X))

    def transform(self, X: Data) -> Array:
        """Return the Euclidean distance to each centre, as KMeans does, or else the divergence.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        X = self._read(X)
        return self._answer(readers.distances, X, self._levels[-1:]).astype(X.dtype, copy=False)

    def score_samples(self, X: Data) -> Array:
        """Return the log density of the mixture that the clusters make at `temperature_`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._answer(readers.log_density, self._read(X))

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Return minus the inertia: the sum of each row's divergence from its centre.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        X = self._read(X)
        X, _, weights = self._weighted(X, np.zeros(len(X)), check_weights(sample_weight, len(X)))
        return (
            -float(weights @ self._answer(readers.nearest, X)[:, 1]) * self._levels[-1].space.size
        )
