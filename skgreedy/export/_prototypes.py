"""The prototype models in ONNX.

A tree scores every prototype of a level in one product, and then hides those outside the beam.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import REPEAT_PENALTY, Codebook
from skgreedy.annealing._model.divergences import resolve
from skgreedy.annealing._model.kernels import ABSENT
from skgreedy.annealing._model.space import FAR, Space, expanded
from skgreedy.export._graph import Tensor, concatenate

# Softmax takes differences of scores. From lines as steep as this, rounding would show in them.
_STEEP = 256
_POTENTIALS: dict[str, Callable[[Tensor], Tensor]] = {
    "kl": lambda x: x * x.clip(np.finfo(float).tiny).apply("Log") - x,
    "itakura_saito": lambda x: x.apply("Log") * -1,
}


def _centred(space: Space, X: Tensor) -> Tensor:
    return (X.take(space.columns) - space.centre) / space.unit


def _embed(space: Space, X: Tensor, dtype: np.dtype) -> Tensor:
    """As `Space.embed`, but without the last 1."""
    z = _centred(space, X)
    if space.euclidean:
        z = z.clip(-FAR, FAR) * ((z.apply("Abs") / FAR).clip(1, 1e293).apply("Log") + 1)
    z = z.astype(np.promote_types(space.precision, dtype))
    if space.warp is None:
        return z
    pieces = z.reshape(1, len(space.columns)).clip(*space.warp._pieces[:2])
    return (pieces * space.warp.slopes).reduce("Sum", 1) + space.warp._offsets


def _times(z: Tensor, lines: Array, space: Space) -> Tensor:
    """Multiply (z, 1) by lines, which are stored as precisely as they were learned, or better."""
    precision = space.precision if np.abs(lines).max() < _STEEP else z.dtype
    return z @ lines[:, :-1].T.astype(precision) + lines[:, -1]


def _members(labels: Array, n_labels: int = 1) -> Array:
    """Return each label's prototypes, padded with the place after the last."""
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels, minlength=n_labels)
    members = np.full((len(counts), counts.max()), len(labels))
    members[np.arange(counts.max()) < counts[:, None]] = order
    return members


def _padded(values: Tensor, padding: float) -> Tensor:
    return concatenate([values, values.filled(padding, 1)])


def _beam(level: Codebook, scores: Tensor, width: int) -> Tensor:
    """Return which prototypes `Scores.best` would pick, as 1 and 0."""
    members = _members(level.labels * level.tuned_classes)
    depth = min(width, members.shape[1])
    # The j-th best of a class has paid j penalties by the time that it is picked.
    values, ranks = _padded(scores, ABSENT).take(members).top(depth)
    values = values - REPEAT_PENALTY * level.tuned_classes * np.arange(depth)
    firsts = np.arange(0, members.size, members.shape[1])[:, None]
    candidates = scores.graph.constant(members.ravel(), np.int64).take(ranks + firsts, 0)
    values, picks = values.reshape(len(members) * depth).top(width)
    picked = candidates.reshape(len(members) * depth).apply("GatherElements", picks, axis=1)
    marks = (values > ABSENT / 2).astype(scores.dtype)
    return scores.filled(0, len(level) + 1).apply("ScatterElements", picked, marks, axis=1)


def _last_scores(estimator: Any, X: Tensor, dtype: np.dtype) -> tuple[Codebook, Tensor, Tensor]:
    """Return the last level, the rows in its coordinates, and their scores."""
    levels, width = estimator._levels, estimator._beam_width()
    beam, embedded = None, dict[int, Tensor]()
    for level in levels:
        if level is levels[-1] or width < len(level):
            if id(space := level.space) not in embedded:
                embedded[id(space)] = _embed(space, X, dtype)
            scores = _times(z := embedded[id(space)], level.new_lines(np.dtype(float)), space)
            scores = scores.where(beam.take(level.parents) > 0, ABSENT) if beam else scores
            beam = None if level is levels[-1] else _beam(level, scores, width)
    return levels[-1], z, scores


def probabilities(estimator: Any, X: Tensor, dtype: np.dtype) -> Tensor:
    (level, _, scores), n_classes = _last_scores(estimator, X, dtype), len(estimator.classes_)
    shares = _padded(scores.apply("Softmax"), 0).take(_members(level.labels, n_classes))
    sums = shares.reduce("Max" if level.nearest_only else "Sum", 2)
    sums = sums / sums.reduce("Sum", 1, keepdims=True)
    return sums * (1 - level.smoothing) + level.smoothing / n_classes


def predictions(estimator: Any, X: Tensor, dtype: np.dtype) -> Tensor:
    level, z, scores = _last_scores(estimator, X, dtype)
    assert level.models is not None and level.outputs is not None
    n_outputs = level.models.shape[1]
    values = _times(z, level.models.reshape(-1, level.width + 1), level.space)
    shares = scores.apply("Softmax").reshape(1, len(level))
    blended = (shares @ values.reshape(len(level), n_outputs)).reshape(n_outputs)
    return blended.astype(float) * level.outputs[1] + level.outputs[0]


def clusters(estimator: Any, X: Tensor, dtype: np.dtype) -> Tensor:
    level, _, scores = _last_scores(estimator, X, dtype)
    return X.graph.constant(level.labels, np.int64).take(scores.argmax(), 0)


def has_distances(estimator: Any) -> bool:
    """A user's divergence is Python code. Scores need only its values at the prototypes."""
    return isinstance(estimator._levels[-1].space.divergence, str)


def distances(estimator: Any, X: Tensor, lost: Tensor | float) -> Tensor:
    """As a clusterer's `transform`. `lost` is the squared distance from the features' span."""
    level = estimator._levels[-1]
    space, points = level.space, level.points[np.argsort(level.labels)].astype(float)
    if not space.euclidean:
        measure, centres = resolve(space.divergence), space.restore(points)
        slopes, x = measure.gradient(centres), X.take(space.columns)
        own = _POTENTIALS[space.divergence](x).reduce("Sum", 1, keepdims=True)
        return (own - x @ slopes.T + (slopes * centres - measure.potential(centres)).sum(1)).clip(0)
    z, points = _centred(space, X), expanded(points)
    squares = z.reduce("SumSquare", 1, keepdims=True) - z @ (2 * points.T) + (points**2).sum(1)
    # The product loses the small distances to rounding, so that to the nearest is redone.
    nearest = (squares * -1).argmax()
    least = (z - z.graph.constant(points).take(nearest, 0)).reduce("SumSquare", 1, keepdims=True)
    squares = squares.apply("ScatterElements", nearest.reshape(1), least, axis=1)
    return (squares.clip(0) * space.size + lost).apply("Sqrt")
