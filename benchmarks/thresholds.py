"""Compare thresholds with scikit-image and OpenCV in memory, and with reading alone on a file.

    python benchmarks/thresholds.py BANDS WORK [--size 10980] [--write]

BANDS is a folder of Sentinel-2 band files; WORK keeps the large band between runs. The times in
memory include bayesmap's search for strays and modes, its areas and its error.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import BAYESMAP, machine, report, run, seconds_of, table, take_turns
from skimage.filters import threshold_isodata

import bayesmap
from scenes import BANDS, DEFLATE, TILED, read_sample, write_scene

READ_ONLY = """
import numpy, rasterio
with rasterio.Env(GDAL_CACHEMAX=32 << 20), rasterio.open("band.tif") as scene:
    for _, window in scene.block_windows(1):
        scene.read(1, window=window)
"""


def best_of_three(work):
    return min(seconds_of(work) for _ in range(3))


def in_memory(stored, rounds):
    cv2.setNumThreads(1)
    rows = []
    for pixels in (np.minimum(stored >> 4, 255).astype(np.uint8), stored, stored / np.float32(1e4)):
        peers = {"iterative": ("scikit-image isodata", partial(threshold_isodata, pixels))}
        if pixels.dtype.kind == "u":
            peers["otsu"] = "OpenCV Otsu", partial(cv2.threshold, pixels, 0, 1, cv2.THRESH_OTSU)
        for method, (name, peer) in peers.items():
            ours = partial(bayesmap.threshold, pixels, method=method, threads=1)
            times = take_turns([partial(best_of_three, work) for work in (ours, peer)], rounds)
            mine, theirs = (f"{1000 * each:.2f}" for each in times)
            rows.append((pixels.dtype, method, mine, name, theirs, f"{times[1] / times[0]:.1f}"))
    headings = "type", "method", "bayesmap, ms", "peer", "peer, ms", "× as fast"
    height, width = stored.shape
    return f"A {width}×{height} infrared band in memory, one thread:\n\n{table(headings, rows)}"


def file_to_mask(stored, folder, size, rounds):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "band.tif").exists():
        write_scene(folder / "band.tif", stored[None], size, **TILED, **DEFLATE)
    ours = *BAYESMAP, "threshold", "band.tif", "-o", "mask.tif", "--overwrite"
    commands = {
        "reading alone (rasterio, one thread)": (sys.executable, "-c", READ_ONLY),
        "`bayesmap threshold`": ours,
    }
    run(ours, folder)  # fills the kernel cache
    usages = take_turns([partial(run, each, folder) for each in commands.values()], rounds)
    rows = [
        (name, f"{seconds:.2f}", f"{seconds / usages[0].seconds:.2f}", f"{memory:.0f}")
        for name, (seconds, memory) in zip(commands, usages, strict=True)
    ]
    headings = "process", "seconds", "× reading", "peak MiB"
    return f"File to mask, {size}×{size} uint16 in DEFLATE tiles:\n\n{table(headings, rows)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bands", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", type=int, default=10980)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    stored = read_sample(given.bands)[BANDS.index("B08")].copy()
    parts = (
        f"On {machine()}.",
        in_memory(stored, 4 * given.rounds),
        file_to_mask(stored, given.work / f"band-{given.size}", given.size, given.rounds),
    )
    report("thresholds", "\n\n".join(parts), given.write)


if __name__ == "__main__":
    main()
