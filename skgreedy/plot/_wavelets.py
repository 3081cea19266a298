"""The pyramid and scattering coefficients of one signal or image."""

import re
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from skgreedy._core.parameters import integer
from skgreedy._core.typing import Array, Data
from skgreedy.plot._drawing import Display, hide_frame, label_ticks, mosaic
from skgreedy.plot._inputs import check_index, check_model, one_row
from skgreedy.wavelets import ScatteringFeatures, WaveletPyramid

_SIGNED = "RdBu_r"
_WORDS = {"j": "scale {:g}", "a": "{:g}°", "turn": "turn {:g}°", "f": "{:.3g}"}
Path = tuple[tuple[str, float], ...]


def _bands(pyramid: Any, coefficients: Array, channel: int) -> list[dict[str, Array]]:
    """Return each level's bands, whose keys and shapes are read from the column names."""
    names, levels = pyramid.get_feature_names_out(), []
    for start, stop in zip([0, *pyramid.resolutions_], pyramid.resolutions_, strict=False):
        last_place = names[stop - 1].partition("level")[2].split("_")[2:]
        shape = [int(index) + 1 for index in last_place]
        band_starts = names[start : stop : np.prod(shape)]
        keys = list(dict.fromkeys(name.split("_")[-len(shape) - 1] for name in band_starts))
        bands = coefficients[start:stop].reshape(-1, len(keys), *shape)
        chosen = bands[check_index("channel", channel, len(bands))]
        levels.append(dict(zip(keys, chosen, strict=True)))
    return levels


class PyramidDisplay(Display):
    """The wavelet coefficients of one signal or image.

    The approximation is grey. Details are red above 0 and blue below, and each level has its own
    scale, which its largest 1% saturate. A signal has a strip for each level; an image's levels
    nest, with the coarsest at the top left.

    Parameters
    ----------
    levels : list of dict
        For each level from the coarsest, its bands by PyWavelets' keys, such as "ad".

    Attributes
    ----------
    images_ : list of dict of matplotlib AxesImage
        One for each band in `levels`.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import WaveletPyramid
    >>> from skgreedy.plot import PyramidDisplay
    >>> images = load_digits().images
    >>> display = PyramidDisplay.from_estimator(WaveletPyramid(n_levels=2).fit(images), images)
    >>> display.levels[2]["ad"].shape
    (4, 4)
    """

    def __init__(self, levels: list[dict[str, Array]]) -> None:
        self.levels = levels

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Data, *, row: int = 0, channel: int = 0, ax: Axes | None = None
    ) -> Self:
        """Transform one row of X, and draw its coefficients.

        Parameters
        ----------
        estimator : fitted WaveletPyramid
        X : array-like of shape (n_rows, ...)
            Signals or images, as for `transform`.
        row, channel : int, default=0
        ax : matplotlib Axes, optional

        Returns
        -------
        PyramidDisplay
        """
        check_model(cls, estimator, WaveletPyramid)
        levels = _bands(estimator, np.asarray(estimator.transform(one_row(X, row)))[0], channel)
        if "aaa" in levels[0]:
            raise ValueError("A volume cannot be drawn. Fit a pyramid on its slices instead.")
        return cls(levels).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, n_levels = self._use(ax), len(self.levels)
        self.images_ = [
            {key: self._draw_band(level, key) for key in bands}
            for level, bands in enumerate(self.levels)
        ]
        names = [f"level {level}" for level in range(n_levels)]
        if "a" in self.levels[0]:
            ax.set(xlim=(0, 1), ylim=(n_levels - 0.5, -0.5), aspect="auto")
            ax.set_xlabel("Position, as a share of the length")
            label_ticks(ax.yaxis, np.arange(n_levels), names)
        else:
            height, width = next(iter(self.levels[-1].values())).shape
            side = 2 ** (n_levels - 1)
            ax.set(xlim=(0, side), ylim=(side, 0), xticks=[], aspect=height / width)
            centres = np.r_[0.5, 0.75 * 2 ** np.arange(1, n_levels)]
            # The coarsest of many levels are too thin to name.
            label_ticks(ax.yaxis, centres[-4:], names[-4:])
        return self

    def _draw_band(self, level: int, key: str) -> AxesImage:
        ax, band = self.ax_, self.levels[level][key]
        if band.ndim == 1:
            left, top, width, height = 0.0, level - 0.5, 1.0, 1.0
        else:
            width = height = 2.0 ** max(level - 1, 0)
            top, left = (width * (letter == "d") for letter in key)
        # A few sharp edges would otherwise leave the rest of a level blank.
        sizes = np.abs(list(self.levels[level].values()))
        reach = np.quantile(sizes, 0.99, method="higher") or sizes.max() or 1
        style: Any = {"cmap": _SIGNED, "vmin": -reach, "vmax": reach} if level else {"cmap": "gray"}
        right, bottom = left + width, top + height
        ax.plot([left, right, right], [bottom, bottom, top], color="0.3", lw=0.6)
        return ax.imshow(np.atleast_2d(band), extent=(left, right, bottom, top), **style)


def _parse(path_name: str) -> Path:
    """Turn "order1_j0_a45" into (("j", 0.0), ("a", 45.0))."""
    return tuple((kind, float(n)) for kind, n in re.findall(r"_([a-z]+)([^_]+)", path_name))


def _in_words(path: Path, joint: str = ", ") -> str:
    return joint.join(_WORDS[kind].format(number) for kind, number in path)


class ScatteringDisplay(Display):
    """The scattering coefficients of one signal or image, for one order.

    A signal has a line for each path, along time. An image has a tile for each path: scales by
    angles in order 1, and first wavelets by second wavelets in order 2.

    Parameters
    ----------
    coefficients : ndarray of shape (n_paths, n_times) or (n_paths, height, width)
    path_names : list of str
        As in `path_names_`, all of one order.

    Attributes
    ----------
    image_ : matplotlib AxesImage
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import ScatteringFeatures
    >>> from skgreedy.plot import ScatteringDisplay
    >>> images = np.random.default_rng(0).random((1, 32, 32))
    >>> scattering = ScatteringFeatures(n_scales=2, n_angles=4, scaling=None).fit(images)
    >>> ScatteringDisplay.from_estimator(scattering, images).coefficients.shape
    (8, 8, 8)
    """

    def __init__(self, coefficients: Array, path_names: list[str]) -> None:
        self.coefficients = coefficients
        self.path_names = path_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        row: int = 0,
        order: int = 1,
        channel: int = 0,
        ax: Axes | None = None,
    ) -> Self:
        """Transform one row of X, and draw the coefficients of one order.

        Parameters
        ----------
        estimator : fitted ScatteringFeatures
            With ``scaling="auto"``, the picture shows how the row differs from the mean row.
        X : array-like of shape (n_rows, ...)
            Signals or images, as for `transform`.
        row, channel : int, default=0
        order : {0, 1, 2}, default=1
        ax : matplotlib Axes, optional

        Returns
        -------
        ScatteringDisplay
        """
        check_model(cls, estimator, ScatteringFeatures)
        integer(0, 2).check("order", order)
        names = np.array(estimator.path_names_)
        shown = np.char.startswith(names, f"order{order}")
        if not shown.any():
            raise ValueError(f"There is no path of order {order}. Raise max_order or n_scales.")
        channel = check_index("channel", channel, estimator.output_shape_[0])
        features = np.asarray(estimator.transform(one_row(X, row)))
        coefficients = features.reshape(estimator.output_shape_)[channel, shown]
        return cls(coefficients, names[shown].tolist()).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax, paths = self._use(ax), list(map(_parse, self.path_names))
        reach = np.abs(self.coefficients).max() or 1
        style: dict[str, Any] = {"cmap": "viridis", "vmin": 0, "vmax": reach}
        if self.coefficients.min() < -1e-3 * reach:
            style.update(cmap=_SIGNED, vmin=-reach)
        if self.coefficients.ndim == 2:
            self._draw_signal(paths, style)
        else:
            self._draw_image(paths, style)
        bar = ax.inset_axes((1.03, 0, 0.03, 1))
        ax.figure.colorbar(self.image_, cax=bar)
        return self

    def _draw_signal(self, paths: list[Path], style: dict[str, Any]) -> None:
        ax, extent = self.ax_, (0, 1, len(paths) - 0.5, -0.5)
        self.image_ = ax.imshow(self.coefficients, aspect="auto", extent=extent, **style)
        label_ticks(
            ax.yaxis, np.arange(len(paths)), [_in_words(path, " → ") for path in paths], most=10
        )
        ax.set_xlabel("Position, as a share of the length")
        ax.set_ylabel("Cycles a sample" if paths[0] else "Local average")

    def _draw_image(self, paths: list[Path], style: dict[str, Any]) -> None:
        ax, cut = self.ax_, min(len(paths[0]) - 1, 2)
        rows, columns = sorted({p[:cut] for p in paths}), sorted({p[cut:] for p in paths})
        places = [(rows.index(path[:cut]), columns.index(path[cut:])) for path in paths]
        picture, y, x = mosaic(dict(zip(places, self.coefficients, strict=True)))
        self.image_ = ax.imshow(picture, interpolation="nearest", **style)
        label_ticks(ax.yaxis, y, list(map(_in_words, rows)), most=16)
        label_ticks(ax.xaxis, x, list(map(_in_words, columns)), most=16)
        if len(paths[0]) == 4:
            ax.set(xlabel="Second wavelet", ylabel="First wavelet")
        if len(paths[0]) > 2:
            ax.tick_params(axis="x", labelrotation=90)
        ax.tick_params(labelsize="small")
        hide_frame(ax)
