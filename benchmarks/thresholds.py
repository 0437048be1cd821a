"""Compare thresholds with scikit-image and OpenCV in memory, and with reading alone on a file.

python benchmarks/thresholds.py SCENE [--band N] [--only memory|file]

SCENE is a raster with a uint16 band. The times in memory include bayesmap's search for strays and
modes, its areas and its error. Needs scikit-image and opencv-python-headless.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

_READ_ONLY = """
import sys, numpy, rasterio
with rasterio.Env(GDAL_CACHEMAX=32 << 20), rasterio.open(sys.argv[1]) as scene:
    for _, window in scene.block_windows(1):
        scene.read(int(sys.argv[2]), window=window)
"""
_THRESHOLD = "from bayesmap.cli.main import main; main()"


def best_times(calls, rounds, repeats=1):
    """The calls take turns, so that a busy moment does not fall on one of them."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            taken += timeit.repeat(call, number=1, repeat=repeats)
    return [min(taken) for taken in times]


def in_memory(scene, band, rounds):
    import cv2
    import numpy as np
    import rasterio
    from skimage.filters import threshold_isodata

    import bayesmap

    cv2.setNumThreads(1)
    with rasterio.open(scene) as raster:
        stored = raster.read(band)
    print(f"In memory, one thread, {stored.shape[1]}×{stored.shape[0]}\n")
    print("| type | method | bayesmap, ms | peer | peer, ms | ratio |\n|---|---|---|---|---|---|")
    for pixels in (np.minimum(stored >> 4, 255).astype(np.uint8), stored, stored / np.float32(1e4)):
        peers = {"iterative": ("scikit-image isodata", partial(threshold_isodata, pixels))}
        if pixels.dtype.kind == "u":
            peers["otsu"] = "OpenCV Otsu", partial(cv2.threshold, pixels, 0, 1, cv2.THRESH_OTSU)
        for method, (name, peer) in peers.items():
            ours = partial(bayesmap.threshold, pixels, method=method, threads=1, quiet=True)
            mine, theirs = (1000 * each for each in best_times([ours, peer], rounds, 3))
            cells = (
                pixels.dtype,
                method,
                f"{mine:.2f}",
                name,
                f"{theirs:.2f}",
                f"{theirs / mine:.1f}",
            )
            print(f"| {' | '.join(map(str, cells))} |")


def run_process(peaks, *arguments):
    process = subprocess.Popen([sys.executable, "-c", *map(str, arguments)])
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit("The measured process failed.")
    peaks.append(usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)))


def file_to_mask(scene, band):
    peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        options = "--bands", band, "-o", Path(folder, "mask.tif"), "--overwrite", "--quiet"
        ours = partial(run_process, peaks[0], _THRESHOLD, "threshold", scene, *options)
        reader = partial(run_process, peaks[1], _READ_ONLY, scene, band)
        mine, floor = best_times([ours, reader], 3)
    print("Whole processes\n\n| process | seconds | peak MiB |\n|---|---|---|")
    print(f"| reading alone, one thread | {floor:.2f} | {peaks[1][-1]:.0f} |")
    print(f"| file to mask | {mine:.2f} | {peaks[0][-1]:.0f} |")
    print(f"\nFile to mask takes {mine / floor:.2f} times as long as reading.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scene")
    parser.add_argument("--band", type=int, default=1)
    parser.add_argument("--only", choices=["memory", "file"])
    parser.add_argument("--rounds", type=int, default=5, help="of each comparison in memory")
    given = parser.parse_args()
    # Files first: a child's peak memory starts from its parent's.
    if given.only != "memory":
        file_to_mask(given.scene, given.band)
    if given.only != "file":
        in_memory(given.scene, given.band, given.rounds)


if __name__ == "__main__":
    main()
