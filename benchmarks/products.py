"""Time classifying a JPEG 2000 product against a process that only decodes its bands.

python benchmarks/products.py BANDS WORK [--size N] [--write]

BANDS is a folder of ten Sentinel-2 band files, from which a Level-2A product is mirrored in WORK.
Both sides use every core.
"""

import argparse
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from harness import BAYESMAP, machine, report, run, table, take_turns

from bayesmap.options import RunOptions
from bayesmap.tiling.threads import thread_count
from scenes import BANDS, TILED, cluster_labels, read_sample, write_scene

_MAKER = Path(__file__).resolve().parents[1] / "configs" / "example" / "make_product.py"
_TEN_METRES = ("B02", "B03", "B04", "B08")
# The threads share out blocks, each decoded once, at its own resolution.
_DECODE = """
import pathlib, sys, threading, rasterio
from concurrent.futures import ThreadPoolExecutor
own = threading.local()
def decode(path, window):
    with rasterio.Env(GDAL_NUM_THREADS=1, GDAL_CACHEMAX=32 << 20):
        if path not in vars(own):
            vars(own)[path] = rasterio.open(path)
        vars(own)[path].read(1, window=window)
paths = sorted(map(str, pathlib.Path(sys.argv[1]).rglob("*.jp2")))
blocks = [(path, window) for path in paths for _, window in rasterio.open(path).block_windows(1)]
with ThreadPoolExecutor(int(sys.argv[2])) as pool:
    list(pool.map(decode, *zip(*blocks)))
"""


def mirrored_images(sample, size):
    rows, columns = (np.pad(np.arange(side), (0, size), "symmetric") for side in sample.shape[1:])
    for band, pixels in zip(BANDS, sample, strict=True):
        step = 1 if band in _TEN_METRES else 2
        yield band, 10 * step, pixels[rows[:size:step]].take(columns[:size:step], 1)
    yield "SCL", 20, np.full((size // 2, size // 2), 4, np.uint8)  # no cloud, so nothing is skipped


def prepare(folder, sample, size):
    """The product, and a model of 8 classes, unless the folder has them."""
    if (folder / "model.yaml").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    labels = np.zeros((1, 1900, 1900), np.uint8)
    labels[0, ::12, ::12].flat = cluster_labels(sample, 8)[1]
    with rasterio.open(write_scene(folder / "labels.tif", labels, 1900, **TILED)) as placed:
        crs, corner = placed.crs, (placed.bounds.left, placed.bounds.top)
    write_product = runpy.run_path(str(_MAKER))["write_product"]
    write_product(folder / "product.SAFE", mirrored_images(sample, size), crs, corner)
    run(
        [
            *BAYESMAP,
            "train",
            "product.SAFE",
            "--training=labels.tif",
            "--no-tune",
            "-o",
            "model.yaml",
        ],
        folder,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bands", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", type=int, default=10980, help="even, and at least 1900")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    folder, threads = given.work / f"product{given.size}", thread_count(RunOptions())
    prepare(folder, read_sample(given.bands), given.size)
    classify = "classify product.SAFE --model model.yaml -o map.tif --overwrite"
    commands = {
        "Decoding alone": [sys.executable, "-c", _DECODE, "product.SAFE", threads],
        "`classify`": [*BAYESMAP, *classify.split()],
    }
    usages = take_turns([partial(run, words, folder) for words in commands.values()], given.rounds)
    rows = [
        (name, f"{seconds:.1f}", f"{seconds / usages[0].seconds:.2f}", f"{memory:.0f}")
        for name, (seconds, memory) in zip(commands, usages, strict=True)
    ]
    about = f"{given.size}×{given.size}, 10 bands and SCL in lossless JPEG 2000, on {machine()}."
    headings = "Process", "Seconds", "Against decoding", "Peak MiB"
    report("products", f"{about}\n\n{table(headings, rows)}", given.write)


if __name__ == "__main__":
    main()
