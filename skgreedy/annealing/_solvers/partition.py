"""The end of clustering, at temperature 0: merge back to K cells, and settle them."""

import numpy as np

from skgreedy._core.compile import kernel
from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, cell_means
from skgreedy.annealing._model.space import Space
from skgreedy.annealing._solvers.merging import merge_path, merged

_RIVALS, _SWEEPS = 2, 8  # A row that gains by moving nearly always goes to a cell this near.
_NEAR_BORDER = 1.1  # A row whose move would cost more times its gain is left out of later sweeps.
_TOLERANCE, _MAX_STEPS = 1e-4, 100  # Settling ends when a step gains less, as in KMeans.
_KEPT_IN_A_ROUND = 0.8  # After merging more than the rest, the costs would be out of date.


@kernel
def _transfer_rows(
    Z: Array, weights: Array, choices: Array, points: Array, masses: Array, n_sweeps: int
) -> None:
    """Move single rows between cells while that lowers the squared error (Hartigan's rule).

    `choices[0]` is each row's cell and the rest are its rivals.
    """
    n_rows, width = Z.shape
    active, n_active = np.empty(n_rows, np.int64), n_rows
    for row in range(n_rows):
        active[row] = row
    for _ in range(n_sweeps):
        n_close, moved = 0, False
        for i in range(n_active):
            row = active[i]
            z, weight, home = Z[row], weights[row], choices[0, row]
            if masses[home] <= weight * 1.000001:
                continue
            leaving, joining, best = 0.0, np.inf, 0
            for rank in range(len(choices)):
                k = choices[rank, row]
                point, square = points[k], np.float32(0)
                for j in range(width):
                    square += (z[j] - point[j]) * (z[j] - point[j])
                if rank == 0:
                    leaving = square * masses[k] / (masses[k] - weight)
                elif square * masses[k] < joining * (masses[k] + weight):
                    joining, best = square * masses[k] / (masses[k] + weight), rank
            # Later sweeps visit only the rows near a border.
            if joining < leaving * (_NEAR_BORDER + 1 / width):
                active[n_close] = row
                n_close += 1
            if joining < leaving * 0.999999:
                moved = True
                other = choices[best, row]
                choices[0, row], choices[best, row] = other, home
                for k, change in ((home, -weight), (other, weight)):
                    masses[k] += change
                    point, rate = points[k], np.float32(change / masses[k])
                    for j in range(width):
                        point[j] += rate * (z[j] - point[j])
        n_active = n_close
        if not moved:
            break


class Partition:
    """Hard cells of weighted rows."""

    def __init__(self, space: Space, Z: Array, weights: Array, points: Array) -> None:
        self.space, self.Z, self.weights, self.points = space, Z, weights, points
        self.masses: Array = np.ones(len(points))
        # As the last step left it.
        self.distortion = np.inf

    def codebook(self) -> Codebook:
        return Codebook.of(self.space, self.points, self.masses, 1.0)

    def winners(self) -> Array:
        return self.codebook().winners(self.Z)

    def tally(self) -> None:
        """Measure the cells without moving their points. Points with no rows are dropped."""
        winners, distances = self.codebook().nearest(self.Z)
        masses = np.bincount(winners, self.weights, len(self.points))
        self.points, self.masses = self.points[masses > 0], masses[masses > 0]
        self.distortion = float(self.weights @ distances)

    def step(self) -> None:
        """Move each point to the mean of its nearest rows. Points with no rows are dropped."""
        codebook = self.codebook()
        count = 1 + _RIVALS if self.space.euclidean else 1
        blocks = codebook.blocks(len(self.Z))
        choices = np.hstack([codebook.score(self.Z[rows]).best(count) for rows in blocks])
        means, masses = cell_means(self.Z, self.weights, choices[0], len(self.points))
        means[masses == 0, :-1] = self.points[masses == 0]
        if len(choices) > 1:
            _transfer_rows(self.Z, self.weights, choices, means, masses, _SWEEPS)
        distances = self.space.to_own(self.Z, means[:, :-1].copy(), choices[0])
        self.distortion = float(self.weights @ distances)
        self.points, self.masses = means[masses > 0, :-1], masses[masses > 0]

    def settle(self) -> None:
        self.distortion = np.inf
        for _ in range(_MAX_STEPS):
            before = self.distortion
            self.step()
            if before - self.distortion <= _TOLERANCE * self.distortion:
                return

    def merge(self, count: int) -> None:
        """Merge the `count` cheapest pairs."""
        kept, lost, _ = merge_path(self.space, self.points, self.masses, count)
        if count and not len(kept):
            raise ValueError("X holds values so large that distances overflow. Rescale it.")
        _, self.points, self.masses = merged(self.points, self.masses, kept, lost)

    def merge_to(self, size: int) -> None:
        """Merge in several goes, letting the cells adjust in between."""
        self.step()
        while len(self.points) > size:
            self.merge(len(self.points) - max(size, int(len(self.points) * _KEPT_IN_A_ROUND)))
            self.step()

    def seed(self, count: int, rng: np.random.Generator) -> bool:
        """Add up to `count` points at badly served rows. Return whether there were any."""
        distances = self.codebook().nearest(self.Z)[1]
        # A row differs from the mean of its own copies by rounding alone.
        rounding = (8 * np.finfo(self.Z.dtype).eps) ** 2 * self.space.from_centre(self.Z[:, :-1])
        needs = np.where(distances > rounding, distances * self.weights, 0)
        chosen = draw_by_need(needs, count, rng)
        self.points = np.concatenate([self.points, self.Z[chosen, :-1]])
        self.masses = np.ones(len(self.points))
        return len(chosen) > 0


def draw_by_need(needs: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw up to `count` different rows, with odds in proportion to `needs`."""
    keys = needs / rng.exponential(size=len(needs))
    count = min(count, int(np.count_nonzero(keys)))
    return np.argpartition(-keys, count - 1)[:count] if count > 0 else np.zeros(0, int)
