"""What all annealing estimators share: parameters, the descent through levels, and streaming."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skgreedy._core.base import Estimator
from skgreedy._core.parallel import map_tasks, row_blocks
from skgreedy._core.parameters import (
    AUTO,
    FLAG,
    NONE,
    Constraint,
    instance_of,
    integer,
    one_of,
    real,
)
from skgreedy._core.progress import progress
from skgreedy._core.typing import Array, Data, Seed
from skgreedy._core.validation import check_table, check_weights, draw_seed, drop_weightless
from skgreedy.annealing._batch import Log, Schedule
from skgreedy.annealing._codebook import Codebook, descend, embed_once
from skgreedy.annealing._divergences import BY_NAME, Divergence, check_domain, resolve
from skgreedy.annealing._layout import Layout
from skgreedy.annealing._online import Settings

# Merging compares all pairs of a flat codebook's prototypes, in memory.
FLAT_SIZE = AUTO | integer(1, 10_000)
_HISTORY_KEYS = ("temperature", "n_prototypes", "error", "rows_seen")
# Reads an answer from a level: (level, rows as (z, 1), their beam) -> one entry a row.
Reader = Callable[[Codebook, Array, Array | None], Array]


def _read(reader: Reader, levels: list[Codebook], beam_width: int, X: Array) -> Array:
    """Lead rows down to the last of `levels` in cache-sized blocks, and read it."""
    last, parts = levels[-1], []
    blocks = last.blocks(len(X))
    if len(levels) > 1 and beam_width < len(levels[-2]):
        # Enough rows that each cell's children, once loaded, serve a dozen or more.
        enough = min(max(256, 16 * len(levels[-2]) // beam_width), 4096)
        blocks = row_blocks(len(X), 16 * X.shape[1] + 1024, min_rows=enough)
    for rows in blocks:
        beam, embedded = descend(levels[:-1], X[rows], beam_width)
        parts.append(reader(last, embed_once(last.space, X[rows], embedded)[1], beam))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class AnnealingModel(Estimator, ABC):
    """A model is a list of codebooks, one a level. A flat model has one."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "divergence": one_of(*BY_NAME) | instance_of(Divergence),
        "cooling": real(0, 1, "()"),
        "min_temperature": real(0, 1, "[]"),
        "half_life": NONE | real(1),
        "keep_stages": FLAG,
        "scale": AUTO | NONE,
        "fine_tune": FLAG,
    }
    _error_name = "error"

    divergence: str | Divergence
    cooling: float
    min_temperature: float
    half_life: float | None
    warm_start: bool
    n_jobs: int | None
    random_state: Seed
    verbose: bool
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        return "_levels_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if AnnealingModel._constraints["divergence"].accepts(self.divergence):
            tags.input_tags.positive_only = resolve(self.divergence).domain[0] >= 0
        return tags

    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def _new_stream(self, seed: int) -> Any: ...

    @abstractmethod
    def _predict(self, X: Array, levels: list[Codebook]) -> Array: ...

    def _schedule(self) -> Schedule:
        keep_stages = getattr(self, "keep_stages", False)
        return Schedule(self.cooling, self.min_temperature, keep_stages, bool(self.verbose))

    @property
    def _levels(self) -> list[Codebook]:
        # Not check_is_fitted, which takes longer than predicting one row.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )
        return self._levels_

    def _begin(self, X: Data, resume: bool) -> tuple[Array, list[Codebook]]:
        """Check the parameters and X. Return X, and the levels to build on if `resume`."""
        self._check_parameters()
        levels = self._levels_ if resume and self.__sklearn_is_fitted__() else []
        if not levels and not (resume and "_stream_" in self.__dict__):
            self._forget()
        elif levels and type(resolve(levels[0].space.divergence)) is not type(
            resolve(self.divergence)
        ):
            raise ValueError("divergence has changed since this model was fitted. Fit it afresh.")
        X = check_table(self, X, reset="n_features_in_" not in self.__dict__)
        return X, list(levels)

    def _begin_batch(self, X: Data, sample_weight: Data) -> tuple[Array, Array]:
        X = self._begin(X, resume=True)[0]
        return X, check_weights(sample_weight, len(X), allow_all_zero=self.__sklearn_is_fitted__())

    def _weighted(self, weights: Array, X: Array, *targets: Array) -> tuple[Array, ...]:
        """Drop the rows of weight 0, which may be anything, and check the others' domain."""
        weights, X, *rest = drop_weightless(weights, X, *targets)
        if len(X):
            check_domain(self.divergence, X)
        return weights, X, *rest

    def _store(
        self, levels: list[Codebook], logs: list[Log], weights: Array, beam_width: int = 1
    ) -> Self:
        """Keep the outcome of `fit`, whose solvers saw weights of mean 1."""
        self._levels_, self._beam_width_ = levels, beam_width
        self._stages_ = logs[-1].stages
        self._history_ = [
            (*entry, depth) for depth, log in enumerate(logs) for entry in log.entries
        ]
        self._fitted_on_ = (len(weights), float(weights.mean()))
        self.stop_reason_ = logs[-1].stop_reason
        self.temperature_ = next((entry[0] for entry in self._history_[::-1] if entry[0]), 0.0)
        self.__dict__.pop("_stream_", None)
        return self

    def _feed(self, *arrays: Array) -> Self:
        """Pass checked rows, as (X, ..., weights), to the stream."""
        if "_stream_" not in self.__dict__:
            self._layout()
            self._stream_ = self._new_stream(draw_seed(self.random_state))
            if self.__sklearn_is_fitted__():
                self._stream_.resume(self._levels_, *self._fitted_on_)
                if "_summary_" in self.__dict__:
                    self._stream_.rehearse(self.__dict__.pop("_summary_"), self.half_life)
            else:
                self._history_, self._stages_ = [], []
        stream = self._stream_ = self._stream_.branch()
        settings = None
        chunks = stream.chunker.feed(*arrays)
        for chunk in progress(chunks, self.verbose and len(arrays[0]) > 4096, "streaming"):
            if settings is None:
                settings = self._settings()
                settings.layout.check_fits(stream.levels)
            stream.update(*chunk, settings)
            if stream.doubled:
                self._note_progress(settings)
        if settings is not None:
            self._publish(settings)
        return self

    def _settings(self) -> Settings:
        rescale, fine_tune = getattr(self, "scale", None), getattr(self, "fine_tune", True)
        return Settings(
            self.divergence,
            self._schedule(),
            self._layout(),
            self.half_life,
            bool(rescale),
            fine_tune,
        )

    def _publish(self, settings: Settings) -> None:
        stream = self._stream_
        self._levels_, self._beam_width_ = stream.published(settings), settings.layout.beam_width
        self.temperature_ = stream.temperature * stream.levels[-1].space.size
        self.stop_reason_ = stream.stop_reason

    def _note_progress(self, settings: Settings) -> None:
        stream = self._stream_
        last = stream.published(settings)[-1]
        error = last.errors.sum() / max(last.masses.sum(), 1e-300) * self._error_unit(last)
        temperature = stream.temperature * last.space.size
        entry = (temperature, len(last), float(error), stream.n_seen, len(stream.levels) - 1)
        self._history_ = [*self._history_, entry]
        if settings.schedule.keep_stages:
            self._stages_ = [*self._stages_, last]

    def _error_unit(self, level: Codebook) -> float:
        return 1.0

    def _checked(self, X: Data) -> Array:
        divergence = self._levels[0].space.divergence
        X = check_table(self, X, reset=False)
        check_domain(divergence, X)
        return X

    def _read(self, reader: Reader, X: Array, levels: list[Codebook] | None = None) -> Array:
        """Apply `reader` to checked rows, at the last of `levels` or of the model."""
        task = partial(_read, reader, levels or self._levels_, self._beam_width_)
        if X.size < 1 << 16:
            return task(X)
        pieces = row_blocks(len(X), 1, min(1 << 15, 1 + len(X) // effective_n_jobs(self.n_jobs)))
        results = map_tasks(task, [X[rows] for rows in pieces], self.n_jobs)
        shown = self.verbose and len(pieces) > 1
        return np.concatenate(list(progress(results, shown, "predicting", len(pieces))))

    def _staged_levels(self) -> Iterator[list[Codebook]]:
        if len(self._levels) == 1 and not self._stages_:
            raise ValueError("No stages were kept. Fit with keep_stages=True.")
        return ([stage] for stage in self._stages_)

    @property
    def history_(self) -> dict[str, Array]:
        self._levels  # noqa: B018
        keys = [self._error_name if key == "error" else key for key in _HISTORY_KEYS]
        return dict(
            zip([*keys, "level"], map(np.array, zip(*self._history_, strict=True)), strict=True)
        )

    def _in_columns_of_X(self, level: Codebook) -> Array:
        values = np.full((len(level), self.n_features_in_), np.nan)
        values[:, level.space.columns] = level.space.restore(level.points)
        return values

    @property
    def prototypes_(self) -> Array:
        return np.concatenate([self._in_columns_of_X(level) for level in self._levels])

    @property
    def n_prototypes_(self) -> int:
        return sum(map(len, self._levels))

    def staged_prototypes(self) -> Iterator[tuple[Array, Array]]:
        """Yield the prototypes of each stage of `staged_predict`, and their labels.

        Yields
        ------
        prototypes : ndarray of shape (n_prototypes, n_features)
        labels : ndarray of shape (n_prototypes,)
            Classes or cluster numbers; all 0 for a regressor.
        """
        lasts = (levels[-1] for levels in self._staged_levels())
        return ((self._in_columns_of_X(last), self._names(last.labels)) for last in lasts)

    def _names(self, labels: Array) -> Array:
        return labels

    @property
    def prototype_labels_(self) -> Array:
        return self._names(np.concatenate([level.labels for level in self._levels]))

    def apply(self, X: Data) -> Array:
        """Return the index, in `prototypes_`, of the prototype that wins each row.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        winners = self._read(Codebook.winners, self._checked(X)).astype(np.intp)
        return winners + self.n_prototypes_ - len(self._levels_[-1])

    def predict(self, X: Data) -> Array:
        """Return each row's most probable class or cluster, or its predicted value.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self._predict(self._checked(X), self._levels_)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield a prediction for each level of a tree, or each entry of a flat `history_`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Yields
        ------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        X = self._checked(X)
        return (self._predict(X, levels) for levels in self._staged_levels())
