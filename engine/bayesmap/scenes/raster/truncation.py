"""Files that are shorter than their headers say, of the formats that GDAL would pad with zeros."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.silence import ignoring

_RAW_DRIVERS = {
    *("EHdr", "ENVI", "ERS", "GenBin", "ISCE", "ISIS3", "LAN", "PAux", "PDS4", "PNM"),
    *("ROI_PAC", "RRASTER", "VICAR"),
}


def is_truncated(dataset: Any) -> bool:
    """Whether an open dataset's local file ends before its pixels do."""
    if dataset.driver not in (*_RAW_DRIVERS, "PCIDSK", "netCDF"):
        return False
    files = [path for path in map(Path, dataset.files) if path.is_file()]
    if not files:
        return False
    if dataset.driver == "netCDF":
        status = files[0].stat()
        return _is_short_netcdf(files[0], status.st_size, status.st_mtime_ns)
    if dataset.driver == "PCIDSK":
        with files[0].open("rb") as file:
            blocks = file.read(32)[16:].strip()
        return blocks.isdigit() and files[0].stat().st_size < 512 * int(blocks)
    header = dataset.tags(ns="ENVI")
    is_packed = "file_compression" in header or "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE")
    if is_packed or dataset.compression or any(path.suffix.lower() == ".tif" for path in files):
        return False
    needed = math.prod(dataset.shape) * sum(np.dtype(each).itemsize for each in dataset.dtypes)
    # The pixels are in the largest file, or in one file for each band.
    sizes = sorted((path.stat().st_size for path in files), reverse=True)
    stored = sizes[0] if dataset.driver == "ENVI" else sum(sizes[: max(len(sizes) - 1, 1)])
    return stored < needed + int(header.get("header_offset", 0))


@lru_cache(maxsize=8)  # each variable of a file is opened on its own
def _is_short_netcdf(path: Path, *_version: int) -> bool:
    """netCDF-4 is HDF5, which checks its own length."""
    with path.open("rb") as file:
        if file.read(4) not in (b"CDF\x01", b"CDF\x02"):
            return False
    from scipy.io import netcdf_file

    try:
        with ignoring(RuntimeWarning), netcdf_file(path, mmap=True):
            return False
    except ValueError:  # a variable does not fill its shape
        return True
