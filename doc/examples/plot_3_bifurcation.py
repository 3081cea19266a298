"""
A bifurcation diagram
=====================

At a high temperature, one prototype sits at the mean of the samples. It splits when the
temperature falls below twice the largest variance of its cell, and so does each of its heirs.
Clusters that come in pairs of pairs therefore appear in three waves.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgreedy import ODAClusterer
from skgreedy.plot import AnnealingDisplay, BifurcationDisplay

rng = np.random.default_rng(0)
signs = rng.choice([-1, 1], (4000, 3))
X = rng.normal(signs @ [6, 2.4, 0.9], 0.25)[:, None]
model = ODAClusterer(8, keep_stages=True, random_state=0).fit(X)

# %%
# The clusterer anneals past the number of clusters that it was asked for, and then merges the
# cheapest pairs. The result is the point "final".

_, (top, bottom) = plt.subplots(
    2, figsize=(7.5, 6.5), sharex=True, height_ratios=[2, 1], layout="constrained"
)
BifurcationDisplay.from_estimator(model, ax=top)
AnnealingDisplay.from_estimator(model, ax=bottom)
top.axvline(2 * X.var(), color="C3", ls="--", lw=1, label="twice the variance of X")
top.set(xlabel="", ylabel="Prototype")
top.legend(loc="center")
plt.show()
