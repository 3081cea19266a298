"""One step of fine-tuning: Adam on the class posterior (soft LVQ), or on blended local models."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.annealing import _kernels as kernels
from skgreedy.annealing._codebook import Codebook, Rows, Scores
from skgreedy.annealing._scales import WIDE

_PER_PROTOTYPE = ("points", "bias", "models")


def with_metric(codebook: Codebook, wanted: bool) -> Codebook:
    """Give a codebook a metric to learn, unless it has too many columns for that to be safe."""
    width, dtype = codebook.points.shape[1], codebook.points.dtype
    if not wanted or width > WIDE or codebook.log_weights is not None:
        return codebook
    mixing = np.eye(width, dtype=dtype) if codebook.space.euclidean else None
    return replace(codebook, log_weights=np.zeros(width, dtype), mixing=mixing)


def _metric_slopes(codebook: Codebook, sums: Array, pulls: Array) -> dict[str, Array]:
    """Return the gradient for the metric. The rows' own terms cancel, as each row sums to 0."""
    stretch, points = codebook.stretch(), codebook.points
    if stretch is None:
        return {}
    if codebook.mixing is None:
        slopes, constants = codebook.space.affine_terms(points)
        by_weight = (slopes * sums[:, :-1] + constants * sums[:, -1:]).sum(axis=0)
        return {"log_weights": by_weight * stretch**2 / codebook.temperature}
    assert codebook.log_weights is not None
    by_metric = points.T @ (sums[:, :-1] + pulls)
    by_stretch = (by_metric + by_metric.T) @ stretch / codebook.temperature
    by_mixing = np.exp(codebook.log_weights / 2)[:, None] * by_stretch
    return {"mixing": by_mixing, "log_weights": (by_stretch * stretch).sum(axis=1) / 2}


@record
@dataclass
class Tuner:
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
    n_steps: int = 0
    moments: dict[str, Array] = field(default_factory=dict)

    def take(self, chosen: Array) -> None:
        """Follow a change in the prototypes: new prototype i continues old prototype chosen[i]."""
        for name in self.moments.keys() & _PER_PROTOTYPE:
            self.moments[name] = self.moments[name].take(chosen, axis=1)

    def step(
        self,
        codebook: Codebook,
        rows: Rows,
        pace: float,
        rng: np.random.Generator,
        scores: Scores | None = None,
    ) -> tuple[Codebook, Array]:
        """Return the codebook after one step on `rows`, and each row's error before it."""
        if scores is None:
            lines = codebook.new_lines(rows.Z.dtype)
            lines[rng.random(len(lines)) < self.dropout, -1] = kernels.ABSENT
            scores = codebook.score(rows.Z, rows.beam, lines)
        weights = (rows.weights / rows.weights.mean()).astype(rows.Z.dtype)
        slopes: dict[str, Array] = {}
        if codebook.models is None:
            own = scores.per_candidate(codebook.labels) == rows.targets
            errors = kernels.contrast(scores.values, own, weights)
        else:
            errors, slopes["models"] = self._regress(codebook, scores, rows, weights)
        sums = scores.sum_rows(rows.Z, len(codebook))
        pulls = codebook.points * -sums[:, -1:]
        pulls += sums[:, :-1]
        slopes |= _metric_slopes(codebook, sums, pulls)
        slopes["bias"] = sums[:, -1]
        slopes["points"] = pulls if codebook.mixing is None else pulls @ codebook.metric
        return self._move(codebook, slopes, pace), errors

    @staticmethod
    def _regress(
        codebook: Codebook, scores: Scores, rows: Rows, weights: Array
    ) -> tuple[Array, Array]:
        """Turn scores into the slope of minus the squared error; return errors, models' slope."""
        shares, values = scores.associate(), codebook.local_values(rows.Z)
        blended = np.einsum("kb,kmb->mb", shares, values)
        residuals = rows.targets.T.astype(shares.dtype) - blended
        pulls = residuals * weights
        by_models = (shares[:, None] * pulls).reshape(-1, len(rows.Z)) @ rows.Z
        values -= blended
        shares *= np.einsum("kmb,mb->kb", values, pulls)
        return (residuals**2).sum(axis=0), by_models.reshape(len(codebook), len(pulls), -1)

    def _adam(self, name: str, slope: Array, rate: float, damping: float) -> Array:
        """Return the step for one parameter. This may overwrite `slope`."""
        step = np.ascontiguousarray(slope)
        if name not in self.moments or self.moments[name].shape[1:] != step.shape:
            self.moments[name] = np.zeros((2, *step.shape), step.dtype)
        mean, square = (moment.ravel() for moment in self.moments[name])
        # Adam alone would move rarely seen columns and prototypes as far as busy ones.
        some = square[:: 1 + 14 * (len(square) // 16384)]
        floor = damping * float(np.sqrt(some.sum() / len(some))) + 1e-9
        kernels.adam_step(step.ravel(), mean, square, rate, max(0.01, 1 / self.n_steps), floor)
        return step

    def _class_steps(self, codebook: Codebook, pulls: Array, rate: float, shrink: float) -> Array:
        """Return a step for each class as a whole, plus `shrink` times its mean prototype."""
        counts = np.bincount(codebook.labels)
        by_class = Scores(np.ones((1, len(codebook)), pulls.dtype), codebook.labels[None])
        steps = self._adam("classes", by_class.sum_rows(pulls, len(counts)), rate, 1.0)
        sums = by_class.sum_rows(codebook.points, len(counts))
        return steps + sums * (shrink / np.maximum(counts, 1)).astype(sums.dtype)[:, None]

    def _move(self, codebook: Codebook, slopes: dict[str, Array], pace: float) -> Codebook:
        self.n_steps += 1
        pace = float(pace * min(1, self.n_steps / 10))
        points, pulls = (
            codebook.points,
            slopes.pop("points").astype(codebook.points.dtype, copy=False),
        )
        width = points.shape[1]
        rate, damping = (0.08 * self.radius, 1.0) if width > WIDE else (0.15 * self.radius, 0.1)
        together = None
        if self.sharing:
            together = self._class_steps(
                codebook, pulls, pace * rate * self.sharing, pace * self.shrinkage
            )
        steps = self._adam("points", pulls, pace * rate / max(1, self.sharing / 2), damping)
        if together is not None:
            kernels.move_with_class(
                points, codebook.labels, together, 1 - pace * self.shrinkage, steps
            )
        elif codebook.space.euclidean:
            steps += points
        else:
            steps = codebook.space.moved(points, steps / np.sqrt(codebook.space.stiffness(points)))
        moved: dict[str, Any] = {"points": steps}
        rates = {
            "bias": 0.02,
            "log_weights": 0.015,
            "mixing": 0.01 / np.sqrt(width),
            "models": 0.08 * self.residual,
        }
        for name, slope in slopes.items():
            value = getattr(codebook, name)
            moved[name] = value + self._adam(
                name, slope.astype(value.dtype), pace * rates[name], damping
            )
        # A metric that grew as a whole would lower the temperature, and so overfit.
        if "log_weights" in moved and codebook.models is None:
            moved["log_weights"] -= moved["log_weights"].sum() / width
        if "mixing" in moved:
            moved["mixing"] *= float(np.sqrt(width) / np.linalg.norm(moved["mixing"]))
        return replace(codebook, **moved)
