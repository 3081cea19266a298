"""Prototypes, grown by deterministic annealing (Mavridis & Baras)."""

from skgreedy.annealing._clusterers import ODAClusterer, TreeODAClusterer
from skgreedy.annealing._flat import ODAClassifier, ODARegressor
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._trees import TreeODAClassifier

__all__ = [
    "Divergence",
    "ODAClassifier",
    "ODAClusterer",
    "ODARegressor",
    "TreeODAClassifier",
    "TreeODAClusterer",
]
