"""The inputs of an ONNX model: which there are, and their values for some rows."""

from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, helper
from scipy import sparse
from sklearn.base import BaseEstimator

from skgreedy._core.columns.names import column_names
from skgreedy._core.columns.reading import Columns
from skgreedy._core.columns.values import (
    CATEGORY,
    DATE,
    DURATION,
    EMPTY,
    NUMBER,
    canonical_name,
    read_column,
)
from skgreedy._core.learner import Learner
from skgreedy._core.typing import Array, Data

# Beside the kinds of column: all of a numeric array, and text for a step of scikit-learn's.
_MATRIX, _TEXT = -1, -2
# Each input carries one of these, for people and for `onnx_inputs`.
DESCRIPTIONS = {
    _MATRIX: "All columns, as numbers. NaN is missing.",
    _TEXT: "Text, as Python's str() gives it.",
    EMPTY: "Not used.",
    NUMBER: "Numbers. NaN is missing.",
    CATEGORY: "Categories, as text. The empty string is missing.",
    DATE: "Dates, in seconds since 1970 UTC. NaN is missing.",
    DURATION: "Durations, in seconds. NaN is missing.",
}
_KINDS = {description: kind for kind, description in DESCRIPTIONS.items()}


class Input(NamedTuple):
    name: str
    kind: int
    dtype: np.dtype
    width: int = 1


def _view(X: Data) -> tuple[Columns, Any]:
    """Return the columns of X, and an estimator that knows their number and any names."""
    reader = BaseEstimator()
    return Columns(reader, X, reset=True), reader


def inputs_for(first_step: Any, X: Data) -> list[Input]:
    """Return one input for a numeric array, and one a column for any other table."""
    columns, reader = _view(X)
    is_array = columns.whole is not None and not hasattr(reader, "feature_names_in_")
    numeric = (
        [columns.column(j).dtype for j in np.flatnonzero(columns.numeric).tolist()]
        if columns.whole is None
        else [columns.whole.dtype]
    )
    # Our estimators read a table that has text in double precision.
    single = set(numeric) == {np.dtype(np.float32)} and (
        columns.numeric.all() or not isinstance(first_step, Learner)
    )
    number = np.dtype(np.float32 if single else np.float64)
    if is_array and columns.numeric.all():
        return [Input("X", _MATRIX, number, columns.shape[1])]
    kinds = np.where(columns.numeric, NUMBER, _TEXT)
    if isinstance(first_step, Learner):
        kinds = first_step._schema_.kinds
    return [
        Input(name, kind, np.dtype(object) if kind in (CATEGORY, _TEXT) else number)
        for name, kind in zip(column_names(reader), kinds.tolist(), strict=True)
    ]


def _values(column: Array, kind: int, name: str) -> Array:
    if kind == _TEXT:
        return np.array(list(map(str, column)), object)
    if kind == EMPTY:
        return np.full(len(column), np.nan)
    names: dict[float, str] = {}
    values = read_column(column, kind, repr(name), names)[0]
    if kind != CATEGORY:
        return values
    names = {code: canonical_name(text) for code, text in names.items()}
    return np.array([names.get(code, "") for code in values.tolist()], object)


def onnx_inputs(onnx_model: ModelProto, X: Data) -> dict[str, Array]:
    """Return rows as the inputs of a model from `to_onnx`, for ``InferenceSession.run``.

    Parameters
    ----------
    onnx_model : onnx.ModelProto
    X : array-like of shape (n_samples, n_features)
        A data frame's columns are found by name, unless the model has the single input "X".

    Returns
    -------
    dict of ndarray
    """
    (columns, reader), feed = _view(X), {}
    inputs, names = onnx_model.graph.input, column_names(reader)
    if not hasattr(reader, "feature_names_in_") and len(names) == len(inputs):
        names = [entry.name for entry in inputs]
    for entry in inputs:
        if (kind := _KINDS.get(entry.doc_string)) is None:
            raise ValueError("onnx_inputs needs a model that skgreedy.export.to_onnx has made.")
        if kind == _MATRIX:
            values = X.toarray() if sparse.issparse(X) else np.asarray(X)
        elif entry.name in names:
            values = _values(columns.column(names.index(entry.name)), kind, entry.name)[:, None]
        else:
            raise ValueError(f"The model needs the column {entry.name!r}, which X does not have.")
        dtype = helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type)
        feed[entry.name] = np.ascontiguousarray(values, dtype)
    return feed
