"""Who may chat, who may change what, and how often."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...config.schema import Access
from .caller import Caller, Rank
from .errors import ChatError, NotAllowedError

_NEEDS = {
    Rank.PLAYER: "You need the Manage Channels permission to change this channel.",
    Rank.MANAGER: "You need the Manage Channels permission for that.",
    Rank.ADMIN: "You need Manage Server, or Manage Channels for the whole server, for that.",
}


@dataclass(frozen=True)
class Lists:
    """One set of rules. People, roles and channels are named by id, and roles also by name."""

    allow_people: frozenset[str]
    block_people: frozenset[str]
    allow_channels: frozenset[str]
    block_channels: frozenset[str]
    managers: frozenset[str]

    @classmethod
    def from_config(cls, access: Access) -> "Lists":
        return cls(
            _keys("user", access.allow_users) | _keys("role", access.allow_roles),
            _keys("user", access.block_users) | _keys("role", access.block_roles),
            _keys("channel", access.allow_channels),
            _keys("channel", access.block_channels),
            _keys("role", access.manager_roles),
        )

    @classmethod
    def from_rules(cls, rules: Mapping[str, Any]) -> "Lists":
        """A server's saved rules, whose names read "allow user:12" or "manager role:34"."""

        def targets(*starts: str) -> frozenset[str]:
            return frozenset(name.split()[1] for name in rules if name.startswith(starts))

        return cls(
            targets("allow user", "allow role"),
            targets("block user", "block role"),
            targets("allow channel"),
            targets("block channel"),
            targets("manager"),
        )

    def check(self, caller: Caller) -> None:
        if _rules_out(_identities(caller), self.allow_people, self.block_people):
            raise NotAllowedError("You are not allowed to use this bot here.")
        channels = _keys("channel", caller.ancestor_ids)
        if not caller.in_dm and _rules_out(channels, self.allow_channels, self.block_channels):
            raise NotAllowedError("This bot is not available in this channel.")

    def makes_manager(self, caller: Caller) -> bool:
        return bool(self.managers & _identities(caller))


def require_rank(rank: Rank, needed: Rank) -> None:
    if rank < needed:
        raise ChatError(_NEEDS[needed])


class RateLimit:
    """Counts each person's requests in the last minute."""

    def __init__(self) -> None:
        # Ordered by latest request, so that people who have gone quiet are dropped cheaply.
        self._recent: OrderedDict[str, deque[float]] = OrderedDict()

    def count(self, person: str, per_minute: int) -> None:
        now = time.monotonic()
        while self._recent and next(iter(self._recent.values()))[-1] <= now - 60:
            self._recent.popitem(last=False)
        if not per_minute:
            return
        times = self._recent.setdefault(person, deque())
        while times and times[0] <= now - 60:
            times.popleft()
        if len(times) >= per_minute:
            raise ChatError(
                f"You have reached the limit of {per_minute} requests a minute. Please try again "
                f"in {math.ceil(times[-per_minute] + 60 - now)} s."
            )
        times.append(now)
        self._recent.move_to_end(person)


def _keys(kind: str, names: Iterable[object]) -> frozenset[str]:
    return frozenset(f"{kind}:{str(name).lower()}" for name in names)


def _identities(caller: Caller) -> frozenset[str]:
    return _keys("role", caller.person.roles) | {caller.person.id}


def _rules_out(own: frozenset[str], allowed: frozenset[str], blocked: frozenset[str]) -> bool:
    return bool(own & blocked) or (bool(allowed) and not own & allowed)
