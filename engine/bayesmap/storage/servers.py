"""What a server's answers mean: a file is there, is absent, is refused, or is not known yet.

GDAL takes any failed request for a sidecar as its absence, so sidecars are asked for here too.
Its cache holds most of the answers, which then cost no request.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from bayesmap.errors import BayesmapError, InputError, WorkError
from bayesmap.storage import vsi
from bayesmap.storage.damage import ignores_sidecars
from bayesmap.storage.location import Location
from bayesmap.storage.sidecars import spellings, world_files

SELF_CONTAINED = re.compile(r"^[^?{]*\.(?:tiff?|jp2)$", re.IGNORECASE)
_ABSENT = (404, 410)
_SETUP = re.compile(r"(?i:credentials)|AWS_|GS_|AZURE_|Range downloading not supported")
_CONTENT = re.compile(r"not recognized as|does not exist|No such file|response code: 4")
_SIDECAR_BYTES = 1 << 20
"""How much of a sidecar is fetched into GDAL's cache: all of a text, and a mask's header."""


def is_lasting(status: int | None) -> bool:
    """Whether asking again would get the same refusal. 408 and 429 mean a slow or busy moment."""
    return status is not None and 400 <= status < 500 and status not in (408, 429)


def present_status(location: Location) -> int | None:
    """What the server now answers for a file. A prefix in a bucket has no answer of its own."""
    return None if location.path.endswith("/") else vsi.status(location.container.gdal)


def refusal(location: Location, status: int, reason: str = "") -> InputError:
    """The error for a lasting HTTP status."""
    said = f"HTTP {status}" + (f" ({reason})" if reason and "HTTP" not in reason else "")
    advice = "the address" if status in _ABSENT else "the address and the credentials"
    return InputError(f"Cannot open {location}: the server answers {said}. Check {advice}.")


def remote_failure(location: Location, reason: str, status: int | None = None) -> BayesmapError:
    """The error for a remote file that GDAL could not open, for this reason."""
    if _SETUP.search(reason) and not status:
        return InputError(f"Cannot open {location}: {reason}. Check the server's settings.")
    # GDAL may call a lost connection a wrong file, and may quote a sidecar's status, or none.
    status = status or present_status(location)
    if status and is_lasting(status):
        return refusal(location, status, reason)
    if status == 200 and _CONTENT.search(reason):
        return InputError(f"Cannot open {location}: {reason}. Check the address.")
    if status == 200:
        return WorkError(f"Cannot read {location}: {reason}. It may be truncated or damaged.")
    return WorkError(f"Cannot reach {location}: {reason}. Try again later.")


def present_sidecars(location: Location, dataset: Any | None) -> list[str]:
    """Those of a remote raster, which is open as `dataset` unless that failed.

    A request that leaves it unknown whether one exists is a `WorkError`.
    """
    if "?" in location.path or location.container != location.file:
        return []  # GDAL looks for none beside a URL with a query, and an archive lists its own
    if ignores_sidecars():
        return []
    is_tiff = dataset is not None and dataset.driver == "GTiff"
    is_unplaced = not dataset or dataset.transform.is_identity
    templates = ["{name}.msk", *(["{stem}.rpb"] if is_tiff or is_unplaced else [])]
    worlds = world_files(location.path) if is_unplaced or not is_tiff else ()
    if SELF_CONTAINED.search(location.path):
        templates += worlds[:1]
    else:
        templates += worlds
        templates += [] if dataset else ["{stem}.hdr", "{name}.hdr"]
        templates += [] if dataset and dataset.crs else ["{stem}.prj"]
    path = location.file.gdal
    return _present(location, [f"{path}.aux.xml", *spellings(path, templates)])


def _present(location: Location, sidecars: Iterable[str]) -> list[str]:
    found, is_doubtful = [], False
    for sidecar in sidecars:
        try:
            vsi.fetch(sidecar, _SIDECAR_BYTES)
            found.append(sidecar)
        except vsi.RequestError as error:
            if str(error) == vsi.UNASKED and not error.status:
                continue
            if not is_lasting(error.status):
                name = sidecar.rpartition("/")[2]
                raise WorkError(
                    f"Cannot tell whether {location} has the sidecar {name}: {error}. "
                    "Try again later."
                ) from None
            is_doubtful |= error.status not in _ABSENT
    if is_doubtful:  # S3 answers 403 for an absent key, but so it does once a token expires
        try:
            vsi.headers(location.file.gdal)
        except vsi.RequestError as error:
            raise remote_failure(location, str(error), error.status) from None
    return found
