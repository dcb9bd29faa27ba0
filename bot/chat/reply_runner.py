"""Takes a reply from its place in line to its stored record."""

import contextlib
import dataclasses
import itertools
import logging
import secrets
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ...config.storage.turn import Record, Turn
from ...config.storage.turns import History
from ...model.backend import Backend
from ...model.events import Failed, Queued
from ...model.pool import StoppedError
from ...model.queue import Ticket
from ...model.request import Request
from ..tasks import Tasks
from .caller import Caller
from .errors import NEEDS_LOGITS, ChatError, explain_error
from .live_reply import LiveReply, Review
from .planning import fill_placeholders, index_of, messages_from, prompt_hash
from .plans import MODEL_CHANGED, QUESTION_DELETED, Plan

if TYPE_CHECKING:
    from .service import ChatService

log = logging.getLogger(__name__)

_STOP_SECONDS = 3


class ReplyRunner:
    def __init__(self, service: "ChatService") -> None:
        self._service = service
        self._tasks = Tasks()
        self._active: dict[int, LiveReply] = {}
        self._aside_ids = itertools.count(-1, -1)

    def active(self, conversation: str) -> list[LiveReply]:
        return [one for one in self._active.values() if one.ticket.conversation == conversation]

    async def answer(
        self, caller: Caller, question: Turn, quote: Turn | None, notes: Sequence[str]
    ) -> LiveReply:
        service = self._service
        ticket = service.take_ticket(caller, await service.model_name(caller.location))
        try:
            turn = await service.storage.turns.add_exchange(
                caller.location, question, quote, caller.front_end.bot_name
            )
        except BaseException:
            service.queue.leave(ticket)
            raise
        return self._launch(LiveReply(turn, ticket, notes), caller)

    async def redo(
        self,
        caller: Caller,
        turn: Turn,
        how: Record | Plan | None = None,
        review: Review | None = None,
    ) -> LiveReply:
        """Answer again in the old answer's place: afresh, going on from its record, or by plan."""
        model = await self._model_for(caller, how)
        if turn.id in self._active:
            raise ChatError("That reply is still being written. Stop it first.")
        reply = LiveReply(turn, self._service.take_ticket(caller, model), review=review)
        return self._launch(reply, caller, how)

    async def aside(self, caller: Caller, plan: Plan, review: Review | None = None) -> LiveReply:
        """A reply that waits in line and can be stopped like any other, but is never stored."""
        model = await self._model_for(caller, plan)
        turn = Turn(
            role="assistant",
            author=caller.person.id,
            speaker=plan.request.bot_name,
            id=next(self._aside_ids),
            status="pending",
        )
        reply = LiveReply(turn, self._service.take_ticket(caller, model), review=review)
        return self._launch(reply, caller, plan)

    def withdraw(self, deleted: Collection[int]) -> None:
        """Stop the replies that need a turn which is gone, and drop the copies of its text."""
        gone = set(deleted)
        for turn in gone:
            self._service.explanations.forget(turn)
        for reply in self._active.values():
            if {reply.turn.id, reply.turn.refers_to} & gone:
                reply.withdrawn = True
                reply.stop("Stopped, because the message was deleted.")
            elif reply.sources & gone:
                reply.stop("Stopped, because a message that it needs was deleted.")

    async def close(self, grace_seconds: float) -> None:
        """Let the replies finish if they can, and mark those that cannot."""
        await self._tasks.wait(grace_seconds)
        for reply in self._active.values():
            reply.stop("Stopped, because the bot is shutting down.")
        await self._tasks.wait(_STOP_SECONDS)
        await self._tasks.cancel()

    async def request(self, caller: Caller, history: History) -> Request:
        """What the conversation's settings make of this history."""
        settings = await self._service.settings(caller.location)
        return Request(
            conversation=caller.location.conversation,
            messages=messages_from(history),
            pipeline=settings.pipeline,
            seed=secrets.randbits(32) if settings.seed is None else settings.seed,
            max_tokens=min(settings.max_tokens, self._service.config.max_tokens_limit),
            system=fill_placeholders(settings.system, caller.front_end.bot_name),
            stop=tuple(settings.stop),
            bot_name=caller.front_end.bot_name,
            previous_start=index_of(history, history.previous_start),
        )

    async def _model_for(self, caller: Caller, how: Record | Plan | None) -> str:
        record = how.earlier if isinstance(how, Plan) else how
        if record is None:
            return await self._service.model_name(caller.location)
        models = self._service.models
        loaded = models.loaded(record.model_name)
        if record.model_name not in models.entries or (loaded and _differs(loaded, record)):
            raise ChatError(MODEL_CHANGED)
        return record.model_name

    def _launch(
        self, reply: LiveReply, caller: Caller, how: Record | Plan | None = None
    ) -> LiveReply:
        self._active[reply.turn.id] = reply
        if isinstance(how, Plan):
            reply.sources = how.sources
        self._tasks.spawn(self._run(reply, caller, how))
        return reply

    async def _run(self, reply: LiveReply, caller: Caller, how: Record | Plan | None) -> None:
        service, record = self._service, None
        try:
            try:
                if await self._wait_in_line(reply, reply.ticket):
                    async with service.models.use(reply.ticket.model, reply.ticket.stop) as backend:
                        # Until it had started, the model counted as one slot.
                        service.queue.schedule()
                        if not isinstance(how, Plan):
                            how = await self._plan(reply, caller, backend, how)
                        record = await self._generate(reply, backend, how)
            except StoppedError:
                pass
            except Exception as error:
                reply.take(Failed(explain_error(error)))
            if not reply.is_aside:
                await self._store(reply, record)
        except Exception as error:
            reply.take(Failed(explain_error(error)))
        finally:
            # Only now may the conversation's next reply start: it must read this one.
            service.queue.leave(reply.ticket)
            del self._active[reply.turn.id]
            service.metrics.count_reply(reply)
            reply.close()

    async def _wait_in_line(self, reply: LiveReply, ticket: Ticket) -> bool:
        async for place in self._service.queue.wait(ticket):
            reply.take(Queued(place))
        return not ticket.stop.is_set()

    async def _plan(
        self, reply: LiveReply, caller: Caller, backend: Backend, resume: Record | None
    ) -> Plan:
        history = await self._service.storage.turns.history(
            caller.location.conversation, backend.info.context_tokens, before=reply.turn.id
        )
        if not history.turns or history.turns[-1].id != reply.turn.refers_to:
            reply.withdrawn = True
            raise ChatError(QUESTION_DELETED)
        request = await self.request(caller, history)
        if resume:
            request = _resumed(request, resume, history)
        return Plan(request, tuple(turn.id for turn in history.turns), resume)

    async def _generate(self, reply: LiveReply, backend: Backend, plan: Plan) -> Record | None:
        service, request, earlier, info = self._service, plan.request, plan.earlier, backend.info
        if earlier and _differs(backend, earlier):
            raise ChatError(MODEL_CHANGED)
        if request.trace and not info.has_logits:
            raise ChatError(NEEDS_LOGITS)
        plugins = service.registry.fingerprints(service.parse_saved(request.pipeline))
        reply.request = request
        async with contextlib.aclosing(backend.generate(request, reply.ticket.stop)) as events:
            async for event in events:
                reply.take(event)
        started, finished = reply.started, reply.finished
        if not (started and finished):
            return None
        has_news = len(finished.token_ids) >= max(1, len(request.prefix))
        if finished.finish == "cancelled" and not (has_news if info.has_logits else reply.text):
            return None
        prompt = prompt_hash(started.prompt_ids)
        under_other_prompt = earlier.under_other_prompt if earlier else 0
        if earlier and earlier.prompt_hash != prompt:
            under_other_prompt = len(request.prefix)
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
            context_tokens=info.context_tokens,
            bot_name=request.bot_name,
            turns_read=plan.turn_ids[started.start :],
            prompt_hash=prompt,
            # Its first tokens were drawn by the earlier code.
            plugins=plugins | (earlier.plugins if earlier else {}),
            chosen_at=earlier.chosen_at if earlier else (),
            under_other_prompt=min(under_other_prompt, len(request.prefix)),
        )

    async def _store(self, reply: LiveReply, record: Record | None) -> None:
        storage, turn = self._service.storage, reply.turn
        if record:
            new = {"text": reply.text, "reasoning": reply.reasoning, "record": record}
            finished = dataclasses.replace(turn, status="done", **new)
            await storage.turns.finish(finished)
            reply.turn = finished
        elif turn.status == "done":
            # A new attempt that came to nothing must not cost the old answer.
            reply.text, reply.reasoning = turn.text, turn.reasoning
        elif reply.failed and reply.failed.code == "message_too_long":
            # Left in place, it would keep every older turn out of the context.
            reply.withdrawn = True
            await storage.delete.turns([turn.id, turn.refers_to or turn.id])
        else:
            status = "failed" if reply.failed else "interrupted"
            await storage.turns.finish(dataclasses.replace(turn, status=status))
        log.debug("Reply %d: %s", turn.id, record.finish if record else "no result")


def _differs(backend: Backend, record: Record) -> bool:
    return (backend.info.name, backend.info.revision) != (record.model, record.revision)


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
