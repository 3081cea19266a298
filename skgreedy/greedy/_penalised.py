"""The orthogonal rule with a penalty on the variation norm.

Atoms arrive in stages of growing size, and all coefficients are solved for after each.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy._gram import JITTER, backward_elimination, forward_selection, orthonormaliser
from skgreedy.greedy._orthogonal import BASIS_SIZE
from skgreedy.greedy._pursuit import Pursuit
from skgreedy.greedy._ridge_search import lengths
from skgreedy.greedy._scout import MAX_POOL, Scout

# An automatic penalty starts from this many noise levels, divided by the number of atoms.
STRENGTH = 2.0


def next_size(size: int, limit: int) -> int:
    """Return the size of the next stage: 40% larger, or `limit` if that is near."""
    grown = max(size + 2, round(1.4 * size))
    return limit if 1.17 * grown >= limit else grown


class PenalisedPursuit(Pursuit):
    """Minimises half the mean squared error plus `alpha` times the variation norm.

    With `alpha=None` the penalty follows the error down as the model grows.
    """

    max_size = 256
    n_reweightings = 40

    def __init__(self, *args: Any, alpha: float | None) -> None:
        super().__init__(*args)
        self.adaptive, self.alpha = alpha is None, alpha or 0.0
        self.gram: Array = np.empty((0, 0))
        self.products = self.coef

    def costs(self) -> Array:
        """Return what a coefficient of 1 on each atom adds to the penalised norm."""
        return np.ones(len(self.atoms))

    def n_parameters(self) -> float:
        """Return how many numbers are fitted in an atom, besides its coefficients."""
        return 1.0

    def noise_level(self, error: float, n_rows: float) -> float:
        """Return the scale of an atom's inner product with noise of RMS `error`."""
        return error * float(np.sqrt(self.coef.shape[1] * self.n_parameters() / n_rows))

    def objective(self) -> float:
        return float(self.output_errors.sum() / 2 + self.alpha * self.costs() @ lengths(self.coef))

    def _system(self) -> Array:
        """Return the Gram matrix plus the ridge that has the l1 penalty's slope at `coef`."""
        ridge = self.alpha * self.costs() / lengths(self.coef)
        return self.gram + np.diag(ridge + JITTER * self.gram.diagonal() + 1e-100)

    def _measure(self) -> None:
        self.means, self.gram, self.products = self.normal_equations(self.atoms)

    def solve(self) -> None:
        """Fit the coefficients by reweighted least squares, starting from their present values."""
        for _ in range(self.n_reweightings if len(self.atoms) else 0):
            before = self.coef
            self.coef = cho_solve(cho_factor(self._system(), check_finite=False), self.products)
            if np.abs(self.coef - before).max() <= 1e-6 * np.abs(before).max():
                break
        self.update_residual()

    def _take(self, kept: Array) -> None:
        self.atoms, self.coef, self.means = self.atoms[kept], self.coef[kept], self.means[kept]
        self.gram, self.products = self.gram[np.ix_(kept, kept)], self.products[kept]

    def _keep(self, kept: Array) -> None:
        if len(kept) < len(self.atoms):
            self._take(kept)
            self.solve()

    def prune(self) -> None:
        """Drop the small atoms whose best coefficient, given all the others, is 0."""
        squares = np.abs(self.gram.diagonal())
        pull = self.products - self.gram @ self.coef + squares[:, None] * self.coef
        large = lengths(self.coef) * np.sqrt(squares) > 0.02 * self.error
        self._keep(np.flatnonzero(large | (lengths(pull) > self.alpha * self.costs())))

    def shrink(self, size: int) -> None:
        if size < len(self.atoms):
            self._keep(backward_elimination(self._system(), self.products, size))

    def settle(self) -> None:
        """Lower the objective without adding atoms."""
        self.solve()

    def finish(self) -> None:
        """Settle for the last time."""
        self.settle()

    @cached_property
    def _dimension(self) -> int:
        """The most atoms that can be independent: one for each distinct row."""
        centre, gain = self.frame
        mix = gain * np.random.default_rng(0).standard_normal(len(gain))
        blocks = row_blocks(len(self.X), 16 * len(gain))
        keys = [((self.X[rows] - centre) * mix).sum(axis=1) for rows in blocks]
        return len(np.unique(np.concatenate(keys))) - self.fit_intercept

    def _scouting_rows(self, size: int) -> Array | slice:
        return self.sample(max(BASIS_SIZE // (size + MAX_POOL), 4 * size))

    def recruit(self, size: int) -> None:
        """Add atoms, up to `size` in all if so many can be found. Call `settle` next."""
        rows, seed = self._scouting_rows(size), int(self.rng.integers(2**31))
        data = self.X[rows], self.residual[rows], self.weights[rows]
        scout = Scout(self.dictionary, *data, self.fit_intercept, seed, atoms=self.atoms)
        scout.moments, scout.relevance = self.moments, np.sqrt(self.relevance)
        if isinstance(rows, slice):
            scout.cache = self.cache
        scout.grow(min(size, self._dimension))
        if n_new := len(scout.atoms) - len(self.atoms):
            self.atoms = scout.atoms
            self._measure()
            # Reweighting cannot leave 0, so a new atom starts as large as it could well be.
            guess = self.error / np.sqrt(np.abs(self.gram.diagonal()[-n_new:]) + 1e-100)
            self.coef = np.vstack([self.coef, np.outer(guess, np.ones(self.coef.shape[1]))])

    def step(self, size: int) -> bool:
        before = len(self.atoms)
        size = next_size(before, size)
        self.prune()
        if self.adaptive:
            n_rows = 1 / (self.weights @ self.weights)
            self.alpha = STRENGTH * self.noise_level(self.error, n_rows) / size
        self.recruit(size)
        self.settle()
        return len(self.atoms) > before

    def resume(self, start: Expansion) -> None:
        self.atoms, self.coef = start.atoms, start.coef
        if self.adaptive and start.relevance is not None:
            self.alpha, self.relevance = start.alpha, start.relevance
        self._measure()
        self.update_residual()

    def snapshot(self) -> Expansion:
        terms = self.atoms, self.coef, self.means, self.y_mean
        return Expansion(
            *terms, self.coef, np.ones_like(self.coef), None, self.alpha, self.relevance
        )

    def expansion(self) -> Expansion:
        """Order the atoms by what each adds, so that the early stages are good models too."""
        size = len(self.atoms)
        order = forward_selection(self._system(), self.products, np.zeros(size), size)
        self._take(np.array(order + sorted(set(range(size)) - set(order)), dtype=int))
        mixing = orthonormaliser(self._system())
        steps = solve_triangular(mixing, self.coef) if size else self.coef
        return replace(self.snapshot(), steps=steps, mixing=mixing[np.triu_indices(size)])

    def result(self) -> tuple[Expansion, Array]:
        """Measure each stage from the last one, which needs no pass over the rows."""
        model = self.expansion()
        mixing, slack = model.mixing_matrix(), self.products - self.gram @ self.coef
        errors = np.tile(self.output_errors, (len(self.atoms), 1))
        for output, steps in enumerate(model.steps.T):
            missing = np.cumsum((mixing * steps)[:, :0:-1], axis=1)[:, ::-1]
            errors[:-1, output] += (missing * (self.gram @ missing + 2 * slack[:, [output]])).sum(0)
        return model, np.maximum(errors, 0)
