"""Where the kernels run, and where an array lives."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesmap.errors import InputError


def require_device(device: str) -> None:
    """Refuse a device that cannot be used. There is no falling back to the CPU."""
    if device == "cpu":
        return
    from bayesmap_kernels.cuda.runtime import what_is_missing

    if missing := what_is_missing():
        raise InputError(f"{missing} Or use --device cpu.", ("device",))


def is_on_gpu(array: Any) -> bool:
    # The second mark is all that the simulator's arrays have.
    return hasattr(array, "__cuda_array_interface__") or hasattr(array, "__cuda_ndarray__")


def dtype_of(array: Any) -> np.dtype:
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    return np.dtype(array.__cuda_array_interface__["typestr"])  # PyTorch has its own types
