"""Collects what a Discord message shows: its text in any form, its files, and the rest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import discord

from ...config.language import tr

# The applications of PluralKit and Tupperbox.
_PROXIES = (466378653216014359, 431544605209788416)
# A webhook cannot reply, so a proxy may begin with quoted lines and a link to the message.
_QUOTE = re.compile(r"(?:>.*\n)+(?:@.*discord.*\n)?")
_MESSAGE_LINK = re.compile(r"discord(?:app)?\.com/channels/")


@dataclass
class Contents:
    """All that people see in a message, and in the messages that it forwards."""

    # Paragraphs, still in Discord's markup.
    texts: list[str] = field(default_factory=list)
    files: list[discord.Attachment] = field(default_factory=list)
    # What is neither text nor an attached file, such as "a sticker".
    others: list[str] = field(default_factory=list)


def is_proxied(message: discord.Message) -> bool:
    """Whether a proxy posted it for a person. What the proxy says as itself has its own name."""
    by_webhook = message.webhook_id not in (None, message.application_id)
    return by_webhook and message.application_id in _PROXIES


def own_text(message: discord.Message) -> str:
    """The message's text, less the quote with which a proxy stands in for a reply."""
    quote = _QUOTE.match(message.content) if is_proxied(message) else None
    is_added = quote and _MESSAGE_LINK.search(quote[0])
    return message.content[quote.end() :] if quote and is_added else message.content


def contents_of(message: discord.Message, with_components: bool = True) -> Contents:
    contents = Contents()
    for part in (message, *message.message_snapshots):
        contents.texts.append(own_text(message) if part is message else part.content)
        for file in part.attachments:
            contents.files.append(file)
            contents.texts.append(_labelled(f"Description of {file.filename}", file.description))
        for embed in part.embeds:
            # A proxy may stand in for a reply with an embed.
            if not (embed.type == "rich" and is_proxied(message)):
                _add_embed(contents, embed)
        _add_components(contents, part.components if with_components else ())
        if part.stickers:
            contents.others.append(tr("a sticker"))
    if poll := message.poll:
        answers = [f"- {answer.text}" for answer in poll.answers]
        contents.texts.append(_labelled("Poll", poll.question, *answers))
    contents.texts = [text for text in contents.texts if text]
    return contents


def _add_embed(contents: Contents, embed: discord.Embed) -> None:
    fields = [": ".join(filter(None, (item.name, item.value))) for item in embed.fields]
    heading = [embed.provider.name, embed.author.name, embed.title]
    contents.texts.append(
        _labelled("Embed", *heading, embed.description, *fields, embed.footer.text)
    )
    if embed.type in ("video", "gifv"):
        contents.others.append(tr("a video"))
    elif embed.type == "image" or embed.image.url:
        contents.others.append(tr("a picture"))


def _add_components(contents: Contents, components: Iterable[discord.Component]) -> None:
    for component in components:
        match component:
            case discord.TextDisplay():
                contents.texts.append(component.content)
            case discord.Button():
                contents.texts.append(_labelled("Button", component.label))
            case discord.SelectMenu():
                options = [f"- {option}".replace("\n", ": ") for option in component.options]
                contents.texts.append(_labelled("Menu", component.placeholder, *options))
            case discord.ActionRow() | discord.Container():
                _add_components(contents, component.children)
            case discord.SectionComponent():
                _add_components(contents, [*component.children, component.accessory])
            case discord.ThumbnailComponent():
                _add_picture(contents, component.description)
            case discord.MediaGalleryComponent():
                for item in component.items:
                    _add_picture(contents, item.description)
            case discord.FileComponent():
                if all(file.id != component.media.attachment_id for file in contents.files):
                    contents.others.append(tr("a file inside a component"))


def _add_picture(contents: Contents, description: str | None) -> None:
    contents.texts.append(_labelled("Description of a picture", description))
    contents.others.append(tr("a picture"))


def _labelled(label: str, *lines: str | None) -> str:
    """The lines that are not empty, after a label. With no such line, it is empty."""
    text = "\n".join(filter(None, lines))
    return f"[{label}] {text}" if text else ""
