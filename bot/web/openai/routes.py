"""The routes under /v1: OpenAI's, and those of text-generation-webui that SillyTavern calls."""

from aiohttp import web
from pydantic import Field, StrictInt

from ....model.events import Tokenized
from ....model.request import RawText
from ..bodies import Body, read_body
from ..services import Services
from .chat import chat_choices
from .completions import completion_choices
from .fields import ChatBody, CompletionBody
from .models import find_model, list_models
from .responses import Completion

# Characters to encode, or tokens to decode. The worker generates nothing meanwhile.
MAX_TO_TOKENIZE = 500_000


class _Text(Body):
    text: str = Field(max_length=MAX_TO_TOKENIZE)
    model: str = ""


class _Tokens(Body):
    tokens: list[StrictInt] = Field(max_length=MAX_TO_TOKENIZE, fail_fast=True)
    model: str = ""


class OpenAIRoutes:
    """The API's handlers."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._models = services.generator.models

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/models", self._list_models),
            web.get("/v1/models/{id:.+}", self._show_model),
            web.post("/v1/chat/completions", self._chat),
            web.post("/v1/completions", self._complete),
            web.post("/v1/internal/encode", self._encode),
            web.post("/v1/internal/decode", self._decode),
            web.post("/v1/internal/token-count", self._count_tokens),
            web.get("/v1/internal/model/info", self._model_info),
        ]

    async def _list_models(self, request: web.Request) -> web.Response:
        data = [served.as_json(self._models) for served in await list_models(self._services)]
        return web.json_response({"object": "list", "data": data})

    async def _show_model(self, request: web.Request) -> web.Response:
        served = await find_model(self._services, request.match_info["id"])
        return web.json_response(served.as_json(self._models))

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        body = await read_body(request, ChatBody, with_pictures=True)
        served = await find_model(self._services, body.model)
        choices = await chat_choices(self._services, body, served)
        return await Completion(self._services, body, served, choices).respond(request)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await read_body(request, CompletionBody)
        served = await find_model(self._services, body.model)
        choices = await completion_choices(self._services, body, served)
        return await Completion(self._services, body, served, choices).respond(request)

    async def _encode(self, request: web.Request) -> web.Response:
        body = await read_body(request, _Text)
        ids = (await self._tokenize(body.text, body.model)).ids
        return web.json_response({"tokens": ids, "length": len(ids)})

    async def _decode(self, request: web.Request) -> web.Response:
        body = await read_body(request, _Tokens)
        tokenized = await self._tokenize(tuple(body.tokens), body.model)
        return web.json_response({"text": tokenized.text})

    async def _count_tokens(self, request: web.Request) -> web.Response:
        body = await read_body(request, _Text)
        return web.json_response({"length": len((await self._tokenize(body.text, body.model)).ids)})

    async def _model_info(self, request: web.Request) -> web.Response:
        return web.json_response({"model_name": self._models.default, "lora_names": []})

    async def _tokenize(self, text: RawText, model: str) -> Tokenized:
        served = await find_model(self._services, model)
        return await self._services.generator.tokenize(text, served.model)
