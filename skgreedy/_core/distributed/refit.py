"""Minimise a loss over all rows in a few passes, by DANE (Shamir, Srebro & Zhang, 2014).

Each pass sums the gradient over all rows. The client then minimises the sample's loss, tilted so
that it has that gradient. So the sample supplies only the curvature, and its noise cancels. A step
is kept only if the next pass finds a lower loss there.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from skgreedy._core.distributed.passes import Passes
from skgreedy._core.lbfgs import descend
from skgreedy._core.progress import report
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array

# The most passes. They end once one gains less than this share of the held-out loss.
MAX_PASSES, MIN_GAIN = 6, 2e-3
# A step that raises the loss over all rows is tried again, at no less than this share of it.
MIN_SHRINK = 0.01
# The most steps in the client after a pass, and how many must together gain a tenth of that.
MAX_STEPS, PATIENCE = 40, 5
# With few rows beyond the sample, one whole step can overfit. These shares of it come first.
SHORT_STEPS = (0.1, 0.3)
# With fewer judges, nearly all rows are copies of those of the search, and have nothing to add.
MIN_JUDGES = 100
# The sample is cut in so many parts, whose gradients' spread shows each parameter's curvature.
N_PARTS = 32
# Each curvature is raised by this share of their median. A step is held back by the second share.
FLOOR, DAMPING = 0.1, 0.01


class Objective(ABC):
    """The loss of a fitted model, as a function of a change to some of its numbers."""

    size: int

    @abstractmethod
    def statistics(self, change: Array, rows: Samples) -> Array:
        """Return the rows' weighted sum of losses, followed by its gradient."""

    @abstractmethod
    def model(self, change: Array) -> Any: ...


def _statistics(objective: Objective, change: Array, rows: Samples, raw: Samples) -> Array:
    return np.append(objective.statistics(change, rows), rows.weights.sum())


class _Client:
    """The steps between two passes."""

    def __init__(self, objective: Objective, sample: Samples, judges: Samples) -> None:
        self.objective, self.sample, self.judges = objective, sample, judges
        zero = np.zeros(objective.size)
        parts = (sample.take(slice(k, None, N_PARTS)) for k in range(min(N_PARTS, len(sample.y))))
        sums = squares = zero
        for part in parts:
            gradient = objective.statistics(zero, part)[1:] / sample.weights.sum()
            sums, squares = sums + gradient, squares + gradient**2
        self.first_gradient, curvature = sums, squares * len(sample.y)
        positive = curvature[curvature > 0]
        self.curvature = curvature + FLOOR * (np.median(positive) if len(positive) else 1)

    def mean(self, change: Array, rows: Samples) -> Array:
        return self.objective.statistics(change, rows) / rows.weights.sum()

    def steps(self, start: Array, gradient: Array) -> Iterator[Array]:
        tilt = gradient - self.mean(start, self.sample)[1:]

        def tilted(change: Array) -> tuple[float, Array]:
            own, step = self.mean(change, self.sample), change - start
            pull = DAMPING * self.curvature * step
            return own[0] + (tilt + pull / 2) @ step, own[1:] + tilt + pull

        path = descend(tilted, start, lambda vector: vector / self.curvature)
        for number, (point, _) in enumerate(islice(path, 1, 1 + MAX_STEPS)):
            if not number:
                yield from (start + share * (point - start) for share in SHORT_STEPS)
            yield point

    def best_step(self, start: Array, gradient: Array) -> tuple[int, Array, float]:
        """Return how many steps the held-out rows prefer, their end, and the share it gains."""
        before = self.mean(start, self.judges)[0]
        best, last_gain, to_beat = (0, start, before), len(SHORT_STEPS), before
        for count, point in enumerate(self.steps(start, gradient), 1):
            if (loss := self.mean(point, self.judges)[0]) < best[2]:
                best = count, point, loss
            if loss < to_beat * (1 - MIN_GAIN / 10):
                last_gain, to_beat = max(count, last_gain), loss
            if count >= last_gain + PATIENCE:
                break
        return best[0], best[1], 1 - best[2] / (before + 1e-300)


@np.errstate(over="ignore", invalid="ignore")  # A trial step may go too far.
def refit(objective: Objective, passes: Passes, keep_penalty: bool = False) -> Any:
    """Return the model that suits all rows.

    Whatever held the sample's model away from its least loss still does. Like a prior, it counts
    for less as rows are added, unless `keep_penalty`.
    """
    (judges, held_out, seen_weight), point = passes.validation(), np.zeros(objective.size)
    if len(judges.y) < MIN_JUDGES:
        return objective.model(point)
    client = _Client(objective, passes.sample, judges)

    def over_all_rows(change: Array, number: int) -> Array:
        report(f"pass {number + 1} over all rows", done=number / MAX_PASSES)
        return passes.sum(partial(_statistics, objective, change))

    def penalty(sums: Array) -> Array:
        return -client.first_gradient * (1 if keep_penalty else seen_weight / sums[-1])

    def gradient(sums: Array) -> Array:
        return sums[1:-1] / sums[-1] + penalty(sums)

    every, step, is_last = over_all_rows(point, 0), None, False
    for number in range(1, MAX_PASSES):
        if step is None:
            rest = every - _statistics(objective, point, held_out, held_out)
            count, end, gain = client.best_step(point, gradient(rest))
            if is_last := gain < MIN_GAIN or number == MAX_PASSES - 1:
                # The last steps are taken again, so that the held-out rows count too.
                path = client.steps(point, gradient(every))
                end = [point, *islice(path, max(count, 1))][-1]
            step = end - point
        there = over_all_rows(point + step, number)
        rise = (there[0] - every[0]) / every[-1] + penalty(every) @ step
        slope = gradient(every) @ step
        if not rise <= 0:
            # Rows unlike any in the sample have lost by the step. Go to a parabola's vertex.
            step *= np.fmin(np.fmax(slope / (2 * (slope - rise)), MIN_SHRINK), 0.5)
            continue
        point, every, step = point + step, there, None
        if is_last:
            break
    return objective.model(point)
