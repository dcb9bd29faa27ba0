"""The messages between the bot and its worker: one JSON object a line, tagged with a job id."""

import functools
import json
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import TypeAdapter

from ...config.options import ModelOptions
from ...strategies.plugins.loader import Source
from ..events import Event, ModelInfo, Preview
from ..request import Request


@dataclass(frozen=True)
class Plugins:
    """As an answer, it tells of steps that hung on a replica."""

    sources: tuple[Source, ...]
    switched_off: tuple[str, ...] = ()


@dataclass(frozen=True)
class Load:
    """The first message. It is answered by ModelInfo or Failed."""

    options: ModelOptions
    plugins: Plugins
    beacon: str
    offline: bool


@dataclass(frozen=True)
class Stop:
    pass


@dataclass(frozen=True)
class AskPreview:
    request: Request


@dataclass(frozen=True)
class Check:
    pipeline: str


@dataclass(frozen=True)
class Done:
    pass


Order = Load | Plugins | Request | Stop | AskPreview | Check
Answer = Event | ModelInfo | Preview | Done | Plugins

_KINDS = {kind.__name__: kind for kind in get_args(Order | Answer)}


def encode(job: int, message: Order | Answer) -> bytes:
    kind = type(message).__name__
    body = _adapter(kind).dump_python(message, mode="json")
    return json.dumps([job, kind, body]).encode() + b"\n"


def decode(line: bytes) -> tuple[int, Any]:
    job, kind, body = json.loads(line)
    return job, _adapter(kind).validate_python(body)


@functools.cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_KINDS[kind])
