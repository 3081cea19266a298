"""Classes, under the log loss. Each prototype has one, and targets are their codes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skgreedy._core.losses import LogLoss
from skgreedy._core.samples import sample_by_group
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array
from skgreedy.annealing._model import kernels
from skgreedy.annealing._model.codebook import SMOOTHING, Codebook, Embedded, Scores, cell_means
from skgreedy.annealing._model.space import Space, by_width, typical
from skgreedy.annealing._tasks.base import Criterion, SupervisedTask

_NEGLIGIBLE_WEIGHT = 1e-3  # Mistakes on rows of less than this, of the mean, earn no prototype.
_UNIT_TOLERANCE = (3, 30)  # Narrow and wide. Many columns are more often of one kind, as pixels.
_MARGIN_SHARE = 0.35  # Of the median margin: at this temperature most rows feel a rival class.
_MILD_LOG_ODDS = 2.5  # Class weights beyond this start hotter, or distances would outweigh them.
_DROPOUT = 0.2  # Keeps a prototype from relying on its neighbours.
_NOISY_ERROR = 0.07  # Below this error rate there is less noise to resist, and less dropout.
_POOR_ERROR = 0.2  # From this error rate on, the distances are too poor to leave as they are.
_ODDS_PER_ERROR, _MIN_ODDS = 20, 0.02  # Rows that are surely right teach little, so come seldom.
_CALIBRATION_REACH = 4.0  # One calibration changes the scores by this factor at most.
_BATCH_HEATING = 2.5  # Narrow, noisy rows are best tuned from a hotter start.
_LINEAR_REACH = (1e-4, 1e4)  # Keeps a linear model's prototypes within what float32 can tell apart.
_SMOOTHED_RATE = 0.025  # Smoothing adds at most this share to the rate of the rarest class.
# The classes' rates are measured on so many rows, and matched to this share in so many steps.
_RATE_ROWS, _RATE_TOLERANCE, _MAX_RATE_STEPS = 8192, 0.02, 50


def _posteriors(level: Codebook, rows: Embedded) -> Array:
    parts, n_classes = map(rows.take, level.blocks(len(rows.Z))), level.labels.max() + 1
    return np.concatenate([level.posterior(level.score(p.Z, p.beam), n_classes) for p in parts])


def miss_probabilities(level: Codebook, rows: Embedded, factors: Sequence[float] = (1,)) -> Array:
    """Return 1 - the posterior of each row's class, with the scores times each factor."""
    misses = np.empty((len(factors), len(rows.Z)))
    for block in level.blocks(len(rows.Z)):
        part = rows.take(block)
        scores = level.score(part.Z, part.beam)
        own = scores.per_candidate(level.labels) == part.targets
        for line, factor in zip(misses, factors, strict=True):
            values = np.maximum(scores.values * float(factor), kernels.ABSENT)
            line[block] = kernels.contrast(values, own, part.weights.astype(values.dtype))
    return misses


def _margin_temperature(level: Codebook, rows: Embedded) -> tuple[float, float]:
    """Return a temperature that suits the margins between classes, and the error rate."""
    scores = level.score(rows.Z, rows.beam)
    own = scores.per_candidate(level.labels) == rows.targets
    right = np.where(own, scores.values, kernels.ABSENT).max(axis=0)
    wrong = np.where(own, kernels.ABSENT, scores.values).max(axis=0)
    margins = np.abs(right - wrong)[np.minimum(right, wrong) > kernels.ABSENT / 2]
    margins = margins.astype(float) * level.temperature
    # Smaller margins are ties, as between classes that share a point.
    temperature = _MARGIN_SHARE * typical(margins, 1e-9)
    return temperature, float(np.average(wrong > right, weights=rows.weights))


class Classification(SupervisedTask):
    # Prototypes suffer only from values so far out that the others lose their precision.
    outlier_reach = 1000
    calibrates = True
    loss = LogLoss()
    winners = staticmethod(Codebook.deciders)

    def errors(self, level: Codebook, rows: Embedded) -> tuple[Array, Array]:
        winners = level.winners(rows.Z, rows.beam)
        return winners, level.labels[winners] != rows.targets

    def outcomes(self, level: Codebook, rows: Embedded) -> tuple[Array, Array]:
        winners = level.deciders(rows.Z, rows.beam)
        return winners, level.labels[winners] != rows.targets

    def as_vectors(self, y: Array) -> Array:
        return (y[:, None] == np.unique(y)).astype(np.float32)

    def unit_tolerance(self, width: int) -> float:
        return by_width(width, *_UNIT_TOLERANCE)

    def labels(self, y: Array) -> Array:
        return y

    def criterion(self, rows: Embedded, rng: np.random.Generator) -> Criterion:
        """Split the cells whose rows are misclassified."""

        def measure(level: Codebook, cells: Array, weights: Array) -> tuple[float, Array]:
            needs = np.bincount(cells, weights * self.errors(level, rows)[1], len(level))
            return float(needs.sum()), needs * (needs > _NEGLIGIBLE_WEIGHT / len(cells))

        return Criterion(measure)

    def start_tuning(
        self, level: Codebook, sample: Embedded, distance: float
    ) -> tuple[Codebook, dict[str, Any]]:
        temperature, error = _margin_temperature(level, sample)
        # Class weights may shift the odds by more than tuning could make up for.
        size, weights = level.labels.max() + 1, sample.weights / sample.weights.mean()
        totals = np.bincount(sample.targets, weights, size)
        counts = np.bincount(sample.targets, minlength=size)
        odds = np.where(counts > 0, totals / np.maximum(counts, 1), 1)
        bias = np.log(odds).astype(level.bias.dtype)[level.labels]
        temperature *= max(1.0, float(np.ptp(bias)) / _MILD_LOG_ODDS)
        return replace(level, temperature=temperature, bias=bias, tuned_classes=True), {
            "dropout": _DROPOUT * min(1, error / _NOISY_ERROR),
            "sharing": level.space.euclidean * by_width(level.width, 0, 1),
        }

    def for_batch(self, level: Codebook, optimizer: Any) -> Codebook:
        noise = optimizer.dropout / _DROPOUT
        return level.heated(1 + noise * by_width(level.width, _BATCH_HEATING - 1, 0))

    def weighting(self, level: Codebook, held_out: Embedded) -> float:
        """Many columns' weights overfit, so they learn slowly where distances already serve."""
        error = np.average(self.errors(level, held_out)[1], weights=held_out.weights)
        return by_width(level.width, 1, min(1, float(error) / _POOR_ERROR) ** 2)

    def sampling_odds(self, errors: Array) -> Array:
        return np.clip(_ODDS_PER_ERROR * errors, _MIN_ODDS, 1)

    def gradient(
        self, level: Codebook, scores: Scores, rows: Embedded, by_rows: bool = False
    ) -> tuple[Array, dict[str, Array]]:
        own = scores.per_candidate(level.labels) == rows.targets
        return kernels.contrast(scores.values, own, rows.weights), {}

    def exact_gradient(
        self, level: Codebook, scores: Scores, rows: Embedded
    ) -> tuple[Array, dict[str, Array]]:
        hits = 1 - self.gradient(level, scores, rows)[0].astype(float)
        smoothed = hits + level.smoothing / (level.labels.max() + 1)
        scores.values[:] *= (hits / smoothed).astype(scores.values.dtype)
        return -np.log(smoothed * (1 - level.smoothing)), {}

    def validate(self, level: Codebook, held_out: Embedded) -> tuple[float, float]:
        """Try a grid of factors, and end on the vertex of a parabola."""
        logs, spacing = np.linspace(-1, 1, 5), 0.5
        misses = miss_probabilities(level, held_out, (_CALIBRATION_REACH**logs).tolist())
        losses = -np.log(1 + SMOOTHING - misses) @ held_out.weights / held_out.weights.sum()
        # A light prior keeps the factor near 1 when the rows say little, as when none is wrong.
        losses += 0.5 * logs**2 / len(held_out.Z)
        best, shift = int(losses.argmin()), 0.0
        if 0 < best < len(logs) - 1:
            below, at, above = losses[best - 1 : best + 2]
            shift = (below - above) / (2 * (below - 2 * at + above) + 1e-300)
        return float(_CALIBRATION_REACH ** (logs[best] + spacing * shift)), float(losses[best])

    def raw_outputs(self, level: Codebook, rows: Embedded) -> Array:
        return np.log(_posteriors(level, rows)[:, np.unique(level.labels)])

    def linear_view(self, level: Codebook, rows: Embedded) -> LinearView:
        n_classes = max(level.labels.max(), rows.targets.max(), 1) + 1
        shares = level.posterior(level.score(rows.Z, rows.beam), n_classes)
        return LinearView(rows.Z, np.log(shares), rows.targets)

    def tilted(self, level: Codebook, coef: Array) -> Codebook:
        return level.with_terms(None, coef)

    def linear_level(self, space: Space, coef: Array, rows: Embedded) -> Codebook:
        """One prototype a class. The temperature brings them as near to its mean as it can."""
        labels, codes = np.unique(rows.targets, return_inverse=True)
        means, masses = cell_means(rows.Z, rows.weights, codes, len(labels))
        means, slopes = (
            means[:, :-1].astype(float),
            (coef - coef.mean(axis=1, keepdims=True)).T[:, :-1],
        )
        reach = np.vdot(means, slopes) / (np.vdot(slopes, slopes) + 1e-300)
        reach = float(np.clip(reach, *_LINEAR_REACH))
        points = (means.mean(axis=0) + reach * slopes).astype(space.precision)
        bias = coef[-1] + space.from_centre(points.astype(float)) / (2 * reach)
        level = Codebook.of(space, points, masses, 2 * reach, labels)
        return replace(level, bias=(bias - bias.mean()).astype(points.dtype), tuned_classes=True)

    def finished(
        self, level: Codebook, rows: Embedded, gains: Array, rng: np.random.Generator
    ) -> Codebook:
        """Shift each class's bias until its mean probability is its share of the rows."""
        chosen, weights = sample_by_group(rows.targets, rows.weights, _RATE_ROWS, rng)
        wanted = np.bincount(rows.targets[chosen], weights, level.labels.max() + 1) / weights.sum()
        rarest = float(wanted[wanted > 0].min())
        level = replace(level, smoothing=min(SMOOTHING, _SMOOTHED_RATE * rarest * len(wanted)))
        shares = _posteriors(replace(level, smoothing=0.0), rows.take(chosen)) + 1e-30
        odds = np.ones(len(wanted))
        for _ in range(_MAX_RATE_STEPS):
            rates = (weights / (shares @ odds)) @ shares * odds / weights.sum()
            factors = np.where(wanted > 0, wanted / rates, 1).clip(0.25, 4)
            if np.abs(factors - 1).max() < _RATE_TOLERANCE:
                break
            odds *= factors
        return replace(level, bias=level.bias + np.log(odds).astype(level.bias.dtype)[level.labels])

    def untuned(self, level: Codebook, sample: Embedded) -> Codebook:
        level = replace(level, temperature=_margin_temperature(level, sample)[0] / 2)
        return level.sharpened(self.validate(level, sample)[0])

    def loss_of_one_row(self, mean_loss: float) -> float:
        return 1.0
