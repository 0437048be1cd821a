"""The one parser of flags, keywords, and model, config and job files.

What may be given is declared as a type, from which msgspec checks values and makes the JSON Schema.
This module adds the spellings that people type, and messages that give the remedy.
"""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec import inspect as kinds

from bayesmap.errors import InputError, suggest

Key = tuple[str | int, ...]
"""The way to a part of a value, such as ("classes", 2, "prior")."""
_Places = dict[str, tuple[Any, kinds.Type, Key]]
"""Each part as it was given, with its type and key, under the path by which msgspec names it."""

_SYNONYMS = {
    "colour": "color",
    "center": "centre",
    "scene": "scenes",
    "layers": "layer",
    "outputs": "output",
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LISTS = (kinds.ListType, kinds.VarTupleType)
_type_info: Callable[[Any], kinds.Type] = cache(kinds.type_info)


def about(description: str) -> Meta:
    """Annotates a key with what editors show for it."""
    return Meta(description=description)


def spelled(read: Callable[[Any], Any], wanted: str = "", also: tuple[str, ...] = ()) -> Meta:
    """Annotates a type that has spellings of its own, in the JSON types `also`.

    `read` gives the value that a spelling stands for, or raises a ValueError with the remedy. If it
    gives a list, the items are read in turn. `wanted` completes the sentence "Give ...".
    """
    return Meta(extra={"read": read, "wanted": wanted}, extra_json_schema={"also": list(also)})


def fold_key(key: str) -> str:
    """`False-Alarm` and `false alarm` are both `false_alarm`."""
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def as_number(value: Any) -> Any:
    """A finite float, or else something that is no float."""
    try:
        number = float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return value
    if isinstance(value, bool) or not math.isfinite(number):
        return str(value)
    return number


def as_text(value: Any) -> Any:
    """Text, a path or a number as text without its margins; anything else unchanged."""
    if isinstance(value, str | os.PathLike | Real) and not isinstance(value, bool):
        return str(value).strip()
    return value


TEXT = "text, in quotes if YAML reads it as something else"
Text = Annotated[str, Meta(min_length=1), spelled(as_text, TEXT, ("number",))]


def parse(value: Any, hint: Any, key: Key = ()) -> Any:
    """The value as the type `hint`, or an InputError whose key, after `key`, leads to the fault."""
    places: _Places = {}
    respelled = _respell_part(value, _type_info(hint), key, "$", places)
    try:
        return msgspec.convert(respelled, hint)
    except msgspec.ValidationError as error:
        path = re.search(r" - at `(\$[^`]*)`$", str(error))
        value, kind, key = places[path[1] if path else "$"]
        if missing := re.match(r"Object missing required field `(\w+)`", str(error)):
            raise InputError(f"'{missing[1]}' is missing. Add it.", (*key, missing[1])) from None
        raise _refusal(value, key, _remedy(value, kind)) from None


def json_schema(hint: Any, title: str) -> dict[str, Any]:
    """The JSON Schema of a type, with its other spellings, and closed to unknown keys."""

    def adjusted(node: dict[str, Any]) -> dict[str, Any]:
        also = node.pop("also", None)
        if also and "type" in node:
            node["type"] = list(dict.fromkeys([node["type"], *also]))
        elif also:
            node["anyOf"].append({"type": also})
        return node | {"additionalProperties": False} if "properties" in node else node

    schema = json.loads(json.dumps(msgspec.json.schema(hint)), object_hook=adjusted)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title} | schema


def _respell_part(value: Any, kind: kinds.Type, key: Key, path: str, places: _Places) -> Any:
    places[path] = value, kind, key
    return _respell(value, kind, key, path, places)


def _respell(value: Any, kind: kinds.Type, key: Key, path: str, places: _Places) -> Any:
    """The value as msgspec expects it. What does not fit the type is left for msgspec to refuse."""
    match kind:
        case kinds.Metadata(extra={"read": read}):
            try:
                value = read(value)
            except ValueError as error:
                raise _refusal(value, key, str(error)) from None
            if isinstance(value, list):
                return _respell(value, kind.type, key, path, places)
        case kinds.Metadata():
            return _respell(value, kind.type, key, path, places)
        case kinds.UnionType():
            for each in kind.types:
                value = _respell(value, each, key, path, places)
        case kinds.FloatType():
            return as_number(value)
        case kinds.IntType() if type(number := as_number(value)) is float:
            return number if number % 1 else int(number)
        case kinds.BoolType() if isinstance(value, str):
            return _BOOLEANS.get(fold_key(value), value)
        case kinds.BoolType() if isinstance(number := as_number(value), float) and number in (0, 1):
            return bool(number)
        case kinds.LiteralType() if isinstance(value, str):
            names = {fold_key(str(name)): name for name in kind.values}
            # msgspec cannot look up text with undecodable bytes, which a command line may hold.
            return names.get(fold_key(value), ascii(value))
        case kinds.TypedDictType() if isinstance(value, dict):
            return _respell_record(value, kind, key, path, places)
        case kinds.ListType() | kinds.VarTupleType() if isinstance(value, list):
            # Most of a model is rows of numbers, in which a sound row needs no places noted.
            if kind.item_type == kinds.FloatType():
                row = list(map(as_number, value))
                if set(map(type, row)) == {float}:
                    return row
            return [
                _respell_part(item, kind.item_type, (*key, at), f"{path}[{at}]", places)
                for at, item in enumerate(value)
            ]
    return value


def _respell_record(
    value: dict[Any, Any], kind: kinds.TypedDictType, key: Key, path: str, places: _Places
) -> dict[str, Any]:
    """Keys may be in any letter case. A key with no value counts as absent."""
    fields = {field.name: field.type for field in kind.fields}
    record = {}
    for written, item in zip(map(str, value), value.values(), strict=True):
        name, place = written if written in fields else fold_key(written), (*key, written)
        if name not in fields and (name := _SYNONYMS.get(name, name)) not in fields:
            remedy = _key_remedy(written[:60], item, fields)
            raise InputError(f"There is no key '{written[:60]}' here. {remedy}", place)
        if name in record:
            raise InputError(f"'{name}' is given twice. Keep one.", place)
        if item is not None:
            record[name] = _respell_part(item, fields[name], place, f"{path}.{name}", places)
    return record


def _key_remedy(written: str, item: Any, fields: dict[str, kinds.Type]) -> str:
    if item is None and written[:1].isdigit():
        return "A comma ends a value: write numbers with a decimal point."
    if item is None and ":" in written:
        return "Put a space after the colon."
    for name, kind in fields.items():
        if fold_key(written) in [field.name for field in getattr(_bare(kind), "fields", ())]:
            return f"Indent it under `{name}`."
    return suggest(written, fields)


def _refusal(value: Any, key: Key, remedy: str) -> InputError:
    subject = next((part for part in reversed(key) if isinstance(part, str)), "The file")
    if key and isinstance(key[-1], int):
        subject = f"An item of {subject}"
    return InputError(f"{subject} cannot be {_shown(value)}. {remedy}", key)


def _shown(value: Any) -> str:
    """An array or a table is named by its type, as its repr may be long or slow."""
    if isinstance(value, str | os.PathLike):
        return f"'{str(value)[:200]}'"
    if isinstance(value, Real):
        return str(value)[:60]
    return "empty" if value is None else f"this {type(value).__name__}"


def _remedy(value: Any, kind: kinds.Type) -> str:
    for each in map(_bare, getattr(_bare(kind), "types", [kind])):
        if isinstance(each, _LISTS) and isinstance(value, list | tuple):
            if each.max_length and len(value) > each.max_length:
                return f"The limit is {each.max_length:,} items, not a list of {len(value):,}."
            return f"Give at least {each.min_length}, not a list of {len(value):,}."
        is_number = isinstance(each, kinds.FloatType | kinds.IntType)
        if is_number and isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+,[\d,.eE+-]+", value):
            return "Write numbers with a decimal point and no commas."
    if isinstance(choice := _bare(kind), kinds.LiteralType) and isinstance(value, str):
        return suggest(value, map(str, choice.values))
    return f"Give {_wanted(kind)}."


def _wanted(kind: kinds.Type) -> str:
    match kind:
        case kinds.Metadata():
            return (kind.extra or {}).get("wanted") or _wanted(kind.type)
        case kinds.UnionType():
            return ", or ".join(map(_wanted, kind.types))
        case kinds.FloatType() | kinds.IntType():
            noun = "a whole number" if isinstance(kind, kinds.IntType) else "a number"
            if kind.ge is None:
                return noun
            return f"{noun} from {kind.ge} " + ("up" if kind.le is None else f"to {kind.le}")
        case kinds.LiteralType():
            names = ", ".join(map(str, kind.values))
            return f"one of {names}" if len(kind.values) > 1 else names
        case kinds.TypedDictType():
            return f"`key: value` pairs, such as `{next(iter(kind.cls.__annotations__))}: ...`"
        case kinds.ListType() | kinds.VarTupleType():
            return "a list, in [brackets] or with a dash before each item"
    nouns = {kinds.BoolType: "true or false", kinds.NoneType: "null", kinds.DictType: "a dict"}
    return nouns.get(type(kind), "text")


def _bare(kind: kinds.Type) -> kinds.Type:
    return kind.type if isinstance(kind, kinds.Metadata) else kind
