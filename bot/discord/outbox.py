"""Closes the difference between what Discord should show and what it does.

Every reply goes through here: while it is written, after an outage and after a start. A channel
has one request in flight, so the outbox, and not discord.py's queue, decides what goes next.
"""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass, field

import discord

from ...config.storage.delivery import InteractionToken, Progress
from ..chat.deliveries import Deliveries, refusal
from ..chat.live_reply import LiveReply
from ..tasks import Locks, Tasks
from . import retries
from .callers import channel_key, id_in, user_key
from .posting import Poster
from .streaming import ReplyStream
from .webhooks import Webhooks

log = logging.getLogger(__name__)

# Discord allows about one edit a second in a channel, and 50 requests a second in all.
EDIT_SECONDS = 1.0
_EDITS_A_SECOND = 25
# Places in line get at most one in this many of a channel's requests.
_WAITING_PACE = 4
_LOOKS_PER_EDIT = 10
# Discord shows "typing" for ten seconds.
_TYPING_SECONDS = 8
# About a day of tries.
_MOST_FAILURES = 10_000


@dataclass(eq=False)
class _Entry:
    """A reply in a channel's outbox, with its turn to be tried again."""

    stream: ReplyStream
    failures: int = 0
    retry_at: float = 0


@dataclass
class _Channel:
    """One channel's replies that are not yet shown in full, and its budget of requests."""

    id: int
    entries: list[_Entry] = field(default_factory=list)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)
    # The earliest times for an unfinished reply, a place in line and "typing".
    progress_at: float = 0
    waiting_at: float = 0
    typing_at: float = 0

    def next_entry(self, now: float) -> _Entry | None:
        """Finished answers go first, then refusals. Text and places in line share what is left."""
        ready = [
            entry
            for entry in self.entries
            if entry.retry_at <= now and not entry.stream.awaits_response
        ]
        if final := [entry for entry in ready if entry.stream.is_final]:
            return min(final, key=lambda entry: not entry.stream.reply.text)
        if now < self.progress_at:
            return None
        candidates = [entry for entry in ready if not entry.stream.reply.position]
        if now >= self.waiting_at:
            waiting = [entry for entry in ready if entry.stream.reply.position]
            # Those who have heard nothing yet come first.
            waiting.sort(key=lambda entry: bool(entry.stream.delivery.progress.messages))
            candidates = waiting + candidates
        return next((entry for entry in candidates if entry.stream.is_behind), None)


class Outbox:
    """The replies and refusals that Discord does not yet show in full. All of them are stored."""

    def __init__(
        self,
        client: discord.Client,
        root: str,
        deliveries: Deliveries,
        webhooks: Webhooks,
        tasks: Tasks,
    ) -> None:
        # Replaced when the bot connects again with shards.
        self.client = client
        self._root = root
        self._deliveries = deliveries
        self._webhooks = webhooks
        self._tasks = tasks
        self._channels: dict[int, _Channel] = {}
        self._adding = Locks()

    async def resume(self) -> None:
        """Take up what an earlier run left."""
        for delivery, reply in await self._deliveries.unfinished(self._root):
            self._enter(ReplyStream(reply, delivery, self._deliveries, is_resumed=True))

    async def add(
        self,
        reply: LiveReply,
        reply_to: int | None = None,
        interaction: InteractionToken | None = None,
    ) -> ReplyStream:
        """Store that the reply must be shown, and start to show it.

        Call it as soon as the reply exists. With an interaction, nothing is written until the
        stream's `awaits_response` is cleared.
        """
        # Two changes to one reply must not each open a stream for its messages.
        async with self._adding[reply.turn.id]:
            if stream := self._stream_of(reply):
                stream.awaits_response = interaction is not None
                await stream.take_over(reply, interaction)
            else:
                progress = Progress(reply_to, interaction)
                delivery = await self._deliveries.open(self._root, reply, progress)
                stream = ReplyStream(reply, delivery, self._deliveries)
                stream.awaits_response = interaction is not None
                self._enter(stream)
        self._tasks.spawn(self._save_ending(stream))
        return stream

    async def refuse(self, message: discord.Message, error: str, reply_to: int) -> None:
        """Answer a message, or a proxy's copy of it, with an error."""
        reply = refusal(channel_key(message.channel.id), user_key(message.author.id), error)
        await self.add(reply, reply_to)

    def redirect(self, message: discord.Message, copy: int) -> None:
        """Let an answer that is yet to be posted reply to a proxy's copy of its question."""
        channel = self._channels.get(message.channel.id)
        for entry in channel.entries if channel else []:
            progress = entry.stream.delivery.progress
            if progress.reply_to == message.id and not progress.posting:
                progress.reply_to = copy

    def _stream_of(self, reply: LiveReply) -> ReplyStream | None:
        """The stream that still shows an earlier attempt at this reply."""
        channel = self._channels.get(id_in(reply.conversation))
        streams = [entry.stream for entry in channel.entries] if channel else []
        return next((stream for stream in streams if stream.delivery.turn == reply.turn.id), None)

    def _enter(self, stream: ReplyStream) -> None:
        channel_id = id_in(stream.delivery.conversation)
        if channel_id not in self._channels:
            self._channels[channel_id] = _Channel(channel_id)
            self._tasks.spawn(self._serve(self._channels[channel_id]))
        self._channels[channel_id].entries.append(_Entry(stream))

    async def _save_ending(self, stream: ReplyStream) -> None:
        """Store the closing notes as soon as they exist, however far behind Discord is."""
        await stream.reply.done.wait()
        if channel := self._channels.get(id_in(stream.delivery.conversation)):
            channel.has_news.set()
            if any(entry.stream is stream for entry in channel.entries):
                # Shielded, so that a shutdown does not take it out of the database's queue.
                await asyncio.shield(stream.save())

    async def _serve(self, channel: _Channel) -> None:
        try:
            while channel.entries:
                channel.has_news.clear()
                if entry := channel.next_entry(time.monotonic()):
                    await self._advance(channel, entry)
                    continue
                self._show_typing(channel)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(EDIT_SECONDS / _LOOKS_PER_EDIT):
                        await channel.has_news.wait()
        finally:
            del self._channels[channel.id]

    async def _advance(self, channel: _Channel, entry: _Entry) -> None:
        stream = entry.stream
        if stream.is_behind:
            is_waiting = bool(stream.reply.position)
            has_worked = await stream.update(self._poster(channel, stream))
            pause = EDIT_SECONDS * max(1, len(self._channels) / _EDITS_A_SECOND)
            channel.progress_at = time.monotonic() + pause
            if is_waiting:
                channel.waiting_at = time.monotonic() + _WAITING_PACE * pause
            if has_worked:
                entry.failures = 0
            else:
                await self._back_off(entry)
        if stream.is_final and not stream.is_behind:
            channel.entries.remove(entry)
            await self._deliveries.close(stream.delivery)

    async def _back_off(self, entry: _Entry) -> None:
        """Let this reply wait longer each time, and the whole channel a little."""
        pauses = retries.PAUSES
        entry.retry_at = time.monotonic() + pauses[min(entry.failures, len(pauses) - 1)]
        entry.failures += 1
        where = entry.stream.delivery.conversation
        if entry.failures == len(pauses):
            log.warning("Discord does not take a reply in %s. Trying again until it does.", where)
        if entry.failures >= _MOST_FAILURES:
            log.warning("Discord has not taken a reply in %s for a day. Giving it up.", where)
            entry.stream.abandon()
        await asyncio.sleep(pauses[0])

    def _show_typing(self, channel: _Channel) -> None:
        """Show "typing" while the model has yet to write. A command's response says as much."""
        for entry in channel.entries:
            stream, reply = entry.stream, entry.stream.reply
            is_silent = not (stream.is_final or reply.position or reply.text or reply.reasoning)
            is_unseen = not (stream.delivery.progress.messages or stream.awaits_response)
            if is_silent and is_unseen and time.monotonic() >= channel.typing_at:
                channel.typing_at = time.monotonic() + _TYPING_SECONDS
                self._tasks.spawn(self._poster(channel, stream).show_typing())

    def _poster(self, channel: _Channel, stream: ReplyStream) -> Poster:
        progress, turn = stream.delivery.progress, stream.reply.turn
        return Poster(self.client, self._webhooks, channel.id, progress, turn)
