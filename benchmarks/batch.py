"""Time `bayesmap run`, as a whole process, on many small scenes and on a few large ones.

python benchmarks/batch.py [--small 1000] [--large 4] [--size 8192]

Scenes are mosaics of the example scene, six uint16 bands in DEFLATE tiles.
"""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import numpy as np  # noqa: E402
import psutil  # noqa: E402
import rasterio  # noqa: E402

import bayesmap  # noqa: E402
from support.jobs import Project, local_cluster  # noqa: E402

EXAMPLE = ROOT / "configs" / "example"


def make_project(folder, count, size):
    project = Project.create(folder, names=())
    model = bayesmap.train(EXAMPLE / "scene.tif", training=EXAMPLE / "training.geojson")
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
    """The wall seconds of a run, and its CPU seconds, MiB and open files as it goes."""
    started, trace = time.perf_counter(), []
    process = project.start("--quiet", *flags, stdout=(result := tempfile.TemporaryFile()))  # noqa: SIM115
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        cpu = sum(watched.cpu_times()[:2])
        trace.append((cpu, watched.memory_info().rss / 2**20, watched.num_fds()))
        time.sleep(0.02)
    seconds = time.perf_counter() - started
    with result:
        result.seek(0)
        assert not json.load(result)["failed"]
    return seconds, np.array(trace)


def many_small(folder, count):
    project = make_project(folder, count, 256)
    seconds, trace = timed(project, "--threads", "2")
    print(f"{count} scenes of 256×256: {count / seconds:.1f} a second, {trace[-1, 0]:.1f} s of CPU")
    for number, quarter in enumerate(np.array_split(trace, 4), 1):
        _, memory, files = quarter.max(axis=0)
        print(f"  quarter {number}: at most {memory:.0f} MiB and {files:.0f} open files")
    seconds, trace = timed(project)
    print(f"A rerun with nothing to do: {seconds:.2f} s, {trace[-1, 0]:.2f} s of CPU")


def few_large(folder, count, size):
    project = make_project(folder, count, size)
    on_threads, _ = timed(project, "--threads", "2")
    expected = project.outputs()
    with local_cluster() as client:
        for _ in range(2):  # the first run imports the package on the workers
            shutil.rmtree(project.maps)
            on_workers, _ = timed(project, "--scheduler", client.scheduler.address)
    assert project.outputs() == expected
    print(
        f"{count} scenes of {size}×{size}: two threads {on_threads:.1f} s, two workers "
        f"{on_workers:.1f} s ({on_threads / on_workers:.0%} of the speed), with the same files"
    )
    shutil.rmtree(project.maps)
    process = project.start()
    project.wait_for_draft(process)
    time.sleep(on_threads / 3)
    sent = time.perf_counter()
    process.send_signal(signal.SIGTERM)
    process.communicate()
    print(f"SIGTERM: stopped in {time.perf_counter() - sent:.2f} s; left {project.leftovers()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1000, help="how many small scenes")
    parser.add_argument("--large", type=int, default=4, help="how many large scenes")
    parser.add_argument("--size", type=int, default=8192, help="the side of a large scene")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.small:
            many_small(Path(folder, "small"), arguments.small)
        if arguments.large:
            few_large(Path(folder, "large"), arguments.large, arguments.size)


if __name__ == "__main__":
    main()
