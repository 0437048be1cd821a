"""Signature files that other classifiers wrote, told apart by their content."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from bayesmap.files.signatures import arcgis, grass, otb, saga
from bayesmap.files.signatures.imported import Imported, to_spec
from bayesmap.files.signatures.lines import Lines
from bayesmap.theory.spec import ModelSpec

MAX_BYTES = 64 << 20

_READERS: dict[str, Callable[[Lines], Imported]] = {
    r"(?m)^\s{0,80}<supervised_classifier": saga.read,
    r"(?m)^opencv_ml_\w+:": otb.read,
    r"(?m)^[ \t]*/\*[ \t]*\d+[ \t]*$": arcgis.read,
    r"\A(\d+\s+)?title:.*\s+(semantic_labels|nbands):": grass.read_sigset,
    r"\A(\d+\s+#|#.*\n\s*#.*\n\s*\d+[ \t]*\n)": grass.read_sig,
}


def read_signatures(content: bytes, path: Path) -> tuple[ModelSpec, tuple[str, ...]] | None:
    """The model and its notes, or None if the content is not a signature file."""
    opening = "\n".join(_text(content[:4096]).strip().splitlines())
    for pattern, read in _READERS.items():
        if re.search(pattern, opening):
            return to_spec(read(Lines(_text(content), path)), path)
    return None


def _text(content: bytes) -> str:
    # These tools write names in whatever encoding the system uses; the numbers are ASCII.
    return content.decode("utf-8-sig", errors="replace")
