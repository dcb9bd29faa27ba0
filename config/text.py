"""Turns bytes into text, in the encodings that people save files in."""

import math
import re
from typing import BinaryIO

import charset_normalizer

_MOST_BYTES = 2**20
# Our order of preference, as a handicap on the mess that the library finds in each reading.
# Without it, "café" in Windows-1252 is read as UTF-16, and some valid UTF-8 as a code page.
_HANDICAPS = {
    "ascii": 0,
    "utf_8": 0,
    "utf_16": 0,
    "utf_32": 0,
    "utf_32_le": 2.1,
    "utf_32_be": 2.1,
    "cp1252": 2.1,
    "utf_16_le": 3.05,
    "utf_16_be": 3.05,
    "cp1251": 3.15,
    # GBK's simplified Chinese. Offered all of GBK, the library reads "Très" as Chinese.
    "gb2312": 2.9,
}
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


class NotTextError(ValueError):
    """Bytes that cannot be read as text. The message follows the file's name in a sentence."""


def decode_text(data: bytes) -> str:
    """The text of a file, with every line end turned into a newline."""
    # The limits are off, so that the library rates every encoding that fits the bytes.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=list(_HANDICAPS),
        threshold=math.inf,
        language_threshold=math.inf,
        preemptive_behaviour=False,
    )
    mess = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    if not mess:
        raise NotTextError("is not a text file")
    encoding = min(mess, key=lambda name: mess[name] + _HANDICAPS[name])
    # Python's gb2312 codec gives look-alikes for the dash and the middle dot.
    text = data.decode("gbk" if encoding == "gb2312" else encoding)
    is_garbled = _is_garbled(text, encoding, mess[encoding])
    if _BINARY.search(text) or (is_garbled and b"\0" in data):
        raise NotTextError("is not a text file")
    if is_garbled:
        raise NotTextError("is in an encoding that cannot be recognised. Save it as UTF-8")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def read_small_text(file: BinaryIO) -> str:
    """The text of a file that a person wrote. One that is far too large is refused unread."""
    data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise NotTextError("is over 1 MiB. Check that it is the right file")
    return decode_text(data)


def storable(text: str) -> str:
    """The text without halves of surrogate pairs, which no database or tokenizer can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _is_garbled(text: str, encoding: str, mess: float) -> bool:
    """Whether the best reading is too doubtful to accept. A refusal is better than a misread."""
    longest_run = max(map(len, re.findall(r"[^\x00-\x7f]+", text)), default=0)
    if encoding == "cp1252":
        # Western text has an accent here and there. A run of them is another script.
        return longest_run >= 4
    if encoding in ("cp1251", "gb2312"):
        # A short word in either is often valid in the other.
        shortest_run = 4 if encoding == "cp1251" else 7
        return mess > 0.1 or longest_run < shortest_run
    if encoding in ("utf_16_le", "utf_16_be"):
        # Almost any bytes are valid UTF-16, but few of them give a space or a Latin letter.
        return len(re.findall(r"[\x00-\xff]", text)) < len(text) / 10
    return False
