"""Finds a lorebook's keys in a text: plain words, and patterns written as /pattern/flags."""

import functools
import math
import re
import threading
import time
import unicodedata
from dataclasses import dataclass

import regex
from cachetools import LRUCache, cached

# For one lorebook. It allows thousands of real patterns.
MOST_PATTERN_WEIGHT = 200_000
_MOST_PATTERN_CHARACTERS = 2000
_PATTERN_SECONDS = 0.05
_PATTERN = re.compile(r"/(.+)/([dgimsuvy]*)", re.DOTALL)
_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
# A letter of a script in which spaces separate words. Korean joins particles to its words.
_SPACED = regex.compile(
    r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]]",
    regex.VERSION1,
)


@dataclass
class Haystack:
    """A text to look for keys in. Looking raises TimeoutError for a pattern that is too slow."""

    text: str
    # By time.thread_time(), so that a busy machine loses no lore. After it, every search times out.
    deadline: float = math.inf

    def has(self, key: str, case_sensitive: bool = False, whole_words: bool = True) -> bool:
        self.require_time()
        if key.startswith("/") and (pattern := _compiled(key)):
            return bool(pattern.search(self.text, timeout=_PATTERN_SECONDS, concurrent=True))
        text, key = (self.text, key) if case_sensitive else (self._folded, _fold(key))
        start = text.find(key) if key else -1
        while start >= 0:
            if not whole_words or not (_joins(text, start) or _joins(text, start + len(key))):
                return True
            self.require_time()
            start = text.find(key, start + 1)
        return False

    @functools.cached_property
    def _folded(self) -> str:
        return _fold(self.text)

    def require_time(self) -> None:
        if time.thread_time() > self.deadline:
            raise TimeoutError


def pattern_weight(key: str) -> int:
    """A bound on a pattern's compiled size, for the regex module writes counted repeats out."""
    if not _PATTERN.fullmatch(key):
        return 0
    # With (?x), a count could hide among spaces and comments.
    if len(key) > _MOST_PATTERN_CHARACTERS or re.search(r"\(\?[\w-]{0,20}x", key):
        return MOST_PATTERN_WEIGHT + 1
    weight = len(key)
    for count in re.findall(r"\{0*([1-9][0-9]{0,11})", key):
        weight = min(weight * int(count), MOST_PATTERN_WEIGHT + 1)
    return weight


def _fold(text: str) -> str:
    # Phones type the curly apostrophe.
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def _joins(text: str, index: int) -> bool:
    """Whether the characters on both sides of a position belong to one word."""
    return 0 < index < len(text) and all(_SPACED.match(text, at) for at in (index - 1, index))


def _cached_weight(pattern: regex.Pattern[str] | None) -> int:
    return 100 + (pattern_weight(f"/{pattern.pattern}/") if pattern else 0)


@cached(LRUCache(4 * MOST_PATTERN_WEIGHT, _cached_weight), lock=threading.Lock())
def _compiled(key: str) -> regex.Pattern[str] | None:
    """None for a key that is no valid pattern. As in SillyTavern, that is then plain text."""
    if not (found := _PATTERN.fullmatch(key)):
        return None
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in found[2])
    try:
        return regex.compile(found[1], flags, cache_pattern=False)
    except (regex.error, RecursionError, ValueError, KeyError):
        return None
