"""All-or-nothing publication of a set of files.

Each file is written in a hidden folder beside its destination, and renamed into place when all are
whole. The folder is locked while in use: two processes never write one output, and a folder that
can be locked is the leftover of a killed one.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import re
import shutil
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType

from bayesmap.errors import InputError, WorkError
from bayesmap.storage.inputs import check_unchanged, is_input
from bayesmap.storage.location import PathLike
from bayesmap.storage.sidecars import left_by

_PREFIX = ".bayesmap-draft-"
_DRAFT_FOLDER = re.compile(re.escape(_PREFIX) + r"[0-9a-f]{16}[/\\]")
_ENDINGS = {
    "map": ("a GeoTIFF", ".tif", ".tiff"),
    "preview": ("a PNG", ".png"),
    "model": ("YAML", ".yaml", ".yml"),
    "report": ("HTML", ".html", ".htm"),
    "review": ("a GeoPackage", ".gpkg"),
    "table": ("CSV", ".csv"),
}
_publishing_lock = threading.RLock()
_open_drafts: set[Path] = set()
_LOCK_FILE = ".lock"


class WriteError(WorkError):
    """A write failed. `reason` is the cause that the system or GDAL gave."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class BusyError(WorkError):
    """Another process is writing the same output."""


class Publication:
    """Files that appear together when the `with` block ends, or not at all if it raises.

    with Publication(overwrite=False) as publication:
        publication.draft("map.tif").write_bytes(...)       # drafted first, published last
        publication.draft("map.png").write_bytes(...)

    Any other file that is written beside a draft, such as a sidecar, is published beside it too.
    A task can be given a draft as its output: its own publication then leaves all to this one.
    """

    def __init__(self, overwrite: bool = False) -> None:
        self._overwrite = overwrite
        self._drafts: dict[Path, FolderLock] = {}
        self._first: PathLike = ""

    def __enter__(self) -> Publication:
        return self

    def draft(self, path: PathLike) -> Path:
        """Where to write the file that will become `path`. It has the same name."""
        check_destination(path, self._overwrite)
        destination, self._first = Path(path).absolute(), self._first or path
        if destination.parent in _open_drafts:
            return destination
        if any(destination.resolve() == other.resolve() for other in self._drafts):
            raise InputError(f"Two outputs would be written to {path}. Give each its own name.")
        digest = hashlib.sha256(os.fsencode(destination.name)).hexdigest()[:16]
        try:
            with _publishing_lock:
                lock = FolderLock.take(destination.with_name(_PREFIX + digest))
                if lock is None:
                    raise BusyError(f"Another process is writing {path}. Wait for it to finish.")
                self._drafts[destination] = lock
                _open_drafts.add(lock.folder)
        except OSError as error:
            raise write_error(path, error) from None
        return lock.folder / destination.name

    def drafted(self) -> dict[Path, Path]:
        """The draft of each destination written so far, in the order of publication."""
        return {
            destination.with_name(draft.name): draft
            for destination, lock in reversed(self._drafts.items())
            for draft in sorted(lock.contents(), key=lambda file: file.name == destination.name)
        }

    def discard(self) -> None:
        """Publish none of what has been written."""
        for lock in self._drafts.values():
            lock.empty()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if error is None:
                check_unchanged()
                self._commit()
            elif isinstance(error, OSError) and self._first:
                raise error
        except OSError as cause:
            raise write_error(self._first, cause) from None
        finally:
            with _publishing_lock:
                for lock in self._drafts.values():
                    _open_drafts.discard(lock.folder)
                    lock.remove()

    def _commit(self) -> None:
        if not (drafts := self.drafted()):
            return
        for destination, draft in drafts.items():
            # Sidecars go with their file, but a named output may have appeared since its draft.
            overwrite = self._overwrite or destination not in self._drafts
            check_destination(destination, overwrite)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        # They would show the new file with the old one's pixels, names or place.
        earlier = dict.fromkeys(Path(each) for path in self._drafts for each in left_by(str(path)))
        stale = [path for path in earlier if path not in drafts]
        with _publishing_lock, contextlib.ExitStack() as undo:
            for path in stale:
                check_destination(path, True)
                self._keep_earlier(path, undo)
                path.unlink()
            for destination, draft in drafts.items():
                self._keep_earlier(destination, undo)
                draft.replace(destination)
            undo.pop_all()

    def _keep_earlier(self, path: Path, undo: contextlib.ExitStack) -> None:
        """Arrange for `path` to be as it is now if a later rename fails."""
        if not os.path.lexists(path):
            undo.callback(path.unlink, missing_ok=True)
            return
        lock = next(lock for main, lock in self._drafts.items() if main.parent == path.parent)
        kept = lock.folder / f"earlier-{os.urandom(6).hex()}"
        with contextlib.suppress(OSError):  # some file systems have no hard links
            os.link(path, kept)
            undo.callback(kept.replace, path)


def publish_text(path: PathLike, text: str, overwrite: bool = True) -> None:
    """Write one UTF-8 file, whole or not at all."""
    with Publication(overwrite) as publication:
        publication.draft(path).write_text(text, encoding="utf-8", newline="")


def check_ending(path: PathLike, kind: str, key: tuple[str, ...] = ()) -> None:
    """Refuse a name that promises another format than this kind of output has."""
    form, *endings = _ENDINGS[kind]
    if not os.fspath(path).lower().endswith(tuple(endings)):
        raise InputError(f"A {kind} is {form}, so {path} should end in {endings[0]}.", key)


def check_destination(path: PathLike, overwrite: bool, kind: str | None = None) -> None:
    """Refuse an output that must not be written. Call it early, to refuse before long work."""
    name = os.fspath(path)
    if "://" in name or name.startswith("/vsi"):
        raise InputError(f"Cannot write {name}. Outputs go to a local or shared file system.")
    if not name or name.endswith(("/", os.sep)) or "\0" in name:
        raise InputError(f"'{name}' is not a file name. Give one, such as maps/map.tif.")
    # Unlike Path's, this function never raises, even for a name that is too long.
    exists = os.path.exists(name)  # noqa: PTH110
    if exists and not Path(name).is_file():
        raise InputError(f"{name} is a folder or a device. Give the name of a file.")
    if exists and is_input(name):
        raise InputError(f"{name} is one of the inputs. Give the output another name.")
    if kind:
        check_ending(name, kind)
    if exists and not overwrite:
        raise InputError(f"{name} exists. Use --overwrite to replace it.")


def write_error(path: PathLike, cause: object) -> WriteError:
    reason = getattr(cause, "strerror", None) or str(cause).rstrip(".")
    message = published_name(f"Cannot write {path}: {reason}.")
    return WriteError(f"{message} Check the folder, its permissions and the free space.", reason)


def published_name(text: str) -> str:
    """Text with each path to a draft replaced by the path that it will have."""
    return _DRAFT_FOLDER.sub("", text)


def clear_leftovers(folder: Path) -> None:
    """Remove the drafts that killed processes left in a folder."""
    with contextlib.suppress(OSError):
        for leftover in folder.glob(f"{_PREFIX}*"):
            if lock := FolderLock.take(leftover):
                lock.remove()


def abandon_drafts() -> None:
    """For a process about to exit: let a publication in progress end, then remove every draft.

    Other threads block for good at their next draft or publication.
    """
    _publishing_lock.acquire()
    for folder in _open_drafts:
        for _ in range(3):  # a thread may still be adding a file
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class FolderLock:
    folder: Path
    descriptor: int

    @classmethod
    def take(cls, folder: Path) -> FolderLock | None:
        """Make the folder or empty an abandoned one. None if it is in use."""
        if folder.is_symlink():  # emptying it would delete someone else's files
            folder.unlink()
        while True:
            folder.mkdir(parents=True, exist_ok=True)
            # Its last holder may remove the folder at any moment until we hold the lock.
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as undo:
                descriptor = os.open(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666)
                undo.callback(os.close, descriptor)
                if not _try_lock(descriptor):
                    return None
                if os.path.samestat(os.fstat(descriptor), (folder / _LOCK_FILE).stat()):
                    lock = cls(folder, descriptor)
                    lock.empty()
                    undo.pop_all()
                    return lock

    def contents(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if path.name != _LOCK_FILE]

    def remove(self) -> None:
        """Delete the folder and release it."""
        with contextlib.suppress(OSError):
            self.empty()
            (self.folder / _LOCK_FILE).unlink()
        os.close(self.descriptor)
        with contextlib.suppress(OSError):  # the next holder may be in it already
            self.folder.rmdir()

    def empty(self) -> None:
        for path in self.contents():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        raise
    return True
