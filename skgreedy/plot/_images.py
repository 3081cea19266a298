"""Prototypes as images."""

import math
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skgreedy._core.parameters import Constraint, integer
from skgreedy._core.typing import Array, Data
from skgreedy.plot._drawing import Display, colour_bar, hide_frame, mosaic
from skgreedy.plot._selection import select
from skgreedy.plot._text import Labels
from skgreedy.plot._ticks import label_ticks, plain_number
from skgreedy.wavelets import WaveletPyramid

_SHAPE = Constraint(
    "(height, width) or (height, width, 3); for signals, use PrototypeCurveDisplay",
    lambda v: (
        isinstance(v, tuple | list)
        and len(v) >= 2
        and all(map(integer(1).accepts, v))
        and tuple(v[2:]) in ((), (3,))
    ),
)
# The room for a caption, as a share of an image's height.
_CAPTION = 0.36
# On a figure of its own: the inches of an image, and the most that all of them may fill.
_INCHES, _LARGEST_FIGURE = 0.6, 12


class PrototypeImageDisplay(Display):
    """Prototypes as images on one colour scale, with a row for each class.

    The darkest and the brightest 1% of the pixels saturate.

    Parameters
    ----------
    images : ndarray of shape (n_images, height, width) or (n_images, height, width, 3)
    codes : ndarray of shape (n_images,), optional
        The class number of each image.
    classes : ndarray of shape (n_classes,), optional
    captions : list of str, optional
        What to write below each image.
    caption_name : str, optional
        What the captions mean.
    value_name : str, default="Value"
        For the colour bar.

    Attributes
    ----------
    image_ : matplotlib AxesImage
        All the images, as one.
    captions_ : list of matplotlib Text
    colorbar_ : matplotlib Colorbar or None
        None for colour images.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import ODAClusterer
    >>> from skgreedy.plot import PrototypeImageDisplay
    >>> model = ODAClusterer(12, random_state=0).fit(load_digits().data)
    >>> PrototypeImageDisplay.from_estimator(model, (8, 8)).images.shape
    (12, 8, 8)
    """

    def __init__(
        self,
        images: Array,
        *,
        codes: Array | None = None,
        classes: Array | None = None,
        captions: list[str] | None = None,
        caption_name: str = "",
        value_name: str = "Value",
    ) -> None:
        self.images = images
        self.codes = codes
        self.classes = classes
        self.captions = captions
        self.caption_name = caption_name
        self.value_name = value_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        shape: tuple[int, ...],
        *,
        X: Data = None,
        positions: str = "means",
        level: int = -1,
        pyramid: WaveletPyramid | None = None,
        max_images: int = 120,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the prototypes of a model of images.

        Parameters
        ----------
        estimator : fitted annealing model, flat or tree
            With X, it may be a Pipeline that ends in one.
        shape : (height, width) or (height, width, 3)
        X : array-like of shape (n_samples, ...), optional
            Images to average in place of the training samples.
        positions : {"means", "fitted"}, default="means"
            Draw the mean of the samples that each prototype wins, or `prototypes_`. A prototype
            that has no mean is left out.
        level : int, default=-1
            The level of a tree. Its fitted positions are blank in pixels that it does not see.
        pyramid : fitted WaveletPyramid, optional
            If the model's first features are this pyramid's, turn them back into pixels.
        max_images : int, default=120
            Draw only the prototypes with most samples. Each class gets an equal share, of at
            least one.
        ax : matplotlib Axes, optional

        Returns
        -------
        PrototypeImageDisplay
        """
        _SHAPE.check("shape", shape)
        integer(1).check("max_images", max_images)
        chosen = select(cls, estimator, X, positions, level, pyramid, max_images)
        pixels = chosen.values
        if pixels[0].size != math.prod(shape):
            raise ValueError(
                f"shape={shape} has {math.prod(shape)} values, but a prototype has "
                f"{pixels[0].size}. If they are wavelet coefficients, pass `pyramid`."
            )
        first = getattr(pyramid, "channels", None) == "first"
        if len(shape) == 3 and (first or pixels.shape[1:] == (3, *shape[:2]) != tuple(shape)):
            pixels = np.moveaxis(pixels.reshape(len(pixels), 3, -1), 1, -1)
        captions, caption_name = chosen.names, chosen.kind
        if captions is None and chosen.weights is not None:
            captions, caption_name = list(map(plain_number, chosen.weights)), "Number of samples"
        return cls(
            pixels.reshape(-1, *shape),
            codes=chosen.codes,
            classes=chosen.classes,
            captions=captions,
            caption_name=caption_name,
            value_name=chosen.value_name,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        rows, columns, across = self._places()
        tiles = dict(zip(zip(rows, columns, strict=True), self.images, strict=True))
        picture, y, x = mosaic(tiles, _CAPTION if self.captions else 0)
        inches = min(_INCHES / (2 * max(x[0], y[0]) + 1), _LARGEST_FIGURE / max(picture.shape))
        height, width = np.maximum(inches * np.array(picture.shape[:2]), 1.5)
        ax = self._use(ax, (width + 1.7, height + 0.7))
        # A few pixels far out of range would turn the rest grey.
        low, high = np.nanquantile(self.images, [0.01, 0.99])
        if low == high:
            low, high = np.nanmin(picture), np.nanmax(picture)
        if picture.ndim == 3:
            picture = np.nan_to_num((picture - low) / (high - low or 1), nan=1).clip(0, 1)
        self.image_ = ax.imshow(picture, "gray", vmin=low, vmax=high, interpolation="nearest")
        self.colorbar_ = colour_bar(ax, self.image_, self.value_name) if picture.ndim == 2 else None
        ax.set(xticks=[], yticks=[])
        if self.codes is not None and self.classes is not None:
            axis, centres = (ax.xaxis, x) if across else (ax.yaxis, y)
            label_ticks(axis, centres, list(self.classes[: len(centres)]), most=60)
            axis.set_label_text("Class")
        labels = Labels(ax)
        for caption, row, column in zip(self.captions or [], rows, columns, strict=False):
            labels.add(
                caption, (x[column], y[row] + y[0] + 0.5), (0, -1.5), va="top", size="x-small"
            )
        self.captions_ = labels.texts
        if self.captions:
            note = f"Below each image: {self.caption_name.lower()}"
            ax.set_xlabel(f"Class\n{note}" if across else note)
        hide_frame(ax)
        return self

    def _places(self) -> tuple[Array, Array, bool]:
        """Return the row and the column of each image, and whether the classes run across."""
        order, codes = np.arange(len(self.images)), self.codes
        if codes is None:
            return *np.divmod(order, math.ceil(math.sqrt(1.3 * len(order)))), False
        ranks = np.array([np.sum(codes[:index] == codes[index]) for index in order])
        # With few prototypes a class, the classes fit better side by side.
        across = bool(2 * (ranks.max() + 1) < codes.max() + 1)
        return (ranks, codes, True) if across else (codes, ranks, False)
