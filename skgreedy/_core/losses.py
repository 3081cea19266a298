"""Losses on numeric targets, for both families."""

from abc import ABC, abstractmethod

from skgreedy._core.typing import Array


class Loss(ABC):
    """A loss works entry by entry, on targets and predictions of one shape."""

    @abstractmethod
    def __call__(self, y: Array, predicted: Array) -> Array: ...

    @abstractmethod
    def gradient(self, y: Array, predicted: Array) -> Array:
        """Return the derivative with respect to the prediction."""

    def total(self, y: Array, predicted: Array, weights: Array) -> float:
        """Return the weighted sum over rows and outputs, for shapes (n_samples, n_outputs)."""
        return float((weights @ self(y, predicted)).sum())


class HalfSquaredError(Loss):
    def __call__(self, y: Array, predicted: Array) -> Array:
        return (predicted - y) ** 2 / 2

    def gradient(self, y: Array, predicted: Array) -> Array:
        return predicted - y
