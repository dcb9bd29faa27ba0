"""Brings one reply's Discord messages up to date with the reply."""

import itertools
import logging
import secrets
from collections.abc import Sequence

import discord

from ...config.language import marked, speaking, tr
from ...config.storage.delivery import Delivery, InteractionToken, Posting
from ..chat.deliveries import Deliveries
from ..chat.errors import explain_error
from ..chat.live_reply import LiveReply
from .posting import Poster, UneditableError, checksum_of
from .rendering import Part, regenerate_button, render_error, render_reply
from .retries import DELIVERY_ERRORS, is_transient

log = logging.getLogger(__name__)

# Discord's error codes.
_CHANNEL_GONE = 10003
_MESSAGE_GONE = 10008
_AUTOMOD = (200000, 200001)

_BLOCKED = marked("This server's AutoMod blocked {what}.")
_REFUSED = marked("Discord refused {what}.")


class ReplyStream:
    """The messages of one reply: what they should show, and what they are known to show.

    After a start nothing is known, so each message is written once more.
    """

    def __init__(
        self, reply: LiveReply, delivery: Delivery, deliveries: Deliveries, is_resumed: bool = False
    ) -> None:
        self.reply = reply
        self.delivery = delivery
        # An interaction's token is of no use until its first response has been given.
        self.awaits_response = False
        self._deliveries = deliveries
        self._progress = delivery.progress
        self._is_resumed = is_resumed
        # What each message was last seen to show, and the messages that may have changed since.
        self._shown: dict[int, Part] = {}
        self._in_doubt: set[int] = set()
        self._shown_text = ""
        # The messages that are deleted or refuse edits. A reply that has one gets no new ones.
        self._lost: set[int] = set()
        # What is shown in place of a reply that Discord has refused.
        self._substitute: list[Part] | None = None
        self._is_abandoned = False

    @property
    def is_final(self) -> bool:
        """Whether what it should show will not change any more."""
        return self.reply.done.is_set() or self._substitute is not None or self._is_abandoned

    @property
    def is_behind(self) -> bool:
        """Whether its messages may differ from what they should show."""
        if self._is_abandoned:
            return False
        try:
            parts = self._parts()
        except Exception:
            # `update` will meet the same error, and say so.
            return True
        progress = self._progress
        if not (parts or self.is_final):
            return False
        if progress.posting or progress.surplus or len(parts) < len(progress.messages):
            return True
        if len(parts) > len(progress.messages) and not self._lost:
            return True
        return any(map(self._needs_edit, progress.messages, parts))

    async def take_over(self, reply: LiveReply, interaction: InteractionToken | None) -> None:
        """Show a new attempt at the reply, in place of one that is not yet shown in full."""
        self.reply = reply
        self._progress.interaction = interaction or self._progress.interaction
        self._substitute = None
        self._is_abandoned = False
        self._lost.clear()
        await self._deliveries.reopen(self.delivery, reply)

    async def adopt_response(self, message: int) -> None:
        """Make a command's first response the reply's first message."""
        token = self._progress.interaction
        if token and not token.messages and not self._progress.messages:
            token.messages.append(message)
            self._progress.messages.append(message)
            self._progress.is_placeholder = True
            self._in_doubt.add(message)
            await self.save()

    async def save(self) -> bool:
        return await self._deliveries.save(self.delivery, self.reply, self._shown_text)

    async def update(self, poster: Poster) -> bool:
        """Write what differs. Returns False after a fault that may pass, such as an outage."""
        try:
            if self._progress.heading is None:
                await self._choose_sender(poster)
            await self._write(poster)
        except UneditableError:
            self._retire_from(0)
            self._progress.heading = None
        except Exception as error:
            if _may_pass(error):
                return False
            with speaking(self.reply.language):
                self._give_up(error)
        return True

    def abandon(self) -> None:
        self.reply.stop()
        self._is_abandoned = True

    def _parts(self) -> list[Part]:
        with speaking(self.reply.language):
            return self._substitute or render_reply(self.reply, self._progress.heading or "")

    def _needs_edit(self, message: int, part: Part) -> bool:
        if message in self._lost:
            return False
        return message in self._in_doubt or self._shown.get(message) != part

    async def _choose_sender(self, poster: Poster) -> None:
        await poster.choose_sender()
        if self._progress.webhook:
            self._retire_from(0)
        self._progress.is_placeholder = False

    async def _write(self, poster: Poster) -> None:
        progress, parts, text = self._progress, self._parts(), self.reply.text
        # A reply that ends with no parts was undone, and its messages go.
        if not (parts or self.is_final):
            return
        for index, part in enumerate(parts):
            if index == len(progress.messages):
                if self._lost and not progress.posting:
                    break
                await self._post(poster, part, text)
            if self._needs_edit(progress.messages[index], part):
                await self._edit(poster, progress.messages[index], part)
        if progress.posting:
            # It is no longer needed, but only posting it again tells its id, to delete it.
            await self._post(poster, parts[-1] if parts else Part("…"), text)
        self._retire_from(len(parts))
        if text != self._shown_text and not self.is_final:
            self._shown_text = text
            await self.save()
        await self._delete_surplus(poster)

    async def _post(self, poster: Poster, part: Part, text: str) -> None:
        progress = self._progress
        is_retry = progress.posting is not None
        posting = progress.posting = progress.posting or Posting(secrets.token_hex(10))
        self._shown_text = text
        if (checksum := checksum_of(part)) not in posting.checksums:
            posting.checksums.append(checksum)
            # Stored first, so that a restart repeats the nonce and does not post twice.
            await self.save()
        message = await poster.post(part, posting, is_retry)
        progress.messages.append(message)
        progress.posting = None
        self._shown[message] = part
        if is_retry and posting.checksums != [checksum]:
            # Discord may have given back the earlier message, with its earlier text.
            self._in_doubt.add(message)
        await self.save()

    async def _edit(self, poster: Poster, message: int, part: Part) -> None:
        was_there = bool(self._shown or self._in_doubt or self._is_resumed)
        try:
            await poster.edit(message, part)
        except DELIVERY_ERRORS as error:
            is_gone = getattr(error, "code", 0) == _MESSAGE_GONE
            if _may_pass(error):
                self._in_doubt.add(message)
                raise
            if is_gone and not was_there:
                raise UneditableError from None
            if not is_gone and self._substitute is None:
                raise
            # A message that vanishes while it is being written was deleted on purpose.
            self._lost.add(message)
            self.reply.stop()
        else:
            self._shown[message] = part
            self._in_doubt.discard(message)

    def _retire_from(self, index: int) -> None:
        self._progress.surplus += self._progress.messages[index:]
        del self._progress.messages[index:]

    async def _delete_surplus(self, poster: Poster) -> None:
        surplus = self._progress.surplus
        # Unlinked first, or Discord's notice of the deletion would delete the turn.
        if surplus and not await self.save():
            surplus.clear()
        while surplus:
            await poster.delete(surplus[-1])
            surplus.pop()

    def _give_up(self, error: Exception) -> None:
        """Stop the reply, and show why in place of the rest. If that fails too, show nothing."""
        self._progress.posting = None
        code = getattr(error, "code", 0)
        if code in (_CHANNEL_GONE, _MESSAGE_GONE) or self._substitute is not None:
            self.abandon()
            return
        self.reply.stop()
        kept = self._text_parts()
        if isinstance(error, DELIVERY_ERRORS):
            where = self.reply.conversation
            log.warning("A reply could not be posted in full in %s: %s", where, error)
            what = tr("the rest of this reply") if kept else tr("my reply")
            refusal = _BLOCKED if code in _AUTOMOD else _REFUSED
            reason = tr(refusal, what=what)
        else:
            reason = explain_error(error)
        self._substitute = self._with_regenerate(kept, Part(render_error(reason)))

    def _text_parts(self) -> list[Part]:
        """The leading messages that are known to show some of the reply's text."""
        if not self._shown_text.strip() and not self.reply.done.is_set():
            return []
        known = itertools.takewhile(self._shown.__contains__, self._progress.messages)
        parts = [self._shown[message] for message in known]
        heading = self._progress.heading or ""
        return list(
            itertools.takewhile(
                lambda part: not part.content.removeprefix(heading).startswith("-# "), parts
            )
        )

    def _with_regenerate(self, kept: Sequence[Part], notice: Part) -> list[Part]:
        """The kept parts and the notice, with Regenerate in place of Stop."""
        parts = [Part(part.content) for part in [*kept, notice]]
        if not (self.reply.is_unsaved or self.reply.withdrawn):
            index = max(0, len(kept) - 1)
            parts[index] = Part(parts[index].content, (regenerate_button(self.reply.turn.id),))
        return parts


def _may_pass(error: Exception) -> bool:
    # A 401 says that the bot's token was reset. The next start, with the new one, delivers.
    is_unauthorised = isinstance(error, discord.HTTPException) and error.status == 401
    return isinstance(error, DELIVERY_ERRORS) and (is_transient(error) or is_unauthorised)
