"""The process's standard streams and its log, and names for the files that it saves."""

import io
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
    """The text without control characters, which could drive a terminal."""
    return _CONTROL.sub("", text)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def tolerate_any_character() -> None:
    """Make a console that cannot show a character print an escape instead of raising."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def reserve_standard_output() -> TextIO:
    """A private stream to standard output. From now on, print() goes to standard error."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return reserved


def unused_stem(wanted: Path, *suffixes: str) -> list[Path]:
    """A path for each suffix, numbered if need be, so that no earlier result is replaced."""
    stem = str(wanted.with_suffix("") if wanted.suffix.lower() in suffixes else wanted)
    paths = [Path(stem + suffix) for suffix in suffixes]
    number = 1
    while any(path.exists() for path in paths):
        number += 1
        paths = [Path(f"{stem}-{number}{suffix}") for suffix in suffixes]
    return paths


class _Formatter(logging.Formatter):
    """Hides secrets and drops control characters, in tracebacks too."""

    def __init__(self, pattern: str, secrets: list[str]) -> None:
        super().__init__(pattern, "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        text = _INTERACTION_TOKEN.sub(r"\1[hidden]", super().format(record))
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return printable(text)


def set_up_logging(level: str, secrets: list[str], timestamps: bool) -> None:
    """Log to standard error, with these secrets hidden."""
    handler = logging.StreamHandler()
    pattern = "%(asctime)s %(levelname)s %(message)s" if timestamps else "%(message)s"
    handler.setFormatter(_Formatter(pattern, secrets))
    # Libraries stay at WARNING whatever the level: discord.py's debug log holds message text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    set_log_level(level)


def set_log_level(level: str) -> None:
    logging.getLogger("samplecord").setLevel(level.upper())
