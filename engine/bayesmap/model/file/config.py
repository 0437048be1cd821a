"""A config: a model file without statistics, which is laid over a model."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bayesmap.bands import Band
from bayesmap.errors import InputError, suggest
from bayesmap.legend import Outcome
from bayesmap.model.file.layout import NonNegative, as_record, read_layout
from bayesmap.model.fingerprints import problem_fingerprint
from bayesmap.model.signatures.priors import is_prior_table, read_prior_table
from bayesmap.names import NameIndex, fold
from bayesmap.schema import Key, Text, parse
from bayesmap.storage.yaml import Document, as_document, parse_yaml, read_limited
from bayesmap.theory.decision import Decision, Loss, Reject
from bayesmap.theory.spec import ModelSpec, Signature, fill_ids

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class ClassConfig:
    """What a config says of one class. It has an id, a name or both."""

    id: int | None = None
    name: str | None = None
    color: str | None = None
    prior: float | None = None
    boxes: tuple[tuple[int, ...], ...] = ()
    """Training areas, each (column, row, width, height)."""


@dataclass(frozen=True)
class Config:
    """Settings to lay over a model: classes in the order given, band names and a decision."""

    classes: tuple[ClassConfig, ...]
    bands: tuple[Band, ...] | None
    decision: dict[str, Any] | None
    """As in the file. `build_decision` makes a Decision of it once the classes are known."""
    notes: tuple[str, ...]
    document: Document = field(repr=False)
    shares_rest: bool = False
    """Classes that are not listed share what the priors leave of 1, as in ArcGIS."""
    priors: Config | None = None
    """A config of priors alone, which is laid over the model after this one."""

    @property
    def has_priors(self) -> bool:
        return self.priors is not None or any(each.prior is not None for each in self.classes)

    @property
    def rule(self) -> str | None:
        return None if self.decision is None else _rule(self.decision)

    def located(self) -> AbstractContextManager[None]:
        """Name the file and line of any InputError raised inside, from its key."""
        return self.document.located()

    def find(self, name: str | None = None, id: int | None = None) -> ClassConfig | None:
        """The entry with this name or, failing that, this id."""
        position = NameIndex([each.name or "" for each in self.classes]).find(name or "\0")
        if position is not None:
            return self.classes[position]
        return next((each for each in self.classes if id is not None and each.id == id), None)

    def apply(self, spec: ModelSpec) -> ModelSpec:
        """The model with this config's ids, colours, priors and, if it has one, whole decision."""
        if self.priors is not None:
            return self.priors.apply(replace(self, priors=None).apply(spec))
        with self.located():
            entries = self._pair(spec.classes)
            classes = self._with_unlisted_priors(spec.classes, entries)
            for position, index in entries.items():
                classes[position] = _laid_over(classes[position], self.classes[index])
            _check_new_ids(classes, entries)
            if self.decision is None:
                decision = _with_new_names(spec.decision, spec.classes, classes)
            else:
                decision = build_decision(self.decision, classes)
            try:
                result = replace(spec, classes=tuple(classes), decision=decision)
            except InputError as error:
                raise InputError(str(error), _key_in_config(error.key, entries)) from None
        weights = spec.decision.log_weights
        if weights is not None and problem_fingerprint(result) == problem_fingerprint(spec):
            return replace(result, decision=replace(decision, log_weights=weights))
        return result

    def _pair(self, classes: Sequence[Signature]) -> dict[int, int]:
        """The position of each listed class in the model, mapped to its position in the config."""
        names = NameIndex([signature.name for signature in classes])
        entries: dict[int, int] = {}
        for index, entry in enumerate(self.classes):
            position = names.find(entry.name) if entry.name else None
            if position is None:
                position = _find_by_id(entry, classes, ("classes", index))
            if entries.setdefault(position, index) != index:
                message = f"The class '{classes[position].name}' is listed twice. Keep one."
                raise InputError(message, ("classes", index))
        return entries

    def _with_unlisted_priors(
        self, classes: Sequence[Signature], entries: dict[int, int]
    ) -> list[Signature]:
        unlisted = [each.name for index, each in enumerate(classes) if index not in entries]
        if not (unlisted and self.has_priors):
            return list(classes)
        if not self.shares_rest:
            message = f"The class '{unlisted[0]}' has no prior. Give one for all classes or none."
            raise InputError(message, ("classes",))
        rest = max(0, 1 - math.fsum(each.prior or 0 for each in self.classes))
        return [replace(each, prior=rest / len(unlisted)) for each in classes]


def read_config(source: ConfigSource) -> Config:
    """A config from a YAML file, a dict with the same keys, or an ArcGIS file of priors."""
    if isinstance(source, Mapping):
        document, is_table = as_document(source, "config"), False
    elif isinstance(source, str | os.PathLike):
        text = read_limited(source)
        is_table = is_prior_table(text)
        document = (read_prior_table if is_table else parse_yaml)(text, Path(source))
    else:
        raise InputError(f"A config is a file name or a dict, not {type(source).__name__}.")
    with document.located():
        content = read_layout(document)
        classes = read_classes(content["classes"])
        decision = content.get("decision")
        if decision is not None:
            # What is wrong whatever the classes is refused now, before any training.
            build_decision(decision, ())
    notes = []
    if any({"mean", "components"} & set(entry) for entry in content["classes"]):
        notes.append(
            f"The statistics in {document.path.name} are not used: it is read as a config."
        )
    return Config(classes, read_bands(content), decision, tuple(notes), document, is_table)


def read_training_config(
    config: ConfigSource | None, priors: str | Mapping[Any, Any] | None
) -> Config | None:
    """The config, if any. If `priors` is a dict of class name or id to prior, they replace its own.

    Such priors never change the classes' order, ids or names.
    """
    base = None if config is None else read_config(config)
    if not isinstance(priors, Mapping):
        return base
    overlay = _read_priors(priors)
    if base is None:
        return replace(overlay, classes=(), priors=overlay)
    classes = tuple(replace(each, prior=None) for each in base.classes)
    return replace(base, classes=classes, priors=overlay)


def _read_priors(priors: Mapping[Any, Any]) -> Config:
    document, classes = as_document(priors, "priors"), []
    with document.located():
        if not priors:
            raise InputError("There are none. Give one for each class, by its name or its id.")
        for label, value in document.value.items():
            prior = parse(value, NonNegative, (str(label), "prior"))
            if isinstance(label, int):
                classes.append(ClassConfig(id=label, prior=prior))
            else:
                classes.append(ClassConfig(name=parse(label, Text, ("name",)), prior=prior))
    return Config(tuple(classes), None, None, (), document)


def read_bands(content: dict[str, Any]) -> tuple[Band, ...] | None:
    return tuple(Band(**as_record(entry, "name")) for entry in content.get("bands", ())) or None


def read_classes(entries: Sequence[dict[str, Any]]) -> tuple[ClassConfig, ...]:
    check_all_or_none(entries, "prior", ("classes",))
    classes, seen = [], set()
    for index, entry in enumerate(entries):
        if "id" not in entry and "name" not in entry:
            raise InputError("A class needs a name or an id. Add one.", ("classes", index))
        for word in ("id", "name"):
            if word in entry and (word, entry[word]) in seen:
                message = f"Two classes have the {word} {entry[word]!r}. Change one."
                raise InputError(message, ("classes", index, word))
            seen.add((word, entry.get(word)))
        boxes = tuple(map(tuple, entry.get("boxes", ())))
        for position, box in enumerate(boxes):
            if 0 in box[2:]:
                message = "A box is [column, row, width, height]. Give it a size of 1 or more."
                raise InputError(message, ("classes", index, "boxes", position))
        settings = {word: entry[word] for word in ("id", "name", "color", "prior") if word in entry}
        classes.append(ClassConfig(**settings, boxes=boxes))
    return tuple(classes)


def check_all_or_none(entries: Sequence[dict[str, Any]], word: str, key: Key) -> None:
    """Refuse entries of which only some have the key `word`."""
    given = [word in entry for entry in entries]
    if any(given) and not all(given):
        message = f"This has no {word}, but others do. Give a {word} for all {key[-1]} or none."
        raise InputError(message, (*key, given.index(False)))


def build_decision(entry: dict[str, Any], classes: Sequence[Signature]) -> Decision:
    """A file's `decision` for these classes, without solved weights."""
    actions = [as_record(action, "name") for action in entry.get("actions", ())]
    rejects: dict[str, dict[str, Any]] = {
        kind: {"name": kind} | as_record(entry["reject"][kind], "level")
        for kind in ("outlier", "ambiguous")
        if kind in entry.get("reject", ())
    }
    extras = [*actions, *rejects.values()]
    ids = fill_ids([*(each.id for each in classes), *(extra.get("id") for extra in extras)])
    outcomes = [
        Outcome(code, extra["name"], extra.get("color"))
        for code, extra in zip(ids[len(classes) :], extras, strict=True)
    ]
    options = {
        kind: Reject(reject["level"], outcome)
        for (kind, reject), outcome in zip(rejects.items(), outcomes[len(actions) :], strict=True)
    }
    names = [*(each.name for each in classes), *(action["name"] for action in actions)]
    index = NameIndex(names)

    def spelled(name: Any) -> Any:
        position = None if name is None else index.find(name)
        return name if position is None else names[position]

    return Decision(
        rule=_rule(entry),
        actions=tuple(outcomes[: len(actions)]),
        losses=tuple(
            Loss(spelled(loss["decide"]), loss["cost"], spelled(loss.get("truth")))
            for loss in entry.get("losses", ())
        ),
        target=spelled(entry.get("target")),
        false_alarm=entry.get("false_alarm"),
        outlier=options.get("outlier"),
        ambiguous=options.get("ambiguous"),
    )


def _rule(entry: dict[str, Any]) -> str:
    priced = entry.get("losses") or entry.get("actions")
    return entry.get("rule", "min-risk" if priced else "min-error")


def _find_by_id(entry: ClassConfig, classes: Sequence[Signature], key: Key) -> int:
    """The position of the class with the entry's id, unless both have names, which differ."""
    for position, signature in enumerate(classes):
        if signature.id == entry.id and (entry.name is None or _is_unnamed(signature)):
            return position
    if entry.name is None:
        hint = suggest("", (str(signature.id) for signature in classes))
        raise InputError(f"The model has no class with id {entry.id}. {hint}", (*key, "id"))
    hint = suggest(entry.name, (signature.name for signature in classes))
    raise InputError(f"The model has no class '{entry.name}'. {hint}", (*key, "name"))


def _is_unnamed(signature: Signature) -> bool:
    return fold(signature.name) in (str(signature.id), f"class {signature.id}")


def _laid_over(signature: Signature, entry: ClassConfig) -> Signature:
    given = {word: getattr(entry, word) for word in ("id", "color", "prior")}
    given["name"] = entry.name if _is_unnamed(signature) else None
    return replace(signature, **{word: value for word, value in given.items() if value is not None})


def _check_new_ids(classes: Sequence[Signature], entries: dict[int, int]) -> None:
    """Refuse a new id that is taken, even by a class that the config does not list."""
    owners = {each.id: each.name for index, each in enumerate(classes) if index not in entries}
    for position, index in entries.items():
        code, name = classes[position].id, classes[position].name
        if owners.setdefault(code, name) != name:
            message = f"'{owners[code]}' and '{name}' would both have id {code}. Change one."
            raise InputError(message, ("classes", index, "id"))


def _with_new_names(
    decision: Decision, old: Sequence[Signature], new: Sequence[Signature]
) -> Decision:
    """The model's own decision, unsolved, in terms of its classes' new names."""
    names: dict[Any, Any] = {was.name: now.name for was, now in zip(old, new, strict=True)}
    losses = tuple(
        Loss(names.get(loss.decide, loss.decide), loss.cost, names.get(loss.truth))
        for loss in decision.losses
    )
    target = names.get(decision.target)
    return replace(decision, losses=losses, target=target, log_weights=None)


def _key_in_config(key: Key, entries: dict[int, int]) -> Key:
    """An error's key, with a class's position in the model changed to that in the config."""
    match key:
        case ("classes", int(position), *rest):
            return ("classes", entries[position], *rest) if position in entries else ("classes",)
    return key
