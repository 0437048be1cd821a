"""Arrays in, arrays out. Imports numpy and numba only, so it runs on a bare GPU host."""

from collections.abc import Callable

on_compile: list[Callable[[], None]] = []
"""Called before a kernel is compiled, so that a program can explain the wait."""
