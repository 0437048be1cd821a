"""What a band's name says: its token (B04, VV) and its colour on the sensor that took it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping


def _numbered(colours: str) -> dict[str, str]:
    return {f"b{number}": colour for number, colour in enumerate(colours.split(), 1)}


# The colours are STAC's common names. Each sensor's main near-infrared band is `nir`.
SENTINEL_2 = _numbered(
    "coastal blue green red rededge1 rededge2 rededge3 nir nir09 cirrus swir16 swir22"
) | {"b8a": "nir08"}
LANDSAT_OLI = _numbered("coastal blue green red nir swir16 swir22 pan cirrus lwir11 lwir12")
LANDSAT_TM = _numbered("blue green red nir swir16 lwir11 swir22 pan")

_COLOURS = {*SENTINEL_2.values(), *LANDSAT_OLI.values()}
_SYNONYMS = {"nearinfrared": "nir", "swir1": "swir16", "swir2": "swir22", "lwir": "lwir11"}
_NUMBERED = re.compile(r"(?:sr|st|toa)?b0?(\d{1,3}|8a)")
_GENERIC = re.compile(r"(?:band|layer|channel)?\d*")
_WORDS = "|".join(["[hv]{2}", "scl", "qa_pixel", "fmask", *sorted(_COLOURS), *_SYNONYMS])
_TOKEN = re.compile(rf"(?i)(?<![a-z\d])(?:b(?:and_?)?(?:8a|\d{{1,3}})|{_WORDS})(?![a-z\d])")
_SENSORS = [
    (re.compile(rf"(?<![a-z\d])(?:{pattern})", re.IGNORECASE), colours)
    for pattern, colours in [
        (r"L[COT]0?[89](?:_|\d{13})|landsat[-_ ]?[89]|HLS\.L30", LANDSAT_OLI),
        (r"L[TE]0?[457](?:_|\d{13})|landsat[-_ ]?[457]", LANDSAT_TM),
        (r"S2[A-D]?_|sentinel[-_ ]?2|T\d\d[A-Z]{3}_\d{8}T|HLS\.S30", SENTINEL_2),
    ]
]


def name_key(name: str | None) -> str:
    """A spelling shared by B04, b4 and SR_B4."""
    key = re.sub(r"[\s_-]+", "", (name or "").casefold())
    numbered = _NUMBERED.fullmatch(key)
    return f"b{numbered[1]}" if numbered else _SYNONYMS.get(key, key)


def is_generic(name: str | None) -> bool:
    """Whether the name, such as `Band 3`, gives no more than a position."""
    return bool(_GENERIC.fullmatch(name_key(name)))


def is_sensor_band(name: str | None) -> bool:
    """Whether the name is a sensor's band number or a radar polarisation."""
    return is_polarisation(name) or bool(_NUMBERED.fullmatch(name_key(name)))


def is_embedding(name: str | None) -> bool:
    """Whether the name is one of AlphaEarth's, A00 to A63."""
    return bool(re.fullmatch(r"(?i)a([0-5]\d|6[0-3])", name or ""))


def is_polarisation(name: str | None) -> bool:
    return name_key(name) in ("vv", "vh", "hh", "hv")


def colour_word(name: str | None) -> str | None:
    """The colour that the name spells out, if it does."""
    return key if (key := name_key(name)) in _COLOURS else None


def band_token(file_stem: str) -> str | None:
    """The last part of a file's name that names a band."""
    if not (tokens := _TOKEN.findall(file_stem)):
        return None
    return re.sub(r"(?i)^band_?", "B", tokens[-1])


def sensor_colours(names: Iterable[str | None], hint: str) -> Mapping[str, str]:
    """Colours by name key, for the sensor that the hint (a file name) or the names give away."""
    for pattern, colours in _SENSORS:
        if pattern.search(hint):
            return colours
    spelt = {name.upper() for name in names if name}
    keys = set(map(name_key, spelt))
    # Landsat has a B8 too, but does not write it B08. A hyperspectral sensor goes on past B12.
    if "B8A" in spelt or (spelt & {"B08", "B12"} and "b13" not in keys):
        return SENTINEL_2
    return {}


def colour_within(name: str | None) -> str | None:
    """The one colour that a longer name mentions, as in `Band 4 (Red)` or `red_edge_1_2020`."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name or "").casefold())
    found, start = set(), 0
    while start < len(words):
        phrases = ((size, "".join(words[start : start + size])) for size in (3, 2, 1))
        size, phrase = next((each for each in phrases if _is_colour(each[1])), (1, ""))
        found.add(colour_word(phrase) or phrase)
        start += size
    found -= {""}
    return found.pop() if len(found) == 1 else None


def _is_colour(phrase: str) -> bool:
    return bool(colour_word(phrase)) or phrase == "rededge"
