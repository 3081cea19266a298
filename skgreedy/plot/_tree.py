"""A tree of prototypes, and one row's path through it."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.path import Path

from skgreedy._core.parameters import one_of
from skgreedy._core.typing import Array, Data
from skgreedy.plot._colours import palette
from skgreedy.plot._drawing import Display, colour_bar, hide_frame
from skgreedy.plot._inputs import TREES, check_model, class_codes, one_row
from skgreedy.plot._text import Labels, class_legend
from skgreedy.plot._ticks import label_ticks, log_ticks, plain_number

# Of each level, so many of the largest nodes are offered a label.
_MOST_LABELS = 60
# The nodes of a more crowded level are thin bars, since discs would hide each other.
_MOST_DISCS = 150
_SMALLEST_AREA = 6
# About the width of a level, in points.
_LEVEL_POINTS = 540
_BAR_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])


def _across(parents: Array, levels: Array, keys: Array) -> Array:
    """Return each node's place from 0 to 1: the middle of the stretch that its leaves fill.

    Siblings are in the order of their keys, so that like colours lie together.
    """
    # The extra, last entry is the root, which a parent of -1 points to.
    widths, lefts = np.zeros((2, len(parents) + 1))
    for node in np.argsort(-levels, kind="stable"):
        widths[node] = max(widths[node], 1)
        widths[parents[node]] += widths[node]
    filled = np.zeros_like(widths)
    for node in np.lexsort((keys, levels)):
        lefts[node] = lefts[parents[node]] + filled[parents[node]]
        filled[parents[node]] += widths[node]
    return (lefts + widths / 2) / widths[-1]


class TreeDisplay(Display):
    """The nodes of a tree, level by level. A node's area grows with its training samples.

    The largest nodes of each level are named, as far as there is room, and so is every node on the
    path. In a level of more than 150 nodes, each is a thin bar.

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
    names : ndarray of shape (n_nodes,), optional
        Each node's class or cluster number, or "" for none.

    Attributes
    ----------
    nodes_ : matplotlib PathCollection
        In the order of `prototypes_`.
    edges_ : matplotlib LineCollection
    path_line_ : matplotlib Line2D or None
    names_ : list of matplotlib Text
    size_legend_ : matplotlib Legend
    colorbar_ : matplotlib Colorbar or None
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
        names: Array | None = None,
    ) -> None:
        self.parents = parents
        self.levels = levels
        self.weights = weights
        self.values = values
        self.classes = classes
        self.error_name = error_name
        self.path = path
        self.names = names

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
        X : array-like of shape (n_samples, n_features), optional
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
        labels, levels = estimator.prototype_labels_, estimator.prototype_levels_
        # Only the leaves of a clusterer are clusters.
        names = np.where(labelled | (levels == levels[-1]), labels.astype(str), "")
        return cls(
            estimator.prototype_parents_,
            levels,
            estimator.cell_weights_,
            estimator.cell_errors_ if classes is None else class_codes(classes, labels),
            classes=classes,
            error_name="Training error rate" if labelled else "Mean distortion",
            path=path,
            names=names,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        counts = np.bincount(self.levels)
        ax = self._use(ax, (9 if counts.max() > 40 else 6.4, max(4.8, 0.6 * len(counts))))
        across = _across(self.parents, self.levels, self.values)
        places = np.column_stack([across, np.r_[self.levels, -0.6]])
        edges = np.stack([places[self.parents], places[:-1]], axis=1)
        widths = np.clip(8 / np.sqrt(counts), 0.15, 1)[self.levels]
        self.edges_ = LineCollection(list(edges), colors="0.7", linewidths=widths, zorder=1)
        ax.add_collection(self.edges_)

        area_a_sample = min(300, 2500 / counts[0]) / (self.weights.max() or 1)
        areas = _SMALLEST_AREA + area_a_sample * self.weights
        self._draw_nodes(places[:-1], areas, counts[self.levels], widths**2 / 2)
        labels = Labels(ax)
        self._draw_path(places, areas, labels)
        self._name_nodes(places, areas, labels)
        self.names_ = labels.texts

        names = [f"level {level}\n{n:,} node{'s' * int(n > 1)}" for level, n in enumerate(counts)]
        label_ticks(ax.yaxis, np.arange(len(counts)), names, most=12)
        ax.set(xticks=[], xlim=(-0.02, 1.02), ylim=(len(counts) - 0.65, -0.7))
        hide_frame(ax)
        self._explain_sizes(area_a_sample)
        class_legend(ax, self.classes)
        self.colorbar_ = None
        if self.classes is None:
            self.colorbar_ = colour_bar(ax, self.nodes_, self.error_name)
        return self

    def _draw_nodes(self, places: Array, areas: Array, n_beside: Array, outlines: Array) -> None:
        crowded = n_beside > _MOST_DISCS
        style: dict[str, Any] = {"c": self.values, "cmap": "YlOrRd", "vmin": 0}
        style["vmax"] = self.values.max() or 1
        if self.classes is not None:
            style = {"c": palette(len(self.classes))[self.values]}
        self.nodes_ = self.ax_.scatter(
            places[:, 0],
            places[:, 1],
            areas,
            edgecolors="0.25",
            lw=outlines * ~crowded,
            zorder=3,
            **style,
        )
        # Markers are scaled by the root of their areas, which a bar's outline must undo.
        (disc,), sides = self.nodes_.get_paths(), np.sqrt(areas)
        half_widths = np.clip(_LEVEL_POINTS / 2 / n_beside, 0.3, 2)
        bars = _BAR_CORNERS * np.column_stack([half_widths / sides, 7 / sides])[:, None]
        shapes = [
            Path(bar, closed=True) if thin else disc
            for bar, thin in zip(bars, crowded, strict=True)
        ]
        self.nodes_.set_paths(shapes)

    def _draw_path(self, places: Array, areas: Array, labels: Labels) -> None:
        self.path_line_ = None
        if self.path is None:
            return
        x, y = places[np.r_[-1, self.path]].T
        (self.path_line_,) = self.ax_.plot(x, y, color="black", lw=2, zorder=2)
        rings = np.sqrt(areas[self.path]) + 5
        self.ax_.scatter(
            x[1:], y[1:], rings**2, facecolors="none", edgecolors="black", lw=1.5, zorder=4
        )
        for node, ring in zip(self.path, rings, strict=True):
            name = "" if self.names is None else self.names[node]
            text = f"{name}{', ' * bool(name)}n = {plain_number(self.weights[node])}"
            side = (
                "left" if places[node, 0] < 0.1 else "right" if places[node, 0] > 0.9 else "center"
            )
            labels.add(
                text,
                places[node],
                (0, -max(ring / 2, 7) - 3),
                ha=side,
                va="top",
                weight="bold",
            )

    def _name_nodes(self, places: Array, areas: Array, labels: Labels) -> None:
        if self.names is None:
            return
        on_path = np.empty(0) if self.path is None else self.path
        by_size = np.argsort(-self.weights, kind="stable")
        by_size = by_size[(self.names[by_size] != "") & ~np.isin(by_size, on_path)]
        for level in range(self.levels.max() + 1):
            # Below a bar, a name would not show which of its neighbours it belongs to.
            if np.sum(self.levels == level) <= _MOST_DISCS:
                for node in by_size[self.levels[by_size] == level][:_MOST_LABELS]:
                    shift = 0, -np.sqrt(areas[node]) / 2 - 2
                    labels.add(self.names[node], places[node], shift, va="top")

    def _explain_sizes(self, area_a_sample: float) -> None:
        most = max(self.weights.max(), 1)
        counts = log_ticks(most / 12, most, 3, integer=True)
        style: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "white", "mec": "0.25"}
        discs = [
            Line2D([], [], ms=np.sqrt(_SMALLEST_AREA + area_a_sample * n), **style) for n in counts
        ]
        texts = list(map(plain_number, counts))
        texts[-1] += " samples" if counts[-1] > 1 else " sample"
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "ncols": len(discs),
            "columnspacing": 1,
        }
        self.size_legend_ = Legend(self.ax_, discs, texts, frameon=False, fontsize="small", **place)
        # `ax.legend` holds only one legend, which is that of the classes.
        self.ax_.add_artist(self.size_legend_).set_clip_on(False)
