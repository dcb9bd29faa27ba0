"""The fair queue, which decides whose request runs next."""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import dataclass, field

from ..config.language import tr
from .errors import ErrorCode, RequestError

# How many later requests may go before a request, besides one for each that it found waiting.
PATIENCE = 8


@dataclass(frozen=True)
class SharedMemory:
    """Models that do not all fit in memory at once, so that loading one unloads another."""

    models: Collection[str] = ()
    most_loaded: int = 1
    is_loaded: Callable[[str], bool] = lambda model: True


@dataclass(eq=False)
class Ticket:
    """One request's entry in the queue."""

    conversation: str
    group: str
    person: str
    model: str
    # How many more of the requests that came later may start before it.
    patience: int
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    running: bool = False
    # How many of its model's places it takes, which is known only once it runs.
    room: int = 1
    # The position in line while it waits, from 1.
    position: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def cancel(self) -> None:
        self.stop.set()
        self.changed.set()


class FairQueue:
    """A queue in which groups take turns, and so do the people within a group.

    A conversation runs one request at a time, in the order they came. Each model has its own limit
    on concurrent requests, so a slow one does not hold up the others. Requests for a loaded model
    go before those that would unload it.

    A request starts as soon as one place is free. If it turns out to need several, as a population
    does, it waits for them in the engine, and here no other request is given them meanwhile.

    None of this lets a request wait without bound. If it found N waiting, then once it is next in
    its conversation, at most 2N + PATIENCE rivals start before it. Its rivals are the requests for
    its model, and for the models that keep its model out of memory.
    """

    def __init__(
        self,
        max_concurrent: Callable[[str], int],
        capacity: int,
        per_person: int,
        memory: SharedMemory | None = None,
    ) -> None:
        self.max_concurrent = max_concurrent
        self.capacity = capacity
        self.per_person = per_person
        self._memory = memory or SharedMemory()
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
                tr(
                    "You already have {per_person} requests in line. Please wait for a reply.",
                    per_person=self.per_person,
                ),
                ErrorCode.QUEUE_FULL,
            )
        if self.waiting >= self.capacity:
            raise RequestError(
                tr("The queue is full just now. Please try again in a minute."),
                ErrorCode.QUEUE_FULL,
            )
        ticket = Ticket(conversation, group, person, model, PATIENCE + self.waiting)
        self._tickets.append(ticket)
        self.schedule()
        return ticket

    def leave(self, ticket: Ticket) -> None:
        with contextlib.suppress(ValueError):
            self._tickets.remove(ticket)
        present = {key for other in self._tickets for key in _turn_keys(other)}
        self._served = {key: time for key, time in self._served.items() if key in present}
        self.schedule()

    def set_room(self, ticket: Ticket, room: int) -> None:
        """Count a running request as this many places."""
        ticket.room = room
        self.schedule()

    async def wait(self, ticket: Ticket) -> AsyncIterator[int]:
        """Yield the ticket's position as it changes, until it may run or is cancelled."""
        while not ticket.running and not ticket.stop.is_set():
            ticket.changed.clear()
            yield ticket.position
            await ticket.changed.wait()

    def schedule(self) -> None:
        """Start what can start. Call it when a model can run more requests at once."""
        while ticket := min(self._startable(), key=self._rank, default=None):
            self._start(ticket)
        for position, ticket in enumerate(self._expected_order(), start=1):
            if ticket.position != position:
                ticket.position = position
                ticket.changed.set()

    def _start(self, ticket: Ticket) -> None:
        busy = self._busy()
        for earlier in itertools.takewhile(lambda other: other is not ticket, self._next_in_line()):
            if self._is_rival(ticket, earlier, busy):
                earlier.patience -= 1
        ticket.running = True
        ticket.changed.set()
        self._served |= dict.fromkeys(_turn_keys(ticket), next(self._clock))

    def _startable(self) -> Iterator[Ticket]:
        busy = self._busy()
        overdue: list[Ticket] = []
        for ticket in self._next_in_line():
            must_yield = any(self._is_rival(ticket, earlier, busy) for earlier in overdue)
            if not must_yield and self._has_room(ticket.model, busy):
                yield ticket
            if ticket.patience <= 0:
                overdue.append(ticket)

    def _next_in_line(self) -> list[Ticket]:
        """The waiting tickets that are first in their conversations, in order of arrival."""
        firsts: dict[str, Ticket] = {}
        for ticket in self._tickets:
            firsts.setdefault(ticket.conversation, ticket)
        return [ticket for ticket in firsts.values() if not ticket.running]

    def _busy(self) -> Counter[str]:
        """How many places are taken, for each model that is running a request."""
        busy: Counter[str] = Counter()
        for ticket in self._tickets:
            if ticket.running:
                busy[ticket.model] += ticket.room
        return busy

    def _has_room(self, model: str, busy: Counter[str]) -> bool:
        if model in busy:
            return busy[model] < self.max_concurrent(model)
        in_memory = [other for other in busy if other in self._memory.models]
        return model not in self._memory.models or len(in_memory) < self._memory.most_loaded

    def _is_rival(self, ticket: Ticket, waiting: Ticket, busy: Counter[str]) -> bool:
        """Whether starting `ticket` takes room that `waiting` needs."""
        if ticket.model == waiting.model:
            return True
        shared = self._memory.models
        return ticket.model in shared and waiting.model in shared and waiting.model not in busy

    def _rank(self, ticket: Ticket) -> tuple[bool, list[int]]:
        """The lowest goes first: a loaded model, and then whoever was served longest ago."""
        must_load = ticket.model in self._memory.models and not self._memory.is_loaded(ticket.model)
        return must_load, [self._served.get(key, 0) for key in _turn_keys(ticket)]

    def _expected_order(self) -> list[Ticket]:
        """The waiting tickets, round by round. Later arrivals can still change it."""
        tickets = sorted(self._tickets, key=lambda other: (not other.running, self._rank(other)))
        order = _in_rounds(_in_rounds(tickets, "person"), "group")
        order.sort(key=lambda other: other.patience > 0)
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
