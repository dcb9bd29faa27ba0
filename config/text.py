"""Reads text in the encodings that people save it in."""

import codecs
import re
from typing import BinaryIO

_MOST_BYTES = 2**20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Western text has an accent here and there. Long runs of them are another script's code page.
_ANOTHER_CODE_PAGE = re.compile(rb"[\x80-\xff]{4}")


class NotTextError(ValueError):
    """The message completes a sentence that starts with the file's name."""


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end turned into a newline."""
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = "\0" if b"\0" in data else _decode_legacy(data)
    if _BINARY.search(text):
        raise NotTextError("is not a text file")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def read_small_text(file: BinaryIO) -> str:
    """For a file that a person wrote. One that is far too large is refused unread."""
    data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise NotTextError("is over 1 MiB. Check that it is the right file")
    return decode_text(data)


def storable(text: str) -> str:
    """Without halves of surrogate pairs, which no database, tokenizer or message can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # In UTF-16 without a mark, spaces and ASCII letters leave zeros on one side only.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > max(len(data) // 20, 8 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _decode_legacy(data: bytes) -> str:
    try:
        if not _ANOTHER_CODE_PAGE.search(data):
            return data.decode("cp1252")
    except UnicodeDecodeError:
        pass
    raise NotTextError("is in an encoding that cannot be recognised. Save it as UTF-8")
