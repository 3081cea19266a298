"""Clusters, under the distortion. There are no targets, and each prototype has its own label."""

from skgreedy._core.typing import Array
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._tasks.base import Task


class Clustering(Task):
    error_name = "distortion"

    def errors(self, level: Codebook, rows: Embedded) -> tuple[Array, Array]:
        return level.nearest(rows.Z, rows.beam)

    def error_unit(self, level: Codebook) -> float:
        return level.space.size
