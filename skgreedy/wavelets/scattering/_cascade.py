"""Scattering coefficients of plain arrays. Importing this module imports numba."""

import math
from typing import Any

import numpy as np

from skgreedy._core.parallel import BLOCK_BYTES
from skgreedy._core.typing import Array
from skgreedy.wavelets._lanes import LANES
from skgreedy.wavelets.scattering._geometry import ScatteringSettings, geometry_for
from skgreedy.wavelets.scattering._kernels import cascade
from skgreedy.wavelets.scattering._tables import CascadeTables, tables_for

_CACHE_LINE = 64
# Points of FFT in a task: a few milliseconds of work.
_BLOCK_POINTS = 1 << 23
# With fewer signals than this, filling the other lanes with zeros costs more than it saves.
_MIN_SIGNALS_FOR_LANES = 3
# Larger grids go one signal at a time, which bounds the working memory.
_MAX_POINTS_FOR_LANES = 1 << 19


def _lanes(settings: ScatteringSettings) -> int:
    """Return how many signals go through the cascade together."""
    return LANES if math.prod(geometry_for(settings).bank.padded) <= _MAX_POINTS_FOR_LANES else 1


def rows_per_block(settings: ScatteringSettings, dtype: np.dtype, n_channels: int) -> int:
    """Return how many rows make a task: enough to hide its overhead, and to fill the lanes."""
    tables, lanes = tables_for(settings, dtype), _lanes(settings)
    points = int(tables.grids[tables.steps[:, 1], :2].prod(axis=1).sum())
    values = len(tables.padding) + len(tables.shares) * math.prod(tables.n_positions)
    count = min(_BLOCK_POINTS // points, BLOCK_BYTES // (values * dtype.itemsize))
    # With many channels, one row leaves few lanes empty.
    step = lanes // math.gcd(lanes, n_channels) if n_channels < 2 * lanes else 1
    return max(count // (n_channels * step), 1) * step


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return an empty array whose vectors do not straddle cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def _run(tables: CascadeTables, signals: Array, out: Array) -> None:
    points, lanes = len(tables.padding), signals.shape[2:]
    spectra = _aligned((4, points, *lanes), tables.twiddles.dtype)
    cascade(signals, out, tables, spectra, _aligned((2, points, *lanes), signals.dtype))


def _in_lanes(tables: CascadeTables, signals: Array, out: Array) -> None:
    """Fill `out` for a number of signals that is a multiple of LANES."""
    groups = np.ascontiguousarray(signals.reshape(-1, LANES, signals.shape[1]).transpose(0, 2, 1))
    packed = np.zeros((len(groups), *out.shape[1:], LANES), out.dtype)
    _run(tables, groups, packed)
    out.reshape(-1, LANES, *out.shape[1:])[:] = np.moveaxis(packed, 3, 1)


def scatter(settings: ScatteringSettings, signals: Array) -> Array:
    """Return coefficients (n, outputs, positions) for float signals of shape (n, samples)."""
    tables, (count, size), dtype = tables_for(settings, signals.dtype), signals.shape, signals.dtype
    n_in_lanes = (
        (count + LANES - _MIN_SIGNALS_FOR_LANES) // LANES * LANES if _lanes(settings) > 1 else 0
    )
    # Wavelets ignore an offset, but its rounding errors would drown a faint signal.
    low, high = signals.min(axis=1, keepdims=True), signals.max(axis=1, keepdims=True)
    offsets = signals.mean(axis=1, dtype=np.float64, keepdims=True).astype(dtype).clip(low, high)
    # Scaling by a power of two is exact, and keeps the squares in the modulus within range.
    units = np.ldexp(dtype.type(0.5), np.frexp(np.maximum(-low, high))[1])
    scaled = np.zeros((max(count, n_in_lanes), size), dtype)
    np.divide(signals, units, out=scaled[:count])
    scaled[:count] -= offsets / units
    out = np.zeros((len(scaled), len(tables.shares), math.prod(tables.n_positions)), dtype)
    if n_in_lanes:
        _in_lanes(tables, scaled[:n_in_lanes], out[:n_in_lanes])
    if n_in_lanes < count:
        _run(tables, scaled[n_in_lanes:], out[n_in_lanes:])
    out = out[:count]
    out *= units[:, :, None]
    out[:, 0] += offsets * geometry_for(settings).constant_gain
    return out
