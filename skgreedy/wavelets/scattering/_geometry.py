"""Which paths a scattering transform has, and where it samples them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.wavelets.scattering._filters import (
    FilterBank,
    ImageFilterBank,
    SignalFilterBank,
    Wavelet,
)

Path = tuple[Wavelet, ...]

# Sizes of a segment, in steps between outputs. The least holds the averaging window.
SEGMENT_STEPS = (16, 32, 64)
# Segments grow with the coarsest wavelet. At this many scales, sixteen take 170 MB in float64.
MAX_AUTO_SCALES = 11


@record
@dataclass(frozen=True)
class ScatteringSettings:
    """Everything that fixes the coefficients. Filters are rebuilt from this, and never saved."""

    shape: tuple[int, ...]
    n_scales: int
    n_filters: int  # A scale: angles for images, frequencies for signals.
    max_order: int
    rotation_invariant: bool
    # "kymatio", "centred" or "global"; or "periodic", which is Kymatio's on an unpadded segment.
    sampling: str
    segmented: bool = False  # Whether a long signal goes through the cascade in segments.
    extra_window_scales: int = 0  # Octaves by which centred windows are wider than `n_scales`.


def segment_settings(
    n_scales: int, per_octave: int, max_order: int, n_steps: int = SEGMENT_STEPS[0]
) -> ScatteringSettings:
    shape = (n_steps << n_scales,)
    return ScatteringSettings(shape, n_scales, per_octave, max_order, False, "periodic")


class ScatteringGeometry:
    """The paths of the cascade, depth first, and the outputs that they add to."""

    def __init__(self, settings: ScatteringSettings) -> None:
        self.settings = settings
        sizes = settings.shape, settings.n_scales, settings.n_filters
        self.bank: FilterBank = (
            SignalFilterBank(*sizes, periodic=settings.sampling == "periodic")
            if len(settings.shape) == 1
            else ImageFilterBank(*sizes)
        )
        self.is_on_grid = settings.sampling in ("kymatio", "periodic")
        self.paths: list[Path] = [()]
        for first in self.bank.first if settings.max_order > 0 else []:
            self.paths.append((first,))
            if settings.max_order > 1:
                self.paths += [(first, w) for w in self.bank.second if w.level > first.level]
        self.labels = list(dict.fromkeys(map(self.label, sorted(self.paths, key=len))))
        self.n_first = len({self.label(path) for path in self.paths if len(path) == 1})
        self.positions = [self._positions(axis) for axis in range(len(settings.shape))]
        self.n_positions = math.prod(map(len, self.positions))

    @cached_property
    def constant_gain(self) -> float:
        """Return what order 0 makes of a constant 1."""
        return math.prod(float(self.bank.window_spectrum(a)[0]) for a in range(len(self.positions)))

    @property
    def n_points(self) -> int:
        """The work of making the filters and transforming one input, in points of their grids."""
        bank, paths = self.bank, self.paths[1:]
        size, n_axes = math.prod(bank.padded), len(bank.padded)
        filters = sum(map(bank.n_points, {path[-1] for path in paths}))
        return filters + sum(size >> n_axes * path[-1].level for path in paths)

    def label(self, path: Path) -> str:
        if self.settings.rotation_invariant and isinstance(self.bank, ImageFilterBank):
            return f"order{len(path)}{self.bank.invariant_label(path)}"
        return f"order{len(path)}{self.bank.label(path)}"

    def _positions(self, axis: int) -> Array:
        """Return the centres of the averaging windows, in samples of the input."""
        side, step = self.settings.shape[axis], 1 << self.settings.n_scales
        if self.is_on_grid:
            return np.array(self.bank.outputs(axis)) * step - self.bank.margin(axis)
        step <<= self.settings.extra_window_scales
        count = 1 if self.settings.sampling == "global" else max(side // step, 1)
        return (np.arange(count) + 0.5) * side / count - 0.5

    def position_labels(self) -> list[str]:
        if self.settings.sampling == "global":
            return [""]
        labels = [""]
        for letter, positions in zip(
            "t" if len(self.positions) == 1 else "yx", self.positions, strict=True
        ):
            labels = [
                f"{label}_{letter}{int(position + 0.5)}"
                for label in labels
                for position in positions
            ]
        return labels

    def windows(self, axis: int, level: int) -> tuple[Array, Array]:
        """Return the samples of a level that each output averages, and their weights."""
        spectrum = self.bank.at_level(self.bank.window_spectrum(axis), level)
        size, step = len(spectrum), 1 << level
        if self.is_on_grid:
            centres = (self.positions[axis][:, None] + self.bank.margin(axis)) // step
            window = fft.ifft(spectrum).real
            offsets = np.flatnonzero(np.abs(window) > 1e-6 * window[0])
            return (centres - offsets) % size, np.tile(window[offsets], (len(centres), 1))
        taps, weights = self.even_windows(axis, step)
        return taps % size, weights * (spectrum[0] / weights.sum(axis=1, keepdims=True))

    def even_windows(self, axis: int, step: int, blur: float = 0.0) -> tuple[Array, Array]:
        """Return windows that leave out the padding, and add up to about the same everywhere.

        They are narrowed by `blur`, the spread of an average that the samples have been through.
        """
        side, margin = self.settings.shape[axis], self.bank.margin(axis)
        # The input runs from 0 to `side` here, and sample t of the level lies at `first + t step`.
        centres, first = self.positions[axis][:, None] + 0.5, 0.5 - margin
        spread = self.bank.window_spread * side / len(centres)
        if blur:
            # A window under half a step wide would snap to the nearest sample.
            spread = math.sqrt(max(spread**2 - blur**2, step**2 / 4))
        start, stop = int(-first / step), math.ceil((side - first) / step) + 1
        n_taps = min(stop - start, 2 * math.ceil(4 * spread / step) + 1)
        nearest = np.rint((centres - first) / step).astype(np.intp)
        taps = np.clip(nearest - n_taps // 2, start, stop - n_taps) + np.arange(n_taps)
        at = first + taps * step
        # A sample counts as far as it lies over the input, so a turned image weighs the same.
        inside = np.clip(np.minimum(at, side - at) / step + 0.5, 0, 1)
        if self.settings.sampling == "global":
            return taps, inside
        # What a window would lose past an edge is mirrored back.
        mirrors = np.array([centres, -centres, 2 * side - centres])
        return taps, inside * np.exp(-0.5 * ((at - mirrors) / spread) ** 2).sum(axis=0)


geometry_for = lru_cache(maxsize=32)(ScatteringGeometry)
