"""Keeps the bot under Discord's limit of 50 requests a second.

discord.py only reacts to a global 429, and then lets every waiting request go at once. On a busy
server most of those get a 429 again, and Discord bans an address for 10,000 of them in 10 minutes.
"""

import asyncio
import time
from collections import deque

import aiohttp

WINDOW_SECONDS = 1.0
_REQUESTS_A_WINDOW = 45


def pacer() -> aiohttp.TraceConfig:
    """A hook for the HTTP session that delays requests, discord.py's own retries among them."""
    starts = deque([float("-inf")] * _REQUESTS_A_WINDOW, maxlen=_REQUESTS_A_WINDOW)
    in_order = asyncio.Lock()

    async def wait_for_turn(
        session: aiohttp.ClientSession, context: object, request: aiohttp.TraceRequestStartParams
    ) -> None:
        # Downloads and the answers to interactions carry no bot token, and do not count.
        if "Authorization" in request.headers:
            async with in_order:
                if (wait := starts[0] + WINDOW_SECONDS - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                starts.append(time.monotonic())

    hooks = aiohttp.TraceConfig()
    hooks.on_request_start.append(wait_for_turn)
    return hooks
