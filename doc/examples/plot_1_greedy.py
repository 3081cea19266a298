"""
The order of the orthogonal greedy algorithm
============================================

The experiment of Siegel & Xu: approximate a smooth function on the unit square by 100 half-planes,
each found by an exact search over 5,000 random points. Their bound gives order 3/4, where earlier
ones gave 1/2, and they measured 0.717.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgreedy import HalfSpaceDictionary, OrthogonalGreedyRegressor
from skgreedy.plot import ConvergenceDisplay


def target(points):
    x, y = points.T
    return np.sin(np.pi * (x + y)) ** 2 * np.sin(np.pi * (x - y**2))


X = np.random.default_rng(0).random((5000, 2))
model = OrthogonalGreedyRegressor(
    100,
    dictionary=HalfSpaceDictionary(exact=True, normalize=False),
    refine=False,
    alpha=0,
    fit_intercept=False,
    random_state=0,
).fit(X, target(X))

# %%
# Their Figure 1. As in the paper, the fit leaves out the first ten errors.

ConvergenceDisplay.from_estimator(model, skip=10)

# %%
# Their Figure 2: the target, and the approximants after 5, 10 and 100 steps.

side = np.linspace(0, 1, 250)
grid = np.reshape(np.meshgrid(side, side), (2, -1)).T
pictures = {"Target": target(grid)}
for n_atoms, values in enumerate(model.staged_predict(grid), start=1):
    if n_atoms in (5, 10, 100):
        pictures[f"{n_atoms} atoms"] = values

figure, axes = plt.subplots(2, 2, figsize=(7.5, 6.5), sharex=True, sharey=True, layout="compressed")
style = {"origin": "lower", "extent": (0, 1, 0, 1), "cmap": "RdBu_r", "vmin": -1, "vmax": 1}
for ax, (title, values) in zip(axes.flat, pictures.items(), strict=True):
    image = ax.imshow(values.reshape(len(side), -1), **style)
    ax.set_title(title)
    ax.set(xlabel="x", ylabel="y")
    ax.label_outer()
figure.colorbar(image, ax=axes, shrink=0.6, label="Value")
plt.show()
