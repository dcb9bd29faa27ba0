"""Tells Discord's passing faults from its refusals, and repeats a request after the former.

Never cancel or time out these calls. If discord.py is cancelled while it waits out a global rate
limit, every later request blocks.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
import discord

Result = TypeVar("Result")

DELIVERY_ERRORS = (discord.HTTPException, aiohttp.ClientError, OSError)

# Discord's error codes.
_ALREADY_ANSWERED = 40060
TOKEN_EXPIRED = (10015, 10062, 50027)

PAUSES = (0.25, 0.5, 1, 2, 4, 8)


def is_transient(error: Exception) -> bool:
    """Whether the same request may work a little later."""
    return (
        not isinstance(error, discord.HTTPException) or error.status == 429 or error.status >= 500
    )


async def retrying(request: Callable[[], Awaitable[Result]]) -> Result:
    """Make a request, and repeat it after a 503 or a dropped connection, as discord.py does not."""
    for pause in PAUSES:
        try:
            return await request()
        except DELIVERY_ERRORS as error:
            if not is_transient(error):
                raise
        await asyncio.sleep(pause)
    return await request()


async def respond_once(response: Callable[[], Awaitable[Any]]) -> None:
    """Give an interaction its first response. A retry may find that the first try arrived."""
    try:
        await retrying(response)
    except discord.HTTPException as error:
        if error.code != _ALREADY_ANSWERED:
            raise
