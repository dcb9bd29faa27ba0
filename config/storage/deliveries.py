"""Reads and writes the deliveries: what Discord should show, and does not yet."""

import time
from dataclasses import dataclass

from pydantic import TypeAdapter

from .database import WITH_BELOW, Store, reads, writes
from .delivery import Content, Delivery, Progress

_contents = TypeAdapter(Content)
_progresses = TypeAdapter(Progress)


@dataclass(frozen=True)
class Unfinished:
    """A delivery that an earlier run left open."""

    delivery: Delivery
    # None if it was deleted.
    content: Content | None
    # Whether the reply's outcome reached its turn, which happens just before it reaches `content`.
    turn_is_current: bool


class DeliveryStore(Store):
    """The open deliveries of every front end."""

    @writes
    def open(
        self, root: str, delivery: Delivery, content: Content, author: str, source: int | None
    ) -> Delivery:
        """Store a delivery, which takes over its turn's messages. Returns it with its id.

        Its content is deleted with the turn `source`, and with all else by its author.
        """
        return self._open(root, delivery, content, author, source)

    @writes
    def reopen(self, delivery: Delivery, content: Content) -> None:
        """Give an open delivery over to a new attempt at its reply."""
        self._execute("UPDATE deliveries SET turn_is_current = 0 WHERE id = ?", delivery.id)
        self._save(delivery, content)

    @writes
    def save(self, delivery: Delivery, content: Content) -> None:
        """Store how far a delivery has come. Content that was deleted stays deleted."""
        self._save(delivery, content)

    @writes
    def close(self, delivery: int) -> None:
        self._execute("DELETE FROM deliveries WHERE id = ?", delivery)

    @writes
    def open_for_pending(self, root: str) -> None:
        """Open a delivery for each pending reply that was killed before it got one."""
        query = (
            f"{WITH_BELOW} SELECT id, conversation, author, "
            "(SELECT min(message) FROM messages WHERE turn = refers_to) AS question FROM turns "
            "WHERE status = 'pending' AND conversation IN below "
            "AND NOT EXISTS (SELECT 1 FROM deliveries WHERE turn = turns.id)"
        )
        for row in self._execute(query, root).fetchall():
            delivery = Delivery(row["conversation"], row["id"], Progress(reply_to=row["question"]))
            self._open(root, delivery, Content(), row["author"], row["id"])

    @reads
    def unfinished(self, root: str) -> list[Unfinished]:
        query = (
            "SELECT deliveries.*, content FROM deliveries "
            "LEFT JOIN delivery_contents ON delivery = id WHERE root = ? ORDER BY id"
        )
        found = []
        for row in self._execute(query, root):
            progress = _progresses.validate_json(row["progress"])
            delivery = Delivery(row["conversation"], row["turn"], progress, row["id"])
            content = _contents.validate_json(row["content"]) if row["content"] else None
            found.append(Unfinished(delivery, content, bool(row["turn_is_current"])))
        return found

    def _open(
        self, root: str, delivery: Delivery, content: Content, author: str, source: int | None
    ) -> Delivery:
        linked = "SELECT message FROM messages WHERE turn = ? ORDER BY message"
        delivery.progress.messages = [id_ for (id_,) in self._execute(linked, delivery.turn)]
        self._restore_webhook(delivery.turn, delivery.progress)
        insert = "INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, 0, '{}')"
        cursor = self._execute(insert, root, delivery.conversation, time.time(), delivery.turn)
        delivery.id = cursor.lastrowid or 0
        self._execute(
            "INSERT INTO delivery_contents SELECT ?1, ?2, ?3, '{}' "
            "WHERE ?2 IS NULL OR EXISTS (SELECT 1 FROM turns WHERE id = ?2)",
            delivery.id,
            source,
            author,
        )
        self._save(delivery, content)
        return delivery

    def _restore_webhook(self, turn: int | None, progress: Progress) -> None:
        query = "SELECT webhook, heading FROM webhook_replies WHERE turn = ?"
        if progress.messages and (row := self._execute(query, turn).fetchone()):
            progress.webhook, progress.heading = row
            progress.posted_by = dict.fromkeys(progress.messages, int(row["webhook"]))

    def _save_webhook(self, turn: int | None, progress: Progress) -> None:
        self._execute("DELETE FROM webhook_replies WHERE turn = ?", turn)
        if progress.webhook:
            insert = "INSERT INTO webhook_replies SELECT id, ?, ? FROM turns WHERE id = ?"
            self._execute(insert, progress.webhook, progress.heading or "", turn)

    def _save(self, delivery: Delivery, content: Content) -> None:
        update = "UPDATE deliveries SET progress = ? WHERE id = ?"
        self._execute(update, _progresses.dump_json(delivery.progress).decode(), delivery.id)
        update = "UPDATE delivery_contents SET content = ? WHERE delivery = ?"
        self._execute(update, _contents.dump_json(content).decode(), delivery.id)
        self._save_webhook(delivery.turn, delivery.progress)
        self._execute("DELETE FROM messages WHERE turn = ?", delivery.turn)
        for message in delivery.progress.messages:
            # The turn may have been deleted while its message was being sent.
            link = "INSERT OR IGNORE INTO messages SELECT ?, id FROM turns WHERE id = ?"
            self._execute(link, message, delivery.turn)
