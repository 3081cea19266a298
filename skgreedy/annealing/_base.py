"""What all annealing estimators share: the way to their solvers, and the fitted attributes.

`fit` runs the template in `_core/learner.py`, which calls `_solve` here, which calls the solver
that the estimator names. That solver asks the estimator's task about the targets.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from skgreedy._core.chunks import concatenate
from skgreedy._core.columns.names import column_names
from skgreedy._core.columns.needs import Needs
from skgreedy._core.columns.reading import column_label
from skgreedy._core.distributed.lazy import lazy_on_dask
from skgreedy._core.distributed.passes import Passes
from skgreedy._core.drift import Memory
from skgreedy._core.holdout import Holdout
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
from skgreedy._core.progress import report
from skgreedy._core.samples import Samples
from skgreedy._core.streaming import StreamLearner
from skgreedy._core.targets import Classifier, Clusterer
from skgreedy._core.typing import Array, Data, Table
from skgreedy.annealing._model.codebook import Codebook
from skgreedy.annealing._model.divergences import BY_NAME, Divergence, check_domain, resolve
from skgreedy.annealing._model.predictor import PrototypeModel, Reader, read
from skgreedy.annealing._solvers.annealer import Schedule
from skgreedy.annealing._solvers.beam import needed_beam_width, retallied
from skgreedy.annealing._solvers.online import PERIOD, Stream, widened
from skgreedy.annealing._solvers.refit import tally
from skgreedy.annealing._solvers.settings import AnnealingSettings, Problem, Solution
from skgreedy.annealing._solvers.shape import MAX_SIBLINGS, TreeShape
from skgreedy.annealing._solvers.warm_start import rows_have_moved
from skgreedy.annealing._table import ClassTabulator, ClusterTabulator, OutputTabulator, Tabulator
from skgreedy.annealing._tasks.base import Task

FLAT_SIZE = AUTO | integer(1, MAX_SIBLINGS)
# Splits that are made this close to their critical temperature merge again, over and over.
_MAX_COOLING = 0.9999


class AnnealingModel(StreamLearner):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "divergence": one_of(*BY_NAME) | instance_of(Divergence),
        "cooling": real(0, _MAX_COOLING, "(]"),
        "min_temperature": real(0, 1, "[]"),
        "keep_stages": FLAG,
        "scale": AUTO | NONE,
        "fine_tune": FLAG,
    }
    # They define the coordinates that the prototypes live in.
    _fixed_parameters = (*StreamLearner._fixed_parameters, "divergence", "scale")
    _chunk_size, _least_chunk_size, _growth = PERIOD, 16, 2
    _size_noun = "prototype"
    _task: ClassVar[Task]
    _solver: ClassVar[Callable[[Problem], Solution]]
    _stream: ClassVar[type[Stream]]

    divergence: str | Divergence
    cooling: float
    min_temperature: float
    n_jobs: int | None
    # From a stream's update to its census: the leaf of each row of the chunk, or -1.
    _streamed_leaves_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if AnnealingModel._constraints["divergence"].accepts(self.divergence):
            tags.input_tags.positive_only = resolve(self.divergence).domain[0] >= 0
        return tags

    @abstractmethod
    def _shape(self, width: int) -> TreeShape: ...

    @abstractmethod
    def _predict(self, X: Array, levels: list[Codebook]) -> Array: ...

    def _settings(self, width: int) -> AnnealingSettings:
        keep_stages = getattr(self, "keep_stages", False)
        return AnnealingSettings(
            self._task,
            self.divergence,
            Schedule(self.cooling, self.min_temperature, keep_stages),
            self._shape(width),
            rescale=bool(getattr(self, "scale", None)),
            fine_tune=getattr(self, "fine_tune", True),
            n_jobs=self.n_jobs,
        )

    def _needs(self) -> Needs:
        measure = resolve(self.divergence)
        indicators, mixtures = measure.admits(0) and measure.admits(1), measure.is_unbounded
        reach, levels_off = self._task.outlier_reach, self._task.levels_off
        return Needs(reach, indicators, mixtures, scores=mixtures, levels_off=levels_off)

    def _check_domain(self, table: Table) -> None:
        fitted = self.__sklearn_is_fitted__()
        divergence = self._levels[0].space.divergence if fitted else self.divergence
        if not resolve(divergence).is_unbounded:
            check_domain(divergence, *self._schema_.extremes(table), partial(column_label, self))

    def _solve(
        self, samples: Samples, holdout: Holdout, seed: int, start: PrototypeModel | None
    ) -> tuple[PrototypeModel, Stream]:
        return self._solve_with(self._settings(samples.X.shape[1]), samples, holdout, seed, start)

    def _solve_with(
        self,
        settings: AnnealingSettings,
        samples: Samples,
        holdout: Holdout,
        seed: int,
        start: PrototypeModel | None,
    ) -> tuple[PrototypeModel, Stream]:
        relative = samples._replace(weights=samples.weights / samples.weights.mean())
        levels, shape = [] if start is None else start.levels, settings.shape
        if levels and (
            shape.needs_new_levels(self._training_.solver.budget, levels)
            or rows_have_moved(levels, relative, shape.beam_width)
        ):
            levels = []
        levels, logs, leaves = type(self)._solver(
            Problem(relative, holdout, settings, seed, levels)
        )
        last = logs[-1]
        beam_width = last.beam_width or needed_beam_width(levels, relative, shape.auto_beam_width)
        if not (last.beam_width or shape.chosen_beam_width) and beam_width > shape.beam_width:
            levels, leaves = retallied(levels, relative, self._task, beam_width)
            if last.stop_reason == "no_error" and levels[-1].errors.any():
                last.stop_reason = "no_gain"
        self._describe_fit(levels[-1], leaves, samples.weights)
        history = [(*entry, depth) for depth, log in enumerate(logs) for entry in log.entries]
        temperature = next((entry[0] for entry in history[::-1] if entry[0]), 0.0)
        model = PrototypeModel(
            levels,
            beam_width,
            history,
            last.stages,
            last.stop_reason,
            temperature,
            logs[0].evidence,
        )
        return model, self._stream.after_fit(samples, leaves, settings)

    def _report_size(self) -> None:
        report(size=sum(map(len, self._model_.levels)))

    @abstractmethod
    def _refitted(self, level: Codebook, passes: Passes) -> Codebook:
        """Return the one level of a flat model, once all rows have moved it."""

    def _refit(self, passes: Passes) -> None:
        model, unit = self._model_, self._training_.solver.weight_unit
        tabulator = self._tabulator([level := self._refitted(model.levels[-1], passes)])
        report("counting the prototypes' rows")
        # A cell that had two rows of the sample gives no row away by its mean.
        count = partial(tally, self._task, tabulator, model.census, model.census.described > 0)
        masses, errors, census = passes.sum(count)
        level = replace(level, masses=masses / unit, errors=errors / unit)
        self._model_ = replace(model, levels=[level], census=tabulator.without_unnamed(census))

    def _describe_fit(self, last: Codebook, leaves: Array, weights: Array) -> None:
        """Set the attributes that speak of the rows, from what the solver has found already."""

    def _update(
        self, chunk: Samples, model: Any, state: Any, memory: Memory, rng: np.random.Generator
    ) -> tuple[PrototypeModel, Stream]:
        settings = replace(self._settings(chunk.X.shape[1]), memory=memory)
        updated, stream, self._streamed_leaves_ = (state or self._stream()).updated(
            chunk, model, settings, rng
        )
        if model is not None and model.census is not None:
            before = state.predicting_levels if state.levels else model.levels
            census = self._tabulator(updated.levels).carried_over(model.census, before)
            updated = replace(updated, census=census)
        return updated, stream

    def _tabulator(self, levels: list[Codebook] | None = None) -> Tabulator:
        projection = self._encoder.projection
        fields = (
            levels or self._levels,
            self._schema_,
            None if projection is None else projection.kept,
        )
        if isinstance(self, Classifier):
            return ClassTabulator(*fields, self.classes_)
        return (ClusterTabulator if isinstance(self, Clusterer) else OutputTabulator)(*fields)

    def _count_fitted_rows(self, rows: Samples) -> None:
        tabulator, (winners, described) = self._tabulator(), self._fitted_leaves(rows)
        census = tabulator.counted(None, rows, winners, described=described)
        self._model_ = replace(self._model_, census=tabulator.without_unnamed(census))

    def _fitted_leaves(self, rows: Samples) -> tuple[Array, Array | bool]:
        """Return the leaf of each row of `fit`, and which rows the table may describe."""
        winners = self._leaves(rows.X)
        # The mean of one row would be that row, and `fit` keeps none.
        return winners, np.bincount(winners)[winners] > 1

    def _count_streamed_rows(self, rows: Samples, afresh: bool) -> None:
        memory, leaves = self._training_.memory, self.__dict__.pop("_streamed_leaves_")
        if afresh:
            leaves = np.full(len(rows.y), -1)
            ages = np.arange(len(rows.y))[::-1] / memory.horizon
            rows = rows._replace(weights=rows.weights * np.exp(-ages))
        if (lost := leaves < 0).any():
            leaves[lost] = self._leaves(rows.X[lost])
        census = None if afresh else self._model_.census
        census = self._tabulator().counted(census, rows, leaves, memory.decay)
        self._model_ = replace(self._model_, census=census)

    def _leaves(self, table: Table) -> Array:
        return self._apply_to_table(self._winners, table)

    def _winners(self, X: Array) -> Array:
        """Return the leaf that wins each row of features, for `apply` and the table alike."""
        return self._answer(self._task.winners, X)

    def _widened(self, model: PrototypeModel, state: Stream, n_new: int) -> tuple[Any, Any]:
        shape = self._shape(len(self._encoder.features))
        return replace(model, levels=widened(model.levels, shape)), state.widened(shape, n_new)

    def _typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        return self._training_.solver.typical_rows(count, rng)

    @property
    def _levels(self) -> list[Codebook]:
        return self._model.levels

    def _beam_width(self) -> int:
        return 1

    def _answer(self, reader: Reader, X: Array, levels: list[Codebook] | None = None) -> Array:
        """Apply `reader` to checked rows, at the last of `levels` or of the model."""
        return read(
            reader, levels or self._levels, X, self._beam_width(), self.n_jobs, self.verbose
        )

    def _staged_levels(self) -> Iterator[list[Codebook]]:
        if not self._model.stages:
            raise ValueError("No stages were kept. Fit with keep_stages=True.")
        return ([stage] for stage in [*self._model.stages[:-1], self._levels[-1]])

    def _in_units_of_X(self, level: Codebook) -> Array:
        """Return a level's prototypes as rows of X. All attributes get them from here."""
        values = np.full((len(level), len(self._encoder.features)), np.nan)
        values[:, level.space.columns] = level.space.restore(level.points)
        return self._encoder.restore(values, self.n_features_in_)

    @property
    def history_(self) -> dict[str, Array]:
        keys = ("temperature", "n_prototypes", self._task.error_name, "rows_seen", "level")
        return dict(zip(keys, map(np.array, zip(*self._model.history, strict=True)), strict=True))

    @property
    def stop_reason_(self) -> str:
        return self._model.stop_reason

    @property
    def temperature_(self) -> float:
        return self._model.temperature

    @property
    def prototypes_(self) -> Array:
        return np.concatenate([self._in_units_of_X(level) for level in self._levels])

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
        return ((self._in_units_of_X(last), self._names(last.labels)) for last in lasts)

    def _names(self, labels: Array) -> Array:
        return labels

    @property
    def prototype_labels_(self) -> Array:
        return self._names(np.concatenate([level.labels for level in self._levels]))

    def prototype_table(self) -> dict[str, Array]:
        """Describe each prototype by the training samples assigned to it. See :doc:`/explaining`.

        Returns
        -------
        dict of ndarray of shape (n_prototypes,)
            Columns for a data frame, in the order of `prototypes_`: "class", "target" or "cluster";
            "weight"; "purity"; and each column of X, with its mean or its commonest category.
        """
        census, training = self._model.census, self._current._training_
        if census is None:
            raise ValueError(
                "This model was saved by a release that kept no statistics for prototype_table. "
                "Fit it again."
            )
        tabulator = self._tabulator()
        if training.chunker.waiting:
            rows = Samples(*concatenate(training.chunker.waiting))
            census = tabulator.counted(census, rows, self._leaves(rows.X))
        return tabulator.table(census, column_names(self))

    @lazy_on_dask
    def apply(self, X: Data) -> Array:
        """Return the index, in `prototypes_`, of the prototype that each sample is assigned to.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        winners = self._apply(self._winners, X).astype(np.intp)
        return winners + self.n_prototypes_ - len(self._levels[-1])

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Return each sample's most probable class or cluster, or its predicted value.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._apply(partial(self._predict, levels=self._levels), X)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield a prediction for each level of a tree, or each entry of a flat `history_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X = self._read(X)
        return (self._predict(X, levels) for levels in self._staged_levels())
