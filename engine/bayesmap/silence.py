"""Ignoring a library's warning for a moment, without disturbing the caller's filters."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def ignoring(category: type[Warning], message: str = "") -> Iterator[None]:
    """Ignore these warnings inside the block.

    `warnings.catch_warnings` swaps the whole list of filters, so two threads that use it can leave
    the wrong list behind. This adds one entry to the list, and takes it out again.
    """
    filters: Any = warnings.filters
    entry = ("ignore", re.compile(f"(?:{message})"), category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the caller has reset the filters
            filters.remove(entry)
