"""The keys of model and config files."""

import re
import unicodedata
from typing import Annotated, Any, Literal, Required, TypedDict

from msgspec import Meta

from bayesmap.errors import InputError
from bayesmap.legend import MAX_CLASSES, MAX_ID
from bayesmap.schema import TEXT, Text, about, as_number, as_text, fold_key, parse, spelled
from bayesmap.storage.yaml import Document
from bayesmap.theory.decision import MAX_ACTIONS, MAX_LOSSES, RULES
from bayesmap.theory.spec import MAX_BANDS, MAX_COMPONENTS

FORMAT = 1
REFERENCE = re.compile(r"([a-z_]+)\[(\d{1,9})\]")
"""One entry of an array in the statistics file, such as `means[3]`."""


def _as_name(value: Any) -> Any:
    text = as_text(value)
    return unicodedata.normalize("NFC", text) if isinstance(text, str) else text


def _as_colour(value: Any) -> str:
    text = value.strip().lower() if isinstance(value, str) else ""
    if re.fullmatch("#?[0-9a-f]{6}", text):
        return f"#{text[-6:]}"
    from PIL import ImageColor

    try:
        return f"#{bytes(ImageColor.getrgb(text)[:3]).hex()}"
    except ValueError:
        raise ValueError('Give a colour in quotes, such as "#1b7837", or a CSS name.') from None


def _items(least: int, most: int | None, description: str | None = None) -> Meta:
    return Meta(min_length=least, max_length=most, description=description)


_Rule: Any = Literal[RULES]
NonNegative = Annotated[float, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Name = Annotated[str, Meta(min_length=1), spelled(_as_name, TEXT, ("number",))]
_Reference = Annotated[
    str, Meta(pattern=f"^{REFERENCE.pattern}$", extra={"wanted": "an entry such as means[0]"})
]
_Row = Annotated[list[float], _items(1, MAX_BANDS)]
_Vector = _Row | float | _Reference
_Matrix = Annotated[list[_Row | float], _items(1, MAX_BANDS)] | float | _Reference
_Mean = Annotated[_Vector, about("One value per band used, or per feature after a projection.")]
_Covariance = Annotated[_Matrix, about("A list of rows. Default: the file's shared covariance.")]
_Box = Annotated[list[Annotated[int, Meta(ge=0, le=2**31)]], _items(4, 4)]
_Title = Annotated[_Name, about("The name in legends, losses and reports.")]


class _Painted(TypedDict, total=False):
    id: Annotated[
        int, Meta(ge=0, le=MAX_ID), about("The value in the map. Default: the next unused number.")
    ]
    color: Annotated[str, spelled(_as_colour), about('Such as "#1b7837", in quotes.')]


class ComponentEntry(TypedDict, total=False):
    mean: Required[_Mean]
    covariance: _Covariance
    weight: Annotated[NonNegative, about("For all or none.")]


class ClassEntry(_Painted, total=False):
    name: _Title
    prior: Annotated[NonNegative, about("For all classes or none (then equal). Normalised.")]
    samples: Annotated[int, Meta(ge=0), about("The number of training pixels.")]
    mean: _Mean
    covariance: _Covariance
    components: Annotated[
        list[ComponentEntry],
        _items(1, MAX_COMPONENTS, "A mixture of Gaussians, in place of mean and covariance."),
    ]
    boxes: Annotated[
        list[_Box], about("Training areas in pixels from 0, each [column, row, width, height].")
    ]


class BandEntry(TypedDict, total=False):
    name: Annotated[Text, about("The band's name in the training scene.")]
    common_name: Annotated[Text, about("Its colour on any sensor, such as red or nir.")]
    scale: Annotated[float, about("In the training scene, physical = stored × scale + offset.")]
    offset: Annotated[float, about("See scale.")]


class ActionEntry(_Painted):
    name: _Title


class LossEntry(TypedDict, total=False):
    decide: Required[Annotated[Text, about("A class or an action.")]]
    truth: Annotated[Text, about("A class. Without it, the cost holds whatever the truth.")]
    cost: Required[NonNegative]


class RejectEntry(_Painted, total=False):
    level: Required[_Share]
    name: _Title


class RejectSection(TypedDict, total=False):
    outlier: Annotated[_Share | RejectEntry, about("A chi-square tail probability.")]
    ambiguous: Annotated[_Share | RejectEntry, about("A floor on the largest posterior.")]


class SolvedSection(TypedDict):
    """Written by bayesmap, and solved again if the model changes."""

    log_weights: Annotated[list[float | None], _items(1, MAX_CLASSES, "Per class; null for ln 0.")]
    fingerprint: Annotated[Text, about("A hash of the weights and of all that they depend on.")]


class DecisionSection(TypedDict, total=False):
    """The rule and its settings."""

    rule: Annotated[_Rule, about("Default: min-risk if there are losses, else min-error.")]
    actions: Annotated[
        list[_Name | ActionEntry],
        _items(0, MAX_ACTIONS, "Decisions that are not classes. Each needs a loss."),
    ]
    losses: Annotated[
        list[LossEntry], _items(0, MAX_LOSSES, "Unlisted: 0 when right, 1 when wrong.")
    ]
    target: Annotated[Text, about("The class that neyman-pearson detects.")]
    false_alarm: Annotated[_Share, about("P(decide target | any other class), for neyman-pearson.")]
    reject: RejectSection
    solved: SolvedSection


class ProjectionSection(TypedDict, total=False):
    """Features = matrix @ (used bands - centre)."""

    matrix: Required[Annotated[_Matrix, about("A row per feature.")]]
    kind: Annotated[Text, about("How it was found, such as pca or fisher.")]
    centre: Annotated[_Vector, about("Default: zeros.")]


class CalibrationSection(TypedDict, total=False):
    """Posteriors are proportional to (prior × density) ** (1 / temperature)."""

    temperature: NonNegative
    smoothed_temperature: Annotated[NonNegative, about("The same, after smoothing.")]


class StatisticsSection(TypedDict):
    """The .npz beside this file, to which entries such as means[0] refer."""

    file: Text
    sha256: Text


class ModelFile(TypedDict, total=False):
    """A bayesmap model or, without statistics, a config."""

    classes: Annotated[list[ClassEntry | _Name], _items(1, MAX_CLASSES, "Ties go to the first.")]
    decision: DecisionSection
    format: Annotated[int, Meta(ge=1, le=FORMAT), about("The version of this layout.")]
    bands: Annotated[list[Text | BandEntry | None], _items(1, None, "The scene's bands, in order.")]
    used: Annotated[
        list[Text], _items(1, None, "The bands to read: names, or numbers from 1. Default: all.")
    ]
    units: Annotated[
        Literal["physical", "stored"], about("With stored, a scene's scale and offset are ignored.")
    ]
    coverage: Annotated[_Share, about("The share of the training scene that fits some class.")]
    likelihood: Annotated[float, about("The training scene's median log-likelihood.")]
    held_out_error: Annotated[_Share, about("The share that cross-validation got wrong.")]
    trained_on: Annotated[list[Text], about("Hashes by which `assess` knows the training labels.")]
    covariance: Annotated[_Matrix, about("Shared by every Gaussian that has none of its own.")]
    projection: ProjectionSection
    calibration: CalibrationSection
    statistics: StatisticsSection


def read_layout(document: Document) -> dict[str, Any]:
    """The file's content, typed, with every class as a mapping."""
    _refuse_newer(document.value)
    content = parse(document.value, ModelFile)
    content["classes"] = [as_record(entry, "name") for entry in content.get("classes", ())]
    return content


def as_record(entry: Any, key: str) -> dict[str, Any]:
    """An entry as a mapping: `forest` is short for `{name: forest}` if `key` is "name"."""
    return entry if isinstance(entry, dict) else {key: entry}


def _refuse_newer(value: Any) -> None:
    """Checked first, since a newer file's other keys would read as typing errors."""
    if not isinstance(value, dict):
        return
    for name, written in value.items():
        number = as_number(written)
        if fold_key(str(name)) == "format" and isinstance(number, float) and number > FORMAT:
            raise InputError(
                f"The file has format {written}, newer than the format {FORMAT} that this "
                "release reads. Upgrade bayesmap.",
                ("format",),
            )
