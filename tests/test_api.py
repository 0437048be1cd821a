"""What the public functions promise beyond their results."""

import inspect
import pydoc
import subprocess
import sys
import typing

import numpy as np
import pytest

import bayesmap
from bayesmap.cli.main import COMMANDS, cli
from support.rasters import write_raster
from support.scenes import noise

TRUTH = np.repeat(np.uint8([1, 2]), 20)[None].repeat(30, 0)
PIXELS = noise((3, 30, 40)) + TRUTH * np.uint16(60)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_function_that_explains_its_options(name):
    function = getattr(bayesmap, name)
    parameters, text = inspect.signature(function).parameters, pydoc.render_doc(function)
    flags = {
        each.name for each in cli.get_command(None, name).params if each.param_type_name == "option"
    }
    printing = {"as_json", "quiet"} | ({"output", "overwrite"} if name == "train" else set())
    for flag in flags - printing:
        assert flag in parameters
        assert flag in function.__doc__ and flag in text


@pytest.mark.parametrize("name", [*COMMANDS, "fit_model", "load_model", "decide"])
def test_the_type_of_each_result_is_exported(name):
    result = inspect.signature(getattr(bayesmap, name)).return_annotation
    assert isinstance(getattr(bayesmap, typing.cast(str, result)), type)


def test_configs_priors_and_jobs_may_be_dicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"classes": [{"id": 1, "name": "dark"}, {"id": 2, "name": "bright"}]}
    model = bayesmap.train(PIXELS, TRUTH, config=config, priors={"dark": 3, "bright": 1})
    assert (model.legend, model.priors.tolist()) == ({1: "dark", 2: "bright"}, [0.75, 0.25])
    summary = bayesmap.classify(PIXELS, model, priors={1: 0, 2: 1})
    assert [area.pixels for area in summary.classes] == [0, TRUTH.size]
    bayesmap.save_model(model, "model.yaml")
    job = {"model": "model.yaml", "scenes": write_raster(tmp_path / "a.tif", PIXELS)}
    job |= {"output": "maps/{name}.tif", "priors": {"dark": 1, "bright": 0}}
    assert bayesmap.run(job).done[0].classes[0]["pixels"] == TRUTH.size
    assert bayesmap.run(job).skipped
    with pytest.raises(bayesmap.InputError, match="Did you mean 'dark'"):
        bayesmap.run(job | {"priors": {"drak": 1, "bright": 0}})


def test_a_call_leaves_the_warning_filters_alone(tmp_path):
    """In a new process, since a library may add a filter as it is first imported."""
    write_raster(tmp_path / "a.tif", PIXELS, crs=None, transform=None)
    write_raster(tmp_path / "ids.tif", TRUTH, crs=None, transform=None)
    code = """
import warnings, bayesmap, numpy, rasterio
import scipy.sparse  # It adds a filter for numpy's matrices.
warnings.simplefilter("error", rasterio.errors.NotGeoreferencedWarning)
before = list(warnings.filters)
bayesmap.classify("a.tif", output="map.tif", training="ids.tif", cog=True, threads=2)
bayesmap.threshold("a.tif", "mask.tif", bands=1, allow_one_mode=True, preview="mask.png")
bayesmap.sample("map.tif", "points.gpkg", count=20)
added = [each for each in warnings.filters if each not in before]
assert [each for each in warnings.filters if each in before] == before
assert all(each[2].__module__.startswith(("numba", "scipy")) or each[3] for each in added), added
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
