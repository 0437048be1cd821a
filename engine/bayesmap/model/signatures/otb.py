"""The model of OTB's `bayes` classifier, which is OpenCV's NormalBayesClassifier.

The file is not standard YAML, and can exceed the size limit for YAML, so it is read by lines.
"""

from __future__ import annotations

import re

import numpy as np

from bayesmap.model.signatures.imported import Imported, ImportedClass, ImportedGaussian
from bayesmap.model.signatures.lines import Lines
from bayesmap.types import Floats

_MATRIX_KEYS = ("rows", "cols", "dt", "data")


def read(lines: Lines) -> Imported:
    if "opencv_ml_nbayes:" not in lines.text:
        raise lines.refusal(
            "This OTB model is not a Bayes classifier",
            "Train with -classifier bayes, or with bayesmap train.",
        )
    sections = _sections(lines)

    def matrices(key: str, count: int, size: int | None = None) -> list[Floats]:
        found = sections.get(key, [])
        if len(found) != count or any(size not in (None, len(each)) for each in found):
            raise lines.refusal(f"`{key}` is missing or incomplete")
        return found

    total = lines.band_count(int(matrices("var_all", 1, 1)[0][0]))
    size = lines.band_count(int(matrices("var_count", 1, 1)[0][0]))
    ids = matrices("cls_labels", 1)[0]
    counts, means, inverses = (
        matrices(key, len(ids), size) for key in ("count", "avg", "inv_eigen_values")
    )
    if not all(inverse.min() > 0 for inverse in inverses):
        raise lines.refusal("`inv_eigen_values` must be above 0")
    rotations = np.reshape(matrices("cov_rotate_mats", len(ids), size**2), (-1, size, size))
    classes = [
        ImportedClass(
            [ImportedGaussian(mean, axes.T / inverse @ axes)], int(code), samples=int(count[0])
        )
        for code, count, mean, inverse, axes in zip(
            ids, counts, means, inverses, rotations, strict=True
        )
    ]
    used = tuple(map(int, matrices("var_idx", 1, size)[0])) if sections.get("var_idx") else None
    return Imported(classes, [None] * total, relative_step=1e-12, used=used)


def _sections(lines: Lines) -> dict[str, list[Floats]]:
    """Under each of the classifier's keys, its number or the data of its matrices."""
    sections: dict[str, list[Floats]] = {}
    current: list[Floats] = []
    while lines.peek():
        key, _, value = lines.take("a key").partition(":")
        if key == "data":
            rows = [value]
            while "]" not in rows[-1]:
                rows.append(lines.take("the end of a matrix"))
            current.append(np.array(lines.parse(re.sub(r"[][,]", " ", " ".join(rows)), "a matrix")))
        elif key.isidentifier() and key not in _MATRIX_KEYS:
            current = sections[key] = []
            if value.strip().isdecimal():
                current.append(lines.numbers(1, key, value))
    return sections
