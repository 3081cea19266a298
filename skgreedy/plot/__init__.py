"""Pictures of fitted models, in the style of scikit-learn's displays."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("skgreedy.plot needs matplotlib. Install it with: pip install matplotlib")

from skgreedy.plot._annealing import AnnealingDisplay, BifurcationDisplay
from skgreedy.plot._convergence import ConvergenceDisplay
from skgreedy.plot._curves import PrototypeCurveDisplay
from skgreedy.plot._decision_map import DecisionMapDisplay
from skgreedy.plot._evidence import ClusterEvidenceDisplay
from skgreedy.plot._images import PrototypeImageDisplay
from skgreedy.plot._pyramid import PyramidDisplay
from skgreedy.plot._scattering import ScatteringDisplay
from skgreedy.plot._tree import TreeDisplay

__all__ = [
    "AnnealingDisplay",
    "BifurcationDisplay",
    "ClusterEvidenceDisplay",
    "ConvergenceDisplay",
    "DecisionMapDisplay",
    "PrototypeCurveDisplay",
    "PrototypeImageDisplay",
    "PyramidDisplay",
    "ScatteringDisplay",
    "TreeDisplay",
]
