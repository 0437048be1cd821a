"""Normalised differences, (A - B) / (A + B), by name."""

from __future__ import annotations

from bayesmap.errors import InputError, suggest

INDICES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir16"),
    "nbr": ("nir", "swir22"),
}


def index_bands(index: str) -> tuple[str, ...]:
    """A and B, as --bands would take them."""
    kind, _, listed = (part.strip() for part in index.partition(":"))
    if kind.lower() in INDICES and not listed:
        return INDICES[kind.lower()]
    if kind.lower() != "nd":
        advice = suggest(index, [*INDICES, "nd:A,B"])
        raise InputError(f"There is no index '{index}'. {advice}", ("index",))
    bands = tuple(band.strip() for band in listed.split(","))
    if len(bands) != 2 or not all(bands):
        message = f"The index '{index}' needs two bands, by number or name, as in nd:3,8."
        raise InputError(message, ("index",))
    return bands
