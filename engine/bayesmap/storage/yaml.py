"""YAML files, and dicts that stand for them, with limits and the place of each value.

Values are built from libyaml's events, which is 20 times faster than a loader in Python. Scalars
stay text, apart from null, true and false: what a key means decides its type (see `schema`), so
`1e-3` can be a number while `no` and `007` are names.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import yaml

from bayesmap.errors import InputError
from bayesmap.schema import Key, fold_key
from bayesmap.storage.inputs import record_input

MAX_BYTES = 4 << 20
MAX_VALUES = 150_000
"""Keys, values, lists and mappings, with each alias counted at its full size."""
MAX_DEPTH = 16
MAX_TEXT = 10_000

_CONSTANTS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "seq", "map")}
_BARE_COLOUR = re.compile(r":\s*(#(?:[0-9a-fA-F]{6}|[0-9a-fA-F]{3}(?=\s*(?:[,}]|$))))\b")
_BARE_PATTERN = re.compile(
    r"(?:^|[\s\[,])(\*\w*[^\w\s,\]}-][^\s,\]]{0,200}|[^\s,\[{]{0,200}\{\w+\}[^\s,\]]*)"
)


@dataclass(frozen=True)
class Document:
    """A file's value, and the line of each part of it. A dict's parts are all on line 0."""

    path: Path
    value: Any
    lines: Mapping[Key, int] = field(repr=False)

    def where(self, key: Key) -> str:
        """A key's place, as in `model.yaml, line 4, classes[0].prior`."""
        found: Key = ()
        for part in key:
            # A part that the file leaves out, such as a lone Gaussian's `components`, is skipped.
            if (step := (*found, _folded(part))) in self.lines:
                found = step
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in found)
        line = self.lines.get(found, 1)
        parts = (str(self.path), f"line {line}" if line else "", name.strip("."))
        return ", ".join(filter(None, parts))

    @contextmanager
    def located(self) -> Iterator[None]:
        """Start the message of any InputError raised inside with the place of its key."""
        try:
            yield
        except InputError as error:
            raise type(error)(f"{self.where(error.key)}: {error}", error.key) from None


def _folded(part: str | int) -> str | int:
    return fold_key(part) if isinstance(part, str) else part


def read_limited(path: str | os.PathLike[str], limit: int = MAX_BYTES) -> bytes:
    """A file's bytes, if there are no more than `limit`."""
    record_input(path)
    try:
        with Path(path).open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {os.fspath(path)}: {reason}. Check the path.") from None
    _check_length(content, path, limit)
    return content


def _check_length(content: bytes, path: str | os.PathLike[str], limit: int) -> None:
    if len(content) > limit:
        raise InputError(
            f"{os.fspath(path)} is larger than the limit of {limit >> 20} MiB for such a file. "
            "Check that it is the right one."
        )


def read_yaml(path: str | os.PathLike[str]) -> Document:
    return parse_yaml(read_limited(path), Path(path))


def parse_yaml(content: bytes, path: Path) -> Document:
    _check_length(content, path, MAX_BYTES)
    builder = _Builder(content, path)
    try:
        return Document(path, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        raise builder.syntax_error(error) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(
            f"{path}, line {line}: This is not UTF-8 text. Check that it is the right file, and "
            "save it as UTF-8."
        ) from None


def as_document(mapping: Mapping[Any, Any], name: str) -> Document:
    """A copy of a dict in plain values, within a file's limits. Errors call it `name`."""
    lines: dict[Key, int] = {}
    count = 0

    def copied(value: Any, key: Key) -> Any:
        nonlocal count
        lines[tuple(map(_folded, key))] = 0
        count += 2 if key and isinstance(key[-1], str) else 1
        if isinstance(value, str | os.PathLike):
            text = str(os.fspath(value))
            if len(text) > MAX_TEXT:
                raise InputError(f"This text is past the limit of {MAX_TEXT:,} characters.", key)
            count += len(text) // 64
            value = text
        is_numpy = hasattr(value, "dtype") and hasattr(value, "tolist")
        if count + (value.size if is_numpy else 0) > MAX_VALUES:
            raise InputError(f"This is past the limit of {MAX_VALUES:,} values in all.", key)
        value = value.tolist() if is_numpy else value
        if value is None or isinstance(value, str | bool):
            return value
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, bytes) or not isinstance(value, Mapping | Sequence):
            message = f"This cannot be a {type(value).__name__}. Give text, numbers or lists."
            raise InputError(message, key)
        if len(key) >= MAX_DEPTH:
            raise InputError(f"The nesting is deeper than the limit of {MAX_DEPTH}.", key)
        if isinstance(value, Mapping):
            return {_plain_key(k): copied(item, (*key, str(k))) for k, item in value.items()}
        return [copied(item, (*key, index)) for index, item in enumerate(value)]

    with Document(Path(name), None, lines).located():
        return Document(Path(name), copied(mapping, ()), lines)


def _plain_key(key: Any) -> str | int:
    """A whole number stays one, since as a key it is a class's id and not its name."""
    is_whole = isinstance(key, Real) and not isinstance(key, bool) and float(key).is_integer()
    return int(key) if is_whole else str(key)


def dump_yaml(value: Any) -> str:
    """Innermost lists and mappings take one line each, so a matrix reads, and diffs, by rows."""
    return yaml.safe_dump(
        value, default_flow_style=None, sort_keys=False, allow_unicode=True, width=1 << 30
    )


class _Builder:
    """Builds a value from the parser's events, noting lines and keeping to the limits."""

    def __init__(self, content: bytes, path: Path) -> None:
        self._next: Callable[[], Any] = yaml.CBaseLoader(content).get_event
        self._text = content.decode(errors="replace").splitlines()  # only for hints
        self._path = path
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0
        self.lines: dict[Key, int] = {}

    def document(self) -> Any:
        value = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            self._count_values(1, event)
            if isinstance(event, yaml.CollectionStartEvent) and value is not None:
                raise self._refusal(event, "A second document starts here. Remove the `---`.")
            if isinstance(event, yaml.NodeEvent):
                value = self._node(event, ()) or value
        return value

    def _node(self, event: Any, key: Key) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, key)
        value: Any
        before = self._count
        if type(event) is yaml.ScalarEvent:
            self._count_text(event)
            value = event.value if event.style else _CONSTANTS.get(event.value, event.value)
        else:
            self._count_values(1, event)
            self._check_depth(len(key) + 1, event)
            is_list = type(event) is yaml.SequenceStartEvent
            value = self._sequence(key) if is_list else self._mapping(key)
        if event.tag and event.tag not in _PLAIN_TAGS:
            raise self._refusal(event, f"Tags are not supported. Remove '{event.tag}'.")
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _alias(self, event: Any, key: Key) -> Any:
        if event.anchor not in self._anchors:
            message = f"No complete anchor &{event.anchor} comes before *{event.anchor}."
            raise self._refusal(event, f"{message} If this is a pattern, put it in quotes.")
        value, size = self._anchors[event.anchor]
        self._count_values(size, event)
        self._check_depth(len(key) + _depth(value), event)
        return value

    def _sequence(self, key: Key) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            place = (*key, len(items))
            self.lines[place] = _line(event)
            items.append(self._node(event, place))
        return items

    def _mapping(self, key: Key) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if type(event) is not yaml.ScalarEvent:
                raise self._refusal(event, "A key must be plain text. Put this one in quotes.")
            self._count_text(event)
            place, line = (*key, fold_key(event.value)), _line(event)
            if place in self.lines:
                message = f"'{event.value}' was already given on line {self.lines[place]}."
                raise self._refusal(event, f"{message} Keep one.")
            self.lines[place] = line
            value = self._node(self._next(), place)
            if value is None and (colour := _BARE_COLOUR.match(self._text_after(event.end_mark))):
                raise self._refusal(event, _needs_quotes(colour[1]))
            if event.value == "<<":
                merged = self._merged(event, value)
            else:
                entries[event.value] = value
        return merged | entries

    def _merged(self, event: Any, value: Any) -> dict[str, Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._refusal(event, "`<<` merges mappings. Give the alias of one.")
        return {name: item for source in reversed(sources) for name, item in source.items()}

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"The nesting is deeper than the limit of {MAX_DEPTH}.")

    def _count_text(self, event: Any) -> None:
        if len(event.value) > MAX_TEXT:
            raise self._refusal(event, f"This text is past the limit of {MAX_TEXT:,} characters.")
        # Long text counts for more, or a few aliases of it could stand for gigabytes.
        self._count_values(1 + len(event.value) // 64, event)

    def _count_values(self, count: int, event: Any) -> None:
        self._count += count
        if self._count > MAX_VALUES:
            raise self._refusal(
                event,
                f"The file holds more than the limit of {MAX_VALUES:,} values, aliases expanded.",
            )

    def _text_after(self, mark: Any) -> str:
        """The next characters of a line."""
        line = self._text[mark.line] if mark.line < len(self._text) else ""
        return line[mark.column : mark.column + 200]

    def _refusal(self, event: Any, message: str) -> InputError:
        return InputError(f"{self._path}, line {_line(event)}: {message}")

    def syntax_error(self, error: Any) -> InputError:
        """The error to show. The parser stops past a mistake, so earlier lines are searched too."""
        last = min(error.problem_mark.line, len(self._text) - 1)
        first = error.context_mark.line if "flow" in (error.context or "") else last
        for number in range(max(0, last - 20), last + 1):
            if hint := _usual_mistake(self._text[number][:2000], is_last=number == last):
                return InputError(f"{self._path}, line {number + 1}: {hint}")
        opened = f" in the brackets opened on line {first + 1}" if first < last else ""
        return InputError(
            f"{self._path}, line {last + 1}: This is not valid YAML: {error.problem}{opened}. "
            "Check the indentation, brackets and quotes."
        )


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _usual_mistake(line: str, is_last: bool) -> str | None:
    """The remedy for a common mistake in this line. `is_last`: the parser stopped on it."""
    bare = re.sub(r"\"[^\"]*\"|'[^']*'", "", line)
    if found := _BARE_COLOUR.search(bare):
        return _needs_quotes(found[1])
    if re.search(r"(^|[:-]) *\xa0", bare):
        return "YAML takes only plain spaces. Retype the no-break space on this line."
    if not is_last:
        return None
    if line.startswith("```"):
        return "This line is Markdown, not YAML. Remove it."
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "YAML is indented with spaces. Replace the tab."
    if found := _BARE_PATTERN.search(bare.partition(" #")[0]):
        return _needs_quotes(found[1])
    if re.search(r'"[^"]*\\[^"]*"', line):
        return "A backslash in double quotes starts an escape. Use single quotes, or `/`."
    return None


def _needs_quotes(text: str) -> str:
    return f'YAML does not read {text} as text. Put it in quotes: "{text}".'


def _depth(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
