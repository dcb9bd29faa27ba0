"""Looks into a reply again, from its record: explain, branch and replay."""

import dataclasses
import functools
import re
from collections.abc import Mapping

from ...config.storage.turn import Record, Turn
from ...strategies.errors import clip
from ..chat.errors import NEEDS_LOGITS, ChatError
from ..chat.live_reply import LiveReply
from ..chat.planning import prompt_hash
from ..chat.plans import QUESTION_DELETED, Plan, recorded_plan, require_traceable
from ..lab.explanation import Explanation
from ..lab.measures import first_difference
from ..lab.views.figures import explanation_figure
from . import values
from .chat import REPLY, find_reply, require_say_over
from .command import Call, Choice, Option, Topic, offer
from .explanation_controls import explanation_controls
from .presets import pipeline_or_preset, preset_names
from .result import CommandResult

topic = Topic("Lab")

_ROUNDING = "Rounding, which batching can change, tipped a close draw."


async def _candidates(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    """Only from an explanation that is at hand: completion must not wait in line."""
    turn, record, plan = await _recall(call, typed.get("reply", ""))
    if not (explanation := _at_hand(call, turn, record, plan)):
        return []
    rows = explanation.rows(_place(typed.get("token", ""), record))
    return [Choice(str(row.number), f"{row.number}: {row.label}") for row in rows]


@topic.command(
    "explain",
    "Show why each token of a reply was chosen",
    REPLY,
    Option("token", "Its number, or all; else the most contested", False, complete=offer("all")),
    Option("text", "Sentences in place of a picture", required=False, kind="flag"),
    private=True,
    on_messages=True,
)
async def explain(
    call: Call, reply: str = "", token: str = "", text: str = "false"
) -> CommandResult:
    turn, record, plan = await _recall(call, reply)
    wants_text, wants_all = values.flag(text), token.strip().lower() == "all"
    place = _place(token, record) if token and not wants_all else None
    explanation = await _explanation(call, turn, record, plan)
    if not token:
        place = explanation.by_contest[0]
    return CommandResult(
        *explanation.warnings,
        explanation_figure(explanation, place, drawn=not wants_text),
        controls=explanation_controls(explanation, place, _version(turn, record), wants_text),
        hint=f"/explain #{turn.id} N shows token N. /branch N M #{turn.id} takes its candidate M.",
    )


@topic.command(
    "branch",
    "Replace a reply: take another candidate at one token, and go on from there",
    Option("token", "The token's number in /explain"),
    Option("candidate", "The candidate's number there", complete=_candidates),
    REPLY,
    private=True,
)
async def branch(call: Call, token: str, candidate: str, reply: str = "") -> LiveReply:
    turn, record, plan = await _recall(call, reply)
    require_say_over(call, turn)
    if turn.refers_to not in plan.turn_ids:
        raise ChatError(QUESTION_DELETED)
    place = _place(token, record)
    rows = (await _explanation(call, turn, record, plan)).rows(place)
    number = values.whole_number(candidate.partition(":")[0], 1, len(rows), "The candidate")
    # The explanation may have waited in line, while the reply or its context changed.
    turn, record, plan = await _recall(call, _version(turn, record))
    prefix = (*record.token_ids[:place], rows[number - 1].token)
    chosen_at = (*(at for at in record.chosen_at if at < place), place)
    plan = dataclasses.replace(plan, earlier=dataclasses.replace(record, chosen_at=chosen_at))
    plan = _within_limit(call, plan, prefix, record.max_tokens)
    note = f"Branched at token {place + 1}, to “{rows[number - 1].label}”."
    return await call.service.replies.redo(call.caller, turn, plan, review=lambda _: [note])


@topic.command(
    "replay",
    "Make a reply again from its seed, leaving the conversation as it is",
    REPLY,
    Option("pipeline", "A pipeline or preset; else the reply's own", False, complete=preset_names),
)
async def replay(call: Call, reply: str = "", pipeline: str = "") -> LiveReply:
    turn, record, plan = await _recall(call, reply)
    if pipeline:
        plan = plan.changed(pipeline=str(await pipeline_or_preset(call, pipeline)))
    was_stopped = record.finish == "cancelled" and plan.request.pipeline == record.pipeline
    # No seed can make a person's choice again, so a branch keeps its tokens up to there.
    prefix = record.token_ids[: max(record.chosen_at, default=-1) + 1]
    length = len(record.token_ids) if was_stopped else record.max_tokens
    plan = _within_limit(call, plan, prefix, length)
    review = functools.partial(_review_replay, call, turn, record, plan)
    return await call.service.replies.aside(call.caller, plan, review)


async def _recall(call: Call, reference: str) -> tuple[Turn, Record, Plan]:
    turn = await find_reply(call, reference)
    if not (record := turn.record):
        waits = turn.status == "pending"
        raise ChatError(
            "That reply is still being written."
            if waits
            else "That reply has no record here: it failed, or was copied into this thread."
        )
    if not record.token_ids:
        raise ChatError(NEEDS_LOGITS)
    # A control names the version that it was made for.
    if re.fullmatch(r"#\d+\.\w+", reference) and reference != _version(turn, record):
        raise ChatError("That reply has been replaced since. Use /explain again.")
    turns = call.service.storage.turns
    return turn, record, await recorded_plan(turns, call.location.conversation, turn, record)


def _at_hand(call: Call, turn: Turn, record: Record, plan: Plan) -> Explanation | None:
    basis, explanation = call.service.explanations.get(turn.id) or (None, None)
    return explanation if basis == _basis(call, record, plan) else None


async def _explanation(call: Call, turn: Turn, record: Record, plan: Plan) -> Explanation:
    """Runs the model over the recorded tokens, unless that was done a moment ago."""
    service, basis = call.service, _basis(call, record, plan)
    if known := _at_hand(call, turn, record, plan):
        service.count_view(call.caller)
        return known
    pipeline = service.parse_saved(record.pipeline)
    size = require_traceable(pipeline, len(record.token_ids))
    traced = plan.changed(prefix=record.token_ids, max_tokens=0, trace=True)
    reply = await service.replies.aside(call.caller, traced)
    await reply.done.wait()
    if reply.failed or len(reply.traces) < len(record.token_ids):
        raise ChatError(reply.failed.message if reply.failed else reply.stop_reason)
    # It may have waited in line behind the reply's replacement.
    await _recall(call, _version(turn, record))
    explanation = Explanation(pipeline, record.seed, reply.traces, record.chosen_at)
    warnings = [f"{one} This may not be what happened." for one in _changes(call, plan, reply)]
    if not warnings and (places := explanation.redrawn_at):
        warnings = [f"Token {places[0] + 1} is drawn differently now. {_ROUNDING}"]
    explanation = dataclasses.replace(explanation, warnings=warnings)
    service.explanations.put(turn.id, (basis, explanation), size)
    return explanation


def _changes(call: Call, plan: Plan, again: LiveReply) -> list[str]:
    """What differs between a reply's record and the run that made it again."""
    record, changes = plan.earlier, []
    if not (record and again.started):
        return []
    if gone := len(record.turns_read) - len(plan.turn_ids):
        changes.append(
            f"Of the turns that the reply read, {gone} {_have(gone)} been deleted since."
        )
    elif prompt_hash(again.started.prompt_ids) != record.prompt_hash:
        changes.append("A turn that the reply read, or the chat template, has changed since.")
    if count := record.under_other_prompt:
        changes.append(f"Its context changed after token {count}, before the reply went on.")
    now = _fingerprints(call, plan)
    if steps := [name for name in now if record.plugins.get(name, now[name]) != now[name]]:
        changes.append(f"The plugin that supplies {', '.join(steps)} has changed since.")
    return changes


def _review_replay(
    call: Call, turn: Turn, record: Record, plan: Plan, again: LiveReply
) -> list[str]:
    request, changes = plan.request, _changes(call, plan, again)
    own_pipeline = request.pipeline == record.pipeline
    lead = f"A replay with seed {record.seed}" + ("" if own_pipeline else " and another pipeline")
    kept = [f"The branch is kept up to token {len(request.prefix)}."] if request.prefix else []
    tokens = again.finished.token_ids if again.finished else ()
    place = first_difference(record.token_ids, tokens)
    # The bot's limit on a reply's length may be below this reply's.
    if place in (None, len(tokens)):
        count = _tokens(len(tokens))
        return [f"{lead}: the same {'first ' * bool(place)}{count}.", *kept, *changes]
    shared = first_difference(turn.text, again.text) or 0
    shared = turn.text.rfind(" ", max(0, shared - 20), shared) + 1 or shared
    before = turn.text[max(0, shared - 30) : shared]
    new, old = (clip(text[shared:], 30) for text in (again.text, turn.text))
    after = f", after “…{before.strip()}”" if before.strip() else ""
    parting = f"{lead} parts from the reply at token {place + 1}{after}: “{new}” for “{old}”."
    return [parting, *kept, *(changes or [_ROUNDING] * own_pipeline)]


def _within_limit(call: Call, plan: Plan, prefix: tuple[int, ...], length: int) -> Plan:
    more = min(max(0, length - len(prefix)), call.service.config.max_tokens_limit)
    return plan.changed(prefix=prefix, max_tokens=more)


def _place(text: str, record: Record) -> int:
    return values.whole_number(text.partition(":")[0], 1, len(record.token_ids), "The token") - 1


def _basis(call: Call, record: Record, plan: Plan) -> tuple[object, ...]:
    """All that an explanation depends on, so that an edit or a reload makes a new one."""
    loaded = call.service.models.loaded(record.model_name)
    same_model = not loaded or loaded.info.revision == record.revision
    return hash(plan.request), record, _fingerprints(call, plan), same_model


def _fingerprints(call: Call, plan: Plan) -> dict[str, str]:
    return call.service.registry.fingerprints(call.service.parse_saved(plan.request.pipeline))


def _version(turn: Turn, record: Record) -> str:
    """A reference that holds only until the reply is replaced."""
    return f"#{turn.id}.{prompt_hash((record.seed, *record.token_ids))[:6]}"


def _tokens(count: int) -> str:
    return f"{count:,} token{'s' * (count != 1)}"


def _have(count: int) -> str:
    return "has" if count == 1 else "have"
