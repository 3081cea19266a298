"""The penalised rule for smooth ridges, which moves all the atoms after each stage."""

from dataclasses import replace
from typing import cast

import numpy as np

from skgreedy._core.parallel import one_blas_thread, row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import MIN_BLOCK
from skgreedy.greedy.dictionaries._base import sample_rows
from skgreedy.greedy.dictionaries._ridge_search import (
    Activation,
    from_raw,
    lengths,
    standard_columns,
    to_raw,
)
from skgreedy.greedy.dictionaries._ridges import SmoothRidges
from skgreedy.greedy.rules._base import Checkpoint, Rule
from skgreedy.greedy.rules._network import Block, Network
from skgreedy.greedy.rules._penalised import PenalisedRule

# Below this error, relative to the spread of y, the data are clean enough to repay more work.
CLEAN = 0.05
# Times the error, the damping of the Gauss-Newton matrix.
DAMPING = 0.08
# Past so many parameters, a Kronecker product stands in for that matrix.
DENSE, DENSE_WHEN_CLEAN = 500, 1600
# Rounds of refinement, and the steps in each: after a stage, and at the end.
N_ROUNDS, N_STEPS, N_FINAL_STEPS = 2, 25, 40
N_STEPS_WHEN_CLEAN, N_FINAL_STEPS_WHEN_CLEAN = 60, 100
# Refinement sees at least so many rows, and so many a parameter: after a stage, and at the end.
MIN_ROWS, ROWS_A_PARAMETER = 8192, 32
MIN_FINAL_ROWS, FINAL_ROWS_A_PARAMETER = 1 << 17, 256
# Fewer rows do to find atoms or the curvature: so many, and at least so many an atom.
SAMPLE_ROWS, ROWS_AN_ATOM = 4096, 8
# Single precision is twice as fast, and resolves errors down to this.
FLOAT32_ERROR = 1e-3
# The least squared relevance, which lets a column come back.
RELEVANCE_FLOOR = 1e-3
# An exchange tries one atom in so many, and is repeated while it lowers the objective by a factor.
MAX_EXCHANGES, ATOMS_AN_EXCHANGE, EXCHANGE_GAIN = 4, 6, 0.97


def _rounded(values: Array, bits: int = 22) -> Array:
    # Not 0.5, because a number with few bits often lies exactly half way.
    return np.floor(values * 2.0**bits + 0.4987654321) * 2.0**-bits


class RefinedRule(PenalisedRule):
    """An automatic penalty also learns how much each column counts.

    A direction's length is then measured with each column divided by its `relevance`, so that
    it is costly to use a column that few other atoms use.
    """

    n_reweightings = 4
    resolution = 1e-6
    moves_atoms = True

    @property
    def activation(self) -> Activation:
        return cast(SmoothRidges, self.dictionary)._activation

    def standardised(self, start: Checkpoint | None) -> tuple[Rule, Checkpoint | None]:
        """Work in standard units, on rounded numbers.

        Refinement magnifies any difference in its input, even in the last digit, which a change
        of units alters. After rounding, the input is the same in any units, and so is the model.
        """
        (centre, _, gain), Z = self.scaling, np.empty(self.X.shape, np.float32)
        for rows in row_blocks(len(Z), 16 * len(gain)):
            Z[rows] = _rounded((self.X[rows] - centre) * gain)
        if start is not None and len((model := start.expansion).atoms):
            atoms, coef = _rounded(from_raw(model.atoms, centre, gain)), _rounded(model.coef, 30)
            start = start._replace(expansion=replace(model, atoms=atoms, coef=coef))
        return self.on(Samples(Z, _rounded(self.target, 26), self.samples.weights)), start

    @one_blas_thread()
    def restored(self, worked: Rule) -> Rule:
        (centre, _, gain), end = self.scaling, worked.checkpoint()
        atoms = to_raw(worked.atoms.reshape(-1, len(gain) + 1), centre, gain)
        self.resume(end._replace(expansion=replace(end.expansion, atoms=atoms)))
        return self

    def _directions(self) -> Array:
        return self.atoms.reshape(len(self.atoms), self.X.shape[1] + 1)[:, :-1] * self.scaling.std

    def costs(self) -> Array:
        return lengths(self._directions() / self.relevance) ** max(self.activation.degree, 1)

    def n_parameters(self) -> float:
        return max(float(self.relevance**2 @ (self.scaling.std > 0)), 1.0)

    def _sample_size(self, size: int) -> int:
        """Return how many rows it takes to find atoms, or to estimate the curvature."""
        return max(
            SAMPLE_ROWS if len(self.X) > SAMPLE_ROWS else SAMPLE_ROWS // 2, ROWS_AN_ATOM * size
        )

    def _learn_relevance(self) -> None:
        """Move towards the metric in which the variation norm is least."""
        directions = self._directions()
        shares = lengths(self.coef) * self.costs() / lengths(directions / self.relevance) ** 2
        use = np.sqrt(shares @ directions**2) + 1e-100
        self.relevance = np.sqrt(use * use.sum() / (use @ use) + RELEVANCE_FLOOR)

    def _block(self, rows: Array | slice, gain: Array, dtype: type) -> Block:
        Z = standard_columns(self.X[rows], self.scaling.mean, gain, dtype)
        # Tinier weights would give subnormal numbers, which are very slow.
        weights = np.maximum(self.weights[rows], 1e-18).astype(dtype)
        return Z, self.target[rows].T.astype(dtype, order="C"), weights

    def _blocks(self, n_rows: int, gain: Array, dtype: type) -> list[Block]:
        """Return a sample of the rows, in blocks whose atom values fit in the cache."""
        rows = np.arange(len(self.X))[sample_rows(len(self.X), n_rows, self.rng)]
        cuts = row_blocks(len(rows), 16 * len(self.atoms) + 4 * len(gain), min_rows=MIN_BLOCK)
        blocks = [self._block(rows[cut], gain, dtype) for cut in cuts]
        total = self.weights[rows].sum()
        for _, _, weights in blocks:
            weights /= total
        return blocks

    def _unit_ridges(self, ridges: Array, coef: Array) -> tuple[Array, Array]:
        """Return the same network with directions of length 1, if the activation allows it."""
        if not self.activation.degree:
            return ridges, coef
        # A ridge that is all offset must not be made huge.
        length = np.maximum(lengths(ridges[:, :-1]), np.abs(ridges[:, -1]) / 1e3)[:, None]
        return ridges / length, coef * length**self.activation.degree

    def move(self, n_rounds: int, n_steps: int, n_rows: int) -> None:
        """Refine on up to `n_rows` rows. Each round renews the penalty's bound and the factor."""
        self.solve()
        if not len(self.atoms):
            return
        error, intercept, loss = self.error, -self.means @ self.coef, self.settings.loss
        dtype = np.float32 if error > FLOAT32_ERROR and self.activation.degree < 2 else np.float64
        for _ in range(n_rounds):
            if self.settings.tunes_alpha:
                self._learn_relevance()
            centre, gain = self.scaling.mean, self.scaling.gain * self.relevance
            ridges, coef = self._unit_ridges(from_raw(self.atoms, centre, gain), self.coef)
            start = ridges.astype(dtype), coef.astype(dtype), intercept.astype(dtype)
            network = Network(self.activation, loss, *start, float(self.alpha), self.fit_intercept)
            dense = len(network.start) <= (DENSE_WHEN_CLEAN if error < CLEAN else DENSE)
            rows = sample_rows(len(self.X), self._sample_size(len(self.atoms)), self.rng)
            solve = network.solver(self._block(rows, gain, dtype), DAMPING * error, dense)
            moved = network.optimise(self._blocks(n_rows, gain, dtype), solve, n_steps)
            ridges, coef, intercept = (part.astype(np.float64) for part in moved)
            ridges[:, :-1] *= self.relevance
            ridges, self.coef = self._unit_ridges(ridges, coef)
            self.atoms = to_raw(ridges, centre, self.scaling.gain)
        self._measure()
        self.solve()

    def optimise(self) -> None:
        n_steps = N_STEPS_WHEN_CLEAN if self.error < CLEAN else N_STEPS
        self.move(N_ROUNDS, n_steps, max(MIN_ROWS, ROWS_A_PARAMETER * self.atoms.size))

    def follow_stream(self) -> None:
        self.move(1, N_STEPS, len(self.X))

    def polish(self) -> None:
        n_rows = max(MIN_FINAL_ROWS, FINAL_ROWS_A_PARAMETER * self.atoms.size)
        if self.error < CLEAN:
            self._exchange()
        n_steps = N_FINAL_STEPS_WHEN_CLEAN if self.error < CLEAN else N_FINAL_STEPS
        self.move(N_ROUNDS, n_steps, n_rows)

    def _exchange(self) -> None:
        """Escape poor minima: take on extra atoms, then drop as many, while that pays."""
        size = len(self.atoms)
        for _ in range(MAX_EXCHANGES if size else 0):
            before, objective = self.checkpoint(), self.objective()
            self.add_atoms(size + 1 + size // ATOMS_AN_EXCHANGE)
            self.optimise()
            self.shrink(size)
            self.optimise()
            if self.objective() > objective:
                self.resume(before)
            if self.objective() > EXCHANGE_GAIN * objective:
                break
