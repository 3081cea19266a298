"""The one course of `fit` and `partial_fit`: check, read, solve, store, or else roll back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from skgreedy._core.base import Estimator
from skgreedy._core.chunks import Chunker
from skgreedy._core.holdout import Holdout
from skgreedy._core.progress import progress
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Data, Seed
from skgreedy._core.validation import check_table, check_weights, draw_seed

# A shorter batch is learned before a progress bar could be read.
_MIN_ROWS_FOR_BAR = 2048


@record
@dataclass(frozen=True)
class TrainingState:
    """What only further learning needs. Prediction never reads it."""

    # The family's own record, or None before a stream's first chunk.
    solver: Any
    chunker: Chunker
    seed: int
    # The parameter that `seed` was drawn from, if that is a number.
    random_state: int | None


class Learner(Estimator, ABC):
    """Base of the classifiers, regressors and clusterers.

    A base in `targets.py` reads y. A family supplies the solvers, as `_solve` and `_update`. They
    return a fitted model and their own state, and change neither of those that they are given.
    """

    # The most rows between two updates of a stream.
    _chunk_size: ClassVar[int]
    # After `fit`, chunks go on as if a stream had had so many rows, a power of 2 or none.
    _n_released_by_fit: ClassVar[int] = 0
    warm_start: bool
    random_state: Seed
    verbose: bool
    n_features_in_: int
    _model_: Any
    _training_: TrainingState

    @abstractmethod
    def _read_target(self, y: Data, weights: Array, stream: bool) -> tuple[Array, Array]:
        """Return y as `Samples` holds it, and the rows' weights in the loss."""

    @abstractmethod
    def _solve(self, samples: Samples, holdout: Holdout, seed: int, start: Any) -> tuple[Any, Any]:
        """Fit all rows. `start` is the fitted model of a warm start, or None."""

    @abstractmethod
    def _update(
        self, chunk: Samples, model: Any, state: Any, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        """Learn from a stream's next chunk. Before the first, `model` and `state` are None."""

    def _check_domain(self, X: Array) -> None:
        """Refuse values that the model cannot take."""

    def _describe_rows(self, X: Array, weights: Array) -> None:
        """Set the attributes that speak of the rows just learned, weightless ones included."""

    def __sklearn_is_fitted__(self) -> bool:
        return "_model_" in self.__dict__

    @property
    def _model(self) -> Any:
        """The fitted model. Unlike check_is_fitted, this costs less than predicting one row."""
        if "_model_" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )
        return self._model_

    def _read(self, X: Data) -> Array:
        """Return rows to predict for, as the fitted model takes them."""
        self._model  # noqa: B018
        X = check_table(self, X, reset=False)
        self._check_domain(X)
        return X

    def _weighted(self, X: Array, y: Array, weights: Array) -> Samples:
        """Drop the rows of weight 0, which may hold anything, and check the others."""
        samples = Samples(X, y, weights)
        samples = samples if weights.all() else samples.take(weights > 0)
        if len(samples.X):
            self._check_domain(samples.X)
        return samples

    def _number_of_random_state(self) -> int | None:
        return int(self.random_state) if isinstance(self.random_state, int | np.integer) else None

    @all_or_nothing
    def _fit(self, X: Data, y: Data, sample_weight: Data, groups: Data) -> Self:
        start = self.__dict__.get("_model_") if self.warm_start else None
        self._start_or_resume(resume=start is not None)
        X = check_table(self, X, reset=start is None)
        y, weights = self._read_target(y, check_weights(sample_weight, len(X)), stream=False)
        number, strata = self._number_of_random_state(), self._strata(y)
        same_run = start is not None and number == self._training_.random_state
        seed = self._training_.seed if same_run else draw_seed(self.random_state)
        holdout = Holdout(getattr(self, "cv", None), X, y, groups, weights > 0, strata, seed)
        self._model_, state = self._solve(self._weighted(X, y, weights), holdout, seed, start)
        chunker = Chunker(self._chunk_size, self._n_released_by_fit)
        self._training_ = TrainingState(state, chunker, seed, number)
        self._describe_rows(X, weights)
        return self

    def _strata(self, y: Array) -> Array:
        """Return what the folds should have equal shares of."""
        return np.zeros(len(y), np.int8)

    @all_or_nothing
    def _partial_fit(self, X: Data, y: Data, sample_weight: Data, **options: Any) -> Self:
        fitted = self.__sklearn_is_fitted__()
        self._start_or_resume(resume=fitted)
        X = check_table(self, X, reset=not fitted)
        weights = check_weights(sample_weight, len(X), allow_all_zero=fitted)
        y, weights = self._read_target(y, weights, stream=True, **options)
        samples, number = self._weighted(X, y, weights), self._number_of_random_state()
        training = self._training_ if fitted else None
        if training is None:
            seed = draw_seed(self.random_state)
            training = TrainingState(None, Chunker(self._chunk_size), seed, number)
        elif number != training.random_state:
            training = replace(training, seed=draw_seed(self.random_state), random_state=number)
        model, state, chunker = (
            self.__dict__.get("_model_"),
            training.solver,
            training.chunker.copy(),
        )
        shown = self.verbose and len(X) > _MIN_ROWS_FOR_BAR
        for chunk in progress(chunker.feed(*samples), shown, "Chunks"):
            rng = np.random.default_rng([training.seed, chunker.n_released])
            model, state = self._update(Samples(*chunk), model, state, rng)
        self._model_ = model
        self._training_ = TrainingState(state, chunker, training.seed, number)
        self._describe_rows(X, weights)
        return self
