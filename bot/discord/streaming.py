"""Keeps a reply's Discord messages up to date while it is written."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence

import discord

from ..chat.deliveries import Deliveries
from ..chat.live_reply import LiveReply
from .delivery import DELETED, DELIVERY_ERRORS, ChannelDelivery, UneditableError, is_transient
from .rendering import Part, regenerate_button, render_error, render_reply

log = logging.getLogger(__name__)

# Discord shows "typing" for ten seconds.
_TYPING_SECONDS = 8
# A place in line changes often and matters little.
_WAITING_PACE = 4
_AUTOMOD = (200000, 200001)


class ReplyStream:
    """The messages of one reply. One edit is in flight at a time, always with the latest text."""

    def __init__(
        self,
        reply: LiveReply,
        delivery: ChannelDelivery,
        deliveries: Deliveries,
        message_ids: Sequence[int],
    ) -> None:
        self._reply = reply
        self._delivery = delivery
        self._deliveries = deliveries
        self._ids = list(message_ids)
        # No longer part of the reply, and yet to be deleted.
        self._surplus: list[int] = []
        # What each message shows, where that is known.
        self._shown: dict[int, Part] = {}
        self._typed_at = -float(_TYPING_SECONDS)

    async def run(self, edit_seconds: Callable[[], float]) -> None:
        try:
            await self._follow(edit_seconds)
            await self._show(render_reply(self._reply))
        except DELIVERY_ERRORS as error:
            await self._give_up(error)

    async def _follow(self, edit_seconds: Callable[[], float]) -> None:
        reply, next_edit, was_waiting = self._reply, 0.0, False
        async for _ in reply.changes(at_least_every=1):
            if was_waiting and reply.position and time.monotonic() < next_edit:
                continue
            was_waiting, parts = bool(reply.position), render_reply(reply)
            if not parts:
                await self._type()
                continue
            try:
                await self._show(parts)
            except DELIVERY_ERRORS as error:
                # The final edit will try again.
                if not is_transient(error):
                    raise
            next_edit = time.monotonic() + _WAITING_PACE * edit_seconds()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(reply.done.wait(), edit_seconds())

    async def _type(self) -> None:
        if time.monotonic() - self._typed_at >= _TYPING_SECONDS:
            self._typed_at = time.monotonic()
            await self._delivery.show_typing()

    async def _show(self, parts: Sequence[Part]) -> None:
        try:
            await self._update(parts)
        except (UneditableError, discord.NotFound) as error:
            # A message that vanishes while it is being written was deleted on purpose.
            if isinstance(error, discord.NotFound) and self._shown:
                raise
            self._retire_from(0)
            await self._update(parts)

    async def _update(self, parts: Sequence[Part]) -> None:
        for index, part in enumerate(parts):
            if index == len(self._ids):
                self._ids.append(await self._delivery.send(part, first=index == 0))
                await self._link()
            elif self._shown.get(self._ids[index]) != part:
                await self._delivery.edit(self._ids[index], part)
            self._shown[self._ids[index]] = part
        self._retire_from(len(parts))
        # Unlinked first, or Discord's notice of the deletion would delete the turn.
        if self._surplus and await self._link():
            while self._surplus:
                await self._delivery.delete(self._surplus.pop())

    def _retire_from(self, index: int) -> None:
        self._surplus += self._ids[index:]
        del self._ids[index:]

    async def _link(self) -> bool:
        return await self._deliveries.link(self._reply.turn, self._ids)

    async def _give_up(self, error: Exception) -> None:
        self._reply.stop()
        code = getattr(error, "code", 0)
        if code in DELETED:
            return
        where = self._reply.conversation
        log.warning("A reply could not be posted in full in %s: %s", where, error)
        reason = "This server's AutoMod blocked" if code in _AUTOMOD else "Discord refused"
        with contextlib.suppress(*DELIVERY_ERRORS, UneditableError):
            what = "the rest of this reply" if self._ids else "my reply"
            await self._delivery.send(Part(render_error(f"{reason} {what}.")), first=not self._ids)
        if self._ids and (last := self._shown.get(self._ids[-1])):
            with contextlib.suppress(*DELIVERY_ERRORS, UneditableError):
                without_stop = Part(last.content, (regenerate_button(self._reply.turn.id),))
                await self._delivery.edit(self._ids[-1], without_stop)
