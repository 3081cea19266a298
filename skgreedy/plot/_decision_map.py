"""Prototypes over a model's predictions in the plane."""

import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation
from sklearn.base import is_regressor
from sklearn.utils import check_consistent_length

from skgreedy._core.columns.names import column_names
from skgreedy._core.parameters import integer
from skgreedy._core.typing import Array, Data
from skgreedy.plot._axes import ColumnAxis
from skgreedy.plot._colours import palette
from skgreedy.plot._drawing import Display, colour_bar
from skgreedy.plot._inputs import FLAT, TREES, check_index, check_model, class_codes
from skgreedy.plot._means import feature_columns, prototype_table, warn_of_lost_classes
from skgreedy.plot._text import PLAIN_TEXT, Labels, class_legend
from skgreedy.plot._ticks import label_ticks, plain_ticks

# With more classes than this, colours are hard to match with a legend, so names go on the map too.
_FEW_CLASSES = 10
# More prototypes than this leave no room for names.
_MOST_NAMES = 200


def _predict(model: Any, X: Data, stage: int | None) -> Array:
    return model.predict(X) if stage is None else next(islice(model.staged_predict(X), stage, None))


def _prototypes(model: Any, stage: int | None) -> tuple[Array, Array, int | None]:
    """Return the prototypes that decide a stage, their labels, and the stage counted from 0."""
    if stage is None and isinstance(model, FLAT):
        return model.prototypes_, model.prototype_labels_, None
    stages = list(model.staged_prototypes())
    if stage is None:
        return stages[-1][0], stages[-1][1], None
    stage = check_index("stage", stage, len(stages))
    return stages[stage][0], stages[stage][1], stage


def _means(model: Any, table: dict[str, Array], stage: int | None, axes: list[ColumnAxis]) -> Array:
    """Return where the samples of a stage's prototypes lie on the map."""
    columns = zip(axes, feature_columns(model, table), strict=True)
    means = np.column_stack([axis.positions_of(column) for axis, column in columns])
    if isinstance(model, FLAT):
        return means
    return means[model.prototype_levels_ == (model.n_levels_ - 1 if stage is None else stage)]


def _limits(model: Any, rows: Array, prototypes: Array) -> Array:
    both = np.vstack([rows, prototypes])
    low, high = np.nanmin(both, axis=0), np.nanmax(both, axis=0)
    margin = 0.05 * np.where(high > low, high - low, np.where(low != 0, np.abs(low), 1))
    # Other divergences have a domain, which a margin could leave.
    if model.divergence != "squared_euclidean":
        margin = np.where(high > low, 0, margin / 100)
        return np.column_stack([low, high + margin])
    return np.column_stack([low - margin, high + margin])


class DecisionMapDisplay(Display):
    """The prototypes of a model of two columns, over its predictions and the rows.

    A prototype that has a place in only one of the columns is drawn as a line, and one that has
    none is not drawn. A fitted position has no place among categories, nor in a column that its
    level does not see.

    Parameters
    ----------
    limits : ndarray of shape (2, 2)
        The first and the last grid point of each column.
    response : ndarray of shape (n_points, n_points)
        Class or cluster numbers, or a regressor's values. The second axis is the first column.
    prototypes : ndarray of shape (n_prototypes, 2)
    prototype_codes : ndarray of shape (n_prototypes,) or None
        Class or cluster numbers, or None for a regressor.
    rows : ndarray of shape (n_samples, 2)
    row_values : ndarray of shape (n_samples,)
        In the terms of `response`.
    feature_names : list of str
    classes : ndarray of shape (n_classes,), optional
    ticks : two dicts, optional
        Labels by position, for an axis of categories or dates.

    Attributes
    ----------
    surface_ : matplotlib AxesImage
    rows_, prototypes_ : matplotlib PathCollection
    lines_ : list of matplotlib Line2D
    names_ : list of matplotlib Text
        Cluster numbers, or the classes if there are more than ten.
    colorbar_ : matplotlib Colorbar or None
        For a regressor.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skgreedy import ODAClassifier
    >>> from skgreedy.plot import DecisionMapDisplay
    >>> X, y = make_moons(300, noise=0.1, random_state=0)
    >>> model = ODAClassifier(6, random_state=0).fit(X, y)
    >>> DecisionMapDisplay.from_estimator(model, X, y).response.shape
    (300, 300)
    """

    def __init__(
        self,
        *,
        limits: Array,
        response: Array,
        prototypes: Array,
        prototype_codes: Array | None,
        rows: Array,
        row_values: Array,
        feature_names: list[str],
        classes: Array | None = None,
        ticks: Sequence[dict[float, str]] = ({}, {}),
    ) -> None:
        self.limits = limits
        self.response = response
        self.prototypes = prototypes
        self.prototype_codes = prototype_codes
        self.rows = rows
        self.row_values = row_values
        self.feature_names = feature_names
        self.classes = classes
        self.ticks = ticks

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data = None,
        *,
        stage: int | None = None,
        positions: str = "means",
        grid_resolution: int = 300,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a model over the region that X and the prototypes cover.

        Parameters
        ----------
        estimator : fitted annealing model, flat or tree
        X : array-like of shape (n_samples, 2)
        y : array-like of shape (n_samples,), optional
            Colours the rows; by default their predictions do. Clusterers ignore it.
        stage : int, optional
            Draw this stage of `staged_predict`: a level of a tree, or an entry of the `history_`
            of a flat model with ``keep_stages=True``.
        positions : {"means", "fitted"}, default="means"
            Draw the mean of the samples that each prototype wins, or `prototypes_`. A prototype
            that has no mean is left out. A flat model keeps no means for its earlier stages, whose
            prototypes are drawn where annealing had them.
        grid_resolution : int, default=300
            Points along each side, up to 2,000.
        ax : matplotlib Axes, optional

        Returns
        -------
        DecisionMapDisplay
        """
        check_model(cls, estimator, *FLAT, *TREES)
        integer(2, 2000).check("grid_resolution", grid_resolution)
        if estimator.n_features_in_ != 2:
            raise ValueError(
                f"A decision map needs a model of 2 columns, and this has "
                f"{estimator.n_features_in_}. Fit one on two, or use PrototypeImageDisplay."
            )
        prototypes, labels, stage = _prototypes(estimator, stage)
        values, axes = _predict(estimator, X, stage), ColumnAxis.of_columns(estimator, X)
        rows = np.column_stack([axis.positions for axis in axes])
        early = isinstance(estimator, FLAT) and stage not in (
            None,
            len(estimator.history_["level"]) - 1,
        )
        if (table := prototype_table(estimator, positions)) is not None and not early:
            prototypes = _means(estimator, table, stage, axes)
        classes, regressor = getattr(estimator, "classes_", None), is_regressor(estimator)
        if values.size != len(rows):
            raise ValueError(f"A decision map shows one output, and this has {values.shape[1]}.")
        if y is not None and (regressor or classes is not None):
            values = np.ravel(y)
            check_consistent_length(rows, values)
        limits = _limits(estimator, rows, prototypes)
        grid = np.meshgrid(*(np.linspace(low, high, grid_resolution) for low, high in limits))
        columns = [axis.values_at(part.ravel()) for axis, part in zip(axes, grid, strict=True)]
        with warnings.catch_warnings():
            # The names were checked on X, and the grid has the same columns.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            response = _predict(estimator, np.column_stack(columns), stage)
        if classes is not None:
            response, values, labels = (class_codes(classes, a) for a in (response, values, labels))
            warn_of_lost_classes(classes, labels, ~np.isnan(prototypes).all(axis=1))
        return cls(
            limits=limits,
            response=response.reshape(grid[0].shape),
            prototypes=prototypes,
            prototype_codes=None if regressor else labels,
            rows=rows,
            row_values=values.ravel(),
            feature_names=column_names(estimator),
            classes=classes,
            ticks=[axis.ticks(*ends) for axis, ends in zip(axes, limits, strict=True)],
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, codes = self._use(ax), self.prototype_codes
        scale: dict[str, Any]
        if codes is None:
            fills = np.ones((len(self.prototypes), 4))
            # The samples set the scale, lest a wild prediction in an empty corner flatten it.
            scale = {
                "cmap": "viridis",
                "norm": Normalize(self.row_values.min(), self.row_values.max()),
            }
        else:
            colours = palette(codes.max() + 1 if self.classes is None else len(self.classes))
            fills = colours[codes]
            scale = {"cmap": ListedColormap(colours), "norm": Normalize(-0.5, len(colours) - 0.5)}
        half_cell = np.diff(self.limits) / (2 * len(self.response) - 2)
        left, right, bottom, top = (self.limits + half_cell * [-1, 1]).ravel()
        self.surface_ = ax.imshow(
            self.response,
            extent=(left, right, bottom, top),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            alpha=1 if codes is None else 0.22,
            **scale,
        )
        x, y = self.rows.T
        # Without an outline, a row that a regressor fits well would vanish.
        outline: Any = {"edgecolors": "white", "lw": 0.25 if codes is None else 0}
        self.rows_ = ax.scatter(x, y, c=self.row_values, s=7, alpha=0.8, **outline, **scale)
        unseen = np.isnan(self.prototypes)
        whole = ~unseen.any(axis=1)
        x, y = self.prototypes[whole].T
        size = np.clip(2500 / len(fills), 20, 60)
        self.prototypes_ = ax.scatter(x, y, c=fills[whole], s=size, edgecolors="black", zorder=3)
        self.prototypes_.set_path_effects([withStroke(linewidth=2.5, foreground="white")])
        half = unseen.sum(axis=1) == 1
        self.lines_ = [
            ax.axvline(x, color=fill) if np.isnan(y) else ax.axhline(y, color=fill)
            for (x, y), fill in zip(self.prototypes[half], fills[half], strict=True)
        ]
        self.names_ = self._name(whole, np.sqrt(size) / 2 + 1)
        for axis, ticks in zip((ax.xaxis, ax.yaxis), self.ticks, strict=True):
            if ticks:
                label_ticks(axis, np.array(list(ticks)), list(ticks.values()), most=30)
            else:
                plain_ticks(axis)
        ax.set_xlabel(self.feature_names[0], **PLAIN_TEXT)
        ax.set_ylabel(self.feature_names[1], **PLAIN_TEXT)
        class_legend(ax, self.classes)
        self.colorbar_ = None
        if codes is None:
            below, above = (
                self.response.min() < self.row_values.min(),
                self.response.max() > self.row_values.max(),
            )
            extend = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
            self.colorbar_ = colour_bar(ax, self.surface_, "Prediction", extend=extend)
        return self

    def _name(self, drawn: Any, radius: float) -> list[Annotation]:
        """Write each class or cluster above the prototype that is most central among its own."""
        labels, codes = Labels(self.ax_), self.prototype_codes
        if codes is None or (self.classes is not None and len(self.classes) <= _FEW_CLASSES):
            return []
        present = np.unique(codes[drawn])
        for code in present if len(present) <= _MOST_NAMES else []:
            own = self.prototypes[drawn & (codes == code)]
            offsets = (own - np.median(own, axis=0)) / np.ptp(self.limits, axis=1)
            name = code if self.classes is None else self.classes[code]
            labels.add(name, own[np.hypot(*offsets.T).argmin()], (0, radius), va="bottom")
        return labels.texts
