"""Choose the number of atoms and the penalty on held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from skgreedy._core.holdout import Holdout, Split
from skgreedy._core.parallel import map_tasks
from skgreedy._core.progress import part, report
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy.dictionaries._base import sample_rows
from skgreedy.greedy.rules._base import Checkpoint, Rule
from skgreedy.greedy.rules._penalised import PenalisedRule, next_size

# Without `cv`, how many folds are used below each number of rows. Larger folds are less noisy.
DEFAULT_FOLDS = {400: 5, 4000: 3, np.inf: 1}
# A split with under this share of the largest one's training rows would choose too small a model.
MIN_TRAINING_SHARE = 0.65
# A fold has this many numbers of X, within limits on the rows. More would change the choice little.
FOLD_SIZE, MIN_FOLD_ROWS, MAX_FOLD_ROWS = 1 << 23, 8192, 1 << 16
# A larger model must lower the held-out loss by the first factor. A smaller one may raise it by
# the second.
IMPROVEMENT, SLACK = 0.995, 1.01
# Stages without improvement before growth stops.
PATIENCE = 3
# Some targets show nothing until several atoms work together. So growth reaches the first size,
# or the second while the loss is above this share of a constant's.
MIN_SIZE, MIN_SIZE_WITHOUT_SIGNAL, SIGNAL = 15, 41, 0.9
# The penalty moves by this factor, at most so many times.
ALPHA_STEP, MAX_ALPHA_STEPS = 2.5, 8
# The size then moves by these factors, though not upwards from this share of its limit.
WIDER, NARROWER, NEARLY_FULL = 1.5, 0.75, 0.85
# Merging the models of more folds than this gains less than it costs.
MAX_AVERAGED = 5
# Of what is left of the progress bar: for growth, and for each of about ten trials after it.
GROWTH_SHARE, TRIAL_SHARE = 0.6, 0.2


class Request(NamedTuple):
    """What the user has asked of a fit, besides its rule. A size of None is to be chosen."""

    size: int | None
    holdout: Holdout
    # The rows that count when held out. One with an outlier would outweigh all the others.
    may_judge: Array
    n_jobs: int | None


class Choice(NamedTuple):
    """What to fit on all rows. With an alpha of 0, the rule keeps its own."""

    size: int
    reason: str = "n_atoms"
    alpha: float = 0.0
    start: Checkpoint | None = None


def choose(rule: Rule, request: Request) -> Choice:
    """Try a fresh rule on the folds of its rows."""
    selection = Selection(_make_folds(rule, request), request)
    with part(GROWTH_SHARE if rule.settings.tunes_alpha else 1):
        size, reason = selection.grow_to(request.size) if request.size else selection.choose_size()
    choice, at_tol = Choice(size, reason), selection.folds[0].reason == "tol"
    if at_tol and reason == "tol":
        choice = choice._replace(size=rule.max_size)
    if choice.size and rule.settings.tunes_alpha and not at_tol:
        selection.choose_alpha()
        choice = choice._replace(alpha=selection.alpha_for(len(rule.X)))
    if choice.size and rule.moves_atoms:
        if reason in ("validation", "max_atoms"):
            size = selection.resize()
            reason = reason if size >= rule.max_size else "validation"
            choice = choice._replace(size=size, reason=reason)
        choice = choice._replace(start=selection.average())
    if rule.settings.tunes_alpha or rule.moves_atoms:
        # The last trial may have been rejected.
        report(loss=partial(selection.rmse, selection.models))
    return choice


@dataclass
class Fold:
    """A run on some rows, the rows that judge it, and why it last stopped growing."""

    rule: Rule
    held_out: Samples
    reason: str = "n_atoms"


def usable_splits(request: Request, default_folds: dict[float, int], n_rows: int) -> list[Split]:
    """Return at least one split. `default_folds` is as `DEFAULT_FOLDS`."""
    every = np.arange(len(request.may_judge))
    n_folds = next(count for limit, count in default_folds.items() if n_rows < limit)
    splits = [(a, b[request.may_judge[b]]) for a, b in request.holdout.splits(n_folds)]
    splits = [split for split in splits if len(split[1])] or [(every, every)]
    least = MIN_TRAINING_SHARE * max(len(train) for train, _ in splits)
    return [split for split in splits if len(split[0]) >= least]


def _make_folds(rule: Rule, request: Request) -> list[Fold]:
    most = min(max(FOLD_SIZE // rule.X.shape[1], MIN_FOLD_ROWS), MAX_FOLD_ROWS)

    def take(rows: Array) -> Samples:
        return rule.samples.take(rows[sample_rows(len(rows), most, rule.rng)])

    splits = usable_splits(request, DEFAULT_FOLDS, len(rule.X))
    return [Fold(rule.on(take(train)), take(test)) for train, test in splits]


def _grow(size: int, fold: Fold) -> Fold:
    if fold.reason == "n_atoms":
        fold.reason = fold.rule.grow(size)
    return fold


def _refit(alpha_factor: float, size_factor: float, task: tuple[Rule, Checkpoint]) -> Checkpoint:
    rule, model = cast(PenalisedRule, task[0]), task[1]
    size = min(int(size_factor * len(model.expansion.atoms)), rule.max_size)
    rule.refit(model._replace(alpha=alpha_factor * model.alpha), size)
    return rule.checkpoint()


class Selection:
    """Grows one model on each fold, in step. `models` holds the best of each so far."""

    def __init__(self, folds: list[Fold], request: Request) -> None:
        self.folds, self.n_jobs = folds, request.n_jobs
        self.size, self.max_size = 0, folds[0].rule.max_size
        self._keep_models()

    def _keep_models(self) -> None:
        self.models = [fold.rule.checkpoint() for fold in self.folds]

    def _loss(self, models: list[Checkpoint]) -> float:
        pairs = zip(self.folds, models, strict=True)
        return sum(fold.rule.held_out_loss(model.expansion, fold.held_out) for fold, model in pairs)

    def _rmse(self, loss: float) -> float:
        """Turn a total of half squared errors into what the progress bar shows."""
        held_out = [fold.held_out for fold in self.folds]
        return (2 * loss / sum(rows.weights.sum() * rows.y.shape[1] for rows in held_out)) ** 0.5

    def rmse(self, models: list[Checkpoint]) -> float:
        return self._rmse(self._loss(models))

    def _advance(self, limit: int) -> bool:
        """Grow by one stage, or return False if no fold can."""
        if self.size >= limit or all(fold.reason != "n_atoms" for fold in self.folds):
            return False
        self.size = next_size(self.size, limit)
        self.folds = list(map_tasks(partial(_grow, self.size), self.folds, self.n_jobs))
        report("growing", size=self.size, done=np.log1p(self.size) / np.log1p(limit))
        return True

    def grow_to(self, size: int) -> tuple[int, str]:
        while self._advance(size):
            report(loss=lambda: self.rmse([fold.rule.checkpoint() for fold in self.folds]))
        self._keep_models()
        return size, "n_atoms"

    def choose_size(self) -> tuple[int, str]:
        """Return the best size, and what ended the search."""
        best_size, n_failures = 0, 0
        best = constant = self._loss(self.models)
        while self._advance(self.max_size):
            losses = np.sum([f.rule.losses_by_size(f.held_out, self.size) for f in self.folds], 0)
            n_failures += 1
            if losses.min() < IMPROVEMENT * best:
                best, n_failures = losses.min(), 0
                best_size = int(np.argmax(IMPROVEMENT * losses <= best))
                self._keep_models()
            report(loss=partial(self._rmse, best))
            least = MIN_SIZE if best < SIGNAL * constant else MIN_SIZE_WITHOUT_SIGNAL
            if n_failures >= PATIENCE and self.size >= least:
                return best_size, "validation"
        if best_size < min(len(fold.rule.atoms) for fold in self.folds):
            return best_size, "validation"
        reason = self.folds[0].reason
        return best_size, "max_atoms" if reason == "n_atoms" else reason

    def _varied(self, alpha_factor: float, size_factor: float) -> tuple[float, list[Checkpoint]]:
        """Refit `models` with another penalty or size; return their loss and them."""
        tasks = [(fold.rule, model) for fold, model in zip(self.folds, self.models, strict=True)]
        models = list(map_tasks(partial(_refit, alpha_factor, size_factor), tasks, self.n_jobs))
        loss = self._loss(models)
        with part(TRIAL_SHARE):
            report("tuning", size=len(models[0].expansion.atoms), loss=partial(self._rmse, loss))
        return loss, models

    def choose_alpha(self) -> None:
        """Walk the penalty of `models` up or down while the held-out loss falls."""
        best = self._loss(self.models)
        trials = {factor: self._varied(factor, 1) for factor in (ALPHA_STEP, 1 / ALPHA_STEP)}
        factor = min(trials, key=lambda factor: trials[factor][0])
        loss, models = trials[factor]
        for _ in range(MAX_ALPHA_STEPS):
            if loss >= best:
                return
            self.models, gain, best = models, loss / best, loss
            if gain > IMPROVEMENT and factor < 1:
                return
            loss, models = self._varied(factor, 1)

    def alpha_for(self, n_rows: int) -> float:
        """The penalty stands for a prior, so it falls as the rows grow in number."""
        shares = np.array([len(fold.rule.X) for fold in self.folds]) / n_rows
        return float(np.median([model.alpha for model in self.models] * np.sqrt(shares)))

    def resize(self) -> int:
        """At the chosen penalty, add atoms while that pays, then drop them while it is free."""
        best, widened = self._loss(self.models), False
        while 2 < len(self.models[0].expansion.atoms) < NEARLY_FULL * self.max_size:
            loss, models = self._varied(1, WIDER)
            if loss > IMPROVEMENT * best:
                break
            self.models, best, widened = models, loss, True
        while not widened and len(self.models[0].expansion.atoms) > 2:
            loss, models = self._varied(1, NARROWER)
            if loss > SLACK * best:
                break
            self.models, best = models, min(best, loss)
        return max(len(model.expansion.atoms) for model in self.models)

    def average(self) -> Checkpoint:
        """Return the mean of the first few folds' models, as one model."""
        models = [m for m in self.models[:MAX_AVERAGED] if len(m.expansion.atoms)] or self.models[
            :1
        ]
        atoms = np.vstack([model.expansion.atoms for model in models])
        coef = np.vstack([model.expansion.coef for model in models]) / len(models)
        return models[0]._replace(
            expansion=replace(models[0].expansion, atoms=atoms, coef=coef),
            relevance=np.mean([model.relevance for model in models], axis=0),
        )
