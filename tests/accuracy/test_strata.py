import numpy as np
import pytest
from rasterio.transform import Affine

from bayesmap import InputError, assess, sample
from support.class_maps import read_shapes, values_at, write_class_map, write_shapes

MAPPED = np.ones((40, 80), "uint8")
MAPPED[:4, :40] = MAPPED[:30, 40:] = 2
TRUTH = np.where(np.arange(80) < 40, 1, MAPPED).astype("uint8")
"""The west's class 2 is all wrong, so the map is 95% right, and the west 90%."""
DESIGN = ("stratum", "weight", "strat_area")


def drawn(folder, ids, left=0, seed=0):
    path = write_class_map(
        folder / "part.tif", ids, transform=Affine(10, 0, 5e5 + 10 * left, 0, -10, 4e6)
    )
    sample(path, folder / "drawn.gpkg", count=100, seed=seed, overwrite=True)
    points, columns = read_shapes(folder / "drawn.gpkg")
    truth = values_at(write_class_map(folder / "truth.tif", TRUTH), points)
    return columns | {"reference": truth, "points": points}


def assessed(folder, ids, parts, kept=DESIGN, rows=slice(None)):
    names = (*kept, "reference", "points")
    columns = {name: np.concatenate([part[name] for part in parts])[rows] for name in names}
    path = write_shapes(folder / "points.gpkg", columns.pop("points"), **columns)
    return assess(write_class_map(folder / "map.tif", ids), path)


@pytest.mark.parametrize("bits", range(1, 8))
def test_any_of_the_columns_is_enough(tmp_path, bits):
    kept = [name for at, name in enumerate(DESIGN) if bits >> at & 1]
    points = drawn(tmp_path, MAPPED[:, :40])
    result = assessed(
        tmp_path, MAPPED[:, :40], [points], kept, (points["stratum"] == 1) | (np.arange(100) < 30)
    )
    assert (result.estimator, result.overall_accuracy) == ("area-weighted", pytest.approx(0.9))


@pytest.mark.parametrize("kept", [DESIGN, DESIGN[:2], DESIGN[1:], DESIGN[::2]])
def test_merged_files_keep_each_parts_strata(tmp_path, kept):
    parts = [drawn(tmp_path, MAPPED[:, 40:], 40), drawn(tmp_path, MAPPED[:, :40])]
    result = assessed(tmp_path, MAPPED, parts, kept)
    assert result.overall_accuracy == pytest.approx(0.95)
    assert result.areas == pytest.approx((20, 12), rel=1e-3)


def test_parts_of_equal_area_count_twice_but_the_same_ground_once(tmp_path):
    west = MAPPED[:, :40]
    twins = [drawn(tmp_path, west), drawn(tmp_path, west, 40)]
    assert sum(assessed(tmp_path, np.tile(west, 2), twins).areas) == pytest.approx(32, rel=1e-3)
    again = [twins[0], drawn(tmp_path, west, seed=1)]
    assert assessed(tmp_path, west, again).areas == pytest.approx((16, 0), rel=1e-3)


def test_strata_of_another_map_need_their_sizes(tmp_path):
    with pytest.raises(InputError, match="Restore the column strat_area or weight"):
        assessed(tmp_path, TRUTH, [drawn(tmp_path, MAPPED)], ["stratum"])


@pytest.mark.parametrize("column", [{"stratum": ["north"] * 100}, {"weight": [0.5] * 100}])
def test_a_namesake_column_is_no_design(tmp_path, column):
    result = assessed(tmp_path, MAPPED, [drawn(tmp_path, MAPPED) | column], list(column))
    assert result.estimator == "raw-counts"
