"""The scattering coefficients of one signal or image."""

import re
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from skgreedy._core.parameters import integer
from skgreedy._core.typing import Array, Data
from skgreedy.plot._colours import SIGNED
from skgreedy.plot._drawing import Display, colour_bar, hide_frame, mosaic
from skgreedy.plot._inputs import check_index, check_model, one_row, one_signal
from skgreedy.plot._ticks import label_ticks, log_ticks
from skgreedy.plot._time import Clock
from skgreedy.wavelets import ScatteringFeatures

_WORDS = {"j": "scale {:g}", "a": "{:g}°", "turn": "turn {:g}°"}
_VALUE_NAMES = {
    None: "Coefficient",
    "sqrt": "Coefficient (square root)",
    "log": "Coefficient (logarithm)",
    "auto": "Difference from the mean",
}
_MOST_TICKS = 10
Path = tuple[tuple[str, float], ...]


def _parse(path_name: str) -> Path:
    """Turn "order1_j0_a45" into (("j", 0.0), ("a", 45.0))."""
    return tuple((kind, float(n)) for kind, n in re.findall(r"_([a-z]+)([^_]+)", path_name))


def _in_words(path: Path) -> str:
    return ", ".join(_WORDS[kind].format(number) for kind, number in path)


def _window_span(scattering: Any, n_steps: int) -> tuple[float, float]:
    """Return the time steps between which a signal's windows lie, as the feature names tell."""
    n_windows = scattering.output_shape_[-1]
    if n_windows == 1:
        return 0, n_steps
    names = scattering.get_feature_names_out()
    first, last = (int(names[k].rpartition("_t")[2]) for k in (0, n_windows - 1))
    half = (last - first) / (n_windows - 1) / 2
    return first - half, last + half


class ScatteringDisplay(Display):
    """The scattering coefficients of one signal or image, for one order.

    A signal has a strip for each path, along time. An image has a tile for each path: scales by
    angles in order 1, and first wavelets by second wavelets in order 2.

    Parameters
    ----------
    coefficients : ndarray of shape (n_paths, n_times) or (n_paths, height, width)
    path_names : list of str
        As in `path_names_`, all of one order.
    signal : ndarray of shape (n_timesteps,), optional
        Drawn above its coefficients.
    span : (float, float), optional
        The time steps at which a signal's first window starts and its last one ends. By default,
        each window counts as one step.
    sampling_rate : float, optional
        In Hz.
    value_name : str, default="Coefficient"
        For the colour bar.

    Attributes
    ----------
    image_ : matplotlib AxesImage
    signal_line_ : matplotlib Line2D or None
    colorbar_ : matplotlib Colorbar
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

    def __init__(
        self,
        coefficients: Array,
        path_names: list[str],
        *,
        signal: Array | None = None,
        span: tuple[float, float] | None = None,
        sampling_rate: float | None = None,
        value_name: str = "Coefficient",
    ) -> None:
        self.coefficients = coefficients
        self.path_names = path_names
        self.signal = signal
        self.span = span
        self.sampling_rate = sampling_rate
        self.value_name = value_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        row: int = 0,
        order: int = 1,
        channel: int = 0,
        sampling_rate: float | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Transform one row of X, and draw the coefficients of one order.

        Parameters
        ----------
        estimator : fitted ScatteringFeatures
            With ``scaling="auto"``, the picture shows how the row differs from the mean row.
        X : array-like of shape (n_samples, ...)
            Signals or images, as for `transform`.
        row, channel : int, default=0
        order : {0, 1, 2}, default=1
        sampling_rate : float, optional
            Of a signal, in Hz. It puts the axes in seconds and Hz.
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
        batch = one_row(X, row)
        features = np.asarray(estimator.transform(batch))
        coefficients = features.reshape(estimator.output_shape_)[channel, shown]
        signal = (
            one_signal(estimator, batch, channel, estimator.output_shape_[0])
            if coefficients.ndim == 2
            else None
        )
        return cls(
            coefficients,
            names[shown].tolist(),
            signal=signal,
            span=None if signal is None else _window_span(estimator, len(signal)),
            sampling_rate=sampling_rate,
            value_name=_VALUE_NAMES[estimator.scaling],
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        clock = Clock(self.sampling_rate, self.coefficients.ndim == 2)
        ax, paths = self._use(ax), list(map(_parse, self.path_names))
        reach = np.abs(self.coefficients).max() or 1
        style: dict[str, Any] = {"cmap": "viridis", "vmin": 0, "vmax": reach}
        if self.coefficients.min() < -1e-3 * reach:
            style.update(cmap=SIGNED, vmin=-reach)
        self.signal_line_: Line2D | None = None
        if self.coefficients.ndim == 2:
            self._draw_signal(paths, style, clock)
        else:
            self._draw_image(paths, style)
        self.colorbar_ = colour_bar(ax, self.image_, self.value_name)
        return self

    def _draw_signal(self, paths: list[Path], style: dict[str, Any], clock: Clock) -> None:
        ax = self.ax_
        start, stop = np.divide(self.span or (0, self.coefficients.shape[1]), clock.rate)
        extent = start, stop, len(paths) - 0.5, -0.5
        self.image_ = ax.imshow(
            self.coefficients, aspect="auto", extent=extent, interpolation="nearest", **style
        )
        clock.label(ax)
        if paths[0]:
            self._label_frequencies(paths, clock)
        else:
            ax.set(yticks=[], ylabel="Local average")
        if self.signal is not None:
            ax.set_xlim(0, len(self.signal) / clock.rate)
            self.signal_line_ = clock.draw_above(ax, self.signal)

    def _label_frequencies(self, paths: list[Path], clock: Clock) -> None:
        """Name each path by its first wavelet. Those of order 2 that share one form a block."""
        ax, firsts = self.ax_, np.array([path[0][1] for path in paths])
        starts = np.flatnonzero(np.diff(firsts, prepend=np.inf))
        centres = (starts + np.r_[starts[1:], len(paths)] - 1) / 2
        named = firsts[starts]
        if len(starts) > _MOST_TICKS:
            rounded = log_ticks(named.min() * clock.rate, named.max() * clock.rate, _MOST_TICKS)
            if len(rounded) > 1:
                centres = np.interp(-np.log(rounded / clock.rate), -np.log(named), centres)
                # The lowest frequencies lie closer together than their labels can.
                clear = np.diff(centres, append=-np.inf) < -len(paths) / (2 * _MOST_TICKS)
                centres, named = centres[clear], rounded[clear] / clock.rate
        label_ticks(ax.yaxis, centres, list(map(clock.frequency, named)), most=_MOST_TICKS)
        name = f"Frequency ({clock.frequency_unit})"
        if len(paths[0]) == 2:
            ax.hlines(starts[1:] - 0.5, *ax.get_xlim(), color="0.3", lw=0.3)
            name += "\nIn each block: fast to slow modulation"
        ax.set_ylabel(name)

    def _draw_image(self, paths: list[Path], style: dict[str, Any]) -> None:
        ax, cut = self.ax_, min(len(paths[0]) - 1, 2)
        rows, columns = sorted({p[:cut] for p in paths}), sorted({p[cut:] for p in paths})
        places = [(rows.index(path[:cut]), columns.index(path[cut:])) for path in paths]
        picture, y, x = mosaic(dict(zip(places, self.coefficients, strict=True)))
        self.image_ = ax.imshow(picture, interpolation="nearest", **style)
        # The gaps between the tiles are white, and so is a value of 0.
        for centres, draw in ((y, ax.axhline), (x, ax.axvline)):
            for border in (centres[1:] + centres[:-1]) / 2:
                draw(border, color="0.3", lw=0.6)
        ax.tick_params(labelsize="small")
        label_ticks(ax.yaxis, y, list(map(_in_words, rows)), most=16)
        label_ticks(ax.xaxis, x, list(map(_in_words, columns)), most=16)
        if len(paths[0]) == 4:
            ax.set(xlabel="Second wavelet", ylabel="First wavelet")
        elif len(paths[0]) == 2:
            ax.set_xlabel("Angle of the wavelet")
        hide_frame(ax)
