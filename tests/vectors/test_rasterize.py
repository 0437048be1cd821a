import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from rasterio.windows import Window

from bayesmap.vectors.rasterize import polygon_mask, resolve_overlaps


@pytest.mark.parametrize("seed", range(20))
def test_polygons_cover_the_pixels_that_gdal_burns(seed):
    random = np.random.default_rng(seed)
    crossing = shapely.Polygon(random.uniform(-10, 70, (7, 2)))
    ring = shapely.Point(random.uniform(0, 60, 2)).buffer(15).boundary.buffer(3)
    shapes = np.array([crossing, shapely.MultiPolygon([ring, shapely.box(1.2, 2.7, 9.9, 5.1)])])
    burnt = rasterize([shapes[0], *shapes[1].geoms], (50, 60)).astype(bool)
    assert np.array_equal(polygon_mask(shapes, Window(0, 0, 60, 50)), burnt)
    assert np.array_equal(polygon_mask(shapes, Window(17, 9, 30, 21)), burnt[9:30, 17:47])


def test_a_centre_on_a_shared_edge_goes_to_exactly_one_side():
    corners = [(0.5, 0.5), (8.5, 0.5), (8.5, 8.5), (0.5, 8.5)]
    halves = shapely.Polygon(corners[:3]), shapely.Polygon([*corners[2:], corners[0]])
    masks = [polygon_mask(np.array([half]), Window(0, 0, 10, 10)) for half in halves]
    assert not (masks[0] & masks[1]).any()
    assert (masks[0] | masks[1]).sum() == 64


def test_a_window_with_no_polygon_is_empty():
    shapes = np.array([None, shapely.Point(1, 1), shapely.Polygon(), shapely.box(50, 50, 1e12, 60)])
    assert not polygon_mask(shapes, Window(0, 0, 8, 8)).any()


@pytest.mark.parametrize("seed", range(30))
def test_overlaps_are_resolved_as_by_painting(seed):
    starts, lengths, codes = np.random.default_rng(seed).integers(0, (80, 15, 3), (seed, 3)).T
    claims = {}
    for start, length, code in zip(starts, lengths, codes, strict=True):
        for pixel in range(start, start + length):
            claims.setdefault(pixel, set()).add(code)
    pixels, runs, disputed = resolve_overlaps(starts, lengths, codes)
    agreed = {pixel: min(claim) for pixel, claim in claims.items() if len(claim) == 1}
    assert list(zip(pixels, codes[runs], strict=True)) == sorted(agreed.items())
    assert ((starts[runs] <= pixels) & (pixels < (starts + lengths)[runs])).all()
    assert disputed == len(claims) - len(agreed)
