"""The class statistics that SAGA's supervised classification saves as XML."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesmap.errors import InputError
from bayesmap.model.signatures.imported import Imported, ImportedClass, ImportedGaussian
from bayesmap.model.signatures.lines import Lines
from bayesmap.types import Floats

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


_STEP = 1e-6
"""SAGA writes six decimal places."""


def read(lines: Lines) -> Imported:
    from xml.etree import ElementTree

    if "<!DOCTYPE" in lines.text:
        raise lines.refusal("The XML has a DOCTYPE, which SAGA does not write", "Remove it.")
    try:
        root = ElementTree.fromstring(lines.text.lstrip())
    except ElementTree.ParseError as error:
        lines.number = error.position[0]
        raise lines.refusal(f"This is not valid XML ({error})") from None
    size = lines.band_count(lines.integer(root.findtext("features/count", ""), "features/count"))
    classes = [_class(element, size, lines) for element in root.iterfind("classes/class")]
    # SAGA's id is the training field's value, as text.
    if all(re.fullmatch(r"[0-9]{1,9}(\.0*)?", each.name) for each in classes):
        classes = [replace(each, id=int(float(each.name)), name="") for each in classes]
    return Imported(classes, [None] * size, absolute_step=_STEP)


def _class(element: Element, size: int, lines: Lines) -> ImportedClass:
    name = element.findtext("id", "").strip()

    def numbers(tag: str, count: int) -> Floats:
        # Each row of a matrix is led by its number and a colon.
        words = [word for word in element.findtext(tag, "").split() if not word.endswith(":")]
        try:
            return np.array([float(word.replace(",", ".")) for word in words]).reshape(count)
        except ValueError:
            raise InputError(
                f"{lines.path}: <{tag}> of class '{name}' must hold {count} numbers. "
                "Save the statistics again."
            ) from None

    covariance = numbers("cov", size * size).reshape(size, size)
    return ImportedClass([ImportedGaussian(numbers("mean", size), covariance)], name=name)
