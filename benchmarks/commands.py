"""Time every command, and the Python entry points, on the scene that compare.py made.

python benchmarks/commands.py WORK [--write]
"""

import argparse
import itertools
import os
import shlex
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import pyogrio
import rasterio
import shapely
import xarray as xr
from harness import BAYESMAP, machine, report, run, seconds_of, table, take_turns
from rasterio.windows import Window
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from threadpoolctl import threadpool_limits

import bayesmap
from bayesmap.classification.bench import measure_kernels, synthetic_model
from bayesmap.sklearn import GaussianBayes
from bayesmap_kernels.peak import best_seconds, multiply_adds_per_pixel

EXAMPLE = Path(__file__).resolve().parents[1] / "configs" / "example"
_CLASSIFY = "classify scene.tif --model model.yaml -o other.tif --overwrite"
_TRAIN = "train scene.tif -o other.yaml --overwrite --no-tune --training"
_EXAMPLE = (
    f"classify '{EXAMPLE}/scene.tif' --training '{EXAMPLE}/training.geojson' "
    "--no-tune -o example.tif --preview example.png --overwrite"
)
COMMANDS = {
    "`classify`": _CLASSIFY,
    "`classify`, minimum risk": f"{_CLASSIFY} --config risk.yaml",
    "`classify --layer confidence`": f"{_CLASSIFY} --layer confidence",
    "`classify --smooth 1.5`": f"{_CLASSIFY} --smooth 1.5",
    "`classify --adapt-priors`": f"{_CLASSIFY} --adapt-priors",
    "`classify --cog --preview`": f"{_CLASSIFY} --cog --preview other.png",
    "`train`, sparse label raster": f"{_TRAIN} labels.tif",
    "`train`, 40 polygons": f"{_TRAIN} 40.gpkg",
    "`train`, 100,000 polygons": f"{_TRAIN} 100000.gpkg",
    "`threshold --index ndwi`": "threshold scene.tif --index nd:2,7 -o mask.tif --overwrite",
    "`assess`, map against map": "assess bayesmap.tif --reference other.tif",
    "`sample --count 1000`": "sample bayesmap.tif --count 1000 -o points.gpkg --overwrite",
    "`inspect --html`": "inspect model.yaml --html model.html --overwrite",
    "`convert`, a SAGA file": "convert saga.xml -o other.yaml --overwrite",
    "`--help`": "--help",
    "the example: train, classify and draw": _EXAMPLE,
}
_RISK = """decision:
  actions: [{name: review}]
  losses: [{decide: "1", truth: "2", cost: 6}, {decide: review, cost: 0.4}]
"""
# The same tiles and compression as the layer, from values that are already in memory.
_WRITE_LAYER = """
import sys, time, rasterio
with rasterio.open("other.confidence.tif") as layer:
    values, profile = layer.read(), layer.profile
profile.update(zlevel=1, predictor=3, num_threads="all_cpus")
began = time.perf_counter()
with rasterio.open("copy.tif", "w", **profile) as out:
    out.write(values)
open("seconds.txt", "w").write(str(time.perf_counter() - began))
"""


def write_polygons(folder, count):
    """Squares of 5×5 pixels anywhere in the scene, labelled from its map."""
    with rasterio.open(folder / "bayesmap.tif") as labels:
        rows, columns = np.random.default_rng(0).integers(3, labels.height - 3, (2, count))
        classes, crs = labels.read(1)[rows, columns], labels.crs.to_wkt()
        x, y = map(np.array, rasterio.transform.xy(labels.transform, rows, columns))
    squares = shapely.to_wkb(shapely.box(x - 25, y - 25, x + 25, y + 25))
    about = {"crs": crs, "geometry_type": "Polygon"}
    pyogrio.raw.write(folder / f"{count}.gpkg", squares, [classes], ["class"], **about)


def time_commands(folder, rounds):
    (folder / "risk.yaml").write_text(_RISK)
    for count in (40, 100_000):
        write_polygons(folder, count)
    names = [name for name in COMMANDS if "SAGA" not in name or (folder / "saga.xml").exists()]
    works = [partial(run, (*BAYESMAP, *shlex.split(COMMANDS[name])), folder) for name in names]
    usages = dict(zip(names, take_turns(works, rounds), strict=True))
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict(os.environ, BAYESMAP_CACHE_DIR=empty),
    ):
        usages["the example, first run (compiling)"] = works[-1]()
    run((sys.executable, "-c", _WRITE_LAYER), folder)
    rows = [(name, f"{each.seconds:.2f}", f"{each.mebibytes:.0f}") for name, each in usages.items()]
    writing = float((folder / "seconds.txt").read_text())
    rows.insert(3, ("(rasterio writing that layer alone)", f"{writing:.2f}", ""))
    return table(("command", "seconds", "peak MiB"), rows)


def time_arrays(folder, rounds):
    model = bayesmap.load_model(folder / "model.yaml")
    with rasterio.open(folder / "scene.tif") as scene:
        pixels = scene.read(window=((0, 2048), (0, 2048)))
    samples, labels = np.load(folder / "training.npz").values()
    rows = pixels.reshape(len(pixels), -1).T.astype("f4", order="C")
    ours = GaussianBayes().fit(samples, labels)
    theirs = QuadraticDiscriminantAnalysis().fit(samples.astype("f4"), labels)
    whole, by_band = (da.from_array(pixels, (bands, 1024, 1024)) for bands in (-1, 1))
    works = {
        "`model.predict`, numpy": partial(model.predict, pixels),
        "xarray": partial(model.predict, xr.DataArray(pixels, dims=("band", "y", "x"))),
        "Dask, 1024² chunks": lambda: model.predict(whole).compute(scheduler="sync"),
        "Dask, a chunk per band": lambda: model.predict(by_band).compute(scheduler="sync"),
        "`model.posteriors`": partial(model.posteriors, pixels),
        "`model.discriminants`": partial(model.discriminants, pixels),
        "`GaussianBayes.predict`": partial(ours.predict, rows),
        "scikit-learn's QDA": partial(list_map, theirs.predict, np.split(rows, 256)),
    }
    seconds = take_turns([partial(seconds_of, work) for work in works.values()], rounds)
    cells = ((f"{len(rows) / each / 1e6:.1f}", f"{each / seconds[0]:.2f}") for each in seconds)
    found = [(name, *figures) for name, figures in zip(works, cells, strict=True)]
    few = min(timeit.repeat(partial(model.predict, pixels[:, 0, :100].copy()), number=1000))
    note = f"`model.predict` on 100 pixels takes {1000 * few:.0f} µs."
    return f"{table(('one thread, 2048² pixels', 'Mpx/s', '× the time of numpy'), found)}\n\n{note}"


def time_kernels(folder, rounds):
    peak, rates = measure_kernels()
    rows = []
    for rate in rates:
        model, pixels = synthetic_model(rate.bands, rate.classes)
        drawn = np.hstack([each.sample(2000, 0) for each in model.spec.gaussians]).T.astype("f4")
        qda = QuadraticDiscriminantAnalysis().fit(drawn, np.arange(len(drawn)) // 2000)
        parts = np.array_split(pixels.T.astype("f4"), max(pixels.shape[1] // 16384, 1))
        works = partial(model.predict, pixels), partial(list_map, qda.predict, parts)
        ours, theirs = take_turns([partial(seconds_of, work) for work in works], rounds)
        name = f"{rate.bands} × {rate.classes}, in no spatial order"
        rows.append((name, rate.pixels_per_second, rate.share_of_peak, f"{theirs / ours:.1f}"))
    model = bayesmap.load_model(folder / "model.yaml")
    with rasterio.open(folder / "scene.tif") as scene:
        corners = itertools.product(range(0, 2048, 512), repeat=2)
        tiles = [scene.read(window=Window(*corner, 512, 512)) for corner in corners]
    works = [partial(best_seconds, partial(model.predict, tile), 2) for tile in tiles]
    speed = 2048**2 / sum(take_turns(works, 4 * rounds))
    rows.append(
        ("10 × 8, the benchmark scene", speed, speed * multiply_adds_per_pixel(10, 8) / peak, "")
    )
    cells = [
        (name, f"{rate / 1e6:.4g}", f"{share:.0%}", ratio) for name, rate, share, ratio in rows
    ]
    headings = ("bands × classes", "Mpx/s", "share of peak", "× scikit-learn's QDA")
    about = f"One core, with a peak of {peak / 1e9:.0f} G multiply-adds a second:"
    return f"{about}\n\n{table(headings, cells)}"


def list_map(function, items):
    return list(map(function, items))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    folder = given.work / "deflate"
    with threadpool_limits(1):
        report("kernel", time_kernels(folder, 3 * given.rounds), given.write)
        report("arrays", time_arrays(folder, 3 * given.rounds), given.write)
    report("commands", f"On {machine()}:\n\n{time_commands(folder, given.rounds)}", given.write)


if __name__ == "__main__":
    main()
