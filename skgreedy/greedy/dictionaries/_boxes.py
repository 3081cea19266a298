"""Boxes: products of thresholds. On one-hot features, these are sets of categories."""

from collections.abc import Iterable, Sequence

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._base import Dictionary, Search
from skgreedy.greedy.dictionaries._box_search import Bins, TreeSearch, search_terms

# The most conditions of a box, and the leaves of the tree that offers the candidates.
MAX_CONDITIONS, N_LEAVES = 6, 16
# A split leaves at least this share of the weight, or one row, on each side.
MIN_SHARE = 1 / 4096

# x[column] > threshold is true, or false.
Condition = tuple[int, float, bool]


def tree_boxes(splits: Iterable[tuple[int, int, float, bool]]) -> list[list[list[Condition]]]:
    """Return the two boxes that each split makes, the new leaf's first."""
    leaves: list[list[Condition]] = [[]]
    pairs = []
    for parent, column, threshold, above in splits:
        pair = []
        for side in (bool(above), not above):
            # A tighter bound replaces the earlier one.
            others = [old for old in leaves[parent] if (old[0], old[2]) != (column, side)]
            pair.append([*others, (column, threshold, side)])
        leaves.append(pair[0])
        leaves[parent] = pair[1]
        pairs.append(pair)
    return pairs


def box_rows(boxes: list[list[Condition]], n_conditions: int) -> Array:
    """Return boxes as the atoms of `BoxDictionary`."""
    atoms = np.zeros((len(boxes), n_conditions, 3))
    for atom, box in zip(atoms, boxes, strict=True):
        atom[: len(box)] = [(column, cut, 1 if above else -1) for column, cut, above in box]
    return atoms.reshape(len(boxes), 3 * n_conditions)


@kernel
def _evaluate(columns: Array, atoms: Array, values: Array) -> None:
    for atom in range(len(atoms)):
        for k in range(0, atoms.shape[1], 3):
            if atoms[atom, k + 2]:
                column, cut = columns[int(atoms[atom, k])], atoms[atom, k + 1]
                above, inside = atoms[atom, k + 2] > 0, values[atom]
                for i in range(len(column)):
                    inside[i] *= (column[i] > cut) == above


class BoxDictionary(Dictionary):
    """An atom is some triples (column, threshold, side), padded with zeros.

    It is 1 where ``x[column] > threshold`` for each side of 1, and not for any side of -1.
    """

    _picks_columns = True

    def find(self, search: Search) -> Array:
        if "bins" not in search.cache:
            search.cache["bins"] = Bins.of(search.X)
        (n_rows, width), rng, bins = search.X.shape, search.rng, search.cache["bins"]
        weights = search.weights * n_rows
        residual = search.residual / max(np.abs(search.residual).max(), 1e-300)
        terms = search_terms(residual * weights[:, None], weights, rng)
        least = max(MIN_SHARE * n_rows, min(weights.min(), 1) / 2)
        tree = TreeSearch(bins, 0, least, np.ones((2 * N_LEAVES, width), np.float32))
        offsets: Array = rng.integers(0, 256, (width,))
        splits = tree.splits(np.arange(n_rows), terms, np.arange(width), offsets, 0).tolist()
        pairs = tree_boxes((leaf, j, bins.cuts[j, cut], above) for leaf, j, cut, above in splits)
        boxes = [box for pair in pairs for box in pair if len(box) <= MAX_CONDITIONS]
        return box_rows(boxes, MAX_CONDITIONS)

    def evaluate(self, X: Array, atoms: Array) -> Array:
        values = np.ones((len(atoms), len(X)))
        _evaluate(X.T.astype(float, order="C"), np.ascontiguousarray(atoms), values)
        return values.T

    def widen(self, atoms: Array, n_new: int) -> Array:
        return atoms

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        return np.zeros(X.shape)

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        return "*".join(
            f"Heaviside({names[int(column)]} - {cut!r}, 0)"
            if side > 0
            else f"Heaviside({cut!r} - {names[int(column)]}, 1)"
            for column, cut, side in atom.reshape(-1, 3).tolist()
            if side
        )
