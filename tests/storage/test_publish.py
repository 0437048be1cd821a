import os
from pathlib import Path

import pytest

from bayesmap import InputError, WorkError
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.publish import BusyError, Publication, clear_leftovers, publish_text
from support.mapped import contents


def write_set(folder, text, **settings):
    with Publication(overwrite=True, **settings) as publication:
        draft = publication.draft(folder / "map.tif")
        for path in (draft, Path(f"{draft}.aux.xml"), publication.draft(folder / "map.png")):
            path.write_text(text)


def test_files_appear_together_with_the_first_drafted_last(tmp_path, monkeypatch):
    order, rename = [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda a, b: order.append(b.name) or rename(a, b))
    write_set(tmp_path / "new", "one")
    assert order == ["map.png", "map.tif.aux.xml", "map.tif"]
    assert contents(tmp_path / "new") == dict.fromkeys(order, b"one")


@pytest.mark.parametrize("earlier", [False, True])
def test_a_failed_rename_undoes_the_ones_before(tmp_path, monkeypatch, earlier):
    if earlier:
        write_set(tmp_path, "old")
        (tmp_path / "map.tif.ovr").write_text("old")
    before, rename = contents(tmp_path), Path.replace

    def replace(source, target):
        if source.name == "map.tif":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(WorkError, match=r"map\.tif: No space"):
        write_set(tmp_path, "new")
    assert contents(tmp_path) == before


def test_an_interrupt_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), Publication() as publication:
        publication.draft(tmp_path / "map.tif").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {}


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="--overwrite"), Publication() as publication:
        publication.draft(tmp_path / "map.tif").write_text("ours")
        (tmp_path / "map.tif").write_text("theirs")
    assert contents(tmp_path) == {"map.tif": b"theirs"}


def test_one_output_has_one_writer_and_a_live_draft_is_no_leftover(tmp_path):
    with Publication() as publication:
        publication.draft(tmp_path / "map.tif").write_text("first")
        with pytest.raises(BusyError):
            publish_text(tmp_path / "map.tif", "second")
        clear_leftovers(tmp_path)
    assert contents(tmp_path) == {"map.tif": b"first"}


@pytest.mark.parametrize("clear", [clear_leftovers, lambda at: publish_text(at / "map.tif", "")])
def test_what_a_killed_process_left_is_cleared_and_never_published(tmp_path, clear):
    with Publication() as publication:
        folder = publication.draft(tmp_path / "map.tif").parent
    (folder / "inner").mkdir(parents=True)
    (folder / "map.tif.aux.xml").write_text("half")
    clear(tmp_path)
    assert set(contents(tmp_path)) <= {"map.tif"}


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_replaced_by_any_name(tmp_path, link):
    (tmp_path / "scene.tif").write_text("pixels")
    output = tmp_path / ("other.tif" if link else "scene.tif")
    if link:
        link(tmp_path / "scene.tif", output)
    with pytest.raises(InputError, match="one of the inputs"):
        protects_inputs(lambda scene: publish_text(output, "map"))(tmp_path / "scene.tif")


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", f"{tmp_path}/new/", "", "/vsimem/map.tif"):
        with pytest.raises(InputError):
            publish_text(path, "")
    with pytest.raises(WorkError, match="Cannot write"):
        publish_text(tmp_path / "pipe" / "map.tif", "")
    with pytest.raises(WorkError, match="too long"):
        publish_text(tmp_path / ("m" * 300), "")
    assert list(contents(tmp_path)) == ["pipe"]
