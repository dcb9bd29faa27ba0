"""Commands about the conversation and its replies."""

import dataclasses
import re
from collections.abc import Mapping

from ...config.storage.turn import Turn
from ...model.backend import Backend
from ...strategies.errors import clip
from ..chat.caller import Rank
from ..chat.errors import ChatError
from ..chat.live_reply import LiveReply
from .command import Call, Choice, Option, Topic
from .result import Code, CommandResult, Link

topic = Topic("Chat")

_NEXT_MESSAGE = "(the next message)"
_RECENT_TOKENS = 2048


async def _recent_replies(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    history = await call.service.storage.turns.history(call.location.conversation, _RECENT_TOKENS)
    replies = [turn for turn in reversed(history.turns) if turn.role == "assistant"]
    return [Choice(f"#{turn.id}", f"#{turn.id}: {clip(turn.text, 70)}") for turn in replies]


REPLY = Option(
    "reply",
    "A link to one of my replies here; else the last one",
    required=False,
    complete=_recent_replies,
    looks_like=r"#.*|https?://.*|\d{15,}",
)


async def find_reply(call: Call, reference: str) -> Turn:
    """By message link or id, or by "#" and a turn's id. Never one from another conversation."""
    turns, conversation = call.service.storage.turns, call.location.conversation
    if not reference:
        turn = await turns.last_reply(conversation)
    elif found := re.fullmatch(
        r"(#)?(?:https?://\S+/)?([0-9]{1,19})(?:[:.].*)?", reference.strip()
    ):
        number = min(int(found[2]), 2**63 - 1)
        turn = await (turns.get if found[1] else turns.by_message)(conversation, number)
    else:
        raise ChatError(f"Give a message's link or id, not {clip(reference)}.")
    if turn is None or turn.role != "assistant":
        raise ChatError(
            "That is not a reply of mine in this conversation, or it has been deleted."
            if reference
            else "There is no reply in this conversation yet."
        )
    return turn


def require_say_over(call: Call, turn: Turn) -> None:
    if turn.author != call.caller.person.id and call.rank < Rank.MANAGER:
        raise ChatError("Only the person who asked, or someone with Manage Channels, can do that.")


@topic.command("ask", "Ask the model", Option("prompt", "What to say"))
async def ask(call: Call, prompt: str) -> LiveReply:
    person = call.caller.person
    question = Turn(role="user", author=person.id, speaker=person.name, text=prompt)
    return await call.service.ask(call.caller, question)


@topic.command("stop", "Stop the reply that is being written", REPLY, private=True)
async def stop(call: Call, reply: str = "") -> CommandResult:
    active = call.service.replies.active(call.location.conversation)
    if re.fullmatch(r"#-?\d+", reply):
        active = [one for one in active if f"#{one.turn.id}" == reply]
    elif reply:
        wanted = await find_reply(call, reply)
        active = [one for one in active if one.turn.id == wanted.id]
    if not active:
        raise ChatError("There is nothing to stop.")
    chosen = next((one for one in active if one.turn.author == call.caller.person.id), active[0])
    require_say_over(call, chosen.turn)
    chosen.stop()
    return CommandResult("Stopped.")


@topic.command("regenerate", "Replace a reply, using the current settings", REPLY, private=True)
async def regenerate(call: Call, reply: str = "") -> LiveReply:
    turn = await find_reply(call, reply)
    require_say_over(call, turn)
    return await call.service.replies.redo(call.caller, turn)


@topic.command("continue", "Go on with a reply that was cut off or stopped", REPLY, private=True)
async def resume(call: Call, reply: str = "") -> LiveReply:
    turn = await find_reply(call, reply)
    require_say_over(call, turn)
    if turn.record and not turn.record.token_ids:
        raise ChatError("Going on with a reply needs a local or Ray model. Try /regenerate.")
    if not turn.record or not turn.record.can_continue:
        raise ChatError("Only a reply that was cut off or stopped can go on. Try /regenerate.")
    return await call.service.replies.redo(call.caller, turn, turn.record)


@topic.command("reasoning", "Show what the model thought before a reply", REPLY, private=True)
async def reasoning(call: Call, reply: str = "") -> CommandResult:
    thought = (await find_reply(call, reply)).reasoning.strip()
    return CommandResult(
        Code(thought) if thought else "The model did not reason before that reply."
    )


@topic.command(
    "context", "Show what the model sees, and what is dropped", private=True, costly=True
)
async def context(call: Call) -> CommandResult:
    async with call.service.models.use(await call.service.model_name(call.location)) as backend:
        return await _describe_context(call, backend)


async def _describe_context(call: Call, backend: Backend) -> CommandResult:
    service, person, window = call.service, call.caller.person, backend.info.context_tokens
    stored = await service.storage.turns.history(call.location.conversation, window)
    last_id = stored.turns[-1].id if stored.turns else 0
    coming = Turn(
        role="user", author=person.id, speaker=person.name, text=_NEXT_MESSAGE, id=last_id
    )
    history = dataclasses.replace(stored, turns=[*stored.turns, coming])
    preview = await backend.preview(await service.replies.request(call.caller, history))
    dropped = "Nothing is dropped."
    if preview.start:
        count = f"{'More than ' * stored.has_more}{preview.start:,}"
        dropped = (
            f"{count} older turns are dropped, up to: {clip(stored.turns[preview.start - 1].text)}"
        )
    return CommandResult(
        f"The next prompt takes {preview.tokens:,} of {window:,} tokens "
        f"({preview.tokens / window:.0%}), with {len(stored.turns) - preview.start:,} turns.",
        dropped,
        Code(preview.text),
    )


@topic.command("reset", "Delete this conversation; its settings stay", rank=Rank.PLAYER)
async def reset(call: Call) -> CommandResult:
    service = call.service
    service.replies.withdraw(await service.storage.delete.conversation(call.location.conversation))
    return CommandResult("The conversation is cleared. The settings stay.")


@topic.command(
    "thread",
    "Open a conversation of its own, with this channel's settings",
    Option("name", "The thread's name", required=False),
    costly=True,
)
async def open_thread(call: Call, name: str = "") -> CommandResult:
    caller, storage = call.caller, call.service.storage
    if caller.in_dm:
        raise ChatError("Direct messages have no threads. /reset starts afresh.")
    title = clip(name.strip() or f"Chat with {caller.person.name}", 90)
    place, reference = await caller.front_end.open_thread(caller, title)
    await storage.turns.open_thread(place, None)
    if not caller.front_end.hears_everything:
        return CommandResult(Link(f"Opened {reference}. Mention me there to talk."))
    await storage.settings.set(place, listen=True)
    return CommandResult(Link(f"Opened {reference}. I answer every message there."))
