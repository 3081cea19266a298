"""A Pipeline that learns from a stream."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if

from skgreedy._core.base import Estimator
from skgreedy._core.batches import Batch, check_alike, join, stack_rows, take_rows
from skgreedy._core.chunks import MAX_BUFFERED_ROWS
from skgreedy._core.parameters import Constraint, integer
from skgreedy._core.rollback import all_or_nothing, restored_on_failure
from skgreedy._core.saving import record
from skgreedy._core.steps import (
    Params,
    Steps,
    describe,
    fit_chain,
    has_partial_fit,
    is_fitted,
    is_placeholder,
    leaves_of,
    refuses_weights,
    transform_by,
    units_of,
    weight_keywords,
)
from skgreedy._core.typing import Array, Data

# A router knows each step under its name, and under this prefix for `partial_fit`.
_IN_STREAM = "stream__"
# A step that fails on fewer rows than this may only lack rows, as PCA does for its components.
_AMPLE_ROWS = 256


def _checkpoint(n_rows: int) -> int:
    """Round down to three binary digits, so that refitting at each costs a few passes in all."""
    step = 1 << max(n_rows.bit_length() - 3, 0)
    return n_rows // step * step


def _all_classes(known: Any, offered: Data) -> Any:
    """Return the classes announced so far. Several outputs have a list of them each."""
    if offered is None:
        return known
    if len(offered) and np.ndim(next(iter(offered))):
        return [_all_classes(known and known[k], own) for k, own in enumerate(offered)]
    return np.array(offered) if known is None else np.union1d(known, offered)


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
    classes: Any = None
    # Whether the rows so far have been enough for a provisional model.
    has_model: bool = True


class StreamingPipeline(Estimator, Pipeline):
    """A Pipeline with `partial_fit`, whose features never shift under the model that uses them.

    Transformers learn from the first `warmup` rows and then freeze. The last step learns from
    their frozen output for the whole stream, those rows included.

    Until then the pipeline keeps the rows, and predicts with a provisional model: all steps start
    again from the kept rows each time that their count has grown by about a fifth, and in between
    the last step learns on. These counts are fixed, so the batch sizes do not matter.
    Once it has begun, `partial_fit` refuses a change to `warmup` or to a transformer's parameters.

    Parameters
    ----------
    steps : list of (str, estimator)
        For `partial_fit`, a last step that predicts must have that method. Transformers that are
        already fitted, as they are after `fit`, stay as they are.
    warmup : int, default=1024
        How many rows the transformers learn from, at most 4,096. Without metadata routing, rows of
        weight 0 do not count.
    transform_input : list of str, default=None
        As in ``Pipeline``: the metadata, such as validation rows, to transform for the last step.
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
        self,
        steps: Steps,
        *,
        warmup: int = 1024,
        transform_input: list[str] | None = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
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
        if hasattr(last, "partial_fit") or not (is_placeholder(last) or hasattr(last, "transform")):
            return self.steps[:-1], last
        return self.steps, None

    def _describe_transformers(self) -> dict[str, str]:
        return {name: describe(step) for name, step in leaves_of(self._split_steps()[0])}

    def _changed_transformers(self) -> list[str]:
        """Return the names of those that are not as the last call left them."""
        now, before = self._describe_transformers(), getattr(self, "_descriptions_", {})
        return [name for name in now | before if now.get(name) != before.get(name)]

    def _new_warm_up(self, batch: Batch, changed: list[str]) -> WarmUpState | None:
        """Refuse steps that cannot stream, and return a new warm-up if any step is unfitted."""
        transformers, final = self._split_steps()
        leaves = dict(leaves_of(transformers))
        stateless = [name for name, step in leaves.items() if not get_tags(step).requires_fit]
        if final is not None and not has_partial_fit(final):
            raise TypeError(
                f"Step {self.steps[-1][0]!r} ({type(final).__name__}) has no partial_fit, so it "
                "cannot learn from a stream. Replace it, or call fit."
            )
        # Some stateless steps never look fitted, so trust those that this pipeline has fitted.
        unfitted = [name for name in changed if name in leaves and not is_fitted(leaves[name])]
        if final is None or not get_tags(final).requires_fit:
            learned = False
        elif (learned := is_fitted(final)) and unfitted:
            raise ValueError(
                f"The last step is fitted and step {unfitted[0]!r} is not, so the features would "
                "shift under a learned model. Call fit, or start again from a clone."
            )
        if unfitted:
            return WarmUpState(int(self.warmup), unfitted + stateless)
        return None if learned or final is None else WarmUpState(batch.n_rows, stateless)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return Pipeline's routing, and that of `partial_fit`.

        A step without `partial_fit` gets what it has requested for `fit` and `transform`.

        Returns
        -------
        routing : MetadataRouter
        """
        router = super().get_metadata_routing()
        for name, step in units_of(self.steps):
            callee = "partial_fit" if has_partial_fit(step) else "fit_transform"
            mapping = MethodMapping().add(caller="partial_fit", callee=callee)
            router.add(method_mapping=mapping, **{_IN_STREAM + name: step})
        return router

    def _routed(self, batch: Batch, constants: dict[str, Any]) -> Params:
        """Share out a batch's metadata, by the steps' requests or else by their names."""
        given = (batch.extras or {}) | constants
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "partial_fit", **given)
            return {
                name: routed[_IN_STREAM + name][
                    "partial_fit" if has_partial_fit(step) else "fit_transform"
                ]
                for name, step in units_of(self.steps)
            }
        params: Params = {}
        if not given and batch.weights is None:
            return params
        for name, step in units_of(self.steps):
            keywords = weight_keywords(step) if batch.weights is not None else []
            if has_partial_fit(step) and hasattr(step, "transform"):
                keywords = {"sample_weight"} & set(signature(step.partial_fit).parameters)
            params[name] = (
                dict.fromkeys(keywords, batch.weights) if batch.weights is not None else {}
            )
            for key in [key for key in given if key.startswith(f"{name}__")]:
                params[name][key.removeprefix(f"{name}__")] = given.pop(key)
        if given:
            raise ValueError(
                f"No step takes {sorted(given)}. Name the step, as in stepname__{min(given)}, or "
                "enable metadata routing."
            )
        return params

    def _train(self, features: Data, y: Data, params: Params, classes: Data) -> None:
        transformers, final = self._split_steps()
        if final is not None:
            own = dict(params.get(self.steps[-1][0], {}))
            for name in own.keys() & (self.transform_input or ()):
                own[name] = transform_by(transformers, own[name])
            final.partial_fit(
                features, y, **own, **({} if classes is None else {"classes": classes})
            )

    def _transform_and_train(self, batch: Batch, classes: Data, constants: dict[str, Any]) -> None:
        params = self._routed(batch, constants)
        self._train(transform_by(self._split_steps()[0], batch.X), batch.y, params, classes)

    def _refit_on_kept_rows(
        self, state: WarmUpState, rows: Batch, n_fitted: int, constants: dict[str, Any]
    ) -> None:
        """Fit the transformers afresh on the first rows, and the last step afresh on all."""
        transformers, final = self._split_steps()
        trainable = [step for name, step in leaves_of(transformers) if name in state.trainable]
        head = rows.take(np.arange(n_fitted))
        steps, params = trainable + [final] * (final is not None), self._routed(head, constants)
        with restored_on_failure(*steps):
            for step in steps:
                step.__dict__ = clone(step).__dict__
            features = fit_chain(transformers, head, state.trainable, params)
            self._train(features, head.y, params, state.classes)
            if n_fitted < rows.n_rows:
                tail = rows.take(np.arange(n_fitted, rows.n_rows))
                self._transform_and_train(tail, state.classes, constants)

    def _warm_up(
        self, old: WarmUpState, batch: Batch, classes: Data, constants: dict[str, Any]
    ) -> WarmUpState | None:
        """Learn from a batch, and return the warm-up's next state, or None once it is over."""
        n_rows = old.n_rows + batch.n_rows
        over = n_rows >= old.length
        # The caller may reuse its arrays.
        kept = tuple(batch if over else batch.take(np.arange(batch.n_rows)))
        classes = _all_classes(old.classes, classes)
        state = WarmUpState(old.length, old.trainable, n_rows, [*old.batches, kept], classes)
        n_fitted = old.length if over else _checkpoint(n_rows)
        if n_fitted <= old.n_rows and old.has_model:
            # An encoder may refuse a category that it has not met, until it is fitted again.
            with suppress(ValueError):
                self._transform_and_train(batch, classes, constants)
                return state
        # Joining would hide columns that are renamed or out of order.
        if old.n_rows:
            check_alike(batch.X, old.batches[0][0], self)
        rows = join([Batch(*parts) for parts in state.batches])
        if n_fitted < n_rows and not over:
            # A step such as PCA may need the rows that the rounding left out.
            with suppress(ValueError):
                self._refit_on_kept_rows(state, rows, n_fitted, constants)
                return state
        try:
            self._refit_on_kept_rows(state, rows, min(n_rows, old.length), constants)
        except ValueError as error:
            leaves = leaves_of(self._split_steps()[0])
            in_batch = [s for name, s in leaves if name in old.trainable and not has_partial_fit(s)]
            may_lack_rows = any(get_tags(step).requires_fit for step in in_batch)
            if (
                n_rows >= min(old.length, _AMPLE_ROWS)
                or not may_lack_rows
                or (old.n_rows and old.has_model)
            ):
                raise
            warnings.warn(
                f"The pipeline cannot predict until it has more rows: {error}", stacklevel=4
            )
            state.has_model = False
        return None if over else state

    @all_or_nothing
    def partial_fit(
        self,
        X: Data,
        y: Data = None,
        classes: Data = None,
        sample_weight: Data = None,
        **params: Any,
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
            For the last step, and for each transformer that takes weights. With metadata routing,
            for the steps that request it.
        **params : dict
            For the steps that request them or, without routing, as in ``stepname__parameter``.

        Returns
        -------
        self : StreamingPipeline
        """
        self._check_parameters()
        if sample_weight is not None and get_config()["enable_metadata_routing"]:
            params, sample_weight = params | {"sample_weight": sample_weight}, None
        # Where there is no y, dask-ml passes a key of its graph, ("", block), in its place.
        y = None if type(y) is tuple and len(y) == 2 and y[0] == "" else y
        n_rows, whole = Batch(X, None, None).n_rows if params else 0, self.transform_input or ()
        extras = {
            name: params.pop(name)
            for name in list(params)
            if name.split("__")[-1] not in whole and np.shape(params[name])[:1] == (n_rows,)
        }
        batch, changed = Batch.checked(X, y, sample_weight, extras), self._changed_transformers()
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
            self._warm_up_ = self._warm_up(state, batch, classes, params)
        else:
            self._transform_and_train(batch, classes, params)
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
            X, y, weights, _ = batch = Batch.checked(X, y, weights)
            if batch.n_rows == 0:
                raise ValueError("Every sample weight is zero; give some row a positive weight.")
            params = dict.fromkeys(weight_keywords(self), weights)
            last = self.steps[-1][1]
            if (
                method == "fit"
                and refuses_weights(last)
                and not np.mod(np.asarray(weights), 1).any()
            ):
                # Bagging gives counts to whatever seems to take weights.
                rows = np.arange(batch.n_rows).repeat(np.asarray(weights, int))
                (X, y, _, _), params = batch.take(rows), {}
        # A failure must not leave new transformers in front of an old model.
        with restored_on_failure(self, *(step for _, step in leaves_of(self.steps))):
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


def make_streaming_pipeline(*steps: Any, warmup: int = 1024, **options: Any) -> StreamingPipeline:
    """Return a :class:`StreamingPipeline` whose steps are named after their classes.

    Parameters
    ----------
    *steps : estimators
    warmup : int, default=1024
        How many rows the transformers learn from.
    **options : dict
        `memory`, `transform_input` and `verbose`, as in ``make_pipeline``.

    Returns
    -------
    pipeline : StreamingPipeline
    """
    return StreamingPipeline(make_pipeline(*steps).steps, warmup=warmup, **options)
