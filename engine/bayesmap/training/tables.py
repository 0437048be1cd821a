"""Training pixels that lie on no grid: a table of samples, or an array with a list of labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmap.bands import Band, Inputs, band_units, find_bands, name_bands, with_units
from bayesmap.errors import InputError
from bayesmap.labels.class_column import UNLABELLED, Label, LabelNodata, label_values
from bayesmap.labels.marks import Marks, row_marks
from bayesmap.labels.samples import read_samples
from bayesmap.options import RunOptions, SceneOptions, TrainingOptions
from bayesmap.scenes.embeddings import decode_columns
from bayesmap.scenes.pixelwise import as_array
from bayesmap.theory.spec import check_size
from bayesmap.training.statistics import Sample
from bayesmap.training.tally import Batch, Tally
from bayesmap.types import is_xarray
from bayesmap.vectors.table import Table

_FOR_ARRAYS = ("bands", "nodata", "scale", "offset")


@dataclass(frozen=True)
class Rows:
    """Labelled pixels as they are stored, with the used bands of `inputs`."""

    name: str
    stored: Sample
    inputs: Inputs
    classes: tuple[Label, ...]
    remedy: str
    """What to do if training finds too few classes."""
    notes: tuple[str, ...] = ()
    nodata: tuple[float | None, ...] = ()
    """One for each used band."""
    groups: Table | None = None
    """A row for each area, where a table says which samples belong together."""
    marks: Marks = frozenset()

    def gather(self, tally: Tally, _run: RunOptions) -> None:
        check_size(1, 1, 0, len(self.inputs.used))
        pixels = self.stored.points
        invalid = ~np.isfinite(pixels)
        for band, value in enumerate(self.nodata):
            if value is not None:
                invalid[band] |= pixels[band] == value
        valid = ~invalid.any(axis=0)
        tally.notes += self.notes
        tally.remedy = self.remedy
        if not valid.all():
            tally.notes.append(f"Skipped {(~valid).sum():,} sample(s) that hold nodata.")
        if valid.any():
            batch = Batch.of(self.stored[valid], self.inputs.used_bands)
            tally.add(batch, dict(enumerate(self.classes)))
        for code, label in enumerate(self.classes):
            if tally.has_pixels(label):
                continue
            if (own := self.stored.codes == code).any():
                tally.explain_by_band(label, self.inputs, int(invalid[:, own].sum(axis=1).argmax()))
            else:
                tally.explain_empty(
                    label, "its areas hold no pixel of their own. Check where they lie."
                )

    def numbered(self, number: int) -> Rows:
        places = self.stored.places.copy()
        places[0] = number
        return replace(self, stored=replace(self.stored, places=places))

    def narrowed(self, positions: tuple[int, ...], inputs: Inputs) -> Rows:
        stored = replace(self.stored, points=self.stored.points[list(positions)])
        nodata = self.nodata and tuple(self.nodata[at] for at in positions)
        return replace(self, stored=stored, inputs=inputs, nodata=nodata)


def table_rows(table: Table, options: TrainingOptions, columns: list[str] | None = None) -> Rows:
    samples = read_samples(table, options.field, columns, options.label_nodata)
    inputs = Inputs.from_bands(name_bands([band.name for band in samples.bands], table.name))
    stored = Sample.from_rows(samples.pixels, samples.codes, samples.groups)
    return Rows(
        table.name,
        stored,
        inputs,
        samples.classes,
        samples.remedy,
        samples.notes,
        groups=samples.group_names,
        marks=row_marks(table),
    )


def as_samples_of(rows: Rows, inputs: Inputs) -> Rows:
    """A table's columns as the bands of the scene that it was drawn from."""
    rows = rows.narrowed(inputs.match(rows.inputs.bands), inputs)
    if not any(band.is_scaled for band in inputs.used_bands):
        return rows
    if not (rows.stored.points % 1).any():
        note = f"{rows.name} holds whole numbers; applied the scene's scale and offset to them."
        return replace(rows, notes=(*rows.notes, note))
    scale, offset = band_units(inputs.used_bands)[..., None]
    return replace(rows, stored=replace(rows.stored, points=(rows.stored.points - offset) / scale))


def with_options(rows: Rows, options: SceneOptions) -> Rows:
    """With --bands, --nodata, --scale and --offset applied; the others need a raster."""
    if others := [name for name in options.given() if name not in _FOR_ARRAYS]:
        flag = others[0].replace("_", "-")
        raise InputError(
            f"--{flag} needs an image, not the samples of {rows.name}. Leave it out.", (others[0],)
        )
    used = find_bands(rows.inputs.bands, options.bands) if options.bands else rows.inputs.used
    bands = with_units(rows.inputs.bands, options.scale, options.offset, used)
    rows = rows.narrowed(used, Inputs(bands, used))
    if options.nodata is None:
        return rows
    return replace(
        rows, nodata=() if isinstance(options.nodata, str) else (options.nodata,) * len(used)
    )


def array_rows(pixels: Any, labels: Any, unlabelled: LabelNodata = None) -> Rows:
    """Pixels (bands, n) with n labels. Samples first are accepted where the shapes show it."""
    labelling, notes = label_values(labels, unlabelled), []
    count = len(labelling.codes)
    bands: tuple[Band, ...] = ()
    nodata: tuple[float | None, ...] = ()
    if is_xarray(pixels):
        from bayesmap.scenes.xarray import XarrayBands

        array = XarrayBands.of(pixels, is_one_band=False)
        values = [each.values for each in array.aligned()]
        pixels, bands, nodata = values[0] if array.dimension else values, array.bands, array.nodata
    pixels = np.asanyarray(as_array(pixels))
    if pixels.ndim == 2 and pixels.shape[1] != count == len(pixels):
        pixels, bands, nodata = pixels.T, (), ()
        notes.append("Took the rows of the array as samples; `predict` takes bands first.")
    if pixels.dtype.kind not in "iuf" or pixels.shape[1:] != (count,):
        raise InputError(
            f"Pixels of shape {pixels.shape} ({pixels.dtype}) do not go with labels of shape "
            f"({count},). Give numbers (bands, ...), and a label for each pixel."
        )
    rows = np.flatnonzero(labelling.codes != UNLABELLED)
    if len(rows) < count:
        notes.append(f"Skipped {count - len(rows):,} sample(s) with no class.")
    points = pixels[:, rows]
    if np.ma.is_masked(points):
        points = points.astype(np.float64).filled(np.nan)
    if bands and not any(band.is_scaled for band in bands):
        floats = np.array(points, np.float64, order="C")
        points = floats if decode_columns([band.name for band in bands], floats) else points
    stored = Sample.from_rows(np.asarray(points), labelling.codes[rows])
    stored.places[1] = rows
    inputs = Inputs.from_bands(bands or [Band()] * len(pixels))
    said = (*labelling.notes, *notes)
    return Rows("<array>", stored, inputs, labelling.classes, labelling.remedy, said, nodata)
