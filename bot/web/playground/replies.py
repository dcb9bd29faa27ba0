"""Writes a traced reply for the page, and runs other steps on the logits that it kept."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from ....config.language import tr
from ....model.events import (
    Event,
    Failed,
    Finished,
    Queued,
    Redrawn,
    Searching,
    Started,
    Text,
    WasReasoning,
)
from ....model.request import Redraw, Request
from ....strategies.route import Detour, Route
from ....strategies.trace import TokenTrace
from ...chat.live_reply import describe_search
from ...chat.replay import require_traceable
from ...commands import values
from ...lab.explanation import Draw, Explanation
from ...lab.labels import visible
from ...sandbox.functions import ParsedPipeline
from ..bodies import read_body
from ..errors import WebError
from ..services import WEB, Services
from ..streams import EventStream
from .recipe import NewReply, Recipe, WrittenReply, WrittenToken
from .views import summary_view, token_view


class ReplyRoutes:
    """The routes that use the model."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._chat = services.chat

    async def write(self, request: web.Request) -> web.StreamResponse:
        """Stream a new reply, or a branch of an earlier one."""
        recipe = await self._with_choice(await read_body(request, NewReply))
        pipeline, asked = await self._request(recipe)
        require_traceable(pipeline, len(asked.prefix) + asked.max_tokens)
        narrator = _Narrator(asked, recipe.chosen_at)
        events = self._services.generate(asked, self._model(recipe))
        stream = await EventStream.open(request)
        async with contextlib.aclosing(events):
            async for event in events:
                for told in narrator.tell(event):
                    await stream.send(told)
        return stream

    async def redraw(self, request: web.Request) -> web.Response:
        """One token's candidates under other steps."""
        body = await read_body(request, WrittenToken)
        pipeline, redrawn = await self._redraw(body, body.index)
        assert redrawn.trace
        draw = Draw(
            pipeline.names,
            redrawn.trace,
            bytes.fromhex(body.pending),
            body.index in body.chosen_at,
            body.index in body.route.assigned and redrawn.trace.drawn == redrawn.trace.token,
        )
        return web.json_response({"steps": pipeline.names, "token": token_view(draw, body.index)})

    async def first_change(self, request: web.Request) -> web.Response:
        """The first token that other steps would draw differently, if there is one."""
        pipeline, redrawn = await self._redraw(await read_body(request, WrittenReply), None)
        token = None
        if redrawn.trace and redrawn.index is not None:
            token = token_view(Draw(pipeline.names, redrawn.trace), redrawn.index)
        change = {"steps": pipeline.names, "token": token, "is_certain": redrawn.is_certain}
        return web.json_response(change)

    async def _redraw(
        self, body: WrittenReply, index: int | None
    ) -> tuple[ParsedPipeline, Redrawn]:
        pipeline, asked = await self._request(body)
        async with self._services.requester() as requester:
            asked = dataclasses.replace(asked, conversation=requester.person)
            redraw = Redraw(asked, body.token_ids, body.route, index)
            redrawn = await self._services.generator.redraw(redraw, requester, self._model(body))
        return pipeline, redrawn

    async def _request(self, recipe: Recipe) -> tuple[ParsedPipeline, Request]:
        limit = self._chat.config.current.max_tokens_limit
        if recipe.max_tokens > limit:
            raise WebError(tr("A reply may have {limit:,} tokens (max_tokens_limit).", limit=limit))
        # The page has had this text parsed, so the answer is remembered. The shield is for the
        # case that it is not: a parse that is given up costs the sandbox a restart.
        pipeline = await asyncio.shield(self._chat.plugins.parse_saved(WEB, recipe.pipeline))
        return pipeline, await self._services.with_named_values(recipe.as_request(pipeline.text))

    async def _with_choice(self, recipe: NewReply) -> Recipe:
        """The recipe with the tokens that a person chose at the end of its prefix."""
        chosen = () if recipe.candidate is None else (recipe.candidate,)
        if recipe.typed:
            generator = self._services.generator
            chosen += (await generator.tokenize(recipe.typed, self._model(recipe))).ids
        kept, prefix = len(recipe.prefix), (*recipe.prefix, *chosen)
        changes = {
            "prefix": prefix,
            "chosen_at": (*recipe.chosen_at, *range(kept, len(prefix))),
            "route": recipe.route.before(kept).settled_at(len(prefix)),
        }
        return recipe.model_copy(update=changes)

    def _model(self, recipe: Recipe) -> str:
        models = self._chat.models
        return values.model(recipe.model or models.default, models.entries)


class _Narrator:
    """Turns one reply's events into those that the page reads."""

    def __init__(self, request: Request, chosen_at: tuple[int, ...]) -> None:
        self._request = request
        self._traces: list[TokenTrace] = []
        self._explanation = Explanation(
            request.pipeline, request.seed, self._traces, chosen_at, route=request.route
        )

    def tell(self, event: Event) -> Iterator[dict[str, Any]]:
        match event:
            case Queued():
                yield {"type": "queued", "position": event.position}
            case Searching():
                yield {"type": "waiting", "text": describe_search(event)}
            case Started():
                self._update(companion_steps=event.companion_steps)
                yield {
                    "type": "started",
                    "prefix": self._request.prefix,
                    "chosen_at": self._explanation.chosen_at,
                    "route": _route_view(self._request.route),
                }
            case TokenTrace():
                self._traces.append(event)
                yield self._token(len(self._traces) - 1)
            case Text():
                yield {"type": "text", "text": event.text}
            case WasReasoning():
                yield {"type": "was_reasoning"}
            case Detour():
                yield {"type": "detour", "detour": _detour_view(event)}
            case Finished():
                yield from self._finish(event)
            case Failed():
                raise WebError.from_failure(event)

    def _finish(self, finished: Finished) -> Iterator[dict[str, Any]]:
        route = finished.route
        self._update(route=route)
        # Only now is it known which tokens a population named without a draw.
        for index in route.assigned:
            if len(self._request.prefix) <= index < len(self._traces):
                yield self._token(index)
        yield {
            "type": "finished",
            "route": _route_view(route),
            "summary": summary_view(self._explanation, finished),
        }

    def _token(self, index: int) -> dict[str, Any]:
        return {"type": "token", "token": token_view(self._explanation.draw(index), index)}

    def _update(self, **fields: Any) -> None:
        self._explanation = dataclasses.replace(self._explanation, **fields)


def _detour_view(detour: Detour) -> dict[str, Any]:
    return dataclasses.asdict(detour) | {"piece": visible(detour.text)}


def _route_view(route: Route) -> dict[str, Any]:
    return dataclasses.asdict(route) | {"detours": [_detour_view(each) for each in route.detours]}
