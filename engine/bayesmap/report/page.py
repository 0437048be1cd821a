"""The file that an HTML report is written to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bayesmap.errors import redact
from bayesmap.options import ReportOptions
from bayesmap.storage.inputs import recorded_inputs
from bayesmap.storage.location import Location, is_path
from bayesmap.storage.publish import check_destination, publish_text


@dataclass(frozen=True)
class Page:
    """A report yet to be written. It goes to outsiders, so it names files without folders."""

    path: str
    overwrite: bool

    @classmethod
    def reserve(cls, options: ReportOptions) -> Page | None:
        """Refuses a bad destination before the work begins."""
        if options.html is None:
            return None
        check_destination(options.html, options.overwrite, "report")
        return cls(options.html, options.overwrite)

    @staticmethod
    def name_of(source: Any) -> str:
        return Location.parse(source).name if is_path(source) else ""

    def notes(self, notes: Iterable[str]) -> list[str]:
        shown = [redact(note) for note in notes]
        for path in sorted(filter(None, recorded_inputs()), key=len, reverse=True):
            shown = [note.replace(redact(path), Location(path).name) for note in shown]
        return shown

    def publish(self, html: str) -> None:
        publish_text(self.path, html, self.overwrite)
