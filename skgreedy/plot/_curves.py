"""Prototypes of signals, as curves."""

import math
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from skgreedy._core.parameters import NONE, integer, one_of
from skgreedy._core.typing import Array, Data
from skgreedy.plot._colours import palette
from skgreedy.plot._drawing import Display
from skgreedy.plot._inputs import check_index
from skgreedy.plot._selection import select
from skgreedy.plot._text import PLAIN_TEXT, plain_legend
from skgreedy.plot._ticks import plain_number, plain_ticks
from skgreedy.plot._time import Clock
from skgreedy.wavelets import WaveletPyramid

# More curves in one panel hide each other.
_MOST_IN_A_PANEL = 4
# The share of a panel's height that its name and its legend take.
_HEADROOM = 0.3


def _one_channel(values: Array, shape: Any, channels: str | None, channel: int) -> Array:
    (NONE | one_of("first", "last")).check("channels", channels)
    if shape is not None:
        if np.prod(shape) != values[0].size:
            raise ValueError(f"shape={shape} does not hold a prototype's {values[0].size} values.")
        values = values.reshape(len(values), *np.atleast_1d(shape))
    if values.ndim != (3 if channels else 2):
        raise ValueError(
            f"Samples of shape {values.shape[1:]} are not signals with channels={channels!r}. For "
            "several channels, set channels to 'first' or 'last', and for flat samples `shape` "
            "too. For images, use PrototypeImageDisplay."
        )
    values = np.moveaxis(values, -1, 1) if channels == "last" else values
    values = values.reshape(len(values), -1, values.shape[-1])
    return values[:, check_index("channel", channel, values.shape[1])]


class PrototypeCurveDisplay(Display):
    """Prototypes of signals as curves, with a panel for each class or cluster.

    All panels have the same scales. A legend gives the number of samples behind each curve.

    Parameters
    ----------
    curves : ndarray of shape (n_curves, n_timesteps)
    panels : list of str
        For each curve, the name of its panel.
    weights : ndarray of shape (n_curves,), optional
        The number of samples behind each curve.
    sampling_rate : float, optional
        In Hz.
    value_name : str, default="Value"

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One for each curve.
    axes_ : list of matplotlib Axes
        The panels.
    ax_ : matplotlib Axes
        The invisible frame around them.
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import ODAClusterer
    >>> from skgreedy.plot import PrototypeCurveDisplay
    >>> waves = np.sin(np.outer([2, 5, 9] * 20, np.linspace(0, 6, 100)))
    >>> X = np.random.default_rng(0).normal(waves, 0.3)
    >>> model = ODAClusterer(3, random_state=0).fit(X)
    >>> display = PrototypeCurveDisplay.from_estimator(model, sampling_rate=100)
    >>> display.curves.shape, display.axes_[-1].get_xlabel()
    ((3, 100), 'Time (s)')
    """

    def __init__(
        self,
        curves: Array,
        panels: list[str],
        *,
        weights: Array | None = None,
        sampling_rate: float | None = None,
        value_name: str = "Value",
    ) -> None:
        self.curves = curves
        self.panels = panels
        self.weights = weights
        self.sampling_rate = sampling_rate
        self.value_name = value_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data = None,
        *,
        sampling_rate: float | None = None,
        positions: str = "means",
        level: int = -1,
        pyramid: WaveletPyramid | None = None,
        shape: tuple[int, ...] | None = None,
        channels: str | None = None,
        channel: int = 0,
        max_curves: int = 24,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the prototypes of a model of signals.

        Parameters
        ----------
        estimator : fitted annealing model, flat or tree
            With X, it may be a Pipeline that ends in one.
        X : array-like of shape (n_samples, ...), optional
            Signals to average in place of the training samples.
        sampling_rate : float, optional
            In Hz. It puts the time axis in seconds.
        positions : {"means", "fitted"}, default="means"
            Draw the mean of the samples that each prototype wins, or `prototypes_`. A prototype
            that has no mean is left out.
        level : int, default=-1
            The level of a tree.
        pyramid : fitted WaveletPyramid, optional
            If the model's first features are this pyramid's, turn them back into signals.
        shape : tuple of int, optional
            The shape of one sample, if it has several channels and is flat.
        channels : {"first", "last"}, optional
            The axis of a sample that holds channels. By default, that of `pyramid`.
        channel : int, default=0
        max_curves : int, default=24
            Draw only the prototypes with most samples. Each class gets an equal share, of one to
            four curves.
        ax : matplotlib Axes, optional

        Returns
        -------
        PrototypeCurveDisplay
        """
        integer(1).check("max_curves", max_curves)
        if (classes := getattr(estimator, "classes_", None)) is not None:
            max_curves = min(max_curves, _MOST_IN_A_PANEL * len(classes))
        chosen = select(cls, estimator, X, positions, level, pyramid, max_curves)
        channels = channels or getattr(pyramid, "channels", None)
        names = chosen.names if classes is None else classes[chosen.codes]
        assert names is not None
        return cls(
            _one_channel(chosen.values, shape, channels, channel),
            [f"{chosen.kind} {name}" for name in names],
            weights=chosen.weights,
            sampling_rate=sampling_rate,
            value_name=chosen.value_name,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        clock, names = Clock(self.sampling_rate), list(dict.fromkeys(self.panels))
        n_columns = math.ceil(math.sqrt(len(names) / 3))
        n_rows = math.ceil(len(names) / n_columns)
        ax = self._use(ax, (max(6.4, 0.8 + 2.4 * n_columns), max(3.2, 0.6 + 1.3 * n_rows)))
        ax.set_axis_off()
        self.axes_: list[Axes] = []
        lines: dict[int, Line2D] = {}
        for place, name in enumerate(names):
            row, column = divmod(place, n_columns)
            panel = self._add_panel(row, column, n_rows, n_columns)
            own = [index for index, panel_name in enumerate(self.panels) if panel_name == name]
            lines |= dict(zip(own, self._fill(panel, name, own, clock), strict=True))
            clock.label(panel)
            if place + n_columns < len(names):
                panel.set_xlabel("")
                panel.tick_params(labelbottom=False)
            if column:
                panel.tick_params(labelleft=False)
            elif row == (n_rows - 1) // 2:
                panel.set_ylabel(self.value_name)
        self.lines_ = [lines[index] for index in range(len(self.curves))]

        low, high = np.nanmin(self.curves), np.nanmax(self.curves)
        span, first = high - low or 1, self.axes_[0]
        first.set_ylim(low - 0.05 * span, high + span * _HEADROOM / (1 - _HEADROOM))
        first.set_xlim(0, max(self.curves.shape[1] - 1, 1) / clock.rate)
        plain_ticks(first.yaxis)
        return self

    def _add_panel(self, row: int, column: int, n_rows: int, n_columns: int) -> Axes:
        # A tenth of a panel parts it from the next.
        width, height = 1 / (1.1 * n_columns - 0.1), 1 / (1.1 * n_rows - 0.1)
        bounds = 1.1 * width * column, 1 - height * (1.1 * row + 1), width, height
        first = self.axes_[0] if self.axes_ else None
        panel = self.ax_.inset_axes(bounds, sharex=first, sharey=first)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize="small")
        self.axes_.append(panel)
        return panel

    def _fill(self, panel: Axes, name: str, own: list[int], clock: Clock) -> list[Line2D]:
        times = clock.times(self.curves.shape[1])
        lines = [
            panel.plot(times, self.curves[index], color=colour, lw=1.2, zorder=3 - rank / len(own))[
                0
            ]
            for rank, (index, colour) in enumerate(zip(own, palette(len(own)), strict=True))
        ]
        place: dict[str, Any] = {
            "xycoords": "axes fraction",
            "textcoords": "offset points",
            "va": "top",
        }
        panel.annotate(name, (0, 1), (4, 0), size="small", weight="bold", **place, **PLAIN_TEXT)
        if self.weights is not None:
            counts = [plain_number(weight) for weight in self.weights[own]]
            tight = {"handlelength": 0.8, "handletextpad": 0.3, "columnspacing": 0.7}
            plain_legend(
                panel,
                lines,
                [f"n = {count}" for count in counts],
                loc="upper right",
                ncols=2,
                fontsize="x-small",
                frameon=False,
                borderpad=0,
                borderaxespad=0,
                labelspacing=0.1,
                **tight,
            )
        return lines
