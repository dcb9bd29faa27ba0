"""Remembers which of a front end's messages show each reply, so that a restart can mend them."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from ...config.storage.database import StorageError
from ...config.storage.turn import Turn
from ...config.storage.turns import TurnStore
from .live_reply import LiveReply

INTERRUPTED = "Interrupted by a restart."


@dataclass(frozen=True)
class Interrupted:
    """A reply that an earlier run never finished."""

    conversation: str
    turn: Turn
    question: Turn | None


class Deliveries:
    """The link between stored replies and the messages in which people see them."""

    def __init__(self, turns: TurnStore) -> None:
        self._turns = turns

    @contextlib.asynccontextmanager
    async def showing(self, reply: LiveReply) -> AsyncIterator[Sequence[int]]:
        """The reply's earlier messages, which count as half rewritten until the block ends."""
        stored = await self._turns.get(reply.conversation, reply.turn.id)
        message_ids = stored.message_ids if stored else ()
        if message_ids:
            await self._mark_rewrite(reply.turn, True)
        yield message_ids
        if message_ids:
            await self._mark_rewrite(reply.turn, False)

    async def link(self, turn: Turn, message_ids: Sequence[int]) -> bool:
        """Store which messages show the turn now. Returns whether that could be stored."""
        try:
            await self._turns.link_messages(turn.id, message_ids)
        except StorageError:
            return False
        return True

    async def interrupted(self, root: str) -> list[Interrupted]:
        """Mark and return the replies of this front end that an earlier run left unfinished."""
        return [
            Interrupted(
                conversation, turn, await self._turns.get(conversation, turn.refers_to or 0)
            )
            for conversation, turn in await self._turns.interrupt_pending(root)
        ]

    async def half_rewritten(self, root: str) -> list[LiveReply]:
        """The stored answers whose messages still show part of a later attempt."""
        replies = [
            LiveReply(turn, conversation, text=turn.text, stop_reason=INTERRUPTED)
            for conversation, turn in await self._turns.rewrites(root)
        ]
        for reply in replies:
            reply.close()
        return replies

    async def _mark_rewrite(self, turn: Turn, in_progress: bool) -> None:
        with contextlib.suppress(StorageError):
            await self._turns.mark_rewrite(turn.id, in_progress)
