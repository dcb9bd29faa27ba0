"""Plain messages as they are written, edited and deleted, by people, proxies and bridges."""

import contextlib
import dataclasses
from collections.abc import Collection

import discord
from cachetools import FIFOCache

from ...config.language import sentences, set_language
from ..chat.errors import NotAllowedError, explain_error
from ..chat.group import in_character, in_group_mode
from ..tasks import Locks
from .bridges import LoopGuard
from .contents import contents_of, is_proxied
from .front_end import DiscordFrontEnd
from .incoming import Incoming, has_content, is_own
from .proxies import Proxies
from .questions import Questions
from .reading import text_of

_CHAT_TYPES = (discord.MessageType.default, discord.MessageType.reply)
_REMEMBERED_ANSWERS = 2000


class Messages:
    """Handles the messages that people write, edit and delete."""

    def __init__(self, front: DiscordFrontEnd) -> None:
        self._front = front
        self._conversations = front.chat.conversations
        self._proxies = Proxies()
        self._loops = LoopGuard()
        self._questions = Questions(front, self._loops)
        # The messages that have had a reply or a refusal, so that a proxy's copy gets none.
        self._answered = FIFOCache[int, None](_REMEMBERED_ANSWERS)
        # A channel's events take effect in order, even if one waits for a download.
        self._in_order = Locks()

    async def created(self, message: discord.Message) -> None:
        if is_own(self._front.client, message) or message.type not in _CHAT_TYPES:
            return
        if message.guild is None and not isinstance(message.channel, discord.DMChannel):
            # From a server that the client has not been told of. It must not pass for a DM.
            return
        incoming = Incoming(message)
        if is_proxied(message):
            self._proxies.note_copy(message)
        elif incoming.is_from_bot:
            await self._receive(incoming)
        else:
            self._loops.person_wrote(message.channel.id)
            if await self._proxies.stays(message):
                await self._receive(incoming)

    async def edited(self, event: discord.RawMessageUpdateEvent) -> None:
        message = event.message
        if is_own(self._front.client, message):
            return
        self._proxies.note_edit(message)
        async with self._in_order[event.channel_id]:
            if has_content(message):
                # A proxy cannot take a file away, and the stored ones may be the original's.
                files = None if is_proxied(message) else [f.id for f in contents_of(message).files]
                written = text_of(message, self._front.bot_id)
                text = await self._as_kept(message, written)
                if written and not text:
                    # All of it is out of character now.
                    files = []
                await self._conversations.edit_message(message.id, text, files)
            # A link's preview arrives as an update too, but with no time of editing.
            elif message.edited_at:
                # The new text is hidden from the bot, and the old is no longer what was said.
                await self._conversations.delete_messages([message.id])

    async def deleted(self, channel_id: int, message_ids: Collection[int]) -> None:
        recent = [self._proxies.note_deletion(id_) for id_ in message_ids]
        # A proxy deletes one message at a time.
        if len(recent) == 1 and recent[0] and (proxied := await self._proxies.pair(recent[0])):
            await self._replace(proxied)
        async with self._in_order[channel_id]:
            await self._conversations.delete_messages(message_ids)

    async def _receive(self, incoming: Incoming) -> None:
        message, outbox = incoming.message, self._front.outbox
        try:
            async with self._in_order[message.channel.id]:
                reply = await self._questions.ask(incoming)
        except NotAllowedError:
            return
        except Exception as error:
            reason = explain_error(error)
            if incoming.is_owed:
                self._answered[message.id] = None
                warnings = self._loops.warnings(message.channel.id) if incoming.is_from_bot else []
                await outbox.refuse(message, sentences(reason, *warnings), incoming.shown_id)
            return
        if reply:
            self._answered[message.id] = None
            await outbox.add(reply, reply_to=incoming.shown_id)

    async def _replace(self, proxied: Incoming) -> None:
        """Let a proxy's copies take the place of a message, which may have had its answer."""
        original = proxied.message
        set_language(self._front.locales.of_message(original))
        async with self._in_order[original.channel.id]:
            is_answered = original.id in self._answered
            if is_answered:
                with contextlib.suppress(NotAllowedError):
                    await self._move_turn(proxied)
            else:
                await self._conversations.delete_messages([original.id])
        if not is_answered:
            await self._receive(proxied)

    async def _move_turn(self, proxied: Incoming) -> None:
        original, caller = proxied.message, await self._questions.admit(proxied)
        turn = proxied.spoken(caller.person.says(""), self._front.bot_id)
        text = await self._as_kept(original, turn.text)
        await self._conversations.replace_message(original.id, dataclasses.replace(turn, text=text))
        self._front.outbox.redirect(original, proxied.shown_id)

    async def _as_kept(self, message: discord.Message, text: str) -> str:
        """A message's new text, which in group mode loses what is out of character."""
        if (kept := in_character(text)) == text or not message.guild:
            return text
        caller = await self._front.caller(message.author, message.channel, message.guild.id)
        settings = await self._front.chat.settings.resolve(caller.location)
        return kept if in_group_mode(settings) else text
