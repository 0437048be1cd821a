"""The keywords of the public functions, for editors, type checkers and `help`.

These are the types that a caller may pass. `options` holds what they become once parsed.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, fields
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypedDict, TypeVar

from bayesmap.errors import InputError, suggest
from bayesmap.options import Options, metavar
from bayesmap.storage.location import PathLike

if TYPE_CHECKING:
    from distributed import Client

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _Array(Protocol):
    """An array, an xarray object or an open rasterio dataset."""

    @property
    def shape(self) -> Any: ...


class _Dataset(Protocol):
    """An xarray Dataset."""

    @property
    def data_vars(self) -> Any: ...


class Geometries(Protocol):
    """A GeoDataFrame or a GeoSeries."""

    @property
    def total_bounds(self) -> Any: ...


Numbers = float | str | Iterable[float]
"""One number, several, or text such as "1,2"."""
Priors = Mapping[Any, float]
"""The prior of each class, by its name or its id."""


class SceneKeywords(TypedDict, total=False):
    bands: str | int | Iterable[str | int] | None
    nodata: float | str | None
    scale: Numbers | None
    offset: Numbers | None
    mask: PathLike | _Array | _Dataset | None
    mask_values: Numbers | None
    clip: PathLike | Iterable[float] | Geometries | None
    resolution: float | None
    keep_clouds: bool | None


class OutputKeywords(TypedDict, total=False):
    overwrite: bool | None
    cog: bool | None
    co: str | list[str] | tuple[str, ...] | Mapping[str, Any] | None
    preview: PathLike | None


class RunKeywords(TypedDict, total=False):
    """For `run`, and part of most other functions' keywords."""

    threads: int | None
    scheduler: str | Client | None
    device: str | None
    quiet: bool | None


class ReportKeywords(TypedDict, total=False):
    html: PathLike | None
    overwrite: bool | None


class ReviewKeywords(TypedDict, total=False):
    review: PathLike | None
    overwrite: bool | None


class _FitKeywords(TypedDict, total=False):
    field: str | int | None
    label_nodata: float | str | None
    config: PathLike | Mapping[str, Any] | None
    covariance: str | None
    priors: str | Priors | None
    shrinkage: float | str | None
    components: int | str | None
    features: str | None
    tune: bool | None


class TrainingKeywords(_FitKeywords, total=False):
    training: Any


class ClassifyingKeywords(TypedDict, total=False):
    allow_misfit: bool | None
    layer: str | Iterable[str] | None
    smooth: float | None
    prior_map: PathLike | _Array | _Dataset | None
    adapt_bands: bool | None
    adapt_priors: bool | None


class ThresholdingKeywords(TypedDict, total=False):
    method: str | None
    levels: int | None
    config: PathLike | Mapping[str, Any] | None
    allow_one_mode: bool | None
    index: str | None
    db: bool | None
    target: str | None


class _PairingKeywords(TypedDict, total=False):
    field: str | int | None
    label_nodata: float | str | None
    stratified: bool | None
    pair_by: str | None


class AssessingKeywords(_PairingKeywords, total=False):
    reference: Any


class SamplingKeywords(TypedDict, total=False):
    count: int | None
    min_per_class: int | None
    seed: int | None
    overwrite: bool | None


class ClassifyKeywords(
    ClassifyingKeywords, TrainingKeywords, SceneKeywords, OutputKeywords, RunKeywords
):
    """For `classify`."""


class TrainKeywords(_FitKeywords, ReviewKeywords, SceneKeywords, RunKeywords):
    """For `train`, which takes `training` as a parameter of its own."""


class ThresholdKeywords(ThresholdingKeywords, SceneKeywords, OutputKeywords, RunKeywords):
    """For `threshold`."""


class AssessKeywords(_PairingKeywords, ReportKeywords, RunKeywords):
    """For `assess`, which takes `reference` as a parameter of its own."""


class SampleKeywords(SamplingKeywords, RunKeywords):
    """For `sample`."""


class InspectKeywords(ReportKeywords):
    """For `inspect`."""


class BenchKeywords(SceneKeywords, RunKeywords):
    """For `bench`."""


def takes_options(
    *groups: type[Options],
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Decorate a function whose `**keywords` are the options of these groups.

    Any other keyword is refused, and the function's signature and docstring list each option.
    """
    entries = {entry.name: entry for group in groups for entry in fields(group)}

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        signature = _signature_with(function, entries)
        known = frozenset(signature.parameters)

        @wraps(function)
        def checked(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            if not known.issuperset(keywords):
                name = next(name for name in keywords if name not in known)
                remedy = suggest(name, signature.parameters)
                raise InputError(f"There is no option '{name}'. {remedy}", (name,))
            return function(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        summary = inspect.getdoc(function) or ""
        checked.__doc__ = "\n".join(
            [summary, "\nKeyword Args:", *map(_explained, entries.values())]
        )
        return checked

    return decorate


def _signature_with(function: Callable[..., Any], names: Iterable[str]) -> inspect.Signature:
    """The function's signature, with these keywords in place of its `**keywords`."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in names
        if name not in signature.parameters
    ]
    return signature.replace(parameters=[*own, *added])


def _explained(entry: Field[Any]) -> str:
    """An option's lines in a docstring, with any flag that its help names as a keyword."""
    text = re.sub(
        r"--([\w-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", entry.metadata["help"]
    )
    if objects := entry.metadata["objects"]:
        text += f" Also takes {objects.description}."
    if entry.default and "Default" not in text:
        text += f" Default: {entry.default}."
    line = f"{entry.name} ({metavar(entry) or 'bool'}): {text}"
    return textwrap.fill(line, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
