"""
Concentric circles: flat, tree and multi-resolution
===================================================

Mavridis & Baras illustrate annealing on 1,500 samples whose classes are concentric circles. This
example draws such samples, and learns them in the paper's three ways, with its settings: no
feature scales, no fine-tuning, and a single path through each tree.
"""

import matplotlib.pyplot as plt
import numpy as np

from skgreedy import ODAClassifier, TreeODAClassifier
from skgreedy.plot import AnnealingDisplay, DecisionMapDisplay


def circles(n_samples, seed):
    rng = np.random.default_rng(seed)
    ring = rng.choice(4, n_samples, p=[0.1, 0.2, 0.3, 0.4])
    radius, angle = rng.normal(ring + 0.7, 0.17), rng.uniform(0, 2 * np.pi, n_samples)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), ring % 2


X, y = circles(1500, seed=0)
X_test, y_test = circles(5000, seed=1)
paper = {"scale": None, "fine_tune": False, "random_state": 0}


def show(model, stages, against="temperature"):
    """Fit, draw three stages and the annealing curve, and print the history."""
    history = model.fit(X, y).history_
    accuracies = [np.mean(labels == y_test) for labels in model.staged_predict(X_test)]
    _, axes = plt.subplot_mosaic(
        [[0, 1, 2], ["curve"] * 3], figsize=(9, 6), height_ratios=[4, 3], layout="constrained"
    )
    for place, stage in enumerate(stages):
        ax = axes[place]
        display = DecisionMapDisplay.from_estimator(
            model, X, y, stage=stage, positions="fitted", ax=ax
        )
        title = f"{len(display.prototypes)} prototypes, test accuracy {accuracies[stage]:.1%}"
        ax.set_title(title, size="medium")
        ax.set(xlabel="", ylabel="", xticks=[], yticks=[], aspect="equal")
        ax.get_legend().remove()
    AnnealingDisplay.from_estimator(model, against=against, ax=axes["curve"])

    print("level  temperature  prototypes  training accuracy  samples seen")
    keys = "level", "temperature", "n_prototypes", "error", "rows_seen"
    for level, temperature, size, error, rows in zip(*map(history.get, keys), strict=True):
        print(f"{level:5}  {temperature:11.3f}  {size:10}  {1 - error:17.1%}  {rows:12,}")


# %%
# Flat
# ----
# Each class starts as one prototype, and every step of the annealing reads all of the samples.
# "Samples seen" counts a sample each time that it is read.

show(ODAClassifier(64, keep_stages=True, **paper), stages=[3, 7, -1])

# %%
# A tree
# ------
# Each impure cell is annealed on its own samples, against a few prototypes only. Below the first
# level the history has one entry a level, at the median of its cells' last temperatures.

show(TreeODAClassifier([8, 40, 96], beam_width=1, **paper), stages=[0, 1, 2])

# %%
# A multi-resolution tree
# -----------------------
# The first level sees only the first feature, so its prototypes are lines and its cells are strips.
# The cells below it start hot again in the feature that is new to them, so this curve is drawn
# against the samples seen.

tree = TreeODAClassifier([8, 40, 96], resolutions=[1, 2, 2], beam_width=1, **paper)
show(tree, stages=[0, 1, 2], against="rows_seen")
plt.show()
