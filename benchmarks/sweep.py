"""Classify scenes of many shapes and layouts, each against its own reading, kernel and start-up.

    python benchmarks/sweep.py BANDS WORK [--only PATTERN] [--write]

Each scene is made in WORK, timed and removed. The largest needs 15 GB.
"""

import argparse
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from harness import BAYESMAP, machine, report, run, seconds_of, table, take_turns

import bayesmap
from scenes import DEFLATE, TILED, cluster_labels, read_sample, with_bands, write_scene

PEERS = Path(__file__).with_name("peers.py")
_JPEG_2000 = {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}


@dataclass(frozen=True)
class Case:
    name: str
    layout: dict = field(default_factory=lambda: TILED | DEFLATE)
    bands: int = 10
    classes: int = 8
    dtype: str = "uint16"
    size: int = 5490
    file_per_band: bool = False
    half_empty: bool = False


CASES = (
    Case("DEFLATE tiles"),
    Case("uncompressed tiles", TILED),
    Case("LZW tiles", TILED | DEFLATE | {"compress": "lzw"}),
    Case("ZSTD tiles", TILED | DEFLATE | {"compress": "zstd"}),
    Case("128-pixel tiles", TILED | DEFLATE | {"blockxsize": 128, "blockysize": 128}),
    Case("band-interleaved tiles", TILED | DEFLATE | {"interleave": "band"}),
    Case("strips", DEFLATE),
    Case("uncompressed strips", {}),
    Case("band-interleaved strips", DEFLATE | {"interleave": "band"}),
    Case("a single strip", DEFLATE | {"blockysize": 4096}, size=4096),
    Case("a file per band", file_per_band=True),
    Case("a JPEG 2000 file per band", _JPEG_2000, size=4096, file_per_band=True),
    Case("half empty", half_empty=True),
    *(Case(dtype, dtype=dtype) for dtype in ("uint8", "int8", "int16", "uint32", "int32")),
    *(Case(dtype, dtype=dtype, size=4096) for dtype in ("uint64", "int64")),
    *(
        Case(each, TILED | DEFLATE | {"predictor": 3}, dtype=each, size=4096)
        for each in ("float32", "float64")
    ),
    Case("1 band, 2 classes", bands=1, classes=2, size=10980),
    Case("3 bands, 4 classes", bands=3, classes=4, size=10980),
    Case("200 classes", classes=200),
    Case("50 bands", bands=50, size=2560),
    Case("200 bands, 16 classes", DEFLATE, bands=200, classes=16, size=1280),
    Case(
        "400 bands", TILED | DEFLATE | {"blockxsize": 256, "blockysize": 256}, bands=400, size=1024
    ),
    Case("1.2 billion pixels", TILED | DEFLATE | {"zlevel": 1}, size=34722),
)


def prepare(case, sample, folder):
    """The scene's files, and the seconds that the kernel alone would take on all threads."""
    sample = with_bands(sample, case.bands)
    if np.dtype(case.dtype).itemsize == 1:
        sample = (sample // 32).clip(1, np.iinfo(case.dtype).max)
    sample = sample.astype(case.dtype)
    points, labels = cluster_labels(sample, case.classes)
    model = bayesmap.train(points, training=labels, quiet=True)
    bayesmap.save_model(model, folder / "model.yaml")
    some = sample[:, : max(2**22 // sample[:, 0].size, 1)].copy()
    seconds = min(seconds_of(partial(model.predict, some)) for _ in range(3))
    kernel = seconds * case.size**2 / some[0].size / len(os.sched_getaffinity(0))
    if case.half_empty:
        sample, kernel = sample * (np.arange(sample.shape[2]) > sample.shape[2] // 2), kernel / 2
    write_scene(folder / "small.tif", sample[:, -256:, -256:], 256)
    parts = sample[:, None] if case.file_per_band else [sample]
    files = [
        folder / f"{number}.{'jp2' if 'driver' in case.layout else 'tif'}"
        for number in range(len(parts))
    ]
    for file, part in zip(files, parts, strict=True):
        write_scene(file, part, case.size, **case.layout)
    return files, kernel


def measure(case, sample, folder, rounds):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    files, kernel = prepare(case, sample, folder)
    classify = (*BAYESMAP, "classify", "--model", "model.yaml", "-o", "map.tif", "--overwrite")
    commands = (
        (*classify, *files),
        (sys.executable, PEERS, "reading", "-", *files),
        (*classify, "small.tif", "--allow-misfit"),
    )
    ours, floor, start = take_turns([partial(run, each, folder) for each in commands], rounds)
    shutil.rmtree(folder)
    figures = (ours.seconds, floor.seconds, kernel, start.seconds)
    ratio = ours.seconds / sum(figures[1:])
    return (
        case.name,
        case.size,
        *(f"{each:.2f}" for each in (*figures, ratio)),
        f"{ours.mebibytes:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bands", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true")
    given, rows = parser.parse_args(), []
    for case in (each for each in CASES if re.search(given.only, each.name)):
        rows.append(measure(case, read_sample(given.bands), given.work / "sweep", given.rounds))
        print(*rows[-1], file=sys.stderr)
    headings = ("scene", "side", "seconds", "reading", "kernel", "start-up", "× their sum", "MiB")
    report("sweep", f"On {machine()}:\n\n{table(headings, rows)}", given.write)


if __name__ == "__main__":
    main()
