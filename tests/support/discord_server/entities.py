"""What Discord keeps: people, servers, channels, messages and interactions."""

from __future__ import annotations

import enum
import itertools
import secrets
import time
from dataclasses import dataclass, field

TEXT, DM, CATEGORY, THREAD, FORUM = 0, 1, 4, 11, 15
DEFAULT, PIN_NOTICE, THREAD_NOTICE, REPLY, SLASH_ANSWER, MENU_ANSWER = 0, 6, 18, 19, 20, 23
COMMAND, COMPONENT, AUTOCOMPLETE, MODAL_SUBMIT = 2, 3, 4, 5
SUPPRESS_EMBEDS, EPHEMERAL, LOADING = 1 << 2, 1 << 6, 1 << 7

_EPOCH = 1_420_070_400
_counter = itertools.count()


def snowflake(age=0):
    return int((time.time() - age - _EPOCH) * 1000) << 22 | next(_counter) % (1 << 22)


def time_of(id_):
    return (id_ >> 22) / 1000 + _EPOCH


class Permission(enum.IntFlag):
    ADMINISTRATOR = 1 << 3
    MANAGE_CHANNELS = 1 << 4
    MANAGE_SERVER = 1 << 5
    VIEW = 1 << 10
    SEND = 1 << 11
    MANAGE_MESSAGES = 1 << 13
    EMBED_LINKS = 1 << 14
    ATTACH_FILES = 1 << 15
    READ_HISTORY = 1 << 16
    MANAGE_WEBHOOKS = 1 << 29
    CREATE_THREADS = 1 << 35
    SEND_IN_THREADS = 1 << 38


EVERYTHING = sum(Permission)


@dataclass(eq=False)
class User:
    name: str
    is_bot: bool = False
    id: int = field(default_factory=snowflake)
    locale: str = "en-US"

    @property
    def mention(self):
        return f"<@{self.id}>"


@dataclass(eq=False)
class Role:
    name: str
    permissions: int = 0
    # The bot that Discord made this role for.
    bot: User | None = None
    id: int = field(default_factory=snowflake)

    @property
    def mention(self):
        return f"<@&{self.id}>"


@dataclass(eq=False)
class Guild:
    name: str
    id: int = field(default_factory=snowflake)
    roles: list[Role] = field(default_factory=list, repr=False)
    # Each member's roles, beyond @everyone.
    members: dict[User, list[Role]] = field(default_factory=dict, repr=False)
    nicknames: dict[User, str] = field(default_factory=dict, repr=False)
    available: bool = True
    locale: str = "en-US"

    @property
    def everyone(self):
        return self.roles[0]


@dataclass(eq=False)
class Channel:
    name: str
    guild: Guild | None = field(repr=False)
    type: int = TEXT
    # A thread's channel, or a channel's category.
    parent: Channel | None = field(default=None, repr=False)
    # A thread's opener, or the other side of a DM.
    owner: User | None = field(default=None, repr=False)
    id: int = field(default_factory=snowflake)
    archived: bool = False
    locked: bool = False
    # The overwrites for single members.
    granted: dict[User, int] = field(default_factory=dict, repr=False)
    denied: dict[User, int] = field(default_factory=dict, repr=False)
    by_id: dict[int, Message] = field(default_factory=dict, repr=False)
    webhooks: list[Webhook] = field(default_factory=list, repr=False)
    typing_count: int = 0

    @property
    def mention(self):
        return f"<#{self.id}>"

    @property
    def messages(self):
        """Those that everyone here can see, oldest first."""
        return [message for message in self.by_id.values() if not message.private]

    @property
    def from_bot(self):
        return [message for message in self.messages if message.is_own]

    def permissions(self, user):
        if self.guild is None:
            return EVERYTHING
        if self.type == THREAD:
            return self.parent.permissions(user)
        bits = 0
        for role in (self.guild.everyone, *self.guild.members.get(user, ())):
            bits |= int(role.permissions)
        if bits & Permission.ADMINISTRATOR:
            return EVERYTHING
        return bits & ~int(self.denied.get(user, 0)) | int(self.granted.get(user, 0))


@dataclass(eq=False)
class Webhook:
    channel: Channel = field(repr=False)
    name: str
    # Who made it. If that is a bot, its application owns the webhook.
    creator: User
    avatar: bytes | None = field(default=None, repr=False)
    id: int = field(default_factory=snowflake)
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)


@dataclass(eq=False)
class Attachment:
    name: str
    data: bytes = field(repr=False)
    alt_text: str = ""
    id: int = field(default_factory=snowflake)


@dataclass(eq=False)
class Message:
    channel: Channel = field(repr=False)
    author: User
    content: str = ""
    type: int = DEFAULT
    id: int = field(default_factory=snowflake)
    files: list[Attachment] = field(default_factory=list)
    embeds: list[dict] = field(default_factory=list, repr=False)
    components: list[dict] = field(default_factory=list, repr=False)
    flags: int = 0
    reply_to: Message | None = field(default=None, repr=False)
    # Everyone whom it has notified, on sending or on any edit: users, roles and "everyone".
    pinged: set = field(default_factory=set, repr=False)
    # Its content after sending and after each edit.
    versions: list[str] = field(default_factory=list, repr=False)
    # Whether the bot under test wrote it, as itself or through a webhook of its own.
    is_own: bool = False
    # The channel's webhook that posted it, and the avatar that this had then.
    webhook: Webhook | None = field(default=None, repr=False)
    avatar: bytes | None = field(default=None, repr=False)
    edited: float | None = None
    deleted: bool = False
    # Further keys of its payload, such as a webhook's id or stickers.
    extra: dict = field(default_factory=dict, repr=False)

    @classmethod
    def by_webhook(cls, webhook, channel, name, content=""):
        """Its author is no user: it has the webhook's id, and any name."""
        extra = {"webhook_id": str(webhook.id)}
        if webhook.creator.is_bot:
            extra["application_id"] = str(webhook.creator.id)
        author = User(name, is_bot=True, id=webhook.id)
        return cls(channel, author, content, webhook=webhook, avatar=webhook.avatar, extra=extra)

    @property
    def private(self):
        return bool(self.flags & EPHEMERAL)

    @property
    def controls(self):
        return [control for row in self.components for control in row["components"]]

    @property
    def buttons(self):
        return [control["label"] for control in self.controls if control["type"] == 2]

    @property
    def link(self):
        server = self.channel.guild.id if self.channel.guild else "@me"
        return f"https://discord.com/channels/{server}/{self.channel.id}/{self.id}"


@dataclass(eq=False)
class Interaction:
    type: int
    user: User
    channel: Channel = field(repr=False)
    data: dict
    # The message whose button or select menu was used.
    source: Message | None = field(default=None, repr=False)
    id: int = field(default_factory=snowflake)
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    # Seconds until the first response.
    acknowledged_after: float | None = None
    deferred: bool = False
    expired: bool = False
    original: Message | None = field(default=None, repr=False)
    # The messages that were made in answer to it.
    messages: list[Message] = field(default_factory=list)
    modal: dict | None = None
    choices: list[dict] | None = None

    @property
    def text(self):
        return "\n".join(message.content for message in self.messages if not message.deleted)

    @property
    def files(self):
        return [file for message in self.messages for file in message.files]

    @property
    def private(self):
        return bool(self.messages) and all(message.private for message in self.messages)

    @property
    def inputs(self):
        """The text inputs of the modal that it opened."""
        rows = self.modal["components"]
        return [row["components"][0] if row["type"] == 1 else row["component"] for row in rows]
