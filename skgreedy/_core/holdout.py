"""Which rows are held out: the one meaning of `cv` and `groups`."""

from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_consistent_length, column_or_1d

from skgreedy._core.limits import check_limit
from skgreedy._core.parallel import row_blocks
from skgreedy._core.typing import Array, Data, Table

Split = tuple[Array, Array]

# Without `cv`, a fold is a fifth of the rows, or so many times their square root if that is less.
_FOLD_SIZE = 13
N_CROSS_FITS = 5
# With fewer distinct rows than this, repeats are in the nature of the data.
_MIN_DISTINCT_ROWS = 20
# So are they if more than this share of them has another y.
_MAX_DISAGREEMENT = 0.1
# A row may be held out if it has up to so many times the mean number of copies.
_MAX_COPIES = 5
# Each split has a model, and all of them are in memory together.
_MAX_SPLITS = 1000


def _check_n_splits(count: int) -> None:
    cure = "Use fewer, such as cv=5, or leave cv at None."
    check_limit(count, _MAX_SPLITS, "cv gives {} splits or more", cure)


def _hashes(X: Table) -> Array:
    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).random(X.shape[1])
    words = np.ascontiguousarray(X).reshape(len(X), -1).view(np.uint32)
    factors = np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64)
    return np.concatenate([words[rows] @ factors for rows in row_blocks(len(X), factors.nbytes)])


def sample_hashes(X: Table, y: Array) -> Array:
    return _hashes(X) + 3 * _hashes(y.astype(float))


def _duplicates(X: Table, y: Array, numeric: Array | slice) -> Array:
    """Number the rows so that copies of a row, which must not judge each other, share a number.

    Where every numeric column takes few values, or equal rows often differ in y, rows repeat by
    nature and will do so again in new data. Each then stands for itself.
    """
    _, firsts, copy_of = np.unique(sample_hashes(X, y), True, True)
    if _MIN_DISTINCT_ROWS <= len(firsts) < len(y):
        n_disagreeing = len(firsts) - len(np.unique(_hashes(X)))
        varied = sparse.issparse(X)
        if not varied:
            some = np.sort(X[firsts[:256]][:, numeric], axis=0)
            varied = (np.diff(some, axis=0) > 0).sum(axis=0).max(initial=0) > len(some) / 2
        if varied and n_disagreeing <= _MAX_DISAGREEMENT * (len(y) - len(firsts)):
            return firsts[copy_of]
    return np.arange(len(y))


def repeat_by_nature(X: Table, y: Array, numeric: Array) -> bool:
    """Return whether some rows are equal, and yet are not copies in the sense of `_duplicates`."""
    n_groups = len(np.unique(_duplicates(X, y, numeric)))
    return len(np.unique(sample_hashes(X, y))) < n_groups


def _is_dominant(copy_of: Array) -> Array:
    """Mark the rows with so many copies that, if held out, they would outvote their fold."""
    counts = np.bincount(copy_of)
    return counts[copy_of] > max(np.sqrt(len(copy_of)), _MAX_COPIES * counts[counts > 0].mean())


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
    X: Table
    y: Array
    groups: Data
    kept: Array
    # Each row's class, or all zeros. Every stratum is on the training side of every split.
    strata: Array
    seed: int
    # The columns of X that are not categories.
    numeric: Array | None = None

    def __post_init__(self) -> None:
        if self.groups is not None:
            check_consistent_length(self.y, self.groups)

    @property
    def is_random(self) -> bool:
        """If not, the held-out rows may be unlike the others."""
        return self.cv is None and self.groups is None

    def splits(self, n_default_folds: int) -> list[Split]:
        """Return (train, test) indices to the kept rows, with the largest training set first.

        If `cv` is None, there are at most `n_default_folds`. With too few rows, there are none.
        """
        strata = self.strata[self.kept]
        if self.cv is None or isinstance(self.cv, Integral):
            groups = self._groups()
            stays = _is_dominant(groups) & (self.groups is None)
            default = max(5, round(np.sqrt(np.count_nonzero(~stays)) / _FOLD_SIZE))
            n_folds = min(int(self.cv or default), len(strata))
            folds = _deal(groups, strata, n_folds, np.random.default_rng(self.seed))
            used = range(min(self.cv or n_default_folds, folds.max() + 1))
            folds[stays] = -1
            _check_n_splits(len(used))
            splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in used]
        else:
            splits = sorted(self._splits_of_cv(), key=lambda split: -len(split[0]))
        usable = []
        for train, test in splits:
            unseen = ~np.isin(strata, strata[train])
            if len(test := test[~unseen[test]]):
                usable.append((np.union1d(train, np.flatnonzero(unseen)), test))
        return usable

    def folds(self) -> Array:
        """Return each kept row's fold, for features that must not learn from their own row."""
        rng = np.random.default_rng([self.seed, 1])
        return _deal(self._groups(), self.strata[self.kept], N_CROSS_FITS, rng)

    def _groups(self) -> Array:
        if self.groups is None:
            X = self.X if self.kept.all() else self.X[self.kept]
            numeric = slice(None) if self.numeric is None else self.numeric
            return _duplicates(X, self.y[self.kept], numeric)
        groups = np.unique(column_or_1d(self.groups)[self.kept], return_inverse=True)[1]
        if not groups.any():
            raise ValueError("groups has one value, so no group can be held out. Leave it out.")
        return groups

    def _splits_of_cv(self) -> list[Split]:
        rows, position = np.arange(len(self.kept)), np.cumsum(self.kept) - 1
        y = self.y[:, 0] if self.y.shape[1:] == (1,) else self.y
        if isinstance(self.cv, BaseCrossValidator):
            # Making that many splits of a large X would itself fill the memory.
            _check_n_splits(self.cv.get_n_splits(self.X, y, self.groups) or 0)
        cv = self.cv if hasattr(self.cv, "split") else islice(self.cv, _MAX_SPLITS + 1)
        splits = []
        for count, parts in enumerate(check_cv(cv).split(self.X, y, self.groups), 1):
            _check_n_splits(count)
            train, test = (position[rows[part][self.kept[part]]] for part in parts)
            if len(train) and len(test):
                splits.append((train, test))
        if not splits:
            raise ValueError(
                "cv gave no split with rows of positive weight on both sides. If it is a "
                "generator, which serves only once, pass a list or a splitter."
            )
        return splits
