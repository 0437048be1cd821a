"""The errors that users see. Each message gives the culprit, the numbers and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*|/vsi\w+)\?[^\s'\"]*")


def redact(text: str) -> str:
    """Drop the password and the query string, which may be a signature, from each URL in text."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


def printable(text: str) -> str:
    """Text from a user's file, with no character that a terminal would obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def suggest(word: object, valid: Iterable[str]) -> str:
    """A closing sentence for a message about an unknown name."""
    names = {name.casefold(): name for name in valid}
    if nearest := get_close_matches(str(word).casefold(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    shown = list(names.values())
    return f"Choose from: {', '.join(shown[:20])}{', ...' if len(shown) > 20 else ''}."


class BayesmapError(Exception):
    """The root of every error that bayesmap raises."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(printable(redact(message)))


class WorkError(BayesmapError):
    """A read or a write failed; the same request may succeed later."""


class InputError(BayesmapError, ValueError):
    """The input or the usage was refused; it will be again until it changes.

    `key` is the path to the culprit within a value, such as ("classes", 2, "prior"), from which
    the reader of a file finds the line.
    """

    exit_status = 2

    def __init__(self, message: str, key: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.key = key


class MisfitError(InputError):
    """The model does not describe the scene."""


class EmptyError(InputError):
    """There is nothing to map: all is masked or outside the clip, or there is no second mode."""
