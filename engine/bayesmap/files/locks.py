"""A working folder that one process holds at a time, and that a killed process lets go of."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

_LOCK_FILE = ".lock"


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
