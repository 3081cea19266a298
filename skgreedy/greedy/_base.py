"""What the greedy regressors share: the way from rows to a solver, and the fitted attributes."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from skgreedy._core import parameters as allowed
from skgreedy._core.columns.names import column_names, feature_names
from skgreedy._core.columns.needs import Needs
from skgreedy._core.holdout import Holdout
from skgreedy._core.parallel import row_blocks
from skgreedy._core.progress import progress
from skgreedy._core.samples import Samples
from skgreedy._core.targets import Regressor
from skgreedy._core.typing import Array, Data, Table
from skgreedy.greedy._expansion import GreedyModel
from skgreedy.greedy._formulas import feature_sources
from skgreedy.greedy._scaling import check_magnitude, may_overflow
from skgreedy.greedy.dictionaries import DICTIONARIES, resolve
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.rules._base import Checkpoint, Rule, Settings
from skgreedy.greedy.solvers import _batch, _online
from skgreedy.greedy.solvers._online import GreedyState

# Rows to predict for each step of the progress bar.
PREDICTION_ROWS = 1 << 16
# Outliers are clipped from so many ranges outside their column's range. Refinement suffers from
# near ones already, and the paper's rules should take X as it is wherever they can.
NEAR, DISTANT = 1.0, 20.0


@contextmanager
def _atom_counter(verbose: bool, total: int | None) -> Iterator[Callable[[int], None]]:
    """Give a function that shows the present number of atoms on a progress bar."""
    if not verbose:
        yield lambda size: None
        return
    bar: Any = progress(iter(()), verbose, "Atoms", total)
    with bar:
        yield lambda size: bar.update(size - bar.n)


def _checkpoint(model: GreedyModel, state: GreedyState) -> Checkpoint:
    return Checkpoint(model.expansion, state.alpha, state.relevance, model.stage_errors[-1:])


class GreedyRegressor(Regressor):
    """The three regressors differ only in `_settings`."""

    _constraints: ClassVar[dict[str, allowed.Constraint]] = {
        "n_atoms": allowed.AUTO | allowed.integer(1),
        "dictionary": allowed.one_of(*DICTIONARIES) | allowed.instance_of(Dictionary),
        "fit_intercept": allowed.FLAG,
        "tol": allowed.NONE | allowed.real(0),
        "refine": allowed.FLAG,
        "alpha": allowed.AUTO | allowed.real(0),
        "shrinkage": allowed.real(0, 1, "(]"),
    }
    _fixed_parameters = (*Regressor._fixed_parameters, "dictionary")
    _chunk_size = _online.CHUNK_ROWS
    _n_released_by_fit = _online.FIRST_CHUNK_AFTER_FIT
    _outlier_reach: Any = DISTANT
    n_atoms: int | str
    dictionary: str | Dictionary
    fit_intercept: bool
    tol: float | None
    n_jobs: int | None

    @abstractmethod
    def _settings(self) -> Settings:
        """Return the rule that the parameters ask for."""

    def _settings_for(self, rule: type[Rule], **own: Any) -> Settings:
        dictionary = deepcopy(resolve(self.dictionary))
        return Settings(rule, dictionary, bool(self.fit_intercept), self.tol or 0.0, **own)

    @property
    def _size(self) -> int | None:
        return None if isinstance(self.n_atoms, str) else int(self.n_atoms)

    def _start_or_resume(self, resume: bool) -> None:
        super()._start_or_resume(resume)
        if not resume:
            resolve(self.dictionary)._check_parameters()
        elif self._size is not None and self._size < self.n_atoms_:
            raise ValueError(
                f"n_atoms={self._size} is less than the {self.n_atoms_} atoms that the model "
                "has. Raise it, or clone the model to start again."
            )

    def _needs(self) -> Needs:
        dictionary = resolve(self.dictionary)
        can_widen = type(dictionary).widen is not Dictionary.widen
        return Needs(self._outlier_reach, scores=not dictionary._picks_columns, can_widen=can_widen)

    def _check_magnitudes(self, X: Array, y: Array, weights: Array) -> None:
        names = partial(feature_names, self, self._encoder_, self._schema_)
        check_magnitude(X, lambda k: f"column {names()[k]!r} of X")
        check_magnitude(y, lambda k: f"column {k} of y" if y.shape[1] > 1 else "y")
        if may_overflow(weights):
            check_magnitude(weights[:, None], lambda _: "sample_weight")

    def _solve(
        self, samples: Samples, holdout: Holdout, seed: int, start: GreedyModel | None
    ) -> tuple[GreedyModel, GreedyState]:
        self._check_magnitudes(*samples)
        may_judge = ~self._encoder_.is_clipped(samples.X)
        earlier = _checkpoint(start, self._training_.solver) if start else None
        with _atom_counter(self.verbose, self._size) as show_size:
            request = _batch.Request(self._size, holdout, may_judge, self.n_jobs, show_size)
            solution = _batch.fit(self._settings(), samples, seed, earlier, request)
            show_size(len(solution.expansion.atoms))
        return self._fitted(solution), GreedyState.after_fit(solution, samples, seed)

    def _update(
        self,
        chunk: Samples,
        model: GreedyModel | None,
        state: GreedyState | None,
        rng: np.random.Generator,
    ) -> tuple[GreedyModel, GreedyState]:
        if any(map(may_overflow, chunk)):
            self._check_magnitudes(*chunk)
        chunk, settings = chunk._replace(X=chunk.X.astype(np.float64)), self._settings()
        state = state.with_reservoir(chunk, rng) if state else GreedyState.empty(chunk)
        backlog = state.backlog_with(chunk, model) if model else None
        if model and backlog and backlog.n_rows:
            return model, state.extended(chunk, backlog, rng)
        rows = state.rows_with(chunk)
        self._check_magnitudes(*rows)
        earlier = _checkpoint(model, state) if model else None
        solution = _online.update(settings, rows, state, earlier, self._size, rng)
        state = replace(state, alpha=solution.alpha, relevance=solution.relevance)
        return self._fitted(solution), state.extended(chunk, backlog, rng)

    def _widened(self, model: GreedyModel, state: GreedyState, n_new: int) -> tuple[Any, Any]:
        if len(atoms := model.expansion.atoms):
            atoms = resolve(model.dictionary).widen(atoms, n_new)
        return replace(model, expansion=replace(model.expansion, atoms=atoms)), state.widened(n_new)

    def _typical_rows(self, count: int, rng: np.random.Generator) -> Array:
        return self._training_.solver.typical_rows(count, rng)

    def _finish_call(self, table: Table, weights: Array) -> None:
        # A waiting row that failed only once its chunk was complete would block the stream.
        for X, y, weights in self._training_.chunker.waiting[-1:]:
            if not isinstance(X, np.ndarray) or any(map(may_overflow, (X, y, weights))):
                self._check_magnitudes(self._encoder_.transform(X), y, weights)

    def _fitted(self, solution: Checkpoint) -> GreedyModel:
        # A name is stored as a name, which keeps private classes out of pickles.
        expansion, _, _, errors, stop_reason = solution
        return GreedyModel(deepcopy(self.dictionary), expansion, errors, stop_reason)

    @property
    def atoms_(self) -> Array:
        return self._model.expansion.atoms

    @property
    def n_atoms_(self) -> int:
        return len(self._model.expansion.atoms)

    @property
    def atom_coef_(self) -> Array:
        return self._like_target(self._model.expansion.coef)

    @property
    def intercept_(self) -> Array:
        return self._like_target(self._model.expansion.intercept)

    @property
    def coef_(self) -> Array:
        if self._model.dictionary != "features":
            raise AttributeError("coef_ exists only with dictionary='features'.")
        gradient = self._model.gradient(np.zeros((1, len(self._encoder_.features))))[0]
        return self._like_target(self._encoder_.slopes(gradient, self.n_features_in_), axis=0)

    @property
    def variation_norm_(self) -> Array:
        return np.abs(self.atom_coef_).sum(axis=0)

    @property
    def residual_norms_(self) -> Array:
        errors = self._model.stage_errors
        return np.hypot.reduce(errors, axis=1) / np.sqrt(errors.shape[1])

    @property
    def clip_limits_(self) -> Array:
        self._model  # noqa: B018
        return self._encoder_.limits(self.n_features_in_)

    @property
    def stop_reason_(self) -> str:
        return self._model.stop_reason

    def predict(self, X: Data) -> Array:
        """Return the model's value on each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._like_target(self._apply(self._outputs, X))

    def _outputs(self, X: Array) -> Array:
        model = self._model
        predicted = np.empty((len(X), len(model.expansion.y_mean)))
        blocks = row_blocks(len(X), 1, block_bytes=PREDICTION_ROWS)
        for rows in progress(blocks, self.verbose and len(blocks) > 1, "Predicting"):
            predicted[rows] = model.predict(X[rows])
        return predicted

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Yield the predictions made with the first 1, 2, ... `n_atoms_` of the final atoms.

        Each stage has the coefficients that the rule gives to those atoms alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Yields
        ------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        X, model = self._read(X), self._model
        return map(self._like_target, model.expansion.stages(resolve(model.dictionary), X))

    def predict_gradient(self, X: Data) -> Array:
        """Return the derivative of the prediction with respect to each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
        """
        table, encoder = self._read_table(X), self._encoder_
        gradient = self._model.gradient(encoder.transform(table)) * encoder.follows(table)[:, None]
        return self._like_target(encoder.slopes(gradient, self.n_features_in_), axis=1)

    def to_expression(self) -> str | list[str]:
        """Return the model as a formula that `sympy.sympify` reads.

        Columns are called x0, x1, ..., or ``Symbol('name')`` if X had column names. A
        symbol such as ``Symbol('city=Oslo')`` or ``Symbol('age is missing')`` stands for 0 or 1.

        Returns
        -------
        formula : str, or a list with one for each output
        """
        model, named = self._model, hasattr(self, "feature_names_in_")
        sources = feature_sources(self._encoder_, self._schema_, column_names(self), named)
        formulas = model.formulas(sources)
        return formulas if self._output_shape_ else formulas[0]
