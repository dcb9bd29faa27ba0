"""Decides how many of a conversation's messages fit in the window."""

import bisect
import dataclasses
import functools
from collections.abc import Callable
from typing import TypeVar

from ..errors import ErrorCode, RequestError
from ..request import Message, Request

# A prompt must leave the reply at least this many tokens.
_SHORTEST_REPLY = 16
# Trimming goes down to this share of the room, so that the next few prompts start the same.
_AFTER_TRIMMING = 0.75

P = TypeVar("P")


def fit_prompt(
    request: Request, window: int, build: Callable[[Request, int], P], count: Callable[[P], int]
) -> P:
    """The prompt with as many of the latest messages as leave room for the reply.

    `build` makes a request's prompt from the message at an index on, and `count` gives its tokens.
    """
    prompt_from = functools.cache(functools.partial(build, request))
    room = window - len(request.prefix)
    if not request.trim:
        require_room(request, window, count(prompt_from(0)))
        return prompt_from(0)
    starts = possible_starts(request)
    limit = room - min(_SHORTEST_REPLY, request.max_tokens)
    if (size := count(prompt_from(starts[-1]))) > limit:
        if request.whole_quotes and any(
            message.quote_distance for message in request.messages[starts[-1] :]
        ):
            return fit_prompt(
                dataclasses.replace(request, whole_quotes=False), window, build, count
            )
        shortest = dataclasses.replace(request, messages=(Message("user", "."),))
        raise _refusal(request, window, limit, size, count(build(shortest, 0)))
    room -= min(request.max_tokens, room // 2)
    for start in (starts[0], request.previous_start):
        if start in starts and count(prompt_from(start)) <= room:
            return prompt_from(start)
    fitting = bisect.bisect_left(
        starts[:-1], True, key=lambda start: count(prompt_from(start)) <= room * _AFTER_TRIMMING
    )
    return prompt_from(starts[fitting])


def require_room(request: Request, window: int, prompt_tokens: int) -> None:
    """Refuse a prompt that may not be trimmed, if it leaves no room for the reply to begin."""
    size = prompt_tokens + len(request.prefix)
    if size + min(request.max_tokens, 1) > window:
        message = f"The prompt is too long: {size:,} tokens, in a context of {window:,}."
        raise RequestError(message, ErrorCode.CONTEXT_FULL)


def possible_starts(request: Request) -> list[int]:
    """Where a prompt may begin: at a user's message, or with all of those taken as given."""
    starts = [index for index, message in enumerate(request.messages) if message.role == "user"]
    return starts if starts and request.label_speakers else sorted({0, *starts})


def _refusal(request: Request, window: int, limit: int, size: int, system: int) -> RequestError:
    if request.prefix:
        return RequestError(
            f"This reply fills the context of {window:,} tokens.", ErrorCode.CONTEXT_FULL
        )
    if system > limit:
        return RequestError(
            f"The system prompt is too long: {system:,} tokens, in a context of {window:,}.",
            ErrorCode.SYSTEM_TOO_LONG,
        )
    return RequestError(
        f"That message is too long: {size - system + 1:,} tokens, where the "
        f"context of {window:,} has room for {limit - system + 1:,}. Send a shorter one.",
        ErrorCode.MESSAGE_TOO_LONG,
    )
