"""The online recursion, and the state that every kind of stream keeps."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.samples import Reservoir, Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Scores
from skgreedy.annealing._model.predictor import PrototypeModel, route
from skgreedy.annealing._solvers.annealer import Schedule
from skgreedy.annealing._solvers.beam import needed_beam_width
from skgreedy.annealing._solvers.settings import AnnealingSettings
from skgreedy.annealing._solvers.shape import TreeShape
from skgreedy.annealing._solvers.tree_nodes import cell_members

PERIOD = 256  # Rows a chunk.
MEMORY = 0.5  # The b of the step 1 / (a + b n). The authors use 0.9, which settles more slowly.
_FIRST_CRITICAL = 2.0  # The rows have a variance of about 1, so no cell splits above this.
_MIN_REMEMBERED = 16  # However short the half-life, scales and steps need some rows.
_BEAM_PERIOD = 8 * PERIOD  # Measuring the beam costs about as much as learning a chunk.
_FREEZE_ROWS, _FREEZE_ROWS_A_PROTOTYPE = 1024, 24  # What a level sees before the next begins.


def absorb(codebook: Codebook, shares: Scores, Z: Array, memory: float = 1.0) -> Codebook:
    """Take one step of the stochastic approximation, for a chunk of rows at once.

    A prototype's step is its share of the chunk over its whole mass, that is, 1 / (a + b n) with
    b = `memory`. At 1 it is the exact mean of what it has seen. Below 1 it forgets the early,
    worse associations, and so converges sooner.
    """
    sums = shares.sum_rows(Z, len(codebook))
    gained = sums[:, -1].astype(float)
    rates = (1 / np.maximum(memory * codebook.masses + gained, 1e-30)).astype(Z.dtype)
    steps = codebook.points * -sums[:, -1:]
    steps += sums[:, :-1]
    steps *= rates[:, None]
    steps += codebook.points
    return replace(codebook, points=steps, masses=codebook.masses + gained)


def with_new_prototypes(
    codebook: Codebook,
    like: Array,
    points: Array,
    labels: Array,
    parents: Array,
    masses: Array,
    penalties: Array | float = 0.0,
) -> tuple[Codebook, Array]:
    """Add prototypes, copying all else from those at `like`. Also return where each came from."""
    size = len(codebook)
    order = np.argsort(np.concatenate([codebook.parents, parents]), kind="stable")
    origins = np.concatenate([np.arange(size), like])[order]
    grown, new = codebook.take(origins), np.argsort(order)[size:]
    grown.points[new], grown.labels[new], grown.parents[new] = points, labels, parents
    grown.masses[new], grown.errors[new] = masses, 0
    grown.bias[new] -= penalties
    return grown, origins


def widened(levels: list[Codebook], shape: TreeShape) -> list[Codebook]:
    """Give each level the columns that have been appended for it."""
    columns = shape.columns or [np.arange(shape.width)] * len(levels)
    return [level.widened(own) for level, own in zip(levels, columns, strict=False)]


@dataclass
class Stream(ABC):
    """What a model needs in order to go on learning. The last level is the one that learns.

    A stored stream is never changed: `updated` has a copy of it learn.
    """

    levels: list[Codebook] = field(default_factory=list)
    # The rows that `fit` saw before the stream began, and those since.
    n_fitted: int = 0
    n_streamed: int = 0
    weight_unit: float = 0.0
    weight_total: float = 0.0
    # Its arrays are X, y, the weights, and the latest error on each row.
    reservoir: Reservoir = field(default_factory=Reservoir)
    # The count of rows at which the last level began.
    level_start: int = 0
    # The temperature of the association, in working coordinates.
    temperature: float = _FIRST_CRITICAL
    stop_reason: str = "end_of_data"
    # The size parameter under which the levels were made, if it is known.
    budget: Any = None

    @classmethod
    def after_fit(cls, samples: Samples, winners: Array, settings: AnnealingSettings) -> Self:
        """Return the state from which a stream can build on a model that `fit` made."""
        n_rows, total = len(samples.X), float(samples.weights.sum())
        budget = settings.shape.plain_budget
        return cls(n_fitted=n_rows, weight_unit=total / n_rows, weight_total=total, budget=budget)

    def updated(
        self,
        chunk: Samples,
        model: PrototypeModel | None,
        settings: AnnealingSettings,
        rng: np.random.Generator,
    ) -> tuple[PrototypeModel, Self]:
        """Return the model and the stream after one more chunk."""
        stream = self._copy()
        if model is not None and not self.levels:
            stream._resume(model, settings, rng)
        settings.shape.check_fits(stream.levels)
        if settings.shape.needs_new_levels(self.budget, stream.levels):
            raise ValueError(
                "The tree's upper levels are frozen, and cannot follow the new budget. Set it "
                "back, or fit the tree afresh."
            )
        stream.budget = settings.shape.plain_budget
        stream.n_streamed += len(chunk.X)
        chunk = chunk._replace(weights=stream._relative(chunk.weights))
        stream._learn(chunk, settings, rng)
        return stream._model(model, chunk, settings), stream

    @property
    def predicting_levels(self) -> list[Codebook]:
        return [*self.levels[:-1], self._last_level()]

    def widened(self, shape: TreeShape, n_new: int) -> Self:
        levels, reservoir = widened(self.levels, shape), self.reservoir.widened(n_new)
        return replace(self, levels=levels, reservoir=reservoir)

    @abstractmethod
    def _learn(
        self, chunk: Samples, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None: ...

    @abstractmethod
    def _last_level(self) -> Codebook:
        """Return the last level in the form that predicts."""

    def _copy(self) -> Self:
        other = copy(self)
        other.levels = list(self.levels)
        return other

    def _resume(
        self, model: PrototypeModel, settings: AnnealingSettings, rng: np.random.Generator
    ) -> None:
        self.levels = list(model.levels)

    def _model(
        self, before: PrototypeModel | None, chunk: Samples, settings: AnnealingSettings
    ) -> PrototypeModel:
        levels, keep_stages = self.predicting_levels, settings.schedule.keep_stages
        last = levels[-1]
        temperature = self.temperature * last.space.size
        history, stages = ([], []) if before is None else (before.history, before.stages)
        if self.has_doubled:
            error, depth = settings.task.mean_error(last), len(self.levels) - 1
            history = [*history, (temperature, len(last), error, self.n_seen, depth)]
            stages = [*stages, last]
        stages, beam_width = (
            (stages or [last]) if keep_stages else [],
            settings.shape.auto_beam_width,
        )
        if self.n_streamed % _BEAM_PERIOD == 0:
            beam_width = needed_beam_width(levels, chunk, beam_width)
        elif before is not None and len(levels) > 1 and len(before.levels) > 1:
            beam_width = max(beam_width, before.auto_beam_width)
        return PrototypeModel(levels, beam_width, history, stages, self.stop_reason, temperature)

    @property
    def n_seen(self) -> int:
        return self.n_fitted + self.n_streamed

    @property
    def has_doubled(self) -> bool:
        """Whether the stream has just reached a power of two."""
        return self.n_streamed.bit_count() == 1

    @property
    def remembered(self) -> Samples:
        return Samples(*self.reservoir.arrays[:3])

    def _remember(
        self, rows: Samples, settings: AnnealingSettings, rng: np.random.Generator, n_rows: int = 0
    ) -> None:
        """Offer rows to the reservoir. They may stand for more, `n_rows`."""
        horizon = max((settings.half_life or np.inf) / np.log(2), _MIN_REMEMBERED)
        capacity, count = int(min(MAX_BUFFERED_ROWS - PERIOD, horizon)), len(rows.X)
        importance, decay = max(min(n_rows, horizon) / count, 1), np.exp(-count / horizon)
        arrays = (*rows, np.ones(count, np.float32))
        self.reservoir = self.reservoir.added(arrays, capacity, rng, importance, decay)

    def _replace_remembered(self, position: int, array: Array) -> None:
        arrays = list(self.reservoir.arrays)
        arrays[position] = array
        self.reservoir = replace(self.reservoir, arrays=tuple(arrays))

    def _relative(self, weights: Array) -> Array:
        """Return weights in units of about their mean so far, so that their scale is moot."""
        self.weight_total += float(weights.sum())
        mean = self.weight_total / self.n_seen
        if not self.weight_unit / 2 < mean < 2 * self.weight_unit:
            self._reweigh(self.weight_unit / mean)
            self.weight_unit = mean
        return weights / self.weight_unit

    def _reweigh(self, factor: float) -> None:
        self.levels = [level.scaled(factor) for level in self.levels]
        if len(self.reservoir):
            self._replace_remembered(2, self.remembered.weights * factor)

    def cool(self, distances: Array, width: int, schedule: Schedule) -> None:
        """Cool in whole steps to just below where cells of the present size would melt together."""
        if not distances.any():
            return
        floor = max(schedule.floor * _FIRST_CRITICAL, 1e-12)
        target = max(float(distances.mean()) / width / 2, floor)
        if self.temperature > target:
            steps = np.ceil(np.log(target / self.temperature) / np.log(schedule.cooling))
            self.temperature = max(self.temperature * schedule.cooling**steps, floor)
        elif self.temperature < max(target / 8, floor):
            self.temperature = target

    def unstable(self, distances: Array) -> Array:
        """Return which rows, paired with their prototype, are below their critical temperature."""
        return distances > 2 * self.temperature

    def ready_to_deepen(self, shape: TreeShape, n_classes: int) -> bool:
        """Return whether the last level has seen enough rows to be frozen."""
        depth = len(self.levels)
        too_soon = self.n_seen < 4 * self.n_fitted or len(self.levels[-1]) < 2
        if too_soon or depth >= shape.stream_depth(n_classes):
            return False
        budget = shape.stream_budget(depth - 1, self.n_seen, n_classes)
        return self.n_seen - self.level_start >= max(
            _FREEZE_ROWS, _FREEZE_ROWS_A_PROTOTYPE * budget
        )


def first_children(levels: list[Codebook], X: Array, beam_width: int) -> list[Array]:
    """Return, for each prototype of the last level, the rows from which to make its first child."""
    return cell_members(levels[-1], X, route(levels, X, beam_width), np.arange(len(X)))
