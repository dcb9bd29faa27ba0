"""Looks into stored conversations, and applies edits and deletions to them."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable

from ...config.language import tr
from ...config.pictures import Picture
from ...config.schema import LiveConfig
from ...config.storage.database import StorageError
from ...config.storage.location import Location
from ...config.storage.storage import Storage
from ...config.storage.turn import Turn
from ...config.storage.turns import History
from ...model.events import Preview
from ...model.pool import ModelPool
from .caller import Admitted, Person
from .errors import ChatError
from .planning import Plan, chosen_model, plan_reply
from .replay import Replayer
from .reply_runner import ReplyRunner
from .scenes import Scenes

_RECENT_TOKENS = 2048
_EXPORT_PAGE = 500


class Conversations:
    """The stored turns. Deleting one here also stops the replies that need it."""

    def __init__(
        self,
        storage: Storage,
        replies: ReplyRunner,
        replayer: Replayer,
        models: ModelPool,
        config: LiveConfig,
        scenes: Scenes,
    ) -> None:
        self._storage = storage
        self._turns = storage.turns
        self._replies = replies
        self._replayer = replayer
        self._models = models
        self._config = config
        self._scenes = scenes
        # The people whose deletion the database refused, by id.
        self._yet_to_delete: dict[str, Person] = {}

    async def by_id(self, conversation: str, turn: int) -> Turn | None:
        return await self._turns.get(conversation, turn)

    async def by_message(self, conversation: str, message: int) -> Turn | None:
        return await self._turns.by_message(conversation, message)

    async def last_reply(self, conversation: str) -> Turn | None:
        return await self._turns.last_reply(conversation)

    async def recent(self, conversation: str, role: str) -> list[Turn]:
        """The latest turns of one role, newest first."""
        history = await self._turns.history(conversation, _RECENT_TOKENS)
        return [turn for turn in reversed(history.turns) if turn.role == role]

    async def prompt_or_last(self, caller: Admitted, prompt: str) -> Turn:
        """The caller's prompt as a turn or, if it is empty, the last message here."""
        if prompt:
            return caller.says(prompt)
        for turn in await self.recent(caller.conversation, "user"):
            if turn.text or turn.attachments:
                return turn
        raise ChatError(tr("Give a prompt: nothing has been said here yet."))

    async def pictures_of(self, turns: Iterable[Turn]) -> list[Picture]:
        """The turns' pictures, each once."""
        digests = dict.fromkeys(file.digest for turn in turns for file in turn.attachments)
        found = [await self._storage.pictures.get(digest) for digest in digests if digest]
        return [picture for picture in found if picture]

    def by_author(self, person: Person) -> AsyncIterator[tuple[str, Turn]]:
        """All that a person wrote and the replies to it, each after its conversation's key."""
        return _in_pages(self._turns.by_author, person.id)

    def whole(self, conversation: str) -> AsyncIterator[tuple[str, Turn]]:
        """All of a conversation's turns, oldest first, each after its key."""
        return _in_pages(self._turns.in_conversation, conversation)

    async def preview(self, caller: Admitted, question: Turn) -> tuple[Preview, History, int, Plan]:
        """The prompt that a question would get, the history, the model's window and the plan."""
        async with self._models.use(chosen_model(caller.settings, self._models)) as backend:
            window = backend.info.context_tokens
            stored = await self._turns.history(caller.conversation, window)
            question = dataclasses.replace(
                question, id=stored.turns[-1].id + 1 if stored.turns else 0
            )
            history = dataclasses.replace(stored, turns=[*stored.turns, question])
            plan = plan_reply(caller, self._config.current, history)
            plan = await self._scenes.stage(caller, plan, scan_last=False)
            return await backend.preview(plan.request), stored, window, plan

    async def exists(self, key: str) -> bool:
        return await self._turns.knows_location(key)

    async def below(self, key: str) -> list[str]:
        """The keys of a front end's servers, a server's channels or a channel's threads."""
        return await self._storage.delete.locations_below(key)

    async def seed_thread(
        self, location: Location, opening: Turn | None = None, inherit: bool = False
    ) -> None:
        """Begin a thread with a message and, if it inherits, with its channel's context."""
        tokens = max(map(self._models.context_tokens, self._models.entries)) if inherit else 0
        await self._turns.open_thread(location, opening, tokens)

    async def typed_lines(self) -> list[str]:
        """What was typed at a prompt before, for its history."""
        return await self._storage.typed_lines.all()

    async def add_typed_line(self, person: Person, line: str) -> None:
        # On a full disk, the commands that only read or delete must still work.
        with contextlib.suppress(StorageError):
            await self._storage.typed_lines.add(person.id, line)

    async def edit_message(
        self, message: int, text: str, attachments: Collection[int] | None
    ) -> None:
        if await self._turns.edit(message, text, attachments):
            await self._storage.database.erase_deleted()

    async def replace_message(self, message: int, turn: Turn) -> None:
        """Give a person's stored message the speaker, text and messages of a proxy's copy."""
        await self._turns.replace_message(message, turn)
        await self._storage.database.erase_deleted()

    async def delete_messages(self, messages: Collection[int]) -> None:
        self._forget(await self._storage.delete.messages(messages))

    async def delete_exchange(self, reply: Turn) -> None:
        self._forget(await self._storage.delete.exchange(reply.id))

    async def delete_location(self, key: str) -> None:
        """Delete a server, channel or thread, with its settings and everything below it."""
        self._forget(await self._storage.delete.location(key))

    async def reset(self, conversation: str) -> None:
        self._forget(await self._storage.delete.conversation(conversation))

    async def delete_person(self, person: Person) -> tuple[int, bool]:
        """Delete what a person wrote and the replies to it.

        Returns the number of turns, and whether their text has left the files.
        """
        try:
            deleted = await self._storage.delete.person(person.id, person.dm_server)
        except StorageError as error:
            self._yet_to_delete[person.id] = person
            raise ChatError(
                tr(
                    "Nothing is deleted yet: the bot's disk is full, or its database failed. I "
                    "will try again every minute until I am restarted. Use /forgetme later to "
                    "make sure."
                )
            ) from error
        self._yet_to_delete.pop(person.id, None)
        self._forget(deleted)
        return len(deleted), await self._storage.database.rewrite()

    async def retry_deletions(self) -> None:
        """Finish the deletions that a full disk or a busy database has held up."""
        if self._storage.database.is_erasure_overdue:
            await self._storage.database.rewrite()
        for person in list(self._yet_to_delete.values()):
            with contextlib.suppress(ChatError):
                await self.delete_person(person)

    async def delete_older_than(self, time: float) -> None:
        self._forget(await self._storage.delete.older_than(time))

    def _forget(self, deleted_turns: Collection[int]) -> None:
        self._replies.withdraw(deleted_turns)
        for turn in deleted_turns:
            self._replayer.explanations.pop(turn, None)


async def _in_pages(
    read: Callable[[str, int, int], Awaitable[list[tuple[str, Turn]]]], key: str
) -> AsyncIterator[tuple[str, Turn]]:
    """Reads a page at a time, so that chat goes on meanwhile."""
    last = 0
    while page := await read(key, last, _EXPORT_PAGE):
        for conversation, turn in page:
            yield conversation, turn
            last = turn.id
