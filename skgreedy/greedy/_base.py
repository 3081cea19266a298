"""What the greedy estimators share: the way from rows to a solver, and the fitted attributes."""

from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar

import numpy as np

from skgreedy._core import parameters as allowed
from skgreedy._core.columns.names import column_names, feature_names
from skgreedy._core.columns.needs import Needs
from skgreedy._core.distributed.passes import Passes
from skgreedy._core.drift import Memory
from skgreedy._core.holdout import Holdout
from skgreedy._core.parallel import map_tasks
from skgreedy._core.progress import progress, report
from skgreedy._core.samples import Samples
from skgreedy._core.streaming import TrackingLearner
from skgreedy._core.tracking import LinearView
from skgreedy._core.typing import Array, Table
from skgreedy.greedy._formulas import feature_sources
from skgreedy.greedy._scaling import check_magnitude, may_overflow
from skgreedy.greedy.dictionaries import DICTIONARIES, resolve
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.mixed._kinds import OneDictionary
from skgreedy.greedy.rules._base import Settings
from skgreedy.greedy.rules._orthogonal import OrthogonalRule
from skgreedy.greedy.rules._penalised import PenalisedRule
from skgreedy.greedy.rules._refined import RefinedRule
from skgreedy.greedy.solvers import _online
from skgreedy.greedy.solvers._online import GreedyState
from skgreedy.greedy.solvers._rule import RuleSolver
from skgreedy.greedy.solvers._selection import Request

# Fewer rows are not worth a thread of their own, and fewer blocks not a progress bar.
PREDICTION_ROWS, MAX_BLOCKS = 1024, 64
# Outliers are clipped from so many ranges outside their column's range. Refinement suffers from
# near ones already, and the paper's rules should take X as it is wherever they can.
NEAR, DISTANT = 1.0, 20.0
ONE_DICTIONARY = allowed.one_of(*DICTIONARIES) | allowed.instance_of(Dictionary)


def _as_table(samples: Samples) -> Samples:
    """Give class codes the shape of one output."""
    return samples if samples.y.ndim == 2 else samples._replace(y=samples.y[:, None].astype(float))


class GreedyEstimator(TrackingLearner):
    """Its solver is a `RuleSolver` or a `MixedSolver`, whose models have the same methods."""

    _constraints: ClassVar[dict[str, allowed.Constraint]] = {
        "n_atoms": allowed.AUTO | allowed.integer(1),
        "dictionary": ONE_DICTIONARY,
        "fit_intercept": allowed.FLAG,
        "tol": allowed.NONE | allowed.real(0),
    }
    _fixed_parameters: ClassVar[tuple[str, ...]] = (
        *TrackingLearner._fixed_parameters,
        "dictionary",
    )
    _chunk_size, _least_chunk_size, _growth = _online.CHUNK_ROWS, _online.LEAST_CHUNK_ROWS, 8
    _outlier_reach: Any = DISTANT
    _size_noun = "atom"
    n_atoms: int | str
    dictionary: str | Dictionary
    n_jobs: int | None

    @abstractmethod
    def _solver(self) -> Any:
        """Return the solver that the parameters ask for."""

    @property
    def _one_dictionary(self) -> str | Dictionary | None:
        """The dictionary, or None if several kinds of atom compete."""
        return self.dictionary

    @property
    def _size(self) -> int | None:
        return None if isinstance(self.n_atoms, str) else int(self.n_atoms)

    def _start_or_resume(self, resume: bool) -> None:
        super()._start_or_resume(resume)
        if not resume and isinstance(self.dictionary, Dictionary):
            self.dictionary._check_parameters()
        elif resume and self._size is not None and self._size < self.n_atoms_:
            raise ValueError(
                f"n_atoms={self._size} is less than the {self.n_atoms_} atoms that the model "
                "has. Raise it, or clone the model to start again."
            )

    def _needs(self) -> Needs:
        if (name := self._one_dictionary) is None:
            return Needs(self._outlier_reach)
        dictionary = resolve(name)
        can_widen = type(dictionary).widen is not Dictionary.widen
        return Needs(self._outlier_reach, scores=not dictionary._picks_columns, can_widen=can_widen)

    def _check_magnitudes(self, X: Array, y: Array, weights: Array) -> None:
        names = partial(feature_names, self, self._encoder_, self._schema_)
        check_magnitude(X, lambda k: f"column {names()[k]!r} of X")
        check_magnitude(y, lambda k: f"column {k} of y" if y.shape[1] > 1 else "y")
        if may_overflow(weights):
            check_magnitude(weights[:, None], lambda _: "sample_weight")

    def _solve(self, samples: Samples, holdout: Holdout, seed: int, start: Any) -> tuple[Any, Any]:
        self._check_magnitudes(*samples)
        may_judge = ~self._encoder.is_clipped(samples.X)
        request = Request(self._size, holdout, may_judge, self.n_jobs)
        earlier = start and (start, self._training_.solver)
        return self._solver().fit(_as_table(samples), request, seed, earlier)

    def _refit(self, passes: Passes) -> None:
        self._model_ = self._solver().refit(self._model_, passes)

    def _report_size(self) -> None:
        report(size=self._model_.n_atoms)

    def _update(
        self, chunk: Samples, model: Any, state: Any, memory: Memory, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        self._check_magnitudes(*chunk)
        chunk = _as_table(chunk._replace(X=chunk.X.astype(np.float64)))
        state = state.with_reservoir(chunk, rng) if state else GreedyState.empty(chunk)
        return self._solver().update(chunk, model, state.decayed(memory.decay), rng)

    def _view(self, rows: Samples) -> LinearView:
        return self._solver().view(self._model_, self._training_.solver, rows)

    def _tilted(self, coef: Array) -> Any:
        return self._solver().tilted(self._model_, self._training_.solver, coef)

    def _nudged(self, rest: list[Any], new: list[Any], tracker: Any) -> tuple[Any, Any]:
        if not isinstance(solver := self._solver(), RuleSolver):
            return super()._nudged(rest, new, tracker)
        # Least squares needs no rate.
        state, model = self._training_.solver, self._model_
        return (solver.refitted(model, state, self._encoded(rest)) if rest else model), tracker

    def _widened(self, model: Any, state: GreedyState, n_new: int) -> tuple[Any, Any]:
        return model.widened(n_new), state.widened(n_new)

    def _typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        return self._training_.solver.typical_rows(count, rng)

    def _finish_call(self, table: Table, weights: Array, stream: bool) -> None:
        # A waiting row that failed only once its chunk was complete would block the stream.
        for X, y, weights in self._training_.chunker.waiting[-1:]:
            if not isinstance(X, np.ndarray) or any(map(may_overflow, (X, y, weights))):
                self._check_magnitudes(self._encoder_.transform(X), y, weights)

    def _in_blocks(self, function: Callable[[Array], Array], X: Array) -> Array:
        n_blocks = min(len(X) // PREDICTION_ROWS, MAX_BLOCKS)
        if n_blocks < 2:
            return function(X)
        parts = map_tasks(function, np.array_split(X, n_blocks), self.n_jobs)
        verbose = self.verbose and n_blocks == MAX_BLOCKS
        return np.concatenate(list(progress(parts, verbose, "Predicting", n_blocks)))

    def _formulas(self) -> list[str]:
        model, named = self._model, hasattr(self, "feature_names_in_")
        sources = feature_sources(self._encoder, self._schema_, column_names(self), named)
        return model.formulas(sources)

    @property
    def atoms_(self) -> Array:
        return self._model.atoms(len(self._encoder.features))

    @property
    def n_atoms_(self) -> int:
        return self._model.n_atoms

    @property
    def clip_limits_(self) -> Array:
        self._require_fitted()
        return self._encoder.limits(self.n_features_in_)

    @property
    def stop_reason_(self) -> str:
        return self._model.stop_reason


class OrthogonalEstimator(GreedyEstimator):
    """What the orthogonal rule's regressor and classifier make of their parameters."""

    _constraints: ClassVar[dict[str, allowed.Constraint]] = {
        "dictionary": allowed.AUTO | ONE_DICTIONARY,
        "refine": allowed.FLAG,
        "alpha": allowed.AUTO | allowed.real(0),
    }
    refine: bool
    alpha: float | str
    fit_intercept: bool = True
    tol: float | None = None

    @property
    def _one_dictionary(self) -> str | Dictionary | None:
        if self.dictionary != "auto":
            return self.dictionary
        # In a small model, refined ridges are the most accurate. The other settings are theirs too.
        roomy = self._size is None or self._size > PenalisedRule.max_size
        free = self.refine and self.alpha == "auto" and self.fit_intercept and not self.tol
        return None if roomy and free and self.__dict__.get("_mixes_", True) else "relu"

    @property
    def _refines(self) -> bool:
        name = self._one_dictionary
        return self.refine and (name is None or resolve(name)._movable)

    @property
    def _outlier_reach(self) -> float:
        return NEAR if self._refines and self.alpha == "auto" else DISTANT

    def _only(self) -> OneDictionary | None:
        if (name := deepcopy(self._one_dictionary)) is None:
            return None
        rule = RefinedRule if self._refines else PenalisedRule if self.alpha else OrthogonalRule
        alpha, tunes = (0.0, True) if self.alpha == "auto" else (float(self.alpha), False)
        options = bool(self.fit_intercept), self.tol or 0.0, alpha, tunes
        return OneDictionary(name, Settings(rule, deepcopy(resolve(name)), *options))

    def _start_or_resume(self, resume: bool) -> None:
        super()._start_or_resume(resume)
        mixes = self._one_dictionary is None
        if self.dictionary == "auto" and self.__dict__.setdefault("_mixes_", mixes) != mixes:
            raise ValueError(
                "This model mixes several kinds of atom, and cannot go on with these values of "
                "n_atoms, refine, alpha, tol and fit_intercept. Set them back, start again from a "
                "clone, or use dictionary='relu' throughout."
            )

    def _mixed_model(self, attribute: str) -> Any:
        self._require_fitted()
        if not self.__dict__.get("_mixes_"):
            raise AttributeError(f"{attribute} exists only where several kinds of atom compete.")
        return self._model

    @property
    def atom_kinds_(self) -> Array:
        return self._mixed_model("atom_kinds_").kinds

    @property
    def alpha_(self) -> float:
        return self._current._training_.solver.alpha
