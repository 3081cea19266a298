"""Deterministic annealing when all rows are at hand: settle, merge, split and cool."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from skgreedy._core.parallel import row_blocks
from skgreedy._core.progress import report
from skgreedy._core.samples import sample_by_group
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.kernels import associate, push_axes
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._tasks.base import SupervisedTask

_STEPS_PER_TEMPERATURE = 2  # Splits start near their fixed point, so they settle quickly.
# For the first critical temperature. A random axis may gain little in its first steps.
_MIN_POWER_STEPS, _MAX_POWER_STEPS, _POWER_TOLERANCE = 3, 30, 5e-4
_WARM_START_COLD = 1e-6  # Of the first critical temperature: given prototypes keep their cells.
_MERGE_GAP = 0.02  # Two prototypes whose divergence is below this share of the temperature are one.
_SPLIT_REACH = 0.8  # In standard deviations: where the means of a Gaussian's halves lie.
_ROUNDING = 30  # In machine epsilons. Below this, rounding would decide the association.
_MIN_NEED = 0.5  # Of the mean need. Easier cells wait, so that the budget goes to the hard ones.
# The rows that place the prototypes: so many for each, or more while they are cheap.
_ROWS_A_PROTOTYPE, _CHEAP_NUMBERS, _MIN_ROWS = 30, 400_000, 2000


@dataclass(frozen=True)
class Schedule:
    """How to cool. `floor` is relative to the first critical temperature."""

    cooling: float
    floor: float
    keep_stages: bool = False


@dataclass
class Log:
    """One entry a temperature: (temperature, size, distortion or error, rows seen)."""

    entries: list[tuple[float, int, float, int]] = field(default_factory=list)
    stages: list[Codebook] = field(default_factory=list)
    stop_reason: str = ""
    # If the clusters were counted: the evidence for each number, and whether the cells settled.
    evidence: Array | None = None
    is_settled: bool = True
    # What beam_width="auto" means, if the solver has measured that already.
    beam_width: int | None = None

    def close(self, finished: Codebook, error: float, schedule: Schedule) -> None:
        """Add the finished model, as temperature 0."""
        self.entries.append((0.0, len(finished), error, self.entries[-1][3]))
        if schedule.keep_stages:
            self.stages.append(finished)


class Annealer:
    """Prototypes for groups of rows. A row is associated only with those of its own group.

    Rows and prototypes are both sorted by group, and every group has a prototype. Clustering has
    one group; in classification the groups are the classes.
    """

    def __init__(
        self,
        space: Space,
        Z: Array,
        weights: Array,
        row_groups: Array,
        rng: np.random.Generator,
        start: tuple[Array, Array] | None = None,
    ) -> None:
        """Begin with one prototype a group, and with those in `start`: (points, groups)."""
        self.space, self.Z, self.rng, self.row_groups = space, Z, rng, row_groups
        self.weights = (weights / weights.sum()).astype(Z.dtype)
        self._present, firsts = np.unique(row_groups, return_index=True)
        self._row_starts = [*firsts.tolist(), len(Z)]
        self.points, self.groups = Z[firsts, :-1], self._present
        self.rows_seen, self.winners = 0, np.zeros(len(Z), np.int32)
        self.first_critical = self.temperature = self._start_hot()
        if start is not None:
            points, groups = start
            kept, unseen = np.isin(groups, self._present), ~np.isin(self._present, groups)
            self.points = np.concatenate([points[kept].astype(Z.dtype), self.points[unseen]])
            self.groups = np.concatenate([groups[kept], self._present[unseen]])
            order = np.argsort(self.groups, kind="stable")
            self.points, self.groups = self.points[order], self.groups[order]
            cold = _WARM_START_COLD * self.temperature
            self.temperature = min(self.temperature, self._start_hot(cold))

    def _start_hot(self, temperature: float = 1.0) -> float:
        """Settle from scratch, and return the highest critical temperature."""
        self.masses = np.ones(len(self.points))
        self.axes = self._noise(self.points)
        self.temperature = temperature
        before, tolerance = 0.0, max(1 / len(self.Z), _POWER_TOLERANCE)
        for number in range(_MAX_POWER_STEPS):
            self.step()
            if number >= _MIN_POWER_STEPS and self.critical.max() <= before * (1 + tolerance):
                break
            before = self.critical.max()
        return max(float(self.critical.max()), 1e-12)

    def _noise(self, like: Array) -> Array:
        return self.rng.standard_normal(like.shape, dtype=np.float32).astype(like.dtype)

    def step(self) -> None:
        """Move each prototype to the mean of its shares of the rows, and refine each cell's axis.

        The axes follow a power iteration on Cov(x | mu) Hess phi(mu), whose top eigenvalue is the
        temperature at which the cell splits.
        """
        lines = self.space.affine(self.points, factor=1 / self.temperature)
        lines[:, -1] += np.log(self.masses)
        stiffness = self.space.stiffness(self.points)
        self.axes /= self._lengths(self.axes, stiffness)[:, None] + 1e-30
        probes = self.axes * stiffness
        sums, pushed = np.zeros_like(lines), np.zeros_like(lines)
        starts = [*np.searchsorted(self.groups, self._present).tolist(), len(lines)]
        for g in range(len(self._present)):
            own, group = slice(*starts[g : g + 2]), slice(*self._row_starts[g : g + 2])
            Z, weights, winners = self.Z[group], self.weights[group], self.winners[group]
            row_bytes = Z.itemsize * (own.stop - own.start + Z.shape[1])
            for rows in row_blocks(len(Z), row_bytes, min_rows=256):
                shares = lines[own] @ Z[rows].T
                winners[rows] = associate(shares, weights[rows])[0] + own.start
                sums[own] += shares @ Z[rows]
                push_axes(Z[rows], weights[rows], winners[rows], self.points, probes, pushed)
        self.rows_seen += len(self.Z)
        self.masses = np.maximum(sums[:, -1], 1e-30)
        self.points = sums[:, :-1] / self.masses[:, None]
        self.cell_weights = pushed[:, -1]
        axes = pushed[:, :-1] / np.maximum(pushed[:, -1:], 1e-30)
        self.critical = 2 * self._lengths(axes, stiffness)
        self.axes = np.where(self.critical[:, None] > 0, axes, self.axes)

    @staticmethod
    def _lengths(axes: Array, stiffness: Array | float) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", axes, axes * stiffness, dtype=np.float64))

    def codebook(self) -> Codebook:
        return Codebook.of(self.space, self.points, self.masses, self.temperature, self.groups)

    def _take(self, chosen: Array) -> None:
        for name in ("points", "groups", "masses", "axes", "critical", "cell_weights"):
            setattr(self, name, getattr(self, name)[chosen])

    def _merge_and_prune(self) -> None:
        """Drop prototypes that win no row, and fold each pair that stayed together into one."""
        gaps = self.space.pairwise(self.points)
        kept = self.cell_weights > 0
        target = np.arange(len(kept))
        later, earlier = np.nonzero(gaps < _MERGE_GAP * self.temperature)
        pairs = (later > earlier) & (self.groups[later] == self.groups[earlier])
        for one, other in zip(later[pairs], earlier[pairs], strict=True):
            if kept[one] and kept[other]:
                kept[one] = False
                target[target == one] = other
                self.masses[other] += self.masses[one]
                self.cell_weights[other] += self.cell_weights[one]
        if not kept.all():
            self.winners = (np.cumsum(kept, dtype=np.int32) - 1)[target][self.winners]
            self._take(np.flatnonzero(kept))

    def _split(self, cells: Array) -> None:
        """Part each cell along its axis."""
        copies = np.ones(len(self.points), int)
        copies[cells] = 2
        firsts = (np.cumsum(copies) - 2)[cells]
        # An axis is as long as its cell's variance, which is half the critical temperature.
        reach = _SPLIT_REACH / np.sqrt(self.critical[cells] / 2)
        steps = (self.axes[cells] * reach[:, None]).astype(self.points.dtype)
        self._take(np.repeat(np.arange(len(copies)), copies))
        for halves, sign in ((firsts, 1), (firsts + 1, -1)):
            self.points[halves] = self.space.moved(self.points[halves], sign * steps)
            self.masses[halves] /= 2
            self.axes[halves] = self._noise(steps)

    def _distortion(self) -> float:
        distances = self.space.to_own(self.Z, self.points, self.winners)
        return float(self.weights @ distances) * self.space.size

    def anneal(
        self,
        budget: int,
        schedule: Schedule,
        errors: Callable[[], tuple[float, Array]] | None = None,
    ) -> Log:
        """Cool until there is cause to stop.

        `errors` returns the present error, and how much each cell needs more prototypes. Without
        it, the error is the distortion and every unstable cell splits.
        """
        log = Log()
        self.temperature /= schedule.cooling**0.5
        while True:
            self._merge_and_prune()
            error, needs = errors() if errors else (self._distortion(), None)
            temperature = self.temperature * self.space.size
            log.entries.append((temperature, len(self.points), error, self.rows_seen))
            # A task's error is on the training rows, and would pass for a validation loss.
            size, loss = len(self.points), None if errors else error
            report("annealing", size=size, loss=loss, done=size / budget)
            if schedule.keep_stages:
                log.stages.append(replace(self.codebook(), nearest_only=True))
            log.stop_reason = self._cool_and_split(budget, schedule, needs)
            if log.stop_reason:
                break
            for _ in range(_STEPS_PER_TEMPERATURE):
                self.step()
        return log

    def _cool_and_split(self, budget: int, schedule: Schedule, needs: Array | None) -> str:
        """Lower the temperature and split the cells that are then unstable, or say why not."""
        if len(self.points) >= budget:
            return "max_prototypes"
        noise = _ROUNDING * np.finfo(self.Z.dtype).eps * self.space.from_centre(self.points)
        wanted = self.critical > noise + 1e-30
        if needs is None:
            needs = self.critical * self.cell_weights
        elif not needs.any():
            return "no_error"
        elif (wanted := wanted & (needs > 0)).any():
            wanted &= needs >= _MIN_NEED * needs[wanted].mean()
        if not wanted.any():
            return "no_gain"
        # Nothing would happen at the temperatures above the next critical one.
        next_critical = float(self.critical[wanted].max())
        colder = min(self.temperature * schedule.cooling, next_critical * schedule.cooling**0.5)
        if colder < max(schedule.floor * self.first_critical, 1e-20):
            return "min_temperature"
        self.temperature = colder
        cells = np.flatnonzero(wanted & (self.critical > colder))
        self._split(cells[np.argsort(-needs[cells])[: budget - len(self.points)]])
        return ""


def draw_for_annealing(
    task: SupervisedTask, rows: Embedded, among: Array, budget: int, rng: np.random.Generator
) -> Embedded:
    """Return enough of these rows to place `budget` prototypes, sorted by label."""
    size = max(_ROWS_A_PROTOTYPE * budget, _CHEAP_NUMBERS // rows.Z.shape[1], _MIN_ROWS)
    labels = task.labels(rows.targets[among])
    chosen, weights = sample_by_group(labels, rows.weights[among], size, rng)
    return Embedded(rows.Z[among[chosen]], rows.targets[among[chosen]], weights)


def anneal_for_task(
    task: SupervisedTask,
    space: Space,
    rows: Embedded,
    budget: int,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Codebook | None = None,
    base_need: float = 0.0,
) -> tuple[Codebook, Log]:
    """Anneal rows that are sorted by label, splitting the cells where the task's error is.

    Every row adds `base_need` to its cell's need for a split, even if it has no error.
    """
    begin = None if start is None else (start.points, start.labels)
    annealer = Annealer(space, rows.Z, rows.weights, task.labels(rows.targets), rng, begin)
    measure, complete = task.criterion(rows, rng)

    def errors() -> tuple[float, Array]:
        error, needs = measure(annealer.codebook(), annealer.winners, annealer.weights)
        return error, needs + base_need * annealer.cell_weights

    log = annealer.anneal(budget, schedule, errors)
    log.stages = [complete(stage) for stage in log.stages]
    return complete(annealer.codebook()), log
