"""Prototypes, grown by deterministic annealing (Mavridis & Baras)."""

from skgreedy.annealing._classifier import ODAClassifier
from skgreedy.annealing._clusterer import ODAClusterer
from skgreedy.annealing._divergences import Divergence
from skgreedy.annealing._regressor import ODARegressor
from skgreedy.annealing._trees import TreeODAClassifier, TreeODAClusterer

__all__ = [
    "Divergence",
    "ODAClassifier",
    "ODAClusterer",
    "ODARegressor",
    "TreeODAClassifier",
    "TreeODAClusterer",
]
