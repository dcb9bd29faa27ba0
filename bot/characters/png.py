"""Cards in PNG pictures: base64 of the JSON, in a text chunk called ccv3 or chara."""

import base64
import binascii
import struct
import zlib
from collections.abc import Iterator, Mapping

from ...config.language import tr
from .documents import MOST_JSON_BYTES, require_json_size
from .errors import CardError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The first that a picture has is its card.
_KEYWORDS = (b"ccv3", b"chara")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_MOST_CHUNKS = 100_000
# A chunk's length, type and checksum.
_FRAME_BYTES = 12


def split_card(data: bytes) -> tuple[bytes, bytes]:
    """The card's JSON, and the picture without any card."""
    cards: dict[bytes, tuple[bytes, bytes]] = {}
    picture = [SIGNATURE]
    for kind, body in _chunks(data):
        keyword, _, rest = body.partition(b"\0") if kind in _TEXT_CHUNKS else (b"", b"", b"")
        if keyword.lower() in _KEYWORDS:
            cards.setdefault(keyword.lower(), (kind, rest))
        else:
            picture.append(_chunk(kind, body))
    if not cards:
        raise CardError(
            tr(
                "It is a PNG picture with no card in it. Many sites and editors remove the card, "
                "so get the original file."
            )
        )
    kind, rest = next(cards[keyword] for keyword in _KEYWORDS if keyword in cards)
    try:
        # Some writers leave the padding out.
        return base64.b64decode(_text(kind, rest) + b"=="), b"".join(picture)
    except (binascii.Error, zlib.error):
        raise CardError(tr("The card in this PNG picture is damaged.")) from None


def with_cards(picture: bytes, cards: Mapping[bytes, bytes]) -> bytes:
    """A picture that has no card, with this JSON under each keyword."""
    added = (
        _chunk(b"tEXt", keyword + b"\0" + base64.b64encode(card)) for keyword, card in cards.items()
    )
    return picture[:-_FRAME_BYTES] + b"".join(added) + picture[-_FRAME_BYTES:]


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's type and body."""
    start = len(SIGNATURE)
    for _ in range(_MOST_CHUNKS):
        end = start + _FRAME_BYTES + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise CardError(tr("This PNG picture is cut short. Download it again."))
        kind, body = data[start + 4 : start + 8], data[start + 8 : end - 4]
        if _chunk(kind, body) != data[start:end] or (kind == b"IEND" and body):
            raise CardError(tr("This PNG picture is damaged: a checksum in it is wrong."))
        yield kind, body
        if kind == b"IEND":
            return
        start = end
    raise CardError(tr("This PNG picture has over {most:,} chunks.", most=_MOST_CHUNKS))


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _text(kind: bytes, rest: bytes) -> bytes:
    """A text chunk's text, from what follows its keyword."""
    if kind == b"zTXt":
        return _inflated(rest[1:])
    if kind == b"iTXt":
        # Two bytes on compression, then a language and a translated keyword.
        text = rest[2:].split(b"\0", 2)[-1]
        return _inflated(text) if rest[:1] == b"\1" else text
    return rest


def _inflated(data: bytes) -> bytes:
    text = zlib.decompressobj().decompress(data, 2 * MOST_JSON_BYTES)
    require_json_size(len(text) * 3 // 4)
    return text
