"""Any numpy array of pixels, in the one form that the kernels are compiled for."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

_SHORTEST_LINE = 256  # each line has a ragged end, so shorter ones are better copied


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The type itself, or the nearest one that Numba has."""
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype.newbyteorder("=")


def flatten(pixels: np.ndarray) -> np.ndarray:
    """(bands, pixels), copied only if the strides or the type demand it."""
    return _typed(pixels.reshape(len(pixels), math.prod(pixels.shape[1:])))


def as_lines(pixels: np.ndarray) -> np.ndarray:
    """(bands, lines, pixels): one line, unless this is a window of a wider image."""
    if not pixels.flags.c_contiguous and _is_window(pixels):
        return _typed(pixels)
    return flatten(pixels)[:, None]


def reads_in_place(pixels: np.ndarray) -> bool:
    """Whether the strides let `as_lines` make no copy."""
    return _merges(pixels) or _is_window(pixels)


def _is_window(pixels: np.ndarray) -> bool:
    return pixels.ndim == 3 and pixels.shape[2] >= _SHORTEST_LINE and not _merges(pixels)


def _merges(pixels: np.ndarray) -> bool:
    axes = [axis for axis in zip(pixels.shape[1:], pixels.strides[1:], strict=True) if axis[0] > 1]
    return all(outer == size * inner for (_, outer), (size, inner) in pairwise(axes))


def _typed(pixels: np.ndarray) -> np.ndarray:
    pixels = pixels.astype(kernel_dtype(pixels.dtype), copy=False)
    return pixels if pixels.flags.aligned else pixels.copy()
