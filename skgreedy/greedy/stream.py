"""Learn from a stream with a bounded number of rows in hand.

A uniform sample of the past is kept. Each of its rows stands for itself, with its own target,
and for its share of the rows that are gone, with the model's prediction as the target: the
model is the record of what those rows taught. An update fits the sample and the new chunk
together, so the solver is the one that `fit` uses.
"""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._blocks import one_blas_thread
from skgreedy._saving import record
from skgreedy._stream import MAX_BUFFERED_ROWS
from skgreedy._typing import Array
from skgreedy.greedy.dictionary import Dictionary, column_moments
from skgreedy.greedy.expansion import Expansion
from skgreedy.greedy.penalised import PenalisedPursuit
from skgreedy.greedy.pursuit import Pursuit
from skgreedy.greedy.refined import RefinedPursuit
from skgreedy.greedy.ridge_search import lengths
from skgreedy.greedy.selection import Rows

CHUNK_ROWS = 1024
SAMPLE_ROWS = MAX_BUFFERED_ROWS - CHUNK_ROWS
RHO = 0.5
CAP = 160
PER = 4
STEPS = 30
ROUNDS = 1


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


@record
@dataclass
class Past:
    """A uniform sample of the `n_rows` rows so far. One that is not `real` came from a sketch."""

    X: Array
    y: Array
    weights: Array
    real: Array
    n_rows: int

    @classmethod
    def empty(cls, n_features: int, n_outputs: int) -> "Past":
        return cls(np.empty((0, n_features)), np.empty((0, n_outputs)), np.empty(0), np.empty(0), 0)

    @classmethod
    def imagined(cls, sketch: Sketch, n_outputs: int, rng: np.random.Generator) -> "Past":
        count = min(sketch.n_rows, SAMPLE_ROWS)
        y, weights = np.zeros((count, n_outputs)), np.full(count, sketch.mean_weight)
        return cls(sketch.draw(count, rng), y, weights, np.zeros(count), sketch.n_rows)

    def rows_with(self, chunk: Rows, model: Expansion | None, dictionary: Dictionary) -> Rows:
        """Return rows that stand for the whole past, followed by the chunk."""
        if model is None:
            return chunk
        copies = self.n_rows / len(self.X)
        predicted = model.predict(dictionary, self.X)
        y = predicted + (self.y - predicted) * (self.real / copies)[:, None]
        X, y, weights = map(
            np.concatenate, zip((self.X, y, self.weights * copies), chunk, strict=True)
        )
        return X, y, weights

    def extended(self, chunk: Rows, rng: np.random.Generator) -> "Past":
        """Return the sample after reservoir sampling of the chunk."""
        held, n_new = len(self.X), len(chunk[0])
        kept = np.arange(held + n_new)
        if len(kept) > SAMPLE_ROWS:
            n_taken = rng.binomial(SAMPLE_ROWS, n_new / (self.n_rows + n_new))
            n_taken = int(np.clip(n_taken, SAMPLE_ROWS - held, n_new))
            old = rng.choice(held, SAMPLE_ROWS - n_taken, replace=False)
            kept = np.append(old, held + rng.choice(n_new, n_taken, replace=False))
        pairs = zip(
            (self.X, self.y, self.weights, self.real), (*chunk, np.ones(n_new)), strict=True
        )
        X, y, weights, real = (np.concatenate(pair)[kept] for pair in pairs)
        return Past(X, y, weights, real, self.n_rows + n_new)


def _affordable_size(pursuit: Pursuit, n_rows: int, held: int) -> int:
    """Return how many atoms so many rows can support."""
    if isinstance(pursuit, PenalisedPursuit):
        size = min(n_rows / (PER * (pursuit.n_parameters() + 2)), CAP)
        size = min(max(size, 4), 2 * np.sqrt(n_rows))
    else:
        size = min(np.sqrt(n_rows), n_rows / 16, 256)
    return max(int(np.ceil(size)), held)


def _evident_alpha(pursuit: PenalisedPursuit, error: float, n_rows: int, size: int) -> float:
    """Return the penalty under which the present model is a typical draw from its prior.

    This is MacKay's evidence rule, with a rough count of the well-determined parameters.
    """
    shares = pursuit.costs() * lengths(pursuit.coef)
    ceiling = 2 * pursuit.noise_level(error, n_rows) / size**0.5
    if not len(shares):
        return ceiling / size**0.5
    n_active = shares.sum() ** 2 / (shares @ shares)
    n_fitted = RHO * n_active * (pursuit.n_parameters() + 1 + pursuit.coef.shape[1])
    return float(min(n_fitted * error**2 / (n_rows * shares.sum()), ceiling))


@one_blas_thread()
def update(
    pursuit: Pursuit,
    start: Expansion,
    size: int | None,
    tol: float,
    n_rows: int,
    n_new: int,
) -> str:
    """Carry a model on to a pursuit's rows, whose last `n_new` are new; say why growth ended."""
    held = len(start.atoms)
    if start.relevance is not None:
        pursuit.relevance = start.relevance
    limit = size or _affordable_size(pursuit, n_rows, held)
    # At full size, make room for better atoms.
    room = -(-limit // 16) if held >= limit else 0
    if not isinstance(pursuit, PenalisedPursuit):
        pursuit.revise(start, limit - room)
        stopped = pursuit.grow(limit, tol)
        return "rows" if stopped == "n_atoms" and size is None else stopped
    fresh = slice(-n_new, None)
    misses = start.predict(pursuit.dictionary, pursuit.X[fresh]) - pursuit.y_mean
    misses = ((misses - pursuit.target[fresh]) ** 2).mean(axis=1)
    error = min(float(np.sqrt(np.average(misses, weights=pursuit.weights[fresh]))), 1.0)
    if pursuit.adaptive:
        pursuit.atoms, pursuit.coef = start.atoms, start.coef
        start = replace(start, alpha=_evident_alpha(pursuit, error, n_rows, limit))
    pursuit.revise(start, limit)
    reached = tol > 0 and max(error, pursuit.error) <= tol
    if not reached:
        pursuit.recruit(limit + room)
        pursuit._solve()
        pursuit.shrink(limit)
    if isinstance(pursuit, RefinedPursuit):
        pursuit.move(ROUNDS, STEPS, len(pursuit.X))
    if size is None:
        pursuit.prune()
    return (
        "tol"
        if reached
        else "rows"
        if size is None
        else "n_atoms"
        if len(pursuit.atoms) == size
        else "rank"
    )
