"""The coordinates that solvers work in, where neither the origin nor the units of X matter.

A row becomes z = (x - centre) / unit, perhaps warped, followed by a 1. For any Bregman divergence,

    d(x, mu) = d(x, centre) - <(z, 1), affine(mu)>,

so one matrix product compares rows with prototypes. Near the centre, d is |z - z'|^2.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skgreedy._core.parallel import row_blocks
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model.divergences import Divergence, resolve
from skgreedy.annealing._model.kernels import embed_rows, squared_gaps
from skgreedy.annealing._model.warp import Warp

# Beyond FAR, Euclidean coordinates grow only as a logarithm. A fill value such as 1e38 then stays
# apart from all else, and the rounding errors of its square do not drown the other rows. Other
# divergences need their coordinates as they are, for as long as their squares exist.
FAR, _FARTHEST = 1e7, 1e100
# X is narrow, likely a table, up to the first width. From the second it is wide, and more likely
# one kind of measurement, of which each prototype has too few rows to learn from alone.
NARROW, WIDE = 64, 256
_INSIDE_DOMAIN = 0.05  # Stands for 0 where a prototype may not lie on it.


def by_width(width: int, narrow: float, wide: float) -> float:
    """Return a setting that goes from `narrow` to `wide` as the logarithm of the width grows."""
    share = min(max(math.log(width / NARROW) / math.log(WIDE / NARROW), 0), 1)
    return narrow + share * (wide - narrow)


def typical(lengths: Array, floor: float = 0.0) -> float:
    """Return the median of the distinct lengths above `floor`: most rows may be copies of one."""
    distinct = np.unique(lengths[lengths > floor])
    return float(np.median(distinct)) if len(distinct) else 1.0


def expanded(z: Array) -> Array:
    """Return Euclidean coordinates as they would be without the logarithm beyond FAR."""
    if not np.abs(z).max(initial=0) > FAR:
        return z
    return np.clip(z, -FAR, FAR) * np.exp(np.maximum(np.abs(z.astype(float)) / FAR - 1, 0))


def true_squares(z: Array, points: Array) -> Array:
    """Return |z - points|^2 along the last axis, without the logarithm beyond FAR."""
    # The logarithm would magnify what rounding has left between a value and its own mean.
    alike = np.abs(z - points) <= 1e4 * np.finfo(float).eps * np.abs(z)
    return (np.where(alike, 0, expanded(z) - expanded(points)).astype(float) ** 2).sum(axis=-1)


def stretched(points: Array, metric: Array | None) -> Array:
    if metric is None:
        return points
    return points @ metric if metric.ndim == 2 else points * metric


@record
@dataclass(frozen=True)
class Space:
    """Coordinates for some columns of X, and the divergence as seen in them."""

    divergence: str | Divergence
    columns: Array
    centre: Array
    unit: Array
    # A divergence of 1 here, in the user's own units. It has no meaning once columns are rescaled.
    size: float
    precision: str
    # For the squared Euclidean distance alone.
    warp: Warp | None = None

    @property
    def euclidean(self) -> bool:
        return self.divergence == "squared_euclidean"

    @cached_property
    def _gain(self) -> Array:
        return 1 / self.unit

    def widened(self, columns: Array) -> Space:
        """Take on the last of these columns, in each of which 1 is a typical distance from 0."""
        n_new, measure = len(columns) - len(self.columns), resolve(self.divergence)
        centre = np.full(n_new, 0.0 if measure.is_unbounded else _INSIDE_DOMAIN)
        unit = np.append(self.unit, np.sqrt(2 * self.size / measure.curvature(centre)))
        centre, warp = np.append(self.centre, centre), self.warp and self.warp.widened(n_new)
        return replace(self, columns=columns, centre=centre, unit=unit, warp=warp)

    def shrunk(self, factors: Array) -> Space:
        """Return coordinates whose columns are divided by these factors."""
        warp = self.warp and self.warp.shrunk(factors)
        return replace(self, unit=self.unit * factors, size=1.0, warp=warp)

    def embed(self, X: Array, at_least: type | np.dtype = np.float32) -> Array:
        """Return the rows of X as (z, 1)."""
        Z = np.empty((len(X), len(self.columns) + 1), np.promote_types(self.precision, at_least))
        first = self.columns[0]
        if self.columns[-1] - first + 1 != len(self.columns):
            X, first = X.take(self.columns, axis=1), 0
        embed_rows(X, first, self.centre, self._gain, FAR if self.euclidean else _FARTHEST, Z)
        return self.warp.apply(Z) if self.warp else Z

    def slopes(self, X: Array) -> Array:
        """Return the derivative of each coordinate of `embed` in its own column."""
        z = (X[:, self.columns] - self.centre) * self._gain
        return self._gain * (self.warp.slopes_at(z) if self.warp else np.ones(z.shape))

    def restore(self, points: Array) -> Array:
        """Return points in the space of X, strictly inside the divergence's domain."""
        if self.warp:
            points = self.warp.inverse.apply(np.array(points, float, order="C"))
        if self.euclidean:
            return self.centre + self.unit * expanded(points)
        values = self.centre + self.unit * points
        measure = resolve(self.divergence)
        # Data on a closed end, such as a count of 0, must not make other values infinitely far.
        margin = 1e-6 if measure.closed else 1e-13
        low, high = (
            end + margin * (self.centre - end) if np.isfinite(end) else end
            for end in measure.domain
        )
        return np.clip(values, low, high)

    def locate(self, values: Array) -> Array:
        """Undo `restore`."""
        z = (values - self.centre) / self.unit
        if self.euclidean:
            z = np.clip(z, -FAR, FAR) * (1 + np.log(np.maximum(np.abs(z) / FAR, 1)))
        z = z.astype(self.precision, order="C")
        return self.warp.apply(z) if self.warp else z

    def _column_weights(self) -> Array:
        return 2 / (resolve(self.divergence).curvature(self.centre) * self.unit**2)

    def affine_terms(self, points: Array) -> tuple[Array, Array]:
        """Return the slopes of `affine`, and each column's term of its constant."""
        measure, values = resolve(self.divergence), self.restore(points)
        weights = self._column_weights()
        slopes = (measure.gradient(values) - measure.gradient(self.centre)) * (weights * self.unit)
        return slopes, -measure(self.centre, values) * weights

    def affine(self, points: Array, metric: Array | None = None, factor: float = 1.0) -> Array:
        """Return one line a point, whose product with (z, 1) is d(x, centre) - d(x, point).

        `metric` is a weight for each column or, for squared Euclidean alone, a matrix. `factor`
        multiplies the result.
        """
        lines = np.empty((len(points), points.shape[1] + 1), points.dtype)
        if self.euclidean:
            slopes = stretched(points, metric)
            np.multiply(slopes, 2 * factor, out=lines[:, :-1])
            lines[:, -1] = -factor * np.einsum("ij,ij->i", slopes, points)
        else:
            slopes, constants = self.affine_terms(points)
            weights = factor if metric is None else factor * metric
            lines[:, :-1], lines[:, -1] = slopes * weights, (constants * weights).sum(axis=1)
        return lines

    def from_centre(self, points: Array, metric: Array | None = None) -> Array:
        """Return d(point, centre), under a `metric` as in `affine`."""
        if self.euclidean:
            return np.einsum("ij,ij->i", stretched(points, metric), points)
        weights = self._column_weights() * (1 if metric is None else metric)
        return resolve(self.divergence)(self.restore(points), self.centre) @ weights

    def pairwise(self, points: Array) -> Array:
        """Return d(points[i], points[j])."""
        lines = self.affine(points)
        gaps = self.from_centre(points)[:, None] - lines[:, -1]
        gaps -= points @ lines[:, :-1].T
        return gaps

    def between(self, points: Array, others: Array) -> Array:
        """Return d(points[i], others[i]), free of the cancellation that products suffer."""
        if self.euclidean:
            return self.from_centre(points - others)
        terms = resolve(self.divergence)(self.restore(points), self.restore(others))
        return np.maximum(terms @ self._column_weights(), 0)

    def to_own(self, Z: Array, points: Array, cells: Array) -> Array:
        """Return the divergence from each row, as (z, 1), to points[its cell]."""
        gaps = np.empty(len(Z))
        if self.euclidean:
            squared_gaps(
                Z, points.astype(Z.dtype, copy=False), cells.astype(np.int32, copy=False), gaps
            )
        else:
            for rows in row_blocks(len(Z), 16 * Z.shape[1]):
                gaps[rows] = self.between(Z[rows, :-1], points[cells[rows]])
        return gaps

    def stiffness(self, points: Array) -> Array | float:
        """Return half the Hessian's diagonal at each point: 1 at the centre."""
        if self.euclidean:
            return 1.0
        measure = resolve(self.divergence)
        return measure.curvature(self.restore(points)) / measure.curvature(self.centre)

    def moved(self, points: Array, steps: Array) -> Array:
        """Return points + steps, going at most half way to an end of the domain."""
        if self.euclidean:
            return points + steps
        low, high = (self.locate(np.array(end)) for end in resolve(self.divergence).domain)
        return np.clip(points + steps, (points + low) / 2, (points + high) / 2)


def fit_space(
    divergence: str | Divergence, X: Array, weights: Array, columns: Array | None = None
) -> Space:
    """Return coordinates that keep the proportions of the columns. X may be a sample."""
    columns = np.arange(X.shape[1]) if columns is None else columns
    values, measure = X[:, columns].astype(np.float64), resolve(divergence)
    euclidean = divergence == "squared_euclidean"
    if euclidean:
        # A median, since a far row would drag a mean away and cost the others their precision.
        some = np.sort(values[:: 1 + len(values) // 128], axis=0)
        centre = some[len(some) // 2].copy()
        # But most rows may hold a fill value, which is then the largest or the smallest.
        for j in np.flatnonzero((centre == some[0]) != (centre == some[-1])):
            rest = some[some[:, j] != centre[j], j]
            if abs(centre[j]) > FAR * abs(rest[len(rest) // 2]) > 0:
                centre[j] = rest[len(rest) // 2]
        terms = (values - centre) ** 2
    else:
        centre = _inside(measure, np.average(values, axis=0, weights=weights))
        terms = measure(values, centre)
    distances = terms.sum(axis=1)
    distances = distances[distances > 0]
    size = float(centre @ centre) or 1.0
    if len(distances):
        # The same goes for the distances, of which those of a fill value are all one.
        size, distinct = float(np.median(distances)), np.unique(distances).tolist()
        middle = distinct[(len(distinct) - 1) // 2]
        size = middle if size > FAR * middle else size
    unit = np.sqrt(2 * size / measure.curvature(centre))
    if not (np.isfinite(centre).all() and np.isfinite(unit).all()):
        raise ValueError("X holds NaN, or values whose squares overflow. Clean or rescale it.")
    return Space(divergence, columns, centre, unit, size, "float32" if euclidean else "float64")


def _inside(measure: Divergence, means: Array) -> Array:
    """Move the means of columns that lie wholly on an end of the domain a little way in."""
    low, high = measure.domain
    on_end = (means <= low) | (means >= high)
    anchor = means[~on_end].mean() if not on_end.all() else np.clip(0, low + 1, high - 1)
    if not low < anchor < high:
        anchor = (low + high) / 2
    return np.where(on_end, means + 1e-3 * (anchor - means), means)
