"""What the message and interaction handlers share: one connected client and its callers."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import discord

from ...config.storage.database import StorageError
from ...config.storage.location import Location
from ...config.storage.turn import Turn
from ..chat.caller import Caller, Rank
from ..chat.errors import ChatError
from ..chat.live_reply import LiveReply
from ..chat.service import ChatService
from ..commands.command import Arguments, Choice, Command
from ..commands.result import CommandResult
from ..tasks import Locks
from .callers import Memberships, ancestor_ids_of, channel_key, id_in, location_of, person_of
from .delivery import DELIVERY_ERRORS, ChannelDelivery, retrying
from .reading import read_message
from .splitting import shorten
from .streaming import ReplyStream

# Discord allows about one edit a second in a channel, and 50 requests a second in all.
EDIT_SECONDS = 1.0
_EDITS_A_SECOND = 25
_THREAD_NAME_CHARACTERS = 100


class DiscordFrontEnd:
    def __init__(
        self, client: discord.Client, service: ChatService, owners: Collection[int]
    ) -> None:
        self.client = client
        self.service = service
        self.memberships = Memberships()
        self._owners = owners
        self._locks = Locks()
        self._streams = 0

    @property
    def bot_id(self) -> int:
        return self.client.user.id if self.client.user else 0

    @property
    def root(self) -> str:
        return f"discord:{self.bot_id}"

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
        is_owner = user.id in self._owners or user.id in self.service.config.access.owners
        person = person_of(user, permissions, is_owner)
        if not guild_id:
            person = dataclasses.replace(person, rank=Rank.MANAGER)
        place = location_of(self.root, channel, guild_id, person)
        return Caller(person, place, self, ancestor_ids_of(channel, guild_id))

    async def run_command(
        self, caller: Caller, command: Command, arguments: Arguments
    ) -> CommandResult | LiveReply:
        if not (command.always_open or command.owner_only):
            caller = await self.settle_in(caller)
        return await self.service.run(caller, command, arguments)

    async def complete(
        self, caller: Caller, command: Command, option: str, typed: Mapping[str, str]
    ) -> list[Choice]:
        return await self.service.complete(caller, command, option, typed)

    async def settle_in(self, caller: Caller, current_message: int | None = None) -> Caller:
        """Before the service is used: vet a DM's sender, and give a new thread its context."""
        if caller.in_dm and not caller.person.is_owner:
            roles = await self.memberships.roles(self.client, id_in(caller.person.id))
            caller = dataclasses.replace(
                caller, person=dataclasses.replace(caller.person, roles=roles)
            )
        await self.service.admit(caller)
        if thread := caller.location.thread:
            async with self._locks[thread]:
                if not await self.service.storage.turns.knows_location(thread):
                    await self._begin_thread(caller.location, id_in(thread), current_message)
        return caller

    async def open_thread(self, caller: Caller, name: str) -> tuple[Location, str]:
        parent = self.client.get_channel(id_in(caller.location.channel))
        if not isinstance(parent, discord.TextChannel):
            raise ChatError("I can open a thread only in a text channel.")
        try:
            name = shorten(name, _THREAD_NAME_CHARACTERS)
            thread = await parent.create_thread(name=name, type=discord.ChannelType.public_thread)
        except discord.Forbidden:
            raise ChatError("I need the Create Public Threads permission here.") from None
        except DELIVERY_ERRORS as error:
            # Not retried: if only the answer was lost, there would be two threads.
            reason = shorten(getattr(error, "text", "") or "no answer", 150)
            raise ChatError(f"Discord did not open the thread ({reason}). Try again.") from None
        return dataclasses.replace(caller.location, thread=channel_key(thread.id)), thread.mention

    async def stream(self, reply: LiveReply, outlet: ChannelDelivery) -> None:
        turns = self.service.storage.turns
        # A regeneration waits for the last edit of the answer that it replaces.
        async with self._locks[reply.turn.id]:
            stored = await turns.get(reply.ticket.conversation, reply.turn.id)
            stream = ReplyStream(reply, outlet, turns, stored.message_ids if stored else ())
            await self._mark_rewrite(stored, True)
            self._streams += 1
            try:
                await stream.run(lambda: EDIT_SECONDS * max(1, self._streams / _EDITS_A_SECOND))
            finally:
                self._streams -= 1
            await self._mark_rewrite(stored, False)

    async def _mark_rewrite(self, turn: Turn | None, in_progress: bool) -> None:
        """So that the next start can put the messages right, if the bot is killed meanwhile."""
        if turn and turn.message_ids:
            with contextlib.suppress(StorageError):
                await self.service.storage.turns.mark_rewrite(turn.id, in_progress)

    async def _begin_thread(self, place: Location, thread_id: int, current: int | None) -> None:
        """A thread has the id of the message that began it.

        That message is in the parent channel or, for a forum post, in the thread itself.
        """
        parent = self.client.get_channel(id_in(place.channel))
        in_forum = isinstance(parent, discord.ForumChannel)
        home = self.channel(thread_id if in_forum else id_in(place.channel))
        turns, opening = self.service.storage.turns, None
        if not in_forum:
            opening = await turns.by_message(place.channel, thread_id)
        if (opening is None or opening.role == "quote") and current != thread_id:
            with contextlib.suppress(discord.Forbidden, discord.NotFound):
                message = await retrying(lambda: home.fetch_message(thread_id))
                if message.type != discord.MessageType.thread_created:
                    limit = self.service.config.attachment_bytes
                    opening, _ = await read_message(message, self.bot_id, limit)
        models = self.service.models
        inherited = 0 if in_forum else max(map(models.context_tokens, models.entries))
        await turns.open_thread(place, opening, inherited)
