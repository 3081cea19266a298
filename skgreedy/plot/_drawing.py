"""Axes, colours and legends that the displays share."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from skgreedy._core.typing import Array

# For users' text, which matplotlib would otherwise read as a formula between dollar signs.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_LEGEND_ENTRIES = 20


class Display:
    """Base of the displays."""

    def _use(self, ax: Axes | None) -> Axes:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_


def palette(n_colours: int) -> Array:
    """Return distinct colours as RGBA rows."""
    if n_colours <= 20:
        dark_then_light = np.r_[0:20:2, 1:20:2]
        return plt.get_cmap("tab20")(dark_then_light[:n_colours])
    # Steps of the golden ratio keep neighbouring numbers far apart in hue.
    return plt.get_cmap("turbo")(0.05 + 0.9 * (np.arange(n_colours) * 0.618034 % 1))


def plain_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], **style: Any) -> None:
    # The labels go in afterwards, because `legend` hides those that start with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), fontsize="small", **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN_TEXT)


def class_legend(ax: Axes, classes: Array | None) -> None:
    """Name the colours of `palette` beside the axes, unless they are too many to tell apart."""
    if classes is not None and len(classes) <= _MOST_LEGEND_ENTRIES:
        dots = [Line2D([], [], ls="", marker="o", color=c) for c in palette(len(classes))]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        plain_legend(ax, dots, list(classes), frameon=False, handletextpad=0, **place)


def hide_frame(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def mosaic(tiles: dict[tuple[int, int], Array]) -> tuple[Array, Array, Array]:
    """Put each tile at its (row, column), with NaN between them.

    Return the picture, and the centres of its rows and of its columns.
    """
    height, width, *colours = next(iter(tiles.values())).shape
    n_rows, n_columns = np.max(list(tiles), axis=0) + 1
    # Enlarging small tiles keeps the gaps thin beside them.
    zoom, gap = -(-24 // max(height, width)), 1 + max(height, width) // 48
    height, width = height * zoom, width * zoom
    tops, lefts = np.arange(n_rows) * (height + gap), np.arange(n_columns) * (width + gap)
    picture = np.full((tops[-1] + height, lefts[-1] + width, *colours), np.nan)
    for (row, column), tile in tiles.items():
        top, left = tops[row], lefts[column]
        picture[top : top + height, left : left + width] = tile.repeat(zoom, 0).repeat(zoom, 1)
    return picture, tops + (height - 1) / 2, lefts + (width - 1) / 2


def label_ticks(axis: Any, places: Array, labels: Sequence[Any], most: int = 20) -> None:
    """Label evenly spaced places, at most `most` of them."""
    step = -(-len(labels) // most)
    axis.set_ticks(places[::step], list(map(str, labels[::step])), **PLAIN_TEXT)
