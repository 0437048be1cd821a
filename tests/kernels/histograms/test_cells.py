import numpy as np
import pytest

from bayesmap_kernels.histograms.cells import cell_variances, split_cells
from support.two_modes import plain_otsu


@pytest.mark.parametrize(("dtype", "gap"), [("u2", None), ("f4", np.nan), ("f8", np.inf)])
def test_cell_variances_are_those_of_block_means(dtype, gap):
    plane = np.random.default_rng(0).gamma(2, 200, (70, 88)).astype(dtype)
    blocks = np.pad(plane[:64].clip(0, 1000) / 1000, ((0, 0), (0, 8)), constant_values=np.nan)
    means = blocks.reshape(2, 8, 4, 3, 8, 4).mean(axis=(2, 5))
    means[0, :2, 0] = np.nan
    valid = np.ones(plane.shape, bool)
    valid[:8, :32] = False
    if gap is not None:
        plane[~valid], valid = gap, None
    found = cell_variances(plane, valid, 0, 1000)
    np.testing.assert_allclose(found[:2], np.nanvar(means, axis=(1, 3)), rtol=1e-3)
    assert not found[2].any()


def test_cells_are_split_as_otsu_would():
    random = np.random.default_rng(0)
    values = random.normal(5.0 * (random.random(1024) < 0.3))
    above = values > plain_otsu(values)
    explained = np.where(above, values[above].mean(), values[~above].mean()).var() / values.var()
    rows = np.array([np.r_[values, np.nan], np.r_[values, 1e30], np.full(1025, np.nan)])
    found = split_cells(rows, -10, 10, 0.06)
    assert found[:, 0] == pytest.approx([explained, explained, 0], abs=0.01)
    assert found[0, 1] == pytest.approx(2.5, abs=0.2)
