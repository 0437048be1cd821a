"""The file that an HTML report is written to."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from bayesmap.errors import redact
from bayesmap.options import ReportOptions
from bayesmap.storage.publish import check_destination, publish_text


@dataclass(frozen=True)
class Page:
    """A report yet to be written. It goes to outsiders, so it names files without folders."""

    path: str
    overwrite: bool
    inputs: tuple[str, ...]

    @classmethod
    def reserve(cls, options: ReportOptions, *inputs: Any) -> Page | None:
        """Refuses a bad destination before the work begins."""
        if options.html is None:
            return None
        paths = tuple(os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike))
        check_destination(options.html, options.overwrite, paths)
        return cls(options.html, options.overwrite, paths)

    @staticmethod
    def name_of(source: Any) -> str:
        is_path = isinstance(source, str | os.PathLike)
        return PurePath(redact(os.fspath(source))).name if is_path else ""

    def notes(self, notes: Iterable[str]) -> list[str]:
        shown = [redact(note) for note in notes]
        for path in sorted(self.inputs, key=len, reverse=True):
            shown = [note.replace(redact(path), self.name_of(path)) for note in shown]
        return shown

    def publish(self, html: str) -> None:
        publish_text(self.path, html, self.overwrite, self.inputs)
