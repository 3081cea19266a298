"""The columns of X as a dictionary, which makes the orthogonal rule matching pursuit."""

from collections.abc import Sequence

import numpy as np

from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._base import Dictionary, Search

# One pass over X costs much the same for this many products as for one, if their factors
# are no more than so many numbers.
BATCH, BATCH_SIZE = 40, 1 << 21
# Differences of Gram rows cannot resolve a residual with less than this share of the squares.
RESOLUTION = 1e-10
# Centring after a product saves a copy of X, but cancels too much at this many spreads from 0.
MAX_OFFSET = 1e3


class Correlations:
    """Inner products of every standardised column with the residual.

    The residual is the target less a few columns, so its products follow from theirs. These
    rows of the Gram matrix are made in batches, for the columns most likely to be next.
    """

    def __init__(self, search: Search) -> None:
        centre, spread, _ = search._scaling
        self.centre = centre * search.fit_intercept
        norms = np.hypot(spread, centre - self.centre)
        self.gain = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        offset = np.abs(self.centre * self.gain).max()
        self.centre_first = search.X.dtype != float or offset > MAX_OFFSET
        self.target = np.empty(0)
        self.gram: dict[int, Array] = {}
        self.scores = np.zeros(len(centre))

    def atoms(self, columns: Array) -> Array:
        return np.column_stack([columns, self.gain[columns]])

    def products(self, search: Search, vectors: Array) -> Array:
        """Return the inner products with every column, one row for each vector."""
        X, weighted = search.X, vectors.T * search.weights
        if not self.centre_first:
            return (weighted @ X - np.outer(weighted.sum(axis=1), self.centre)) * self.gain
        blocks = row_blocks(len(X), 8 * X.shape[1], min_rows=128)
        return sum(weighted[:, rows] @ (X[rows] - self.centre) for rows in blocks) * self.gain

    def of_residual(self, search: Search) -> Array:
        left, whole = (np.vdot(part, part) for part in (search.residual, search._target))
        if not len(search._coef) or left < RESOLUTION * whole:
            return self.products(search, search.residual)
        used = search._atoms[:, 0].astype(int).tolist()
        if missing := sorted(set(used) - self.gram.keys()):
            scores = self.scores.copy()
            scores[[*self.gram, *missing]] = -1
            likely = np.argsort(-scores)[: min(BATCH, BATCH_SIZE // len(search.X))]
            batch = np.union1d(missing, likely[scores[likely] > 0])
            values = search.X.take(batch, axis=1).astype(np.float64, copy=False)
            values -= self.centre[batch]
            values *= self.gain[batch]
            products = self.products(search, np.hstack([values, search._target]))
            self.gram.update(zip(batch.tolist(), products, strict=False))
            self.target = products[len(batch) :]
        # Atoms that were found on other rows carry another gain.
        ratio = search._atoms[:, 1] / np.where(self.gain[used] > 0, self.gain[used], np.inf)
        return self.target - (search._coef.T * ratio) @ np.array([self.gram[j] for j in used])


class FeatureDictionary(Dictionary):
    """Columns scaled to norm 1 (about their mean, with an intercept), as rows (column, gain)."""

    _picks_columns = True

    def widen(self, atoms: Array, n_new: int) -> Array:
        return atoms

    def find(self, search: Search) -> Array:
        if "columns" not in search.cache:
            search.cache["columns"] = Correlations(search)
        known = search.cache["columns"]
        known.scores = scores = (known.of_residual(search) ** 2).sum(axis=0)
        if search.n_candidates == 1:
            return known.atoms(np.argmax(scores, keepdims=True))
        return known.atoms(np.argsort(-scores, kind="stable")[: search.n_candidates])

    def evaluate(self, X: Array, atoms: Array) -> Array:
        return X.take(atoms[:, 0].astype(int), axis=1) * atoms[:, 1]

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        slopes = np.bincount(atoms[:, 0].astype(int), coef * atoms[:, 1], X.shape[1])
        return np.broadcast_to(slopes, X.shape)

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        column, gain = atom.tolist()
        return f"{gain!r}*{names[int(column)]}"
