"""Checks the arguments of `generate`, and makes requests of them."""

import dataclasses
import operator
import secrets
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ...config.schema import DEFAULT_PIPELINE, Config
from ...config.text import storable
from ...strategies.errors import did_you_mean
from ..errors import RequestError
from ..request import MOST_LOGPROBS, Message, RawText, Request, split_system
from .pipelines import PipelineLike, PluginPaths, by_name, resolve_pipeline

# Messages to answer, or text or token ids to continue.
Prompt = Sequence[Mapping[str, str]] | str | Sequence[int]

_SHAPES = 'text, token ids, or a list such as [{"role": "user", "content": "Hi"}]'


class Options(TypedDict, total=False):
    """The keyword arguments of `generate` and its other forms. docs/python.md describes them."""

    pipeline: PipelineLike
    seed: int | None
    max_tokens: int
    stop: str | Sequence[str]
    thinking: bool | None
    prefix: str | Sequence[int]
    logprobs: int | None
    prompt_logprobs: bool
    explain: bool
    files: Mapping[str, str]
    secrets: Mapping[str, str]


class _Checked(BaseModel):
    """The options, with their defaults."""

    pipeline: Any = DEFAULT_PIPELINE
    seed: int | None = None
    max_tokens: int = Field(Config.model_fields["max_tokens"].default, ge=0)
    stop: Annotated[
        tuple[str, ...], BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop)
    ] = ()
    thinking: bool | None = None
    prefix: Any = ()
    logprobs: int | None = Field(None, ge=0, le=MOST_LOGPROBS, strict=True)
    prompt_logprobs: bool = False
    explain: bool = False
    files: dict[str, str] = {}
    secrets: dict[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Order:
    """A request, and the start of its reply, which only the model can tokenize."""

    request: Request
    prefix: RawText


def make_orders(
    prompts: Iterable[Prompt], options: Mapping[str, Any], plugins: PluginPaths
) -> list[Order]:
    """An order for each prompt. Raises TypeError for an unknown option, or else RequestError."""
    require_known(options, _Checked.model_fields, 'Sampling is set in pipeline="top_k(50)".')
    try:
        checked = _Checked(**options)
    except ValidationError as error:
        raise RequestError(first_problem(error)) from None
    pipeline, files = resolve_pipeline(checked.pipeline, plugins)
    prefix = raw_text(checked.prefix, "prefix must be text or token ids.")
    common = Request(
        conversation="",
        pipeline=pipeline,
        seed=0,
        max_tokens=checked.max_tokens,
        stop=tuple(map(storable, checked.stop)),
        trim=False,
        label_speakers=False,
        trace=checked.explain,
        logprobs=checked.logprobs,
        prompt_logprobs=checked.prompt_logprobs,
        thinking=checked.thinking,
        files=tuple(by_name({**files, **checked.files}).items()),
        secrets=tuple(by_name(checked.secrets).items()),
    )
    return [Order(_for_prompt(common, prompt, checked.seed), prefix) for prompt in prompts]


def require_known(names: Iterable[str], known: Iterable[str], otherwise: str) -> None:
    for name in sorted({*names} - {*known}):
        hint = did_you_mean(name, known) or f" {otherwise}"
        raise TypeError(f"There is no argument called {name}.{hint}")


def first_problem(error: ValidationError) -> str:
    """One sentence on a refused argument. It leaves out the value, which may be a secret."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."


def raw_text(value: Any, refusal: str) -> RawText:
    """Text, or ids from any sequence of integers, such as a tensor."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, bytes):
        raise RequestError(refusal)
    try:
        return tuple(map(operator.index, value))
    except TypeError:
        raise RequestError(refusal) from None


def _for_prompt(common: Request, prompt: Any, seed: int | None) -> Request:
    # The queue runs one request of a conversation at a time, and these have no order.
    request = dataclasses.replace(
        common, conversation=uuid.uuid4().hex, seed=secrets.randbits(32) if seed is None else seed
    )
    if isinstance(prompt, Sequence) and prompt and isinstance(prompt[0], Mapping):
        system, messages = split_system([_message(*pair) for pair in enumerate(prompt, start=1)])
        return dataclasses.replace(request, system=system, messages=messages)
    return dataclasses.replace(request, prompt=raw_text(prompt, f"A prompt must be {_SHAPES}."))


def _message(number: int, message: Any) -> Message:
    match message:
        case {"role": "system" | "user" | "assistant" as role, "content": str(text)}:
            return Message(role, storable(text))
        case _:
            raise RequestError(
                f'Message {number} needs a "role" of "system", "user" or "assistant", and text '
                'as its "content".'
            )
