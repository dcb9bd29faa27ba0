"""The generator: the one way to a model, which every front end in the process shares."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass

from ..config.language import tr
from .backend import Backend
from .errors import ErrorCode, ModelError, RequestError
from .events import (
    Event,
    Failed,
    Finished,
    ModelInfo,
    Queued,
    Reasoning,
    Redrawn,
    Searching,
    Started,
    Text,
    Tokenized,
)
from .metrics import Metrics
from .pool import ModelPool, StoppedError
from .queue import FairQueue, Ticket
from .request import Named, RawText, Redraw, Request

log = logging.getLogger(__name__)

# Far more than real text has, so that only what cannot fit is refused before it is tokenized.
MAX_CHARACTERS_PER_TOKEN = 32


@dataclass(frozen=True)
class Requester:
    """Who is asking. Groups take turns in the queue, and so do the people within a group."""

    group: str
    person: str


class Generator:
    """Puts requests in a fair queue, runs each on its model and counts the outcome."""

    def __init__(self, models: ModelPool, queue: FairQueue, metrics: Metrics) -> None:
        self.models = models
        self.queue = queue
        self.metrics = metrics
        metrics.watch(queue)

    async def generate(
        self, request: Request, requester: Requester, model: str = ""
    ) -> AsyncGenerator[Event]:
        """A request's events, from its position in line to its end.

        Raises RequestError if the queue is full, and ModelError if the model cannot be started.
        Closing the generator abandons the request.
        """
        job = self.enqueue(requester, request.conversation, model or self.models.default)
        async with contextlib.aclosing(job):
            async for queued in job.wait():
                yield queued
            await job.start_model()
            async with contextlib.aclosing(job.generate(request)) as events:
                async for event in events:
                    yield event

    def require_fit(self, prompt: RawText, model: str = "") -> None:
        """Raise RequestError for a prompt that is plainly too long, and spare the worker's time."""
        window = self.models.context_tokens(model or self.models.default)
        unit, most = tr("tokens"), window
        if isinstance(prompt, str):
            unit, most = tr("characters"), window * MAX_CHARACTERS_PER_TOKEN
        if len(prompt) > most:
            message = tr(
                "The prompt is too long: {size:,} {unit}, in a context of {window:,} tokens.",
                size=len(prompt),
                unit=unit,
                window=window,
            )
            raise RequestError(message, ErrorCode.CONTEXT_FULL)

    async def tokenize(
        self, text: RawText, model: str = "", start_token: bool = False
    ) -> Tokenized:
        """A text's tokens, or the text of some ids. Raises RequestError or ModelError."""
        async with self.models.use(model or self.models.default) as backend:
            return await backend.tokenize(text, start_token)

    async def redraw(self, redraw: Redraw, requester: Requester, model: str = "") -> Redrawn:
        """What a pipeline would draw from a reply's logits. Raises RequestError or ModelError.

        It waits in line only if the logits are gone, and the model must compute them again.
        """
        model = model or self.models.default
        if (backend := self.models.loaded(model)) and (kept := await _if_kept(backend, redraw)):
            return kept
        job = self.enqueue(requester, redraw.request.conversation, model)
        async with contextlib.aclosing(job):
            async for _ in job.wait():
                pass
            await job.start_model()
            return await job.redraw(redraw)

    async def plugin_failures(self, model: str = "") -> Named:
        """The name of each plugin that a loaded model's worker could not load, and why."""
        backend = self.models.loaded(model or self.models.default)
        return await backend.plugin_failures() if backend else ()

    def enqueue(self, requester: Requester, conversation: str, model: str) -> "Job":
        """A place in line, for a caller that can build its request only when its turn comes."""
        ticket = self.queue.join(conversation, requester.group, requester.person, model)
        return Job(self, ticket)


class Job:
    """One request's use of the generator: `wait`, `start_model`, `generate` and `aclose`.

    The conversation's next job waits until this one is closed.
    """

    _backend: Backend

    def __init__(self, generator: Generator, ticket: Ticket) -> None:
        self.model = ticket.model
        # Also set by a caller whose own part of the work failed.
        self.has_failed = False
        self._generator = generator
        self._ticket = ticket
        self._asked_at = time.monotonic()
        self._started: Started | None = None
        self._first_token_at: float | None = None
        self._has_text = False
        self._model_in_use = contextlib.AsyncExitStack()

    async def wait(self) -> AsyncIterator[Queued]:
        """The position in line as it changes, until the job may run or is stopped."""
        async for position in self._generator.queue.wait(self._ticket):
            yield Queued(position)

    async def start_model(self) -> ModelInfo:
        """Load the model if need be. Raises ModelError, or StoppedError after `stop`."""
        if self._ticket.stop.is_set():
            raise StoppedError
        model = self._generator.models.use(self.model, self._ticket.stop)
        try:
            self._backend = await self._model_in_use.enter_async_context(model)
        except ModelError:
            self.has_failed = True
            raise
        # Until it had started, the model counted as able to run one request.
        self._generator.queue.schedule()
        return self._backend.info

    async def tokenize_typed(self, text: str) -> tuple[int, ...]:
        """The tokens of a person's text, in which control tokens stay text."""
        return (await self._backend.tokenize(text, is_typed=True)).ids

    async def generate(self, request: Request) -> AsyncGenerator[Event]:
        """The backend's events, which end in `Finished` or `Failed`."""
        stream = self._backend.generate(request, self._ticket.stop)
        try:
            async with contextlib.aclosing(stream) as events:
                async for event in events:
                    if isinstance(event, Started):
                        self._generator.queue.set_room(self._ticket, event.room)
                    elif isinstance(event, Failed):
                        event = _for_its_reader(event, request)
                    self._count(request, event)
                    yield event
                    if isinstance(event, Finished | Failed):
                        return
        except Exception:
            self.has_failed = True
            raise
        self.has_failed = True
        log.error("The backend of the model %s gave a reply without an end", self.model)
        yield Failed(
            tr("The model's reply broke off before its end. Try again."), ErrorCode.INTERNAL
        )

    async def redraw(self, redraw: Redraw) -> Redrawn:
        """A redraw, after a pass over the reply unless a job before this one has made it."""
        if kept := await _if_kept(self._backend, redraw):
            return kept
        request = dataclasses.replace(
            redraw.request,
            prefix=redraw.token_ids[: None if redraw.index is None else redraw.index + 1],
            route=redraw.route,
            max_tokens=0,
            keep_logits=True,
            trace=False,
            logprobs=None,
            prompt_logprobs=False,
        )
        events = [event async for event in self.generate(request)]
        # A step that refuses one of the tokens fails the pass, but needs no logits beyond it.
        if isinstance(end := events[-1], Failed) and end.code != ErrorCode.STEP_FAILED:
            raise RequestError(end.message, end.code, end.step)
        return await self._backend.redraw(redraw)

    def stop(self) -> None:
        """End the wait, or end the reply as "cancelled"."""
        self._ticket.cancel()

    def withdraw(self) -> None:
        """Leave the queue without having run. This takes the place of `aclose`."""
        self._generator.queue.leave(self._ticket)

    async def aclose(self) -> None:
        try:
            await self._model_in_use.aclose()
        finally:
            self.withdraw()
            self._generator.metrics.count_reply(self.has_failed)

    def _count(self, request: Request, event: Event) -> None:
        """Add an event to the metrics. A fault in them must not cost the reply."""
        metrics, now = self._generator.metrics, time.monotonic()
        try:
            match event:
                case Started():
                    self._started = event
                case Searching():
                    # A population's text comes all at once, which says nothing of its speed.
                    self._first_token_at = self._first_token_at or now
                case Text() | Reasoning() if not self._has_text:
                    self._has_text = True
                    self._first_token_at = self._first_token_at or now
                    metrics.count_first_text(request, now - self._asked_at)
                case Finished() if self._started and self._first_token_at:
                    metrics.count_tokens(request, self._started, event, now - self._first_token_at)
                case Failed():
                    self.has_failed = True
        except Exception:
            log.exception("The metrics could not count a reply")


async def _if_kept(backend: Backend, redraw: Redraw) -> Redrawn | None:
    try:
        return await backend.redraw(redraw)
    except RequestError as error:
        if error.code != ErrorCode.NOT_KEPT:
            raise
        return None


def _for_its_reader(failure: Failed, request: Request) -> Failed:
    """The failure with each secret's name in place of its value, which a step's error may quote.

    One that hit a whole batch is only marked, and is translated here.
    """
    message = tr(failure.message)
    for name, value in request.secrets:
        for spelling in filter(None, [value, repr(value)[1:-1]]):
            message = message.replace(spelling, f"@{name}")
    return dataclasses.replace(failure, message=message)
