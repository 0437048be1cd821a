import pytest

from bayesmap.storage.location import Location


@pytest.mark.parametrize(
    ("text", "path", "part"),
    [
        ("masks/a.tif:2", "masks/a.tif", "2"),
        ("areas.gpkg:June fields", "areas.gpkg", "June fields"),
        ("12:30/a.tif", "12:30/a.tif", None),
        ("s3://bucket/a.tif:cloud", "s3://bucket/a.tif", "cloud"),
        ("http://127.0.0.1:8000", "http://127.0.0.1:8000", None),
        ("http://127.0.0.1:8000/a.tif", "http://127.0.0.1:8000/a.tif", None),
        ("http://127.0.0.1/a.tif?until=12:30", "http://127.0.0.1/a.tif?until=12:30", None),
        ('NETCDF:"in/a.nc":red', "in/a.nc", "red"),
    ],
)
def test_a_part_is_told_from_a_path(text, path, part):
    location = Location.parse(text, with_part=True)
    assert (location.path, location.part, location.text) == (path, part, text)


def test_a_file_whose_name_holds_a_colon_comes_first(tmp_path):
    (file := tmp_path / "a.tif:2").touch()
    assert Location.parse(file, with_part=True) == Location(str(file))


def test_a_shell_may_have_taken_the_quotes():
    assert Location.parse("NETCDF:a.nc:red").gdal == 'NETCDF:"a.nc":red'


@pytest.mark.parametrize(
    ("text", "placed"),
    [
        ("a.tif", "/jobs/a.tif"),
        ("/data/a.tif", "/data/a.tif"),
        ('HDF5:"a.h5"://red', 'HDF5:"/jobs/a.h5"://red'),
        ("/vsizip/{a.zip}/b.tif", "/vsizip/{/jobs/a.zip}/b.tif"),
        ("s3://bucket/a.tif", "s3://bucket/a.tif"),
    ],
)
def test_relative_paths_start_from_a_folder(text, placed):
    assert Location.parse(text).under("/jobs").text == placed


def test_secrets_are_never_shown():
    location = Location.parse("https://me:secret@127.0.0.1/a.tif?sig=secret")
    assert "secret" not in f"{location} {location!r} {location.name}"
    assert location.gdal.count("secret") == 2
