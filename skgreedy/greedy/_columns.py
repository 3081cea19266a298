"""The columns of X as a dictionary, which makes the orthogonal rule matching pursuit."""

from collections.abc import Sequence

import numpy as np

from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array
from skgreedy.greedy._dictionary import Dictionary, Search

# One pass over X costs much the same for this many products as for one.
BATCH = 40


class Correlations:
    """Inner products of every standardised column with the residual.

    The residual is the target less a few columns, so its products follow from theirs. These
    rows of the Gram matrix are made in batches, for the columns most likely to be next.
    """

    def __init__(self, search: Search) -> None:
        centre, spread = search.moments
        self.centre = centre * search.fit_intercept
        norms = np.hypot(spread, centre - self.centre)
        self.gain = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        # Centring after the product saves a copy of X, unless it would cancel too much.
        self.centre_first = search.X.dtype != float or np.abs(self.centre * self.gain).max() > 1e3
        self.target: Array | None = None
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
        # Differences of Gram rows cannot resolve a residual that is tiny beside the target.
        tiny = np.vdot(search.residual, search.residual) < 1e-10 * np.vdot(
            search.target, search.target
        )
        if tiny or not search.has_coef:
            return self.products(search, search.residual)
        if self.target is None:
            self.target = self.products(search, search.target)
        if not len(search.atoms):
            return self.target
        used = search.atoms[:, 0].astype(int).tolist()
        if missing := sorted(set(used) - self.gram.keys()):
            self.scores[[*self.gram, *missing]] = -1
            count = min(BATCH, (1 << 21) // len(search.X))
            likely = np.argsort(-self.scores)[:count]
            batch = np.union1d(missing, likely[self.scores[likely] > 0])
            values = search.X.take(batch, axis=1).astype(np.float64, copy=False)
            values -= self.centre[batch]
            values *= self.gain[batch]
            self.gram.update(zip(batch.tolist(), self.products(search, values), strict=True))
        # Atoms that were found on other rows carry another gain.
        ratio = search.atoms[:, 1] / np.where(self.gain[used] > 0, self.gain[used], np.inf)
        return self.target - (search.coef.T * ratio) @ np.array([self.gram[j] for j in used])


class FeatureDictionary(Dictionary):
    """Columns scaled to norm 1 (about their mean, with an intercept), as rows (column, gain)."""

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

    def slopes(self, atoms: Array, coef: Array, n_features: int) -> Array:
        """Return the coefficient of each raw column."""
        return np.bincount(atoms[:, 0].astype(int), coef * atoms[:, 1], n_features)

    def gradient(self, X: Array, atoms: Array, coef: Array) -> Array:
        return np.broadcast_to(self.slopes(atoms, coef, X.shape[1]), X.shape)

    def expression(self, atom: Array, names: Sequence[str]) -> str:
        column, gain = atom.tolist()
        return f"{gain!r}*{names[int(column)]}"
