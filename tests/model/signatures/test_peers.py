"""A signature that GRASS, SAGA or OTB trained gives that tool's own map."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from bayesmap import load_model
from support.rasters import TEN_METRES, read_raster, write_raster

IDS = (3, 7, 20)
SIZE = 60


@pytest.fixture
def run(tmp_path):
    def run(program, *arguments):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture
def pixels(tmp_path):
    """Three stripes of overlapping classes, so that many pixels lie near a boundary."""
    random, width = np.random.default_rng(0), SIZE // 3
    mixers = random.normal(0, 60, (3, 4, 4))
    centres = random.normal(2000, 60, (3, 4, 1))
    draws = centres + mixers @ random.normal(size=(3, 4, SIZE * width))
    pixels = np.concatenate(draws.reshape(3, 4, SIZE, width), axis=2).astype(np.uint16)
    write_raster(tmp_path / "scene.tif", pixels)
    write_raster(tmp_path / "labels.tif", np.tile(np.repeat(np.uint8(IDS), width), (SIZE, 1)))
    corners = [(0, 0), (width, 0), (width, SIZE), (0, SIZE), (0, 0)]
    features = [
        {
            "type": "Feature",
            "properties": {"code": code},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[place(x + index * width, y) for x, y in corners]],
            },
        }
        for index, code in enumerate(IDS)
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    areas = {"type": "FeatureCollection", "crs": crs, "features": features}
    (tmp_path / "areas.geojson").write_text(json.dumps(areas))
    return pixels


def place(column, row):
    return TEN_METRES.c + column * TEN_METRES.a, TEN_METRES.f + row * TEN_METRES.e


def assert_same_map(model, pixels, theirs, margin):
    """They may differ only where the best two discriminants are within the file's rounding."""
    second, best = np.sort(model.discriminants(pixels), axis=0)[-2:]
    clear = best - second > margin
    assert clear.mean() > 0.99
    assert (best - second < 1).sum() > 20
    assert np.array_equal(model.predict(pixels)[clear], theirs[clear])


def test_grass(run, pixels, tmp_path):
    group = "group=s subgroup=s"
    script = f"""
        r.in.gdal scene.tif output=s
        r.in.gdal labels.tif output=labels
        i.group {group} input=$(g.list raster pattern='s.*' separator=comma)
        i.gensig trainingmap=labels {group} signaturefile=single
        i.maxlik {group} signaturefile=single output=single
        i.gensigset trainingmap=labels {group} signaturefile=mixed
        i.smap -m {group} signaturefile=mixed output=mixed
        for name in single mixed; do r.out.gdal -c $name output=$name.tif; done
    """
    run("grass", "-c", "scene.tif", "db", "--exec", "sh", "-ec", script)
    for kind, name in (("sig", "single"), ("sigset", "mixed")):
        model = load_model(tmp_path / "db/PERMANENT/signatures" / kind / name)
        assert_same_map(model, pixels, read_raster(tmp_path / f"{name}.tif")[0], 1e-3)


def test_saga(run, pixels, tmp_path):
    training = "-TRAINING areas.geojson -TRAINING_CLASS code -FILE_SAVE saga.xml"
    mapping = "imagery_classification 0 -GRIDS scene.tif -METHOD 4 -CLASSES map.sdat"
    run("saga_cmd", *mapping.split(), *training.split())
    model = load_model(tmp_path / "saga.xml")
    assert sorted(model.legend) == list(IDS)
    # SAGA's map numbers the classes from 1, in the file's order.
    numbers = read_raster(tmp_path / "map.sdat")[0].astype(int)
    assert_same_map(model, pixels, np.array([0, *model.legend])[numbers], 1e-4)


def test_otb(run, pixels, tmp_path):
    training = "-io.il scene.tif -io.vd areas.geojson -sample.vfn code -classifier bayes"
    run("otbcli_TrainImagesClassifier", *training.split(), "-io.out", "otb.txt")
    run("otbcli_ImageClassifier", "-in", "scene.tif", "-model", "otb.txt", "-out", "map.tif")
    model = load_model(tmp_path / "otb.txt")
    assert_same_map(model, pixels, read_raster(tmp_path / "map.tif")[0], 1e-6)
