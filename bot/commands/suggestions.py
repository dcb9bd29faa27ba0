"""Finds the command that a misspelt name probably means."""

from collections.abc import Iterable

from ...strategies.spelling import nearest
from .command import Command

# Stricter than for steps: among this many short names, something is always fairly near.
_CUTOFF = 0.7


def likely_command(typed: str, commands: Iterable[Command]) -> str:
    """The name of the nearest command, or nothing. It is never one that deletes.

    Of two typed words, the first must be right, and only the second is compared.
    """
    family, _, word = typed.rpartition(" ")
    # By each word that could have been meant, the command's name.
    meanings: dict[str, str] = {}
    for command in commands:
        first, _, second = command.name.partition(" ")
        if family and family != first:
            continue
        key, name = (second, command.name) if family else (first, first)
        # A typo of /reset must get no suggestion, and not the second-nearest name.
        meanings[key] = meanings.get(key) or ("" if command.deletes else name)
        if command.step and not family:
            meanings[command.step] = meanings[f"set{command.step}"] = name
    meant = nearest(word, meanings, _CUTOFF)
    return meant and meanings[meant]
