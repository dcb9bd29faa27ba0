"""Deletes what is stored for the servers and channels that went while the bot was off."""

import discord

from .callers import id_in
from .front_end import DiscordFrontEnd
from .retries import DELIVERY_ERRORS, retrying


async def remove_vanished_locations(front: DiscordFrontEnd) -> None:
    """Delete what is stored for servers that removed the bot and channels that are gone.

    Threads are left to the retention period: an archived one is missing from Discord's lists too.
    """
    client, conversations = front.client, front.chat.conversations
    for server in await conversations.below(front.root):
        if not (server.startswith("guild:") and client.is_ready()):
            continue
        # A server that is only down is still listed, as unavailable.
        guild = client.get_guild(id_in(server))
        if guild is None:
            await conversations.delete_location(server)
        elif not guild.unavailable:
            for channel in await conversations.below(server):
                if not guild.get_channel(id_in(channel)) and await _is_gone(client, id_in(channel)):
                    await conversations.delete_location(channel)


async def _is_gone(client: discord.Client, channel_id: int) -> bool:
    try:
        await retrying(lambda: client.fetch_channel(channel_id))
    except DELIVERY_ERRORS as error:
        return isinstance(error, discord.NotFound)
    return False
