"""Arrays, datasets and STAC items as scenes, labels, masks and maps."""

import datetime

import dask.array as da
import geopandas
import numpy as np
import pystac
import pytest
import rasterio
import rioxarray
import shapely
import xarray as xr
from rasterio.control import GroundControlPoint
from rasterio.io import MemoryFile
from rasterio.transform import Affine

import bayesmap
from bayesmap import InputError
from support.jobs import local_cluster
from support.labels import train_plain
from support.rasters import TEN_METRES, UTM, read_raster, write_raster
from support.scenes import noise, read_all

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

TRUTH = np.repeat(np.uint8([1, 2, 3]), 20)[None].repeat(40, 0)
PIXELS = noise((3, 40, 60)) + TRUTH * np.uint16(1000)
COLOURS = ("green", "red", "nir")


@pytest.fixture
def path(tmp_path):
    return write_raster(tmp_path / "a.tif", PIXELS, names=COLOURS, scales=[1e-4] * 3, nodata=0)


@pytest.fixture
def cube(path):
    return rioxarray.open_rasterio(path).load()


@pytest.fixture
def labels(tmp_path):
    return rioxarray.open_rasterio(write_raster(tmp_path / "labels.tif", TRUTH)).load()


@pytest.mark.parametrize(
    ("select", "transform"),
    [
        ({}, TEN_METRES),
        ({"x": slice(5, 9), "y": slice(3, 4)}, Affine(10, 0, 500_050, 0, -10, 3_999_970)),
        ({"x": slice(None, None, 2)}, Affine(20, 0, 499_995, 0, -10, 4_000_000)),
        ({"y": slice(None, None, -1)}, Affine(10, 0, 500_000, 0, 10, 3_999_600)),
    ],
)
def test_the_grid_follows_the_coordinates(cube, select, transform):
    scene = read_all(cube.isel(select))
    assert (scene.grid.transform, scene.grid.crs) == (transform, UTM)
    assert np.array_equal(scene.pixels, cube.isel(select))


def test_a_slice_of_a_rotated_grid_keeps_its_place(tmp_path):
    rotated = Affine(8, 6, 500_000, 6, -8, 4_000_000)
    source = rioxarray.open_rasterio(write_raster(tmp_path / "r.tif", PIXELS, transform=rotated))
    assert read_all(source).grid.transform == rotated
    assert read_all(source[:, 5:, 3:]).grid.transform == Affine(8, 6, 500_054, 6, -8, 3_999_978)


def test_control_points_are_kept_and_give_no_hectares(tmp_path):
    corners = [(0, 0, 15, 46), (0, 60, 15.1, 46), (40, 0, 15, 45.9), (40, 60, 15.1, 45.9)]
    gcps = [GroundControlPoint(*corner) for corner in corners]
    path = write_raster(tmp_path / "g.tif", PIXELS, transform=None, crs="EPSG:4326", gcps=gcps)
    source = rioxarray.open_rasterio(path)
    assert read_all(source).grid == read_all(path).grid
    assert not read_all(source[:, 10:, 30:]).grid.is_georeferenced
    assert bayesmap.classify(source, training=TRUTH).classes[0].hectares is None


def test_other_ways_to_name_the_axes_and_the_crs(cube):
    by_cf = cube.copy(deep=True)
    del by_cf.spatial_ref.attrs["crs_wkt"], by_cf.spatial_ref.attrs["spatial_ref"]
    for source in (cube.rename(x="easting", y="northing"), cube.rename(x="X", y="Y"), by_cf):
        assert bayesmap.classify(source, training=TRUTH).classes[0].hectares == 8
    fine = (-175 + 1e-4 * np.arange(60)).astype("float32")
    assert read_all(cube.assign_coords(x=fine)).grid.pixel_size[1] == pytest.approx(1e-4, 0.01)


@pytest.mark.parametrize(
    "change",
    [
        lambda cube: cube.isel(x=[0, 1, 5, 6]),
        lambda cube: cube.assign_coords(x=np.cumsum(np.linspace(9.2, 10.8, 60))),
        lambda cube: cube.drop_vars("spatial_ref").assign_attrs(crs="the usual one"),
    ],
)
def test_georeferencing_that_cannot_be_used_is_noted(cube, change):
    scene = read_all(change(cube))
    assert scene.grid.crs is None and "no CRS" in scene.notes


def test_an_empty_selection_is_empty(cube):
    with pytest.raises(bayesmap.EmptyError):
        bayesmap.threshold(cube.sel(y=slice(0, 5_000_000)), bands=1)


def test_a_list_of_bands_keeps_their_nodata_and_grid(cube):
    cube = cube.where(cube.x > 500_100, 0)
    bands, whole = read_all(list(cube)), read_all(cube)
    assert (bands.grid, bands.bands, bands.valid.sum()) == (whole.grid, whole.bands, 2000)


@pytest.mark.parametrize("keyword", ["scene", "training", "mask"])
def test_the_file_behind_an_object_is_never_replaced(path, labels, keyword, tmp_path):
    other = rioxarray.open_rasterio(path) if keyword == "scene" else labels
    arguments = {"scene": PIXELS, "training": TRUTH} | {keyword: other[:, :]}
    with pytest.raises(InputError, match="one of the inputs"):
        bayesmap.classify(output=other.encoding["source"], overwrite=True, **arguments)


def test_one_selected_band_keeps_its_own_name_and_scale(tmp_path):
    path = write_raster(tmp_path / "b.tif", PIXELS, names=COLOURS, scales=[1, 2, 3])
    (band,) = read_all(rioxarray.open_rasterio(path).sel(band=3)).bands
    assert (band.name, band.scale) == ("nir", 3)


def test_a_map_needs_one_date(cube, labels):
    model = train_plain(cube, labels)
    assert bayesmap.classify(cube.expand_dims(time=1), model).classes[0].hectares == 8
    with pytest.raises(InputError, match="Select one date"):
        bayesmap.classify(cube.expand_dims(time=2), model)


class TestLabels:
    @pytest.mark.parametrize(
        "change",
        [
            lambda labels: labels.sortby("x", ascending=False),
            lambda labels: labels.squeeze().T,
            lambda labels: labels.isel(x=slice(10, 50), y=slice(5, 30)),
            lambda labels: labels.squeeze().copy(data=np.array(["", "a", "b", "c"])[TRUTH]),
        ],
    )
    def test_they_are_placed_by_their_coordinates(self, cube, labels, change):
        assert np.array_equal(train_plain(cube, change(labels)).predict(cube), TRUTH)

    def test_plain_labels_follow_the_objects_own_order_of_dimensions(self, cube):
        model = train_plain(cube.transpose("band", "x", "y"), TRUTH.T)
        assert model == train_plain(cube, TRUTH)

    def test_each_date_may_have_its_own(self, cube, labels):
        series = xr.concat([cube, cube.copy(data=PIXELS[..., ::-1])], "time")
        series = series.assign_coords(time=[1, 2])
        truth = np.stack([TRUTH, TRUTH[:, ::-1]])
        placed = xr.DataArray(truth, {"time": [1, 2], "y": cube.y, "x": cube.x}, ("time", "y", "x"))
        for given in (truth, placed, placed.sortby("time", ascending=False).transpose("x", ...)):
            assert np.array_equal(train_plain(series, given).predict(series), truth)
        assert (
            train_plain(np.stack([PIXELS] * 2, 1), np.stack([TRUTH] * 2)).classes[0].samples == 1600
        )

    def test_0_is_a_class_beside_a_nodata_that_xarray_has_masked(self, cube, tmp_path):
        path = write_raster(tmp_path / "ids.tif", TRUTH - 1, nodata=255)
        model = train_plain(cube, rioxarray.open_rasterio(path, masked=True))
        assert list(model.legend) == [0, 1, 2]

    def test_a_file_takes_labels_in_an_array(self, path, labels):
        assert train_plain(path, TRUTH) == train_plain(path, labels)


class TestUnits:
    @pytest.mark.parametrize("chunks", [None, 20])
    @pytest.mark.parametrize(
        "change", [lambda c: c / 10_000, lambda c: c.astype(float).drop_attrs()]
    )
    def test_attributes_that_contradict_the_values_are_refused(self, cube, change, chunks):
        model, wrong = train_plain(cube, TRUTH), change(cube.chunk(chunks) if chunks else cube)
        if wrong.attrs or wrong.max() > 1:
            with pytest.raises(InputError, match="Pass the scale"):
                model.predict(wrong).compute()
        right = 1e-4 if wrong.max() > 1 else 1
        assert np.array_equal(model.predict(wrong, scale=right), TRUTH)

    def test_zeros_say_nothing_of_the_units(self, cube):
        empty = cube.copy(data=np.zeros(PIXELS.shape)).drop_attrs()
        assert train_plain(cube, TRUTH).predict(empty).shape == TRUTH.shape


class TestMasks:
    def test_xarray_gives_xarray_with_its_other_dimensions(self, cube):
        series = xr.concat([cube, cube.copy(data=PIXELS[..., ::-1])], "time").chunk(time=1)
        result = bayesmap.threshold(series, bands="nir", levels=3)
        mask = result.mask(series)
        assert (mask.dims, mask.rio.crs, mask.rio.nodata) == (("time", "y", "x"), UTM, 255)
        assert mask.chunks and np.array_equal(mask, [TRUTH - 1, TRUTH[:, ::-1] - 1])
        assert [area.pixels for area in result.classes] == [1600] * 3

    def test_a_files_thresholds_serve_for_its_pixels_in_any_form(self, path, cube):
        result = bayesmap.threshold(path, bands="nir", levels=3)
        decoded = rioxarray.open_rasterio(path, mask_and_scale=True)
        for pixels in (PIXELS, PIXELS[2], cube, cube.sel(band=[3, 1]), decoded):
            assert np.array_equal(result.mask(pixels), TRUTH - 1)

    def test_fill_is_nodata_as_in_the_written_mask(self, tmp_path):
        pixels = PIXELS.copy()
        pixels[:, :3], pixels[2, 9, 9] = 0, 0
        cube = rioxarray.open_rasterio(write_raster(tmp_path / "f.tif", pixels))
        mask = bayesmap.threshold(cube, tmp_path / "mask.tif", bands=3).mask(cube)
        assert np.array_equal(mask, read_raster(tmp_path / "mask.tif")[0])
        assert (mask == 255).sum() == 180


def test_clips_masks_and_prior_maps_may_be_objects(path, cube, labels):
    model = train_plain(path, TRUTH)
    box = geopandas.GeoSeries([shapely.box(500_000, 3_999_900, 500_300, 4_000_000)], crs=UTM)
    for clip in (box, box.to_frame("geometry").to_crs(4326)):
        assert [c.pixels for c in bayesmap.classify(cube, model, clip=clip).classes] == [
            200,
            100,
            0,
        ]
    for mask in (TRUTH == 2, (labels == 2).sortby("x", ascending=False)):
        assert [c.pixels for c in bayesmap.classify(path, model, mask=mask).classes] == [
            800,
            0,
            800,
        ]
    turned = cube.transpose("band", "x", "y")
    assert bayesmap.classify(turned, model, mask=TRUTH.T == 2).classes[1].pixels == 0
    posteriors = model.posteriors(cube).transpose("y", "x", ...)
    assert bayesmap.classify(turned, model, prior_map=posteriors).classes[1].pixels == 800
    priors = np.broadcast_to([[[0]], [[0]], [[1]]], PIXELS.shape)
    assert bayesmap.classify(path, model, prior_map=priors).classes[2].pixels == TRUTH.size


def test_a_predicted_map_keeps_its_names_and_is_assessed_in_any_form(cube, tmp_path):
    names = np.array(["", "open water", "forest", "bare soil"])[TRUTH]
    predicted = train_plain(cube, names).predict(cube)
    predicted.rio.to_raster(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as dataset:
        for source in (predicted, predicted.chunk(16), tmp_path / "map.tif", dataset):
            result = bayesmap.assess(source, names)
            assert (result.overall_accuracy, result.pairing[0].by) == (1, "name")
    assert bayesmap.assess(TRUTH, np.where(TRUTH == 3, 2, TRUTH)).overall_accuracy == 2 / 3


class TestDatasets:
    def test_one_with_no_file_is_read_in_place_and_left_open(self, path):
        with MemoryFile(path.read_bytes()) as memory, memory.open() as dataset:
            assert np.array_equal(read_all(dataset).pixels, PIXELS)
            assert not dataset.closed
            with local_cluster() as client, pytest.raises(InputError, match="Save it to a file"):
                bayesmap.threshold(dataset, bands=1, scheduler=client)
        with pytest.raises(InputError, match="is closed"):
            read_all(dataset)

    def test_an_overview_and_unsaved_changes_are_what_is_read(self, path):
        with rasterio.open(path, "r+") as dataset:
            dataset.build_overviews([2])
            dataset.write(PIXELS + 1)
            assert np.array_equal(read_all(dataset).pixels, PIXELS + 1)
        with rasterio.open(path, overview_level=0) as dataset:
            assert read_all(dataset).grid.shape == (20, 30)

    def test_its_file_is_never_replaced(self, path):
        with rasterio.open(path) as dataset, pytest.raises(InputError, match="one of the inputs"):
            bayesmap.threshold(dataset, path, bands=1, overwrite=True)


def test_a_pystac_item(tmp_path):
    item = pystac.Item("june", None, None, datetime.datetime(2020, 6, 1), {})
    for name, band in zip(COLOURS, PIXELS, strict=True):
        fields = {"eo:bands": [{"common_name": name}], "raster:bands": [{"scale": 0.5}]}
        file = write_raster(tmp_path / f"{name}.tif", band)
        item.add_asset(name, pystac.Asset(str(file), media_type="image/tiff", extra_fields=fields))
    assert np.array_equal(read_all(item).values, PIXELS * 0.5)
    item.set_self_href(str(tmp_path / "item.json"))
    item.make_asset_hrefs_relative()
    assert bayesmap.classify(item, training=TRUTH).classes[0].hectares == 8


class TestDask:
    def test_only_the_bands_and_chunks_under_the_labels_are_computed(self, monkeypatch):
        monkeypatch.setattr("bayesmap.training.run.sample_pixels", lambda *_: np.empty((2, 0)))
        computed, ids = set(), np.zeros((1024, 1024), "uint8")
        ids[:9, :9], ids[9:20, :9] = 1, 2

        def load(block, block_id):
            computed.add(block_id)
            return block

        pixels = da.from_array(noise((3, 1024, 1024)), (1, 512, 512))
        train_plain(pixels.map_blocks(load, meta=pixels._meta), ids, bands="1,3")
        assert computed == {(0, 0, 0), (2, 0, 0)}

    def test_a_statistic_of_the_whole_array_is_not_computed_for_each_block(self):
        calls, values = [], np.tile(PIXELS[0], (52, 35))[:2048, :2048]
        pixels = da.from_array(values, 512)
        pixels = pixels.map_blocks(lambda block: calls.append(1) or block, meta=pixels._meta)
        result = bayesmap.threshold(pixels - pixels.min(), levels=3)
        assert result.thresholds == bayesmap.threshold(values - values.min(), levels=3).thresholds
        assert len(calls) == 2 * 16

    def test_an_array_that_is_persisted_on_a_cluster(self):
        expected = bayesmap.threshold(PIXELS[0], levels=3)
        with local_cluster() as client, client.as_current():
            pixels = client.persist(da.from_array(PIXELS[0], 20) + 0)
            assert bayesmap.threshold(pixels, levels=3) == expected
            assert bayesmap.threshold(pixels, levels=3, scheduler=client) == expected
