"""Runs a request's choices side by side, and sends them whole or as a stream."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from aiohttp import web

from ....model.events import Failed, Finished, Queued, Started
from ..errors import WebError
from ..services import Services
from ..streams import EventStream
from .choice import Choice, Piece
from .fields import GenerationBody
from .models import ServedModel
from .planning import find_limitations

# A whole response is kept until its end, and these are nearly all of its size.
MAX_WHOLE_LOGPROBS = 1_000_000


Receiver = Callable[[Choice, list[Piece]], Awaitable[None]]


class Completion:
    """The choices of one request. If one of them fails, the others are stopped."""

    def __init__(
        self, services: Services, body: GenerationBody, served: ServedModel, choices: list[Choice]
    ) -> None:
        self._services = services
        self._body = body
        self._model = served.model
        self._choices = choices
        self._limitations: list[str] = []
        self._head = {
            "id": f"{choices[0].id_prefix}-{secrets.token_hex(12)}",
            "object": choices[0].chunk_object if body.stream else choices[0].whole_object,
            "created": int(time.time()),
            "model": served.id,
        }

    async def respond(self, request: web.Request) -> web.StreamResponse:
        pipeline = self._choices[0].request.pipeline
        self._limitations = await find_limitations(self._services, self._model, pipeline)
        return await (self._streamed(request) if self._body.stream else self._whole())

    async def _whole(self) -> web.Response:
        kept: list[list[Piece]] = [[] for _ in self._choices]
        logprobs = 0

        async def keep(choice: Choice, pieces: list[Piece]) -> None:
            nonlocal logprobs
            kept[choice.index] += pieces
            logprobs += sum(1 + len(piece.token.top) for piece in pieces if piece.token)
            if logprobs > MAX_WHOLE_LOGPROBS:
                raise WebError(
                    f"A whole response may have {MAX_WHOLE_LOGPROBS:,} log-probabilities. "
                    "Stream it, or ask for fewer."
                )

        def written() -> web.Response:
            choices = [choice.whole(kept[choice.index]) for choice in self._choices]
            content = {"choices": choices, "usage": self._usage()}
            return web.json_response(self._head | content | self._settings(self._choices[0]))

        await self._generate(keep)
        # In a thread, since a batch with log-probabilities can have many megabytes.
        return await asyncio.to_thread(written)

    async def _streamed(self, request: web.Request) -> EventStream:
        """The stream begins once the model has accepted a prompt, so a refusal has its status."""
        stream = EventStream(request)
        # The openai SDK fails unless the choices first appear in their order.
        unsent = [chunk for choice in self._choices for chunk in choice.opening_chunks()]
        writing = asyncio.Lock()
        is_first = True

        async def send(choice: Choice, pieces: list[Piece]) -> None:
            nonlocal is_first
            async with writing:
                await stream.begin()
                unsent.extend(map(choice.chunk, pieces))
                if choice.finished:
                    unsent.append(choice.last_chunk())
                for chunk in unsent:
                    settings = self._settings(choice) if is_first else {}
                    is_first = False
                    await stream.send(self._head | {"choices": [chunk]} | settings)
                unsent.clear()

        await self._generate(send)
        # Its empty list of choices breaks clients that have not asked for it.
        if self._body.stream_options.include_usage:
            await stream.send(self._head | {"choices": [], "usage": self._usage()})
        await stream.send_line("[DONE]")
        return stream

    async def _generate(self, receive: Receiver) -> None:
        waiting = iter(self._choices)
        # Enough to keep the model busy. More would only stand in line before other requests.
        at_once = self._services.generator.models.max_concurrent(self._model) + 1
        try:
            async with asyncio.TaskGroup() as group:
                for _ in self._choices[:at_once]:
                    group.create_task(self._run_in_turn(waiting, receive))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_in_turn(self, choices: Iterator[Choice], receive: Receiver) -> None:
        for choice in choices:
            stream = self._services.generate(choice.request, self._model)
            async with contextlib.aclosing(stream) as events:
                async for event in events:
                    if isinstance(event, Failed):
                        raise WebError.from_failure(event)
                    if isinstance(event, Finished) and event.finish == "cancelled":
                        raise WebError("The reply was stopped before its end.", 503)
                    pieces = choice.add(event)
                    if not isinstance(event, Queued | Started):
                        await receive(choice, pieces)

    def _settings(self, choice: Choice) -> dict[str, Any]:
        """What it takes to get the same response again, and what the model did not follow."""
        pipeline = choice.started.pipeline or choice.request.pipeline
        seed = self._choices[0].request.seed
        return {"pipeline": pipeline, "seed": seed, "limitations": self._limitations}

    def _usage(self) -> dict[str, Any]:
        """A prompt counts once, however many choices it has."""
        each = [choice.usage for choice in self._choices]
        prompts = each[:: self._body.n]
        read = sum(usage.prompt_tokens for usage in prompts)
        written = sum(usage.completion_tokens for usage in each)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {
                "cached_tokens": sum(usage.cached_tokens for usage in prompts)
            },
        }
