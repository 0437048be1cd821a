"""GRASS `sig` files (i.gensig, i.cluster) and `sigset` files (i.gensigset)."""

from __future__ import annotations

import numpy as np

from bayesmap.model.signatures.imported import Imported, ImportedClass, ImportedGaussian
from bayesmap.model.signatures.lines import Lines

_STEP = 1e-5
"""GRASS writes six significant digits."""


def read_sig(lines: Lines) -> Imported:
    version = _version(lines, newest=2)
    lines.take("the title", "#")
    labels = lines.take("the band labels").split() if version else []
    has_ids = version == 2 and lines.integer(lines.take("the flag"), "the flag") == 1
    size, classes = len(labels), []
    while lines.peek():
        name = lines.take("a class's name", "#")
        samples = lines.integer(lines.take("the count"), "the count")
        code = lines.integer(lines.take("the class id"), "the class id") if has_ids else None
        means = lines.take("the means")
        size = lines.band_count(size or len(means.split()))
        mean = lines.numbers(size, "the means", means)
        lower = np.zeros((size, size))
        for row in range(size):
            lower[row, : row + 1] = lines.numbers(row + 1, f"row {row + 1} of the covariance")
        part = ImportedGaussian(mean, lower + np.tril(lower, -1).T)
        classes.append(ImportedClass([part], code, name, max(samples, 0), _colour(lines)))
    return Imported(classes, labels or [None] * size, relative_step=_STEP)


def read_sigset(lines: Lines) -> Imported:
    _version(lines, newest=1)
    lines.take("the title", "title:")
    tag, value = _tagged(lines, "the bands")
    labels = value.split() if tag == "semantic_labels" else []
    size = lines.band_count(len(labels) or lines.integer(value, "the number of bands"))
    classes = []
    while lines.peek():
        if _tagged(lines, "a class")[0] == "class":
            classes.append(_sigset_class(lines, size))
    return Imported(classes, labels or [None] * size, relative_step=_STEP)


def _version(lines: Lines, newest: int) -> int:
    """The format's version: 0 for GRASS 7 and older, which wrote none."""
    if not lines.peek().isdigit():
        return 0
    if (version := lines.integer(lines.take("the version"), "the version")) > newest:
        raise lines.refusal(f"Version {version} is newer than {newest}", "Upgrade bayesmap.")
    return version


def _colour(lines: Lines) -> str | None:
    if not lines.peek() or lines.peek().startswith("#"):
        return None
    levels = lines.numbers(3, "the colour").clip(0, 1)
    return f"#{bytes(round(level * 255) for level in levels).hex()}"


def _tagged(lines: Lines, wanted: str) -> tuple[str, str]:
    tag, _, value = lines.take(wanted).partition(":")
    return tag.strip().lower(), value.strip()


def _sigset_class(lines: Lines, size: int) -> ImportedClass:
    code, name, parts = None, "", []
    while (entry := _tagged(lines, "`endclass:`"))[0] != "endclass":
        match entry:
            case "classnum", value:
                code = lines.integer(value, "the class id")
            case "classtitle", value:
                name = value
            case "subclass", _:
                parts.append(_subclass(lines, size))
            case "class", _:
                raise lines.refusal("A class starts before the last one's `endclass:`")
    if not parts:
        raise lines.refusal(f"Class {code} has no subclass")
    return ImportedClass(parts, code, name)


def _subclass(lines: Lines, size: int) -> ImportedGaussian:
    counts = {"pi": 1, "means": size, "covar": size * size}
    found = {}
    while (entry := _tagged(lines, "`endsubclass:`"))[0] != "endsubclass":
        tag, value = entry
        if tag in found:
            raise lines.refusal(f"The subclass has a second `{tag}:`")
        if tag in counts:
            found[tag] = lines.numbers(counts[tag], f"`{tag}:`", value)
    if missing := [tag for tag in counts if tag not in found]:
        raise lines.refusal(f"The subclass has no `{missing[0]}:`")
    return ImportedGaussian(
        found["means"], found["covar"].reshape(size, size), float(found["pi"][0])
    )
