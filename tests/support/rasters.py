"""Small rasters for tests."""

import warnings

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.transform import Affine

UTM = "EPSG:32633"
TEN_METRES = Affine(10, 0, 500_000, 0, -10, 4_000_000)


def write_raster(
    path, pixels, *, names=None, scales=None, offsets=None, mask=None, block=None, **profile
):
    """Write (bands, h, w) or (h, w) pixels and return the path.

    The default is a GeoTIFF of 10 m pixels in UTM; `crs=None, transform=None` gives a bare image.
    `block` is a tile size and `mask` is true where valid. Other keywords go to rasterio.
    """
    pixels = np.asarray(pixels)
    pixels = pixels[None] if pixels.ndim == 2 else pixels
    count, height, width = pixels.shape
    defaults = {"driver": "GTiff", "crs": UTM, "transform": TEN_METRES, "dtype": pixels.dtype}
    if block:
        defaults |= {"tiled": True, "blockxsize": block, "blockysize": block}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        size = {"count": count, "height": height, "width": width}
        with rasterio.open(path, "w", **size, **defaults | profile) as raster:
            for key, value in {"descriptions": names, "scales": scales, "offsets": offsets}.items():
                if value is not None:
                    setattr(raster, key, value)
            raster.write(pixels)
            if mask is not None:
                raster.write_mask(np.asarray(mask, bool))
    return path


def read_raster(path):
    """All the pixels of a raster, as (bands, h, w)."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with rasterio.open(path) as raster:
            return raster.read()
