"""`--review`: the areas that tuning doubts, as a layer to open in a GIS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS

from bayesmap.errors import InputError
from bayesmap.grid import reproject_points
from bayesmap.options import ReviewOptions
from bayesmap.storage.publish import Publication, check_destination
from bayesmap.training.scenes import LabelledScene
from bayesmap.training.sources import TrainingSource
from bayesmap.training.tuning.run import Suspect
from bayesmap.vectors.write import write_features

_OWN_COLUMNS = {
    "source": object,
    "source_fid": np.int64,
    "labelled": object,
    "looks_like": object,
    "share": np.float64,
}
_RESERVED = {*_OWN_COLUMNS, "fid", "geom"}


def check_review(options: ReviewOptions, tunes: bool) -> None:
    """Refuse a review that could not be written."""
    if options.review is None:
        return
    if not tunes:
        message = "--review lists the areas that tuning doubts, and this run does not tune."
        raise InputError(f"{message} Give --tune, or leave out --review.", ("review",))
    check_destination(options.review, options.overwrite, "review")


def write_review(
    path: str,
    overwrite: bool,
    suspects: Sequence[Suspect],
    sources: Sequence[TrainingSource],
    names: Sequence[str],
) -> None:
    """A feature for each suspect, in the first scene's CRS. `names` are those of the classes."""
    grids = (each.scene.grid for each in sources if isinstance(each, LabelledScene))
    crs = next((grid.world_crs for grid in grids if grid.world_crs), None)
    shapes, records = [], []
    for suspect in suspects:
        source = sources[suspect.place[0]]
        shapes.append(_shape(source, suspect, crs) if isinstance(source, LabelledScene) else None)
        classes = {"labelled": names[suspect.labelled], "looks_like": names[suspect.looks_like]}
        records.append(_identity(source, suspect.area) | classes | {"share": suspect.share})
    keys = dict.fromkeys([*_OWN_COLUMNS, *(key for record in records for key in record)])
    # A GeoPackage's column names ignore letter case.
    spellings = {key.lower(): key for key in reversed(keys)}
    records = [{spellings[key.lower()]: cell for key, cell in each.items()} for each in records]
    columns = {
        key: _column([record.get(key) for record in records], _OWN_COLUMNS.get(key))
        for key in keys
        if key in spellings.values()
    }
    with Publication(overwrite) as publication:
        draft = publication.draft(path)
        write_features(draft, "areas", np.array(shapes, object), "Unknown", columns, crs)


def _shape(source: LabelledScene, suspect: Suspect, crs: CRS | None) -> Any:
    grid = source.scene.grid

    def on_ground(points: np.ndarray) -> np.ndarray:
        xs, ys = grid.to_world(*points.T)
        if crs and grid.world_crs and grid.world_crs != crs:
            xs, ys = reproject_points(grid.world_crs, crs, xs, ys)
        return np.column_stack([xs, ys])

    return shapely.transform(source.areas.outline(suspect.area, *suspect.place[1:]), on_ground)


def _identity(source: TrainingSource, area: int) -> dict[str, Any]:
    """The area's file, its id there and its attributes. A label raster's region has only a file."""
    table = source.areas.table if isinstance(source, LabelledScene) else source.groups
    if table is None:
        return {"source": source.name}
    attributes = {
        f"{name}_" if name.lower() in _RESERVED else name: values[area]
        for name, values in table.columns.items()
    }
    fid = None if table.fids is None else table.fids[area]
    return {"source": source.name, "source_fid": fid} | attributes


def _column(cells: Sequence[Any], dtype: Any) -> np.ma.MaskedArray:
    """Masked where a cell is None. Without a `dtype`, it is text unless all are numbers."""
    given = [cell for cell in cells if cell is not None]
    values = np.array(given, dtype)
    if values.dtype.kind not in "biuf":
        values = np.array(list(map(str, given)), object)
    column = np.ma.array(np.zeros(len(cells), values.dtype), mask=True)
    column[[at for at, cell in enumerate(cells) if cell is not None]] = values
    return column
