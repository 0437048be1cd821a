"""The files that the current call has read, which none of its outputs may replace.

Readers record each file as they open it, so no command has to list its inputs.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from bayesmap.storage.location import Location, PathLike, is_path

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OUTPUTS = ("output", "preview", "html")
_inputs: ContextVar[set[str] | None] = ContextVar("inputs", default=None)


def protects_inputs(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep a record of inputs during each call. A call within another adds to the outer record.

    Arguments that name files are recorded at once, so that a clash is refused before long work.
    """
    positional = list(inspect.signature(function).parameters)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        outer = _inputs.get()
        token = _inputs.set(set() if outer is None else outer)
        try:
            for name, value in (*zip(positional, arguments, strict=False), *keywords.items()):
                if name not in _OUTPUTS:
                    _record_argument(value)
            return function(*arguments, **keywords)
        finally:
            _inputs.reset(token)

    return call


def _record_argument(value: Any) -> None:
    if isinstance(value, list | tuple) and value and is_path(value[0]):
        for each in value:
            _record_argument(each)
    elif isinstance(encoding := getattr(value, "encoding", None), dict):  # an xarray object
        _record_argument(encoding.get("source"))
    elif is_path(value) and os.path.lexists(value):
        record_input(value)


def record_input(file: Location | PathLike) -> None:
    if (inputs := _inputs.get()) is not None:
        inputs.add(file.path if isinstance(file, Location) else os.fspath(file))


def recorded_inputs() -> frozenset[str]:
    return frozenset(_inputs.get() or ())
