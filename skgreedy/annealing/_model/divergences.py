"""Bregman divergences: the measures of distance for which a mean is the best prototype."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import xlogy

from skgreedy._core.typing import Array


class Divergence(ABC):
    """A Bregman divergence that is a sum over columns. Subclass it to add your own.

    A strictly convex function phi of one number defines
    ``d(x, mu) = sum(phi(x) - phi(mu) - phi'(mu) * (x - mu))``. Give phi and its two
    derivatives, each applied element by element to a float64 array.

    Attributes
    ----------
    domain : tuple of two floats
        The lowest and highest value of the data. Prototypes stay strictly between them.
    closed : bool
        Whether the data may lie on the ends of `domain`.

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import Divergence
    >>> class Exponential(Divergence):
    ...     def potential(self, x):
    ...         return np.exp(x)
    ...     gradient = curvature = potential
    >>> Exponential()(np.array([1.0]), np.array([0.0])).round(3)
    array([0.718])
    """

    domain: tuple[float, float] = (-math.inf, math.inf)
    closed: bool = True

    @abstractmethod
    def potential(self, x: Array) -> Array:
        """Return phi(x)."""

    @abstractmethod
    def gradient(self, x: Array) -> Array:
        """Return phi'(x)."""

    @abstractmethod
    def curvature(self, x: Array) -> Array:
        """Return phi''(x), which must be positive."""

    @property
    def is_unbounded(self) -> bool:
        """Whether the domain holds every number."""
        return tuple(self.domain) == Divergence.domain

    def admits(self, x: Any) -> Any:
        """Return whether values lie in the domain."""
        low, high = self.domain
        return (low <= x) & (x <= high) if self.closed else (low < x) & (x < high)

    def __call__(self, x: Array, mu: Array) -> Array:
        """Return each column's term of d(x, mu)."""
        return self.potential(x) - self.potential(mu) - self.gradient(mu) * (x - mu)


class SquaredEuclidean(Divergence):
    def potential(self, x: Array) -> Array:
        return x * x

    def gradient(self, x: Array) -> Array:
        return 2 * x

    def curvature(self, x: Array) -> Array:
        return np.full_like(x, 2)


class KullbackLeibler(Divergence):
    domain = (0.0, math.inf)

    def potential(self, x: Array) -> Array:
        return xlogy(x, x) - x

    def gradient(self, x: Array) -> Array:
        return np.log(x)

    def curvature(self, x: Array) -> Array:
        return 1 / x


class ItakuraSaito(Divergence):
    domain = (0.0, math.inf)
    closed = False

    def potential(self, x: Array) -> Array:
        return -np.log(x)

    def gradient(self, x: Array) -> Array:
        return -1 / x

    def curvature(self, x: Array) -> Array:
        return 1 / (x * x)


BY_NAME = {
    "squared_euclidean": SquaredEuclidean(),
    "kl": KullbackLeibler(),
    "itakura_saito": ItakuraSaito(),
}


def resolve(divergence: str | Divergence) -> Divergence:
    return BY_NAME[divergence] if isinstance(divergence, str) else divergence


def check_domain(
    divergence: str | Divergence, lowest: Array, highest: Array, label: Callable[[int], str]
) -> None:
    """Refuse columns whose extremes, if they have any, lie outside the domain."""
    measure = resolve(divergence)
    (low, high), ends = measure.domain, "[]" if measure.closed else "()"
    for values in (lowest, highest):
        for column in np.flatnonzero(~measure.admits(values) & ~np.isnan(values))[:1]:
            name = divergence if isinstance(divergence, str) else type(divergence).__name__
            raise ValueError(
                f"{'Negative values in data: ' if values[column] < 0 <= low else ''}divergence "
                f"{name!r} needs values in {ends[0]}{low:g}, {high:g}{ends[1]}, but X holds "
                f"{values[column]:g}. Shift or rescale column {label(column)}, where a category "
                "counts as 0 or 1, or use divergence='squared_euclidean'."
            )
