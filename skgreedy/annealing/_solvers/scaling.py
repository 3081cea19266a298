"""Choose how much each column counts, before annealing."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from skgreedy._core.moments import Moments
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples, sample_by_group
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Scores
from skgreedy.annealing._model.space import WIDE, Space, by_width, fit_space, typical
from skgreedy.annealing._model.warp import Warp
from skgreedy.annealing._solvers.settings import AnnealingSettings

_SAMPLE_ROWS = 3000  # Those on which scalings compete; half as many if they are wide.
_CENTRING_ROWS = 1000  # Enough for a centre and a typical distance.
_BINS = 8  # Coarse enough that each bin's mean target is reliable.
_MIN_RELEVANCE = 0.003  # No column is silenced: it may matter together with others.
# Powers of a column's relevance that the candidate scalings multiply it by. The first is usually
# best, the second suits many idle columns, the third goes with scaling by the range, and the last
# finds a few columns among thousands.
_MILD_POWER, _STRONG_POWER, _RANGE_POWER, _SPARSE_POWER = 0.25, 0.5, 0.125, 1.5
_ROWS_A_QUERY = 3  # The other rows are the neighbours.
_NEIGHBOURS = 5  # Their vote judges a scaling as a prototype model would, but at once.
_SIZING_ROWS = 32  # Enough to bring the rows into the range of float32.
_MIN_QUERIES = 10  # With fewer, the votes are noise.
# The ends of a warp's pieces. The outer ones are short, so that a long tail can be drawn in.
_QUANTILES = np.r_[0, 0.002, 0.007, 0.025, np.arange(1, 8) / 8, 0.975, 0.993, 0.998, 1]
_WARP_POWER = 0.8  # A warp starts this share of the way to normal scores, on a log scale.
_CENTRAL_CONTRAST = 4  # Between the quartiles, a far longer piece is a gap between clusters.
_THINNEST_PIECE = 1e-6  # Of the range. Float32 could not tell the ends of a thinner one apart.


def _sampled_space(
    samples: Samples, settings: AnnealingSettings, columns: Array | None, rng: Generator, size: int
) -> tuple[Space, Array]:
    X, _, weights = samples
    size = int(by_width(X.shape[1] if columns is None else len(columns), size, size // 2))
    sample = rng.choice(len(X), min(len(X), size), False)
    some = sample[:_CENTRING_ROWS]
    return fit_space(settings.divergence, X[some], weights[some], columns), sample


def plain_space(
    samples: Samples,
    settings: AnnealingSettings,
    columns: Array | None,
    rng: Generator,
    precision: str,
) -> Space:
    """Return coordinates that keep the proportions of these columns, in `precision` or better."""
    space = _sampled_space(samples, settings, columns, rng, _SAMPLE_ROWS)[0]
    return replace(space, precision=max(space.precision, precision))


def linear_space(
    samples: Samples, settings: AnnealingSettings, rng: Generator
) -> tuple[Space, Array]:
    """Return the coordinates in which a linear model is penalised, and the rows in them.

    Columns are standardised, unless they are many and of one kind, whose sizes mean something.
    """
    space = _sampled_space(samples, settings, None, rng, _SAMPLE_ROWS)[0]
    Z = space.embed(samples.X, np.float64 if len(samples.X) > len(space.unit) else np.float32)
    z = Z[:, :-1]
    if settings.rescale and not _are_alike(np.ptp(z, axis=0), settings):
        deviations = Moments.of(z, samples.weights).std
        factors = np.where(deviations > 0, deviations * np.sqrt(len(deviations)), 1)
        return space.shrunk(factors), z / factors.astype(z.dtype)
    return space, z


def supervised_space(
    samples: Samples,
    settings: AnnealingSettings,
    columns: Array | None,
    rng: Generator,
    size: int = _SAMPLE_ROWS,
    warped: bool = True,
) -> Space:
    """Return coordinates for these columns, rescaled to predict y if the settings allow it."""
    space, sample = _sampled_space(samples, settings, columns, rng, size)
    if not settings.rescale:
        return space
    # Rare classes come in full, lest the columns that tell them apart seem idle.
    labels = settings.task.labels(samples.y)
    if len(sample) < len(labels):
        sample = rng.permutation(sample_by_group(labels, samples.weights, len(sample), rng)[0])
    warped = warped and settings.fine_tune and space.euclidean and len(space.unit) < WIDE
    return _rescale(space, samples, sample, settings, warped)


def _are_alike(ranges: Array, settings: AnnealingSettings) -> bool:
    """Units that differ more than the task tolerates are an accident, and must have no say."""
    tolerance = settings.task.unit_tolerance(len(ranges))
    return not ranges.any() or bool(np.median(ranges[ranges > 0]) > ranges.max() / tolerance)


def _quantile_warp(z: Array, power: float) -> Warp:
    """Return a warp that goes part of the way, by `power`, to making each column Gaussian."""
    ends = np.sort(z, axis=0)[np.round(_QUANTILES * (len(z) - 1)).astype(int)]
    lengths, normal = np.diff(ends, axis=0), np.diff(ndtri(_QUANTILES.clip(3e-4, 1 - 3e-4)))
    filled = lengths > _THINNEST_PIECE * lengths.sum(axis=0)
    slopes = filled * (normal[:, None] / np.where(filled, lengths, 1)) ** power
    # Long tails are drawn in, but short ones are not drawn out.
    central = (_QUANTILES[:-1] >= 0.25) & (_QUANTILES[1:] <= 0.75)
    steepest = slopes[central].max(axis=0)
    slopes[central] = filled[central] * np.maximum(slopes[central], steepest / _CENTRAL_CONTRAST)
    slopes = np.minimum(slopes, np.where(steepest > 0, steepest, np.inf))
    # A column keeps its range, and a piece that holds no rows keeps its length.
    slopes *= lengths.sum(axis=0) / ((slopes * lengths).sum(axis=0) + 1e-300)
    return Warp(ends[1:-1].astype(np.float32), np.where(filled, slopes, 1).astype(np.float32))


def _spreads(space: Space, X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's standard deviation and range, in the units of z."""
    width = len(space.unit) + 1
    low, high, moments = np.full(width, np.inf), np.full(width, -np.inf), Moments.of_nothing(width)
    for rows in row_blocks(len(X), 8 * width, min_rows=64):
        Z = space.embed(X[rows], np.float64)
        low, high = np.minimum(low, Z.min(axis=0)), np.maximum(high, Z.max(axis=0))
        moments += Moments.of(Z, weights[rows])
    return moments.std[:-1], (high - low)[:-1]


def _relevance(z: Array, ranked: Array, targets: Array) -> Array:
    """Return the variance of the targets that each column's quantiles explain, beyond chance."""
    # The lowest value has a bin of its own, since sparse columns are mostly that.
    bins = np.zeros(z.shape, np.int8)
    for edge in ranked[np.arange(_BINS) * len(z) // _BINS]:
        bins += z > edge
    centred = (targets - targets.mean(axis=0)).astype(np.float32)
    chance, explained = centred.var(axis=0).sum(), np.zeros(z.shape[1])
    for number in range(_BINS + 1):
        inside = (bins == number).astype(np.float32)
        counts = inside.sum(axis=0)
        explained += ((centred.T @ inside) ** 2).sum(axis=0) / np.maximum(counts, 1)
        explained -= chance * (counts > 0)
    explained = np.maximum(explained + chance, 0)
    if not chance:
        return 1 + explained
    return (explained + chance) / (explained.max() + chance) + _MIN_RELEVANCE


def neighbour_losses(z: Array, targets: Array, split: tuple[Any, Any]) -> Array:
    """Return, on each held-out row, the squared error of a vote of the nearest training rows."""
    size = np.median(np.abs(z[:_SIZING_ROWS]).max(axis=1)) or 1
    known, queries = (np.clip(z[rows] / size, -1e6, 1e6, dtype=np.float32) for rows in split)
    closeness = known @ (2 * queries.T)
    closeness -= np.einsum("ij,ij->i", known, known)[:, None]
    neighbours = Scores(closeness).best(_NEIGHBOURS)
    votes = 1 / np.arange(1, len(neighbours) + 1)
    guesses = np.tensordot(votes / votes.sum(), targets[split[0]][neighbours], 1)
    return ((guesses - targets[split[1]]) ** 2).sum(axis=1)


def _rescale(
    space: Space, samples: Samples, sample: Array, settings: AnnealingSettings, warped: bool
) -> Space:
    """Return `space` under the column scales with which neighbours predict the targets best.

    `sample` lists rows in random order. All candidates are blind to units but one, which leaves X
    as it is and runs only if the columns are alike.
    """
    (X, y, weights), plain = samples, space
    z = plain_z = space.embed(X[sample], np.float64)[:, :-1]
    targets = settings.task.as_vectors(y[sample])
    if warped:
        plain = replace(plain, warp=_quantile_warp(z, 0))
        space = replace(space, warp=_quantile_warp(z, by_width(z.shape[1], _WARP_POWER, 0)))
        z = space.embed(X[sample], np.float64)[:, :-1]
    n_queries = len(z) // _ROWS_A_QUERY
    ranked = np.sort(z[n_queries:], axis=0)
    deviations, ranges = _spreads(space, X, weights)
    varying = (ranges > 0) & (deviations > 0)
    if not varying.any():
        return space
    relevance = _relevance(z[n_queries:], ranked, targets[n_queries:])
    candidates = [
        deviations / relevance**_MILD_POWER,
        deviations / relevance**_STRONG_POWER,
        ranges / relevance**_RANGE_POWER,
        deviations / relevance**_SPARSE_POWER,
    ]
    candidates = [np.where(varying, units, units.max()) for units in candidates]
    # The first candidate stands unless another is better by so many standard errors.
    as_given, margins = np.ones_like(ranges), [0.0] + [1.0] * (len(candidates) - 1)
    if _are_alike(ranges, settings):
        candidates.append(as_given)
        margins.append(by_width(len(ranges), 1, -1))
    chosen = candidates[np.argmin(margins)]
    if n_queries >= _MIN_QUERIES:
        scaled = (plain_z if units is as_given else z / units for units in candidates)
        split = slice(n_queries, None), slice(n_queries)
        losses = np.array([neighbour_losses(rows, targets, split) for rows in scaled])
        changes = losses - losses[0]
        errors = changes.std(axis=1) / np.sqrt(n_queries) + 1e-12
        chosen = candidates[(changes.mean(axis=1) + errors * margins).argmin()]
    if chosen is as_given:
        return plain
    return space.shrunk(chosen * typical(np.linalg.norm(z / chosen, axis=1)))
