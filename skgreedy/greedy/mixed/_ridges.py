"""Soft ridges over the bent columns, refined together by averaged Adam."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._ridges import affine_expression
from skgreedy.greedy.mixed._base import Grower, Start, Term
from skgreedy.greedy.mixed._bends import BentRows, bend_gradient, bend_sources, bend_values

# The most ridges: so many times the square root of the rows, within limits.
SIZE, MIN_SIZE, MAX_SIZE = 2.0, 32, 256
# Each step adds this share of them, the best of so many times as many, as judged on so many rows.
ADDED_SHARE, POOL, POOL_ROWS = 1 / 4, 3, 512
# A step passes over the rows so often, in batches of so many, within limits on their number.
N_PASSES, BATCH, MIN_BATCHES, MAX_BATCHES = 2.0, 128, 32, 1024
# Few rows are still cut into so many batches.
BATCHES_A_PASS = 3
# Adam's rates for the directions, for all outer weights together, and for the bends' gains. The
# gains, which are squared, let all ridges at once turn away from an idle column.
RATE, OUTER_RATE, GAIN_RATE = 0.015, 0.6, 0.015
# Among more than so many columns, one starts with a full gain only if it scores so many times as
# much as the last of so many leading ones.
FEW_COLUMNS, LEAD, N_LEADING = 16, 4.0, 8
# With fewer rows for each bend than this, their gains move slowly, or they would fit the noise.
ROWS_A_BEND = 4
# The weights decay by this much a batch.
DECAY = 3e-4
# The model is an average of the iterates, mostly over the last one in so many.
AVERAGED = 6.0
# What is kept of each parameter.
VALUE, MOMENTUM, SQUARE, AVERAGE = range(4)


@kernel
def _activate(heights: Array, slopes: Array) -> None:
    """Replace t by t (1 + t / sqrt(1 + t**2)) / 2: a ReLU whose corner is rounded over |t| < 1."""
    values, slopes = heights.reshape(-1), slopes.reshape(-1)
    one, half = np.float32(1), np.float32(0.5)
    for i in range(len(values)):
        t = values[i]
        inverse = one / np.sqrt(one + t * t)
        gate = half + half * t * inverse
        values[i], slopes[i] = t * gate, gate + half * t * inverse * inverse * inverse


def activate(heights: Array) -> tuple[Array, Array]:
    _activate(heights, slopes := np.empty_like(heights))
    return heights, slopes


@kernel
def _adam(state: Array, gradient: Array, rate: float, decay: float, count: int) -> None:
    flat, gradient = state.reshape(4, -1), gradient.reshape(-1)
    value, momentum, square, average = flat[VALUE], flat[MOMENTUM], flat[SQUARE], flat[AVERAGE]
    length = np.float32(rate * np.sqrt(1 - 0.99 ** float(count)) / (1 - 0.9 ** float(count)))
    kept, share = np.float32(1 - decay), np.float32(min(1.0, AVERAGED / count))
    # The tiny terms keep the moments of an idle weight from becoming subnormal, and slow.
    for i in range(len(value)):
        momentum[i] += np.float32(0.1) * (gradient[i] + np.float32(1e-18) - momentum[i])
        square[i] += np.float32(0.01) * (gradient[i] * gradient[i] + np.float32(1e-12) - square[i])
        value[i] = kept * value[i] - length * momentum[i] / np.sqrt(square[i] + np.float32(1e-12))
        average[i] += share * (value[i] - average[i])


@kernel
def _descend(
    inputs: Array,
    offsets: Array,
    curvature: Array,
    batches: Array,
    inner: Array,
    outer: Array,
    gains: Array,
    rates: Array,
    decay: float,
    count: int,
) -> None:
    """Lower the loss whose gradient in the outputs is ``offsets + curvature * outputs``."""
    n_rows, (width, size), n_outputs = batches.shape[1], inner.shape[1:], outer.shape[1]
    batch, errors = np.empty((n_rows, width), np.float32), np.empty((n_rows, n_outputs), np.float32)
    # Indexing keeps an array's layout known, which unpacking does not.
    by_row, by_bend = (
        np.empty((3, n_rows, size), np.float32),
        np.empty((2, width, size), np.float32),
    )
    values, slopes, pulls, scaled, inner_step = (
        by_row[0],
        by_row[1],
        by_row[2],
        by_bend[0],
        by_bend[1],
    )
    outer_step, gain_step = (
        np.empty((n_outputs, size), np.float32),
        np.empty((1, width), np.float32),
    )
    for rows in batches:
        for i in range(n_rows):
            source, target = inputs[rows[i]], batch[i]
            for j in range(width):
                target[j] = source[j]
        for j in range(width):
            gain, source, target = gains[VALUE, 0, j] ** 2, inner[VALUE, j], scaled[j]
            for atom in range(size):
                target[atom] = gain * source[atom]
        np.dot(batch, scaled, values)
        _activate(values, slopes)
        if n_outputs == 1:  # BLAS is slow on so thin a product.
            coef, step = outer[VALUE, 0], outer_step[0]
            for atom in range(size):
                step[atom] = 0
            for i in range(n_rows):
                output, value, slope = np.float32(0), values[i], slopes[i]
                for atom in range(size):
                    output += value[atom] * coef[atom]
                error = offsets[rows[i], 0] + curvature[rows[i], 0] * output
                for atom in range(size):
                    step[atom] += error * value[atom]
                    slope[atom] *= error * coef[atom]
        else:
            np.dot(values, outer[VALUE].T, errors)
            for i in range(n_rows):
                for k in range(n_outputs):
                    errors[i, k] = offsets[rows[i], k] + curvature[rows[i], k] * errors[i, k]
            np.dot(errors.T, values, outer_step)
            np.dot(errors, outer[VALUE], pulls)
            for i in range(n_rows):
                slope, pull = slopes[i], pulls[i]
                for atom in range(size):
                    slope[atom] *= pull[atom]
        np.dot(batch.T, slopes, inner_step)
        for j in range(width):
            total, gain = np.float32(0), gains[VALUE, 0, j] ** 2
            source, target = inner[VALUE, j], inner_step[j]
            for atom in range(size):
                total += target[atom] * source[atom]
                target[atom] *= gain
            gain_step[0, j] = total * gains[VALUE, 0, j]
        count += 1
        _adam(inner, inner_step, rates[0], decay, count)
        _adam(outer, outer_step, rates[1], decay, count)
        _adam(gains, gain_step, rates[2], 0.0, count)


@record
@dataclass(frozen=True)
class RidgeTerm(Term):
    """Atoms f(directions @ bends(x) + offsets), with f as in `_activate`.

    The length of a direction sets how sharp its corner is, from a parabola to a ReLU.
    """

    kind = "ridge"
    bends: Array
    directions: Array
    offsets: Array

    @cached_property
    def _directions(self) -> Array:
        return self.directions.astype(float)

    def _activated(self, X: Array) -> tuple[Array, Array]:
        heights = bend_values(X, self.bends) @ self._directions.T
        heights += self.offsets
        return activate(heights)

    def values(self, X: Array) -> Array:
        return self._activated(X)[0]

    def gradient(self, X: Array, coef: Array) -> Array:
        return bend_gradient(X, self.bends, (self._activated(X)[1] * coef) @ self._directions)

    def sources(self, names: Sequence[str]) -> list[str]:
        bends = bend_sources(self.bends, names)
        atoms = np.column_stack([self._directions, self.offsets])
        heights = (f"({affine_expression(atom, bends)})" for atom in atoms)
        return [f"{t}*(1 + {t}/sqrt(1 + {t}**2))/2" for t in heights]


def _with_moments(values: Array) -> Array:
    state = np.zeros((4, *values.shape), np.float32)
    state[[VALUE, AVERAGE]] = values
    return state


class RidgeGrower(Grower):
    """Takes the best of some random ridges, and then moves all that it has."""

    def __init__(self, bent: BentRows, max_size: int, start: Start) -> None:
        super().__init__(bent.values, start)
        (n_rows, width), n_outputs = bent.values.shape, len(start.scales)
        size = np.clip(SIZE * np.sqrt(n_rows * np.sqrt(n_outputs)), MIN_SIZE, MAX_SIZE)
        self.bent, self.scales, self.count = bent, start.scales.astype(np.float32), 0
        self.max_size = min(int(size) // 16 * 16, max_size)
        self.rates = np.array([RATE, OUTER_RATE / self.max_size, GAIN_RATE])
        inner, outer, self.decay = np.zeros((width, 0)), np.zeros((n_outputs, 0)), DECAY
        if (term := start.term) is not None:
            inner = np.zeros((width, len(term.coef)))
            inner[bent.positions(term.bends)] = term.directions.T
            inner[-1] = term.offsets + bent.means @ inner[:-1]
            outer = (term.coef / self.scales).T
        if start.new_share < 1:
            self.rates, self.decay = self.rates * start.new_share**0.5 * 0.5, 0.0
        self.inner, self.outer = _with_moments(inner), _with_moments(outer)
        self.gains = _with_moments(np.ones((1, width)))
        self.own = self._predict() if term else self.output

    def _predict(self) -> Array:
        inner, coef = self.state()
        blocks = (self.bent.values[k : k + 512] for k in range(0, len(self.output), 512))
        return np.concatenate([activate(block @ inner)[0] @ coef for block in blocks])

    def _screen(self, gradient: Array) -> None:
        """Start the gains of many columns by how well each matches the gradient on its own."""
        columns = self.bent.bends["column"]
        scores = ((self.bent.values.T @ gradient)[:-1] ** 2).sum(axis=1) / self.bent.squares[:-1]
        best = np.zeros(columns.max() + 1)
        np.maximum.at(best, columns, scores)
        bar = np.sort(best)[-N_LEADING:][0] * LEAD + 1e-30
        least = min(FEW_COLUMNS / len(best), 1)
        self.rates[2] *= np.clip((len(self.rows) / (ROWS_A_BEND * len(columns))) ** 2, least, 1)
        self.gains[[VALUE, AVERAGE], 0, :-1] = np.clip(best / bar, least, 1)[columns]

    def _add(self, count: int, gradient: Array) -> None:
        squares, gains = self.bent.squares, self.gains[AVERAGE, 0] ** 2
        pool = self.rng.standard_normal((len(gains), POOL * count), np.float32)
        pool[:-1] /= np.sqrt(squares @ gains**2)
        pool[-1] /= 2
        rows = self.rng.permutation(self.rows)[:POOL_ROWS]
        values = activate(self.bent.values[rows] @ (pool * gains[:, None]))[0]
        values -= values.mean(axis=0)
        scores = ((values.T @ gradient[rows]) ** 2).sum(axis=1) / ((values**2).sum(axis=0) + 1e-20)
        best = _with_moments(pool[:, np.argsort(-scores)[:count]])
        self.inner = np.concatenate([self.inner, best], axis=2)
        silent = np.zeros((4, len(self.scales), count), np.float32)
        self.outer = np.concatenate([self.outer, silent], axis=2)

    def step(self, gradient: Array, curvature: Array, importance: Array) -> None:
        factors = importance * self.scales**2
        factors /= factors.max()
        if not self.inner.shape[2]:
            self._screen(gradient * (factors / self.scales))
        missing = self.max_size - self.inner.shape[2]
        if missing > 0:
            count = min(int(np.ceil(ADDED_SHARE * self.max_size)), missing)
            self._add(count, gradient * (factors / self.scales))
        n_rows = len(self.rows)
        size = min(BATCH, 1 + n_rows // BATCHES_A_PASS)
        n_batches = int(np.clip(N_PASSES * n_rows / size, MIN_BATCHES, MAX_BATCHES))
        passes = np.tile(self.rows, (-(-n_batches * size // n_rows), 1))
        batches = self.rng.permuted(passes, axis=1).ravel()[: n_batches * size].reshape(-1, size)
        loss = (gradient - curvature * self.own) * (factors / self.scales), curvature * factors
        parameters = self.inner, self.outer, self.gains
        _descend(self.bent.values, *loss, batches, *parameters, self.rates, self.decay, self.count)
        self.count += n_batches
        before, self.own = self.own, self._predict()
        self.output = self.output + (self.own - before)

    @property
    def size(self) -> int:
        return self.inner.shape[2]

    def state(self) -> tuple[Array, Array]:
        return self.inner[AVERAGE] * self.gains[AVERAGE].T ** 2, self.outer[AVERAGE].T * self.scales

    def term(self, state: tuple[Array, Array]) -> Term:
        inner, coef = state
        values = activate(self.bent.values[:: 1 + len(self.output) // POOL_ROWS] @ inner)[0]
        order = np.argsort(-values.var(axis=0) * (coef**2).sum(axis=1))
        # Half precision costs a thousandth of the target's spread, and halves the model.
        directions = inner[:-1].T[order].clip(-6e4, 6e4).astype(np.float16)
        offsets = inner[-1, order] - directions @ self.bent.means
        means = values.mean(axis=0)[order]
        return RidgeTerm(coef[order], means, self.bent.bends, directions, offsets)
