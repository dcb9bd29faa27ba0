"""Reads a typed line as a command and its options."""

import asyncio
import difflib
import os.path
import re
from collections.abc import Mapping
from pathlib import Path

from ...config.language import tr
from ...strategies.pipeline.fullwidth import outline, plain, plain_word
from ..chat.errors import ChatError
from ..commands.command import Arguments, Command, Upload
from ..commands.table import COMMANDS, find_command

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PIECE = r"\\ |\s{0,9}(?:->|\||=(?=\s?[-.\d]{1,20}[,:]))\s*|(?<=\d),\s*(?=[-.\d])|[][(){}\s]"


def with_plain_slash(line: str) -> str:
    """The line, with a plain slash if it starts as a command does on a Chinese keyboard."""
    # The slash key often gives 、, with which a message could start too. Command names are Latin.
    is_command = line.startswith("／") or (
        line.startswith("、") and re.match("[a-z]", plain_word(line[1:2]))
    )
    return f"/{line[1:]}" if is_command else line


def split_command(line: str, own: Mapping[str, Command]) -> tuple[Command, str]:
    """The command that a line starts with, and the rest of the line."""
    first, rest = _first_word(line.removeprefix("/"))
    if command := own.get(first) or COMMANDS.get(first):
        return command, rest
    second, rest = _first_word(rest)
    return find_command(f"{first} {second}".strip()), rest


def may_hold_secret(line: str) -> bool:
    """Whether a line gets as far as the value of /secret set, or of a misspelling of it."""
    words = plain_word(line).split(maxsplit=3)
    if len(words) < 3 or words[1] == "delete":
        return False
    is_close = difflib.SequenceMatcher(None, words[0][:20], "/secret").ratio() >= 0.8
    return is_close and (len(words) == 4 or words[1] != "set")


def split_values(command: Command, text: str) -> dict[str, str]:
    """The text of each option, in order. Each takes one word, and the last takes the rest."""
    values: dict[str, str] = {}
    for option in command.options:
        is_last = option is command.options[-1]
        end = len(text) if is_last else _word_end(text)
        if (
            option.looks_like
            and not is_last
            and not re.fullmatch(option.looks_like, plain(text[:end]))
        ):
            continue
        values[option.name] = text[:end]
        if end == len(text):
            break
        text = text[end:].lstrip()
    return values


def read_arguments(command: Command, text: str) -> Arguments:
    """The arguments in the text after a command's name. A file option's path is an upload."""
    text = text.strip()
    if text and not command.options:
        raise ChatError(tr("/{name} takes no value.", name=command.name))
    values = split_values(command, text)
    files = [option.name for option in command.options if option.kind == "file"]
    # A path with spaces needs no quotes, if it is all that follows.
    if files and os.path.isfile(_path(text)):  # noqa: PTH113
        values = {files[0]: text}
    return {
        name: _upload(_path(value)) if name in files else value
        for name, value in values.items()
        if value
    }


def _first_word(text: str) -> tuple[str, str]:
    word = re.split(r"\s", text, maxsplit=1)[0]
    return plain_word(word), text[len(word) :].lstrip()


def _word_end(text: str) -> int:
    """Where the first word ends: at a space outside brackets and quotes, and not within a list.

    So `a -> b | c` is one word, and so is `temperature = 0.3, 1`.
    """
    awaited: list[str] = []
    for found in re.finditer(_PIECE, outline(text)):
        if found[0] in _CLOSERS:
            awaited.append(_CLOSERS[found[0]])
        elif awaited and found[0] == awaited[-1]:
            awaited.pop()
        elif found[0].isspace() and not awaited:
            return found.start()
    return len(text)


def _path(text: str) -> Path:
    """The path in typed text. A file dragged onto a terminal comes quoted or escaped."""
    return Path(os.path.expanduser(text.strip("\"'").replace("\\ ", " ")))  # noqa: PTH111


def _upload(path: Path) -> Upload:
    if not os.path.isfile(path):  # noqa: PTH113
        raise ChatError(tr("There is no file {path}.", path=str(path)[:300]))

    async def read() -> bytes:
        try:
            return await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise ChatError(
                tr("{path} cannot be read: {strerror}.", path=path, strerror=error.strerror)
            ) from None

    return Upload(path.name, path.stat().st_size, read)
