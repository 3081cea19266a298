"""Cluster rows at hand: anneal well past K prototypes, merge back, and choose K if need be."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Scores
from skgreedy.annealing._model.predictor import read
from skgreedy.annealing._model.readers import nearest
from skgreedy.annealing._model.space import FAR, Space
from skgreedy.annealing._solvers.annealer import Annealer, Log, Schedule, sample_by_group
from skgreedy.annealing._solvers.partition import Partition
from skgreedy.annealing._solvers.scaling import plain_space
from skgreedy.annealing._solvers.settings import Problem, Solution

MAX_AUTO_CLUSTERS = 256  # The most that "auto" considers.
# Cooling straight to K leaves prototypes in the wrong regions, so go to a multiple, within reason.
_OVERSHOOT, _MAX_EXTRA = 3, 2048
# Rows a cluster that annealing and merging look at. A sample below the least saves no time.
_ANNEALED_ROWS, _MERGED_ROWS, _MIN_ROWS = 60, 300, 2000
_NODE_NUMBERS = 40_000  # A tree's node may look at this many numbers, however few its children.
_ROUNDING_SHARE = {4: 1e-6, 8: 1e-26}  # Of the distortion, what rounding leaves of an exact fit.
_FLOAT32_RESOLUTION = 1e-4  # Of the centres' spread. A smaller distortion is mostly rounding.
# A tree's node overshoots by as many children as its cheap rows can place, at so many rows each,
# and has fewer rows a cluster to anneal and to merge.
_NODE_ROWS_AN_EXTRA, _NODE_ANNEALED_ROWS, _NODE_MERGED_ROWS = 20, 6, 30
_MIN_SEEDS, _CLUSTERS_A_SEED = 2, 16  # Trial points for clusters that a sample has missed.
# The quick walk merges one cell in so many at a step. Its best K may be off by one in so many.
_QUICK_STRIDE, _QUICK_ERROR = 25, 20
_NULL_ROWS = 30  # Rows a cluster of the Gaussian that K clusters must beat,
_NULL_MARGIN, _NULL_NOISE = 0.01, 6  # by about three standard errors of the log of a distortion.
_NULL_SCHEDULE = Schedule(cooling=0.5, floor=1e-9)  # It has no structure for slow cooling to find.
_TEMPERATURE_STEPS = 4  # Of EM, which starts close, from the hard cells' distortion.


def fit_flat_clusters(problem: Problem) -> Solution:
    samples, _, settings, seed, start = problem
    (X, _, weights), shape, schedule = samples, settings.shape, settings.schedule

    def grow(precision: str) -> tuple[list[Codebook], list[Log]]:
        space = plain_space(samples, settings, None, np.random.default_rng(seed), precision)
        size, rng = None if shape.is_auto else int(shape.budget), np.random.default_rng(seed)
        begin = start[0].moved_to(space).points if start else None
        cells, log = find_clusters(space, space.embed(X), weights, size, schedule, rng, begin)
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
        winners, distances = read(nearest, [*above, last], X, shape.beam_width, n_jobs).T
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
    size: int | None,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Array | None = None,
    thorough: bool = True,
) -> tuple[Partition, Log]:
    """Return `size` settled cells, or as many as the data shows, or as it has distinct rows.

    A node of a tree need not be `thorough`, since its level is then settled as a whole.
    """
    most = size or min(MAX_AUTO_CLUSTERS, int(np.sqrt(len(Z))) + 1)
    budget = min(_OVERSHOOT * most, most + _MAX_EXTRA)
    n_annealed = max(_MIN_ROWS, _ANNEALED_ROWS * most)
    n_merged = max(_MIN_ROWS, _MERGED_ROWS * most) if size else n_annealed
    if not thorough and size:
        cheap_rows = _NODE_NUMBERS // Z.shape[1]
        budget = min(budget, most + max(most // 2, cheap_rows // _NODE_ROWS_AN_EXTRA))
        n_annealed = max(_NODE_ANNEALED_ROWS * budget, cheap_rows)
        n_merged = max(_NODE_MERGED_ROWS * most, cheap_rows)
    rows, their_weights = _sample(Z, weights, n_annealed, rng)
    begin = None if start is None else (start, np.zeros(len(start), int))
    annealer = Annealer(space, rows, their_weights, np.zeros(len(rows), int), rng, begin)
    log = annealer.anneal(budget, schedule)
    cells = Partition(space, *_sample(Z, weights, n_merged, rng), annealer.points)
    if size is None:
        size = choose_size(cells, most, len(cells.Z), 0.0, rng)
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


def choose_size(
    cells: Partition, most: int, n_rows: float, hidden: float, rng: np.random.Generator
) -> int:
    """Return the K of the best Calinski-Harabasz index along the merge path, or 1.

    The rows of `cells` may be prototypes that stand for `n_rows` rows, with a distortion of
    their own, `hidden`.
    """
    start, within = cells.points, np.full(most + 1, np.inf)
    # A quick walk down the whole path, then single merges around the best size that it shows.
    top, bottom, stride = most, 1, _QUICK_STRIDE
    for _ in range(2):
        path = Partition(cells.space, cells.Z, cells.weights, start)
        path.merge_to(top)
        seen = [path.points]
        within[len(path.points)] = min(within[len(path.points)], path.distortion)
        while (size := len(path.points)) > bottom:
            path.merge(1 + size // stride)
            path.step()
            within[len(path.points)] = min(within[len(path.points)], path.distortion)
            seen.append(path.points)
        total, sizes = within[1] + hidden, np.flatnonzero(np.isfinite(within))[1:]
        if not len(sizes) or total <= 0:
            return 1
        # The floor makes the first K that fits the rows exactly the best.
        left = np.maximum((within[sizes] + hidden) / total, _ROUNDING_SHARE[cells.Z.itemsize])
        place = ((1 - left) * (n_rows - sizes) / ((sizes - 1) * left)).argmax()
        best, margin = int(sizes[place]), 1 + int(sizes[place]) // _QUICK_ERROR
        if best + 1 < _QUICK_STRIDE:
            break
        top, bottom, stride = min(best + margin, most), best - margin, most + 1
        start = min((points for points in seen if len(points) >= top), key=len, default=seen[0])
    return best if _beats_one_gaussian(cells, best, left[place], n_rows, rng) else 1


def _beats_one_gaussian(
    cells: Partition, size: int, left: float, n_rows: float, rng: np.random.Generator
) -> bool:
    """Return whether `size` cells leave clearly less distortion than they would in a Gaussian."""
    Z, weights = _sample(cells.Z, cells.weights, _MIN_ROWS, rng)
    centred = Z[:, :-1] - np.average(Z[:, :-1], axis=0, weights=weights)
    centred *= np.sqrt(weights / weights.sum())[:, None]
    gram = centred.T @ centred if len(Z) > Z.shape[1] else centred @ centred.T
    variances = np.linalg.eigvalsh(gram).clip(0)
    count, width = int(min(n_rows, max(_MIN_ROWS, _NULL_ROWS * size))), len(variances)
    space = Space(
        "squared_euclidean", np.arange(width), np.zeros(width), np.ones(width), 1, "float32"
    )
    cloud = space.embed(rng.standard_normal((count, width)) * np.sqrt(variances / variances.sum()))
    null = find_clusters(space, cloud, np.ones(count), size, _NULL_SCHEDULE, rng)[0]
    expected = null.distortion / (count * cloud[:, :-1].var(axis=0).sum())
    dimensions = variances.sum() ** 2 / (variances**2).sum()
    return bool(expected > left * np.exp(_NULL_MARGIN + _NULL_NOISE / np.sqrt(count * dimensions)))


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
