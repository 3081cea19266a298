"""How a greedy regressor learns: checks and scaling around the solvers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import check_array, check_consistent_length

from skgreedy._core.chunks import Chunker
from skgreedy._core.outliers import outlier_bounds, unbounded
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
from skgreedy._core.rollback import all_or_nothing
from skgreedy._core.typing import Array, Data, Seed
from skgreedy._core.validation import FLOATS, check_table, check_weights, draw_seed, drop_weightless
from skgreedy.greedy import _stream, _units
from skgreedy.greedy._dictionary import Dictionary, column_moments
from skgreedy.greedy._fitted import DICTIONARIES, GreedyModel
from skgreedy.greedy._pursuit import Pursuit, Tick
from skgreedy.greedy._selection import Begin, Rows, Splits, default_splits, fit_pursuit


def _clip_limits(X: Array, y: Array, some: Array | slice) -> Array:
    """Return the fences of `some` rows that a cell of X lies beyond, unless y follows it there."""
    limits, (low, high) = outlier_bounds(X[some], 1), outlier_bounds(y[some], 0.5)
    extreme = ((y < low) | (y > high)).any(axis=1)
    for limit, sign, farthest in zip(limits, (-1, 1), (np.min, np.max), strict=True):
        needed = sign * farthest(X, axis=0) > sign * limit
        needed &= ~(sign * X[extreme] > sign * limit).any(axis=0)
        limit[~needed] = sign * np.inf
    return limits


def _check_target(y: Data, X: Array) -> Array:
    if y is None:
        raise ValueError("This regressor requires y to be passed, but the target y is None.")
    clean = type(y) is np.ndarray and y.dtype in FLOATS and y.shape[:1] == X.shape[:1]
    if not (clean and y.ndim <= 2 and y.size and np.isfinite(y).all()):
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(X, y)
    return np.ascontiguousarray(y, dtype=np.float64)


def _spread(y: Array, weights: Array) -> Array:
    """Return each output's standard deviation, or for a constant one its size, or 1."""
    mean, spread = column_moments(y, weights / weights.sum())
    return np.where(spread > 0, spread, np.where(mean != 0, np.abs(mean), 1))


@contextmanager
def _atom_counter(verbose: bool, total: int | None) -> Iterator[Tick]:
    """Give a function that shows the present number of atoms on a progress bar."""
    if not verbose:
        yield lambda size: None
        return
    bar: Any = progress(iter(()), verbose, "Atoms", total)
    with bar:
        yield lambda size: bar.update(size - bar.n)


class GreedyRegressor(GreedyModel, ABC):
    """The three regressors differ only in `_begin`."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_atoms": AUTO | integer(1),
        "dictionary": one_of(*DICTIONARIES) | instance_of(Dictionary),
        "fit_intercept": FLAG,
        "tol": NONE | real(0),
        "refine": FLAG,
        "alpha": AUTO | real(0),
        "shrinkage": real(0, 1, "(]"),
    }
    n_atoms: int | str
    fit_intercept: bool
    tol: float | None
    cv: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Seed

    @abstractmethod
    def _begin(self, *problem: Any) -> Pursuit:
        """Return the rule's solver, given the arguments of `Pursuit`."""

    def _pursuit(self, seed: int, X: Array, y: Array, weights: Array) -> Pursuit:
        return self._begin(self._atoms_source, X, y, weights, bool(self.fit_intercept), seed)

    @property
    def _clips(self) -> bool:
        """Whether wild cells are clipped. The paper's rules take X as it is."""
        return False

    @property
    def _size(self) -> int | None:
        return None if isinstance(self.n_atoms, str) else int(self.n_atoms)

    def _check_data(self, X: Data, y: Data, reset: bool) -> tuple[Array, Array]:
        """Check everything, and with `reset` start afresh. y comes back as a table."""
        self._check_parameters()
        if reset:
            self._forget()
            self._adopt_dictionary()
            self._seed_ = draw_seed(self.random_state)
        X = check_table(self, X, reset=reset)
        y = _check_target(y, X)
        if reset:
            self._flat_target_ = y.ndim == 1
            self.clip_limits_ = unbounded(X.shape[1])
        y = y.reshape(len(y), -1)
        if not reset:
            self._check_can_continue(y.shape[1])
        return X, y

    def _check_can_continue(self, n_outputs: int) -> None:
        if n_outputs != (known := len(self._expansion_.y_mean)):
            raise ValueError(
                f"y has {n_outputs} outputs, but the model has {known}. To start again, clone it."
            )
        if not _same_dictionary(self.dictionary, self._dictionary_):
            raise ValueError(
                f"The model's atoms are from {self._dictionary_!r}, so it cannot go on with "
                f"dictionary={self.dictionary!r}. To start again, clone it."
            )
        if self._size is not None and self._size < self.n_atoms_:
            raise ValueError(
                f"n_atoms={self._size} is less than the {self.n_atoms_} atoms that the model "
                "has. Raise it, or clone the model to start again."
            )

    def _splits(self, X: Array, y: Array, groups: Data, weights: Array) -> Splits:
        """Return the splits of `cv`, as indices to the rows of positive weight."""
        kept = weights > 0
        if self.cv is None or isinstance(self.cv, int | np.integer):
            if groups is not None:
                raise ValueError("groups need a splitter that uses them, such as cv=GroupKFold().")
            if kept.sum() < 2:
                return [(np.zeros(1, int),) * 2]
            if self.cv is None:
                _, X, y = drop_weightless(weights, X, y)
                return default_splits(X, y, self._seed_)
            return list(KFold(self.cv, shuffle=True, random_state=self._seed_).split(weights[kept]))
        position, rows = np.cumsum(kept) - 1, np.arange(len(X))
        splits = []
        for parts in check_cv(self.cv).split(X, self._like_target(y), groups):
            train, test = (position[rows[part][kept[part]]] for part in parts)
            if len(train) and len(test):
                splits.append((train, test))
        if not splits:
            raise ValueError(
                "cv gave no split with rows of positive weight on both sides. If it is a "
                "generator, which serves only once, pass a list or a splitter."
            )
        return splits

    def _learn(self, job: _units.Job, begin: Begin, X: Array, y: Array, weights: Array) -> None:
        """Run a job on outputs of unit spread, from the present model if there is one."""
        scale = _spread(y, weights)
        start = self._expansion_.scaled(1 / scale) if self.__sklearn_is_fitted__() else None
        pursuit, stop_reason = _units.run(job, begin, (X, y / scale, weights), start)
        expansion, errors = pursuit.result()
        # A stage adds many atoms at once, and may pass the tolerance by more than it must.
        enough = np.flatnonzero(errors.mean(axis=1) <= (self.tol or 0) ** 2)
        if stop_reason == "tol" and expansion.mixing is not None and len(enough):
            expansion, errors = expansion.first(enough[0] + 1), errors[: enough[0] + 1]
        self._publish(expansion.scaled(scale), errors * scale**2, stop_reason)

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Grow a model on all of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Needs no scaling.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Outputs share the atoms, and count equally whatever their units.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the inner product, which may be a quadrature rule.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter `cv`.

        Returns
        -------
        self : object
        """
        warm = self.warm_start and self.__sklearn_is_fitted__()
        X, y = self._check_data(X, y, reset=not warm)
        weights = check_weights(sample_weight, len(X))
        split = partial(self._splits, X, y, groups, weights)
        weights, X, y = drop_weightless(weights, X, y)
        if warm:
            self._lift_crowded_limits(X)
        elif self._clips:
            self.clip_limits_ = _clip_limits(X, y, slice(0, None, 1 + len(X) // 2048))
        X = self._clipped(X)
        with _atom_counter(self.verbose, self._size) as tick:
            begin = partial(self._pursuit, self._seed_)
            job = partial(
                fit_pursuit,
                begin=begin,
                split=split,
                tick=tick,
                size=self._size,
                tol=self.tol or 0.0,
                n_jobs=self.n_jobs,
            )
            self._learn(job, begin, X, y, weights)
            tick(self.n_atoms_)
        self._past_: _stream.Past | _stream.Sketch = _stream.Sketch.of(X, weights, self._rng(0))
        # Chunks start short again, so that a few more rows soon count.
        self._chunker_ = Chunker(_stream.CHUNK_ROWS, n_released=32)
        return self

    def _lift_crowded_limits(self, X: Array) -> None:
        """Stop clipping a column whose wild values have become usual."""
        beyond = np.array([self.clip_limits_[0] > X, self.clip_limits_[1] < X]).sum(axis=1)
        crowded = beyond > 3 + len(X) / 50
        self.clip_limits_ = np.where(crowded, unbounded(X.shape[1]), self.clip_limits_)

    def _rng(self, n_rows: int) -> np.random.Generator:
        return np.random.default_rng([self._seed_, n_rows])

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from more rows, building on any earlier `fit` or `partial_fit`.

        The model is updated after 1, 2, 4, ... 1,024 rows, and then every 1,024, however the
        stream is cut into batches. Past 16,384 rows it is updated when the stream has grown by an
        eighth, or at once if its error rises. It holds at most 4,096 rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self : object
        """
        first = not self.__sklearn_is_fitted__()
        X, y = self._check_data(X, y, reset=first)
        weights = check_weights(sample_weight, len(X), allow_all_zero=not first)
        weights, X, y = drop_weightless(weights, X, y)
        if first:
            self._past_ = _stream.Past.empty(X.shape[1], y.shape[1])
            self._chunker_ = Chunker(_stream.CHUNK_ROWS)
        self._chunker_ = self._chunker_.copy()
        n_chunks = len(X) // _stream.CHUNK_ROWS
        chunks = self._chunker_.feed(X, y, weights)
        for X, y, weights in progress(chunks, self.verbose and n_chunks > 1, "Chunks", n_chunks):
            self._learn_chunk((X.astype(np.float64), y, weights))
        return self

    def _learn_chunk(self, chunk: Rows) -> None:
        past, model = self._past_, getattr(self, "_expansion_", None)
        rng = self._rng(past.n_rows)
        if isinstance(past, _stream.Sketch):
            past = _stream.Past.imagined(past, chunk[1].shape[1], rng)
        self._past_ = past.extended(chunk, rng)
        self._lift_crowded_limits(chunk[0])
        if model is not None and past.n_rows >= _stream.MATURE_ROWS:
            clipped = (self._clipped(chunk[0]), *chunk[1:])
            self._past_.backlog = backlog = past.deferred(clipped, model, self._atoms_source)
            if backlog.n_rows:
                return
        # Stand-ins for the rows of `fit` cannot say which values were wild.
        if self._clips and past.real.all():
            typical = np.append(past.typical, np.ones(len(chunk[0]), bool))
            X, y = np.concatenate([past.X, chunk[0]]), np.concatenate([past.y, chunk[1]])
            self.clip_limits_ = _clip_limits(X, y, typical)
        past, chunk = replace(past, X=self._clipped(past.X)), (self._clipped(chunk[0]), *chunk[1:])
        X, y, weights = past.rows_with(chunk, model, self._atoms_source)
        job = partial(
            _stream.update,
            size=self._size,
            tol=self.tol or 0.0,
            n_rows=self._past_.n_rows,
            n_real=int(past.real.sum()) + len(chunk[0]),
            n_new=len(chunk[0]),
        )
        self._learn(job, partial(self._pursuit, int(rng.integers(2**31))), X, y, weights)


def _same_dictionary(one: str | Dictionary, other: str | Dictionary) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    return type(one) is type(other) and getattr(one, "power", 1) == getattr(other, "power", 1)
