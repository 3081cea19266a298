"""The extension point: a set of atoms, and what a search for the best of them may look at."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from skgreedy._core.base import Estimator
from skgreedy._core.typing import Array
from skgreedy.greedy._scaling import Scaling


def sum_expression(terms: Sequence[str]) -> str:
    """Join terms, in brackets of 32: Python's parser overflows on one very long sum."""
    if len(terms) > 32:
        groups = [terms[start : start + 32] for start in range(0, len(terms), 32)]
        return sum_expression([f"({sum_expression(group)})" for group in groups])
    return terms[0] + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in terms[1:])


def sum_formulas(intercept: Array, coef: Array, atoms: Sequence[str]) -> list[str]:
    """Return each output as SymPy source, given that of each atom."""
    return [
        sum_expression([repr(constant), *map("{!r}*({})".format, factors, atoms, strict=True)])
        for constant, *factors in np.vstack([intercept, coef]).T.tolist()
    ]


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> Array | slice:
    """Return an index to at most `most` of the rows, drawn at random."""
    return slice(None) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


@dataclass(frozen=True)
class Search:
    """What `Dictionary.find` is given. The manual describes each public field."""

    X: Array
    weights: Array
    residual: Array
    fit_intercept: bool
    normalize: bool
    n_candidates: int
    rng: np.random.Generator
    cache: dict[str, Any]
    # The rest serves the built-in dictionaries. `_relevance` says how much each column counts.
    _scaling: Scaling
    _relevance: Array
    # Unless `_coef` is empty, the residual is `_target` less the centred `_atoms` times `_coef`.
    _target: Array
    _atoms: Array
    _coef: Array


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

    # Whether refinement can move the atoms.
    _movable: ClassVar[bool] = False
    # Whether an atom looks at one column, so that sums of sparse columns would defeat its purpose.
    _picks_columns: ClassVar[bool] = False

    @abstractmethod
    def find(self, search: Search) -> Array:
        """Return one or more atoms that have a large inner product with the residual.

        Parameters
        ----------
        search : object
            Holds `X`, `weights`, `residual` of shape (n_samples, n_outputs), a generator `rng`
            and a dict `cache` that lasts as long as the rows stay the same.

        Returns
        -------
        atoms : ndarray of shape (n_candidates, n_parameters)
            The rule takes the best of them. With none, fitting stops.
        """

    @abstractmethod
    def evaluate(self, X: Array, atoms: Array) -> Array:
        """Return the value of each atom on each row, with shape (n_samples, n_atoms)."""

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        """Return the gradient of ``evaluate(X, atoms) @ coef``, with the shape of X."""
        raise NotImplementedError(
            f"predict_gradient needs {type(self).__name__} to define gradient(X, atoms, coef)."
        )

    def widen(self, atoms: Array, n_new: int) -> Array:
        """Return the same atoms for an X with `n_new` more columns at its end, which they ignore.

        Without this, a stream cannot learn from categories or missing values that come late.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define widen(atoms, n_new).")

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        """Return one atom as SymPy source, given the source of each column's symbol."""
        raise NotImplementedError(
            f"to_expression needs {type(self).__name__} to define expression(atom, names)."
        )
