"""Type aliases, and a type test for optional libraries."""

from __future__ import annotations

import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
PathLike = str | os.PathLike[str]


def is_instance(value: Any, module: str, *names: str) -> bool:
    """Without importing the library: if it is not loaded, the value cannot be one of its own."""
    library = sys.modules.get(module)
    return isinstance(value, tuple(getattr(library, name, ()) for name in names))
