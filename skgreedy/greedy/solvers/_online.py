"""Learn from a stream with a bounded number of rows in hand.

A sample of the past is kept. Each of its rows stands for itself, with its own target,
and for its share of the rows that are gone, with the model's prediction as the target: the
model is the record of what those rows taught. An update fits the sample and the new chunk
together, so the solver is the one that `fit` uses.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.parallel import one_blas_thread
from skgreedy._core.samples import Reservoir, Samples, Summary
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._base import Dictionary, sample_rows
from skgreedy.greedy.rules._base import Checkpoint, RowCounts, Settings

# The rows between updates, and the fewest that a short half-life may ask for.
CHUNK_ROWS, LEAST_CHUNK_ROWS = 1024, 64
RESERVOIR_ROWS = MAX_BUFFERED_ROWS - CHUNK_ROWS
# A row of less weight than this, against a new one, is forgotten.
FADED = 1e-3
# After so many rows, atoms are sought only when the stream has grown by a share, or on a surprise.
MATURE_ROWS, GROWTH = 1 << 14, 1 / 8
# A chunk is a surprise if its squared error is so many times the usual one, which may rise only
# by the second factor, lest a run of surprises soon seem usual.
SURPRISE, USUAL_RISE = 1.4, 1.05
# The summary of a fit looks at so many numbers of X, within limits on the rows. It has a group
# for so many of them.
SUMMARY_SIZE, MIN_SUMMARY_ROWS, MAX_SUMMARY_ROWS = 1 << 17, 32, 2048
ROWS_A_GROUP, SCALING_ROWS = 32, 256


def _summary(samples: Samples, rng: np.random.Generator) -> Summary:
    """Summarise rows in groups, each of those nearest to a random one."""
    most = min(max(SUMMARY_SIZE // samples.X.shape[1], MIN_SUMMARY_ROWS), MAX_SUMMARY_ROWS)
    X, _, weights = samples.take(sample_rows(len(samples.X), most, rng))
    centre, _, gain = Scaling.of(X, np.ones(len(X)))
    Z = (X - centre) * gain
    groups = cdist(Z, rng.permutation(Z)[::ROWS_A_GROUP]).argmin(axis=1)
    weights = weights * (samples.weights.sum() / weights.sum())
    return Summary.of(X, weights, groups, np.zeros(len(X), int))


@record
@dataclass(frozen=True)
class GreedyState:
    """What further learning needs, after `n_rows` rows.

    The reservoir holds X, y, weights, whether each row is real, and its importance. That is higher
    for an unusual row, so the few of a rare category stay. After `fit`, there is only a summary.
    """

    alpha: float
    relevance: Array
    n_rows: float = 0
    summary: Summary | None = None
    reservoir: Reservoir = field(default_factory=Reservoir)
    # For one dictionary under the squared error: the Gram matrix of the atoms and a constant, over
    # all rows so far; the rows since atoms were last sought; and the usual squared errors.
    gram: Array | None = None
    n_since_search: int = 0
    usual_errors: Array | None = None

    @classmethod
    def empty(cls, like: Samples) -> GreedyState:
        none = np.empty(0)
        reservoir = Reservoir((like.X[:0], like.y[:0], none, none, none))
        return cls(0.0, np.ones(like.X.shape[1]), reservoir=reservoir)

    @classmethod
    def after_fit(cls, alpha: float, relevance: Array, rows: Samples, seed: int) -> GreedyState:
        return cls(alpha, relevance, len(rows.X), _summary(rows, np.random.default_rng(seed)))

    def with_reservoir(self, like: Samples, rng: np.random.Generator) -> GreedyState:
        """Replace a summary by rows that are drawn from it."""
        if self.summary is None:
            return self
        count = int(min(self.n_rows, RESERVOIR_ROWS))
        X, y = self.summary.draw(count, rng)[0], np.zeros((count, like.y.shape[1]))
        weights, copies = (
            np.full(count, self.summary.masses.sum() / self.n_rows),
            self.n_rows / count,
        )
        arrays = X, y, weights, np.zeros(count), np.ones(count)
        reservoir = Reservoir(arrays, copies / (1 - rng.random(count)), copies)
        return replace(self, summary=None, reservoir=reservoir)

    @property
    def is_real(self) -> Array:
        return self.reservoir.arrays[3]

    @property
    def copies(self) -> Array:
        """How many rows each one stands for."""
        return np.maximum(self.reservoir.threshold / self.reservoir.arrays[4], 1)

    @cached_property
    def scaling(self) -> Scaling:
        if self.summary is not None:
            X = self.summary.draw(SCALING_ROWS, np.random.default_rng(0))[0]
            return Scaling.of(X, np.ones(len(X)))
        return Scaling.of(self.reservoir.arrays[0], self.reservoir.arrays[2] * self.copies)

    def embed(self, X: Array) -> Array:
        """Return rows as (z, 1), where z has a length of about 1."""
        (centre, _, gain), Z = self.scaling, np.ones((len(X), X.shape[1] + 1))
        np.multiply(X - centre, gain / np.sqrt(len(gain)), out=Z[:, :-1])
        return Z

    @property
    def real_share(self) -> float:
        """The share of the past's weight for which the rows are in hand, with their targets."""
        weights = self.reservoir.arrays[2]
        return float(weights @ self.is_real / (weights @ self.copies)) if len(weights) else 1.0

    def decayed(self, decay: float) -> GreedyState:
        """Return the state once all rows so far count less, by a factor."""
        if decay == 1:
            return self
        X, y, weights, is_real, importance = self.reservoir.arrays
        arrays = X, y, weights * decay, is_real, importance * decay
        reservoir = replace(self.reservoir.scaled(decay), arrays=arrays)
        reservoir = reservoir.take(arrays[4] * self.copies > FADED)
        gram = None if self.gram is None else self.gram * decay
        return replace(self, n_rows=self.n_rows * decay, reservoir=reservoir, gram=gram)

    def rows_with(self, chunk: Samples) -> Samples:
        """Return the reservoir's rows, weighted to stand for the past, and then the chunk."""
        X, y, weights = self.reservoir.arrays[:3]
        return Samples(*map(np.concatenate, zip((X, y, weights * self.copies), chunk, strict=True)))

    def widened(self, n_new: int) -> GreedyState:
        relevance, summary = np.append(self.relevance, np.ones(n_new)), self.summary
        reservoir, summary = self.reservoir.widened(n_new), summary and summary.widened(n_new)
        return replace(self, relevance=relevance, reservoir=reservoir, summary=summary)

    def relabelled(self, new_codes: Array) -> GreedyState:
        """Follow a classifier's targets, which are class codes, to their new values."""
        if self.summary is not None:
            return self
        X, y, *rest = self.reservoir.arrays
        arrays = X, new_codes[y.astype(int)].astype(float), *rest
        return replace(self, reservoir=replace(self.reservoir, arrays=arrays))

    def typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        if self.summary is not None:
            return self.summary.draw(count, rng)[0]
        odds = self.copies / self.copies.sum()
        return self.reservoir.arrays[0][rng.choice(len(odds), count, p=odds)]

    def with_targets(self, rows: Samples, model: Expansion, dictionary: Dictionary) -> Samples:
        """Mix the model's predictions, for the rows that are gone, into the reservoir's targets."""
        X, y, _ = rows.take(slice(len(self.reservoir)))
        predicted = model.predict(dictionary, X)
        y = predicted + (y - predicted) * (self.is_real / self.copies)[:, None]
        return rows._replace(y=np.concatenate([y, rows.y[len(y) :]]))

    def after_errors(self, errors: Array, n_new: int) -> GreedyState:
        """Note a chunk's mean squared errors. If a search for atoms is due, no rows have waited."""
        usual, n_waited = self.usual_errors, self.n_since_search + n_new
        if self.n_rows < MATURE_ROWS or usual is None:
            return replace(self, n_since_search=0, usual_errors=errors)
        if n_waited > GROWTH * self.n_rows or (errors > SURPRISE * usual).any():
            usual, n_waited = np.minimum(errors, USUAL_RISE * usual), 0
        return replace(self, n_since_search=n_waited, usual_errors=usual)

    def extended(self, chunk: Samples, rng: np.random.Generator) -> GreedyState:
        """Return the state after its reservoir has been offered the chunk."""
        ones, X = np.ones(len(chunk.X)), np.concatenate([self.reservoir.arrays[0], chunk.X])
        centre, _, gain = Scaling.of(X, np.append(self.copies, ones))
        farthest = (((chunk.X - centre) * gain) ** 2).max(axis=1)
        # In a normal table, a row's farthest value lies about this far out.
        importance = np.maximum(farthest / (1 + 2 * np.log(len(gain))), 1)
        reservoir = self.reservoir.added(
            (*chunk, ones, importance), RESERVOIR_ROWS, rng, importance
        )
        return replace(self, n_rows=self.n_rows + len(ones), reservoir=reservoir)


@one_blas_thread()
def update(
    settings: Settings,
    rows: Samples,
    state: GreedyState,
    start: Checkpoint | None,
    size: int | None,
    rng: np.random.Generator,
) -> Checkpoint:
    """Carry a model on to `rows`, which are the state's `rows_with` a new chunk."""
    n_new = len(rows.X) - len(state.reservoir)
    counts = RowCounts(state.n_rows + n_new, state.n_rows * state.real_share + n_new, n_new)
    if start is not None:
        rows = state.with_targets(rows, start.expansion, settings.dictionary)
    original, units = settings.begin(rows, int(rng.integers(2**31)))
    rule, start = original.standardised(start and start.scaled(1 / units))
    stopped = rule.update(start or rule.checkpoint(), size, counts)
    stop_reason = "rows" if size is None and stopped == "n_atoms" else stopped
    return original.restored(rule).solution(stop_reason, units)
