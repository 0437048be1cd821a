"""The cache of machine code, tried on a copy of the package with two small kernels added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesmap_kernels

CALLEE = """
from bayesmap_kernels.compiling import inlined

@inlined
def change(x):
    return x + {}
"""
CALLER = """
import sys
from bayesmap_kernels import compiling
from bayesmap_kernels.callee import change

@compiling.kernel
def run(x):
    return change(x)

compiling.on_compile.append(lambda: print("compiled", end=" "))
print(run(eval(sys.argv[1])))
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "bayesmap_kernels"
    folder.mkdir()
    for name in ("__init__.py", "compiling.py"):
        shutil.copy(Path(bayesmap_kernels.__file__).with_name(name), folder)
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def start(package, value="1", **settings):
    environment = {key: text for key, text in os.environ.items() if key != "BAYESMAP_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(package.parent / "home"), "TMPDIR": str(package.parent)}
    command = [sys.executable, "-B", "-m", "bayesmap_kernels.caller", value]
    return subprocess.Popen(
        command, cwd=package.parent, env=environment | settings, stdout=subprocess.PIPE, text=True
    )


def run(*arguments, **settings):
    return start(*arguments, **settings).communicate()[0].strip()


def test_an_edit_to_a_callee_in_another_file_is_never_stale(package):
    assert [run(package), run(package)] == ["compiled 2", "2"]
    before = (package / "callee.py").stat()
    (package / "callee.py").write_text(CALLEE.format(5))
    os.utime(package / "callee.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(package) == "compiled 6"


def test_a_damaged_file_is_replaced(package):
    run(package)
    (stored,) = (package.parent / "home").rglob("*.run-*")
    whole = stored.read_bytes()
    for damaged in (b"", whole[:-9] + bytes(9)):
        stored.write_bytes(damaged)
        assert run(package) == "compiled 2"
    assert run(package) == "2"


def test_with_no_writable_folder_it_still_runs(package):
    blocked = str(package / "callee.py" / "cache")
    assert run(package, BAYESMAP_CACHE_DIR=blocked) == "compiled 2"
    assert [run(package, XDG_CACHE_HOME=blocked) for _ in range(2)] == ["compiled 2", "2"]


def test_a_temporary_folder_that_others_can_write_is_not_trusted(package):
    blocked = str(package / "callee.py" / "cache")
    run(package, XDG_CACHE_HOME=blocked)
    (package.parent / f"bayesmap-{os.getuid()}").chmod(0o777)
    assert run(package, XDG_CACHE_HOME=blocked) == "compiled 2"


def test_two_processes_can_store_different_signatures(package):
    for process in [start(package, value) for value in ("1", "0.5")]:
        process.communicate()
    assert [run(package, "1"), run(package, "0.5")] == ["2", "1.5"]
