"""Finds the channel that a person names, among those that they can see."""

import contextlib
import re

import discord

from ...config.language import tr
from ...strategies.errors import clip
from ..chat.errors import ChatError
from .retries import retrying

_REFERENCE = re.compile(r"<#([0-9]{1,20})>|(?:https?://\S+/)?([0-9]{15,20})")


async def find_channel(
    guild: discord.Guild, user_id: int, text: str
) -> discord.abc.GuildChannel | discord.Thread:
    """By mention, link, id or name. A hidden channel gets the same refusal as a missing one."""
    member = await retrying(lambda: guild.fetch_member(user_id))
    found = [
        channel
        for channel in await _named(guild, text)
        if not isinstance(channel, discord.CategoryChannel) and _can_see(member, channel)
    ]
    if not found:
        raise ChatError(
            tr("You can see no channel {name} in this server. Type # to pick one.", name=clip(text))
        )
    if len(found) > 1:
        raise ChatError(
            tr("Several channels are called {name}. Type # to pick one.", name=clip(text))
        )
    return found[0]


async def _named(
    guild: discord.Guild, text: str
) -> list[discord.abc.GuildChannel | discord.Thread]:
    if not (reference := _REFERENCE.fullmatch(text)):
        name = text.removeprefix("#").casefold()
        return [each for each in (*guild.channels, *guild.threads) if each.name.casefold() == name]
    id_ = min(int(reference[1] or reference[2]), 2**63 - 1)
    if channel := guild.get_channel_or_thread(id_):
        return [channel]
    # An archived thread is not in the cache.
    with contextlib.suppress(discord.NotFound, discord.Forbidden, discord.InvalidData):
        return [await retrying(lambda: guild.fetch_channel(id_))]
    return []


def _can_see(member: discord.Member, channel: discord.abc.GuildChannel | discord.Thread) -> bool:
    if not isinstance(channel, discord.Thread):
        return channel.permissions_for(member).view_channel
    if not channel.parent:
        return False
    # Who is in a private thread cannot be listed without the members intent.
    granted = channel.parent.permissions_for(member)
    return granted.view_channel and (granted.manage_threads or not channel.is_private())
