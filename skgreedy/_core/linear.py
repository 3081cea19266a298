"""Ridge regression under any loss, with its penalty chosen on held-out rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skgreedy._core.folds import Folds
from skgreedy._core.lbfgs import minimise
from skgreedy._core.losses import Loss
from skgreedy._core.parallel import ThreadMap, row_blocks
from skgreedy._core.typing import Array

# Directions with less than this share of the largest variance are rounding error.
ROUNDING = 1e-14
# Steps of L-BFGS for each penalty, from the solution for the last one.
N_STEPS = 8
# The penalty falls by this factor, from so many times the largest variance.
PENALTY_STEP, FIRST_PENALTY, MAX_PENALTIES = 4.0, 16.0, 32
# The path ends once the loss is this share above its least, or gains less than the second share
# with a penalty that is below every variance.
PAST_BEST, NO_GAIN = 0.01, 1e-4


def spectrum(gram: Array) -> tuple[Array, Array]:
    variances, axes = np.linalg.eigh(gram)
    kept = variances > ROUNDING * variances.max(initial=0)
    return variances[kept], axes[:, kept]


def curvature_scale(loss: Loss, y: Array, weights: Array) -> Array:
    """Return a typical row's curvature on each output, under the best constant."""
    if loss.has_units:
        return np.ones(y.shape[1])
    constant = loss.constant(y, weights)[None]
    mean = loss.inverse_link(constant)
    curvature = loss.derivatives(mean, constant)[1][0]
    joined = loss(mean, constant).shape != mean.shape
    return np.maximum(np.full(len(curvature), curvature.mean()) if joined else curvature, 1e-12)


class LinearFit:
    """Fits of a design on one weighting of its rows. Coefficients end with the intercept."""

    def __init__(self, Z: Array, weights: Array) -> None:
        self.Z, self.weights, self.total = Z, weights, weights.sum()
        self.centre, gram = weights @ Z / self.total, np.zeros((Z.shape[1],) * 2)
        for rows in row_blocks(len(Z), 8 * Z.shape[1], min_rows=1024):
            block = (Z[rows] - self.centre) * np.sqrt(weights[rows, None])
            gram += block.T @ block
        self.variances, self.axes = spectrum(gram)

    def predict(self, coef: Array, rows: Array | slice = slice(None)) -> Array:
        return self.Z[rows] @ coef[:-1] + coef[-1]

    def products(self, gradient: Array) -> Array:
        return np.vstack([self.Z.T @ gradient, gradient.sum(axis=0)])

    def solve(self, products: Array, curvature: Array | float, penalty: Array | float) -> Array:
        """Divide by the Hessian that each output would have if all rows shared a curvature."""
        along = self.axes.T @ (products[:-1] - np.outer(self.centre, products[-1]))
        slopes = self.axes @ (along / (self.variances[:, None] * curvature + penalty))
        return np.vstack([slopes, products[-1] / (self.total * curvature) - self.centre @ slopes])


class RidgePath(LinearFit):
    """Penalised fits of one target."""

    def __init__(self, Z: Array, weights: Array, y: Array) -> None:
        super().__init__(Z, weights)
        self.y = y

    @cached_property
    def _moments(self) -> Array:
        return self.products(self.weights[:, None] * self.y)

    def fit(self, loss: Loss, penalty: Array, start: Array) -> Array:
        if loss.is_quadratic:
            return self.solve(self._moments, 1.0, penalty)
        y, weights, shape = self.y, self.weights, start.shape
        curvature = weights @ loss.derivatives(y, self.predict(start))[1] / self.total + 1e-100

        def objective(point: Array) -> tuple[float, Array]:
            coef = point.reshape(shape)
            predicted, pull = self.predict(coef), penalty * coef[:-1]
            gradient = self.products(weights[:, None] * loss.gradient(y, predicted))
            gradient[:-1] += pull
            return loss.total(y, predicted, weights) + np.vdot(
                pull, coef[:-1]
            ) / 2, gradient.ravel()

        def solve(vector: Array) -> Array:
            return self.solve(vector.reshape(shape), curvature, penalty).ravel()

        with np.errstate(over="ignore", invalid="ignore"):
            return minimise(objective, start.ravel(), solve, N_STEPS).reshape(shape)


class LinearModels(NamedTuple):
    """Each fold's raw predictions on all rows, and the coefficients that all rows give."""

    outputs: list[Array]
    coef: Array
    # The least of the outputs' penalties, for the squared error.
    penalty: float


def fit_on_folds(Z: Array, folds: Folds, loss: Loss, each: ThreadMap) -> LinearModels:
    """Lower each output's penalty while that helps on held-out rows."""
    paths = each(lambda weights: RidgePath(Z, weights, folds.y), folds.weightings)
    zeros = np.zeros((Z.shape[1], folds.y.shape[1]))
    best = coefs = [np.vstack([zeros, loss.constant(folds.y, w)]) for w in folds.weightings[:-1]]
    scale, variances = curvature_scale(loss, folds.y, folds.weights), paths[-1].variances

    def held_out(coefs: list[Array]) -> Array:
        parts = map(RidgePath.predict, paths, coefs, folds.held_out, strict=False)
        return np.concatenate(list(parts))

    held = best_held = held_out(coefs)
    penalty = best_penalty = FIRST_PENALTY * PENALTY_STEP * variances.max(initial=1e-300) * scale
    for _ in range(MAX_PENALTIES if len(variances) else 0):
        penalty, loss = penalty / PENALTY_STEP, loss.adapted(folds.held_y, held)
        coefs = each(lambda k: paths[k].fit(loss, penalty, coefs[k]), range(len(coefs)))  # noqa: B023
        held = held_out(coefs)
        gains = folds.losses(loss, best_held) - folds.losses(loss, held)
        gains /= folds.typical_losses(loss, held)
        best = [np.where(gains > 0, *pair) for pair in zip(coefs, best, strict=True)]
        best_held = np.where(gains > 0, held, best_held)
        best_penalty = np.where(gains > 0, penalty, best_penalty)
        spent = (gains < NO_GAIN) & (penalty / scale < variances[0]).all()
        if (spent | (gains < -PAST_BEST)).all():
            break
    best.append(paths[-1].fit(loss, best_penalty, np.mean(best, axis=0)))
    outputs = list(map(RidgePath.predict, paths, best, strict=True))
    return LinearModels(outputs, best[-1], float(np.min(best_penalty / scale)))
