"""Breaks streamed text between words. The terminal itself would break it inside one."""

import re
from collections.abc import Callable

from rich.cells import cell_len

# A longer word is not waited for, so that text without spaces still streams.
_UNFINISHED_WORD = re.compile(r"(?<! ) ++[^ \n]{0,20}\Z")
_GAP_AND_WORD = re.compile(r"( *+)(\n|[^ \n]*)")


class Wrapper:
    """Wraps text that comes in pieces, holding back a word until it is whole."""

    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._column = 0
        self._held = ""

    def add(self, text: str) -> str:
        """Take more text, and return what can be shown. A line break releases the rest."""
        text = self._held + text
        unfinished = _UNFINISHED_WORD.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        width = self._width()
        pieces = _GAP_AND_WORD.findall(text[:end])
        return "".join(self._fit(gap, word, width) for gap, word in pieces)

    def _fit(self, gap: str, word: str, width: int) -> str:
        if word == "\n":
            self._column = 0
            return word
        if gap and self._column and self._column + cell_len(gap + word) > width:
            gap = "\n"
            self._column = 0
        self._column += cell_len(gap + word)
        if self._column > width:
            self._column = (self._column - 1) % width + 1
        return gap + word
