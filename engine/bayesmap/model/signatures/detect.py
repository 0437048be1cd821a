"""Recognises other classifiers' signature files by their content, and reads them."""

from __future__ import annotations

import re
from pathlib import Path

from bayesmap.model.signatures.lines import Lines
from bayesmap.theory.spec import ModelSpec

MAX_BYTES = 64 << 20

_OPENINGS = {
    "saga": r"(?m)(^|\?>)[ \t]*<supervised_classifier",
    "otb": r"(?m)^opencv_ml_\w+:",
    "arcgis": r"(?m)^[ \t]*/\*[ \t]*\d+[ \t]*$",
    "sigset": r"\A(\d+\s+)?title:.*\s+(semantic_labels|nbands):",
    "sig": r"\A(\d+\s+#|#.*\n\s*#.*\n\s*\d+[ \t]*\n)",
}


def read_signatures(content: bytes, path: Path) -> tuple[ModelSpec, tuple[str, ...]] | None:
    """The model and its notes, or None if the content is not a signature file."""
    opening = "\n".join(Lines(content[:4096], path).text.strip().splitlines())
    kind = next((kind for kind, pattern in _OPENINGS.items() if re.search(pattern, opening)), None)
    if kind is None:
        return None
    # Every model file passes through here, and most need none of these.
    from bayesmap.model.signatures import arcgis, grass, imported, otb, saga

    readers = {
        "saga": saga.read,
        "otb": otb.read,
        "arcgis": arcgis.read,
        "sigset": grass.read_sigset,
        "sig": grass.read_sig,
    }
    return imported.to_spec(readers[kind](Lines(content, path)), path)
