"""Short ways to make pixels and to read a scene."""

from types import SimpleNamespace

import numpy as np

from bayesmap.options import SceneOptions
from bayesmap.scenes.open import open_scene


def noise(shape, dtype="uint16", low=50, high=200, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def read_all(source, inputs=None, **options):
    """A whole scene: pixels, valid (never None), values in physical units, names and notes."""
    with open_scene(source, SceneOptions(**options), inputs) as scene:
        pixels, valid = scene.read(scene.grid.window)
    scale, offset = np.array([(band.scale, band.offset) for band in scene.bands]).T[..., None, None]
    return SimpleNamespace(
        pixels=pixels,
        valid=np.ones(pixels.shape[1:], bool) if valid is None else valid,
        values=pixels * scale + offset,
        names=[band.name for band in scene.bands],
        notes=" ".join(scene.notes),
        grid=scene.grid,
        bands=scene.bands,
    )
