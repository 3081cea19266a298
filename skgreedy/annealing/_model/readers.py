"""The answers that can be read from a level, given rows as (z, 1) and their beam."""

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.divergences import resolve
from skgreedy.annealing._model.kernels import ABSENT, associate
from skgreedy.annealing._model.space import FAR, true_squares


def posterior(n_classes: int, level: Codebook, Z: Array, beam: Array | None) -> Array:
    return level.posterior(level.score(Z, beam), n_classes)


def likeliest_class(n_classes: int, level: Codebook, Z: Array, beam: Array | None) -> Array:
    return posterior(n_classes, level, Z, beam).argmax(axis=1)


def familiarity(level: Codebook, Z: Array, beam: Array | None) -> Array:
    """The logarithm of the sum of exp(bias - d / temperature): a density, but for a constant."""
    _, top, totals = associate(level.score(Z, beam).values, np.ones(len(Z), Z.dtype))
    own = level.space.from_centre(Z[:, :-1], level.metric) / level.temperature
    return top.astype(float) + np.log(totals) - own


def outputs(level: Codebook, Z: Array, beam: Array | None) -> Array:
    assert level.outputs is not None
    return level.outputs[0] + level.outputs[1] * level.blend(Z)


def gradients(level: Codebook, Z: Array, beam: Array | None) -> Array:
    assert level.outputs is not None
    return level.outputs[1][:, None] * level.blend_gradient(Z)


def labels(level: Codebook, Z: Array, beam: Array | None) -> Array:
    return level.labels[level.winners(Z, beam)]


def nearest(level: Codebook, Z: Array, beam: Array | None) -> Array:
    winners, distances = level.nearest(Z, beam)
    if level.space.euclidean and max(Z.max(), -Z.min()) > FAR:
        distances = true_squares(Z[:, :-1], level.points[winners])
    return np.column_stack([winners, distances])


def memberships(level: Codebook, Z: Array, beam: Array | None) -> Array:
    return level.posterior(level.score(Z, beam), len(level), smoothing=0)


def distances(level: Codebook, Z: Array, beam: Array | None) -> Array:
    space, points = level.space, level.points[np.argsort(level.labels)].astype(Z.dtype)
    values = (space.from_centre(Z[:, :-1])[:, None] - Z @ space.affine(points).T).clip(0)
    # The product loses the small distances to rounding, so those to the nearest are redone.
    best = values.argmin(axis=1)
    values[np.arange(len(Z)), best] = space.to_own(Z, points, best)
    if not space.euclidean:
        return values * space.size
    if max(Z.max(), -Z.min(), np.abs(points).max()) > FAR:
        values = np.column_stack([true_squares(Z[:, :-1], point) for point in points])
    return np.sqrt(values) * values.dtype.type(np.sqrt(space.size))


def log_density(level: Codebook, Z: Array, beam: Array | None) -> Array:
    """The saddle-point density of the divergence's exponential family, exact for the Gaussian."""
    space, scores = level.space, level.score(Z, beam)
    log_masses = np.log(level.masses / level.masses.sum() + 1e-300)
    values = np.maximum(scores.values + scores.per_candidate(log_masses), ABSENT).astype(Z.dtype)
    best, _, totals = associate(values, np.ones(len(Z), Z.dtype))
    winners = scores.prototypes[best, np.arange(len(Z))] if scores.prototypes.size else best
    top = log_masses[winners] - space.to_own(Z, level.points, winners) / level.temperature
    curvatures = resolve(space.divergence).curvature(space.restore(Z[:, :-1]))
    volume = np.log(curvatures / (2 * np.pi * level.temperature * space.size)).sum(axis=1) / 2
    return top + np.log(totals) + volume
