"""The GPU against the CPU, in a form that needs no test runner."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numba import cuda

from bayesmap_kernels.cuda import counting, gpu
from bayesmap_kernels.cuda.runtime import is_simulated
from bayesmap_kernels.discriminants import cpu
from bayesmap_kernels.discriminants.packing import Packing
from bayesmap_kernels.discriminants.synthetic import (
    FORMS,
    RULES,
    draw_pixels,
    near_ties,
    random_densities,
    random_rule,
)
from bayesmap_kernels.histograms.bins import count_binned, to_index, to_physical
from bayesmap_kernels.histograms.counting import count_values
from bayesmap_kernels.validity import Markers

_COUNT = 23 if is_simulated() else 100_003
_LAYERS = ("confidence", "posteriors", "distance", "risk")


def checks() -> Iterator[tuple[str, Callable[[], bool]]]:
    for form in FORMS:
        yield f"near ties, {form}", partial(_near_ties, _model(form))
    for kind, form in zip(RULES, FORMS * 2, strict=False):
        yield f"mixtures and layers, {kind}", partial(_layers, _model(form, kind, components=2))
    for dtype in ("u1", "i2", "u4", "i8", "f8"):
        yield f"nodata, masks and band order, {dtype}", partial(_masked, np.dtype(dtype))
    yield "priors for each pixel", _priors
    yield "projection", _projection
    yield "discriminants", _discriminants
    yield "many bands", partial(_layers, _model("full", bands=9 if is_simulated() else 200))
    for dtype in ("u1", "i2", "u2"):
        yield f"histogram, {dtype}", partial(_stored_histogram, np.dtype(dtype))
    for dtype, factors in (("f4", ()), ("f8", ()), ("i4", (0.1, -3.0)), ("u2", (1e-4, -0.1) * 2)):
        yield f"binned histogram, {dtype}", partial(_binned_histogram, np.dtype(dtype), factors)
    for library, (there, back) in device_libraries().items():
        yield f"{library} arrays", partial(_resident, there, back)


def device_libraries() -> dict[str, tuple[Callable[[Any], Any], Callable[[Any], np.ndarray]]]:
    """For each installed library, how an array goes to the device and how it comes back."""
    found: dict[str, Any] = {"numba": (cuda.to_device, lambda array: array.copy_to_host())}
    if is_simulated():
        return found
    if find_spec("cupy"):
        found["cupy"] = (import_module("cupy").asarray, lambda array: array.get())
    if find_spec("torch") and (torch := import_module("torch")).cuda.is_available():
        found["torch"] = (lambda host: torch.from_numpy(host).cuda(), lambda it: it.cpu().numpy())
    return found


def _model(form: str, kind: str = "min-error", components: int = 1, bands: int = 3) -> Packing:
    densities = random_densities(bands, 4, form, components)
    return Packing(densities, random_rule(kind, densities))


def _agree(packing: Packing, pixels: np.ndarray, wanted: tuple[str, ...] = (), **rest: Any) -> bool:
    labels, layers, _ = gpu.decide(packing, pixels, wanted=wanted, **rest)
    tolerance = 1e-11 if rest.pop("exact", False) else 2e-4
    expected, exact, _ = cpu.decide(packing, pixels, wanted=wanted, exact=True, **rest)
    return np.array_equal(labels, expected) and all(
        np.allclose(getattr(layers, name), getattr(exact, name), tolerance, tolerance, True)
        for name in wanted
    )


def _near_ties(packing: Packing) -> bool:
    pixels = draw_pixels(packing.densities, _COUNT // 3, np.float32)
    ties = near_ties(pixels, lambda some: cpu.decide(packing, some, exact=True)[0])
    return _agree(packing, ties) and 0 < gpu.decide(packing, ties)[2] < ties.shape[1]


def _layers(packing: Packing) -> bool:
    pixels = draw_pixels(packing.densities, _COUNT, np.float32)
    pixels[0, 3], pixels[1, 5], pixels[:, 8] = np.nan, np.inf, 1e30
    return _agree(packing, pixels, _LAYERS) and _agree(packing, pixels)


def _masked(dtype: np.dtype) -> bool:
    densities = replace(random_densities(3, 4), scale=np.full(3, 16.0))
    packing = Packing(densities, random_rule("min-error", densities))
    pixels = (draw_pixels(densities, _COUNT, np.uint16) // 16).astype(dtype)[[2, 2, 0, 1]]
    pixels[2, ::5] = pixels[1, ::2] = 7
    rows, valid = np.array([2, 3, 0]), (np.arange(_COUNT) % 7 > 0).astype(np.uint8)
    markers = Markers.from_values([7, None, 7], None, dtype, rows)
    return _agree(packing, pixels, rows=rows, valid=valid, markers=markers)


def _priors() -> bool:
    packing = _model("full", "min-risk")
    priors = np.random.default_rng(0).uniform(-0.3, 1, (4, _COUNT)).clip(0)
    return _agree(packing, draw_pixels(packing.densities, _COUNT, np.float32), priors=priors)


def _projection() -> bool:
    densities, matrix = random_densities(2, 4), np.random.default_rng(0).normal(size=(2, 5))
    pixels = np.linalg.pinv(matrix) @ draw_pixels(densities, _COUNT, np.float64)
    five = np.zeros(5)
    densities = replace(densities, projection=matrix, centre=five, scale=five + 1, offset=five)
    return _agree(Packing(densities, random_rule("min-error", densities)), pixels.astype("f4"))


def _discriminants() -> bool:
    packing = _model("shared")
    pixels = draw_pixels(packing.densities, _COUNT, np.float32)
    return _agree(packing, pixels, ("discriminants",), exact=True)


def _stored_histogram(dtype: np.dtype) -> bool:
    values = np.random.default_rng(0).integers(-(2**15), 2**16, _COUNT).astype(dtype)
    values[::3] = 7
    valid = np.arange(_COUNT) % 5 > 0
    return np.array_equal(counting.count_stored(values, valid), count_values(values, valid))


def _binned_histogram(dtype: np.dtype, factors: tuple[float, ...]) -> bool:
    pixels = np.random.default_rng(0).uniform(0, 3000, (2, _COUNT)).astype(dtype)
    values = np.empty(_COUNT)
    if len(factors) == 4:
        to_index(pixels[0], pixels[1], factors, values)
    elif factors:
        to_physical(pixels[0], *factors, values)
    else:
        pixels[0, :3], values = (np.nan, np.inf, 1e30), pixels[0]
    number = values.dtype.type
    floor, binning = (
        number(-np.inf),
        (number(0.5), number(4), np.float32(2**-12), np.float32(30000)),
    )
    expected = count_binned(values, None, floor, binning)
    return np.array_equal(counting.count_binned(pixels, None, factors, floor, binning), expected)


def _resident(there: Callable[[Any], Any], back: Callable[[Any], np.ndarray]) -> bool:
    packing = _model("full")
    pixels = draw_pixels(packing.densities, 2 * _COUNT, np.float32)
    expected, exact, _ = cpu.decide(packing, pixels, wanted=["posteriors"], exact=True)
    resident = there(np.ascontiguousarray(pixels[::-1]).reshape(3, 2, _COUNT))
    labels, layers = gpu.decide_resident(packing, resident, np.array([2, 1, 0]), ["posteriors"])
    return (
        exact is not None
        and type(labels) is type(resident)
        and np.array_equal(back(labels), expected.reshape(2, -1))
        and np.allclose(back(layers["posteriors"]), exact.posteriors.reshape(4, 2, -1), 0, 1e-4)
    )
