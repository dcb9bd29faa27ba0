"""Reads and writes the files that cards and lorebooks come in. The content tells their format."""

import base64
import io
import re
import zipfile
from dataclasses import dataclass
from typing import Literal

from ...config.language import tr
from . import charx, png
from .avatars import avatar_of, blank_picture
from .card import as_version, fields_of
from .documents import Json, dump_json, parse_json
from .errors import CardError

Format = Literal["json", "png", "charx"]

MOST_FILE_BYTES = 32 * 2**20
_OTHER_PICTURES = {"JPEG": rb"\xff\xd8\xff", "WebP": rb"(?s)RIFF....WEBP", "GIF": rb"GIF8[79]a"}
# The specification spells it with one d.
_EMBEDDED = re.compile(r"embedd?ed://(.*)")
_DATA = re.compile(r"data:[^,]*;base64,(.*)", re.DOTALL)


@dataclass(frozen=True)
class Unpacked:
    """A file's JSON, and the picture or archive that held it, if any."""

    document: Json
    container: bytes = b""


def unpack(data: bytes) -> Unpacked:
    picture = next((name for name, start in _OTHER_PICTURES.items() if re.match(start, data)), "")
    if data.startswith(png.SIGNATURE):
        json, container = png.split_card(data)
    # RisuAI can put a JPEG picture in front of the archive.
    elif data.startswith(b"PK") or (picture and zipfile.is_zipfile(io.BytesIO(data))):
        json, container = charx.split_card(data)
    elif picture:
        raise CardError(
            tr(
                "It is a {format} picture, and only a PNG picture can hold a card. Get the "
                "original file.",
                format=picture,
            )
        )
    else:
        return Unpacked(parse_json(data))
    try:
        return Unpacked(parse_json(json), container)
    except CardError as error:
        raise CardError(tr("The card in it is damaged. {cause}", cause=error)) from None


def format_of(container: bytes) -> Format:
    if container.startswith(png.SIGNATURE):
        return "png"
    return "charx" if container else "json"


def pack(card: Unpacked, wanted: Format, avatar: bytes = b"") -> bytes:
    """A card as a file. In the format that it came in, that has all that it came with."""
    container = card.container if format_of(card.container) == wanted else b""
    json = dump_json(card.document)
    if wanted == "charx":
        return charx.with_card(container, json)
    if wanted == "json":
        return json
    cards = {b"chara": json}
    if card.document.get("spec") == "chara_card_v3":
        cards = {b"chara": dump_json(as_version(card.document, 2)), b"ccv3": json}
    return png.with_cards(container or avatar or blank_picture(), cards)


def find_avatar(card: Unpacked) -> bytes:
    """The avatar from a card's own picture or its main icon. No address is ever fetched."""
    if format_of(card.container) == "png":
        return avatar_of(card.container)
    assets = fields_of(card.document).get("assets")
    listed = assets if isinstance(assets, list) else []
    icons = [icon for icon in listed if isinstance(icon, dict) and icon.get("type") == "icon"]
    main = min(icons, key=lambda icon: icon.get("name") != "main", default={})
    uri = str(main.get("uri"))
    if (embedded := _EMBEDDED.fullmatch(uri)) and card.container:
        return avatar_of(charx.asset(card.container, embedded[1]))
    if inline := _DATA.fullmatch(uri):
        try:
            return avatar_of(base64.b64decode(inline[1]))
        except ValueError:
            return b""
    return b""
