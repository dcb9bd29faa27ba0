"""The command line's help, which is declared before anyone's language is known."""

from collections.abc import Iterator
from typing import Any

from ...config.language import tr


def with_help(command: Any) -> Iterator[Any]:
    """A click command, its parameters and all below it, as far as they have a help text."""
    yield from (part for part in (command, *command.params) if part.help)
    for below in getattr(command, "commands", {}).values():
        yield from with_help(below)


def translate_help(command: Any) -> None:
    for part in with_help(command):
        part.help = tr(part.help)
