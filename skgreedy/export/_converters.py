"""What skl2onnx asks of each class: a parser that names its outputs, and a converter."""

from typing import Any

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter, update_registered_parser
from skl2onnx.common import data_types
from sklearn.base import is_classifier, is_regressor

import skgreedy
from skgreedy._core.learner import Learner
from skgreedy._core.typing import Array
from skgreedy.export import _greedy, _prototypes
from skgreedy.export._columns import Columns
from skgreedy.export._graph import OPSETS, Graph, Tensor
from skgreedy.greedy._base import GreedyEstimator

TENSOR_TYPES = {
    np.dtype(bool): data_types.BooleanTensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(object): data_types.StringTensorType,
}
_DTYPES = {tensor_type: dtype for dtype, tensor_type in TENSOR_TYPES.items()}


def _classes(estimator: Any) -> Array:
    classes = estimator.classes_
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": float}.get(classes.dtype.kind)
    return classes.astype(dtype) if dtype else np.array(list(map(str, classes)), object)


def _declare_outputs(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    model._require_fitted()
    single = all(isinstance(variable.type, data_types.FloatTensorType) for variable in inputs)
    number: Any = np.float32 if single else np.float64
    if is_classifier(model):
        outputs = {"label": _classes(model).dtype, "probabilities": number}
    elif is_regressor(model):
        outputs = {"prediction": number}
    else:
        # A later step must not take a clusterer's labels for its transform.
        is_last = scope.get_options(model, {"labels": False})["labels"]
        outputs = {"label": np.int64} if is_last else {}
        if _prototypes.has_distances(model):
            outputs["distances"] = number
        elif not is_last:
            raise TypeError(
                f"The transform of {type(model).__name__} needs {type(model.divergence).__name__}, "
                "which is Python code that ONNX cannot hold. Use a divergence that has a name."
            )
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    for name, dtype in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, TENSOR_TYPES[np.dtype(dtype)]()))
    return operator.outputs


def _is_label(variable: Any, operator: Any) -> bool:
    if is_classifier(operator.raw_operator):
        return variable is operator.outputs[0]
    return isinstance(variable.type, data_types.Int64TensorType)


def _set_shapes(operator: Any) -> None:
    model = operator.raw_operator
    if is_regressor(model):
        width = (*model._output_shape_, 1)[0]
    else:
        width = len(model.classes_) if is_classifier(model) else model.n_clusters_
    for variable in operator.outputs:
        variable.type.shape = [None] if _is_label(variable, operator) else [None, width]


def input_tensors(graph: Graph, operator: Any) -> list[tuple[Tensor, int]]:
    """Return each input with its number of columns, which an earlier step may leave unsaid."""
    widths = [(v.type.shape or [None])[-1] for v in operator.inputs]
    rest = operator.raw_operator.n_features_in_ - sum(filter(None, widths))
    return [
        (Tensor(graph, variable.full_name, _DTYPES[type(variable.type)]), width or rest)
        for variable, width in zip(operator.inputs, widths, strict=True)
    ]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < OPSETS[""]:
        raise ValueError(f"skgreedy's models need target_opset={OPSETS['']} or more.")
    model, graph = operator.raw_operator, Graph(scope, container)
    columns = Columns(model, input_tensors(graph, operator))
    family: Any = _greedy if isinstance(model, GreedyEstimator) else _prototypes
    arguments = model, columns.features(), columns.dtype
    if is_classifier(model):
        shares = family.probabilities(*arguments)
        results = [graph.constant(_classes(model)).take(shares.argmax(), 0), shares]
    elif is_regressor(model):
        results = [family.predictions(*arguments)]
    else:
        results = [
            family.clusters(*arguments)
            if _is_label(variable, operator)
            else family.distances(*arguments[:2], columns.lost())
            for variable in operator.outputs
        ]
    for variable, result in zip(operator.outputs, results, strict=True):
        result = result if result.dtype == object else result.astype(_DTYPES[type(variable.type)])
        container.add_node("Identity", result.name, variable.full_name)


def _refuse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    raise TypeError(
        f"{type(model).__name__} cannot be converted to ONNX. Compute its features in Python, and "
        "convert only the steps after it."
    )


def register() -> None:
    # Probabilities are always a tensor, but a pipeline may pass its "zipmap" on.
    options = {"zipmap": [True, False, "columns"], "labels": [True, False]}
    for cls in (getattr(skgreedy, name) for name in skgreedy.__all__ if name[0].isupper()):
        if issubclass(cls, Learner):
            alias = f"Skgreedy{cls.__name__}"
            update_registered_converter(
                cls, alias, _set_shapes, _convert, parser=_declare_outputs, options=options
            )
        elif cls.__module__.startswith("skgreedy.wavelets"):
            update_registered_parser(cls, _refuse)
