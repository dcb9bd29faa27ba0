"""Runs a stored reply again from its record: to explain it, branch from it or replay it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import TTLCache

from ...config.language import listed, marked, sentences, tr, trn
from ...config.schema import LiveConfig
from ...config.storage.turn import Record, Turn
from ...config.storage.turns import TurnStore
from ...model.pool import ModelPool
from ...strategies.errors import clip
from ...strategies.route import Route
from ..lab.explanation import Explanation, Row
from ..lab.measures import first_difference
from ..sandbox.functions import ParsedPipeline
from .access import RateLimit
from .caller import Admitted
from .errors import NEEDS_LOGITS, NOT_A_REPLY, QUESTION_DELETED, ChatError
from .live_reply import LiveReply
from .named_values import MissingNameError, NameResolver
from .planning import Plan, plan_recorded, prompt_hash, route_of
from .plugins import Plugins
from .reply_runner import ReplyRunner

# A trace has an entry for each step at each token, and an entry takes about 0.7 kB of memory.
_MOST_TRACE_ENTRIES = 100_000
_KEPT_SECONDS = 15 * 60
# Paging through a kept explanation costs a picture and no model time.
_VIEWS_PER_REQUEST = 3
_CHANGED = {
    "file": marked("The file {name} has changed since."),
    "secret": marked("The secret {name} has changed since."),
}
_ROUNDING = marked("Rounding, which batching can change, tipped a close draw.")


@dataclass(frozen=True)
class Recalled:
    """A stored reply, with the plan that makes it again."""

    turn: Turn
    record: Record
    plan: Plan

    @property
    def version(self) -> str:
        """A reference to the reply that holds only until the reply is replaced."""
        return f"#{self.turn.id}.{prompt_hash((self.record.seed, *self.record.token_ids))[:6]}"

    def require_version(self, version: str) -> None:
        if version != self.version:
            raise ChatError(tr("That reply has been replaced since. Use /explain again."))


class Replayer:
    """Explains, branches and replays stored replies, and keeps the recent explanations."""

    def __init__(
        self,
        turns: TurnStore,
        replies: ReplyRunner,
        plugins: Plugins,
        named: NameResolver,
        models: ModelPool,
        config: LiveConfig,
    ) -> None:
        self._turns = turns
        self._replies = replies
        self._plugins = plugins
        self._named = named
        self._models = models
        self._config = config
        self._view_limit = RateLimit(config, _VIEWS_PER_REQUEST)
        # By turn id, each after all that it depends on.
        self.explanations = TTLCache[int, tuple[object, Explanation]](
            _MOST_TRACE_ENTRIES, _KEPT_SECONDS, getsizeof=lambda kept: _entries_in(kept[1])
        )

    async def recall(self, conversation: str, turn: Turn) -> Recalled:
        if turn.status == "pending":
            raise ChatError(tr("That reply is still being written."))
        if turn.writer and not turn.record:
            raise ChatError(
                tr(
                    "A person edited that reply, so the model did not draw its tokens. /versions "
                    "goes back to the model's own."
                )
            )
        if turn.is_greeting:
            raise ChatError(tr("A greeting is the card's own text, so no token was drawn."))
        if not (record := turn.record):
            raise ChatError(
                tr("That reply has no record here: it failed, or was copied into this thread.")
            )
        if not record.token_ids:
            raise ChatError(tr(NEEDS_LOGITS))
        # The whole history, as at the time: how a quote is worded depends on what came before it.
        history = await self._turns.history(
            conversation, record.context_tokens, before=turn.id, turns_read=record.turns_read
        )
        return Recalled(turn, record, plan_recorded(conversation, history, turn, record))

    async def kept_explanation(self, caller: Admitted, recalled: Recalled) -> Explanation | None:
        named = await self._named_now(caller, recalled.record)
        basis, explanation = self.explanations.get(recalled.turn.id, (None, None))
        return explanation if basis == self._basis(recalled, named) else None

    async def explain(self, caller: Admitted, recalled: Recalled) -> Explanation:
        """Run the model over the recorded tokens, unless that was done a moment ago."""
        if kept := await self.kept_explanation(caller, recalled):
            self._view_limit.count(caller)
            return kept
        record = recalled.record
        named = await self._named_now(caller, record)
        basis = self._basis(recalled, named)
        pipeline = await self._plugins.parse_saved(caller.person.id, record.pipeline)
        require_traceable(pipeline, len(record.token_ids))
        route = route_of(record)
        plan = recalled.plan.changed(prefix=record.token_ids, route=route, max_tokens=0, trace=True)
        again = self._replies.run_unsaved(caller, plan)
        await again.done.wait()
        if again.failed or len(again.traces) < len(record.token_ids):
            problem = again.failed.message if again.failed else again.stop_reason
            # A changed schema may no longer allow the reply.
            raise ChatError(" ".join([*_changed_values(record, named), problem]))
        await self._recall_again(caller, recalled)
        explanation = Explanation(
            pipeline.text,
            record.seed,
            again.traces,
            record.chosen_at,
            route=route,
            begun=record.begun,
            companion_steps=again.started.companion_steps if again.started else (),
        )
        changes = self._changes(record, plan, again) + _changed_values(record, named)
        warnings = [sentences(change, tr("This may not be what happened.")) for change in changes]
        if not warnings and (redrawn := explanation.redrawn_at):
            warnings = [
                sentences(
                    tr("Token {number} is drawn differently now.", number=redrawn[0] + 1),
                    tr(_ROUNDING),
                )
            ]
        explanation = dataclasses.replace(explanation, warnings=_begun_notes(record) + warnings)
        self.explanations[recalled.turn.id] = basis, explanation
        return explanation

    async def branch(
        self, caller: Admitted, recalled: Recalled, index: int, candidate: Row
    ) -> LiveReply:
        """Replace the reply with one that has another candidate as its token at `index`."""
        recalled = await self._recall_again(caller, recalled)
        turn, record = recalled.turn, recalled.record
        if turn.refers_to not in recalled.plan.turn_ids:
            raise ChatError(tr(QUESTION_DELETED))
        chosen_at = (*(earlier for earlier in record.chosen_at if earlier < index), index)
        record = dataclasses.replace(record, chosen_at=chosen_at, begun=min(record.begun, index))
        plan = dataclasses.replace(recalled.plan, earlier=record)
        prefix = (*record.token_ids[:index], candidate.token)
        plan = self._from(prefix, route_of(record).settled_at(index + 1), plan, record.max_tokens)
        note = tr(
            "Branched at token {index}, to “{label}”.", index=index + 1, label=candidate.label
        )
        return self._replies.branch(caller, turn, plan, note)

    async def replay(
        self, caller: Admitted, recalled: Recalled, pipeline: ParsedPipeline | None
    ) -> LiveReply:
        """Make the reply again from its seed, under its own pipeline or another."""
        record = recalled.record
        plan = recalled.plan.changed(pipeline=pipeline.text if pipeline else record.pipeline)
        route, length = route_of(record), record.max_tokens
        # No seed can make a person's choice again, so a branch keeps its tokens up to there.
        kept = max(record.chosen_at, default=-1) + 1
        if plan.request.pipeline == record.pipeline:
            # A population that went on with the reply chose only among the endings.
            kept = max(kept, route.settled)
            # What made a step go back may lie past the point where the reply was stopped.
            must_run_on = route.detours != route.before(kept).detours
            if record.finish == "cancelled" and not must_run_on:
                length = len(record.token_ids)
        plan = self._from(record.token_ids[:kept], route.settled_at(kept), plan, length)
        if pipeline:
            named = (await self._named.resolve(caller.location, pipeline.text)).fingerprints
        else:
            named = await self._named_now(caller, record)
        return self._replies.run_unsaved(
            caller, plan, lambda again: self._review(recalled, plan, named, again)
        )

    async def _named_now(self, caller: Admitted, record: Record) -> Mapping[str, str]:
        """Today's fingerprints of the files and secrets that a reply's pipeline names."""
        try:
            return (await self._named.resolve(caller.location, record.pipeline)).fingerprints
        except MissingNameError as error:
            raise ChatError(
                sentences(tr("That reply used a file or a secret that is gone."), error)
            ) from None

    async def _recall_again(self, caller: Admitted, recalled: Recalled) -> Recalled:
        """After a wait in line, during which the reply or its context may have changed."""
        if not (turn := await self._turns.get(caller.conversation, recalled.turn.id)):
            raise ChatError(tr(NOT_A_REPLY))
        latest = await self.recall(caller.conversation, turn)
        latest.require_version(recalled.version)
        return latest

    def _from(self, prefix: tuple[int, ...], route: Route, plan: Plan, length: int) -> Plan:
        """The plan for a reply that begins with `prefix` and has up to `length` tokens in all."""
        more = min(max(0, length - len(prefix)), self._config.current.max_tokens_limit)
        return plan.changed(prefix=prefix, route=route, max_tokens=more)

    def _basis(self, recalled: Recalled, named: Mapping[str, str]) -> tuple[object, ...]:
        """All that an explanation depends on, so that an edit or a reload makes a new one."""
        record = recalled.record
        loaded = self._models.loaded(record.model_name)
        same_model = not loaded or loaded.info.revision == record.revision
        fingerprints = self._plugins.fingerprints(record.pipeline)
        return hash(recalled.plan.request), record, fingerprints, named, same_model

    def _changes(self, record: Record, plan: Plan, again: LiveReply) -> list[str]:
        """Sentences on what differs between a reply's record and the run that made it again."""
        changes = []
        if gone := len(record.turns_read) - len(plan.turn_ids):
            changes.append(
                trn(
                    "Of the turns that the reply read, {count} has been deleted since.",
                    "Of the turns that the reply read, {count} have been deleted since.",
                    gone,
                )
            )
        elif again.started and prompt_hash(again.started.prompt_ids) != record.prompt_hash:
            changes.append(
                tr("A turn that the reply read, or the chat template, has changed since.")
            )
        if count := record.under_other_prompt:
            changes.append(
                tr(
                    "Its context changed after token {count}, before the reply went on.",
                    count=count,
                )
            )
        now = self._plugins.fingerprints(plan.request.pipeline)
        if steps := [name for name in now if record.plugins.get(name, now[name]) != now[name]]:
            changes.append(
                tr("The plugin that supplies {steps} has changed since.", steps=listed(steps))
            )
        return changes

    def _review(
        self, recalled: Recalled, plan: Plan, named: Mapping[str, str], again: LiveReply
    ) -> list[str]:
        """The notes under a replay: whether it is the same, and if not, where and why."""
        record, request = recalled.record, plan.request
        changes = self._changes(record, plan, again) + _changed_values(record, named)
        lead = tr("A replay with seed {seed}", seed=record.seed)
        if request.pipeline != record.pipeline:
            lead = tr("A replay with seed {seed} and another pipeline", seed=record.seed)
        kept = _kept_notes(record, len(request.prefix))
        tokens = again.finished.token_ids if again.finished else ()
        index = first_difference(record.token_ids, tokens)
        # The bot's limit on a reply's length may be below this reply's.
        if index in (None, len(tokens)):
            return [_same_tokens(lead, len(tokens), is_whole=not index), *kept, *changes]
        is_same_pipeline = request.pipeline == record.pipeline
        if index == len(record.token_ids) and record.can_continue and is_same_pipeline:
            same = tr(
                "{replay}: the same up to token {number:,}, where the reply was stopped.",
                replay=lead,
                number=index,
            )
            return [same, *kept, *changes]
        if not changes and is_same_pipeline:
            changes = [tr(_ROUNDING)]
        where = _quote_difference(recalled.turn.text, again.text)
        parted = tr(
            "{replay} parts from the reply at token {number}{where}.",
            replay=lead,
            number=index + 1,
            where=where,
        )
        return [parted, *kept, *changes]


def require_traceable(pipeline: ParsedPipeline, tokens: int) -> None:
    if tokens * len(pipeline.steps) > _MOST_TRACE_ENTRIES:
        raise ChatError(
            tr(
                "That is too much to trace: {tokens:,} tokens through {count} steps. The two "
                "numbers multiplied must not exceed {limit:,}.",
                tokens=tokens,
                count=len(pipeline.steps),
                limit=_MOST_TRACE_ENTRIES,
            )
        )


def _changed_values(record: Record, now: Mapping[str, str]) -> list[str]:
    """A sentence for each file and secret that is not what it was for the reply."""
    changed = [name for name in now if record.named.get(name, now[name]) != now[name]]
    return [tr(_CHANGED[kind], name=name) for kind, name in map(str.split, changed)]


def _same_tokens(replay: str, count: int, is_whole: bool) -> str:
    if is_whole:
        return trn(
            "{replay}: the same {count} token.",
            "{replay}: the same {count:,} tokens.",
            count,
            replay=replay,
        )
    return trn(
        "{replay}: the same first {count} token.",
        "{replay}: the same first {count:,} tokens.",
        count,
        replay=replay,
    )


def _begun_notes(record: Record) -> list[str]:
    note = trn(
        "A person wrote the first token, so it was not drawn.",
        "A person wrote the first {count:,} tokens, so they were not drawn.",
        record.begun,
    )
    return [note] if record.begun else []


def _kept_notes(record: Record, count: int) -> list[str]:
    """Says why a replay did not draw its first tokens again."""
    if not count:
        return []
    if count == record.begun:
        return _begun_notes(record)
    if count - 1 in record.chosen_at:
        return [*_begun_notes(record), tr("The branch is kept up to token {count}.", count=count)]
    return [
        *_begun_notes(record),
        tr("The reply is kept up to token {count}, from where it was continued.", count=count),
    ]


def _entries_in(explanation: Explanation) -> int:
    return len(explanation.traces) * len(explanation.steps)


def _quote_difference(old: str, new: str) -> str:
    """The words around the point where two texts part, as the end of a sentence."""
    shared = first_difference(old, new) or 0
    start = old.rfind(" ", max(0, shared - 20), shared) + 1 or shared
    before = old[max(0, start - 30) : start].strip()
    after = tr(", after “…{text}”", text=before) if before else ""
    return after + tr(": “{new}” for “{old}”", new=clip(new[start:], 30), old=clip(old[start:], 30))
