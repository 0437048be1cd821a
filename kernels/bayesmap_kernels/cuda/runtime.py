"""Whether CUDA can be used, and what is missing if it cannot."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec

import numpy as np

# numba-cuda 0.30 calls this function, which numpy 2.5 removed.
if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack  # type: ignore[attr-defined]

_INSTALL = "Install bayesmap with its cuda extra: in its folder, run pip install '.[cuda]'."


@cache
def what_is_missing() -> str | None:
    """None if kernels can run; otherwise the cause and the remedy."""
    if find_spec("numba_cuda") is None:
        return f"numba-cuda is not installed. {_INSTALL}"
    from numba import cuda

    if is_simulated():
        return None
    from numba.cuda.cudadrv import driver, nvvm

    try:
        devices = driver.driver.get_device_count()
    except Exception as error:  # the type differs with the cause, and between releases
        if "NO_DEVICE" not in str(error):
            return (
                "No working NVIDIA driver was found. Install one for CUDA 13 (580 or later) and "
                "check it with nvidia-smi; start a container with --gpus all."
            )
        devices = 0
    if not devices:
        return (
            "The NVIDIA driver sees no GPU. Run on a machine that has one, and check "
            "CUDA_VISIBLE_DEVICES."
        )
    if not nvvm.is_available() or not cuda.is_available():
        return f"The CUDA compiler library (NVVM) is missing. {_INSTALL}"
    return None


def is_simulated() -> bool:
    from numba.cuda import config

    return bool(config.ENABLE_CUDASIM)
