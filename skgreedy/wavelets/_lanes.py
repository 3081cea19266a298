"""A numba value that holds one sample of several signals or filters, which share each instruction.

`load(array, i)` stands for `array[i]`, in a C-ordered array of shape (n, LANES) or (n,), and the
arithmetic on it is NumPy's. Plain loops over the lanes cannot do this job: LLVM cannot prove that
the rows of an in-place FFT do not overlap, and tests for it at every butterfly.

Every lane is rounded alike, so a signal's result does not depend on the signals beside it.
Importing this module imports numba.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16


class Vector(types.Type):
    """The numba type of `width` real or complex numbers in one LLVM vector."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.width = width
        self.is_complex = isinstance(dtype, types.Complex)
        self.real = dtype.underlying_float if self.is_complex else dtype
        self.length = width * (1 + self.is_complex)
        super().__init__(f"Vector({dtype}, {width})")

    @classmethod
    def row_of(cls, array: Any) -> Vector:
        return cls(array.dtype, LANES if array.ndim == 2 else 1)

    @property
    def llvm_type(self) -> Any:
        scalar = ir.FloatType() if self.real == types.float32 else ir.DoubleType()
        return ir.VectorType(scalar, self.length)


register_model(Vector)(
    lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm_type)
)


def load(array: Any, index: Any) -> Any:
    """Return `array[index]`."""


def store(array: Any, index: Any, vector: Any) -> None:
    """Set `array[index]`. A real vector may go into a complex array."""


def multiply_add(vector: Any, factor: Any, total: Any) -> Any:
    """Return `vector * factor + total`, for a factor that is a real scalar or a real vector."""


def times_i(vector: Any) -> Any:
    """Return `vector * 1j`."""


def clip_to_unit(vector: Any) -> Any:
    """Return `np.clip(vector, 0, 1)` for a real vector, and 0 for NaN."""


def min_with_next(vector: Any) -> Any:
    """Return `np.minimum(vector, np.roll(vector, -1))`, for a real vector."""


def _define(function: Any, result: Callable[..., Any], *kinds: Any) -> Any:
    """Register how `function` compiles on these kinds of argument, and the type of its result."""

    def infer(*args: Any) -> Any:
        matches = len(args) == len(kinds) and all(map(isinstance, args, kinds, strict=True))
        return result(*args) if matches else None

    # numba reads the number of arguments from the signature.
    typers = (lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c))
    type_callable(function)(lambda context: typers[len(kinds) - 1])
    return lower_builtin(function, *kinds)


def _same(vector: Vector, *others: Any) -> Vector:
    return vector


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _spread(builder: Any, vector: Vector, scalar: Any) -> Any:
    first = builder.insert_element(vector.llvm_type(None), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * vector.length)


def _llvm_call(builder: Any, name: str, vector: Vector, *args: Any) -> Any:
    name = f"llvm.{name}.v{vector.length}f{vector.real.bitwidth}"
    signature = ir.FunctionType(vector.llvm_type, [vector.llvm_type] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = Vector.row_of(signature.args[0])
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(array.shape, 0), 0)
    return builder.gep(builder.bitcast(array.data, vector.llvm_type.as_pointer()), [index])


def _swap_parts(builder: Any, vector: Vector, value: Any) -> Any:
    return _shuffle(builder, value, value, (i ^ 1 for i in range(vector.length)))


def _negate_real_parts(builder: Any, vector: Vector, value: Any) -> Any:
    return builder.fmul(value, vector.llvm_type([-1.0, 1.0] * vector.width))


@_define(load, lambda array, index: Vector.row_of(array), types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=4)


@_define(store, lambda *args: types.none, types.Array, types.Integer, Vector)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, value = signature.args[2], args[2]
    if vector != Vector.row_of(signature.args[0]):
        picks = (i + part for i in range(vector.width) for part in (0, vector.width))
        value = _shuffle(builder, value, vector.llvm_type(None), picks)
    builder.store(value, _address(context, builder, signature, args), align=4)
    return context.get_dummy_value()


@_define(operator.add, _same, Vector, Vector)
def _add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fadd(*args)


@_define(operator.sub, _same, Vector, Vector)
def _subtract(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fsub(*args)


def _real_factor(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, kind = signature.args[:2]
    return _spread(builder, vector, context.cast(builder, args[1], kind, vector.real))


@_define(operator.mul, _same, Vector, types.Float)
def _times_real(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fmul(args[0], _real_factor(context, builder, signature, args))


@_define(multiply_add, _same, Vector, types.Float, Vector)
def _multiply_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    factor = _real_factor(context, builder, signature, args)
    return _llvm_call(builder, "fmuladd", signature.args[0], args[0], factor, args[2])


@_define(multiply_add, _same, Vector, Vector, Vector)
def _multiply_add_vectors(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _llvm_call(builder, "fmuladd", signature.args[0], *args)


@_define(operator.mul, _same, Vector, types.Complex)
def _times_complex(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, factor = signature.args[0], context.make_complex(builder, signature.args[1], args[1])
    sine = _negate_real_parts(builder, vector, _spread(builder, vector, factor.imag))
    cross = builder.fmul(_swap_parts(builder, vector, args[0]), sine)
    return _llvm_call(
        builder, "fmuladd", vector, args[0], _spread(builder, vector, factor.real), cross
    )


@_define(times_i, _same, Vector)
def _times_i(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = signature.args[0]
    return _negate_real_parts(builder, vector, _swap_parts(builder, vector, args[0]))


@_define(abs, lambda vector: Vector(vector.real, vector.width), Vector)
def _modulus(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    squares, length = builder.fmul(args[0], args[0]), signature.args[0].length
    parts = [_shuffle(builder, squares, squares, range(part, length, 2)) for part in (0, 1)]
    return _llvm_call(builder, "sqrt", signature.return_type, builder.fadd(*parts))


@_define(min_with_next, _same, Vector)
def _min_with_next(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value, width = args[0], signature.args[0].width
    following = _shuffle(builder, value, value, ((i + 1) % width for i in range(width)))
    return builder.select(builder.fcmp_ordered("<", value, following), value, following)


@_define(clip_to_unit, _same, Vector)
def _clip_to_unit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, value = signature.args[0], args[0]
    low, high = (vector.llvm_type([end] * vector.length) for end in (0.0, 1.0))
    value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
    return builder.select(builder.fcmp_ordered("<", value, high), value, high)
