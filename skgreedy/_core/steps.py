"""Walk, fit and describe the steps of a pipeline, inside its unions and nested pipelines too."""

import warnings
from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skgreedy._core.batches import Batch
from skgreedy._core.parameters import snapshot
from skgreedy._core.typing import Data

Steps = list[tuple[str, Any]]
# The keywords for each step that learns, by its name.
Params = dict[str, dict[str, Any]]


def is_placeholder(step: Any) -> bool:
    return step is None or isinstance(step, str)


def leaves_of(steps: Steps, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each estimator that is not frozen, with its name, looking inside containers."""
    for name, step in steps:
        if isinstance(step, Pipeline | FeatureUnion):
            inner = step.steps if isinstance(step, Pipeline) else step.transformer_list
            yield from leaves_of(inner, f"{prefix}{name}__")
        elif not (is_placeholder(step) or isinstance(step, FrozenEstimator)):
            yield prefix + name, step


def is_fitted(step: Any) -> bool:
    try:
        check_is_fitted(step)
    except NotFittedError:
        return False
    return True


def transform_by(steps: Steps, X: Data) -> Data:
    for _, step in steps:
        X = X if is_placeholder(step) else step.transform(X)
    return X


def describe(step: Any) -> str:
    """Return text that changes when a step is reset, or given settings that alter its output."""
    if not isinstance(step, BaseEstimator):
        return type(step).__name__
    parameters = step.get_params(deep=False)
    names = tuple(name for name in parameters if name not in ("n_jobs", "verbose"))
    # As text, a NaN equals itself.
    return repr((type(step).__name__, is_fitted(step), snapshot(parameters, names)))


def has_partial_fit(step: Any) -> bool:
    return hasattr(step, "partial_fit")


def fit_chain(
    steps: Steps, batch: Batch, trainable: list[str], params: Params, prefix: str = ""
) -> Data:
    """Fit the trainable ones among a chain of transformers, and return the chain's output."""
    X, y = batch[:2]
    for name, step in steps:
        path, leaves = prefix + name, dict(leaves_of([(name, step)], prefix))
        is_whole = all(leaf in trainable for leaf in leaves)
        own = params.get(path, {})
        if isinstance(step, Pipeline):
            X = fit_chain(step.steps, batch._replace(X=X), trainable, params, f"{path}__")
        elif is_whole and not all(map(has_partial_fit, leaves.values())):
            # This may differ from `transform`, as a target encoder's cross-fitting does.
            fit_transform = getattr(step, "fit_transform", None)
            X = fit_transform(X, y, **own) if fit_transform else step.fit(X, y, **own).transform(X)
        else:
            if isinstance(step, FeatureUnion):
                for branch in step.transformer_list:
                    fit_chain([branch], batch._replace(X=X), trainable, params, f"{path}__")
            elif path in trainable:
                step.partial_fit(X, y, **own)
            X = transform_by([(name, step)], X)
    return X


def units_of(steps: Steps, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield what a stream calls to learn: the leaves, and unions that it fits as a whole."""
    for name, step in steps:
        if isinstance(step, Pipeline):
            yield from units_of(step.steps, f"{prefix}{name}__")
        elif isinstance(step, FeatureUnion) and all(
            has_partial_fit(leaf) for _, leaf in leaves_of(step.transformer_list)
        ):
            yield from units_of(step.transformer_list, f"{prefix}{name}__")
        elif not (is_placeholder(step) or isinstance(step, FrozenEstimator)):
            yield prefix + name, step


def weight_keywords(step: Any) -> frozenset[str]:
    """Return the keywords by which a step's `fit` takes weights, without metadata routing."""
    if is_placeholder(step) or isinstance(step, FrozenEstimator):
        return frozenset()
    if isinstance(step, Pipeline):
        return frozenset(
            f"{name}__{keyword}" for name, inner in step.steps for keyword in weight_keywords(inner)
        )
    if isinstance(step, FeatureUnion):
        # A union hands the same keywords to every branch.
        branches = [branch for _, branch in step.transformer_list if branch != "drop"]
        choices = {weight_keywords(b) for b in branches if not isinstance(b, FrozenEstimator)}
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


def refuses_weights(step: Any) -> bool:
    is_plain = hasattr(step, "predict") and not isinstance(step, Pipeline | FrozenEstimator)
    return is_plain and not has_fit_parameter(step, "sample_weight")
