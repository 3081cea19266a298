"""A Pipeline that learns from a stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skgreedy._core.base import Estimator
from skgreedy._core.batches import Batch, join
from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.parameters import Constraint, integer
from skgreedy._core.rollback import restored_on_failure
from skgreedy._core.saving import record
from skgreedy._core.typing import Array, Data

Steps = list[tuple[str, Any]]


def _is_placeholder(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _leaves(steps: Steps, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each estimator that is not frozen, with its name, looking inside containers."""
    for name, step in steps:
        if isinstance(step, Pipeline | FeatureUnion):
            inner = step.steps if isinstance(step, Pipeline) else step.transformer_list
            yield from _leaves(inner, f"{prefix}{name}__")
        elif not (_is_placeholder(step) or isinstance(step, FrozenEstimator)):
            yield prefix + name, step


def _is_fitted(step: Any) -> bool:
    try:
        check_is_fitted(step)
    except NotFittedError:
        return False
    return True


def _transform(steps: Steps, X: Data) -> Data:
    for _, step in steps:
        X = X if _is_placeholder(step) else step.transform(X)
    return X


def _teach(steps: Steps, batch: Batch, method: str, pupils: list[Any]) -> Data:
    """Fit the pupils among a chain of transformers, and return the chain's output."""
    for name, step in steps:
        if isinstance(step, Pipeline):
            batch = batch._replace(X=_teach(step.steps, batch, method, pupils))
            continue
        if isinstance(step, FeatureUnion):
            for branch in step.transformer_list:
                _teach([branch], batch, method, pupils)
        elif any(step is pupil for pupil in pupils):
            learn = getattr(step, method, step.fit)
            weighs = batch.weights is not None and "sample_weight" in signature(learn).parameters
            learn(batch.X, batch.y, **({"sample_weight": batch.weights} if weighs else {}))
        batch = batch._replace(X=_transform([(name, step)], batch.X))
    return batch.X


def _checkpoint(n_rows: int) -> int:
    """Round down to three binary digits, so that refitting at each costs a few passes in all."""
    step = 1 << max(n_rows.bit_length() - 3, 0)
    return n_rows // step * step


def _inherited(method: str) -> Callable[[Any], bool]:
    """Return a test of whether Pipeline offers a method with a given pipeline's steps."""
    return lambda pipeline: hasattr(super(StreamingPipeline, pipeline), method)


@record
@dataclass
class _WarmUp:
    target: int  # The row count at which the transformers freeze.
    pupils: list[str]  # The transformers that learn.
    n_rows: int = 0
    batches: list[tuple[Any, ...]] = field(default_factory=list)
    classes: Array | None = None


class StreamingPipeline(Estimator, Pipeline):
    """A Pipeline with `partial_fit`, whose features never shift under the model that uses them.

    Transformers learn from the first `warmup` rows and then freeze. The last step learns from
    their frozen output for the whole stream, those rows included.

    Until then the pipeline keeps the rows, and predicts with a provisional model: all steps start
    again from the kept rows each time that their count has grown by about a fifth, and in between
    the last step learns on. These counts are fixed, so it does not matter how the stream is cut.

    Parameters
    ----------
    steps : list of (str, estimator)
        For `partial_fit`, each must have that method, be stateless, be a ``FrozenEstimator``, or
        be a ``FeatureUnion`` or ``Pipeline`` of such steps. Transformers that are already fitted,
        as they are after `fit`, stay as they are.
    warmup : int, default=1024
        How many rows the transformers learn from, at most 4,096. Rows of weight 0 do not count.
    memory : str or joblib.Memory, default=None
        As in ``Pipeline``, for `fit`.
    verbose : bool, default=False
        As in ``Pipeline``, for `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgreedy import ODAClassifier, ScatteringFeatures, make_streaming_pipeline
    >>> X, y = load_digits(return_X_y=True)
    >>> model = make_streaming_pipeline(ScatteringFeatures(shape=(8, 8)), ODAClassifier())
    >>> for start in range(0, 1500, 250):
    ...     model = model.partial_fit(X[start : start + 250], y[start : start + 250])
    >>> model.score(X[1500:], y[1500:]) > 0.8
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"warmup": integer(1, MAX_BUFFERED_ROWS)}

    def __init__(
        self, steps: Steps, *, warmup: int = 1024, memory: Any = None, verbose: bool = False
    ) -> None:
        super().__init__(steps, memory=memory, verbose=verbose)
        self.warmup = warmup

    def __getitem__(self, index: int | str | slice) -> Any:
        item = super().__getitem__(index)
        return item.set_params(warmup=self.warmup) if isinstance(index, slice) else item

    def _roles(self) -> tuple[Steps, Any]:
        """Return the steps that only transform, and the one that learns throughout, if any."""
        if not self.steps:
            raise ValueError("The pipeline is empty; give it at least one step.")
        last = self.steps[-1][1]
        if isinstance(last, FrozenEstimator):
            return self.steps[:-1], None
        if hasattr(last, "partial_fit") or not (
            _is_placeholder(last) or hasattr(last, "transform")
        ):
            return self.steps[:-1], last
        return self.steps, None

    def _begin(self, batch: Batch) -> _WarmUp | None:
        """Refuse steps that cannot stream, and return a new warm-up if any step is unfitted."""
        transformers, learner = self._roles()
        leaves = dict(_leaves(transformers))
        stateless = [name for name, step in leaves.items() if not get_tags(step).requires_fit]
        last = {} if learner is None else {self.steps[-1][0]: learner}
        for name, step in (leaves | last).items():
            if not hasattr(step, "partial_fit") and name not in stateless:
                raise TypeError(
                    f"Step {name!r} ({type(step).__name__}) has no partial_fit, so it cannot learn "
                    "from a stream. Replace it, or fit it first and wrap it in FrozenEstimator."
                )
        unfitted = [name for name, step in leaves.items() if not _is_fitted(step)]
        if learner is None or not get_tags(learner).requires_fit:
            learned = False
        elif (learned := _is_fitted(learner)) and unfitted:
            raise ValueError(
                f"The last step is fitted and step {unfitted[0]!r} is not, so the features would "
                "shift under a learned model. Call fit, or start again from a clone."
            )
        if unfitted:
            return _WarmUp(int(self.warmup), unfitted + stateless)
        return None if learned or learner is None else _WarmUp(batch.n_rows, stateless)

    def _train(self, features: Data, batch: Batch, classes: Data) -> None:
        if (learner := self._roles()[1]) is not None:
            extras = {"classes": classes, "sample_weight": batch.weights}
            given = {name: value for name, value in extras.items() if value is not None}
            learner.partial_fit(features, batch.y, **given)

    def _learn_on(self, batch: Batch, classes: Data) -> None:
        self._train(_transform(self._roles()[0], batch.X), batch, classes)

    def _restart(self, state: _WarmUp, rows: Batch, n_taught: int) -> None:
        """Fit the transformers afresh on the first rows, and the last step afresh on all."""
        transformers, learner = self._roles()
        pupils = [step for name, step in _leaves(transformers) if name in state.pupils]
        head = rows.take(np.arange(n_taught))
        steps = pupils if learner is None else [*pupils, learner]
        with restored_on_failure(*steps):
            for step in steps:
                step.__dict__ = clone(step).__dict__
            self._train(_teach(transformers, head, "partial_fit", pupils), head, state.classes)
            if n_taught < rows.n_rows:
                self._learn_on(rows.take(np.arange(n_taught, rows.n_rows)), state.classes)

    def _warm_up(self, old: _WarmUp, batch: Batch, classes: Data) -> _WarmUp | None:
        """Learn from a batch, and return the warm-up's next state, or None once it is over."""
        n_rows = old.n_rows + batch.n_rows
        over = n_rows >= old.target
        # The caller may reuse its arrays.
        kept = tuple(batch if over else batch.take(np.arange(batch.n_rows)))
        classes = old.classes if classes is None else np.array(classes)
        if old.classes is not None:
            classes = np.union1d(old.classes, classes)
        state = _WarmUp(old.target, old.pupils, n_rows, [*old.batches, kept], classes)
        n_taught = old.target if over else _checkpoint(n_rows)
        if old.n_rows:
            self._begin(batch)  # Refuses a step that was replaced since the last batch.
        if n_taught <= old.n_rows:
            self._learn_on(batch, classes)
            return state
        if old.n_rows:
            # Joining would hide columns that are renamed or out of order.
            _transform(self._roles()[0], batch.take(np.arange(1)).X)
        rows = join([Batch(*parts) for parts in state.batches])
        try:
            self._restart(state, rows, n_taught)
        except ValueError:
            if over or n_taught == n_rows:
                raise
            # A step such as IncrementalPCA may need the rows that the rounding left out.
            self._restart(state, rows, n_rows)
        return None if over else state

    def partial_fit(
        self, X: Data, y: Data = None, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Learn from one more batch.

        If any step rejects it, the pipeline stays as it was, provided that the last step checks a
        batch before it learns from it.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
        y : array-like of shape (n_samples, ...), default=None
        classes : array-like, default=None
            For the last step, if it needs to know all the classes in advance.
        sample_weight : array-like of shape (n_samples,), default=None
            For the last step, and for each transformer that takes weights.

        Returns
        -------
        self : StreamingPipeline
        """
        self._check_parameters()
        batch = Batch.checked(X, y, sample_weight)
        state = self.__dict__.get("_warm_up_") or self._begin(batch)
        if batch.n_rows == 0:
            return self
        if state is None:
            self._learn_on(batch, classes)
        else:
            self._warm_up_ = self._warm_up(state, batch, classes)
        return self

    @contextmanager
    def _refitting(self) -> Iterator[None]:
        """End the stream. New transformers must not be left in front of an old model."""
        self._check_parameters()
        with restored_on_failure(self, *(step for _, step in _leaves(self.steps))):
            self._forget()
            yield

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any) -> Self:
        """Fit every step on all the rows, as ``Pipeline`` does. `partial_fit` can then go on.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
        y : array-like of shape (n_samples, ...), default=None
        sample_weight : array-like of shape (n_samples,), default=None
            For the last step, and for each transformer that takes weights. With metadata routing
            enabled, for the steps that request it.
        **params : dict
            As in ``Pipeline``.

        Returns
        -------
        self : StreamingPipeline
        """
        with self._refitting():
            if sample_weight is None:
                return super().fit(X, y, **params)
            if get_config()["enable_metadata_routing"]:
                return super().fit(X, y, sample_weight=sample_weight, **params)
            return self._fit_weighted(Batch.checked(X, y, sample_weight), params)

    def _fit_weighted(self, batch: Batch, params: dict[str, Any]) -> Self:
        if params:
            raise ValueError(
                f"To combine weights with {sorted(params)}, name the steps that take them, as in "
                "stepname__sample_weight."
            )
        if batch.n_rows == 0:
            raise ValueError("Every sample weight is zero; give some row a positive weight.")
        transformers, learner = self._roles()
        features = _teach(transformers, batch, "fit", [step for _, step in _leaves(transformers)])
        if learner is not None:
            learner.fit(features, batch.y, sample_weight=batch.weights)
        return self

    @available_if(_inherited("fit_transform"))
    def fit_transform(self, X: Data, y: Data = None, **params: Any) -> Data:
        """Fit every step on all the rows, and return the last one's output."""
        if params.get("sample_weight") is not None:
            return self.fit(X, y, **params).transform(X)
        with self._refitting():
            return super().fit_transform(X, y, **params)

    @available_if(_inherited("fit_predict"))
    def fit_predict(self, X: Data, y: Data = None, **params: Any) -> Array:
        """Fit every step on all the rows, and return the last one's labels."""
        if params.get("sample_weight") is not None:
            return self.fit(X, y, **params).predict(X)
        with self._refitting():
            return super().fit_predict(X, y, **params)


def make_streaming_pipeline(*steps: Any, warmup: int = 1024) -> StreamingPipeline:
    """Return a :class:`StreamingPipeline` whose steps are named after their classes.

    Parameters
    ----------
    *steps : estimators
    warmup : int, default=1024
        How many rows the transformers learn from.

    Returns
    -------
    pipeline : StreamingPipeline
    """
    return StreamingPipeline(make_pipeline(*steps).steps, warmup=warmup)
