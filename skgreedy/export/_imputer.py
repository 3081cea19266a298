"""`SimpleImputer` on numbers. skl2onnx's own has no indicators, and runs only on float32."""

from typing import Any

import numpy as np
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer

from skgreedy.export._converters import input_tensors
from skgreedy.export._graph import Graph, concatenate


def set_imputer_shape(operator: Any) -> None:
    operator.outputs[0].type.shape = [None, len(operator.raw_operator.get_feature_names_out())]


def convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    imputer, inputs = operator.raw_operator, input_tensors(Graph(scope, container), operator)
    if inputs[0][0].dtype == object:
        return convert_sklearn_imputer(scope, operator, container)
    X, fills = concatenate([tensor for tensor, _ in inputs]), imputer.statistics_.astype(float)
    present = X.equals(X)
    if not np.isnan(imputer.missing_values):
        present = X.equals(imputer.missing_values).apply("Not")
    parts = [X.where(present, fills).take(np.flatnonzero(~np.isnan(fills)))]
    if imputer.add_indicator:
        parts.append(present.apply("Not").astype(X.dtype).take(imputer.indicator_.features_))
    container.add_node("Identity", concatenate(parts).name, operator.outputs[0].full_name)
