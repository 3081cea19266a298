"""Morlet filter banks for signals and images, with the constants that give Kymatio's numbers.

Level k is the padded grid, keeping one sample in 2**k along each axis.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import fft

from skgreedy._core.typing import Array

# In steps between outputs. The averaging window is the same on any grid at least this long.
_WINDOW_EXTENT = 32


class Wavelet(NamedTuple):
    level: int  # The coarsest level that can hold its output.
    frequency: float  # In cycles a sample.
    spread: float  # Of its Gaussian: in frequency for signals, in space for images.
    angle: float = 0.0  # Of the wave's direction from axis 0 toward axis 1, in degrees.


class FilterBank(ABC):
    """The wavelets of both orders, the averaging window, and the grid that they work on."""

    padded: tuple[int, ...]
    first: list[Wavelet]
    second: list[Wavelet]
    window_spread: float  # In units of the step between outputs.

    def __init__(self, shape: tuple[int, ...], n_scales: int) -> None:
        self.shape = shape
        self.n_scales = n_scales

    def margin(self, axis: int) -> int:
        """Return how much padding comes before the input."""
        return (self.padded[axis] - self.shape[axis]) // 2

    def _refuse_scales(self) -> ValueError:
        return ValueError(
            f"n_scales={self.n_scales} is too many for inputs of shape {self.shape}: "
            f"use at most {min(self.shape).bit_length() - 1}, or 'auto'."
        )

    def n_points(self, wavelet: Wavelet) -> int:
        """Return at how many points `spectrum` evaluates a wavelet."""
        return math.prod(self.padded)

    @abstractmethod
    def spectrum(self, wavelet: Wavelet) -> Array:
        """Return a wavelet's real DFT on the padded grid."""

    @abstractmethod
    def window_spectrum(self, axis: int) -> Array:
        """Return the real DFT of the averaging window along one axis of the padded grid."""

    @abstractmethod
    def at_level(self, spectrum: Array, level: int) -> Array:
        """Return the DFT that stands for a filter on the grid of a level."""

    @abstractmethod
    def outputs(self, axis: int) -> range:
        """Return the samples of level `n_scales` that Kymatio keeps."""

    @abstractmethod
    def label(self, wavelets: tuple[Wavelet, ...]) -> str:
        """Return what column names say of a path."""


def _periodic_gaussian(size: int, centre: float, spread: float) -> Array:
    distance = (np.arange(size) / size - centre + 0.5) % 1 - 0.5
    reach = int(8 * spread + 0.5)
    copies = distance + np.arange(-reach, reach + 1)[:, None]
    # The floor avoids subnormal numbers, which are slow.
    return np.exp(np.maximum(-0.5 * (copies / spread) ** 2, -200)).sum(axis=0)


def _unit_mass(spectrum: Array) -> Array:
    return spectrum / np.abs(fft.ifft(spectrum)).sum()


def _octave_wavelets(per_octave: int, min_spread: float) -> list[Wavelet]:
    """Return wavelets from the highest frequency down: geometric, then evenly spaced near 0."""
    ratio = 2 ** (1 / per_octave)
    frequency = max(0.35, 1 / (1 + ratio**3))
    # Neighbours cross at half their peak power.
    spread = frequency * (ratio - 1) / (ratio + 1) / math.sqrt(math.log(2))
    bands = []
    if spread <= min_spread:
        frequency = spread
    else:
        bands.append((frequency, spread))
        while spread > min_spread * ratio:
            frequency, spread = frequency / ratio, spread / ratio
            bands.append((frequency, spread))
    bands += [(frequency * k / per_octave, min_spread) for k in range(per_octave - 1, 0, -1)]
    return [Wavelet(max(0, int(-math.log2(f + 5 * s)) - 1), f, s) for f, s in bands]


def auto_per_octave(length: int) -> int:
    """Return more and narrower bands for a longer signal, which can resolve them."""
    return 8 if length >= 1024 else 4 if length >= 256 else 2 if length >= 64 else 1


class SignalFilterBank(FilterBank):
    window_spread = 1 / (0.2 * math.pi)

    def __init__(
        self, shape: tuple[int, ...], n_scales: int, per_octave: int, periodic: bool = False
    ) -> None:
        super().__init__(shape, n_scales)
        (length,) = shape
        # As far as one reflection on each side reaches.
        most_octaves = max(3 * length - 2, 2).bit_length() - 1
        if n_scales > most_octaves:
            raise self._refuse_scales()
        self._min_spread = 0.1 / 2**n_scales
        reach = 0 if periodic else self._window_reach(min(length, _WINDOW_EXTENT << n_scales))
        needed = length + 6 * reach
        self.padded = (1 << min(max(needed - 1, 1).bit_length(), most_octaves),)
        if not self.outputs(0):
            raise self._refuse_scales()
        self.first = _octave_wavelets(per_octave, self._min_spread)
        self.second = _octave_wavelets(1, self._min_spread)

    def _window(self, size: int) -> Array:
        return _unit_mass(_periodic_gaussian(size, 0, self._min_spread))

    def _window_reach(self, length: int) -> int:
        """Return the distance past which the window has a thousandth of its mass on one side."""
        side = np.abs(fft.ifft(self._window(length)))[: length // 2]
        return min(int((np.cumsum(side[::-1]) > 1e-3).sum()) + 1, len(side))

    def spectrum(self, wavelet: Wavelet) -> Array:
        wave = _periodic_gaussian(self.padded[0], wavelet.frequency, wavelet.spread)
        offset = _periodic_gaussian(self.padded[0], 0, wavelet.spread)
        return _unit_mass(wave - offset * (wave[0] / offset[0]))

    def window_spectrum(self, axis: int) -> Array:
        return self._window(self.padded[0])

    def at_level(self, spectrum: Array, level: int) -> Array:
        return spectrum.reshape(1 << level, -1).mean(axis=0)

    def outputs(self, axis: int) -> range:
        step, start = 1 << self.n_scales, self.margin(0)
        return range(math.ceil(start / step), math.ceil((start + self.shape[0]) / step))

    def label(self, wavelets: tuple[Wavelet, ...]) -> str:
        return "".join(f"_f{wavelet.frequency:.5g}" for wavelet in wavelets)


def _wrap(values: Array, offsets: list[Array], shape: tuple[int, ...]) -> Array:
    """Return the sum of `values` over a periodic grid, given their offsets along each axis."""
    grid = np.zeros(shape, values.dtype)
    np.add.at(grid, np.ix_(*(o % size for o, size in zip(offsets, shape, strict=True))), values)
    return grid


def _offsets(spread: float, size: int) -> Array:
    reach = math.ceil(6.5 * spread)
    return np.arange(max(-reach, -2 * size), min(reach + 1, 3 * size))


class ImageFilterBank(FilterBank):
    window_spread = 0.4
    # Kymatio normalises with this value of pi, and the difference shows in the fourth digit.
    _TWO_PI = 2 * 3.1415

    def __init__(self, shape: tuple[int, ...], n_scales: int, n_angles: int) -> None:
        super().__init__(shape, n_scales)
        if n_scales >= min(shape).bit_length():
            raise self._refuse_scales()
        self.padded = tuple(((side >> n_scales) + 2) << n_scales for side in shape)
        self._slant = 4 / n_angles
        top = max(n_angles // 2 - 1, 0)
        self.first = self.second = [
            Wavelet(scale, 0.375 / 2**scale, 0.8 * 2**scale, (top - k) * 180 / n_angles)
            for scale in range(n_scales)
            for k in range(n_angles)
        ]

    def _support(self, wavelet: Wavelet) -> list[Array]:
        return [_offsets(wavelet.spread / min(self._slant, 1), size) for size in self.padded]

    def n_points(self, wavelet: Wavelet) -> int:
        return super().n_points(wavelet) + math.prod(map(len, self._support(wavelet)))

    def spectrum(self, wavelet: Wavelet) -> Array:
        offsets = self._support(wavelet)
        down, across = np.ix_(*offsets)
        cosine, sine = math.cos(math.radians(wavelet.angle)), math.sin(math.radians(wavelet.angle))
        along, sideways = down * cosine + across * sine, across * cosine - down * sine
        bell = np.exp(-0.5 * (along**2 + (self._slant * sideways) ** 2) / wavelet.spread**2)
        phase = 2j * np.pi * wavelet.frequency
        wave = np.exp(phase * cosine * down) * np.exp(phase * sine * across)
        morlet = bell * (wave - np.average(wave, weights=bell))
        morlet *= self._slant / (self._TWO_PI * wavelet.spread**2)
        return fft.fft2(_wrap(morlet, offsets, self.padded)).real

    def window_spectrum(self, axis: int) -> Array:
        spread, size = self.window_spread * 2**self.n_scales, self.padded[axis]
        offsets = _offsets(spread, size)
        bell = np.exp(-0.5 * (offsets / spread) ** 2) / (math.sqrt(self._TWO_PI) * spread)
        return fft.fft(_wrap(bell, [offsets], (size,))).real

    def at_level(self, spectrum: Array, level: int) -> Array:
        sizes = [size >> level for size in spectrum.shape]
        return spectrum[np.ix_(*(np.r_[: size // 2, size // 2 - size : 0] for size in sizes))]

    def outputs(self, axis: int) -> range:
        return range(1, (self.padded[axis] >> self.n_scales) - 1)

    def label(self, wavelets: tuple[Wavelet, ...]) -> str:
        return "".join(f"_j{wavelet.level}_a{wavelet.angle % 180:.4g}" for wavelet in wavelets)

    def invariant_label(self, wavelets: tuple[Wavelet, ...]) -> str:
        """Return the label that a path shares with all its rotations."""
        scales = "".join(f"_j{wavelet.level}" for wavelet in wavelets)
        if len(wavelets) < 2:
            return scales
        return f"{scales}_turn{(wavelets[1].angle - wavelets[0].angle) % 180:.4g}"
