"""How to ask each kind of server for a reply, and how to read its answer."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote, urlsplit

from ...config.language import marked, tr
from ...config.servers import RemoteOptions
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.steps.words import LogitBias
from ..errors import RequestError
from ..parts import Part, pictures_in, text_in
from ..prompt.speakers import Turn
from . import samplers
from .constraints import Fields
from .quirks import Quirks
from .server import UNREADABLE, Server, ServerError
from .translation import Translation, Translator

T = TypeVar("T", str, bool, list[Any], dict[str, Any])

# Above any model's context window.
_LARGEST_COUNT = 2**24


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

    turns: list[Turn]
    sampling: Translation
    seed: int
    max_tokens: int
    window: int
    thinking: bool | None

    @property
    def picture_count(self) -> int:
        return sum(len(pictures_in(turn["content"])) for turn in self.turns)


@dataclass(frozen=True)
class Reported:
    """What a server tells of its model. The defaults stand for what it does not tell."""

    window: int = 0
    is_text_only: bool = False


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

    async def probe(self, server: Server) -> Reported:
        """Check that the server is there."""
        try:
            await server.ask("/models")
        except ServerError as error:
            # Not every service lists its models, or lets every key do so.
            if error.status not in (400, 403, 404, 405, 501):
                raise
        return Reported()

    async def check(self, server: Server, pipeline: Pipeline) -> None:
        """Raise RequestError if the server would misread the pipeline."""

    def body(self, question: Question, quirks: Quirks) -> Fields:
        options = self._options
        fields = {
            **question.sampling.fields,
            **self._thinking_fields(question.thinking, quirks),
            "seed": question.seed,
            "stream_options": {"include_usage": True},
        }
        is_renamed = quirks.needs_max_completion_tokens
        limit_field = "max_completion_tokens" if is_renamed else options.max_tokens_field
        return {
            "model": options.model,
            "messages": list(map(self._message, question.turns)),
            "stream": True,
            limit_field: question.max_tokens,
            **self._accepted(fields, question, quirks),
        }

    def read(self, message: Any) -> Chunk:
        choice = next(iter(_find(list, message, "choices")), None)
        said = _find(dict, choice, "delta") or _find(dict, choice, "message")
        text, thought = _content(said)
        return Chunk(
            text=text or _find(str, said, "refusal"),
            reasoning=thought
            or _find(str, said, "reasoning_content")
            or _find(str, said, "reasoning"),
            finish=_find(str, choice, "finish_reason"),
            prompt_tokens=_count(message, "usage", "prompt_tokens"),
            cached_tokens=_count(message, "usage", "prompt_tokens_details", "cached_tokens"),
            reply_tokens=_count(message, "usage", "completion_tokens"),
        )

    def _message(self, turn: Turn) -> Fields:
        # Not every server takes a list of parts, so text alone stays a string.
        content = turn["content"]
        sent = content if isinstance(content, str) else list(map(_as_openai_part, content))
        return {"role": turn["role"], "content": sent}

    def _thinking_fields(self, thinking: bool | None, quirks: Quirks) -> Fields:
        if thinking is None:
            return {}
        return {"reasoning_effort": "medium" if thinking else quirks.least_effort}

    def _accepted(self, fields: Fields, question: Question, quirks: Quirks) -> Fields:
        left_out = quirks.left_out(question.sampling).union(self._options.omit_fields)
        return {key: value for key, value in fields.items() if key not in left_out}


class _TemplateServer(OpenAi):
    """A server that hands arguments to the model's own chat template."""

    def _thinking_fields(self, thinking: bool | None, quirks: Quirks) -> Fields:
        arguments = dict(self._options.template_arguments)
        if thinking is not None:
            # Qwen, GLM and SmolLM3 read the first; DeepSeek and Granite read the second.
            arguments |= {"enable_thinking": thinking, "thinking": thinking}
        return {"chat_template_kwargs": arguments} if arguments else {}


class Vllm(_TemplateServer):
    """vLLM, which lists each model with its context window."""

    translator = samplers.VllmSampler

    def body(self, question: Question, quirks: Quirks) -> Fields:
        body = super().body(question, quirks)
        if "min_tokens" in body:
            # vLLM refuses a minimum above the limit.
            body["min_tokens"] = min(body["min_tokens"], question.max_tokens)
        return body

    async def probe(self, server: Server) -> Reported:
        listed = _find(list, await server.ask("/models"), "data")
        windows = {_find(str, entry, "id"): _count(entry, "max_model_len") for entry in listed}
        if (name := self._options.model) not in windows:
            hint = did_you_mean(name, windows) or f" It has: {clip(', '.join(windows), 200)}."
            message = marked("The model's server has no model called {name}.{hint}")
            raise ServerError(message, {"name": name, "hint": hint})
        return Reported(windows[name])


class LlamaServer(_TemplateServer):
    """The server of llama.cpp."""

    translator = samplers.LlamaServerSampler
    chat_path = "/v1/chat/completions"

    @property
    def root(self) -> str:
        return super().root.removesuffix("/v1")

    async def probe(self, server: Server) -> Reported:
        properties = await server.ask(f"/props?model={quote(self._options.model, safe='')}")
        is_text_only = _find(dict, properties, "modalities").get("vision") is False
        return Reported(_count(properties, "default_generation_settings", "n_ctx"), is_text_only)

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
                    raise RequestError(
                        tr(
                            'logit_bias: "{key}" is not one token but {count}.',
                            key=key,
                            count=count,
                        )
                    )


class Ollama(OpenAi):
    """Ollama's native API. Its OpenAI route silently ignores top_k and others."""

    translator = samplers.OllamaSampler
    chat_path = "/api/chat"

    @property
    def root(self) -> str:
        return super().root.removesuffix("/v1").removesuffix("/api/chat").removesuffix("/api")

    async def probe(self, server: Server) -> Reported:
        shown = await server.ask("/api/show", {"model": self._options.model})
        facts, abilities = _find(dict, shown, "model_info"), _find(list, shown, "capabilities")
        window = _count(facts, f"{_find(str, facts, 'general.architecture')}.context_length")
        return Reported(window, is_text_only=bool(abilities) and "vision" not in abilities)

    def body(self, question: Question, quirks: Quirks) -> Fields:
        limits = {"num_predict": question.max_tokens, "num_ctx": question.window}
        sampling = {**question.sampling.fields, "seed": question.seed}
        required = {key: sampling.pop(key) for key in question.sampling.required}
        thinking = {} if question.thinking is None else {"think": question.thinking}
        return {
            "model": self._options.model,
            "messages": list(map(self._message, question.turns)),
            "stream": True,
            # Otherwise Ollama cuts a long prompt, and tells only its own log.
            "truncate": False,
            "options": self._accepted(sampling, question, quirks) | limits,
            **self._accepted(thinking, question, quirks),
            **required,
        }

    def read(self, message: Any) -> Chunk:
        ending = _find(str, message, "done_reason") or "stop"
        return Chunk(
            text=_find(str, message, "message", "content"),
            reasoning=_find(str, message, "message", "thinking"),
            finish=ending if _find(bool, message, "done") else "",
            prompt_tokens=_count(message, "prompt_eval_count"),
            cached_tokens=0,
            reply_tokens=_count(message, "eval_count"),
        )

    def _message(self, turn: Turn) -> Fields:
        """Ollama takes a message's pictures beside its text, and shows them before it."""
        text = text_in(turn["content"])
        images = [picture.as_base64 for picture in pictures_in(turn["content"])]
        return {"role": turn["role"], "content": text} | ({"images": images} if images else {})


DIALECTS = {"openai": OpenAi, "vllm": Vllm, "llama-server": LlamaServer, "ollama": Ollama}


def _as_openai_part(part: Part) -> Fields:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.as_data_url}}


def _content(said: dict[str, Any]) -> tuple[str, str]:
    """A message's text and thought. Mistral sends them as a list of parts."""
    parts = said.get("content")
    if not isinstance(parts, list):
        return _find(str, said, "content"), ""
    thoughts = [thought for part in parts for thought in _find(list, part, "thinking")]
    return (
        "".join(_find(str, part, "text") for part in parts),
        "".join(_find(str, thought, "text") for thought in thoughts),
    )


def _count(value: Any, *path: str) -> int:
    """The count at a path of keys, or 0 if it makes no sense. A reply never fails for a count."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value <= _LARGEST_COUNT else 0


def _find(kind: type[T], value: Any, *path: str) -> T:
    """The value at a path of keys. If it is missing or null, the empty one of its kind."""
    for key in path:
        if value is not None and not isinstance(value, dict):
            raise ServerError(UNREADABLE)
        value = value.get(key) if value else None
    if value is not None and not isinstance(value, kind):
        raise ServerError(UNREADABLE)
    return value or kind()
