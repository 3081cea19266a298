"""The one course of `fit` and `partial_fit`: check, read, encode, solve, store, or roll back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skgreedy._core.base import Estimator
from skgreedy._core.chunks import Chunker, concatenate
from skgreedy._core.columns.encoder import Encoder
from skgreedy._core.columns.fitting import ColumnStatistics, fit_encoder, is_wide, update_encoder
from skgreedy._core.columns.names import feature_names
from skgreedy._core.columns.needs import Needs
from skgreedy._core.columns.projection import Projection
from skgreedy._core.columns.reading import Schema, is_plain, read_table
from skgreedy._core.columns.values import CATEGORY
from skgreedy._core.holdout import Holdout
from skgreedy._core.parallel import row_blocks
from skgreedy._core.progress import progress
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Data, Seed, Table
from skgreedy._core.validation import check_weights, draw_seed

# A shorter batch is learned before a progress bar could be read.
_MIN_ROWS_FOR_BAR = 2048
# At these lengths, a stream's encoder is fitted afresh on all rows so far.
_REFITS = (1, 8, 64, 512, 2048)
# Up to this length, it costs next to nothing for the model to start again with it.
_SHORT_STREAM = 64
# How much of a table is encoded at a time, for prediction.
_BLOCK_BYTES = 1 << 24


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
    columns: ColumnStatistics | None = None
    # The chunks of a stream that is still within `_REFITS`, as they were read.
    first_chunks: list[tuple[Any, ...]] | None = None


class Learner(Estimator, ABC):
    """Base of the classifiers, regressors and clusterers.

    A base in `targets.py` reads y. A family supplies the solvers, as `_solve` and `_update`. They
    return a fitted model and their own state, and change neither of those that they are given.
    """

    _fixed_parameters: ClassVar[tuple[str, ...]] = ("categorical_features",)
    # The most rows between two updates of a stream.
    _chunk_size: ClassVar[int]
    # After `fit`, chunks go on as if a stream had had so many rows, a power of 2 or none.
    _n_released_by_fit: ClassVar[int] = 0
    warm_start: bool
    random_state: Seed
    verbose: bool
    n_features_in_: int
    _schema_: Schema
    _encoder_: Encoder
    _model_: Any
    _training_: TrainingState

    @abstractmethod
    def _read_target(self, y: Data, weights: Array, stream: bool) -> tuple[Array, Array]:
        """Return y as `Samples` holds it, and the rows' weights in the loss."""

    @abstractmethod
    def _needs(self) -> Needs: ...

    @abstractmethod
    def _solve(self, samples: Samples, holdout: Holdout, seed: int, start: Any) -> tuple[Any, Any]:
        """Fit all rows. `start` is the fitted model of a warm start, or None."""

    @abstractmethod
    def _update(
        self, chunk: Samples, model: Any, state: Any, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        """Learn from a stream's next chunk. Before the first, `model` and `state` are None."""

    @abstractmethod
    def _widened(self, model: Any, state: Any, n_new: int) -> tuple[Any, Any]:
        """Take on the encoder's last features, which were 0 in all rows so far."""

    @abstractmethod
    def _typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        """Return the features of up to `count` rows like the training rows, in random order."""

    def _subspace(self, rows: Samples, holdout: Holdout, stream: bool) -> Projection | None:
        """Return what to reduce wide sparse rows to, unless that is scores for their targets."""
        return None

    def _check_domain(self, table: Table) -> None:
        """Refuse values that the model cannot take."""

    def _count_fitted_rows(self, rows: Samples) -> None:
        """Note the rows of `fit`, as they were read, once the model has learned them."""

    def _count_streamed_rows(self, rows: Samples, afresh: bool) -> None:
        """Likewise for a stream's latest chunk or, `afresh`, for all its rows so far."""

    def _finish_call(self, table: Table, weights: Array) -> None:
        """Check or describe the rows of this call, weightless ones included."""

    def _strata(self, y: Array) -> Array:
        """Return what the folds should have equal shares of."""
        return np.zeros(len(y), np.int8)

    @all_or_nothing
    def _fit(self, X: Data, y: Data, sample_weight: Data, groups: Data) -> Self:
        start = self.__dict__.get("_model_") if self.warm_start else None
        self._start_or_resume(resume=start is not None)
        table, self._schema_ = read_table(self, X, self.__dict__.get("_schema_"))
        y, weights = self._read_target(y, check_weights(sample_weight, table.shape[0]), False)
        number, cv = self._number_of_random_state(), getattr(self, "cv", None)
        same_run = start is not None and number == self._training_.random_state
        seed = self._training_.seed if same_run else draw_seed(self.random_state)
        holdout = self._holdout(cv, Samples(table, y, weights), groups, seed)
        rows = self._weighted(table, y, weights)
        wide, earlier = is_wide(table, stream=False), self.__dict__.get("_encoder_")
        encoder, columns, features = self._fit_encoder(rows, holdout, wide, stream=False)
        if earlier and not encoder.has_features_of(earlier):
            start = None
        self._encoder_, self._schema_ = encoder, self._schema_.keeping(encoder.codes)
        self._model_, state = self._solve(rows._replace(X=features), holdout, seed, start)
        chunker = Chunker(self._chunk_size, self._n_released_by_fit)
        self._training_ = TrainingState(state, chunker, seed, number, columns.keeping(encoder))
        self._finish_call(table, weights)
        self._count_fitted_rows(rows)
        return self

    def _holdout(self, cv: Any, rows: Samples, groups: Data, seed: int) -> Holdout:
        (table, y, weights), numeric = rows, self._schema_.kinds != CATEGORY
        return Holdout(cv, table, y, groups, weights > 0, self._strata(y), seed, numeric)

    def _weighted(self, table: Table, y: Array, weights: Array) -> Samples:
        """Drop the rows of weight 0, which may hold anything, and check the others."""
        rows = Samples(table, y, weights)
        rows = rows if weights.all() else rows.take(weights > 0)
        if len(rows.y):
            self._check_domain(rows.X)
        return rows

    def _fit_encoder(
        self, rows: Samples, holdout: Holdout, wide: bool, stream: bool
    ) -> tuple[Encoder, ColumnStatistics, Array]:
        subspace = self._subspace(rows, holdout, stream) if wide else None
        kinds, needs = self._schema_.kinds, self._needs()
        return fit_encoder(rows, kinds, needs, holdout.folds, wide, subspace, stream)

    def _number_of_random_state(self) -> int | None:
        return int(self.random_state) if isinstance(self.random_state, int | np.integer) else None

    @all_or_nothing
    def _partial_fit(self, X: Data, y: Data, sample_weight: Data, **options: Any) -> Self:
        fitted, number = self.__sklearn_is_fitted__(), self._number_of_random_state()
        self._start_or_resume(resume=fitted)
        table, self._schema_ = read_table(self, X, self.__dict__.get("_schema_"))
        weights = check_weights(sample_weight, table.shape[0], allow_all_zero=fitted)
        y, weights = self._read_target(y, weights, stream=True, **options)
        if not fitted:
            chunker, seed = Chunker(self._chunk_size), draw_seed(self.random_state)
            self._training_ = TrainingState(None, chunker, seed, number, first_chunks=[])
        elif number != self._training_.random_state:
            seed = draw_seed(self.random_state)
            self._training_ = replace(self._training_, seed=seed, random_state=number)
        chunker = self._training_.chunker.copy()
        self._training_ = replace(self._training_, chunker=chunker)
        chunks = chunker.feed(*self._weighted(table, y, weights))
        for chunk in progress(chunks, self.verbose and len(y) > _MIN_ROWS_FOR_BAR, "Chunks"):
            if not self._refit_young_stream(chunk):
                self._learn_chunk(Samples(*chunk))
        self._forget_unused_names()
        self._finish_call(table, weights)
        return self

    def _refit_young_stream(self, chunk: tuple[Any, ...]) -> bool:
        """Start again if the first rows gave a poor encoder. Return whether the chunk is learned.

        Only a fresh model is rid of a code for "missing" that it has taken for a value.
        """
        training, n_rows = self._training_, self._training_.chunker.n_released
        if training.first_chunks is None:
            return False
        chunks = [*training.first_chunks, chunk]
        self._training_ = replace(training, first_chunks=chunks if n_rows < _REFITS[-1] else None)
        if n_rows not in _REFITS:
            return False
        rows, old = Samples(*concatenate(chunks)), self.__dict__.get("_encoder_")
        if n_rows >= _SHORT_STREAM:
            self._schema_.check_guesses(self, rows.X)
        holdout = self._holdout(None, rows, None, training.seed)
        wide = old.projection is not None if old else is_wide(rows.X, stream=True)
        encoder, columns, features = self._fit_encoder(rows, holdout, wide, stream=True)
        if old and old.is_identity and encoder.is_identity and encoder.has_features_of(old):
            self._encoder_ = encoder
            self._training_ = replace(self._training_, columns=columns)
            self._learn(Samples(*chunk)._replace(X=features[-len(chunk[1]) :]), n_rows)
        elif n_rows <= _SHORT_STREAM or wide or encoder.n_codes > self._encoder_.n_codes:
            self._encoder_, self._model_ = encoder, None
            self._training_ = replace(self._training_, columns=columns, solver=None)
            replay = Chunker(self._chunk_size)
            for part in replay.feed(features, rows.y, rows.weights):
                self._learn(Samples(*part), replay.n_released)
        else:
            return False
        self._count_streamed_rows(rows, afresh=True)
        return True

    def _learn_chunk(self, chunk: Samples) -> None:
        training, width = self._training_, len(self._encoder_.features)
        self._encoder_, columns, features = update_encoder(
            self._encoder_, training.columns, chunk, self._schema_.kinds, self._needs()
        )
        state = training.solver
        if n_new := features.shape[1] - width:
            self._model_, state = self._widened(self._model_, state, n_new)
        self._training_ = replace(training, solver=state, columns=columns)
        self._learn(chunk._replace(X=features), training.chunker.n_released)
        self._count_streamed_rows(chunk, afresh=False)

    def _learn(self, chunk: Samples, n_rows: int) -> None:
        training = self._training_
        rng = np.random.default_rng([training.seed, n_rows])
        self._model_, state = self._update(chunk, self._model_, training.solver, rng)
        self._training_ = replace(training, solver=state)

    def _forget_unused_names(self) -> None:
        """Keep a stream of ever new categories, such as IDs, from filling the memory."""
        training = self._training_
        if self._schema_.is_crowded and training.columns is not None:
            tables = [
                rows[0] for rows in (*training.chunker.waiting, *(training.first_chunks or []))
            ]
            counted = [sums.codes for sums in training.columns.categories.values()]
            used = np.concatenate([self._encoder_.codes, *counted, *tables], axis=None)
            self._schema_ = self._schema_.keeping(used)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

    def _require_fitted(self) -> None:
        """Unlike check_is_fitted, this costs less than predicting one row."""
        if "_model_" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )

    @property
    def _model(self) -> Any:
        self._require_fitted()
        return self._model_

    def _read_table(self, X: Data) -> Table:
        """Return rows to predict for, before they are encoded."""
        self._require_fitted()
        table = read_table(self, X, self._schema_, self._encoder_.columns)[0]
        self._check_domain(table)
        return table

    def _read(self, X: Data) -> Array:
        """Return the features of rows to predict for."""
        table = self._read_table(X)
        return self._encoder_.transform(table)

    def _apply(self, function: Callable[[Array], Array], X: Data) -> Array:
        """Return `function` of the features of X, of which only a block exists at a time."""
        self._require_fitted()
        if not (self._schema_.is_numeric and is_plain(self, X)):
            return self._apply_to_table(function, self._read_table(X))
        self._check_domain(X)
        return function(X) if self._encoder_.is_identity else self._apply_to_table(function, X)

    def _apply_to_table(self, function: Callable[[Array], Array], table: Table) -> Array:
        encoder = self._encoder_
        blocks = row_blocks(table.shape[0], 8 * len(encoder.features), _BLOCK_BYTES)
        if len(blocks) == 1:
            return function(encoder.transform(table))
        return np.concatenate([function(encoder.transform(table[rows])) for rows in blocks])

    @property
    def encoded_features_(self) -> Array:
        self._require_fitted()
        return np.array(feature_names(self, self._encoder_, self._schema_), object)

    @property
    def categories_(self) -> list[Array | None]:
        self._require_fitted()
        return self._schema_.categories(self._encoder_)
