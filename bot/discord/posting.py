"""Posts, edits and deletes a reply's messages, through a channel, a token or a webhook.

Each call is one try, and the outbox repeats those that fail. Never cancel or time out these calls.
If discord.py is cancelled while it waits out a global rate limit, every later request blocks.
"""

import contextlib
import datetime
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import discord

from ...config.storage.delivery import InteractionToken, Posting, Progress
from ...config.storage.turn import Turn
from . import internals
from .callers import id_in
from .rendering import Part, render_label, render_pointer
from .retries import DELIVERY_ERRORS, TOKEN_EXPIRED, is_transient
from .webhooks import NoWebhookError, Webhooks

# Too many edits of old messages, and an archived thread, which a new message opens again.
_CANNOT_EDIT = (30046, 50083)
_CANNOT_REPLY = (160002, 50013, 50035)
# Discord's 15 minutes, less a margin.
_TOKEN_SECONDS = 14.5 * 60
# Discord remembers a nonce for "a few minutes".
_NONCE_SECONDS = 60
_CLOCK_ERROR_SECONDS = 10


class UneditableError(Exception):
    """A message cannot be edited any more, so a new one must take its place."""


def token_of(interaction: discord.Interaction) -> InteractionToken:
    messages = [interaction.message.id] if interaction.message else []
    created = interaction.created_at.timestamp()
    return InteractionToken(interaction.token, interaction.application_id, created, messages)


def checksum_of(part: Part) -> int:
    return _checksum(part.content, part.view().children)


class Poster:
    """The requests for one reply.

    An interaction's token works even where the bot may not post. When the token expires, the
    reply goes on in ordinary messages. A character's reply goes through a webhook where it can.
    """

    def __init__(
        self,
        client: discord.Client,
        webhooks: Webhooks,
        channel_id: int,
        progress: Progress,
        turn: Turn,
    ) -> None:
        self._client = client
        self._webhooks = webhooks
        self._turn = turn
        self._channel = client.get_partial_messageable(channel_id)
        self._progress = progress

    async def show_typing(self) -> None:
        with contextlib.suppress(*DELIVERY_ERRORS):
            await self._channel.typing()

    async def choose_sender(self) -> None:
        """Decide whether a webhook posts the reply or the bot does, and so on its heading."""
        progress, appearance, webhook = self._progress, self._turn.appearance, None
        token = progress.interaction
        # What the bot has posted as itself stays where it is.
        has_begun = (
            (progress.messages and not progress.is_placeholder)
            or (progress.posting and not progress.webhook)
            or (token and not token.messages)
        )
        if appearance and not has_begun:
            webhook = await self._webhooks.choose(self._client, self._channel.id, appearance.name)
        label = render_label(appearance.name) if appearance else ""
        progress.webhook, progress.heading = webhook, self._pointer() if webhook else label

    async def post(self, part: Part, posting: Posting, is_retry: bool) -> int:
        """Add a message. If an earlier try of this posting arrived, that message is returned."""
        if webhook_id := self._progress.webhook:
            with _uneditable_on(()):
                return await self._post_by_webhook(webhook_id, part, posting, is_retry)
        token = self._progress.interaction
        if token and not token.messages:
            with contextlib.suppress(UneditableError), self._through(token) as webhook:
                sent = await internals.edit_response(webhook, part.content, part.view())
                token.messages.append(sent.id)
                return sent.id
        try:
            # The channel comes first, because a follow-up has no nonce and a retry could repeat it.
            return await self._find(posting) or await self._post_in_channel(part, posting.nonce)
        except discord.Forbidden:
            if token := self._progress.interaction:
                with contextlib.suppress(UneditableError), self._through(token) as webhook:
                    sent = await webhook.send(
                        part.content, view=part.view(), wait=True, suppress_embeds=True
                    )
                    token.messages.append(sent.id)
                    return sent.id
            raise

    async def edit(self, message: int, part: Part) -> None:
        if webhook_id := self._progress.posted_by.get(message):
            with _uneditable_on(_CANNOT_EDIT):
                await self._webhooks.edit(self._client, self._channel.id, webhook_id, message, part)
            return
        token = self._progress.interaction
        if token and message in token.messages:
            with self._through(token) as webhook:
                if message == token.messages[0]:
                    await internals.edit_response(webhook, part.content, part.view())
                else:
                    await webhook.edit_message(message, content=part.content, view=part.view())
            return
        # A partial message leaves the flags alone. Message.edit() would bring link previews back.
        target = self._channel.get_partial_message(message)
        with _uneditable_on(_CANNOT_EDIT):
            await target.edit(content=part.content, view=part.view())

    async def delete(self, message: int) -> None:
        """Delete a message, unless it is gone or Discord refuses."""
        try:
            if webhook_id := self._progress.posted_by.get(message):
                # Without its webhook, it takes Manage Messages.
                with contextlib.suppress(NoWebhookError):
                    await self._webhooks.delete(self._client, self._channel.id, webhook_id, message)
                    return
            await self._channel.get_partial_message(message).delete()
        except discord.HTTPException as error:
            if is_transient(error):
                raise

    def _pointer(self) -> str:
        """Names the asker of a command, or links to a question that others have written after."""
        progress, channel = self._progress, self._client.get_channel(self._channel.id)
        if progress.is_placeholder and self._turn.refers_to:
            return render_pointer(f"<@{id_in(self._turn.author)}>")
        if not isinstance(channel, discord.TextChannel | discord.Thread | discord.VoiceChannel):
            return ""
        if not progress.reply_to or progress.reply_to == channel.last_message_id:
            return ""
        return render_pointer(channel.get_partial_message(progress.reply_to).jump_url)

    async def _post_by_webhook(
        self, webhook_id: int, part: Part, posting: Posting, is_retry: bool
    ) -> int:
        """A webhook takes no nonce, so each retry first looks for the earlier try."""
        where, appearance = (self._client, self._channel.id, webhook_id), self._turn.appearance
        message = await self._find_by_webhook(webhook_id, posting) if is_retry else None
        message = message or await self._webhooks.post(*where, part, appearance)
        self._progress.posted_by[message] = webhook_id
        return message

    async def _find_by_webhook(self, webhook_id: int, posting: Posting) -> int | None:
        for message in reversed(await self._unknown_since(posting)):
            if message.webhook_id != webhook_id:
                continue
            with contextlib.suppress(discord.NotFound):
                if not message.content:
                    where = (self._client, self._channel.id, webhook_id)
                    message = await self._webhooks.fetch(*where, message.id)
                if _checksum_of_message(message) in posting.checksums:
                    return message.id
        return None

    async def _post_in_channel(self, part: Part, nonce: str) -> int:
        options: dict[str, Any] = {"nonce": nonce, "view": part.view(), "suppress_embeds": True}
        if self._progress.reply_to and not self._progress.messages:
            target = self._channel.get_partial_message(self._progress.reply_to)
            reference = target.to_reference(fail_if_not_exists=False)
            try:
                return (await self._channel.send(part.content, reference=reference, **options)).id
            except discord.HTTPException as error:
                # Replying needs Read Message History, which a plain message does not.
                if error.code not in _CANNOT_REPLY:
                    raise
        return (await self._channel.send(part.content, **options)).id

    async def _find(self, posting: Posting) -> int | None:
        """Look in the channel for an earlier try, if Discord may have forgotten its nonce."""
        if time.time() - posting.started < _NONCE_SECONDS:
            return None
        tries = (m.id for m in await self._unknown_since(posting) if self._is_try_of(posting, m))
        return next(tries, None)

    async def _unknown_since(self, posting: Posting) -> list[discord.Message]:
        """The channel's messages from the posting's first try on, apart from the reply's own."""
        after = datetime.datetime.fromtimestamp(
            posting.started - _CLOCK_ERROR_SECONDS, datetime.UTC
        )
        known = [*self._progress.messages, *self._progress.surplus]
        try:
            return [m async for m in self._channel.history(after=after) if m.id not in known]
        except discord.Forbidden:
            return []

    def _is_try_of(self, posting: Posting, message: discord.Message) -> bool:
        return (
            message.author == self._client.user
            and (not message.reference or message.reference.message_id == self._progress.reply_to)
            and _checksum_of_message(message) in posting.checksums
        )

    @contextlib.contextmanager
    def _through(self, token: InteractionToken) -> Iterator[discord.Webhook]:
        """The token's webhook. A token that cannot edit any more is dropped."""
        try:
            if time.time() - token.created > _TOKEN_SECONDS:
                raise UneditableError
            with _uneditable_on((*TOKEN_EXPIRED, *_CANNOT_EDIT)):
                yield discord.Webhook.partial(token.application, token.token, client=self._client)
        except UneditableError:
            if self._progress.interaction is token:
                self._progress.interaction = None
            raise


def _checksum_of_message(message: discord.Message) -> int:
    rows = [row for row in message.components if isinstance(row, discord.ActionRow)]
    return _checksum(message.content, [control for row in rows for control in row.children])


def _checksum(content: str, controls: Iterable[Any]) -> int:
    custom_ids = [control.custom_id for control in controls]
    return zlib.crc32(ascii([content.strip(), *custom_ids]).encode())


@contextlib.contextmanager
def _uneditable_on(codes: Collection[int]) -> Iterator[None]:
    """Turns these errors, and the loss of a webhook, into UneditableError."""
    try:
        yield
    except NoWebhookError:
        raise UneditableError from None
    except discord.HTTPException as error:
        if error.code in codes:
            raise UneditableError from None
        raise
