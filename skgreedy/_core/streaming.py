"""The one course of `partial_fit`.

Solvers learn chunks that end at fixed row counts, so the model does not depend on how the stream is
cut. Rows that wait for the rest of their chunk are learned by a copy of the estimator, when it is
first asked for an answer. That is the preview.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cache
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from skgreedy._core.chunks import Chunker, concatenate
from skgreedy._core.columns.fitting import is_wide, update_encoder
from skgreedy._core.columns.reading import read_table
from skgreedy._core.distributed.learner import DistributedLearner
from skgreedy._core.drift import Memory
from skgreedy._core.learner import TrainingState
from skgreedy._core.parameters import AUTO, NONE, Constraint, real
from skgreedy._core.progress import fit_bar, muted, report
from skgreedy._core.rollback import all_or_nothing, sparing_arrays
from skgreedy._core.samples import Samples
from skgreedy._core.tracking import LinearView, Tracker
from skgreedy._core.typing import Array, Data
from skgreedy._core.validation import check_weights, draw_seed

# A shorter batch is learned before a progress bar could be read.
_MIN_ROWS_FOR_BAR = 2048
# At these lengths, a stream's encoder is fitted afresh on all rows so far.
_REFITS = (1, 8, 64, 512, 2048)
# Up to this length, it costs next to nothing for the model to start again with it.
_SHORT_STREAM = 64
# A preview calls the solver at most so often a chunk. It learns the rows in between more cheaply.
_PREVIEWS = 8


@cache
def _parameters_of(cls: type) -> list[str]:
    return list(signature(cls).parameters)


class _Progress(NamedTuple):
    """How far a preview has got, so that the next one need learn only the newer rows."""

    # The model of the last whole chunk, and how many of the waiting pieces have been learned.
    start: Any
    n_pieces: int
    # A copy whose solver has learned the first of the rows, and the pieces that it has not.
    updated: Any
    rest: list[tuple[Any, ...]]
    tracker: Tracker | None


class _Preview:
    """The estimator as it stood after a call, with its waiting rows learned on first use."""

    def __init__(self, estimator: StreamLearner, earlier: _Preview | None) -> None:
        self.source = estimator._twin()
        is_alike = earlier is not None and not earlier.outdated(estimator)
        self.progress: _Progress | None = earlier.progress if earlier and is_alike else None

    def outdated(self, estimator: StreamLearner) -> dict[str, Any]:
        """Return those of its parameters that have been changed in the estimator since."""
        then, now = self.source.__dict__, estimator.__dict__
        return {
            k: then[k] for k in _parameters_of(type(estimator)) if then.get(k) is not now.get(k)
        }

    @property
    def estimator(self) -> Any:
        if "_answering" not in self.__dict__:
            self._answering, self.progress = self.source._previewed(self.progress)
        return self._answering


class StreamLearner(DistributedLearner):
    """A family supplies `_update`, which changes neither the model nor the state that it gets."""

    _constraints: ClassVar[dict[str, Constraint]] = {"half_life": NONE | AUTO | real(1)}
    # The most rows between two updates, and the fewest that a short half-life may ask for.
    _chunk_size: ClassVar[int]
    _least_chunk_size: ClassVar[int]
    # The factor between a young stream's lengths at two updates.
    _growth: ClassVar[int]
    half_life: float | str | None

    @abstractmethod
    def _update(
        self, chunk: Samples, model: Any, state: Any, memory: Memory, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        """Learn from a stream's next chunk. Before the first, `model` and `state` are None."""

    @abstractmethod
    def _widened(self, model: Any, state: Any, n_new: int) -> tuple[Any, Any]:
        """Take on the encoder's last features, which were 0 in all rows so far."""

    @abstractmethod
    def _errors(self, chunk: Samples) -> Array:
        """Return the errors on a chunk that is not yet learned, with one column an output."""

    def _tracker_after(self, chunk: Samples) -> Tracker | None:
        """Return the tracker to go on with, once the model has learned a chunk."""
        return None

    @abstractmethod
    def _nudged(
        self, rest: list[tuple[Any, ...]], new: list[tuple[Any, ...]], tracker: Tracker | None
    ) -> tuple[Any, Tracker | None]:
        """Return the model after the `rest` of the rows. The tracker has had all but the `new`."""

    def _count_streamed_rows(self, rows: Samples, afresh: bool) -> None:
        """Note the latest chunk as it was read or, `afresh`, all of the stream's rows so far."""

    def _period(self, n_rows: int) -> int:
        """Return the most rows that a chunk may have, after so many."""
        if self.half_life is None or isinstance(self.half_life, str):
            return self._chunk_size
        wanted = 1 << (int(self.half_life).bit_length() - 1)
        return min(max(wanted, self._least_chunk_size), self._chunk_size)

    @all_or_nothing
    def _partial_fit(self, X: Data, y: Data, sample_weight: Data, **options: Any) -> Self:
        fitted, number = self.__sklearn_is_fitted__(), self._number_of_random_state()
        earlier = self.__dict__.pop("_preview_", None)
        self._start_or_resume(resume=fitted)
        table, self._schema_ = read_table(self, X, self.__dict__.get("_schema_"))
        weights = check_weights(sample_weight, table.shape[0], allow_all_zero=fitted)
        y, weights = self._read_target(y, weights, stream=True, **options)
        if not fitted:
            seed = draw_seed(self.random_state)
            self._training_ = TrainingState(None, Chunker(), seed, number, first_chunks=[])
        elif number != self._training_.random_state:
            seed = draw_seed(self.random_state)
            self._training_ = replace(self._training_, seed=seed, random_state=number)
        chunker = self._training_.chunker.copy()
        self._training_ = self._training_.with_chunker(chunker)
        rows, n_before = self._weighted(table, y, weights), chunker.n_released + chunker.n_waiting
        with fit_bar(self.verbose, self._size_noun, "streaming", len(y) > _MIN_ROWS_FOR_BAR):
            for chunk in chunker.feed(rows, self._growth, self._period):
                with muted():
                    if not self._refit_young_stream(chunk):
                        self._learn_chunk(Samples(*chunk))
                report(done=(chunker.n_released - n_before) / len(rows.y))
                self._report_size()
            self._forget_unused_names()
            self._begin_preview(earlier)
            self._finish_call(table, weights, stream=True)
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
            fresh = {"solver": None, "memory": Memory(), "total_weight": 0.0, "tracker": None}
            self._training_ = replace(self._training_, columns=columns, **fresh)  # type: ignore[arg-type]
            replay = Chunker()
            for part in replay.feed(rows._replace(X=features), self._growth, self._period):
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
        training, is_auto = self._training_, isinstance(self.half_life, str)
        total_weight = training.total_weight + float(chunk.weights.sum())
        if is_auto and self._model_ is not None:
            memory, factors = training.memory.following(self._errors(chunk))
            chunk = chunk._replace(weights=chunk.weights * factors)
        else:
            half_life = None if isinstance(self.half_life, str) else self.half_life
            memory = training.memory.after(len(chunk.y), half_life)
        rng = np.random.default_rng([training.seed, n_rows])
        self._model_, state = self._update(chunk, self._model_, training.solver, memory, rng)
        self._training_ = replace(training, solver=state, memory=memory, total_weight=total_weight)
        if is_auto or training.tracker:
            tracker = self._tracker_after(chunk) if is_auto else None
            self._training_ = replace(self._training_, tracker=tracker)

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

    def _begin_preview(self, earlier: _Preview | None) -> None:
        if self._training_.chunker.waiting or self._training_.tracker:
            self._preview_ = _Preview(self, earlier)

    def _previewed(self, done: _Progress | None) -> tuple[Self, _Progress]:
        """Return a copy that has learned the waiting rows, and how far that has got."""
        chunker = self._training_.chunker
        new = chunker.waiting[done.n_pieces :] if done else []
        if done is None or done.start is not self._model_ or self._is_due(done.updated, new):
            updated, new = self._updated_early()
            done = _Progress(self._model_, 0, updated, [], updated._training_.tracker)
        rest, answering = done.rest + new, done.updated._twin()
        answering._model_, tracker = done.updated._nudged(rest, new, done.tracker)
        waiting = Chunker(answering._training_.chunker.n_released, 0, rest)
        answering._training_ = answering._training_.with_chunker(waiting)
        return answering, _Progress(done.start, len(chunker.waiting), done.updated, rest, tracker)

    @property
    def _n_for_solver(self) -> int:
        """The number of waiting rows, rounded down to where a preview calls the solver."""
        chunker = self._training_.chunker
        n_rows = self._training_.memory.n_rows + chunker.n_waiting
        longest = min(self._period(chunker.n_released), 1 << n_rows.bit_length())
        return chunker.n_waiting - chunker.n_waiting % max(longest // _PREVIEWS, 1)

    def _n_until_new_classes(self, y: Array) -> int:
        """Return the last count of rows at which a class that is new to the solver has doubled."""
        return 0

    def _is_due(self, updated: Self, new: list[tuple[Any, ...]]) -> bool:
        n_solved = updated._training_.chunker.n_released - self._training_.chunker.n_released
        if self._n_for_solver > n_solved:
            return True
        if not any(self._n_until_new_classes(y) for _, y, _ in new):
            return False
        waiting = np.concatenate([y for _, y, _ in self._training_.chunker.waiting])
        return self._n_until_new_classes(waiting) > n_solved

    def _updated_early(self) -> tuple[Self, list[tuple[Any, ...]]]:
        """Return a copy whose solver has had the first waiting rows, and the rest of them."""
        updated, chunker = self._twin(), self._training_.chunker
        if not chunker.waiting:
            return updated, []
        rows = Samples(*concatenate(chunker.waiting))
        if count := max(self._n_for_solver, self._n_until_new_classes(rows.y)):
            updated._training_ = self._training_.with_chunker(Chunker(chunker.n_released + count))
            with sparing_arrays(), muted():
                updated._learn_chunk(rows.take(slice(count)))
        return updated, [rows.take(slice(count, None))] * (count < len(rows.y))

    def _encoded(self, pieces: list[tuple[Any, ...]]) -> Samples:
        table, y, weights = concatenate(pieces)
        return Samples(self._encoder_.transform(table), y, weights)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if (preview := state.pop("_preview_", None)) and (outdated := preview.outdated(self)):
            state["_outdated_"] = outdated
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        outdated = self.__dict__.pop("_outdated_", {})
        if self.__sklearn_is_fitted__():
            self._begin_preview(None)
        if outdated:
            self._preview_.source.__dict__.update(outdated)


class TrackingLearner(StreamLearner):
    """One whose raw outputs a tracker can correct."""

    @abstractmethod
    def _view(self, rows: Samples) -> LinearView:
        """Return encoded rows as a tracker needs them."""

    @abstractmethod
    def _tilted(self, coef: Array) -> Any:
        """Return the model whose raw outputs are greater by ``view.Z @ coef.T``."""

    def _errors(self, chunk: Samples) -> Array:
        return self._tracked(None, chunk)[1]

    def _tracker_after(self, chunk: Samples) -> Tracker:
        # The model may have caught up with what was tracked, so each rate must prove itself again.
        earlier = self._training_.tracker
        tracker, _ = self._tracked(earlier and earlier.without_losses(), chunk, fast=True)
        return tracker.without_slowest()

    def _tracked(
        self, tracker: Tracker | None, rows: Samples, fast: bool = False
    ) -> tuple[Tracker, Array]:
        view, training = self._view(rows), self._training_
        tracker = Tracker.for_view(view, tracker, fast)
        weights = rows.weights * (training.memory.n_rows / training.total_weight)
        return tracker.after(view, weights, training.memory.n_effective)

    def _nudged(
        self, rest: list[tuple[Any, ...]], new: list[tuple[Any, ...]], tracker: Tracker | None
    ) -> tuple[Any, Tracker | None]:
        for piece in new:
            # One at a time, since a product's rounding depends on how many rows it has.
            for row in range(count := len(piece[1])):
                one = Samples(*piece).take(slice(row, row + 1)) if count > 1 else piece
                tracker = self._tracked(
                    tracker, self._encoded([one]), isinstance(self.half_life, str)
                )[0]
        return self._tilted(tracker.best) if tracker else self._model_, tracker
