"""Type aliases, and tests for the kinds of array that need no import of their libraries."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


def is_instance(value: Any, module: str, *names: str) -> bool:
    """`isinstance` for a library's classes, without importing it: if it is not loaded, False."""
    library = sys.modules.get(module)
    return isinstance(value, tuple(getattr(library, name, ()) for name in names))


def is_dask(value: Any) -> bool:
    return is_instance(value, "dask.array", "Array")


def is_xarray(value: Any) -> bool:
    """Whether it is a DataArray or a Dataset, or a list of bands that starts with one."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return is_instance(first, "xarray", "DataArray", "Dataset")


def is_on_gpu(array: Any) -> bool:
    # The second mark is all that the simulator's arrays have.
    return hasattr(array, "__cuda_array_interface__") or hasattr(array, "__cuda_ndarray__")


def dtype_of(array: Any) -> np.dtype:
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    return np.dtype(array.__cuda_array_interface__["typestr"])  # PyTorch has its own types
