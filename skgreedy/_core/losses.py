"""Losses on numeric targets, for both families."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from skgreedy._core.progress import name_loss
from skgreedy._core.typing import Array

# A curvature is raised so that no row asks for a longer Newton step than this.
_LONGEST_STEP = 3.0
# Smaller probabilities than exp of this would be subnormal in single precision, and slow.
_LEAST_LOG = -30.0
# Huber's loss is quadratic up to so many median errors, about two standard deviations.
_HUBER_WIDTH = 3.0


def _mean(values: Array, weights: Array) -> float:
    return float((weights @ values).mean() / weights.sum())


class Loss(ABC):
    """A loss works entry by entry, on targets and raw predictions of one shape."""

    # Whether one Newton step is exact.
    is_quadratic = False
    # Whether the raw prediction is in the units of y, so that y may be shifted and scaled.
    has_units = True
    # Whether to ignore the size of the largest errors.
    is_robust = False
    # Whether the best constant to add depends on the errors' spread, which training understates.
    shifts_with_spread = False
    # What `metric` returns.
    metric_name = "loss"

    @abstractmethod
    def __call__(self, y: Array, predicted: Array) -> Array: ...

    @abstractmethod
    def derivatives(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        """Return the gradient in the prediction, and a curvature that gives a safe Newton step."""

    def gradient(self, y: Array, predicted: Array) -> Array:
        return self.derivatives(y, predicted)[0]

    def inverse_link(self, predicted: Array) -> Array:
        """Return the target that a raw prediction stands for."""
        return predicted

    def tempered(self, y: Array) -> Array:
        """Return held-out targets as they should judge a model."""
        return y

    def adapted(self, y: Array, predicted: Array) -> Loss:
        """Return the loss with any width that it has set to suit these errors."""
        return self

    @property
    def centred(self) -> Loss:
        """A smooth loss of the same curvature, which is least where the target is met."""
        return self

    def total(self, y: Array, predicted: Array, weights: Array) -> float:
        """Return the weighted sum over rows and outputs, for shapes (n_samples, n_outputs)."""
        return float((weights @ self(y, predicted)).sum())

    def metric(self, y: Array, predicted: Array, weights: Array) -> float:
        """Return the error as users know it. With `has_units`, it is in the units of y."""
        return _mean(self(y, predicted), weights)

    def name_on_bar(self, units: Array | None = None) -> None:
        """Have the progress bar show `metric`, of outputs that were divided by `units`."""
        name_loss(f"validation {self.metric_name}", units if self.has_units else None)

    def shift(self, y: Array, predicted: Array, weights: Array) -> Array:
        """Return the constants that are best added to the predictions."""
        shift = np.zeros(y.shape[1])
        for _ in range(1 if self.is_quadratic else 12):
            gradient, curvature = self.derivatives(y, predicted + shift)
            shift -= (step := weights @ gradient / (weights @ curvature + 1e-300))
            if np.abs(step).max() < 1e-5:
                break
        return shift

    def constant(self, y: Array, weights: Array) -> Array:
        """Return the best constant raw prediction."""
        return self.shift(y, np.zeros(y.shape), weights)


class HalfSquaredError(Loss):
    is_quadratic = True
    metric_name = "RMSE"

    def __call__(self, y: Array, predicted: Array) -> Array:
        return (predicted - y) ** 2 / 2

    def gradient(self, y: Array, predicted: Array) -> Array:
        return predicted - y

    def derivatives(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        return (errors := predicted - y), np.ones_like(errors)

    def metric(self, y: Array, predicted: Array, weights: Array) -> float:
        return _mean((predicted - y) ** 2, weights) ** 0.5


def typical_size(errors: Array) -> Array:
    """Return each column's median absolute value, among those that are not 0."""
    ordered = np.sort(np.abs(errors), axis=0)
    n_zeros = (ordered <= 1e-12 * ordered[len(ordered) * 9 // 10]).sum(axis=0)
    middle = np.minimum((n_zeros + len(ordered)) // 2, len(ordered) - 1)
    return ordered[middle, np.arange(errors.shape[1])]


def _quantiles(values: Array, level: float, weights: Array) -> Array:
    return np.quantile(values, level, axis=0, weights=weights, method="inverted_cdf")


@dataclass(frozen=True)
class Huber(Loss):
    """Quadratic up to a `width`, and linear beyond."""

    width: Array | float = 1.0
    is_robust = True
    metric_name = "MAE"

    def __call__(self, y: Array, predicted: Array) -> Array:
        slopes = np.clip(predicted - y, -self.width, self.width)
        return slopes * (predicted - y - slopes / 2)

    def derivatives(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        curvature = self.width / np.maximum(np.abs(predicted - y), self.width)
        return curvature * (predicted - y), curvature

    def adapted(self, y: Array, predicted: Array) -> Loss:
        return replace(self, width=_HUBER_WIDTH * typical_size(predicted - y) + 1e-12)

    def constant(self, y: Array, weights: Array) -> Array:
        return _quantiles(y, 0.5, weights)

    def metric(self, y: Array, predicted: Array, weights: Array) -> float:
        return _mean(np.abs(predicted - y), weights)


@dataclass(frozen=True)
class Pinball(Huber):
    """The loss of a quantile, scaled so that a curvature near 1 suits errors of this `width`."""

    quantile: float = 0.5
    shifts_with_spread = True
    metric_name = "pinball loss"

    def _slopes(self, errors: Array) -> Array:
        scale = self.width / (_HUBER_WIDTH * 4 * self.quantile * (1 - self.quantile))
        return scale * np.abs(np.sign(errors)) * ((errors > 0) - self.quantile)

    def __call__(self, y: Array, predicted: Array) -> Array:
        return self._slopes(predicted - y) * (predicted - y)

    def derivatives(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        near = self.width / _HUBER_WIDTH
        return self._slopes(predicted - y), near / np.maximum(np.abs(predicted - y), near)

    @property
    def centred(self) -> Loss:
        return Huber(self.width)

    def shift(self, y: Array, predicted: Array, weights: Array) -> Array:
        return _quantiles(y - predicted, self.quantile, weights)

    def constant(self, y: Array, weights: Array) -> Array:
        return _quantiles(y, self.quantile, weights)

    def metric(self, y: Array, predicted: Array, weights: Array) -> float:
        return _mean(((predicted > y) - self.quantile) * (predicted - y), weights)


class HalfPoissonDeviance(Loss):
    """The raw prediction is the logarithm of the mean."""

    has_units = False
    metric_name = "deviance"

    def inverse_link(self, predicted: Array) -> Array:
        return np.exp(np.minimum(predicted, np.log(np.finfo(predicted.dtype).max) / 2))

    def __call__(self, y: Array, predicted: Array) -> Array:
        return self.inverse_link(predicted) - y - y * predicted + xlogy(y, y)

    def derivatives(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        mean = self.inverse_link(predicted)
        return mean - y, np.maximum(mean, (y - mean) / _LONGEST_STEP)

    def constant(self, y: Array, weights: Array) -> Array:
        means = weights @ y / weights.sum()
        return np.log(means, out=np.full(len(means), _LEAST_LOG), where=means > 0)

    def metric(self, y: Array, predicted: Array, weights: Array) -> float:
        return 2 * super().metric(y, predicted, weights)


class LogLoss(Loss):
    """y has one column a class, and a row one loss. Of two classes, only the second is given."""

    has_units = False
    metric_name = "log loss"

    def tempered(self, y: Array) -> Array:
        # Laplace's rule, as in Platt scaling: a few rows without an error do not prove certainty.
        return (len(y) * y + 2 / max(y.shape[1], 2)) / (len(y) + 2)

    def log_probabilities(self, logits: Array) -> Array:
        """Return one column for every class."""
        if logits.shape[1] == 1:
            return -np.logaddexp(0, logits * [1, -1])
        logits = logits - logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def inverse_link(self, predicted: Array) -> Array:
        if predicted.shape[1] == 1:
            return 1 / (1 + np.exp(-predicted.clip(_LEAST_LOG, -_LEAST_LOG)))
        odds = np.exp(np.maximum(predicted - predicted.max(axis=1, keepdims=True), _LEAST_LOG))
        return odds / odds.sum(axis=1, keepdims=True)

    def __call__(self, y: Array, predicted: Array) -> Array:
        if y.shape[1] == 1:
            return np.log1p(np.exp(-np.abs(predicted))) + np.maximum(predicted, 0) - y * predicted
        return -np.einsum("ij,ij->i", y, self.log_probabilities(predicted))[:, None]

    def derivatives(self, y: Array, predicted: Array) -> tuple[Array, Array]:
        shares = self.inverse_link(predicted)
        errors = shares - y
        return errors, np.maximum(shares * (1 - shares), np.abs(errors) / _LONGEST_STEP)

    def shift(self, y: Array, predicted: Array, weights: Array) -> Array:
        # Scaling the odds to the classes' totals converges where Newton's diagonal step may not.
        shift, wanted = np.zeros(y.shape[1]), self.constant(y, weights)
        for _ in range(8):
            shift += wanted - self.constant(self.inverse_link(predicted + shift), weights)
        return shift

    def constant(self, y: Array, weights: Array) -> Array:
        shares = np.clip(weights @ y / weights.sum(), np.exp(_LEAST_LOG), 1 - np.exp(_LEAST_LOG))
        return np.log(shares / (1 - shares) if len(shares) == 1 else shares)


def named_loss(name: str, quantile: float = 0.5) -> Loss:
    losses = {
        "squared_error": HalfSquaredError(),
        "huber": Huber(),
        "quantile": Pinball(quantile=quantile),
        "poisson": HalfPoissonDeviance(),
        "log_loss": LogLoss(),
    }
    return losses[name]
