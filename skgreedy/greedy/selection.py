"""Choose the number of atoms and the penalty on held-out rows, then fit on all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from skgreedy._blocks import map_tasks, one_blas_thread
from skgreedy._typing import Array
from skgreedy.greedy.expansion import Expansion
from skgreedy.greedy.penalised import PenalisedPursuit, next_size
from skgreedy.greedy.pursuit import Pursuit, Tick
from skgreedy.greedy.refined import RefinedPursuit

# A larger model must lower the held-out squared error by this factor.
IMPROVEMENT = 0.995
# Stages without improvement before growth stops.
PATIENCE = 3

Rows = tuple[Array, Array, Array]
Splits = Sequence[tuple[Array, Array]]
Begin = Callable[[Array, Array, Array], Pursuit]


def default_splits(n_rows: int, seed: int) -> Splits:
    """Return as many of five shuffled folds as it takes to hold out 2,000 rows."""
    order = np.random.default_rng(seed).permutation(n_rows)
    folds = np.array_split(order, min(5, n_rows))
    folds = folds[: -(-2000 // len(folds[0]))]
    return [(np.flatnonzero(~np.isin(np.arange(n_rows), fold)), np.sort(fold)) for fold in folds]


@dataclass
class Fold:
    """A run on some rows, and the rows that judge it."""

    pursuit: Pursuit
    held_out: Rows
    reason: str = "n_atoms"

    def loss(self, model: Expansion) -> float:
        X, y, weights = self.held_out
        return float((weights @ (model.predict(self.pursuit.dictionary, X) - y) ** 2).sum())

    def stage_losses(self, size: int) -> Array:
        """Return the loss with 0, 1, ... `size` atoms, for a rule whose stages are its steps."""
        X, y, weights = self.held_out
        errors = self.pursuit.expansion().stage_errors(self.pursuit.dictionary, X, y, weights)
        losses = np.vstack([weights @ (y - self.pursuit.y_mean) ** 2, errors * weights.sum()])
        return np.pad(losses.sum(axis=1), (0, size + 1 - len(losses)), mode="edge")


def _grow(size: int, tol: float, fold: Fold) -> Fold:
    if fold.reason == "n_atoms":
        fold.reason = fold.pursuit.grow(size, tol)
    return fold


def _repenalise(factor: float, task: tuple[Fold, Expansion]) -> Expansion:
    pursuit = cast(PenalisedPursuit, task[0].pursuit)
    pursuit.resume(replace(task[1], alpha=factor * task[1].alpha))
    pursuit.settle()
    return pursuit.expansion()


class Selection:
    """Grows one model on each fold, in step."""

    def __init__(self, folds: list[Fold], tol: float, n_jobs: int | None, tick: Tick) -> None:
        self.folds, self.tol, self.n_jobs, self.tick = folds, tol, n_jobs, tick
        self.size = 0
        self.models = self._snapshot()

    def _snapshot(self) -> list[Expansion]:
        return [fold.pursuit.expansion() for fold in self.folds]

    def _loss(self, models: list[Expansion]) -> float:
        return sum(map(Fold.loss, self.folds, models))

    def _advance(self, limit: int) -> bool:
        """Grow by one stage, or return False if no fold can."""
        if self.size >= limit or all(fold.reason != "n_atoms" for fold in self.folds):
            return False
        self.size = next_size(self.size, limit)
        self.folds = list(map_tasks(partial(_grow, self.size, self.tol), self.folds, self.n_jobs))
        self.tick(self.size)
        return True

    def grow_to(self, size: int) -> None:
        while self._advance(size):
            pass
        self.models = self._snapshot()

    def choose_size(self) -> tuple[int, str]:
        """Return the best size, and what ended the search. `models` is left at that size."""
        limit = self.folds[0].pursuit.max_size
        staged = isinstance(self.folds[0].pursuit, PenalisedPursuit)
        best_size, n_failures = 0, 0
        best = constant = self._loss(self.models)
        while self._advance(limit):
            n_failures += 1
            if staged:
                models = self._snapshot()
                if (loss := self._loss(models)) < IMPROVEMENT * best:
                    best, best_size, self.models, n_failures = loss, self.size, models, 0
            else:
                losses = np.sum([fold.stage_losses(self.size) for fold in self.folds], axis=0)
                best_size = int(np.argmax(IMPROVEMENT * losses <= losses.min()))
                if losses.min() < IMPROVEMENT * best:
                    best, n_failures = losses.min(), 0
            # Some targets show nothing until several atoms work together.
            if n_failures >= PATIENCE and self.size >= (15 if best < 0.9 * constant else 41):
                return best_size, "validation"
        if best_size < min(len(fold.pursuit.atoms) for fold in self.folds):
            return best_size, "validation"
        reason = self.folds[0].reason
        return best_size, "max_atoms" if reason == "n_atoms" else reason

    def choose_alpha(self) -> None:
        """Walk the penalty of `models` up, or else down, while the held-out loss falls."""
        best = self._loss(self.models)
        for factor in (2.5, 1 / 2.5):
            origin = self.models
            for _ in range(8):
                tasks = list(zip(self.folds, self.models, strict=True))
                models = list(map_tasks(partial(_repenalise, factor), tasks, self.n_jobs))
                self.tick(len(models[0].atoms))
                if (loss := self._loss(models)) >= best:
                    break
                self.models, gain, best = models, loss / best, loss
                if gain > IMPROVEMENT and factor < 1:
                    break
            if self.models is not origin:
                return


def _make_folds(begin: Begin, rows: Rows, splits: Splits, rng: np.random.Generator) -> list[Fold]:
    # More rows than this would change the choice little.
    most = min(max((1 << 23) // rows[0].shape[1], 8192), 1 << 16)

    def take(index: Array) -> Rows:
        if len(index) > most:
            index = np.sort(rng.choice(index, most, replace=False))
        return rows[0][index], rows[1][index], rows[2][index]

    return [Fold(begin(*take(train)), take(test)) for train, test in splits]


@one_blas_thread()
def fit_pursuit(
    begin: Begin,
    rows: Rows,
    split: Callable[[], Splits],
    size: int | None,
    tol: float,
    start: Expansion | None,
    n_jobs: int | None,
    tick: Tick,
) -> tuple[Pursuit, str]:
    """Return a finished run on all rows, and why it stopped. A size of None is to be chosen."""
    pursuit = begin(*rows)
    penalised = pursuit if isinstance(pursuit, PenalisedPursuit) else None
    adaptive = penalised is not None and penalised.adaptive
    limit, reason, alpha = size or 0, "n_atoms", None
    if (size is None or adaptive) and pursuit.error > tol:
        selection = Selection(_make_folds(begin, rows, split(), pursuit.rng), tol, n_jobs, tick)
        if size is None:
            limit, reason = selection.choose_size()
        else:
            selection.grow_to(size)
        if adaptive and limit and selection.folds[0].reason != "tol":
            selection.choose_alpha()
            # The penalty stands for a prior, so it falls as the rows grow in number.
            share = len(selection.folds[0].pursuit.X) / len(pursuit.X)
            alpha = float(np.median([model.alpha for model in selection.models])) * share**0.5
        if start is None and limit and isinstance(pursuit, RefinedPursuit):
            start = selection.models[0]
        if reason == "tol":
            limit = pursuit.max_size
        del selection
    if start is not None:
        pursuit.resume(start)
        if penalised is not None:
            penalised.alpha = alpha or penalised.alpha
            penalised._solve()
    stopped = pursuit.grow(limit, tol, tick)
    if penalised is not None and stopped != "exact_fit":
        penalised.alpha = alpha or penalised.alpha
        stopped = _finish(penalised, stopped, tol, prune=size is None or not adaptive)
    return pursuit, reason if size is None and stopped in ("n_atoms", "penalty") else stopped


def _finish(pursuit: PenalisedPursuit, stopped: str, tol: float, prune: bool) -> str:
    if stopped == "tol":
        return stopped
    pursuit.finish()
    size = len(pursuit.atoms)
    if prune:
        pursuit.prune()
    if pursuit.error <= tol:
        return "tol"
    return "penalty" if len(pursuit.atoms) < size else stopped
