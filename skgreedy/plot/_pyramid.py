"""The wavelet coefficients of one signal or image."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from skgreedy._core.typing import Array, Data
from skgreedy.plot._colours import SIGNED
from skgreedy.plot._drawing import Display, colour_bar
from skgreedy.plot._inputs import check_index, check_model, one_row, one_signal
from skgreedy.plot._ticks import label_ticks
from skgreedy.plot._time import Clock
from skgreedy.wavelets import WaveletPyramid

# The colours behind a signal's curves are pale, so that the curves show.
_BEHIND_CURVES = 0.45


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
    scale, which its largest 1% saturate. A signal has a curve for each level, labelled with
    its band of frequencies. An image's levels nest, with the coarsest at the top left.

    Parameters
    ----------
    levels : list of dict
        For each level from the coarsest, its bands by PyWavelets' keys, such as "ad".
    signal : ndarray of shape (n_timesteps,), optional
        Drawn above its coefficients.
    n_levels : int, optional
        How often the signal was halved, if that is more than `levels` shows.
    sampling_rate : float, optional
        In Hz.

    Attributes
    ----------
    images_ : list of dict of matplotlib AxesImage
        One for each band in `levels`.
    lines_ : list of matplotlib Line2D
        A signal's curve for each level.
    signal_line_ : matplotlib Line2D or None
    colorbar_ : matplotlib Colorbar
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

    def __init__(
        self,
        levels: list[dict[str, Array]],
        *,
        signal: Array | None = None,
        n_levels: int | None = None,
        sampling_rate: float | None = None,
    ) -> None:
        self.levels = levels
        self.signal = signal
        self.n_levels = n_levels
        self.sampling_rate = sampling_rate

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        row: int = 0,
        channel: int = 0,
        sampling_rate: float | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Transform one row of X, and draw its coefficients.

        Parameters
        ----------
        estimator : fitted WaveletPyramid
        X : array-like of shape (n_samples, ...)
            Signals or images, as for `transform`.
        row, channel : int, default=0
        sampling_rate : float, optional
            Of a signal, in Hz. It puts the axes in seconds and Hz.
        ax : matplotlib Axes, optional

        Returns
        -------
        PyramidDisplay
        """
        check_model(cls, estimator, WaveletPyramid)
        batch = one_row(X, row)
        levels = _bands(estimator, np.asarray(estimator.transform(batch))[0], channel)
        if "aaa" in levels[0]:
            raise ValueError("A volume cannot be drawn. Fit a pyramid on its slices instead.")
        signal = None
        if "a" in levels[0]:
            n_channels = estimator.resolutions_[0] // len(levels[0]["a"])
            signal = one_signal(estimator, batch, channel, n_channels)
        return cls(
            levels, signal=signal, n_levels=estimator.n_levels_, sampling_rate=sampling_rate
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        is_signal = "a" in self.levels[0]
        clock = Clock(self.sampling_rate, is_signal)
        ax = self._use(ax, (7.5, max(4.8, 1.6 + 0.4 * len(self.levels))) if is_signal else None)
        self.lines_: list[Line2D] = []
        self.signal_line_: Line2D | None = None
        if is_signal:
            self._draw_signal(clock)
        else:
            self._draw_image()
        shares, name = ScalarMappable(Normalize(-1, 1), SIGNED), "Relative detail"
        self.colorbar_ = colour_bar(ax, shares, name, alpha=_BEHIND_CURVES if is_signal else 1)
        return self

    def _draw_signal(self, clock: Clock) -> None:
        ax, n_shown = self.ax_, len(self.levels)
        n_levels = n_shown - 1 if self.n_levels is None else self.n_levels
        n_steps = len(self.levels[0]["a"]) << n_levels if self.signal is None else len(self.signal)
        duration, self.images_ = n_steps / clock.rate, []
        for level, bands in enumerate(self.levels):
            ((key, band),) = bands.items()
            image = self._draw_band(level, key, 0, level - 0.5, duration, 1)
            image.set_alpha(_BEHIND_CURVES)
            self.images_.append({key: image})
            heights = band if level else band - (band.max() + band.min()) / 2
            heights = level - 0.42 * heights / (np.abs(heights).max() or 1)
            times = (np.arange(len(band)) + 0.5) * duration / len(band)
            marker = "." if len(band) < 20 else ""
            self.lines_ += ax.plot(times, heights, color="0.1", lw=0.7, marker=marker, ms=4)
        ax.set(xlim=(0, duration), ylim=(n_shown - 0.5, -0.5), aspect="auto")
        clock.label(ax)
        # Each level holds the upper half of the frequencies that the finer ones leave.
        edges = [clock.frequency(f) for f in (0, *0.5 ** (n_levels + 1 - np.arange(n_shown)))]
        names = [f"{level}: {edges[level]} to {edges[level + 1]}" for level in range(n_shown)]
        label_ticks(ax.yaxis, np.arange(n_shown), names)
        ax.set_ylabel(f"Level: frequencies ({clock.frequency_unit})")
        if self.signal is not None:
            self.signal_line_ = clock.draw_above(ax, self.signal)

    def _draw_image(self) -> None:
        ax, n_levels, self.images_ = self.ax_, len(self.levels), []
        for level, bands in enumerate(self.levels):
            side, images = 2.0 ** max(level - 1, 0), {}
            for key in bands:
                top, left = (side * (letter == "d") for letter in key)
                images[key] = self._draw_band(level, key, left, top, side, side)
            self.images_.append(images)
        height, width = next(iter(self.levels[-1].values())).shape
        side = 2 ** (n_levels - 1)
        ax.set(xlim=(0, side), ylim=(side, 0), xticks=[], aspect=height / width)
        centres = np.r_[0.5, 0.75 * 2 ** np.arange(1, n_levels)]
        # The coarsest of many levels are too thin to name.
        label_ticks(ax.yaxis, centres[-4:], [f"level {level}" for level in range(n_levels)][-4:])

    def _draw_band(
        self, level: int, key: str, left: float, top: float, width: float, height: float
    ) -> AxesImage:
        # A few sharp edges would otherwise leave the rest of a level blank.
        sizes = np.abs(list(self.levels[level].values()))
        reach = np.quantile(sizes, 0.99, method="higher") or sizes.max() or 1
        style: Any = {"cmap": SIGNED, "vmin": -reach, "vmax": reach} if level else {"cmap": "gray"}
        ax, right, bottom = self.ax_, left + width, top + height
        ax.plot([left, right, right], [bottom, bottom, top], color="0.3", lw=0.6)
        band = np.atleast_2d(self.levels[level][key])
        return ax.imshow(band, extent=(left, right, bottom, top), **style)
