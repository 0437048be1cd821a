import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bayesmap import load_model

SAMPLES = Path(__file__).parents[1] / "model" / "signatures" / "files"


@pytest.fixture
def convert(tmp_path):
    def convert(*arguments):
        command = [sys.executable, "-c", "from bayesmap.cli.main import main; main()", "convert"]
        return subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)

    return convert


def test_signatures_become_a_model_with_the_configs_names(convert, tmp_path):
    source, config = SAMPLES / "otb811_bayes.txt", tmp_path / "names.yaml"
    config.write_text("classes: [{id: 7, name: forest}]")
    done = convert(source, "--config", config, "-o", "model.yaml", "--json")
    assert [each["name"] for each in json.loads(done.stdout)["classes"]] == ["3", "forest", "20"]
    assert load_model(tmp_path / "model.yaml") == load_model(source, config)


def test_nothing_is_replaced_unasked_and_never_the_signatures(convert, tmp_path):
    shutil.copy(SAMPLES / "grass821_v1.sig", tmp_path / "sig")
    assert "Wrote model.yaml" in convert("sig", "-o", "model.yaml").stdout
    for arguments, cause in ((["model.yaml"], "--overwrite"), (["sig", "--overwrite"], "inputs")):
        done = convert(".", "-o", *arguments)
        assert (done.returncode, cause in done.stderr) == (2, True)
