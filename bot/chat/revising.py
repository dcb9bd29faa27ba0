"""Changes to a stored reply that need no model: editing it, paging through it and undoing it."""

import dataclasses

from ...config.language import tr
from ...config.storage.storage import Storage
from ...config.storage.turn import Turn
from ...config.storage.versions import Version
from .caller import Admitted
from .conversations import Conversations
from .deliveries import as_stored
from .errors import NOT_A_REPLY, ChatError
from .live_reply import LiveReply
from .reply_runner import ReplyRunner, require_short


class Reviser:
    """Changes stored replies, and gives a front end what it needs to follow."""

    def __init__(
        self, storage: Storage, replies: ReplyRunner, conversations: Conversations
    ) -> None:
        self._turns = storage.turns
        self._versions = storage.versions
        self._replies = replies
        self._conversations = conversations

    async def versions(self, turn: Turn) -> list[Version]:
        """All of a reply's versions, if it has several."""
        return await self._versions.all(turn.id) if turn.version_count > 1 else []

    async def written_by(self, person: str) -> list[tuple[str, Turn]]:
        """The versions that a person edited or began in the replies to others."""
        return await self._versions.written_by(person)

    async def edit(self, caller: Admitted, turn: Turn, text: str) -> LiveReply:
        """Give a reply a person's text, as a new version. No model drew it, so it has no record."""
        require_short(text)
        self._replies.require_idle(turn)
        if text != turn.text.strip():
            changes = {"text": text, "reasoning": "", "record": None, "writer": caller.person.id}
            await self._versions.add(dataclasses.replace(turn, **changes))
        return await self._latest(caller, turn)

    async def show(self, caller: Admitted, turn: Turn, number: int) -> LiveReply:
        """Make another of a reply's versions the one that people and the model see."""
        self._replies.require_idle(turn)
        await self._versions.show(turn.id, number)
        return await self._latest(caller, turn)

    async def undo(self, caller: Admitted, turn: Turn) -> Turn | None:
        """Delete a reply with its versions and its question. Returns the question."""
        question = await self._turns.get(caller.conversation, turn.refers_to or 0)
        # First, since only the stored turn knows its messages.
        await caller.front_end.take_down(caller.conversation, turn)
        await self._conversations.delete_exchange(turn)
        return question

    async def _latest(self, caller: Admitted, turn: Turn) -> LiveReply:
        if not (latest := await self._turns.get(caller.conversation, turn.id)):
            raise ChatError(tr(NOT_A_REPLY))
        return as_stored(latest, caller.conversation)
