"""Which rows are held out: the one meaning of `cv` and `groups`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, column_or_1d

from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array, Data

Split = tuple[Array, Array]

# Without `cv`, a fold is a fifth of the rows, or so many times their square root if that is less.
_FOLD_SIZE = 13
# With fewer distinct rows than this, repeats are in the nature of the data.
_MIN_DISTINCT_ROWS = 20


def _hashes(X: Array) -> Array:
    words = np.ascontiguousarray(X).reshape(len(X), -1).view(np.uint32)
    factors = np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64)
    return np.concatenate([words[rows] @ factors for rows in row_blocks(len(X), factors.nbytes)])


def _duplicates(X: Array, y: Array) -> Array:
    """Number the rows so that copies of a row, which must not judge each other, share a number.

    Where every column takes few values, rows repeat by nature and will do so again in new data.
    Each then stands for itself.
    """
    keys = _hashes(X) + 3 * _hashes(y.astype(np.float64))
    _, firsts, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    if _MIN_DISTINCT_ROWS <= len(firsts) < len(X):
        some = np.sort(X[firsts[:256]], axis=0)
        if np.count_nonzero(np.diff(some, axis=0), axis=0).max() > len(some) / 2:
            return firsts[copy_of]
    return np.arange(len(X))


def _deal(groups: Array, strata: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Return each row's fold. Groups are shuffled, sorted by stratum, and dealt out in turn."""
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    order = rng.permutation(len(firsts))
    order = order[np.argsort(strata[firsts[order]], kind="stable")]
    folds = np.empty(len(order), int)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[group_of]


@dataclass(frozen=True)
class Holdout:
    """Splits on which a solver may choose its settings, before it fits on all rows.

    X, y and `groups` are as the user gave them. Only the `kept` rows reach the solver.
    """

    cv: Any
    X: Array
    y: Array
    groups: Data
    kept: Array
    # Each row's class, or all zeros. Every stratum is on the training side of every split.
    strata: Array
    seed: int

    def __post_init__(self) -> None:
        if self.groups is not None:
            check_consistent_length(self.y, self.groups)

    def splits(self, n_default_folds: int) -> list[Split]:
        """Return (train, test) indices to the kept rows, with the largest training set first.

        If `cv` is None, there are at most `n_default_folds`. With too few rows, there are none.
        """
        strata = self.strata[self.kept]
        if self.cv is None or isinstance(self.cv, Integral):
            default = max(5, round(np.sqrt(len(strata)) / _FOLD_SIZE))
            n_folds, rng = int(self.cv or default), np.random.default_rng(self.seed)
            folds = _deal(self._groups(), strata, n_folds, rng)
            used = range(min(self.cv or n_default_folds, folds.max() + 1))
            splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in used]
        else:
            splits = sorted(self._splits_of_cv(), key=lambda split: -len(split[0]))
        usable = []
        for train, test in splits:
            unseen = ~np.isin(strata, strata[train])
            if len(test := test[~unseen[test]]):
                usable.append((np.union1d(train, np.flatnonzero(unseen)), test))
        return usable

    def _groups(self) -> Array:
        if self.groups is None:
            kept = slice(None) if self.kept.all() else self.kept
            return _duplicates(self.X[kept], self.y[kept])
        groups = np.unique(column_or_1d(self.groups)[self.kept], return_inverse=True)[1]
        if not groups.any():
            raise ValueError("groups has one value, so no group can be held out. Leave it out.")
        return groups

    def _splits_of_cv(self) -> list[Split]:
        rows, position = np.arange(len(self.kept)), np.cumsum(self.kept) - 1
        y = self.y[:, 0] if self.y.shape[1:] == (1,) else self.y
        splits = []
        for parts in check_cv(self.cv).split(self.X, y, self.groups):
            train, test = (position[rows[part][self.kept[part]]] for part in parts)
            if len(train) and len(test):
                splits.append((train, test))
        if not splits:
            raise ValueError(
                "cv gave no split with rows of positive weight on both sides. If it is a "
                "generator, which serves only once, pass a list or a splitter."
            )
        return splits
