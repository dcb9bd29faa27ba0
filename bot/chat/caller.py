"""Who is asking, where, and through what."""

import enum
from dataclasses import dataclass
from typing import Protocol

from ...config.storage.location import Location


class Rank(enum.IntEnum):
    MEMBER = 0
    # Anyone, in a channel that is marked as a playground.
    PLAYER = 1
    # Has Manage Channels here, or a manager role. People are managers of their own DMs.
    MANAGER = 2
    # Manages the whole server.
    ADMIN = 3


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    # What the platform grants. Roles and playgrounds can raise it.
    rank: Rank = Rank.MEMBER
    # Each role's id, and its name in lower case.
    roles: frozenset[str] = frozenset()
    is_owner: bool = False
    # The operator at the terminal: no lists and no rate limit.
    is_local: bool = False

    @property
    def dm_server(self) -> str:
        return f"dm:{self.id}"


class FrontEnd(Protocol):
    @property
    def bot_name(self) -> str: ...

    @property
    def hears_everything(self) -> bool:
        """Whether it can read messages that are not addressed to the bot."""
        ...

    async def open_thread(self, caller: "Caller", name: str) -> tuple[Location, str]:
        """Start a thread in the caller's channel. Returns it, and how to refer to it."""
        ...


@dataclass(frozen=True)
class Caller:
    person: Person
    location: Location
    front_end: FrontEnd
    # The platform's ids for the thread, channel, category and server, for the access lists.
    ancestor_ids: frozenset[str] = frozenset()

    @property
    def in_dm(self) -> bool:
        return self.location.server == self.person.dm_server
