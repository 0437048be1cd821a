"""ENVI's regions of interest, which are recognised only to say what to export instead."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from bayesmap.errors import InputError

_START = re.compile(rb"<RegionsOfInterest\b|;\s*(ENVI Output of ROIs|Number of ROIs|ROI name)")


def refuse_envi_roi(path: str) -> None:
    """Refuse a binary `.roi` file, ROI XML, or ROIs exported as text."""
    with suppress(OSError), Path(path).open("rb") as file:
        if path.lower().endswith(".roi") or _START.search(file.read(512)):
            raise InputError(
                f"{path} holds ENVI regions of interest (ROIs), which bayesmap does not read. In "
                "ENVI's ROI Tool, export them to a shapefile, or make a classification image from "
                "them, and give that."
            )
