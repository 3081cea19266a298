"""The two rules that solve no linear system: pure and relaxed."""

from typing import Any

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy.rules._base import ROUNDING, Checkpoint
from skgreedy.greedy.rules._stepwise import StepwiseRule

# How often an update of a stream steps along each atom at hand, to follow the new rows.
N_SWEEPS = 4


class PureRule(StepwiseRule):
    """Matching pursuit: step along the new atom, and leave the others be."""

    max_size = 1024
    # Each step copies the model, so time grows with the square of its size.
    size_limit = 100_000

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.shrinkage = self.settings.shrinkage
        self.steps = self.decay = self.coef

    def choose_step(self, values: Array) -> tuple[Array, Array]:
        """Return each output's factor on the model so far, and on the new atom."""
        step = self.shrinkage * (values @ self.weighted_residual) / (self.weights @ values**2)
        return np.ones_like(step), step

    def add(self, atom: Array, values: Array, mean: float) -> bool:
        decay, step = self.choose_step(values)
        self.residual = decay * self.residual + (1 - decay) * self.target - values[:, None] * step
        self.coef = np.vstack([decay * self.coef, step])
        self.steps, self.decay = np.vstack([self.steps, step]), np.vstack([self.decay, decay])
        self.record(atom, mean)
        return True

    def resume(self, start: Checkpoint) -> None:
        model = start.expansion
        self.atoms, self.coef = model.atoms, model.coef
        self.steps, self.decay = model.steps, model.decay
        self.means = self.normal_equations(model.atoms)[0]
        self.update_residual()

    def revise(self, start: Expansion, size: int) -> None:
        means, gram, products = self.normal_equations(start.atoms)
        varies = np.flatnonzero(gram.diagonal() > ROUNDING**2 * means**2)
        energy = gram.diagonal()[varies] * (start.coef[varies] ** 2).sum(axis=1)
        kept = np.sort(varies[np.argsort(-energy)[:size]])
        coef, gram, products = start.coef[kept], gram[np.ix_(kept, kept)], products[kept]
        for atom in np.tile(np.arange(len(kept)), N_SWEEPS):
            coef[atom] += self.shrinkage * (products[atom] - gram[atom] @ coef) / gram[atom, atom]
        self.atoms, self.means, self.coef = start.atoms[kept], means[kept], coef
        self.steps, self.decay = coef, np.ones_like(coef)
        self.update_residual()

    def expansion(self) -> Expansion:
        return Expansion(self.atoms, self.coef, self.means, self.y_mean, self.steps, self.decay)


class RelaxedRule(PureRule):
    """Project the target on the plane of the model so far and the new atom."""

    # The atom that best matches the residual is often not the best beside the model.
    n_candidates = 4

    def _plane(self, values: Array, squares: Array) -> tuple[Array, Array, Array]:
        """Split atoms along and across each output's model, and find the model's best factor."""
        fitted = self.target - self.residual
        weighted = self.weights[:, None] * fitted
        length = np.maximum((weighted * fitted).sum(axis=0), np.finfo(float).tiny)
        along = values.T @ weighted / length
        across = squares[:, None] - along**2 * length
        across[across <= 1e-12 * squares[:, None]] = np.inf
        return along, across, 1 + (weighted * self.residual).sum(axis=0) / length

    def score(self, values: Array, products: Array, squares: Array) -> Array:
        return (products**2 / self._plane(values, squares)[1]).sum(axis=1)

    def choose_step(self, values: Array) -> tuple[Array, Array]:
        along, across, factor = self._plane(values[:, None], self.weights @ values[:, None] ** 2)
        rest = self.target - factor * (self.target - self.residual)
        step = (self.weights * values) @ rest / across[0]
        return factor - step * along[0], step
