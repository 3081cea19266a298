"""From rows to a `GreedyModel`: one dictionary under the squared error, by any rule."""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.samples import Samples
from skgreedy.greedy._expansion import GreedyModel
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.rules._base import Checkpoint, Settings
from skgreedy.greedy.solvers import _batch, _online
from skgreedy.greedy.solvers._online import GreedyState
from skgreedy.greedy.solvers._selection import Request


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

    def fit(
        self,
        samples: Samples,
        request: Request,
        seed: int,
        start: tuple[GreedyModel, GreedyState] | None,
    ) -> tuple[GreedyModel, GreedyState]:
        earlier = _checkpoint(*start) if start else None
        end = _batch.fit(self.settings, samples, seed, earlier, request)
        return self._model(end), GreedyState.after_fit(end.alpha, end.relevance, samples, seed)

    def update(
        self,
        chunk: Samples,
        model: GreedyModel | None,
        state: GreedyState,
        rng: np.random.Generator,
    ) -> tuple[GreedyModel, GreedyState]:
        backlog = state.backlog_with(chunk, model) if model else None
        if model and backlog and backlog.n_rows:
            return model, state.extended(chunk, backlog, rng)
        earlier = _checkpoint(model, state) if model else None
        end = _online.update(self.settings, state.rows_with(chunk), state, earlier, self.size, rng)
        state = replace(state, alpha=end.alpha, relevance=end.relevance)
        return self._model(end), state.extended(chunk, backlog, rng)
