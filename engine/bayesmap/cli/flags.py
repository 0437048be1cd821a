"""Command-line flags, made from the option groups."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import Field, fields
from typing import Any, TypeVar

import click

from bayesmap.errors import InputError
from bayesmap.options import Options, metavar, parsed_type
from bayesmap.schema import parse

Command = TypeVar("Command", bound=Callable[..., Any])

json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")


def flags(
    *groups: type[Options], only: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Add a flag for each option. The command gets them as keywords, None where not given."""
    entries = {entry.name: entry for group in groups for entry in fields(group)}
    chosen = [entry for name, entry in entries.items() if name in (only or entries)]

    def decorate(command: Command) -> Command:
        for entry in reversed(chosen):
            if entry.name not in without:
                command = _flag(entry)(command)
        return command

    return decorate


def file_flag(*names: str, help: str, **settings: Any) -> Callable[[Command], Command]:
    """A command's own option that names one file, such as `-o` or `--model`."""
    settings = {"metavar": "FILE"} | settings
    return click.option(*names, multiple=True, callback=_single_value, help=help, **settings)


def _single_value(
    _context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> Any:
    """A flag's one value. Click would keep the last of two, and silently drop the first."""
    if len(set(given)) > 1:
        raise click.UsageError(f"{parameter.opts[-1]} was given more than once. Give it once.")
    return given[0] if given else None


def _flag(entry: Field[Any]) -> Callable[[Command], Command]:
    about, flag = entry.metadata, f"--{entry.name.replace('_', '-')}"
    if entry.default is False:
        return click.option(flag, is_flag=True, default=None, help=about["help"])
    if entry.type in ("bool | None", bool | None):
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=about["help"])

    def read(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
        if not given:
            return None
        value = given if about["repeats"] else _single_value(context, parameter, given)
        try:
            return parse(value, parsed_type(entry), (flag,))
        except InputError as error:
            raise click.UsageError(str(error)) from None

    return click.option(
        flag, multiple=True, metavar=metavar(entry), help=about["help"], callback=read
    )
