"""Class maps and reference points for tests."""

import json

import numpy as np
import pyogrio
import rasterio
import shapely

from bayesmap.maps.legend import read_legend
from bayesmap.scenes.open import open_scene
from support.rasters import UTM, write_raster


def write_class_map(path, ids, names=None, not_classes=(), **profile):
    """`names` maps ids to names. Nodata is 0 unless it is given."""
    write_raster(path, ids, **{"nodata": 0} | profile)
    if names:
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(
                BAYESMAP_CLASSES=json.dumps([[*entry, None] for entry in names.items()]),
                BAYESMAP_NOT_CLASSES=",".join(map(str, not_classes)),
            )
    return path


def write_shapes(path, shapes, crs=UTM, **columns):
    arrays = [np.asarray(values) for values in columns.values()]
    arrays = [each.astype(object) if each.dtype.kind == "U" else each for each in arrays]
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(str(path), wkb, arrays, list(columns), crs=crs, geometry_type="Unknown")
    return path


def read_shapes(path):
    """The geometries, and the columns by name."""
    meta, _, wkb, arrays = pyogrio.raw.read(str(path))
    return shapely.from_wkb(wkb), dict(zip(meta["fields"], arrays, strict=True))


def values_at(path, points):
    with rasterio.open(path) as raster:
        rows, columns = rasterio.transform.rowcol(
            raster.transform, *shapely.get_coordinates(points).T
        )
        return raster.read(1)[rows, columns]


def legend_of(path):
    with open_scene(path) as scene:
        return read_legend(scene.rasters[0])
