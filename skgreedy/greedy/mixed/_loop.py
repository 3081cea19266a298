"""The greedy loop in which kinds of atom compete.

The model is a base plus a weighted sum of the kinds. In each round, every kind adds and refits
atoms. Its work is kept only if that lowers the held-out loss, and the weights are then projected
again. A kind that keeps failing, or that has lost its weight, gets no more rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from skgreedy._core.folds import Folds
from skgreedy._core.linear import curvature_scale
from skgreedy._core.losses import Loss
from skgreedy._core.parallel import ThreadMap
from skgreedy._core.progress import part, report
from skgreedy._core.typing import Array
from skgreedy.greedy.mixed._base import Start
from skgreedy.greedy.mixed._candidate import Candidate
from skgreedy.greedy.mixed._kinds import Kinds

MAX_ROUNDS = 64
# Of what is left of the progress bar. A fit takes some dozens of rounds, in one loop or several.
ROUND_SHARE = 0.04
# A kind rests after some rounds that together gain less than this share of the loss, or than the
# loss of so many held-out rows. It has a round for each doubling of those rows, within limits.
MIN_GAIN, MIN_GAIN_ROWS, FIRST_ROWS, MIN_PATIENCE, MAX_PATIENCE = 1e-3, 1.5, 8, 5, 7
# A kind's gradient is taken this share of the way from its own fit to the whole model's. At 1, the
# kinds would take over each other's errors. At 0, they could not divide the work.
COUPLING = 0.4
# The weights' prior precision, in rows, and how far they move towards their best in a round.
WEIGHT_PRIOR, WEIGHT_RATE = 30.0, 0.4
# A kind with less weight is left out. It rests once it gains under this share of its lag a round.
MIN_WEIGHT, CATCH_UP = 0.06, 0.03


@dataclass(frozen=True)
class Context:
    """What the loops of one fit share."""

    folds: Folds
    seed: int
    map: ThreadMap
    # The training RMS error at which to stop, or 0.
    tol: float
    # Whether the rows were held out at random.
    exchangeable: bool


def _project(
    members: Array, derivatives: tuple[Array, Array], weights: Array, prior: Array, total: float
) -> Array:
    """Return the members' weights after a Newton step. `total` holds their sum near 1, if large."""
    gradient, curvature = (part.ravel() for part in derivatives)
    members = members.reshape(len(members), -1)
    hessian = (members * curvature) @ members.T
    strength = WEIGHT_PRIOR * (gradient @ gradient) / (curvature.sum() + 1e-300)
    strength += 1e-10 * hessian.trace() + 1e-100
    products = hessian @ weights - members @ gradient + strength * prior
    tie = total * (hessian.trace() + strength)
    factor = np.linalg.cholesky(hessian + strength * np.eye(len(prior)) + tie)
    # SciPy 1.13 solves to an absolute tolerance, and would take a small system for zero.
    size = factor[0, 0]
    return nnls(factor.T / size, solve_triangular(factor, products + tie, lower=True) / size)[0]


class Loop:
    def __init__(
        self, context: Context, loss: Loss, base: Candidate, scales: Array, kinds: Kinds
    ) -> None:
        self.context, self.folds, self.base = context, context.folds, base
        folds, n_kinds = self.folds, len(kinds)
        self.growers = [
            [
                make(Start(rows, scales, np.random.default_rng([context.seed, run, kind])))
                for kind, make in enumerate(kinds.values())
            ]
            for run, rows in enumerate(folds.training)
        ]
        self.kept = [[grower.output for grower in growers] for growers in self.growers]
        self.states = [grower.state() for grower in self.growers[-1]]
        self.held_base = folds.gather(base.outputs)
        self.held = np.zeros((n_kinds, *self.held_base.shape))
        self.weights = np.full(n_kinds, 1 / n_kinds)
        self.loss, self.importance = loss, np.ones(len(scales), np.float32)
        self.idle, self.gains = np.zeros(n_kinds, int), np.zeros(n_kinds)
        n_held = len(self.held_base)
        self.min_gain = max(MIN_GAIN, MIN_GAIN_ROWS / n_held)
        self.patience = int(
            np.clip(np.log2(n_held / FIRST_ROWS) + 0.25, MIN_PATIENCE, MAX_PATIENCE)
        )
        scale = curvature_scale(loss, folds.y, folds.weights)
        self.row_weights = [(w[:, None] / scale).astype(np.float32) for w in folds.weightings]
        self.y = folds.y.astype(np.float32)
        self.bases = [output.astype(np.float32) for output in base.outputs]

    def _held_sum(self, weights: Array) -> Array:
        return self.held_base + np.tensordot(weights, self.held, 1)

    def _shares(self, kind: int) -> Array:
        """Return the kinds' weights in the prediction whose gradient one kind follows."""
        return COUPLING * self.weights + (1 - COUPLING) * (np.arange(len(self.weights)) == kind)

    def _step(self, active: list[int], run: int) -> None:
        for kind in active:
            grower, shares = self.growers[run][kind], self._shares(kind).tolist()
            point = self.bases[run] + shares[kind] * grower.output
            for other, output in enumerate(self.kept[run]):
                if other != kind and shares[other]:
                    point += shares[other] * output
            if self.loss.shifts_with_spread:
                point += self.loss.shift(self.y, point, self.folds.weightings[run])
            gradient, curvature = self.loss.derivatives(self.y, point)
            gradient = (gradient * self.row_weights[run]).astype(np.float32, copy=False)
            curvature = (curvature * self.row_weights[run]).astype(np.float32, copy=False)
            grower.step(gradient, curvature * shares[kind], self.importance)

    def _judge(self, kind: int, score: Callable[[Array], float], whole: float) -> None:
        """Keep a kind's latest work if it helps, and count the rounds in which it has not."""
        outputs, shares = [growers[kind].output for growers in self.growers], self._shares(kind)
        if self.loss.shifts_with_spread:
            # The level is set last. Each fold's own would only blur its held-out errors.
            outputs = [output - output.mean(axis=0) for output in outputs]
        proposed, before = self.folds.gather(outputs), self._held_sum(shares)
        after = score(before + shares[kind] * (proposed - self.held[kind]))
        gain = score(before) - after
        self.idle[kind] += 1
        if gain > 0:
            self.held[kind], self.states[kind] = proposed, self.growers[-1][kind].state()
            for kept, output in zip(self.kept, outputs, strict=True):
                kept[kind] = output
            self.gains[kind] += gain
            hopeless = self.weights[kind] < MIN_WEIGHT and gain < CATCH_UP * (after - whole)
            if self.gains[kind] > self.min_gain and not hopeless:
                self.idle[kind] = self.gains[kind] = 0

    def _derivatives(self, held: Array, importance: Array | float = 1.0) -> tuple[Array, Array]:
        folds, factors = self.folds, self.folds.held_weights[:, None] * importance
        gradient, curvature = self.loss.derivatives(folds.held_y, folds.levelled(self.loss, held))
        return gradient * factors, curvature * factors

    def _round(self, active: list[int]) -> None:
        folds, held = self.folds, self._held_sum(self.weights)
        loss = self.loss = self.loss.adapted(folds.held_y, held)
        typical, first = folds.typical_losses(loss, held), folds.losses(loss, self.held_base)
        # An output counts by its own errors, so that noisy ones leave the choice to clean ones.
        self.importance[:] = typical.min() / typical
        # Nor do they end the search by being overfitted: they will be left at the base.
        ceiling = np.maximum(first, folds.losses(loss, held)) if len(first) > 1 else np.inf

        def score(held: Array) -> float:
            return float((np.minimum(folds.losses(loss, held), ceiling) / typical).mean())

        self.context.map(partial(self._step, active), range(len(self.growers)))
        whole = score(held)
        for kind in active:
            self._judge(kind, score, whole)
        if len(self.weights) > 1:
            derivatives = self._derivatives(self._held_sum(self.weights), self.importance)
            even = np.full(len(self.weights), 1 / len(self.weights))
            best = _project(self.held, derivatives, self.weights, even, total=1e3)
            self.weights += WEIGHT_RATE * (best / best.sum() - self.weights)

    def _meets_tol(self) -> bool:
        fitted = self.bases[-1] + np.tensordot(self.weights, self.kept[-1], 1)
        squares = (self.loss.inverse_link(fitted) - self.y) ** 2
        return bool(np.average(squares.mean(axis=1), 0, self.folds.weights) <= self.context.tol**2)

    def _final_weights(self, members: Array, prior: Array) -> Array:
        """Return each member's weight on each output, with no bound on their sum."""
        n_outputs = members.shape[2]
        weights, used = np.outer(prior, np.ones(n_outputs)), np.ones((len(prior), n_outputs), bool)

        def predict(weights: Array) -> Array:
            return self.held_base + np.einsum("mnk,mk->nk", members, weights)

        losses = self.folds.losses(self.loss, predict(weights))
        for step in range(4):
            gradient, curvature = self._derivatives(predict(start := weights * used))
            trial = np.zeros_like(weights)
            for own in np.split(np.arange(n_outputs), len(losses)):
                if (kept := used[:, own[0]]).any():
                    derivatives, parts = (
                        (gradient[:, own], curvature[:, own]),
                        members[kept][..., own],
                    )
                    best = _project(parts, derivatives, start[kept, own[0]], prior[kept], total=0)
                    trial[np.ix_(kept, own)] = best[:, None]
            trial_losses = self.folds.losses(self.loss, predict(trial))
            # Leaving out a member of little weight may cost a little.
            better = trial_losses <= losses * (1 + MIN_GAIN * (step > 0))
            weights, losses = (
                np.where(better, trial, weights),
                np.where(better, trial_losses, losses),
            )
            used &= weights > MIN_WEIGHT
        return weights

    def run(self, rival: Candidate | None = None) -> Candidate:
        """Grow until no kind helps. A `rival` to the base joins the last projection."""
        stop_reason = "max_atoms"
        for _ in range(MAX_ROUNDS):
            if not (active := np.flatnonzero(self.idle < self.patience).tolist()):
                stop_reason = "validation"
                break
            with part(ROUND_SHARE):
                self._round(active)
                report(
                    "growing",
                    size=sum(grower.size for grower in self.growers[-1]),
                    loss=lambda: self.folds.metric(self._held_sum(self.weights)),
                )
            if self.context.tol and self._meets_tol():
                stop_reason = "tol"
                break
        terms = [[g.term(state)] for g, state in zip(self.growers[-1], self.states, strict=True)]
        members, prior = self.kept, self.weights
        if rival is not None:
            triples = zip(members, rival.outputs, self.base.outputs, strict=True)
            members = [[*kept, output - base] for kept, output, base in triples]
            terms, prior = [*terms, rival.terms], np.append(prior, 0)
        held = np.array([self.folds.gather(outputs) for outputs in zip(*members, strict=True)])
        weights = np.outer(prior, np.ones(held.shape[2]))
        if stop_reason != "tol":
            weights = self._final_weights(held, prior)
        outputs = [
            base + sum(map(np.multiply, weights, parts, strict=True))
            for base, parts in zip(self.base.outputs, members, strict=True)
        ]
        added = [t.mapped(np.diag(w)) for own, w in zip(terms, weights, strict=True) for t in own]
        return Candidate(outputs, [*self.base.terms, *added], stop_reason)
