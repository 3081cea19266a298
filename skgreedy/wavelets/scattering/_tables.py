"""Turn the geometry of a scattering transform into flat tables for the compiled cascade."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.wavelets.scattering._filters import Wavelet
from skgreedy.wavelets.scattering._geometry import (
    Path,
    ScatteringGeometry,
    ScatteringSettings,
    geometry_for,
)

# Points of an FFT that fit in the first cache.
_TILE_POINTS = 256
# Filter gains below this share of the peak are left out.
_NEGLIGIBLE = 1e-7


class CascadeTables(NamedTuple):
    """A signal is an image of one line here. A "span" is a start and a stop in another table."""

    padding: Array  # The input sample at each point of the padded grid.
    steps: Array  # A path: order, level, output, has children, span of bins and gains.
    grids: Array  # A level: height, width, tile, span of passes, permutation, two spans of taps.
    passes: Array  # An FFT pass: radix, stride, start of its twiddles.
    twiddles: Array  # For each pass, the roots of its radix, then `radix` factors an offset.
    permutations: Array  # The order in which each level's FFT takes its input.
    bins: Array  # A filter entry: the bin that it reads, and the bin that it adds to.
    gains: Array
    taps: Array  # The samples that each output averages, in fours.
    weights: Array
    shares: Array  # One over the number of paths that add to each output.
    n_positions: tuple[int, int]


class _ArrayBuilder:
    """Arrays laid end to end."""

    def __init__(self, dtype: Any, *row_shape: int) -> None:
        self._parts = [np.empty((0, *row_shape), dtype)]
        self._length = 0

    def add(self, values: Any) -> tuple[int, int]:
        empty, start = self._parts[0], self._length
        self._parts.append(np.asarray(values, empty.dtype).reshape(-1, *empty.shape[1:]))
        self._length += len(self._parts[-1])
        return start, self._length

    def joined(self) -> Array:
        return np.concatenate(self._parts)


def _radices(size: int) -> list[int]:
    radices, candidates = [], iter([4, 2, *range(3, size + 1, 2)])
    while size > 1:
        radix = next(candidates)
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return radices


def _digit_reversal(shape: tuple[int, int]) -> Array:
    """Return the digit-reversed order of a grid's points."""
    down, across = (np.arange(size).reshape(_radices(size)).T.ravel() for size in shape)
    return (down[:, None] * shape[1] + across).ravel()


class _TableBuilder:
    def __init__(self, geometry: ScatteringGeometry, dtype: np.dtype) -> None:
        self.geometry, self.bank = geometry, geometry.bank
        self.passes, self.twiddles = (
            _ArrayBuilder(np.intp, 3),
            _ArrayBuilder(np.result_type(dtype, 1j)),
        )
        self.permutations, self.bins, self.gains = (
            _ArrayBuilder(np.uint32),
            _ArrayBuilder(np.uint32, 2),
            _ArrayBuilder(dtype),
        )
        self.taps, self.weights = _ArrayBuilder(np.uint32), _ArrayBuilder(dtype)

    def shape(self, level: int) -> tuple[int, int]:
        height, width = (1, *(size >> level for size in self.bank.padded))[-2:]
        return height, width

    def add_fft(self, height: int, width: int) -> tuple[int, ...]:
        passes, tile = [], 0
        for size, axis_stride in (width, 1), (height, width):
            done = 1
            for radix in _radices(size):
                turns = np.r_[1, np.repeat(np.arange(done) / done, axis_stride)]
                start, _ = self.twiddles.add(
                    np.exp(2j * np.pi / radix * np.outer(turns, np.arange(radix)))
                )
                passes.append((radix, done * axis_stride, start))
                done *= radix
                if done * axis_stride <= _TILE_POINTS or not tile:
                    tile = done * axis_stride
        start, _ = self.permutations.add(_digit_reversal((height, width)))
        return max(tile, 1), *self.passes.add(passes), start

    def add_windows(self, axis: int, level: int) -> tuple[int, int]:
        single = np.zeros((1, 1)), np.ones((1, 1))
        taps, weights = self.geometry.windows(axis, level) if axis >= 0 else single
        filler = (0, 0), (0, -taps.shape[1] % 4)
        self.taps.add(np.pad(taps, filler))
        return self.weights.add(np.pad(weights, filler))

    def add_grid(self, level: int) -> tuple[int, ...]:
        shape, last = self.shape(level), len(self.bank.shape) - 1
        windows = *self.add_windows(last - 1, level), *self.add_windows(last, level)
        return *shape, *self.add_fft(*shape), *windows

    def add_filter(self, spectrum: Array, level: int, out_level: int) -> tuple[int, int]:
        source, target = self.shape(level), self.shape(out_level)
        spectrum = self.bank.at_level(spectrum, level).reshape(source)
        down, across = np.nonzero(np.abs(spectrum) > _NEGLIGIBLE * spectrum.max())
        # The cascade has only an inverse FFT, which puts frequency k of a real input in bin -k.
        read = np.ravel_multi_index((-down, -across), source, mode="wrap")
        slots = np.empty(math.prod(target), np.uint32)
        slots[_digit_reversal(target)] = np.arange(len(slots))
        written = slots[np.ravel_multi_index((down, across), target, mode="wrap")]
        self.bins.add(np.column_stack([read, written]))
        return self.gains.add(spectrum[down, across] / spectrum.size)

    def add_filters(self) -> dict[Path, tuple[int, int]]:
        """Return the span of each path's last filter. Paths share filters where they can."""
        users: dict[Wavelet, dict[int, list[Path]]] = {}
        for path in self.geometry.paths[1:]:
            level = path[-2].level if len(path) > 1 else 0
            users.setdefault(path[-1], {}).setdefault(level, []).append(path)
        spans: dict[Path, tuple[int, int]] = {(): (0, 0)}
        for wavelet, levels in users.items():
            spectrum = self.bank.spectrum(wavelet)
            for level, paths in levels.items():
                spans |= dict.fromkeys(paths, self.add_filter(spectrum, level, wavelet.level))
        return spans

    def padding(self) -> Array:
        shape, padded = self.bank.shape, self.bank.padded
        before = [self.bank.margin(axis) for axis in range(len(shape))]
        margins = [(b, p - n - b) for b, p, n in zip(before, padded, shape, strict=True)]
        samples = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
        return np.pad(samples, margins, mode="reflect").ravel()


@lru_cache(maxsize=8)
def tables_for(settings: ScatteringSettings, dtype: np.dtype) -> CascadeTables:
    geometry = geometry_for(settings)
    builder = _TableBuilder(geometry, dtype)
    spans = builder.add_filters()
    output_of = {label: index for index, label in enumerate(geometry.labels)}
    parents = {path[:-1] for path in geometry.paths if path}
    rows = []
    for path in geometry.paths:
        level, output = path[-1].level if path else 0, output_of[geometry.label(path)]
        rows.append((len(path), level, output, path in parents, *spans[path]))
    steps = np.array(rows, np.intp)
    grids = np.array([builder.add_grid(level) for level in range(steps[:, 1].max() + 1)], np.intp)
    n_down, n_across = (1, *map(len, geometry.positions))[-2:]
    return CascadeTables(
        padding=builder.padding(),
        steps=steps,
        grids=grids,
        passes=builder.passes.joined(),
        twiddles=builder.twiddles.joined(),
        permutations=builder.permutations.joined(),
        bins=builder.bins.joined(),
        gains=builder.gains.joined(),
        taps=builder.taps.joined(),
        weights=builder.weights.joined(),
        shares=(1 / np.bincount(steps[:, 2])).astype(dtype),
        n_positions=(n_down, n_across),
    )
