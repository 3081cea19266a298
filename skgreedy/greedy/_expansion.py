"""The fitted model: a sum of atoms, and the shorter sums that lead up to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from skgreedy._core.losses import Loss
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries import resolve
from skgreedy.greedy.dictionaries._base import Dictionary, sum_formulas

# Matrix products are slow on fewer rows than this.
MIN_BLOCK = 256


def atom_blocks(dictionary: Dictionary, X: Array, atoms: Array) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of rows, each with the atoms' values on it."""
    for rows in row_blocks(len(X), 16 * len(atoms), min_rows=MIN_BLOCK):
        block = X[rows]
        yield rows, dictionary.evaluate(block, atoms) if len(atoms) else np.empty((len(block), 0))


def combine(dictionary: Dictionary, X: Array, atoms: Array, coef: Array) -> Array:
    """Return the sum of the atoms times `coef`, holding only a block of their values."""
    total = np.empty((len(X), coef.shape[1]))
    for rows, values in atom_blocks(dictionary, X, atoms):
        total[rows] = values @ coef
    return total


@record
@dataclass(frozen=True)
class Expansion:
    """Stage i is `decay[i]` times stage i - 1, plus `steps[i]` times the i-th direction.

    The directions are the centred atoms, mixed by an upper triangular matrix if the rule
    makes them orthogonal. `mixing` holds that triangle, packed.
    """

    atoms: Array
    coef: Array
    means: Array
    y_mean: Array
    steps: Array
    decay: Array
    mixing: Array | None = None

    @property
    def intercept(self) -> Array:
        return self.y_mean - self.means @ self.coef

    def scaled(self, factor: Array) -> Expansion:
        """Return the expansion of each output times its factor."""
        return replace(
            self, coef=self.coef * factor, steps=self.steps * factor, y_mean=self.y_mean * factor
        )

    def shifted(self, change: Array) -> Expansion:
        """Add to the coefficients and, by the last line, to the mean. The stages follow."""
        by_atom = change[:-1]
        if self.mixing is not None:
            steps = solve_triangular(self.mixing_matrix(), by_atom) if len(by_atom) else by_atom
        else:
            later = np.vstack([np.cumprod(self.decay[:0:-1], axis=0)[::-1], 1 + 0 * self.y_mean])
            later = later[: len(by_atom)]
            steps = np.divide(by_atom, later, out=np.zeros_like(by_atom), where=later != 0)
            by_atom = steps * later
        moved = {"coef": self.coef + by_atom, "steps": self.steps + steps}
        return replace(self, y_mean=self.y_mean + change[-1], **moved)

    def first(self, size: int) -> Expansion:
        """Return the stage with `size` atoms, of an expansion that has a `mixing`."""
        matrix, steps = self.mixing_matrix()[:size, :size], self.steps[:size]
        terms = {name: getattr(self, name)[:size] for name in ("atoms", "means", "steps", "decay")}
        return replace(self, **terms, coef=matrix @ steps, mixing=matrix[np.triu_indices(size)])

    def predict(self, dictionary: Dictionary, X: Array) -> Array:
        return combine(dictionary, X, self.atoms, self.coef) + self.intercept

    def mixing_matrix(self) -> Array:
        matrix = np.zeros((len(self.atoms),) * 2)
        matrix[np.triu_indices(len(matrix))] = self.mixing
        return matrix

    def stages(self, dictionary: Dictionary, X: Array) -> Iterator[Array]:
        """Yield the prediction of each stage."""
        total = np.zeros((len(X), len(self.y_mean)))
        matrix = None if self.mixing is None else self.mixing_matrix()
        for group in row_blocks(len(self.atoms), 8 * len(X), block_bytes=1 << 25):
            used = group if matrix is None else slice(group.stop)
            weights = np.eye(group.stop - group.start) if matrix is None else matrix[used, group]
            directions = combine(dictionary, X, self.atoms[used], weights)
            directions -= self.means[used] @ weights
            for direction, step, decay in zip(
                directions.T, self.steps[group], self.decay[group], strict=True
            ):
                total = decay * total + direction[:, None] * step
                yield total + self.y_mean

    def stage_losses(self, dictionary: Dictionary, samples: Samples, loss: Loss) -> Array:
        """Return the weighted sum of the losses of each stage on each output."""
        (X, y, weights), losses = samples, np.zeros_like(self.coef)
        for rows in row_blocks(len(X), 1, block_bytes=8192):
            for stage, predicted in enumerate(self.stages(dictionary, X[rows])):
                losses[stage] += weights[rows] @ loss(y[rows], predicted)
        return losses


@record
@dataclass(frozen=True)
class GreedyModel:
    """All that prediction needs."""

    dictionary: str | Dictionary
    expansion: Expansion
    # The training RMS error of each stage on each output.
    stage_errors: Array
    stop_reason: str

    def predict(self, X: Array) -> Array:
        return self.expansion.predict(resolve(self.dictionary), X)

    def stages(self, X: Array) -> Iterator[Array]:
        return self.expansion.stages(resolve(self.dictionary), X)

    def atoms(self, width: int) -> Array:
        return self.expansion.atoms

    @property
    def n_atoms(self) -> int:
        return len(self.expansion.atoms)

    @property
    def coef(self) -> Array:
        return self.expansion.coef

    @property
    def intercept(self) -> Array:
        return self.expansion.intercept

    @property
    def residual_norms(self) -> Array:
        return np.hypot.reduce(self.stage_errors, axis=1) / np.sqrt(self.stage_errors.shape[1])

    def gradient(self, X: Array) -> Array:
        """Return the derivatives, with shape (n_rows, n_outputs, n_features)."""
        atoms, coef = self.expansion.atoms, self.expansion.coef
        gradient = np.zeros((len(X), coef.shape[1], X.shape[1]))
        for rows in row_blocks(len(X) if len(atoms) else 0, 16 * len(atoms), min_rows=MIN_BLOCK):
            for output, column in enumerate(coef.T):
                gradient[rows, output] = resolve(self.dictionary).gradient(X[rows], atoms, column)
        return gradient

    def formulas(self, names: list[str]) -> list[str]:
        """Return each output as SymPy source, given that of each column."""
        atoms = [resolve(self.dictionary).expression(atom, names) for atom in self.expansion.atoms]
        return sum_formulas(self.intercept, self.coef, atoms)

    def widened(self, n_new: int) -> GreedyModel:
        if len(atoms := self.expansion.atoms):
            atoms = resolve(self.dictionary).widen(atoms, n_new)
        return replace(self, expansion=replace(self.expansion, atoms=atoms))
