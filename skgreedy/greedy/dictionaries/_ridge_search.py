"""Search for ridge atoms in any dimension: draw directions, scan offsets, then climb."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._base import Search, sample_rows

# A search looks at this many numbers of X, within limits on the rows. More would change little.
SAMPLE_SIZE, MIN_ROWS, MAX_ROWS = 1 << 22, 4096, 1 << 16
# The fewest directions of each kind to draw, and the fewest of the best to climb from.
MIN_DIRECTIONS, MIN_CLIMBERS = 16, 4
# Offsets are scanned in so many bins, and climbing finds the rest.
N_BINS = 48
# Beyond so many standard deviations, squares overflow in single precision.
MAX_DEVIATION = 1e15
# A sigmoid's slope across the scanned range, and the most that climbing may give it.
SCAN_STEEPNESS, MAX_STEEPNESS = 16, 32
# A rectified ridge is normalised as if it had at least this variance. One that barely reaches a few
# rows would get a huge coefficient, and give absurd predictions just beyond them.
LEAST_VARIANCE = 1e-3
# Steps uphill. More candidates than `FEW` get a short climb, which leaves them varied.
LONG_CLIMB, SHORT_CLIMB, FEW = 8, 2, 8
# The first step's length beside the direction's, and its factor after a success and a failure.
STRIDE, LONGER, SHORTER = 0.2, 1.3, 0.35


@dataclass(frozen=True)
class Activation:
    """A function of one number. `apply` returns values and slopes, and may overwrite its input."""

    apply: Callable[[Array], tuple[Array, Array]]
    # f(c t) = c**degree f(t) for c > 0. With degree 0, steepness is a parameter of the atom.
    degree: int


def to_raw(ridges: Array, centre: Array, gain: Array) -> Array:
    """Turn rows (direction, offset) for `(x - centre) * gain` into rows for x."""
    directions = ridges[:, :-1] * gain
    return np.column_stack([directions, ridges[:, -1] - directions @ centre])


def from_raw(atoms: Array, centre: Array, gain: Array) -> Array:
    """Undo `to_raw`."""
    directions = np.divide(atoms[:, :-1], gain, out=np.zeros_like(atoms[:, :-1]), where=gain > 0)
    return np.column_stack([directions, atoms[:, -1] + atoms[:, :-1] @ centre])


def lengths(rows: Array) -> Array:
    """Return the norm of each row, kept above 0."""
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-18)


def standard_columns(X: Array, centre: Array, gain: Array, dtype: type) -> Array:
    """Return the standardised rows as columns, each with a last entry of 1."""
    Z: Array = np.ones((X.shape[1] + 1, len(X)), dtype)
    Z[:-1] = ((X - centre) * gain).T
    return Z


@kernel
def _bin(positions: Array, masses: Array, bins: Array) -> None:
    """Share each point's masses between the two bins next to its position, on each line."""
    last = bins.shape[2] - 1
    for line in range(positions.shape[0]):
        for kind in range(masses.shape[0]):
            for point in range(positions.shape[1]):
                # Written so that NaN, too, lands in a bin.
                position = positions[line, point]
                position = min(position, last - 1e-3) if position > 0 else 0.0
                left = np.uint32(position)
                share = (position - left) * masses[kind, point]
                bins[kind, line, left] += masses[kind, point] - share
                bins[kind, line, left + np.uint32(1)] += share


class RidgeSearch:
    """One search, on standardised columns that are weighted by their relevance."""

    def __init__(self, search: Search, activation: Activation, normalize: bool) -> None:
        self.search, self.activation, self.normalize = search, activation, normalize
        self.centre, _, gain = search._scaling
        self.gain = gain * search._relevance
        # Higher powers are so nearly dependent that their products need double precision.
        self.dtype: Any = np.float64 if activation.degree > 1 else np.float32
        most = min(max(SAMPLE_SIZE // len(gain), MIN_ROWS), MAX_ROWS)
        rows = sample_rows(len(search.X), most, search.rng)
        gain, self.Z = search.cache.get("ridge", (None, None))
        if not (isinstance(rows, slice) and np.array_equal(gain, self.gain)):
            self.Z = standard_columns(search.X[rows], self.centre, self.gain, self.dtype)
            if not np.abs(self.Z).max() < MAX_DEVIATION:
                raise ValueError("X has an extreme row of almost no weight. Give it weight 0.")
            search.cache["ridge"] = self.gain, self.Z
        weights = search.weights[rows] / search.weights[rows].sum()
        residual = search.residual[rows] - search.fit_intercept * weights @ search.residual[rows]
        residual = residual / max(np.abs(residual).max(), 1e-300)
        self.weights = weights.astype(self.dtype)
        # One row an output, times the weights.
        self.residual = np.ascontiguousarray(residual.T * weights, dtype=self.dtype)

    def draw_directions(self, count: int) -> Array:
        """Return unit directions: axes, pairs of them, dense ones, and the residual's slope."""
        rng, Z = self.search.rng, self.Z[:-1]
        width = len(Z)
        if width == 1:
            return np.ones((1, 1), self.dtype)
        weighted = np.dot(rng.standard_normal(len(self.residual)), self.residual).astype(self.dtype)
        linear, quadratic = Z @ weighted, Z**2 @ weighted
        interest = linear**2 + quadratic**2 / 2 + 1e-30
        leading = np.argsort(-interest)[:count]
        axes = np.zeros((len(leading), width))
        axes[np.arange(len(leading)), leading] = 1
        dense = rng.standard_normal((count, width)) * self.search._relevance
        sparse = rng.standard_normal((count // 2, 2, 1)) * rng.choice(axes, (count // 2, 2))
        directions = np.vstack([axes, sparse.sum(axis=1), dense, linear])
        directions *= self.gain > 0
        return (directions / lengths(directions)[:, None]).astype(self.dtype)

    def _score(self, products: Array, means: Array | None, squares: Array | None) -> Array:
        score = (products**2).sum(axis=0)
        if means is None or squares is None:
            return score
        floor = LEAST_VARIANCE if self.activation.degree else 1e-30
        return score / np.maximum(
            squares * (1 + 1e-5) - self.search.fit_intercept * means**2, floor
        )

    def scan_offsets(self, directions: Array) -> tuple[Array, Array]:
        """Return the best ridge along each direction, facing either way, and its score."""
        positions = directions @ self.Z[:-1]
        low = positions.min(axis=1)
        width = np.maximum(positions.max(axis=1) - low, 1e-9)
        positions -= low[:, None]
        positions *= (N_BINS / width)[:, None]
        masses = np.vstack([self.residual, self.weights]) if self.normalize else self.residual
        bins = np.zeros((len(masses), len(directions), N_BINS + 1))
        _bin(positions, masses, bins)
        grid = np.linspace(0, 1, N_BINS + 1)
        steepness = 1 if self.activation.degree else SCAN_STEEPNESS
        signs, knots = np.repeat([steepness, -steepness], len(grid)), np.tile(grid, 2)
        shapes = self.activation.apply(signs * (grid[:, None] - knots))[0]
        if self.normalize:
            scores = self._score(bins[:-1] @ shapes, bins[-1] @ shapes, bins[-1] @ shapes**2)
        else:
            scores = self._score(bins @ shapes, None, None)
            scores *= width[:, None] ** (2 * self.activation.degree)
        best = scores.argmax(axis=1)
        slopes = signs[best] / (1 if self.activation.degree else width)
        ridges = np.column_stack([directions, -low - width * knots[best]]) * slopes[:, None]
        return ridges.astype(self.dtype), scores.max(axis=1)

    def _score_and_slope(self, ridges: Array) -> tuple[Array, Array]:
        values, slopes = self.activation.apply(ridges @ self.Z)
        products = self.residual @ values.T
        weighted = np.dot(products.T, self.residual)
        if self.normalize:
            means = values @ self.weights
            score = self._score(products, means, values**2 @ self.weights)
            values -= self.search.fit_intercept * means[:, None]
            weighted -= score[:, None] * values * self.weights
        else:
            score = self._score(products, None, None)
        slopes *= weighted
        ascent = slopes @ self.Z.T
        if not self.normalize:
            ascent[:, :-1] -= self.activation.degree * score[:, None] * ridges[:, :-1]
        return score, ascent

    def climb(self, ridges: Array, n_steps: int) -> tuple[Array, Array]:
        """Move each ridge uphill with a step length of its own; return them and their scores."""
        score, ascent = self._score_and_slope(ridges)
        radius = lengths(self.Z.T).max()
        stride = np.full(len(ridges), STRIDE, self.dtype)
        for _ in range(n_steps):
            size = stride * lengths(ridges[:, :-1]) / lengths(ascent)
            trial = ridges + size[:, None] * ascent
            length = lengths(trial[:, :-1])
            excess = length if self.activation.degree else np.maximum(length / MAX_STEEPNESS, 1)
            trial /= excess[:, None]
            # Farther out, an atom is the same polynomial on all rows, only larger.
            reach = radius * lengths(trial[:, :-1])
            np.clip(trial[:, -1], -reach, reach, out=trial[:, -1])
            trial_score, trial_ascent = self._score_and_slope(trial)
            better = trial_score > score
            ridges[better], ascent[better] = trial[better], trial_ascent[better]
            score = np.maximum(score, trial_score)
            stride *= np.where(better, LONGER, SHORTER)
        return ridges, score

    def run(self, count: int, quick: bool = False) -> Array:
        """Return up to `count` atoms for the raw columns, the best first."""
        if not self.gain.any():
            return np.eye(1, len(self.Z), len(self.gain))
        ridges, scores = self.scan_offsets(self.draw_directions(max(count, MIN_DIRECTIONS)))
        n_steps = SHORT_CLIMB if quick or count > FEW else LONG_CLIMB
        ridges, scores = self.climb(
            ridges[np.argsort(-scores)[: max(count, MIN_CLIMBERS)]], n_steps
        )
        return to_raw(ridges[np.argsort(-scores)[:count]].astype(float), self.centre, self.gain)
