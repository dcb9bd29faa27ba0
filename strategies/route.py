"""How a reply's tokens were found, where that took more than one draw for each."""

import dataclasses
from dataclasses import dataclass


@dataclass(frozen=True)
class Detour:
    """Tokens that a step took back."""

    step: str
    # The index in the reply of the first of them.
    position: int
    tokens: tuple[int, ...]
    text: str


@dataclass(frozen=True)
class Rival:
    """A reply of a population that did not win."""

    text: str
    score: float


@dataclass(frozen=True)
class Route:
    """What it takes, beside the seed, to give each token of a reply its own draw again."""

    # This many tokens at the start are settled: no step may take them back or search for them.
    settled: int = 0
    # In the order in which they happened.
    detours: tuple[Detour, ...] = ()
    # Pairs of a position and the random stream that a population gave the reply from there on.
    streams: tuple[tuple[int, int], ...] = ()
    # The positions at which a population named the token, so that none was drawn.
    assigned: tuple[int, ...] = ()
    score: float | None = None
    rivals: tuple[Rival, ...] = ()

    def before(self, length: int) -> "Route":
        """The route as it stood when the first `length` tokens were last changed."""
        detours = list(self.detours)
        while detours and detours[-1].position >= length:
            detours.pop()
        return Route(
            min(self.settled, length),
            tuple(detours),
            tuple(change for change in self.streams if change[0] < length),
            tuple(position for position in self.assigned if position < length),
        )

    def settled_at(self, length: int) -> "Route":
        """The route of a reply that keeps its first `length` tokens, and goes on afresh."""
        return dataclasses.replace(self.before(length), settled=length)
