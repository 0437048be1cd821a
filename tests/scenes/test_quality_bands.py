"""Quality bands are known by a word of their name."""

import numpy as np
import pytest

from bayesmap.scenes.open import open_scene
from support.rasters import write_raster
from support.scenes import noise


@pytest.mark.parametrize(
    ("name", "clear", "cloud", "bands", "masked"),
    [
        ("T18SVG_SCL_20m", 4, 9, 2, 20),
        ("LC08_QA_PIXEL", 21824, 22280, 2, 20),
        ("pixel_qa", 322, 480, 2, 20),
        ("QA60", 0, 1024, 2, 20),
        ("MSK_CLDPRB", 0, 90, 2, 0),
        ("QA_RADSAT", 0, 1, 2, 0),
        ("muscle", 4, 9, 3, 0),
        ("ndvi_scl_masked", 4, 9, 3, 0),
    ],
)
def test_a_quality_band_is_no_feature(tmp_path, name, clear, cloud, bands, masked):
    pixels = noise((3, 20, 20))
    pixels[2], pixels[2, 5] = clear, cloud
    with open_scene(write_raster(tmp_path / "a.tif", pixels, names=("B4", "B8", name))) as scene:
        valid = scene.read(scene.grid.window).valid
        assert (len(scene.bands), 0 if valid is None else np.sum(~valid)) == (bands, masked)
