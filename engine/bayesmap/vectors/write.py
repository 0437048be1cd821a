"""Writing features to a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from bayesmap.silence import ignoring
from bayesmap.storage.publish import write_error

FORMATS = {
    ".gpkg": ("GPKG", {}),
    ".geojson": ("GeoJSON", {}),
    ".shp": ("ESRI Shapefile", {}),
    ".fgb": ("FlatGeobuf", {"SPATIAL_INDEX": "NO"}),  # an index would sort the features
    ".csv": ("CSV", {"GEOMETRY": "AS_XY"}),
}


def write_features(
    path: Path,
    layer: str,
    shapes: NDArray[Any],
    geometry_type: str,
    columns: Mapping[str, Any],
    crs: CRS | None,
) -> None:
    """One layer, in the format that the name's ending gives. Masked values are left empty."""
    import pyogrio

    driver, settings = FORMATS[path.suffix.lower()]
    if driver == "GeoJSON" and crs and not crs.to_epsg(100):
        settings = {"RFC7946": "YES"}  # Without a code, only degrees say where the features are.
    try:
        with ignoring(Warning):  # A map may have no CRS.
            pyogrio.raw.write(
                os.fspath(path),
                shapely.to_wkb(shapes),
                [np.ma.getdata(each) for each in columns.values()],
                list(columns),
                field_mask=[np.ma.getmaskarray(each) for each in columns.values()],
                layer=layer,
                driver=driver,
                geometry_type=geometry_type,
                crs=crs.to_wkt() if crs else None,
                layer_options=settings,
            )
            # GDAL does not report every failed write.
            written = pyogrio.read_info(os.fspath(path), force_feature_count=True)["features"]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise write_error(path, error) from None
    if written != len(shapes):
        raise write_error(path, f"only {written:,} of {len(shapes):,} {layer} were stored")
