"""Scattering of signals of any length, in overlapping segments. This module imports numba.

A *frame* is one output of every path. Frames lie a *step* of ``2**n_scales`` samples apart. The
filters depend only on the size of a segment, so time and memory grow as the length does.
"""

import numpy as np
from scipy import sparse

from skgreedy._core.typing import Array
from skgreedy.wavelets.scattering._cascade import rows_per_block, scatter
from skgreedy.wavelets.scattering._geometry import (
    SEGMENT_STEPS,
    ScatteringSettings,
    geometry_for,
    segment_settings,
)
from skgreedy.wavelets.scattering._kernels import cut_segments

# Steps dropped at each end of a segment: four spreads of two wavelets and a window in series.
_OVERLAP = 11
# Steps enough for a signal that fits in one segment, since only its reflection lies beyond.
_MARGIN = 3


def _ranks(counts: Array) -> tuple[Array, Array]:
    """For groups of these sizes laid end to end, return each item's group and its place in it."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


def scatter_frames(
    settings: ScatteringSettings, samples: Array, lengths: Array, firsts: Array, counts: Array
) -> Array:
    """Return the frames of signals laid end to end, one signal after another: (frames, paths).

    Signal i gets `counts[i]` frames, from its sample `firsts[i]` on. Only the wavelets of
    `settings` are used.
    """
    wavelets = settings.n_scales, settings.n_filters, settings.max_order
    step, starts = 1 << settings.n_scales, np.cumsum(lengths) - lengths
    sizes = np.take(SEGMENT_STEPS, np.searchsorted(SEGMENT_STEPS[:-1], counts + 2 * _MARGIN))
    margins = np.where(counts + 2 * _MARGIN <= sizes, (sizes - counts) // 2, _OVERLAP)
    cores = np.minimum(sizes - 2 * margins, counts)
    # From here on, an entry for each segment.
    signal, place = _ranks(-(-counts // cores))
    skipped = place * cores[signal]
    n_kept = np.minimum(cores[signal], counts[signal] - skipped)
    origins = firsts[signal] + (skipped - margins[signal]) * step
    first_frames = np.cumsum(n_kept) - n_kept
    n_paths = len(geometry_for(segment_settings(*wavelets)).labels)
    frames = np.empty((counts.sum(), n_paths), samples.dtype)
    for n_steps in np.unique(sizes).tolist():
        segment = segment_settings(*wavelets, n_steps)
        alike = np.flatnonzero(sizes[signal] == n_steps)
        batch = rows_per_block(segment, samples.dtype, n_channels=1)
        for start in range(0, len(alike), batch):
            some = alike[start : start + batch]
            owners, pieces = signal[some], np.empty((len(some), n_steps * step), samples.dtype)
            cut_segments(samples, starts[owners], lengths[owners], origins[some], pieces)
            piece, frame = _ranks(n_kept[some])
            kept = scatter(segment, pieces)[piece, :, margins[owners][piece] + frame]
            frames[first_frames[some][piece] + frame] = kept
    return frames


def scatter_in_segments(settings: ScatteringSettings, signals: Array) -> Array:
    """Return what `scatter` does, for signals too long to be filtered whole."""
    geometry, step = geometry_for(settings), 1 << settings.n_scales
    if geometry.is_on_grid:
        first, count, pooling = int(geometry.positions[0][0]), geometry.n_positions, None
    else:
        taps, weights = geometry.even_windows(0, step, blur=geometry.bank.window_spread * step)
        first, count = int(taps.min()) * step - geometry.bank.margin(0), int(np.ptp(taps)) + 1
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(signals.dtype)
        bounds = np.arange(len(taps) + 1) * taps.shape[1]
        pooling = sparse.csr_array((weights.ravel(), taps.ravel() - taps.min(), bounds))
    out = np.empty((len(signals), len(geometry.labels), geometry.n_positions), signals.dtype)
    for signal, coefficients in zip(signals, out, strict=True):
        frames = scatter_frames(settings, signal, *np.array([[len(signal)], [first], [count]]))
        coefficients[:] = (frames if pooling is None else pooling @ frames).T
    return out
