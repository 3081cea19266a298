"""The coefficients of a fitted model's atoms, as numbers to refit on rows that lie elsewhere."""

from collections.abc import Callable
from dataclasses import replace
from itertools import repeat

import numpy as np

from skgreedy._core.distributed.refit import Objective
from skgreedy._core.losses import Loss, typical_size
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import MIN_BLOCK, GreedyModel
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.mixed._base import Term
from skgreedy.greedy.mixed._boxes import BoxTerm
from skgreedy.greedy.mixed._dictionary import DictionaryTerm
from skgreedy.greedy.mixed._linear import LinearTerm
from skgreedy.greedy.mixed._model import MixedModel

# The atoms are made orthonormal on a table of so many numbers. Directions with less than this
# share of the largest variance are left alone, since other rows may be far out along them.
BASIS_NUMBERS, LEAST_VARIANCE = 1 << 23, 1e-10
# Up to so many columns, the linear term gets new slopes, and beyond that only a new size.
MAX_SLOPES = 1024
# Under a robust loss, a target is held to so many times the farthest prediction. That leaves its
# gradient as it is, and keeps its loss from hiding all others.
ROBUST_REACH = 4.0
BLOCK_BYTES = 1 << 22


class Coefficients(Objective):
    """A change is one of the boxes' leaves, and one along an orthonormal basis of the other atoms.

    It is measured in each output's typical error.
    """

    def __init__(
        self,
        model: MixedModel,
        loss: Loss,
        fit_intercept: bool,
        sample: Samples,
        targets: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self.start, self.fit_intercept, self.targets = model, fit_intercept, targets
        self.forests = [term for term in model.terms if isinstance(term, BoxTerm)]
        self.terms = [term for term in model.terms if not isinstance(term, BoxTerm)]
        n_atoms = sum(len(term.coef) for term in self.terms) + min(sample.X.shape[1], MAX_SLOPES)
        X, y, weights = sample.take(slice(0, None, 1 + len(sample.y) * n_atoms // BASIS_NUMBERS))
        self.scaling = Scaling.of(X, weights)
        has_line = any(isinstance(term, LinearTerm) for term in self.terms)
        self.has_slopes = has_line and X.shape[1] <= MAX_SLOPES
        self.units, self.loss, self.reach = model.units, loss, np.inf
        if loss.has_units:
            raw, y = model.raw(X) - model.intercept, y - model.intercept
            self.units = typical_size(y - raw) + 1e-12 * model.units
            self.loss = loss.adapted(y / self.units, raw / self.units)
            if loss.is_robust:
                self.reach = ROBUST_REACH * (np.abs(raw / self.units).max() + 1)
        self.basis = self._basis(self._values(X), weights)
        sizes = [self.basis.shape[1], *(len(forest.leaf_values) for forest in self.forests)]
        self.ends, self.size = np.cumsum(sizes)[:-1], sum(sizes) * len(self.units)

    def _values(self, X: Array) -> Array:
        """Return the atoms that are not boxes, any columns, and a constant."""
        parts = [term.values(X) for term in self.terms]
        parts += [(X - self.scaling.mean) * self.scaling.gain] * self.has_slopes
        return np.hstack([*parts, np.ones((len(X), 1))])

    def _basis(self, values: Array, weights: Array) -> Array:
        means, _, gains = Scaling.of(values, weights)
        if not self.fit_intercept:
            means, gains = 0 * means, np.append(1 / (np.abs(values[:, :-1]).max(0) + 1e-300), 0)
        values = (values - means) * gains * np.sqrt(weights / weights.sum())[:, None]
        variances, axes = np.linalg.eigh(values.T @ values)
        kept = variances > LEAST_VARIANCE * variances[-1] + 1e-300
        basis = gains[:, None] * axes[:, kept] / np.sqrt(variances[kept])
        basis[-1] = -means @ basis
        return np.column_stack([basis, np.eye(len(basis))[-1] * self.fit_intercept])

    def _parts(self, change: Array) -> list[Array]:
        """Return the changes of the coefficients of `_values`, and of each forest's leaves."""
        dense, *leaves = np.split(change.reshape(-1, len(self.units)), self.ends)
        return [self.basis @ dense, *leaves]

    def statistics(self, change: Array, rows: Samples) -> Array:
        model, (dense, *leaves) = self.start, self._parts(change)
        factors = model.units / self.units
        own = np.vstack([dense[:0], *(term.coef for term in self.terms)])
        dense[: len(own)] += own * factors
        leaves = [
            new + f.leaf_values * factors for f, new in zip(self.forests, leaves, strict=True)
        ]
        total, by_dense, by_leaves = 0.0, 0 * dense, [0 * values for values in leaves]
        for block in row_blocks(len(rows.y), 8 * len(dense), BLOCK_BYTES, MIN_BLOCK):
            X, y, weights = rows.take(block)
            y, raw = self.targets(y.reshape(len(y), -1)), (values := self._values(X)) @ dense
            raw += sum(map(BoxTerm.predict, self.forests, repeat(X), leaves))
            if self.loss.has_units:
                y = np.clip((y - model.intercept) / self.units, -self.reach, self.reach)
            else:
                raw += model.intercept
            total += self.loss.total(y, raw, weights)
            gradient = self.loss.gradient(y, raw)
            by_dense += values.T @ (gradient * weights[:, None])
            for sums, forest in zip(by_leaves, self.forests, strict=True):
                sums += forest.leaf_sums(X, gradient, weights, np.zeros(sums.shape))[:, :-1]
        return np.append(total, np.vstack([self.basis.T @ by_dense, *by_leaves]))

    def model(self, change: Array) -> MixedModel:
        model, terms = self.start, list[Term]()
        dense, *leaves = (part * (self.units / model.units) for part in self._parts(change))
        *own, rest = np.split(dense, np.cumsum([len(term.coef) for term in self.terms], dtype=int))
        level, slopes = rest[-1], rest[:-1] * self.scaling.gain[: len(rest) - 1, None]
        for term, step in zip(self.terms, own, strict=True):
            terms.append(term := replace(term, coef=term.coef + step))
            if len(slopes) and isinstance(term, LinearTerm):
                centre, ones = self.scaling.mean, np.ones(len(slopes))
                level = level + term.predict(centre[None])[0]
                terms[-1] = LinearTerm.of(slopes + term.slopes, Scaling(centre, ones, ones))
                slopes = slopes[:0]
        for forest, step in zip(self.forests, leaves, strict=True):
            forest, constant = forest.with_leaf_values(forest.leaf_values + step)
            terms, level = [*terms, forest], level + constant
        return replace(model, terms=terms, intercept=model.intercept + model.units * level)


def as_mixed(model: GreedyModel) -> MixedModel:
    """Return one dictionary's model in the form that `Coefficients` takes."""
    expansion, none = model.expansion, np.empty(0)
    term = DictionaryTerm(model.coef, expansion.means, model.dictionary, expansion.atoms, 0, none)
    ones = np.ones(len(model.intercept))
    return MixedModel([term] * (model.n_atoms > 0), model.intercept, ones, "squared_error", "")
