"""The process's streams and its log."""

import io
import itertools
import logging
import os
import re
import sys
from pathlib import Path
from typing import TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# An interaction's token is part of the address that discord.py logs with a 429.
_INTERACTION_TOKEN = re.compile(r"(/(?:webhooks|interactions)/\d+/)[\w.-]+")


def printable(text: str) -> str:
    """Without the control characters with which text could drive a terminal."""
    return _CONTROL.sub("", text)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def tolerate_any_character() -> None:
    """A console that cannot show an emoji gets an escape, and not an exception."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def reserve_standard_output() -> TextIO:
    """The only way left to write to standard output. A plugin's print() goes to standard error."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return reserved


def unused_stem(wanted: Path, *suffixes: str) -> list[Path]:
    """A path for each suffix, numbered if need be, so that no earlier result is replaced."""
    stem = str(wanted.with_suffix("") if wanted.suffix.lower() in suffixes else wanted)
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    choices = ([Path(one + suffix) for suffix in suffixes] for one in stems)
    return next(paths for paths in choices if not any(path.exists() for path in paths))


class _Formatter(logging.Formatter):
    def __init__(self, pattern: str, secrets: list[str]) -> None:
        super().__init__(pattern, "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        text = _INTERACTION_TOKEN.sub(r"\1[hidden]", super().format(record))
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return printable(text)


def set_up_logging(level: str, secrets: list[str], timestamps: bool) -> None:
    handler = logging.StreamHandler()
    pattern = "%(asctime)s %(levelname)s %(message)s" if timestamps else "%(message)s"
    handler.setFormatter(_Formatter(pattern, secrets))
    # Libraries stay at WARNING whatever the level: discord.py's debug log holds message text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    set_log_level(level)


def set_log_level(level: str) -> None:
    logging.getLogger("samplecord").setLevel(level.upper())
