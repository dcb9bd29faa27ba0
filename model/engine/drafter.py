"""Speculative decoding without a draft model: n-gram drafts, also called prompt lookup."""

import sys
from collections.abc import Iterable

# The lengths of the endings that are looked up. With each, the chance that the next token is the
# one that followed the ending before, until the reply has shown better.
_MATCHES = {8: 0.8, 5: 0.5, 3: 0.3, 2: 0.2}
# The weight of the latest guess in a chance.
_LEARNING_RATE = 0.2
_LONGEST_DRAFT = 7


class NgramDrafter:
    """Drafts a reply's next tokens from what followed the same tokens earlier.

    It backs off while its guesses fail. It goes on guessing, which is free, and so it comes back
    once they would have been right.
    """

    def __init__(self, tokens: Iterable[int]) -> None:
        # One character for each token, so that str.rfind does the search.
        self._text = "".join(map(_character, tokens))
        self._chances = dict(_MATCHES)
        # What is left of the last guess, and the length of the match that leads up to it.
        self._guess = ""
        self._matched = 0

    def add(self, token: int) -> None:
        character = _character(token)
        self._text += character
        if self._guess:
            length, is_right = _class_of(self._matched), self._guess[0] == character
            self._chances[length] += _LEARNING_RATE * (is_right - self._chances[length])
            self._guess = self._guess[1:] if is_right else ""
            self._matched += 1

    def draft(self, most: int, least_chance: float) -> list[int]:
        """Up to `most` tokens, for as long as all of them have this chance of being drawn."""
        self._look_up()
        tokens, chance = [], 1.0
        for matched, character in enumerate(self._guess[:most], self._matched):
            chance *= self._chances[_class_of(matched)]
            if chance < least_chance:
                break
            tokens.append(ord(character))
        return tokens

    def _look_up(self) -> None:
        text, self._guess = self._text, ""
        # From short to long, since most endings have no match at all.
        for length in reversed(_MATCHES):
            found = text.rfind(text[-length:], 0, -1)
            if found < 0:
                return
            self._guess = text[found + length : found + length + _LONGEST_DRAFT]
            self._matched = length


def _class_of(matched: int) -> int:
    """The longest of the looked-up lengths that a match reaches."""
    return next(length for length in _MATCHES if length <= matched)


def _character(token: int) -> str:
    return chr(token % sys.maxunicode)
