"""The entities as JSON."""

import datetime
import hashlib
import mimetypes
import re

from .entities import DM, REPLY, THREAD, time_of

_MEDIA_TYPES = {".txt": "text/plain; charset=utf-8", ".ts": "video/MP2T"}


def timestamp(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


def user(person):
    names = {"username": person.name.lower(), "global_name": person.name}
    names = {"username": person.name} if person.is_bot else names
    return {
        "id": str(person.id),
        "discriminator": "0",
        "avatar": None,
        "bot": person.is_bot,
        **names,
    }


def member(guild, person):
    roles = [str(role.id) for role in guild.members[person]]
    return {"roles": roles, "nick": guild.nicknames.get(person), "flags": 0}


def whole_member(guild, person):
    return member(guild, person) | {"user": user(person)}


def role(entity):
    tags = {"managed": True, "tags": {"bot_id": str(entity.bot.id)}} if entity.bot else {}
    return {
        "id": str(entity.id),
        "name": entity.name,
        "permissions": str(int(entity.permissions)),
        **tags,
    }


def channel(entity):
    payload = {"id": str(entity.id), "type": entity.type}
    if entity.type == DM:
        return payload | {"recipients": [user(entity.owner)]}
    payload |= {"name": entity.name, "guild_id": str(entity.guild.id)}
    payload["parent_id"] = entity.parent and str(entity.parent.id)
    if entity.type == THREAD:
        metadata = {
            "archived": entity.archived,
            "locked": entity.locked,
            "auto_archive_duration": 1440,
        }
        metadata["archive_timestamp"] = timestamp(time_of(entity.id))
        counts = {"message_count": len(entity.by_id), "member_count": 1}
        return payload | counts | {"owner_id": str(entity.owner.id), "thread_metadata": metadata}
    overwrites = [
        {"id": str(who.id), "type": 1}
        | {
            "allow": str(int(entity.granted.get(who, 0))),
            "deny": str(int(entity.denied.get(who, 0))),
        }
        for who in entity.granted | entity.denied
    ]
    return payload | {"position": 0, "permission_overwrites": overwrites}


def guild(state, entity):
    channels = [each for each in state.channels.values() if each.guild is entity]
    return {
        "id": str(entity.id),
        "name": entity.name,
        "unavailable": False,
        "preferred_locale": entity.locale,
        "roles": list(map(role, entity.roles)),
        # Without the members intent, a bot is told of itself alone.
        "members": [whole_member(entity, state.bot)],
        "channels": [channel(each) for each in channels if each.type != THREAD],
        "threads": [channel(e) for e in channels if e.type == THREAD and not e.archived],
    }


def webhook(state, entity):
    """Only the application that owns a webhook is given its token."""
    creator = entity.creator
    token = {"token": entity.token} if creator is state.bot or not creator.is_bot else {}
    return location(entity.channel) | {
        "id": str(entity.id),
        "type": 1,
        "name": entity.name,
        "avatar": entity.avatar and hashlib.md5(entity.avatar).hexdigest(),
        "user": user(creator),
        "application_id": str(creator.id) if creator.is_bot else None,
        **token,
    }


def attachment(state, file):
    url = f"{state.url}/attachments/{file.id}"
    media_type = _MEDIA_TYPES.get(file.name[file.name.rfind(".") :].lower())
    optional = {
        "content_type": media_type or mimetypes.guess_type(file.name)[0],
        "description": file.alt_text,
    }
    payload = {"id": str(file.id), "filename": file.name, "size": len(file.data)}
    return payload | {"url": url, "proxy_url": url} | {k: v for k, v in optional.items() if v}


def location(conversation):
    return {"channel_id": str(conversation.id)} | (
        {"guild_id": str(conversation.guild.id)} if conversation.guild else {}
    )


def message(state, entity, readable=False, nested=False):
    """As REST gives it. `readable` is for a menu's target, which needs no content intent."""
    people, roles = mentioned(state, entity.channel, entity.content)
    if entity.reply_to and entity.reply_to.author in entity.pinged:
        people = list(dict.fromkeys([*people, entity.reply_to.author]))
    payload = {
        "id": str(entity.id),
        "channel_id": str(entity.channel.id),
        "type": entity.type,
        "author": user(entity.author),
        "content": entity.content,
        "timestamp": timestamp(time_of(entity.id)),
        "edited_timestamp": entity.edited and timestamp(entity.edited),
        "flags": entity.flags,
        "mentions": list(map(user, people)),
        "mention_roles": [str(each.id) for each in roles],
        "mention_everyone": "everyone" in entity.pinged,
        "attachments": [attachment(state, file) for file in entity.files],
        "embeds": entity.embeds,
        "components": entity.components,
    } | entity.extra
    # What the bot's own webhook posted is hidden from it like anyone's message.
    readable |= entity.author is state.bot or entity.channel.type == DM or state.bot in people
    if not (readable or state.content_intent):
        payload |= {"content": "", "attachments": [], "embeds": [], "components": []}
        payload.pop("message_snapshots", None)
    if quoted := entity.reply_to:
        payload["type"] = REPLY
        payload["message_reference"] = location(entity.channel) | {"message_id": str(quoted.id)}
        if not nested:
            payload["referenced_message"] = (
                None if quoted.deleted else message(state, quoted, nested=True)
            )
    return payload


def message_event(state, posted):
    """The gateway adds the server, and the members' roles and nicknames."""
    payload, home = message(state, posted) | location(posted.channel), posted.channel.guild
    if home:
        for person in payload["mentions"]:
            if (found := state.users[int(person["id"])]) in home.members:
                person["member"] = member(home, found)
        if posted.author in home.members and "webhook_id" not in payload:
            payload["member"] = member(home, posted.author)
    return payload


def mentioned(state, conversation, text):
    """The users and the roles."""
    ids = dict.fromkeys(map(int, re.findall(r"<@!?(\d+)>", text)))
    roles = [
        each
        for each in (conversation.guild.roles if conversation.guild else ())
        if each.mention in text
    ]
    return [state.users[id_] for id_ in ids if id_ in state.users], roles


def interaction(state, entity):
    conversation = entity.channel
    payload = location(conversation) | {
        "id": str(entity.id),
        "application_id": str(state.bot.id),
        "type": entity.type,
        "token": entity.token,
        "version": 1,
        "data": entity.data,
        "channel": channel(conversation),
        "locale": entity.user.locale,
        "attachment_size_limit": 10 * 2**20,
        "app_permissions": str(conversation.permissions(state.bot)),
    }
    if entity.source:
        payload["message"] = message(state, entity.source)
    if conversation.guild is None:
        return payload | {"user": user(entity.user)}
    permissions = {"permissions": str(conversation.permissions(entity.user))}
    return payload | {"member": whole_member(conversation.guild, entity.user) | permissions}
