"""Reads and writes each server's characters and lorebooks."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from .database import WITH_BELOW, Store, reads, writes
from .location import Location
from .placed_lore import PlacedLore

Kind = Literal["character", "lorebook"]
# A character's or lorebook's row.
_ROW = "server = ? AND kind = ? AND key = ?"


@dataclass(frozen=True)
class Document:
    """A character's card or a lorebook, as it is stored."""

    name: str
    # All of its JSON, with the keys that the bot does not know.
    json: bytes
    nickname: str = ""
    # A square PNG picture.
    avatar: bytes = b""
    # The PNG picture or the CHARX archive that it came in, without the card.
    container: bytes = b""

    @property
    def digest(self) -> str:
        return _digest(self.json)


class CharacterStore(Store):
    """The cards and lorebooks. Each has a key, by which commands and settings name it."""

    @reads
    def names(self, location: Location, kind: Kind) -> dict[str, str]:
        """Each one's own name, by its key."""
        query = "SELECT key, name FROM documents WHERE server = ? AND kind = ? ORDER BY key"
        return dict(map(tuple, self._execute(query, location.server, kind)))

    @reads
    def digest(self, location: Location, kind: Kind, key: str) -> str | None:
        """A fingerprint of its JSON, which is quick to read however large that is."""
        query = f"SELECT digest FROM documents WHERE {_ROW}"
        (digest,) = self._execute(query, location.server, kind, key).fetchone() or (None,)
        return digest

    @reads
    def get(self, location: Location, kind: Kind, key: str) -> Document | None:
        query = f"SELECT name, json, nickname, avatar, container FROM documents WHERE {_ROW}"
        row = self._execute(query, location.server, kind, key).fetchone()
        return Document(*row) if row else None

    @reads
    def avatar(self, digest: str) -> bytes | None:
        """The picture that an `Appearance` names, unless its character has been deleted."""
        query = "SELECT avatar FROM documents WHERE avatar_digest = ? LIMIT 1"
        (avatar,) = self._execute(query, digest).fetchone() or (None,)
        return avatar or None

    @reads
    def bytes_of_others(self, location: Location, kind: Kind, key: str) -> int:
        """The size of all the server's documents but this one."""
        query = (
            "SELECT total(length(json) + length(container)) FROM documents "
            "WHERE server = ? AND NOT (kind = ? AND key = ?)"
        )
        return int(self._execute(query, location.server, kind, key).fetchone()[0])

    @reads
    def latest_lore(self, conversation: str, first: int, last: int) -> tuple[PlacedLore, ...]:
        """The lore in the prompt of the latest reply between these turns."""
        query = (
            "SELECT json_extract(record, '$.lore') FROM turns WHERE conversation = ? "
            "AND id BETWEEN ? AND ? AND record IS NOT NULL ORDER BY id DESC LIMIT 1"
        )
        (lore,) = self._execute(query, conversation, first, last).fetchone() or (None,)
        return tuple(PlacedLore(**placed) for placed in json.loads(lore or "[]"))

    @writes
    def save(self, location: Location, kind: Kind, key: str, document: Document) -> None:
        self._register(location.whole_server)
        self._execute(
            "REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            location.server,
            kind,
            key,
            document.name,
            document.nickname,
            document.digest,
            _digest(document.avatar),
            document.avatar,
            document.json,
            document.container,
        )

    @writes
    def delete(self, location: Location, kind: Kind, key: str) -> None:
        """Delete it, with any persona that it grew from, and take it out of every channel."""
        self._execute(f"DELETE FROM documents WHERE {_ROW}", location.server, kind, key)
        here = "place IN below AND name = ?"
        if kind == "character":
            persona = "DELETE FROM saved WHERE server = ? AND kind = 'persona' AND name = ?"
            self._execute(persona, location.server, key)
            update = f"{WITH_BELOW} DELETE FROM settings WHERE {here} AND value = ?"
            self._execute(update, location.server, "character", json.dumps(key))
        else:
            others = "SELECT json_group_array(book.value) FROM json_each(settings.value) AS book"
            update = f"{WITH_BELOW} UPDATE settings SET value = ({others} WHERE book.value != ?)"
            self._execute(f"{update} WHERE {here}", location.server, key, "lorebooks")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32] if data else ""
