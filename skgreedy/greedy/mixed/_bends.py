"""Bends: functions of one column. They are atoms, and also what the ridges are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.saving import record
from skgreedy._core.typing import Array
from skgreedy.greedy._scaling import Scaling
from skgreedy.greedy.dictionaries._box_search import Bins
from skgreedy.greedy.mixed._base import Grower, Start, Term

# With t = gain * (x[column] - origin), a ramp is t clipped to [-1, 1]. The other bend is
# t / sqrt(1 + (t / SOFT_LIMIT)**2), which is nearly straight within the data and bounded beyond.
BEND = np.dtype([("column", "i4"), ("is_ramp", "i4"), ("origin", "f8"), ("gain", "f8")])
SOFT_LIMIT = 3.0
FARTHEST = 1e100  # Keeps the square of t finite.
# A column has up to so many ramps between its quantiles, and all columns together so many.
RAMPS_A_COLUMN, MAX_RAMPS = 7, 400
# A step adds so many bends, and goes this share of a Newton step with this penalty, in rows.
N_ADDED, RATE, PENALTY = 6, 0.5, 30.0


def choose_bends(X: Array, scaling: Scaling, bins: Bins, columns: Array) -> Array:
    """Return a soft bend for each of the `columns` that varies, and then their ramps."""
    columns = columns[(bins.n_cuts[columns] > 0) & (scaling.gain[columns] > 0)]
    soft = np.zeros(len(columns), BEND)
    soft["column"], soft["origin"] = columns, scaling.mean[columns]
    soft["gain"], binary = scaling.gain[columns], bins.n_cuts[columns] == 1
    # By its spread, a rare category would be far out.
    soft["gain"][binary] = 2 / np.ptp(X[:, columns[binary]].astype(float), axis=0)
    numeric = columns[~binary]
    count = min(RAMPS_A_COLUMN, MAX_RAMPS // max(len(numeric), 1))
    if count < 2:
        return soft
    ordered = np.sort(X[:: 1 + len(X) // 8192, numeric].astype(float), axis=0)
    knots = ordered[np.linspace(0, len(ordered) - 1, count + 1).astype(int)].T
    rising = knots[:, 1:] - knots[:, :-1] > 1e-9 * scaling.std[numeric, None]
    column, k = np.nonzero(rising & (rising.sum(axis=1, keepdims=True) > 1))
    low, high, ramps = knots[column, k], knots[column, k + 1], np.ones(len(k), BEND)
    ramps["column"], ramps["origin"] = numeric[column], (low + high) / 2
    ramps["gain"] = 2 / (high - low)
    return np.concatenate([soft, ramps])


@kernel
def _bend(columns: Array, bends: Array, out: Array) -> None:
    for k in range(len(bends)):
        column, origin, gain, bent = (
            columns[bends[k].column],
            bends[k].origin,
            bends[k].gain,
            out[k],
        )
        if bends[k].is_ramp:
            for i in range(len(column)):
                bent[i] = min(max((column[i] - origin) * gain, -1.0), 1.0)
        else:
            for i in range(len(column)):
                t = min(max((column[i] - origin) * gain, -FARTHEST), FARTHEST)
                bent[i] = t / np.sqrt(1 + (t / SOFT_LIMIT) ** 2)


def bend_values(X: Array, bends: Array) -> Array:
    out = np.empty((len(bends), len(X)))
    _bend(X.T.astype(float, order="C"), bends, out)
    return out.T


def bend_gradient(X: Array, bends: Array, coef: Array) -> Array:
    """Return the gradient of the bends times `coef`, which may differ from row to row."""
    t = ((X[:, bends["column"]] - bends["origin"]) * bends["gain"]).clip(-FARTHEST, FARTHEST)
    slopes = np.where(bends["is_ramp"], (t >= -1) & (t < 1), (1 + (t / SOFT_LIMIT) ** 2) ** -1.5)
    gradient = np.zeros(X.shape)
    np.add.at(gradient.T, bends["column"], (slopes * bends["gain"] * coef).T)
    return gradient


def bend_sources(bends: Array, names: Sequence[str]) -> list[str]:
    sources = []
    for column, is_ramp, origin, gain in bends.tolist():
        t = f"{gain!r}*({names[column]} - {origin!r})"
        # Not Min and Max, which take SymPy far longer.
        ramp, soft = f"(Abs({t} + 1) - Abs({t} - 1))/2", f"{t}/sqrt(1 + ({t}/{SOFT_LIMIT!r})**2)"
        sources.append(ramp if is_ramp else soft)
    return sources


class BentRows:
    """The centred bends of all rows, and a last column of ones."""

    def __init__(self, X: Array, bends: Array) -> None:
        self.bends, self.values = bends, np.ones((len(X), len(bends) + 1), np.float32)
        for start in range(0, len(X), 512):
            self.values[start : start + 512, :-1] = bend_values(X[start : start + 512], bends)
        self.means = self.values[:, :-1].mean(axis=0, dtype=float).astype(np.float32)
        self.values[:, :-1] -= self.means
        self.squares = np.einsum("ij,ij->j", self.values, self.values) / len(X)

    def positions(self, bends: Array) -> list[int]:
        known = {bend: k for k, bend in enumerate(self.bends.tolist())}
        return [known[bend] for bend in bends.tolist()]


@record
@dataclass(frozen=True)
class BendTerm(Term):
    kind = "bend"
    bends: Array

    def values(self, X: Array) -> Array:
        return bend_values(X, self.bends)

    def gradient(self, X: Array, coef: Array) -> Array:
        return bend_gradient(X, self.bends, coef)

    def sources(self, names: Sequence[str]) -> list[str]:
        return bend_sources(self.bends, names)


class BendGrower(Grower):
    """Takes the bends that best match the gradient, then a Newton step in all that it has."""

    def __init__(self, bent: BentRows, max_size: int, start: Start) -> None:
        super().__init__(bent.values, start)
        self.bent, self.max_size = bent, min(max_size, len(bent.bends))
        # The constant comes first.
        self.chosen = np.array([-1, *(bent.positions(start.term.bends) if start.term else [])])
        self.coef = np.zeros((1, len(start.scales)), np.float32)
        if start.term:
            self.coef = np.vstack([self.coef, start.term.coef])

    def step(self, gradient: Array, curvature: Array, importance: Array) -> None:
        products, weights = self.bent.values.T @ gradient, curvature.max(axis=1)
        scores = products**2 @ importance / (self.bent.squares * weights.sum() + PENALTY)
        scores[self.chosen] = -1
        new = np.argsort(-scores)[: np.clip(self.max_size + 1 - len(self.chosen), 0, N_ADDED)]
        self.chosen = np.append(self.chosen, new)
        values = self.bent.values.take(self.chosen, axis=1)
        rooted = values * np.sqrt(weights)[:, None]
        hessian = (rooted.T @ rooted).astype(float)
        hessian += np.diag(PENALTY + 1e-5 * hessian.diagonal())
        step = (-RATE * np.linalg.solve(hessian, products[self.chosen])).astype(np.float32)
        self.output = self.output + values @ step
        step[: len(self.coef)] += self.coef
        self.coef = step

    @property
    def size(self) -> int:
        return len(self.chosen) - 1

    def state(self) -> tuple[Array, Array]:
        return self.chosen[1:], self.coef[1:]

    def term(self, state: tuple[Array, Array]) -> Term:
        chosen, coef = state
        return BendTerm(coef, self.bent.means[chosen], self.bent.bends[chosen])
