"""Learn a regressor from a stream."""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model import readers
from skgreedy.annealing._model.codebook import Codebook, Embedded, Scores
from skgreedy.annealing._solvers.online import PERIOD, with_new_prototypes
from skgreedy.annealing._solvers.online_supervised import SupervisedStream
from skgreedy.annealing._solvers.partition import draw_by_need
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._tasks.regression import fit_ridge, with_local_models

# A chunk is a surprise if a quarter of it has so many times the usual error.
_SURPRISE, _ROWS_TO_SURPRISE = 4, 16
_CATCH_UP_ROUNDS, _CATCH_UP_REPLAYS = 6, 4
_CATCH_UP_STEP = 0.25  # Of the errors' size. Longer steps are noisier than the errors.


@record
@dataclass
class RegressorStream(SupervisedStream):
    _replays = (1, 6, 40_000)

    def _last_level(self) -> Codebook:
        return self.levels[-1]

    def _stand_in_targets(self, X: Array) -> Array:
        return readers.outputs(self.levels[0], self.levels[0].space.embed(X), None)

    def _target_sizes(self, targets: Array) -> tuple[list[float], list[float]]:
        return [np.median(targets**2, axis=0).max()], [targets.var(axis=0).mean()]

    def _restart(self, settings: AnnealingSettings) -> None:
        outputs = settings.task.output_scales(*self.remembered[1:])
        self.levels = [replace(self.levels[0], outputs=outputs)]
        rows = self._recall(slice(None), settings)
        self.levels = [with_local_models(self.levels[0], rows, fit_ridge(rows))]
        # One pass is too short for a hot start to pay.
        self.levels = [self._start_tuning(settings).sharpened(3)]

    def _learn_rows(
        self, rows: Embedded, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None:
        assert self.optimizer is not None
        level, scores = self.levels[0], self.levels[0].score(rows.Z)
        cells = self.winners = scores.winners()
        distances = level.space.to_own(rows.Z, level.points, cells)
        self.cool(distances, level.width, settings.schedule)
        level, errors = self._tune_on_chunk(level, rows, scores, settings, rng)
        usual = level.errors.sum() / (level.masses.sum() + 1e-300)
        surprised = self.n_seen > PERIOD and len(errors) >= _ROWS_TO_SURPRISE
        surprised = surprised and bool(np.quantile(errors, 0.75) > _SURPRISE * usual)
        self.was_surprised |= surprised
        shares = Scores(rows.weights.astype(rows.Z.dtype)[None], cells[None])
        tally = np.bincount(cells, errors * rows.weights, len(level))
        self._absorb(level, rows, shares, tally, settings)

        level, budget = (
            self.levels[0],
            settings.shape.stream_budget(self._n_supporting(settings), 1),
        )
        if settings.shape.is_auto:
            # A surprise gets more room, and then keeps it until the stream has grown into it.
            budget = max(1 + budget // (2 if surprised else 4), len(level) * (not settings.forgets))
        needs = np.where(self.unstable(distances), errors * rows.weights, 0)
        chosen = draw_by_need(needs, self._room(budget, 1, settings), rng)
        if len(chosen) and self._refines(settings):
            self._split_in_place(cells[chosen], rng)
        elif len(chosen):
            cells, masses = cells[chosen], 2 * rows.weights[chosen]
            points, zeros = rows.Z[chosen, :-1], level.labels[cells]
            if not surprised:
                points = (points + level.points[cells]) / 2
            grown, origins = with_new_prototypes(level, cells, points, zeros, zeros, masses)
            if surprised and grown.models is not None:
                # The old local models know nothing of these rows.
                grown.models[len(level) :] = fit_ridge(rows.take(errors > _SURPRISE * usual))
            self._resize(grown, origins)
        self._trim(budget, len(level), settings)
        if surprised:
            self._catch_up(settings, rng)
        self._replay(self._share(rows, settings), settings, rng)

    def _catch_up(self, settings: AnnealingSettings, rng: np.random.Generator) -> None:
        """Replay many rows, with steps that are the longer the larger the errors are."""
        assert self.optimizer is not None
        least = self.optimizer.residual
        for _ in range(_CATCH_UP_ROUNDS):
            sample = self._recall(slice(0, None, 1 + len(self.reservoir) // PERIOD), settings)
            errors = settings.task.errors(self.levels[0], sample)[1]
            self.optimizer.residual = max(least, _CATCH_UP_STEP * float(errors.mean()) ** 0.5)
            self._replay(1, settings, rng, _CATCH_UP_REPLAYS)
