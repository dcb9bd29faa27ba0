"""Reads and writes conversations."""

import dataclasses
import json
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from .appearance import Appearance
from .database import WITH_BELOW, Store, reads, writes
from .location import Location
from .pictures import latest_pictures, link_pictures, unlink_lost_pictures, with_pictures
from .turn import Attachment, Record, Turn

_LAST_ID = 2**63 - 1
# The columns that a prompt needs.
_PLAIN = (
    "id, role, author, speaker, created, status, refers_to, text, attachments, appearance, writer, "
    "is_alias"
)
# No template spends fewer tokens on a turn, and no text has more characters to a token.
_TOKENS_PER_TURN = 2
_CHARACTERS_PER_TOKEN = 12
# As many as one message in Discord can have.
_PICTURES_IN_HISTORY = 10

# A condition on a row of `turns`: it is a person's message with something to read, or the reply to
# one. A reply that has lost its question would pass for a part of the reply before it.
_IN_AN_EXCHANGE = """EXISTS (
    SELECT 1 FROM turns AS question
    WHERE question.id = CASE turns.role WHEN 'user' THEN turns.id ELSE turns.refers_to END
    AND (question.text != '' OR question.attachments != '[]'
        OR EXISTS (SELECT 1 FROM turns AS quoted WHERE quoted.id = question.refers_to))
)"""
_IS_GREETING = "(appearance IS NOT NULL AND refers_to IS NULL)"

_records = TypeAdapter(Record)


@dataclass(frozen=True)
class History:
    """The latest turns that could fit a window, oldest first, without their records."""

    turns: list[Turn]
    # The turns that these quote, by id.
    quoted: dict[int, Turn]
    # Whether the conversation has still older turns.
    has_more: bool = False
    # The first turn that the latest reply read.
    previous_start: int = 0


class TurnStore(Store):
    """The turns of every conversation, and the Discord messages that show them.

    In its queries, a + before a column keeps SQLite from choosing that column's slower index.
    """

    @writes
    def add_exchange(
        self,
        location: Location,
        question: Turn,
        quote: Turn | None,
        bot: str,
        appearance: Appearance | None = None,
    ) -> Turn:
        """Store a question and its pending reply together, so that they stay side by side."""
        self._register(location)
        if quote:
            known = self._by_message(location.conversation, quote.message_ids[0])
            quoted = known or self._insert(location.conversation, quote)
            question = dataclasses.replace(question, refers_to=quoted.id)
        asked = self._insert(location.conversation, question)
        reply = Turn(
            role="assistant",
            author=asked.author,
            speaker=appearance.name if appearance else bot,
            status="pending",
            refers_to=asked.id,
            appearance=appearance,
        )
        return self._insert(location.conversation, reply)

    @writes
    def add_message(self, location: Location, turn: Turn) -> Turn:
        """Store a person's message that gets no reply, or a greeting."""
        self._register(location)
        return self._insert(location.conversation, turn)

    @writes
    def replace_message(self, message: int, turn: Turn) -> None:
        """Give the turns that a message shows the speaker, text and messages of another turn."""
        linked = self._execute("SELECT turn FROM messages WHERE message = ?", message).fetchall()
        self._execute("DELETE FROM messages WHERE message = ?", message)
        for (id_,) in linked:
            update = "UPDATE turns SET speaker = ?, text = ?, is_alias = ? WHERE id = ?"
            self._execute(update, turn.speaker, turn.text, turn.is_alias, id_)
            for copy in turn.message_ids:
                self._execute("INSERT OR IGNORE INTO messages VALUES (?, ?)", copy, id_)

    @writes
    def finish(self, turn: Turn) -> None:
        columns = "status, text, reasoning, record, writer"
        values = (turn.status, turn.text, turn.reasoning, dump_record(turn.record), turn.writer)
        self._execute(
            f"UPDATE turns SET ({columns}) = (?, ?, ?, ?, ?) WHERE id = ?", *values, turn.id
        )
        self._execute("UPDATE deliveries SET turn_is_current = 1 WHERE turn = ?", turn.id)

    @writes
    def edit(self, message: int, text: str, attachments: Collection[int] | None) -> bool:
        """Give a person's message its new text, and keep the listed attachments, or else all."""
        query = "SELECT * FROM turns JOIN messages ON turn = id WHERE message = ? AND role != ?"
        has_changed = False
        for row in self._execute(query, message, "assistant").fetchall():
            files = json.loads(row["attachments"])
            kept = [file for file in files if attachments is None or file["id"] in attachments]
            if text != row["text"] or kept != files:
                update = "UPDATE turns SET text = ?, attachments = ? WHERE id = ?"
                self._execute(update, text, json.dumps(kept, ensure_ascii=False), row["id"])
                unlink_lost_pictures(self._database.connection, row["id"])
                has_changed = True
        return has_changed

    @writes
    def interrupt_pending(self, root: str) -> None:
        """Mark the replies that an earlier run left unfinished."""
        pending = "status = 'pending' AND conversation IN below"
        self._execute(f"{WITH_BELOW} UPDATE turns SET status = 'interrupted' WHERE {pending}", root)

    @reads
    def knows_location(self, key: str) -> bool:
        return self._execute("SELECT 1 FROM places WHERE key = ?", key).fetchone() is not None

    @writes
    def open_thread(
        self, location: Location, opening: Turn | None, inherit_tokens: int = 0
    ) -> None:
        """Begin a thread with a message, and with the channel's context up to that message."""
        self._register(location)
        if opening is None:
            return
        known = self._by_message(location.channel, opening.message_ids[0])
        known = known if known and known.role != "quote" else None
        if inherit_tokens:
            last = known.id if known else self._last_before(location.channel, opening.created)
            self._copy(
                self._history(location.channel, last + 1, inherit_tokens), location.conversation
            )
        copy = self._by_message(location.conversation, opening.message_ids[0])
        if (not copy or copy.role == "quote") and (opening.text or opening.attachments):
            # A reply that has lost its question is not copied, and comes in as anyone's message.
            plain = dataclasses.replace(opening, role="user", refers_to=None, record=None)
            self._insert(location.conversation, plain)

    @reads
    def get(self, conversation: str, turn: int) -> Turn | None:
        return self._first("WHERE conversation = ? AND id = ?", conversation, turn)

    @reads
    def by_message(self, conversation: str, message: int) -> Turn | None:
        return self._by_message(conversation, message)

    @reads
    def last_reply(self, conversation: str) -> Turn | None:
        latest = "WHERE conversation = ? AND role = 'assistant' ORDER BY id DESC"
        return self._first(latest, conversation)

    @reads
    def history(
        self,
        conversation: str,
        context_tokens: int,
        before: int = _LAST_ID,
        turns_read: Sequence[int] = (),
    ) -> History:
        """The latest turns. It reads from the end and stops once a context window is full.

        A reply that has lost its question is left out, unless a replay names it in `turns_read`.
        """
        history = self._history(conversation, before, context_tokens, turns_read)
        return self._with_latest_pictures(history)

    @reads
    def by_author(self, author: str, after: int, count: int) -> list[tuple[str, Turn]]:
        query = "SELECT * FROM turns WHERE author = ? AND id > ? ORDER BY id LIMIT ?"
        return self._with_conversations(query, author, after, count)

    @reads
    def in_conversation(self, conversation: str, after: int, count: int) -> list[tuple[str, Turn]]:
        query = "SELECT * FROM turns WHERE conversation = ? AND id > ? ORDER BY id LIMIT ?"
        return self._with_conversations(query, conversation, after, count)

    def _with_conversations(self, query: str, *values: Any) -> list[tuple[str, Turn]]:
        rows = self._execute(query, *values).fetchall()
        return [(row["conversation"], self._whole(row)) for row in rows]

    def _history(
        self, conversation: str, before: int, context_tokens: int, turns_read: Sequence[int] = ()
    ) -> History:
        rows = self._execute(
            f"SELECT {_PLAIN}, json_extract(record, '$.turns_read[0]') AS start FROM turns "
            "WHERE conversation = ? AND id < ? AND role != 'quote' AND status = 'done' "
            "AND (role = 'user' OR text != '') "
            f"AND ({_IN_AN_EXCHANGE} OR {_IS_GREETING} "
            "OR +id IN (SELECT value FROM json_each(?))) ORDER BY id DESC",
            conversation,
            before,
            json.dumps(turns_read),
        )
        turns: list[Turn] = []
        room = context_tokens * _CHARACTERS_PER_TOKEN
        start = 0
        has_more = False
        for row in rows:
            if room <= 0:
                has_more = True
                break
            turns.append(_turn(row))
            start = start or row["start"] or 0
            room -= len(row["text"]) + len(row["attachments"])
            room -= _TOKENS_PER_TURN * _CHARACTERS_PER_TOKEN
        rows.close()
        return History(turns[::-1], self._quoted(conversation, turns), has_more, start)

    def _with_latest_pictures(self, history: History) -> History:
        """A picture counts as new again when a message quotes it."""
        pairs = ((turn, history.quoted.get(turn.refers_to or 0)) for turn in history.turns[::-1])
        newest_first = (turn for pair in pairs for turn in pair if turn)
        pictures = latest_pictures(self._database.connection, newest_first, _PICTURES_IN_HISTORY)
        return dataclasses.replace(
            history,
            turns=[with_pictures(turn, pictures) for turn in history.turns],
            quoted={id_: with_pictures(turn, pictures) for id_, turn in history.quoted.items()},
        )

    def _quoted(self, conversation: str, turns: Sequence[Turn]) -> dict[int, Turn]:
        ids = [turn.refers_to for turn in turns if turn.role == "user" and turn.refers_to]
        query = f"SELECT {_PLAIN} FROM turns WHERE id = ? AND conversation = ?"
        found = [_turn(row) for id_ in ids for row in self._execute(query, id_, conversation)]
        in_context = {turn.id for turn in turns}
        return {
            turn.id: turn if turn.id in in_context else dataclasses.replace(turn, role="quote")
            for turn in found
        }

    def _copy(self, history: History, conversation: str) -> None:
        """Copy turns. They share their messages, so that an edit or deletion reaches the copies."""
        in_context = {turn.id: turn for turn in history.turns}
        quotes = {i: dataclasses.replace(turn, role="quote") for i, turn in history.quoted.items()}
        new_ids: dict[int | None, int] = {}
        for id_, turn in sorted((quotes | in_context).items()):
            copy = dataclasses.replace(
                turn, refers_to=new_ids.get(turn.refers_to), message_ids=self._message_ids(id_)
            )
            new_ids[id_] = self._insert(conversation, copy).id

    def _last_before(self, conversation: str, time: float) -> int:
        latest = "WHERE conversation = ? AND +created <= ? ORDER BY id DESC"
        turn = self._first(latest, conversation, time)
        return turn.id if turn else 0

    def _by_message(self, conversation: str, message: int) -> Turn | None:
        linked = "WHERE id IN (SELECT turn FROM messages WHERE message = ?) AND +conversation = ?"
        return self._first(linked, message, conversation)

    def _first(self, condition: str, *values: Any) -> Turn | None:
        row = self._execute(f"SELECT * FROM turns {condition} LIMIT 1", *values).fetchone()
        return self._whole(row) if row else None

    def _whole(self, row: sqlite3.Row) -> Turn:
        earlier, others = self._execute(
            "SELECT count(*) FILTER (WHERE version_key < ?), count(*) FROM hidden_versions "
            "WHERE turn = ?",
            row["version_key"],
            row["id"],
        ).fetchone()
        return dataclasses.replace(
            _turn(row),
            reasoning=row["reasoning"],
            record=load_record(row["record"]),
            version_number=earlier + 1,
            version_count=others + 1,
            message_ids=self._message_ids(row["id"]),
        )

    def _message_ids(self, turn: int) -> tuple[int, ...]:
        query = "SELECT message FROM messages WHERE turn = ? ORDER BY message"
        return tuple(message for (message,) in self._execute(query, turn))

    def _insert(self, conversation: str, turn: Turn) -> Turn:
        row = dataclasses.asdict(turn)
        row["conversation"] = conversation
        row["attachments"] = json.dumps(list(map(_as_stored, turn.attachments)), ensure_ascii=False)
        row["record"] = dump_record(turn.record)
        row["appearance"] = json.dumps(row["appearance"]) if turn.appearance else None
        cursor = self._database.connection.execute(
            "INSERT INTO turns VALUES (NULL, :conversation, :role, :author, :speaker, :created, "
            ":status, :refers_to, :text, :attachments, :reasoning, :record, :appearance, "
            ":writer, 0, :is_alias)",
            row,
        )
        stored = dataclasses.replace(turn, id=cursor.lastrowid)
        link_pictures(self._database.connection, stored)
        for message in turn.message_ids:
            self._execute("INSERT OR IGNORE INTO messages VALUES (?, ?)", message, stored.id)
        return stored


def _turn(row: sqlite3.Row) -> Turn:
    values = {column: row[column] for column in _PLAIN.split(", ")}
    attachments = tuple(Attachment(**file) for file in json.loads(values.pop("attachments")))
    stored = values.pop("appearance")
    appearance = Appearance(**json.loads(stored)) if stored else None
    values["is_alias"] = bool(values["is_alias"])
    return Turn(**values, attachments=attachments, appearance=appearance)


def _as_stored(file: Attachment) -> dict[str, Any]:
    stored = {"id": file.id, "name": file.name, "text": file.text}
    return stored | {"digest": file.digest} if file.digest else stored


def dump_record(record: Record | None) -> str | None:
    return _records.dump_json(record).decode() if record else None


def load_record(stored: str | None) -> Record | None:
    return _records.validate_json(stored) if stored else None
