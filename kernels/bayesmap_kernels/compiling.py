"""Compile flags and the cache of machine code, for every kernel.

Numba's own cache goes stale when a callee in another file changes, fails without a writable folder,
and has an index that concurrent processes can damage. This one keeps a checksummed file per
signature, named by a hash of the whole package, and treats any unusable file as a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import register_jitable

from bayesmap_kernels import on_compile

# Without the runtime, arrays are not reference counted, and cached code loads without the 0.3 s
# that Numba takes to import its implementations. Kernels therefore allocate nothing.
_FLAGS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_entry_points: dict[Hashable, Callable[..., Any]] = {}


def announce_compiling() -> None:
    for listener in on_compile:
        listener()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point: serial, cached and free of the GIL. It returns nothing or numbers."""
    # Closures over different constants are different kernels, in the cache and to the linker.
    constants = (str(cell.cell_contents) for cell in function.__closure__ or ())
    function.__qualname__ = "_".join([function.__name__, *constants])
    dispatcher = numba.njit(nogil=True, **_FLAGS)(function)
    dispatcher._cache = _PackageCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel, for the CPU or the GPU. It stays callable as plain Python."""
    return register_jitable(forceinline=True, **_FLAGS)(function)


def run_on_pixels(dispatcher: Any, variant: Hashable, pixels: Any, *arguments: Any) -> Any:
    """Call a kernel that is compiled once for pixels of any strides, read-only or not.

    Numba's typing of the arguments, which takes longer than a small array does, is skipped after
    the first call. So `variant` and the pixels' type must settle the type of every argument.
    """
    key = (dispatcher, variant, pixels.dtype)
    if key not in _entry_points:
        first = numba.typeof(pixels).copy(layout="A", readonly=True)
        _entry_points[key] = dispatcher.compile((first, *map(numba.typeof, arguments)))
    return _entry_points[key](pixels, *arguments)


@cache
def package_stamp() -> str:
    """A hash of all that decides the machine code, but for the processor and the signature."""
    versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__)
    digest = hashlib.sha256(repr((versions, numba.config.BOUNDSCHECK)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def cache_folders() -> list[Path]:
    """Where machine code is kept, in order of preference."""
    if chosen := os.environ.get("BAYESMAP_CACHE_DIR"):
        return [Path(chosen)]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    folders = [home / "bayesmap"]
    if hasattr(os, "getuid"):
        # Others can write to the temporary folder, so only a folder of our own is trusted there.
        with contextlib.suppress(OSError):
            spare = Path(tempfile.gettempdir()) / f"bayesmap-{os.getuid()}"
            spare.mkdir(mode=0o700, exist_ok=True)
            status = spare.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o077:
                folders.append(spare)
    return folders


class _PackageCache(NullCache):
    def __init__(self, name: str) -> None:
        self._name = name
        # Taken at import: a later upgrade must not file this process's code under its own stamp.
        self._stamp = package_stamp()

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        key = repr((str(signature), context.codegen().magic_tuple())).encode()
        name = f"{self._name}-{hashlib.sha256(key).hexdigest()[:24]}"
        return [folder / self._stamp / name for folder in cache_folders()]

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        for path in self._paths(signature, context):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                    return CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        announce_compiling()
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        payload = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.target_context):
            draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()
