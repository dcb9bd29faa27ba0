"""Breaks streamed text between words. The terminal itself would break it inside one."""

import re
from collections.abc import Callable

from rich.cells import cell_len

# A longer word is not waited for, so that text without spaces still streams.
_UNFINISHED_WORD = re.compile(r"(?<! ) ++[^ \n]{0,20}\Z")
_GAP_AND_WORD = re.compile(r"( *+)(\n|[^ \n]*)")


class Wrapper:
    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._column = 0
        self._held = ""

    def add(self, text: str) -> str:
        """What can be shown so far. A line break releases the rest."""
        text, width = self._held + text, self._width()
        unfinished = _UNFINISHED_WORD.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        pieces = _GAP_AND_WORD.findall(text[:end])
        return "".join(self._place(gap, word, width) for gap, word in pieces)

    def _place(self, gap: str, word: str, width: int) -> str:
        if word == "\n":
            self._column = 0
            return word
        if gap and self._column and self._column + cell_len(gap + word) > width:
            gap, self._column = "\n", 0
        self._column += cell_len(gap + word)
        if self._column > width:
            self._column = (self._column - 1) % width + 1
        return gap + word
