"""Connects the gateway's events to their handlers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import discord
from cachetools import FIFOCache

from ...config.language import set_language
from ..tasks import Tasks
from .callers import channel_key, guild_key
from .front_end import DiscordFrontEnd
from .interactions import run_control
from .messages import Messages
from .retries import DELIVERY_ERRORS
from .slash import SlashCommands
from .vanished import remove_vanished_locations

log = logging.getLogger(__name__)

_REMEMBERED_EVENTS = 10_000

Handler = Callable[..., Awaitable[None]]


class Events:
    """One client's event handlers. They run in the bot's tasks, so shutdown waits for them."""

    def __init__(self, front: DiscordFrontEnd, tasks: Tasks) -> None:
        self._front = front
        self._tasks = tasks
        self._messages = Messages(front)
        self._seen: FIFOCache[int, None] = FIFOCache(_REMEMBERED_EVENTS)

    def attach(self) -> SlashCommands:
        """Give the client its handlers and its command tree, and return the tree."""
        messages, delete = self._messages, self._front.chat.conversations.delete_location
        handlers: dict[str, Handler] = {
            "ready": self._ready,
            "message": self._message,
            "interaction": self._interaction,
            "raw_message_edit": messages.edited,
            "raw_message_delete": lambda e: messages.deleted(e.channel_id, [e.message_id]),
            "raw_bulk_message_delete": lambda e: messages.deleted(e.channel_id, e.message_ids),
            "guild_channel_delete": lambda channel: delete(channel_key(channel.id)),
            "raw_thread_delete": lambda e: delete(channel_key(e.thread_id)),
            "guild_remove": lambda guild: delete(guild_key(guild.id)),
        }
        for name, handler in handlers.items():
            setattr(self._front.client, f"on_{name}", self._owned(name, handler))
        return SlashCommands(self._front, self._claim_command)

    def _owned(self, name: str, handler: Handler) -> Handler:
        async def spawn(*arguments: object) -> None:
            self._tasks.spawn(_finish(name, handler(*arguments)))

        return spawn

    def _claim_command(self, interaction_id: int) -> bool:
        """Adopt the task that the command tree has started, and say whether the command is new."""
        if task := asyncio.current_task():
            self._tasks.spawn(_finish("command", task))
        return self._is_new(interaction_id)

    async def _ready(self) -> None:
        """Catch up after connecting. This runs again after a reconnect, so it is safe to repeat."""
        client = self._front.client
        log.info("Connected to Discord as %s, in %d servers.", client.user, len(client.guilds))
        await remove_vanished_locations(self._front)

    async def _message(self, message: discord.Message) -> None:
        if self._is_new(message.id):
            set_language(self._front.locales.of_message(message))
            await self._messages.created(message)

    async def _interaction(self, interaction: discord.Interaction) -> None:
        # Slash commands have no custom id, and go to the command tree.
        if interaction.custom_id and self._is_new(interaction.id):
            set_language(self._front.locales.of_interaction(interaction))
            await run_control(self._front, interaction)

    def _is_new(self, id_: int) -> bool:
        """Whether this event is seen for the first time. Discord may deliver one twice."""
        is_new = id_ not in self._seen
        self._seen[id_] = None
        return is_new


async def _finish(event: str, handling: Awaitable[None]) -> None:
    try:
        await handling
    except DELIVERY_ERRORS as error:
        log.warning("Discord refused the answer to an event (%s): %s", event, error)
