"""The time axis of a signal: in seconds if there is a sampling rate, and else in time steps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from skgreedy._core.parameters import NONE, real
from skgreedy._core.typing import Array
from skgreedy.plot._ticks import plain_number, plain_ticks


class Clock:
    def __init__(self, sampling_rate: float | None, is_signal: bool = True) -> None:
        (NONE | real(0, brackets="()")).check("sampling_rate", sampling_rate)
        if sampling_rate is not None and not is_signal:
            raise ValueError("sampling_rate is for signals, and these are images. Leave it out.")
        self.rate = sampling_rate or 1
        self.in_seconds = sampling_rate is not None
        self.time_name = "Time (s)" if self.in_seconds else "Time step"
        self.frequency_unit = "Hz" if self.in_seconds else "cycles per time step"

    def times(self, n_steps: int) -> Array:
        return np.arange(n_steps) / self.rate

    def frequency(self, cycles_per_step: float) -> str:
        return plain_number(cycles_per_step * self.rate)

    def label(self, ax: Axes) -> None:
        ax.set_xlabel(self.time_name)
        plain_ticks(ax.xaxis, integer=not self.in_seconds)

    def draw_above(self, ax: Axes, signal: Array) -> Line2D:
        """Draw a signal in a strip on top of `ax`, along the same times."""
        strip = ax.inset_axes((0, 1.04, 1, 0.22), sharex=ax)
        (line,) = strip.plot(self.times(len(signal)), signal, color="0.15", lw=0.8, scalex=False)
        strip.set_ylabel("Signal")
        strip.tick_params(labelbottom=False)
        strip.spines[["top", "right"]].set_visible(False)
        plain_ticks(strip.yaxis)
        return line
