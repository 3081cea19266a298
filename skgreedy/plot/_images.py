"""Prototypes as images."""

import math
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skgreedy._core.parameters import Constraint, integer
from skgreedy._core.typing import Array
from skgreedy.plot._drawing import Display, hide_frame, label_ticks, mosaic
from skgreedy.plot._inputs import FLAT, TREES, check_index, check_model, class_codes
from skgreedy.wavelets import WaveletPyramid

_SHAPE = Constraint(
    "(height, width) or (height, width, 3)",
    lambda v: (
        isinstance(v, tuple | list)
        and len(v) >= 2
        and all(map(integer(1).accepts, v))
        and tuple(v[2:]) in ((), (3,))
    ),
)


def _pixels(prototypes: Array, pyramid: Any) -> Array:
    """Undo a pyramid whose coefficients are the first columns. Unseen ones count as 0."""
    width = pyramid.resolutions_[-1]
    if prototypes.shape[1] < width or np.isnan(prototypes[:, :width]).all():
        raise ValueError(
            f"These prototypes do not hold the pyramid's {width} columns. The model's input must "
            "start with them, and in a tree, `level` must be one that sees some of them."
        )
    return pyramid.inverse_transform(np.nan_to_num(prototypes[:, :width]))


class PrototypeImageDisplay(Display):
    """Prototypes as images on one colour scale, with a row for each class.

    The darkest and the brightest 1% of the pixels saturate.

    Parameters
    ----------
    images : ndarray of shape (n_images, height, width) or (n_images, height, width, 3)
    codes : ndarray of shape (n_images,), optional
        The class number of each image.
    classes : ndarray of shape (n_classes,), optional

    Attributes
    ----------
    image_ : matplotlib AxesImage
        All the images, as one.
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
        self, images: Array, *, codes: Array | None = None, classes: Array | None = None
    ) -> None:
        self.images = images
        self.codes = codes
        self.classes = classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        shape: tuple[int, ...],
        *,
        level: int = -1,
        pyramid: WaveletPyramid | None = None,
        max_images: int = 120,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the prototypes of a model of images.

        Parameters
        ----------
        estimator : fitted annealing model, flat or tree
        shape : (height, width) or (height, width, 3)
        level : int, default=-1
            The level of a tree. Pixels that it does not see are left blank.
        pyramid : fitted WaveletPyramid, optional
            If the model's first columns are this pyramid's, turn them back into pixels.
        max_images : int, default=120
            Draw only the first prototypes, with an equal share, of at least one, for each class.
        ax : matplotlib Axes, optional

        Returns
        -------
        PrototypeImageDisplay
        """
        check_model(cls, estimator, *FLAT, *TREES)
        _SHAPE.check("shape", shape)
        integer(1).check("max_images", max_images)
        levels = getattr(estimator, "prototype_levels_", np.zeros(estimator.n_prototypes_, int))
        shown = np.flatnonzero(levels == check_index("level", level, levels[-1] + 1))
        classes, codes = getattr(estimator, "classes_", None), None
        if classes is None:
            # A clusterer's images go in the order of its cluster numbers.
            shown = shown[np.argsort(estimator.prototype_labels_[shown], kind="stable")]
            shown = shown[:max_images]
        else:
            codes = class_codes(classes, estimator.prototype_labels_)
            share = max(max_images // len(classes), 1)
            shown = np.concatenate([shown[codes[shown] == c][:share] for c in range(len(classes))])
            codes = codes[shown]
        pixels = estimator.prototypes_[shown]
        if pyramid is not None:
            check_model(cls, pyramid, WaveletPyramid)
            pixels = _pixels(pixels, pyramid)
        if pixels[0].size != math.prod(shape):
            raise ValueError(
                f"shape={shape} has {math.prod(shape)} values, but a prototype has "
                f"{pixels[0].size}. If they are wavelet coefficients, pass `pyramid`."
            )
        if pyramid is not None and pyramid.channels == "first" and len(shape) == 3:
            pixels = np.moveaxis(pixels.reshape(len(pixels), 3, -1), 1, -1)
        return cls(pixels.reshape(-1, *shape), codes=codes, classes=classes).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, order = self._use(ax), np.arange(len(self.images))
        if self.codes is None:
            rows, columns = np.divmod(order, math.ceil(math.sqrt(1.3 * len(order))))
        else:
            rows = self.codes
            columns = np.array([np.sum(rows[:index] == rows[index]) for index in order])
        # With a prototype or two a class, the classes fit better side by side.
        across = self.codes is not None and columns.max() < 2 <= rows.max()
        places = zip(*((columns, rows) if across else (rows, columns)), strict=True)
        picture, y, x = mosaic(dict(zip(places, self.images, strict=True)))
        # Fine-tuning pushes a few pixels far out of range, which would turn the rest grey.
        low, high = np.nanquantile(self.images, [0.01, 0.99])
        if low == high:
            low, high = np.nanmin(picture), np.nanmax(picture)
        if picture.ndim == 3:
            picture = np.nan_to_num((picture - low) / (high - low or 1), nan=1).clip(0, 1)
        self.image_ = ax.imshow(picture, "gray", vmin=low, vmax=high, interpolation="nearest")
        ax.set(xticks=[], yticks=[])
        if self.codes is not None and self.classes is not None:
            axis, centres = (ax.xaxis, x) if across else (ax.yaxis, y)
            label_ticks(axis, centres, list(self.classes[: len(centres)]), most=30)
        hide_frame(ax)
        return self
