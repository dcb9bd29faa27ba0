"""Who may chat, with which rank, and how often."""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from cachetools import TTLCache

from ...config.language import marked, tr
from ...config.schema import Access, LiveConfig
from ...config.storage.location import Location
from ...config.storage.settings import SettingsStore
from .caller import Admitted, Caller, Rank
from .errors import ChatError, NotAllowedError

_REQUESTS = marked("requests")


class Gate:
    """The one check that every message and command passes before anything else happens."""

    def __init__(self, store: SettingsStore, config: LiveConfig) -> None:
        self._store = store
        self._config = config

    async def admit(self, caller: Caller, ignore_lists: bool = False) -> Admitted:
        """Refuse a caller whom the lists rule out, and look up their rank and settings."""
        config, rank = self._config.current, caller.person.rank
        settings = await self._store.resolve(caller.location, config)
        if not caller.person.is_local:
            rules = await self._store.saved(caller.location, "rule")
            both_lists = (_Lists.from_config(config.access), _Lists.from_rules(rules))
            if not ignore_lists:
                for lists in both_lists:
                    lists.check(caller)
                if caller.in_dm and not config.access.dms:
                    raise ChatError(tr("This bot does not answer direct messages."))
            if any(lists.managers & _identities(caller) for lists in both_lists):
                rank = max(rank, Rank.MANAGER)
            elif settings.playground:
                rank = max(rank, Rank.TUNER)
        return Admitted(**vars(caller), rank=rank, settings=settings)

    async def is_bridge(self, location: Location, ids: Iterable[str]) -> bool:
        """Whether the server's admins have named a bot as a bridge, by one of these ids."""
        return bool(await self._store.saved_among(location, "rule", [f"bridge {i}" for i in ids]))


class RateLimit:
    """Allows each person the config's `requests_per_minute`, or a multiple of it."""

    def __init__(self, config: LiveConfig, multiple: int = 1, what: str = _REQUESTS) -> None:
        self._config = config
        self._multiple = multiple
        self._what = what
        self._recent = TTLCache[str, deque[float]](maxsize=math.inf, ttl=60)

    def count(self, caller: Caller) -> None:
        """Count one request, or raise ChatError if it is one too many."""
        limit = self._multiple * self._config.current.requests_per_minute
        if caller.person.is_local or not limit:
            return
        now, times = time.monotonic(), self._recent.get(caller.person.id, deque())
        while times and times[0] <= now - 60:
            times.popleft()
        if len(times) >= limit:
            raise ChatError(
                tr(
                    "You have reached the limit of {limit} {things} a minute. Please try again in "
                    "{seconds} s.",
                    limit=limit,
                    things=tr(self._what),
                    seconds=math.ceil(times[-limit] + 60 - now),
                )
            )
        times.append(now)
        self._recent[caller.person.id] = times


@dataclass(frozen=True)
class _Lists:
    """The operator's or a server's rules, as keys such as "user:12" and "role:mods"."""

    allow_people: frozenset[str]
    block_people: frozenset[str]
    allow_channels: frozenset[str]
    block_channels: frozenset[str]
    managers: frozenset[str]

    @classmethod
    def from_config(cls, access: Access) -> "_Lists":
        return cls(
            _keys("user", access.allow_users) | _keys("role", access.allow_roles),
            _keys("user", access.block_users) | _keys("role", access.block_roles),
            _keys("channel", access.allow_channels),
            _keys("channel", access.block_channels),
            _keys("role", access.manager_roles),
        )

    @classmethod
    def from_rules(cls, rules: Iterable[str]) -> "_Lists":
        """From a server's saved rules, which read "allow user:12" or "manager role:34"."""

        def targets(*starts: str) -> frozenset[str]:
            return frozenset(rule.split()[1] for rule in rules if rule.startswith(starts))

        return cls(
            targets("allow user", "allow role"),
            targets("block user", "block role"),
            targets("allow channel"),
            targets("block channel"),
            targets("manager"),
        )

    def check(self, caller: Caller) -> None:
        if _rules_out(_identities(caller), self.allow_people, self.block_people):
            raise NotAllowedError(tr("You are not allowed to use this bot here."))
        channels = _keys("channel", caller.ancestor_ids)
        if not caller.in_dm and _rules_out(channels, self.allow_channels, self.block_channels):
            raise NotAllowedError(tr("This bot is not available in this channel."))


def _keys(kind: str, names: Iterable[object]) -> frozenset[str]:
    return frozenset(f"{kind}:{str(name).lower()}" for name in names)


def _identities(caller: Caller) -> frozenset[str]:
    return _keys("role", caller.person.roles) | {caller.person.id}


def _rules_out(own: frozenset[str], allowed: frozenset[str], blocked: frozenset[str]) -> bool:
    """A block always wins, and an empty allow list allows everyone."""
    return bool(own & blocked) or (bool(allowed) and not own & allowed)
