"""The course of `fit` on a Dask collection: search on a sample, and refit on all rows."""

from abc import abstractmethod
from contextlib import nullcontext
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from skgreedy._core.batches import Batch
from skgreedy._core.distributed.blocks import Blocks, is_dask
from skgreedy._core.distributed.passes import Passes
from skgreedy._core.distributed.sampling import Survey
from skgreedy._core.learner import Learner
from skgreedy._core.progress import fit_bar, part, report
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import draw_seed

# The shares of the progress bar, of what is left, that drawing the sample and the search take.
_DRAWING, _SEARCH = 0.1, 0.4


class DistributedLearner(Learner):
    """A family supplies `_refit`, and says whether its model `_can_refit`."""

    _can_refit: ClassVar[bool] = True
    # What a row may hold in every column, to show the shape of an answer.
    _blank = np.nan

    @abstractmethod
    def _refit(self, passes: Passes) -> None:
        """Replace `_model_`, which has seen a sample, by one in which every row counts."""

    @staticmethod
    def _block_strata(block: Batch) -> Array:
        """Return, for rows as the user gave them, what a sample must not lack any of."""
        return np.zeros(block.n_rows, np.int8)

    def _reader(self) -> Self:
        """Return a copy that reads any block as `fit` read the sample, and holds no model."""
        reader = self._twin()
        for name in ("_model_", "_training_", "labels_"):
            reader.__dict__.pop(name, None)
        return reader

    def _check_for_blocks(self, groups: Data, survey: Survey) -> None:
        cv = getattr(self, "cv", None)
        if not self._can_refit:
            cause = f"{type(self).__name__} cannot be fitted on a cluster"
        elif groups is not None or not (cv is None or isinstance(cv, Integral)):
            cause = "groups and a splitter in cv need all rows in one process"
        else:
            return
        raise ValueError(
            f"X has {survey.n_rows:,} rows, more than the {survey.size:,} that fit collects from "
            f"Dask, and {cause}. Fit on X.compute() or on a sample, or give partial_fit the blocks."
        )

    @all_or_nothing
    def _fit(self, X: Data, y: Data, sample_weight: Data, groups: Data) -> Self:
        bar = fit_bar(self.verbose, self._size_noun, "preparing")
        self.__dict__.pop("n_search_samples_", None)
        if not is_dask(X):
            return self._fit_in_memory(X, y, sample_weight, groups, bar)
        self._check_parameters()
        with bar:
            with part(_DRAWING):
                report("sampling")
                survey = Survey(blocks := Blocks(X, y, sample_weight), self._block_strata)
            if survey.n_rows <= survey.size:
                groups = None if groups is None else np.asarray(groups)
                return self._fit_in_memory(*survey.all_rows()[:3], groups, nullcontext())
            self._check_for_blocks(groups, survey)
            drawn = survey.draw(draw_seed(self.random_state))
            with part(_SEARCH):
                self._fit_in_memory(*drawn.for_search()[:3], None, nullcontext())
            self._refit(Passes(self, blocks, drawn))
            self.n_search_samples_ = int(np.count_nonzero(~drawn.is_held))
            self._describe_blocks(X, sample_weight)
        return self

    def _describe_blocks(self, X: Data, sample_weight: Data) -> None:
        """Set the attributes that speak of the rows of a Dask collection."""

    def __getstate__(self) -> dict[str, Any]:
        # A lazy attribute holds the whole graph of X, and maybe its rows.
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}
