"""Reads a Discord message as a person would see it."""

import datetime
import re
from collections.abc import Mapping, Sequence

import discord

from ...config.language import sentences, tr
from ...config.pictures import PictureError, require_size
from ...config.storage.turn import Attachment, Turn
from ...config.text import NotTextError, storable
from ...strategies.errors import clip
from ..chat.attachments import Allowance, is_picture_name, read_attachment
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
    # The buttons under the bot's own replies are no part of what it said.
    contents = contents_of(message, bot_id not in (message.author.id, message.application_id))
    # One by one, since a mention of the bot is dropped only at either end of a text.
    texts = [readable(text, names, message.guild, bot_id) for text in contents.texts]
    return "\n".join(filter(None, texts))


def skipped_in(message: discord.Message, stored: Turn, allowance: Allowance) -> list[str]:
    """A note on each thing in a message that its stored turn lacks."""
    contents, read = contents_of(message), {file.id for file in stored.attachments}
    files = [file for file in contents.files if file.id not in read]
    notes = [
        _media_note(file, allowance) or tr("Skipped {name}: I could not read it.", name=_name(file))
        for file in files
    ]
    return notes + _notes_on(contents.others, allowance)


def unreadable_note(subject: str, lacks_intent: bool) -> str:
    if lacks_intent:
        return tr(
            "I could not read {subject}: that takes the Message Content Intent.", subject=subject
        )
    return tr("I could not read {subject}.", subject=subject)


async def read_message(
    message: discord.Message, bot_id: int, allowance: Allowance
) -> tuple[Turn, list[str]]:
    """The message as a turn, and a note on each thing in it that was skipped."""
    contents = contents_of(message)
    attachments, notes = await _read_attachments(contents.files, allowance)
    notes += _notes_on(contents.others, allowance)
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
    files: Sequence[discord.Attachment], allowance: Allowance
) -> tuple[list[Attachment], list[str]]:
    read: list[Attachment] = []
    notes: list[str] = []
    room = allowance.text_bytes
    for file in files:
        name, is_picture = _name(file), allowance.pictures and _is_picture(file)
        if note := _media_note(file, allowance):
            notes.append(note)
        elif file.size > room and not is_picture:
            notes.append(
                tr(
                    "Skipped {name}: I read up to {byte_limit:,} bytes of files a message.",
                    name=name,
                    byte_limit=allowance.text_bytes,
                )
            )
        else:
            try:
                require_size(file.size)
                # The only address that is ever fetched: the one that Discord gave the attachment.
                data = await retrying(file.read)
                read.append(await read_attachment(file.id, name, data, allowance, is_picture))
                room -= 0 if read[-1].digest else file.size
            except PictureError as error:
                notes.append(sentences(tr("Skipped {name}.", name=name), str(error)))
            except NotTextError as error:
                notes.append(tr("Skipped {name}: it {error}.", name=name, error=error))
            except DELIVERY_ERRORS:
                notes.append(tr("Skipped {name}: it could not be downloaded.", name=name))
    return read, notes


def _is_picture(file: discord.Attachment) -> bool:
    is_labelled = (file.content_type or "").startswith("image/")
    return is_picture_name(file.filename) or (is_labelled and not _is_text_as_media(file))


def _is_text_as_media(file: discord.Attachment) -> bool:
    return file.filename.lower().endswith(_TEXT_LABELLED_AS_MEDIA)


def _media_note(file: discord.Attachment, allowance: Allowance) -> str | None:
    """The note for a file that is not worth downloading."""
    if file.is_voice_message():
        return tr("Skipped a voice message: I read only text.")
    is_media = (file.content_type or "").startswith(_MEDIA)
    if not is_media or _is_text_as_media(file) or (allowance.pictures and _is_picture(file)):
        return None
    if allowance.pictures:
        return tr("Skipped {name}: I read only text files and pictures.", name=_name(file))
    return tr("Skipped {name}: I read only text files.", name=_name(file))


def _notes_on(others: Sequence[str], allowance: Allowance) -> list[str]:
    if allowance.pictures:
        return [
            tr("Skipped {other}: I read only text and attached pictures.", other=other)
            for other in dict.fromkeys(others)
        ]
    return [
        tr("Skipped {other}: I read only text.", other=other) for other in dict.fromkeys(others)
    ]


def _name(file: discord.Attachment) -> str:
    return clip(storable(file.filename), 80)
