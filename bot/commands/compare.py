"""Runs one prompt under several pipelines, outside the conversation."""

import dataclasses
import re
import secrets

from ...config.storage.turn import Turn
from ...config.storage.turns import History
from ...model.errors import RequestError
from ...model.request import Message
from ...strategies.errors import clip
from ..chat.caller import Rank
from ..chat.errors import NEEDS_LOGITS, ChatError
from ..chat.plans import Plan, require_traceable
from ..lab.comparison import LETTERS, Comparison, Entry
from ..lab.views.figures import comparison_figure
from .changes import replace_pipeline, show_pipeline
from .command import Call, Option, Topic, offer
from .presets import all_presets, pipeline_or_preset
from .result import Action, CommandResult

topic = Topic("Comparing")

_RECENT_TOKENS = 2048


@topic.command(
    "compare",
    "Answer one prompt under two to four pipelines, with the same seed",
    Option("pipelines", "Pipelines or presets, as in: current | precise | top_k(5) -> greedy"),
    Option("prompt", "What to say; else the last message here", required=False),
)
async def compare(call: Call, pipelines: str, prompt: str = "") -> CommandResult:
    service, texts = call.service, _split(pipelines)
    if service.models.entries[await service.model_name(call.location)].kind == "remote":
        raise ChatError(NEEDS_LOGITS)
    parsed = [await pipeline_or_preset(call, text) for text in texts]
    asked = None if prompt else await _last_question(call)
    prompt, sources = (asked.text, [asked.id]) if asked else (prompt, [])
    person = call.caller.person
    request = dataclasses.replace(
        await service.replies.request(call.caller, History([], {})),
        # A cache entry of its own, so that the conversation keeps its one.
        conversation=f"{call.location.conversation} compared",
        messages=(Message("user", prompt, person.id, person.name),),
        trace=True,
    )
    for pipeline in parsed:
        require_traceable(pipeline, request.max_tokens)
    plan = Plan(request, sources=frozenset(sources))
    names, entries = {"current", *await all_presets(call)}, []
    for letter, text, pipeline in zip(LETTERS, texts, parsed, strict=False):
        entry = Entry(letter, text.lower() if text.lower() in names else "", str(pipeline), [])
        entries.append(await _answered(call, entry, plan, is_first=not entries))
    if not any(entry.traces for entry in entries):
        raise ChatError(entries[0].remark)

    key, compared = secrets.token_hex(4), [entry.pipeline for entry in entries]
    for name in (key, ""):
        service.comparisons.put((call.location.conversation, name), compared)
    return CommandResult(
        f"“{clip(prompt, 120)}”, with seed {request.seed}:",
        comparison_figure(Comparison(prompt, request.seed, entries)),
        controls=[
            Action(f"Adopt {one.letter}", "adopt", {"letter": f"{one.letter}.{key}"})
            for one in entries
        ],
        hint="/adopt LETTER makes one of them this channel's pipeline.",
    )


@topic.command(
    "adopt",
    "Use a pipeline from this channel's last comparison",
    Option("letter", "Its letter there", complete=offer(*LETTERS)),
    rank=Rank.PLAYER,
)
async def adopt(call: Call, letter: str) -> CommandResult:
    letter, _, key = letter.strip().partition(".")
    compared = call.service.comparisons.get((call.location.conversation, key))
    if not compared:
        raise ChatError(
            "I keep a comparison for a day, or until a restart, and have none at hand. Run "
            "/compare again, or copy the pipeline into /pipeline set."
        )
    known = dict(zip(LETTERS, compared, strict=False))
    if letter.upper() not in known:
        raise ChatError(f"Choose one of {', '.join(known)}, not {clip(letter)}.")
    pipeline = call.service.parse_saved(known[letter.upper()])
    await replace_pipeline(call, pipeline)
    return await show_pipeline(call, pipeline, f"Adopted {letter.upper()}.")


async def _answered(call: Call, entry: Entry, plan: Plan, is_first: bool) -> Entry:
    """Each takes its own turn in line. One that fails or is refused leaves the others standing."""
    try:
        reply = await call.service.replies.aside(call.caller, plan.changed(pipeline=entry.pipeline))
    except (ChatError, RequestError) as refusal:
        if is_first:
            raise
        return dataclasses.replace(entry, remark=str(refusal))
    await reply.done.wait()
    if reply.failed:
        return dataclasses.replace(entry, remark=reply.failed.message)
    if not reply.finished or reply.finished.finish == "cancelled":
        raise ChatError(reply.stop_reason)
    remark = "cut off" if reply.finished.finish == "length" else ""
    ended = reply.finished.finish == "eos"
    return dataclasses.replace(entry, traces=reply.traces, remark=remark, has_end_token=ended)


def _split(pipelines: str) -> list[str]:
    text = pipelines.strip()
    text = text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
    # A bar inside quotes belongs to the step.
    parts = [part.strip() for part in re.findall(r'(?:"(?:[^"\\]|\\.)*+"|[^|])+', text)]
    parts = [part for part in parts if part]
    if not 2 <= len(parts) <= len(LETTERS):
        raise ChatError(
            "Give two to four pipelines or presets, with | between them, as in: "
            "/compare precise | creative Tell me a story"
        )
    return parts


async def _last_question(call: Call) -> Turn:
    history = await call.service.storage.turns.history(call.location.conversation, _RECENT_TOKENS)
    asked = (turn for turn in reversed(history.turns) if turn.role == "user" and turn.text)
    if question := next(asked, None):
        return question
    raise ChatError("Give a prompt: nothing has been said here yet.")
