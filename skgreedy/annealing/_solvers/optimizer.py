"""One step of fine-tuning, in `fit` or in a stream: Adam on the loss that the task supplies."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing._model import kernels
from skgreedy.annealing._model.codebook import Codebook, Embedded, Scores
from skgreedy.annealing._model.space import WIDE, by_width, typical
from skgreedy.annealing._tasks.base import SupervisedTask

_PER_PROTOTYPE = ("points", "bias", "models")
# Adam's steps are about this long: in radii, in log odds, and in standard residuals.
_POINT_RATE, _BIAS_RATE, _MODEL_RATE = (0.15, 0.08), 0.02, 0.08
_WEIGHT_RATE, _MIXING_RATE = 0.015, 0.01  # The metric bears on every row, so it moves slowly.
# Narrow and wide. Adam alone would move rarely seen columns and prototypes as far as busy ones.
_DAMPING = (0.1, 1.0)
_WARM_UP_STEPS = 10  # The rate rises over these, while Adam's moments are still unsure.
_SQUARE_DECAY = 0.01  # Adam's 1 - beta2: short runs need a short memory.


def with_metric(level: Codebook) -> Codebook:
    """Give a level a metric to learn, unless it has one."""
    width, dtype = level.width, level.points.dtype
    if level.log_weights is not None:
        return level
    # The mixing matrix learns ever more slowly as X widens, and from WIDE on not at all.
    mixing = np.eye(width, dtype=dtype) if level.space.euclidean and width < WIDE else None
    return replace(level, log_weights=np.zeros(width, dtype), mixing=mixing)


def typical_distance(level: Codebook, rows: Embedded) -> float:
    """Return the divergence from a typical row to its prototype."""
    return typical(level.nearest(rows.Z, rows.beam)[1], 1e-12)


def start_tuning(
    task: SupervisedTask, level: Codebook, sample: Embedded, learn_metric: bool
) -> tuple[Codebook, Optimizer]:
    """Return the level as tuning should find it, and an optimizer that suits it."""
    level = with_metric(level) if learn_metric else level
    distance = typical_distance(level, sample)
    level, settings = task.start_tuning(level, sample, distance)
    return level, replace(Optimizer(float(np.sqrt(distance / level.width))), **settings)


def _metric_slopes(level: Codebook, sums: Array, pulls: Array) -> dict[str, Array]:
    """Return the gradient for the metric. The rows' own terms cancel, as each row sums to 0."""
    stretch, points = level.stretch(), level.points
    if stretch is None:
        return {}
    if level.mixing is None:
        if level.space.euclidean:
            by_weight = sum(np.einsum("kj,kj->j", points, part) for part in (sums[:, :-1], pulls))
        else:
            slopes, constants = level.space.affine_terms(points)
            by_weight = (slopes * sums[:, :-1] + constants * sums[:, -1:]).sum(axis=0)
        return {"log_weights": by_weight * stretch**2 / level.temperature}
    assert level.log_weights is not None
    by_metric = points.T @ (sums[:, :-1] + pulls)
    by_stretch = (by_metric + by_metric.T) @ stretch / level.temperature
    by_mixing = np.exp(level.log_weights / 2)[:, None] * by_stretch
    return {"mixing": by_mixing, "log_weights": (by_stretch * stretch).sum(axis=1) / 2}


@record
@dataclass
class Optimizer:
    """Adam's memory, and the size of its steps."""

    # A typical distance, along one column, from a row to its prototype.
    radius: float
    # The share of prototypes hidden at each step, so that none relies on its neighbours.
    dropout: float = 0.0
    # For regression: the size of the residuals that local models have to explain.
    residual: float = 1.0
    # With many columns, a prototype has too few rows to learn from alone. So its class also moves
    # as one, at `sharing` times the rate, and it is drawn to its class's mean by `shrinkage`.
    sharing: float = 0.0
    shrinkage: float = 0.0
    # A factor on the steps of the columns' weights.
    weighting: float = 1.0
    # A factor on the steps of the points, the mixing matrix and the local models.
    gain: float = 1.0
    n_steps: int = 0
    moments: dict[str, Array] = field(default_factory=dict)

    def copy(self) -> Optimizer:
        """Return one to step in its place, since steps write to the moments."""
        return replace(self, moments={name: np.array(m) for name, m in self.moments.items()})

    def take(self, chosen: Array) -> None:
        """Follow a change in the prototypes: new prototype i continues old prototype chosen[i]."""
        for name in self.moments.keys() & _PER_PROTOTYPE:
            self.moments[name] = self.moments[name].take(chosen, axis=1)

    def step(
        self,
        task: SupervisedTask,
        level: Codebook,
        rows: Embedded,
        rate: float,
        rng: np.random.Generator,
        scores: Scores | None = None,
    ) -> tuple[Codebook, Array]:
        """Return the level after one step on `rows`, and each row's error before it."""
        if scores is None:
            scores = level.score(rows.Z, rows.beam, self.lines(level, rows, rng))
        weights = (rows.weights / rows.weights.mean()).astype(rows.Z.dtype)
        errors, slopes = task.gradient(level, scores, rows._replace(weights=weights))
        slopes["lines"] = scores.sum_rows(rows.Z, len(level))
        return self.move(task, level, slopes, rate), errors

    def lines(self, level: Codebook, rows: Embedded, rng: np.random.Generator) -> Array:
        """Return the level's lines, with some prototypes dropped out."""
        lines = level.new_lines(rows.Z.dtype)
        lines[rng.random(len(lines)) < self.dropout, -1] = kernels.ABSENT
        return lines

    def adam(self, name: str, slope: Array, rate: float, damping: float) -> Array:
        """Return the step for one parameter. This may overwrite `slope`."""
        step = np.ascontiguousarray(slope)
        if name not in self.moments or self.moments[name].shape[1:] != step.shape:
            self.moments[name] = np.zeros((2, *step.shape), step.dtype)
        mean, square = (moment.ravel() for moment in self.moments[name])
        some = square[:: 1 + 14 * (len(square) // 16384)]
        floor = damping * float(np.sqrt(some.sum() / len(some))) + 1e-9
        decay = max(_SQUARE_DECAY, 1 / self.n_steps)
        kernels.adam_step(step.ravel(), mean, square, rate, decay, floor)
        return step

    def _class_steps(self, level: Codebook, pulls: Array, rate: float, shrink: float) -> Array:
        """Return a step for each class as a whole, plus `shrink` times its mean prototype."""
        counts = np.bincount(level.labels)
        by_class = Scores(np.ones((1, len(level)), pulls.dtype), level.labels[None])
        steps = self.adam("classes", by_class.sum_rows(pulls, len(counts)), rate, 1.0)
        sums = by_class.sum_rows(level.points, len(counts))
        return steps + sums * (shrink / np.maximum(counts, 1)).astype(sums.dtype)[:, None]

    def move(
        self, task: SupervisedTask, level: Codebook, slopes: dict[str, Array], rate: float
    ) -> Codebook:
        """Take a step, given the slopes in the level's "lines" and in the task's own fields."""
        sums = slopes.pop("lines")
        pulls = level.points * -sums[:, -1:]
        pulls += sums[:, :-1]
        slopes |= _metric_slopes(level, sums, pulls) | {"bias": sums[:, -1]}
        pulls = pulls if level.mixing is None else pulls @ level.metric
        self.n_steps += 1
        rate, width = float(rate * min(1, self.n_steps / _WARM_UP_STEPS)), level.width
        damping = by_width(width, *_DAMPING)
        pulls = pulls.astype(level.points.dtype, copy=False)
        moved: dict[str, Any] = {
            "points": self._move_points(level, pulls, rate * self.gain, damping)
        }
        lengths = {
            "bias": _BIAS_RATE,
            "log_weights": _WEIGHT_RATE * self.weighting,
            "mixing": by_width(width, _MIXING_RATE, 0) * self.gain / np.sqrt(width),
            "models": _MODEL_RATE * self.residual * self.gain,
        }
        for name, slope in slopes.items():
            value = getattr(level, name)
            step = self.adam(name, slope.astype(value.dtype), rate * lengths[name], damping)
            moved[name] = value + step
        # A metric that grew as a whole would lower the temperature, and so overfit.
        if "log_weights" in moved and task.calibrates:
            moved["log_weights"] -= moved["log_weights"].sum() / width
        if "mixing" in moved:
            moved["mixing"] *= float(np.sqrt(width) / np.linalg.norm(moved["mixing"]))
        return replace(level, **moved)

    def _move_points(self, level: Codebook, pulls: Array, rate: float, damping: float) -> Array:
        points, space = level.points, level.space
        length, shrink = rate * (by_width(level.width, *_POINT_RATE) * self.radius), 0.0
        if self.sharing:
            shrink = rate * self.shrinkage
            together = self._class_steps(level, pulls, length * self.sharing, shrink)
        steps = self.adam("points", pulls, length / max(1, self.sharing / 2), damping)
        if self.sharing:
            kernels.move_with_class(points, level.labels, together, 1 - shrink, steps)
        elif space.euclidean:
            steps += points
        else:
            steps = space.moved(points, steps / np.sqrt(space.stiffness(points)))
        return steps
