"""The compiled cascade. It follows `CascadeTables`, and so serves 1-D and 2-D alike.

The FFT is our own because scattering needs thousands of short ones, each between a sparse
product and a modulus. Run on many signals at once and in place, they never leave the cache.
"""

from typing import Any

from skgreedy._core.compile import exact_kernel
from skgreedy._core.typing import Array
from skgreedy.wavelets._lanes import load, multiply_add, store, times_i

_SINE_OF_THIRD_TURN = 0.75**0.5


@exact_kernel
def _butterflies(
    data: Array, start: int, stop: int, radix: int, stride: int, twiddles: Array, scratch: Array
) -> None:
    """Merge each `radix` neighbouring transforms, of `stride` points each, into one."""
    for offset in range(stride):
        row = radix + offset * radix
        w1, at = twiddles[row + 1], start + offset
        if radix == 4:
            w2, w3 = twiddles[row + 2], twiddles[row + 3]
            while at < stop:
                a, b = load(data, at), load(data, at + stride)
                c, d = load(data, at + 2 * stride), load(data, at + 3 * stride)
                if w1.imag != 0:
                    b, c, d = b * w1, c * w2, d * w3
                turned = times_i(b - d)
                store(data, at, (a + c) + (b + d))
                store(data, at + stride, (a - c) + turned)
                store(data, at + 2 * stride, (a + c) - (b + d))
                store(data, at + 3 * stride, (a - c) - turned)
                at += 4 * stride
        elif radix == 2:
            while at < stop:
                a, b = load(data, at), load(data, at + stride) * w1
                store(data, at, a + b)
                store(data, at + stride, a - b)
                at += 2 * stride
        elif radix == 3:
            w2 = twiddles[row + 2]
            while at < stop:
                a, b, c = load(data, at), load(data, at + stride), load(data, at + 2 * stride)
                if w1.imag != 0:
                    b, c = b * w1, c * w2
                middle, turned = multiply_add(b + c, -0.5, a), times_i(b - c)
                store(data, at, a + (b + c))
                store(data, at + stride, multiply_add(turned, _SINE_OF_THIRD_TURN, middle))
                store(data, at + 2 * stride, multiply_add(turned, -_SINE_OF_THIRD_TURN, middle))
                at += 3 * stride
        else:
            # Any odd radix: terms q and radix - q share their cosines and, negated, their sines.
            while at < stop:
                a = total = load(data, at)
                for q in range(1, radix // 2 + 1):
                    b = load(data, at + q * stride) * twiddles[row + q]
                    c = load(data, at + (radix - q) * stride) * twiddles[row + radix - q]
                    store(scratch, q, b + c)
                    store(scratch, radix - q, times_i(b - c))
                    total = total + (b + c)
                store(data, at, total)
                for k in range(1, radix // 2 + 1):
                    even, odd, power = a, a * 0.0, 0
                    for q in range(1, radix // 2 + 1):
                        power += k if power + k < radix else k - radix
                        even = multiply_add(load(scratch, q), twiddles[power].real, even)
                        odd = multiply_add(load(scratch, radix - q), twiddles[power].imag, odd)
                    store(data, at + k * stride, even + odd)
                    store(data, at + (radix - k) * stride, even - odd)
                at += radix * stride


@exact_kernel
def _fft(data: Array, size: int, tile: int, passes: Array, twiddles: Array, scratch: Array) -> None:
    """Replace digit-reversed `data` by its unscaled inverse DFT, `tile` points at a time."""
    stop = tile
    while stop <= size:
        for p in range(len(passes)):
            radix, stride = passes[p, 0], passes[p, 1]
            span = max(radix * stride, tile)
            if span > tile and stop % span:
                break
            _butterflies(data, stop - span, stop, radix, stride, twiddles[passes[p, 2] :], scratch)
        stop += tile


@exact_kernel
def _average(
    source: Array, target: Array, n_lines: int, length: int, n_out: int, taps: Array, weights: Array
) -> None:
    """Take `n_out` weighted sums along each line of `source`, and write them transposed."""
    n_taps = len(taps) // n_out
    for line in range(n_lines):
        base = line * length
        for position in range(n_out):
            # Four sums, so that none waits for another.
            a = b = c = d = load(source, base) * 0.0
            t = position * n_taps
            while t < (position + 1) * n_taps:
                a = multiply_add(load(source, base + taps[t]), weights[t], a)
                b = multiply_add(load(source, base + taps[t + 1]), weights[t + 1], b)
                c = multiply_add(load(source, base + taps[t + 2]), weights[t + 2], c)
                d = multiply_add(load(source, base + taps[t + 3]), weights[t + 3], d)
                t += 4
            store(target, position * n_lines + line, (a + b) + (c + d))


@exact_kernel
def _filter(source: Array, target: Array, size: int, bins: Array, gains: Array) -> None:
    """Multiply a spectrum by a sparse filter, and fold it onto `size` bins."""
    zero = load(source, 0) * 0.0
    for i in range(size):
        store(target, i, zero)
    for i in range(len(gains)):
        to = bins[i, 1]
        store(target, to, multiply_add(load(source, bins[i, 0]), gains[i], load(target, to)))


@exact_kernel
def cascade(signals: Array, out: Array, tables: Any, spectra: Array, reals: Array) -> None:
    """Add the coefficients of each group of signals to `out`: (groups, paths, positions)."""
    envelope, half_averaged, band, scratch = reals[0], reals[1], spectra[2], spectra[3]
    for group in range(len(signals)):
        signal = signals[group]
        for i in range(len(tables.padding)):
            store(envelope, i, load(signal, tables.padding[i]))
        for s in range(len(tables.steps)):
            step = tables.steps[s]
            order, level, path, has_children = step[0], step[1], step[2], step[3]
            grid = tables.grids[level]
            height, width, tile = grid[0], grid[1], grid[2]
            size, passes = height * width, tables.passes[grid[3] : grid[4]]
            if order > 0:
                bins, gains = tables.bins[step[4] : step[5]], tables.gains[step[4] : step[5]]
                _filter(spectra[order - 1], band, size, bins, gains)
                _fft(band, size, tile, passes, tables.twiddles, scratch)
                for i in range(size):
                    store(envelope, i, abs(load(band, i)))
            if has_children:
                spectrum, permutation = spectra[order], tables.permutations[grid[5] :]
                for i in range(size):
                    store(spectrum, i, load(envelope, permutation[i]))
                _fft(spectrum, size, tile, passes, tables.twiddles, scratch)
            n_down, n_across = tables.n_positions
            taps, weights = tables.taps[grid[8] : grid[9]], tables.weights[grid[8] : grid[9]]
            _average(envelope, half_averaged, height, width, n_across, taps, weights)
            taps, weights = tables.taps[grid[6] : grid[7]], tables.weights[grid[6] : grid[7]]
            _average(half_averaged, envelope, n_across, height, n_down, taps, weights)
            positions, share = out[group, path], tables.shares[path]
            for i in range(n_down * n_across):
                store(positions, i, multiply_add(load(envelope, i), share, load(positions, i)))


@exact_kernel
def cut_segments(samples: Array, starts: Array, lengths: Array, origins: Array, out: Array) -> None:
    """Fill each row of `out` from one signal in `samples`, which is reflected at both ends."""
    for s in range(len(out)):
        length, signal, segment = lengths[s], samples[starts[s] :], out[s]
        period = max(2 * length - 2, 1)
        at = origins[s] % period
        for t in range(len(segment)):
            segment[t] = signal[min(at, period - at)]
            at = at + 1 if at + 1 < period else 0
