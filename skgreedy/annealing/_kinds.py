"""What a flat estimator and a tree of the same kind share: the task, and the answers."""

from dataclasses import replace
from functools import partial
from typing import Any
from warnings import warn

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skgreedy._core.chunks import concatenate
from skgreedy._core.columns.encoder import FEATURE, Encoder
from skgreedy._core.columns.projection import Projection, fit_subspace, refit_subspace
from skgreedy._core.holdout import Holdout
from skgreedy._core.samples import Samples
from skgreedy._core.targets import Classifier, Clusterer
from skgreedy._core.typing import Array, Data, Table
from skgreedy._core.validation import check_weights
from skgreedy.annealing._base import AnnealingModel
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._solvers.online_classes import ClassifierStream
from skgreedy.annealing._solvers.online_clusters import ClusterStream
from skgreedy.annealing._tasks.classification import Classification
from skgreedy.annealing._tasks.clustering import Clustering

# The singular vectors kept of a wide sparse matrix: one a cluster and some to spare, within bounds.
_AUTO_RANK, _SPARE_RANK, _MAX_RANK = 48, 16, 256


class PrototypeClassifier(Classifier, AnnealingModel):
    _task = Classification()
    _stream = ClassifierStream

    def _relabelled(self, model: Any, state: Any, new_codes: Array) -> tuple[Any, Any]:
        return model.relabelled(new_codes), state.relabelled(new_codes)

    def _finish_call(self, table: Table, weights: Array) -> None:
        """Make a class predictable from its first row on, though that row waits for its chunk."""
        waiting, stream = self._training_.chunker.waiting, self._training_.solver
        if not waiting:
            return
        *above, last = self._levels
        labels = waiting[-1][1]
        known = np.bincount(last.labels, minlength=len(self.classes_))[labels].all()
        if not known or len(last) > len(stream.levels[-1]):
            rows = Samples(*concatenate(waiting))
            rows = rows._replace(X=self._encoder_.transform(rows.X))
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
        return self._apply(self._outputs, X)

    def _outputs(self, X: Array) -> Array:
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

    def _subspace(self, rows: Samples, holdout: Holdout, stream: bool) -> Projection:
        """Find clusters on the leading singular vectors, and return the span of their centres."""
        if self.divergence != "squared_euclidean":
            raise ValueError(
                f"X is sparse and has {rows.X.shape[1]:,} columns, which only divergence="
                "'squared_euclidean' can take. Use that, keep fewer columns, or pass a dense X."
            )
        wanted = _AUTO_RANK if isinstance(self.n_clusters, str) else np.max(self.n_clusters)
        rank, rng = min(wanted + _SPARE_RANK, _MAX_RANK), np.random.default_rng(holdout.seed)
        subspace = fit_subspace(rows.X, rows.weights, rank, rng)
        if stream:  # Its first rows do not show all its clusters.
            return subspace
        self._encoder_ = Encoder(np.empty(0, FEATURE), projection=subspace)
        self._solve(rows._replace(X=subspace.transform(rows.X)), holdout, holdout.seed, None)
        return refit_subspace(rows.X, rows.weights, self.labels_, _MAX_RANK)

    def _nearest(self, table: Table) -> tuple[Array, Array]:
        """Return each row's winner, and its divergence from it."""
        winners, distances = self._apply_to_table(partial(self._answer, readers.nearest), table).T
        distances = distances * self._levels[-1].space.size + self._encoder_.lost(table)
        return winners.astype(int), distances

    def _describe_fit(self, last: Codebook, leaves: Array, weights: Array) -> None:
        self.labels_ = last.labels[leaves]
        self.inertia_ = float(last.errors.sum() * weights.mean()) * last.space.size

    def _finish_call(self, table: Table, weights: Array) -> None:
        last, streaming = self._levels[-1], self._training_.chunker.n_released > 0
        if streaming or not weights.all() or self._encoder_.projection:
            winners, distances = self._nearest(table)
            self.labels_ = last.labels[winners]
            self.inertia_ = float(weights @ np.where(weights > 0, distances, 0))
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
        return self._apply(partial(self._answer, readers.memberships), X)

    def transform(self, X: Data) -> Array:
        """Return the Euclidean distance to each centre, as KMeans does, or else the divergence.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        table = self._read_table(X)
        measure = partial(self._answer, readers.distances, levels=self._levels[-1:])
        distances = self._apply_to_table(measure, table)
        if self._encoder_.projection:
            distances = np.sqrt(distances**2 + self._encoder_.lost(table)[:, None])
        return distances.astype(table.dtype, copy=False)

    def score_samples(self, X: Data) -> Array:
        """Return the log density of the mixture that the clusters make at `temperature_`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._apply(partial(self._answer, readers.log_density), X)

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
        table = self._read_table(X)
        weights = check_weights(sample_weight, table.shape[0])
        return -float(weights @ np.where(weights > 0, self._nearest(table)[1], 0))
