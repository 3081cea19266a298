"""Keep prototypes fairly shared among the classes of a stream that is sorted or drifts."""

from dataclasses import replace

import numpy as np

from skgreedy._core.typing import Array
from skgreedy.annealing._codebook import Codebook, Rows


def recalled(level: Codebook, Z: Array, y: Array, rng: np.random.Generator) -> Codebook:
    """Move the prototypes that the stream has left behind on to rows of their class."""
    labels = y if y.ndim == 1 else np.zeros(len(y), int)
    order = rng.permutation(len(y))
    order = order[np.argsort(labels[order], kind="stable")]
    first, last = (np.searchsorted(labels[order], level.labels, end) for end in ("left", "right"))
    idle = (np.bincount(level.winners(Z), minlength=len(level)) == 0) & (first < last)
    points = level.points.copy()
    points[idle] = Z[order[rng.integers(first[idle], last[idle])], :-1]
    return replace(level, points=points)


def lopsidedness(level: Codebook, rows: Rows) -> float:
    """Return 0 if the chunk's classes come in about their usual shares, and up to 1 if not."""
    usual = np.bincount(level.labels, level.masses) + 1e-9
    here = np.bincount(rows.targets, rows.weights, len(usual)) + 1e-9
    usual, here = usual / usual.sum(), here / here.sum()
    chance = 3 * np.sqrt(usual / len(rows.Z)) + 2 / len(rows.Z)
    return float(
        min(1, (np.maximum(here - usual - chance, 0) / np.maximum(1 - usual - chance, 0.05)).sum())
    )


def survivors(level: Codebook, count: int) -> Array:
    """Mask out the idlest prototypes of crowded classes; never the last of a class or cell."""
    by_class, by_parent = np.bincount(level.labels), np.bincount(level.parents)
    class_masses = np.bincount(level.labels, level.masses) + 1e-300
    use = (level.masses + 1) / class_masses[level.labels] / by_class[level.labels]
    kept = np.ones(len(level), bool)
    for k in np.argsort(use, kind="stable"):
        label, parent = level.labels[k], level.parents[k]
        if by_class[label] > 1 and by_parent[parent] > 1:
            kept[k], count = False, count - 1
            by_class[label] -= 1
            by_parent[parent] -= 1
            if not count:
                break
    return kept


def with_fair_bias(level: Codebook, label: int, share: float, new: Rows, old: Rows) -> Codebook:
    """Shift a class's bias to the least log loss on its new rows and on the others' old ones.

    Tuned prototypes stand back from their rows, so a newcomer in the midst of its own would win
    everyone's. `share` is the weight of the class's own rows in the loss.
    """
    mine = (level.labels == label).astype(np.int32)
    shifts, losses = np.linspace(-40, 10, 101), np.zeros(101)
    for side, part, chosen in ((1, new, new.targets == label), (0, old, old.targets != label)):
        if not chosen.any():
            return level
        Z, _, weights, beam = part.take(chosen)
        sides = np.log(replace(level, labels=mine).posterior(level.score(Z, beam), 2, 0) + 1e-30)
        against = (sides[:, 0] - sides[:, 1] - shifts[:, None]) * (1 if side else -1)
        mean_loss = np.logaddexp(0, against) @ weights / weights.sum()
        losses += mean_loss * (share if side else 1 - share)
    shift = shifts[losses.argmin()]
    return replace(level, bias=level.bias + float(shift) * mine.astype(level.bias.dtype))
