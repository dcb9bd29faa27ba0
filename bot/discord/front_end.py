"""What the message and interaction handlers share: one connected client and its callers."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import discord
from cachetools import LRUCache

from ...config.language import tr
from ...config.storage.location import Location
from ...config.storage.settings import Settings
from ...config.storage.turn import Turn
from ..chat.attachments import Allowance
from ..chat.caller import Admitted, Caller, Rank
from ..chat.chat import Chat
from ..chat.deliveries import as_undone
from ..chat.errors import ChatError
from ..chat.group import as_kept
from ..chat.live_reply import LiveReply
from ..commands.command import Arguments, Choice, Command
from ..commands.dispatcher import Dispatcher
from ..commands.result import CommandResult
from ..tasks import Locks
from .callers import (
    Memberships,
    ancestor_ids_of,
    channel_key,
    id_in,
    location_of,
    person_of,
    root_key,
)
from .channels import find_channel
from .locales import Locales
from .outbox import Outbox
from .reading import read_message, unreadable_note
from .retries import DELIVERY_ERRORS, retrying
from .splitting import shorten

_THREAD_NAME_CHARACTERS = 100
_MOST_THREAD_NOTES = 1000


class DiscordFrontEnd:
    """One connected client, and the way from its events into the chat and back."""

    def __init__(
        self,
        client: discord.Client,
        chat: Chat,
        commands: Dispatcher,
        owners: Collection[int],
        outbox: Outbox,
    ) -> None:
        self.client = client
        self.chat = chat
        self.outbox = outbox
        self._commands = commands
        self.memberships = Memberships()
        self.locales = Locales(chat.config)
        self._owners = owners
        self._thread_notes = LRUCache[str, list[str]](_MOST_THREAD_NOTES)
        self._locks = Locks()

    @property
    def bot_id(self) -> int:
        return self.client.user.id if self.client.user else 0

    @property
    def root(self) -> str:
        return root_key(self.bot_id)

    @property
    def bot_name(self) -> str:
        return self.client.user.display_name if self.client.user else "Assistant"

    @property
    def hears_everything(self) -> bool:
        return self.client.intents.message_content

    def channel(self, channel_id: int) -> discord.PartialMessageable:
        return self.client.get_partial_messageable(channel_id)

    async def caller(
        self,
        user: discord.User | discord.Member,
        channel: Any,
        guild_id: int | None,
        permissions: discord.Permissions | None = None,
    ) -> Caller:
        if guild_id and isinstance(channel, discord.PartialMessageable):
            # Not in the cache, so it may be a thread whose parent decides settings and access.
            with contextlib.suppress(discord.Forbidden, discord.NotFound):
                channel = await retrying(lambda: self.client.fetch_channel(channel.id))
        if isinstance(user, discord.Member):
            self.memberships.note(user)
        is_owner = user.id in self._owners or user.id in self.chat.config.current.access.owners
        person = person_of(user, permissions, is_owner)
        if not guild_id:
            person = dataclasses.replace(person, rank=Rank.MANAGER)
        location = location_of(self.root, channel, guild_id, person)
        return Caller(person, location, self, ancestor_ids_of(channel, guild_id))

    async def run_command(
        self, caller: Caller, command: Command, arguments: Arguments
    ) -> CommandResult | LiveReply:
        if command.ignores_lists:
            admitted = await self._commands.admit(caller, command)
        else:
            admitted = await self._commands.admit(await self._with_dm_roles(caller), command)
            await self.seed_thread(admitted.location)
        result = await self._commands.run(admitted, command, arguments)
        if isinstance(result, LiveReply):
            result.notes += self.take_thread_notes(admitted.location)
        return result

    async def complete(
        self, caller: Caller, command: Command, option: str, typed: Mapping[str, str]
    ) -> list[Choice]:
        return await self._commands.complete(caller, command, option, typed)

    async def admit(self, caller: Caller) -> Admitted:
        """Raise ChatError unless the caller may chat here."""
        return await self.chat.gate.admit(await self._with_dm_roles(caller))

    async def seed_thread(self, location: Location, current_message: int | None = None) -> None:
        """Give a thread its context, if the bot is used there for the first time."""
        if thread := location.thread:
            async with self._locks[thread]:
                if not await self.chat.conversations.exists(thread):
                    await self._begin_thread(location, id_in(thread), current_message)

    def allowance(self, settings: Settings) -> Allowance:
        return Allowance.under(settings, self.chat.config.current, self.chat.models)

    def take_thread_notes(self, location: Location) -> list[str]:
        """The notes on what was not read of a thread's first message, for the first reply there."""
        return self._thread_notes.pop(location.conversation, [])

    async def open_thread(self, caller: Caller, name: str) -> tuple[Location, str]:
        parent = self.client.get_channel(id_in(caller.location.channel))
        if not isinstance(parent, discord.TextChannel):
            raise ChatError(tr("I can open a thread only in a text channel."))
        try:
            name = shorten(name, _THREAD_NAME_CHARACTERS)
            thread = await parent.create_thread(name=name, type=discord.ChannelType.public_thread)
        except discord.Forbidden:
            raise ChatError(tr("I need the Create Public Threads permission here.")) from None
        except DELIVERY_ERRORS as error:
            # Not retried: if only the answer was lost, there would be two threads.
            reason = shorten(getattr(error, "text", "") or tr("no answer"), 150)
            raise ChatError(
                tr("Discord did not open the thread ({reason}). Try again.", reason=reason)
            ) from None
        return dataclasses.replace(caller.location, thread=channel_key(thread.id)), thread.mention

    async def in_channel(self, caller: Caller, name: str) -> Caller:
        guild = None if caller.in_dm else self.client.get_guild(id_in(caller.location.server))
        if not guild:
            raise ChatError(tr("That works only between the channels of one server."))
        channel = await find_channel(guild, id_in(caller.person.id), name)
        location = location_of(self.root, channel, guild.id, caller.person)
        return Caller(caller.person, location, self, ancestor_ids_of(channel, guild.id))

    async def take_down(self, conversation: str, reply: Turn) -> None:
        await self.outbox.add(as_undone(reply, conversation))

    async def _with_dm_roles(self, caller: Caller) -> Caller:
        """A DM's sender gets their roles from a server that they share with the bot."""
        if not caller.in_dm or caller.person.is_owner:
            return caller
        roles = await self.memberships.roles(self.client, id_in(caller.person.id))
        return dataclasses.replace(caller, person=dataclasses.replace(caller.person, roles=roles))

    async def _begin_thread(self, location: Location, thread_id: int, current: int | None) -> None:
        """Seeds a thread with the message that began it, whose id it shares.

        That message is in the parent channel or, for a forum post, in the thread itself.
        """
        parent = self.client.get_channel(id_in(location.channel))
        in_forum = isinstance(parent, discord.ForumChannel)
        home = self.channel(thread_id if in_forum else id_in(location.channel))
        opening = None
        if not in_forum:
            opening = await self.chat.conversations.by_message(location.channel, thread_id)
        if (opening is None or opening.role == "quote") and current != thread_id:
            read, self._thread_notes[location.conversation] = await self._read_opening(
                home, thread_id, await self.chat.settings.resolve(location)
            )
            opening = read or opening
        await self.chat.conversations.seed_thread(location, opening, inherit=not in_forum)

    async def _read_opening(
        self, home: discord.PartialMessageable, thread_id: int, settings: Settings
    ) -> tuple[Turn | None, list[str]]:
        subject = tr("this thread's first message")
        try:
            message = await retrying(lambda: home.fetch_message(thread_id))
        except discord.NotFound:
            return None, []
        except discord.Forbidden:
            return None, [
                tr("I could not read {subject}: that takes Read Message History.", subject=subject)
            ]
        if message.type == discord.MessageType.thread_created:
            return None, []
        opening, notes = await read_message(message, self.bot_id, self.allowance(settings))
        if not (opening.text or opening.attachments or notes):
            notes = [unreadable_note(subject, not self.hears_everything)]
        return as_kept(settings, opening), notes
