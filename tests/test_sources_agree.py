"""One input gives the same model, map and thresholds, whatever form it comes in."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import rasterio
import rioxarray
from rasterio.vrt import WarpedVRT

import bayesmap
from support.jobs import local_cluster
from support.rasters import read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

NAMES = ("blue", "green", "red", "nir")
SCALE, OFFSET = 1e-4, -0.1
SIZE_SWITCHES = {
    "scenes.sampling.WHOLE_BELOW_VALUES": 0,
    "scenes.fill._WHOLE_BELOW_PIXELS": 0,
    "scenes.memory.MAX_BYTES": 0,
    "scenes.raster.file.DIRECT_FROM_BYTES": 0,
    "scenes.pixelwise._SLAB_BYTES": 1 << 12,
    "thresholding.count._STRIP_PIXELS": 1 << 12,
    "tiling.windows._PIXELS": 1 << 12,
}


@pytest.fixture(scope="module")
def client():
    with local_cluster() as running:
        yield running


def random_scene(seed):
    """Patches of three classes with gaps of nodata, and a label for some of each."""
    random = np.random.default_rng(seed)
    height, width = random.integers(130, 200, 2)
    patches = random.integers(3, size=(10, 10))
    truth = patches.repeat(20, 0).repeat(20, 1)[:height, :width]
    means = random.uniform(1500, 3000, (4, 3))
    means[3] = 1300, 4000, 4600
    pixels = random.normal(means[:, truth], random.uniform(60, 200)).astype("uint16")
    pixels[:, random.random(truth.shape) < 0.02] = 0
    pixels[:, :9, :30] = 0
    return pixels, np.where(random.random(truth.shape) < 0.1, truth + 1, 0).astype("uint8")


def forms(folder, pixels):
    """Each form of the scene, with the options that say what it cannot."""
    units = {"nodata": 0, "scales": [SCALE] * 4, "offsets": [OFFSET] * 4}
    tiles = write_raster(
        folder / "a.tif", pixels, names=NAMES, block=32, compress="deflate", **units
    )
    one = {key: value[:1] if isinstance(value, list) else value for key, value in units.items()}
    bands = [
        write_raster(folder / f"{n}.tif", p, **one) for n, p in zip(NAMES, pixels, strict=True)
    ]
    bare = {"nodata": 0, "scale": SCALE, "offset": OFFSET}
    cube = rioxarray.open_rasterio(tiles).load()
    yield "file", tiles, {}
    yield "band files", bands, {}
    with rasterio.open(tiles) as dataset:
        yield "dataset", dataset, {}
        with WarpedVRT(dataset) as warped:
            yield "virtual dataset", warped, {"scale": SCALE, "offset": OFFSET, "scheduler": None}
    yield "numpy", pixels, bare
    yield "Fortran order", np.asfortranarray(pixels), bare
    yield "masked", np.ma.masked_equal(pixels, 0), bare | {"nodata": None}
    yield "Dask", da.from_array(pixels, (1, 47, (50, 20, pixels.shape[2] - 70))), bare
    yield "xarray", cube, {}
    yield "xarray, bands last", cube.transpose("x", "y", "band"), {}
    yield "lazy xarray", rioxarray.open_rasterio(tiles, chunks=64, lock=False), {}
    yield "Dataset", cube.assign_coords(band=list(NAMES)).to_dataset("band"), bare


def results(scene, labels, model, folder, **options):
    trained = bayesmap.train(scene, labels, components=2, **options)
    model = model or trained
    mapping = {"smooth": 1.5, "adapt_priors": True, "layer": "confidence", "overwrite": True}
    summary = bayesmap.classify(scene, model, folder / "map.tif", **mapping, **options)
    band = bayesmap.threshold(scene, folder / "mask.tif", bands=4, overwrite=True, **options)
    index = bayesmap.threshold(scene, index="nd:4,3", allow_one_mode=True, **options)
    exact = {
        "rasters": [
            read_raster(folder / f"{n}.tif").tobytes() for n in ("map", "map.confidence", "mask")
        ],
        "coverage": (trained.spec.coverage, summary.coverage),
        "priors": summary.priors,
        "thresholds": (band.thresholds, index.thresholds),
        "counts": [[area.pixels for area in each.classes] for each in (summary, band, index)],
    }
    return trained, exact


@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.parametrize("size", ["small", "large"])
def test_every_form_gives_the_same_results(size, where, tmp_path, monkeypatch, request):
    pixels, ids = random_scene(seed=len(size + where) + (size == "large"))
    labels = write_raster(tmp_path / "labels.tif", ids)
    if size == "large":
        for name, value in SIZE_SWITCHES.items():
            monkeypatch.setattr(f"bayesmap.{name}", value)
    run = {"threads": 3} if where == "threads" else {"scheduler": request.getfixturevalue("client")}
    model = expected = None
    for name, scene, options in forms(tmp_path, pixels):
        if model is None:
            model, expected = results(scene, labels, None, tmp_path, threads=1)
        trained, exact = results(scene, labels, model, tmp_path, **run | options)
        assert exact == expected, name
        # Sums over other windows round differently.
        for ours, theirs in zip(trained.spec.gaussians, model.spec.gaussians, strict=True):
            np.testing.assert_allclose(ours.mean, theirs.mean, rtol=1e-9, err_msg=name)
            np.testing.assert_allclose(
                ours.covariance, theirs.covariance, 1e-7, 1e-14, err_msg=name
            )


def test_a_georeferenced_object_gives_the_same_model_and_file_as_its_file(tmp_path):
    pixels, ids = random_scene(0)
    labels = write_raster(tmp_path / "labels.tif", ids)
    clip = (500_100, 3_999_000, 501_200, 3_999_900)
    seen = {}
    for name, scene, options in forms(tmp_path, pixels):
        if name in ("file", "dataset", "xarray", "xarray, bands last", "lazy xarray"):
            model = bayesmap.train(scene, labels, **options)
            summary = bayesmap.classify(
                scene, model, tmp_path / "map.tif", clip=clip, overwrite=True
            )
            seen[name] = model, replace(summary, seconds=0), (tmp_path / "map.tif").read_bytes()
    assert seen["file"][1].classes[0].hectares > 0
    assert all(each == seen["file"] for each in seen.values())
