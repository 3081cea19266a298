"""What the paper's three rules share: each step adds the best one of the candidates."""

from abc import abstractmethod

import numpy as np

from skgreedy._core.losses import HalfSquaredError
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy.rules._base import ROUNDING, Checkpoint, RowCounts, Rule, stack, stream_sizes

# A stream has at most the square root of its rows as atoms, and one for so many rows.
ROWS_AN_ATOM = 16
# The chi-squared that noise would give a stream's best atom: this, and so much a parameter.
CHANCE, CHANCE_A_PARAMETER = 3, 0.3


class StepwiseRule(Rule):
    """A rule that adds one atom a step, so that each stage is the model of that size."""

    # The mean squared error of each stage on each output, if this run has seen them all.
    errors: tuple[Array, ...] = ()

    def step(self, size: int) -> bool:
        atoms, weighted = self.candidates(), self.weighted_residual
        best_score, best = 0.0, None
        for group in row_blocks(len(atoms), 8 * len(self.X), block_bytes=1 << 23):
            values, means = self.centred_values(atoms[group])
            squares, products = self.weights @ values**2, values.T @ weighted
            varies = squares > ROUNDING**2 * means**2
            helps = (products**2).sum(axis=1) > 1e-28 * np.vdot(weighted, self.residual) * squares
            with np.errstate(divide="ignore", invalid="ignore"):
                scores = np.where(varies & helps, self.score(values, products, squares), 0)
            if scores[pick := np.argmax(scores)] > best_score:
                best_score, best = scores[pick], (atoms[group][pick], values[:, pick], means[pick])
        return best is not None and self.add(*best)

    def score(self, values: Array, products: Array, squares: Array) -> Array:
        """Rate candidates, given their products with the residual and with themselves."""
        return (products**2).sum(axis=1) / (squares if self.normalize else 1)

    def record(self, atom: Array, mean: float) -> None:
        self.atoms = stack(self.atoms, atom[None])
        self.means = np.append(self.means, mean)
        self.errors += (self.output_errors,)

    def losses_by_size(self, held_out: Samples, size: int) -> Array:
        loss = self.settings.loss
        stages = self.expansion().stage_losses(self.dictionary, held_out, loss).sum(axis=1)
        losses = np.append(loss.total(held_out.y, self.y_mean, held_out.weights), stages)
        return np.pad(losses, (0, size - len(stages)), mode="edge")

    def result(self, stop_reason: str) -> tuple[Expansion, Array]:
        model = self.expansion()
        if len(self.errors) == len(self.atoms):
            return model, np.reshape(self.errors, self.coef.shape)
        samples = self.samples._replace(weights=self.weights)
        return model, 2 * model.stage_losses(self.dictionary, samples, HalfSquaredError())

    def update(self, start: Checkpoint, size: int | None, counts: RowCounts) -> str:
        affordable = min(np.sqrt(counts.n_rows), counts.n_rows / ROWS_AN_ATOM)
        limit, n_swapped = stream_sizes(size, affordable, len(start.expansion.atoms))
        # Atoms that were chosen beside an intercept cannot make up for its loss.
        if self.fit_intercept or not start.expansion.y_mean.any():
            self.revise(start.expansion, limit - n_swapped)
        return self.grow(size) if size else self._grow_while_significant(limit)

    def _grow_while_significant(self, size: int) -> str:
        """Add atoms that match the residual better than the best of them would match noise.

        The match is measured against its own scatter over the rows, so a few cannot carry it.
        """
        while len(self.atoms) < size:
            before, weighted = vars(self).copy(), self.weighted_residual
            if (stopped := self.grow(len(self.atoms) + 1)) != "n_atoms":
                return stopped
            terms = self.centred_values(self.atoms[-1:])[0] * weighted
            statistic = (terms.sum(axis=0) ** 2).sum() / (terms**2).sum(axis=0).mean()
            if statistic < CHANCE + CHANCE_A_PARAMETER * (self.atoms.shape[1] + terms.shape[1]):
                self.__dict__ = before
                break
        return "n_atoms"

    @abstractmethod
    def revise(self, start: Expansion, size: int) -> None:
        """Begin from at most `size` of an earlier model's best atoms, refitted to these rows."""

    @abstractmethod
    def add(self, atom: Array, values: Array, mean: float) -> bool:
        """Take in an atom, given its centred values. Return False if it adds nothing."""
