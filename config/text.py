"""Turns bytes into text, in the encodings that people save files in."""

import re
from typing import BinaryIO

import chardet

from .language import tr

MAX_TEXT_BYTES = 2**20
_UNICODE = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


class NotTextError(ValueError):
    """Bytes that cannot be read as text. The message follows the file's name in a sentence."""


def decode_text(data: bytes) -> str:
    """The text of a file, with every line end turned into a newline."""
    detected = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        compat_names=False,
        # An accent here and there is too little to tell code pages apart, and counts as Western.
        include_encodings=None if _ANOTHER_SCRIPT.search(data) else (*_UNICODE, "cp1252"),
    )
    try:
        text = data.decode(detected["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise NotTextError(tr("is not a text file")) from None
    if _BINARY.search(text):
        raise NotTextError(tr("is not a text file"))
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def read_small_text(file: BinaryIO, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a file that a person wrote. One that is far too large is refused unread."""
    data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        size = most_bytes // 2**20
        raise NotTextError(tr("is over {size} MiB. Check that it is the right file", size=size))
    return decode_text(data)


def storable(text: str) -> str:
    """The text without halves of surrogate pairs, which no database or tokenizer can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
