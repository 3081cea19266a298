"""Choose the number of atoms and the penalty on held-out rows, then fit on all rows."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from skgreedy._core.holdout import _duplicates
from skgreedy._core.parallel import map_tasks, one_blas_thread
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy._penalised import PenalisedPursuit, next_size
from skgreedy.greedy._pursuit import Pursuit, Tick
from skgreedy.greedy._refined import RefinedPursuit

# A larger model must lower the held-out squared error by this factor.
IMPROVEMENT = 0.995
# A smaller one may raise it by this factor.
SLACK = 1.01
# Stages without improvement before growth stops.
PATIENCE = 3

Rows = tuple[Array, Array, Array]
Splits = Sequence[tuple[Array, Array]]
Begin = Callable[[Array, Array, Array], Pursuit]


def default_splits(X: Array, y: Array, seed: int) -> Splits:
    """Return some of five shuffled folds: the more rows there are, the fewer are needed."""
    distinct, copy_of = np.unique(_duplicates(X, y), return_inverse=True)
    n_rows = len(distinct)
    labels = np.random.default_rng(seed).permutation(n_rows)[copy_of] % 5
    n_folds = min(n_rows, 5) if n_rows < 400 else 3 if n_rows < 4000 else 1
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(n_folds)]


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


def _vary(factor: float, share: float, task: tuple[Fold, Expansion]) -> Expansion:
    pursuit, model = cast(PenalisedPursuit, task[0].pursuit), task[1]
    pursuit.resume(replace(model, alpha=factor * model.alpha))
    size = min(int(share * len(model.atoms)), pursuit.max_size)
    if share > 1:
        pursuit.prune()
        pursuit.recruit(size)
    pursuit.shrink(size)
    pursuit.settle()
    return pursuit.snapshot()


class Selection:
    """Grows one model on each fold, in step."""

    def __init__(self, folds: list[Fold], tol: float, n_jobs: int | None, tick: Tick) -> None:
        self.folds, self.tol, self.n_jobs, self.tick = folds, tol, n_jobs, tick
        self.size = len(folds[0].pursuit.atoms)
        self.models = self._snapshot()

    def _snapshot(self) -> list[Expansion]:
        return [fold.pursuit.snapshot() for fold in self.folds]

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

    def _varied(self, factor: float, share: float) -> tuple[float, list[Expansion]]:
        """Refit `models` with another penalty or fewer atoms; return their loss and them."""
        tasks = list(zip(self.folds, self.models, strict=True))
        models = list(map_tasks(partial(_vary, factor, share), tasks, self.n_jobs))
        self.tick(len(models[0].atoms))
        return self._loss(models), models

    def choose_alpha(self) -> None:
        """Walk the penalty of `models` up or down while the held-out loss falls."""
        best = self._loss(self.models)
        trials = {factor: self._varied(factor, 1) for factor in (2.5, 1 / 2.5)}
        factor = min(trials, key=lambda factor: trials[factor][0])
        loss, models = trials[factor]
        for _ in range(8):
            if loss >= best:
                return
            self.models, gain, best = models, loss / best, loss
            if gain > IMPROVEMENT and factor < 1:
                return
            loss, models = self._varied(factor, 1)

    def resize(self) -> int:
        """At the chosen penalty, add atoms while that pays, then drop them while it is free."""
        best, limit = self._loss(self.models), self.folds[0].pursuit.max_size
        widened = False
        while 2 < len(self.models[0].atoms) < 0.85 * limit:
            loss, models = self._varied(1, 1.5)
            if loss > IMPROVEMENT * best:
                break
            self.models, best, widened = models, loss, True
        while not widened and len(self.models[0].atoms) > 2:
            loss, models = self._varied(1, 0.75)
            if loss > SLACK * best:
                break
            self.models, best = models, min(best, loss)
        return max(len(model.atoms) for model in self.models)

    def average(self) -> Expansion:
        """Return the mean of the first few folds' models, as one network."""
        models = [model for model in self.models[:5] if len(model.atoms)] or self.models[:1]
        return replace(
            models[0],
            atoms=np.vstack([model.atoms for model in models]),
            coef=np.vstack([model.coef for model in models]) / len(models),
            relevance=np.mean([np.asarray(model.relevance) for model in models], axis=0),
        )


def _make_folds(begin: Begin, rows: Rows, splits: Splits, rng: np.random.Generator) -> list[Fold]:
    # More rows than this would change the choice little.
    most = min(max((1 << 23) // rows[0].shape[1], 8192), 1 << 16)

    def take(index: Array) -> Rows:
        if len(index) > most:
            index = np.sort(rng.choice(index, most, replace=False))
        return rows[0][index], rows[1][index], rows[2][index]

    return [Fold(begin(*take(train)), take(test)) for train, test in splits]


@dataclass
class Plan:
    """What to fit on all rows."""

    size: int
    reason: str = "n_atoms"
    alpha: float | None = None
    start: Expansion | None = None


def _choose(selection: Selection, size: int | None, n_rows: int) -> Plan:
    if size is None:
        plan = Plan(*selection.choose_size())
    else:
        plan = Plan(size)
        selection.grow_to(size)
    first = selection.folds[0]
    if first.reason == "tol" == plan.reason:
        plan.size = first.pursuit.max_size
    if not plan.size or not isinstance(first.pursuit, PenalisedPursuit):
        return plan
    if first.pursuit.adaptive and first.reason != "tol":
        selection.choose_alpha()
        # The penalty stands for a prior, so it falls as the rows grow in number.
        alpha = np.median([model.alpha for model in selection.models])
        plan.alpha = float(alpha * np.sqrt(len(first.pursuit.X) / n_rows))
    if isinstance(first.pursuit, RefinedPursuit):
        if plan.reason in ("validation", "max_atoms"):
            plan.size = selection.resize()
        plan.start = selection.average()
        if plan.reason == "max_atoms" and plan.size < first.pursuit.max_size:
            plan.reason = "validation"
    return plan


def _fit_penalised(
    pursuit: PenalisedPursuit, plan: Plan, tol: float, prune: bool, tick: Tick
) -> str:
    if plan.start is not None:
        pursuit.resume(plan.start)
        pursuit.alpha = plan.alpha or pursuit.alpha
        pursuit.solve()
        if len(pursuit.atoms) <= plan.size:
            pursuit.prune()
    # Merging the folds' networks, by degrees, keeps much of what averaging them gains.
    while len(pursuit.atoms) > plan.size:
        pursuit.shrink(max(plan.size, int(0.6 * len(pursuit.atoms))))
        pursuit.settle()
    stopped = pursuit.grow(plan.size, tol, tick)
    if stopped in ("tol", "exact_fit"):
        return stopped
    pursuit.alpha = plan.alpha or pursuit.alpha
    pursuit.finish()
    size = len(pursuit.atoms)
    if prune:
        pursuit.prune()
    return "tol" if pursuit.error <= tol else "penalty" if len(pursuit.atoms) < size else stopped


def _error(pursuit: Pursuit, model: Expansion) -> float:
    pursuit.resume(model)
    return pursuit.error


def fit_pursuit(
    pursuit: Pursuit,
    rows: Rows,
    start: Expansion | None,
    *,
    begin: Begin,
    split: Callable[[], Splits],
    size: int | None,
    tol: float,
    n_jobs: int | None,
    tick: Tick,
) -> str:
    """Finish a fresh run on the rows, and say why it stopped. A size of None is to be chosen."""
    penalised = pursuit if isinstance(pursuit, PenalisedPursuit) else None
    adaptive = penalised is not None and penalised.adaptive
    plan = Plan(size or 0)
    # The penalised rules make many small products, in NumPy and SciPy by turns.
    with one_blas_thread() if penalised else nullcontext():
        if (size is None or adaptive) and pursuit.error > tol:
            folds = _make_folds(begin, rows, split(), pursuit.rng)
            if start is not None and not penalised:
                # These rules only add to the old steps, which may not suit the new rows.
                for fold in folds:
                    fold.pursuit.resume(start)
                    fold.pursuit.max_size += len(start.atoms)
            plan = _choose(Selection(folds, tol, n_jobs, tick), size, len(pursuit.X))
            del folds
        if start is not None and len(start.atoms):
            plan.size = max(plan.size, len(start.atoms))
            # Refinement cannot rescue a network that was fitted to another target.
            if plan.start is None or _error(pursuit, start) < 2 * _error(pursuit, plan.start):
                plan.start = start
        if penalised:
            stopped = _fit_penalised(penalised, plan, tol, size is None or not adaptive, tick)
        else:
            if plan.start is not None:
                pursuit.resume(plan.start)
            stopped = pursuit.grow(plan.size, tol, tick)
    return plan.reason if size is None and stopped in ("n_atoms", "penalty") else stopped
