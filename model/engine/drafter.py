"""Speculative decoding without a draft model: n-gram drafts, also called prompt lookup."""

import sys
from collections.abc import Iterable

# The lengths of the endings that are looked up. A longer match earns a longer draft.
_MATCHES = (8, 5, 3, 2)


class NgramDrafter:
    """Drafts a reply's next tokens from what followed the same tokens earlier."""

    def __init__(self, tokens: Iterable[int]) -> None:
        # One character for each token, so that str.rfind does the search.
        self._text = "".join(map(_character, tokens))

    def add(self, token: int) -> None:
        self._text += _character(token)

    def draft(self, most: int) -> list[int]:
        text = self._text
        for length in _MATCHES:
            found = text.rfind(text[-length:], 0, -1)
            if found >= 0:
                following = text[found + length :][: min(most, length - 1)]
                return list(map(ord, following))
        return []


def _character(token: int) -> str:
    return chr(token % sys.maxunicode)
