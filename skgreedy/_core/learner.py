"""The one course of `fit`: check, read, encode, solve and store."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skgreedy._core.base import Estimator
from skgreedy._core.chunks import Chunker
from skgreedy._core.columns.encoder import Encoder
from skgreedy._core.columns.fitting import ColumnStatistics, fit_encoder, is_wide
from skgreedy._core.columns.names import feature_names
from skgreedy._core.columns.needs import Needs
from skgreedy._core.columns.projection import Projection
from skgreedy._core.columns.reading import Schema, is_plain, read_table
from skgreedy._core.columns.values import CATEGORY
from skgreedy._core.drift import Memory
from skgreedy._core.holdout import Holdout
from skgreedy._core.parallel import row_blocks
from skgreedy._core.samples import Samples
from skgreedy._core.saving import record
from skgreedy._core.tracking import Tracker
from skgreedy._core.typing import Array, Data, Seed, Table
from skgreedy._core.validation import check_weights, draw_seed

# A stream after `fit` is not young, so its chunks are whole from the start.
_RELEASED_BY_FIT = 1 << 10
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
    # The chunks of a stream that is still young, as they were read.
    first_chunks: list[tuple[Any, ...]] | None = None
    memory: Memory = field(default_factory=Memory)
    # The weight of all rows so far.
    total_weight: float = 0.0
    # With half_life="auto".
    tracker: Tracker | None = None

    def with_chunker(self, chunker: Chunker) -> TrainingState:
        # `replace` would take a fifth of the time of a call with one row.
        fields: dict[str, Any] = self.__dict__ | {"chunker": chunker}
        return TrainingState(**fields)


class Learner(Estimator, ABC):
    """Base of the classifiers, regressors and clusterers.

    A base in `targets.py` reads y. A family supplies the solver, as `_solve`, which returns a
    fitted model and its own state. `distributed/learner.py` begins each fit, and `streaming.py`
    adds `partial_fit`.
    """

    _fixed_parameters: ClassVar[tuple[str, ...]] = ("categorical_features",)
    # What the progress bar calls one unit of the model's size.
    _size_noun: ClassVar[str]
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
    def _typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        """Return the features of up to `count` rows like the training rows, in random order."""

    @abstractmethod
    def _report_size(self) -> None:
        """Give the size of `_model_` to the progress bar."""

    def _subspace(self, rows: Samples, holdout: Holdout, stream: bool) -> Projection | None:
        """Return what to reduce wide sparse rows to, unless that is scores for their targets."""
        return None

    def _check_domain(self, table: Table) -> None:
        """Refuse values that the model cannot take."""

    def _count_fitted_rows(self, rows: Samples) -> None:
        """Note the rows of `fit`, as they were read, once the model has learned them."""

    def _finish_call(self, table: Table, weights: Array, stream: bool) -> None:
        """Check or describe the rows of this call, weightless ones included."""

    def _strata(self, y: Array) -> Array:
        """Return what the folds should have equal shares of."""
        return np.zeros(len(y), np.int8)

    def _fit_in_memory(
        self, X: Data, y: Data, sample_weight: Data, groups: Data, bar: AbstractContextManager[None]
    ) -> Self:
        self.__dict__.pop("_preview_", None)
        start = self.__dict__.get("_model_") if self.warm_start else None
        self._start_or_resume(resume=start is not None)
        table, self._schema_ = read_table(self, X, self.__dict__.get("_schema_"))
        y, weights = self._read_target(y, check_weights(sample_weight, table.shape[0]), False)
        number, cv = self._number_of_random_state(), getattr(self, "cv", None)
        same_run = start is not None and number == self._training_.random_state
        seed = self._training_.seed if same_run else draw_seed(self.random_state)
        holdout = self._holdout(cv, Samples(table, y, weights), groups, seed)
        rows = self._weighted(table, y, weights)
        with bar:
            wide, earlier = is_wide(table, stream=False), self.__dict__.get("_encoder_")
            encoder, columns, features = self._fit_encoder(rows, holdout, wide, stream=False)
            if earlier and not encoder.has_features_of(earlier):
                start = None
            self._encoder_, self._schema_ = encoder, self._schema_.keeping(encoder.codes)
            self._model_, state = self._solve(rows._replace(X=features), holdout, seed, start)
            past = Memory(len(rows.y)), float(weights.sum())
            self._training_ = TrainingState(
                state,
                Chunker(_RELEASED_BY_FIT),
                seed,
                number,
                columns.keeping(encoder),
                None,
                *past,
            )
            self._finish_call(table, weights, stream=False)
            self._count_fitted_rows(rows)
            self._report_size()
        return self

    def _twin(self) -> Self:
        """Return a copy that shares every attribute. Unlike `copy`, it packs nothing."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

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
    def _current(self) -> Self:
        """The estimator that answers: this one, or a copy that has learned its waiting rows too."""
        if (preview := self.__dict__.get("_preview_")) is not None:
            return preview.estimator
        self._require_fitted()
        return self

    @property
    def _model(self) -> Any:
        return self._current._model_

    @property
    def _encoder(self) -> Encoder:
        return self._current._encoder_ if "_preview_" in self.__dict__ else self._encoder_

    def _read_table(self, X: Data) -> Table:
        """Return rows to predict for, before they are encoded."""
        self._require_fitted()
        table = read_table(self, X, self._schema_, self._encoder.columns)[0]
        self._check_domain(table)
        return table

    def _read(self, X: Data) -> Array:
        """Return the features of rows to predict for."""
        table = self._read_table(X)
        return self._encoder.transform(table)

    def _apply(self, function: Callable[[Array], Array], X: Data) -> Array:
        """Return `function` of the features of X, of which only a block exists at a time."""
        self._require_fitted()
        if not (self._schema_.is_numeric and is_plain(self, X)):
            return self._apply_to_table(function, self._read_table(X))
        self._check_domain(X := np.ascontiguousarray(X))
        return function(X) if self._encoder.is_identity else self._apply_to_table(function, X)

    def _apply_to_table(self, function: Callable[[Array], Array], table: Table) -> Array:
        encoder = self._encoder
        blocks = row_blocks(table.shape[0], 8 * len(encoder.features), _BLOCK_BYTES)
        if len(blocks) == 1:
            return function(encoder.transform(table))
        return np.concatenate([function(encoder.transform(table[rows])) for rows in blocks])

    @property
    def encoded_features_(self) -> Array:
        self._require_fitted()
        return np.array(feature_names(self, self._encoder, self._schema_), object)

    @property
    def categories_(self) -> list[Array | None]:
        self._require_fitted()
        return self._schema_.categories(self._encoder)
