"""Rows of factors as explicit SIMD values, for numba kernels.

The compiler cannot keep a loop of unknown length in registers, and a sparse product is such a loop at every
stored entry. Here a row's length is part of its type: pad the factors to `padded_width`, and hand the kernel
`shape_tag(width)`. A kernel compiles once for each width, which many ranks share. LLVM lowers the vectors to
whatever the processor has. Nothing checks bounds: arrays must be C-ordered and exactly that wide.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array

LANES = 8
_INDEX = ir.IntType(32)


def padded_width(rank: int) -> int:
    """The row length that holds `rank` factors: a multiple of 8 or, above 64, of 32."""
    step = LANES if rank <= 64 else 4 * LANES
    return -(-rank // step) * step


def padded(factors: Array, dtype: Any) -> Array:
    """An aligned copy, with columns of zeros up to the padded width."""
    wide = aligned_zeros((len(factors), padded_width(max(factors.shape[1], 1))), dtype)
    wide[:, : factors.shape[1]] = factors
    return wide


def shape_tag(width: int) -> tuple[int, ...]:
    """A value whose type tells a kernel the row length."""
    return (0,) * (width // LANES)


class _Row(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Row({dtype}, {count})")


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        vector = ir.VectorType(manager.lookup(row.dtype).get_value_type(), LANES)
        super().__init__(manager, row, ir.ArrayType(vector, row.count))  # type: ignore[no-untyped-call]


def _vectors(builder: Any, row: Any) -> list[Any]:
    return [builder.extract_value(row, part) for part in range(row.type.count)]


def _call(builder: Any, name: str, result: Any, *arguments: Any, fastmath: tuple[str, ...] = ()) -> Any:
    bits = 32 if isinstance(arguments[-1].type.element, ir.FloatType) else 64
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f{bits}")
    return builder.call(function, arguments, fastmath=fastmath)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any, row: _Row) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    number = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.bitcast(data, context.get_value_type(row).element.as_pointer())
    start = builder.gep(first, [builder.mul(number, number.type(row.count))])
    return [builder.gep(start, [_INDEX(part)]) for part in range(row.count)]


def _spread(context: Any, builder: Any, number: Any, given: Any, row: _Row) -> Any:
    vector = context.get_value_type(row).element
    first = builder.insert_element(vector(None), context.cast(builder, number, given, row.dtype), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _operation(define: Callable[..., Any]) -> Callable[..., Any]:
    operation: Callable[..., Any] = intrinsic(define)
    return operation


@_operation
def load(typing: Any, array: Any, number: Any, tag: Any) -> Any:
    """`array[number]`."""
    row = _Row(array.dtype, len(tag))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments, row)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return (row(array, number, tag), generate) if array.layout == "C" else None


@_operation
def store(typing: Any, array: Any, number: Any, row: Any) -> Any:
    """`array[number] = row`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _pointers(context, builder, signature, arguments, row)
        for vector, pointer in zip(_vectors(builder, arguments[2]), pointers, strict=True):
            builder.store(vector, pointer, align=4)

    return (
        (types.void(array, number, row), generate)
        if array.layout == "C" and array.dtype == row.dtype
        else None
    )


@_operation
def add_scaled(typing: Any, total: Any, number: Any, row: Any) -> Any:
    """`total + number * row`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = _spread(context, builder, arguments[1], number, row)
        pairs = zip(_vectors(builder, arguments[2]), _vectors(builder, arguments[0]), strict=True)
        return cgutils.pack_array(
            builder, [_call(builder, "fmuladd", factor.type, factor, *pair) for pair in pairs]
        )

    return (row(total, number, row), generate) if total == row else None


@_operation
def add_product(typing: Any, total: Any, row: Any, other: Any) -> Any:
    """`total + row * other`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        triples = zip(*(_vectors(builder, arguments[place]) for place in (1, 2, 0)), strict=True)
        return cgutils.pack_array(builder, [_call(builder, "fmuladd", own[0].type, *own) for own in triples])

    return (row(total, row, other), generate) if total == row == other else None


@_operation
def positive_part(typing: Any, row: Any) -> Any:
    """`maximum(row, 0)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = arguments[0].type.element(None)
        parts = _vectors(builder, arguments[0])
        return cgutils.pack_array(
            builder, [builder.select(builder.fcmp_ordered(">", part, zero), part, zero) for part in parts]
        )

    return row(row), generate


@_operation
def dot(typing: Any, row: Any, other: Any) -> Any:
    """`row @ other`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, *rest = zip(_vectors(builder, arguments[0]), _vectors(builder, arguments[1]), strict=True)
        total = builder.fmul(*first)
        for pair in rest:
            total = _call(builder, "fmuladd", total.type, *pair, total)
        scalar = total.type.element
        return _call(builder, "vector.reduce.fadd", scalar, scalar(-0.0), total, fastmath=("reassoc",))

    return (row.dtype(row, other), generate) if row == other else None
