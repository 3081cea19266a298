"""A Pipeline that learns from a stream."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skgreedy._core.base import Estimator
from skgreedy._core.batches import Batch, join, stack_rows, take_rows
from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.parameters import Constraint, integer, snapshot
from skgreedy._core.rollback import all_or_nothing, restored_on_failure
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


def _describe(step: Any) -> str:
    """Return text that changes when a step is reset, or given settings that alter its output."""
    if not isinstance(step, BaseEstimator):
        return type(step).__name__
    parameters = step.get_params(deep=False)
    names = tuple(name for name in parameters if name not in ("n_jobs", "verbose"))
    # As text, a NaN equals itself.
    return repr((type(step).__name__, _is_fitted(step), snapshot(parameters, names)))


def _partial_fit_chain(steps: Steps, batch: Batch, trainable: list[Any]) -> Data:
    """Fit the trainable ones among a chain of transformers, and return the chain's output."""
    for name, step in steps:
        if isinstance(step, Pipeline):
            batch = batch._replace(X=_partial_fit_chain(step.steps, batch, trainable))
            continue
        if isinstance(step, FeatureUnion):
            for branch in step.transformer_list:
                _partial_fit_chain([branch], batch, trainable)
        elif any(step is other for other in trainable):
            learn = getattr(step, "partial_fit", step.fit)
            weighs = batch.weights is not None and "sample_weight" in signature(learn).parameters
            learn(batch.X, batch.y, **({"sample_weight": batch.weights} if weighs else {}))
        batch = batch._replace(X=_transform([(name, step)], batch.X))
    return batch.X


def _weight_keywords(step: Any) -> frozenset[str]:
    """Return the keywords by which a step's `fit` takes weights, without metadata routing."""
    if _is_placeholder(step) or isinstance(step, FrozenEstimator):
        return frozenset()
    if isinstance(step, Pipeline):
        return frozenset(
            f"{name}__{keyword}"
            for name, inner in step.steps
            for keyword in _weight_keywords(inner)
        )
    if isinstance(step, FeatureUnion):
        # A union hands the same keywords to every branch.
        branches = [branch for _, branch in step.transformer_list if branch != "drop"]
        choices = {_weight_keywords(b) for b in branches if not isinstance(b, FrozenEstimator)}
        if len(choices) > 1:
            warnings.warn(
                "Only some branches of a FeatureUnion take weights, so all are fitted without "
                "them. To weight those branches, enable metadata routing.",
                stacklevel=2,
            )
        return choices.pop() if len(choices) == 1 else frozenset()
    # A predictor that cannot take weights should refuse them.
    takes_weights = has_fit_parameter(step, "sample_weight") or not hasattr(step, "transform")
    return frozenset(["sample_weight"] if takes_weights else [])


def _checkpoint(n_rows: int) -> int:
    """Round down to three binary digits, so that refitting at each costs a few passes in all."""
    step = 1 << max(n_rows.bit_length() - 3, 0)
    return n_rows // step * step


def _inherited(method: str) -> Callable[[Any], bool]:
    """Return a test of whether Pipeline offers a method with a given pipeline's steps."""
    return lambda pipeline: hasattr(super(StreamingPipeline, pipeline), method)


@record
@dataclass
class WarmUpState:
    length: int  # The row count at which the transformers freeze.
    trainable: list[str]  # The names of the transformers that learn.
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
    Once it has begun, `partial_fit` refuses a change to `warmup` or to a transformer's parameters.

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
    _fixed_parameters = ("warmup",)

    def __init__(
        self, steps: Steps, *, warmup: int = 1024, memory: Any = None, verbose: bool = False
    ) -> None:
        super().__init__(steps, memory=memory, verbose=verbose)
        self.warmup = warmup

    def __getitem__(self, index: int | str | slice) -> Any:
        item = super().__getitem__(index)
        return item.set_params(warmup=self.warmup) if isinstance(index, slice) else item

    def _split_steps(self) -> tuple[Steps, Any]:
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

    def _describe_transformers(self) -> dict[str, str]:
        return {name: _describe(step) for name, step in _leaves(self._split_steps()[0])}

    def _changed_transformers(self) -> list[str]:
        """Return the names of those that are not as the last call left them."""
        now, before = self._describe_transformers(), getattr(self, "_descriptions_", {})
        return [name for name in now | before if now.get(name) != before.get(name)]

    def _new_warm_up(self, batch: Batch, changed: list[str]) -> WarmUpState | None:
        """Refuse steps that cannot stream, and return a new warm-up if any step is unfitted."""
        transformers, final = self._split_steps()
        leaves = dict(_leaves(transformers))
        stateless = [name for name, step in leaves.items() if not get_tags(step).requires_fit]
        last = {} if final is None else {self.steps[-1][0]: final}
        for name, step in (leaves | last).items():
            if not hasattr(step, "partial_fit") and name not in stateless:
                raise TypeError(
                    f"Step {name!r} ({type(step).__name__}) has no partial_fit, so it cannot learn "
                    "from a stream. Replace it, or fit it first and wrap it in FrozenEstimator."
                )
        # Some stateless steps never look fitted, so trust those that this pipeline has fitted.
        unfitted = [name for name in changed if name in leaves and not _is_fitted(leaves[name])]
        if final is None or not get_tags(final).requires_fit:
            learned = False
        elif (learned := _is_fitted(final)) and unfitted:
            raise ValueError(
                f"The last step is fitted and step {unfitted[0]!r} is not, so the features would "
                "shift under a learned model. Call fit, or start again from a clone."
            )
        if unfitted:
            return WarmUpState(int(self.warmup), unfitted + stateless)
        return None if learned or final is None else WarmUpState(batch.n_rows, stateless)

    def _train(self, features: Data, batch: Batch, classes: Data) -> None:
        if (final := self._split_steps()[1]) is not None:
            extras = {"classes": classes, "sample_weight": batch.weights}
            given = {name: value for name, value in extras.items() if value is not None}
            final.partial_fit(features, batch.y, **given)

    def _transform_and_train(self, batch: Batch, classes: Data) -> None:
        self._train(_transform(self._split_steps()[0], batch.X), batch, classes)

    def _refit_on_kept_rows(self, state: WarmUpState, rows: Batch, n_fitted: int) -> None:
        """Fit the transformers afresh on the first rows, and the last step afresh on all."""
        transformers, final = self._split_steps()
        trainable = [step for name, step in _leaves(transformers) if name in state.trainable]
        head = rows.take(np.arange(n_fitted))
        steps = trainable if final is None else [*trainable, final]
        with restored_on_failure(*steps):
            for step in steps:
                step.__dict__ = clone(step).__dict__
            self._train(_partial_fit_chain(transformers, head, trainable), head, state.classes)
            if n_fitted < rows.n_rows:
                tail = rows.take(np.arange(n_fitted, rows.n_rows))
                self._transform_and_train(tail, state.classes)

    def _warm_up(self, old: WarmUpState, batch: Batch, classes: Data) -> WarmUpState | None:
        """Learn from a batch, and return the warm-up's next state, or None once it is over."""
        n_rows = old.n_rows + batch.n_rows
        over = n_rows >= old.length
        # The caller may reuse its arrays.
        kept = tuple(batch if over else batch.take(np.arange(batch.n_rows)))
        classes = old.classes if classes is None else np.array(classes)
        if old.classes is not None:
            classes = np.union1d(old.classes, classes)
        state = WarmUpState(old.length, old.trainable, n_rows, [*old.batches, kept], classes)
        n_fitted = old.length if over else _checkpoint(n_rows)
        if n_fitted <= old.n_rows:
            self._transform_and_train(batch, classes)
            return state
        if old.n_rows:
            # Joining would hide columns that are renamed or out of order.
            _transform(self._split_steps()[0], batch.take(np.arange(1)).X)
        rows = join([Batch(*parts) for parts in state.batches])
        try:
            self._refit_on_kept_rows(state, rows, n_fitted)
        except ValueError:
            if over or n_fitted == n_rows:
                raise
            # A step such as IncrementalPCA may need the rows that the rounding left out.
            self._refit_on_kept_rows(state, rows, n_rows)
        return None if over else state

    @all_or_nothing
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
        batch, changed = Batch.checked(X, y, sample_weight), self._changed_transformers()
        ongoing, new = getattr(self, "_warm_up_", None), self._new_warm_up(batch, changed)
        restarted = new.trainable if new and not ongoing else []
        stale = [name for name in changed if name not in restarted]
        if stale and hasattr(self, "_descriptions_"):
            raise ValueError(
                f"Step {stale[0]!r} has changed since the pipeline began to learn, and its output "
                "must not shift. Set it back, call fit, or start again from a clone."
            )
        if batch.n_rows == 0:
            return self
        self._start_or_resume(hasattr(self, "_fixed_") and not restarted)
        if state := ongoing or new:
            self._warm_up_ = self._warm_up(state, batch, classes)
        else:
            self._transform_and_train(batch, classes)
        if state or changed:
            self._descriptions_ = self._describe_transformers()
        return self

    def _fit_as_pipeline(self, method: str, X: Data, y: Data, params: dict[str, Any]) -> Any:
        """End any stream, and call one of Pipeline's own ways to fit."""
        weights = params.pop("sample_weight", None)
        if weights is not None and get_config()["enable_metadata_routing"]:
            params["sample_weight"] = weights
        elif weights is not None:
            if params:
                raise ValueError(
                    f"To combine weights with {sorted(params)}, name the steps that take them, as "
                    "in stepname__sample_weight."
                )
            # Rows of weight 0 are dropped, since some steps take no weights.
            X, y, weights = batch = Batch.checked(X, y, weights)
            if batch.n_rows == 0:
                raise ValueError("Every sample weight is zero; give some row a positive weight.")
            params = dict.fromkeys(_weight_keywords(self), weights)
        # A failure must not leave new transformers in front of an old model.
        with restored_on_failure(self, *(step for _, step in _leaves(self.steps))):
            self._start_or_resume(resume=False)
            result = getattr(super(), method)(X, y, **params)
            self._descriptions_ = self._describe_transformers()
        return result

    def _fit_and_apply(self, method: str, X: Data, y: Data, params: dict[str, Any]) -> Data:
        """Call `fit_transform` or `fit_predict`, and answer for the rows of weight 0 too."""
        weights = params.get("sample_weight")
        result = self._fit_as_pipeline(f"fit_{method}", X, y, params)
        if weights is None or np.all(weights) or get_config()["enable_metadata_routing"]:
            return result
        kept, dropped = np.flatnonzero(weights), np.flatnonzero(np.equal(weights, 0))
        others = getattr(self, method)(take_rows(indexable(X)[0], dropped))
        return take_rows(stack_rows([result, others]), np.argsort(np.r_[kept, dropped]))

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any) -> Self:
        """Fit every step on all the rows, as ``Pipeline`` does. `partial_fit` can then go on.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
        y : array-like of shape (n_samples, ...), default=None
        sample_weight : array-like of shape (n_samples,), default=None
            For the last step, and for each transformer that takes weights; a ``FeatureUnion``
            does if all its branches do. With metadata routing, for the steps that request it.
        **params : dict
            As in ``Pipeline``.

        Returns
        -------
        self : StreamingPipeline
        """
        return self._fit_as_pipeline("fit", X, y, params | {"sample_weight": sample_weight})

    @available_if(_inherited("fit_transform"))
    def fit_transform(self, X: Data, y: Data = None, **params: Any) -> Data:
        """Fit every step on all the rows, and return the last one's output."""
        return self._fit_and_apply("transform", X, y, params)

    @available_if(_inherited("fit_predict"))
    def fit_predict(self, X: Data, y: Data = None, **params: Any) -> Array:
        """Fit every step on all the rows, and return the last one's labels."""
        return self._fit_and_apply("predict", X, y, params)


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
