"""What happens as the temperature falls: the annealing curve and the bifurcation diagram."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import NullLocator
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import pairwise_distances_argmin

from skgreedy._core.columns.names import column_names
from skgreedy._core.parameters import one_of
from skgreedy._core.typing import Array
from skgreedy.plot._colours import palette, unused_colour
from skgreedy.plot._drawing import Display
from skgreedy.plot._inputs import FLAT, TREES, check_index, check_model, class_codes
from skgreedy.plot._means import prototype_table, table_means, warn_of_lost_classes
from skgreedy.plot._text import PLAIN_TEXT, Labels, class_legend
from skgreedy.plot._ticks import fit_side_by_side, log_ticks, plain_ticks, tick_texts

_CLOCKS = one_of("auto", "temperature", "rows_seen")
_GREY = "0.45"


def _clock(history: dict[str, Array], against: str) -> str:
    """Return the key of the horizontal axis. A stream's temperature may rise as well as fall."""
    _CLOCKS.check("against", against)
    if against != "auto":
        return against
    return "temperature" if (np.diff(history["temperature"]) <= 0).all() else "rows_seen"


def _set_clock(ax: Axes, against: str, times: Array) -> None:
    positive = times[times > 0]
    if against == "rows_seen":
        wide = len(positive) == len(times) and times.max() > 100 * times.min()
        ax.set(xlabel="Samples seen", xscale="log" if wide else "linear")
        plain_ticks(ax.xaxis, integer=True)
        return
    ax.set_xlabel("Temperature")
    if len(positive):
        low, high = positive.min(), positive.max()
        decades = max(np.log10(high / low), 0.1)
        # Logarithmic, with a short linear stretch that reaches the finished model at 0.
        ax.set_xscale("symlog", linthresh=low, linscale=0.15 * decades)
        for most in range(8, 1, -1):
            ticks = log_ticks(low, high, most)
            ticks = ticks if len(ticks) else np.array([float(f"{high:.3g}")])
            names = tick_texts(ticks)
            # The ticks fill only part of the axis.
            if fit_side_by_side(ax.xaxis, [*names, "final", ""]):
                break
        if (times == 0).any():
            ticks, names = np.r_[ticks, 0], [*names, "final"]
        ax.set_xticks(ticks, names)
        ax.xaxis.set_minor_locator(NullLocator())
    ax.autoscale_view()
    ax.xaxis.set_inverted(True)


class AnnealingDisplay(Display):
    """The training error and the number of prototypes, as annealing goes on.

    The point "final", at temperature 0, is the finished model. In a tree, dotted lines mark the
    deeper levels, and the number of prototypes is that of the level.

    Parameters
    ----------
    history : dict of arrays
        A model's `history_`.
    error_name : str, default="Error"
    against : {"auto", "temperature", "rows_seen"}, default="auto"
        The horizontal axis. "auto" is the temperature, unless it ever rises, as in a stream.

    Attributes
    ----------
    error_line_, size_line_ : matplotlib Line2D
    ax_, size_ax_ : matplotlib Axes
        The second is the twin on the right, for the number of prototypes.
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgreedy import ODAClassifier
    >>> from skgreedy.plot import AnnealingDisplay
    >>> model = ODAClassifier(8, random_state=0).fit(*load_iris(return_X_y=True))
    >>> AnnealingDisplay.from_estimator(model).ax_.get_xlabel()
    'Temperature'
    """

    def __init__(
        self, history: dict[str, Array], *, error_name: str = "Error", against: str = "auto"
    ) -> None:
        self.history = history
        self.error_name = error_name
        self.against = against

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, against: str = "auto", ax: Axes | None = None
    ) -> Self:
        """Draw a model's `history_`.

        Parameters
        ----------
        estimator : fitted annealing model, flat or tree
        against : {"auto", "temperature", "rows_seen"}, default="auto"
            The horizontal axis. "auto" is the temperature, unless it ever rises, as in a stream.
        ax : matplotlib Axes, optional

        Returns
        -------
        AnnealingDisplay
        """
        check_model(cls, estimator, *FLAT, *TREES)
        name = "Training error rate" if is_classifier(estimator) else "Mean distortion"
        name = "Training MSE, standardised" if is_regressor(estimator) else name
        return cls(estimator.history_, error_name=name, against=against).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        history, against = self.history, _clock(self.history, self.against)
        ax, times = self._use(ax), history[against]
        errors = history["error" if "error" in history else "distortion"]
        self.size_ax_ = sizes = ax.twinx()
        colour = unused_colour(ax)
        (self.error_line_,) = ax.plot(times, errors, "o-", color=colour, ms=4, clip_on=False)
        (self.size_line_,) = sizes.plot(
            times, history["n_prototypes"], "s--", color=unused_colour(ax), ms=3, lw=1
        )
        self.size_line_.set_drawstyle("steps-post")
        levels = Labels(ax)
        for entry in np.flatnonzero(np.diff(history["level"]) > 0) + 1:
            ax.axvline(times[entry], color=_GREY, ls=":", lw=0.8)
            name, style = f"level {history['level'][entry]}", {"ha": "right", "va": "top"}
            levels.add(
                name, (times[entry], 1), (-3, -3), xycoords=ax.get_xaxis_transform(), **style
            )
        # The names of the levels stand above the curves.
        headroom = 1.18 if levels.texts else 1.05
        _set_clock(ax, against, times)
        for axes, name, line in (
            (ax, self.error_name, self.error_line_),
            (sizes, "Number of prototypes", self.size_line_),
        ):
            axes.set_ylabel(name, color=line.get_color())
            axes.tick_params(axis="y", labelcolor=line.get_color())
            axes.set_ylim(0, headroom * np.asarray(line.get_ydata()).max() or 1)
        plain_ticks(ax.yaxis)
        plain_ticks(sizes.yaxis, integer=True)
        return self


def _links(before: Array, after: Array, codes_before: Array, codes_after: Array) -> Array:
    """Return pairs of indices: each prototype with the nearest of its class in the other stage."""
    pairs = [np.empty((0, 2), int)]
    for code in np.intersect1d(codes_before, codes_after):
        old, new = np.flatnonzero(codes_before == code), np.flatnonzero(codes_after == code)
        parents = old[pairwise_distances_argmin(after[new], before[old])]
        merged = np.setdiff1d(old, parents)
        pairs.append(np.column_stack([parents, new]))
        if len(merged):
            heirs = new[pairwise_distances_argmin(before[merged], after[new])]
            pairs.append(np.column_stack([merged, heirs]))
    return np.concatenate(pairs)


def _column(feature: int | str, names: list[str]) -> int:
    if not isinstance(feature, str):
        return check_index("feature", feature, len(names))
    if feature not in names:
        raise ValueError(f"feature={feature!r} is not a column. The first are {names[:10]}.")
    return names.index(feature)


class BifurcationDisplay(Display):
    """One coordinate of every prototype, as they split with the falling temperature.

    Lines join each prototype to the nearest one of its class in the stage before. The point
    "final", at temperature 0, is the finished model.

    Parameters
    ----------
    times : ndarray of shape (n_stages,)
    positions, codes : list of ndarray of shape (n_prototypes,)
        For each stage, the coordinates, and the class numbers (0 if there are no classes).
    links : list of ndarray of shape (n_links, 2)
        For each step, the pairs of prototypes to join, as indices before and after it.
    against : {"temperature", "rows_seen"}, default="temperature"
        What `times` holds.
    feature_name : str, optional
    classes : ndarray of shape (n_classes,), optional

    Attributes
    ----------
    points_ : matplotlib PathCollection
    lines_ : matplotlib LineCollection
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgreedy import ODAClusterer
    >>> from skgreedy.plot import BifurcationDisplay
    >>> model = ODAClusterer(3, keep_stages=True, random_state=0).fit(load_iris().data)
    >>> display = BifurcationDisplay.from_estimator(model)
    >>> len(display.positions[0]), len(display.positions[-1])
    (1, 3)
    """

    def __init__(
        self,
        times: Array,
        positions: list[Array],
        codes: list[Array],
        links: list[Array],
        *,
        against: str = "temperature",
        feature_name: str = "",
        classes: Array | None = None,
    ) -> None:
        self.times = times
        self.positions = positions
        self.codes = codes
        self.links = links
        self.against = against
        self.feature_name = feature_name
        self.classes = classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        feature: int | str | None = None,
        positions: str = "means",
        ax: Axes | None = None,
    ) -> Self:
        """Draw the stages of a model fitted with ``keep_stages=True``.

        Parameters
        ----------
        estimator : fitted ODAClassifier, ODAClusterer or ODARegressor
            A stream's stages are drawn against the rows seen.
        feature : int or str, optional
            The column to draw. By default, the one in which the prototypes spread most.
        positions : {"means", "fitted"}, default="means"
            Draw the finished model's prototypes at the means of the samples that they win, or as in
            `prototypes_`. One that has no mean is left out.
        ax : matplotlib Axes, optional

        Returns
        -------
        BifurcationDisplay
        """
        check_model(cls, estimator, *FLAT)
        stages, history = list(estimator.staged_prototypes()), estimator.history_
        if len(stages) != len(history["temperature"]):
            raise ValueError("Only some stages were kept. Fit afresh with keep_stages=True.")
        classes, names = getattr(estimator, "classes_", None), column_names(estimator)
        points = [prototypes for prototypes, _ in stages]
        codes = [
            np.zeros(len(labels), int) if classes is None else class_codes(classes, labels)
            for _, labels in stages
        ]
        numeric = ~np.isnan(points[-1][0])
        points = [np.nan_to_num(prototypes) for prototypes in points]
        spread = np.concatenate(points).std(axis=0)
        column = (
            int(np.where(numeric, spread, -1).argmax())
            if feature is None
            else _column(feature, names)
        )
        if not numeric[column]:
            raise ValueError(
                f"Prototypes have no number in column {names[column]!r}. Set feature to a numeric "
                "column."
            )
        # Units must not decide the links of a model that ignores them.
        units = np.where(spread > 0, spread, 1) if getattr(estimator, "scale", None) else 1
        centred = [(prototypes - points[0][0]) / units for prototypes in points]
        steps = zip(pairwise(centred), pairwise(codes), strict=True)
        against, drawn = _clock(history, "auto"), [prototypes[:, column] for prototypes in points]
        if (table := prototype_table(estimator, positions)) is not None:
            means = table_means(estimator, table)[:, column]
            # Of a wide sparse X, the table describes only some columns.
            drawn[-1] = drawn[-1] if np.isnan(means).all() else means
            warn_of_lost_classes(classes, codes[-1], ~np.isnan(drawn[-1]))
        return cls(
            history[against],
            drawn,
            codes,
            [_links(*both_points, *both_codes) for both_points, both_codes in steps],
            against=against,
            feature_name=names[column],
            classes=classes,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, sizes = self._use(ax), list(map(len, self.positions))
        points = np.column_stack([np.repeat(self.times, sizes), np.concatenate(self.positions)])
        n_classes = 1 if self.classes is None else len(self.classes)
        colours = palette(n_classes)[np.concatenate(self.codes)]
        firsts = np.cumsum([0, *sizes])
        steps = [links + firsts[step : step + 2] for step, links in enumerate(self.links)]
        pairs = np.concatenate([np.empty((0, 2), int), *steps])
        # Many thick lines would merge into a blot.
        width = float(np.clip(6 / np.sqrt(max(sizes)), 0.2, 1))
        self.lines_ = LineCollection(list(points[pairs]), colors=colours[pairs[:, 0]], lw=width)
        ax.add_collection(self.lines_)
        self.points_ = ax.scatter(
            points[:, 0], points[:, 1], s=14 * width, c=colours, lw=0, zorder=3
        )
        _set_clock(ax, self.against, self.times)
        ax.set_ylabel(self.feature_name, **PLAIN_TEXT)
        plain_ticks(ax.yaxis)
        class_legend(ax, self.classes)
        return self
