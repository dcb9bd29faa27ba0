"""Takes a reply from its place in line to its stored record."""

import contextlib
import dataclasses
import logging
import secrets
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ...config.turn import Record, Turn
from ...config.turns import History
from ...model.backend import Backend
from ...model.events import Failed, Queued
from ...model.fair_queue import Ticket
from ...model.request import Request
from ..tasks import Tasks
from .caller import Caller
from .errors import ChatError, explain_error
from .reply import Reply
from .requests import fill_placeholders, index_of, messages_from, prompt_hash

if TYPE_CHECKING:
    from .service import ChatService

log = logging.getLogger(__name__)

MODEL_CHANGED = "The model has changed since that reply. Try /regenerate."
_STOP_SECONDS = 3


class Replies:
    def __init__(self, service: "ChatService") -> None:
        self._service = service
        self._tasks = Tasks()
        self._active: dict[int, Reply] = {}

    def active(self, conversation: str) -> list[Reply]:
        return [one for one in self._active.values() if one.ticket.conversation == conversation]

    async def answer(
        self, caller: Caller, question: Turn, quote: Turn | None, notes: Sequence[str]
    ) -> Reply:
        service = self._service
        ticket = service.take_ticket(caller, await service.model_name(caller.place))
        try:
            turn = await service.storage.turns.add_exchange(
                caller.place, question, quote, caller.front_end.bot_name
            )
        except BaseException:
            service.queue.leave(ticket)
            raise
        return self._launch(Reply(turn, ticket, notes), caller)

    async def redo(self, caller: Caller, turn: Turn, resume: Record | None = None) -> Reply:
        """Answer again in the old answer's place or, given its record, go on with it."""
        model = resume.model_name if resume else await self._service.model_name(caller.place)
        if turn.id in self._active:
            raise ChatError("That reply is still being written. Stop it first.")
        return self._launch(Reply(turn, self._service.take_ticket(caller, model)), caller, resume)

    def withdraw(self, deleted: Collection[int]) -> None:
        """Stop the replies whose turn or question is gone."""
        gone = set(deleted)
        for reply in self._active.values():
            if {reply.turn.id, reply.turn.refers_to} & gone:
                reply.withdrawn = True
                reply.stop("Stopped, because the message was deleted.")

    async def close(self, grace_seconds: float) -> None:
        """Let the replies finish if they can, and mark those that cannot."""
        await self._tasks.wait(grace_seconds)
        for reply in self._active.values():
            reply.stop("Stopped, because the bot is shutting down.")
        await self._tasks.wait(_STOP_SECONDS)
        await self._tasks.cancel()

    async def request(self, caller: Caller, history: History) -> Request:
        """What the conversation's settings make of this history."""
        settings = await self._service.settings(caller.place)
        return Request(
            conversation=caller.place.conversation,
            messages=messages_from(history),
            pipeline=settings.pipeline,
            seed=secrets.randbits(32) if settings.seed is None else settings.seed,
            max_tokens=min(settings.max_tokens, self._service.config.max_tokens_limit),
            system=fill_placeholders(settings.system, caller.front_end.bot_name),
            stop=tuple(settings.stop),
            bot_name=caller.front_end.bot_name,
            previous_start=index_of(history, history.previous_start),
        )

    def _launch(self, reply: Reply, caller: Caller, resume: Record | None = None) -> Reply:
        self._active[reply.turn.id] = reply
        self._tasks.spawn(self._run(reply, caller, resume))
        return reply

    async def _run(self, reply: Reply, caller: Caller, resume: Record | None) -> None:
        record = None
        try:
            try:
                if await self._wait_in_line(reply, reply.ticket):
                    async with self._service.models.use(reply.ticket.model) as backend:
                        # Until it had started, the model counted as one slot.
                        self._service.queue.schedule()
                        record = await self._generate(reply, caller, backend, resume)
            except Exception as error:
                reply.take(Failed(explain_error(error)))
            await self._store(reply, record)
        except Exception as error:
            reply.take(Failed(explain_error(error)))
        finally:
            # Only now may the conversation's next reply start: it must read this one.
            self._service.queue.leave(reply.ticket)
            del self._active[reply.turn.id]
            self._service.metrics.count_reply(reply, len(resume.token_ids) if resume else 0)
            reply.close()

    async def _wait_in_line(self, reply: Reply, ticket: Ticket) -> bool:
        async for place in self._service.queue.wait(ticket):
            reply.take(Queued(place))
        return not ticket.stop.is_set()

    async def _generate(
        self, reply: Reply, caller: Caller, backend: Backend, resume: Record | None
    ) -> Record | None:
        service = self._service
        history = await service.storage.turns.history(
            caller.place.conversation, backend.info.context_tokens, before=reply.turn.id
        )
        if not history.turns or history.turns[-1].id != reply.turn.refers_to:
            reply.withdrawn = True
            raise ChatError("The message that this reply answers has been deleted.")
        request = await self.request(caller, history)
        if resume and resume.revision != backend.info.revision:
            raise ChatError(MODEL_CHANGED)
        if resume:
            request = _resumed(request, resume, history)
        plugins = service.registry._fingerprints(service.parse_saved(request.pipeline))
        reply.seed = request.seed
        async with contextlib.aclosing(backend.generate(request, reply.ticket.stop)) as events:
            async for event in events:
                reply.take(event)
        started, finished, info = reply.started, reply.finished, backend.info
        if not (started and finished):
            return None
        if finished.finish == "cancelled" and not (finished.token_ids or reply.text):
            return None
        return Record(
            token_ids=finished.token_ids,
            finish=finished.finish,
            seed=request.seed,
            pipeline=request.pipeline,
            model_name=reply.ticket.model,
            model=info.name,
            revision=info.revision,
            system=request.system,
            stop=request.stop,
            max_tokens=len(request.prefix) + started.max_tokens,
            bot_name=request.bot_name,
            turns_read=tuple(turn.id for turn in history.turns[started.start :]),
            prompt_hash=prompt_hash(started.prompt_ids),
            plugins=plugins,
            resumed_at=(*resume.resumed_at, len(resume.token_ids)) if resume else (),
        )

    async def _store(self, reply: Reply, record: Record | None) -> None:
        storage, turn = self._service.storage, reply.turn
        if record:
            new = {"text": reply.text, "reasoning": reply.reasoning, "record": record}
            finished = dataclasses.replace(turn, status="done", **new)
            await storage.turns.finish(finished)
            reply.turn = finished
        elif turn.status == "done":
            # A new attempt that came to nothing must not cost the old answer.
            reply.text, reply.reasoning = turn.text, turn.reasoning
        elif reply.failed and reply.failed.oversized:
            # Left in place, it would keep every older turn out of the context.
            reply.withdrawn = True
            await storage.delete.turns([turn.id, turn.refers_to or turn.id])
        else:
            status = "failed" if reply.failed else "interrupted"
            await storage.turns.finish(dataclasses.replace(turn, status=status))
        log.debug("Reply %d: %s", turn.id, record.finish if record else "no result")


def _resumed(request: Request, record: Record, history: History) -> Request:
    """The recorded settings go on, so that the whole reply has one seed and one pipeline."""
    return dataclasses.replace(
        request,
        pipeline=record.pipeline,
        seed=record.seed,
        system=record.system,
        stop=record.stop,
        prefix=record.token_ids,
        previous_start=index_of(history, record.turns_read[0]),
    )
