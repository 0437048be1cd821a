import numpy as np
import pytest

from bayesmap_kernels.validity import valid_pixels


def test_any_band_at_its_own_nodata_or_every_band_at_the_fill():
    pixels = np.random.default_rng(0).integers(0, 4, (3, 9, 31)).astype(np.uint16)
    expected = (pixels[0] != 1) & (pixels[2] != 3) & (pixels != 0).any(0)
    np.testing.assert_array_equal(valid_pixels(pixels, [1, None, 3], fill=0), expected)
    np.testing.assert_array_equal(valid_pixels(pixels, [3], rows=[2]), pixels[2] != 3)


@pytest.mark.parametrize(
    ("dtype", "values", "nodata", "expected"),
    [
        ("f4", [-3.4e38, 0.1, np.nan, -np.inf], -3.4e38, [0, 1, 0, 0]),
        ("f4", [0.1, 3e38], 0.1, [0, 1]),
        ("f4", [0, 3e38], 1e300, [1, 1]),
        ("u1", [0, 241, 255], -9999, [1, 1, 1]),
        ("u1", [0, 1], 0.5, [1, 1]),
        ("u1", [0, 1], np.nan, [1, 1]),
        ("u8", [2**64 - 1, 2**64 - 2], 2**64 - 1, [0, 1]),
        ("u8", [2**64 - 1, 2**64 - 2], float(2**64 - 1), [0, 1]),
        (">u2", [1, 256], 256, [1, 0]),
    ],
)
def test_nodata_is_compared_in_the_pixels_own_type(dtype, values, nodata, expected):
    assert valid_pixels(np.array([values], dtype), [nodata]).tolist() == expected
