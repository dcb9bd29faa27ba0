"""Makes any token legible: spaces, control characters and parts of characters too."""

import codecs
import re
import unicodedata
from collections.abc import Iterable

_LABEL_SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥"}
_TEXT_SIGNS = {" ": " ", "\n": "↵\n", "\t": "⇥"}
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LONGEST = 24
# Stands in running text for a token that holds only the start of a character.
PART = "·"


def label(data: bytes, pending: bytes = b"") -> str:
    """One token, on one line. After `pending` bytes it also shows the character it completes."""
    text = re.sub(r" {4,}", lambda run: f" ×{len(run[0])}", data.decode(errors="surrogateescape"))
    # Neighbouring bytes share one pair of brackets.
    shown = re.sub(r"(?<=[‹ ][0-9A-F]{2})›‹(?=[0-9A-F]{2}›)", " ", _spell(text, _LABEL_SIGNS))
    completed = (pending + data).decode(errors="surrogateescape")[:1] if pending else ""
    if completed and not _is_byte(completed):
        shown += f" {_visible(completed, is_first=True)}"
    return (shown if len(shown) <= _LONGEST else shown[: _LONGEST - 1] + "…") or "‹empty›"


def running_text(tokens: Iterable[bytes]) -> list[str]:
    """Each token as it reads in a reply. A character is shown with the token that completes it."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    return [visible(decoder.decode(data)) or PART for data in tokens]


def readable_pieces(tokens: Iterable[bytes]) -> list[str]:
    """Each token's part of the text as people read it, with no sign for a token or a line break."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [readable(decoder.decode(data)) for data in tokens]


def readable(text: str) -> str:
    """Text as it is, with only what could steer a terminal or reorder a line spelt out."""
    return _STEERING.sub(lambda found: _visible(found[0], is_first=False), text.replace("\r", ""))


def pending_after(tokens: Iterable[bytes]) -> bytes:
    """The start of a character that these tokens leave unfinished."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    decoder.decode(b"".join(tokens))
    return decoder.getstate()[0]


def visible(text: str) -> str:
    """Text with its invisible characters spelt out. Spaces and line breaks stay."""
    return _spell(text, _TEXT_SIGNS)


def percent(probability: float) -> str:
    """A probability in per cent. It is never 0% or 100% for what is only nearly so."""
    if 0 < probability < 0.0005:
        return "<0.1%"
    if 0.9995 <= probability < 1:
        return ">99.9%"
    return f"{probability:.0%}" if probability in (0, 1) else f"{probability:.1%}"


def _spell(text: str, signs: dict[str, str]) -> str:
    return "".join(signs.get(char) or _visible(char, index == 0) for index, char in enumerate(text))


def _visible(character: str, is_first: bool) -> str:
    if _is_byte(character):
        return f"‹{ord(character) - 0xDC00:02X}›"
    kind = unicodedata.category(character)
    is_selector = "VARIATION SELECTOR" in unicodedata.name(character, "")
    # An emoji that is newer than Python's tables counts as unassigned.
    is_emoji = 0x1F000 <= ord(character) < 0x1FB00
    if is_selector or (kind[0] in "CZ" and not is_emoji):
        return f"‹U+{ord(character):04X}›"
    return f"◌{character}" if kind[0] == "M" and is_first else character


def _is_byte(character: str) -> bool:
    """Whether it is what "surrogateescape" makes of a byte that is no whole character."""
    return 0xDC80 <= ord(character) <= 0xDCFF
