"""Sidecars that exist but are of no use. GDAL passes over them without a word."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from rasterio.enums import MaskFlags
from rasterio.env import get_gdal_config

from bayesmap.errors import WorkError
from bayesmap.storage import vsi
from bayesmap.storage.location import Location
from bayesmap.storage.sidecars import existing, world_files

_WITHOUT_MASK_FILE = {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha}
_PAM_END = re.compile(rb"</PAMDataset\s*>|<PAMDataset[^>]*/>", re.IGNORECASE)
"""An XML parser would also refuse files that GDAL reads, such as those in Latin-1."""


def ignores_sidecars() -> bool:
    """Whether the user has told GDAL that there are none."""
    return bool(get_gdal_config("GDAL_DISABLE_READDIR_ON_OPEN", normalize=False) == "EMPTY_DIR")


def check_local_sidecars(location: Location, dataset: Any) -> None:
    if location.is_local and not ignores_sidecars():
        templates = ("{name}.msk", "{name}.aux.xml", *world_files(location.path))
        check_sidecars(location, dataset, existing(location.path, templates))


def check_sidecars(location: Location, dataset: Any, sidecars: Iterable[str]) -> None:
    """Fail if the open dataset lacks what one of these files, which exist, should give it."""
    worlds = tuple(each[6:] for each in world_files(location.path))
    for path in sidecars:
        if (name := path.lower()).endswith(".msk"):
            # Asking also opens the mask, while a remote one is in GDAL's cache.
            is_lost = dataset.count and all(
                _WITHOUT_MASK_FILE.intersection(flags) for flags in dataset.mask_flag_enums
            )
        elif name.endswith(".aux.xml"):
            is_lost = not _is_whole_pam(path)
        else:
            is_lost = name.endswith(worlds) and dataset.transform.is_identity
        if is_lost:
            raise WorkError(
                f"Cannot use {Location(path).name}, a sidecar of {location}: it is empty, damaged "
                "or unreadable. Restore it, or remove it to do without."
            )


def _is_whole_pam(path: str) -> bool:
    try:
        return bool(_PAM_END.search(vsi.read_bytes(path, -1)))
    except OSError:
        return False
