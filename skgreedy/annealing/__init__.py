"""Prototypes, grown by deterministic annealing (Mavridis & Baras)."""

from skgreedy.annealing._flat import ODAClassifier, ODAClusterer, ODARegressor
from skgreedy.annealing._model.divergences import Divergence
from skgreedy.annealing._trees import TreeODAClassifier, TreeODAClusterer

__all__ = [
    "Divergence",
    "ODAClassifier",
    "ODAClusterer",
    "ODARegressor",
    "TreeODAClassifier",
    "TreeODAClusterer",
]
