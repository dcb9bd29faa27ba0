"""Plain messages: which ones get an answer, and what edits and deletions do to the context."""

import contextlib
import dataclasses
from collections.abc import Collection

import discord

from ...config.language import marked, sentences, tr
from ...config.storage.turn import Turn
from ..chat.caller import Caller
from ..chat.errors import ChatError, NotAllowedError, explain_error
from ..chat.live_reply import LiveReply
from ..tasks import Locks
from .contents import contents_of
from .front_end import DiscordFrontEnd
from .reading import read_message, skipped_in, text_of, unreadable_note
from .retries import DELIVERY_ERRORS, retrying

_CHAT_TYPES = (discord.MessageType.default, discord.MessageType.reply)
_HIDDEN = marked(
    "I can't read that message. Mention me (not my role), reply with the ping on, or use /ask."
)


class Messages:
    """Handles the messages that people write, edit and delete."""

    def __init__(self, front: DiscordFrontEnd) -> None:
        self._front = front
        self._conversations = front.chat.conversations
        # A channel's events take effect in order, even if one waits for a download.
        self._in_order = Locks()

    async def created(self, message: discord.Message) -> None:
        if message.author.bot or message.webhook_id or message.type not in _CHAT_TYPES:
            return
        if message.guild is None and not isinstance(message.channel, discord.DMChannel):
            # From a server that the client has not been told of. It must not pass for a DM.
            return
        try:
            async with self._in_order[message.channel.id]:
                reply = await self._ask(message)
        except NotAllowedError:
            return
        except Exception as error:
            await self._front.outbox.refuse(message, explain_error(error))
            return
        if reply:
            await self._front.outbox.add(reply, reply_to=message.id)

    async def edited(self, event: discord.RawMessageUpdateEvent) -> None:
        message = event.message
        if message.author.id == self._front.bot_id:
            return
        async with self._in_order[event.channel_id]:
            if _has_content(message):
                files = [file.id for file in contents_of(message).files]
                text = text_of(message, self._front.bot_id)
                await self._conversations.edit_message(message.id, text, files)
            # A link's preview arrives as an update too, but with no time of editing.
            elif message.edited_at:
                # The new text is hidden from the bot, and the old is no longer what was said.
                await self._conversations.delete_messages([message.id])

    async def deleted(self, channel_id: int, message_ids: Collection[int]) -> None:
        async with self._in_order[channel_id]:
            await self._conversations.delete_messages(message_ids)

    async def _ask(self, message: discord.Message) -> LiveReply | None:
        front, addressed = self._front, self._is_addressed(message)
        if not addressed and not (front.hears_everything and _has_content(message)):
            return None
        caller = await front.caller(
            message.author, message.channel, message.guild and message.guild.id
        )
        caller = await front.admit(caller)
        if not addressed and not caller.settings.listen:
            return None
        await front.seed_thread(caller.location, message.id)
        if message.guild and not front.hears_everything and not _has_content(message):
            raise ChatError(tr(_HIDDEN))
        question, notes = await self._read(message)
        quote = await self._quote(message, caller, notes)
        if not (question.text or question.attachments or quote):
            if not addressed:
                return None
            raise ChatError(
                sentences(*notes, tr("Write something for me to answer, or see /help."))
            )
        notes += front.take_thread_notes(caller.location)
        return await front.chat.replies.answer(caller, question, quote, notes)

    def _is_addressed(self, message: discord.Message) -> bool:
        """Whether it is a DM, mentions the bot or replies to it. @everyone does not count."""
        if message.guild is None:
            return True
        replied_to = message.reference and message.reference.resolved
        people = [*message.mentions, getattr(replied_to, "author", None)]
        by_role = message.guild.self_role in message.role_mentions
        return by_role or any(person and person.id == self._front.bot_id for person in people)

    async def _read(self, message: discord.Message) -> tuple[Turn, list[str]]:
        return await read_message(
            message, self._front.bot_id, self._front.chat.config.current.attachment_bytes
        )

    async def _quote(
        self, message: discord.Message, caller: Caller, notes: list[str]
    ) -> Turn | None:
        """The message that this one replies to."""
        reference = message.reference
        if message.type != discord.MessageType.reply or not (reference and reference.message_id):
            return None
        quoted_id, quoted = reference.message_id, reference.resolved
        if known := await self._conversations.by_message(caller.conversation, quoted_id):
            if known.role != "assistant" and isinstance(quoted, discord.Message):
                notes += skipped_in(quoted, known)
            return known if known.text or known.attachments else None
        if quoted is None:
            with contextlib.suppress(*DELIVERY_ERRORS):
                quoted = await retrying(lambda: message.channel.fetch_message(quoted_id))
        if isinstance(quoted, discord.Message):
            turn, skipped = await self._read(quoted)
            notes += skipped
            if turn.text or turn.attachments:
                return dataclasses.replace(turn, role="quote")
        hidden = isinstance(quoted, discord.Message) and not self._front.hears_everything
        lacks_intent = hidden and message.guild is not None
        notes.append(unreadable_note(tr("the message that you replied to"), lacks_intent))
        return None


def _has_content(message: discord.Message) -> bool:
    """Whether it has any of the parts that Discord hides without the Message Content Intent."""
    parts = [message.attachments, message.embeds, message.components, message.message_snapshots]
    return bool(message.content or message.poll or any(parts))
