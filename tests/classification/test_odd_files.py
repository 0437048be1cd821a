"""Every awkward real raster, from file to map, against GDAL's masks and scipy's densities."""

import numpy as np
import pytest
import rasterio

from bayesmap import EmptyError, Model, classify
from support.mapped import scipy_joint
from support.normal_models import normal_model

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
RASTERS = """
    RGB.byte.gcp.vrt RGB.byte.rpc.vrt RGB.byte.tif RGB.nc RGB2.byte.tif RGBA.byte.tif
    RGBA.uint16.tif T22HBD_20210122T133229_B04_10m.jp2 byte.tif cog_gcps.tif cog_nodata_nan.tif
    cog_rgb_mask.tif cog_scale.tif cogeo.tif derived_RGB.png derived_envi_bil.img float_nan.tif
    float_raster_with_nodata.tif goes.tif rotated.tif world.byte.tif
""".split()  # noqa: SIM905


def test_no_raster_is_left_out(data):
    sidecars = (".xml", ".msk", ".hdr", ".txt")
    present = {path.name for path in (data / "odd").iterdir() if path.suffix not in sidecars}
    assert present == {*RASTERS, "all-nodata.tif"}


def test_all_nodata_is_refused(data):
    with pytest.raises(EmptyError, match="no valid pixel"):
        classify(
            data / "odd/all-nodata.tif", Model(normal_model((np.zeros(3), np.eye(3)))), bands="1-3"
        )


def physical_pixels(path):
    """(bands, h, w) values, where GDAL holds them valid, and the georeferencing."""
    with rasterio.open(path) as raster:
        if raster.subdatasets:
            values, valid, places = zip(*map(physical_pixels, raster.subdatasets), strict=True)
            return np.concatenate(values), np.all(valid, axis=0), places[0]
        bands = [n for n, kind in enumerate(raster.colorinterp, 1) if kind.name != "alpha"]
        stored = raster.read(bands, masked=True)
        units = np.array([raster.scales, raster.offsets])[:, : len(bands), None, None]
        values = stored.data * units[0] + units[1]
        valid = ~np.ma.getmaskarray(stored).any(axis=0) & np.isfinite(values).all(axis=0)
        return values, valid, georeferencing(raster)


def georeferencing(raster):
    points = [(p.row, p.col, p.x, p.y) for p in raster.gcps[0]]
    rpcs = raster.rpcs and np.float32(raster.rpcs.line_num_coeff).tolist()
    return raster.transform, raster.gcps[1] or raster.crs, points, rpcs


@pytest.mark.parametrize("name", RASTERS)
def test_an_odd_raster_is_mapped_as_scipy_maps_it(data, tmp_path, name):
    values, valid, place = physical_pixels(data / "odd" / name)
    sample = values[:, valid][:, :: valid.sum() // 5000 + 1]
    halves = np.array_split(sample[:, sample.sum(axis=0).argsort()], 2, axis=1)
    ridge = np.eye(len(values)) * (sample.var() / 100 or 1)
    spec = normal_model(
        *((half.mean(axis=1), np.cov(half) + ridge) for half in halves), priors=(2, 3)
    )
    summary = classify(data / "odd" / name, Model(spec), tmp_path / "map.tif")
    if any("fill" in note for note in summary.notes):
        valid &= values.any(axis=0)
    with rasterio.open(tmp_path / "map.tif") as made:
        labels = made.read(1)
        assert georeferencing(made) == place
    assert np.array_equal(labels > 0, valid)
    step = max(labels.shape) // 400 + 1
    some = valid[::step, ::step]
    joint = scipy_joint(spec, values[:, ::step, ::step][:, some][:, None])
    assert np.array_equal(labels[::step, ::step][some], joint.argmax(axis=0)[0] + 1)
