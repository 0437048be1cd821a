"""What a YAML file may hold. One declaration gives both its reader and its JSON Schema.

`read` takes a value from `yaml_text`, where scalars are text, and returns it typed, or raises an
InputError whose key leads to the culprit.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayesmap.errors import InputError, suggest
from bayesmap.storage.yaml import Key, fold_key

Schema = dict[str, Any]


class Shape:
    """One kind of value."""

    wanted = "a value"
    holds: type | tuple[type, ...] = (str, int, float)
    """The types that it may be able to read."""

    def __init__(self, about: str = "") -> None:
        self.about = about

    def read(self, value: Any, key: Key = ()) -> Any:
        if not isinstance(value, self.holds):
            raise self.refusal(value, key)
        return self._convert(value, key)

    def schema(self) -> Schema:
        return ({"description": self.about} if self.about else {}) | self._schema()

    def refusal(self, value: Any, key: Key, advice: str = "") -> InputError:
        subject = next((part for part in reversed(key) if isinstance(part, str)), "The file")
        subject = f"An item of {subject}" if key and isinstance(key[-1], int) else subject
        advice = advice or f"Give {self.wanted}."
        return InputError(f"{subject} cannot be {_shown(value)}. {advice}", key)

    def _convert(self, value: Any, key: Key) -> Any:
        return value

    def _schema(self) -> Schema:
        return {}


class Anything(Shape):
    """A value that is checked elsewhere, with the schema to publish for it."""

    holds = object

    def __init__(self, schema: Schema, about: str = "") -> None:
        super().__init__(about)
        self._published = schema

    def _schema(self) -> Schema:
        return self._published


class Text(Shape):
    wanted = "text, in quotes if YAML reads it as something else"
    holds = str

    def _convert(self, value: str, key: Key) -> str:
        if not value.strip():
            raise self.refusal(None, key)
        return value.strip()

    def _schema(self) -> Schema:
        return {"type": ["string", "number"]}


class Choice(Shape):
    def __init__(self, names: Sequence[str], about: str = "") -> None:
        super().__init__(about)
        self._names = {fold_key(name): name for name in names}
        self.wanted = f"one of {', '.join(names)}"

    def _convert(self, value: Any, key: Key) -> Any:
        if (name := self._names.get(fold_key(str(value)))) is None:
            raise self.refusal(value, key, suggest(value, self._names.values()))
        return name

    def _schema(self) -> Schema:
        return {"enum": list(self._names.values())}


class Flag(Choice):
    def __init__(self, about: str = "") -> None:
        super().__init__(("true", "false", "yes", "no", "on", "off"), about)
        self.wanted = "true or false"

    def _convert(self, value: Any, key: Key) -> bool:
        return super()._convert(value, key) in ("true", "yes", "on")

    def _schema(self) -> Schema:
        return {"type": "boolean"}


class Number(Shape):
    """A finite number from `low` to `high`."""

    _noun, _type = "a number", "number"

    def __init__(self, about: str = "", low: float = -math.inf, high: float = math.inf) -> None:
        super().__init__(about)
        self._low, self._high = low, high
        self.wanted = self._noun + f" from {low}" * (low > -math.inf)
        self.wanted += f" to {high}" if high < math.inf else " up" * (low > -math.inf)

    def _convert(self, value: Any, key: Key) -> float:
        try:
            number = float(str(value).replace("−", "-"))
        except ValueError:
            comma = re.fullmatch(r"[-+]?[\d.]+,[\d,.eE+-]+", str(value))
            advice = "Write numbers with a decimal point and no commas." * bool(comma)
            raise self.refusal(value, key, advice) from None
        if not (math.isfinite(number) and self._low <= number <= self._high):
            raise self.refusal(value, key)
        return number

    def _schema(self) -> Schema:
        limits = {"minimum": self._low, "maximum": self._high}
        return {"type": self._type} | {k: v for k, v in limits.items() if math.isfinite(v)}


class Whole(Number):
    _noun, _type = "a whole number", "integer"

    def _convert(self, value: Any, key: Key) -> int:
        if (number := super()._convert(value, key)) % 1:
            raise self.refusal(value, key)
        return int(number)


class ListOf(Shape):
    wanted = "a list, in [brackets] or with a dash before each item"
    holds = list

    def __init__(
        self, item: Shape, about: str = "", *, least: int = 1, most: int | None = None
    ) -> None:
        super().__init__(about)
        self._item, self._least, self._most = item, least, most

    def _convert(self, value: list[Any], key: Key) -> list[Any]:
        count = f"a list of {len(value):,}"
        if len(value) < self._least:
            raise self.refusal(value, key, f"Give at least {self._least}, not {count}.")
        if self._most is not None and len(value) > self._most:
            raise self.refusal(value, key, f"The limit is {self._most:,} items, not {count}.")
        return [self._item.read(item, (*key, index)) for index, item in enumerate(value)]

    def _schema(self) -> Schema:
        most = {} if self._most is None else {"maxItems": self._most}
        return {"type": "array", "items": self._item.schema(), "minItems": self._least} | most


class Record(Shape):
    """A mapping with known keys, in any letter case. A key with no value counts as absent."""

    holds = dict

    def __init__(
        self,
        fields: Mapping[str, Shape],
        about: str = "",
        *,
        required: Sequence[str] = (),
        synonyms: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(about)
        self.fields, self._required, self._synonyms = fields, required, synonyms or {}
        self.wanted = f"`key: value` pairs, such as `{next(iter(required or fields))}: ...`"

    def _convert(self, value: dict[str, Any], key: Key) -> dict[str, Any]:
        record = {}
        for written, item in value.items():
            name = fold_key(written)
            name = self._synonyms.get(name, name)
            if name not in self.fields:
                message = f"There is no key '{written[:60]}' here. {self._advice(written, item)}"
                raise InputError(message, (*key, written))
            if name in record:
                raise InputError(f"'{name}' is given twice. Keep one.", (*key, written))
            if item is not None:
                record[name] = self.fields[name].read(item, (*key, written))
        for name in self._required:
            if name not in record:
                raise InputError(f"'{name}' is missing. Add it.", (*key, name))
        return record

    def _advice(self, written: str, item: Any) -> str:
        if item is None and written[:1].isdigit():
            return "A comma ends a value: write numbers with a decimal point."
        if item is None and ":" in written:
            return "Put a space after the colon."
        for name, shape in self.fields.items():
            if isinstance(shape, Record) and fold_key(written) in shape.fields:
                return f"Indent it under `{name}`."
        return suggest(written[:60], self.fields)

    def _schema(self) -> Schema:
        properties = {name: shape.schema() for name, shape in self.fields.items()}
        required = {"required": list(self._required)} if self._required else {}
        return {
            "type": "object",
            "properties": properties,
            "additionalProperties": False,
        } | required


class Either(Shape):
    """The first of the shapes that holds the value's type: a scalar, a list or a mapping."""

    holds = object

    def __init__(self, *shapes: Shape, about: str = "") -> None:
        super().__init__(about)
        self._shapes = shapes
        self.wanted = ", or ".join(shape.wanted for shape in shapes)

    def _convert(self, value: Any, key: Key) -> Any:
        for shape in self._shapes:
            if isinstance(value, shape.holds):
                return shape.read(value, key)
        raise self.refusal(value, key)

    def _schema(self) -> Schema:
        return {"anyOf": [shape.schema() for shape in self._shapes]}


def schema_document(shape: Shape, title: str) -> Schema:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": title} | shape.schema()


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "a mapping"
    return "empty" if value is None else f"'{str(value)[:60]}'"
