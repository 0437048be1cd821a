"""What the readers of products share."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from xml.etree.ElementTree import ParseError

from bayesmap.errors import BayesmapError, InputError
from bayesmap.scenes.manifest import FlagBand, Manifest, StoredBand
from bayesmap.sensors import name_key
from bayesmap.storage.location import Location

LAND_COLOURS = {
    *("blue", "green", "red", "rededge1", "rededge2", "rededge3", "rededge"),
    *("nir", "nir08", "swir16", "swir22"),
}
"""The default bands: those that look at the ground, not at the atmosphere or at heat."""


def product_manifest(
    source: Location | str,
    bands: Sequence[StoredBand],
    clouds: FlagBand | None,
    colours: Iterable[str] = (),
) -> Manifest:
    """`colours` are those that a whole product has."""
    if not bands:
        raise InputError(f"{source} has a product's metadata but no images. Download its bands.")
    land = [at for at, entry in enumerate(bands) if entry.band.common_name in LAND_COLOURS]
    missing = LAND_COLOURS.intersection(colours) - {entry.band.common_name for entry in bands}
    notes = [f"The product lacks these bands: {', '.join(sorted(missing))}."] if missing else []
    if "nir" in missing and any(entry.band.common_name == "nir08" for entry in bands):
        notes[0] += " B8A stands in for nir."
    return Manifest(tuple(bands), tuple(land or range(len(bands))), clouds, True, tuple(notes))


def band_order(name: str | None) -> float:
    """A key that sorts by band number, with B8A after B8, and leaves other names last."""
    number = re.fullmatch(r"b(\d+)(a?)", name_key(name))
    return int(number[1]) + (0.5 if number[2] else 0) if number else math.inf


@contextmanager
def parsing(path: Location | str) -> Iterator[None]:
    """Report metadata that does not have the expected form."""
    try:
        yield
    except BayesmapError:
        raise
    except KeyError as error:
        raise InputError(f"{path} lacks {error}. Check that it is whole and unedited.") from None
    except (
        ParseError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
    ) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a product's metadata.") from None
