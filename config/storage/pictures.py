"""The stored pictures. Each is kept once, for as long as a turn has it."""

import dataclasses
import sqlite3
from collections.abc import Iterable

from ..pictures import Picture
from .database import Store, reads
from .turn import Turn


class PictureStore(Store):
    """Reads pictures. They are written with their turns, and a trigger deletes them."""

    @reads
    def get(self, digest: str) -> Picture | None:
        return _find(self._database.connection, digest)


def link_pictures(connection: sqlite3.Connection, turn: Turn) -> None:
    """Store a new turn's pictures. A copy of a turn has only their digests."""
    for file in turn.attachments:
        if picture := file.picture:
            values = file.digest, picture.format, picture.width, picture.height, picture.data
            connection.execute("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?, ?)", values)
        if file.digest:
            link = "SELECT ?, digest FROM pictures WHERE digest = ?"
            connection.execute(
                f"INSERT OR IGNORE INTO turn_pictures {link}", (turn.id, file.digest)
            )


def unlink_lost_pictures(connection: sqlite3.Connection, turn: int) -> None:
    """Let go of the pictures that an edit has taken from a turn's attachments."""
    connection.execute(
        "DELETE FROM turn_pictures WHERE turn = :turn AND NOT EXISTS ("
        "SELECT 1 FROM turns, json_each(attachments) "
        "WHERE turns.id = :turn AND json_extract(value, '$.digest') = digest)",
        {"turn": turn},
    )


def latest_pictures(
    connection: sqlite3.Connection, newest_first: Iterable[Turn], count: int
) -> dict[str, Picture]:
    """The first `count` pictures that going back through the turns comes upon, by digest."""
    digests = (file.digest for turn in newest_first for file in reversed(turn.attachments))
    wanted = [*dict.fromkeys(filter(None, digests))][:count]
    return {digest: picture for digest in wanted if (picture := _find(connection, digest))}


def with_pictures(turn: Turn, pictures: dict[str, Picture]) -> Turn:
    if not (pictures and turn.attachments):
        return turn
    files = (
        dataclasses.replace(file, picture=pictures.get(file.digest)) for file in turn.attachments
    )
    return dataclasses.replace(turn, attachments=tuple(files))


def _find(connection: sqlite3.Connection, digest: str) -> Picture | None:
    query = "SELECT data, format, width, height FROM pictures WHERE digest = ?"
    row = connection.execute(query, (digest,)).fetchone()
    return Picture(*row) if row else None
