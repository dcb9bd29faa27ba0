"""Stores what a front end has yet to show, so that a restart loses none of it."""

import contextlib
import copy

from ...config.language import marked, tr
from ...config.storage.database import StorageError
from ...config.storage.deliveries import Unfinished
from ...config.storage.delivery import Content, Delivery, Progress
from ...config.storage.storage import Storage
from ...config.storage.turn import Turn
from ...model.events import Failed
from .errors import explain_unsatisfied
from .live_reply import LiveReply

INTERRUPTED = marked("Interrupted by a restart.")
_FINISH_NOTES = {"cancelled": marked("Stopped."), "length": marked("Cut off at the length limit.")}


class Deliveries:
    """The replies that people do not yet see in full. On a full disk they are only in memory.

    The database's thread gets copies, because a delivery goes on changing while it is written.
    """

    def __init__(self, storage: Storage) -> None:
        self._store = storage.deliveries
        self._turns = storage.turns

    async def open(self, root: str, reply: LiveReply, progress: Progress) -> Delivery:
        """Store that the reply must be shown. The delivery has the reply's earlier messages."""
        turn = None if reply.is_unsaved else reply.turn.id
        delivery = Delivery(reply.conversation, turn, progress)
        source = turn or max(reply.sources, default=None)
        if reply.is_revision and reply.withdrawn:
            # It holds no words, and must outlive its turn to say that the messages go.
            source = None
        content = _content(reply, "")
        try:
            return await self._store.open(
                root, copy.deepcopy(delivery), content, reply.turn.author, source
            )
        except StorageError:
            progress.messages = list(reply.turn.message_ids)
            return delivery

    async def reopen(self, delivery: Delivery, reply: LiveReply) -> None:
        """Give an open delivery over to a new attempt at its reply."""
        with contextlib.suppress(StorageError):
            await self._store.reopen(copy.deepcopy(delivery), _content(reply, ""))

    async def save(self, delivery: Delivery, reply: LiveReply, shown_text: str) -> bool:
        """Store the delivery's messages and the reply's state. Returns whether that worked."""
        if reply.withdrawn and reply.failed:
            delivery.progress.withdrawal = reply.failed.message
        try:
            await self._store.save(copy.deepcopy(delivery), _content(reply, shown_text))
        except StorageError:
            return False
        return True

    async def close(self, delivery: Delivery) -> None:
        """Forget a delivery that is shown in full, or never can be."""
        with contextlib.suppress(StorageError):
            await self._store.close(delivery.id)

    async def interrupt_pending(self, root: str) -> None:
        """Mark the replies that an earlier run of this front end was still writing."""
        await self._turns.interrupt_pending(root)

    async def unfinished(self, root: str) -> list[tuple[Delivery, LiveReply]]:
        """What an earlier run left to be shown, each with its reply as that now ends."""
        with contextlib.suppress(StorageError):
            await self._store.open_for_pending(root)
            await self.interrupt_pending(root)
        found = []
        for left in await self._store.unfinished(root):
            delivery = left.delivery
            turn = await self._turns.get(delivery.conversation, delivery.turn or 0)
            reply = _ended(turn or _unsaved_turn(""), delivery.conversation, _ending(left, turn))
            found.append((delivery, reply))
        return found


def refusal(conversation: str, author: str, error: str) -> LiveReply:
    """A reply that is only an error, and is outside the conversation."""
    return _ended(_unsaved_turn(author), conversation, Content(error=error))


def as_stored(turn: Turn, conversation: str) -> LiveReply:
    """A reply that shows a turn as it is stored."""
    reply = _ended(turn, conversation, _stored(turn, ()))
    reply.is_revision = True
    return reply


def as_undone(turn: Turn, conversation: str) -> LiveReply:
    """A reply that shows nothing, and so takes a turn's messages away."""
    reply = _ended(turn, conversation, Content())
    reply.is_revision = reply.withdrawn = True
    return reply


def _content(reply: LiveReply, shown_text: str) -> Content:
    if not reply.done.is_set():
        return Content(shown_text, tuple(reply.notes))
    error = reply.failed.message if reply.failed else ""
    return Content(reply.text, tuple(reply.notes), error, is_final=True)


def _ending(left: Unfinished, turn: Turn | None) -> Content:
    """How a reply ends that an earlier run did not show in full."""
    content = left.content or Content()
    if content.is_final:
        return content
    if error := left.delivery.progress.withdrawal:
        return Content(error=error)
    if not turn or turn.status != "done":
        return Content(content.text, (*content.notes, tr(INTERRUPTED)))
    if not left.turn_is_current:
        # A new attempt that came to nothing must not cost the old answer.
        return Content(turn.text, (tr(INTERRUPTED),))
    return _stored(turn, content.notes)


def _stored(turn: Turn, earlier_notes: tuple[str, ...]) -> Content:
    if turn.record and (note := _FINISH_NOTES.get(turn.record.finish)):
        notes = [*earlier_notes, tr(note)]
        if turn.record.unsatisfied:
            notes.append(explain_unsatisfied(turn.record.unsatisfied))
        return Content(turn.text, tuple(notes))
    if not turn.text.strip():
        return Content(notes=(*earlier_notes, tr("The model's reply was empty.")))
    return Content(turn.text, earlier_notes)


def _ended(turn: Turn, conversation: str, content: Content) -> LiveReply:
    failed = Failed(content.error) if content.error else None
    reply = LiveReply(turn, conversation, list(content.notes), text=content.text, failed=failed)
    reply.done.set()
    return reply


def _unsaved_turn(author: str) -> Turn:
    return Turn(role="assistant", author=author, speaker="", id=-1)
