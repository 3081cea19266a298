"""Scikit-learn models that grow until they are good enough."""

from skgreedy.annealing import *  # noqa: F403
from skgreedy.greedy import *  # noqa: F403
from skgreedy.wavelets import *  # noqa: F403

__version__ = "0.1.0"
