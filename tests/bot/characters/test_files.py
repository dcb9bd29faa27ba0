"""Cards in each of their containers, and the files that are refused."""

import base64
import io
import json
import random
import struct
import zipfile

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from samplecord.bot.characters.avatars import avatar_of
from samplecord.bot.characters.card import read_card, require_card
from samplecord.bot.characters.editing import read_lorebook
from samplecord.bot.characters.errors import CardError
from samplecord.bot.characters.files import Unpacked, find_avatar, pack, unpack
from support.cards import archive, book, card, encoded, entry, picture, png

CARD = card(3, name="米拉 Mira 🌊", unknown={"kept": [1, None]})
ICON = {"type": "icon", "name": "main", "ext": "png", "uri": "embeded://assets/icon/main.png"}


def international(compressed):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("chara", encoded(CARD), "en", "card", zip=compressed)
    return picture(pnginfo=chunks)


FILES = {
    "json": json.dumps(CARD).encode(),
    "json from Notepad": json.dumps(CARD, ensure_ascii=False, indent=1).encode("utf-16"),
    "json with a mark": json.dumps(CARD, ensure_ascii=False).encode("utf-8-sig"),
    "png": png(chara=CARD),
    "png in another case": png(Chara=CARD),
    "png with both": png(chara=card(name="Old"), CCV3=CARD),
    "png without padding": png(chara=encoded(CARD).rstrip("=")),
    "png with zTXt": png(compressed=True, chara=CARD),
    "png with iTXt": international(False),
    "png with compressed iTXt": international(True),
    "png with the card last": pack(Unpacked(CARD, picture()), "png"),
    "png with a tail": png(chara=CARD) + b"\0\0",
    "charx": archive({"card.json": CARD}),
    "charx behind a jpeg": picture("JPEG") + archive({"card.json": CARD}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_container_gives_the_same_card(name):
    assert unpack(FILES[name]).document == CARD


@pytest.mark.parametrize(
    "document",
    [
        card(1),
        card(2, system_prompt=None, alternate_greetings=None, character_book=[], extensions=None),
        card(3),
        card(1) | {"spec": "chara_card_v3"},
        card(1) | {"spec": "chara_card_v2", "data": {"creator": "Someone"}},
    ],
)
def test_every_version_gives_the_same_fields(document):
    read = read_card(document)
    assert (read.name, read.personality, len(read.examples)) == ("Mira", "dry and patient", 1)


def test_a_name_is_one_short_line():
    assert read_card(card(name=" A\nB\x1b[2J\u202e ")).name == "A B [2J"
    assert len(read_card(card(name="x" * 500)).name) == 80


def test_pillow_finds_both_cards_in_an_exported_picture():
    exported = Image.open(io.BytesIO(pack(unpack(png(ccv3=CARD, Comment="hello")), "png")))
    cards = {key: json.loads(base64.b64decode(exported.text[key])) for key in ("ccv3", "chara")}
    assert cards == {"ccv3": CARD, "chara": CARD | {"spec": "chara_card_v2", "spec_version": "2.0"}}
    assert exported.text["Comment"] == "hello"
    assert exported.tobytes() == Image.open(io.BytesIO(picture())).tobytes()


def test_an_exported_archive_has_every_asset():
    files = {"assets/icon/main.png": picture(), "module.risum": b"\1\2"}
    exported = pack(unpack(archive({"card.json": CARD, **files})), "charx")
    with zipfile.ZipFile(io.BytesIO(exported)) as opened:
        found = {name: opened.read(name) for name in opened.namelist()}
    assert json.loads(found.pop("card.json")) == CARD
    assert found == files


def test_half_a_surrogate_pair_is_exported_but_never_used():
    document = card(description="cut \ud83d")
    assert json.loads(pack(unpack(json.dumps(document).encode()), "json")) == document
    assert read_card(document).description == "cut \ufffd"


def test_the_avatar_is_the_cards_own_picture_and_no_address_is_followed():
    red = picture(colour="red")
    inline = ICON | {"uri": f"data:image/png;base64,{base64.b64encode(red).decode()}"}
    files = {
        (0, 128, 128): png(chara=CARD),
        (255, 0, 0): archive({"card.json": card(3, assets=[ICON]), "assets/icon/main.png": red}),
    }
    for colour, file in [*files.items(), ((255, 0, 0), json.dumps(card(assets=[inline])).encode())]:
        avatar = Image.open(io.BytesIO(find_avatar(unpack(file))))
        assert (avatar.size, avatar.getpixel((9, 9))[:3], avatar.text) == ((256, 256), colour, {})
    assert not find_avatar(Unpacked(card(3, assets=[ICON | {"uri": "https://example.invalid/a"}])))


def understated():
    """An archive whose card is far larger than it declares."""
    data = bytearray(archive({"card.json": b" " * 2**20}))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 10)
    return bytes(data)


REFUSED = {
    "It is empty": lambda: b"",
    "not valid JSON, at line 1, column 10": lambda: b'{"name": ',
    "not an object": lambda: b"[]",
    "not JSON, a PNG picture or a CHARX": lambda: bytes(range(256)),
    "nested more than 64": lambda: b'{"a":' * 70 + b"1" + b"}" * 70,
    "nested more than": lambda: b"[" * 100_000,
    "too many digits": lambda: b'{"a": ' + b"9" * 5000 + b"}",
    "over 1,000,000 values": lambda: b"[" + b"1," * 1_000_000 + b"1]",
    "JSON is too large": lambda: b" " * (16 * 2**20 + 1),
    "none of the fields": lambda: b'{"name": "a preset", "pipeline": "greedy"}',
    "a lorebook and not a character card": lambda: json.dumps(book(description="x")).encode(),
    "has no name": lambda: json.dumps(card(name=" ")).encode(),
    r"description cannot be \[1\]": lambda: json.dumps(card(description=[1])).encode(),
    "scenario is too long": lambda: json.dumps(card(scenario="x" * 200_001)).encode(),
    "It is a JPEG picture": lambda: picture("JPEG"),
    "It is a WebP picture": lambda: picture("WEBP"),
    "no card in it": picture,
    "PNG picture is cut short": lambda: png(chara=CARD)[:-40],
    "checksum": lambda: png(chara=CARD).replace(b"chara", b"chera"),
    "card in this PNG picture is damaged": lambda: png(chara="a"),
    "card in it is damaged. It is not valid JSON": lambda: png(chara="e3sK"),
    "too large: over 16 MiB": lambda: png(compressed=True, chara="A" * 40 * 2**20),
    "no card.json": lambda: archive({"folder/card.json": CARD}),
    "archive is damaged or cut short": lambda: archive({"card.json": CARD})[:-30],
    "archive is damaged": understated,
    "unpacks to over 128 MiB": lambda: archive({"card.json": CARD, "a": bytes(129 * 2**20)}),
    "another method": lambda: archive({"card.json": CARD}, zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(CardError, match=cause):
        read_card(require_card(unpack(REFUSED[cause]()).document))


@pytest.mark.parametrize(
    ("cause", "document"),
    [
        ("card with no lorebook", card()),
        ("has no entries", {"temperature": 1}),
        ("None of its entries has content", book({"text": "Another program's entry"})),
        (r"entries\.0\.insertion_order cannot be", book(entry("a", "b", insertion_order="x"))),
        ("patterns are too large", book(entry("/((a{999}){999}){999}/", "b"))),
        ("patterns are too large", book(entry("/(?x)(a{ 9 9 9 9}){ 9 9 9 9}/", "b"))),
    ],
)
def test_a_lorebooks_refusal_names_its_cause(cause, document):
    with pytest.raises(CardError, match=cause):
        read_lorebook(document)


@pytest.mark.parametrize("name", ["json", "png", "charx"])
def test_a_damaged_file_is_read_or_refused_and_nothing_else(name):
    draws, refused = random.Random(1), 0
    for _ in range(300):
        data = bytearray(FILES[name])
        data[draws.randrange(len(data))] = draws.randrange(256)
        try:
            read_card(unpack(bytes(data)).document)
        except CardError:
            refused += 1
    assert refused > 50


def test_a_photo_with_broken_exif_gives_an_upright_avatar():
    photo, exif, file = Image.new("RGB", (64, 64), "white"), Image.Exif(), io.BytesIO()
    photo.paste("black", (0, 0, 32, 64))
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.ImageDescription: "text"})
    # The description's tag becomes that of the width, which must be a number.
    photo.save(file, "JPEG", exif=exif.tobytes().replace(b"\x01\x0e", b"\x01\x00"))
    avatar = Image.open(io.BytesIO(avatar_of(file.getvalue()))).convert("L")
    assert (avatar.getpixel((250, 5)), avatar.getpixel((5, 250))) == (0, 255)
