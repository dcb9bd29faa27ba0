"""The line in front of something that commands share and that serves one of them at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from ...config.language import tr
from ..tasks import Locks
from .errors import ChatError

MOST_PER_PERSON = 8
MOST_IN_ALL = 64


class Line:
    """A bounded line in which people take turns, so that nobody waits for all of another's work."""

    def __init__(self, work: str) -> None:
        # What waits in it, in the plural and marked, for refusals.
        self._work = work
        self._people: list[str] = []
        self._own_turns = Locks()
        self._turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def turn(self, person: str) -> AsyncIterator[None]:
        """Wait for the person's turn, or raise ChatError if the line is full."""
        if self._people.count(person) >= MOST_PER_PERSON:
            raise ChatError(
                tr(
                    "You already have {limit} {things} waiting. Please let them finish.",
                    limit=MOST_PER_PERSON,
                    things=tr(self._work),
                )
            )
        if len(self._people) >= MOST_IN_ALL:
            raise ChatError(
                tr(
                    "Too many {things} are waiting. Please try again in a moment.",
                    things=tr(self._work),
                )
            )
        self._people.append(person)
        try:
            async with self._own_turns[person], self._turn:
                yield
        finally:
            self._people.remove(person)
