"""What a SCENE argument names: its kind, its name, and whether its files have changed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bayesmap.errors import InputError
from bayesmap.scenes.manifest import Manifest
from bayesmap.scenes.products import landsat, sentinel2
from bayesmap.scenes.products.plain import read_stack
from bayesmap.scenes.products.stac import read_stac
from bayesmap.scenes.raster.file import Raster
from bayesmap.sensors import band_token, is_sensor_band
from bayesmap.storage.folders import ARCHIVES, Folder, plain_name
from bayesmap.storage.gdal import is_remote

SceneSource = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_RASTER = re.compile(r"\.(?:g?tiff?|jp2|img|vrt|png|jpe?g|nc|h5)$", re.IGNORECASE)
_ENDINGS = re.compile(r"(?:\.SAFE)?(?:\.tar)?(?:\.[a-z][a-z\d]{0,6})?$", re.IGNORECASE)
_UNQUOTED = re.compile(r'^(NETCDF|HDF5):([^":]+):', re.IGNORECASE)
"""What is left of NETCDF:"scene.nc":red once a shell has taken the quotes."""


def paths_of(source: SceneSource) -> list[str]:
    given: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError(f"A scene is a file name or a list of them, not {type(source).__name__}.")
    paths = [os.fspath(path) for path in given]
    if not all(path and "\0" not in path for path in paths):
        raise InputError("A scene's file name is empty or holds a null character.")
    return [_UNQUOTED.sub(r'\1:"\2":', path) for path in paths]


def read_manifest(
    source: SceneSource, open_raster: Callable[[str], Raster], resolution: float | None = None
) -> Manifest:
    paths = paths_of(source)
    if len(paths) > 1:
        if product := next(filter(_is_product, paths), None):
            raise InputError(f"{product} is a whole scene. Give it alone, or use `bayesmap run`.")
        return read_stack(paths, open_raster)
    if is_item(paths[0]):
        return read_stac(paths[0])
    if folder := product_folder(paths[0]):
        return _read_folder(folder, open_raster, resolution)
    return read_stack(paths, open_raster)


def is_item(path: str) -> bool:
    name = plain_name(path).lower()
    is_json = name.endswith((".json", ".geojson")) and not is_metadata(path)
    return is_json or (is_remote(path) and "/items/" in path and not _RASTER.search(name))


def is_metadata(name: str) -> bool:
    return bool(sentinel2.METADATA.search(name) or landsat.METADATA.search(name))


def _is_product(path: str) -> bool:
    return is_item(path) or path.lower().endswith(tuple(ARCHIVES)) or Path(path).is_dir()


def product_folder(path: str) -> Folder | None:
    """A product's metadata file stands for the product."""
    if not (is_metadata(path) and Path(path).is_file()):
        return Folder.at(path)
    folder, prefix = Folder.at(str(Path(path).parent)), Path(path).name.rpartition("MT")[0]
    return folder and Folder(
        path, folder.root, tuple(name for name in folder.names if name.startswith(prefix))
    )


def _read_folder(
    folder: Folder, open_raster: Callable[[str], Raster], resolution: float | None
) -> Manifest:
    products = {name.rpartition(".")[0]: name for name in folder.names if is_metadata(name)}
    if len(products) > 1:
        raise InputError(
            f"{folder.source} holds {len(products)} products. Give one, or use `bayesmap run`."
        )
    for metadata in products.values():
        if landsat.METADATA.search(metadata):
            return landsat.read_landsat(folder, metadata)
        return sentinel2.read_sentinel2(folder, metadata, resolution)
    rasters = [name for name in folder.names if _RASTER.search(name)]
    tokens = [band_token(Path(name).stem) for name in rasters]
    are_bands = all(map(is_sensor_band, tokens)) and len(set(tokens)) == len(tokens)
    if rasters and (len(rasters) == 1 or are_bands):
        order = sorted(rasters, key=lambda name: _natural(band_token(Path(name).stem) or ""))
        return read_stack([folder.path(name) for name in order], open_raster)
    if not rasters:
        with suppress(InputError):  # some formats, such as Zarr, are folders
            return read_stack([folder.source], open_raster)
    raise InputError(
        f"{folder.source} is not a product: it has no MTD_MSIL*.xml (Sentinel-2) or *_MTL.txt "
        f"(Landsat). Name the files to stack, or use `bayesmap run` for many scenes."
    )


def _natural(token: str) -> tuple[int, str]:
    return int(re.sub(r"\D", "", token) or 0), token[-1:]


def scene_name(source: SceneSource) -> str:
    """The name without its extension; for band files, their common prefix."""
    paths = [container(path) for path in paths_of(source)]
    names = [unquote(plain_name(path)) if is_remote(path) else plain_name(path) for path in paths]
    if len(paths) == 1 and sentinel2.METADATA.search(paths[0]):
        return scene_name(str(Path(paths[0]).parent))
    stems = [
        _ENDINGS.sub("", name.replace("/", "_")).removesuffix("_MTL") or name for name in names
    ]
    if len(set(stems)) == 1:
        return stems[0]
    # Back to a whole word: the prefix of s2_B02 and s2_B03 is s2.
    prefix = re.sub(r"[_. -]*[^_. -]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    return prefix or plain_name(paths[0].rpartition("/")[0] or ".") or stems[0]


def container(path: str) -> str:
    """The file behind a name such as NETCDF:"scene.nc":red."""
    return quoted[1] if (quoted := re.match(r'\w+:"(.+)":', path)) else path
