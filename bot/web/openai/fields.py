"""The bodies of the requests that generate. Sampler fields stay as they came, among the extras."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    model_validator,
)

from ....config.schema import MAX_STOP_CHARACTERS
from ....model.request import MOST_LOGPROBS, RawText
from ....strategies.errors import clip
from ..bodies import Body

MAX_CHOICES = 256
MAX_MESSAGES = 10_000
MAX_STOP_STRINGS = 64

_NO_TOOLS = "tool calls are not supported, so switch them off in the client"
# The fields that ask for a missing feature, unless they are empty or false.
_UNSUPPORTED = {
    "tools": _NO_TOOLS,
    "functions": _NO_TOOLS,
    "audio": "replies are text only",
    "web_search_options": "web search is not supported",
    "suffix": "filling in the middle is not supported",
    "continue_final_message": "continue a text with /v1/completions",
    "continue_": "continue a text with /v1/completions",
}


def _as_stop_strings(value: Any) -> Any:
    listed = [value] if isinstance(value, str) else value
    return [stop for stop in listed if stop != ""] if isinstance(listed, list) else listed


@dataclass(frozen=True)
class PictureUrl:
    """A picture that is yet to be decoded."""

    url: str


def _as_parts(content: Any) -> tuple[str | PictureUrl, ...]:
    """A message's parts, from a string or a list."""
    if content is None or isinstance(content, str):
        return (content or "",)
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise ValueError("it must be a string or a list of parts")
    return tuple(map(_as_part, content))


def _as_part(part: dict[str, Any]) -> str | PictureUrl:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return PictureUrl(url)
        case {"type": "text"}:
            raise ValueError("a part of the type text needs a string called text")
        case {"type": "image_url"}:
            raise ValueError("a part of the type image_url needs a string in image_url.url")
    kind = clip(str(part.get("type")))
    raise ValueError(f"only text and image_url are supported, and not {kind}")


def _as_role(role: Any) -> Any:
    if role in ("tool", "function"):
        raise ValueError(_NO_TOOLS)
    return "system" if role == "developer" else role


def _as_prompts(value: Any) -> list[RawText]:
    def is_ids(item: Any) -> bool:
        return isinstance(item, list) and all(type(token) is int for token in item)

    batch = [value] if isinstance(value, str) or is_ids(value) else value
    if not isinstance(batch, list) or not all(isinstance(p, str) or is_ids(p) for p in batch):
        raise ValueError("it must be a string, a list of token ids, or a list of either")
    return [prompt if isinstance(prompt, str) else tuple(prompt) for prompt in batch]


Alternatives = Annotated[int, Field(ge=0, le=MOST_LOGPROBS)]
StopString = Annotated[str, StringConstraints(max_length=MAX_STOP_CHARACTERS)]


class StreamOptions(Body):
    include_usage: bool | None = None


class NamedSchema(Body):
    definition: dict[str, Any] | None = Field(None, alias="schema")


class ResponseFormat(NamedSchema):
    """OpenAI has the schema inside `json_schema`, and llama-server beside the type."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _has_schema(self) -> Self:
        if self.type == "json_schema" and self._given is None:
            raise ValueError("the type json_schema needs json_schema.schema")
        return self

    @property
    def _given(self) -> dict[str, Any] | None:
        return (self.json_schema or self).definition

    def as_fields(self) -> dict[str, Any]:
        """The sampler fields that mean the same."""
        if self.type == "text":
            return {}
        schema = {"type": "object"} if self._given is None else self._given
        return {"json_schema": schema, "json_schema_allow_empty": True}


class GenerationBody(Body):
    """What chat completions and completions have in common."""

    model_config = ConfigDict(extra="allow")

    model: str = Field("", max_length=1000)
    pipeline: str = ""
    # -1 is as many as are allowed.
    max_tokens: int | None = Field(
        None,
        ge=-1,
        validation_alias=AliasChoices(
            "max_completion_tokens", "max_tokens", "max_new_tokens", "n_predict"
        ),
    )
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    best_of: int = 1
    # A negative one is drawn at random.
    seed: int = Field(-1, lt=2**64)
    stop: Annotated[list[StopString], BeforeValidator(_as_stop_strings)] = Field(
        default=[],
        max_length=MAX_STOP_STRINGS,
        validation_alias=AliasChoices("stop", "stopping_strings"),
    )
    response_format: ResponseFormat | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    return_token_ids: bool = False

    @property
    def sampler_fields(self) -> dict[str, Any]:
        extra = self.model_extra or {}
        return extra | (self.response_format.as_fields() if self.response_format else {})

    def unsupported(self) -> tuple[str, str] | None:
        """A field that asks for what the server cannot do, and a remark on it."""
        extra = self.model_extra or {}
        if self.best_of > self.n:
            return "best_of", "end the pipeline in best_of_n instead"
        may_call_tools = extra.get("tool_choice", extra.get("function_call")) != "none"
        for name, remark in _UNSUPPORTED.items():
            if extra.get(name) and (may_call_tools or remark != _NO_TOOLS):
                return name, remark
        return None


class ChatMessage(Body):
    role: Annotated[Literal["system", "user", "assistant"], BeforeValidator(_as_role)]
    content: Annotated[tuple[str | PictureUrl, ...], PlainValidator(_as_parts)] = ()
    tool_calls: Any = None

    @model_validator(mode="after")
    def _calls_no_tool(self) -> Self:
        if self.tool_calls:
            raise ValueError(_NO_TOOLS)
        return self

    @model_validator(mode="after")
    def _has_pictures_only_from_a_user(self) -> Self:
        if self.role != "user" and any(isinstance(part, PictureUrl) for part in self.content):
            raise ValueError("only a user's message may have pictures")
        return self

    @property
    def text(self) -> str:
        return "".join(part for part in self.content if isinstance(part, str))


class TemplateArguments(Body):
    enable_thinking: bool | None = None


class ChatBody(GenerationBody):
    """The body of /v1/chat/completions."""

    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    logprobs: bool = False
    top_logprobs: Alternatives = 0
    # OpenAI's switch for reasoning, text-generation-webui's and llama-server's.
    reasoning_effort: str = ""
    enable_thinking: bool | None = None
    chat_template_kwargs: TemplateArguments = TemplateArguments()

    def thinking(self, default: bool | None) -> bool | None:
        by_effort = self.reasoning_effort != "none" if self.reasoning_effort else None
        switches = (self.chat_template_kwargs.enable_thinking, self.enable_thinking, by_effort)
        return next((switch for switch in switches if switch is not None), default)


class CompletionBody(GenerationBody):
    """The body of /v1/completions."""

    prompt: Annotated[list[RawText], BeforeValidator(_as_prompts)]
    echo: bool = False
    logprobs: Annotated[
        Alternatives | None, BeforeValidator(lambda value: None if value is False else value)
    ] = None
    add_bos_token: bool = True

    @model_validator(mode="after")
    def _is_small_batch(self) -> Self:
        if (count := len(self.prompt) * self.n) > MAX_CHOICES:
            raise ValueError(f"prompts times n may be {MAX_CHOICES}, and here that is {count:,}")
        return self
