"""The bot's webhooks, through which a character posts under its own name and avatar.

A channel and its threads share one. An avatar cannot be sent with a message unless it has a public
address, so the webhook's own is changed whenever another character speaks.
"""

import contextlib
import logging
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import discord
from cachetools import LRUCache, TTLCache

from ...config.storage.appearance import Appearance
from ..chat.characters import Characters
from ..tasks import Locks
from .pacing import webhook_request
from .rendering import Part
from .retries import is_transient
from .splitting import shorten

log = logging.getLogger(__name__)

# How long a channel whose webhook has failed goes without one.
PAUSE_SECONDS = 60
_MOST_CHANNELS = 10_000
_NAME_CHARACTERS = 80
_RESERVED_NAME = re.compile(r"clyde|discord|```|\A(everyone|here)\Z", re.IGNORECASE)
# Discord's error codes. Unknown Channel is for a thread that is not under the webhook's channel.
_UNUSABLE = (10003, 10015, 50027)
_INVALID_FORM = 50035

_Home = discord.TextChannel | discord.ForumChannel | discord.VoiceChannel


class NoWebhookError(Exception):
    """The webhook is gone, out of the bot's reach, or cannot post as this character."""


@dataclass
class _Owned:
    """One of the bot's webhooks. Its token is kept only in memory."""

    id: int
    token: str
    # The digest of the avatar that it has, if that is known.
    avatar: str | None


@dataclass(frozen=True)
class _Access:
    """A webhook that is ready for requests about one channel or thread."""

    owned: _Owned
    webhook: discord.Webhook
    home: int
    # The option that directs a request to the thread, if it is one.
    in_thread: dict[str, Any]


class Webhooks:
    """Finds or makes each channel's webhook, and makes the requests through it, one try each."""

    def __init__(self, characters: Characters) -> None:
        self._characters = characters
        self._owned = LRUCache[int, list[_Owned]](_MOST_CHANNELS)
        self._paused = TTLCache[int, None](_MOST_CHANNELS, PAUSE_SECONDS)
        self._refused_names = TTLCache[str, None](_MOST_CHANNELS, PAUSE_SECONDS)
        self._locks = Locks()

    async def choose(self, client: discord.Client, channel_id: int, name: str) -> int | None:
        """The id of a webhook that can post there under that name, or None."""
        if _RESERVED_NAME.search(name) or name in self._refused_names or channel_id in self._paused:
            return None
        channel, home = await _locate(client, channel_id)
        if home is None:
            # A DM, which is not worth another look for each reply.
            self._paused[channel_id] = None
        if home is None or not _may_use_webhooks(channel):
            return None
        async with self._locks[home.id]:
            if home.id in self._paused:
                return None
            try:
                owned = await self._list(client, home) or await self._create(home)
            except discord.HTTPException as error:
                if is_transient(error):
                    raise
                self._pause(home.id, error)
                return None
        return owned[0].id

    async def post(
        self,
        client: discord.Client,
        channel_id: int,
        id_: int,
        part: Part,
        appearance: Appearance | None,
    ) -> int:
        if appearance is None:
            # The reply's turn was deleted while the bot was off.
            raise NoWebhookError
        async with self._open(client, channel_id, id_) as access, self._locks[access.home]:
            await self._set_avatar(access, appearance.avatar)
            try:
                sent = await access.webhook.send(
                    part.content,
                    username=shorten(appearance.name, _NAME_CHARACTERS),
                    view=part.view(),
                    suppress_embeds=True,
                    wait=True,
                    **access.in_thread,
                )
            except discord.HTTPException as error:
                if error.code != _INVALID_FORM:
                    raise
                self._refused_names[appearance.name] = None
                raise NoWebhookError from None
            if sent.channel.id != channel_id:
                self._pause(access.home, "it has been moved to another channel")
                await access.webhook.delete_message(sent.id)
                raise NoWebhookError
            return sent.id

    async def edit(
        self, client: discord.Client, channel_id: int, id_: int, message: int, part: Part
    ) -> None:
        async with self._open(client, channel_id, id_) as access:
            await access.webhook.edit_message(
                message, content=part.content, view=part.view(), **access.in_thread
            )

    async def fetch(
        self, client: discord.Client, channel_id: int, id_: int, message: int
    ) -> discord.Message:
        """A message with its content, which the channel's history hides without the intent."""
        async with self._open(client, channel_id, id_) as access:
            return await access.webhook.fetch_message(message, **access.in_thread)

    async def delete(self, client: discord.Client, channel_id: int, id_: int, message: int) -> None:
        async with self._open(client, channel_id, id_) as access:
            await access.webhook.delete_message(message, **access.in_thread)

    @contextlib.asynccontextmanager
    async def _open(
        self, client: discord.Client, channel_id: int, id_: int
    ) -> AsyncIterator[_Access]:
        _, home = await _locate(client, channel_id)
        owned = None
        if home:
            async with self._locks[home.id]:
                with contextlib.suppress(discord.Forbidden):
                    owned = discord.utils.get(await self._list(client, home), id=id_)
        if home is None or owned is None:
            raise NoWebhookError
        webhook = discord.Webhook.partial(owned.id, owned.token, client=client)
        in_thread = {} if home.id == channel_id else {"thread": discord.Object(channel_id)}
        try:
            with webhook_request():
                yield _Access(owned, webhook, home.id, in_thread)
        except discord.HTTPException as error:
            if error.code not in _UNUSABLE:
                raise
            self._pause(home.id, error)
            raise NoWebhookError from None

    async def _list(self, client: discord.Client, home: _Home) -> list[_Owned]:
        if home.id not in self._owned:
            self._owned[home.id] = [
                _Owned(webhook.id, webhook.token, None if webhook.avatar else "")
                for webhook in await home.webhooks()
                if webhook.token and webhook.user == client.user
            ]
        return self._owned[home.id]

    async def _create(self, home: _Home) -> list[_Owned]:
        # Forgotten first, so that a webhook whose answer is lost is found, and not made again.
        self._owned.pop(home.id, None)
        webhook = await home.create_webhook(name="samplecord")
        self._owned[home.id] = [_Owned(webhook.id, webhook.token or "", "")]
        return self._owned[home.id]

    async def _set_avatar(self, access: _Access, digest: str) -> None:
        if access.owned.avatar == digest:
            return
        picture = await self._characters.avatar(digest) if digest else None
        access.owned.avatar = None
        try:
            await access.webhook.edit(avatar=picture)
        except discord.HTTPException as error:
            if is_transient(error):
                raise
            # It may still have another character's face.
            self._pause(access.home, error)
            raise NoWebhookError from None
        access.owned.avatar = digest

    def _pause(self, home: int, reason: object) -> None:
        log.info("No webhook in channel:%d, so characters get a label there: %s", home, reason)
        self._owned.pop(home, None)
        self._paused[home] = None


async def _locate(client: discord.Client, channel_id: int) -> tuple[Any, _Home | None]:
    """The channel or thread, and the channel that holds its webhooks."""
    channel = client.get_channel(channel_id)
    if channel is None:
        if not client.is_ready():
            raise ConnectionError("Discord has yet to list the bot's channels.")
        with contextlib.suppress(discord.Forbidden):
            channel = await client.fetch_channel(channel_id)
    home = channel.parent if isinstance(channel, discord.Thread) else channel
    return channel, home if isinstance(home, _Home) else None


def _may_use_webhooks(channel: _Home | discord.Thread) -> bool:
    """A webhook needs no permission to post, but must not speak where the bot has been silenced."""
    if not channel.guild.me:
        return False
    may = channel.permissions_for(channel.guild.me)
    if isinstance(channel, discord.Thread):
        return may.manage_webhooks and may.send_messages_in_threads and not channel.locked
    return may.manage_webhooks and may.send_messages
