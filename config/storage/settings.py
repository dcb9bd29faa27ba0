"""A conversation's settings, and the server's saved items."""

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..schema import Config, Thinking
from .appearance import Appearance
from .database import WITH_BELOW, Store, reads, writes
from .location import Location

UNDO_DEPTH = 50
Kind = Literal["preset", "persona", "rule", "file", "secret"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that are in effect in one conversation."""

    pipeline: str
    system: str
    max_tokens: int
    stop: Sequence[str]
    seed: int | None = None
    # One of the config's models. Empty is its default.
    model: str = ""
    thinking: Thinking = "default"
    listen: bool = False
    group: bool = False
    playground: bool = False
    # The pipelines that /duel chooses from, each with its preset's name or none. Empty is off.
    voting: Mapping[str, str] = field(default_factory=dict)
    # The keys of the server's character and lorebooks that are in use here.
    character: str = ""
    lorebooks: Sequence[str] = ()
    # That character's name and avatar. It is looked up, and cannot be set.
    appearance: Appearance | None = None
    # For each setting: thread, channel, server, config or default.
    origins: Mapping[str, str] = field(default_factory=dict)


_FROM_CONFIG = ("pipeline", "system", "max_tokens", "stop", "thinking")
_DERIVED = ("appearance", "origins")
_NAMES = [setting.name for setting in fields(Settings) if setting.name not in _DERIVED]


class SettingsStore(Store):
    """Each location's overrides and undo history, and each server's saved items."""

    @reads
    def resolve(self, location: Location, config: Config) -> Settings:
        """The settings here: the thread's first, then the channel's, server's and config's."""
        values = {name: getattr(config, name) for name in _FROM_CONFIG}
        origins = {
            name: "config" if name in config.model_fields_set else "default" for name in _NAMES
        }
        query = "SELECT name, value FROM settings WHERE place = ?"
        for scope, key in reversed(location.scopes.items()):
            for name, value in self._execute(query, key):
                values[name] = json.loads(value)
                origins[name] = scope
        appearance = self._appearance(location, values.get("character", ""))
        return Settings(**values, appearance=appearance, origins=origins)

    @writes
    def set(self, location: Location, **values: Any) -> None:
        self._register(location)
        for name, value in values.items():
            self._replace(location.conversation, name, json.dumps(value))

    @writes
    def clear(self, location: Location, *names: str) -> bool:
        """Remove overrides, and return whether there were any."""
        changed = [self._replace(location.conversation, name, None) for name in names]
        return any(changed)

    @writes
    def override(self, location: Location, values: Mapping[str, Any], *cleared: str) -> None:
        """Set some overrides and remove others, all or nothing."""
        self._register(location)
        stored = {name: json.dumps(value) for name, value in values.items()}
        for name, value in (dict.fromkeys(cleared) | stored).items():
            self._replace(location.conversation, name, value)

    @writes
    def undo_pipeline(self, location: Location) -> bool:
        query = "SELECT id, value FROM earlier_pipelines WHERE place = ? ORDER BY id DESC LIMIT 1"
        last = self._execute(query, location.conversation).fetchone()
        if last:
            self._execute("DELETE FROM earlier_pipelines WHERE id = ?", last["id"])
            self._write(location.conversation, "pipeline", last["value"])
        return last is not None

    @reads
    def saved(self, location: Location, kind: Kind) -> dict[str, Any]:
        query = "SELECT name, value FROM saved WHERE server = ? AND kind = ? ORDER BY name"
        return {
            name: json.loads(value) for name, value in self._execute(query, location.server, kind)
        }

    @reads
    def saved_names(self, location: Location, kind: Kind) -> list[str]:
        query = "SELECT name FROM saved WHERE server = ? AND kind = ? ORDER BY name"
        return [row["name"] for row in self._execute(query, location.server, kind)]

    @reads
    def saved_among(self, location: Location, kind: Kind, names: Collection[str]) -> dict[str, Any]:
        """Those of the named items that exist."""
        query = "SELECT name, value FROM saved WHERE server = ? AND kind = ? AND name = ?"
        rows = (row for name in names for row in self._execute(query, location.server, kind, name))
        return {name: json.loads(value) for name, value in rows}

    @writes
    def salt(self, location: Location) -> str:
        """A random text that the server keeps, for the fingerprints of secrets."""
        self._register(location.whole_server)
        insert = "INSERT OR IGNORE INTO saved VALUES (?, 'salt', '', ?)"
        self._execute(insert, location.server, json.dumps(secrets.token_hex()))
        query = "SELECT value FROM saved WHERE server = ? AND kind = 'salt'"
        return json.loads(self._execute(query, location.server).fetchone()["value"])

    @writes
    def save(self, location: Location, kind: Kind, name: str, value: Any) -> None:
        self._register(location.whole_server)
        query = "REPLACE INTO saved VALUES (?, ?, ?, ?)"
        self._execute(query, location.server, kind, name, json.dumps(value))

    @writes
    def delete_saved(self, location: Location, kind: Kind, name: str) -> bool:
        if kind == "persona":
            # It leaves the channels that have it as their character, unless a card has its key.
            self._execute(
                f"{WITH_BELOW} DELETE FROM settings WHERE place IN below "
                "AND name = 'character' AND value = ?3 AND NOT EXISTS ("
                "SELECT 1 FROM documents WHERE server = ?1 AND kind = 'character' AND key = ?2)",
                location.server,
                name,
                json.dumps(name),
            )
        query = "DELETE FROM saved WHERE server = ? AND kind = ? AND name = ?"
        return self._execute(query, location.server, kind, name).rowcount > 0

    def _appearance(self, location: Location, key: str) -> Appearance | None:
        """How a character appears. A persona is a character that has only its key for a name."""
        if not key:
            return None
        query = (
            "SELECT name, avatar_digest, nickname FROM documents "
            "WHERE server = ?1 AND kind = 'character' AND key = ?2 UNION ALL "
            "SELECT name, '', '' FROM saved WHERE server = ?1 AND kind = 'persona' AND name = ?2"
        )
        row = self._execute(query, location.server, key).fetchone()
        return Appearance(*row) if row else None

    def _replace(self, key: str, name: str, value: str | None) -> bool:
        """Write an override, or remove it with None. Returns whether that changed anything."""
        query = "SELECT value FROM settings WHERE place = ? AND name = ?"
        (old,) = self._execute(query, key, name).fetchone() or (None,)
        if name == "pipeline" and old != value:
            self._execute("INSERT INTO earlier_pipelines (place, value) VALUES (?, ?)", key, old)
            oldest = "SELECT id FROM earlier_pipelines WHERE place = ? ORDER BY id DESC"
            oldest += f" LIMIT -1 OFFSET {UNDO_DEPTH}"
            self._execute(f"DELETE FROM earlier_pipelines WHERE id IN ({oldest})", key)
        self._write(key, name, value)
        return old != value

    def _write(self, key: str, name: str, value: str | None) -> None:
        self._execute("DELETE FROM settings WHERE place = ? AND name = ?", key, name)
        if value is not None:
            self._execute("INSERT INTO settings VALUES (?, ?, ?)", key, name, value)
