"""Shares the engine's time between jobs, so that a slow pipeline slows only its own reply.

A turn is one piece of a job's own work: preparing its steps, or sampling from one pass's logits.
Nothing can interrupt a turn, so a slow one is paid for in advance: it waits until the ordinary
jobs have had as much time as it is expected to take.
"""

import contextlib
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from cachetools import LRUCache

Clock = Callable[[], float]

# A turn is slow if it takes longer than this, and longer than this part of a forward pass.
_SLOW_SECONDS = 0.02
_SLOW_PART_OF_PASS = 0.25
# With nobody else to serve, a step still ends after about this long, to look for new requests.
_STEP_SECONDS = 0.1
# However often new replies arrive, a slow turn waits for at most this many times its own length.
_PATIENCE = 10


@dataclass
class _Account:
    """One job's use of time."""

    pipeline: Hashable
    has_started: bool = False
    spent: float = 0
    # The seconds that its last turn took for each token.
    last_cost: float | None = None
    # Its rank among the slow jobs that wait for a turn. The lowest goes first.
    due: float | None = None


class TimeShare:
    """Measures each job's turns, and decides which may be taken now."""

    def __init__(self, clock: Clock = time.perf_counter) -> None:
        self.clock = clock
        self._accounts: dict[int, _Account] = {}
        # What a pipeline cost last time, to start and for a token. It predicts a new job's turns.
        self._costs: LRUCache[tuple[Hashable, bool], float] = LRUCache(1024)
        self._fastest_pass = math.inf
        self._has_ordinary_work = False
        # The time that every ordinary job can spare. An unexpected slow turn makes it negative.
        self._credit = 0.0
        self._since_slow_turn = 0.0
        self._slow_in_step = 0.0
        self._last_due = 0.0

    def open(self, job: int, pipeline: Hashable) -> None:
        """Begin a job's account. Its first turn is its start, and the others sample tokens."""
        self._accounts[job] = _Account(pipeline)

    def close(self, job: int) -> None:
        self._accounts.pop(job, None)

    def spent(self, job: int) -> float:
        """The seconds of the job's own turns, without forward passes and waiting."""
        return self._accounts[job].spent

    def begin_step(self, jobs_in_pass: Iterable[int], pass_seconds: float) -> None:
        """Record a step's forward pass, which may have been empty."""
        jobs = list(jobs_in_pass)
        if jobs:
            self._fastest_pass = min(self._fastest_pass, pass_seconds)
        self._slow_in_step = 0
        self._has_ordinary_work = any(not self._is_slow(job) for job in jobs)
        if self._has_ordinary_work:
            self._earn(pass_seconds)
        else:
            self._credit = 0

    def rank(self, job: int) -> float:
        """A key to sort a step's turns by: ordinary jobs, then unmeasured ones, then slow ones."""
        cost = self._cost(job)
        return self._slow_seconds if cost is None else cost

    def may_run(self, job: int) -> bool:
        """Whether the job may take its turn now. If not, ask again in every step."""
        account, cost = self._accounts[job], self._cost(job)
        if cost is None:
            account.due = None
            # A pipeline that has never run may be slow too, so it waits while time is owed.
            return self._credit >= 0 or not (account.has_started or self._has_ordinary_work)
        if cost <= self._slow_seconds:
            account.due = None
            return True
        if account.due is None:
            account.due = self._last_due + cost
        if any(other.due and other.due < account.due for other in self._accounts.values()):
            return False
        if self._has_ordinary_work:
            return self._credit >= cost or self._since_slow_turn >= _PATIENCE * cost
        return self._slow_in_step < _STEP_SECONDS

    def may_draft(self, job: int) -> bool:
        """Whether the job is known to be quick enough to sample several tokens in a turn."""
        return self._cost(job) is not None and not self._is_slow(job)

    def tokens_ahead(self, job: int, most: int) -> int:
        """How many forced tokens after the first fit in the job's next turn, up to `most`."""
        cost = self._cost(job)
        if cost is None:
            return 0
        seconds = _STEP_SECONDS if len(self._accounts) == 1 else self._slow_seconds / 4
        if cost * (most + 1) <= seconds:
            return most
        return max(0, int(seconds / cost) - 1)

    @contextlib.contextmanager
    def turn(self, job: int, count_tokens: Callable[[], int] = lambda: 1) -> Iterator[None]:
        """Time a turn. `count_tokens` is asked afterwards how many tokens it sampled."""
        began = self.clock()
        try:
            yield
        finally:
            self._charge(job, self.clock() - began, max(1, count_tokens()))

    def _charge(self, job: int, seconds: float, tokens: int) -> None:
        account = self._accounts[job]
        paid = 0.0
        if account.due is not None:
            paid = self._cost(job) or 0.0
            self._last_due = account.due
            self._since_slow_turn = 0
            account.due = None
        account.spent += seconds
        cost = self._costs[account.pipeline, account.has_started] = seconds / tokens
        if cost > self._slow_seconds:
            self._slow_in_step += seconds
            self._credit = min(self._credit, 0)
            if seconds > 2 * paid:
                self._credit -= seconds - paid
        else:
            self._earn(seconds)
        if account.has_started:
            account.last_cost = cost
        is_newcomer = not account.has_started
        account.has_started = True
        if not self._is_slow(job):
            self._has_ordinary_work = True
            if is_newcomer:
                # It has no time to spare yet.
                self._credit = min(self._credit, 0)

    def _earn(self, seconds: float) -> None:
        self._credit += seconds
        self._since_slow_turn += seconds

    def _cost(self, job: int) -> float | None:
        """The expected seconds of the job's next turn, if there is anything to go by."""
        account = self._accounts[job]
        if account.last_cost is not None:
            return account.last_cost
        return self._costs.get((account.pipeline, account.has_started))

    def _is_slow(self, job: int) -> bool:
        return (self._cost(job) or 0) > self._slow_seconds

    @property
    def _slow_seconds(self) -> float:
        if self._fastest_pass == math.inf:
            return _SLOW_SECONDS
        return max(_SLOW_SECONDS, _SLOW_PART_OF_PASS * self._fastest_pass)
