"""The evidence for each number of clusters."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skgreedy._core.typing import Array
from skgreedy.annealing import ODAClusterer, TreeODAClusterer
from skgreedy.plot._drawing import Display
from skgreedy.plot._inputs import check_model
from skgreedy.plot._ticks import plain_ticks


class ClusterEvidenceDisplay(Display):
    """The evidence for each number of clusters that ``n_clusters="auto"`` tried.

    One cluster has evidence 0, and the highest point wins.

    Parameters
    ----------
    n_clusters, evidence : ndarray of shape (n_tried,)
        As in a model's `cluster_evidence_`.

    Attributes
    ----------
    line_, best_ : matplotlib Line2D
        The curve, and the mark on its highest point.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skgreedy import ODAClusterer
    >>> from skgreedy.plot import ClusterEvidenceDisplay
    >>> X, _ = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> display = ClusterEvidenceDisplay.from_estimator(ODAClusterer(random_state=0).fit(X))
    >>> display.ax_.get_title()
    '3 clusters'
    """

    def __init__(self, n_clusters: Array, evidence: Array) -> None:
        self.n_clusters = n_clusters
        self.evidence = evidence

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw a model's `cluster_evidence_`.

        Parameters
        ----------
        estimator : ODAClusterer or TreeODAClusterer, fitted with n_clusters="auto"
        ax : matplotlib Axes, optional

        Returns
        -------
        ClusterEvidenceDisplay
        """
        check_model(cls, estimator, ODAClusterer, TreeODAClusterer)
        if not hasattr(estimator, "cluster_evidence_"):
            raise ValueError("This model did not count its clusters. Fit with n_clusters='auto'.")
        return cls(**estimator.cluster_evidence_).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, sizes, evidence = self._use(ax), np.asarray(self.n_clusters), np.asarray(self.evidence)
        best, top = int(sizes[evidence.argmax()]), float(evidence.max())
        ax.axhline(0, color="0.45", lw=0.8)
        (self.line_,) = ax.plot(sizes, evidence, "o-", ms=4)
        ax.set_title(f"{best} cluster{'s' * (best > 1)}")
        (self.best_,) = ax.plot([best], [top], "o", ms=11, mfc="none", mew=2)
        ax.set(xscale="log", xlabel="Number of clusters", ylabel="Evidence (higher is better)")
        plain_ticks(ax.xaxis, integer=True)
        plain_ticks(ax.yaxis)
        # Far too many clusters have evidence so low that it would flatten the peak.
        reach = max(top, 10)
        ax.set_ylim(max(evidence.min(), -reach) - reach / 10, top + reach / 5)
        return self
