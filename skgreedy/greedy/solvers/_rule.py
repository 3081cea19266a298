"""From rows to a `GreedyModel`: one dictionary under the squared error, by any rule."""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.distributed.passes import Passes
from skgreedy._core.distributed.refit import refit
from skgreedy._core.losses import HalfSquaredError
from skgreedy._core.samples import Samples
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import GreedyModel
from skgreedy.greedy._refit import Coefficients, as_mixed
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.rules._base import Checkpoint, Settings
from skgreedy.greedy.rules._orthogonal import OrthogonalRule
from skgreedy.greedy.rules._pure import PureRule
from skgreedy.greedy.solvers import _batch, _online
from skgreedy.greedy.solvers._online import GreedyState
from skgreedy.greedy.solvers._recursive import gram_of, learn, span_alike, terms_of
from skgreedy.greedy.solvers._selection import Request

DAMPING_ROWS = 1.0
# A row this far out, in typical squared lengths, may hold a code for "missing".
FAR_ROW = 400.0


def _checkpoint(model: GreedyModel, state: GreedyState) -> Checkpoint:
    return Checkpoint(model.expansion, state.alpha, state.relevance, model.stage_errors[-1:])


@dataclass(frozen=True)
class RuleSolver:
    # As the user gave it. A name is stored as a name, which keeps private classes out of pickles.
    dictionary: str | Dictionary
    settings: Settings
    size: int | None

    def _model(self, solution: Checkpoint) -> GreedyModel:
        return GreedyModel(
            self.dictionary, solution.expansion, solution.errors, solution.stop_reason
        )

    def check_size(self, n_rows: int) -> None:
        """Refuse a size that growth is bound to go for. If it may end early, the rule will see."""
        rule = self.settings.rule
        if self.size and not self.settings.tol and self.dictionary != "features":
            # A projection can have no more atoms than rows.
            rule.check_size(self.size if issubclass(rule, PureRule) else min(self.size, n_rows))

    def fit(
        self,
        samples: Samples,
        request: Request,
        seed: int,
        start: tuple[GreedyModel, GreedyState] | None,
    ) -> tuple[GreedyModel, GreedyState]:
        self.check_size(len(samples.X))
        earlier = _checkpoint(*start) if start else None
        end = _batch.fit(self.settings, samples, seed, earlier, request)
        return self._model(end), GreedyState.after_fit(end.alpha, end.relevance, samples, seed)

    def refit(self, model: GreedyModel, passes: Passes) -> GreedyModel:
        """Return the same atoms, with the coefficients that suit all rows."""
        loss, settings, judges = HalfSquaredError(), self.settings, passes.held
        objective = Coefficients(as_mixed(model), loss, settings.fit_intercept, passes.sample)
        new, old = refit(objective, passes, bool(settings.alpha)), model.expansion
        change = new.coef - old.coef
        level = new.intercept - old.intercept + old.means @ change
        expansion = old.shifted(np.vstack([change, level]))
        squares = 2 * expansion.stage_losses(settings.dictionary, judges, loss)
        errors = np.sqrt(squares / judges.weights.sum())
        return replace(model, expansion=expansion, stage_errors=errors)

    def update(
        self,
        chunk: Samples,
        model: GreedyModel | None,
        state: GreedyState,
        rng: np.random.Generator,
    ) -> tuple[GreedyModel, GreedyState]:
        if model is not None:
            refitted, gram, errors = self._learned(model, state, chunk)
            state = state.after_errors(errors, len(chunk.X))
            if state.n_since_search:
                return refitted, replace(state, gram=gram).extended(chunk, rng)
        earlier, rows = _checkpoint(model, state) if model else None, state.rows_with(chunk)
        end = _online.update(self.settings, rows, state, earlier, self.size, rng)
        found = self._model(end)
        terms = terms_of(found, rows.X)
        # If the search has found the same atoms again, their coefficients are known exactly.
        if model and self._is_least_squares and span_alike(terms, terms_of(model, rows.X)):
            found = replace(refitted, stage_errors=end.errors, stop_reason=end.stop_reason)
        else:
            gram = gram_of(terms, rows.weights)
        state = replace(state, alpha=end.alpha, relevance=end.relevance, gram=gram)
        return found, state.extended(chunk, rng)

    @property
    def _is_least_squares(self) -> bool:
        return self.settings.rule is OrthogonalRule

    def _learned(
        self, model: GreedyModel, state: GreedyState, rows: Samples
    ) -> tuple[GreedyModel, Array, Array]:
        """Return the model with the same atoms, the new Gram matrix, and the rows' errors."""
        if (gram := state.gram) is None:
            past = state.with_reservoir(rows, np.random.default_rng(0)).rows_with(
                rows.take(slice(0))
            )
            gram = gram_of(terms_of(model, past.X), past.weights)
        # A rule that shrinks its coefficients must not lose that in directions that few rows show.
        damping = 0 if self._is_least_squares else DAMPING_ROWS / (state.n_rows + 1)
        change, gram, errors = learn(model, gram, rows, damping, self.settings.fit_intercept)
        return replace(model, expansion=model.expansion.shifted(change)), gram, errors

    def refitted(self, model: GreedyModel, state: GreedyState, rows: Samples) -> GreedyModel:
        """Return the model after a few more rows, of which the encoder has yet to learn."""
        near = (state.embed(rows.X) ** 2).sum(axis=1) < FAR_ROW
        return self._learned(model, state, rows.take(near))[0] if near.any() else model

    def view(self, model: GreedyModel, state: GreedyState, rows: Samples) -> LinearView:
        """There is no linear term to track with, so this serves only to measure the errors."""
        no_columns = np.zeros((len(rows.X), 0))
        return LinearView(no_columns, model.predict(rows.X), rows.y, np.ones(rows.y.shape))
