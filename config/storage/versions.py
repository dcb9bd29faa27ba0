"""The versions of a reply that regenerating, branching and editing leave behind."""

import sqlite3
from dataclasses import dataclass, replace

from .database import Store, reads, writes
from .turn import Record, Turn
from .turns import dump_record, load_record

MOST_VERSIONS = 100

_COLUMNS = "version_key, text, reasoning, record, writer"
_ALL = (
    f"SELECT {_COLUMNS}, 0 AS is_shown FROM hidden_versions WHERE turn = ?1 UNION ALL "
    f"SELECT {_COLUMNS}, 1 FROM turns WHERE id = ?1 AND status = 'done' ORDER BY version_key"
)


@dataclass(frozen=True)
class Version:
    """One text that a reply has had. Its fields are those of a `Turn`."""

    text: str
    reasoning: str
    record: Record | None
    writer: str | None


class VersionStore(Store):
    """A reply's row in `turns` holds the version that is shown, and `hidden_versions` the others.

    So a prompt reads one table, and every deletion of a turn takes its versions along.
    """

    @writes
    def add(self, turn: Turn) -> tuple[Turn, bool]:
        """Show the turn's text as the newest version, or in place of one that reads the same.

        Returns the turn with its version's number, and whether that version is a new one.
        """
        rows = self._execute(_ALL, turn.id).fetchall()
        keys = [row["version_key"] for row in rows]
        wording = (turn.text, turn.reasoning, turn.writer)
        wordings = [(row["text"], row["reasoning"], row["writer"]) for row in rows]
        if is_new := wording not in wordings:
            keys.append(max(keys, default=0) + 1)
            wordings.append(wording)
        key, kept = keys[wordings.index(wording)], keys[-MOST_VERSIONS:]
        self._show(turn.id, key, turn.text, turn.reasoning, dump_record(turn.record), turn.writer)
        oldest = "DELETE FROM hidden_versions WHERE turn = ? AND version_key < ?"
        self._execute(oldest, turn.id, kept[0])
        return replace(turn, version_number=kept.index(key) + 1, version_count=len(kept)), is_new

    @writes
    def show(self, turn: int, number: int) -> None:
        """Show the version with this number, counted from 1, if there is one."""
        for row in self._execute(f"{_ALL} LIMIT 1 OFFSET ?2", turn, number - 1).fetchall():
            self._show(turn, *(row[column] for column in _COLUMNS.split(", ")))

    @reads
    def all(self, turn: int) -> list[Version]:
        """Oldest first, with the one that is shown."""
        return [_version(row) for row in self._execute(_ALL, turn)]

    @reads
    def written_by(self, writer: str) -> list[tuple[str, Turn]]:
        """What a person wrote into the replies to others, each after its conversation's key."""
        query = (
            "SELECT conversation, speaker, created, version.text FROM ("
            "SELECT turn, text FROM hidden_versions WHERE writer = ?1 UNION ALL "
            "SELECT id, text FROM turns WHERE writer = ?1"
            ") AS version JOIN turns ON id = turn WHERE author != ?1 ORDER BY id"
        )
        found = []
        for conversation, speaker, created, text in self._execute(query, writer):
            fields = {"speaker": speaker, "created": created, "text": text, "writer": writer}
            found.append((conversation, Turn(role="assistant", author="", **fields)))
        return found

    def _show(self, turn: int, key: int, *content: str | None) -> None:
        self._execute(
            f"INSERT INTO hidden_versions (turn, {_COLUMNS}) "
            f"SELECT id, {_COLUMNS} FROM turns WHERE id = ? AND status = 'done'",
            turn,
        )
        self._execute("DELETE FROM hidden_versions WHERE turn = ? AND version_key = ?", turn, key)
        update = f"UPDATE turns SET status = 'done', ({_COLUMNS}) = (?, ?, ?, ?, ?) WHERE id = ?"
        self._execute(update, key, *content, turn)
        self._execute("UPDATE deliveries SET turn_is_current = 1 WHERE turn = ?", turn)


def _version(row: sqlite3.Row) -> Version:
    return Version(row["text"], row["reasoning"], load_record(row["record"]), row["writer"])
