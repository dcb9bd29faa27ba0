"""A reply in progress, as the front ends see it."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Callable, Sequence

from ...config.storage.turn import Turn
from ...model.events import Event, Failed, Finished, Queued, Reasoning, Started, Text
from ...model.queue import Ticket
from ...model.request import Request
from ...strategies.trace import TokenTrace
from .errors import explain_failure

# Gives further notes on a reply that has ended.
Review = Callable[["LiveReply"], Sequence[str]]


class LiveReply:
    """Holds the latest state, so that a slow front end skips ahead and never holds the model up."""

    def __init__(
        self, turn: Turn, ticket: Ticket, notes: Sequence[str] = (), review: Review | None = None
    ) -> None:
        # As it is stored: until this is done, empty or the answer that is being replaced.
        self.turn = turn
        self.ticket = ticket
        self.notes = list(notes)
        self.text = ""
        self.reasoning = ""
        self.traces: list[TokenTrace] = []
        self.request: Request | None = None
        # The place in line, or 0 once it runs.
        self.position = 0
        self.started: Started | None = None
        self.finished: Finished | None = None
        self.failed: Failed | None = None
        # Set once the outcome is stored.
        self.done = asyncio.Event()
        self.stop_reason = "Stopped."
        # Its question was deleted, so there is nothing to try again.
        self.withdrawn = False
        # The turns of which its plan holds a copy.
        self.sources: frozenset[int] = frozenset()
        self.asked_at = time.monotonic()
        self.first_text_at: float | None = None
        self._review = review
        self._changed = asyncio.Event()

    @property
    def seed(self) -> int:
        return self.request.seed if self.request else 0

    @property
    def is_aside(self) -> bool:
        """It is no part of the conversation, and its turn is not stored."""
        return self.turn.id < 0

    @property
    def can_continue(self) -> bool:
        return self.turn.record is not None and self.turn.record.can_continue

    def stop(self, reason: str = "Stopped.") -> None:
        self.stop_reason = reason
        self.ticket.cancel()

    async def changes(self, at_least_every: float | None = None) -> AsyncIterator[None]:
        """Yields now, and again whenever something has changed, until the reply is done."""
        while not self.done.is_set():
            self._changed.clear()
            yield
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(at_least_every):
                    await self._changed.wait()

    def take(self, event: Event) -> None:
        if self.first_text_at is None and isinstance(event, Text | Reasoning):
            self.first_text_at = time.monotonic()
        match event:
            case Queued():
                self.position = event.position
            case Started():
                self.started, self.position = event, 0
            case Text():
                self.text += event.text
            case Reasoning():
                self.reasoning += event.text
            case TokenTrace():
                self.traces.append(event)
            case Finished():
                self.finished = event
            case Failed():
                self.failed = dataclasses.replace(event, message=explain_failure(event))
        self._changed.set()

    def close(self) -> None:
        self.position = 0
        if not self.failed:
            self.notes += self._closing_notes()
        self.done.set()
        self._changed.set()

    def _closing_notes(self) -> list[str]:
        finish = self.finished.finish if self.finished else "cancelled"
        if finish == "cancelled":
            return [self.stop_reason]
        notes = [*self._review(self)] if self._review else []
        if not self.text.strip():
            thought = self.reasoning.strip()
            notes.append("The model only reasoned." if thought else "The model's reply was empty.")
        if finish == "length" and self.started and self.request:
            # Continue gets a new allowance. A branch's kept tokens count towards the old one.
            limit = self.started.max_tokens + (0 if self.request.trim else len(self.request.prefix))
            notes.append(f"Cut off at the length limit of {limit:,} tokens.")
        return notes
