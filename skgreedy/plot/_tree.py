"""A tree of prototypes, and one row's path through it."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from skgreedy._core.parameters import one_of
from skgreedy._core.typing import Array, Data
from skgreedy.plot._drawing import Display, class_legend, hide_frame, label_ticks, palette
from skgreedy.plot._inputs import TREES, check_model, class_codes, one_row


def _across(parents: Array, levels: Array) -> Array:
    """Return each node's place from 0 to 1: the middle of the stretch that its leaves fill."""
    # The extra, last entry is the root, which a parent of -1 points to.
    widths, lefts = np.zeros((2, len(parents) + 1))
    for node in np.argsort(-levels, kind="stable"):
        widths[node] = max(widths[node], 1)
        widths[parents[node]] += widths[node]
    filled = np.zeros_like(widths)
    for node in np.argsort(levels, kind="stable"):
        lefts[node] = lefts[parents[node]] + filled[parents[node]]
        filled[parents[node]] += widths[node]
    return (lefts + widths / 2) / widths[-1]


class TreeDisplay(Display):
    """The nodes of a tree, level by level. A node's area grows with its training rows.

    Parameters
    ----------
    parents, levels, weights : ndarray of shape (n_nodes,)
        A tree's `prototype_parents_`, `prototype_levels_` and `cell_weights_`.
    values : ndarray of shape (n_nodes,)
        What colours the nodes: class numbers if there are `classes`, and errors otherwise.
    classes : ndarray of shape (n_classes,), optional
    error_name : str, default="Error"
    path : ndarray of shape (n_levels,), optional
        The nodes to mark, from the first level down.

    Attributes
    ----------
    nodes_ : matplotlib PathCollection
        In the order of `prototypes_`.
    edges_ : matplotlib LineCollection
    path_line_ : matplotlib Line2D or None
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgreedy import TreeODAClusterer
    >>> from skgreedy.plot import TreeDisplay
    >>> X = load_iris().data
    >>> tree = TreeODAClusterer([3, 9], random_state=0).fit(X)
    >>> len(TreeDisplay.from_estimator(tree, X, row=7).path)
    2
    """

    def __init__(
        self,
        parents: Array,
        levels: Array,
        weights: Array,
        values: Array,
        *,
        classes: Array | None = None,
        error_name: str = "Error",
        path: Array | None = None,
    ) -> None:
        self.parents = parents
        self.levels = levels
        self.weights = weights
        self.values = values
        self.classes = classes
        self.error_name = error_name
        self.path = path

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data = None,
        *,
        row: int | None = None,
        color: str = "auto",
        ax: Axes | None = None,
    ) -> Self:
        """Draw a tree, and with X, the `decision_path` of one row.

        Parameters
        ----------
        estimator : fitted TreeODAClassifier or TreeODAClusterer
        X : array-like of shape (n_rows, n_features), optional
        row : int, optional
            The position in X of the row to follow. By default, the first.
        color : {"auto", "error"}, default="auto"
            "error" colours the nodes by `cell_errors_`; "auto" does so unless they have classes.
        ax : matplotlib Axes, optional

        Returns
        -------
        TreeDisplay
        """
        check_model(cls, estimator, *TREES)
        one_of("auto", "error").check("color", color)
        if X is None and row is not None:
            raise ValueError(f"row={row!r} is a position in X, so pass X too.")
        path = None
        if X is not None:
            path = np.sort(estimator.decision_path(one_row(X, 0 if row is None else row)).indices)
        labelled = hasattr(estimator, "classes_")
        classes = estimator.classes_ if labelled and color == "auto" else None
        labels = estimator.prototype_labels_
        return cls(
            estimator.prototype_parents_,
            estimator.prototype_levels_,
            estimator.cell_weights_,
            estimator.cell_errors_ if classes is None else class_codes(classes, labels),
            classes=classes,
            error_name="Training error rate" if labelled else "Mean distortion",
            path=path,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, counts = self._use(ax), np.bincount(self.levels)
        places = np.column_stack([_across(self.parents, self.levels), np.r_[self.levels, -0.6]])
        edges = np.stack([places[self.parents], places[:-1]], axis=1)
        widths = np.clip(8 / np.sqrt(counts), 0.15, 1)[self.levels]
        self.edges_ = LineCollection(list(edges), colors="0.7", linewidths=widths, zorder=1)
        ax.add_collection(self.edges_)
        areas = 6 + min(300, 2500 / counts[0]) * self.weights / (self.weights.max() or 1)
        style: dict[str, Any] = {"c": self.values, "cmap": "YlOrRd", "vmin": 0}
        style["vmax"] = self.values.max() or 1
        if self.classes is not None:
            style = {"c": palette(len(self.classes))[self.values]}
        x, y = places[:-1].T
        self.nodes_ = ax.scatter(
            x, y, areas, edgecolors="0.25", lw=widths**2 / 2, zorder=3, **style
        )
        self.path_line_ = None
        if self.path is not None:
            x, y = places[np.r_[-1, self.path]].T
            (self.path_line_,) = ax.plot(x, y, color="black", lw=2, zorder=2)
            rings = (np.sqrt(areas[self.path]) + 5) ** 2
            ax.scatter(x[1:], y[1:], rings, facecolors="none", edgecolors="black", lw=1.5, zorder=4)
        names = [f"level {level}\n{count:,} nodes" for level, count in enumerate(counts)]
        label_ticks(ax.yaxis, np.arange(len(counts)), names, most=10)
        ax.set(xticks=[], xlim=(-0.02, 1.02), ylim=(len(counts) - 0.75, -0.7))
        hide_frame(ax)
        class_legend(ax, self.classes)
        if self.classes is None:
            ax.figure.colorbar(self.nodes_, ax=ax, label=self.error_name, shrink=0.8)
        return self
