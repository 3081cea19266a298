"""Scikit-learn models that grow until they are good enough."""

from skgreedy.annealing import (
    Divergence,
    ODAClassifier,
    ODAClusterer,
    ODARegressor,
    TreeODAClassifier,
    TreeODAClusterer,
)
from skgreedy.greedy import (
    Dictionary,
    HalfSpaceDictionary,
    OrthogonalGreedyClassifier,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)
from skgreedy.pipeline import StreamingPipeline, make_streaming_pipeline
from skgreedy.wavelets import ScatteringFeatures, SignalFeatures, WaveletPyramid

__version__ = "0.1.0"

__all__ = [
    "Dictionary",
    "Divergence",
    "HalfSpaceDictionary",
    "ODAClassifier",
    "ODAClusterer",
    "ODARegressor",
    "OrthogonalGreedyClassifier",
    "OrthogonalGreedyRegressor",
    "PureGreedyRegressor",
    "RelaxedGreedyRegressor",
    "RidgeDictionary",
    "ScatteringFeatures",
    "SignalFeatures",
    "StreamingPipeline",
    "TreeODAClassifier",
    "TreeODAClusterer",
    "WaveletPyramid",
    "make_streaming_pipeline",
]


def _restore(name: str) -> object:
    """Return an empty instance of a public class. Pickles call this, so it can never move."""
    return object.__new__(globals()[name])
