"""Legends, and labels inside the axes."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from skgreedy._core.typing import Array
from skgreedy.plot._colours import palette

# For users' text, which matplotlib would otherwise read as a formula between dollar signs.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# Behind a label. An outline would turn its text into paths, which blurs small letters.
_BOX = {"boxstyle": "round,pad=0.08", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
# More colours than this cannot be matched with a legend, and labels in the axes must serve.
_MOST_LEGEND_ENTRIES = 60
_POINTS_A_LEGEND_LINE = 17


def plain_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], **style: Any) -> Legend:
    # The labels go in afterwards, because `legend` hides those that start with an underscore.
    style = {"fontsize": "small", "title_fontsize": "small", **style}
    legend = ax.legend(handles, [" "] * len(handles), **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN_TEXT)
    legend.get_title().set(**PLAIN_TEXT)
    return legend


def class_legend(ax: Axes, classes: Array | None) -> None:
    """Name the colours of `palette` beside the axes, in as many columns as their height needs."""
    if classes is None or len(classes) > _MOST_LEGEND_ENTRIES:
        return
    dots = [Line2D([], [], ls="", marker="o", color=c) for c in palette(len(classes))]
    lines = max(int(ax.bbox.height / ax.figure.dpi * 72 / _POINTS_A_LEGEND_LINE), 4)
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(dots) // lines)}
    style = {"frameon": False, "handletextpad": 0, "columnspacing": 0.3, "borderaxespad": 0}
    plain_legend(ax, dots, list(classes), title="Class", **place, **style)


class Labels(Artist):
    """Labels of points. One that would cover an earlier one is hidden.

    That is decided at each drawing, since only then is the size of the axes known.
    """

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.texts: list[Annotation] = []
        self.set(in_layout=False, zorder=0)
        ax.add_artist(self)
        self._ax = ax

    def add(self, text: Any, point: Any, shift: tuple[float, float], **style: Any) -> None:
        """Write at `shift`, in points, from `point`."""
        style = {"size": "small", "ha": "center", "va": "center", "bbox": _BOX, **style}
        style |= {"textcoords": "offset points", "zorder": 6, "in_layout": False, **PLAIN_TEXT}
        label = self._ax.annotate(str(text), tuple(point), shift, **style)
        self.texts.append(label)

    def draw(self, renderer: Any) -> None:
        taken: list[Any] = []
        for text in self.texts:
            text.set_visible(True)
            box = text.get_window_extent(renderer).padded(renderer.points_to_pixels(1.25))
            if box.count_overlaps(taken):
                text.set_visible(False)
            else:
                taken.append(box)
