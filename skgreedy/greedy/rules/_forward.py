"""Find atoms to add to a model, several from each search, by their gain after projection."""

from typing import Any

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.greedy.rules._base import GreedyLoop, stack
from skgreedy.greedy.rules._gram import forward_selection, orthonormaliser

# A search is asked for some candidates, and more for each missing atom, up to a limit.
MIN_POOL, POOL_AN_ATOM, MAX_POOL = 16, 2, 96
# One in so many is taken. After that, a new search finds better ones than are left.
CANDIDATES_A_PICK = 3


class ForwardSelector(GreedyLoop):
    """Keeps a basis and a residual but no coefficients, which its caller will solve for."""

    normalize = False

    def __init__(self, *args: Any, atoms: Array) -> None:
        super().__init__(*args)
        self.root = np.sqrt(self.weights)[:, None]
        self.basis = np.empty((len(self.X), 0))
        if len(atoms):
            self._include(atoms, self.root * self.centred_values(atoms)[0])

    def _include(self, atoms: Array, columns: Array) -> None:
        """Extend the basis by weighted columns that are orthogonal to it."""
        columns = columns @ orthonormaliser(columns.T @ columns)
        explained = columns @ (columns.T @ (self.root * self.residual))
        self.residual = self.residual - explained / self.root
        self.atoms, self.basis = stack(self.atoms, atoms), np.hstack([self.basis, columns])

    def step(self, size: int) -> bool:
        missing = size - len(self.atoms)
        self.n_candidates = min(MIN_POOL + POOL_AN_ATOM * missing, MAX_POOL)
        atoms = self.shortlist(self.candidates())
        if not len(atoms):
            return False
        columns, means = self.centred_values(atoms)
        columns *= self.root
        floor = 1e-10 * np.einsum("ij,ij->j", columns, columns) + 1e-20 * means**2
        columns -= self.basis @ (self.basis.T @ columns)
        products = columns.T @ (self.root * self.residual)
        count = min(missing, 1 + len(atoms) // CANDIDATES_A_PICK)
        if picks := forward_selection(columns.T @ columns, products, floor, count):
            self._include(atoms[picks], columns[:, picks])
        return bool(picks)

    def shortlist(self, atoms: Array) -> Array:
        """Cut a long list down to the atoms that correlate best with the residual."""
        if len(atoms) <= MAX_POOL:
            return atoms
        scores = []
        for start in range(0, len(atoms), MAX_POOL):
            values = self.centred_values(atoms[start : start + MAX_POOL])[0]
            products = ((values.T @ self.weighted_residual) ** 2).sum(axis=1)
            scores.append(products / (self.weights @ values**2 + 1e-200))
        return atoms[np.argsort(-np.concatenate(scores))[:MAX_POOL]]
