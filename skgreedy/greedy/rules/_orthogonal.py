"""The paper's orthogonal rule: after each step, project the target on all atoms so far."""

from typing import Any

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion, atom_blocks, combine
from skgreedy.greedy.rules._base import BASIS_SIZE, ROUNDING, Checkpoint
from skgreedy.greedy.rules._gram import JITTER, forward_selection
from skgreedy.greedy.rules._stepwise import StepwiseRule


class OrthogonalRule(StepwiseRule):
    """Gram-Schmidt on the atoms.

    Basis vectors are stored while they fit in `BASIS_SIZE`. Later ones are made again when
    needed, a block of rows at a time, as the centred atoms times `mixing`.
    """

    max_size = 512
    normalize = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.basis = np.empty((0, len(self.X)))
        self.mixing = np.empty((0, 0))
        self.steps = self.coef

    def _remove_span(self, values: Array) -> tuple[Array, Array]:
        """Return a centred vector's coordinates in the basis, and the rest of it."""
        weighted = self.weights * values
        if len(self.atoms) <= len(self.basis):
            basis = self.basis[: len(self.atoms)]
            coordinates = basis @ weighted
            return coordinates, values - coordinates @ basis
        products = -self.means * weighted.sum()
        for rows, block in atom_blocks(self.dictionary, self.X, self.atoms):
            products += weighted[rows] @ block
        coordinates = products @ self.mixing
        coef = self.mixing @ coordinates
        inside = combine(self.dictionary, self.X, self.atoms, coef[:, None])[:, 0]
        return coordinates, values - inside + self.means @ coef

    def _store(self, index: int, vector: Array) -> None:
        capacity = BASIS_SIZE // len(vector)
        if index == len(self.basis) < capacity:
            stored, self.basis = self.basis, np.empty((min(4 * index + 128, capacity), len(vector)))
            self.basis[:index] = stored
        if index < len(self.basis):
            # It may have come from another process, as a read-only map.
            self.basis = np.require(self.basis, requirements="W")
            self.basis[index] = vector

    def add(self, atom: Array, values: Array, mean: float) -> bool:
        size = len(self.atoms)
        norm = np.sqrt(self.weights @ values**2)
        floor = ROUNDING * np.hypot(norm, mean)
        coordinates = np.zeros(size)
        # Twice is enough, and once is if little has cancelled.
        for _ in range(2):
            part, values = self._remove_span(values)
            coordinates += part
            before, norm = norm, np.sqrt(self.weights @ values**2)
            if norm > 0.5 * before:
                break
        if norm <= floor:
            return False
        values = values / norm
        self._store(size, values)
        mixing = np.zeros((size + 1, size + 1))
        mixing[:size, :size] = self.mixing
        mixing[:, size] = np.append(-self.mixing @ coordinates, 1) / norm
        step = values @ self.weighted_residual
        self.residual = self.residual - values[:, None] * step
        self.mixing, self.steps = mixing, np.vstack([self.steps, step])
        self.coef = mixing @ self.steps
        self.record(atom, mean)
        return True

    def resume(self, start: Checkpoint) -> None:
        self._add_all(start.expansion.atoms)

    def revise(self, start: Expansion, size: int) -> None:
        means, gram, products = self.normal_equations(start.atoms)
        floor = JITTER * gram.diagonal() + (ROUNDING * means) ** 2
        self._add_all(start.atoms[forward_selection(gram, products, floor, size)])

    def _add_all(self, atoms: Array) -> None:
        for atom in atoms:
            values, means = self.centred_values(atom[None])
            self.add(atom, values[:, 0], means[0])

    def expansion(self) -> Expansion:
        mixing = self.mixing[np.triu_indices(len(self.atoms))]
        decay = np.ones_like(self.steps)
        return Expansion(self.atoms, self.coef, self.means, self.y_mean, self.steps, decay, mixing)
