"""The line in front of something that commands share and that serves one of them at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from ..tasks import Locks
from .errors import ChatError

MOST_PER_PERSON = 8
MOST_IN_ALL = 64


class Line:
    """A bounded line in which people take turns, so that nobody waits for all of another's work."""

    def __init__(self, work: str) -> None:
        # What waits in it, in the plural, for refusals.
        self._work = work
        self._people: list[str] = []
        self._own_turns = Locks()
        self._turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def turn(self, person: str) -> AsyncIterator[None]:
        """Wait for the person's turn, or raise ChatError if the line is full."""
        if self._people.count(person) >= MOST_PER_PERSON:
            raise ChatError(
                f"You already have {MOST_PER_PERSON} {self._work} waiting. Please let them finish."
            )
        if len(self._people) >= MOST_IN_ALL:
            raise ChatError(f"Too many {self._work} are waiting. Please try again in a moment.")
        self._people.append(person)
        try:
            async with self._own_turns[person], self._turn:
                yield
        finally:
            self._people.remove(person)
