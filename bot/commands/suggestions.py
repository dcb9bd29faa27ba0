"""Finds the command that a misspelt name probably means."""

from collections.abc import Iterable

from ...strategies.spelling import nearest
from .command import Command

# Stricter than for steps: among this many short names, something is always fairly near.
_CUTOFF = 0.7


def likely_command(typed: str, commands: Iterable[Command]) -> str:
    """The name of the nearest command, or nothing. It is never one that deletes."""
    # By each word that could have been meant, the command's name.
    meanings: dict[str, str] = {}
    for command in commands:
        name = command.name if " " in typed else command.name.split()[0]
        # A typo of /reset must get no suggestion, and not the second-nearest name.
        meanings[name] = meanings.get(name) or ("" if command.deletes else name)
        if command.step:
            meanings[command.step] = meanings[f"set{command.step}"] = name
    return meanings.get(nearest(typed, meanings, _CUTOFF), "")
