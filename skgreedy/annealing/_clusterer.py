"""The flat clusterer."""

from typing import ClassVar

import numpy as np

from skgreedy._core.parameters import Constraint
from skgreedy._core.typing import Array, Seed
from skgreedy.annealing._batch import Log
from skgreedy.annealing._clustering import find_clusters
from skgreedy.annealing._codebook import Codebook
from skgreedy.annealing._divergences import Divergence
from skgreedy.annealing._estimator import FLAT_SIZE
from skgreedy.annealing._layout import Layout
from skgreedy.annealing._scales import Spaces
from skgreedy.annealing._unlabelled import PrototypeClusterer


class ODAClusterer(PrototypeClusterer):
    """Cluster by deterministic annealing: the objective of k-means, without its local minima.

    One prototype splits again and again as the temperature falls, to three times `n_clusters`.
    The cheapest pairs then merge, and the cells settle at temperature 0.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        Up to 10,000. "auto" chooses up to 256, and no more than the square root of the number
        of rows, by the Calinski-Harabasz index; or 1, if the rows look like one Gaussian.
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
    warm_start : bool, default=False
        Have `fit` anneal on from the present prototypes.
    n_jobs : int, optional
        Threads for predicting.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    n_clusters_ : int
    labels_ : ndarray of shape (n_rows,)
    inertia_ : float
        The sum of each row's divergence from its centre.
    temperature_ : float
        The temperature of `predict_proba` and `score_samples`: the most likely one.
    prototypes_, n_prototypes_
        The centres and their number, under the names that all annealing models use.
    history_ : dict of arrays
        As in :class:`ODAClassifier`, with the mean "distortion" in place of "error".
    stop_reason_ : str
        "n_clusters", "best_index", "distinct_rows" or "end_of_data".

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skgreedy import ODAClusterer
    >>> X, _ = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    >>> ODAClusterer(random_state=0).fit(X).n_clusters_
    4
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"n_clusters": FLAT_SIZE}

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        divergence: str | Divergence = "squared_euclidean",
        cooling: float = 0.8,
        min_temperature: float = 0.0,
        half_life: float | None = None,
        keep_stages: bool = False,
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
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _layout(self) -> Layout:
        return Layout(self.n_clusters, self.n_features_in_, counts_leaves=True)

    def _grow(
        self, X: Array, weights: Array, spaces: Spaces, levels: list[Codebook], seed: int
    ) -> tuple[list[Codebook], list[Log]]:
        space = spaces.at(0)
        start = space.locate(self._in_columns_of_X(levels[0])) if levels else None
        size = None if isinstance(self.n_clusters, str) else int(self.n_clusters)
        schedule, rng = self._schedule(), np.random.default_rng(seed)
        cells, log = find_clusters(space, space.embed(X), weights, size, schedule, rng, start)
        log.close(cells.codebook(), cells.distortion() * space.size / len(X), schedule)
        log.stages = [stage.numbered() for stage in log.stages]
        return [cells.codebook().numbered()], [log]
