"""Fit all rows: begin with a linear term, run the loop, and keep what held-out rows support."""

from dataclasses import replace

import numpy as np

from skgreedy._core.dual_ridge import fit_dual_ridge, suits_dual
from skgreedy._core.folds import Folds
from skgreedy._core.linear import fit_on_folds
from skgreedy._core.losses import LogLoss, Loss
from skgreedy._core.progress import muted, report
from skgreedy._core.typing import Array
from skgreedy.greedy.mixed._candidate import Candidate
from skgreedy.greedy.mixed._kinds import Columns, OneDictionary
from skgreedy.greedy.mixed._linear import LinearTerm
from skgreedy.greedy.mixed._loop import Context, Loop
from skgreedy.greedy.mixed._waves import fit_spectrum, fit_waves

# With less than this share of a constant's loss, the linear term is worth trying as the base of
# the loop. Otherwise the other kinds would mostly have to undo it.
LINEAR_BASE = 0.1
# From so many rows on, the loop then also runs from a constant, and the better result is kept.
MIN_ROWS_FOR_BOTH = 400
# Outputs with less than this share of the noisiest one's unexplained loss get atoms of their own.
CLEANER = 0.1
# The standard errors by which a model must beat a simpler one.
MIN_EVIDENCE = 0.5
# Waves are tried on so many outputs, if the loss is below this share of a constant's. They are slow
# to predict with, and so must lower it by this factor.
MAX_WAVE_OUTPUTS, WAVE_SIGNAL, WAVE_GAIN = 8, 0.6, 0.8
# An error below this share of the target's spread is rounding.
EXACT = 1e-9


class Fit:
    """One search among the candidates, on standardised targets."""

    def __init__(self, context: Context, columns: Columns, loss: Loss) -> None:
        self.context, self.folds, self.columns, self.loss = context, context.folds, columns, loss
        self.n_outputs, self.penalty = self.folds.y.shape[1], 0.0

    def _constant(self, loss: Loss, fit_intercept: bool = True) -> Candidate:
        y = self.folds.y
        levels = (loss.constant(y, weights) * fit_intercept for weights in self.folds.weightings)
        return Candidate([np.broadcast_to(level, y.shape) for level in levels], [])

    def _held(self, candidate: Candidate) -> Array:
        return self.folds.gather(candidate.outputs)

    def _linear(self, loss: Loss, constant: Candidate) -> Candidate:
        if not self.columns.scaling.gain.any():
            return constant
        if isinstance(loss, LogLoss) and suits_dual(self.columns.X):
            return self._ridge_classifier()
        design = self.columns.design
        outputs, coef, self.penalty = fit_on_folds(design.Z, self.folds, loss, self.context.map)
        return Candidate(outputs, [design.term(coef[:-1])])

    def _ridge_classifier(self) -> Candidate:
        """On separable rows, least squares on the indicators finds better borders than log loss."""
        X, scaling, folds = self.columns.X, self.columns.scaling, self.folds
        y = folds.y if self.n_outputs > 1 else np.column_stack([1 - folds.y, folds.y])
        Z = ((X - scaling.mean) * scaling.gain).astype(np.float32)
        coef, held, self.penalty = fit_dual_ridge(
            Z, y, folds.weights, folds.held_out, self.context.exchangeable, True
        )
        if self.n_outputs == 1:
            coef, held = np.diff(coef), np.diff(held)
        term = LinearTerm.of(coef[:-1], scaling)
        outputs = [term.predict(X) + coef[-1]]
        ends = np.cumsum([len(rows) for rows in folds.held_out])
        for rows, own in zip(folds.held_out, np.split(held, ends), strict=False):
            outputs.insert(-1, outputs[-1].copy())
            outputs[-2][rows] = own
        return Candidate(outputs, [term])

    def _better(self, loss: Loss, simple: Candidate, rich: Candidate) -> Candidate:
        evidence = self.folds.evidence(loss, self._held(rich), self._held(simple))
        return rich.where(evidence > MIN_EVIDENCE, simple)

    def _shares_left(self, loss: Loss, candidate: Candidate, constant: Candidate) -> Array:
        held, first = self._held(candidate), self._held(constant)
        loss = loss.adapted(self.folds.held_y, first)
        return self.folds.typical_losses(loss, held) / self.folds.typical_losses(loss, first)

    def _with_waves(self, best: Candidate, left: Array) -> Candidate:
        folds, (X, scaling) = self.folds, (self.columns.X, self.columns.scaling)
        report("trying waves")
        rng = np.random.default_rng([self.context.seed, 1])
        losses = folds.losses(self.loss, self._held(best))
        for k in np.flatnonzero((left < WAVE_SIGNAL) & (left > EXACT**2)):
            y, own = folds.y[:, k], np.arange(self.n_outputs) == k
            if (spectrum := fit_spectrum(X, y, scaling, np.sqrt(2 * losses[k]), rng)) is None:
                continue
            terms = fit_waves(X, y, folds.weightings, scaling.mean, spectrum, rng)
            outputs = [term.predict(X) * own for term in terms]
            waves = Candidate(outputs, [terms[-1].mapped(own[None])])
            wins = folds.losses(self.loss, self._held(waves)) < WAVE_GAIN * losses
            best = waves.where(own & wins, best)
        return best

    def _mix(self, loss: Loss, size: int | None, linear_only: bool) -> Candidate:
        report("linear model")
        constant = self._constant(loss)
        best = linear = self._linear(loss, constant)
        left = self._shares_left(loss, linear, constant)
        if (left <= EXACT**2).all() or not self.folds.y.std(axis=0).any():
            return replace(linear, stop_reason="exact_fit")
        if linear_only or not (kinds := self.columns.kinds(None, size, self.n_outputs)):
            return linear
        ones, on_linear = np.ones(self.n_outputs), left < LINEAR_BASE
        loss = loss.adapted(self.folds.held_y, self._held(linear))
        if on_linear.any():
            scales = ones * np.where(on_linear, np.sqrt(left), 1)
            loop = Loop(self.context, loss, linear.where(on_linear, constant), scales, kinds)
            best = self._better(loss, linear, loop.run())
        both = best is not linear and len(left) == 1 and len(self.folds.y) >= MIN_ROWS_FOR_BOTH
        if both or not on_linear.any():
            loop = Loop(self.context, loss, constant, ones, kinds)
            best = self._better(loss, best, loop.run(linear))
        if size is not None:
            return best
        left = self._shares_left(loss, best, constant)
        if (clean := left < CLEANER * left.max()).any():
            best = self._with_refit(loss, best, clean)
        if loss.is_quadratic and self.n_outputs <= MAX_WAVE_OUTPUTS:
            best = self._with_waves(best, np.where(clean, 1, left))
        return best

    def _with_refit(self, loss: Loss, best: Candidate, chosen: Array) -> Candidate:
        """Fit some outputs again, apart from the others."""
        folds = Folds(self.folds.y[:, chosen], self.folds.weights, self.folds.splits, loss)
        apart = Fit(replace(self.context, folds=folds), self.columns, self.loss)
        report("refitting")
        with muted():
            own, spread = apart._mix(self.loss.centred, None, False), np.eye(self.n_outputs)[chosen]
        outputs, terms = (
            [part @ spread for part in own.outputs],
            [t.mapped(spread) for t in own.terms],
        )
        own = replace(own, outputs=outputs, terms=terms)
        gains = self.folds.evidence(loss, self._held(own), self._held(best))
        return own.where(chosen & (gains > -MIN_EVIDENCE), best)

    def one_dictionary(self, only: OneDictionary, size: int | None) -> Candidate:
        constant = self._constant(self.loss, only.settings.fit_intercept)
        kinds = self.columns.kinds(only, size, self.n_outputs)
        return Loop(self.context, self.loss, constant, np.ones(self.n_outputs), kinds).run()

    def mixed(self, size: int | None, linear_only: bool) -> Candidate:
        if not self.loss.shifts_with_spread:
            return self._mix(self.loss, size, linear_only)
        # Few rows lie beyond a quantile, while all of them tell where the centre is.
        size = size and size // 2
        centre = self._mix(self.loss.centred, size, linear_only)
        if centre.stop_reason == "exact_fit":
            return centre
        loss = self.loss.adapted(self.folds.held_y, self._held(centre))
        flat = self._constant(self.loss.centred)
        if not linear_only:
            centre = self._with_spread(loss, centre, flat, size)
        return self._better(loss, flat, centre)

    def _with_spread(
        self, loss: Loss, centre: Candidate, flat: Candidate, size: int | None
    ) -> Candidate:
        kinds = self.columns.linear(self.penalty) | self.columns.kinds(None, size, self.n_outputs)
        scales = np.sqrt(self._shares_left(self.loss.centred, centre, flat))
        return self._better(loss, centre, Loop(self.context, loss, centre, scales, kinds).run())
