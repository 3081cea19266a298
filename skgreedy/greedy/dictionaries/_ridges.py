"""Dictionaries of smooth ridge functions, whose atoms refinement can move."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from skgreedy._core.parameters import Constraint, integer
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._base import Dictionary, Search, sum_expression
from skgreedy.greedy.dictionaries._ridge_search import Activation, RidgeSearch


def project(X: Array, atoms: Array) -> Array:
    """Return ``w @ x + b`` for each row x and each atom (w, b)."""
    heights = X @ atoms[:, :-1].T
    heights += atoms[:, -1]
    return heights


def widen_ridges(atoms: Array, n_new: int) -> Array:
    return np.insert(atoms, [-1] * n_new, 0, axis=1)


def affine_expression(atom: Array, names: Sequence[str]) -> str:
    *direction, offset = atom.tolist()
    terms = [f"{w!r}*{name}" for w, name in zip(direction, names, strict=True) if w]
    return sum_expression([*terms, repr(offset)])


def _rectify(power: int, heights: Array) -> tuple[Array, Array]:
    if power == 1:
        slopes = (heights > 0).astype(heights.dtype)
        heights *= slopes
        return heights, slopes
    np.clip(heights, 0, np.inf, out=heights)
    slopes = heights.copy()
    for _ in range(power - 2):
        slopes *= heights
    heights *= slopes
    slopes *= power
    return heights, slopes


def _logistic(heights: Array) -> tuple[Array, Array]:
    heights *= 0.5
    np.tanh(heights, out=heights)
    heights *= 0.5
    slopes = 0.25 - heights**2
    heights += 0.5
    return heights, slopes


LOGISTIC = Activation(_logistic, degree=0)


class SmoothRidges(Dictionary):
    """Atoms f(w @ x + b), stored as rows (w, b)."""

    _movable = True

    @property
    @abstractmethod
    def _activation(self) -> Activation: ...

    def find(self, search: Search) -> Array:
        """Return the best ridges that a randomised search finds."""
        return RidgeSearch(search, self._activation, search.normalize).run(search.n_candidates)

    def evaluate(self, X: Array, atoms: Array) -> Array:
        """Return the value of each atom on each row, with shape (n_samples, n_atoms)."""
        return self._activation.apply(project(X, atoms))[0]

    def widen(self, atoms: Array, n_new: int) -> Array:
        """Return the same atoms for an X with `n_new` more columns, which they ignore."""
        return widen_ridges(atoms, n_new)

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        """Return the gradient of ``evaluate(X, atoms) @ coef``, with the shape of X."""
        return self._activation.apply(project(X, atoms))[1] @ (coef[:, None] * atoms[:, :-1])


class RidgeDictionary(SmoothRidges):
    """The atoms ``max(w @ x + b, 0) ** power``, stored as rows (w, b).

    With ``power=1`` these are ReLU units. Each w has length 1 on standardised features. If the
    target is a sum of such atoms with a finite L1 norm of coefficients, the RMSE of the orthogonal
    greedy algorithm falls as ``n_atoms ** -(1/2 + (2 * power + 1) / (2 * n_features))``.

    Parameters
    ----------
    power : int, default=1
        From 1 to 8. Higher powers suit smoother targets. For power 0, use
        `HalfSpaceDictionary`.

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import OrthogonalGreedyRegressor, RidgeDictionary
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> y = np.sin(3 * X[:, 0]) * X[:, 1]
    >>> model = OrthogonalGreedyRegressor(16, dictionary=RidgeDictionary(3), random_state=0)
    >>> model.fit(X, y).score(X, y) > 0.9999
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "power": Constraint(
            "an integer from 1 to 8 (for power 0, use HalfSpaceDictionary)", integer(1, 8).accepts
        )
    }

    def __init__(self, power: int = 1) -> None:
        self.power = power

    @property
    def _activation(self) -> Activation:
        return Activation(partial(_rectify, int(self.power)), int(self.power))

    def evaluate(self, X: Array, atoms: Array) -> Array:
        """Return the value of each atom on each row, with shape (n_samples, n_atoms)."""
        if self.power > 1:
            return super().evaluate(X, atoms)
        heights = project(X, atoms)  # Spare the slopes.
        return np.maximum(heights, np.zeros(len(atoms)), out=heights)

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        """Return one atom as SymPy source, given the source of each column's symbol."""
        rectified = f"Max(0, {affine_expression(atom, names)})"
        return rectified if self.power == 1 else f"{rectified}**{self.power}"


class SigmoidDictionary(SmoothRidges):
    """Logistic ridges of any steepness."""

    _activation = LOGISTIC

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        return f"(1 + tanh({affine_expression(atom / 2, names)}))/2"
