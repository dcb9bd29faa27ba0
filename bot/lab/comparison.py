"""A comparison of the replies that several pipelines give to one prompt."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ...strategies.trace import TokenTrace
from . import measures
from .labels import running_text

LETTERS = "ABCD"


@dataclass(frozen=True)
class Entry:
    """One pipeline of a comparison, and its reply."""

    letter: str
    # A preset's name, or nothing.
    name: str
    pipeline: str
    traces: Sequence[TokenTrace]
    # Why it failed, or that it was cut off.
    remark: str = ""
    has_end_token: bool = False

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.name or self.pipeline}"

    @property
    def tokens(self) -> list[int]:
        return [trace.token for trace in self.traces]

    @functools.cached_property
    def pieces(self) -> list[str]:
        pieces = running_text(trace.taken.data for trace in self.traces)
        return [*pieces[:-1], " ∎"] if self.has_end_token else pieces

    @property
    def figures(self) -> list[str]:
        if not self.traces:
            return [self.remark]
        length = f"{len(self.traces):,} tokens"
        return [
            f"{length} ({self.remark})" if self.remark else length,
            f"repetition {measures.repetition(self.tokens):.0%}",
            f"mean log-probability {measures.mean_log_probability(self.traces):.2f}",
        ]


@dataclass(frozen=True)
class Comparison:
    """One prompt and seed, and an entry for each pipeline."""

    prompt: str
    seed: int
    entries: Sequence[Entry]

    @property
    def _answered(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.traces]

    def parts_at(self, entry: Entry) -> int | None:
        """The index at which a reply leaves the first. For the first, where any other does."""
        if not entry.traces:
            return None
        first = self._answered[0]
        compared = self._answered if entry is first else [first, entry]
        return measures.first_difference(*(other.tokens for other in compared))

    @property
    def verdict(self) -> str:
        """A sentence for each later reply, which says where it parts from the first."""
        if len(self._answered) < 2:
            return "Too few replies came to compare."
        first, *others = self._answered
        return " ".join(self._verdict_on(entry, first) for entry in others)

    def _verdict_on(self, entry: Entry, first: Entry) -> str:
        if (index := self.parts_at(entry)) is None:
            return f"{entry.letter} is the same as {first.letter}."
        return f"{entry.letter} parts from {first.letter} at token {index + 1}."
