"""Names as people type them, and as messages list them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence


def fold(name: str) -> str:
    """A name normalised for comparison, ignoring letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def plural(count: int, word: str, words: str | None = None) -> str:
    """`1 band` or `1,200 bands`. Give `words` where the plural is not the word and an s."""
    return f"1 {word}" if count == 1 else f"{count:,} {words or word + 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """The names joined by commas, with `...` in place of any after the first `most`."""
    texts = [str(name) for name in names]
    return ", ".join(texts if len(texts) <= most else [*texts[:most], "..."])


class NameIndex:
    """Finds a name's position: by exact match, or else by a unique match after `fold`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: position for position, name in enumerate(names)}
        self._folded: dict[str, int | None] = {}
        for position, name in enumerate(map(fold, names)):
            self._folded[name] = None if name in self._folded else position

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._folded.get(fold(name)))
