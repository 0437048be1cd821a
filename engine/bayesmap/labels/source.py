"""What training and assessment ask of labels on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from rasterio.windows import Window

from bayesmap.labels.class_column import Label
from bayesmap.labels.marks import Marks
from bayesmap.types import Integers
from bayesmap.vectors.table import Table


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """The labelled pixels of a window, counted from its corner."""

    rows: Integers
    columns: Integers
    codes: Integers
    """`Areas.label` tells what a code stands for."""
    features: Integers
    """The row of the areas' table that labels each pixel; -1 in a label raster."""
    overlapping: int = 0
    """Pixels left out because different classes claim them."""
    negative: int = 0
    """Pixels of a label raster that were left out for a negative id."""
    zeros: int = 0
    """Pixels of a label raster that were left out for holding 0."""


class Areas:
    """What every source of labels offers. It pickles, and threads may share it."""

    name: str
    classes: tuple[Label, ...] = ()
    """Those known before reading; a label raster's are found in its windows."""
    table: Table | None = None
    only_points = False
    notes: tuple[str, ...] = ()
    remedy: str
    """What to do if training finds too few classes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def label(self, code: int) -> Label:
        return self.classes[code]

    def touched(self, windows: Sequence[Window]) -> Sequence[Window]:
        """The windows that may hold labels."""
        return windows

    def cover(self, window: Window) -> LabelledPixels:
        raise NotImplementedError

    def marks(self) -> Marks:
        """Hashes by which these labels can be known again."""
        raise NotImplementedError

    def outline(self, feature: int, row: int, column: int) -> Any:
        """The shape, in columns and rows, of this feature or of a raster's region at this pixel."""
        raise NotImplementedError
