"""A comparison of the replies that several pipelines give to one prompt."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...config.language import sentences, tr, trn
from ...strategies.trace import TokenTrace
from . import measures
from .labels import readable, readable_pieces

LETTERS = "ABCD"
# A word with the space before it. In Chinese and Japanese each character counts as one.
_WORD = re.compile(r"\s*+(?:[\u2e80-\ua4cf\uff00-\uffef]|[^\s\u2e80-\ua4cf\uff00-\uffef]+)")
_LEAD_IN = 6


@dataclass(frozen=True)
class Entry:
    """One pipeline of a comparison, and its reply."""

    letter: str
    # A preset's name or the varied value, or nothing.
    name: str
    pipeline: str
    traces: Sequence[TokenTrace]
    # Why it failed, or that it was cut off.
    remark: str = ""
    has_end_token: bool = False
    # What a remote server gives in place of traces.
    text: str = ""
    token_count: int = 0

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.name or self.pipeline}"

    @property
    def has_reply(self) -> bool:
        return bool(self.traces or self.text)

    @functools.cached_property
    def units(self) -> Sequence[int | str]:
        """What the reply is compared by: its tokens or, from a remote server, its words."""
        return [trace.token for trace in self.traces] or self.pieces

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The text of each unit. A token that holds only the start of a character has none."""
        if not self.traces:
            return _WORD.findall(readable(self.text).rstrip())
        pieces = readable_pieces(trace.taken.data for trace in self.traces)
        return pieces[:-1] if self.has_end_token else pieces

    @property
    def figures(self) -> list[str]:
        if not self.has_reply:
            return [self.remark]
        length = trn("{count} token", "{count:,} tokens", len(self.traces) or self.token_count)
        figures = [
            f"{length} ({self.remark})" if self.remark else length,
            tr("repetition {share:.0%}", share=measures.repetition(self.units)),
        ]
        if self.traces:
            mean = measures.mean_log_probability(self.traces)
            figures.append(tr("mean log-probability {mean:.2f}", mean=mean))
        return figures


@dataclass(frozen=True)
class Comparison:
    """One prompt and seed, and an entry for each pipeline."""

    prompt: str
    seed: int
    entries: Sequence[Entry]

    @property
    def _answered(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.has_reply]

    def parts_at(self, entry: Entry) -> int | None:
        """The index at which a reply leaves the first. For the first, where any other does."""
        if not entry.has_reply:
            return None
        first = self._answered[0]
        compared = self._answered if entry is first else [first, entry]
        return measures.first_difference(*(other.units for other in compared))

    def highlighted(self, entry: Entry) -> int | None:
        """The index of the first piece with text, from where the reply parts."""
        if (start := self.parts_at(entry)) is None:
            return None
        later = range(start, len(entry.pieces))
        return next((index for index in later if entry.pieces[index].strip()), None)

    @property
    def verdict(self) -> str:
        """A sentence for each later reply, which says where it parts from the first."""
        if len(self._answered) < 2:
            return tr("Too few replies came to compare.")
        first, *others = self._answered
        return sentences(*(self._verdict_on(entry, first) for entry in others))

    def _verdict_on(self, entry: Entry, first: Entry) -> str:
        letters = {"letter": entry.letter, "first": first.letter}
        if (index := self.parts_at(entry)) is None:
            return tr("{letter} is the same as {first}.", **letters)
        before = [piece for piece in entry.pieces[:index] if piece][-_LEAD_IN:]
        shared = " ".join("".join(before).split())
        if not shared:
            return tr("{letter} parts from {first} at the start.", **letters)
        if not entry.traces:
            return tr("{letter} parts from {first} after “{text}”.", **letters, text=shared[-60:])
        return tr(
            "{letter} parts from {first} at token {number}, after “{text}”.",
            **letters,
            number=index + 1,
            text=shared[-60:],
        )
