"""Who is asking, where, and through which front end."""

import enum
from dataclasses import dataclass, replace
from typing import Protocol

from ...config.storage.location import Location
from ...config.storage.settings import Settings
from ...config.storage.turn import Attachment, Turn

# The stand-in server of the operator, at the terminal and on the web.
LOCAL_SERVER = Location("terminal", "terminal-server", "terminal-server")


class Rank(enum.IntEnum):
    """What a person may change. Each rank may do all that the lower ones may."""

    MEMBER = 0
    # May change this channel's settings. In a playground, everyone may.
    TUNER = 1
    # Manages this channel. People are managers of their own DMs.
    MANAGER = 2
    # Manages the whole server.
    ADMIN = 3


@dataclass(frozen=True)
class Person:
    """Someone who talks to the bot, as their front end knows them."""

    id: str
    name: str
    # What the platform grants. Roles and playgrounds can raise it.
    rank: Rank = Rank.MEMBER
    # Each role's id, and its name in lower case.
    roles: frozenset[str] = frozenset()
    is_owner: bool = False
    # The operator at the terminal, to whom no access list or rate limit applies.
    is_local: bool = False

    @property
    def dm_server(self) -> str:
        """The key of the stand-in server that holds this person's direct messages."""
        return f"dm:{self.id}"

    def says(self, text: str) -> Turn:
        return Turn(role="user", author=self.id, speaker=self.name, text=text)


@dataclass(frozen=True)
class Channel:
    """A channel that the bot is in, with the names that people know it by."""

    location: Location
    server_name: str
    name: str


class FrontEnd(Protocol):
    """What the chat needs from the platform that a caller is on."""

    @property
    def bot_name(self) -> str: ...

    @property
    def hears_everything(self) -> bool:
        """Whether it can read messages that are not addressed to the bot."""
        ...

    async def open_thread(self, caller: "Caller", name: str) -> tuple[Location, str]:
        """Start a thread in the caller's channel. Returns it, and how to refer to it."""
        ...

    async def in_channel(self, caller: "Caller", name: str) -> "Caller":
        """The caller as if in another channel of their server. Refuses one that they cannot see."""
        ...

    async def take_down(self, conversation: str, reply: Turn) -> None:
        """Delete the messages that show a stored reply."""


@dataclass(frozen=True)
class Caller:
    """The sender of a message or a command, and where it was sent."""

    person: Person
    location: Location
    front_end: FrontEnd
    # The platform's ids for the thread, channel, category and server, for the access lists.
    ancestor_ids: frozenset[str] = frozenset()
    # The files that were given beforehand for the next message, as in the terminal.
    attached: tuple[Attachment, ...] = ()

    def says(self, text: str) -> Turn:
        return replace(self.person.says(text), attachments=self.attached)

    @property
    def conversation(self) -> str:
        return self.location.conversation

    @property
    def in_dm(self) -> bool:
        return self.location.server == self.person.dm_server


@dataclass(frozen=True, kw_only=True)
class Admitted(Caller):
    """A caller who has passed `Gate.admit`, with what was looked up for them there."""

    # Their rank here, with roles and playgrounds counted.
    rank: Rank
    # The conversation's settings when the message or command arrived.
    settings: Settings
