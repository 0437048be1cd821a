"""Every kernel compiles to PTX and assembles for an H100. None of this needs a driver."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from bayesmap_kernels.discriminants.packing import Packing
from bayesmap_kernels.discriminants.synthetic import random_densities, random_rule
from bayesmap_kernels.discriminants.tables import Layers
from bayesmap_kernels.validity import Markers

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")


@pytest.fixture
def assemble(monkeypatch, tmp_path):
    """Gives a kernel's PTX and the assembler's report."""
    from numba import cuda

    wheel = [str(each) for path in sys.path for each in Path(path).glob("nvidia/*/bin")]
    if not (ptxas := shutil.which("ptxas", path=os.pathsep.join([*wheel, os.environ["PATH"]]))):
        pytest.skip("needs ptxas")
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)

    def run(kernel, *arguments):
        signature = numba.void(*map(numba.typeof, arguments))
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [ptxas, "-v", "-arch=sm_90", "kernel.ptx"]
        report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert " 0 bytes spill stores, 0 bytes spill loads" in report.stderr
        return ptx, report.stderr

    return run


def assemble_plan(assemble, bands, form, kind, dtype, taken=None):
    from bayesmap_kernels.cuda.discriminants import Shape, kernel_for

    densities, pixels = random_densities(bands, 8, form), np.zeros((bands, 5), dtype)
    packing = Packing(densities, random_rule(kind, densities))
    plan = packing.fast(pixels.dtype, True) if taken is None else packing.exact
    mask, priors = np.zeros(5, np.uint8), np.zeros((8, 5), np.float32)
    markers = Markers.from_values([0] * bands, None, pixels.dtype)
    arrays = (pixels, mask, markers, priors, mask, Layers.allocate((), 8, 5, np.float32))
    tables = (plan.stage, plan.scores, plan.choices or plan.codes)
    kernel = kernel_for(Shape.from_plan(plan), taken or 0)
    return assemble(kernel, *arrays, *tables, np.zeros(6, np.int32), 0, 5)


@pytest.mark.parametrize(
    ("bands", "form", "dtype"),
    [
        *((bands, "full", "u2") for bands in (1, 3, 10, 13, 16)),
        (16, "full", "f4"),
        (16, "shared", "u1"),
        (16, "diagonal", "i2"),
    ],
)
def test_minimum_error_stays_in_float32_registers(assemble, bands, form, dtype):
    ptx, report = assemble_plan(assemble, bands, form, "min-error", dtype)
    assert not re.search(r"\.f64|ld\.local", ptx)
    assert " 0 bytes stack frame" in report


@pytest.mark.parametrize(("bands", "form"), [(16, "full"), (10, "shared")])
def test_the_other_rules_stay_in_float32(assemble, bands, form):
    assert ".f64" not in assemble_plan(assemble, bands, form, "reject", "u2")[0]


@pytest.mark.parametrize(
    ("bands", "dtype", "taken"), [(200, "u2", None), (10, "f8", None), (10, "u2", 0), (16, "u2", 1)]
)
def test_many_bands_wide_pixels_and_float64_assemble(assemble, bands, dtype, taken):
    assert "fma.rn" in assemble_plan(assemble, bands, "full", "min-error", dtype, taken)[0]


def test_the_small_kernels_assemble(assemble):
    from bayesmap_kernels.cuda import benchmark, discriminants

    floats = np.zeros(4, np.float32)
    assert "fma.rn.f32" in assemble(benchmark.spin, floats, 1, floats)[0]
    assert "st.global" in assemble(discriminants.clear_list, np.zeros(1, np.int32))[0]


@pytest.mark.parametrize(
    ("kind", "dtype", "factors"),
    [("stored", "u2", 0), ("float", "f4", 0), ("physical", "i4", 2), ("index", "u2", 4)],
)
def test_histograms_are_private_to_a_block(assemble, kind, dtype, factors):
    from bayesmap_kernels.cuda import counting

    number = np.float64(0) if factors else np.float32(0)
    settings = (number, (number, number, *np.zeros(2, np.float32)), 1.0, *[0.5] * factors)
    arrays = np.zeros((2, 3), dtype), np.zeros(3, np.uint8)
    kernel = counting.kernel_for(getattr(counting, f"_{kind}_bin"))
    ptx, _ = assemble(kernel, *arrays, settings, np.zeros(3, np.int32))
    assert "atom.shared.add" in ptx
    assert bool(re.search(r"(add|mul|fma)\S*\.f64", ptx)) == bool(factors)
