"""A small scene of three classes, and labels for it in each form."""

import numpy as np
import pyogrio
import shapely

from bayesmap import train
from support.rasters import TEN_METRES, UTM, write_raster

NAMES = ("crops", "forest", "water")
TRUTH = np.repeat([0, 1, 2], 20)[None].repeat(48, axis=0)
"""Three upright stripes, each 20 pixels wide."""
BOXES = ((2, 4, 14, 30), (22, 10, 15, 30), (43, 2, 12, 40))


def stripes(seed=0, bands=4, dtype="float32"):
    """Pixels (bands, 48, 60) in which each class has its own mean and covariance."""
    random = np.random.default_rng(seed)
    pixels = np.empty((bands, *TRUTH.shape))
    for code in range(3):
        mixing = 12 * np.eye(bands) + random.normal(0, 3, (bands, bands))
        noise = mixing @ random.normal(size=(bands, (code == TRUTH).sum()))
        pixels[:, code == TRUTH] = random.uniform(400, 900, (bands, 1)) + noise
    return pixels.astype(dtype)


def under(pixels, box):
    column, row, width, height = box
    return pixels[:, row : row + height, column : column + width].reshape(len(pixels), -1)


def on_ground(shape):
    """A shape in columns and rows, in the coordinates of `write_raster`'s grid."""
    origin = (TEN_METRES.c, TEN_METRES.f)
    return shapely.transform(shape, lambda points: points * (10, -10) + origin)


def rectangle(column, row, width, height):
    return shapely.box(column, row, column + width, row + height)


def write_shapes(path, shapes, columns, crs=UTM, **settings):
    values = [np.asarray(column) for column in columns.values()]
    values = [each.astype(object) if each.dtype.kind == "U" else each for each in values]
    shapes = shapely.to_wkb(np.array(shapes, object))
    pyogrio.raw.write(
        path, shapes, values, list(columns), crs=crs, geometry_type="Unknown", **settings
    )
    return path


def write_boxes(path, boxes=BOXES, columns=None, **settings):
    shapes = [on_ground(rectangle(*box)) for box in boxes]
    return write_shapes(path, shapes, columns or {"class": NAMES}, **settings)


def box_ids(ids=(1, 2, 3), background=0, dtype="uint16"):
    labels = np.full(TRUTH.shape, background, dtype)
    for value, (column, row, width, height) in zip(ids, BOXES, strict=True):
        labels[row : row + height, column : column + width] = value
    return labels


def write_scene(folder, pixels=None, **profile):
    return write_raster(folder / "scene.tif", stripes() if pixels is None else pixels, **profile)


def train_plain(*arguments, **keywords):
    """The textbook estimate, for tests of what is read and not of the default model."""
    return train(*arguments, tune=False, **keywords)


def gaussians(model):
    return [each.components[0].gaussian for each in model.classes]


def assert_statistics(model, pixels, boxes=BOXES):
    """The model's classes are numpy's plain estimates from the pixels under the boxes."""
    for each, gaussian, box in zip(model.classes, gaussians(model), boxes, strict=True):
        points = under(pixels, box).astype(float)
        points = points[:, np.isfinite(points).all(axis=0)]
        assert each.samples == points.shape[1]
        np.testing.assert_allclose(gaussian.mean, points.mean(axis=1), rtol=1e-12)
        np.testing.assert_allclose(gaussian.covariance, np.cov(points), rtol=1e-8)


def noted(result, text):
    return any(text in note for note in result.notes)
