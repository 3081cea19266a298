"""Cluster rows at hand: anneal well past K prototypes, and merge back to K, given or not."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skgreedy._core.progress import part, report
from skgreedy._core.samples import sample_by_group
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Scores, cell_means
from skgreedy.annealing._model.predictor import read
from skgreedy.annealing._model.readers import nearest
from skgreedy.annealing._model.space import FAR, Space
from skgreedy.annealing._solvers.annealer import Annealer, Log, Schedule
from skgreedy.annealing._solvers.beam import needed_beam_width
from skgreedy.annealing._solvers.counting import count_clusters
from skgreedy.annealing._solvers.partition import Partition, draw_by_need
from skgreedy.annealing._solvers.scaling import plain_space
from skgreedy.annealing._solvers.settings import Problem, Solution

# Cooling straight to K leaves prototypes in the wrong regions, so go to a multiple, within reason.
_OVERSHOOT, _MAX_EXTRA = 3, 2048
# Rows a cluster that annealing and merging look at. A sample below the least saves no time.
_ANNEALED_ROWS, _MERGED_ROWS, _MIN_ROWS = 60, 300, 2000
_NODE_NUMBERS = 40_000  # A tree's node may look at this many numbers, however few its children.
_FLOAT32_RESOLUTION = 1e-4  # Of the centres' spread. A smaller distortion is mostly rounding.
# A tree's node overshoots by as many children as its cheap rows can place, at so many rows each,
# and has fewer rows a cluster to anneal and to merge.
_NODE_ROWS_AN_EXTRA, _NODE_ANNEALED_ROWS, _NODE_MERGED_ROWS = 20, 6, 30
_MIN_SEEDS, _CLUSTERS_A_SEED = 2, 16  # Trial points for clusters that a sample has missed.
# For "auto", the fine cells that annealing makes, and the rows that it looks at for each.
_CELLS_A_ROOT_ROW, _MAX_FINE_CELLS, _FINE_ROWS = 2, 384, 16
_COUNTED_ROWS = 30_000  # They show a shallow valley between any two of a hundred clusters.
_MAX_SETTLING_LOSS = 0.03  # The share of its rows that the average cluster may lose by settling.
_TEMPERATURE_STEPS = 4  # Of EM, which starts close, from the hard cells' distortion.
_ANNEALING_SHARE = 0.6  # Of what is left of the progress bar. Merging and settling follow.


def fit_flat_clusters(problem: Problem) -> Solution:
    samples, _, settings, seed, start = problem
    (X, _, weights), shape, schedule = samples, settings.shape, settings.schedule

    def grow(precision: str) -> tuple[list[Codebook], list[Log]]:
        space = plain_space(samples, settings, None, np.random.default_rng(seed), precision)
        Z, rng = space.embed(X), np.random.default_rng(seed)
        begin = start[0].moved_to(space).points if start else None
        if shape.is_auto:
            cells, log = discover_clusters(space, Z, weights, schedule, rng, begin)
        else:
            cells, log = find_clusters(space, Z, weights, int(shape.budget), schedule, rng, begin)
        log.close(cells.codebook(), cells.distortion * space.size / len(X), schedule)
        log.stages = [stage.numbered() for stage in log.stages]
        return [cells.codebook().numbered()], [log]

    return fit_mixture(grow, problem)


def fit_mixture(
    grow: Callable[[str], tuple[list[Codebook], list[Log]]], problem: Problem
) -> Solution:
    """Grow levels in the precision that they need, and make the last one a mixture density."""
    (X, _, weights), _, settings, _, _ = problem
    shape, n_jobs = settings.shape, settings.n_jobs
    for precision in ("float32", "float64"):
        (*above, last), logs = grow(precision)
        logs[-1].beam_width = needed_beam_width(
            [*above, last], problem.samples, shape.auto_beam_width
        )
        width = shape.chosen_beam_width or logs[-1].beam_width
        winners, distances = read(nearest, [*above, last], X, width, n_jobs).T
        last = last.tallied(winners := winners.astype(np.int32), weights, distances)
        spread = last.masses @ last.space.from_centre(last.points)
        resolved = last.errors.sum() > _FLOAT32_RESOLUTION * spread and np.ptp(last.points) < FAR
        if last.space.precision == "float64" or resolved:
            break
    some = slice(0, None, 1 + len(X) // _MIN_ROWS)
    last = _with_likeliest_temperature(last, last.space.embed(X[some]), weights[some])
    enough = shape.is_auto or len(last) == np.ravel(shape.budget)[-1]
    reason = "best_index" if shape.is_auto else "n_clusters"
    logs[-1].stop_reason = reason if enough else "distinct_rows"
    return [*above, last], logs, winners


def _sample(Z: Array, weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(Z) <= size:
        return Z, weights
    chosen, weights = sample_by_group(np.zeros(len(Z), np.int8), weights, size, rng)
    return Z[chosen], weights


def find_clusters(
    space: Space,
    Z: Array,
    weights: Array,
    size: int,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Array | None = None,
    thorough: bool = True,
) -> tuple[Partition, Log]:
    """Return `size` settled cells, or as many as there are distinct rows.

    A node of a tree need not be `thorough`, since its level is then settled as a whole.
    """
    budget = min(_OVERSHOOT * size, size + _MAX_EXTRA)
    n_annealed = max(_MIN_ROWS, _ANNEALED_ROWS * size)
    n_merged = max(_MIN_ROWS, _MERGED_ROWS * size)
    if not thorough:
        cheap_rows = _NODE_NUMBERS // Z.shape[1]
        budget = min(budget, size + max(size // 2, cheap_rows // _NODE_ROWS_AN_EXTRA))
        n_annealed = max(_NODE_ANNEALED_ROWS * budget, cheap_rows)
        n_merged = max(_NODE_MERGED_ROWS * size, cheap_rows)
    sample = _sample(Z, weights, n_annealed, rng)
    points, log = _anneal(space, *sample, budget, schedule, rng, start)
    cells = Partition(space, *_sample(Z, weights, n_merged, rng), points)
    cells.merge_to(size)
    if len(cells.Z) < len(Z) and (thorough or len(cells.points) < size):
        # The sample may have missed a small, far cluster.
        cells = Partition(space, Z, weights, cells.points)
        cells.seed(_MIN_SEEDS + size // _CLUSTERS_A_SEED, rng)
        cells.merge_to(size)
    if thorough:
        cells.settle()
    while (missing := size - len(cells.points)) and cells.seed(missing, rng):
        cells.settle()
        if size - len(cells.points) >= missing:
            break
    return cells, log


def discover_clusters(
    space: Space,
    Z: Array,
    weights: Array,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Array | None = None,
    needed: float = 0.0,
) -> tuple[Partition, Log]:
    """Return as many cells as the rows show clusters. The log holds the evidence."""
    budget = min(int(_CELLS_A_ROOT_ROW * np.sqrt(len(Z))), _MAX_FINE_CELLS)
    sample = _sample(Z, weights, max(_MIN_ROWS, _FINE_ROWS * budget), rng)
    points, log = _anneal(space, *sample, budget, schedule, rng, start)
    rows, their_weights = _sample(Z, weights, _COUNTED_ROWS, rng)
    # Annealing splits wide cells first. Rows drawn at random add cells where clusters are tight.
    drawn = draw_by_need(their_weights, budget // 2, rng)
    fine = Partition(space, rows, their_weights, np.concatenate([points, rows[drawn, :-1]]))
    groups, log.evidence = count_clusters(space, rows, their_weights, fine.winners(), needed, rng)
    means = cell_means(rows[:, :-1], their_weights, groups, groups.max() + 1)[0]
    found, settled = (Partition(space, rows, their_weights, means) for _ in range(2))
    settled.settle()
    # Settling suits round clusters of like size. It would cut others up.
    if len(settled.points) == len(means):
        strays = [their_weights * (cells.winners() != groups) for cells in (found, settled)]
        losses = np.bincount(groups, strays[1] - strays[0]) / np.bincount(groups, their_weights)
        if losses.mean() < _MAX_SETTLING_LOSS:
            settled.Z, settled.weights = Z, weights
            if len(rows) < len(Z):
                settled.settle()
            return settled, log
    found.Z, found.weights, log.is_settled = Z, weights, False
    found.tally()
    return found, log


def _anneal(
    space: Space,
    Z: Array,
    weights: Array,
    budget: int,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Array | None,
) -> tuple[Array, Log]:
    begin = None if start is None else (start, np.zeros(len(start), int))
    annealer = Annealer(space, Z, weights, np.zeros(len(Z), int), rng, begin)
    with part(_ANNEALING_SHARE):
        log = annealer.anneal(budget, schedule)
    report("merging")
    return annealer.points, log


def likeliest_temperature(distortion: float, width: int) -> float:
    return max(2 * float(distortion) / width, 1e-9)


def _with_likeliest_temperature(codebook: Codebook, Z: Array, weights: Array) -> Codebook:
    """Set the temperature to the most likely one for a mixture with these prototypes and masses."""
    distances = np.maximum(
        codebook.space.from_centre(Z[:, :-1]) - codebook.space.affine(codebook.points) @ Z.T, 0
    )
    width, weights = codebook.width, weights / weights.sum()
    least = distances.min(axis=0)
    log_masses = np.log(codebook.masses + 1e-300)[:, None].astype(Z.dtype)
    distortion = float(least @ weights)
    for _ in range(_TEMPERATURE_STEPS):
        temperature = likeliest_temperature(distortion, width)
        shares = Scores(log_masses - (distances - least) / temperature).associate()
        distortion = float(np.einsum("kb,kb->b", shares, distances) @ weights)
    return replace(codebook, temperature=likeliest_temperature(distortion, width))
