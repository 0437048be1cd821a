import numpy as np
import pytest
import shapely
from pyproj import Transformer
from rasterio.crs import CRS
from rasterio.transform import Affine

from bayesmap.grid import Grid
from bayesmap.vectors.features import Vectors
from bayesmap.vectors.rasterize import polygon_mask
from bayesmap.vectors.table import Table

SINUSOIDAL = "+proj=sinu +R=6371007.181"
HOLED = shapely.box(179.8, 0.1, 180.2, 0.3).difference(shapely.box(180.05, 0.15, 180.15, 0.25))


def projected(shape, crs, over=False):
    transformer = Transformer.from_crs(4326, crs, always_xy=True, force_over=over)
    return shapely.transform(shape, transformer.transform, interleaved=False)


def covered(shape, crs, grid):
    placed = Vectors(np.array([shape]), crs, Table("areas", {})).in_pixels(grid)
    return polygon_mask(placed.geometries, grid.window)


def in_degrees(west, width, size):
    return Grid(round(1 / size), width, Affine(size, 0, west, 0, -size, 1), CRS.from_epsg(4326))


JUMPING = shapely.transform(HOLED, lambda points: (points + 180) % 360 - 180)
HALVES = [HOLED & shapely.box(*box) for box in ((170, 0, 180, 1), (180, 0, 190, 1))]
FORMS = {
    "past 180": (HOLED, "EPSG:4326"),
    "jumping": (JUMPING, "EPSG:4326"),
    "split": (
        shapely.MultiPolygon([HALVES[0], shapely.transform(HALVES[1], lambda p: p - (360, 0))]),
        "EPSG:4326",
    ),
    "UTM": (projected(HOLED, 32660), "EPSG:32660"),
    "Mercator": (projected(HOLED, 3857), "EPSG:3857"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("west", "width", "pixels"),
    [
        (179.5, 20, 28),
        (-180.5, 20, 28),
        (179, 20, 16),
        (-180, 7200, 28),
        (0, 7200, 28),
        (-9, 360, 0),
    ],
)
def test_a_shape_across_180_on_a_grid_in_degrees(form, west, width, pixels):
    assert covered(*FORMS[form], in_degrees(west, width, 0.05)).sum() == pixels


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("crs", ["EPSG:32601", "EPSG:3857", SINUSOIDAL])
def test_a_shape_across_180_on_a_projected_grid(form, crs):
    whole = projected(HOLED, crs, over=True)
    left, _, _, top = whole.bounds
    grid = Grid(20, 40, Affine(1700, 0, left - 5000, 0, -1700, top + 5000), CRS.from_string(crs))
    centres = grid.to_world(*np.meshgrid(np.arange(40) + 0.5, np.arange(20) + 0.5))
    assert np.array_equal(covered(*FORMS[form], grid), shapely.contains_xy(whole, *centres))


@pytest.mark.parametrize("box", [(-180, -90, 180, 90), (-120, -5, 120, 5), (0, -90, 360, 90)])
def test_a_wide_box_is_not_taken_the_short_way(box):
    assert covered(shapely.box(*box), "EPSG:4326", in_degrees(-1, 4, 0.5)).all()
