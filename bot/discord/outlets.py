"""Where a reply's messages go: a channel, or an interaction for as long as its token lasts.

Never cancel or time out these calls. If discord.py is cancelled while it waits out a global rate
limit, every later request blocks.
"""

import asyncio
import contextlib
import datetime
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
import discord

from .rendering import Part

Result = TypeVar("Result")

NETWORK_ERRORS = (aiohttp.ClientError, OSError)
DELIVERY_ERRORS = (discord.HTTPException, *NETWORK_ERRORS)

UNKNOWN_MESSAGE = 10008
_ALREADY_ANSWERED = 40060
_TOKEN_EXPIRED = (10015, 10062, 50027)
_TOO_OLD_TO_EDIT = 30046
_CANNOT_REPLY = (160002, 50013, 50035)

_RETRY_PAUSES = (0.25, 0.5, 1, 2, 4, 8)
# Discord's 15 minutes, less a margin.
_TOKEN_LIFETIME = datetime.timedelta(minutes=14, seconds=30)


class UneditableError(Exception):
    """The message is there, but a new one must take its place."""


def is_passing(error: Exception) -> bool:
    """Whether the same request may work a little later."""
    return (
        not isinstance(error, discord.HTTPException) or error.status == 429 or error.status >= 500
    )


async def retrying(request: Callable[[], Awaitable[Result]]) -> Result:
    """discord.py retries neither a 503 nor a dropped connection."""
    for pause in _RETRY_PAUSES:
        try:
            return await request()
        except DELIVERY_ERRORS as error:
            if not is_passing(error):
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


class ChannelOutlet:
    def __init__(self, channel: discord.PartialMessageable, reply_to: int | None = None) -> None:
        self._channel = channel
        self._reply_to = reply_to

    async def show_typing(self) -> None:
        with contextlib.suppress(*DELIVERY_ERRORS):
            await self._channel.typing()

    async def send(self, part: Part, first: bool = True) -> int:
        if first and self._reply_to:
            target = self._channel.get_partial_message(self._reply_to)
            try:
                return await self._post(
                    part, reference=target.to_reference(fail_if_not_exists=False)
                )
            except discord.HTTPException as error:
                # Replying needs Read Message History, which a plain message does not.
                if error.code not in _CANNOT_REPLY:
                    raise
        return await self._post(part)

    async def edit(self, message: int, part: Part) -> None:
        # A partial message leaves the flags alone. Message.edit() would bring link previews back.
        target = self._channel.get_partial_message(message)
        try:
            await retrying(lambda: target.edit(content=part.content, view=part.view()))
        except discord.HTTPException as error:
            raise (UneditableError() if error.code == _TOO_OLD_TO_EDIT else error) from None

    async def delete(self, message: int) -> None:
        with contextlib.suppress(*DELIVERY_ERRORS):
            await retrying(self._channel.get_partial_message(message).delete)

    async def _post(self, part: Part, **options: Any) -> int:
        # With the same nonce, a retry cannot post the message twice.
        options |= {"nonce": secrets.token_hex(10), "view": part.view(), "suppress_embeds": True}
        return (await retrying(lambda: self._channel.send(part.content, **options))).id


class InteractionOutlet(ChannelOutlet):
    """For a deferred interaction. It works even where the bot may not send messages."""

    def __init__(
        self, channel: discord.PartialMessageable, interaction: discord.Interaction
    ) -> None:
        super().__init__(channel)
        self._interaction = interaction
        self._own_messages: list[int] = []
        self._refused = False

    async def show_typing(self) -> None:
        """Discord already shows that the bot is thinking."""

    async def send(self, part: Part, first: bool = True) -> int:
        content: dict[str, Any] = {"content": part.content, "view": part.view()}
        with contextlib.suppress(UneditableError):
            sent = await self._with_token(
                lambda: (
                    self._interaction.followup.send(**content, wait=True, suppress_embeds=True)
                    if self._own_messages
                    else self._interaction.edit_original_response(**content)
                )
            )
            self._own_messages.append(sent.id)
            return sent.id
        return await super().send(part, first)

    async def edit(self, message: int, part: Part) -> None:
        if message not in self._own_messages:
            return await super().edit(message, part)
        content: dict[str, Any] = {"content": part.content, "view": part.view()}
        await self._with_token(
            lambda: (
                self._interaction.edit_original_response(**content)
                if message == self._own_messages[0]
                else self._interaction.followup.edit_message(message, **content)
            )
        )

    async def _with_token(self, request: Callable[[], Awaitable[Result]]) -> Result:
        age = discord.utils.utcnow() - self._interaction.created_at
        if not self._refused and age < _TOKEN_LIFETIME:
            try:
                return await retrying(request)
            except discord.HTTPException as error:
                if error.code not in _TOKEN_EXPIRED:
                    raise
                self._refused = True
        raise UneditableError
