"""
Counting clusters
=================

Six clusters of unlike size, spread and length. The evidence peaks where a valley of low density
parts every group from all its neighbours.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgreedy import ODAClusterer
from skgreedy.plot import ClusterEvidenceDisplay, DecisionMapDisplay

rng = np.random.default_rng(0)
shapes = [  # Samples, centre, and the spread along each axis.
    (1500, (0, 0), (1.6, 1.6)),
    (400, (0, 13), (4, 0.6)),
    (400, (13, 1), (0.6, 3)),
    (150, (12, 14), (0.4, 0.4)),
    (150, (15, 14), (0.4, 0.4)),
    (30, (-12, 4), (0.7, 0.7)),
]
X = np.vstack([rng.normal(centre, spread, (size, 2)) for size, centre, spread in shapes])
model = ODAClusterer(random_state=0).fit(X)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
DecisionMapDisplay.from_estimator(model, X, ax=left)
left.set_aspect("equal")
ClusterEvidenceDisplay.from_estimator(model, ax=right)
plt.show()
