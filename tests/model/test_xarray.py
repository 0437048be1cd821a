import datetime
from dataclasses import replace

import numpy as np
import pytest
import rioxarray
import xarray as xr

from bayesmap import InputError, Model
from bayesmap.bands import Band, Inputs
from support.normal_models import normal_model, random_classes, scipy_log_densities
from support.rasters import TEN_METRES, UTM, read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("ignore:(Scales|Offsets) differ")

NAMES, COLOURS = ("B03", "B04", "B08"), ("green", "red", "nir")
BANDS = tuple(Band(name, colour, 1e-3, -10) for name, colour in zip(NAMES, COLOURS, strict=True))
SPEC = replace(normal_model(*random_classes(0, 4, 3)), inputs=Inputs.from_bands(BANDS))
MODEL = Model(SPEC)
STORED = np.random.default_rng(0).integers(7000, 13_000, (3, 6, 10)).astype(np.uint16)
STORED[1, 0, 0] = 0
PHYSICAL = np.where(STORED, STORED * 1e-3 - 10, np.nan)
TRUTH = scipy_log_densities(SPEC, STORED.reshape(3, -1) * 1e-3 - 10).argmax(0).reshape(6, 10) + 1
TRUTH[0, 0] = 0


@pytest.fixture
def scene(tmp_path):
    """The bands in another order, behind one more, and one of them with its own scale."""
    pixels = np.stack([STORED[0] * 0, STORED[2] * 2, STORED[0], STORED[1]])
    return write_raster(
        tmp_path / "scene.tif",
        pixels,
        names=("B02", "B08", "B03", "B04"),
        scales=(1e-3, 5e-4, 1e-3, 1e-3),
        offsets=(-10,) * 4,
        nodata=0,
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"masked": True}, {"mask_and_scale": True}, {"band_as_variable": True}, {"chunks": 4}],
)
def test_rioxarray(scene, settings, tmp_path):
    source = rioxarray.open_rasterio(scene, **settings)
    labels = MODEL.predict(source)
    assert (labels.dims, bool(labels.chunks)) == (("y", "x"), "chunks" in settings)
    assert (labels.rio.crs, labels.rio.transform(), labels.rio.nodata) == (UTM, TEN_METRES, 0)
    labels.rio.to_raster(tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], TRUTH)


def test_a_selection_keeps_each_bands_own_name_and_scale(scene):
    source = rioxarray.open_rasterio(scene)
    assert np.array_equal(MODEL.predict(source.sel(band=[4, 2, 3])), TRUTH)
    assert np.array_equal(MODEL.predict(source.sel(band=[4, 3, 2, 1])), TRUTH)
    assert np.array_equal(MODEL.predict(xr.open_dataset(scene, engine="rasterio")), TRUTH)
    with pytest.raises(InputError, match=r"missing.*B08"):
        MODEL.predict(source.sel(band=[1, 3, 4]))


def test_posteriors_are_labelled_by_class(scene, tmp_path):
    posteriors = MODEL.posteriors(rioxarray.open_rasterio(scene))
    assert posteriors.class_id.values.tolist() == [1, 2, 3, 4]
    second = posteriors.sel(class_name="b").values
    assert second == pytest.approx(MODEL.posteriors(PHYSICAL)[1], abs=1e-4, nan_ok=True)
    posteriors.rio.to_raster(tmp_path / "posteriors.tif")
    assert read_raster(tmp_path / "posteriors.tif").shape == (4, 6, 10)


def test_a_scale_of_one_is_no_scale_and_keywords_win(tmp_path):
    source = rioxarray.open_rasterio(write_raster(tmp_path / "bare.tif", STORED))
    with pytest.raises(InputError, match="no scale"):
        MODEL.predict(source)
    assert np.array_equal(MODEL.predict(source, scale=1e-3, offset=-10, nodata=0), TRUTH)


@pytest.mark.parametrize("decoded", [False, True])
def test_a_model_in_stored_units_gets_stored_values(tmp_path, decoded):
    path = write_raster(tmp_path / "a.tif", PHYSICAL, scales=(4,) * 3, offsets=(1,) * 3)
    model = Model(replace(SPEC, inputs=Inputs(BANDS, (0, 1, 2), stored_units=True)))
    source = rioxarray.open_rasterio(path, mask_and_scale=decoded)
    assert np.array_equal(model.predict(source), TRUTH)


def test_other_dimensions_are_kept_wherever_the_bands_are():
    cube = xr.DataArray(
        np.stack([PHYSICAL, PHYSICAL[:, ::-1]]),
        {"time": [10, 20], "band": list(COLOURS)},
        ("time", "band", "y", "x"),
    )
    for source in (cube, cube.transpose(..., "band").chunk(2), cube.to_dataset("band").chunk(4)):
        labels = MODEL.predict(source)
        assert (labels.dims, list(labels.coords)) == (("time", "y", "x"), ["time"])
        assert np.array_equal(labels, [TRUTH, TRUTH[::-1]])


def test_variables_may_differ_in_type_and_dimensions():
    red = np.nan_to_num(PHYSICAL[1], nan=-9999.9).astype(np.float32)
    source = xr.Dataset(
        {
            "crs": ((), 0),
            "red": (("x", "y"), red.T, {"nodata": -9999.9}),
            "green": (("time", "y", "x"), [PHYSICAL[0]] * 2),
            "nir": (("y", "x"), STORED[2], {"scale_factor": 1e-3, "add_offset": -10}),
        }
    )
    assert np.array_equal(MODEL.predict(source), [TRUTH, TRUTH])


def test_integers_whose_offset_changes_between_dates_are_refused():
    units = [[{"scale": 1e-3, "offset": offset}] * 3 for offset in (0, -10)]
    coords = {"band": list(NAMES), "raster:bands": (("time", "band"), units)}
    cube = xr.DataArray(np.stack([STORED] * 2), coords, ("time", "band", "y", "x"))
    with pytest.raises(InputError, match="no scale"):
        MODEL.predict(cube)
    assert np.array_equal(MODEL.predict(cube.isel(time=1), nodata=0), TRUTH)


def test_a_one_band_model_takes_an_array_with_no_band_dimension():
    source = xr.DataArray([[0.2, 0.7]], dims=("y", "x"))
    assert Model(normal_model((0, 1), (1, 1))).predict(source).values.tolist() == [[1, 2]]


@pytest.fixture
def item(tmp_path):
    pystac = pytest.importorskip("pystac")
    grid = {"proj:epsg": 32633, "proj:shape": [6, 10], "proj:transform": list(TEN_METRES)[:6]}
    ring = [[14.9, 36.1], [15.1, 36.1], [15.1, 36.2], [14.9, 36.2], [14.9, 36.1]]
    outline, date = {"type": "Polygon", "coordinates": [ring]}, datetime.datetime(2020, 1, 1)
    item = pystac.Item("a", outline, [14.9, 36.1, 15.1, 36.2], date, grid)
    item.stac_extensions = ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"]
    for row in (2, 0, 1):
        path = write_raster(tmp_path / f"{NAMES[row]}.tif", STORED[row], nodata=0)
        units = {"nodata": 0, "data_type": "uint16", "scale": 1e-3, "offset": -10}
        fields = {"eo:bands": [{"common_name": COLOURS[row]}], "raster:bands": [units]}
        kind = pystac.MediaType.COG
        item.add_asset(NAMES[row], pystac.Asset(str(path), None, None, kind, ["data"], fields))
    return item


def test_odc_stac(item):
    source = pytest.importorskip("odc.stac").load([item], chunks={"x": 4, "y": 4})
    with pytest.raises(InputError, match="no scale"):
        MODEL.predict(source)
    labels = MODEL.predict(source, scale=1e-3, offset=-10)
    assert (labels.odc.geobox, labels.odc.nodata) == (source.odc.geobox, 0)
    assert np.array_equal(labels, [TRUTH])


@pytest.mark.parametrize(
    "settings", [{}, {"rescale": False, "dtype": "uint16", "fill_value": np.uint16(0)}]
)
def test_stackstac(item, settings):
    source = pytest.importorskip("stackstac").stack([item.to_dict()], **settings)
    labels = MODEL.predict(source)
    assert (labels.dims, labels.rio.crs) == (("time", "y", "x"), UTM)
    assert np.array_equal(labels, [TRUTH])
