"""Decides how many of a conversation's messages fit in the window."""

import bisect
import dataclasses
import functools
from collections.abc import Callable
from typing import TypeVar

from ...config.language import tr
from ..errors import ErrorCode, RequestError
from ..request import Extras, Message, Request
from .extras import extras_of, limited_to

# A prompt must leave the reply at least this many tokens.
_SHORTEST_REPLY = 16
# Trimming goes down to this share of the room, so that the next few prompts start the same.
_AFTER_TRIMMING = 0.75
# Notes are dropped if they leave the reply less than this share of the window.
_REPLY_BESIDE_NOTES = 1 / 16

P = TypeVar("P")


def fit_prompt(
    request: Request, window: int, build: Callable[[Request, int], P], count: Callable[[P], int]
) -> P:
    """The prompt with as many of the latest messages as leave room for the reply.

    `build` makes a request's prompt from the message at an index on, and `count` gives its tokens.
    """
    if not request.trim:
        whole = build(request, 0)
        require_room(request, window, count(whole))
        return whole
    plain = dataclasses.replace(request, examples=())
    prompt_from = functools.cache(functools.partial(build, plain))
    room = window - len(request.prefix)
    starts = possible_starts(request)
    size = count(prompt_from(starts[-1]))
    is_tight = room - size < min(request.max_tokens, window * _REPLY_BESIDE_NOTES)
    if is_tight and extras_of(request).has_notes:
        return fit_prompt(limited_to(request, Extras()), window, build, count)
    limit = room - min(_SHORTEST_REPLY, request.max_tokens)
    if size > limit:
        if request.whole_quotes and any(
            message.quote_distance for message in request.messages[starts[-1] :]
        ):
            return fit_prompt(
                dataclasses.replace(request, whole_quotes=False), window, build, count
            )
        shortest = dataclasses.replace(plain, messages=(Message("user", "."),))
        raise _refusal(request, window, limit, size, count(build(shortest, 0)))
    room -= min(request.max_tokens, room // 2)
    if count(prompt_from(starts[0])) <= room:
        # They leave all at once, since each change to the prompt's start costs the cache.
        if examples := _usable_examples(request, window, lambda each: count(build(each, 0))):
            prompt = build(dataclasses.replace(request, examples=examples), starts[0])
            if count(prompt) <= room:
                return prompt
        return prompt_from(starts[0])
    if request.previous_start in starts and count(prompt_from(request.previous_start)) <= room:
        return prompt_from(request.previous_start)
    # Beside a long system prompt, half of what it leaves is kept.
    target = max(room * _AFTER_TRIMMING, (size + room) / 2)
    fitting = bisect.bisect_left(
        starts[:-1], True, key=lambda start: count(prompt_from(start)) <= target
    )
    return prompt_from(starts[fitting])


def _usable_examples(
    request: Request, window: int, count: Callable[[Request], int]
) -> tuple[str, ...]:
    """The first examples, as many as take up to half of what the system prompt leaves."""
    if not request.examples:
        return ()

    def size_with(number: int) -> int:
        fields = {"examples": request.examples[:number], "messages": (Message("user", "."),)}
        return count(dataclasses.replace(request, **fields))

    numbers = range(1, len(request.examples) + 1)
    most = (size_with(0) + window) / 2
    return request.examples[: bisect.bisect_right(numbers, most, key=size_with)]


def require_room(request: Request, window: int, prompt_tokens: int) -> None:
    """Refuse a prompt that may not be trimmed, if it leaves no room for the reply to begin."""
    size = prompt_tokens + len(request.prefix)
    if size + min(request.max_tokens, 1) > window:
        message = tr(
            "The prompt is too long: {size:,} tokens, in a context of {window:,}.",
            size=size,
            window=window,
        )
        raise RequestError(message, ErrorCode.CONTEXT_FULL)


def possible_starts(request: Request) -> list[int]:
    """Where a prompt may begin: at a user's message or a greeting, or with all of them as given."""
    starts = [
        index
        for index, message in enumerate(request.messages)
        if message.role == "user" or message.is_greeting
    ]
    return starts if starts and request.label_speakers else sorted({0, *starts})


def _refusal(request: Request, window: int, limit: int, size: int, system: int) -> RequestError:
    if request.prefix:
        return RequestError(
            tr("This reply fills the context of {window:,} tokens.", window=window),
            ErrorCode.CONTEXT_FULL,
        )
    if system > limit:
        return RequestError(
            tr(
                "The system prompt is too long: {system:,} tokens, in a context of {window:,}.",
                system=system,
                window=window,
            ),
            ErrorCode.SYSTEM_TOO_LONG,
        )
    return RequestError(
        tr(
            "That message is too long: {size:,} tokens, where the context of {window:,} has room "
            "for {limit:,}. Send a shorter one.",
            size=size - system + 1,
            window=window,
            limit=limit - system + 1,
        ),
        ErrorCode.MESSAGE_TOO_LONG,
    )
