"""Explicit SIMD for Numba: a value that holds several pixels at once.

On the CPU it spans four hardware vectors; on the GPU it is a thread's few pixels. Lanes take the
usual operators, with scalars on either side, and the functions below. Each function's Python body
says what it means, and is what the CUDA simulator runs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import codegen

from bayesmap_kernels.lanes import llvm
from bayesmap_kernels.lanes.llvm import INT32, Bank, Call, Lanes, Run, define


def _host_width() -> int:
    chosen = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if chosen is None else chosen).split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


WIDTH = _host_width()
"""float32 lanes on this CPU. Four vectors hide the FMA latency; eight spill, and run 3x slower."""


def _compiled(typer: Callable[..., Any], emit: Callable[[Call], Any]) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        define(function, typer, emit)
        return function

    return register


def _lanes_among(*kinds: Any) -> Lanes | None:
    found = {kind for kind in kinds if isinstance(kind, Lanes)}
    return found.pop() if len(found) == 1 else None


def _operands(call: Call) -> list[Any]:
    kind = _lanes_among(*call.kinds)
    assert kind is not None
    return [call.lanes(position, kind) for position in range(len(call.kinds))]


def _define_operator(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Lanes | None:
        kind = _lanes_among(a, b)
        return kind.of(types.boolean) if kind and compares else kind

    scalars = (types.Number, types.Boolean)
    pairs = [(Lanes, Lanes), *((Lanes, s) for s in scalars), *((s, Lanes) for s in scalars)]
    define(function, typer, lambda call: emit(call.builder, *_operands(call)), *pairs)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return (builder.icmp_unsigned if whole else builder.fcmp_ordered)(symbol, a, b)

    return emit


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.lt, _comparison("<"), compares=True)
_define_operator(operator.gt, _comparison(">"), compares=True)
_define_operator(operator.eq, _comparison("=="), compares=True)
define(
    operator.invert,
    lambda mask: _lanes_among(mask),
    lambda call: call.builder.not_(*call.values),
    (Lanes,),
)


def _emit_abs(call: Call) -> Any:
    builder, value, size = call.builder, call.values[0], call.kinds[0].element.bitwidth
    whole = ir.VectorType(ir.IntType(size), value.type.count)  # NVVM has no fabs for vectors
    cleared = builder.and_(builder.bitcast(value, whole), whole(2 ** (size - 1) - 1))
    return builder.bitcast(cleared, value.type)


define(abs, lambda a: _lanes_among(a), _emit_abs, (Lanes,))


# Making lanes


@_compiled(
    lambda table, width: (
        Lanes(table.dtype, width.literal_value) if isinstance(width, types.Literal) else None
    ),
    lambda call: call.context.get_value_type(call.result)(None),
)
def zeros(table: Any, width: int) -> Any:
    """Lanes of the table's type. The width must be known when compiling."""
    return np.zeros(width, table.dtype)


@_compiled(
    lambda like, table: like.of(table.dtype),
    lambda call: call.context.get_value_type(call.result)(None),
)
def zeros_as(like: Any, table: Any) -> Any:
    """As many lanes as `like`, of the table's type."""
    return np.zeros(len(like), table.dtype)


@_compiled(lambda like, value: like, lambda call: call.lanes(1, call.result))
def full(like: Any, value: Any) -> Any:
    return np.full_like(like, value)


def _emit_convert(call: Call) -> Any:
    source, vector = call.kinds[0].element, call.context.get_value_type(call.result)
    return llvm.convert(call.builder, call.values[0], source, call.result.element, vector)


@_compiled(lambda value, like: like, _emit_convert)
def convert(value: Any, like: Any) -> Any:
    return value.astype(like.dtype)


@_compiled(
    lambda like: types.boolean,
    lambda call: ir.IntType(1)(call.kinds[0].element == types.float64),
)
def is_double(like: Any) -> bool:
    """Known when compiling, so the branch not taken costs nothing."""
    return bool(like.dtype == np.float64)


# Memory


@_compiled(lambda array, start, like: like.of(array.dtype), lambda c: Run(c, c.result).read())
def load(array: Any, start: int, like: Any) -> Any:
    """Elements from `start` on, in the array's own type. Past its end the last one repeats."""
    return np.array([array[min(start + lane, len(array) - 1)] for lane in range(len(like))])


def _emit_store(call: Call) -> None:
    source, kind = call.kinds[2], call.kinds[2].of(call.kinds[0].dtype)
    vector = call.context.get_value_type(kind)
    value = llvm.convert(call.builder, call.values[2], source.element, kind.element, vector)
    Run(call, kind).write(value)


@_compiled(lambda array, start, value: types.none, _emit_store)
def store(array: Any, start: int, value: Any) -> None:
    """Write from `start` on, as far as the array goes."""
    for lane in range(min(len(value), len(array) - start)):
        array[start + lane] = value[lane]


@_compiled(
    lambda table, index: table.dtype,
    lambda call: call.builder.load(call.builder.gep(call.array(0).data, [call.index(1)])),
)
def pick(table: Any, index: int) -> Any:
    """An element of a contiguous array, without the test for a negative index."""
    return table[index]


def _emit_bank(call: Call) -> Any:
    return call.builder.bitcast(call.array(0).data, call.context.get_value_type(call.result))


@_compiled(lambda memory, like: Bank(like), _emit_bank)
def bank(memory: Any, like: Any) -> Any:
    """See scratch memory as rows of lanes."""
    return {}


def _row(call: Call) -> tuple[Any, int]:
    alignment = call.kinds[0].row.element.bitwidth // 8
    return call.builder.gep(call.values[0], [call.index(1)]), alignment


def _emit_get(call: Call) -> Any:
    address, alignment = _row(call)
    return call.builder.load(address, align=alignment)


def _emit_set(call: Call) -> None:
    call.builder.store(call.values[2], *_row(call))


define(
    operator.getitem,
    lambda rows, index: rows.row if isinstance(rows, Bank) else None,
    _emit_get,
    (Bank, types.Integer),
)
define(
    operator.setitem,
    lambda rows, index, value: types.none if isinstance(rows, Bank) and value == rows.row else None,
    _emit_set,
    (Bank, types.Integer, Lanes),
)


# Masks


def _emit_where(call: Call) -> Any:
    return call.builder.select(call.values[0], *(call.lanes(i, call.result) for i in (1, 2)))


@_compiled(lambda mask, then, otherwise: _lanes_among(then, otherwise), _emit_where)
def where(mask: Any, then: Any, otherwise: Any) -> Any:
    return np.where(mask, then, otherwise)


def _emit_bits(call: Call) -> Any:
    builder, mask, word = call.builder, call.values[0], ir.IntType(64)
    if mask.type.count >= 8:
        return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), word)
    packed = word(0)
    for lane in range(mask.type.count):  # NVVM has no integers of two or four bits
        bit = builder.zext(builder.extract_element(mask, INT32(lane)), word)
        packed = builder.or_(packed, builder.shl(bit, word(lane)))
    return packed


@_compiled(lambda mask: types.int64, _emit_bits)
def bits(mask: Any) -> int:
    """Bit i is lane i, so the result is 0 when no lane is set."""
    return sum(1 << lane for lane, is_set in enumerate(mask) if is_set)


@_compiled(
    lambda mask: types.boolean,
    lambda call: call.builder.extract_element(call.values[0], INT32(call.kinds[0].width - 1)),
)
def last_lane(mask: Any) -> bool:
    return bool(mask[-1])


@_compiled(lambda mask: types.int64, lambda call: call.builder.ctpop(_emit_bits(call)))
def count_set(mask: Any) -> int:
    return int(mask.sum())


def _emit_finite(call: Call) -> Any:
    value = call.values[0]
    if not isinstance(call.kinds[0].element, types.Float):
        return call.context.get_value_type(call.result)(1)
    return call.builder.fcmp_ordered("<", _emit_abs(call), value.type(math.inf))


@_compiled(lambda value: value.of(types.boolean), _emit_finite)
def is_finite(value: Any) -> Any:
    return np.isfinite(value)


# Arithmetic


@_compiled(
    lambda a, b, c: _lanes_among(a, b, c), lambda call: call.intrinsic("fmuladd", *_operands(call))
)
def fma(a: Any, b: Any, c: Any) -> Any:
    """Fused where the processor can; the rounding bounds hold either way."""
    return a * b + c


def _emit_extreme(symbol: str) -> Callable[[Call], Any]:
    def emit(call: Call) -> Any:
        a, b = _operands(call)
        return call.builder.select(call.builder.fcmp_ordered(symbol, a, b), a, b)

    return emit


@_compiled(lambda a, b: _lanes_among(a, b), _emit_extreme("<"))
def minimum(a: Any, b: Any) -> Any:
    """Gives b where either is NaN, as the processor does."""
    return np.where(a < b, a, b)


@_compiled(lambda a, b: _lanes_among(a, b), _emit_extreme(">"))
def maximum(a: Any, b: Any) -> Any:
    """Gives b where either is NaN, as the processor does."""
    return np.where(a > b, a, b)


@_compiled(lambda a: a, lambda call: call.intrinsic("sqrt", *call.values))
def sqrt(a: Any) -> Any:
    return np.sqrt(a)


def _float_layout(call: Call) -> tuple[Any, int, int]:
    """The integer vector of the same size, the mantissa's bits and the exponent's bias."""
    kind = call.kinds[0]
    whole = ir.VectorType(ir.IntType(kind.element.bitwidth), kind.width)
    return (whole, 52, 1023) if kind.element == types.float64 else (whole, 23, 127)


def _emit_power_of_two(call: Call) -> Any:
    builder, value = call.builder, call.values[0]
    whole, mantissa, bias = _float_layout(call)
    # Adding 2^mantissa leaves the biased exponent in the lowest bits.
    shifted = builder.bitcast(builder.fadd(value, value.type(float(2**mantissa + bias))), whole)
    return builder.bitcast(builder.shl(shifted, whole(mantissa)), value.type)


@_compiled(lambda a: a, _emit_power_of_two)
def power_of_two(a: Any) -> Any:
    """2 ** a, for whole a. Gives 0 one step below the smallest normal number."""
    return np.where(a < np.finfo(a.dtype).minexp, 0, np.exp2(a))


def _emit_exponent(call: Call) -> Any:
    builder, value = call.builder, call.values[0]
    whole, mantissa, bias = _float_layout(call)
    field = builder.lshr(builder.bitcast(value, whole), whole(mantissa))
    return builder.sitofp(builder.sub(field, whole(bias)), value.type)


@_compiled(lambda a: a, _emit_exponent)
def exponent(a: Any) -> Any:
    """floor(log2(a)), for positive normal a."""
    return (np.frexp(a)[1] - 1).astype(a.dtype)
