import numpy as np
import pytest

from bayesmap_kernels.histograms.counting import count_each, count_values


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("size", [0, 1, 31, 64, 1001, 70_003])
def test_counts_equal_numpy(dtype, size):
    random = np.random.default_rng(size)
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, size + 1, dtype, endpoint=True)
    runs = np.repeat(values, random.choice([1, 1, 2, 31, 200], size + 1))[1 : size + 1]
    for pixels in (values[1:], runs, runs[::2]):
        for valid in (None, random.random(pixels.size) < 0.7, np.arange(pixels.size) > 300):
            seen, expected = np.unique(
                pixels if valid is None else pixels[valid], return_counts=True
            )
            counts = count_values(pixels, valid)
            assert counts.dtype == np.int64
            assert counts[seen].tolist() == expected.tolist()
            assert counts.sum() == expected.sum()


@pytest.mark.parametrize("size", [0, 63, 1001])
def test_count_each(size):
    values = np.random.default_rng(0).integers(250, 256, size).astype(np.uint8)
    wanted = np.array([255, 3, 251])
    assert count_each(values, wanted).tolist() == [(values == each).sum() for each in wanted]
