"""Shallow networks, grown one atom at a time (Siegel & Xu)."""

from skgreedy.greedy._dictionary import Dictionary
from skgreedy.greedy._halfspaces import HalfSpaceDictionary
from skgreedy.greedy._regressors import (
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
)
from skgreedy.greedy._ridges import RidgeDictionary

__all__ = [
    "Dictionary",
    "HalfSpaceDictionary",
    "OrthogonalGreedyRegressor",
    "PureGreedyRegressor",
    "RelaxedGreedyRegressor",
    "RidgeDictionary",
]
