"""What a job remembers of each map: one small JSON record, under `.bayesmap/` beside the maps."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

import msgspec

from bayesmap.errors import InputError
from bayesmap.storage.publish import write_error

FORMAT = 2
"""Format 1 has no hash of each record and kept model, and knows fewer sidecars."""


class Written(NamedTuple):
    """An output as it was published. A rename changes none of this."""

    size: int
    modified_ns: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Written:
        status = path.stat()
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(status.st_size, status.st_mtime_ns, content)

    def describes(self, path: Path) -> bool:
        """A file that was only touched or copied is still the same output."""
        status = path.stat()
        if status.st_size != self.size:
            return False
        return status.st_mtime_ns == self.modified_ns or Written.of(path).sha256 == self.sha256


class Area(TypedDict):
    """A row of the table of hectares."""

    id: int
    name: str
    pixels: int
    hectares: float | None


@dataclass(frozen=True)
class MapRecord:
    """The last thing that happened to a map."""

    scene: str
    """The scene's name."""
    output: str
    """The map, relative to the folder of all the maps."""
    template: str
    """The same with `{name}`, which tells apart the jobs that share a folder."""
    status: Literal["done", "empty", "refused"]
    recipe: Mapping[str, str]
    """A hash of each thing that the outcome depends on."""
    reason: str = ""
    files: Mapping[str, Written] = field(default_factory=dict)
    classes: tuple[Area, ...] = ()
    """With `files`, they describe the map that is there, which a later refusal leaves in place."""
    format: int = FORMAT


@dataclass(frozen=True)
class JobState:
    """Write a record only while holding its map's draft, which keeps other runs away."""

    maps: Path

    @cached_property
    def folder(self) -> Path:
        return self.maps / ".bayesmap"

    def relative(self, path: str | Path) -> str:
        return os.path.relpath(path, self.maps).replace(os.sep, "/")

    def read(self, output: str) -> MapRecord | None:
        """None if there is none, or it is damaged: the scene is then done again."""
        record = _load(self._path(output))
        return record if record and record.output == output else None

    def records(self) -> Iterator[MapRecord]:
        return filter(None, map(_load, self.folder.glob("*.json")))

    def write(self, record: MapRecord) -> None:
        path = self._path(record.output)
        draft, content = path.with_suffix(".draft"), vars(record)
        try:
            self.folder.mkdir(exist_ok=True)
            draft.write_text(
                json.dumps(content | ({"hash": digest(content)} if record.format > 1 else {}))
            )
            draft.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise write_error(path, error) from None

    def forget(self, output: str) -> None:
        with contextlib.suppress(OSError):
            self._path(output).unlink()

    def _path(self, output: str) -> Path:
        return self.folder / f"{digest(output)}.json"


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def _load(path: Path) -> MapRecord | None:
    try:
        found = _parse(path.read_bytes())
    except (OSError, ValueError, TypeError, KeyError, AttributeError, msgspec.ValidationError):
        return None
    if found is None or isinstance(found, MapRecord):
        return found
    raise InputError(
        f"{path} is in format {found}, from a later bayesmap; this one reads format {FORMAT}. "
        f"Upgrade it, or delete {path.parent} to map every scene again."
    )


@lru_cache(maxsize=1 << 14)  # a run reads each record three times
def _parse(content: bytes) -> MapRecord | int | None:
    """A record of any format so far; the number of a later format; or None if it is damaged."""
    stored = json.loads(content)
    version, written = stored["format"], stored.pop("hash", None)
    # A hash that fits this format shows that another number is itself the damage.
    is_whole = written == digest(stored | {"format": FORMAT})
    if version > FORMAT and not is_whole:
        return version
    is_sound = is_whole if version == FORMAT else version == 1 and written is None
    has_every_key = stored.keys() == MapRecord.__annotations__.keys()
    return msgspec.convert(stored, MapRecord) if is_sound and has_every_key else None
