"""Each option, declared once: these groups give the flags, the job keys and the Python keywords."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Number
from typing import Annotated, Any, Literal, NamedTuple, Self, TypedDict, Union, get_args, get_origin

from msgspec import Meta

from bayesmap.errors import suggest
from bayesmap.schema import about, as_number, as_text, parse, spelled

LAYERS = ("confidence", "posteriors", "distance", "risk")


class Objects(NamedTuple):
    """The Python values that an option keeps as they are."""

    test: Callable[[Any], bool]
    description: str


def option(
    help: str,
    metavar: str = "",
    default: Any = None,
    *,
    repeats: bool = False,
    path: bool = False,
    objects: Objects | None = None,
) -> Any:
    """A field of a group. Its annotation says what is accepted.

    `repeats` lets the flag be given many times. `path` says that text names a file. An option
    that takes `objects` has `Any` in its annotation.
    """
    about = {"help": help, "metavar": metavar, "repeats": repeats, "path": path, "objects": objects}
    return field(default=default, metadata=about)


def switch(help: str) -> Any:
    """An option that is off unless given."""
    return option(help, default=False)


def parsed_type(entry: Field[Any]) -> Any:
    """The type that an option is parsed as: its annotation less None and Any, or else a file."""
    members = get_args(entry.type) if type(None) in get_args(entry.type) else [entry.type]
    kept = tuple(member for member in members if member not in (Any, type(None)))
    return Annotated[Union[kept or (_File,)], about(entry.metadata["help"])]  # noqa: UP007


def metavar(entry: Field[Any]) -> str:
    """How help shows an option's value, such as FILE or cpu|cuda."""
    kind = get_args(parsed_type(entry))[0]
    return "|".join(get_args(kind)) if get_origin(kind) is Literal else entry.metadata["metavar"]


def record_type(name: str, types: Mapping[str, Any]) -> Any:
    """A TypedDict of these keys, which are optional unless marked as Required."""
    return TypedDict(name, dict(types), total=False)  # type: ignore[operator]


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split(",")
    is_flat = isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1
    return list(value) if is_flat else [value]


def _as_path(value: Any) -> Any:
    return str(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def _as_files(value: Any) -> str | tuple[str, ...]:
    """One file is text, however it was given, so that a job's stamps do not depend on that."""
    paths = list(map(_as_path, value if isinstance(value, list | tuple) else [value]))
    if not (paths and all(isinstance(path, str) and path for path in paths)):
        raise ValueError("Give a file name, or a list of them.")
    first, *others = dict.fromkeys(paths)
    return (first, *others) if others else first


def _as_name(value: Any) -> Any:
    """YAML reads a column or a band named True as a boolean."""
    return str(value) if isinstance(value, bool) else as_text(value)


def _as_nodata(value: Any) -> float | str:
    text = str(value) if isinstance(value, str | Number) or _is_scalar(value) else ""
    if text.strip().lower() == "none":
        return "none"
    try:
        # Whole numbers stay whole: a float cannot hold the largest 64-bit values.
        return int(value) if text.lstrip("+-").isdigit() else float(value)
    except (TypeError, ValueError):
        raise ValueError("Give a number, or none.") from None


def _as_scale(value: Any) -> float:
    if not isinstance(number := as_number(value), float) or number == 0:
        raise ValueError("Give a number other than 0.")
    return number


def _as_clip(value: Any) -> str | tuple[float, ...]:
    box = tuple(map(as_number, _as_list(value)))
    if all(isinstance(edge, float) for edge in box):
        if len(box) == 4 and box[0] < box[2] and box[1] < box[3]:
            return box
    elif isinstance(path := _as_path(value), str) and path:
        return path
    raise ValueError("Give a file, or a box as left,bottom,right,top.")


def _as_creation_options(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{name}={setting}" for name, setting in value.items()]
    pairs = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(pair, str) and all(pair.partition("=")) for pair in pairs):
        raise ValueError("Give NAME=VALUE, such as COMPRESS=ZSTD.")
    return tuple(map(str, pairs))


def _as_layers(value: Any) -> list[Any]:
    if isinstance(value, str | int) and not value:
        return []
    names = _as_list(value)
    if all(isinstance(name, str) for name in names):
        return list(dict.fromkeys(name.strip().lower() for name in names))
    return names


def _as_features(value: Any) -> str:
    kind, _, count = value.partition(":") if isinstance(value, str) else ("", "", "")
    if not count.strip().isdigit() or int(count) < 1:
        raise ValueError("Give pca:N, fisher:N or select:N, where N is the number to keep.")
    if (name := kind.strip().lower()) not in (names := ("pca", "fisher", "select")):
        raise ValueError(suggest(kind, names))
    return f"{name}:{int(count)}"


def _is_scalar(value: Any) -> bool:
    return getattr(value, "shape", None) == ()


def _is_object(value: Any) -> bool:
    return not isinstance(value, str | os.PathLike)


def _is_array(value: Any) -> bool:
    if isinstance(value, Mapping):
        return hasattr(value, "data_vars")  # an xarray Dataset
    is_plain = isinstance(value, Number | Sequence | set) or _is_scalar(value)
    return _is_object(value) and not is_plain


def _has_class(library: str, *names: str) -> Callable[[Any], bool]:
    """A test for a library's classes by name, so that help imports neither it nor NumPy."""
    return lambda value: any(
        each.__name__ in names and each.__module__.startswith(library)
        for each in type(value).__mro__
    )


_NOT_EMPTY = Meta(min_length=1)
_TYPED_OUT = ("string", "number")
_COMMAS = spelled(_as_list, "at least one value", _TYPED_OUT)
_File = Annotated[str, _NOT_EMPTY, spelled(_as_path, "a file name")]
_Files = Annotated[str | tuple[str, ...], spelled(_as_files)]
_Name = Annotated[str, _NOT_EMPTY, spelled(_as_name, "a name", ("number",))]
_Names = Annotated[tuple[_Name, ...], _NOT_EMPTY, _COMMAS]
_Numbers = Annotated[tuple[float, ...], _NOT_EMPTY, _COMMAS]
_Scales = Annotated[tuple[Annotated[float, spelled(_as_scale)], ...], _NOT_EMPTY, _COMMAS]
_Nodata = Annotated[int | float | str, spelled(_as_nodata)]
_Clip = Annotated[str | tuple[float, ...], spelled(_as_clip)]
_Pairs = Annotated[tuple[str, ...], spelled(_as_creation_options, also=("string", "object"))]
_Layer: Any = Literal[LAYERS]
_Layers = Annotated[tuple[_Layer, ...], spelled(_as_layers, also=("string",))]
_ARRAY = Objects(_is_array, "an array or a dataset")
_CLIENT = Objects(_has_class("distributed", "Client"), "a Client")
_GEOMETRIES = Objects(_has_class("geopandas", "GeoDataFrame", "GeoSeries"), "a GeoDataFrame")
_LABELS_IN_MEMORY = Objects(_is_object, "a GeoDataFrame, a DataFrame or an array")
_CONFIG = Objects(lambda value: isinstance(value, Mapping), "a dict with the same keys")
_PRIORS = Objects(_CONFIG.test, "a dict of class name or id to prior")
_LABELS = "Polygons, points, a label raster or a CSV of samples."

_LABEL_NODATA = "An id that means unlabelled; none makes 0 a class in a label raster."


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options, checked and normalised when built. None stands for the default."""

    def __post_init__(self) -> None:
        entries, record = _declared(self.__class__)  # type: ignore[arg-type]
        values, to_parse = vars(self), {}
        for entry in entries:
            value, objects = values[entry.name], entry.metadata["objects"]
            if value is None:
                values[entry.name] = entry.default
            elif value is not entry.default and not (objects and objects.test(value)):
                to_parse[entry.name] = value
        if to_parse:
            values.update(parse(to_parse, record))

    @classmethod
    def names(cls) -> list[str]:
        return [entry.name for entry in fields(cls)]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """The group made of the keywords that belong to it. Others are ignored."""
        return cls(
            **{name: keywords[name] for name in keywords if name in cls.__dataclass_fields__}
        )

    def given(self) -> dict[str, Any]:
        """The keywords that differ from their defaults."""
        values = ((entry, getattr(self, entry.name)) for entry in fields(self))
        return {
            entry.name: value
            for entry, value in values
            if value is not None and (entry.default is None or value != entry.default)
        }


@cache
def _declared(group: type[Options]) -> tuple[tuple[Field[Any], ...], Any]:
    """A group's fields, and the type of a dict of its keywords."""
    types = {entry.name: parsed_type(entry) for entry in fields(group)}
    return fields(group), record_type(group.__name__, types)


@dataclass(frozen=True, kw_only=True)
class SceneOptions(Options):
    """How a scene is read."""

    bands: _Names | None = option(
        "Bands to use: numbers from 1, ranges or names, such as 1-3,B08.", "LIST"
    )
    nodata: _Nodata | None = option(
        "The value that marks missing pixels; none ignores tags and fill.", "VALUE|none"
    )
    scale: _Scales | None = option(
        "Physical value = stored × scale + offset. One, or one per band.", "LIST"
    )
    offset: _Numbers | None = option("See --scale.", "LIST")
    mask: _File | Any | None = option(
        "A raster of pixels to leave out.", "FILE[:BAND]", path=True, objects=_ARRAY
    )
    mask_values: _Numbers | None = option(
        "The mask values to leave out. Default: any but 0.", "LIST"
    )
    clip: _Clip | Any | None = option(
        "Polygons, or left,bottom,right,top in the scene's CRS.",
        "FILE|BOX",
        path=True,
        objects=_GEOMETRIES,
    )
    resolution: Annotated[float, Meta(ge=1e-12)] | None = option(
        "Pixel size, in the scene's units.", "SIZE"
    )
    keep_clouds: bool = switch("Do not mask a product's clouds and shadows.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    """How a raster is written."""

    overwrite: bool = switch("Replace existing outputs.")
    cog: bool = switch("Write a Cloud Optimized GeoTIFF.")
    co: _Pairs = option("A GDAL creation option.", "NAME=VALUE", (), repeats=True)
    preview: _File | None = option("Also draw a picture of the result.", "FILE.png", path=True)


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """Where the work runs. None of these changes the result."""

    threads: Annotated[int, Meta(ge=1, le=1024)] | None = option(
        "Threads to use. Default: the CPUs available.", "N"
    )
    scheduler: (
        Annotated[str, _NOT_EMPTY, spelled(as_text, "an address or a Client")] | Any | None
    ) = option("Run on this dask.distributed cluster.", "ADDRESS", objects=_CLIENT)
    device: Literal["cpu", "cuda"] = option("Where the kernels run.", default="cpu")
    quiet: bool = switch("Show no progress and no summary.")


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    """How a model is estimated."""

    training: _Files | Any | None = option(
        f"{_LABELS} May be repeated.", "FILE", repeats=True, path=True, objects=_LABELS_IN_MEMORY
    )
    field: _Name | None = option("The column that holds the class.", "NAME")
    label_nodata: _Nodata | None = option(_LABEL_NODATA, "VALUE|none")
    config: _File | Any | None = option(
        "YAML with classes, priors, colours and the decision.", "FILE", path=True, objects=_CONFIG
    )
    covariance: Literal["full", "shared", "diagonal", "spherical"] | None = option(
        "The form of the covariances. Default: full."
    )
    priors: Literal["equal", "training"] | Any | None = option(
        "Default: the config's, or else equal.", objects=_PRIORS
    )
    shrinkage: Annotated[float, Meta(ge=0, le=1)] | Literal["auto"] | None = option(
        "How far classes are pulled towards the pooled covariance. Default: auto.", "auto|0..1"
    )
    components: Annotated[int, Meta(ge=1, le=256)] | Literal["auto"] | None = option(
        "Gaussians per class. Default: 1.", "N|auto"
    )
    features: Annotated[str, spelled(_as_features)] | None = option(
        "Reduce the bands to N features.", "pca:N|fisher:N|select:N"
    )
    tune: bool | None = option(
        "Choose the settings not given by spatial cross-validation. Default: if none is given."
    )

    @property
    def tunes(self) -> bool:
        settings = (self.covariance, self.shrinkage, self.components, self.features)
        return all(each is None for each in settings) if self.tune is None else self.tune


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(Options):
    """The layer that `train` can write beside the model."""

    review: _File | None = option(
        "Also write the areas that tuning doubts.", "FILE.gpkg", path=True
    )
    overwrite: bool = switch("Replace existing outputs.")


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(Options):
    """What `classify` does beyond the model's own rule."""

    allow_misfit: bool = switch("Classify even if the model does not fit the scene.")
    layer: _Layers = option("Also write <map>.<layer>.tif.", "|".join(LAYERS), (), repeats=True)
    smooth: Annotated[float, Meta(ge=0, le=16)] = option(
        "Average the posteriors over a Gaussian of SIGMA pixels.", "SIGMA", 0.0
    )
    prior_map: _File | Any | None = option(
        "A raster with a band of priors per class, on any grid.", "FILE", path=True, objects=_ARRAY
    )
    adapt_bands: bool = switch("Fit each band's offset to this scene, with no labels.")
    adapt_priors: bool = switch("Re-estimate the priors on a sample of this scene.")


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    """How a band is split."""

    method: Literal["iterative", "bayes", "otsu"] | None = option(
        "Default: iterative, or bayes with --config."
    )
    levels: Annotated[int, Meta(ge=2, le=16)] | None = option("Classes to make. Default: 2.", "N")
    config: _File | Any | None = option(
        "YAML with classes, dark to bright, priors and the decision.",
        "FILE",
        path=True,
        objects=_CONFIG,
    )
    allow_one_mode: bool = switch("Threshold even if the histogram has one mode.")
    index: _Name | None = option(
        "Threshold a normalised difference of two bands.", "ndvi|ndwi|mndwi|nbr|nd:A,B"
    )
    db: bool = switch("Threshold radar power in decibels.")
    target: Literal["above", "below"] | None = option("The side that becomes 1. Default: above.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    """The page that `inspect` and `assess` can write."""

    html: _File | None = option("Also write a self-contained report.", "FILE.html", path=True)
    overwrite: bool = switch("Replace an existing report.")


@dataclass(frozen=True, kw_only=True)
class AssessOptions(Options):
    """What a map or a model is compared with, and how."""

    reference: Any = option(_LABELS, "FILE", path=True, objects=_LABELS_IN_MEMORY)
    field: _Name | None = option("The column that holds the true class.", "NAME")
    label_nodata: _Nodata | None = option(_LABEL_NODATA, "VALUE|none")
    stratified: bool = switch("The reference was sampled within the map's classes: weight by area.")
    pair_by: Literal["name", "id"] = option(
        "Default: name, where both sides have one.", default="name"
    )


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """How reference points are drawn from a map."""

    count: Annotated[int, Meta(ge=1, le=10**6)] | None = option("Points to draw.", "N")
    min_per_class: Annotated[int, Meta(ge=2, le=10**6)] = option(
        "Points for even the rarest class. Default: 50.", "N", 50
    )
    seed: Annotated[int, Meta(ge=0, le=2**32)] = option("Another seed gives other points.", "N", 0)
    overwrite: bool = switch("Replace an existing output.")
