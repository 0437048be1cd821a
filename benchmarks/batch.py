"""Time `bayesmap run`, as a whole process, on many small scenes and on a few large ones.

python benchmarks/batch.py [--small 1000] [--large 8] [--size 8192] [--write]

Scenes are mosaics of the example scene, six uint16 bands in DEFLATE tiles.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import numpy as np  # noqa: E402
import psutil  # noqa: E402
import rasterio  # noqa: E402
from harness import machine, report, table  # noqa: E402

import bayesmap  # noqa: E402
from support.jobs import Project, local_cluster  # noqa: E402

EXAMPLE = ROOT / "configs" / "example"
SENTINEL2_SIDE = 10980


def make_project(folder, count, size):
    project = Project.create(folder, names=())
    model = bayesmap.train(EXAMPLE / "scene.tif", training=EXAMPLE / "training.geojson", tune=False)
    bayesmap.save_model(model, folder / "model.yaml")
    first, tile = project.scene("0000"), min(size, 512)
    with rasterio.open(EXAMPLE / "scene.tif") as source:
        pixels = np.pad(source.read(), ((0, 0), (0, size), (0, size)), "symmetric")
        layout = {"tiled": True, "blockxsize": tile, "blockysize": tile, "interleave": "pixel"}
        layout |= {"height": size, "width": size, "compress": "deflate", "predictor": 2}
        with rasterio.open(first, "w", **source.profile | layout) as scene:
            scene.descriptions = source.descriptions
            scene.scales, scene.offsets = source.scales, source.offsets
            scene.write(pixels[:, :size, :size])
    for number in range(1, count):
        shutil.copy(first, project.scene(f"{number:04}"))
    bayesmap.classify(first, model)  # fills the kernel cache
    return project


def timed(project, *flags):
    """The wall seconds of a run, and its MiB and open files as it goes, helpers included."""
    started, trace = time.perf_counter(), []
    with tempfile.TemporaryFile() as result:
        process = project.start("--quiet", *flags, stdout=result, stderr=None)
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = (watched, *watched.children())
                uses = [(each.memory_info().rss / 2**20, each.num_fds()) for each in family]
                trace.append(np.sum(uses, axis=0))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        result.seek(0)
        assert not json.load(result)["failed"]
    return seconds, np.array(trace)


def many_small(folder, count):
    project = make_project(folder, count, 256)
    seconds, trace = timed(project, "--threads", "2")
    memory, files = np.transpose([part.max(axis=0) for part in np.array_split(trace, 4)])
    yield f"{count:,} scenes of 256×256, `--threads 2`", f"{count / seconds:.0f} a second"
    yield "Peak MiB in each quarter of that run", ", ".join(f"{each:.0f}" for each in memory)
    yield "Most open files in each quarter", ", ".join(f"{each:.0f}" for each in files)
    yield "A rerun with nothing to do", f"{timed(project)[0]:.1f} s"


def few_large(folder, count, size):
    project = make_project(folder, count, size)
    on_threads, _ = timed(project, "--threads", "2")
    expected = project.outputs()
    with local_cluster() as client:
        for _ in range(2):  # the first run imports the package on the workers
            shutil.rmtree(project.maps)
            on_workers, _ = timed(project, "--scheduler", client.scheduler.address)
    assert project.outputs() == expected
    yield f"{count} scenes of {size}×{size}, `--threads 2`", f"{on_threads:.1f} s"
    share = f"{on_threads / on_workers:.0%} of that speed, with the same files"
    yield "The same on two one-thread workers", f"{on_workers:.1f} s: {share}"
    scale = 10_000 * SENTINEL2_SIDE**2 / (count * size**2)
    read = scale * count * project.scene("0000").stat().st_size / 1e12
    written = scale * sum(map(len, expected.values())) / 1e9
    hours = scale * 2 * on_threads / 3600
    needs = f"{hours:.0f} core-hours, {read:.1f} TB in, {written:.0f} GB out"
    yield f"Scaled to 10,000 Sentinel-2 scenes of {SENTINEL2_SIDE}×{SENTINEL2_SIDE}", needs
    shutil.rmtree(project.maps)
    process = project.start()
    project.wait_for_draft(process)
    time.sleep(on_threads / 4)
    sent = time.perf_counter()
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM and not project.leftovers()
    yield "From SIGTERM to exit, leaving no draft", f"{time.perf_counter() - sent:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1000, help="how many small scenes")
    parser.add_argument("--large", type=int, default=8, help="how many large scenes")
    parser.add_argument("--size", type=int, default=8192, help="the side of a large scene")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments, rows = parser.parse_args(), []
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it slows start-up
    with tempfile.TemporaryDirectory() as folder:
        if arguments.small:
            rows += many_small(Path(folder, "small"), arguments.small)
        if arguments.large:
            rows += few_large(Path(folder, "large"), arguments.large, arguments.size)
    text = f"{table(('Job', 'Result'), rows)}\n\nSix uint16 bands in DEFLATE tiles; {machine()}."
    report("batch", text, arguments.write)


if __name__ == "__main__":
    main()
