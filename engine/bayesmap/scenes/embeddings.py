"""AlphaEarth's embeddings, whose files hold each value's signed square root in an int8."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesmap.bands import Band, Inputs
from bayesmap.sensors import is_embedding
from bayesmap.types import Floats
from bayesmap_kernels.lookup import Lookup

_CODES = np.arange(-127, 128)
_DECODING = Lookup(np.array([np.nan, *(np.sign(_CODES) * (_CODES / 127.5) ** 2)], np.float32), -128)


def decoding(band: Band, inputs: Inputs | None = None, row: int = 0) -> Lookup | None:
    """The table for an int8 band, if it is an embedding and has no scale of its own.

    Where it serves as used band `row` of a model's `inputs`, the model's name for it counts too.
    """
    trained = inputs.bands[inputs.used[row]] if inputs else band
    if band.is_scaled or trained.is_scaled or (inputs and not inputs.decodes):
        return None
    return _DECODING if is_embedding(band.name) or is_embedding(trained.name) else None


def decode_columns(names: Sequence[str | None], columns: Floats) -> bool:
    """Decode, in place, a table's embeddings if they are a file's integers. True if they were."""
    rows = [at for at, name in enumerate(names) if is_embedding(name)]
    values = np.nan_to_num(columns[rows])
    if (values % 1).any() or not 1 < np.abs(values).max(initial=0) <= 128:
        return False
    for at in rows:
        _DECODING.apply(columns[at].copy(), columns[at])
    return True
