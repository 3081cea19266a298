"""What the clusterers share: memberships, distances and the density."""

from abc import abstractmethod
from typing import Self
from warnings import warn

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights, draw_seed
from skgreedy.annealing._batch import Log
from skgreedy.annealing._clustering import with_density
from skgreedy.annealing._codebook import Codebook
from skgreedy.annealing._divergences import resolve
from skgreedy.annealing._estimator import AnnealingModel
from skgreedy.annealing._kernels import ABSENT, associate
from skgreedy.annealing._online_clusters import ClusterStream
from skgreedy.annealing._scales import Spaces


def _labels(level: Codebook, Z: Array, beam: Array | None) -> Array:
    return level.labels[level.winners(Z, beam)]


def _nearest(level: Codebook, Z: Array, beam: Array | None) -> Array:
    return np.column_stack(level.nearest(Z, beam))


def _memberships(level: Codebook, Z: Array, beam: Array | None) -> Array:
    return level.posterior(level.score(Z, beam), len(level), doubt=0)


def _distances(level: Codebook, Z: Array, beam: Array | None) -> Array:
    space, points = level.space, level.points[np.argsort(level.labels)].astype(Z.dtype)
    values = (space.from_centre(Z[:, :-1])[:, None] - Z @ space.affine(points).T).clip(0)
    # The product loses the small distances to rounding, so those to the nearest are redone.
    nearest = values.argmin(axis=1)
    values[np.arange(len(Z)), nearest] = space.to_own(Z, points, nearest)
    if space.euclidean:
        return (np.sqrt(values) * np.sqrt(space.size)).astype(Z.dtype)
    return values * space.size


def _log_density(level: Codebook, Z: Array, beam: Array | None) -> Array:
    """The saddle-point density of the divergence's exponential family, exact for the Gaussian."""
    space, scores = level.space, level.score(Z, beam)
    log_masses = np.log(level.masses / level.masses.sum() + 1e-300)
    values = np.maximum(scores.values + scores.per_candidate(log_masses), ABSENT).astype(Z.dtype)
    best, _, totals = associate(values, np.ones(len(Z), Z.dtype))
    winners = scores.prototypes[best, np.arange(len(Z))] if scores.prototypes.size else best
    top = log_masses[winners] - space.to_own(Z, level.points, winners) / level.temperature
    curvatures = resolve(space.divergence).curvature(space.restore(Z[:, :-1]))
    volume = np.log(curvatures / (2 * np.pi * level.temperature * space.size)).sum(axis=1) / 2
    return top + np.log(totals) + volume


class PrototypeClusterer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, AnnealingModel
):
    """Base of the flat clusterer and the tree. Its last level's labels number the clusters."""

    _error_name = "distortion"
    n_clusters: int | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _new_stream(self, seed: int) -> ClusterStream:
        return ClusterStream(seed)

    def _error_unit(self, level: Codebook) -> float:
        return level.space.size

    @abstractmethod
    def _grow(
        self, X: Array, weights: Array, spaces: Spaces, levels: list[Codebook], seed: int
    ) -> tuple[list[Codebook], list[Log]]: ...

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        every_row, start = self._begin(X, self.warm_start)
        every_weight = check_weights(sample_weight, len(every_row))
        weights, X = self._weighted(every_weight, every_row)
        relative, seed, layout = (
            weights / weights.mean(),
            draw_seed(self.random_state),
            self._layout(),
        )
        for precision in ("float32", "float64"):
            spaces = Spaces(self.divergence, X, None, relative, layout, seed, precision)
            levels, logs = self._grow(X, relative, spaces, list(start), seed)
            self._store(levels, logs, weights, layout.beam_width)
            last = levels[-1]
            winners, distances = self._read(_nearest, every_row).T
            winners, distances = winners.astype(np.int32), np.where(every_weight > 0, distances, 0)
            last = last.tallied(winners, every_weight / weights.mean(), distances)
            # Tight clusters far apart are more than float32 can resolve.
            reach = last.masses @ last.space.from_centre(last.points)
            if last.space.precision == "float64" or last.errors.sum() > 1e-4 * reach:
                break
        some = slice(0, None, 1 + len(X) // 2000)
        last = with_density(last, last.space.embed(X[some]), weights[some])
        self._levels_ = [*levels[:-1], last]
        self.temperature_ = last.temperature * last.space.size
        self.labels_ = last.labels[winners]
        self.inertia_ = float(every_weight @ distances) * last.space.size
        if isinstance(self.n_clusters, str):
            self.stop_reason_ = "best_index"
        elif len(last) == np.ravel(self.n_clusters)[-1]:
            self.stop_reason_ = "n_clusters"
        else:
            self.stop_reason_ = "distinct_rows"
            warn(
                f"X has too few distinct rows for n_clusters={self.n_clusters}, so there are "
                f"{len(last)} clusters.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn from one more batch, and set `labels_` and `inertia_` for it.

        The model does not depend on how the stream is cut, and a cluster keeps its label.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        X, weights = self._begin_batch(X, sample_weight)
        self._feed(*self._weighted(weights, X)[::-1])
        last = self._levels_[-1]
        self.temperature_ = last.temperature * last.space.size
        winners, distances = self._read(_nearest, X).T
        self.labels_ = last.labels[winners.astype(int)]
        self.inertia_ = float(weights @ np.where(weights > 0, distances, 0)) * last.space.size
        return self

    @property
    def n_clusters_(self) -> int:
        return len(self._levels[-1])

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    @property
    def cluster_centers_(self) -> Array:
        last = self._levels[-1]
        return self._in_columns_of_X(last)[np.argsort(last.labels)]

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self._read(_labels, X, levels)

    def predict_proba(self, X: Data) -> Array:
        """Return soft memberships, in proportion to ``exp(-d(x, centre) / temperature_)``.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        return self._read(_memberships, self._checked(X))

    def transform(self, X: Data) -> Array:
        """Return the Euclidean distance to each centre, as KMeans does, or else the divergence.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        X = self._checked(X)
        return self._read(_distances, X, self._levels_[-1:]).astype(X.dtype, copy=False)

    def score_samples(self, X: Data) -> Array:
        """Return the log density of the mixture that the clusters make at `temperature_`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._read(_log_density, self._checked(X))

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
        X = self._checked(X)
        weights, X = self._weighted(check_weights(sample_weight, len(X)), X)
        return -float(weights @ self._read(_nearest, X)[:, 1]) * self._levels_[-1].space.size
