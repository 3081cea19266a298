"""What a kind of atom supplies: a fitted term, and a grower that makes it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import MIN_BLOCK


@dataclass(frozen=True)
class Term(ABC):
    """Atoms of one kind, with one row of `coef` each. Their `means` need only be rough."""

    kind: ClassVar[str]
    coef: Array
    means: Array

    @abstractmethod
    def values(self, X: Array) -> Array:
        """Return each atom on each row."""

    @abstractmethod
    def gradient(self, X: Array, coef: Array) -> Array:
        """Return the gradient of ``values(X) @ coef``, with the shape of X."""

    @abstractmethod
    def sources(self, names: Sequence[str]) -> list[str]:
        """Return each atom as SymPy source, given that of each column."""

    def widened(self, n_new: int) -> Self:
        """Return the term for an X with more columns, which it ignores."""
        return self

    def mapped(self, matrix: Array) -> Self:
        """Return the term with its outputs multiplied by a matrix."""
        return replace(self, coef=(self.coef @ matrix).astype(self.coef.dtype))

    def blocks(self, n_rows: int) -> list[slice]:
        return row_blocks(n_rows, 16 * len(self.coef), min_rows=MIN_BLOCK)

    def predict(self, X: Array) -> Array:
        return np.concatenate([self.values(X[rows]) @ self.coef for rows in self.blocks(len(X))])

    def columns(self, X: Array) -> Iterator[Array]:
        """Yield each atom's values."""
        yield from self.values(X).T

    def stage_changes(self, X: Array, residual: Array, weights: Array) -> Array:
        """Return how each centred atom, in turn, changes the weighted squares of `residual`."""
        coef = self.coef.astype(float)
        gram, products = np.zeros((len(coef),) * 2), np.zeros(coef.shape)
        for rows in self.blocks(len(X)):
            root = np.sqrt(weights[rows, None])
            values = (self.values(X[rows]) - self.means) * root
            gram += values.T @ values
            products += values.T @ (root * residual[rows])
        return coef * (gram.diagonal()[:, None] * coef + 2 * (np.tril(gram, -1) @ coef - products))


@dataclass(frozen=True)
class Start:
    """What a grower begins from."""

    # The rows to learn from. A grower predicts for the others too.
    rows: Array
    # About how large each of its outputs will be.
    scales: Array
    rng: np.random.Generator
    # A stream's term so far, and the share of the stream's weight that is new.
    term: Any = None
    new_share: float = 1.0


class Grower(ABC):
    """Adds atoms of one kind to one model. `output` is replaced, and never written to."""

    def __init__(self, X: Array, start: Start) -> None:
        self.rows, self.rng = start.rows, start.rng
        self.output: Array = np.zeros((len(X), len(start.scales)), np.float32)

    @abstractmethod
    def step(self, gradient: Array, curvature: Array, importance: Array) -> None:
        """Add and refit atoms, to lower the quadratic loss that has these derivatives at `output`.

        They include the rows' weights, and a typical row's curvature is about 1. `importance` says
        how much each output counts in the choice of atoms.
        """

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of atoms so far."""

    @abstractmethod
    def state(self) -> Any:
        """Return, cheaply, what `term` needs. Later steps do not change it."""

    @abstractmethod
    def term(self, state: Any) -> Term:
        """Return the term whose predictions were `output`, but for a constant."""
