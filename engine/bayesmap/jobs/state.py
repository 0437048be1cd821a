"""What a job remembers of each map: one small JSON record, under `.bayesmap/` beside the maps."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bayesmap.errors import InputError
from bayesmap.storage.publish import write_error

FORMAT = 1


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


@dataclass(frozen=True)
class MapRecord:
    """The last thing that happened to a map."""

    scene: str
    """The scene's name."""
    output: str
    """The map, relative to the folder of all the maps."""
    template: str
    """The same with `{name}`, which tells apart the jobs that share a folder."""
    status: str
    """done, empty or refused."""
    recipe: Mapping[str, str]
    """A hash of each thing that the outcome depends on."""
    reason: str = ""
    files: Mapping[str, Written] = field(default_factory=dict)
    classes: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True)
class JobState:
    """Write a record only while holding its map's draft, which keeps other runs away."""

    maps: Path

    @property
    def folder(self) -> Path:
        return self.maps / ".bayesmap"

    def relative(self, path: str | Path) -> str:
        return Path(os.path.relpath(path, self.maps)).as_posix()

    def read(self, output: str) -> MapRecord | None:
        """None if there is none, or it is damaged: the scene is then done again."""
        return _load(self._path(output))

    def records(self) -> Iterator[MapRecord]:
        return filter(None, map(_load, self.folder.glob("*.json")))

    def write(self, record: MapRecord) -> None:
        path = self._path(record.output)
        draft = path.with_suffix(".draft")
        try:
            self.folder.mkdir(exist_ok=True)
            draft.write_text(json.dumps({"format": FORMAT, **vars(record)}))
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
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("format")) <= FORMAT:
            files = {name: Written(*parts) for name, parts in stored["files"].items()}
            return MapRecord(**stored | {"files": files, "classes": tuple(stored["classes"])})
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
    raise InputError(
        f"{path} is in format {version}, from a later bayesmap; this one reads format {FORMAT}. "
        f"Upgrade it, or delete {path.parent} to map every scene again."
    )
