import subprocess
import sys

import numpy as np
import pyproj
import pytest
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from bayesmap.area import ground_area
from bayesmap.grid import Grid

GEOSTATIONARY = "+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80"


def grid(crs, size, left, top, shape=(200, 300)):
    return Grid(*shape, Affine(size, 0, left, 0, -size, top), CRS.from_user_input(crs))


def total(grid, window=None):
    window = window or grid.window
    return np.broadcast_to(ground_area(grid)(window), (window.height, window.width)).sum()


def geodesic_area(grid, window):
    (top, bottom), (left, right) = window.toranges()
    steps = np.linspace(0, 4, 2001)
    cols = np.interp(steps, range(5), [left, right, right, left, left])
    rows = np.interp(steps, range(5), [top, top, bottom, bottom, top])
    to_degrees = pyproj.Transformer.from_crs(grid.crs.to_wkt(), 4326, always_xy=True)
    outline = to_degrees.transform(*grid.to_world(cols, rows))
    return abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*outline)[0])


@pytest.mark.parametrize(
    "case",
    [
        grid(4326, 0.05, 10, 70),
        grid(4326, 0.0001, 179.99, -20),
        grid(3857, 1000, 1e6, 9e6),
        grid(3413, 5000, -700_000, 500_000),
        grid(32633, 3000, 900_000, 5e6),
        grid(3034, 30, 4e6, 2.8e6),
        grid(GEOSTATIONARY, 10_000, 0, 3e6),
        Grid(200, 300, Affine(0.01, 0.004, 10, 0.004, -0.01, 60), CRS.from_epsg(4326)),
    ],
)
def test_areas_equal_geodesic_ones(case):
    for window in (case.window, Window(250, 20, 30, 40), Window(7, 199, 1, 1)):
        assert total(case, window) == pytest.approx(geodesic_area(case, window), rel=2e-4)


def test_the_whole_earth():
    assert total(grid(4326, 1, -180, 90, (180, 360))) == pytest.approx(510_065_621.7e6, rel=1e-8)


def test_space_has_no_area():
    disc = grid(GEOSTATIONARY, 40_000, -5_440_000, 5_440_000, (272, 272))
    assert total(disc, Window(0, 0, 20, 20)) == 0
    assert 0.36 < total(disc) / 510e12 < 0.425  # the satellite sees 42% of the Earth


def test_faithful_projections_give_the_nominal_area():
    window = Window(0, 0, 5, 5)
    assert ground_area(grid(32633, 10, 300_000, 5e6))(window) == 100
    assert ground_area(grid(5070, 30, -2e6, 3e6))(window) == 900
    assert ground_area(grid(2263, 100, 1e6, 2e5))(window) == pytest.approx((120_000 / 3937) ** 2)


def test_unknown_areas():
    moon = "+proj=longlat +R=1737400"
    for case in (Grid(5, 5), Grid(5, 5, Affine.scale(30)), grid(moon, 1, 0, 0)):
        assert ground_area(case) is None


def test_common_grids_do_not_import_pyproj():
    script = """
import sys
from rasterio.crs import CRS
from rasterio.transform import Affine
from bayesmap.grid import Grid
from bayesmap.area import ground_area
for code, left in [(32633, 500_000), (5070, 0), (4326, 0)]:
    grid = Grid(9, 9, Affine(1, 0, left, 0, -1, 40), CRS.from_epsg(code))
    ground_area(grid)(grid.window)
sys.exit("pyproj" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
