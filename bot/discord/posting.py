"""Posts, edits and deletes a reply's messages, through a channel or an interaction's token.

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
from . import internals
from .rendering import Part
from .retries import DELIVERY_ERRORS, TOKEN_EXPIRED, is_transient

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
    reply goes on in ordinary messages.
    """

    def __init__(self, client: discord.Client, channel_id: int, progress: Progress) -> None:
        self._client = client
        self._channel = client.get_partial_messageable(channel_id)
        self._progress = progress

    async def show_typing(self) -> None:
        with contextlib.suppress(*DELIVERY_ERRORS):
            await self._channel.typing()

    async def post(self, part: Part, posting: Posting) -> int:
        """Add a message. If an earlier try of this posting arrived, that message is returned."""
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
            await self._channel.get_partial_message(message).delete()
        except discord.HTTPException as error:
            if is_transient(error):
                raise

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
        after = datetime.datetime.fromtimestamp(
            posting.started - _CLOCK_ERROR_SECONDS, datetime.UTC
        )
        known = [*self._progress.messages, *self._progress.surplus]
        with contextlib.suppress(discord.Forbidden):
            async for message in self._channel.history(after=after):
                if message.id not in known and self._is_try_of(posting, message):
                    return message.id
        return None

    def _is_try_of(self, posting: Posting, message: discord.Message) -> bool:
        rows = [row for row in message.components if isinstance(row, discord.ActionRow)]
        controls = [control for row in rows for control in row.children]
        return (
            message.author == self._client.user
            and (not message.reference or message.reference.message_id == self._progress.reply_to)
            and _checksum(message.content, controls) in posting.checksums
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


def _checksum(content: str, controls: Iterable[Any]) -> int:
    custom_ids = [control.custom_id for control in controls]
    return zlib.crc32(ascii([content.strip(), *custom_ids]).encode())


@contextlib.contextmanager
def _uneditable_on(codes: Collection[int]) -> Iterator[None]:
    try:
        yield
    except discord.HTTPException as error:
        if error.code in codes:
            raise UneditableError from None
        raise
