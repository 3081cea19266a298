"""Write ONNX nodes as array arithmetic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from skgreedy._core.typing import Array

# The oldest operator sets that have all that is needed, which most runtimes therefore take.
OPSETS = {"": 18, "ai.onnx.ml": 3}
# A constant is stored in the first of these types that holds it exactly, and widened on loading.
_NARROW_TYPES = {"f": ("f2", "f4"), "i": ("i1", "i2", "i4")}
_LEAST_NARROWED = 16  # A smaller array saves less than its cast takes.


def _narrowed(values: Array) -> Array:
    for dtype in _NARROW_TYPES.get(values.dtype.kind, ()) * (values.size >= _LEAST_NARROWED):
        with np.errstate(over="ignore"):
            if np.array_equal(narrow := values.astype(dtype), values):
                return narrow
    return values


@dataclass(frozen=True)
class Graph:
    """The part of a graph that one estimator adds, through skl2onnx's scope and container."""

    scope: Any
    container: Any

    def constant(self, values: Any, dtype: Any = None) -> Tensor:
        values = np.asarray(values, dtype)
        stored, name = _narrowed(values), self.scope.get_unique_variable_name("c")
        self.container.initializers.append(numpy_helper.from_array(stored, name))
        return Tensor(self, name, stored.dtype).astype(values.dtype)

    def node(self, kind: str, inputs: list[Tensor], dtypes: list[Any], **options: Any) -> Any:
        """Add a node, and return its outputs, which have these types."""
        names = [self.scope.get_unique_variable_name("v") for _ in dtypes]
        self.container.add_node(kind, [tensor.name for tensor in inputs], names, **options)
        return [Tensor(self, *pair) for pair in zip(names, map(np.dtype, dtypes), strict=True)]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the graph. A number or an array that meets it becomes a constant of its type."""

    graph: Graph
    name: str
    dtype: np.dtype

    def _like(self, other: Any) -> Tensor:
        return other if isinstance(other, Tensor) else self.graph.constant(other, self.dtype)

    def _integers(self, other: Any) -> Tensor:
        return other if isinstance(other, Tensor) else self.graph.constant(other, np.int64)

    def apply(self, kind: str, *others: Any, dtype: Any = None, **options: Any) -> Tensor:
        """Return the result of an ONNX operator, of which this is the first input."""
        inputs = [self, *map(self._like, others)]
        return self.graph.node(kind, inputs, [self.dtype if dtype is None else dtype], **options)[0]

    def astype(self, dtype: Any) -> Tensor:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=code)

    def _unless(self, neutral: float, kind: str, other: Any) -> Tensor:
        idle = not isinstance(other, Tensor) and np.all(np.equal(other, neutral))
        return self if idle else self.apply(kind, other)

    def __add__(self, other: Any) -> Tensor:
        return self._unless(0, "Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self._unless(0, "Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self._unless(1, "Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self._unless(1, "Div", other)

    def clip(self, low: Any = -np.inf, high: Any = np.inf) -> Tensor:
        return self._unless(-np.inf, "Max", low)._unless(np.inf, "Min", high)

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply("MatMul", other)

    def __gt__(self, other: Any) -> Tensor:
        return self.apply("Greater", other, dtype=bool)

    def __ge__(self, other: Any) -> Tensor:
        return self.apply("GreaterOrEqual", other, dtype=bool)

    def __le__(self, other: Any) -> Tensor:
        return self.apply("LessOrEqual", other, dtype=bool)

    def __and__(self, other: Any) -> Tensor:
        return self.apply("And", other)

    def equals(self, other: Any) -> Tensor:
        return self.apply("Equal", other, dtype=bool)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """Return this where the condition holds, and `other` elsewhere."""
        return self.graph.node("Where", [condition, self, self._like(other)], [self.dtype])[0]

    def take(self, indices: Any, axis: int = 1) -> Tensor:
        return self.apply("Gather", self._integers(indices), axis=axis)

    def look_up(self, places: dict[str, int], default: int) -> Tensor:
        """Return the number that goes with each text."""
        table = {"keys_strings": list(places), "values_int64s": list(places.values())}
        options = {"op_domain": "ai.onnx.ml", "op_version": 2, "default_int64": default}
        return self.apply("LabelEncoder", dtype=np.int64, **table, **options)

    def reshape(self, *shape: int) -> Tensor:
        """Reshape each row."""
        return self.apply("Reshape", self._integers([0, *shape]))

    def reduce(self, kind: str, axis: int, keepdims: bool = False) -> Tensor:
        return self.apply(f"Reduce{kind}", self._integers([axis]), keepdims=int(keepdims))

    def argmax(self) -> Tensor:
        return self.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)

    def top(self, count: int) -> list[Tensor]:
        """Return the largest values along the last axis, in falling order, and their places."""
        return self.graph.node("TopK", [self, self._integers([count])], [self.dtype, np.int64])

    def filled(self, value: float, width: int) -> Tensor:
        """Return so many columns of one value, for each of this matrix's rows."""
        shape = [self.apply("Shape", dtype=np.int64, end=1), self._integers([width])]
        return self._like(value).apply("Expand", concatenate(shape, axis=0))


def concatenate(parts: list[Tensor], axis: int = 1) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]
