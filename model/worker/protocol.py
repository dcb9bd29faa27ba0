"""The messages and pipes between a parent and its worker. Both processes use this module.

Each message is one line of JSON, tagged with a job id.
"""

import ctypes
import functools
import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, BinaryIO, get_args

from pydantic import TypeAdapter

from ...config.language import ENGLISH, Language, current_language
from ...config.options import ModelOptions
from ...strategies.plugins.loader import Source
from ..events import Event, ModelInfo, Preview, Redrawn, Tokenized
from ..request import Named, RawText, Redraw, Request


@dataclass(frozen=True)
class Plugins:
    """The plugins to sample with. As a response, it names the steps that hung on a replica."""

    sources: tuple[Source, ...]
    switched_off: tuple[str, ...] = ()


@dataclass(frozen=True)
class Load:
    """The first message. It is answered by ModelInfo or Failed."""

    options: ModelOptions
    plugins: Plugins
    heartbeat: str
    offline: bool
    # In which to say why the model does not load.
    language: Language = ENGLISH


@dataclass(frozen=True)
class Stop:
    """End the job's reply as cancelled."""


@dataclass(frozen=True)
class AskPreview:
    """Ask for the prompt that a request would get."""

    request: Request


@dataclass(frozen=True)
class Check:
    """Ask whether the model can run a pipeline."""

    pipeline: str
    files: Named = ()
    secrets: Named = field(default=(), repr=False)
    language: Language = field(default_factory=current_language)


@dataclass(frozen=True)
class Tokenize:
    """Ask for the tokens of a text, or the text of some tokens."""

    text: RawText
    start_token: bool = False
    is_typed: bool = False


@dataclass(frozen=True)
class PluginFailures:
    """Ask which plugins did not load. As a response, it has the name of each and the reason."""

    failures: Named = ()


@dataclass(frozen=True)
class Done:
    """The response to a request that succeeded and has no result."""


WorkerRequest = (
    Load | Plugins | Request | Stop | AskPreview | Check | Tokenize | Redraw | PluginFailures
)
# The only response to a question, as opposed to the events of a reply.
Result = Preview | Tokenized | Redrawn | PluginFailures | Done
WorkerResponse = Event | Result | ModelInfo | Plugins

_KINDS = {kind.__name__: kind for kind in get_args(WorkerRequest | WorkerResponse)}


def secrets_in(request: WorkerRequest) -> list[str]:
    """The values of the secrets that steps may read while they work on the request."""
    request = request.request if isinstance(request, Redraw) else request
    return [value for _, value in request.secrets] if isinstance(request, Request | Check) else []


def language_of(request: WorkerRequest) -> Language:
    """The language in which to say why the request failed."""
    request = request.request if isinstance(request, Redraw | AskPreview) else request
    return request.language if isinstance(request, Request | Check) else ENGLISH


def encode(job: int, message: WorkerRequest | WorkerResponse) -> bytes:
    kind = type(message).__name__
    body = _adapter(kind).dump_python(message, mode="json")
    return json.dumps([job, kind, body]).encode() + b"\n"


def decode(line: bytes) -> tuple[int, Any]:
    job, kind, body = json.loads(line)
    return job, _adapter(kind).validate_python(body)


@functools.cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_KINDS[kind])


def attach_to_parent(take_line: Callable[[bytes], object]) -> Callable[[bytes], None]:
    """Set up a child's end of the pipes, and return the function that sends lines.

    `take_line` is called from a thread of its own.
    """
    if sys.platform == "linux":
        # PR_SET_PDEATHSIG: ends this process with its parent even if a step holds the GIL.
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming, outgoing = _take_pipes()
    threading.Thread(target=_read_lines, args=(incoming, take_line), daemon=True).start()

    def send(lines: bytes) -> None:
        try:
            outgoing.write(lines)
            outgoing.flush()
        except OSError:
            os._exit(0)

    return send


def _read_lines(pipe: BinaryIO, take_line: Callable[[bytes], object]) -> None:
    for line in pipe:
        take_line(line)
    # The pipe closes when the parent ends, however it ends.
    os._exit(0)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes aside, so that a plugin's print() or input() cannot touch them."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes
