"""Replacing stored values by those of a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesmap_kernels.compiling import kernel


class Lookup(NamedTuple):
    """What each stored value from `first` up stands for. NaN counts as the first."""

    values: np.ndarray
    first: int = 0

    @property
    def undefined(self) -> int | None:
        """The stored value that stands for NaN. Only the first may."""
        return self.first if np.isnan(self.values[0]) else None

    def apply(self, stored: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, which is contiguous. A value beyond the table takes its nearer end."""
        _look_up(stored.ravel(), self.values, self.first, out.reshape(-1))


def look_up(
    tables: Sequence[Lookup | None], stored: Sequence[Any] | np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Fill and return `out`, bands first. A band with no table is copied."""
    for at, table in enumerate(tables):
        if table:
            table.apply(np.asarray(stored[at]), out[at, ...])
        else:
            out[at] = stored[at]
    return out


@kernel
def _look_up(stored: Any, table: Any, first: int, out: Any) -> None:
    last = first + len(table) - 1
    for at in range(len(out)):
        value = min(stored[at], last) if stored[at] > first else first
        out[at] = table[np.uint64(value - first)]
