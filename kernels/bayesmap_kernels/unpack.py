"""From the rows of a decoded TIFF block to one plane per band, undoing the horizontal predictor."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided

from bayesmap_kernels.compiling import inlined, kernel

_SIDE = 8
"""Pixels and bands in the square that is transposed in registers."""
_RUN = 256
"""Pixels of a row handled at a time, so that their planes stay in the first-level cache."""
_PITCH = _RUN + 32


def padding(samples: int, itemsize: int) -> int:
    """The bytes that `unpack` may read past a block's last row."""
    return _SIDE * (samples + 1) * itemsize


def unpack(
    block: np.ndarray,
    layout: tuple[int, int],
    left: int,
    bands: np.ndarray,
    predicted: bool,
    out: np.ndarray,
) -> None:
    """Fill `out` (bands, h, w) from the first h rows of a block, starting at column `left`.

    The block is bytes, followed by `padding`, and its layout is (width, samples per pixel).
    `bands` are positions among the samples. Each row of `out` must be contiguous.
    """
    width, samples = layout
    _, rows, columns = out.shape
    size = out.itemsize
    needed = rows * width * samples * size + padding(samples, size)
    fits = left + columns <= width and len(bands) == len(out) and bands.max() < samples
    if not fits or len(block) < needed or out.strides[2] != size or min(out.strides) < 0:
        raise ValueError("The block does not match the array that it is to fill.")
    # Sums that wrap round are the same for any type of one size, so four kernels serve all.
    unsigned = np.dtype(f"u{size}")
    steps = out.strides[0] // size, out.strides[1] // size
    span = (len(out) - 1) * steps[0] + (rows - 1) * steps[1] + columns
    flat = as_strided(out.view(unsigned), (span,), (size,))
    planes = np.empty((samples + _SIDE) * _PITCH, unsigned)
    sums = np.empty(samples + _SIDE, unsigned)
    source, shape = block[:needed].view(unsigned), (rows, width, samples, left, left + columns)
    _unpack(source, *shape, bands, predicted, flat, *steps, planes, sums)


@kernel
def _unpack(
    source: Any,
    rows: int,
    width: int,
    samples: int,
    left: int,
    right: int,
    bands: Any,
    predicted: bool,
    out: Any,
    band_step: int,
    row_step: int,
    planes: Any,
    sums: Any,
) -> None:
    for row in range(rows):
        for sample in range(len(sums)):
            sums[sample] = 0
        for start in range(0 if predicted else left, right, _RUN):
            count, first = min(_RUN, right - start), (row * width + start) * samples
            if samples == 1:
                _sum_run(source, first, count, predicted, sums, planes)
            else:
                for x in range(0, count, _SIDE):
                    for group in range(0, samples, _SIDE):
                        at, to = first + x * samples + group, group * _PITCH + x
                        _turn_square(source, at, samples, predicted, sums, group, planes, to)
            skipped = max(left - start, 0)
            for band in range(len(bands)):
                to = band * band_step + row * row_step + start - left + skipped
                _copy(planes, bands[band] * _PITCH + skipped, out, to, count - skipped)


@inlined
def _sum_run(source: Any, first: int, count: int, predicted: bool, sums: Any, planes: Any) -> None:
    if not predicted:
        _copy(source, first, planes, 0, count)
        return
    total = np.uint64(sums[0])
    for x in range(count):
        total += source[np.uintp(first + x)]
        planes[np.uintp(x)] = total
    sums[0] = total


@inlined
def _copy(source: Any, start: int, target: Any, to: int, count: int) -> None:
    for x in range(count):  # unsigned indices spare the test for negative ones, so this vectorises
        target[np.uintp(to + x)] = source[np.uintp(start + x)]


def _type_square(
    _: Any,
    source: Any,
    at: Any,
    step: Any,
    predicted: Any,
    sums: Any,
    group: Any,
    planes: Any,
    to: Any,
) -> Any:
    """Eight samples of eight pixels, added to their running sums and stored band by band."""
    index = types.intp
    signature = types.none(source, index, index, types.boolean, sums, index, planes, index)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _, at, step, predicted, _, group, _, to = arguments
        vector = ir.VectorType(context.get_value_type(source.dtype), _SIDE)

        def address(position: int, offset: Any) -> Any:
            array = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        total, lines = builder.load(address(4, group), align=1), []
        for pixel in range(_SIDE):
            offset = builder.add(at, builder.mul(step, step.type(pixel)))
            stored = builder.load(address(0, offset), align=1)
            total = builder.add(total, stored)
            lines.append(builder.select(predicted, total, stored))
        builder.store(total, address(4, group), align=1)
        for band, line in enumerate(_transposed(builder, lines)):
            builder.store(line, address(6, builder.add(to, to.type(band * _PITCH))), align=1)

    return signature, emit


_turn_square: Any = intrinsic(_type_square)


def _transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Three rounds of riffling the first half of the lines with the second."""
    half = _SIDE // 2
    riffles = [
        ir.VectorType(ir.IntType(32), _SIDE)(
            [at + lane // 2 + lane % 2 * _SIDE for lane in range(_SIDE)]
        )
        for at in (0, half)
    ]
    for _ in range(3):
        pairs = zip(lines[:half], lines[half:], strict=True)
        lines = [builder.shuffle_vector(a, b, riffle) for a, b in pairs for riffle in riffles]
    return lines
