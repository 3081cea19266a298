"""Cluster rows at hand: anneal well past K prototypes, merge back, and choose K if need be."""

from dataclasses import replace

import numpy as np

from skgreedy._typing import Array
from skgreedy.annealing._batch import Annealer, Log, Schedule, sample_by_group
from skgreedy.annealing._codebook import Codebook, Scores
from skgreedy.annealing._partition import Partition
from skgreedy.annealing._space import Space

# The most clusters that "auto" considers.
MOST_AUTO_CLUSTERS = 256


def _sample(Z: Array, weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(Z) <= size:
        return Z, weights
    chosen, weights = sample_by_group(np.zeros(len(Z), np.int8), weights, size, rng)
    return Z[chosen], weights


def _overgrow(
    space: Space,
    Z: Array,
    weights: Array,
    size: int,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Array | None = None,
) -> tuple[Array, Log]:
    """Anneal to thrice `size`: cooling straight to it leaves prototypes in the wrong regions."""
    budget = min(3 * size, size + 2048)
    Z, weights = _sample(Z, weights, max(2000, 20 * budget), rng)
    begin = None if start is None else (start, np.zeros(len(start), int))
    annealer = Annealer(space, Z, weights, np.zeros(len(Z), int), rng, begin)
    log = annealer.anneal(budget, schedule)
    return annealer.points, log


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

    Nodes of a tree need not be `thorough`, since later levels make up for them.
    """
    most = size or min(MOST_AUTO_CLUSTERS, int(np.sqrt(len(Z))) + 1)
    points, log = _overgrow(space, Z, weights, most, schedule, rng, start)
    rows_each = 60 if size is None or not thorough else 300
    some = Partition(space, *_sample(Z, weights, max(2000, rows_each * most), rng), points)
    if size is None:
        size = choose_size(some, most, len(some.Z), 0.0, rng)
    some.merge_to(size)
    whole = Partition(space, Z, weights, some.points)
    if len(some.Z) < len(Z) and thorough:
        # The sample may have missed a small, far cluster.
        whole.seed(2 + size // 16, rng)
        whole.merge_to(size)
    whole.settle(1e-4 if thorough else 1e-2)
    while (missing := size - len(whole.points)) and whole.seed(missing, rng):
        whole.settle()
        if size - len(whole.points) >= missing:
            break
    return whole, log


def choose_size(
    cells: Partition, most: int, n_rows: float, hidden: float, rng: np.random.Generator
) -> int:
    """Return the K of the best Calinski-Harabasz index along the merge path, or 1.

    The rows of `cells` may be prototypes that stand for `n_rows` rows, with a distortion of
    their own, `hidden`.
    """
    start, within = cells.points, np.full(most + 1, np.inf)
    # A quick walk down the whole path, then single merges around the best size that it shows.
    top, bottom, stride = most, 1, 25
    for _ in range(2):
        path = Partition(cells.space, cells.Z, cells.weights, start)
        path.merge_to(top)
        seen = [path.points]
        within[len(path.points)] = min(within[len(path.points)], path.distortion())
        while (size := len(path.points)) > bottom:
            path.merge(1 + size // stride)
            path.step()
            within[len(path.points)] = min(within[len(path.points)], path.distortion())
            seen.append(path.points)
        total, sizes = within[1] + hidden, np.flatnonzero(np.isfinite(within))[1:]
        if not len(sizes) or total <= 0:
            return 1
        # The floor makes the first K that fits the rows exactly the best.
        left = np.maximum((within[sizes] + hidden) / total, 1e-6)
        place = ((1 - left) * (n_rows - sizes) / ((sizes - 1) * left)).argmax()
        best, margin = int(sizes[place]), 1 + int(sizes[place]) // 20
        if best < 24:
            break
        top, bottom, stride = min(best + margin, most), best - margin, most + 1
        start = min((points for points in seen if len(points) >= top), key=len, default=seen[0])
    return best if _beats_one_gaussian(cells, best, left[place], n_rows, rng) else 1


def _beats_one_gaussian(
    cells: Partition, size: int, left: float, n_rows: float, rng: np.random.Generator
) -> bool:
    """Return whether `size` cells leave clearly less distortion than they would in a Gaussian."""
    Z, weights = _sample(cells.Z, cells.weights, 2000, rng)
    centred = Z[:, :-1] - np.average(Z[:, :-1], axis=0, weights=weights)
    centred *= np.sqrt(weights / weights.sum())[:, None]
    gram = centred.T @ centred if len(Z) > Z.shape[1] else centred @ centred.T
    variances = np.linalg.eigvalsh(gram).clip(0)
    count, width = int(min(n_rows, max(2000, 30 * size))), len(variances)
    space = Space(
        "squared_euclidean", np.arange(width), np.zeros(width), np.ones(width), 1, "float32"
    )
    cloud = space.embed(rng.standard_normal((count, width)) * np.sqrt(variances / variances.sum()))
    null = find_clusters(space, cloud, np.ones(count), size, Schedule(0.5, 1e-9), rng, None, False)[
        0
    ]
    expected = null.distortion() / (count * cloud[:, :-1].var(axis=0).sum())
    dimensions = variances.sum() ** 2 / (variances**2).sum()
    # About three standard errors of the logarithm of a distortion.
    return bool(expected > left * np.exp(0.01 + 6 / np.sqrt(count * dimensions)))


def with_density(codebook: Codebook, Z: Array, weights: Array) -> Codebook:
    """Set the temperature to the most likely one for a mixture with these prototypes and masses."""
    distances = np.maximum(
        codebook.space.from_centre(Z[:, :-1]) - codebook.space.affine(codebook.points) @ Z.T, 0
    )
    width, weights = codebook.points.shape[1], weights / weights.sum()
    nearest = distances.min(axis=0)
    log_masses = np.log(codebook.masses + 1e-300)[:, None].astype(Z.dtype)
    distortion = float(nearest @ weights)
    for _ in range(4):
        temperature = max(2 * distortion / width, 1e-9)
        shares = Scores(log_masses - (distances - nearest) / temperature).associate()
        distortion = float(np.einsum("kb,kb->b", shares, distances) @ weights)
    return replace(codebook, temperature=max(2 * distortion / width, 1e-9))
