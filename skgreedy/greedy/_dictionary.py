"""The extension point: a set of atoms, and what a search for the best of them may look at."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from skgreedy._core.base import Estimator
from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array


def column_moments(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation, for weights that sum to 1."""
    # Measuring from a row avoids cancellation, and gives a constant column exactly 0.
    origin = X[np.argmax(weights)].astype(np.float64)
    mean, square = np.zeros((2, X.shape[1]))
    for rows in row_blocks(len(X), 16 * X.shape[1]):
        shifted = X[rows] - origin
        mean += weights[rows] @ shifted
        square += weights[rows] @ np.square(shifted, out=shifted)
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    # What varies only in its last bits is constant too.
    return origin + mean, np.where(spread > 1e-15 * np.abs(origin), spread, 0)


class Search:
    """What `Dictionary.find` is given. One object serves every step on the same rows.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
    weights : ndarray of shape (n_rows,)
        Positive, with sum 1. The inner product is the mean under these weights.
    residual : ndarray of shape (n_rows, n_outputs)
        What the model has yet to explain, in units of each output's spread.
    fit_intercept : bool
        If true, the residual has mean 0 and atoms will be centred.
    normalize : bool
        Whether the rule divides an atom's inner product by the atom's norm.
    n_candidates : int
        How many atoms the rule would like to choose among.
    rng : numpy.random.Generator
    cache : dict
        For whatever depends only on `X` and `weights`.
    """

    normalize = True
    n_candidates = 1
    # Whether the residual is `target` less the centred `atoms` times `coef`.
    has_coef = True

    def __init__(self, X: Array, y: Array, weights: Array, fit_intercept: bool, seed: int) -> None:
        self.X, self.fit_intercept, self.seed = X, fit_intercept, seed
        self.weights = weights / weights.sum()
        self.y_mean = self.mean(y)
        self.residual = self.target = y - self.y_mean
        self.rng = np.random.default_rng(seed)
        self.cache: dict[str, Any] = {}
        self.atoms: Array = np.empty((0, 0))
        self.coef: Array = np.empty((0, y.shape[1]))
        self.relevance: Array = np.ones(X.shape[1])

    def mean(self, values: Array) -> Array:
        """Return the part of each column of `values` that the intercept takes."""
        return self.weights @ values if self.fit_intercept else np.zeros(values.shape[1])

    @property
    def weighted_residual(self) -> Array:
        return self.weights[:, None] * self.residual

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return column_moments(self.X, self.weights)

    @property
    def frame(self) -> tuple[Array, Array]:
        """The centre and the gain that standardise a row. A constant column has gain 0."""
        centre, spread = self.moments
        return centre, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)

    def sample(self, n_rows: int) -> Array | slice:
        """Return an index to at most `n_rows` of the rows, drawn at random."""
        if len(self.X) <= n_rows:
            return slice(None)
        return np.sort(self.rng.choice(len(self.X), n_rows, replace=False))


class Dictionary(Estimator, ABC):
    """Base class of the sets from which a greedy regressor picks its atoms.

    An atom is a function of a row of X, stored as a vector of numbers. A subclass defines
    `find` and `evaluate`, and then works with every rule, and in a stream.

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import Dictionary, OrthogonalGreedyRegressor
    >>> class Cosines(Dictionary):
    ...     def find(self, search):
    ...         return np.arange(1.0, 20.0)[:, None]  # Offer them all; the rule picks.
    ...     def evaluate(self, X, atoms):
    ...         return np.cos(X @ atoms.T)
    >>> X = np.linspace(0, np.pi, 100)[:, None]
    >>> model = OrthogonalGreedyRegressor(1, dictionary=Cosines(), alpha=0)
    >>> model.fit(X, np.cos(7 * X[:, 0])).atoms_
    array([[7.]])
    """

    @abstractmethod
    def find(self, search: Search) -> Array:
        """Return one or more atoms that have a large inner product with the residual.

        Parameters
        ----------
        search : object
            Holds `X`, `weights`, `residual` of shape (n_rows, n_outputs), a generator `rng`
            and a dict `cache` that lasts as long as the rows stay the same.

        Returns
        -------
        atoms : ndarray of shape (n_candidates, n_parameters)
            The rule takes the best of them. With none, fitting stops.
        """

    @abstractmethod
    def evaluate(self, X: Array, atoms: Array) -> Array:
        """Return the value of each atom on each row, with shape (n_rows, n_atoms)."""

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        """Return the gradient of ``evaluate(X, atoms) @ coef``, with the shape of X."""
        raise NotImplementedError(
            f"predict_gradient needs {type(self).__name__} to define gradient(X, atoms, coef)."
        )

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        """Return one atom as SymPy source, given the source of each column's symbol."""
        raise NotImplementedError(
            f"to_expression needs {type(self).__name__} to define expression(atom, names)."
        )
