"""The fair queue, which decides whose request runs next."""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field

from .errors import ErrorCode, RequestError


@dataclass(eq=False)
class Ticket:
    """One request's entry in the queue."""

    conversation: str
    group: str
    person: str
    model: str
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    running: bool = False
    # The position in line while it waits, from 1.
    position: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def cancel(self) -> None:
        self.stop.set()
        self.changed.set()


class FairQueue:
    """A queue in which groups take turns, and so do the people within a group.

    A conversation runs one request at a time, in the order they came. Each model has its own limit
    on concurrent requests, so a slow one does not hold up the others.
    """

    def __init__(
        self, max_concurrent: Callable[[str], int], capacity: int, per_person: int
    ) -> None:
        self.max_concurrent = max_concurrent
        self.capacity = capacity
        self.per_person = per_person
        # In order of arrival.
        self._tickets: list[Ticket] = []
        # When each group and person with a ticket was last served.
        self._served: dict[tuple[str, ...], int] = {}
        self._clock = itertools.count(1)

    @property
    def waiting(self) -> int:
        return sum(1 for ticket in self._tickets if not ticket.running)

    @property
    def running(self) -> int:
        return len(self._tickets) - self.waiting

    def join(self, conversation: str, group: str, person: str, model: str = "") -> Ticket:
        """Join the line. Every ticket must be given to `leave`."""
        if [ticket.person for ticket in self._tickets].count(person) >= self.per_person:
            raise RequestError(
                f"You already have {self.per_person} requests in line. Please wait for an answer.",
                ErrorCode.QUEUE_FULL,
            )
        if self.waiting >= self.capacity:
            raise RequestError(
                "The queue is full just now. Please try again in a minute.", ErrorCode.QUEUE_FULL
            )
        ticket = Ticket(conversation, group, person, model)
        self._tickets.append(ticket)
        self.schedule()
        return ticket

    def leave(self, ticket: Ticket) -> None:
        with contextlib.suppress(ValueError):
            self._tickets.remove(ticket)
        present = {key for other in self._tickets for key in _turn_keys(other)}
        self._served = {key: time for key, time in self._served.items() if key in present}
        self.schedule()

    async def wait(self, ticket: Ticket) -> AsyncIterator[int]:
        """Yield the ticket's position as it changes, until it may run or is cancelled."""
        while not ticket.running and not ticket.stop.is_set():
            ticket.changed.clear()
            yield ticket.position
            await ticket.changed.wait()

    def schedule(self) -> None:
        """Start what can start. Call it when a model can run more requests at once."""
        while ticket := min(self._startable(), key=self._last_served, default=None):
            ticket.running = True
            ticket.changed.set()
            self._served |= dict.fromkeys(_turn_keys(ticket), next(self._clock))
        for position, ticket in enumerate(self._expected_order(), start=1):
            if ticket.position != position:
                ticket.position = position
                ticket.changed.set()

    def _startable(self) -> Iterable[Ticket]:
        firsts: dict[str, Ticket] = {}
        for ticket in self._tickets:
            firsts.setdefault(ticket.conversation, ticket)
        busy = Counter(ticket.model for ticket in self._tickets if ticket.running)
        full = {model for model, count in busy.items() if count >= self.max_concurrent(model)}
        return [other for other in firsts.values() if not other.running and other.model not in full]

    def _last_served(self, ticket: Ticket) -> tuple[int, ...]:
        return tuple(self._served.get(key, 0) for key in _turn_keys(ticket))

    def _expected_order(self) -> list[Ticket]:
        """The waiting tickets, round by round. Later arrivals can still change it."""
        tickets = sorted(
            self._tickets, key=lambda other: (not other.running, self._last_served(other))
        )
        order = _in_rounds(_in_rounds(tickets, "person"), "group")
        # The positions of one conversation go to its tickets in their order of arrival.
        lines: dict[str, list[Ticket]] = {}
        for ticket in reversed(self._tickets):
            if not ticket.running:
                lines.setdefault(ticket.conversation, []).append(ticket)
        return [lines[ticket.conversation].pop() for ticket in order if not ticket.running]


def _turn_keys(ticket: Ticket) -> Iterator[tuple[str, ...]]:
    yield (ticket.group,)
    yield (ticket.group, ticket.person)


def _in_rounds(tickets: list[Ticket], by: str) -> list[Ticket]:
    """Everyone's first ticket, then everyone's second, and so on."""
    seen: Counter[str] = Counter()
    rounds: dict[Ticket, int] = {}
    for ticket in tickets:
        rounds[ticket] = seen[getattr(ticket, by)]
        seen[getattr(ticket, by)] += 1
    return sorted(tickets, key=rounds.__getitem__)
