"""Training pixels that are already in memory: a table of samples, or arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmap.bands import Band, Inputs, find_bands, name_bands
from bayesmap.errors import InputError
from bayesmap.labels.class_column import UNLABELLED, Label, label_rows
from bayesmap.labels.samples import read_samples
from bayesmap.options import RunOptions, SceneOptions
from bayesmap.theory.spec import check_size
from bayesmap.training.statistics import NO_AREA, RASTER_AREA, Sample
from bayesmap.training.tally import Batch, Tally
from bayesmap.vectors.table import Table

_FOR_ARRAYS = ("bands", "nodata", "scale", "offset")


@dataclass(frozen=True)
class Rows:
    """Labelled pixels as they are stored, with the used bands of `inputs`."""

    name: str
    stored: Sample
    inputs: Inputs
    classes: tuple[Label, ...]
    notes: tuple[str, ...] = ()
    nodata: tuple[float | None, ...] = ()
    """One for each used band."""

    def gather(self, tally: Tally, _run: RunOptions) -> None:
        check_size(1, 1, 0, len(self.inputs.used))
        pixels = self.stored.points
        invalid = ~np.isfinite(pixels)
        for band, value in enumerate(self.nodata):
            if value is not None:
                invalid[band] |= pixels[band] == value
        valid = ~invalid.any(axis=0)
        tally.notes += self.notes
        if not valid.all():
            tally.notes.append(f"Skipped {(~valid).sum():,} sample(s) that hold nodata.")
        if valid.any():
            batch = Batch.of(self.stored[valid], self.inputs.used_bands)
            tally.add(batch, dict(enumerate(self.classes)))
        for code, label in enumerate(self.classes):
            if tally.has_pixels(label):
                continue
            if (own := self.stored.codes == code).any():
                tally.excuse_by_band(label, self.inputs, int(invalid[:, own].sum(axis=1).argmax()))
            else:
                tally.excuse(label, "its areas hold no pixel of their own. Check where they lie.")

    def numbered(self, number: int) -> Rows:
        places = self.stored.places.copy()
        places[0] = number
        return replace(self, stored=replace(self.stored, places=places))

    def narrowed(self, positions: tuple[int, ...], inputs: Inputs) -> Rows:
        stored = replace(self.stored, points=self.stored.points[list(positions)])
        nodata = self.nodata and tuple(self.nodata[at] for at in positions)
        return replace(self, stored=stored, inputs=inputs, nodata=nodata)


def table_rows(table: Table, field: str | None) -> Rows:
    samples = read_samples(table, field)
    inputs = Inputs.from_bands(name_bands([band.name for band in samples.bands], table.name))
    stored = Sample.from_rows(samples.pixels, samples.codes, samples.groups)
    return Rows(table.name, stored, inputs, samples.classes, samples.notes)


def as_samples_of(rows: Rows, inputs: Inputs) -> Rows:
    """A table's columns as the bands of the scene that it was drawn from."""
    rows = rows.narrowed(inputs.match(rows.inputs.bands), inputs)
    if not any(band.is_scaled for band in inputs.used_bands):
        return rows
    if not (rows.stored.points % 1).any():
        note = f"{rows.name} holds whole numbers; applied the scene's scale and offset to them."
        return replace(rows, notes=(*rows.notes, note))
    scale, offset = np.array([(band.scale, band.offset) for band in inputs.used_bands]).T[..., None]
    return replace(rows, stored=replace(rows.stored, points=(rows.stored.points - offset) / scale))


def with_options(rows: Rows, options: SceneOptions) -> Rows:
    """With --bands, --nodata, --scale and --offset applied; the others need a raster."""
    if others := [name for name in options.given() if name not in _FOR_ARRAYS]:
        flag = others[0].replace("_", "-")
        raise InputError(
            f"--{flag} needs a scene on disk, not {rows.name}. Leave it out.", (others[0],)
        )
    bands = list(rows.inputs.bands)
    used = find_bands(bands, options.bands) if options.bands else rows.inputs.used
    for key, values in (("scale", options.scale), ("offset", options.offset)):
        if values and len(values) not in (1, len(used)):
            raise InputError(f"--{key} has {len(values)} values. Give 1, or {len(used)}.", (key,))
        for at, value in zip(used, (values or ()) * len(used), strict=False):
            bands[at] = replace(bands[at], **{key: value})  # type: ignore[arg-type]
    rows = rows.narrowed(used, Inputs(tuple(bands), used))
    if isinstance(options.nodata, int | float):
        return replace(rows, nodata=(options.nodata,) * len(used))
    return rows


def array_rows(
    pixels: Any, labels: Any, bands: tuple[Band, ...] = (), nodata: tuple[float | None, ...] = ()
) -> Rows:
    """Pixels (bands, ...) with labels (...). In an image of ids with no mask, 0 is unlabelled."""
    pixels = np.asanyarray(pixels)
    has_mask, labels, notes = np.ma.isMaskedArray(labels), np.ma.asarray(labels), []
    if pixels.ndim == 2 and labels.shape != pixels.shape[1:] and labels.shape == pixels.shape[:1]:
        pixels, bands, nodata = pixels.T, (), ()
        notes.append("Took the rows of the array as samples; `predict` takes bands first.")
    if pixels.dtype.kind not in "iuf" or not labels.size or pixels.shape[1:] != labels.shape:
        raise InputError(
            f"Pixels of shape {pixels.shape} ({pixels.dtype}) do not go with labels of shape "
            f"{labels.shape}. Give numbers (bands, ...), and a label for each pixel."
        )
    is_image, labelled = labels.ndim > 1, ~np.ma.getmaskarray(labels)
    if is_image and not has_mask and labels.dtype.kind in "iuf":
        labelled &= labels.data != 0
    if not (cells := np.flatnonzero(labelled)).size:
        raise InputError("Every label is 0 or masked, which means unlabelled. Label some pixels.")
    table = Table.from_attributes("the labels", [("class", labels.data.ravel()[cells])])
    labelling = label_rows(table, "class")
    known = labelling.codes != UNLABELLED
    if not known.all():
        notes.append(f"Skipped {(~known).sum():,} sample(s) with no class.")
    cells = cells[known]
    points = pixels[(slice(None), *np.unravel_index(cells, labels.shape))]
    if np.ma.is_masked(points):
        points = points.astype(np.float64).filled(np.nan)
    places = np.stack([0 * cells, *np.divmod(cells, labels.shape[-1] if is_image else 1)])
    areas = np.full(len(cells), RASTER_AREA if is_image else NO_AREA)
    stored = Sample(np.asarray(points), labelling.codes[known], areas, places)
    inputs = Inputs.from_bands(bands or [Band()] * len(pixels))
    return Rows("an array", stored, inputs, labelling.classes, (*labelling.notes, *notes), nodata)
