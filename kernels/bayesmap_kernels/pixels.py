"""Any numpy array of pixels, in the one form that the kernels are compiled for."""

from __future__ import annotations

import math

import numpy as np


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The type itself, or the nearest one that Numba has."""
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype.newbyteorder("=")


def flatten(pixels: np.ndarray) -> np.ndarray:
    """(bands, pixels), copied only if the strides or the type demand it."""
    flat = pixels.reshape(len(pixels), math.prod(pixels.shape[1:]))
    flat = flat.astype(kernel_dtype(flat.dtype), copy=False)
    return flat if flat.flags.aligned else flat.copy()
