"""The lab's views as pictures, laid out to be read on a phone, at a third of their width."""

import math
import re
import threading
from collections.abc import Callable, Sequence

from ....config.language import tr
from ....strategies.errors import clip
from ..comparison import Comparison, Entry
from ..explanation import Explanation, Row
from ..labels import percent, visible
from . import palette, sentences
from .canvas import WIDTH, Canvas, Span, fitted, flow, measure
from .decision import opening
from .palette import ACCENT, ALERT, BAR, CELL, FAINT, HIGHLIGHT, INK, RULE, Colour
from .sections import sections

_MARGIN = 24
_ROOM = WIDTH - 2 * _MARGIN
_LARGE, _BODY, _SMALL, _SMALLEST = 38, 34, 28, 22
_LINE, _ROW = 52, 56
# The size of a token's number, and the height that it adds to a line.
_NUMBER, _NUMBER_LINE = 21, 24
_LINES_NEAR_TOKEN, _MOST_LINES, _MOST_LINES_COMPARED = 7, 140, 40
_LABEL_WIDTH, _STAGES_ACROSS = 264, 6

# A word with the space before it, or one character of a script that has no spaces.
_WORD = re.compile(r"\s*+(?:[\u2e80-\uffff]|[^\s\u2e80-\uffff]+)")
# Joiners and selectors, which change how their neighbours look and have no look of their own.
_UNDRAWN = re.compile("[\u200b-\u200f\ufe00-\ufe0f]")

# FreeType's faces are shared, and are not made for several threads.
_drawing = threading.Lock()


def explanation_picture(explanation: Explanation, index: int | None) -> bytes:
    """A PNG of one token's table under its part of the reply, or of the whole reply."""
    with _drawing:
        page = _Page()
        page.paragraph(opening(explanation, index), _LARGE)
        for warning in explanation.warnings:
            page.paragraph(f"⚠ {warning}", _SMALL, ALERT)
        page.rule()
        _draw_reply(page, explanation, index)
        if index is None:
            page.title(tr("Candidates removed per token, on average"))
            for name, count in sentences.removals(explanation):
                page.paragraph(f"{name}: {count}", _BODY)
        else:
            page.title(sentences.heading(explanation, index))
            _draw_table(page, explanation, index)
        for section in sections(explanation, index):
            page.title(section.title)
            for line in section.lines:
                page.paragraph(line, _SMALL)
                page.y += 8
        page.y += 12
        page.paragraph(_arrows(sentences.origin(explanation)), _SMALL, FAINT)
        return page.png(page.y + _MARGIN)


def comparison_picture(comparison: Comparison) -> bytes:
    """A PNG of the compared replies, in pairs."""
    with _drawing:
        page = _Page()
        page.paragraph(f"“{clip(comparison.prompt, 120)}”", _BODY)
        lead = tr("Seed {seed}. Yellow marks where a reply parts.", seed=comparison.seed)
        page.paragraph(lead, _SMALL, FAINT)
        page.paragraph(comparison.verdict, _SMALL, FAINT)
        for start in range(0, len(comparison.entries), 2):
            page.rule()
            _draw_pair(page, comparison, comparison.entries[start : start + 2])
        return page.png(page.y + _MARGIN)


class _Page(Canvas):
    """A canvas that is filled from the top down, within a column."""

    def __init__(self) -> None:
        super().__init__()
        self.y: float = _MARGIN
        self.left: float = _MARGIN
        self.width: float = _ROOM

    def rule(self) -> None:
        self.line((_MARGIN, self.y + 12, WIDTH - _MARGIN, self.y + 12), RULE)
        self.y += 24

    def title(self, text: str) -> None:
        self.rule()
        self.paragraph(text, _LARGE)

    def paragraph(self, text: str, size: int, colour: Colour = INK) -> None:
        spans = flow(_WORD.findall(visible(text).rstrip()), size, self.width)
        for line in range(spans[-1].line + 1 if spans else 0):
            words = "".join(span.text for span in spans if span.line == line).strip()
            self.text(self.left, self.y + 0.7 * size, words, size, colour)
            self.y += 1.4 * size

    def tokens(
        self,
        spans: list[Span],
        size: int,
        fill: Callable[[int], Colour | None],
        ring: int | None = None,
        numbered: bool = False,
    ) -> None:
        """Draw each token on the colour that `fill` gives its index, with a ring around one."""
        above = _NUMBER_LINE if numbered else 0
        height = _LINE * size / _BODY + above
        for span in spans:
            x, top = self.left + span.left, self.y + (span.line - spans[0].line) * height
            box = (x, top + above + 2, x + max(span.width - 2, 1), top + height - 3)
            if colour := fill(span.piece):
                self.box(box, colour, ACCENT if span.piece == ring else None)
            centre = x + span.width / 2 - 1
            self.text(centre, top + (above + height) / 2, span.text, size, align=0.5)
            if numbered:
                ink = ACCENT if span.piece == ring else FAINT
                self.text(centre, top + above / 2 + 2, str(span.piece + 1), _NUMBER, ink, 0.5)
        self.y += (spans[-1].line - spans[0].line + 1) * height if spans else 0


def _draw_reply(page: _Page, explanation: Explanation, index: int | None) -> None:
    def number_width(piece: int) -> float:
        return measure(str(piece + 1), _NUMBER)

    spans = flow(explanation.pieces, _BODY, _ROOM, gap=6, least=number_width)
    count = _MOST_LINES if index is None else _LINES_NEAR_TOKEN
    focus = next(span.line for span in spans if span.piece == (index or 0))
    first = max(0, min(focus - count // 2, spans[-1].line + 1 - count))
    shown = [span for span in spans if first <= span.line < first + count]

    middle = page.y + _LINE / 2
    title = tr("The reply") if len(shown) == len(spans) else tr("Part of the reply")
    page.text(_MARGIN, middle, title, _LARGE)
    x = WIDTH - _MARGIN
    for probability in (0.01, 0.1, 0.5, 1):
        x -= 88
        page.box((x, middle - 20, x + 86, middle + 20), palette.surprise(probability))
        page.text(x + 43, middle, f"{probability:.0%}", _SMALL, align=0.5)
    page.text(x - 12, middle, tr("darker is less likely"), _SMALL, FAINT, align=1)
    page.y += _LINE + 10
    page.tokens(
        shown,
        _BODY,
        lambda piece: palette.surprise(explanation.probability(piece)),
        index,
        numbered=True,
    )


def _draw_table(page: _Page, explanation: Explanation, index: int) -> None:
    """Draw a token's table. Stages that do not fit across go on in further bands below."""
    names = explanation.stages
    footers = sentences.counts(explanation, index)
    bands = math.ceil(len(names) / _STAGES_ACROSS)
    across = math.ceil(len(names) / bands)
    width = (_ROOM - _LABEL_WIDTH) / across
    left = _MARGIN + _LABEL_WIDTH
    for start in range(0, len(names), across):
        stages = range(start, min(start + across, len(names)))
        centres = {stage: left + (stage - start + 0.5) * width for stage in stages}
        for stage, x in centres.items():
            _draw_heading(page, x, names[stage], width - 6)
            value = clip(visible(explanation.values[stage]))
            page.text(x, page.y + 86, *fitted(value, _SMALL, width - 6, _SMALLEST), ACCENT, 0.5)
        page.y += 110
        for row in explanation.rows(index):
            _draw_row(page, row, centres, width)
        for title, values in footers.items():
            page.text(_MARGIN, page.y + 26, title, _SMALL, FAINT)
            for stage, x in centres.items():
                text, size = fitted(values[stage], _SMALL, width - 6, _SMALLEST)
                page.text(x, page.y + 26, text, size, FAINT, align=0.5)
            page.y += 42


def _draw_heading(page: _Page, x: float, name: str, width: float) -> None:
    lines = [name]
    if measure(name, _SMALL) > width:
        lines = name.split("_", 1)
    if len(lines) == 1 and measure(name, _SMALL - 4) > width:
        # Break after a vowel near the middle, which is close enough to a syllable's end.
        vowels = re.finditer("[aeiou]r?", name[: len(name) // 2 + 1])
        cut = max((vowel.end() for vowel in vowels), default=6)
        lines = [name[:cut] + "-", name[cut:]]
    for index, line in enumerate(reversed(lines)):
        text, size = fitted(line, _SMALL - 2, width, _SMALLEST)
        page.text(x, page.y + 52 - 30 * index, text, size, align=0.5)


def _draw_row(page: _Page, row: Row, centres: dict[int, float], width: float) -> None:
    top, middle = page.y, page.y + _ROW / 2
    room = _LABEL_WIDTH - 52
    page.text(_MARGIN + 36, middle, str(row.number), _SMALL, FAINT, align=1)
    if mark := sentences.mark(row):
        page.text(_MARGIN + _LABEL_WIDTH - 4, middle, mark, _SMALLEST, ACCENT, align=1)
        room -= measure(mark, _SMALLEST) + 6
    page.text(_MARGIN + 46, middle, *fitted(row.label, _BODY, room, _SMALLEST))
    for stage, x in centres.items():
        if stage < len(row.probabilities):
            left, bottom = x - width / 2 + 2, top + _ROW - 2
            page.box((left, top + 2, left + width - 4, bottom), CELL)
            if (length := (width - 4) * row.probabilities[stage]) >= 1:
                page.box((left, top + 2, left + length, bottom), BAR)
            text, size = fitted(percent(row.probabilities[stage]), _BODY - 2, width - 10, _SMALL)
            page.text(x, middle, text, size, align=0.5)
        elif stage == len(row.probabilities):
            page.text(x, middle, tr("removed"), _SMALL - 2, ALERT, align=0.5)
    if row.mark:
        page.box((_MARGIN - 6, top, WIDTH - _MARGIN + 2, top + _ROW), None, ACCENT)
    page.y += _ROW


def _draw_pair(page: _Page, comparison: Comparison, entries: Sequence[Entry]) -> None:
    """Draw two entries side by side, part by part, so that they stay level."""

    def title(entry: Entry) -> None:
        page.paragraph(_arrows(entry.title), _BODY - 2, ACCENT)

    def figures(entry: Entry) -> None:
        for line in entry.figures:
            page.paragraph(line, _SMALL, FAINT)
        page.y += 10

    def reply(entry: Entry) -> None:
        pieces = [_UNDRAWN.sub("", piece).expandtabs(4) for piece in entry.pieces]
        spans = flow(pieces, _BODY - 2, page.width)
        parting = comparison.highlighted(entry)
        shown = [span for span in spans if span.line < _MOST_LINES_COMPARED]
        page.tokens(shown, _BODY - 2, lambda piece: HIGHLIGHT if piece == parting else None)
        if len(shown) < len(spans):
            page.paragraph("…", _BODY, FAINT)

    page.width = (_ROOM - _MARGIN) / 2
    for draw in (title, figures, reply):
        top = bottom = page.y
        for index, entry in enumerate(entries):
            page.left, page.y = _MARGIN + index * (page.width + _MARGIN), top
            draw(entry)
            bottom = max(bottom, page.y)
        page.y = bottom
    page.left, page.width = _MARGIN, _ROOM


def _arrows(text: str) -> str:
    return clip(text, 340).replace(" -> ", " → ")
