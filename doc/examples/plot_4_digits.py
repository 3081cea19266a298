"""
Digits through a pyramid, scattering and a tree
===============================================

The MNIST model of Mavridis & Baras, on scikit-learn's 8 x 8 digits. The tree's first level sees
each image at 4 x 4, the second sees it whole, and the third sees its scattering coefficients.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union

from skgreedy import ScatteringFeatures, TreeODAClassifier, WaveletPyramid
from skgreedy.plot import PrototypeImageDisplay, PyramidDisplay, ScatteringDisplay, TreeDisplay

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)
pyramid, scattering = WaveletPyramid(n_levels=1), ScatteringFeatures(n_scales=2, n_angles=4)
union = make_union(pyramid, scattering)
paper = {"beam_width": 1, "fine_tune": False, "scale": None}

for name, settings in [("The defaults", {}), ("The paper's settings", paper)]:
    tree = TreeODAClassifier(
        [10, 60, 100], resolutions=[16, 64, slice(64, None)], random_state=0, **settings
    )
    make_pipeline(union, tree).fit(X, y)
    features = union.transform(X_test)
    print(name)
    for level, labels in enumerate(tree.staged_predict(features)):
        size = np.sum(tree.prototype_levels_ == level)
        print(f"  level {level}: {size} prototypes, test accuracy {np.mean(labels == y_test):.1%}")

# %%
# One digit, as the levels see it
# -------------------------------
# The scattering features are centred: red is more of an edge than the mean digit has in that
# quarter of the image, and blue is less.

_, axes = plt.subplots(1, 3, figsize=(10, 2.8), width_ratios=[1, 1, 1.7], layout="constrained")
axes[0].imshow(X_test[0], cmap="gray")
axes[0].set(xticks=[], yticks=[], title="Pixels")
PyramidDisplay.from_estimator(pyramid, X_test, row=0, ax=axes[1]).ax_.set_title("Pyramid")
ScatteringDisplay.from_estimator(scattering, X_test, row=0, ax=axes[2]).ax_.set_title("Scattering")

# %%
# The prototypes
# --------------
# Each image is the mean of the training digits that a prototype of the second level wins.

PrototypeImageDisplay.from_estimator(tree, (8, 8), level=1, pyramid=pyramid)

# %%
# As in the paper's Figure 9, the fitted prototypes of the first level have only its 4 x 4 pixels.

PrototypeImageDisplay.from_estimator(tree, (8, 8), positions="fitted", level=0, pyramid=pyramid)

# %%
# The digit's path
# ----------------

_, ax = plt.subplots(figsize=(9.5, 4), layout="constrained")
TreeDisplay.from_estimator(tree, features, row=0, ax=ax)
ax.set_title(f"A {y_test[0]}, read as {tree.predict(features)[0]}")
plt.show()
