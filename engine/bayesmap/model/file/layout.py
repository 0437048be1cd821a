"""The keys of model and config files."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from bayesmap.errors import InputError
from bayesmap.legend import MAX_CLASSES, MAX_ID
from bayesmap.storage.schema import (
    Choice,
    Either,
    ListOf,
    Number,
    Record,
    Schema,
    Shape,
    Text,
    Whole,
)
from bayesmap.storage.yaml import Document, Key, fold_key
from bayesmap.theory.decision import MAX_ACTIONS, MAX_LOSSES, RULES
from bayesmap.theory.spec import MAX_BANDS, MAX_COMPONENTS

FORMAT = 1
REFERENCE = re.compile(r"([a-z_]+)\[(\d{1,9})\]")
"""One entry of an array in the statistics file, such as `means[3]`."""


class _Name(Text):
    def _convert(self, value: str, key: Key) -> str:
        return unicodedata.normalize("NFC", super()._convert(value, key))


class _Colour(Text):
    wanted = 'a colour in quotes, such as "#1b7837", or a CSS colour name'

    def _convert(self, value: str, key: Key) -> str:
        text = value.strip().lower()
        if re.fullmatch("#?[0-9a-f]{6}", text):
            return f"#{text[-6:]}"
        from PIL import ImageColor

        try:
            return f"#{bytes(ImageColor.getrgb(text)[:3]).hex()}"
        except ValueError:
            raise self.refusal(value, key) from None

    def _schema(self) -> Schema:
        return {"type": "string"}


class _Entry(Number):
    """What stands for an array: a reference to the statistics file or, for one band, a number."""

    def _convert(self, value: Any, key: Key) -> Any:
        return value if REFERENCE.fullmatch(str(value)) else super()._convert(value, key)

    def _schema(self) -> Schema:
        return {"type": ["number", "string"], "pattern": f"^{REFERENCE.pattern}$"}


class _Null(Shape):
    wanted = "null"
    holds = type(None)

    def _schema(self) -> Schema:
        return {"type": "null"}


def _record(about: str = "", required: tuple[str, ...] = (), **fields: Shape) -> Record:
    spellings = {"colour": "color", "center": "centre"}
    synonyms = {other: name for other, name in spellings.items() if name in fields}
    return Record(fields, about, required=required, synonyms=synonyms)


_NULL = _Null()
_ROW = ListOf(Number(), most=MAX_BANDS)


def _vector(about: str) -> Shape:
    return Either(_ROW, _Entry(), about=about)


def _matrix(about: str) -> Shape:
    return Either(ListOf(Either(_ROW, Number()), most=MAX_BANDS), _Entry(), about=about)


_OUTCOME: dict[str, Any] = {
    "id": Whole("The value in the map. Default: the next unused number.", 0, MAX_ID),
    "name": _Name("The name in legends, losses and reports."),
    "color": _Colour('Such as "#1b7837", in quotes.'),
}
_GAUSSIAN: dict[str, Any] = {
    "mean": _vector("One value per band used, or per feature after a projection."),
    "covariance": _matrix("A list of rows. Default: the file's shared covariance."),
}
_CLASS = _record(
    **_OUTCOME,
    prior=Number("For all classes or none (then equal). Priors are normalised.", 0),
    samples=Whole("The number of training pixels.", 0),
    **_GAUSSIAN,
    components=ListOf(
        _record(required=("mean",), weight=Number("For all or none.", 0), **_GAUSSIAN),
        "A mixture of Gaussians, in place of mean and covariance.",
        most=MAX_COMPONENTS,
    ),
    boxes=ListOf(
        ListOf(Whole(low=0, high=2**31), least=4, most=4),
        "Training areas in pixels from 0, each [column, row, width, height].",
        least=0,
    ),
)
_BAND = _record(
    name=Text("The band's name in the training scene."),
    common_name=Text("Its colour on any sensor, such as red or nir."),
    scale=Number("In the training scene, physical value = stored × scale + offset."),
    offset=Number("See scale."),
)
_LOSS = _record(
    required=("decide", "cost"),
    decide=Text("A class or an action."),
    truth=Text("A class. Without it, the cost holds whatever the truth."),
    cost=Number(low=0),
)


def _reject(about: str) -> Shape:
    level = Number(low=0, high=1)
    return Either(level, _record(required=("level",), level=level, **_OUTCOME), about=about)


_DECISION = _record(
    "The rule and its settings.",
    rule=Choice(RULES, "Default: min-risk if there are losses, else min-error."),
    actions=ListOf(
        Either(_Name(), _record(required=("name",), **_OUTCOME)),
        "Decisions that are not classes. Each needs a loss.",
        least=0,
        most=MAX_ACTIONS,
    ),
    losses=ListOf(_LOSS, "Unlisted: 0 when right, 1 when wrong.", least=0, most=MAX_LOSSES),
    target=Text("The class that neyman-pearson detects."),
    false_alarm=Number("P(decide target | any other class), for neyman-pearson.", 0, 1),
    reject=_record(
        outlier=_reject("A chi-square tail probability."),
        ambiguous=_reject("A floor on the largest posterior."),
    ),
    solved=_record(
        "Written by bayesmap, and solved again if the model changes.",
        required=("log_weights", "fingerprint"),
        log_weights=ListOf(Either(Number(), _NULL), "Per class; null for ln 0.", most=MAX_CLASSES),
        fingerprint=Text("A hash of the weights and of all that they depend on."),
    ),
)
LAYOUT = _record(
    "A bayesmap model or, without statistics, a config.",
    classes=ListOf(Either(_CLASS, _Name()), "Ties go to the first.", most=MAX_CLASSES),
    decision=_DECISION,
    format=Whole("The version of this layout.", 1, FORMAT),
    bands=ListOf(Either(Text(), _BAND, _NULL), "The scene's bands, in order."),
    used=ListOf(Text(), "The bands that the model reads: names, or numbers from 1. Default: all."),
    units=Choice(("physical", "stored"), "With stored, a scene's scale and offset are ignored."),
    coverage=Number("The share of the training scene inside some class's ellipsoid.", 0, 1),
    covariance=_matrix("Shared by every Gaussian that has none of its own."),
    projection=_record(
        "Features = matrix @ (used bands - centre).",
        required=("matrix",),
        kind=Text("How it was found, such as pca or fisher."),
        centre=_vector("Default: zeros."),
        matrix=_matrix("A row per feature."),
    ),
    calibration=_record(
        "Posteriors are proportional to (prior × density) ** (1 / temperature).",
        temperature=Number(low=0),
        smoothed_temperature=Number("The same, after smoothing.", 0),
    ),
    statistics=_record(
        "The .npz beside this file, to which entries such as means[0] refer.",
        required=("file", "sha256"),
        file=Text(),
        sha256=Text(),
    ),
)


def read_layout(document: Document) -> dict[str, Any]:
    """The file's content, typed, with every class as a mapping."""
    _refuse_newer(document.value)
    content = LAYOUT.read(document.value)
    content["classes"] = [as_record(entry, "name") for entry in content.get("classes", ())]
    return content


def as_record(entry: Any, key: str) -> dict[str, Any]:
    """The long form of an entry that may be given by one of its values alone."""
    return entry if isinstance(entry, dict) else {key: entry}


def _refuse_newer(value: Any) -> None:
    """Checked first, since a newer file's other keys would read as typing errors."""
    for name, written in value.items() if isinstance(value, dict) else ():
        if fold_key(name) == "format" and Number().read(written or FORMAT, (name,)) > FORMAT:
            raise InputError(
                f"The file has format {written}, newer than the format {FORMAT} that this "
                "release reads. Upgrade bayesmap.",
                ("format",),
            )
