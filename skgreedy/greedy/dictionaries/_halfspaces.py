"""Dictionaries of step functions: half-spaces in any direction, and stumps along the axes."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from skgreedy._core.parameters import AUTO, FLAG, Constraint
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries import _halfplane
from skgreedy.greedy.dictionaries._base import Dictionary, Search
from skgreedy.greedy.dictionaries._ridge_search import (
    MIN_CLIMBERS,
    SAMPLE_SIZE,
    RidgeSearch,
    from_raw,
    lengths,
    to_raw,
)
from skgreedy.greedy.dictionaries._ridges import LOGISTIC, affine_expression, project, widen_ridges

# The most rows on which exact="auto" searches a plane exactly.
MAX_AUTO_EXACT_ROWS = 10_000


def _masses(search: Search) -> Array:
    weighted = search.residual.T * search.weights
    weighted /= np.abs(weighted).sum() or 1
    return np.ascontiguousarray(np.vstack([search.weights, weighted]))


def _mode(search: Search, normalize: bool) -> int:
    if not normalize:
        return _halfplane.RAW
    return _halfplane.CENTRED if search.fit_intercept else _halfplane.NORMALIZED


def _sort_columns(heights: Array) -> Array:
    order = np.empty(heights.shape[::-1], np.uint32)
    for row, column in zip(order, heights.T, strict=True):
        row[:] = np.argsort(column)
    return order


def _best_cuts(heights: Array, order: Array, masses: Array, gap: float, mode: int) -> Array:
    """Return the score, the threshold and the side of the best cut of each column."""
    cuts, view = np.empty((len(order), 3)), heights.view()
    view.flags.writeable = False  # One array type, so one compilation.
    _halfplane.best_cuts(view, order, masses, gap, mode, cuts)
    return cuts.T


class HalfSpaceDictionary(Dictionary):
    """The atoms that are 1 where ``w @ x + b >= 0`` and 0 elsewhere, stored as rows (w, b).

    Parameters
    ----------
    exact : bool or "auto", default="auto"
        Whether to find the best of all half-spaces, which needs at most two columns that
        vary. Otherwise directions come from a randomised search. "auto" is exact for one
        column, and for two columns with up to 10,000 rows.
    normalize : bool, default=True
        Whether to divide an atom's inner product with the residual by its norm. The search of
        Siegel & Xu is ``exact=True, normalize=False``.

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import HalfSpaceDictionary, OrthogonalGreedyRegressor
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> y = 3.0 * (X[:, 0] > 2 * X[:, 1])
    >>> model = OrthogonalGreedyRegressor(5, dictionary=HalfSpaceDictionary(), alpha=0).fit(X, y)
    >>> model.n_atoms_, model.stop_reason_
    (1, 'exact_fit')
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"exact": FLAG | AUTO, "normalize": FLAG}

    def __init__(self, exact: bool | str = "auto", normalize: bool = True) -> None:
        self.exact = exact
        self.normalize = normalize

    def _is_exact(self, n_rows: int, n_varying: int) -> bool:
        if self.exact == "auto":
            return n_varying == 2 and n_rows <= MAX_AUTO_EXACT_ROWS
        if self.exact and n_varying > 2:
            raise ValueError(
                f"The exact search takes at most 2 columns that vary, and X has {n_varying}. "
                "Use exact='auto'."
            )
        return bool(self.exact) and n_varying == 2

    def find(self, search: Search) -> Array:
        """Return the best half-space, or with an inexact search the best few found."""
        centre, _, gain = search._scaling
        varying = np.flatnonzero(gain)
        exact = self._is_exact(len(search.X), len(varying))
        masses, mode = _masses(search), _mode(search, self.normalize)

        def cut(directions: Array) -> tuple[Array, Array]:
            heights = project(search.X, to_raw(np.pad(directions, [(0, 0), (0, 1)]), centre, gain))
            order = _sort_columns(heights)
            scores, thresholds, sides = _best_cuts(
                heights, order, masses, _halfplane.MARGIN / 2, mode
            )
            ridges = np.column_stack([directions, -thresholds]) * sides[:, None]
            return ridges / np.where(directions.any(), lengths(directions), 1)[:, None], scores

        if len(varying) < 2:
            ridges, scores = cut((gain > 0)[None] * 1.0)
        else:
            # A steep sigmoid has a gradient to climb. An exact search starts from its score.
            affordable = SAMPLE_SIZE // len(search.X) + 1
            count = 1 if exact else min(max(search.n_candidates, MIN_CLIMBERS), affordable)
            steep = RidgeSearch(search, LOGISTIC, normalize=True).run(count, quick=exact)
            directions = from_raw(steep, centre, gain)[:, :-1]
            ridges, scores = cut(directions / lengths(directions)[:, None])
        if exact:
            plane, merged = self._distinct_points(search, varying, masses)
            if (normal := _halfplane.best_direction(plane, merged, mode, scores[0])) is not None:
                directions = np.zeros((1, len(gain)))
                directions[0, varying] = normal
                ridges, scores = cut(directions)
        return to_raw(ridges[np.argsort(-scores)[: search.n_candidates]], centre, gain)

    @staticmethod
    def _distinct_points(search: Search, varying: Array, masses: Array) -> tuple[Array, Array]:
        if "plane" not in search.cache:
            points = search.X[:, varying].astype(np.float64)
            points = (points - np.median(points, axis=0)) * search._scaling.gain[varying]
            keys = np.round(points / _halfplane.MARGIN) @ [1, 1j]
            _, first, owners = np.unique(keys, return_index=True, return_inverse=True)
            search.cache["plane"] = points[first].T, owners
        plane, owners = search.cache["plane"]
        return plane, np.array([np.bincount(owners, row) for row in masses])

    def evaluate(self, X: Array, atoms: Array) -> Array:
        """Return the value of each atom on each row, with shape (n_samples, n_atoms)."""
        return (project(X, atoms) >= 0).astype(np.float64)

    def widen(self, atoms: Array, n_new: int) -> Array:
        """Return the same atoms for an X with `n_new` more columns, which they ignore."""
        return widen_ridges(atoms, n_new)

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        """Return 0, which is the gradient everywhere but on the steps."""
        return np.zeros(X.shape)

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        """Return one atom as SymPy source, given the source of each column's symbol."""
        return f"Heaviside({affine_expression(atom, names)}, 1)"


class StumpDictionary(Dictionary):
    """The atoms ``side * (x[column] - threshold) >= 0``, as rows (column, threshold, side)."""

    _picks_columns = True

    def widen(self, atoms: Array, n_new: int) -> Array:
        return atoms

    def find(self, search: Search) -> Array:
        if "order" not in search.cache:
            search.cache["order"] = _sort_columns(search.X)
        scores, thresholds, sides = _best_cuts(
            search.X, search.cache["order"], _masses(search), 0.0, _mode(search, normalize=True)
        )
        columns = np.argsort(-scores, kind="stable")[: search.n_candidates]
        return np.column_stack([columns, thresholds[columns], sides[columns]])

    def evaluate(self, X: Array, atoms: Array) -> Array:
        heights = (X.take(atoms[:, 0].astype(int), axis=1) - atoms[:, 1]) * atoms[:, 2]
        return (heights >= 0).astype(np.float64)

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        return np.zeros(X.shape)

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        column, threshold, side = atom.tolist()
        height = affine_expression(np.array([side, -side * threshold]), [names[int(column)]])
        return f"Heaviside({height}, 1)"
