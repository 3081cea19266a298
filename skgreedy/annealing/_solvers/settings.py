"""What a solver is given, and what it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skgreedy._core.drift import Memory
from skgreedy._core.holdout import Holdout
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._solvers.annealer import Log, Schedule
from skgreedy.annealing._solvers.shape import TreeShape
from skgreedy.annealing._tasks.base import Task

# The levels, a log for each, and the leaf that wins each row.
Solution = tuple[list[Codebook], list[Log], Array]


@dataclass(frozen=True)
class AnnealingSettings[AnyTask: Task]:
    task: AnyTask
    divergence: str | Divergence
    schedule: Schedule
    shape: TreeShape
    # Whether to learn how much each column counts.
    rescale: bool
    fine_tune: bool
    n_jobs: int | None
    # In a stream: how much of the past still counts.
    memory: Memory = field(default_factory=Memory)

    @property
    def forgets(self) -> bool:
        return self.memory.horizon < np.inf


class Problem(NamedTuple):
    samples: Samples
    holdout: Holdout
    settings: AnnealingSettings
    seed: int
    # The levels of a warm start.
    start: list[Codebook]
