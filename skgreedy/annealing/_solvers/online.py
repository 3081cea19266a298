"""The online recursion, and the state that every kind of stream keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.samples import Reservoir, Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Scores
from skgreedy.annealing._model.predictor import PrototypeModel
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.annealer import Schedule
from skgreedy.annealing._solvers.beam import needed_beam_width
from skgreedy.annealing._solvers.online_tree import fit_upper_levels, hung_under, single_children
from skgreedy.annealing._solvers.settings import AnnealingSettings, Problem, Solution
from skgreedy.annealing._solvers.shape import TreeShape

PERIOD = 256  # Rows a chunk.
MEMORY = 0.5  # The b of the step 1 / (a + b n). The authors use 0.9, which settles more slowly.
_FIRST_CRITICAL = 2.0  # The rows have a variance of about 1, so no cell splits above this.
_KEPT_HORIZONS = 2  # Older rows have so little weight that they are not worth remembering.
_MIN_REMEMBERED = 16  # However short the half-life, scales and steps need some rows.
_BEAM_PERIOD = 8 * PERIOD  # Measuring the beam costs about as much as learning a chunk.
_INDEX_GROWTH = (
    8  # A tree's upper levels are fitted again once the stream is so many times as long.
)
_MIN_IMPORTANCE = 1e-6  # Of a row in the reservoir, whose priority must not underflow.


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


def is_round(count: int) -> bool:
    """Return whether a count is one of 1, 2, 3, 4, 6, 8, 12, ..."""
    return count // (count & -count) <= 3


def widened(levels: list[Codebook], shape: TreeShape) -> list[Codebook]:
    """Give each level the columns that have been appended for it."""
    columns = shape.columns or [np.arange(shape.width)] * len(levels)
    return [level.widened(own) for level, own in zip(levels, columns, strict=False)]


@dataclass
class Stream(ABC):
    """What a model needs in order to go on learning. The last level is the one that learns.

    A stored stream is never changed: `updated` has a copy of it learn.
    """

    # During an update: the leaf of each of the chunk's rows, as learning found it, or -1.
    winners = cast(Array, np.empty(0, np.int32))
    # Fits the upper levels of a tree.
    _tree_solver: ClassVar[Callable[[Problem], Solution]]
    _longest_chunk: ClassVar[int] = PERIOD

    levels: list[Codebook] = field(default_factory=list)
    # The rows that `fit` saw before the stream began, and those since.
    n_fitted: int = 0
    n_streamed: int = 0
    weight_unit: float = 0.0
    weight_total: float = 0.0
    # Its arrays are X, y, the weights, and the latest error on each row.
    reservoir: Reservoir = field(default_factory=lambda: Reservoir(threshold=0.0))
    # The count of rows at which a tree's upper levels were last fitted.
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
        return cls([], n_rows, 0, total / n_rows, total, level_start=n_rows, budget=budget)

    def updated(
        self,
        chunk: Samples,
        model: PrototypeModel | None,
        settings: AnnealingSettings,
        rng: np.random.Generator,
    ) -> tuple[PrototypeModel, Self, Array]:
        """Return the model and the stream after one more chunk, and the rows' `winners`."""
        stream = self._copy()
        if model is not None and not self.levels:
            stream._resume(model, settings, rng)
        settings.shape.check_columns(stream.levels)
        stream.n_streamed += len(chunk.X)
        chunk = chunk._replace(weights=stream._relative(chunk.weights))
        stream._learn(chunk, settings, rng)
        if stream._needs_index(settings):
            stream._index(settings, rng)
        stream.budget = settings.shape.plain_budget
        winners = stream.__dict__.pop("winners", np.full(len(chunk.X), -1))
        return stream._model(model, chunk, settings), stream, winners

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

    @abstractmethod
    def _new_space(
        self, depth: int, settings: AnnealingSettings, rng: np.random.Generator
    ) -> Space:
        """Return coordinates for a level, from the remembered rows."""

    @abstractmethod
    def _depth(self, shape: TreeShape) -> int: ...

    @abstractmethod
    def _adopt(self, leaves: Codebook, settings: AnnealingSettings) -> None:
        """Make ready to learn a last level that is new."""

    def _reorder(self, origins: Array, n_before: int) -> None:
        """Follow the leaves: leaf i now continues leaf origins[i]."""
        if len(self.winners):
            heirs = np.full(n_before + 1, -1)
            heirs[origins[::-1]] = np.arange(len(origins))[::-1]
            self.winners = heirs[self.winners]

    def _needs_index(self, settings: AnnealingSettings) -> bool:
        if not len(self.reservoir) or max(self._depth(settings.shape), len(self.levels)) < 2:
            return False
        changed = self.budget not in (None, settings.shape.plain_budget)
        return changed or self.n_seen >= _INDEX_GROWTH * self.level_start

    def _index(self, settings: AnnealingSettings, rng: np.random.Generator) -> None:
        """Fit a tree's upper levels on the remembered rows, and hang the leaves under them."""
        shape, rows, leaves = settings.shape, self.remembered, self.levels[-1]
        depth, self.level_start = self._depth(shape), self.n_seen
        if depth == 1:
            self.levels = [replace(leaves, parents=0 * leaves.parents)]
            return
        sizes = shape.upper_sizes(depth, len(np.unique(rows.y)))
        solver, seed = type(self)._tree_solver, int(rng.integers(2**31))
        upper = fit_upper_levels(solver, rows, sizes, settings, seed)
        # A tree that `fit` left shallower has yet to reach the last resolution.
        is_fine = shape.columns is None or np.array_equal(leaves.space.columns, shape.columns[-1])
        while len(upper) < depth - is_fine:
            space = self._new_space(len(upper), settings, rng)
            upper.append(single_children(upper, rows, space, shape.beam_width))
        if is_fine:
            self.levels, origins = hung_under(upper, leaves, rows.X, shape.beam_width)
            self._reorder(origins, len(leaves))
        else:
            self.levels = upper
            self._adopt(upper[-1], settings)
            self.__dict__.pop("winners", None)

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
        periods, rest = divmod(self.n_streamed, _BEAM_PERIOD)
        if not rest and (settings.forgets or is_round(periods)):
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
        """The reservoir's rows. A light one was lucky to be kept, and stands for others too."""
        X, y, weights = self.reservoir.arrays[:3]
        weights = np.maximum(weights, self.reservoir.threshold)
        return Samples(X, y, weights / weights.mean())

    def _remember(
        self, rows: Samples, settings: AnnealingSettings, rng: np.random.Generator, n_rows: int = 0
    ) -> None:
        """Offer rows to the reservoir. They may stand for more, `n_rows`."""
        horizon, count = max(settings.memory.horizon, _MIN_REMEMBERED), len(rows.X)
        capacity = int(min(MAX_BUFFERED_ROWS - self._longest_chunk, _KEPT_HORIZONS * horizon))
        importance = np.maximum(rows.weights, _MIN_IMPORTANCE) * max(n_rows / count, 1)
        arrays = (*rows[:2], importance, np.ones(count, np.float32))
        decay = 1.0 if n_rows else settings.memory.decay
        if decay < 1 and len(self.reservoir):
            self._replace_remembered(2, self.reservoir.arrays[2] * decay)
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
            self._replace_remembered(2, self.reservoir.arrays[2] * factor)
            self.reservoir = self.reservoir.scaled(factor)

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
