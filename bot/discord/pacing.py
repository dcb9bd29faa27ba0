"""Keeps the bot under Discord's limit of 50 requests a second.

discord.py only reacts to a global 429, and then lets every waiting request go at once. On a busy
server most of those get a 429 again, and Discord bans an address for 10,000 of them in 10 minutes.
Requests through a channel's webhook are paced too, and discord.py is kept from repeating them.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar

import aiohttp

WINDOW_SECONDS = 1.0
_REQUESTS_A_WINDOW = 45

_is_by_webhook = ContextVar("is_by_webhook", default=False)


@contextlib.contextmanager
def webhook_request() -> Iterator[None]:
    """Marks the requests in the block as a channel's webhook's. They look like an interaction's."""
    previous = _is_by_webhook.set(True)
    try:
        yield
    finally:
        _is_by_webhook.reset(previous)


def pacer() -> aiohttp.TraceConfig:
    """A hook for the HTTP session that delays requests, discord.py's own retries among them."""
    starts = deque([float("-inf")] * _REQUESTS_A_WINDOW, maxlen=_REQUESTS_A_WINDOW)
    in_order = asyncio.Lock()

    async def wait_for_turn(
        session: aiohttp.ClientSession, context: object, request: aiohttp.TraceRequestStartParams
    ) -> None:
        # Downloads and the answers to interactions carry no bot token, and do not count.
        if "Authorization" in request.headers or _is_by_webhook.get():
            async with in_order:
                if (wait := starts[0] + WINDOW_SECONDS - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                starts.append(time.monotonic())

    hooks = aiohttp.TraceConfig()
    hooks.on_request_start.append(wait_for_turn)
    hooks.on_request_end.append(_fail_on_server_error)
    hooks.on_request_exception.append(_fail_on_reset)
    return hooks


async def _fail_on_server_error(
    session: aiohttp.ClientSession, context: object, end: aiohttp.TraceRequestEndParams
) -> None:
    """A webhook's message has no nonce, so discord.py's own retry could post it twice."""
    if _is_by_webhook.get() and end.response.status >= 500:
        end.response.close()
        raise aiohttp.ClientError(f"Discord answered with status {end.response.status}.")


async def _fail_on_reset(
    session: aiohttp.ClientSession, context: object, failure: aiohttp.TraceRequestExceptionParams
) -> None:
    """On macOS and Windows, discord.py also repeats a request after an OSError."""
    if _is_by_webhook.get() and isinstance(failure.exception, OSError):
        raise aiohttp.ClientError("The connection to Discord was lost.")
