"""The online recursion, and the state that every kind of stream keeps."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skgreedy._core.chunks import MAX_BUFFERED_ROWS, Chunker
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._batch import Schedule
from skgreedy.annealing._codebook import Codebook, Scores, route_all
from skgreedy.annealing._divergences import Divergence
from skgreedy.annealing._growing import cell_members
from skgreedy.annealing._layout import Layout

PERIOD = 256
# The b of the step 1 / (a + b n). The authors use 0.9, which settles more slowly.
MEMORY = 0.5
# Working coordinates give the rows a variance of about 1, so no cell splits above this.
_FIRST_CRITICAL = 2.0


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, as a stream needs them."""

    divergence: str | Divergence
    schedule: Schedule
    layout: Layout
    half_life: float | None
    rescale: bool = False
    fine_tune: bool = False

    def fade(self, n_rows: int) -> float:
        return 1.0 if self.half_life is None else 0.5 ** (n_rows / self.half_life)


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


def with_births(
    codebook: Codebook,
    like: Array,
    points: Array,
    labels: Array,
    parents: Array,
    masses: Array,
    handicaps: Array | float = 0.0,
) -> tuple[Codebook, Array]:
    """Add prototypes, copying all else from those at `like`. Also return where each came from."""
    size = len(codebook)
    order = np.argsort(np.concatenate([codebook.parents, parents]), kind="stable")
    origins = np.concatenate([np.arange(size), like])[order]
    grown, new = codebook.take(origins), np.argsort(order)[size:]
    grown.points[new], grown.labels[new], grown.parents[new] = points, labels, parents
    grown.masses[new], grown.errors[new] = masses, 0
    grown.bias[new] -= handicaps
    return grown, origins


@record
@dataclass
class Reservoir:
    """A uniform sample of the stream; with a half-life, of its recent part."""

    columns: list[Array] = field(default_factory=list)
    n_seen: int = 0

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def add(
        self, chunk: tuple[Array, ...], half_life: float | None, rng: np.random.Generator
    ) -> Array:
        """Offer rows. Return the places that they took."""
        horizon = np.inf if half_life is None else max(half_life / np.log(2), 16)
        capacity, held, n_rows = (
            int(min(MAX_BUFFERED_ROWS - PERIOD, horizon)),
            len(self),
            len(chunk[0]),
        )
        free = max(0, min(capacity - held, n_rows))
        # Once full, the store has the dtype that it keeps, and is written in place.
        if free or any(
            new.itemsize > old.itemsize for new, old in zip(chunk, self.columns, strict=True)
        ):
            olds = self.columns or [new[:0] for new in chunk]
            self.columns = [
                np.concatenate([old, new[:free]]) for old, new in zip(olds, chunk, strict=True)
            ]
        counts = np.minimum(self.n_seen + np.arange(free, n_rows) + 1, horizon)
        places = (rng.random(n_rows - free) * counts).astype(int)
        taken = np.flatnonzero(places < len(self))
        for old, new in zip(self.columns, chunk, strict=True):
            old[places[taken]] = new[free + taken]
        self.n_seen += n_rows
        return np.concatenate([np.arange(held, held + free), places[taken]])


@record
@dataclass
class Stream:
    """What a model needs in order to go on learning. The last level is the one that learns."""

    seed: int
    levels: list[Codebook] = field(default_factory=list)
    # Rows that `fit` saw before the stream began.
    n_before: int = 0
    weight_unit: float = 0.0
    weight_total: float = 0.0
    chunker: Chunker = field(default_factory=lambda: Chunker(PERIOD))
    reservoir: Reservoir = field(default_factory=Reservoir)
    level_began: int = 0
    # The temperature of the association, in working coordinates.
    temperature: float = _FIRST_CRITICAL
    stop_reason: str = "end_of_data"

    @property
    def n_seen(self) -> int:
        return self.n_before + self.chunker.n_released

    @property
    def doubled(self) -> bool:
        """Whether the stream has just reached a power of two."""
        return self.chunker.n_released.bit_count() == 1

    def resume(self, levels: list[Codebook], n_rows: int, weight_unit: float) -> None:
        """Build on a model that `fit` made."""
        self.levels, self.n_before, self.weight_unit = list(levels), n_rows, weight_unit
        self.weight_total = n_rows * weight_unit

    def generator(self) -> np.random.Generator:
        return np.random.default_rng((self.seed, self.chunker.n_released))

    def branch(self) -> Self:
        """Return a copy to learn on, so that an interrupted call leaves this one usable.

        The two share the large arrays, whose rows and moments suit either.
        """
        other = copy(self)
        other.levels = list(self.levels)
        other.chunker = self.chunker.copy()
        other.reservoir = replace(self.reservoir, columns=list(self.reservoir.columns))
        return other

    def relative(self, weights: Array) -> Array:
        """Return weights in units of about their mean so far, so that their scale is moot."""
        self.weight_total += float(weights.sum())
        mean = self.weight_total / self.n_seen
        if not self.weight_unit / 2 < mean < 2 * self.weight_unit:
            self._reweigh(self.weight_unit / mean)
            self.weight_unit = mean
        return weights / self.weight_unit

    def _reweigh(self, factor: float) -> None:
        self.levels = [
            replace(level, masses=level.masses * factor, errors=level.errors * factor)
            for level in self.levels
        ]
        if self.reservoir.columns:
            self.reservoir.columns[-1] = self.reservoir.columns[-1] * factor

    def cool(self, distances: Array, width: int, schedule: Schedule) -> None:
        """Cool in whole steps to just below where cells of the present size would melt together."""
        if not distances.any():
            return
        floor = max(schedule.floor * _FIRST_CRITICAL, 1e-12)
        target = max(float(distances.mean()) / width / 2, floor)
        if self.temperature > target:
            steps = np.ceil(np.log(target / self.temperature) / np.log(schedule.cooling))
            self.temperature = max(self.temperature * schedule.cooling**steps, floor)
        elif self.temperature < target / 8:
            self.temperature = target

    def unstable(self, distances: Array) -> Array:
        """Return which rows, paired with their prototype, are below their critical temperature."""
        return distances > 2 * self.temperature

    def ready_to_deepen(self, layout: Layout, n_classes: int) -> bool:
        """Return whether the last level has seen enough rows to be frozen."""
        depth = len(self.levels)
        if (
            self.n_seen < 4 * self.n_before
            or depth >= layout.stream_depth(n_classes)
            or len(self.levels[-1]) < 2
        ):
            return False
        budget = layout.stream_budget(depth - 1, self.n_seen, n_classes)
        return self.n_seen - self.level_began >= max(1024, 24 * budget)


def first_children(levels: list[Codebook], X: Array, beam_width: int) -> list[Array]:
    """Return, for each prototype of the last level, the rows from which to make its first child."""
    return cell_members(levels[-1], X, route_all(levels, X, beam_width), np.arange(len(X)))
