"""A job makes its own damaged outputs again."""

import os

import pytest

from bayesmap import run
from support.jobs import Project


@pytest.mark.parametrize("overwrite", [True, False])
@pytest.mark.parametrize("name", ["a.tif", "job.csv"])
def test_a_map_or_table_that_was_cut(tmp_path, name, overwrite):
    check_repairs(Project.create(tmp_path, "a", overwrite=overwrite), name)


@pytest.mark.parametrize("name", ["a.risk.tif", "a.png"])
def test_a_layer_or_preview_that_was_cut(tmp_path, name):
    check_repairs(Project.create(tmp_path, "a", layer="risk", preview="maps/{name}.png"), name)


def check_repairs(project, name):
    run(project.job)
    whole = project.outputs()
    for size in (0, 10, 100, 300, len(whole[name]) // 2):
        os.truncate(project.maps / name, min(size, len(whole[name])))
        assert not run(project.job).failed
        assert project.outputs() == whole, size
