"""Draws text of any script on a picture, without ever drawing an empty box."""

import functools
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw, ImageFont

from .palette import INK, PAPER, Colour

WIDTH = 1080
_FONTS = Path(__file__).with_name("fonts")
# The first font that has a character draws it.
_FACES = ("DejaVuSans", "WenQuanYiMicroHei", "NotoEmoji", "Unifont")
_FIRST_EMOJI = 0x1F000
# No line starts with one of these.
_CLOSING = "，。、；：！？）】》」"

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Span:
    """Where one piece of a text, or a part of it, came to lie."""

    piece: int
    line: int
    left: float
    width: float
    text: str


class Canvas:
    """A picture of fixed width. Drawing is put off until the end, when its height is known."""

    def __init__(self) -> None:
        self._strokes: list[Callable[[ImageDraw.ImageDraw], None]] = []

    def box(self, box: Box, fill: Colour | None, outline: Colour | None = None) -> None:
        self._strokes.append(lambda draw: draw.rounded_rectangle(box, 6, fill, outline, width=4))

    def line(self, box: Box, colour: Colour) -> None:
        self._strokes.append(lambda draw: draw.line(box, colour, width=2))

    def text(
        self, x: float, middle: float, text: str, size: int, colour: Colour = INK, align: float = 0
    ) -> None:
        """Draw a line of text. With an `align` of 0, 0.5 or 1, x is its start, centre or end."""
        x -= align * measure(text, size)
        for face, run in _runs(text):
            font = _font(face, size)
            start = (x, middle + 0.35 * size)
            self._strokes.append(
                lambda draw, at=start, run=run, font=font: draw.text(at, run, colour, font, "ls")
            )
            x += font.getlength(run)

    def png(self, height: float) -> bytes:
        image = Image.new("RGB", (WIDTH, round(height)), PAPER)
        draw = ImageDraw.Draw(image)
        for stroke in self._strokes:
            stroke(draw)
        encoded = io.BytesIO()
        image.save(encoded, "PNG")
        return encoded.getvalue()


def measure(text: str, size: int) -> float:
    return sum(_font(face, size).getlength(run) for face, run in _runs(text))


def fitted(text: str, size: int, width: float, smallest: int) -> tuple[str, int]:
    """The text and a size at which it fits: first smaller, then cut short."""
    while size > smallest and measure(text, size) > width:
        size -= 1
    while len(text) > 1 and measure(text, size) > width:
        text = text[:-2] + "…"
    return text, size


def flow(
    pieces: Sequence[str],
    size: int,
    width: float,
    gap: float = 0,
    least: Callable[[int], float] = lambda piece: 0,
) -> list[Span]:
    """Lay the pieces out in lines, which break between words where they can.

    `least` gives the least width for the piece at an index.
    """
    spans: list[Span] = []
    line, x = 0, 0.0
    for word in _words(pieces):
        parts = [
            (piece, part, max(measure(part, size), least(piece)) + gap)
            for piece, text in word
            for part in _within(text.rstrip("\n"), size, width - gap)
        ]
        if x and x + sum(needed for *_, needed in parts) > width:
            line, x = line + 1, 0
        for piece, part, needed in parts:
            if x and x + needed > width:
                line, x = line + 1, 0
            spans.append(Span(piece, line, x, needed, part))
            x += needed
        if word[-1][1].endswith("\n"):
            line, x = line + 1, 0
    return spans


def _words(pieces: Sequence[str]) -> Iterator[list[tuple[int, str]]]:
    """Each word as its parts, each with the index of the piece that it comes from."""
    word: list[tuple[int, str]] = []
    for index, piece in enumerate(pieces):
        for text in re.findall(r"[^\n]*\n|[^\n]+", piece):
            # Chinese and Japanese have no spaces, and may break anywhere.
            may_break = text[0] == " " or (text[0] >= "\u2e80" and text[0] not in _CLOSING)
            if word and (may_break or word[-1][1].endswith("\n")):
                yield word
                word = []
            word.append((index, text))
    if word:
        yield word


def _within(text: str, size: int, width: float) -> Iterator[str]:
    """The text, in parts if it is wider than a whole line."""
    if len(text) < 2 or measure(text, size) <= width:
        yield text
    else:
        yield from _within(text[: len(text) // 2], size, width)
        yield from _within(text[len(text) // 2 :], size, width)


def _runs(text: str) -> list[tuple[str, str]]:
    """The text in runs of one font, each with its font's name."""
    spelt = "".join(char if face_of(char) else f"‹U+{ord(char):04X}›" for char in text)
    return [(face, "".join(run)) for face, run in itertools.groupby(spelt, face_of)]


@functools.lru_cache(maxsize=8192)
def face_of(character: str) -> str:
    """The name of the first font that has the character, or nothing if none does."""
    code = ord(character)
    faces = ("NotoEmoji", *_FACES) if code >= _FIRST_EMOJI else _FACES
    return next((face for face in faces if code in _characters(face)), "")


def save_chinese_font(path: Path) -> None:
    """Write the font for Chinese as a TrueType file, for a library that cannot read WOFF."""
    with TTFont(_FONTS / "WenQuanYiMicroHei.woff", lazy=True) as font:
        font.flavor = None
        font.save(path)


@functools.cache
def _characters(face: str) -> frozenset[int]:
    with TTFont(_FONTS / f"{face}.woff", lazy=True) as font:
        return frozenset(font.getBestCmap() or ())


@functools.lru_cache(maxsize=24)
def _font(face: str, size: int) -> ImageFont.FreeTypeFont:
    # The basic layout keeps characters in the order of their tokens, and is on every machine.
    return ImageFont.truetype(_FONTS / f"{face}.woff", size, layout_engine=ImageFont.Layout.BASIC)
