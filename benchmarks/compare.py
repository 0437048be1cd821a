"""Classify one scene with bayesmap and with each installed peer, and compare times and maps.

    python benchmarks/compare.py BANDS WORK [--size 10980] [--write]

BANDS is a folder of Sentinel-2 band files; WORK keeps the scenes between runs, and needs 15 GB.
--write renews the table and the chart in the docs.
"""

import argparse
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from harness import BAYESMAP, DOCS, machine, report, run, table, take_turns
from programs import PROGRAMS

from scenes import DEFLATE, TILED, read_sample, write_benchmark

PEERS = Path(__file__).with_name("peers.py")
READING = "reading alone (rasterio)"
PYTHON_PEERS = {
    READING: "reading",
    "hand-tuned numpy": "numpy",
    "scikit-learn QDA": "scikit-learn",
    "Spectral Python": "spectral",
}
_SLOW = 20  # seconds; one run of a peer this slow is enough


def train(folder):
    corner = ((0, 1900), (0, 1900))
    with rasterio.open(folder / "scene.tif") as scene, rasterio.open(folder / "labels.tif") as file:
        labels = file.read(1, window=corner)
        samples = scene.read(window=corner)[:, labels > 0].T.astype(float)
    np.savez(folder / "training.npz", samples=samples, labels=labels[labels > 0])
    options = "--training labels.tif --shrinkage 0 -o model.yaml --overwrite"
    run((*BAYESMAP, "train", "scene.tif", *options.split()), folder)


def contestants(folder, names):
    """Each one's command, the command that exports its map, and that map."""
    options = "classify scene.tif --model model.yaml -o bayesmap.tif --overwrite"
    yield "bayesmap", ((*BAYESMAP, *options.split()), None, "bayesmap.tif")
    for name in names:
        if peer := PYTHON_PEERS.get(name):
            command = (sys.executable, PEERS, peer, "training.npz", "scene.tif")
            yield name, (command, None, None if name == READING else f"{peer}.tif")
        elif shutil.which(PROGRAMS[name][0]):
            yield name, PROGRAMS[name][1](folder)


def differing(folder, export, name):
    if export:
        run(export, folder)
    with rasterio.open(folder / "bayesmap.tif") as ours, rasterio.open(folder / name) as theirs:
        return f"{np.count_nonzero(ours.read(1) != theirs.read(1)):,}"


def race(folder, names, rounds):
    train(folder)
    entries = dict(contestants(folder, names))
    works = {name: partial(run, command, folder) for name, (command, _, _) in entries.items()}
    usages = {name: work() for name, work in works.items()}
    quick = [name for name in works if name == "bayesmap" or usages[name].seconds < _SLOW]
    usages |= zip(quick, take_turns([works[name] for name in quick], rounds), strict=True)
    rows = [
        (
            name,
            f"{usages[name].seconds:.2f}",
            f"{usages[name].seconds / usages['bayesmap'].seconds:.2f}",
            f"{usages[name].mebibytes:,.0f}",
            differing(folder, export, made) if made and name != "bayesmap" else "",
        )
        for name, (_, export, made) in entries.items()
    ]
    return usages, table(("", "seconds", "× bayesmap", "peak MiB", "pixels that differ"), rows)


def draw(usages, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "bayesmap"}
    names = sorted(usages, key=usages.get, reverse=True)
    figure, axes = plt.subplots(figsize=(7, 2.9), layout="constrained")
    colors = [{"bayesmap": "#1b7837", READING: "#cccccc"}.get(name, "#6b8cae") for name in names]
    bars = axes.barh(names, [usages[name].seconds for name in names], color=colors)
    axes.bar_label(bars, fmt="%.1f s", padding=4)
    axes.set_title("A Sentinel-2 tile, file to file (less is better)", loc="left")
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bands", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", type=int, default=10980, help="at least 1900")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    sample, packed, raw = read_sample(given.bands), given.work / "deflate", given.work / "raw"
    write_benchmark(packed, sample, given.size, **TILED, **DEFLATE)
    write_benchmark(raw, sample, given.size, **TILED)
    usages, compressed = race(packed, [*PYTHON_PEERS, *PROGRAMS], given.rounds)
    _, uncompressed = race(raw, list(PYTHON_PEERS)[:2], given.rounds)
    heading = f"{given.size} × {given.size} pixels on {machine()}. DEFLATE tiles:"
    parts = (heading, compressed, "The same scene, uncompressed:", uncompressed)
    report("compare", "\n\n".join(parts), given.write)
    if given.write:
        draw(usages, DOCS / "images" / "peers.svg")


if __name__ == "__main__":
    main()
