"""
Signals, in seconds and Hz
==========================

Three kinds of pulse, recorded 200 times a second, under noise.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgreedy import ODAClassifier, ScatteringFeatures, WaveletPyramid
from skgreedy.plot import PrototypeCurveDisplay, PyramidDisplay, ScatteringDisplay

rate, n_samples = 200, 300
rng = np.random.default_rng(0)
kinds = rng.integers(3, size=n_samples)
time = np.arange(512) / rate - rng.normal(1.2, 0.005, (n_samples, 1))
cycles = np.choose(kinds[:, None], [0 * time, 4 * time, 14 * time + 10 * time**2])
X = rng.normal(np.exp(-((time / 0.4) ** 2)) * np.cos(2 * np.pi * cycles), 0.08)
y = np.array(["bump", "ring", "chirp"])[kinds]

# %%
# The prototypes
# --------------
# Each curve is the mean of the signals that one prototype wins, so most of the noise is gone.

model = ODAClassifier(random_state=0).fit(X, y)
PrototypeCurveDisplay.from_estimator(model, sampling_rate=rate)

# %%
# One chirp
# ---------
# Its frequency rises with time. The pyramid shows that by octaves, and scattering more finely.

row = np.flatnonzero(y == "chirp")[0]
pyramid = WaveletPyramid("sym4", n_levels=5).fit(X)
PyramidDisplay.from_estimator(pyramid, X, row=row, sampling_rate=rate)
scattering = ScatteringFeatures(4, n_per_octave=4, scaling=None).fit(X)
ScatteringDisplay.from_estimator(scattering, X, row=row, sampling_rate=rate)
plt.show()
