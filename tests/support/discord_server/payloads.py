"""The entities as JSON."""

import datetime
import mimetypes
import re

from .entities import DM, REPLY, THREAD, time_of

_MEDIA_TYPES = {".txt": "text/plain; charset=utf-8", ".ts": "video/MP2T"}


def timestamp(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


def user(one):
    names = {"username": one.name.lower(), "global_name": one.name}
    names = {"username": one.name} if one.is_bot else names
    return {"id": str(one.id), "discriminator": "0", "avatar": None, "bot": one.is_bot, **names}


def member(guild, one):
    roles = [str(role.id) for role in guild.members[one]]
    return {"roles": roles, "nick": guild.nicknames.get(one), "flags": 0}


def whole_member(guild, one):
    return member(guild, one) | {"user": user(one)}


def role(one):
    tags = {"managed": True, "tags": {"bot_id": str(one.bot.id)}} if one.bot else {}
    return {"id": str(one.id), "name": one.name, "permissions": str(int(one.permissions)), **tags}


def channel(one):
    payload = {"id": str(one.id), "type": one.type}
    if one.type == DM:
        return payload | {"recipients": [user(one.owner)]}
    payload |= {"name": one.name, "guild_id": str(one.guild.id)}
    payload["parent_id"] = one.parent and str(one.parent.id)
    if one.type == THREAD:
        metadata = {"archived": one.archived, "locked": one.locked, "auto_archive_duration": 1440}
        metadata["archive_timestamp"] = timestamp(time_of(one.id))
        counts = {"message_count": len(one.by_id), "member_count": 1}
        return payload | counts | {"owner_id": str(one.owner.id), "thread_metadata": metadata}
    overwrites = [
        {"id": str(who.id), "type": 1}
        | {"allow": str(int(one.granted.get(who, 0))), "deny": str(int(one.denied.get(who, 0)))}
        for who in one.granted | one.denied
    ]
    return payload | {"position": 0, "permission_overwrites": overwrites}


def guild(state, one):
    channels = [each for each in state.channels.values() if each.guild is one]
    return {
        "id": str(one.id),
        "name": one.name,
        "unavailable": False,
        "roles": list(map(role, one.roles)),
        # Without the members intent, a bot is told of itself alone.
        "members": [whole_member(one, state.bot)],
        "channels": [channel(each) for each in channels if each.type != THREAD],
        "threads": [channel(e) for e in channels if e.type == THREAD and not e.archived],
    }


def attachment(state, one):
    url = f"{state.url}/attachments/{one.id}"
    media_type = _MEDIA_TYPES.get(one.name[one.name.rfind(".") :].lower())
    optional = {
        "content_type": media_type or mimetypes.guess_type(one.name)[0],
        "description": one.alt_text,
    }
    payload = {"id": str(one.id), "filename": one.name, "size": len(one.data)}
    return payload | {"url": url, "proxy_url": url} | {k: v for k, v in optional.items() if v}


def location(one):
    return {"channel_id": str(one.id)} | ({"guild_id": str(one.guild.id)} if one.guild else {})


def message(state, one, readable=False, nested=False):
    """As REST gives it. `readable` is for a menu's target, which needs no content intent."""
    people, roles = mentioned(state, one.channel, one.content)
    if one.reply_to and one.reply_to.author in one.pinged:
        people = list(dict.fromkeys([*people, one.reply_to.author]))
    payload = {
        "id": str(one.id),
        "channel_id": str(one.channel.id),
        "type": one.type,
        "author": user(one.author),
        "content": one.content,
        "timestamp": timestamp(time_of(one.id)),
        "edited_timestamp": one.edited and timestamp(one.edited),
        "flags": one.flags,
        "mentions": list(map(user, people)),
        "mention_roles": [str(each.id) for each in roles],
        "mention_everyone": "everyone" in one.pinged,
        "attachments": [attachment(state, file) for file in one.files],
        "embeds": one.embeds,
        "components": one.components,
    } | one.extra
    readable |= one.is_own or one.channel.type == DM or state.bot in people
    if not (readable or state.content_intent):
        payload |= {"content": "", "attachments": [], "embeds": [], "components": []}
        payload.pop("message_snapshots", None)
    if quoted := one.reply_to:
        payload["type"] = REPLY
        payload["message_reference"] = location(one.channel) | {"message_id": str(quoted.id)}
        if not nested:
            payload["referenced_message"] = (
                None if quoted.deleted else message(state, quoted, nested=True)
            )
    return payload


def message_event(state, one):
    """The gateway adds the server, and the members' roles and nicknames."""
    payload, home = message(state, one) | location(one.channel), one.channel.guild
    if home:
        for person in payload["mentions"]:
            if (found := state.users[int(person["id"])]) in home.members:
                person["member"] = member(home, found)
        if one.author in home.members and "webhook_id" not in payload:
            payload["member"] = member(home, one.author)
    return payload


def mentioned(state, place, text):
    """The users and the roles."""
    ids = dict.fromkeys(map(int, re.findall(r"<@!?(\d+)>", text)))
    roles = [each for each in (place.guild.roles if place.guild else ()) if each.mention in text]
    return [state.users[id_] for id_ in ids if id_ in state.users], roles


def interaction(state, one):
    place = one.channel
    payload = location(place) | {
        "id": str(one.id),
        "application_id": str(state.bot.id),
        "type": one.type,
        "token": one.token,
        "version": 1,
        "data": one.data,
        "channel": channel(place),
        "attachment_size_limit": 10 * 2**20,
        "app_permissions": str(place.permissions(state.bot)),
    }
    if one.source:
        payload["message"] = message(state, one.source)
    if place.guild is None:
        return payload | {"user": user(one.user)}
    permissions = {"permissions": str(place.permissions(one.user))}
    return payload | {"member": whole_member(place.guild, one.user) | permissions}
