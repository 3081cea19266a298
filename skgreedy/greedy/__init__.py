"""Shallow networks, grown one atom at a time (Siegel & Xu)."""

from skgreedy.greedy.dictionary import Dictionary
from skgreedy.greedy.halfspaces import HalfSpaceDictionary
from skgreedy.greedy.regressors import (
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
)
from skgreedy.greedy.ridges import RidgeDictionary

__all__ = [
    "Dictionary",
    "HalfSpaceDictionary",
    "OrthogonalGreedyRegressor",
    "PureGreedyRegressor",
    "RelaxedGreedyRegressor",
    "RidgeDictionary",
]
