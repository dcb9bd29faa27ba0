"""Runs a pipeline over a reply's kept logits, to show what it would have drawn."""

import dataclasses
from collections.abc import Generator
from contextvars import Context, copy_context
from dataclasses import dataclass

from torch import Tensor

from ...config.language import tr
from ...strategies import Population, Rewinder, Step
from ...strategies.errors import raise_if_interrupt
from ...strategies.route import Route
from ...strategies.search import Search
from ...strategies.simulation import TokenReader
from ...strategies.trace import TokenTrace, trace_token
from ..errors import ErrorCode, RequestError
from ..events import Redrawn
from ..prompt.template import Prompt
from ..request import Redraw, Request
from .kept_logits import Prompts
from .starting import Starter
from .time_share import Clock

# Yields after each token, so that it can be set aside.
Work = Generator[None, None, Redrawn]

_SLICE_SECONDS = 0.02
_MOST_WAITING = 64
_BYTES_PER_LOGIT = 4


@dataclass(frozen=True)
class Redrawing:
    """The work of one `Redraw`."""

    redraw: Redraw
    prompt: Prompt
    steps: tuple[Step, ...]
    starter: Starter

    def run(self) -> Work:
        index, count = self.redraw.index, len(self.redraw.token_ids)
        if index is None:
            return (yield from self._first_change())
        if not 0 <= index < count:
            raise RequestError(
                tr(
                    "There is no token {index} in a reply of {count} tokens.",
                    index=index + 1,
                    count=count,
                )
            )
        # Without such a step, the draws would never have left the route that they began on.
        searches = any(isinstance(step, Rewinder | Population) for step in self.steps)
        route = self.redraw.route if searches else self.redraw.request.route
        return Redrawn(index, (yield from self._trace(index, route)))

    def _trace(self, index: int, route: Route) -> Generator[None, None, TokenTrace]:
        """The trace of one token, by steps that have followed the reply up to it."""
        tokens = self.redraw.token_ids
        request = dataclasses.replace(self.redraw.request, route=route)
        search, prompts = self._search(request)
        sampler = search.lead.sampler
        count = sampler.learning_steps
        needed = index + 1 if count else 1
        for at, token in enumerate(tokens[:index]):
            sampler.follow(token, self._rows(prompts, tokens[:at], needed) if count else (), count)
            yield
        stages = sampler.narrow(self._rows(prompts, tokens[:index], needed), keep_stages=True)
        drawn = tokens[index] if index in route.assigned else sampler.pick(stages[-1])
        return trace_token(stages, tokens[index], drawn, self.starter.vocabulary)

    def _first_change(self) -> Work:
        """Write the reply afresh, for as long as it stays among the kept logits."""
        if isinstance(last := self.steps[-1], Population):
            raise RequestError(
                tr(
                    "{name} writes several replies, so only the model can tell which one wins.",
                    name=last.name,
                )
            )
        tokens = self.redraw.token_ids
        request = dataclasses.replace(self.redraw.request, trace=False, logprobs=None)
        search, prompts = self._search(request)
        lead = search.lead
        search.skip_prefix()
        while (
            search.live and lead.final < len(tokens) and _starts(tokens, lead.tokens[: lead.final])
        ):
            if (rows := self.starter.kept.find(prompts, lead.tokens)) is None:
                if lead.tokens != tokens and _starts(tokens, lead.tokens):
                    raise self._not_kept(len(tokens) * len(prompts))
                break
            search.advance([rows])
            yield
        pairs = enumerate(zip(tokens, lead.tokens, strict=False))
        index = next((at for at, (old, new) in pairs if old != new), None)
        if index is None:
            return Redrawn(None, None)
        trace = yield from self._trace(index, lead.sampler.progress.route)
        return Redrawn(index, trace, is_certain=index < lead.final)

    def _search(self, request: Request) -> tuple[Search, Prompts]:
        search, prompts = self.starter.search(request, self.prompt, self.steps, TokenReader())
        return search, [prompt.keys for prompt in prompts]

    def _rows(self, prompts: Prompts, reply: tuple[int, ...], needed: int) -> list[Tensor]:
        if (rows := self.starter.kept.find(prompts, reply)) is None:
            raise self._not_kept(needed * len(prompts))
        return rows

    def _not_kept(self, rows: int) -> RequestError:
        size = rows * len(self.starter.vocabulary) * _BYTES_PER_LOGIT
        if size <= (limit := self.starter.kept.limit_bytes):
            return RequestError(
                tr("That reply's logits are not kept any more."), ErrorCode.NOT_KEPT
            )
        return RequestError(
            tr(
                "That needs {size:,.1f} MiB of the reply's logits, and kept_logits_megabytes "
                "allows {limit:g}. Raise it, or write a shorter reply.",
                size=size / 2**20,
                limit=limit / 2**20,
            )
        )


class RedrawQueue:
    """The redraws in progress. While replies run, these take half of the time at most."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # In the order of their turns.
        self._work: dict[int, tuple[Work, Context]] = {}
        self._rests_until = 0.0

    def __len__(self) -> int:
        return len(self._work)

    @property
    def has_rested(self) -> bool:
        """Whether the replies have had as much time as the last slice took."""
        return self._clock() >= self._rests_until

    def add(self, job: int, work: Work, goes_first: bool) -> None:
        if len(self._work) >= _MOST_WAITING:
            raise RequestError(
                tr("Too many redraws are waiting. Try again in a moment."), ErrorCode.QUEUE_FULL
            )
        # The context holds the language of whoever asked.
        added = {job: (work, copy_context())}
        self._work = added | self._work if goes_first else self._work | added

    def remove(self, job: int) -> None:
        self._work.pop(job, None)

    def step(self) -> list[tuple[int, Redrawn | BaseException]]:
        """Give the next redraw a slice of time. An exception as its result has ended it."""
        job, began = next(iter(self._work)), self._clock()
        work, context = self._work.pop(job)
        try:
            context.run(next, work)
            while self._clock() - began < _SLICE_SECONDS:
                context.run(next, work)
        except StopIteration as end:
            return [(job, end.value)]
        except BaseException as error:
            raise_if_interrupt(error)
            return [(job, error)]
        finally:
            self._rests_until = 2 * self._clock() - began
        self._work[job] = work, context
        return []


def _starts(tokens: tuple[int, ...], start: tuple[int, ...]) -> bool:
    return tokens[: len(start)] == start
