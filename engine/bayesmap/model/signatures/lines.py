"""A cursor over a text file, whose errors name the line."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from bayesmap.errors import InputError
from bayesmap.theory.spec import MAX_BANDS
from bayesmap.types import Floats

_BEFORE_MINUS = re.compile(r"(?<=\d)-")


class Lines:
    """Gives the lines that are not blank, stripped, one at a time."""

    def __init__(self, content: bytes, path: Path) -> None:
        # Other tools write names in whatever encoding the system uses; the numbers are ASCII.
        self.text, self.path = content.decode("utf-8-sig", errors="replace"), path
        self.number = 1
        """The number of the line last taken."""
        self.comment: str | None = None
        """Lines that start with this are passed over."""
        self._lines = self.text.splitlines()
        self._next = 0

    def peek(self) -> str:
        """The next line, or "" at the end."""
        while self._next < len(self._lines):
            line = self._lines[self._next].strip()
            if line and not (self.comment and line.startswith(self.comment)):
                return line
            self._next += 1
        return ""

    def take(self, wanted: str, prefix: str = "") -> str:
        """The next line, without its required prefix. `wanted` describes it for error messages."""
        line = self.peek()
        if not line:
            raise self.refusal(f"The file ends before {wanted}")
        self.number = self._next = self._next + 1
        if not line.startswith(prefix):
            raise self.refusal(f"Expected {wanted}, but found '{line[:40]}'")
        return line[len(prefix) :].strip()

    def numbers(self, count: int, wanted: str, start: str = "") -> Floats:
        """`count` numbers, from `start` and from as many more lines as they fill."""
        values = self.parse(start, wanted)
        while len(values) < count:
            values += self.parse(self.take(wanted), wanted)
        if len(values) != count:
            raise self.refusal(f"Expected {count} numbers for {wanted}, but found {len(values)}")
        return np.array(values)

    def parse(self, text: str, wanted: str) -> list[float]:
        # Spaces separate the values, so a comma can only be a decimal one. Fixed columns can run
        # together at a minus sign.
        words = _BEFORE_MINUS.sub(" -", text.replace(",", ".")).split()
        try:
            values = list(map(float, words))
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise self.refusal(f"Expected numbers for {wanted}, but found '{text.strip()[:40]}'")
        return values

    def integer(self, text: str, wanted: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,18}", text.strip()):
            raise self.refusal(f"Expected a whole number for {wanted}, but found '{text[:40]}'")
        return int(text)

    def band_count(self, count: int) -> int:
        if not 1 <= count <= MAX_BANDS:
            raise self.refusal(f"There are {count:,} bands; the limit is 1 to {MAX_BANDS}")
        return count

    def refusal(self, problem: str, remedy: str = "Export the signatures again.") -> InputError:
        return InputError(f"{self.path}, line {self.number}: {problem}. {remedy}")
