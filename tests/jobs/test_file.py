import json
from importlib import resources
from pathlib import Path

import jsonschema
import pytest
import yaml

from bayesmap import InputError, run
from bayesmap.jobs.file import job_type, read_job
from bayesmap.jobs.stamps import options_digest
from bayesmap.schema import json_schema
from support.jobs import Project

SCHEMA = json.loads((resources.files("bayesmap") / "schemas/job.schema.json").read_bytes())
START = 'scenes: "*.tif"\noutput: "maps/{name}.tif"\n'


def test_the_shipped_schema_is_current():
    """To renew it, write this document to engine/bayesmap/schemas/job.schema.json."""
    assert json_schema(job_type(), "bayesmap job") == SCHEMA
    example = yaml.safe_load((Path(__file__).parents[2] / "configs/example.yaml").read_bytes())
    jsonschema.validate(example, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(example | {"smoth": 1}, SCHEMA)


def test_options_are_read_as_the_commands_read_them(tmp_path):
    (tmp_path / "job.yaml").write_text(
        f"{START}model: m.yaml\nBands: [1, B08]\nallow-misfit: yes\nsmooth: 1.5\nsettle: 10m\n"
        "co: {COMPRESS: ZSTD}\nclip: [0, 1, 2, 3]\nnodata: 0\nmask: masks/{name}.tif:2\nthreads: 3"
    )
    job, _ = read_job(tmp_path / "job.yaml")
    assert (job.settle, job.run.threads, job.output_folder) == (600, 3, tmp_path / "maps")
    assert job.located(job.keywords, "a") == {
        "bands": ("1", "B08"),
        "allow_misfit": True,
        "smooth": 1.5,
        "co": ("COMPRESS=ZSTD",),
        "clip": (0, 1, 2, 3),
        "nodata": 0,
        "mask": f"{tmp_path}/masks/a.tif:2",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{START}model: m\nsmoth: 1", "line 4, smoth.*Did you mean 'smooth'"),
        (f"{START}model: m\nsmooth: -1", "line 4, smooth.*from 0"),
        (f"{START}model: m\nsettle: soon", "line 4, settle"),
        (f"{START}model: m\nmethod: otsu", "line 4, method.*does not go with"),
        (f"{START}model: m\nthreshold: {{}}", "line 4.*both model and threshold"),
        (f"{START}model: m\nformat: 2", "line 4, format"),
        (f"{START}model: m\nmask: missing.tif", "line 4, mask.*missing.tif"),
        (f"{START}model: m\nmask: {{a: b}}", "line 4, mask"),
        (f"{START}model: m\nconfig: {{classes: [a]}}", "line 4, config.*file name"),
        (f"{START}model: m\nco: COMPRESS=ZTSD", "line 4, co.*ZTSD"),
        (f"{START}model: m\npreview: p.jpg", r"line 4, preview.*\.png"),
        (f"{START}model: m\ncsv: '{{name}}.csv'", "line 4, csv"),
        (f"{START}model: m", "Cannot read .*m"),
        (f"{START}threshold:\n  method: otzu", "line 4, threshold.method.*'otsu'"),
        (f"{START}threshold: {{}}\nlayer: risk", "line 4, layer"),
        (f"{START}train: {{training: t}}\nfield: f", "line 4, field.*under `train:`"),
        (f"{START}train: {{scene: s}}", "line 3, train.*'training' is missing"),
        (f"{START}train:\n  training: t\n  shrinkage: 2", "line 5, train.shrinkage"),
        (START, "nothing to map with"),
        ("model: m\nscenes: *.tif\noutput: m.tif", r'line 2.*"\*\.tif"'),
        ("model: m\nscenes: a.tif\noutput: {name}.tif", r'line 3.*"\{name\}\.tif"'),
        ("model: m\nscenes: a.tif\noutput: m/{nam}.tif", "line 3, output.*placeholder"),
        ("model: m\nscenes: a.tif\noutput: maps/", "line 3, output.*file name"),
        ("model: m\nscenes: a.tif\noutput: s3://b/{name}.tif", "line 3, output.*file system"),
        ("model: m\nscenes: [[[a]]]\noutput: m.tif", "line 2"),
        ("model: m\noutput: m.tif", "'scenes' is missing"),
        ("", "cannot be empty"),
    ],
)
def test_a_fault_in_the_job_is_refused_by_line(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        run(tmp_path / "job.yaml")
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


def test_a_dict_is_a_job_in_the_working_folder(tmp_path, monkeypatch):
    Project.create(tmp_path, "a")
    monkeypatch.chdir(tmp_path)
    job = {"model": Path("model.yaml"), "scenes": ("incoming/*.tif",), "output": "maps/{name}.tif"}
    job |= {"settle": 0, "config": {"classes": [{"id": 1, "color": "navy"}]}}
    first = run(job)
    assert (len(first.done), first.csv) == (1, str(tmp_path / "maps/job.csv"))
    assert len(run(job).skipped) == 1
    assert len(run(job | {"config": {"classes": [{"id": 1, "color": "red"}]}}).done) == 1
    with pytest.raises(InputError, match=r"^job, smoth: .*Did you mean 'smooth'"):
        run(job | {"smoth": 1})


def test_the_digest_of_priors_tells_ids_from_names_and_ignores_order():
    def digest(priors):
        job, _ = read_job({"model": "m", "scenes": "a", "output": "b.tif", "priors": priors})
        return options_digest(job.keywords)

    assert digest({1: 0.2, "b": 0.8}) == digest({"b": 0.8, 1: 0.2}) != digest({"1": 0.2, "b": 0.8})
