"""Fine-tune a codebook on rows at hand, held in check by rows that are held out."""

from dataclasses import replace

import numpy as np

from skgreedy._core.progress import progress
from skgreedy._core.typing import Array
from skgreedy.annealing import _kernels as kernels
from skgreedy.annealing._codebook import DOUBT, Codebook, Rows
from skgreedy.annealing._scales import WIDE
from skgreedy.annealing._tuning import Tuner

_ROUNDS = 8
_SAMPLE = 2048
_BATCH = 256
# Tuning a little hotter than the calibrated temperature widens the margins.
_WARMTH = 1.2


def best_sharpness(codebook: Codebook, rows: Rows, reach: float = 4.0) -> tuple[float, float]:
    """Return the factor on the scores, from 1 / reach to reach, of least log loss; and the loss."""
    # A light prior keeps the factor near 1 when the rows say little, as when none is wrong.
    centre, spacing = 0.0, np.log(reach) / 2
    while True:
        logs = centre + spacing * np.arange(-2, 3)
        doubts = codebook.doubts(rows, np.exp(logs).tolist())
        losses = -np.log(1 + DOUBT - doubts) @ rows.weights / rows.weights.sum()
        losses += 0.5 * (logs / np.log(reach)) ** 2 / len(rows.Z)
        best = int(losses.argmin())
        if spacing < 0.75:
            break
        centre, spacing = logs[best], spacing / 3
    shift = 0.0
    if 0 < best < 4:
        below, at, above = losses[best - 1 : best + 2]
        shift = (below - above) / (2 * (below - 2 * at + above) + 1e-300)
    return float(np.exp(logs[best] + spacing * shift)), float(losses[best])


def typical_distance(codebook: Codebook, rows: Rows) -> float:
    """Return the divergence from a typical row to its prototype."""
    distances = codebook.nearest(rows.Z, rows.beam)[1]
    return float(np.median(distances[distances > 1e-12])) if distances.max() > 1e-12 else 1.0


def margin_temperature(codebook: Codebook, rows: Rows) -> tuple[float, float]:
    """Return a temperature at which most rows still feel a rival class, and the error rate."""
    scores = codebook.score(rows.Z, rows.beam)
    own = scores.per_candidate(codebook.labels) == rows.targets
    right = np.where(own, scores.values, kernels.ABSENT).max(axis=0)
    wrong = np.where(own, kernels.ABSENT, scores.values).max(axis=0)
    margins = np.abs(right - wrong)[np.minimum(right, wrong) > kernels.ABSENT / 2]
    margins = margins.astype(float) * codebook.temperature
    # Smaller margins are ties, as between classes that share a point.
    margins = margins[margins > 1e-9]
    temperature = 0.35 * float(np.median(margins)) if len(margins) else 1.0
    return temperature, float(np.average(wrong > right, weights=rows.weights))


def calibrated(codebook: Codebook, sample: Rows) -> Codebook:
    """Return an untuned classifier at the temperature that suits its posterior."""
    codebook = replace(codebook, temperature=margin_temperature(codebook, sample)[0] / 2)
    return codebook.sharpened(best_sharpness(codebook, sample)[0])


def prepare(codebook: Codebook, sample: Rows) -> tuple[Codebook, Tuner]:
    """Return the codebook at the temperature at which to tune it, and a tuner that suits it."""
    distance = typical_distance(codebook, sample)
    tuner = Tuner(float(np.sqrt(distance / codebook.points.shape[1])))
    if codebook.models is None:
        temperature, error = margin_temperature(codebook, sample)
        # Where classes hardly overlap, single prototypes matter and there is no noise to resist.
        tuner.dropout = 0.2 * min(1, error / 0.07)
        tuner.sharing = float(codebook.space.euclidean and codebook.points.shape[1] > WIDE)
        # Class weights may shift the odds by more than tuning could make up for.
        size, weights = codebook.labels.max() + 1, sample.weights / sample.weights.mean()
        totals = np.bincount(sample.targets, weights, size)
        counts = np.bincount(sample.targets, minlength=size)
        odds = np.where(counts > 0, totals / np.maximum(counts, 1), 1)
        codebook = replace(
            codebook,
            tuned_classes=True,
            bias=np.log(odds).astype(codebook.bias.dtype)[codebook.labels],
        )
    else:
        temperature, tuner.dropout = 2 * distance, 0.1
        tuner.residual = float(np.sqrt(codebook.mistakes(sample)[1].mean()))
    return replace(codebook, temperature=temperature), tuner


class Training:
    """A run of fine-tuning on some of the rows."""

    def __init__(
        self,
        codebook: Codebook,
        rows: Rows,
        train: Array,
        rng: np.random.Generator,
        verbose: bool,
        effort: float = 1.0,
    ) -> None:
        self.rows, self.train, self.rng, self.verbose = rows, train, rng, verbose
        sample = rows.take(rng.permutation(train)[:_SAMPLE])
        self.codebook, self.tuner = prepare(codebook, sample)
        # Each step updates every prototype, so batches grow with them: the cost a row stays level.
        candidates = len(codebook.score(sample.Z[:64], sample.take(slice(64)).beam).values)
        self.batch = int(_BATCH * np.clip(len(codebook) / candidates / 4, 1, 3))
        self.batch *= (2 if codebook.points.shape[1] > 256 else 1) * (1 + len(codebook) // 20_000)
        self.n_steps = int(12 * np.sqrt(len(train)) * _BATCH / self.batch)
        self.n_steps = max(int(self.n_steps * effort), 60)
        self.batch = min(self.batch, len(train))
        # The more numbers there are to learn from each row, the more they must be tied together.
        crowding = codebook.points.size / len(train) / 20
        crowding = min(crowding**2, 2 * crowding, 20.0)
        self.tuner.sharing *= 1 + 0.6 * min(crowding, 5)
        self.tuner.shrinkage = 1.5 * crowding / self.n_steps
        self._doubts = np.ones(len(rows.Z), np.float32)
        self._queue, self._odds = np.zeros(0, int), np.ones(len(rows.Z), np.float32)

    def _next_batch(self) -> tuple[Array, Rows]:
        """Draw rows. Those that are surely right come up less often, and then count for more."""
        while len(self._queue) < self.batch:
            if self.codebook.models is None:
                self._odds = np.clip(20 * self._doubts, 0.02, 1)
            drawn = self.train[self.rng.random(len(self.train)) < self._odds[self.train]]
            self._queue = np.concatenate([self._queue, self.rng.permutation(drawn)])
        chosen, self._queue = self._queue[: self.batch], self._queue[self.batch :]
        rows = self.rows.take(chosen)
        return chosen, rows._replace(weights=rows.weights / self._odds[chosen])

    def _advance(self, paces: Array) -> None:
        for pace in paces:
            chosen, rows = self._next_batch()
            self.codebook, errors = self.tuner.step(self.codebook, rows, pace, self.rng)
            self._doubts[chosen] = np.fmax(self._doubts[chosen] / 8, errors)

    def run(self, held_out: Rows | None = None) -> None:
        """Tune at a falling pace. `held_out` warms a classifier that grows too sure of itself."""
        paces = np.minimum(1, np.linspace(1.5, 0, self.n_steps + _ROUNDS, endpoint=False))
        rounds = np.array_split(paces, _ROUNDS)
        for number, part in enumerate(progress(rounds, self.verbose, "fine-tuning")):
            self._advance(part)
            if held_out is not None and self.codebook.models is None and number < _ROUNDS - 2:
                factor = best_sharpness(self.codebook, held_out)[0] / _WARMTH
                self.codebook = self.codebook.warmed(factor**-0.5)

    def finish_on_all_rows(self) -> None:
        """Let the rows that were held out have their say, briefly."""
        self.train, self._queue = np.arange(len(self.rows.Z)), self._queue[:0]
        self._advance(np.linspace(0.3, 0, self.n_steps // 6, endpoint=False))


def judge(codebook: Codebook, held_out: Rows) -> tuple[float, float]:
    """Return the factor that calibrates the scores, and the loss on held-out rows after it."""
    if codebook.models is None:
        return best_sharpness(codebook, held_out)
    return 1.0, float(np.average(codebook.mistakes(held_out)[1], weights=held_out.weights))
