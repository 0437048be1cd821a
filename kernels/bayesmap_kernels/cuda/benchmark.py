"""GPU throughput, beside this card's measured limits and the same sums in PyTorch and CuPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numba import cuda

from bayesmap_kernels.cuda import gpu
from bayesmap_kernels.cuda.launching import launch
from bayesmap_kernels.cuda.parity import device_libraries
from bayesmap_kernels.cuda.runtime import is_simulated
from bayesmap_kernels.discriminants.packing import Packing
from bayesmap_kernels.discriminants.problem import Densities, Rule
from bayesmap_kernels.discriminants.synthetic import SHAPES, draw_pixels, random_densities
from bayesmap_kernels.lanes.operations import zeros
from bayesmap_kernels.peak import CHAINS, best_seconds, multiply_add, multiply_adds_per_pixel

_VALUES = 64 if is_simulated() else 1 << 29
_PEER_VALUES = 1 << 27  # of the whitened pixels that a peer holds at once
_COLUMNS = ("shape", "resident", "memory", "FMA", "of limit", "host-host", "bus", "torch", "cupy")


def report() -> None:
    """Print a row for each shape. Pixels are 16-bit, in no spatial order."""
    memory, multiply_adds, bus = _limits()
    print(f"Measured limits: memory {memory / 1e9:.0f} GB/s, float32 {multiply_adds / 1e12:.1f} T")
    print(f"multiply-adds/s, pinned copy {bus / 1e9:.1f} GB/s. Below, millions of pixels a second.")
    print("".join(f"{heading:>11}" for heading in _COLUMNS))
    libraries = device_libraries()
    there = libraries.get("cupy", libraries.get("torch", libraries["numba"]))[0]
    for bands, classes in SHAPES[:2] if is_simulated() else SHAPES:
        densities, count = random_densities(bands, classes), _VALUES // bands
        packing = Packing(densities, Rule.from_priors(np.ones(classes)))
        some = draw_pixels(densities, min(count, 1 << 16), np.int16)
        pixels = np.tile(some, count // some.shape[1])
        rate = partial(_rate, pixels.shape[1])
        resident = rate(partial(gpu.decide_resident, packing, there(pixels)))
        limits = memory / (2 * bands + 1), multiply_adds / multiply_adds_per_pixel(bands, classes)
        streamed = rate(partial(gpu.decide, packing, pixels)), bus / (2 * bands)
        peers = [
            rate(_peer(name, libraries[name][0], densities, pixels)) if name in libraries else None
            for name in ("torch", "cupy")
        ]
        cells = [f"{bands}x{classes}", *map(_millions, (resident, *limits))]
        cells += [f"{resident / min(limits):.0%}", *map(_millions, (*streamed, *peers))]
        print("".join(f"{cell:>11}" for cell in cells), flush=True)


def _millions(rate: float | None) -> str:
    return "-" if rate is None else f"{rate / 1e6:.0f}"


def _rate(amount: float, work: Callable[[], Any]) -> float:
    return amount / best_seconds(lambda: (work(), cuda.synchronize()), 1 if is_simulated() else 5)


@cuda.jit
def spin(table: Any, steps: int, out: Any) -> None:
    for start in range(4 * cuda.grid(1), len(out), 4 * cuda.gridsize(1)):
        multiply_add(table, steps, out, start, zeros(table, 4))


def _limits() -> tuple[float, float, float]:
    """Bytes a second through device memory, multiply-adds a second, and bytes over the bus."""
    host = cuda.pinned_array(2 * _VALUES, np.uint8)
    source, target = cuda.to_device(host), cuda.device_array_like(host)
    lanes, steps = (16, 2) if is_simulated() else (1 << 23, 8192)
    table, out = cuda.to_device(np.array([0.5, 1], "f4")), cuda.device_array(lanes, np.float32)
    return (
        _rate(2 * host.nbytes, lambda: target.copy_to_device(source)),
        _rate(lanes * steps * CHAINS, lambda: launch(spin, lanes // 4, 0, table, steps, out)),
        _rate(host.nbytes, lambda: target.copy_to_device(host)),
    )


def _peer(
    library: str, there: Callable[[Any], Any], densities: Densities, pixels: np.ndarray
) -> Callable[[], Any]:
    """What an expert writes with that library: a float32 matrix product, chunk by chunk."""
    arrays, (classes, bands) = import_module(library), densities.means.shape
    whiteners, centre = np.linalg.inv(densities.factors), densities.means.mean(0)[:, None]
    offsets = whiteners @ (centre - densities.means[:, :, None])
    constants = 2 * np.log(densities.factors.diagonal(axis1=1, axis2=2)).sum(1, keepdims=True)
    host = (whiteners.reshape(-1, bands), offsets.reshape(-1, 1), constants, centre)
    weights, offsets, constants, centre = (there(each.astype(np.float32)) for each in host)
    resident, step = there(pixels), _PEER_VALUES // (classes * bands)

    def label(start: int) -> Any:
        whitened = weights @ (resident[:, start : start + step] - centre)
        whitened += offsets
        whitened *= whitened
        return (whitened.reshape(classes, bands, -1).sum(1) + constants).argmin(0)

    return lambda: arrays.concatenate([label(start) for start in range(0, pixels.shape[1], step)])
