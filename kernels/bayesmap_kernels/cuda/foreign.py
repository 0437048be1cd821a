"""CuPy, PyTorch and Numba device arrays: seen as Numba's, and answered in their own kind."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numba import cuda

from bayesmap_kernels.pixels import kernel_dtype


def as_table(array: Any) -> Any:
    """A Numba view, (bands, n). CuPy and PyTorch copy on the device if the strides demand it."""
    shape = (array.shape[0], math.prod(array.shape[1:]))
    array = array if _library(array) else _as_numba(array)
    return _as_numba(array if tuple(array.shape) == shape else array.reshape(shape))


def as_vector(array: Any) -> Any:
    return _as_numba(array.reshape((math.prod(array.shape),)))


def allocate_like(array: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """From the array's own library, whose pool is far quicker than the driver."""
    library = _library(array)
    if library == "torch":
        return array.new_empty(shape, dtype=getattr(sys.modules["torch"], np.dtype(dtype).name))
    if library == "cupy":
        return sys.modules["cupy"].empty(shape, dtype)
    return cuda.device_array(shape, dtype)


def why_unusable(array: Any, dtype: np.dtype) -> str | None:
    """The cause and the remedy, if the kernels cannot read the array where it is."""
    library = _library(array)
    if dtype != kernel_dtype(dtype):
        return f"Pixels of type {dtype} cannot be read on the GPU. Convert them to float32."
    if library and (number := array.device.index if library == "torch" else array.device.id):
        return (
            f"The pixels are on GPU {number}, and kernels run on GPU 0. Move them, or choose the "
            "GPU with CUDA_VISIBLE_DEVICES."
        )
    if not library and len(array.shape) != 2 and not _as_numba(array).is_c_contiguous():
        return "This device array is not contiguous. Copy it, or give it as (bands, pixels)."
    return None


def _library(array: Any) -> str | None:
    for library, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(library), kind, ())):
            return library
    return None


def _as_numba(array: Any) -> Any:
    return array if hasattr(array, "__cuda_ndarray__") else cuda.as_cuda_array(array, sync=False)
