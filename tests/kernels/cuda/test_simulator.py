"""The GPU path in the CUDA simulator, which must be switched on before Numba is imported."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")


def simulate(*arguments, folder=None):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_parity_checks_pass_and_the_benchmark_runs():
    printed = simulate("-m", "bayesmap_kernels.cuda")
    assert printed.count("ok  ") >= 25
    assert "10x8" in printed


THROUGH_THE_PRODUCT = """
import numpy as np, rasterio
from numba import cuda
import bayesmap
from bayesmap_kernels.cuda import launching

launching.CHANNEL_BYTES, launching._ALIGNMENT = 2048, 8  # so that even these few pixels are cut up
rng = np.random.default_rng(0)
pixels = rng.integers(0, 40, (3, 12, 17)).astype(np.uint16)
labels = (pixels[0] > 20) + 1
profile = dict(driver="GTiff", height=12, width=17, crs=32618, nodata=0, dtype="uint16")
profile["transform"] = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)
for name, values in (("scene.tif", pixels), ("labels.tif", labels[None])):
    with rasterio.open(name, "w", count=len(values), **profile) as out:
        out.write(values)
model = bayesmap.train("scene.tif", training="labels.tif")
expected = model.predict(pixels, nodata=0)
assert set(expected.ravel()) == {0, 1, 2}
assert np.array_equal(model.predict(pixels, nodata=0, device="cuda"), expected)
resident = model.predict(cuda.to_device(pixels), nodata=0)
assert np.array_equal(resident.copy_to_host(), expected)
for options in ({}, {"smooth": 1, "layer": "confidence"}):
    maps = []
    for device in ("cpu", "cuda"):
        bayesmap.classify("scene.tif", model, "map.tif", device=device, overwrite=True, **options)
        maps.append(rasterio.open("map.tif").read())
    assert np.array_equal(*maps)
modes = rng.normal([np.repeat([40, 90], 200), np.full(400, 60)], 3).reshape(2, 20, 20)
launching.CHANNEL_BYTES = 1 << 20
launching._idle.queue[:] = [None] * launching.CHANNELS
for band, options in ((modes[0].astype("u1"), {}), (modes.astype("f4"), {"index": "nd:1,2"})):
    cpu, gpu = (bayesmap.threshold(band, device=each, **options) for each in ("cpu", "cuda"))
    assert (cpu.thresholds, cpu.classes) == (gpu.thresholds, gpu.classes)
print("same")
"""


def test_predict_classify_and_threshold_give_the_cpus_answers(tmp_path):
    assert simulate("-c", THROUGH_THE_PRODUCT, folder=tmp_path).strip() == "same"
