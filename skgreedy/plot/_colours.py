"""Colours that can be told apart."""

from functools import cache
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array

from skgreedy._core.typing import Array

# For values of either sign: red above 0, and blue below.
SIGNED = "RdBu_r"
# From linear sRGB to the responses of the eye's cones, and from their cube roots to Oklab.
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_TO_OKLAB = np.array(
    [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
)
# Darker colours pass for black outlines, and lighter ones fade into the paper.
_LIGHTNESS = 0.38, 0.88
# Beyond so many, no two are distinct anyway, and the colours repeat.
_MOST_COLOURS = 128


def _as_seen(rgb: Array) -> Array:
    """Return coordinates in which distance follows the difference that the eye sees."""
    return np.cbrt(rgb**2.2 @ _TO_CONES.T) @ _TO_OKLAB.T


@cache
def _all_colours() -> Array:
    """Return matplotlib's usual ten, and then always the colour farthest from those before."""
    usual = plt.get_cmap("tab10")(np.arange(10))[:, :3]
    rgb = np.vstack([usual, list(product(np.linspace(0, 0.95, 11), repeat=3))])
    seen = _as_seen(rgb)
    gaps = np.where((seen[:, 0] > _LIGHTNESS[0]) & (seen[:, 0] < _LIGHTNESS[1]), np.inf, 0)
    chosen = []
    for rank in range(_MOST_COLOURS):
        chosen.append(rank if rank < len(usual) else int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(seen - seen[chosen[-1]], axis=1))
    return to_rgba_array(rgb[chosen])


def palette(n_colours: int) -> Array:
    """Return distinct colours as RGBA rows. A longer palette starts with a shorter one."""
    return _all_colours()[np.arange(n_colours) % _MOST_COLOURS]


def unused_colour(ax: Axes) -> str:
    """Return a colour that no line of `ax` has: from the user's style, until that runs out."""
    used = {to_hex(line.get_color()) for line in ax.lines}
    styled = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    colours = map(to_hex, [*styled, *_all_colours()])
    return next((colour for colour in colours if colour not in used), "black")
