"""A new message in a channel: whom it is for, and what it says."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import discord

from ...config.storage.turn import Turn
from ...config.text import storable
from ..chat.attachments import Allowance
from .reading import read_message, text_of


@dataclass
class Incoming:
    """A message from a person or a bridge. A proxy's copies may have taken its place."""

    message: discord.Message
    copies: Sequence[discord.Message] = ()
    # Other people's messages from which the copies could have been made too.
    rivals: Sequence[discord.Message] = ()
    # Whether its sender waits for an answer, and so must be told of a refusal.
    is_owed: bool = False

    @property
    def is_from_bot(self) -> bool:
        return self.message.author.bot or bool(self.message.webhook_id)

    @property
    def shown_id(self) -> int:
        """The message that people see, and that an answer replies to."""
        return (self.copies or [self.message])[-1].id

    @property
    def replied_to(self) -> discord.Message | None:
        resolved = self.message.reference and self.message.reference.resolved
        return resolved if isinstance(resolved, discord.Message) else None

    def is_addressed(self, client: discord.Client) -> bool:
        """Whether it is a DM, mentions the bot or replies to it. @everyone does not count."""
        message = self.message
        if message.guild is None or (self.replied_to and is_own(client, self.replied_to)):
            return True
        # A bridge usually turns pings off, and Discord then lists no mentions.
        people = [user.id for user in message.mentions]
        people += message.raw_mentions if self.is_from_bot else []
        by_role = message.guild.self_role in message.role_mentions
        return by_role or bool(client.user and client.user.id in people)

    def text(self, bot_id: int) -> str:
        return "\n".join(filter(None, (text_of(part, bot_id) for part in self._readable())))

    def spoken(self, turn: Turn, bot_id: int) -> Turn:
        """The turn with the name, the words and the messages that people see."""
        shown = self.copies or [self.message]
        return dataclasses.replace(
            turn,
            speaker=storable(shown[0].author.display_name),
            text=self.text(bot_id),
            message_ids=tuple(part.id for part in shown),
            is_alias=bool(shown[0].webhook_id),
        )

    async def read(self, bot_id: int, allowance: Allowance) -> tuple[Turn, list[str]]:
        """The turn, and a note on each thing that was skipped."""
        # The files of a deleted original can no longer be downloaded.
        with_files = max(self._readable(), key=lambda part: len(part.attachments))
        turn, notes = await read_message(with_files, bot_id, allowance)
        return self.spoken(turn, bot_id), notes

    def _readable(self) -> Sequence[discord.Message]:
        return [copy for copy in self.copies if has_content(copy)] or [self.message]


def is_own(client: discord.Client, message: discord.Message) -> bool:
    """Whether the bot posted it, as itself or as a character."""
    by_own_webhook = bool(message.webhook_id) and message.application_id == client.application_id
    return by_own_webhook or message.author == client.user


def has_content(message: discord.Message) -> bool:
    """Whether it has any of the parts that Discord hides without the Message Content Intent."""
    parts = [message.attachments, message.embeds, message.components, message.message_snapshots]
    return bool(message.content or message.poll or any(parts))
