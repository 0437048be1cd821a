"""Each option, declared once: these groups give the flags, the job keys and the Python keywords."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from bayesmap.errors import InputError, suggest

Parser = Callable[[Any], Any]
LAYERS = ("confidence", "posteriors", "distance", "risk")


def option(
    parse: Parser,
    help: str,
    metavar: str = "",
    default: Any = None,
    *,
    repeats: bool = False,
    path: bool = False,
) -> Any:
    """`parse` takes text from a command line, a value from YAML or Python, or its own result."""
    about = {"parse": parse, "help": help, "metavar": metavar, "repeats": repeats, "path": path}
    return field(default=default, metadata=about)


def switch(help: str) -> Any:
    return option(_boolean, help, default=False)


def choice(names: tuple[str, ...], help: str, default: str | None = None) -> Any:
    return option(_one_of(*names), help, "|".join(names), default)


def _boolean(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("Give true or false.")
    return bool(value)


def _one_of(*names: str) -> Parser:
    def parse(value: Any) -> str:
        if (name := str(value).strip().lower()) not in names:
            raise ValueError(suggest(value, names))
        return name

    return parse


def _number(
    low: float = -math.inf, high: float = math.inf, *, whole: bool = False, word: str = ""
) -> Parser:
    wanted = "a whole number" if whole else "a number"
    wanted += f" from {low:g}" * (low > -math.inf) + f" to {high:g}" * (high < math.inf)

    def parse(value: Any) -> float | str:
        if word and str(value).strip().lower() == word:
            return word
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (math.isfinite(number) and low <= number <= high) or (whole and number % 1):
            raise ValueError(f"Give {wanted}{f', or {word}' if word else ''}.")
        return int(number) if whole else number

    return parse


def _list_of(parse: Parser) -> Parser:
    def parse_all(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = value.split(",")
        items = tuple(map(parse, value if isinstance(value, Iterable) else [value]))
        if not items:
            raise ValueError("Give at least one value.")
        return items

    return parse_all


def _text(value: Any) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError("Give a name.")
    return str(value).strip()


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("Give a file name.")
    return os.fspath(value)


def _path_or_object(value: Any) -> Any:
    return _path(value) if isinstance(value, str | os.PathLike) else value


def _nodata(value: Any) -> float | str:
    if str(value).strip().lower() == "none":
        return "none"
    try:
        # Whole numbers stay whole: a float cannot hold the largest 64-bit values.
        return int(value) if str(value).lstrip("+-").isdigit() else float(value)
    except (TypeError, ValueError):
        raise ValueError("Give a number, or none.") from None


def _scale(value: Any) -> float:
    if (number := _number()(value)) == 0:
        raise ValueError("Give a number other than 0.")
    return float(number)


def _clip(value: Any) -> str | tuple[float, ...]:
    try:
        box = _list_of(_number())(value)
    except ValueError:
        return _path(value)
    if len(box) != 4 or box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError("Give a file, or a box as left,bottom,right,top.")
    return box


def _creation_options(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{name}={setting}" for name, setting in value.items()]
    pairs = tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    if not all(all(pair.partition("=")) for pair in pairs):
        raise ValueError("Give NAME=VALUE, such as COMPRESS=ZSTD.")
    return pairs


def _layers(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_list_of(_one_of(*LAYERS))(value))) if value else ()


def _features(value: Any) -> str:
    kind, _, count = str(value).partition(":")
    if not count.strip().isdigit() or int(count) < 1:
        raise ValueError("Give pca:N, fisher:N or select:N, where N is the number to keep.")
    return f"{_one_of('pca', 'fisher', 'select')(kind)}:{int(count)}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options, checked and normalised when built. None stands for the default."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            try:
                parsed = entry.default if value is None else entry.metadata["parse"](value)
            except ValueError as error:
                shown = repr(value) if len(repr(value)) <= 200 else f"this {type(value).__name__}"
                message = f"{entry.name} cannot be {shown}. {error}"
                raise InputError(message, (entry.name,)) from None
            object.__setattr__(self, entry.name, parsed)

    @classmethod
    def names(cls) -> list[str]:
        return [entry.name for entry in fields(cls)]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """This group's share of the keywords."""
        return cls(**{name: keywords[name] for name in cls.names() if name in keywords})

    def given(self) -> dict[str, Any]:
        """The keywords that differ from their defaults."""
        values = ((entry, getattr(self, entry.name)) for entry in fields(self))
        return {
            entry.name: value
            for entry, value in values
            if value is not None and (entry.default is None or value != entry.default)
        }


def refuse_unknown(keywords: Iterable[str], *groups: type[Options]) -> None:
    """Refuse a keyword that belongs to none of the groups."""
    known = [name for group in groups for name in group.names()]
    for name in keywords:
        if name not in known:
            raise InputError(f"There is no option '{name}'. {suggest(name, known)}", (name,))


@dataclass(frozen=True, kw_only=True)
class SceneOptions(Options):
    """How a scene is read."""

    bands: tuple[str, ...] | None = option(
        _list_of(lambda band: _text(str(band))),
        "Bands to use: numbers from 1, ranges or names, such as 1-3,B08.",
        "LIST",
    )
    nodata: float | str | None = option(
        _nodata, "The value that marks missing pixels; none ignores tags and fill.", "VALUE|none"
    )
    scale: tuple[float, ...] | None = option(
        _list_of(_scale), "Physical value = stored × scale + offset. One, or one per band.", "LIST"
    )
    offset: tuple[float, ...] | None = option(_list_of(_number()), "See --scale.", "LIST")
    mask: str | None = option(_path, "A raster of pixels to leave out.", "FILE[:BAND]", path=True)
    mask_values: tuple[float, ...] | None = option(
        _list_of(_number()), "The mask values to leave out. Default: any but 0.", "LIST"
    )
    clip: str | tuple[float, ...] | None = option(
        _clip, "Polygons, or left,bottom,right,top in the scene's CRS.", "FILE|BOX", path=True
    )
    resolution: float | None = option(_number(1e-12), "Pixel size, in the scene's units.", "SIZE")
    keep_clouds: bool = switch("Do not mask a product's clouds and shadows.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    """How a raster is written."""

    overwrite: bool = switch("Replace existing outputs.")
    cog: bool = switch("Write a Cloud Optimized GeoTIFF.")
    co: tuple[str, ...] = option(
        _creation_options, "A GDAL creation option.", "NAME=VALUE", (), repeats=True
    )
    preview: str | None = option(_path, "Also draw a picture of the result.", "FILE.png", path=True)


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """Where the work runs. None of these changes the result."""

    threads: int | None = option(
        _number(1, 1024, whole=True), "Threads to use. Default: the CPUs available.", "N"
    )
    scheduler: str | None = option(_text, "Run on this dask.distributed cluster.", "ADDRESS")
    device: str = choice(("cpu", "cuda"), "Where the kernels run.", "cpu")
    quiet: bool = switch("Show no progress and no summary.")


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    """How a model is estimated."""

    training: Any = option(
        _path_or_object, "Polygons, points, a label raster or a CSV of samples.", "FILE", path=True
    )
    field: str | None = option(_text, "The column that holds the class.", "NAME")
    config: str | None = option(
        _path, "YAML with classes, priors, colours and the decision.", "FILE", path=True
    )
    covariance: str | None = choice(
        ("full", "shared", "diagonal", "spherical"), "The form of the covariances. Default: full."
    )
    priors: str | None = choice(("equal", "training"), "Default: the config's, or else equal.")
    shrinkage: float | str | None = option(
        _number(0, 1, word="auto"),
        "How far classes are pulled towards the pooled covariance. Default: auto.",
        "auto|0..1",
    )
    components: int | str | None = option(
        _number(1, 256, whole=True, word="auto"), "Gaussians per class. Default: 1.", "N|auto"
    )
    features: str | None = option(
        _features, "Reduce the bands to N features.", "pca:N|fisher:N|select:N"
    )
    tune: bool = switch("Choose the settings not given by spatial cross-validation.")


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(Options):
    """What `classify` does beyond the model's own rule."""

    allow_misfit: bool = switch("Classify even if the model does not fit the scene.")
    layer: tuple[str, ...] = option(
        _layers, "Also write <map>.<layer>.tif.", "|".join(LAYERS), (), repeats=True
    )
    smooth: float = option(
        _number(0, 16), "Average the posteriors over a Gaussian of SIGMA pixels.", "SIGMA", 0.0
    )
    prior_map: str | None = option(
        _path, "A raster with a band of priors per class, on any grid.", "FILE", path=True
    )
    adapt_priors: bool = switch("Re-estimate the priors on a sample of this scene.")


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    """How a band is split."""

    method: str | None = choice(
        ("iterative", "bayes", "otsu"), "Default: iterative, or bayes with --config."
    )
    levels: int | None = option(_number(2, 16, whole=True), "Classes to make. Default: 2.", "N")
    config: str | None = option(
        _path, "YAML with classes, dark to bright, priors and the decision.", "FILE", path=True
    )
    allow_one_mode: bool = switch("Threshold even if the histogram has one mode.")
    index: str | None = option(
        _text, "Threshold a normalised difference of two bands.", "ndvi|ndwi|mndwi|nbr|nd:A,B"
    )
    db: bool = switch("Threshold radar power in decibels.")
    target: str | None = choice(("above", "below"), "The side that becomes 1. Default: above.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    """The page that `inspect` and `assess` can write."""

    html: str | None = option(_path, "Also write a self-contained report.", "FILE.html", path=True)
    overwrite: bool = switch("Replace an existing report.")


@dataclass(frozen=True, kw_only=True)
class AssessOptions(Options):
    """What a map or a model is compared with, and how."""

    reference: Any = option(
        _path_or_object, "Polygons, points, a label raster or a CSV of samples.", "FILE", path=True
    )
    field: str | None = option(_text, "The column that holds the true class.", "NAME")
    stratified: bool = switch("The reference was sampled within the map's classes: weight by area.")
    pair_by: str = choice(("name", "id"), "Default: name, where both sides have one.", "name")


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """How reference points are drawn from a map."""

    count: int | None = option(_number(1, 1e6, whole=True), "Points to draw.", "N")
    min_per_class: int = option(
        _number(2, 1e6, whole=True), "Points for even the rarest class. Default: 50.", "N", 50
    )
    seed: int = option(_number(0, 2**32, whole=True), "Another seed gives other points.", "N", 0)
    overwrite: bool = switch("Replace an existing output.")
