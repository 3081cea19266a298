"""Refit a flat model, which was found on a sample, on rows that lie elsewhere."""

from dataclasses import replace
from functools import partial

import numpy as np

from skgreedy._core.distributed.passes import Passes
from skgreedy._core.distributed.refit import Objective
from skgreedy._core.progress import report
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.annealing._model.census import Census
from skgreedy.annealing._model.codebook import Codebook, Embedded, cell_means
from skgreedy.annealing._model.space import stretched
from skgreedy.annealing._table import Tabulator
from skgreedy.annealing._tasks.base import SupervisedTask, Task

# Centres settle for at most so many passes, until one gains less than this share of the inertia.
_MAX_PASSES, _TOLERANCE = 8, 1e-4


class Prototypes(Objective):
    """A change is one of the biases, of the points if they `move`, and of any local models."""

    def __init__(self, level: Codebook, task: SupervisedTask, move: bool, sample: Samples) -> None:
        self.start, self.task = level, task
        self.fields = ["models"] * (level.models is not None)
        # Several outputs share their cells, which a noisy one must not place for the others.
        if level.models is None or level.models.shape[1] == 1:
            self.fields += ["bias", "points"] if move and level.space.euclidean else ["bias"]
        sizes = [getattr(level, name).size for name in self.fields]
        self.ends, self.size, self.unit = np.cumsum(sizes)[:-1], sum(sizes), 1.0
        if task.loss.has_units:
            # In units of a typical loss, a gradient's spread is the curvature.
            loss = self.statistics(np.zeros(self.size), sample)[0] / sample.weights.sum()
            self.unit = 2 * loss + 1e-12

    def model(self, change: Array) -> Codebook:
        level, moved = self.start, {}
        for name, step in zip(self.fields, np.split(change, self.ends), strict=True):
            step = step.reshape((value := getattr(level, name)).shape).copy()
            if name == "models":
                # A local model turns about its prototype, so that slope and level are apart.
                step[..., -1] -= np.einsum("kmj,kj->km", step[..., :-1], level.points)
            moved[name] = (value + step).astype(value.dtype)
        return replace(level, **moved)

    def statistics(self, change: Array, rows: Samples) -> Array:
        level, task, total = self.model(change), self.task, 0.0
        sums: dict[str, Array] = {}
        y, unit = task.standardise(rows.y, level.outputs), rows.weights.mean()
        for block in level.blocks(len(y)):
            Z = level.space.embed(rows.X[block])
            part = Embedded(Z, y[block], (rows.weights[block] / unit).astype(Z.dtype))
            losses, slopes = task.exact_gradient(level, scores := level.score(Z), part)
            total += losses @ part.weights.astype(float)
            for name, slope in (slopes | {"lines": scores.values @ Z}).items():
                sums[name] = sums.get(name, 0) + slope.astype(float)
        lines = sums["lines"]
        sums["bias"], pulls = lines[:, -1], lines[:, :-1] - level.points * lines[:, -1:]
        sums["points"] = 2 / level.temperature * stretched(pulls, level.metric)
        if "models" in sums:
            sums["models"][..., :-1] -= sums["models"][..., -1:] * self.start.points[:, None]
        gradient = np.concatenate([-sums[name].ravel() for name in self.fields])
        return np.append(total, gradient) * (unit / self.unit)


def _cell_sums(level: Codebook, rows: Samples, raw: Samples | None = None) -> tuple[Array, float]:
    """Return each cell's weighted sum of (z, 1), and the inertia."""
    Z = level.space.embed(rows.X)
    winners, distances = level.nearest(Z)
    means, masses = cell_means(Z.astype(float), rows.weights, winners, len(level))
    return means * masses[:, None], float(rows.weights @ distances)


def _means(level: Codebook, sums: Array) -> Array:
    return np.divide(sums[:, :-1], sums[:, -1:], level.points.astype(float), where=sums[:, -1:] > 0)


def settle(level: Codebook, passes: Passes, is_counted: bool) -> Codebook:
    """Move each centre to the mean of its rows, by Lloyd's steps.

    Clusters that were counted may be long, and settling would cut them up. So their centres move
    only as far as the means of all rows lie from those of the sample.
    """
    offsets = is_counted * (level.points - _means(level, _cell_sums(level, passes.sample)[0]))
    before = np.inf
    for number in range(1 if is_counted else _MAX_PASSES):
        report(f"pass {number + 1} over all rows", done=number / _MAX_PASSES)
        sums, inertia = passes.sum(partial(_cell_sums, level))
        level = replace(level, points=(_means(level, sums) + offsets).astype(level.points.dtype))
        if before - inertia <= _TOLERANCE * inertia:
            break
        before = inertia
    return level


def tally(
    task: Task,
    tabulator: Tabulator,
    census: Census,
    described: Array,
    rows: Samples,
    raw: Samples,
) -> tuple[Array, Array, Census]:
    """Return each cell's weight and error, and a census like the one given of these rows alone."""
    level = tabulator.levels[-1]
    y = task.standardise(rows.y, level.outputs)
    winners, errors = task.outcomes(level, Embedded(level.space.embed(rows.X), y, rows.weights))
    level = level.tallied(winners, rows.weights, errors)
    return (
        level.masses,
        level.errors,
        tabulator.counted(census, raw, winners, 0, described[winners]),
    )
