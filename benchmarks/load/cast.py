"""The characters of a run, which are in the database before the bot starts."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from samplecord.config.storage.characters import Document
from samplecord.config.storage.location import Location
from samplecord.config.storage.storage import Storage
from support.discord_server import Permission, World
from support.discord_server.entities import Channel, Message

# Of each four channels, the first has no character, and the last lacks Manage Webhooks.
_CYCLE = 4


def name_in(index: int) -> str | None:
    """The character of the channel at that index."""
    return f"Actor {index}" if index % _CYCLE else None


def has_webhook(index: int) -> bool:
    return 0 < index % _CYCLE < _CYCLE - 1


def avatar_in(index: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (8, 8), (index % 256, index // 256, 0)).save(file, "PNG")
    return file.getvalue()


async def cast_characters(world: World, channels: Sequence[Channel], folder: Path) -> None:
    storage = Storage(folder, "discord")
    try:
        for index, channel in enumerate(channels):
            if not (name := name_in(index)):
                continue
            if has_webhook(index):
                world.overwrite(channel, world.bot, grant=Permission.MANAGE_WEBHOOKS)
            keys = (f"discord:{world.bot.id}", f"guild:{channel.guild.id}", f"channel:{channel.id}")
            card = json.dumps({"spec": "chara_card_v2", "data": {"name": name}}).encode()
            document = Document(name, card, avatar=avatar_in(index))
            await storage.characters.save(Location(*keys), "character", str(index), document)
            await storage.settings.set(Location(*keys), character=str(index))
    finally:
        await storage.close()


def is_miscast(message: Message, index: int) -> bool:
    """Whether a webhook's message has another name or avatar than its channel's character."""
    expected = (name_in(index), avatar_in(index)) if has_webhook(index) else None
    return (message.author.name, message.avatar) != expected
