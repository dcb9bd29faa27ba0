"""Reads a Discord message as a person would see it."""

import datetime
import re
from collections.abc import Mapping, Sequence

import discord

from ...config.language import tr
from ...config.storage.turn import Attachment, Turn
from ...config.text import NotTextError, decode_text, storable
from ...strategies.errors import clip
from .callers import user_key
from .contents import contents_of
from .retries import DELIVERY_ERRORS, retrying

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
    # One by one, since a mention of the bot is dropped only at either end of a text.
    texts = [readable(text, names, message.guild, bot_id) for text in contents_of(message).texts]
    return "\n".join(filter(None, texts))


def skipped_in(message: discord.Message, stored: Turn) -> list[str]:
    """A note on each thing in a message that its stored turn lacks."""
    contents, read = contents_of(message), {file.id for file in stored.attachments}
    files = [file for file in contents.files if file.id not in read]
    notes = [
        _media_note(file) or tr("Skipped {name}: I could not read it.", name=_name(file))
        for file in files
    ]
    return notes + _notes_on(contents.others)


def unreadable_note(subject: str, lacks_intent: bool) -> str:
    if lacks_intent:
        return tr(
            "I could not read {subject}: that takes the Message Content Intent.", subject=subject
        )
    return tr("I could not read {subject}.", subject=subject)


async def read_message(
    message: discord.Message, bot_id: int, byte_limit: int
) -> tuple[Turn, list[str]]:
    """The message as a turn, and a note on each thing in it that was skipped."""
    contents = contents_of(message)
    attachments, notes = await _read_attachments(contents.files, byte_limit)
    notes += _notes_on(contents.others)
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
        name = _name(file)
        if note := _media_note(file):
            notes.append(note)
        elif file.size > room:
            notes.append(
                tr(
                    "Skipped {name}: I read up to {byte_limit:,} bytes of files a message.",
                    name=name,
                    byte_limit=byte_limit,
                )
            )
        else:
            try:
                read.append(Attachment(file.id, name, decode_text(await retrying(file.read))))
                room -= file.size
            except NotTextError as error:
                notes.append(tr("Skipped {name}: it {error}.", name=name, error=error))
            except DELIVERY_ERRORS:
                notes.append(tr("Skipped {name}: it could not be downloaded.", name=name))
    return read, notes


def _media_note(file: discord.Attachment) -> str | None:
    """The note for a file that is not worth downloading."""
    if file.is_voice_message():
        return tr("Skipped a voice message: I read only text.")
    is_media = (file.content_type or "").startswith(_MEDIA)
    if is_media and not file.filename.lower().endswith(_TEXT_LABELLED_AS_MEDIA):
        return tr("Skipped {name}: I read only text files.", name=_name(file))
    return None


def _notes_on(others: Sequence[str]) -> list[str]:
    return [
        tr("Skipped {other}: I read only text.", other=other) for other in dict.fromkeys(others)
    ]


def _name(file: discord.Attachment) -> str:
    return clip(storable(file.filename), 80)
