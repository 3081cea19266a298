"""The clusterers, flat and tree, and the answers that they share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from warnings import warn

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skgreedy._core.columns.encoder import FEATURE, Encoder
from skgreedy._core.columns.projection import Projection, fit_subspace, refit_subspace
from skgreedy._core.distributed.blocks import Blocks, is_dask
from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.distributed.passes import Passes
from skgreedy._core.holdout import Holdout
from skgreedy._core.parameters import AUTO, Constraint
from skgreedy._core.progress import name_loss, part, report
from skgreedy._core.samples import Samples
from skgreedy._core.targets import Clusterer
from skgreedy._core.typing import Array, Data, Seed, Table
from skgreedy._core.validation import check_weights
from skgreedy.annealing._base import FLAT_SIZE, AnnealingModel
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook, Scores
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._model.predictor import PrototypeModel, route
from skgreedy.annealing._solvers.cluster_tree import fit_cluster_tree
from skgreedy.annealing._solvers.clustering import fit_flat_clusters
from skgreedy.annealing._solvers.online import Stream, absorb
from skgreedy.annealing._solvers.online_clusters import LONGEST_PERIOD, ClusterStream
from skgreedy.annealing._solvers.refit import settle
from skgreedy.annealing._solvers.shape import TreeShape
from skgreedy.annealing._tasks.clustering import Clustering
from skgreedy.annealing._tree_base import BUDGETS, TREE_SIZE, TreeModel

# The singular vectors kept of a wide sparse matrix: one a cluster and some to spare, within bounds.
_AUTO_RANK, _SPARE_RANK, _MAX_RANK = 48, 16, 256
_SETTLED_ROWS = 8192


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

    def _period(self, n_rows: int) -> int:
        # Once the cells have settled, longer chunks spread the cost of their upkeep.
        longer = self.half_life is None and n_rows >= _SETTLED_ROWS
        return LONGEST_PERIOD if longer else super()._period(n_rows)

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
        with part(0.5):  # The clusters are then found once more.
            model, _ = self._solve(
                rows._replace(X=subspace.transform(rows.X)), holdout, holdout.seed, None
            )
        if model.evidence is not None:
            self._counted_ = model
        return refit_subspace(rows.X, rows.weights, self.labels_, _MAX_RANK)

    def _solve(
        self, samples: Samples, holdout: Holdout, seed: int, start: PrototypeModel | None
    ) -> tuple[PrototypeModel, Stream]:
        name_loss(self._task.error_name)
        if (counted := self.__dict__.pop("_counted_", None)) is None:
            return super()._solve(samples, holdout, seed, start)
        # The span of the centres was fitted to these rows, and would show false valleys.
        settings = self._settings(samples.X.shape[1])
        shape = replace(settings.shape, budget=len(counted.levels[-1]))
        model, stream = self._solve_with(
            replace(settings, shape=shape), samples, holdout, seed, None
        )
        model = replace(model, evidence=counted.evidence, stop_reason=counted.stop_reason)
        return model, replace(stream, budget=self.n_clusters)

    def _nearest(self, table: Table) -> tuple[Array, Array]:
        """Return each row's winner, and its divergence from it."""
        winners, distances = self._apply_to_table(partial(self._answer, readers.nearest), table).T
        distances = distances * self._levels[-1].space.size + self._encoder.lost(table)
        return winners.astype(int), distances

    def _describe_fit(self, last: Codebook, leaves: Array, weights: Array) -> None:
        self.labels_ = last.labels[leaves]
        self.inertia_ = float(last.errors.sum() * weights.mean()) * last.space.size

    def _refitted(self, level: Codebook, passes: Passes) -> Codebook:
        return settle(level, passes, is_counted=isinstance(self.n_clusters, str))

    def _describe_blocks(self, X: Data, sample_weight: Data) -> None:
        last, unit = self._levels[-1], self._training_.solver.weight_unit
        del self.labels_
        self.inertia_ = float(last.errors.sum() * unit) * last.space.size
        if self._encoder.projection:
            self.inertia_ = -self.score(X, None, sample_weight)
        self.labels_ = self.predict(X)

    def _fitted_leaves(self, rows: Samples) -> tuple[Array, Array | bool]:
        # The labels are known, and a cluster of one row has that row for its centre anyway.
        return self.labels_ if len(self.labels_) == len(rows.y) else self._leaves(rows.X), True

    def _errors(self, chunk: Samples) -> Array:
        # A root, so that a few far rows do not seem to be a change.
        distances = self._answer(readers.nearest, chunk.X)[:, 1:] * self._levels[-1].space.size
        return distances**0.25

    def _nudged(self, rest: list[Any], new: list[Any], tracker: Any) -> tuple[PrototypeModel, None]:
        """Move each centre to the mean of its rows, these included."""
        if not rest:
            return self._model_, None
        (X, _, weights), (*above, last) = self._encoded(rest), self._levels
        Z = last.space.embed(X)
        winners = last.winners(Z, route(above, X, self._beam_width()))
        shares = (weights / self._training_.solver.weight_unit).astype(Z.dtype)
        return self._model_.with_last(absorb(last, Scores(shares[None], winners[None]), Z)), None

    def _finish_call(self, table: Table, weights: Array, stream: bool) -> None:
        last = self._levels[-1]
        if stream or not weights.all() or self._encoder.projection:
            winners, distances = self._nearest(table)
            self.labels_ = last.labels[winners]
            self.inertia_ = float(weights @ np.where(weights > 0, distances, 0))
        if total := weights.sum():
            name_loss(self._task.error_name)
            report(loss=self.inertia_ / total)
        if self.stop_reason_ == "distinct_rows" and not stream:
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
    def cluster_evidence_(self) -> dict[str, Array]:
        if (found := self._model.evidence) is None:
            raise AttributeError("cluster_evidence_ needs a model fitted with n_clusters='auto'.")
        return {"n_clusters": found[0].astype(int), "evidence": found[1].copy()}

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    @property
    def cluster_centers_(self) -> Array:
        last = self._levels[-1]
        return self._in_units_of_X(last)[np.argsort(last.labels)]

    def _predict(self, X: Array, levels: list[Codebook]) -> Array:
        return self._answer(readers.labels, X, levels)

    @lazy_on_dask
    def predict_proba(self, X: Data) -> Array:
        """Return soft memberships, in proportion to ``exp(-d(x, centre) / temperature_)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        return self._apply(partial(self._answer, readers.memberships), X)

    @lazy_on_dask
    def transform(self, X: Data) -> Array:
        """Return the Euclidean distance to each centre, as KMeans does, or else the divergence.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        table = self._read_table(X)
        measure = partial(self._answer, readers.distances, levels=self._levels[-1:])
        distances = self._apply_to_table(measure, table)
        if self._encoder.projection:
            distances = np.sqrt(distances**2 + self._encoder.lost(table)[:, None])
        return distances.astype(table.dtype, copy=False)

    @lazy_on_dask
    def score_samples(self, X: Data) -> Array:
        """Return the log density of the mixture that the clusters make at `temperature_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._apply(partial(self._answer, readers.log_density), X)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Return minus the inertia: the sum of each sample's divergence from its centre.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if is_dask(X):
            self._require_fitted()
            return Blocks(X, None, sample_weight).sum(self._score_of_block)
        table = self._read_table(X)
        return self._score(table, check_weights(sample_weight, table.shape[0]))

    def _score_of_block(self, block: Any, number: int) -> float:
        return self._score(self._read_table(block.X), block.weights)

    def _score(self, table: Table, weights: Array) -> float:
        return -float(weights @ np.where(weights > 0, self._nearest(table)[1], 0))


class ODAClusterer(PrototypeClusterer):
    """Cluster by deterministic annealing: the k-means objective, less prone to local minima.

    Samples are assigned to centres (prototypes) softly, and the temperature says how softly. As it
    falls, one centre splits again and again, up to three times `n_clusters`. The pairs that add
    least inertia are then merged, and k-means steps finish the fit.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        Up to 10,000. "auto" counts the groups of samples that are separated by regions of low
        density, and gives 1 if there are no such regions. See :doc:`/clustering`.
    divergence, cooling, min_temperature, half_life, keep_stages, warm_start, n_jobs
        As in :class:`ODAClassifier`.
    categorical_features, random_state, verbose
        As in :class:`ODAClassifier`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    n_clusters_ : int
    cluster_evidence_ : dict of arrays
        With "auto": each "n_clusters" that was tried, and its "evidence". The highest wins.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The sum of each sample's divergence (by default, squared distance) from its centre.
    temperature_ : float
        The temperature of `predict_proba` and `score_samples`, fitted by maximum likelihood.
    prototypes_, n_prototypes_
        The centres and their number, under the names that all annealing models use.
    history_ : dict of arrays
        As in :class:`ODAClassifier`, with the mean "distortion" in place of "error".
    stop_reason_ : str
        "n_clusters", "best_index", "distinct_rows" or "end_of_data".
    encoded_features_, categories_
        See :doc:`/tables`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skgreedy import ODAClusterer
    >>> X, _ = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    >>> ODAClusterer(random_state=0).fit(X).n_clusters_
    4
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"n_clusters": FLAT_SIZE}
    _solver = fit_flat_clusters

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | str | None = None,
        keep_stages: bool = False,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.divergence = divergence
        self.cooling = cooling
        self.min_temperature = min_temperature
        self.half_life = half_life
        self.keep_stages = keep_stages
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _shape(self, width: int) -> TreeShape:
        return TreeShape(self.n_clusters, width, counts_leaves=True)


class TreeODAClusterer(PrototypeClusterer, TreeModel):
    """Top-down hierarchical clustering, for many clusters that are quick to fit and to search.

    The leaves are the clusters. The samples of each node (its cell) are clustered as by
    :class:`ODAClusterer` to make the next level, and nodes with more inertia get more children.

    Parameters
    ----------
    n_clusters : int, list of int or "auto", default="auto"
        The number of leaves, or the size of each level. With "auto", each cell chooses its own
        number of children as :class:`ODAClusterer` does, until none splits.
    max_depth, resolutions, beam_width, categorical_features, warm_start, n_jobs
        As in :class:`TreeODAClassifier`.
    divergence, cooling, min_temperature, half_life, random_state, verbose
        As in :class:`ODAClassifier`.

    Attributes
    ----------
    prototypes_, n_prototypes_, n_levels_, prototype_levels_, prototype_parents_
        As in :class:`TreeODAClassifier`.
    beam_width_ : int
        How many nodes of each level a sample follows in `predict`.
    cluster_evidence_ : dict of arrays
        As in :class:`ODAClusterer`, for the first level.
    cell_weights_, cell_errors_
        As in :class:`TreeODAClassifier`, with the distortion in place of the error.
    cluster_centers_, n_clusters_, labels_, inertia_, temperature_, history_, stop_reason_
        As in :class:`ODAClusterer`, for the leaves and on the columns of the last level.
    encoded_features_, categories_
        See :doc:`/tables`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import TreeODAClusterer
    >>> tree = TreeODAClusterer(100, random_state=0).fit(load_digits().data)
    >>> tree.n_clusters_, tree.n_levels_
    (100, 2)
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"n_clusters": AUTO | TREE_SIZE | BUDGETS}
    _size_name = "n_clusters"
    _solver = fit_cluster_tree

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        max_depth: int | str = "auto",
        resolutions: Sequence[Any] | None = None,
        beam_width: int | str = "auto",
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | str | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_depth = max_depth
        self.resolutions = resolutions
        self.beam_width = beam_width
        self.divergence = divergence
        self.cooling = cooling
        self.min_temperature = min_temperature
        self.half_life = half_life
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
