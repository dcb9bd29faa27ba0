"""Decides whether a new message is answered, kept or ignored, and makes it a turn."""

import contextlib
import dataclasses

import discord

from ...config.language import marked, sentences, tr
from ...config.storage.turn import Turn
from ..chat.caller import Admitted, Caller
from ..chat.errors import ChatError, NotAllowedError
from ..chat.group import as_kept, in_character, in_group_mode, is_called
from ..chat.live_reply import LiveReply
from ..commands.help import greeting
from ..commands.table import GROUPS
from .bridges import LoopGuard, sender_ids
from .callers import user_key
from .front_end import DiscordFrontEnd
from .incoming import Incoming, has_content
from .reading import read_message, skipped_in, unreadable_note
from .retries import DELIVERY_ERRORS, retrying

_HIDDEN = marked(
    "I can't read that message. Mention me (not my role), reply with the ping on, or use /ask."
)
_HIDDEN_REPLY = marked("I can't read a reply to a character. Mention me in it, or use /ask.")


class Questions:
    """Takes a new message as far as the start of its reply."""

    def __init__(self, front: DiscordFrontEnd, loops: LoopGuard) -> None:
        self._front = front
        self._loops = loops
        self._chat = front.chat

    async def ask(self, incoming: Incoming) -> LiveReply | None:
        """The reply, if the message gets one. A refusal is raised."""
        front, message = self._front, incoming.message
        is_wanted = incoming.is_addressed(front.client)
        if not is_wanted and not (front.hears_everything and has_content(message)):
            return None
        incoming.is_owed = is_wanted and not incoming.is_from_bot
        caller = await self.admit(incoming)
        text, in_group = incoming.text(front.bot_id), in_group_mode(caller.settings)
        if in_group and text and not in_character(text):
            incoming.is_owed = False
            return None
        is_wanted |= is_called(caller, in_character(text)) if in_group else caller.settings.listen
        incoming.is_owed = is_wanted and (
            not incoming.is_from_bot or self._loops.allows(message.channel.id)
        )
        if incoming.is_owed:
            return await self._answer(incoming, caller)
        if in_group:
            await self._keep(incoming, caller)
        return None

    async def admit(self, incoming: Incoming) -> Admitted:
        """The sender. Raises NotAllowedError unless all who may have written it may chat here."""
        for rival in incoming.rivals:
            await self._front.admit(await self._caller(rival))
        caller = await self._caller(incoming.message)
        if incoming.is_from_bot:
            keys = [user_key(id_) for id_ in sender_ids(incoming.message)]
            if not await self._chat.gate.is_bridge(caller.location, keys):
                raise NotAllowedError
            person = dataclasses.replace(caller.person, id=keys[0])
            caller = dataclasses.replace(caller, person=person)
        return await self._front.admit(caller)

    async def _caller(self, message: discord.Message) -> Caller:
        guild_id = message.guild and message.guild.id
        return await self._front.caller(message.author, message.channel, guild_id)

    async def _answer(self, incoming: Incoming, caller: Admitted) -> LiveReply | None:
        front, message = self._front, incoming.message
        await front.seed_thread(caller.location, message.id)
        if message.guild and not front.hears_everything and not has_content(message):
            quoted = incoming.replied_to
            to_character = quoted and quoted.webhook_id and quoted.author != front.client.user
            raise ChatError(tr(_HIDDEN_REPLY if to_character else _HIDDEN))
        question, notes = await self._read(incoming, caller)
        quote = await self._quote(message, caller, notes)
        if not (question.text or question.attachments or quote):
            if not incoming.is_addressed(front.client):
                return None
            lead = sentences(*notes, tr("Write something for me to answer."))
            raise ChatError("\n".join([lead, *greeting(GROUPS)]))
        notes += front.take_thread_notes(caller.location)
        if incoming.is_from_bot:
            notes += self._loops.warnings(message.channel.id)
        return await self._chat.replies.answer(caller, question, quote, notes)

    async def _keep(self, incoming: Incoming, caller: Admitted) -> None:
        """Store the message. One that it replies to counts only if that is stored already."""
        self._chat.group.count(caller)
        await self._front.seed_thread(caller.location, incoming.message.id)
        turn, _ = await self._read(incoming, caller)
        if quoted := incoming.replied_to:
            known = await self._chat.conversations.by_message(caller.conversation, quoted.id)
            turn = dataclasses.replace(turn, refers_to=known and known.id)
        await self._chat.group.keep(caller, turn)

    async def _read(self, incoming: Incoming, caller: Admitted) -> tuple[Turn, list[str]]:
        turn, notes = await incoming.read(
            self._front.bot_id, self._front.allowance(caller.settings)
        )
        return as_kept(caller.settings, dataclasses.replace(turn, author=caller.person.id)), notes

    async def _quote(
        self, message: discord.Message, caller: Admitted, notes: list[str]
    ) -> Turn | None:
        """The message that this one replies to."""
        reference = message.reference
        if message.type != discord.MessageType.reply or not (reference and reference.message_id):
            return None
        quoted_id, quoted = reference.message_id, reference.resolved
        allowance = self._front.allowance(caller.settings)
        if known := await self._chat.conversations.by_message(caller.conversation, quoted_id):
            if known.role != "assistant" and isinstance(quoted, discord.Message):
                notes += skipped_in(quoted, known, allowance)
            return known if known.text or known.attachments else None
        if quoted is None:
            with contextlib.suppress(*DELIVERY_ERRORS):
                quoted = await retrying(lambda: message.channel.fetch_message(quoted_id))
        if isinstance(quoted, discord.Message):
            turn, skipped = await read_message(quoted, self._front.bot_id, allowance)
            notes += skipped
            if turn.text or turn.attachments:
                kept = as_kept(caller.settings, dataclasses.replace(turn, role="quote"))
                return kept if kept.text or kept.attachments else None
        hidden = isinstance(quoted, discord.Message) and not self._front.hears_everything
        lacks_intent = hidden and message.guild is not None
        notes.append(unreadable_note(tr("the message that you replied to"), lacks_intent))
        return None
