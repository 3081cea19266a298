"""The discrete wavelet pyramid of plain arrays, laid out coarse to fine."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import pywt

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.wavelets._row_format import RowFormat


@record
@dataclass(frozen=True)
class Decomposition:
    """Level 0 is the coarsest approximation, and level l adds the details that double it."""

    row_format: RowFormat
    wavelet: str | pywt.Wavelet
    mode: str
    n_levels: int
    n_kept: int  # Levels of detail.

    @property
    def _axes(self) -> range:
        return range(2, 2 + len(self.row_format.shape))

    def bands(self, level: int) -> list[str]:
        """Return PyWavelets' keys: "a" (low) or "d" (high) for each axis."""
        keys = ["".join(key) for key in product("ad", repeat=len(self.row_format.shape))]
        return keys[1:] if level else keys[:1]

    def shapes(self) -> list[tuple[int, ...]]:
        """Return the shape of a band at each level, and last the shape of the input."""
        wavelet = pywt.Wavelet(self.wavelet) if isinstance(self.wavelet, str) else self.wavelet
        shapes = [self.row_format.shape]
        for _ in range(self.n_levels):
            shapes.append(tuple(pywt.dwt_coeff_len(n, wavelet, self.mode) for n in shapes[-1]))
        return [shapes[-1], *reversed(shapes)]

    def widths(self) -> list[int]:
        """Return the number of columns of each kept level."""
        return [
            self.row_format.n_channels * len(self.bands(level)) * math.prod(shape)
            for level, shape in enumerate(self.shapes()[: self.n_kept + 1])
        ]

    def names(self) -> list[str]:
        return [
            f"{channel}level{level}_{band}_{'_'.join(map(str, position))}"
            for level, shape in enumerate(self.shapes()[: self.n_kept + 1])
            for channel in self.row_format.channel_labels()
            for band in self.bands(level)
            for position in np.ndindex(shape)
        ]

    def _views(self, table: Array) -> list[dict[str, Array]]:
        """Return the bands of each kept level, as views of shape (n_rows, n_channels, ...)."""
        levels, start = [], 0
        for level, (shape, width) in enumerate(zip(self.shapes(), self.widths(), strict=False)):
            columns = table[:, start : start + width]
            bands = columns.reshape(len(table), self.row_format.n_channels, -1, *shape)
            levels.append({key: bands[:, :, i] for i, key in enumerate(self.bands(level))})
            start += width
        return levels

    def _halve(self, data: Array, axis: int) -> tuple[Array, Array]:
        """Return the low and the high band along an axis."""
        if self.wavelet != "haar" or data.shape[axis] % 2:
            return pywt.dwt(data, self.wavelet, self.mode, axis)
        # Haar's pairs never cross an edge, and NumPy adds them several times as fast.
        shape = *data.shape[:axis], -1, *data.shape[axis + 1 :]
        pairs = (data * math.sqrt(0.5)).reshape(-1, 2, math.prod(data.shape[axis + 1 :]))
        even, odd = pairs[:, 0], pairs[:, 1]
        return (even + odd).reshape(shape), (even - odd).reshape(shape)

    def decompose(self, rows: Array) -> Array:
        coarse = self.row_format.split(rows)
        table = np.empty((len(rows), sum(self.widths())), coarse.dtype)
        levels, (low,) = self._views(table), self.bands(0)
        for level in range(self.n_levels, 0, -1):
            kept, bands = level <= self.n_kept, [coarse]
            for axis in self._axes:
                bands = [half for band in bands for half in self._halve(band, axis)[: 1 + kept]]
            coarse = bands[0]
            if kept:
                for view, band in zip(levels[level].values(), bands[1:], strict=True):
                    view[:] = band
        levels[0][low][:] = coarse
        return table

    def reconstruct(self, table: Array, dtype: np.dtype) -> Array:
        levels, (low,) = self._views(np.array(table, dtype, order="C")), self.bands(0)
        coarse = levels[0][low]
        for level, shape in enumerate(self.shapes()[2:], start=1):
            details = levels[level] if level <= self.n_kept else {}
            coarse = pywt.idwtn({low: coarse, **details}, self.wavelet, self.mode, self._axes)
            # An odd side comes back one sample longer.
            coarse = coarse[(..., *map(slice, shape))]
        return self.row_format.join(coarse)
