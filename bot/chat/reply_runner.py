"""Takes each reply from its place in line, through the model, to its stored record."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence

from ...config.language import marked, tr
from ...config.schema import LiveConfig
from ...config.storage.storage import Storage
from ...config.storage.turn import Record, Turn
from ...model.errors import ErrorCode
from ...model.events import Failed, ModelInfo
from ...model.generator import Generator, Job, Requester
from ...model.pool import StoppedError
from ...strategies.route import Route
from ..tasks import Tasks
from .access import RateLimit
from .attachments import unseen_notes
from .caller import Admitted
from .errors import NEEDS_LOGITS, QUESTION_DELETED, ChatError, explain_error
from .live_reply import LiveReply, Review
from .named_values import NameResolver
from .planning import Plan, chosen_model, plan_reply, plan_resumed
from .plugins import Plugins
from .scenes import Scenes

log = logging.getLogger(__name__)

MAX_MESSAGE_CHARACTERS = 100_000
_MODEL_CHANGED = marked("The model has changed since that reply. Try /regenerate.")
_IS_GREETING = marked(
    "A greeting is the card's own text. /versions has any others, and /edit changes it."
)
_STOP_SECONDS = 3

# Called when the reply's turn has come, since only then is the history complete.
_Planner = Callable[[ModelInfo], Awaitable[Plan]]


class ReplyRunner:
    """Starts replies and runs each as a task. Every way of starting one returns it at once."""

    def __init__(
        self,
        storage: Storage,
        generator: Generator,
        config: LiveConfig,
        plugins: Plugins,
        named: NameResolver,
        rate_limit: RateLimit,
        scenes: Scenes,
    ) -> None:
        self._storage = storage
        self._generator = generator
        self._config = config
        self._plugins = plugins
        self._named = named
        self._rate_limit = rate_limit
        self._scenes = scenes
        self._tasks = Tasks()
        self._active: dict[int, LiveReply] = {}
        self._unsaved_ids = itertools.count(-1, -1)
        self._closing = False

    async def answer(
        self, caller: Admitted, question: Turn, quote: Turn | None = None, notes: Sequence[str] = ()
    ) -> LiveReply:
        """Store a message, and start the reply to it."""
        require_short(question.text)
        job = self._enqueue(caller)
        try:
            turn = await self._storage.turns.add_exchange(
                caller.location,
                question,
                quote,
                caller.front_end.bot_name,
                caller.settings.appearance,
            )
        except BaseException:
            job.withdraw()
            raise
        reply = LiveReply(turn, caller.conversation, list(notes))
        return self._start(caller, reply, job, lambda model: self._plan(caller, reply, model))

    def regenerate(self, caller: Admitted, turn: Turn) -> LiveReply:
        """Give a reply a new version, under the current settings."""
        job = self._enqueue(caller, replacing=turn)
        review = None if caller.settings.seed is None else _blame_fixed_seed
        reply = LiveReply(turn, caller.conversation, review=review)
        return self._start(caller, reply, job, lambda model: self._plan(caller, reply, model))

    def begin(self, caller: Admitted, turn: Turn, words: str, writer: str) -> LiveReply:
        """Give a reply a new version, in which the model goes on from a person's words."""
        require_short(words)
        models = self._generator.models
        if models.entries[chosen_model(caller.settings, models)].kind == "remote":
            raise ChatError(
                tr("Going on from a person's words needs a local or Ray model. /edit works here.")
            )
        job = self._enqueue(caller, replacing=turn)
        reply = LiveReply(turn, caller.conversation, writer=writer)

        async def planner(model: ModelInfo) -> Plan:
            # A space belongs to the token after it, so one at the end would derail the model.
            prefix = await job.tokenize_typed(words.strip())
            plan = await self._plan(caller, reply, model)
            # Reasoning comes before an answer, and this answer has already begun.
            return plan.changed(prefix=prefix, route=Route(settled=len(prefix)), thinking=False)

        return self._start(caller, reply, job, planner)

    def resume(self, caller: Admitted, turn: Turn) -> LiveReply:
        """Go on with a reply that was cut off, stopped or edited."""
        if turn.is_greeting:
            raise ChatError(tr(_IS_GREETING))
        if turn.writer and not turn.record:
            return self.begin(caller, turn, turn.text, turn.writer)
        if turn.record and not turn.record.token_ids:
            raise ChatError(
                tr("Going on with a reply needs a local or Ray model. Try /regenerate.")
            )
        if not turn.record or not turn.record.can_continue:
            raise ChatError(
                tr("Only a reply that was cut off or stopped can go on. Try /regenerate.")
            )
        job = self._enqueue(caller, turn.record, replacing=turn)
        reply = LiveReply(turn, caller.conversation, writer=turn.writer, is_resumed=True)
        return self._start(
            caller, reply, job, lambda model: self._plan(caller, reply, model, turn.record)
        )

    def branch(self, caller: Admitted, turn: Turn, plan: Plan, note: str) -> LiveReply:
        """Give a reply a new version that begins with the plan's tokens."""
        job = self._enqueue(caller, plan.earlier, replacing=turn)
        reply = LiveReply(turn, caller.conversation, review=lambda _: [note], sources=plan.sources)
        reply.writer = turn.writer if plan.earlier and plan.earlier.begun else None
        return self._start(caller, reply, job, _planned(plan))

    def run_unsaved(self, caller: Admitted, plan: Plan, review: Review | None = None) -> LiveReply:
        """Start a reply that waits in line and can be stopped like any other, but is not stored."""
        job = self._enqueue(caller, plan.earlier)
        turn = Turn(
            role="assistant",
            author=caller.person.id,
            speaker=plan.request.bot_name,
            id=next(self._unsaved_ids),
            status="pending",
        )
        reply = LiveReply(turn, caller.conversation, review=review, sources=plan.sources)
        return self._start(caller, reply, job, _planned(plan))

    def active(self, conversation: str) -> list[LiveReply]:
        return [reply for reply in self._active.values() if reply.conversation == conversation]

    def require_idle(self, turn: Turn) -> None:
        if turn.id in self._active:
            raise ChatError(tr("That reply is still being written. Stop it first."))

    def withdraw(self, deleted_turns: Collection[int]) -> None:
        """Stop the replies that need a turn which is gone."""
        gone = set(deleted_turns)
        for reply in self._active.values():
            if {reply.turn.id, reply.turn.refers_to} & gone:
                reply.withdrawn = True
                reply.stop(marked("Stopped, because the message was deleted."))
            elif reply.sources & gone:
                reply.stop(marked("Stopped, because a message that it needs was deleted."))

    async def close(self, grace_seconds: float = 0) -> None:
        """Refuse new replies, let the others finish if they can, and stop those that cannot."""
        self._closing = True
        await self._tasks.wait(grace_seconds)
        for reply in self._active.values():
            reply.stop(marked("Stopped, because the bot is shutting down."))
        await self._tasks.wait(_STOP_SECONDS)
        await self._tasks.cancel()

    def _enqueue(
        self, caller: Admitted, earlier: Record | None = None, replacing: Turn | None = None
    ) -> Job:
        """A place in line for the channel's model, or for the model of an earlier reply."""
        models = self._generator.models
        model = earlier.model_name if earlier else chosen_model(caller.settings, models)
        if model not in models.entries:
            raise ChatError(tr(_MODEL_CHANGED))
        if loaded := models.loaded(model):
            _require_same_model(loaded.info, earlier)
        if replacing and replacing.is_greeting:
            raise ChatError(tr(_IS_GREETING))
        if replacing:
            self.require_idle(replacing)
        if self._closing:
            raise ChatError(tr("The bot is shutting down. Please try again in a minute."))
        # All DMs take their turn as one group, or each would count as much as a whole server.
        requester = Requester("dms" if caller.in_dm else caller.location.server, caller.person.id)
        job = self._generator.enqueue(requester, caller.conversation, model)
        try:
            self._rate_limit.count(caller)
        except ChatError:
            job.withdraw()
            raise
        return job

    def _start(self, caller: Admitted, reply: LiveReply, job: Job, planner: _Planner) -> LiveReply:
        reply.on_stop = job.stop
        self._active[reply.turn.id] = reply
        self._tasks.spawn(self._run(caller, reply, job, planner))
        return reply

    async def _run(self, caller: Admitted, reply: LiveReply, job: Job, planner: _Planner) -> None:
        record = None
        try:
            with _failing(reply), contextlib.suppress(StoppedError):
                async for queued in job.wait():
                    reply.take(queued)
                model = await job.start_model()
                record = await self._generate(caller, reply, job, model, await planner(model))
            if not reply.is_unsaved:
                with _failing(reply):
                    await self._store(reply, record)
        finally:
            await self._end(reply, job)

    async def _end(self, reply: LiveReply, job: Job) -> None:
        """Give up the job and close the reply, whatever raises."""
        job.has_failed = reply.failed is not None
        try:
            # Only now may the conversation's next reply start, since it must read this one.
            await job.aclose()
        except Exception:
            log.exception("Reply %d could not release its model", reply.turn.id)
        finally:
            self._active.pop(reply.turn.id, None)
            reply.close()

    async def _plan(
        self, caller: Admitted, reply: LiveReply, model: ModelInfo, resumed: Record | None = None
    ) -> Plan:
        history = await self._storage.turns.history(
            caller.conversation, model.context_tokens, before=reply.turn.id
        )
        if not history.turns or history.turns[-1].id != reply.turn.refers_to:
            reply.withdrawn = True
            raise ChatError(tr(QUESTION_DELETED))
        if resumed:
            return plan_resumed(caller, self._config.current, history, resumed)
        if (shown := reply.turn.appearance) and shown.name != _speaker(caller):
            note = tr("Written as {name}, who answers here now.", name=_speaker(caller))
            reply.notes.append(note)
        return await self._scenes.stage(caller, plan_reply(caller, self._config.current, history))

    async def _generate(
        self, caller: Admitted, reply: LiveReply, job: Job, model: ModelInfo, plan: Plan
    ) -> Record | None:
        """Pass the model's events to the reply. Returns its record, if it came to anything."""
        _require_same_model(model, plan.earlier)
        if plan.request.trace and not model.has_logits:
            raise ChatError(tr(NEEDS_LOGITS))
        await self._plugins.parse_saved(reply.turn.author, plan.request.pipeline)
        fingerprints = self._plugins.fingerprints(plan.request.pipeline)
        named = await self._named.resolve(caller.location, plan.request.pipeline)
        reply.request = plan.request
        async with contextlib.aclosing(job.generate(named.added_to(plan.request))) as events:
            async for event in events:
                reply.take(event)
        if not (reply.started and reply.finished):
            return None
        reply.notes += unseen_notes(plan.picture_names, reply.started.pictures)
        if reply.finished.finish == "cancelled" or reply.finished.out_of_time:
            has_new_tokens = len(reply.finished.token_ids) >= max(1, len(plan.request.prefix))
            if plan.earlier and reply.finished.token_ids == plan.earlier.token_ids:
                has_new_tokens = False
            if not (has_new_tokens if model.has_logits else reply.text):
                return None
        return plan.record(
            job.model, model, fingerprints, named.fingerprints, reply.started, reply.finished
        )

    async def _store(self, reply: LiveReply, record: Record | None) -> None:
        turn = reply.turn
        if record:
            finished = dataclasses.replace(
                turn, status="done", text=reply.text, reasoning=reply.reasoning, record=record
            )
            finished = dataclasses.replace(finished, writer=reply.writer)
            if turn.status == "done" and not reply.is_resumed:
                finished, is_new = await self._storage.versions.add(finished)
                reply.is_repeat = not is_new
            else:
                await self._storage.turns.finish(finished)
            reply.turn = finished
        elif turn.status == "done":
            # A new attempt that came to nothing must not cost the old answer.
            reply.text, reply.reasoning = turn.text, turn.reasoning
        elif reply.failed and reply.failed.code == ErrorCode.MESSAGE_TOO_LONG:
            # Left in the history, it would keep every older turn out of the context.
            reply.withdrawn = True
            await self._storage.delete.turns([turn.id, turn.refers_to or turn.id])
        else:
            status = "failed" if reply.failed else "interrupted"
            await self._storage.turns.finish(dataclasses.replace(turn, status=status))
        log.debug("Reply %d: %s", turn.id, record.finish if record else "no result")


def require_short(text: str) -> None:
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise ChatError(
            tr("That message is too long: over {limit:,} characters.", limit=MAX_MESSAGE_CHARACTERS)
        )


def _speaker(caller: Admitted) -> str:
    appearance = caller.settings.appearance
    return appearance.name if appearance else caller.front_end.bot_name


def _blame_fixed_seed(reply: LiveReply) -> list[str]:
    note = tr(
        "The same reply as before, because the seed is fixed at {seed}. For another, use "
        "/setseed random or change the pipeline.",
        seed=reply.seed,
    )
    return [note] if reply.is_repeat else []


@contextlib.contextmanager
def _failing(reply: LiveReply) -> Iterator[None]:
    """Turns any error in the block into the reply's failure."""
    try:
        yield
    except Exception as error:
        reply.take(Failed(explain_error(error)))


def _planned(plan: Plan) -> _Planner:
    async def planner(model: ModelInfo) -> Plan:
        return plan

    return planner


def _require_same_model(model: ModelInfo, earlier: Record | None) -> None:
    if earlier and (model.name, model.revision) != (earlier.model, earlier.revision):
        raise ChatError(tr(_MODEL_CHANGED))
