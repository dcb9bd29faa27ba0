"""Connects the gateway's events to their handlers, each once and each with an owner."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from typing import Any

import discord

from ..tasks import Tasks
from .callers import channel_key, guild_key
from .delivery import DELIVERY_ERRORS
from .front_end import DiscordFrontEnd
from .interactions import handle_interaction
from .messages import Messages
from .recovery import remove_vanished_places

log = logging.getLogger(__name__)

_REMEMBERED_EVENTS = 10_000


class Events:
    def __init__(self, front: DiscordFrontEnd, tasks: Tasks) -> None:
        self._front = front
        self._service = front.service
        self._tasks = tasks
        self._messages = Messages(front)
        self._seen: OrderedDict[int, None] = OrderedDict()

    def attach(self) -> None:
        messages, service = self._messages, self._service
        handlers: dict[str, Callable[..., Coroutine[Any, Any, None]]] = {
            "ready": self._ready,
            "message": self._message,
            "interaction": self._interaction,
            "raw_message_edit": messages.edited,
            "raw_message_delete": lambda e: messages.deleted(e.channel_id, [e.message_id]),
            "raw_bulk_message_delete": lambda e: messages.deleted(e.channel_id, e.message_ids),
            "guild_channel_delete": lambda channel: service.delete_location(
                channel_key(channel.id)
            ),
            "raw_thread_delete": lambda e: service.delete_location(channel_key(e.thread_id)),
            "guild_remove": lambda guild: service.delete_location(guild_key(guild.id)),
        }
        for name, handler in handlers.items():
            setattr(self._front.client, f"on_{name}", self._owned(name, handler))

    def _owned(
        self, name: str, handler: Callable[..., Coroutine[Any, Any, None]]
    ) -> Callable[..., Coroutine[Any, Any, None]]:
        async def handle(*arguments: Any) -> None:
            try:
                await handler(*arguments)
            except DELIVERY_ERRORS as error:
                log.warning("Discord refused the answer to an event (%s): %s", name, error)

        async def spawn(*arguments: Any) -> None:
            self._tasks.spawn(handle(*arguments))

        return spawn

    async def _ready(self) -> None:
        """It can fire again after a reconnect, so it must be safe to repeat."""
        client = self._front.client
        log.info("Connected to Discord as %s, in %d servers.", client.user, len(client.guilds))
        await remove_vanished_places(self._front)

    async def _message(self, message: discord.Message) -> None:
        if self._is_new(message.id):
            await self._messages.created(message)

    async def _interaction(self, interaction: discord.Interaction) -> None:
        if self._is_new(interaction.id):
            await handle_interaction(self._front, interaction)

    def _is_new(self, id_: int) -> bool:
        """Discord may deliver an event twice, and discord.py passes both on."""
        if id_ in self._seen:
            return False
        self._seen[id_] = None
        if len(self._seen) > _REMEMBERED_EVENTS:
            self._seen.popitem(last=False)
        return True
