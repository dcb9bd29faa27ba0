"""Turns Discord's users and channels into the chat's people and locations."""

import contextlib
from typing import Any

import discord
from cachetools import LRUCache, TTLCache

from ...config.language import tr
from ...config.storage.location import Location
from ...config.text import storable
from ..chat.caller import Channel, Person, Rank
from ..chat.errors import ChatError
from .retries import retrying

_REMEMBERED_PEOPLE = 20_000
_MEMBERSHIP_SECONDS = 300
# Without the privileged members intent, each server takes one request to check.
_MOST_SERVERS_ASKED = 25


def root_key(bot_id: int) -> str:
    return f"discord:{bot_id}"


def user_key(user_id: int) -> str:
    return f"user:{user_id}"


def guild_key(guild_id: int) -> str:
    return f"guild:{guild_id}"


def channel_key(channel_id: int) -> str:
    return f"channel:{channel_id}"


def id_in(key: str) -> int:
    return int(key.rpartition(":")[2])


def location_of(root: str, channel: Any, guild_id: int | None, person: Person) -> Location:
    server = guild_key(guild_id) if guild_id else person.dm_server
    if isinstance(channel, discord.Thread):
        return Location(root, server, channel_key(channel.parent_id), channel_key(channel.id))
    return Location(root, server, channel_key(channel.id))


def channels_of(client: discord.Client) -> list[Channel]:
    """The text and forum channels that the bot can see, by server and in Discord's order."""
    root = root_key(client.user.id if client.user else 0)
    return [
        Channel(
            Location(root, guild_key(guild.id), channel_key(channel.id)), guild.name, channel.name
        )
        for guild in client.guilds
        for channel in (*guild.text_channels, *guild.forums)
        if guild.me and channel.permissions_for(guild.me).view_channel
    ]


def ancestor_ids_of(channel: Any, guild_id: int | None) -> frozenset[str]:
    """The ids by which an access list can name a channel: its own and those above it."""
    parent = channel.parent if isinstance(channel, discord.Thread) else channel
    ids = (channel.id, getattr(channel, "parent_id", None), getattr(parent, "category_id", None))
    return frozenset(str(id_) for id_ in (*ids, guild_id) if id_)


def person_of(
    user: discord.User | discord.Member, permissions: discord.Permissions | None, is_owner: bool
) -> Person:
    """The user as the chat sees them. `permissions` are theirs in this channel, if it matters."""
    member = user if isinstance(user, discord.Member) else None
    return Person(
        id=user_key(user.id),
        name=storable(user.display_name),
        rank=_rank(member, permissions or discord.Permissions.none()) if member else Rank.MEMBER,
        roles=roles_of(member) if member else frozenset(),
        is_owner=is_owner,
    )


def roles_of(member: discord.Member) -> frozenset[str]:
    """The ids and the lower-case names of a member's roles."""
    # A role named with digits must not pass for another role's id.
    names = (role.name.lower() for role in member.roles if role and not role.name.isdecimal())
    return frozenset([*(str(role.id) for role in member.roles if role), *names])


def _rank(member: discord.Member, here: discord.Permissions) -> Rank:
    if here.administrator or here.manage_guild:
        return Rank.ADMIN
    if not here.manage_channels:
        return Rank.MEMBER
    return Rank.ADMIN if member.guild_permissions.manage_channels else Rank.MANAGER


class Memberships:
    """Finds out whether someone who sends a DM shares a server with the bot."""

    def __init__(self) -> None:
        # None stands for someone who was found in no server.
        self._roles = TTLCache[int, frozenset[str] | None](_REMEMBERED_PEOPLE, _MEMBERSHIP_SECONDS)
        self._last_guild = LRUCache[int, int](_REMEMBERED_PEOPLE)

    def note(self, member: discord.Member) -> None:
        self._roles[member.id] = roles_of(member)
        self._last_guild[member.id] = member.guild.id

    async def roles(self, client: discord.Client, user_id: int) -> frozenset[str]:
        """The person's roles in a shared server, so that a blocked role cannot move to DMs."""
        roles, guild_id = self._roles.get(user_id), self._last_guild.get(user_id)
        if user_id not in self._roles or (guild_id and not client.get_guild(guild_id)):
            await self._search(client, user_id, likely=guild_id)
            roles = self._roles[user_id]
        if roles is None:
            raise ChatError(
                tr(
                    "I only talk to people who share a server with me. If you do, mention me "
                    "there once, and then write again."
                )
            )
        return roles

    async def _search(self, client: discord.Client, user_id: int, likely: int | None) -> None:
        guilds = sorted(client.guilds, key=lambda guild: guild.id != likely)
        for guild in guilds[:_MOST_SERVERS_ASKED]:
            with contextlib.suppress(discord.NotFound, discord.Forbidden):
                return self.note(await retrying(lambda guild=guild: guild.fetch_member(user_id)))
        self._roles[user_id] = None
        self._last_guild.pop(user_id, None)
