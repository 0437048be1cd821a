import pytest

from bayesmap import InputError, train
from support.labels import box_ids, write_boxes, write_scene
from support.rasters import write_raster


def test_bare_names_and_bare_ids_are_not_taken_for_different_classes(tmp_path):
    files = [write_boxes(tmp_path / "a.gpkg"), write_raster(tmp_path / "ids.tif", box_ids())]
    with pytest.raises(InputError, match=r"only names.*only ids"):
        train(write_scene(tmp_path), files, tune=False)
