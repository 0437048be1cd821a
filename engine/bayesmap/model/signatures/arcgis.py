"""ArcGIS `.gsg` signature files."""

from __future__ import annotations

from pathlib import PureWindowsPath

import numpy as np

from bayesmap.model.signatures.imported import Imported, ImportedClass, ImportedGaussian
from bayesmap.model.signatures.lines import Lines

_STEP = 1e-6
"""ArcGIS writes seven significant digits."""


def read(lines: Lines) -> Imported:
    lines.comment = "#"
    size = lines.band_count(lines.integer(lines.take("the layer count", "/*"), "the layer count"))
    layers = [lines.take("a layer", "/*").split(maxsplit=1)[1:] for _ in range(size)]
    _, count, _, parametric = lines.numbers(4, "the type and the counts")
    if parametric != size or "covariance" not in lines.text.lower():
        raise lines.refusal(
            "The file lacks covariances",
            "Create the signatures with Compute covariance matrices checked.",
        )
    classes = []
    while lines.peek():
        classes.append(_class(lines, size))
    if len(classes) != count:
        raise lines.refusal(f"The header counts {count:g} classes, but {len(classes)} follow")
    names = [PureWindowsPath(layer[0]).name if layer else None for layer in layers]
    return Imported(classes, names, relative_step=_STEP)


def _class(lines: Lines, size: int) -> ImportedClass:
    code, samples, name, *_ = [*lines.take("a class").split(maxsplit=2), "", ""]
    identity = lines.integer(code, "the class id"), name, lines.integer(samples, "the cell count")
    mean = lines.numbers(size, "the means")
    # Each row is led by its number.
    rows = [lines.numbers(size + 1, f"row {row + 1} of the covariance") for row in range(size)]
    return ImportedClass([ImportedGaussian(mean, np.array(rows)[:, 1:])], *identity)
