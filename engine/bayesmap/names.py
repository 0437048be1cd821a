"""Names as people type them."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence


def fold(name: str) -> str:
    """The form in which names are compared: letter case, spacing and accent encoding aside."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class NameIndex:
    """Finds a name as it is spelled or, if that singles one out, in its folded form."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: position for position, name in enumerate(names)}
        self._folded: dict[str, int | None] = {}
        for position, name in enumerate(map(fold, names)):
            self._folded[name] = None if name in self._folded else position

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._folded.get(fold(name)))
