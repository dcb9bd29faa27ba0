"""How to ask each kind of server for a reply, and how to read its answer."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote, urlsplit

from ...config.servers import RemoteOptions
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.steps.words import LogitBias
from ..errors import RequestError
from . import samplers
from .server import UNREADABLE, Server, ServerError
from .translation import Fields, Translator

T = TypeVar("T", str, int, list[Any], dict[str, Any])


@dataclass(frozen=True)
class Chunk:
    """One message of a streamed reply. What it does not tell is empty or 0."""

    text: str
    reasoning: str
    finish: str
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int


@dataclass(frozen=True)
class Question:
    """What one try asks of a server, in no dialect yet."""

    turns: list[dict[str, str]]
    sampling: Fields
    seed: int
    max_tokens: int
    window: int


class OpenAi:
    """Any OpenAI-compatible chat endpoint. The other dialects say how they differ."""

    translator: ClassVar[type[Translator]] = samplers.OpenAiSampler
    chat_path = "/chat/completions"

    def __init__(self, options: RemoteOptions) -> None:
        self._options = options

    @property
    def root(self) -> str:
        """People paste a server's address with or without the route."""
        url = self._options.url.removesuffix("/chat/completions")
        return url if urlsplit(url).path else f"{url}/v1"

    async def probe(self, server: Server) -> int:
        """Check that the server is there. Returns its window, or 0 if it does not say."""
        try:
            await server.ask("/models")
        except ServerError as error:
            # Not every service lists its models, or lets every key do so.
            if error.status not in (400, 403, 404, 405, 501):
                raise
        return 0

    async def check(self, server: Server, pipeline: Pipeline) -> None:
        """Raise RequestError if the server would misread the pipeline."""

    def body(self, question: Question) -> Fields:
        options = self._options
        body = {
            "seed": question.seed,
            "stream_options": {"include_usage": True},
            "chat_template_kwargs": options.template_arguments or None,
        }
        return {
            "model": options.model,
            "messages": question.turns,
            "stream": True,
            options.max_tokens_field: question.max_tokens,
            **{k: v for k, v in body.items() if v is not None and k not in options.omit_fields},
            **question.sampling,
        }

    def read(self, message: Any) -> Chunk:
        choice = next(iter(_find(list, message, "choices")), None)
        said = _find(dict, choice, "delta") or _find(dict, choice, "message")
        usage = _find(dict, message, "usage")
        return Chunk(
            text=_find(str, said, "content") or _find(str, said, "refusal"),
            reasoning=_find(str, said, "reasoning_content") or _find(str, said, "reasoning"),
            finish=_find(str, choice, "finish_reason"),
            prompt_tokens=_find(int, usage, "prompt_tokens"),
            cached_tokens=_find(int, usage, "prompt_tokens_details", "cached_tokens"),
            reply_tokens=_find(int, usage, "completion_tokens"),
        )


class Vllm(OpenAi):
    """vLLM, which lists each model with its context window."""

    translator = samplers.VllmSampler

    async def probe(self, server: Server) -> int:
        listed = _find(list, await server.ask("/models"), "data")
        windows = {_find(str, entry, "id"): _find(int, entry, "max_model_len") for entry in listed}
        if (name := self._options.model) not in windows:
            hint = did_you_mean(name, windows) or f" It has: {clip(', '.join(windows), 200)}."
            raise ServerError(f"The model's server has no model called {name}.{hint}")
        return windows[name]


class LlamaServer(OpenAi):
    """The server of llama.cpp."""

    translator = samplers.LlamaServerSampler
    chat_path = "/v1/chat/completions"

    @property
    def root(self) -> str:
        return super().root.removesuffix("/v1")

    async def probe(self, server: Server) -> int:
        properties = await server.ask(f"/props?model={quote(self._options.model, safe='')}")
        return _find(int, properties, "default_generation_settings", "n_ctx")

    async def check(self, server: Server, pipeline: Pipeline) -> None:
        # Given text of several tokens, the server would bias each of them.
        keys = [
            key for step in pipeline.steps if isinstance(step, LogitBias) for key in step.biases
        ]
        for key in keys:
            if samplers.token_id(key) is None:
                body = {"model": self._options.model, "content": key, "parse_special": False}
                count = len(_find(list, await server.ask("/tokenize", body), "tokens"))
                if count != 1:
                    raise RequestError(f'logit_bias: "{key}" is not one token but {count}.')


class Ollama(OpenAi):
    """Ollama's native API. Its OpenAI route silently ignores top_k and others."""

    translator = samplers.OllamaSampler
    chat_path = "/api/chat"

    @property
    def root(self) -> str:
        return super().root.removesuffix("/v1").removesuffix("/api/chat").removesuffix("/api")

    async def probe(self, server: Server) -> int:
        facts = _find(
            dict, await server.ask("/api/show", {"model": self._options.model}), "model_info"
        )
        return _find(int, facts, f"{_find(str, facts, 'general.architecture')}.context_length")

    def body(self, question: Question) -> Fields:
        limits = {"num_predict": question.max_tokens, "num_ctx": question.window}
        return {
            "model": self._options.model,
            "messages": question.turns,
            "stream": True,
            # Otherwise Ollama cuts a long prompt, and tells only its own log.
            "truncate": False,
            "options": {**question.sampling, **limits, "seed": question.seed},
        }

    def read(self, message: Any) -> Chunk:
        ending = _find(str, message, "done_reason") or "stop"
        return Chunk(
            text=_find(str, message, "message", "content"),
            reasoning=_find(str, message, "message", "thinking"),
            finish=ending if _find(int, message, "done") else "",
            prompt_tokens=_find(int, message, "prompt_eval_count"),
            cached_tokens=0,
            reply_tokens=_find(int, message, "eval_count"),
        )


DIALECTS = {"openai": OpenAi, "vllm": Vllm, "llama-server": LlamaServer, "ollama": Ollama}


def _find(kind: type[T], value: Any, *path: str) -> T:
    """The value at a path of keys. If it is missing or null, the empty one of its kind."""
    for key in path:
        if value is not None and not isinstance(value, dict):
            raise ServerError(UNREADABLE)
        value = value.get(key) if value else None
    if value is not None and not isinstance(value, kind):
        raise ServerError(UNREADABLE)
    return value or kind()
