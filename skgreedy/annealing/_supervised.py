"""Fit a flat classifier or regressor: anneal, fine-tune, and let held-out rows pick the size."""

from dataclasses import dataclass, replace

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.annealing._batch import Annealer, Log, Schedule, sample_by_group
from skgreedy.annealing._codebook import Codebook, Rows
from skgreedy.annealing._merging import pool
from skgreedy.annealing._space import Space
from skgreedy.annealing._training import Training, calibrated, judge
from skgreedy.annealing._tuning import with_metric

Splits = list[tuple[Array, Array]]
# Up to this many rows, the model is fitted again on all of them once its size is chosen.
_REFIT_ROWS = 5000


def default_splits(groups: Array, copies: Array, rng: np.random.Generator) -> Splits:
    """Hold out a like share of each group, copies together, in more folds the fewer the rows."""
    n_rows = len(groups)
    order = rng.permutation(n_rows)
    order = order[np.argsort(groups[order], kind="stable")]
    period = max(5, min(10, n_rows // 1500), n_rows // 3000)
    fold = np.empty(n_rows, int)
    fold[order] = np.arange(n_rows) % period
    fold = fold[copies]
    n_folds = int(np.clip(1500 // n_rows + 1, 1, 4))
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]


def usable_splits(splits: Splits, groups: Array) -> Splits:
    """Return the splits with every group in training, less those that then hold out no row."""
    usable = []
    for train, held in splits:
        unseen = ~np.isin(groups, groups[train])
        if len(held := held[~unseen[held]]):
            usable.append((np.union1d(train, np.flatnonzero(unseen)), held))
    return usable


def linear_fit(rows: Rows) -> Array:
    """Return ridge coefficients on (z, 1), one line an output, by generalised cross-validation."""
    weights = rows.weights / rows.weights.sum()
    z, root = rows.Z[:, :-1].astype(float), np.sqrt(weights)[:, None]
    z_mean, y_mean = weights @ z, weights @ rows.targets
    z, y = (z - z_mean) * root, (rows.targets - y_mean) * root
    if len(z) >= z.shape[1]:
        powers, basis = np.linalg.eigh(z.T @ z)
    else:
        powers, left = np.linalg.eigh(z @ z.T)
        basis = z.T @ left / np.sqrt(np.maximum(powers, 1e-300))
    kept = powers > 1e-12 * powers[-1] + 1e-300
    powers, basis = powers[kept], basis[:, kept]
    moments = basis.T @ (z.T @ y)
    penalties = powers.sum() * np.logspace(-10, 2, 25)[:, None]
    shrink = powers / (powers + penalties)
    left_over = (y**2).sum() - (shrink * (2 - shrink)) @ ((moments**2).sum(axis=1) / powers)
    freedom = np.maximum(len(z) - 1 - 1.2 * shrink.sum(axis=1), 1e-9)
    penalty = penalties[(np.maximum(left_over, 1e-14) / freedom**2).argmin()]
    slopes = (basis @ (moments / (powers + penalty)[:, None])).T
    return np.column_stack([slopes, y_mean - slopes @ z_mean])


def with_models(codebook: Codebook, rows: Rows, linear: Array) -> Codebook:
    """Give every prototype the one linear model, shifted to fit the rows of its cell."""
    winners = codebook.winners(rows.Z)
    weights = rows.weights / rows.weights.mean()
    models = np.tile(linear.astype(rows.Z.dtype), (len(codebook), 1, 1))
    counts = np.bincount(winners, weights, len(codebook)) + 1
    for output, residuals in enumerate((rows.targets - rows.Z @ linear.T).T):
        models[:, output, -1] += np.bincount(winners, weights * residuals, len(codebook)) / counts
    return replace(codebook, models=models)


def anneal_classes(
    space: Space,
    rows: Rows,
    budget: int,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Codebook | None = None,
    appetite: float = 0.0,
) -> tuple[Codebook, Log]:
    """Anneal each class, splitting the cells whose rows are misclassified.

    Rows are sorted by class. With an `appetite`, a right row counts as that share of a wrong one.
    """
    begin = None if start is None else (start.points, start.labels)
    annealer = Annealer(space, rows.Z, rows.weights, rows.targets, rng, begin)

    def errors() -> tuple[float, Array]:
        wrong = annealer.codebook().mistakes(rows)[1]
        needs = np.bincount(annealer.winners, annealer.weights * wrong, len(annealer.points))
        # Mistakes on rows of next to no weight do not earn a prototype.
        error, needs = float(needs.sum()), needs * (needs > 1e-3 / len(wrong))
        return error, needs + appetite * annealer.cell_weights

    log = annealer.anneal(budget, schedule, errors)
    return annealer.codebook(), log


def _anneal_cells(
    space: Space,
    rows: Rows,
    budget: int,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Codebook | None = None,
) -> tuple[Codebook, Log]:
    """Anneal for regression, splitting the cells that a shifted linear model fits worst."""
    begin = None if start is None else (start.points, start.labels)
    annealer = Annealer(space, rows.Z, rows.weights, np.zeros(len(rows.Z), int), rng, begin)
    linear = linear_fit(rows.take(rng.permutation(len(rows.Z))[:8192]))
    residuals = rows.targets - rows.Z @ linear.T

    def errors() -> tuple[float, Array]:
        size, weights = len(annealer.points), annealer.weights
        means = pool(residuals, weights, annealer.winners, size)[0]
        squares = ((residuals - means[annealer.winners]) ** 2).mean(axis=1)
        needs = np.bincount(annealer.winners, weights * squares, size)
        # Below this, what is left is rounding.
        return float(needs.sum()), needs * (needs.sum() > 1e-11)

    log = annealer.anneal(budget, schedule, errors)
    log.stages = [with_models(stage, rows, linear) for stage in log.stages]
    return with_models(annealer.codebook(), rows, linear), log


def draw_for_annealing(rows: Rows, among: Array, budget: int, rng: np.random.Generator) -> Rows:
    """Return enough of these rows to place `budget` prototypes, sorted by class."""
    groups = rows.targets[among] if rows.targets.ndim == 1 else np.zeros(len(among), np.int8)
    size = max(30 * budget, 400_000 // rows.Z.shape[1], 2000)
    chosen, weights = sample_by_group(groups, rows.weights[among], size, rng)
    return Rows(rows.Z[among[chosen]], rows.targets[among[chosen]], weights)


@dataclass
class _Trial:
    """A model fitted on one split, and what the rows held out from it showed."""

    codebook: Codebook
    log: Log
    training: Training | None = None
    warmth: float = 1.0
    sharpness: float = 1.0
    loss: float = 0.0


@dataclass
class FlatSolver:
    """Targets with one dimension are classes; with two, standardised outputs."""

    space: Space
    rows: Rows
    schedule: Schedule
    fine_tune: bool
    rng: np.random.Generator
    start: Codebook | None
    learn_metric: bool

    def _trial(self, budget: int, train: Array, held: Array | None, warmth: float = 1.0) -> _Trial:
        classify = self.rows.targets.ndim == 1
        sample = draw_for_annealing(self.rows, train, budget, self.rng)
        anneal = anneal_classes if classify else _anneal_cells
        trial = _Trial(*anneal(self.space, sample, budget, self.schedule, self.rng, self.start))
        held_out = None if held is None else self.rows.take(held)
        if self.fine_tune and len(trial.codebook) > 1:
            training = Training(
                with_metric(trial.codebook, self.learn_metric),
                self.rows,
                train,
                self.rng,
                self.schedule.verbose,
            )
            training.codebook = first = training.codebook.warmed(warmth)
            training.run(held_out)
            trial.codebook, trial.training = training.codebook, training
            trial.warmth = training.codebook.temperature / first.temperature
        elif classify:
            annealed = calibrated(
                trial.codebook, self.rows.take(self.rng.permutation(train)[:2048])
            )
            # The floor keeps a rare class predictable.
            masses = np.maximum(annealed.masses / annealed.masses.max(), 0.01)
            trial.codebook = replace(annealed, bias=np.log(masses).astype(annealed.bias.dtype))
        if held_out is not None:
            trial.sharpness, trial.loss = judge(trial.codebook, held_out)
        return trial

    def fit(self, budget: int, least: int, splits: Splits) -> tuple[Codebook, Log]:
        """Return a model of at most `budget` prototypes; of fewer, down to `least`, if better."""
        everything = np.arange(len(self.rows.Z))
        if not splits:
            trial = self._trial(budget, everything, None)
            return trial.codebook, trial.log
        budget, trials, shrunk = self._search(budget, least, splits)
        trial = trials[0]
        warmth, sharpness = np.exp(np.log([(t.warmth, t.sharpness) for t in trials]).mean(axis=0))
        if trial.training is None or len(everything) <= _REFIT_ROWS:
            trial = self._trial(budget, everything, None, warmth)
        else:
            trial.training.finish_on_all_rows()
            trial.codebook = trial.training.codebook
        if shrunk:
            trial.log.stop_reason = "validation"
        return trial.codebook.sharpened(sharpness), trial.log

    def _search(self, budget: int, least: int, splits: Splits) -> tuple[int, list[_Trial], bool]:
        """Try a quarter as many prototypes for as long as held-out rows prefer it."""

        def attempt(size: int) -> tuple[float, int, list[_Trial]]:
            trials = [self._trial(size, *split) for split in splits]
            return sum(trial.loss for trial in trials), size, trials

        classify = self.rows.targets.ndim == 1
        best = attempt(budget)
        while (size := len(best[2][0].codebook)) > least:
            # A tuned classifier that held-out rows did not have to warm is not too large.
            if classify and self.fine_tune and best[2][0].warmth < 1.5 and len(splits) == 1:
                break
            # The smaller model stands unless the held-out rows, taken together, clearly object.
            slack = (1 if classify else 2 * best[0] / len(splits)) / len(splits[0][1])
            if (smaller := attempt(max(least, size // 4)))[0] > best[0] + slack:
                if not classify and smaller[1] > least and (linear := attempt(least))[0] <= best[0]:
                    best = linear
                break
            best = smaller
        return best[1], best[2], best[1] < budget


def standardised(y: Array, outputs: Array) -> Array:
    return (y - outputs[0]) / outputs[1]


def output_scales(y: Array, weights: Array) -> Array:
    """Return each output's mean and standard deviation, in two lines."""
    centre = np.average(y, axis=0, weights=weights)
    unit = np.sqrt(np.average((y - centre) ** 2, axis=0, weights=weights))
    return np.array(
        [centre, np.where(unit > 1e-14 * np.abs(centre), unit, np.abs(centre) + (centre == 0))]
    )
