"""Reads a Discord message as a person would see it."""

import datetime
import re
from collections.abc import Mapping, Sequence

import discord

from ...config.storage.turn import Attachment, Turn
from ...config.text import NotTextError, decode_text, storable
from ...strategies.errors import clip
from .callers import user_key
from .delivery import DELIVERY_ERRORS, retrying

_MARKUP = re.compile(
    r"<(?P<kind>@[!&]?|#)(?P<id>\d{1,20})>|<a?(?P<emoji>:\w+:)\d+>|<(?P<command>/[\w -]+):\d+>"
    r"|<t:(?P<time>\d{1,10})(?::\w)?>"
)
_MEDIA = ("image/", "video/", "audio/", "application/pdf", "application/zip")
_TEXT_LABELLED_AS_MEDIA = (".svg", ".ts", ".mts")


def readable(
    text: str, names: Mapping[int, str], guild: discord.Guild | None, bot_id: int = 0
) -> str:
    """The text with mentions, emoji and times as words, less a mention that addresses the bot."""
    own_role = guild.self_role if guild else None
    address = rf"<@!?{bot_id}>" + (rf"|<@&{own_role.id}>" if own_role else "")
    text = re.sub(rf"\A(?:{address})[,:]?|(?:{address})\Z", "", text.strip())

    def in_words(found: re.Match[str]) -> str:
        if found["time"]:
            moment = datetime.datetime.fromtimestamp(int(found["time"]), datetime.UTC)
            return f"{moment:%Y-%m-%d %H:%M} UTC"
        if not found["kind"]:
            return found["emoji"] or found["command"]
        id_ = int(found["id"])
        if found["kind"] == "#":
            return "#" + getattr(guild and guild.get_channel_or_thread(id_), "name", "channel")
        if found["kind"] == "@&":
            return "@" + getattr(guild and guild.get_role(id_), "name", "role").lstrip("@")
        member = guild.get_member(id_) if guild else None
        return "@" + (names.get(id_) or (member.display_name if member else "someone"))

    return storable(_MARKUP.sub(in_words, text)).strip()


def text_of(message: discord.Message, bot_id: int) -> str:
    names = {user.id: user.display_name for user in message.mentions}
    # A forwarded message keeps its text in a snapshot.
    texts = [message.content, *(snapshot.content for snapshot in message.message_snapshots)]
    return readable("\n".join(filter(None, texts)), names, message.guild, bot_id)


async def read_message(
    message: discord.Message, bot_id: int, byte_limit: int
) -> tuple[Turn, list[str]]:
    """The message as a turn, and a note on each thing in it that was skipped."""
    attachments, notes = await _read_attachments(message.attachments, byte_limit)
    if message.stickers:
        notes.append("Skipped a sticker: I read only text.")
    turn = Turn(
        role="user",
        author=user_key(message.author.id),
        speaker=storable(message.author.display_name),
        text=text_of(message, bot_id),
        created=message.created_at.timestamp(),
        attachments=tuple(attachments),
        message_ids=(message.id,),
    )
    return turn, notes


async def _read_attachments(
    files: Sequence[discord.Attachment], byte_limit: int
) -> tuple[list[Attachment], list[str]]:
    read: list[Attachment] = []
    notes: list[str] = []
    room = byte_limit
    for file in files:
        name = clip(storable(file.filename), 80)
        is_media = (file.content_type or "").startswith(_MEDIA)
        if is_media and not file.filename.lower().endswith(_TEXT_LABELLED_AS_MEDIA):
            notes.append(f"Skipped {name}: I read only text files.")
        elif file.size > room:
            notes.append(f"Skipped {name}: I read up to {byte_limit:,} bytes of files a message.")
        else:
            try:
                read.append(Attachment(file.id, name, decode_text(await retrying(file.read))))
                room -= file.size
            except NotTextError as error:
                notes.append(f"Skipped {name}: it {error}.")
            except DELIVERY_ERRORS:
                notes.append(f"Skipped {name}: it could not be downloaded.")
    return read, notes
