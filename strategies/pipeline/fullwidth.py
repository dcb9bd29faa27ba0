"""Reads the full-width forms that Chinese and Japanese keyboards type as the plain ones.

Each character becomes one character, so a position in the result is one in the typed text too.
NFKC would not do: it changes lengths, turns ² into 2, and leaves 。 and 【】 alone.
"""

import re

_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# What a Chinese input method gives for the keys of these signs.
_PLAIN |= str.maketrans("\u3000。、【】《》", " .,[]<>")

# A quote that is never closed runs to the end, which keeps the search linear.
_QUOTED = re.compile(
    r'"(?:[^"\\]|\\.)*+"?|＂(?:[^＂\\]|\\.)*+＂?|[“„][^“”]*+[”“]?|「[^」]*+」?'
    r"|(?<!\w)(?:'[^']*+'?|＇[^＇]*+＇?|‘[^’]*+’?)",
    re.DOTALL,
)


def plain(text: str) -> str:
    """The text with each full-width letter, digit and sign in its plain form."""
    return text.translate(_PLAIN)


def plain_word(text: str) -> str:
    """A name or keyword as it is compared: plain, in lower case, with no space around it."""
    return plain(text).strip().lower()


def outline(text: str) -> str:
    """The plain text with its quotations blanked out, in which to look for brackets and bars."""
    return plain(_QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text))
