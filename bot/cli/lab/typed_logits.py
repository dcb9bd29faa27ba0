"""Reads a table of tokens and scores as people type it or save it from a spreadsheet."""

import json
import math
import re

from ....strategies.errors import clip
from .errors import LabError

MOST_TOKENS = 10_000
_QUOTED = r'"(?:[^"\\\n]|\\.|"")*+"'
_NUMBER = r"[-+−]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:[eE][-+]?\d+)?|-inf"
# A token, a separator and a score, then a separator or the end.
_ENTRY = re.compile(
    rf"""({_QUOTED}|'[^'\n]*+'|[^\s"][^\s=:,;]*+)[ \t]*+[=:,;]?[ \t]*+"""
    rf'"?((?>{_NUMBER}))"?(?:[\s,;]++|$)',
    re.IGNORECASE,
)
_GAP = re.compile(r"[\s,;]*")
_HEADING = re.compile(r'"?(token|word|text)s?"?[ \t,;]+"?(logit|score|value)s?"?[ \t,;]*\n', re.I)


def read_logits(text: str) -> dict[str, float]:
    """As in `cat=2.1, dog=1.5, " the"=0`, or one to a line with any separator, or a JSON map."""
    text = re.sub(r"\r\n?", "\n", text).strip()
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1]
    table: dict[str, float] = {}
    position = _skip(_GAP, text, _skip(_HEADING, text, _skip(_GAP, text, 0)))
    while position < len(text):
        entry = _ENTRY.match(text, position)
        if not entry:
            raise LabError(
                f"Cannot read {clip(text[position : position + 80].partition(chr(10))[0])!r} as a "
                'token and its score. Write pairs, and quote a token with a space: cat=2, " the"=0'
            )
        token, score = _unquoted(entry[1]), float(entry[2].replace(",", ".").replace("−", "-"))
        if token in table:
            raise LabError(f"The token {clip(token)!r} is in the table twice.")
        if abs(score) > 1e38 and entry[2].lower() != "-inf":
            raise LabError(f"The score of {clip(token)!r} is too large.")
        if len(table) == MOST_TOKENS:
            raise LabError(f"The table may have {MOST_TOKENS:,} tokens.")
        table[token], position = score, entry.end()
    if not any(map(math.isfinite, table.values())):
        raise LabError("The table needs a token with a score, as in: cat=2.1, dog=1.5")
    return table


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] != token[-1] or token[0] not in "\"'":
        return token
    try:
        return json.loads(token) if token[0] == '"' else token[1:-1]
    except ValueError:
        # A spreadsheet doubles a quote.
        return token[1:-1].replace('""', '"')
