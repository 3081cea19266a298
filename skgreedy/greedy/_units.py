"""Run refinement in standard units, on rounded numbers.

Refinement magnifies any difference in its input, even in the last digit, which a change of
units alters. After rounding, the input is the same in any units, and so is the model.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skgreedy._core.parallel import one_blas_thread, row_blocks
from skgreedy._core.typing import Array
from skgreedy.greedy._expansion import Expansion
from skgreedy.greedy._pursuit import Pursuit
from skgreedy.greedy._refined import RefinedPursuit
from skgreedy.greedy._ridge_search import from_raw, to_raw
from skgreedy.greedy._selection import Begin, Rows

# Given a fresh run, its rows and perhaps a model to start from; says why it stopped.
Job = Callable[[Pursuit, Rows, Expansion | None], str]


def _rounded(values: Array, bits: int = 22) -> Array:
    # Not 0.5, because a number with few bits often lies exactly half way.
    return np.floor(values * 2.0**bits + 0.4987654321) * 2.0**-bits


def run(job: Job, begin: Begin, rows: Rows, start: Expansion | None) -> tuple[Pursuit, str]:
    """Return a finished run on the rows, and why it stopped."""
    pursuit = begin(*rows)
    if not isinstance(pursuit, RefinedPursuit):
        return pursuit, job(pursuit, rows, start)
    (X, y, weights), (centre, gain) = rows, pursuit.frame
    Z = np.empty(X.shape, np.float32)
    for block in row_blocks(len(X), 16 * X.shape[1]):
        Z[block] = _rounded((X[block] - centre) * gain)
    rows = Z, _rounded(y - pursuit.y_mean, 26), weights
    if start is not None and len(start.atoms):
        atoms = _rounded(from_raw(start.atoms, centre, gain))
        start = replace(start, atoms=atoms, coef=_rounded(start.coef, 30))
    inner = begin(*rows)
    reason = job(inner, rows, start)
    model = inner.snapshot()
    del inner, rows, Z
    with one_blas_thread():
        atoms = to_raw(model.atoms.reshape(len(model.atoms), len(gain) + 1), centre, gain)
        pursuit.resume(replace(model, atoms=atoms))
    return pursuit, reason
