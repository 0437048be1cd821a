"""Wrap scene.tif as a mock Sentinel-2 Level-2A download in the current folder, for the tutorial."""

from pathlib import Path

import numpy as np
import rasterio

OFFSET = 1000
_LOSSLESS = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}


def write_product(safe, images, crs, corner):
    """`images` are (band, metres, pixels), in ESA's blocks of 1,024 or 640 pixels."""
    for band, metres, pixels in images:
        path = safe / f"GRANULE/L2A_T18SVG/IMG_DATA/R{metres}m/T18SVG_{band}_{metres}m.jp2"
        path.parent.mkdir(parents=True, exist_ok=True)
        block, (height, width) = 1024 if metres == 10 else 640, pixels.shape
        place = rasterio.Affine(metres, 0, corner[0], 0, -metres, corner[1])
        layout = _LOSSLESS | {"blockxsize": block, "blockysize": block, "dtype": pixels.dtype}
        with rasterio.open(
            path, "w", height=height, width=width, count=1, crs=crs, transform=place, **layout
        ) as image:
            image.write(pixels if band == "SCL" else pixels + OFFSET, 1)
    offsets = (f'<BOA_ADD_OFFSET band_id="{at}">{-OFFSET}</BOA_ADD_OFFSET>' for at in range(13))
    (safe / "MTD_MSIL2A.xml").write_text(
        "<Product><BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        f"{''.join(offsets)}</Product>"
    )


def main():
    with rasterio.open(Path(__file__).with_name("scene.tif")) as scene:
        images = [
            (band, 20, pixels[::2, ::2]) if band in ("B11", "B12") else (band, 10, pixels)
            for band, pixels in zip(scene.descriptions, scene.read(), strict=True)
        ]
        crs, corner = scene.crs, (scene.bounds.left, scene.bounds.top)
    rows, columns = np.indices((256, 256))
    is_cloud = np.hypot(rows - 225, columns - 225) < 20  # made up, to show the masking
    classes = np.where(is_cloud, 9, 7).astype("uint8")
    write_product(Path("S2A_MSIL2A_T18SVG.SAFE"), [*images, ("SCL", 20, classes)], crs, corner)


if __name__ == "__main__":
    main()
