"""Guesses a reply's next tokens from what followed the same tokens earlier."""

import sys
from collections.abc import Iterable

# The lengths of the endings that are looked up. A longer match earns a longer guess.
_MATCHES = (8, 5, 3, 2)


class Lookup:
    def __init__(self, tokens: Iterable[int]) -> None:
        # One character for each token, so that str.rfind does the search.
        self._text = "".join(map(_character, tokens))

    def add(self, token: int) -> None:
        self._text += _character(token)

    def guess(self, most: int) -> list[int]:
        text = self._text
        for length in _MATCHES:
            found = text.rfind(text[-length:], 0, -1)
            if found >= 0:
                return [*map(ord, text[found + length :][: min(most, length - 1)])]
        return []


def _character(token: int) -> str:
    return chr(token % sys.maxunicode)
