"""What the greedy regressors share: the way from rows to a solver, and the fitted attributes."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from skgreedy._core import parameters as allowed
from skgreedy._core.holdout import Holdout
from skgreedy._core.outliers import unbounded
from skgreedy._core.parallel import row_blocks
from skgreedy._core.progress import progress
from skgreedy._core.samples import Samples
from skgreedy._core.targets import Regressor
from skgreedy._core.typing import Array, Data
from skgreedy.greedy import _clipping as clipping
from skgreedy.greedy._clipping import clipped
from skgreedy.greedy._expansion import GreedyModel
from skgreedy.greedy._scaling import check_magnitude
from skgreedy.greedy.dictionaries import DICTIONARIES, resolve
from skgreedy.greedy.dictionaries._base import Dictionary
from skgreedy.greedy.rules._base import Checkpoint, Rule, Settings
from skgreedy.greedy.solvers import _batch, _online
from skgreedy.greedy.solvers._online import GreedyState

# Rows to predict for each step of the progress bar.
PREDICTION_ROWS = 1 << 16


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


def _check_magnitudes(X: Array, y: Array, weights: Array) -> None:
    for values, name in (X, "X"), (y, "y"), (weights[:, None], "sample_weight"):
        check_magnitude(values, name)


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
    _fixed_parameters = ("dictionary",)
    _chunk_size = _online.CHUNK_ROWS
    _n_released_by_fit = _online.FIRST_CHUNK_AFTER_FIT
    # The paper's rules take X as it is.
    _clips: Any = False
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

    def _solve(
        self, samples: Samples, holdout: Holdout, seed: int, start: GreedyModel | None
    ) -> tuple[GreedyModel, GreedyState]:
        limits = clipping.clip_limits(samples) if self._clips else unbounded(samples.X.shape[1])
        may_judge = clipping.unclipped_rows(samples.X, limits)
        samples = samples._replace(X=clipped(samples.X, limits))
        _check_magnitudes(*samples)
        earlier = _checkpoint(start, self._training_.solver) if start else None
        with _atom_counter(self.verbose, self._size) as show_size:
            request = _batch.Request(self._size, holdout, may_judge, self.n_jobs, show_size)
            solution = _batch.fit(self._settings(), samples, seed, earlier, request)
            show_size(len(solution.expansion.atoms))
        return self._fitted(solution, limits), GreedyState.after_fit(solution, samples, seed)

    def _update(
        self,
        chunk: Samples,
        model: GreedyModel | None,
        state: GreedyState | None,
        rng: np.random.Generator,
    ) -> tuple[GreedyModel, GreedyState]:
        _check_magnitudes(*chunk)
        chunk, settings = chunk._replace(X=chunk.X.astype(np.float64)), self._settings()
        state = state.with_reservoir(chunk, rng) if state else GreedyState.empty(chunk)
        limits = unbounded(chunk.X.shape[1])
        if model is not None and self._clips:
            limits = clipping.without_crowded(model.clip_limits, chunk.X)
        new = chunk._replace(X=clipped(chunk.X, limits))
        backlog = state.backlog_with(new, model) if model else None
        if model and backlog and backlog.n_rows:
            return model, state.extended(chunk, backlog, rng)
        rows = state.rows_with(chunk)
        # Stand-ins for the rows of `fit` cannot say which values were outliers.
        if self._clips and state.is_real.all():
            limits = clipping.clip_limits(rows, bulk=state.uniform_rows(len(chunk.X)))
        rows = rows._replace(X=clipped(rows.X, limits))
        earlier = _checkpoint(model, state) if model else None
        solution = _online.update(settings, rows, state, earlier, self._size, rng)
        state = replace(state, alpha=solution.alpha, relevance=solution.relevance)
        return self._fitted(solution, limits), state.extended(chunk, backlog, rng)

    def _describe_rows(self, X: Array, weights: Array) -> None:
        # A waiting row that failed only once its chunk was complete would block the stream.
        for waiting in self._training_.chunker.waiting[-1:]:
            _check_magnitudes(*waiting)

    def _fitted(self, solution: Checkpoint, limits: Array) -> GreedyModel:
        # A name is stored as a name, which keeps private classes out of pickles.
        expansion, _, _, errors, stop_reason = solution
        return GreedyModel(deepcopy(self.dictionary), expansion, errors, stop_reason, limits)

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
        origin = np.zeros_like(self._model.clip_limits[:1])
        return self._like_target(self._model.gradient(origin)[0], axis=0)

    @property
    def variation_norm_(self) -> Array:
        return np.abs(self.atom_coef_).sum(axis=0)

    @property
    def residual_norms_(self) -> Array:
        errors = self._model.stage_errors
        return np.hypot.reduce(errors, axis=1) / np.sqrt(errors.shape[1])

    @property
    def clip_limits_(self) -> Array:
        return self._model.clip_limits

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
        X, model = self._read(X), self._model
        predicted = np.empty((len(X), len(model.expansion.y_mean)))
        blocks = row_blocks(len(X), 1, block_bytes=PREDICTION_ROWS)
        for rows in progress(blocks, self.verbose and len(blocks) > 1, "Predicting"):
            predicted[rows] = model.predict(clipped(X[rows], model.clip_limits))
        return self._like_target(predicted)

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
        X, model = clipped(self._read(X), self.clip_limits_), self._model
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
        X = self._read(X)
        gradient = self._model.gradient(inside := clipped(X, self.clip_limits_))
        gradient *= (inside == X)[:, None]
        return self._like_target(gradient, axis=1)

    def to_expression(self) -> str | list[str]:
        """Return the model as a formula that `sympy.sympify` reads.

        Columns are called x0, x1, ..., or ``Symbol('name')`` if X had column names.

        Returns
        -------
        formula : str, or a list with one for each output
        """
        limits = self.clip_limits_
        if hasattr(self, "feature_names_in_"):
            names = [f"Symbol({str(name)!a})" for name in self.feature_names_in_]
        else:
            names = [f"x{column}" for column in range(limits.shape[1])]
        formulas = self._model.formulas(clipping.clipped_names(names, limits))
        return formulas if self._output_shape_ else formulas[0]
