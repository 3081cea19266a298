"""Figures, colour bars and mosaics that the displays share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.layout_engine import ConstrainedLayoutEngine

from skgreedy._core.typing import Array
from skgreedy.plot._ticks import plain_ticks


class Display:
    """Base of the displays."""

    def _use(self, ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
        """Take `ax`, or make a figure: of `size` inches, or else of the user's default size."""
        if ax is None:
            # The margin allows for colour bars and strips, which the layout places only roughly.
            layout = ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1, compress=True)
            ax = plt.subplots(figsize=size, layout=layout)[1]
        self.ax_ = ax
        self.figure_ = self.ax_.figure
        return self.ax_


def colour_bar(ax: Axes, colours: Any, label: str, **style: Any) -> Colorbar:
    """Add a labelled bar that is as tall as `ax`, even if that keeps an aspect ratio."""
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label=label, **style)
    plain_ticks(bar.ax.yaxis)
    return bar


def hide_frame(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def mosaic(tiles: dict[tuple[int, int], Array], caption: float = 0.0) -> tuple[Array, Array, Array]:
    """Put each tile at its (row, column), with NaN between them.

    Below each tile, `caption` times its height stays free. Return the picture, and the centres of
    its rows and of its columns.
    """
    height, width, *colours = next(iter(tiles.values())).shape
    n_rows, n_columns = np.max(list(tiles), axis=0) + 1
    # Enlarging small tiles keeps the gaps thin beside them.
    zoom, gap = -(-24 // max(height, width)), 1 + max(height, width) // 48
    height, width = height * zoom, width * zoom
    below = round(caption * height)
    tops, lefts = np.arange(n_rows) * (height + below + gap), np.arange(n_columns) * (width + gap)
    picture = np.full((tops[-1] + height + below, lefts[-1] + width, *colours), np.nan)
    for (row, column), tile in tiles.items():
        top, left = tops[row], lefts[column]
        picture[top : top + height, left : left + width] = tile.repeat(zoom, 0).repeat(zoom, 1)
    return picture, tops + (height - 1) / 2, lefts + (width - 1) / 2
