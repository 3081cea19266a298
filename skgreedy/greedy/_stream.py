"""Learn from a stream with a bounded number of rows in hand.

A sample of the past is kept. Each of its rows stands for itself, with its own target,
and for its share of the rows that are gone, with the model's prediction as the target: the
model is the record of what those rows taught. An update fits the sample and the new chunk
together, so the solver is the one that `fit` uses.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.parallel import one_blas_thread
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy._dictionary import Dictionary, column_moments
from skgreedy.greedy._expansion import Expansion, atom_blocks
from skgreedy.greedy._penalised import PenalisedPursuit
from skgreedy.greedy._pursuit import Pursuit, StepwisePursuit
from skgreedy.greedy._refined import RefinedPursuit
from skgreedy.greedy._ridge_search import lengths
from skgreedy.greedy._selection import Rows

CHUNK_ROWS = 1024
SAMPLE_ROWS = MAX_BUFFERED_ROWS - CHUNK_ROWS
# More atoms than this would have more parameters than the sample can pin down.
MAX_STREAM_ATOMS = 224
# After so many rows, an update waits until the stream has grown by a share, or holds a surprise.
MATURE_ROWS, GROWTH = 1 << 14, 1 / 8
# A chunk is a surprise if its squared error is so many times the usual one.
SURPRISE = 1.4


@record
@dataclass
class Sketch:
    """Where the rows of a `fit` lay, without the rows: the means and spreads of a few cells."""

    means: Array
    spreads: Array
    n_rows: int
    mean_weight: float

    @classmethod
    def of(cls, X: Array, weights: Array, rng: np.random.Generator) -> "Sketch":
        n_rows, width = X.shape
        count = min(n_rows, 2048, max((1 << 17) // width, 32))
        cells = [X[rng.choice(n_rows, count, replace=False)].astype(np.float64)]
        scale = cells[0].std(axis=0) + 1e-300
        while len(cells[0]) >= 32 and len(cells) * width <= 1024 and len(cells) < 64:
            widest = [
                np.argmax(cell.std(axis=0) / scale + 1e-9 * rng.random(width)) for cell in cells
            ]
            ordered = [cell[np.argsort(cell[:, j])] for cell, j in zip(cells, widest, strict=True)]
            cells = [half for cell in ordered for half in np.array_split(cell, 2)]
        moments = [column_moments(cell, np.full(len(cell), 1 / len(cell))) for cell in cells]
        means, spreads = np.stack(moments, axis=1)
        return cls(means, spreads, n_rows, float(weights.mean()))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        cells = np.arange(count) % len(self.means)
        return rng.normal(self.means[cells], self.spreads[cells])


def _terms(model: Expansion, dictionary: Dictionary, X: Array) -> Array:
    """Return the centred atoms' values, and then the constant."""
    terms = np.ones((len(X), len(model.atoms) + 1))
    for rows, values in atom_blocks(dictionary, X, model.atoms):
        np.subtract(values, model.means, out=terms[rows, :-1])
    return terms


@record
@dataclass
class Backlog:
    """What the rows since the last update say about the coefficients: their normal equations."""

    gram: Array
    products: Array
    n_rows: int
    # Each output's mean squared error on rows that the model has not yet learned.
    usual_errors: Array

    def correction(self, terms: Array, weights: Array) -> Array:
        """Return the change of coefficients, given rows that stand for those before these."""
        gram = self.gram + (terms.T * weights) @ terms
        gram += np.diag(1e-6 * gram.diagonal() + 1e-100)
        return cho_solve(cho_factor(gram), self.products)


@record
@dataclass
class Past:
    """A priority sample of the `n_rows` rows so far. One that is not `real` came from a sketch.

    A row's priority is its rarity over a uniform random number, and the highest are kept. So
    the few rows of a rare category stay, where a uniform sample would lose them all.
    """

    X: Array
    y: Array
    weights: Array
    real: Array
    rarities: Array
    priorities: Array
    n_rows: int
    # The highest priority that has been dropped.
    threshold: float = 1.0
    backlog: Backlog | None = None

    @classmethod
    def empty(cls, n_features: int, n_outputs: int) -> "Past":
        none = np.empty(0)
        return cls(np.empty((0, n_features)), np.empty((0, n_outputs)), none, none, none, none, 0)

    @classmethod
    def imagined(cls, sketch: Sketch, n_outputs: int, rng: np.random.Generator) -> "Past":
        count = min(sketch.n_rows, SAMPLE_ROWS)
        X, y = sketch.draw(count, rng), np.zeros((count, n_outputs))
        weights, copies = np.full(count, sketch.mean_weight), sketch.n_rows / count
        priorities = copies / (1 - rng.random(count))
        return cls(
            X, y, weights, np.zeros(count), np.ones(count), priorities, sketch.n_rows, copies
        )

    @property
    def copies(self) -> Array:
        """How many rows each one stands for."""
        return np.maximum(self.threshold / self.rarities, 1)

    @property
    def typical(self) -> Array:
        """A mask of the rows that owe nothing to their rarity, and so are a uniform sample."""
        return self.priorities >= self.threshold * self.rarities

    def rows_with(self, chunk: Rows, model: Expansion | None, dictionary: Dictionary) -> Rows:
        """Return rows that stand for the whole past, followed by the chunk."""
        if model is None:
            return chunk
        weights, predicted = self.weights * self.copies, model.predict(dictionary, self.X)
        if self.backlog is not None and self.backlog.n_rows:
            terms = _terms(model, dictionary, self.X)
            earlier = weights * (1 - self.backlog.n_rows / self.n_rows)
            predicted += terms @ self.backlog.correction(terms, earlier)
        y = predicted + (self.y - predicted) * (self.real / self.copies)[:, None]
        X, y, weights = map(np.concatenate, zip((self.X, y, weights), chunk, strict=True))
        return X, y, weights

    def deferred(self, chunk: Rows, model: Expansion, dictionary: Dictionary) -> Backlog:
        """Return the backlog with the chunk in it, or an empty one if an update is due."""
        X, y, weights = chunk
        terms = _terms(model, dictionary, X)
        residual = y - terms[:, :-1] @ model.coef - model.y_mean
        errors, old = np.average(residual**2, 0, weights), self.backlog
        if (
            old is None
            or old.n_rows + len(X) > GROWTH * self.n_rows
            or (errors > SURPRISE * old.usual_errors).any()
        ):
            if old is not None:
                # A run of surprises must not soon come to seem usual.
                errors = np.minimum(errors, 1.05 * old.usual_errors)
            return Backlog(np.zeros((1, 1)), np.zeros((1, 1)), 0, errors)
        root = np.sqrt(weights)[:, None]
        terms *= root
        gram, products = terms.T @ terms, terms.T @ (root * residual)
        return Backlog(
            old.gram + gram, old.products + products, old.n_rows + len(X), old.usual_errors
        )

    def extended(self, chunk: Rows, rng: np.random.Generator) -> "Past":
        """Return the sample after it has been offered the chunk."""
        n_new, X = len(chunk[0]), np.concatenate([self.X, chunk[0]])
        shares = np.append(self.copies, np.ones(n_new))
        centre, spread = column_moments(X, shares / shares.sum())
        farthest = (((chunk[0] - centre) / np.where(spread > 0, spread, np.inf)) ** 2).max(axis=1)
        # In a normal table, a row's farthest cell lies about this far out.
        rarities = np.maximum(farthest / (1 + 2 * np.log(X.shape[1])), 1)
        old = self.y, self.weights, self.real, self.rarities, self.priorities
        new = *chunk[1:], np.ones(n_new), rarities, rarities / (1 - rng.random(n_new))
        columns = [X, *map(np.concatenate, zip(old, new, strict=True))]
        order = np.argsort(-columns[-1])
        threshold = float(columns[-1][order[SAMPLE_ROWS:]].max(initial=self.threshold))
        X, y, weights, real, rarities, priorities = (c[order[:SAMPLE_ROWS]] for c in columns)
        return Past(X, y, weights, real, rarities, priorities, self.n_rows + n_new, threshold)


def _affordable_size(pursuit: Pursuit, n_rows: int) -> int:
    """Return how many atoms so many rows can support."""
    size = min(np.sqrt(n_rows), n_rows / 16)
    if isinstance(pursuit, PenalisedPursuit):
        size = min(max(n_rows / (2 * pursuit.n_parameters() + 4), 4), 2 * np.sqrt(n_rows))
    return min(int(np.ceil(size)), MAX_STREAM_ATOMS)


def _evident_alpha(
    pursuit: PenalisedPursuit, error: float, spread: float, n_rows: int, size: int
) -> float:
    """Return the penalty under which the present model is a typical draw from its prior.

    This is MacKay's evidence rule, with a rough count of the well-determined parameters. It
    would keep a small model small, so it is capped, the more so the less noise there is.
    """
    ceiling = pursuit.noise_level(error, n_rows) * (3 / size + 0.7 * (error / spread) ** 4)
    shares = pursuit.costs() * lengths(pursuit.coef)
    if not len(shares):
        return ceiling
    n_active = shares.sum() ** 2 / (shares @ shares)
    n_fitted = n_active * (pursuit.n_parameters() + 1 + pursuit.coef.shape[1])
    return float(min(n_fitted * error**2 / (n_rows * shares.sum()), ceiling))


def _error_on_new_rows(pursuit: Pursuit, n_new: int) -> tuple[float, float]:
    """Return the error, and the spread of y, which the predictions among the targets understate."""
    error, spread = (
        float(np.sqrt(np.average((part[-n_new:] ** 2).mean(axis=1), 0, pursuit.weights[-n_new:])))
        for part in (pursuit.residual, pursuit.target)
    )
    return min(error, spread := max(spread, 1.0)), spread


def _update_penalised(
    pursuit: PenalisedPursuit,
    size: int,
    spare: int,
    tol: float,
    n_rows: int,
    n_real: int,
    n_new: int,
) -> str:
    """Take on `spare` atoms more than `size`, keep the best, and move them."""
    error, spread = _error_on_new_rows(pursuit, n_new)
    if pursuit.adaptive:
        pursuit.alpha = _evident_alpha(pursuit, error, spread, n_rows, size)
    # The predictions that stand for the lost rows have been shrunk by the penalty already.
    pursuit.alpha *= n_real / n_rows
    pursuit.solve()
    reached = max(error, pursuit.error) <= tol
    if not reached:
        pursuit.prune()
        pursuit.recruit(size + spare)
        pursuit.solve()
        pursuit.shrink(size)
    if isinstance(pursuit, RefinedPursuit):
        pursuit.move(1, 25, len(pursuit.X))
    if reached:
        return "tol" if tol else "exact_fit"
    return "rank" if len(pursuit.atoms) < size else "n_atoms"


def _grow_while_evident(pursuit: Pursuit, size: int, tol: float) -> str:
    """Add atoms that match the residual better than the best of them would match noise.

    The match is measured against its own scatter over the rows, so a few rows cannot carry it.
    """
    stopped = "n_atoms"
    while stopped == "n_atoms" and len(pursuit.atoms) < size:
        before, pull = vars(pursuit).copy(), pursuit.weighted_residual
        stopped = pursuit.grow(len(pursuit.atoms) + 1, tol)
        if stopped == "n_atoms":
            terms = pursuit.centred_values(pursuit.atoms[-1:])[0] * pull
            evidence = (terms.sum(axis=0) ** 2).sum() / (terms**2).sum(axis=0).mean()
            if evidence < 3 + 0.3 * (pursuit.atoms.shape[1] + pull.shape[1]):
                pursuit.__dict__ = before
                break
    return stopped


@one_blas_thread()
def update(
    pursuit: Pursuit,
    rows: Rows,
    start: Expansion | None,
    *,
    size: int | None,
    tol: float,
    n_rows: int,
    n_real: int,
    n_new: int,
) -> str:
    """Carry a model on to a pursuit's rows, whose last `n_new` are new; say why growth ended.

    Of the `n_rows` rows that these stand for, `n_real` have their own targets.
    """
    start = start or pursuit.snapshot()
    if isinstance(pursuit, PenalisedPursuit):
        pursuit.resume(start)
    limit = size or max(_affordable_size(pursuit, n_rows), len(start.atoms))
    # Even at full size, some atoms are swapped for better ones.
    spare = -(-limit // 16)
    if isinstance(pursuit, PenalisedPursuit):
        stopped = _update_penalised(pursuit, limit, spare, tol, n_rows, n_real, n_new)
        if size is None:
            pursuit.prune()
    elif isinstance(pursuit, StepwisePursuit):
        pursuit.revise(start, limit - spare)
        if size is None:
            stopped = _grow_while_evident(pursuit, limit, tol)
        else:
            stopped = pursuit.grow(limit, tol)
    return "rows" if size is None and stopped == "n_atoms" else stopped
