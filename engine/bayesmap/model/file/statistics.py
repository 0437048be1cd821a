"""The `.npz` beside a large model file: a 200 × 200 matrix is slow to parse and to read as YAML."""

from __future__ import annotations

import hashlib
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.errors import InputError
from bayesmap.model.file.layout import REFERENCE
from bayesmap.schema import Key
from bayesmap.storage.yaml import read_limited
from bayesmap.types import Floats

MAX_BYTES = 300 << 20
"""Room for the largest model allowed."""


class StatisticsWriter:
    """Collects arrays, and gives the reference that stands for each in the YAML."""

    def __init__(self) -> None:
        self._stacks: dict[str, list[Floats]] = defaultdict(list)
        self._references: dict[tuple[str, bytes], str] = {}

    def add(self, stack: str, array: Floats) -> str:
        key = (stack, hashlib.sha256(array.tobytes()).digest())
        if key not in self._references:
            self._references[key] = f"{stack}[{len(self._stacks[stack])}]"
            self._stacks[stack].append(array)
        return self._references[key]

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        stacks: dict[str, Any] = {name: np.stack(arrays) for name, arrays in self._stacks.items()}
        np.savez(buffer, **stacks)
        return buffer.getvalue()


class Statistics:
    """Turns a model file's entries, which are lists or references, into arrays."""

    def __init__(self, entry: dict[str, str] | None, folder: Path) -> None:
        self._stacks = _read_stacks(entry, folder) if entry else {}

    def array(self, value: Any, dimensions: int, key: Key) -> Floats:
        if isinstance(value, str):
            value = self._referred(value, key)
        try:
            array = np.array(value, np.float64, ndmin=dimensions, copy=None)
        except ValueError:
            array = None
        if array is None or array.ndim != dimensions:
            raise InputError(f"The rows of this {key[-1]} differ in length. Give each whole.", key)
        return array

    def _referred(self, reference: str, key: Key) -> Floats:
        match = REFERENCE.fullmatch(reference)
        stack = self._stacks.get(match[1], ()) if match else ()
        if not match or int(match[2]) >= len(stack):
            message = f"No `statistics` file holds {reference}. Restore it, or give the numbers."
            raise InputError(message, key)
        return stack[int(match[2])]


def _read_stacks(entry: dict[str, str], folder: Path) -> dict[str, Any]:
    import zipfile
    import zlib

    key, path = ("statistics", "file"), folder / entry["file"]
    if path.name != entry["file"] or not path.is_file():
        message = f"{entry['file']} is not beside this file. Keep the two in one folder."
        raise InputError(message, key)
    content = read_limited(path, MAX_BYTES)
    if hashlib.sha256(content).hexdigest() != entry["sha256"].lower():
        message = f"{path.name} is damaged, or belongs to another model. Restore it, or retrain."
        raise InputError(message, ("statistics", "sha256"))
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            members = archive.zip.infolist() if archive.zip else []
            if len(members) > 16 or sum(member.file_size for member in members) > MAX_BYTES:
                raise ValueError(f"it is past the limit of 16 arrays and {MAX_BYTES >> 20} MiB")
            return {name: np.atleast_1d(archive[name]).astype(float) for name in archive}
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        message = f"{path.name} cannot be read as plain arrays: {error}. Restore it, or retrain."
        raise InputError(message, key) from None
