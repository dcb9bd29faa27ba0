"""Sends, edits and deletes a reply's messages, through a channel or an interaction's token.

Never cancel or time out these calls. If discord.py is cancelled while it waits out a global rate
limit, every later request blocks.
"""

import asyncio
import contextlib
import datetime
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any, TypeVar

import aiohttp
import discord

from .rendering import Part

Result = TypeVar("Result")

DELIVERY_ERRORS = (discord.HTTPException, aiohttp.ClientError, OSError)

# Discord's error codes. The first two say that the channel or the message is gone.
DELETED = (10003, 10008)
_ALREADY_ANSWERED = 40060
TOKEN_EXPIRED = (10015, 10062, 50027)
# Too many edits of old messages, and an archived thread, which a new message opens again.
_CANNOT_EDIT = (30046, 50083)
_CANNOT_REPLY = (160002, 50013, 50035)

_RETRY_PAUSES = (0.25, 0.5, 1, 2, 4, 8)
# Discord's 15 minutes, less a margin.
_TOKEN_LIFETIME = datetime.timedelta(minutes=14, seconds=30)


class UneditableError(Exception):
    """A message cannot be edited any more, so a new one must take its place."""


def is_transient(error: Exception) -> bool:
    """Whether the same request may work a little later."""
    return (
        not isinstance(error, discord.HTTPException) or error.status == 429 or error.status >= 500
    )


async def retrying(request: Callable[[], Awaitable[Result]]) -> Result:
    """Make a request, and repeat it after a 503 or a dropped connection, as discord.py does not."""
    for pause in _RETRY_PAUSES:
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


class ChannelDelivery:
    """Delivers a reply as ordinary messages. The first replies to `reply_to`, if that is given."""

    def __init__(self, channel: discord.PartialMessageable, reply_to: int | None = None) -> None:
        self._channel = channel
        self._reply_to = reply_to
        # Kept until a message is confirmed, so that no retry can post it twice.
        self._nonce = secrets.token_hex(10)
        self._may_have_posted = False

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
        with _uneditable_on(_CANNOT_EDIT):
            await retrying(lambda: target.edit(content=part.content, view=part.view()))

    async def delete(self, message: int) -> None:
        with contextlib.suppress(*DELIVERY_ERRORS):
            await retrying(self._channel.get_partial_message(message).delete)

    async def _post(self, part: Part, **options: Any) -> int:
        options |= {"nonce": self._nonce, "view": part.view(), "suppress_embeds": True}
        try:
            sent = await retrying(lambda: self._channel.send(part.content, **options))
        except DELIVERY_ERRORS as error:
            self._may_have_posted |= is_transient(error)
            raise
        if self._may_have_posted:
            # Discord may have given back the earlier message, with its earlier text.
            await self.edit(sent.id, part)
        self._nonce, self._may_have_posted = secrets.token_hex(10), False
        return sent.id


class InteractionDelivery(ChannelDelivery):
    """Delivers a reply through an interaction that has had its first response.

    The interaction's token works even where the bot may not post. When the token expires, the
    reply goes on in ordinary messages.
    """

    def __init__(
        self, channel: discord.PartialMessageable, interaction: discord.Interaction
    ) -> None:
        super().__init__(channel)
        self._interaction = interaction
        # The token edits the message that holds the button, and those that it has posted.
        self._own_messages = [interaction.message.id] if interaction.message else []

    async def show_typing(self) -> None:
        # A command's first response already shows that the bot is at work.
        if self._interaction.message:
            await super().show_typing()

    async def send(self, part: Part, first: bool = True) -> int:
        if self._own_messages:
            # The channel comes first, because a follow-up has no nonce and a retry could repeat it.
            with contextlib.suppress(discord.Forbidden):
                return await super().send(part, first)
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
        if discord.utils.utcnow() - self._interaction.created_at > _TOKEN_LIFETIME:
            raise UneditableError
        with _uneditable_on((*TOKEN_EXPIRED, *_CANNOT_EDIT)):
            return await retrying(request)


@contextlib.contextmanager
def _uneditable_on(codes: Collection[int]) -> Iterator[None]:
    try:
        yield
    except discord.HTTPException as error:
        if error.code in codes:
            raise UneditableError from None
        raise
