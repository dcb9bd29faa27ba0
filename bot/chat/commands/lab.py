"""Looks into a reply again, from its record: explain, branch and replay."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence

from ....config.turn import Record, Turn
from ....strategies.errors import clip
from ...lab.explanation import Explanation
from ...lab.figures import explanation_figure
from ...lab.labels import percent
from ...lab.measures import first_difference
from ..answer import Action, Answer, Menu
from ..command import Call, Choice, Option, Topic, offer
from ..errors import ChatError
from ..plans import NEEDS_LOGITS, Plan, recorded_plan, require_traceable
from ..reply import Reply
from ..requests import prompt_hash
from . import values
from .chat import REPLY, find_reply, require_say_over
from .presets import pipeline_or_preset, preset_names

topic = Topic("Lab")

_MENU_CHOICES = 25
_ROUNDING = "Rounding, which batching can change, tipped a close draw."


async def _candidates(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    """Only from an explanation that is at hand: completion must not wait in line."""
    _, record, plan = await _recall(call, typed.get("reply", ""))
    if not (explanation := call.service.explanations.get(_key(call, record, plan))):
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
async def explain(call: Call, reply: str = "", token: str = "", text: str = "false") -> Answer:
    turn, record, plan = await _recall(call, reply)
    wants_text, wants_all = values.flag(text), token.strip().lower() == "all"
    place = _place(token, record) if token and not wants_all else None
    explanation = await _explanation(call, record, plan)
    if not token:
        place = explanation.by_contest[0]
    reference = f"#{turn.id}.{_stamp(record)}"
    return Answer(
        *explanation.warnings,
        explanation_figure(explanation, place, drawn=not wants_text),
        controls=_controls(explanation, place, reference, wants_text),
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
async def branch(call: Call, token: str, candidate: str, reply: str = "") -> Reply:
    turn, record, plan = await _recall(call, reply)
    require_say_over(call, turn)
    place = _place(token, record)
    rows = (await _explanation(call, record, plan)).rows(place)
    number = values.whole_number(candidate.partition(":")[0], 1, len(rows), "The candidate")
    # The explanation may have waited in line, while the reply or its context changed.
    turn, record, plan = await _recall(call, f"#{turn.id}.{_stamp(record)}")
    prefix = (*record.token_ids[:place], rows[number - 1].token)
    chosen_at = (*(at for at in record.chosen_at if at < place), place)
    plan = dataclasses.replace(plan, earlier=dataclasses.replace(record, chosen_at=chosen_at))
    plan = _within_limit(call, plan, prefix, record.max_tokens)
    branched = await call.service.replies.redo(call.caller, turn, plan)
    branched.notes.append(f"Branched at token {place + 1}, to “{rows[number - 1].label}”.")
    return branched


@topic.command(
    "replay",
    "Make a reply again from its seed, leaving the conversation as it is",
    REPLY,
    Option("pipeline", "A pipeline or preset; else the reply's own", False, complete=preset_names),
)
async def replay(call: Call, reply: str = "", pipeline: str = "") -> Reply:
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
    stamped = re.fullmatch(r"#\d+\.(\w+)", reference)
    if stamped and stamped[1] != _stamp(record):
        raise ChatError("That reply has been replaced since. Use /explain again.")
    turns = call.service.storage.turns
    return turn, record, await recorded_plan(turns, call.place.conversation, turn, record)


async def _explanation(call: Call, record: Record, plan: Plan) -> Explanation:
    """Runs the model over the recorded tokens, unless that was done a moment ago."""
    service, key = call.service, _key(call, record, plan)
    if known := service.explanations.get(key):
        service.count_view(call.caller)
        return known
    pipeline = service.parse_saved(record.pipeline)
    size = require_traceable(pipeline, len(record.token_ids))
    traced = plan.changed(prefix=record.token_ids, max_tokens=0, trace=True)
    reply = await service.replies.aside(call.caller, traced)
    await reply.done.wait()
    if reply.failed or len(reply.traces) < len(record.token_ids):
        raise ChatError(reply.failed.message if reply.failed else reply.stop_reason)
    explanation = Explanation(pipeline, record.seed, reply.traces, record.chosen_at)
    warnings = [f"{one} This may not be what happened." for one in _changes(call, plan, reply)]
    if not warnings and (places := explanation.redrawn_at):
        warnings = [f"Token {places[0] + 1} is drawn differently now. {_ROUNDING}"]
    explanation = dataclasses.replace(explanation, warnings=warnings)
    service.explanations.put(key, explanation, size)
    return explanation


def _changes(call: Call, plan: Plan, again: Reply) -> list[str]:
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


def _review_replay(call: Call, turn: Turn, record: Record, plan: Plan, again: Reply) -> list[str]:
    request, changes = plan.request, _changes(call, plan, again)
    own_pipeline = request.pipeline == record.pipeline
    lead = f"A replay with seed {record.seed}" + ("" if own_pipeline else " and another pipeline")
    kept = [f"The branch's first {len(request.prefix)} tokens are kept."] if request.prefix else []
    place = first_difference(record.token_ids, again.finished.token_ids if again.finished else ())
    if place is None:
        return [f"{lead}: the same {len(record.token_ids)} tokens.", *kept, *changes]
    shared = first_difference(turn.text, again.text) or 0
    shared = turn.text.rfind(" ", max(0, shared - 20), shared) + 1 or shared
    before = turn.text[max(0, shared - 30) : shared]
    new, old = (clip(text[shared:], 30) for text in (again.text, turn.text))
    after = f", after “…{before.strip()}”" if before.strip() else ""
    parting = f"{lead} parts from the reply at token {place + 1}{after}: “{new}” for “{old}”."
    return [parting, *kept, *(changes or [_ROUNDING] * own_pipeline)]


def _controls(
    explanation: Explanation, place: int | None, reference: str, wants_text: bool
) -> Sequence[Action]:
    view, count = {"reply": reference, "text": str(int(wants_text))}, len(explanation.traces)
    shown = "all" if place is None else str(place + 1)
    other_form = {"token": shown, "text": str(int(not wants_text))}
    switch = Action("Picture" if wants_text else "Text", "explain", view | other_form)

    def tokens(label: str, places: Sequence[int]) -> Menu:
        choices = [
            (
                str(at + 1),
                f"{at + 1}: {explanation.label(at)} {percent(explanation.probability(at))}",
            )
            for at in places[:_MENU_CHOICES]
        ]
        return Menu(label, "explain", view, option="token", choices=choices)

    contested = tokens("Go to a contested token", explanation.by_contest)
    if place is None:
        return [switch, contested]

    def move(label: str, by: int) -> Action:
        target = min(max(place + by, 0), count - 1)
        return Action(label, "explain", view | {"token": str(target + 1)}, target != place)

    first = max(0, min(place - _MENU_CHOICES // 2, count - _MENU_CHOICES))
    candidates = [
        (str(row.number), f"{row.number}: {row.label}") for row in explanation.rows(place)
    ]
    return [
        move(f"Back {_MENU_CHOICES}", -_MENU_CHOICES),
        move("Previous", -1),
        move("Next", 1),
        move(f"On {_MENU_CHOICES}", _MENU_CHOICES),
        Action("Whole reply", "explain", view | {"token": "all"}),
        switch,
        tokens("Go to a token nearby", range(first, count)),
        contested,
        Menu(
            "Branch: take another candidate",
            "branch",
            {"reply": reference, "token": shown},
            option="candidate",
            choices=candidates,
        ),
    ]


def _within_limit(call: Call, plan: Plan, prefix: tuple[int, ...], length: int) -> Plan:
    more = min(max(0, length - len(prefix)), call.service.config.max_tokens_limit)
    return plan.changed(prefix=prefix, max_tokens=more)


def _place(text: str, record: Record) -> int:
    return values.whole_number(text.partition(":")[0], 1, len(record.token_ids), "The token") - 1


def _key(call: Call, record: Record, plan: Plan) -> tuple[object, ...]:
    """All that an explanation depends on, so that an edit or a reload makes a new one."""
    loaded = call.service.models.loaded(record.model_name)
    same_model = not loaded or loaded.info.revision == record.revision
    plugins = tuple(_fingerprints(call, plan).items())
    return hash(plan.request), record.token_ids, record.chosen_at, plugins, same_model


def _fingerprints(call: Call, plan: Plan) -> dict[str, str]:
    return call.service.registry._fingerprints(call.service.parse_saved(plan.request.pipeline))


def _stamp(record: Record) -> str:
    return prompt_hash((record.seed, *record.token_ids))[:6]


def _have(count: int) -> str:
    return "has" if count == 1 else "have"
