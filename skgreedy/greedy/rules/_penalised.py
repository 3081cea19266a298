"""The orthogonal rule with a penalty on the variation norm.

Atoms arrive in stages of growing size, and all coefficients are solved for after each.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from skgreedy._core.parallel import row_blocks
from skgreedy._core.progress import muted
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy.dictionaries._base import sample_rows
from skgreedy.greedy.dictionaries._ridge_search import lengths
from skgreedy.greedy.rules._base import (
    BASIS_SIZE,
    Checkpoint,
    RowCounts,
    Rule,
    stream_sizes,
)
from skgreedy.greedy.rules._forward import MAX_POOL, ForwardSelector
from skgreedy.greedy.rules._gram import (
    JITTER,
    backward_elimination,
    forward_selection,
    orthonormaliser,
)

# An automatic penalty starts from this many noise levels, divided by the number of atoms.
STRENGTH = 2.0
# Each stage is larger by a factor, so that all of them cost a few times what the last does. One
# that would come within the second factor of the limit goes straight to it.
STAGE_GROWTH, NEAR_LIMIT = 1.4, 1.17
# Once the size is reached, `advance` lowers it by this factor, for the caller to judge.
PENALTY_FALL = 1.5
# An atom is pruned only if its part in the model is under this share of the error.
NEGLIGIBLE = 0.02
# A stream's penalty is at most these noise levels: over the size, and for a target of pure noise.
STREAM_STRENGTH, STREAM_STRENGTH_ON_NOISE = 3, 0.7


def next_size(size: int, limit: int) -> int:
    """Return the size of the next stage."""
    grown = max(size + 2, round(STAGE_GROWTH * size))
    return limit if NEAR_LIMIT * grown >= limit else grown


class PenalisedRule(Rule):
    """Minimises half the mean squared error plus `alpha` times the variation norm.

    An automatic penalty follows the error down as the model grows.
    """

    max_size = 256
    small_products = True
    n_reweightings = 40

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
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
        products = self.products - self.gram @ self.coef + squares[:, None] * self.coef
        large = lengths(self.coef) * np.sqrt(squares) > NEGLIGIBLE * self.error
        self._keep(np.flatnonzero(large | (lengths(products) > self.alpha * self.costs())))

    def shrink(self, size: int) -> None:
        if size < len(self.atoms):
            self._keep(backward_elimination(self._system(), self.products, size))

    def optimise(self) -> None:
        """Lower the objective without adding atoms."""
        self.solve()

    def polish(self) -> None:
        """Optimise for the last time."""
        self.optimise()

    @cached_property
    def _dimension(self) -> int:
        """The most atoms that can be independent: one for each distinct row."""
        centre, _, gain = self.scaling
        mix = gain * np.random.default_rng(0).standard_normal(len(gain))
        blocks = row_blocks(len(self.X), 16 * len(gain))
        keys = [((self.X[rows] - centre) * mix).sum(axis=1) for rows in blocks]
        return len(np.unique(np.concatenate(keys))) - self.fit_intercept

    def _sample_size(self, size: int) -> int:
        """Return on how many rows to look for atoms."""
        return max(BASIS_SIZE // (size + MAX_POOL), 4 * size)

    def add_atoms(self, size: int) -> None:
        """Add atoms, up to `size` in all if so many can be found. Call `optimise` next."""
        rows = sample_rows(len(self.X), self._sample_size(size), self.rng)
        samples = Samples(self.X, self.residual, self.weights).take(rows)
        settings, seed = replace(self.settings, tol=0.0), int(self.rng.integers(2**31))
        selector = ForwardSelector(settings, samples, seed, self.scaling, atoms=self.atoms)
        selector.relevance = np.sqrt(self.relevance)
        if len(samples.X) == len(self.X):
            selector.cache = self.cache
        with muted():
            selector.grow(min(size, self._dimension))
        if n_new := len(selector.atoms) - len(self.atoms):
            self.atoms = selector.atoms
            self._measure()
            # Reweighting cannot leave 0, so a new atom starts as large as it could well be.
            guess = self.error / np.sqrt(np.abs(self.gram.diagonal()[-n_new:]) + 1e-100)
            self.coef = np.vstack([self.coef, np.outer(guess, np.ones(self.coef.shape[1]))])

    def step(self, size: int) -> bool:
        before = len(self.atoms)
        size = next_size(before, size)
        self.prune()
        if self.settings.tunes_alpha:
            n_rows = 1 / (self.weights @ self.weights)
            self.alpha = STRENGTH * self.noise_level(self.error, n_rows) / size
        self.add_atoms(size)
        self.optimise()
        return len(self.atoms) > before

    def resume(self, start: Checkpoint) -> None:
        self.atoms, self.coef = start.expansion.atoms, start.expansion.coef
        if self.settings.tunes_alpha:
            self.alpha, self.relevance = start.alpha, start.relevance
        self._measure()
        self.update_residual()

    def refit(self, start: Checkpoint, size: int) -> None:
        """Fit an earlier model again, with its penalty and with `size` atoms."""
        self.resume(start)
        if size > len(self.atoms):
            self.prune()
            self.add_atoms(size)
        self.shrink(size)
        self.optimise()

    def advance(self, size: int) -> None:
        if size > len(self.atoms):
            self.step(size)
        else:
            self.alpha /= PENALTY_FALL if self.settings.tunes_alpha else 1
            self.optimise()

    def complete(self, size: int, alpha: float, prune: bool) -> str:
        self.alpha = alpha or self.alpha
        self.solve()
        if len(self.atoms) <= size:
            self.prune()
        else:
            self.shrink(size)
            self.optimise()
        if (stopped := self.grow(size)) in ("tol", "exact_fit"):
            return stopped
        self.alpha = alpha or self.alpha
        self.polish()
        size = len(self.atoms)
        if prune:
            self.prune()
        if self.error <= self.settings.tol:
            return "tol"
        return "penalty" if len(self.atoms) < size else stopped

    def losses_by_size(self, held_out: Samples, size: int) -> Array:
        return np.append(np.full(size, np.inf), self.held_out_loss(self.expansion(), held_out))

    def expansion(self) -> Expansion:
        terms = self.atoms, self.coef, self.means, self.y_mean
        return Expansion(*terms, steps=self.coef, decay=np.ones_like(self.coef))

    def result(self, stop_reason: str) -> tuple[Expansion, Array]:
        """Order the atoms by what each adds, so that the early stages are good models too."""
        size = len(self.atoms)
        order = forward_selection(self._system(), self.products, np.zeros(size), size)
        self._take(np.array(order + sorted(set(range(size)) - set(order)), dtype=int))
        mixing = orthonormaliser(self._system())
        steps = solve_triangular(mixing, self.coef) if size else self.coef
        model = replace(self.expansion(), steps=steps, mixing=mixing[np.triu_indices(size)])
        # Measuring each stage from the last one needs no pass over the rows.
        errors, slack = (
            np.tile(self.output_errors, (size, 1)),
            self.products - self.gram @ self.coef,
        )
        for output, column in enumerate(steps.T):
            missing = np.cumsum((mixing * column)[:, :0:-1], axis=1)[:, ::-1]
            errors[:-1, output] += (missing * (self.gram @ missing + 2 * slack[:, [output]])).sum(0)
        # A stage adds many atoms at once, and may pass the tolerance by more than it must.
        enough = np.flatnonzero(errors.mean(axis=1) <= self.settings.tol**2)
        if stop_reason == "tol" and len(enough):
            model, errors = model.first(enough[0] + 1), errors[: enough[0] + 1]
        return model, np.maximum(errors, 0)

    def update(self, start: Checkpoint, size: int | None, counts: RowCounts) -> str:
        """Take on more atoms than there is room for, keep the best, and move them."""
        self.resume(start)
        (n_rows, n_real, n_new), tol = counts, self.settings.tol
        # Two rows for each parameter, or twice the square root of the rows.
        affordable = min(max(n_rows / (2 * self.n_parameters() + 4), 4), 2 * np.sqrt(n_rows))
        limit, n_swapped = stream_sizes(size, affordable, len(self.atoms))
        error, spread = (
            float(np.average((part[-n_new:] ** 2).mean(axis=1), 0, self.weights[-n_new:])) ** 0.5
            for part in (self.residual, self.target)
        )
        # The predictions among the targets understate the spread of y.
        error = min(error, spread := max(spread, 1.0))
        if self.settings.tunes_alpha:
            self.alpha = self._evidence_alpha(error, spread, n_rows, limit)
        # The predictions that stand for the lost rows have been shrunk by the penalty already.
        self.alpha *= n_real / n_rows
        self.solve()
        if not (reached := max(error, self.error) <= tol):
            self.prune()
            self.add_atoms(limit + n_swapped)
            self.solve()
            self.shrink(limit)
        self.follow_stream()
        stopped = "rank" if len(self.atoms) < limit else "n_atoms"
        if size is None:
            self.prune()
        return ("tol" if tol else "exact_fit") if reached else stopped

    def follow_stream(self) -> None:
        """Move the atoms a little, if they can move."""

    def _evidence_alpha(self, error: float, spread: float, n_rows: float, size: int) -> float:
        """Return the penalty under which the present model is a typical draw from its prior.

        This is MacKay's evidence rule, with a rough count of the well-determined parameters. It
        would keep a small model small, so it is capped, the more so the less noise there is.
        """
        strength = STREAM_STRENGTH / size + STREAM_STRENGTH_ON_NOISE * (error / spread) ** 4
        ceiling = float(self.noise_level(error, n_rows) * strength)
        if not len(shares := self.costs() * lengths(self.coef)):
            return ceiling
        n_active = shares.sum() ** 2 / (shares @ shares)
        n_fitted = n_active * (self.n_parameters() + 1 + self.coef.shape[1])
        return float(min(n_fitted * error**2 / (n_rows * shares.sum()), ceiling))
