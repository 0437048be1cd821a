"""A small model, scenes drawn from it, and scipy's map of them."""

import contextlib
import resource

import numpy as np

from bayesmap import Model
from support.normal_models import normal_model, scipy_log_densities
from support.rasters import write_raster

MEANS = np.array([[1400, 1800, 1350], [1300, 1600, 1900], [1520, 1850, 1450]])
COVARIANCES = [80**2 * (np.eye(3) * spread + 0.4) for spread in (0.6, 1.0, 1.5)]
NAMES = ("forest", "river", "canyon")


def three_classes(**settings):
    return Model(normal_model(*zip(MEANS, COVARIANCES, strict=True), names=NAMES, **settings))


def drawn_pixels(shape=(60, 70), seed=0, shares=(1 / 3, 1 / 3, 1 / 3)):
    """uint16 (3, h, w), each pixel from a class chosen by these shares."""
    random = np.random.default_rng(seed)
    truth = random.choice(3, shape, p=shares)
    noise = np.einsum(
        "hwij,hwj->hwi", np.linalg.cholesky(COVARIANCES)[truth], random.normal(size=(*shape, 3))
    )
    return np.moveaxis(MEANS[truth] + noise, -1, 0).round().astype(np.uint16)


def write_scene(path, shape=(60, 70), seed=0, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_raster(path, drawn_pixels(shape, seed), **profile)


def scipy_joint(spec, pixels, priors=None):
    """(classes, h, w): ln(prior × density)."""
    densities = scipy_log_densities(spec, pixels.reshape(len(pixels), -1).astype(float))
    with np.errstate(divide="ignore"):
        logs = np.log(spec.priors[:, None, None] if priors is None else priors)
    return densities.reshape(-1, *pixels.shape[1:]) + logs


def scipy_map(spec, pixels, priors=None):
    return np.array([each.id for each in spec.classes])[scipy_joint(spec, pixels, priors).argmax(0)]


def contents(folder):
    """Every file under a folder, hidden or not, with its bytes; and every folder."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


@contextlib.contextmanager
def disk_full_at(size):
    """Writes past this many bytes of any file fail, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
