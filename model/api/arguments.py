"""Checks the arguments of `generate`, and makes requests of them."""

import dataclasses
import operator
import secrets
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ...config.pictures import PictureError
from ...config.schema import DEFAULT_PIPELINE, Config
from ...config.text import storable
from ...strategies.errors import did_you_mean
from ..errors import RequestError
from ..parts import Part, from_given_parts
from ..request import MOST_LOGPROBS, Message, RawText, Request, split_system
from .pictures import PICTURE_TYPES, read_picture_part
from .pipelines import PipelineLike, PluginPaths, by_name, resolve_pipeline

# Messages to answer, or text or token ids to continue.
Prompt = Sequence[Mapping[str, str]] | str | Sequence[int]

_SHAPES = 'text, token ids, or a list such as [{"role": "user", "content": "Hi"}]'


class Options(TypedDict, total=False):
    """The keyword arguments of `generate` and its other forms. docs/python.md describes them."""

    pipeline: PipelineLike | None
    seed: int | None
    max_tokens: int | None
    stop: str | Sequence[str] | None
    thinking: bool | None
    prefix: str | Sequence[int] | None
    logprobs: int | None
    prompt_logprobs: bool
    explain: bool
    files: Mapping[str, str] | None
    secrets: Mapping[str, str] | None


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


class OrderMaker:
    """Checked options, which make an order of each prompt.

    It raises TypeError for an unknown option, and RequestError for any other bad input.
    """

    def __init__(self, options: Mapping[str, Any], plugins: PluginPaths) -> None:
        require_known(options, _Checked.model_fields, 'Sampling is set in pipeline="top_k(50)".')
        given = {name: value for name, value in options.items() if value is not None}
        try:
            checked = _Checked(**given)
        except ValidationError as error:
            raise RequestError(first_problem(error)) from None
        pipeline, files = resolve_pipeline(checked.pipeline, plugins)
        self._seed = checked.seed
        self._prefix = raw_text(checked.prefix, "prefix must be text or token ids.")
        self._common = Request(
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

    def order(self, prompt: Any, seed: int | None = None) -> Order:
        if seed is None:
            seed = secrets.randbits(32) if self._seed is None else self._seed
        # The queue runs one request of a conversation at a time, and these have no order.
        request = dataclasses.replace(
            self._common, conversation=uuid.uuid4().hex, seed=operator.index(seed)
        )
        if isinstance(prompt, Sequence) and prompt and isinstance(prompt[0], Mapping):
            system, messages = split_system([_message(*pair) for pair in enumerate(prompt, 1)])
            request = dataclasses.replace(request, system=system, messages=messages)
        else:
            text = raw_text(prompt, f"A prompt must be {_SHAPES}.")
            request = dataclasses.replace(request, prompt=text)
        return Order(request, self._prefix)

    def batch(self, prompts: Iterable[Prompt], seeds: Iterable[int] | None) -> list[Order]:
        if isinstance(prompts, str):
            raise RequestError("A batch takes a list of prompts. For one prompt, use generate().")
        listed = list(prompts)
        each = [None] * len(listed) if seeds is None else list(seeds)
        if len(each) != len(listed):
            raise RequestError(f"Give a seed for each prompt: {len(listed)}, and not {len(each)}.")
        orders = []
        for index, (prompt, seed) in enumerate(zip(listed, each, strict=True)):
            try:
                orders.append(self.order(prompt, seed))
            except RequestError as error:
                raise in_batch(index, error) from None
        return orders


def in_batch(index: int, error: RequestError) -> RequestError:
    """The error, with the place of its prompt."""
    return RequestError(f"prompts[{index}]: {error}", error.code, error.step)


def require_known(names: Iterable[str], known: Iterable[str], advice: str) -> None:
    for name in sorted({*names} - {*known}):
        # Stricter than usual, since top_k is no slip for stop.
        hint = did_you_mean(name, known, cutoff=0.75) or f" {advice}"
        raise TypeError(f"There is no argument called {name}.{hint}")


def first_problem(error: ValidationError) -> str:
    """One sentence on a refused argument. It leaves out the value, which may be a secret."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."


def raw_text(value: Any, refusal: str) -> RawText:
    """Text, or ids from any sequence of integers, such as a tensor."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, bytes | bytearray):
        raise RequestError(refusal)
    shape = getattr(value, "shape", ())
    if len(shape) > 1:
        # A tokenizer gives its tensors as a batch of one row.
        if shape[0] != 1:
            raise RequestError(refusal)
        value = value[0]
    try:
        return tuple(map(operator.index, value))
    except TypeError:
        raise RequestError(refusal) from None


def _message(number: int, message: Any) -> Message:
    match message:
        case {"role": "developer"}:
            return _message(number, {**message, "role": "system"})
        case {"role": "system" | "user" | "assistant" as role, "content": str(text)}:
            return Message(role, storable(text))
        case {"role": "system" | "user" | "assistant" as role, "content": [*parts]}:
            return Message(role, from_given_parts([_part(number, role, part) for part in parts]))
        case _:
            raise _malformed(number)


def _part(number: int, role: str, part: Any) -> Part:
    match part:
        case {"type": "text", "text": str(text)}:
            return storable(text)
        case {"type": str(kind)} if kind in PICTURE_TYPES:
            if role != "user":
                raise RequestError(f"Message {number}: only a user's message may have pictures.")
            try:
                return read_picture_part(part)
            except PictureError as error:
                raise RequestError(f"Message {number}: {error}") from None
        case _:
            raise _malformed(number)


def _malformed(number: int) -> RequestError:
    return RequestError(
        f'Message {number} needs a "role" of "system", "user" or "assistant", and text '
        'as its "content", or a list of texts and pictures.'
    )
