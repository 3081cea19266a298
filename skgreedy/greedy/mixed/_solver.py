"""From rows to a `MixedModel`, in one fit or along a stream."""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.distributed.passes import Passes
from skgreedy._core.distributed.refit import refit
from skgreedy._core.folds import Folds, check_room
from skgreedy._core.holdout import Holdout
from skgreedy._core.limits import check_limit
from skgreedy._core.losses import Loss, named_loss, typical_size
from skgreedy._core.parallel import one_blas_thread, thread_map
from skgreedy._core.progress import report
from skgreedy._core.samples import Samples
from skgreedy._core.targets import TOO_MANY_CLASSES
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array
from skgreedy.greedy._refit import Coefficients
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.mixed._base import Term
from skgreedy.greedy.mixed._batch import Fit
from skgreedy.greedy.mixed._kinds import Columns, OneDictionary
from skgreedy.greedy.mixed._linear import LinearTerm
from skgreedy.greedy.mixed._loop import Context
from skgreedy.greedy.mixed._model import MixedModel
from skgreedy.greedy.mixed._online import carry_on
from skgreedy.greedy.solvers._online import GreedyState
from skgreedy.greedy.solvers._selection import Request, usable_splits

# Without `cv`, how many folds are used below each number of rows. So many outputs, which judge
# the model together, count as another row.
OUTPUTS_A_TARGET = 16
DEFAULT_FOLDS = {250: 3, 2500: 4, 5000: 3, np.inf: 1}
# Fewer rows than this cannot tell a curve from a line.
MIN_ROWS = 16
# Under a robust loss, a target counts as at most so many units away. Only precision would suffer.
MAX_DEVIATION = 1e6
# While the rows in hand have this share of the past's weight, a stream is fitted afresh on them.
IN_HAND = 0.9
# The rows on which the terms' constant is measured.
LEVEL_ROWS = 256
# The linear term decomposes a square matrix of the rows or of the columns, whichever are fewer.
MAX_RANK = 20_000
# The most classes, if they have under two rows each. Every one has a logit on every row.
MAX_SINGLETON_CLASSES = 1000


@dataclass(frozen=True)
class MixedSolver:
    loss_name: str
    size: int | None
    only: OneDictionary | None = None
    n_jobs: int | None = None
    quantile: float = 0.5
    # For a classifier, whose y holds codes.
    n_classes: int | None = None

    @property
    def loss(self) -> Loss:
        return named_loss(self.loss_name, self.quantile)

    @property
    def _fit_intercept(self) -> bool:
        return self.only is None or self.only.settings.fit_intercept

    def _targets(self, y: Array) -> Array:
        if self.n_classes is None:
            return y
        return (y == (np.arange(self.n_classes) if self.n_classes > 2 else 1)).astype(float)

    def _units(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the origin and the unit of each output."""
        if not self.loss.has_units:
            return np.zeros(y.shape[1]), np.ones(y.shape[1])
        origin, spread, _ = Scaling.of(y, weights)
        if self.loss.is_robust:
            origin = self.loss.centred.constant(y, weights)
            spread = 1.5 * typical_size(y - origin)
        return origin * self._fit_intercept, np.where(
            spread > 0, spread, abs(origin) + (origin == 0)
        )

    def _standardised(self, y: Array, origin: Array, units: Array) -> Array:
        y = (y - origin) / units
        return y.clip(-MAX_DEVIATION, MAX_DEVIATION) if self.loss.is_robust else y

    def _assemble(self, model: MixedModel, rows: Samples, fitted: Array) -> MixedModel:
        """Tidy the terms, and add to the intercept what they lack of the `fitted` outputs."""
        terms: list[Term] = [term for term in model.terms if term.coef.any()]
        if len(linear := [term for term in terms if isinstance(term, LinearTerm)]) > 1:
            slopes, ones = sum(term.slopes for term in linear), np.ones(rows.X.shape[1])
            centre = np.average(rows.X, 0, rows.weights)
            linear = [LinearTerm.of(np.asarray(slopes), Scaling(centre, ones, ones))]
        terms = [*linear, *(term for term in terms if not isinstance(term, LinearTerm))]
        model, some = replace(model, terms=terms), slice(0, None, 1 + len(fitted) // LEVEL_ROWS)
        if self._fit_intercept:
            level = np.median(fitted[some] - model.total(rows.X[some]), axis=0)
            model = replace(model, intercept=model.intercept + model.units * level)
        if (
            self.size is not None
            and model.stop_reason == "validation"
            and model.n_atoms >= self.size
        ):
            model = replace(model, stop_reason="n_atoms")
        return model.with_stage_norms(rows) if self.loss.has_units else model

    def _check_sizes(self, samples: Samples) -> None:
        n_rows, n_outputs = len(samples.X), self.n_classes or samples.y.shape[1]
        if self.n_classes and n_rows < 2 * self.n_classes:
            cause = "y has {} classes with under two samples each on average"
            check_limit(self.n_classes, MAX_SINGLETON_CLASSES, cause, TOO_MANY_CLASSES)
        if self.only is None:
            cause = "X has at least {} samples and as many features"
            cure = "Keep fewer features, as with PCA, or set dictionary='relu'."
            check_limit(min(samples.X.shape), MAX_RANK, cause, cure)
        check_room(n_rows, n_outputs)

    def _fit(self, samples: Samples, request: Request, seed: int) -> tuple[MixedModel, float]:
        rows, loss = samples._replace(y=self._targets(samples.y)), self.loss
        origin, units = self._units(rows.y, rows.weights)
        y = self._standardised(rows.y, origin, units)
        n_targets = len(y) * max(samples.y.shape[1] // OUTPUTS_A_TARGET, 1)
        folds = Folds(y, rows.weights, usable_splits(request, DEFAULT_FOLDS, n_targets), loss)
        tol = self.only.settings.tol * float(y.std()) if self.only else 0
        loss.name_on_bar(units)
        with one_blas_thread(), thread_map(request.n_jobs) as each:
            context = Context(folds, seed, each, tol, request.holdout.is_random)
            fit = Fit(context, Columns(rows.X, rows.weights), loss)
            if self.only is None:
                best = fit.mixed(self.size, linear_only=len(y) < MIN_ROWS)
            else:
                best = fit.one_dictionary(self.only, self.size)
            fitted, held = best.outputs[-1], folds.gather(best.outputs)
            report("finishing", loss=lambda: folds.metric(held))
            if self._fit_intercept:
                loss = loss.adapted(folds.held_y, held)
                fresh = (folds.held_y, held, folds.held_weights)
                overfits = loss.shifts_with_spread and any(term.coef.any() for term in best.terms)
                judges = fresh if overfits else (y, fitted, folds.weights)
                fitted = fitted + loss.shift(*judges)
            model = MixedModel(best.terms, origin, units, self.loss_name, best.stop_reason)
            return self._assemble(model, rows, fitted), fit.penalty

    def fit(
        self, samples: Samples, request: Request, seed: int, start: object
    ) -> tuple[MixedModel, GreedyState]:
        """Fit all rows. A warm start could only be as good, so there is none."""
        self._check_sizes(samples)
        model, penalty = self._fit(samples, request, seed)
        return model, GreedyState.after_fit(penalty, np.ones(samples.X.shape[1]), samples, seed)

    def refit(self, model: MixedModel, passes: Passes) -> MixedModel:
        """Return the same atoms, with the coefficients that suit all rows."""
        objective = Coefficients(
            model, self.loss, self._fit_intercept, passes.sample, self._targets
        )
        model = refit(objective, passes, bool(self.only and self.only.settings.alpha))
        return model.with_stage_norms(passes.held) if self.loss.has_units else model

    def update(
        self, chunk: Samples, model: MixedModel | None, state: GreedyState, rng: np.random.Generator
    ) -> tuple[MixedModel, GreedyState]:
        rows, n_old = state.rows_with(chunk), len(state.reservoir)
        if model is None or state.real_share > IN_HAND:
            seed, every = int(rng.integers(2**31)), np.ones(len(rows.X), bool)
            strata = rows.y[:, 0] if self.n_classes else every
            holdout = Holdout(None, rows.X, rows.y, None, every, strata, seed)
            request = Request(self.size, holdout, every, self.n_jobs)
            model, penalty = self._fit(rows, request, seed)
            return model, replace(state, alpha=penalty).extended(chunk, rng)
        raw, y = model.raw(rows.X), self._targets(rows.y).copy()
        origin = model.intercept if self.loss.has_units else np.zeros(len(model.units))
        y[:n_old] = self.loss.inverse_link(raw[:n_old])
        rows = rows._replace(y=y)
        standard = rows._replace(y=self._standardised(y, origin, model.units))
        options, fitted = (self.only, self.size, state.alpha), (raw - origin) / model.units
        with one_blas_thread():
            terms, fitted = carry_on(
                model.terms, standard, fitted, len(chunk.X), self.loss, options, rng
            )
            model = replace(model, terms=terms, intercept=origin, stop_reason="rows")
            return self._assemble(model, rows, fitted), state.extended(chunk, rng)

    def view(self, model: MixedModel, state: GreedyState, rows: Samples) -> LinearView:
        """Of one dictionary, only the constant is tracked."""
        Z = np.full((len(rows.X), 1), float(self._fit_intercept))
        Z, raw = Z if self.only else state.embed(rows.X), model.raw(rows.X)
        if self.n_classes:
            return LinearView(Z, raw, rows.y)
        origin = model.intercept * self.loss.has_units
        raw, y = (raw - origin) / model.units, self._standardised(rows.y, origin, model.units)
        gradient, curvature = self.loss.derivatives(y, raw)
        return LinearView(Z, raw, raw - gradient / np.maximum(curvature, 1e-300), curvature)

    def tilted(self, model: MixedModel, state: GreedyState, coef: Array) -> MixedModel:
        intercept, terms = model.intercept + model.units * coef[:, -1], model.terms
        if self.only is None:
            (centre, _, gain), ones = state.scaling, np.ones(coef.shape[1] - 1)
            slopes = coef[:, :-1].T * (gain / np.sqrt(len(gain)))[:, None]
            for term in (term for term in terms if isinstance(term, LinearTerm)):
                slopes = slopes + term.slopes
                intercept = intercept + model.units * term.predict(centre[None])[0]
            others = [term for term in terms if not isinstance(term, LinearTerm)]
            terms = [LinearTerm.of(slopes, Scaling(centre, ones, ones)), *others]
        norms = model.stage_norms
        if norms is not None and (n_new := sum(len(t.coef) for t in terms) - len(norms)):
            norms = np.r_[np.full(n_new, norms[0] if len(norms) else 0), norms]
        return replace(model, terms=terms, intercept=intercept, stage_norms=norms)
