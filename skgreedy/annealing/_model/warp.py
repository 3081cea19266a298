"""A rising, piecewise linear change of each column's scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array


@kernel
def _warp_rows(Z: Array, lows: Array, highs: Array, slopes: Array, offsets: Array) -> None:
    n_pieces, width = slopes.shape
    totals = np.empty(width, Z.dtype)
    for row in range(len(Z)):
        z = Z[row]
        for j in range(width):
            totals[j] = offsets[j]
        for piece in range(n_pieces):
            low, high, slope = lows[piece], highs[piece], slopes[piece]
            for j in range(width):
                totals[j] += slope[j] * min(max(z[j], low[j]), high[j])
        for j in range(width):
            z[j] = totals[j]


@kernel
def _sum_pieces(Z: Array, lows: Array, highs: Array, factors: Array, sums: Array) -> None:
    for row in range(len(Z)):
        z, factor = Z[row], factors[row]
        for piece in range(len(sums)):
            low, high, total = lows[piece], highs[piece], sums[piece]
            for j in range(len(total)):
                total[j] += factor[j] * min(max(z[j], low[j]), high[j])


@record
@dataclass(frozen=True)
class Warp:
    """It leaves 0 where it is. Both arrays are float32, with one column for each of z."""

    # Where the pieces meet, in rising order.
    knots: Array
    # One line more than `knots`, since the outer pieces go on for ever.
    slopes: Array

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array]:
        """The ends of each piece, and its point nearest to 0."""
        end = np.full_like(self.knots[:1], np.finfo(np.float32).max)
        lows, highs = np.vstack([-end, self.knots]), np.vstack([self.knots, end])
        return lows, highs, np.minimum(np.maximum(lows, 0), highs)

    @cached_property
    def _offsets(self) -> Array:
        return -(self.slopes * self._pieces[2]).sum(axis=0, dtype=float)

    def apply(self, Z: Array) -> Array:
        """Warp the first columns of C-ordered rows, in place, and return them."""
        _warp_rows(Z, *self._pieces[:2], self.slopes, self._offsets.astype(Z.dtype))
        return Z

    @cached_property
    def inverse(self) -> Warp:
        return Warp(self.apply(self.knots.copy()), 1 / self.slopes)

    def with_slopes(self, slopes: Array) -> Warp:
        other = Warp(self.knots, slopes)
        other.__dict__["_pieces"] = self._pieces
        return other

    def widened(self, n_new: int) -> Warp:
        ends = [(0, 0), (0, n_new)]
        return Warp(np.pad(self.knots, ends), np.pad(self.slopes, ends, constant_values=1))

    def shrunk(self, factors: Array) -> Warp:
        """Return the same warp for columns that are divided by these factors."""
        return replace(self, knots=(self.knots / factors).astype(np.float32))

    def slopes_at(self, z: Array) -> Array:
        return np.take_along_axis(self.slopes, (z[:, None] >= self.knots).sum(axis=1), axis=0)

    def pull_back(self, Z: Array, gradient: Array) -> Array:
        """Turn a gradient in the warped rows into one in the logarithms of `slopes`."""
        lows, highs, nearest = self._pieces
        sums = nearest * -gradient.sum(axis=0)
        _sum_pieces(Z, lows, highs, gradient, sums)
        return sums * self.slopes
