"""The Numba types behind `lanes`, and the LLVM code that moves values in and out of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INT32 = ir.IntType(32)
_UNROLLED_WIDTH = 4  # a GPU thread's lanes are moved one by one, which keeps them in registers


class Lanes(types.Type):
    """One value for each of `width` pixels, held in one LLVM vector."""

    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Lanes({element}, {width})")

    def of(self, element: Any) -> Lanes:
        return Lanes(element, self.width)


class Bank(types.Type):
    """Scratch memory, indexed by row, that holds one `Lanes` value a row."""

    def __init__(self, row: Lanes) -> None:
        self.row = row
        super().__init__(f"Bank({row})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


@register_model(Bank)
class _BankModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Bank) -> None:
        super().__init__(manager, kind, manager.lookup(kind.row).get_value_type().as_pointer())


class Call:
    """One use of an operation, as its code generator sees it."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def lanes(self, position: int, kind: Lanes) -> Any:
        """An argument as lanes; a scalar is converted and repeated."""
        given, value = self.kinds[position], self.values[position]
        if isinstance(given, Lanes):
            return value
        scalar = self.context.cast(self.builder, value, given, kind.element)
        blank = self.context.get_value_type(kind)(ir.Undefined)
        first = self.builder.insert_element(blank, scalar, INT32(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(INT32, kind.width)(None))

    def index(self, position: int) -> Any:
        value, given = self.values[position], self.kinds[position]
        return self.context.cast(self.builder, value, given, types.intp)

    def array(self, position: int) -> Any:
        make = self.context.make_array(self.kinds[position])
        return make(self.context, self.builder, self.values[position])

    def intrinsic(self, name: str, *vectors: Any) -> Any:
        kind = vectors[0].type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        module = self.builder.module
        function = cgutils.get_or_insert_function(module, signature, f"llvm.{name}.{suffix}")
        return self.builder.call(function, vectors)


def define(
    function: Any, typer: Callable[..., Any], emit: Callable[[Call], Any], *overloads: Any
) -> None:
    """Give a Python function a meaning in compiled code, where its own body is not used.

    This costs nothing to compile, unlike `overload`, and serves the CUDA target too.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(Call(context, builder, signature, values))
        return context.get_dummy_value() if result is None else result

    type_callable(function)(lambda _context: typer)
    for kinds in overloads or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *kinds)(lower)


def convert(builder: Any, value: Any, source: Any, target: Any, vector: Any) -> Any:
    """Convert lanes from one element type to another, but never from float to integer."""
    if source == target:
        return value
    if isinstance(source, types.Float):
        resize = builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc
        return resize(value, vector)
    if isinstance(target, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, vector)
    narrows = vector.element.width < value.type.element.width
    return (builder.trunc if narrows else builder.zext)(value, vector)


class Run:
    """The elements of a one-dimensional array from `start` on, with any stride and any length.

    Lanes past the end repeat the last element when read, and are not written.
    """

    def __init__(self, call: Call, kind: Lanes) -> None:
        self.builder = builder = call.builder
        array, start = call.array(0), call.index(1)
        self.vector = call.context.get_value_type(kind)
        self.size = kind.element.bitwidth // 8
        self.stride = builder.extract_value(array.strides, 0)
        self.left = builder.sub(builder.extract_value(array.shape, 0), start)
        data = builder.bitcast(array.data, cgutils.voidptr_t)
        self.first = builder.gep(data, [builder.mul(start, self.stride)])

    def read(self) -> Any:
        builder, vector = self.builder, self.vector
        if vector.count <= _UNROLLED_WIDTH:
            value = vector(ir.Undefined)
            for lane in range(vector.count):
                element = builder.load(self._address(self.left.type(lane)))
                value = builder.insert_element(value, element, INT32(lane))
            return value
        result, staged = (cgutils.alloca_once(builder, vector) for _ in range(2))
        with builder.if_else(self._is_whole(), likely=True) as (whole, ragged):
            with whole:
                builder.store(builder.load(self._whole(), align=1), result)
                self._prefetch()
            with ragged:
                with cgutils.for_range(builder, self.left.type(vector.count)) as loop:
                    element = builder.load(self._address(loop.index), align=1)
                    builder.store(element, self._slot(staged, loop.index))
                builder.store(builder.load(staged), result)
        return builder.load(result)

    def write(self, value: Any) -> None:
        builder, width = self.builder, self.left.type(self.vector.count)
        if self.vector.count <= _UNROLLED_WIDTH:
            for lane in range(self.vector.count):
                with builder.if_then(builder.icmp_signed("<", width.type(lane), self.left)):
                    element = builder.extract_element(value, INT32(lane))
                    builder.store(element, self._address(width.type(lane)))
            return
        staged = cgutils.alloca_once(builder, self.vector)
        with builder.if_else(self._is_whole(), likely=True) as (whole, ragged):
            with whole:
                builder.store(value, self._whole(), align=1)
            with ragged:
                builder.store(value, staged)
                with cgutils.for_range(builder, self._least(self.left, width)) as loop:
                    element = builder.load(self._slot(staged, loop.index))
                    builder.store(element, self._address(loop.index))

    def _prefetch(self) -> None:
        """The processor follows too few streams to see that every band is read in order."""
        builder, span = self.builder, self.size * self.vector.count
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, span, 64):
            ahead = builder.gep(self.first, [INT32(2 * span + line)])
            builder.call(prefetch, [ahead, INT32(0), INT32(3), INT32(1)])

    def _is_whole(self) -> Any:
        builder, index = self.builder, self.left.type
        packed = builder.icmp_signed("==", self.stride, index(self.size))
        return builder.and_(packed, builder.icmp_signed(">=", self.left, index(self.vector.count)))

    def _whole(self) -> Any:
        return self.builder.bitcast(self.first, self.vector.as_pointer())

    def _least(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def _address(self, lane: Any) -> Any:
        builder = self.builder
        inside = self._least(lane, builder.sub(self.left, lane.type(1)))
        address = builder.gep(self.first, [builder.mul(inside, self.stride)])
        return builder.bitcast(address, self.vector.element.as_pointer())

    def _slot(self, staged: Any, lane: Any) -> Any:
        elements = self.builder.bitcast(staged, self.vector.element.as_pointer())
        return self.builder.gep(elements, [lane])
