"""Decides how many of a conversation's messages fit in the window."""

import bisect
from collections.abc import Callable

from ..errors import ErrorCode, RequestError
from ..request import Request

# A prompt must leave the reply at least this many tokens.
_SHORTEST_REPLY = 16
# Trimming goes down to this share of the room, so that the next few prompts start the same.
_AFTER_TRIMMING = 0.75


def choose_start(
    request: Request, window: int, size_from: Callable[[int], int], system_size: Callable[[], int]
) -> int:
    """The first of as many of the latest messages as leave room for the reply.

    `size_from` counts the tokens of the prompt that starts at a message, and `system_size` those
    of a prompt with the system text and a message of one token.
    """
    starts = possible_starts(request)
    room = window - len(request.prefix)
    if not request.trim:
        if size_from(0) + min(request.max_tokens, 1) > room:
            raise RequestError(
                f"That reply no longer fits the context of {window:,} tokens.",
                ErrorCode.CONTEXT_FULL,
            )
        return 0
    limit = room - min(_SHORTEST_REPLY, request.max_tokens)
    if size_from(starts[-1]) > limit:
        raise _refusal(request, window, limit, size_from(starts[-1]), system_size())
    room -= min(request.max_tokens, room // 2)
    for start in (starts[0], request.previous_start):
        if start in starts and size_from(start) <= room:
            return start
    fitting = bisect.bisect_left(
        starts[:-1], True, key=lambda start: size_from(start) <= room * _AFTER_TRIMMING
    )
    return starts[fitting]


def possible_starts(request: Request) -> list[int]:
    return [index for index, one in enumerate(request.messages) if one.role == "user"] or [0]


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
