"""Shallow networks, grown one atom at a time (Siegel & Xu)."""

from skgreedy.greedy._classifier import OrthogonalGreedyClassifier
from skgreedy.greedy._regressors import (
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
)
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.dictionaries._halfspaces import HalfSpaceDictionary
from skgreedy.greedy.dictionaries._ridges import RidgeDictionary

__all__ = [
    "Dictionary",
    "HalfSpaceDictionary",
    "OrthogonalGreedyClassifier",
    "OrthogonalGreedyRegressor",
    "PureGreedyRegressor",
    "RelaxedGreedyRegressor",
    "RidgeDictionary",
]
