"""Learn the features of a column of categories: one-hot for the common ones, and mean targets."""

import numpy as np

from skgreedy._core.columns.categories import GAP, CategorySums
from skgreedy._core.columns.encoder import EFFECT, MATCH, MISSING, new_features
from skgreedy._core.columns.needs import Needs
from skgreedy._core.typing import Array

# Up to so many categories all get a one-hot feature, and no column gets more than the second.
_FEW, _MAX_ONE_HOT = 32, 64
# Among more, a category needs so many rows, and such a share of them.
_MIN_COUNT, _MIN_SHARE = 5, 1 / 256
# It also needs rows for its own mean to outweigh the prior so many times, or else so many rows
# that the model can afford to look for interactions. Otherwise the feature would be mostly noise.
_OUTWEIGHS_PRIOR, _AMPLE_COUNT = 4, 100


def _least_count(sums: CategorySums, needs: Needs) -> float:
    """Return how many rows a category needs for a feature of its own."""
    if len(sums.codes) <= _FEW:
        # Where most rows have a category of their own, as with IDs, it takes a repeat to be one.
        return 2 if sums.counts.mean() < 2 < len(sums.codes) / 4 else 1
    least = max(_MIN_COUNT, _MIN_SHARE * sums.counts.sum())
    if needs.supervised and needs.mixtures:
        return max(least, min(_OUTWEIGHS_PRIOR * sums.prior_weight, _AMPLE_COUNT))
    return least


def more_features(
    column: int,
    own: Array,
    sums: CategorySums,
    baseline: float | None,
    targets: range,
    needs: Needs,
) -> Array:
    """Return what to append to a column's `own` features. `targets` are those worth an EFFECT."""
    taken = [*own["low"][own["role"] == MATCH].tolist(), *[GAP] * (MISSING in own["role"])]
    common = np.flatnonzero(sums.counts >= _least_count(sums, needs))
    codes = sums.codes[common[np.argsort(-sums.counts[common], kind="stable")]].tolist()
    codes = [code for code in codes if code not in taken and code != baseline]
    codes = codes[: _MAX_ONE_HOT - len(taken)]
    links = own["link"][own["role"] == EFFECT].tolist()
    if links or (needs.mixtures and len(sums.codes) > _FEW and sums.is_informative):
        links = [link for link in targets if link not in links]
    if not (codes or links):
        return own[:0]
    named = np.array([code for code in codes if code != GAP])
    return np.concatenate(
        [
            new_features(MISSING, [column] * (GAP in codes)),
            new_features(MATCH, [column] * len(named), low=named, high=named),
            new_features(EFFECT, [column] * len(links), link=links),
        ]
    )
