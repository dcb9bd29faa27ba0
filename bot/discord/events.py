"""Connects the gateway's events to their handlers, each once and each with an owner."""

import contextlib
import logging
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from typing import Any

import discord

from ...config.turn import Turn
from ..tasks import Tasks
from .callers import channel_key, guild_key, id_in
from .front_end import DiscordFrontEnd
from .interactions import handle_interaction
from .messages import Messages
from .outlets import DELIVERY_ERRORS, ChannelOutlet, UneditableError, retrying
from .rendering import Button, Part, render_note
from .splitting import split_message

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
            "guild_channel_delete": lambda channel: service.delete_place(channel_key(channel.id)),
            "raw_thread_delete": lambda e: service.delete_place(channel_key(e.thread_id)),
            "guild_remove": lambda guild: service.delete_place(guild_key(guild.id)),
        }
        for name, handler in handlers.items():
            setattr(self._front.client, f"on_{name}", self._owned(name, handler))

    async def mark_interrupted(self, conversation: str, turn: Turn) -> None:
        """Replace the Stop button that a killed bot left on a half-written reply."""
        channel, message_id = self._front.channel(id_in(conversation)), turn.message_ids[-1]
        with contextlib.suppress(*DELIVERY_ERRORS, UneditableError):
            message = await retrying(lambda: channel.fetch_message(message_id))
            note = render_note("Interrupted by a restart.")
            text = note if message.content.startswith("-# ") else f"{message.content}\n{note}"
            part = Part(split_message(text)[0], (Button("Regenerate", "regenerate", turn.id),))
            await ChannelOutlet(channel).edit(message_id, part)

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
        # Servers that removed the bot while it was away. One that is only down is still listed.
        for key in await self._service.storage.delete.places_below(self._front.root):
            if key.startswith("guild:") and client.is_ready() and not client.get_guild(id_in(key)):
                await self._service.delete_place(key)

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
