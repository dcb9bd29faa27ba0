"""One prompt under several pipelines."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ...strategies.trace import TokenTrace
from . import measures
from .labels import running_text

LETTERS = "ABCD"


@dataclass(frozen=True)
class Entry:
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
        return [
            f"{len(self.traces):,} tokens{f' ({self.remark})' if self.remark else ''}",
            f"repetition {measures.repetition(self.tokens):.0%}",
            f"mean log-probability {measures.mean_log_probability(self.traces):.2f}",
        ]


@dataclass(frozen=True)
class Comparison:
    prompt: str
    seed: int
    entries: Sequence[Entry]

    def parts_at(self, entry: Entry) -> int | None:
        """Where it leaves the first reply. For the first, where any other leaves it."""
        answered = [one for one in self.entries if one.traces]
        if not entry.traces:
            return None
        others = answered if entry is answered[0] else [answered[0], entry]
        return measures.first_difference(*(one.tokens for one in others))

    @property
    def verdict(self) -> str:
        answered = [one for one in self.entries if one.traces]
        if len(answered) < 2:
            return "Too few replies came to compare."
        places = [(one.letter, self.parts_at(one)) for one in answered[1:]]
        return " ".join(
            f"{letter} is the same as {answered[0].letter}."
            if place is None
            else f"{letter} parts from {answered[0].letter} at token {place + 1}."
            for letter, place in places
        )
