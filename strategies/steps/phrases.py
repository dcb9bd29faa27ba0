"""A ban on phrases, which goes back to where one began."""

import bisect
import functools
import math
from typing import Annotated, Self

import regex
from pydantic import Field, model_validator

from ...config.language import tr
from ..context import Context
from ..errors import StepError
from ..primitives import Hold, Rewind, Rewinder
from ..references import FileName
from ..step import StepFacts
from .lists import texts_of

LONGEST_PHRASE = 200
_PATTERN_SECONDS = 0.25
# The regex module writes counted repeats out when it compiles a pattern.
_MOST_REPEATS = 10_000


class BanPhrases(Rewinder):
    """Keep phrases out of the reply by going back to where one began.

    A phrase is found in any letter case, and inside words too. The token in which it begins is then
    forbidden at that position, and another is drawn. Text that could still become a phrase is held
    back, and with patterns so are the last window characters.
    """

    name = "ban_phrases"
    credit = "Paech et al., Antislop (2025)"
    phrases: list[Annotated[str, Field(min_length=1)]] | FileName = Field(
        default=[],
        description="Texts, or a file with one on each line, as @name",
        examples=[["a testament to", "eyes sparkl"]],
    )
    patterns: list[str] = Field(default=[], kw_only=True, description="Regular expressions")
    window: int = Field(
        64, ge=1, le=2000, kw_only=True, description="The longest match of a pattern, in characters"
    )
    _table: "_PhraseTable"
    _patterns: list[regex.Pattern[str]]

    @model_validator(mode="after")
    def _compile(self) -> Self:
        self._patterns = [_compiled(pattern) for pattern in self.patterns]
        if not isinstance(self.phrases, str):
            self._table = _table_of(tuple(self.phrases))
        return self

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first", is_noop=not (self.phrases or self.patterns))

    def prepare(self, context: Context) -> None:
        self._table = _table_of(texts_of(self.phrases, context))

    def review(self, context: Context) -> Rewind | Hold:
        text, new = context.text, len(context.new_text)
        starts = [*self._table.matches(text, new), *self._pattern_matches(text, new)]
        if starts:
            return Rewind(context.token_at(min(starts)))
        open_from = self._table.first_unfinished(text)
        if self._patterns:
            open_from = max(0, min(open_from, len(text) - self.window + 1))
        return Hold(context.token_at(open_from))

    def _pattern_matches(self, text: str, new: int) -> list[int]:
        """Where the matches start that the last `new` characters have brought about."""
        old = len(text) - new
        starts, earliest = [], max(0, old - self.window + 1)
        for pattern in self._patterns:
            try:
                found = pattern.finditer(text, earliest, overlapped=True, timeout=_PATTERN_SECONDS)
                starts += [match.start() for match in found if match[0] and _is_new(match, old)]
            except TimeoutError:
                problem = tr(
                    "has a pattern that takes too long to search for: {pattern}",
                    pattern=pattern.pattern[:60],
                )
                raise StepError(self.name, problem) from None
        return starts


class _PhraseTable:
    """Phrases to look for at the end of a text. The cost hardly grows with their number."""

    def __init__(self, phrases: tuple[str, ...]) -> None:
        self._phrases = frozenset(map(_folded, phrases))
        self._sorted = sorted(self._phrases)
        self._lengths = sorted(set(map(len, self._phrases)))
        self._longest = max(self._lengths, default=0)
        if self._longest > LONGEST_PHRASE:
            raise ValueError(tr("a phrase may have {limit} characters", limit=LONGEST_PHRASE))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def matches(self, text: str, new: int) -> list[int]:
        """Where the phrases start that end in the last `new` characters."""
        offset = max(0, len(text) - new - self._longest)
        tail = _folded(text[offset:])
        return [
            offset + end - length
            for end in range(len(tail) - new + 1, len(tail) + 1)
            for length in self._lengths
            if length <= end and tail[end - length : end] in self._phrases
        ]

    def first_unfinished(self, text: str) -> int:
        """Where the longest ending starts that could grow into a phrase; else the text's length."""
        offset = max(0, len(text) - self._longest)
        tail = _folded(text[offset:])
        for start in range(len(tail)):
            following = bisect.bisect_right(self._sorted, tail[start:])
            if following < len(self._sorted) and self._sorted[following].startswith(tail[start:]):
                return offset + start
        return len(text)


_table_of = functools.lru_cache(maxsize=16)(_PhraseTable)


def _folded(text: str) -> str:
    """In lower case, and of the same length, so that offsets stay right."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


def _is_new(match: regex.Match[str], old: int) -> bool:
    """Whether a match needs the text after `old`, if only for a look-ahead."""
    if match.end() > old:
        return True
    earlier = match.re.match(match.string, match.start(), old, timeout=_PATTERN_SECONDS)
    return not (earlier and earlier[0])


def _compiled(pattern: str) -> regex.Pattern[str]:
    counts = [max(1, int(count)) for count in regex.findall(r"\{\s*([0-9]{1,12})", pattern)]
    if math.prod(counts) > _MOST_REPEATS:
        raise ValueError(
            tr("the pattern {pattern} repeats too often to be searched for", pattern=pattern[:60])
        )
    try:
        compiled = regex.compile(pattern, regex.IGNORECASE)
    except (regex.error, RecursionError) as error:
        raise ValueError(
            tr("the pattern {pattern} is not valid ({error})", pattern=pattern[:60], error=error)
        ) from None
    if compiled.fullmatch(""):
        raise ValueError(tr("the pattern {pattern} matches the empty text", pattern=pattern[:60]))
    return compiled
