"""A tiny Sentinel-2 Level-2A product."""

import numpy as np
from rasterio.transform import Affine

from support.rasters import write_raster
from support.scenes import noise

SIDE = 24
SIZES = {
    10: ["B02", "B03", "B04", "B08"],
    20: ["B02", "B03", "B04", "B05", "B06", "B07", "B8A", "B11", "B12", "SCL"],
    60: ["B01", "B09"],
}


def stored_band(name, size):
    """Reflectance times 10,000. The scene classes run from 0 to 11 along each row."""
    side = SIDE * 10 // size
    if name == "SCL":
        return np.tile(np.arange(side, dtype="uint8"), (side, 1))
    return noise((side, side), low=100, high=5000, seed=[size, *name.encode()])


def write_safe(folder, offset=0):
    """With offset=-1000, the same reflectances as processing baseline 04.00 stores them."""
    safe = folder / f"S2A_MSIL2A_20230101T000000_N0{400 if offset else 300}_T33SWV.SAFE"
    for size, names in SIZES.items():
        images = safe / "GRANULE" / "L2A_T33SWV" / "IMG_DATA" / f"R{size}m"
        images.mkdir(parents=True)
        for name in names:
            write_raster(
                images / f"T33SWV_20230101T000000_{name}_{size}m.jp2",
                stored_band(name, size) + (0 if name == "SCL" else -offset),
                transform=Affine(size, 0, 500_000, 0, -size, 4_000_000),
                driver="JP2OpenJPEG",
                reversible="YES",
                quality=100,
            )
    offsets = (f'<BOA_ADD_OFFSET band_id="{at}">{offset}</BOA_ADD_OFFSET>' for at in range(13))
    (safe / "MTD_MSIL2A.xml").write_text(
        "<Product><BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        f"{''.join(offsets) if offset else ''}</Product>"
    )
    return safe
