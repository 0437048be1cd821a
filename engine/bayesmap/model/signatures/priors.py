"""ArcGIS's a priori probability file: a class id and its prior on each line."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from bayesmap.errors import InputError
from bayesmap.model.signatures.lines import Lines
from bayesmap.schema import Key
from bayesmap.storage.yaml import Document, read_limited


def prior_table_beside(signatures: Path) -> Path | None:
    """The file of priors that has the same stem as a `.gsg` signature file, if there is one."""
    if signatures.suffix.lower() != ".gsg":
        return None
    for suffix in (".txt", ".asc"):
        path = signatures.with_suffix(suffix)
        with contextlib.suppress(InputError):
            if is_prior_table(read_limited(path)):
                return path
    return None


def is_prior_table(content: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*+(#.*\n\s*+)*+\d+[ \t]+-?[\d.,]", content[:4096]))


def read_prior_table(content: bytes, path: Path) -> Document:
    """A file of priors, as the document of a config with those ids and priors."""
    lines = Lines(content, path)
    lines.comment = "#"
    classes: list[dict[str, float]] = []
    places: dict[Key, int] = {("classes",): 1}
    total = 0.0
    while lines.peek():
        values = lines.parse(lines.take("a prior"), "a class id and its prior")
        if len(values) != 2:
            raise lines.refusal("Expected a class id and its prior", "Write them as `3 0.25`.")
        if (total := total + values[1]) > 1 + 1e-6:
            raise lines.refusal(
                f"The priors sum to {total:g} by here", "Make them sum to 1 or less."
            )
        places["classes", len(classes)] = lines.number
        classes.append({"id": values[0], "prior": values[1]})
    return Document(path, {"classes": classes}, places)
