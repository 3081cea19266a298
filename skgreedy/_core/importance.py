"""How much each column of X moves a model's output."""

from collections.abc import Callable

import numpy as np

from skgreedy._core.columns.encoder import Encoder
from skgreedy._core.typing import Array

# Rows to predict in all, and the fewest and most for one column.
_BUDGET, _MIN_ROWS, _MAX_ROWS = 1 << 16, 32, 2048


def n_rows_for(encoder: Encoder) -> int:
    return int(np.clip(_BUDGET // len(np.unique(encoder.features["column"])), _MIN_ROWS, _MAX_ROWS))


def importances(
    predict: Callable[[Array], Array],
    X: Array,
    encoder: Encoder,
    n_columns: int,
    sizes: Array | None,
) -> Array:
    """Return, as shares of 1, the RMS change of the outputs when a column's features are shuffled.

    X holds typical rows, as features, in random order. A projection's scores are shared among the
    columns by their weights times their `sizes`.
    """
    sources, before = encoder.features["column"], predict(X)
    if (projection := encoder.projection) is not None:
        sources = np.minimum(sources, len(projection.kept))  # The scores go together.
    changes = np.zeros(n_columns if projection is None else len(projection.kept) + 1)
    for column in np.unique(sources):
        shuffled, own = X.copy(), sources == column
        shuffled[:, own] = np.roll(X[:, own], 1, axis=0)
        changes[column] = np.linalg.norm(predict(shuffled) - before)
    if projection is not None:
        assert sizes is not None
        shares = np.linalg.norm(projection.weights, axis=1) * sizes
        kept, changes = changes[:-1], changes[-1] * shares / (np.linalg.norm(shares) or 1)
        changes[projection.kept] = np.hypot(changes[projection.kept], kept)
    return changes / (changes.sum() or 1)
