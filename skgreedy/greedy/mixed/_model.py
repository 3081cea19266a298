"""The fitted model: a constant, and terms of several kinds of atom."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.losses import named_loss
from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._base import sum_formulas
from skgreedy.greedy.mixed._base import Term
from skgreedy.greedy.mixed._dictionary import DictionaryTerm
from skgreedy.greedy.mixed._linear import LinearTerm


@record
@dataclass(frozen=True)
class MixedModel:
    """The raw prediction is `intercept` plus `units` times the sum of the terms."""

    terms: list[Term]
    intercept: Array
    units: Array
    loss: str
    stop_reason: str
    # The training RMS error of each stage, in units of the largest of `units`.
    stage_norms: Array | None = None

    def total(self, X: Array) -> Array:
        return sum((term.predict(X) for term in self.terms), np.zeros((len(X), len(self.units))))

    def raw(self, X: Array) -> Array:
        return self.intercept + self.units * self.total(X)

    def predict(self, X: Array) -> Array:
        return named_loss(self.loss).inverse_link(self.raw(X))

    @property
    def n_atoms(self) -> int:
        return sum(len(term.coef) for term in self.terms)

    @property
    def coef(self) -> Array:
        return (
            np.vstack([np.empty((0, len(self.units))), *(t.coef for t in self.terms)]) * self.units
        )

    @property
    def kinds(self) -> Array:
        kinds = np.array([term.kind for term in self.terms], str)
        return kinds.repeat([len(term.coef) for term in self.terms])

    @property
    def residual_norms(self) -> Array:
        if self.stage_norms is None:
            raise AttributeError(f"There is no residual_norms_ with the loss {self.loss!r}.")
        return self.stage_norms * self.units.max()

    def atoms(self, width: int) -> Array:
        """Return one dictionary's atoms as it stores them, and otherwise the atoms' formulas."""
        if self.terms and isinstance(self.terms[0], DictionaryTerm):
            return self.terms[0].atoms
        return np.array(self._sources([f"x{k}" for k in range(width)]), object)

    def _sources(self, names: list[str]) -> list[str]:
        return [source for term in self.terms for source in term.sources(names)]

    def formulas(self, names: list[str]) -> list[str]:
        formulas = sum_formulas(self.intercept, self.coef, self._sources(names))
        return [f"exp({formula})" for formula in formulas] if self.loss == "poisson" else formulas

    def gradient(self, X: Array) -> Array:
        """Return the derivatives of what `formulas` gives, as (n_rows, n_outputs, n_features)."""
        gradient = np.zeros((len(X), len(self.units), X.shape[1]))
        for term in self.terms:
            for rows in term.blocks(len(X)):
                for output, coef in enumerate((term.coef * self.units).T):
                    gradient[rows, output] += term.gradient(X[rows], coef)
        return gradient * self.predict(X)[:, :, None] if self.loss == "poisson" else gradient

    def _levels(self) -> Array:
        """Return the mean of each term."""
        levels = [term.means.astype(float) @ term.coef for term in self.terms]
        return np.reshape(levels, (-1, len(self.units)))

    def stages(self, X: Array) -> Iterator[Array]:
        return map(named_loss(self.loss).inverse_link, self.raw_stages(X))

    def raw_stages(self, X: Array) -> Iterator[Array]:
        """Yield the raw predictions as the atoms are added in turn, each less its mean."""
        raw = self.intercept + self.units * self._levels().sum(axis=0)
        for term in self.terms:
            for values, mean, coef in zip(term.columns(X), term.means, term.coef, strict=True):
                raw = raw + np.outer(values - float(mean), coef * self.units)
                yield raw

    def with_stage_norms(self, samples: Samples) -> MixedModel:
        (X, y, weights), levels = samples, self._levels()
        residual, weights = (
            (y - self.intercept) / self.units - levels.sum(0),
            weights / weights.sum(),
        )
        changes = [np.empty((0, len(self.units)))]
        for term, level in zip(self.terms, levels, strict=True):
            changes.append(term.stage_changes(X, residual, weights))
            residual = residual - term.predict(X) + level
        # Counted back from the last stage, whose error may be tiny.
        later = np.cumsum((steps := np.vstack(changes))[::-1], axis=0)[::-1] - steps
        squares = (
            np.maximum(weights @ residual**2 - later, 0) * (self.units / self.units.max()) ** 2
        )
        return replace(self, stage_norms=np.sqrt(squares.mean(axis=1)).astype(np.float32))

    def slopes(self, width: int) -> Array:
        """Return the linear term's slopes, with one row an output."""
        linear = (term.slopes for term in self.terms if isinstance(term, LinearTerm))
        return (sum(linear, np.zeros((width, len(self.units)))) * self.units).T

    def widened(self, n_new: int) -> MixedModel:
        return replace(self, terms=[term.widened(n_new) for term in self.terms])

    def mapped(self, matrix: Array, offsets: Array) -> MixedModel:
        """Return the model of ``raw @ matrix + offsets``, for a model whose units are 1."""
        terms, intercept = [t.mapped(matrix) for t in self.terms], self.intercept @ matrix + offsets
        return replace(self, terms=terms, intercept=intercept, units=np.ones(len(offsets)))
