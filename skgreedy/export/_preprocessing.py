"""Steps of scikit-learn's whose converters in skl2onnx mishandle missing values."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder

from skgreedy._core.typing import Array
from skgreedy.export._converters import input_tensors
from skgreedy.export._graph import Graph, Tensor, concatenate


def _is_among(X: Tensor, values: Array) -> Tensor:
    """Compare numbers with each value, of which one may be NaN."""
    is_nan = X.equals(X).apply("Not") & np.isnan(values.astype(float))
    return X.equals(values).apply("Or", is_nan)


def _places(column: Tensor, values: Array) -> Tensor:
    """Return where each row's value is among these, or their number if it is not."""
    if column.dtype == object:
        return column.look_up({str(value): k for k, value in enumerate(values)}, len(values))
    hits = _is_among(column, values).astype(np.float32)
    return concatenate([hits, hits.filled(0.5, 1)]).argmax().reshape(1)


def _set_imputer_shape(operator: Any) -> None:
    operator.outputs[0].type.shape = [None, len(operator.raw_operator.get_feature_names_out())]


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    imputer, graph = operator.raw_operator, Graph(scope, container)
    X = concatenate([tensor for tensor, _ in input_tensors(graph, operator)])
    fills, missing = imputer.statistics_, np.array([imputer.missing_values])
    kept = np.flatnonzero(fills == fills)  # A column without values has NaN, and is dropped.
    if X.dtype == object:
        gaps, fills = _places(X, missing).equals(0), np.array(list(map(str, fills)), object)
    else:
        gaps = _is_among(X, missing)
    parts = [X.where(gaps.apply("Not"), fills).take(kept)]
    if imputer.add_indicator:
        flags = gaps.take(imputer.indicator_.features_).astype(np.int64)
        names = ["False", "True"] if X.dtype == object else [0, 1]
        parts.append(graph.constant(names, X.dtype).take(flags, 0))
    container.add_node("Identity", concatenate(parts).name, operator.outputs[0].full_name)


def _convert_ordinal(scope: Any, operator: Any, container: Any) -> None:
    encoder, graph, parts = operator.raw_operator, Graph(scope, container), []
    columns = [X.take([j]) for X, width in input_tensors(graph, operator) for j in range(width)]
    # The encoder itself says what each category's code is.
    longest = max(map(len, encoder.categories_))
    table = np.column_stack([np.resize(own, longest).astype(object) for own in encoder.categories_])
    nameless = deepcopy(encoder).set_output(transform="default")
    vars(nameless).pop("feature_names_in_", None)
    unknown = np.nan if encoder.unknown_value is None else encoder.unknown_value
    for column, own, codes in zip(
        columns, encoder.categories_, nameless.transform(table).T, strict=True
    ):
        codes = graph.constant(np.append(codes[: len(own)], unknown), np.float32)
        parts.append(codes.take(_places(column, own), 0))
    dtype = np.float32 if np.issubdtype(encoder.dtype, np.floating) else np.int64
    container.add_node(
        "Identity", concatenate(parts).astype(dtype).name, operator.outputs[0].full_name
    )


CONVERTERS = {SimpleImputer: _convert_imputer, OrdinalEncoder: _convert_ordinal}
SHAPES = {SimpleImputer: _set_imputer_shape}
