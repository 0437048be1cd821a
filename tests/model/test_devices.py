import subprocess
import sys

import pytest

from bayesmap.devices import require_device
from bayesmap.errors import InputError
from bayesmap_kernels.cuda import runtime


@pytest.fixture(autouse=True)
def asked_afresh():
    runtime.what_is_missing.cache_clear()
    yield
    runtime.what_is_missing.cache_clear()


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(runtime, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"numba-cuda is not installed.*\[cuda\].*--device cpu"):
        require_device("cuda")


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("CUDA driver library cannot be found", "No working NVIDIA driver"),
        ("Call to cuInit results in CUDA_ERROR_NO_DEVICE (100)", "sees no GPU"),
    ],
)
def test_without_a_driver_or_a_gpu(monkeypatch, failure, message):
    pytest.importorskip("numba_cuda")
    from numba.cuda.cudadrv import driver

    def fail(self):
        raise driver.CudaSupportError(failure)

    monkeypatch.setattr(driver.Driver, "get_device_count", fail)
    with pytest.raises(InputError, match=message):
        require_device("cuda")


def test_the_cpu_path_imports_nothing_of_cuda():
    script = """
import sys, numpy, bayesmap
pixels = numpy.random.default_rng(0).normal(size=(2, 99))
bayesmap.train(pixels, training=(pixels[0] > 0) + 1, tune=False).predict(pixels)
bayesmap.threshold(numpy.repeat(numpy.uint8([9, 10, 11, 90, 91, 92]), 50))
print([name for name in sys.modules if "cuda" in name and "redirector" not in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
