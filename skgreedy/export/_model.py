"""Convert a whole model, and give its inputs and outputs their final names and shapes."""

from copy import copy
from typing import Any
from urllib.parse import quote

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper
from skl2onnx import convert_sklearn
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline

from skgreedy._core.distributed.blocks import is_dask
from skgreedy._core.steps import is_placeholder
from skgreedy._core.targets import Clusterer
from skgreedy._core.typing import Data
from skgreedy.export._converters import TENSOR_TYPES, register
from skgreedy.export._graph import OPSETS
from skgreedy.export._inputs import DESCRIPTIONS, inputs_for
from skgreedy.export._preprocessing import CONVERTERS, SHAPES

register()
_BRANCHES = {
    Pipeline: "steps",
    FeatureUnion: "transformer_list",
    ColumnTransformer: "transformers_",
}


def _steps_of(model: Any) -> list[Any]:
    """Return the estimators that rows pass through, out of any pipelines and searches."""
    if isinstance(model, Pipeline):
        steps = (step for _, step in model.steps if not is_placeholder(step))
        return [own for step in steps for own in _steps_of(step)]
    if isinstance(model, FrozenEstimator):
        return _steps_of(model.estimator)
    return _steps_of(model.best_estimator_) if "best_estimator_" in vars(model) else [model]


def _with_quoted_columns(step: Any) -> Any:
    """Return a step that selects columns by quoted names, since skl2onnx refuses brackets."""
    attribute = next((name for kind, name in _BRANCHES.items() if isinstance(step, kind)), None)
    if attribute is None:
        return step
    step, branches = copy(step), getattr(step, attribute)
    quoted = [
        (name, _with_quoted_columns(own), *map(_quoted, rest)) for name, own, *rest in branches
    ]
    setattr(step, attribute, quoted)
    return step


def _quoted(columns: Any) -> Any:
    if isinstance(columns, str):
        return quote(columns)
    return list(map(_quoted, columns)) if np.ndim(columns) else columns


def _flatten_first_output(graph: GraphProto) -> None:
    """skl2onnx gives a regressor one column, where `predict` gives a vector."""
    output = graph.output[0]
    if len(dimensions := output.type.tensor_type.shape.dim) == 2:
        _rename(graph, {output.name: "a column"}, [])
        graph.initializer.append(numpy_helper.from_array(np.array([-1], np.int64), "a vector"))
        graph.node.append(helper.make_node("Reshape", ["a column", "a vector"], [output.name]))
        del dimensions[1]


def _rename(graph: GraphProto, names: dict[str, str], entries: list[Any]) -> None:
    for entry in entries:
        entry.name = names.get(entry.name, entry.name)
    for edges in (edges for node in graph.node for edges in (node.input, node.output)):
        edges[:] = [names.get(name, name) for name in edges]


def _name_inputs(graph: GraphProto, wanted: list[str]) -> None:
    """Undo the quoting of the columns' names, and move other values out of their way."""
    names = {entry.name: name for entry, name in zip(graph.input, wanted, strict=True)}
    others = {name for node in graph.node for name in node.output}
    others |= {entry.name for entry in graph.initializer}
    taken = others.union(wanted)
    for name in sorted(others.intersection(wanted)):
        names[name] = name
        while names[name] in taken:
            names[name] += "_"
        taken.add(names[name])
    _rename(graph, names, [*graph.input, *graph.output, *graph.initializer, *graph.value_info])


def to_onnx(model: Any, X: Data) -> ModelProto:
    """Convert a fitted estimator, or a pipeline, to ONNX. See :doc:`/export`.

    Parameters
    ----------
    model : estimator, Pipeline or search
        Any greedy or prototype estimator, with any steps that skl2onnx can convert.
    X : array-like of shape (n_samples, n_features)
        A few rows that show the columns and their types. They are not stored.

    Returns
    -------
    onnx.ModelProto
        A numeric array makes one input, "X", and a data frame one for each column. The first
        output is that of `predict`. A classifier's second is that of `predict_proba`, and a
        clusterer's that of `transform`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgreedy import ODAClassifier
    >>> from skgreedy.export import to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> [output.name for output in to_onnx(ODAClassifier().fit(X, y), X[:1]).graph.output]
    ['label', 'probabilities']
    """
    if is_dask(X):
        raise TypeError("Give to_onnx a few rows in memory, such as X.head() or X[:5].compute().")
    steps = _steps_of(model)
    # This checks that the model is fitted, and on columns like these.
    answer = model.predict(X) if hasattr(model, "predict") else model.transform(X)
    inputs = inputs_for(steps[0], X)
    types = [(quote(name), TENSOR_TYPES[dtype]([None, width])) for name, _, dtype, width in inputs]
    options = {"zipmap": False} if is_classifier(steps[-1]) else {}
    options |= {"labels": True} if isinstance(steps[-1], Clusterer) else {}
    result = convert_sklearn(
        _with_quoted_columns(make_pipeline(*steps)),
        type(model).__name__,
        types,
        target_opset=OPSETS,
        custom_conversion_functions=CONVERTERS,
        custom_shape_calculators=SHAPES,
        options={id(steps[-1]): options} if options else None,
    )
    if np.ndim(answer) == 1:
        _flatten_first_output(result.graph)
    _name_inputs(result.graph, [entry.name for entry in inputs])
    for entry, own in zip(result.graph.input, inputs, strict=True):
        entry.doc_string = DESCRIPTIONS[own.kind]
    return result
