"""Sums of the targets by category, which give a column of many categories its features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from skgreedy._core.saving import record
from skgreedy._core.typing import Array

# The code of a gap in a column of categories, where it is one more category.
GAP = -1.0
# The most categories a column that a stream counts. The rarer half then makes room.
MAX_CATEGORIES = 1 << 14
# How many standard errors the categories' means must differ by, before they are a feature.
_MIN_EVIDENCE = 3.0


def codes_of(column: Array) -> Array:
    return np.where(np.isnan(column), GAP, column)


@record
@dataclass(frozen=True)
class CategorySums:
    """For each category of one column, in the order of their codes."""

    codes: Array
    # The rows' count, their weight, the weighted sum of their targets' squares, and of each target.
    sums: Array

    @classmethod
    def of(cls, column: Array, targets: Array, weights: Array) -> CategorySums:
        terms = np.column_stack([np.ones(len(column)), (targets**2).sum(axis=1), targets])
        return cls._pooled(codes_of(column), np.c_[terms[:, 0], terms * weights[:, None]])

    @classmethod
    def _pooled(cls, codes: Array, terms: Array) -> CategorySums:
        distinct, inverse = np.unique(codes, return_inverse=True)
        members = sparse.csc_array((np.ones(len(codes)), inverse, np.arange(len(codes) + 1)))
        return cls(distinct, members @ terms)

    def __add__(self, newer: CategorySums) -> CategorySums:
        # A stream's new classes add targets, which were 0 so far.
        older = np.pad(self.sums, [(0, 0), (0, newer.sums.shape[1] - self.sums.shape[1])])
        return self._pooled(np.append(self.codes, newer.codes), np.vstack([older, newer.sums]))

    def commonest(self, count: int) -> CategorySums:
        return self.take(np.sort(np.argsort(-self.counts, kind="stable")[:count]))

    def take(self, kept: Array) -> CategorySums:
        return replace(self, codes=self.codes[kept], sums=self.sums[kept])

    @property
    def counts(self) -> Array:
        return self.sums[:, 0]

    @property
    def mean(self) -> Array:
        return self.sums[:, 3:].sum(axis=0) / self.sums[:, 1].sum()

    @cached_property
    def _anova(self) -> tuple[float, float]:
        """Return the evidence that the categories differ, and the weight of the prior mean.

        That weight is the variance within categories over the variance between them.
        """
        weights, n_rows, n_categories = self.sums[:, 1], self.counts.sum(), len(self.codes)
        if not 1 < n_categories < n_rows:
            return 0.0, np.inf
        explained = ((self.sums[:, 3:] ** 2).sum(axis=1) / weights).sum()
        total = weights.sum()
        within = max(self.sums[:, 2].sum() - explained, 1e-9 * total) / (n_rows - n_categories)
        between = (explained - total * self.mean @ self.mean) / (n_categories - 1)
        if between <= within:
            return 0.0, np.inf
        error = np.sqrt(2 / (n_categories - 1) + 2 / (n_rows - n_categories))
        size = max(total - weights @ weights / total, 1e-9 * total) / (n_categories - 1)
        return np.log(between / within) / error, size * within / (between - within)

    @property
    def is_informative(self) -> bool:
        return self._anova[0] > _MIN_EVIDENCE

    @property
    def prior_weight(self) -> float:
        return self._anova[1]

    def effects(self, column: Array, prior: CategorySums | None = None) -> Array:
        """Return how each row's category shifts the targets' mean, shrunk by empirical Bayes.

        An unknown category has no effect. The sums of a fold take the `prior` of all rows, since
        a fold's own mean would tell on the rows that it lacks.
        """
        prior, codes = prior or self, codes_of(column)
        if not len(self.codes):
            return np.zeros((len(codes), self.sums.shape[1] - 3))
        place = self.codes.searchsorted(codes).clip(max=len(self.codes) - 1)
        sums = self.sums[place] * (self.codes[place] == codes)[:, None]
        return (sums[:, 3:] - sums[:, 1:2] * prior.mean) / (sums[:, 1:2] + prior.prior_weight)
