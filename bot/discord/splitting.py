"""Splits text into messages that Discord accepts and that read well."""

import re
import unicodedata

LIMIT = 2000

_FENCE = "```"
_CLOSER = f"\n{_FENCE}"
_FENCES = re.compile(r"`{3,}(?:([\w+#.-]{1,20})(?=[ \t]*\n))?")
# From the best position for a cut to the worst.
_PROSE_BREAKS = (r"\n\s*\n", r"\n", r"[.!?…][\"'”’)*_]*[ \t]+|[。！？]", r"[ \t]+")
_CODE_BREAKS = (r"\n", r"[ \t]+")


def length(text: str) -> int:
    """The length in UTF-16 units, which is safe whether Discord counts those or characters."""
    return len(text.encode("utf-16-le")) // 2


def shorten(text: str, most: int) -> str:
    return text if length(text) <= most else _fitting(text, most - 1) + "…"


def split_message(text: str) -> list[str]:
    """Split text into parts that fit. A code block that is cut is closed and opened again.

    A cut depends only on the text before the limit, so the earlier parts of a reply stay as they
    are while it grows.
    """
    parts: list[str] = []
    start, opener = 0, ""
    while start < len(text):
        room = LIMIT - length(opener)
        window = _fitting(text[start : start + room], room)
        if start + len(window) < len(text) or length(_closed(opener + window)) > LIMIT:
            window = _cut(opener, _fitting(window, room - len(_CLOSER)), text, start)
        if window.strip():
            parts.append(_closed(opener + window))
        start, opener = start + len(window), _reopener(opener + window)
    return parts


def _fitting(text: str, room: int) -> str:
    return text.encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore")


def _reopener(text: str) -> str:
    """The line that reopens the code block in which the text ends, if it ends in one."""
    languages = _FENCES.findall(text)
    return f"{_FENCE}{languages[-1]}\n" if len(languages) % 2 else ""


def _closed(text: str) -> str:
    return text.removesuffix("\n") + _CLOSER if _reopener(text) else text


def _cut(opener: str, window: str, text: str, start: int) -> str:
    """The window up to the best break in its second half. It begins at `start` in the text."""
    half = len(window) // 2
    for pattern in _CODE_BREAKS if _reopener(opener + window) else _PROSE_BREAKS:
        for found in reversed(list(re.compile(pattern).finditer(window, half))):
            if not _just_opened(opener + window[: found.end()]):
                return window[: found.end()]
    end = len(window)
    while end > half and _belong_together(text[start + end - 1], text[start + end]):
        end -= 1
    return window[:end]


def _just_opened(text: str) -> bool:
    """Whether cutting here would leave an empty code block behind."""
    return bool(_reopener(text) and re.search(r"```[\w+#.-]*\s*$", text[-40:]))


def _belong_together(before: str, after: str) -> bool:
    """Whether two characters are parts of one fence, one accented letter or one emoji."""
    joined = "\u200d" in (before, after) or "\U0001f3fb" <= after <= "\U0001f3ff"
    return joined or before == after == "`" or unicodedata.category(after) in ("Mn", "Me")
