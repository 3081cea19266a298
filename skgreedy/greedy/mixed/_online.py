"""Carry a stream's model on, once the stream is too long for all its rows to be at hand.

Past rows count with the model's own predictions as their targets. They hold it in place with the
weight of the whole past, so each new chunk moves it by about that chunk's share.
"""

import numpy as np

from skgreedy._core.folds import Folds
from skgreedy._core.linear import curvature_scale
from skgreedy._core.losses import Loss
from skgreedy._core.samples import Samples
from skgreedy._core.typing import Array
from skgreedy.greedy.mixed._base import Grower, Start, Term
from skgreedy.greedy.mixed._kinds import Columns, OneDictionary

# Rounds go on while they lower the held-out loss by this share, as after a surprise.
MAX_ROUNDS, MIN_GAIN = 48, 0.02
# One new row in so many is held out. If those are fewer than the second number, a step's gain must
# be the more standard errors the fewer they are.
HELD_OUT, AMPLE_ROWS = 3, 340


def carry_on(
    terms: list[Term],
    rows: Samples,
    fitted: Array,
    n_new: int,
    loss: Loss,
    options: tuple[OneDictionary | None, int | None, float],
    rng: np.random.Generator,
) -> tuple[list[Term], Array]:
    """Return the terms and their outputs, given both before the last `n_new` rows.

    `options` holds the one dictionary if any, the most atoms, and the linear term's penalty.
    """
    (X, y, weights), (only, size, penalty), new = rows, options, slice(-n_new, None)
    weights = weights / weights[new].mean()
    latest = {term.kind: term for term in terms}
    bends = [term.bends for term in latest.values() if hasattr(term, "bends")]
    columns = Columns(X, weights, np.unique(np.concatenate(bends)) if bends else None)
    # Earlier terms of a kind, and waves, stay as they are.
    n_fixed = sum(len(t.coef) for t in terms if t is not latest[t.kind])
    kinds = columns.kinds(only, size and size - n_fixed, y.shape[1])
    kinds = kinds if only else columns.linear(penalty) | kinds
    if only is None or only.settings.fit_intercept:
        fitted = fitted + loss.shift(y, fitted, weights)
    loss = loss.adapted(y[new], fitted[new])
    ones, losses = (
        np.ones(y.shape[1]),
        np.average(loss(y[new], fitted[new]), 0, weights[new]) + 1e-30,
    )
    scales = np.sqrt(2 * losses).clip(1e-6, 1) if loss.has_units else ones
    importance = (ones * losses.min() / losses).astype(np.float32)
    unit, every = curvature_scale(loss, y, weights), np.arange(len(X))

    def begin(kind: str, rows: Array) -> Grower:
        return kinds[kind](Start(rows, scales, rng, latest.get(kind), n_new / weights.sum()))

    def stepped(grower: Grower, fitted: Array, weights: Array) -> Array:
        gradient, curvature = loss.centred.derivatives(y, fitted)
        gradient[new], curvature[new] = loss.derivatives(y[new], fitted[new])
        factors, before = weights[:, None] / unit, grower.output
        gradient, curvature = (
            (part * factors).astype(np.float32) for part in (gradient, curvature)
        )
        grower.step(gradient, curvature, importance)
        return fitted + (grower.output - before)

    # A trial without some of the new rows shows which steps help. They are then taken on all rows.
    held = rng.permutation(every[new])[: 1 + n_new // HELD_OUT]
    kept = np.setdiff1d(every, held)
    folds = Folds(y, weights, [(kept, held)], loss)
    trying, schedule, trial = {kind: begin(kind, kept) for kind in kinds}, [], fitted
    threshold = np.sqrt(AMPLE_ROWS / len(held)) - 1
    for _ in range(MAX_ROUNDS):
        before = folds.losses(loss, trial[held])
        for kind, grower in list(trying.items()):
            proposed = stepped(grower, trial, weights * (folds.weightings[0] > 0))
            if (
                importance[: len(before)]
                @ (folds.evidence(loss, proposed[held], trial[held]) - threshold)
                > 0
            ):
                trial = proposed
                schedule.append(kind)
            else:
                del trying[kind]
        if (folds.losses(loss, trial[held]) > (1 - MIN_GAIN) * before).all():
            break
    growers = {kind: begin(kind, every) for kind in dict.fromkeys(schedule)}
    for kind in schedule:
        fitted = stepped(growers[kind], fitted, weights)
    fixed = [t for t in terms if t.kind not in growers or t is not latest[t.kind]]
    return fixed + [grower.term(grower.state()) for grower in growers.values()], fitted
