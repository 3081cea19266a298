"""Move all the atoms of a ridge network together.

The objective is the mean loss plus `alpha` times the sum of |a| |w|**k over
the atoms. Each term of that sum is bounded by (|a|**2 / s + s |w|**(2 k)) / 2, which is smooth
and touches it at s = |a| / |w|**k. The bound is minimised by L-BFGS, starting from a damped
Gauss-Newton matrix: the first step is Levenberg-Marquardt's, and the later ones reuse its
factor at the cost of a gradient each.
"""

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from skgreedy._core.lbfgs import Solve, minimise
from skgreedy._core.losses import Loss
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._ridge_search import Activation, lengths
from skgreedy.greedy.rules._gram import orthonormaliser

# Standardised rows, targets and weights, with one column for each row of data.
Block = tuple[Array, Array, Array]
# On wide rows, the curvature is estimated along only so many principal axes.
MAX_AXES = 96


class Network:
    """The objective, in variables that give the penalty the same curvature everywhere."""

    def __init__(
        self,
        activation: Activation,
        loss: Loss,
        ridges: Array,
        coef: Array,
        intercept: Array,
        alpha: float,
        fit_intercept: bool,
    ) -> None:
        self.activation, self.alpha, self.fit_intercept = activation, alpha, fit_intercept
        self.loss, self.degree = loss, max(activation.degree, 1)
        self.n_atoms, self.n_inner = len(ridges), ridges.size
        balance = lengths(coef) / np.maximum(lengths(ridges[:, :-1]), 1e-3) ** self.degree
        self.root = np.sqrt(np.maximum(balance, 1e-3 * balance.mean() + 1e-10))[:, None]
        self.start = np.concatenate([ridges * self.root, coef / self.root, intercept], axis=None)

    def split(self, point: Array) -> tuple[Array, Array]:
        """Return views of the inner weights, and of the outer ones with the intercept last."""
        inner, outer = point[: self.n_inner], point[self.n_inner :]
        return inner.reshape(self.n_atoms, -1), outer.reshape(self.n_atoms + 1, -1)

    def unpack(self, point: Array) -> tuple[Array, Array, Array]:
        inner, outer = self.split(point)
        return inner / self.root, outer[:-1] * self.root, outer[-1]

    def objective(self, point: Array, blocks: list[Block]) -> tuple[float, Array]:
        ridges, coef, intercept = self.unpack(point)
        gradient = np.zeros_like(point)
        inner, outer = self.split(gradient)
        loss = 0.0
        for Z, y, weights in blocks:
            values, slopes = self.activation.apply(ridges @ Z)
            predicted = coef.T @ values + intercept[:, None]
            weighted = self.loss.gradient(y, predicted) * weights
            loss += float((self.loss(y, predicted) @ weights).sum())
            outer[:-1] += values @ weighted.T
            outer[-1] += weighted.sum(axis=1)
            if len(weighted) == 1 and len(Z) < len(slopes):  # Scale the smaller array.
                inner += coef * (slopes @ (Z * weighted).T)
            else:
                inner += (slopes * np.dot(coef, weighted)) @ Z.T
        outer[-1] *= self.fit_intercept
        squares = np.einsum("ij,ij->i", ridges[:, :-1], ridges[:, :-1])[:, None]
        stiffness = self.root**2 * squares ** (self.degree - 1)
        inner[:, :-1] += self.alpha * self.degree * stiffness * ridges[:, :-1]
        inner /= self.root
        scaled = self.split(point)[1][:-1]
        outer[:-1] = outer[:-1] * self.root + self.alpha * scaled
        penalty = float(np.vdot(scaled, scaled) + np.vdot(stiffness, squares))
        return loss + self.alpha * penalty / 2, gradient

    def optimise(
        self, blocks: list[Block], solve: Solve, n_steps: int
    ) -> tuple[Array, Array, Array]:
        """Return better ridges, coefficients and intercept."""
        # A step that is too long may overflow, and is then shortened.
        with np.errstate(over="ignore", invalid="ignore"):
            point = minimise(
                lambda point: self.objective(point, blocks), self.start, solve, n_steps
            )
        return self.unpack(point)

    def solver(self, sample: Block, damping: float, dense: bool) -> Solve:
        """Return a function that divides by the damped Gauss-Newton matrix of some rows."""
        factor = self._dense_solver if dense else self._kronecker_solver
        return factor(sample, self.alpha + damping)

    def _factors(self, sample: Block) -> tuple[Array, Array, Array]:
        """Return the slopes, the values (and the constant), and the scaled outer weights."""
        Z, _, weights = sample
        values, slopes = self.activation.apply(self.unpack(self.start)[0] @ Z)
        root = np.sqrt(weights / weights.sum())
        values = np.vstack([values * self.root * root, root * self.fit_intercept])
        return slopes * root, values, self.split(self.start)[1][:-1]

    def _dense_solver(self, sample: Block, damping: float) -> Solve:
        Z, split = sample[0], self.n_inner
        slopes, values, outer = self._factors(sample)
        jacobian = np.empty((split + len(values), Z.shape[1]), Z.dtype)
        np.multiply(slopes[:, None], Z, out=jacobian[:split].reshape(len(slopes), *Z.shape))
        jacobian[split:] = values
        gram = jacobian @ jacobian.T
        outer = np.repeat(outer, len(Z), axis=0)
        matrix = np.zeros((len(self.start),) * 2, Z.dtype)
        matrix[:split, :split] = gram[:split, :split] * np.dot(outer, outer.T)
        matrix[:split, split:] = (gram[:split, split:, None] * outer[:, None]).reshape(split, -1)
        matrix[split:, split:] = np.kron(gram[split:, split:], np.eye(outer.shape[1]))
        potrf, trsv = get_lapack_funcs("potrf", [matrix]), get_blas_funcs("trsv", [matrix])
        diagonal = matrix.diagonal().copy()
        for jitter in np.finfo(Z.dtype).eps * 30.0 ** np.arange(1, 12):
            np.fill_diagonal(matrix, diagonal * (1 + jitter) + damping)
            factor, failed = potrf(matrix.T, lower=True, clean=False)
            if not failed:
                break
        return lambda vector: trsv(factor, trsv(factor, vector, lower=1), lower=1, trans=1)

    def _kronecker_solver(self, sample: Block, damping: float) -> Solve:
        """Treat slopes as independent of rows, which leaves three small matrices to factor."""
        Z, _, weights = sample
        slopes, values, outer = self._factors(sample)
        atom_scales, atom_axes = np.linalg.eigh(slopes @ slopes.T * (outer @ outer.T))
        gram = (values @ values.T).astype(np.float64)
        padding = damping + 30 * np.finfo(Z.dtype).eps * len(gram) ** 0.5 * gram.diagonal()
        value_axes = orthonormaliser(gram + np.diag(padding)).astype(Z.dtype)
        column_scales, column_axes = _principal_axes(Z * np.sqrt(weights / weights.sum()))
        inner_scales = np.abs(np.outer(atom_scales, column_scales)) + damping
        # Directions that were left out are given the least curvature of those kept.
        rest = 1 / inner_scales[:, :1]

        def solve(vector: Array) -> Array:
            inner, outer = self.split(vector)
            inner = atom_axes.T @ inner
            inner = inner * rest + (inner @ column_axes * (1 / inner_scales - rest)) @ column_axes.T
            outer = value_axes @ (value_axes.T @ outer)
            outer[-1] *= self.fit_intercept
            return np.concatenate([atom_axes @ inner, outer], axis=None)

        return solve


def _principal_axes(Z: Array) -> tuple[Array, Array]:
    """Return up to `MAX_AXES` leading eigenvalues of ``Z @ Z.T``, ascending, and their vectors."""
    if len(Z) <= MAX_AXES:
        return np.linalg.eigh(Z @ Z.T)
    span = np.linalg.qr(Z @ (Z.T @ Z[:, :MAX_AXES]))[0]
    inside = span.T @ Z
    scales, axes = np.linalg.eigh(inside @ inside.T)
    return scales, span @ axes
