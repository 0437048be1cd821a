import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest

from bayesmap_kernels.lanes.elementary import exp, log
from bayesmap_kernels.lanes.operations import WIDTH, bits, load, store, where, zeros


@pytest.mark.parametrize(("dtype", "width"), [("f4", WIDTH), ("f8", WIDTH // 2), ("f4", 4)])
def test_exp_and_log_are_within_the_rounding_that_the_bounds_assume(dtype, width):
    @numba.njit
    def apply(powers, values, exps, logs):
        zero = zeros(powers, width)
        for start in range(0, len(powers), width):
            store(exps, start, exp(load(powers, start, zero)))
            store(logs, start, log(load(values, start, zero)))

    rng, unit = np.random.default_rng(0), np.finfo(dtype).eps / 2
    powers = (-80 * rng.random(20_001) ** 3).astype(dtype)
    values = np.exp(68 * rng.uniform(-1, 1, 20_001) ** 3).astype(dtype)
    powers[:3] = -np.inf, -1e4, 0
    exps, logs = np.empty_like(powers), np.empty_like(values)
    apply(powers, values, exps, logs)
    np.testing.assert_allclose(exps, np.exp(powers.astype(np.longdouble)), 4 * unit, 1e-300)
    np.testing.assert_allclose(logs, np.log(values.astype(np.longdouble)), 4 * unit, 2 * unit)
    assert exps[:3].tolist() == [0, 0, 1]


@pytest.mark.parametrize("width", [1, 2, 4, WIDTH])
def test_loads_stores_and_masks_stop_at_the_end(width):
    """The narrow widths are the GPU's. The simulator never runs the code generated for them."""

    @numba.njit
    def keep_large(source, target, masks):
        zero = zeros(target, width)
        for start in range(0, len(target), width):
            value = load(source, start, zero)
            masks[start // width] = bits(value > 9)
            store(target, start, where(value > 9, value, 1))

    source = np.random.default_rng(width).integers(0, 20, 262).astype(np.uint16)[::2]
    target, masks = np.full(200, -1, np.float32), np.zeros(131, np.int64)
    keep_large(source, target[:131], masks)
    assert target.tolist() == [*np.where(source > 9, source, 1), *[-1] * 69]
    assert [masks[i // width] >> i % width & 1 for i in range(131)] == (source > 9).tolist()


OTHER_PROCESSOR = """
import re, sys
import numpy as np
from llvmlite import binding
from bayesmap_kernels.discriminants import cpu, synthetic
from bayesmap_kernels.lanes import operations as lanes
from bayesmap_kernels.discriminants.packing import Packing

densities = synthetic.random_densities(7, 5)
pixels = synthetic.draw_pixels(densities, 1001, np.float32)
for kind in ("min-error", "reject"):
    packing = Packing(densities, synthetic.random_rule(kind, densities))
    exact = lambda some: cpu.decide(packing, some, exact=True)[0]
    ties = synthetic.near_ties(pixels, exact)
    assert np.array_equal(cpu.decide(packing, ties)[0], exact(ties))
print(lanes.WIDTH, exact(pixels).sum())
if "arm" in sys.argv:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    for kernel in (cpu._label, cpu._decide_single, cpu._decide_double):
        (text,) = kernel.inspect_llvm().values()
        module = binding.parse_assembly(re.sub(r"(?m)^target .*", "", text))
        print(bool(re.search(r"fmla\\s+v\\d+\\.(4s|2d)", machine.emit_assembly(module))))
"""


def run_as(name, features, tmp_path, *arguments):
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    environment = os.environ | settings | {"BAYESMAP_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", OTHER_PROCESSOR, *arguments]
    return subprocess.check_output(command, env=environment, text=True).split()


@pytest.mark.skipif(platform.machine() != "x86_64" or WIDTH < 32, reason="needs AVX2")
def test_narrower_processors_agree_and_the_kernels_compile_for_arm(tmp_path):
    avx2 = run_as("haswell", "+avx,+avx2,+fma", tmp_path)
    unfused = run_as("generic", "", tmp_path, "arm")
    assert (avx2[0], unfused[0]) == ("32", "16")
    assert unfused[1:] == [avx2[1], "True", "True", "True"]
