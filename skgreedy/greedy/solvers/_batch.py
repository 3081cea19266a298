"""Fit all rows: choose the size and the penalty on held-out rows, then make the final model."""

from contextlib import nullcontext

import numpy as np

from skgreedy._core.parallel import one_blas_thread
from skgreedy._core.progress import part, report
from skgreedy._core.samples import Samples
from skgreedy.greedy.rules._base import Checkpoint, Rule, Settings
from skgreedy.greedy.solvers._selection import Choice, Request, choose

# A model meets the rows that it was fitted to if its errors are the same, but for rounding.
SAME_ERROR = 1e-6
# On other rows, a warm start is kept if it has at most this many times the error of a cold one.
WARM_SLACK = 1.02
# Of the progress bar. The search fits several models, and then there is one more to fit.
SEARCH_SHARE = 0.75


def fit(
    settings: Settings, samples: Samples, seed: int, start: Checkpoint | None, request: Request
) -> Checkpoint:
    """Fit the rows, and go on from `start` if that suits them."""
    original, units = settings.begin(samples, seed)
    rule, start = original.standardised(start and start.scaled(1 / units))
    with one_blas_thread() if rule.small_products else nullcontext():
        choice = Choice(request.size or 0)
        if (request.size is None or settings.tunes_alpha) and rule.error > settings.tol:
            settings.loss.name_on_bar(units)
            with part(SEARCH_SHARE):
                choice = choose(rule, request)
        report("final fit")
        if start is not None and len(start.expansion.atoms):
            rule, stop_reason = _complete_warm(rule, start, choice, request)
        else:
            stop_reason = _complete(rule, choice, request)
    return original.restored(rule).solution(stop_reason, units)


def _complete(rule: Rule, choice: Choice, request: Request) -> str:
    if choice.start is not None and not len(rule.atoms):
        rule.resume(choice.start)
    # A size that was asked for stands, unless the penalty was asked for too.
    prune = request.size is None or not rule.settings.tunes_alpha
    stopped = rule.complete(choice.size, choice.alpha, prune)
    return choice.reason if request.size is None and stopped in ("n_atoms", "penalty") else stopped


def _complete_warm(
    cold: Rule, start: Checkpoint, choice: Choice, request: Request
) -> tuple[Rule, str]:
    """Go on from an earlier model, unless the rows have changed and a new one suits them better."""
    warm, size = cold.on(cold.samples), len(start.expansion.atoms)
    warm.resume(start)
    if np.allclose(np.sqrt(warm.output_errors), start.errors, atol=SAME_ERROR):
        return warm, _complete(warm, choice._replace(size=max(choice.size, size)), request)
    cold_reason = _complete(cold, choice, request)
    # A model with more atoms than were chosen would win by overfitting.
    if size <= choice.size and warm.error < warm.initial_error:
        warm_reason = _complete(warm, choice, request)
        if warm.error <= WARM_SLACK * cold.error:
            return warm, warm_reason
    return cold, cold_reason
