"""A server's own rules on where the bot talks, to whom, and who may tune it."""

import re

from ...strategies.errors import clip
from ..chat.caller import Rank
from ..chat.errors import ChatError
from . import shelf, values
from .command import Call, Option, Topic
from .result import CommandResult, Link

topic = Topic("Access")

_KINDS = {"@": "user", "@!": "user", "@&": "role", "#": "channel"}
_MARKS = {"user": "@", "role": "@&", "channel": "#"}
_RULES = {"allow": "Allowed", "block": "Blocked", "manager": "May change settings"}
_TARGET = Option("target", "Mention a person, a role or a channel")
_FOR_ADMINS = {"always_open": True, "private": True}


@topic.command(
    "listen",
    "Answer every message in this channel, not only mentions",
    Option("value", "true or false; else it is switched over", required=False, kind="flag"),
    rank=Rank.MANAGER,
)
async def listen(call: Call, value: str = "") -> CommandResult:
    listening = values.flag(value) if value else not (await call.settings()).listen
    if call.caller.in_dm:
        return CommandResult("In direct messages I always answer.")
    if listening and not call.caller.front_end.hears_everything:
        raise ChatError(
            "Discord does not let me read other messages. The bot's owner can turn on Message "
            "Content Intent in the developer portal, under Bot, and then restart me."
        )
    await call.service.storage.settings.set(call.location, listen=listening)
    return CommandResult(
        "I answer every message here." if listening else "I answer when spoken to."
    )


@topic.command(
    "playground",
    "Let anyone change this channel's settings",
    Option("value", "true or false", kind="flag"),
    rank=Rank.MANAGER,
)
async def playground(call: Call, value: str) -> CommandResult:
    is_open = values.flag(value)
    await call.service.storage.settings.set(call.location, playground=is_open)
    return CommandResult(
        f"{'Anyone' if is_open else 'Only managers'} may change the settings here."
    )


@topic.command("access show", "Show this server's rules", rank=Rank.ADMIN, **_FOR_ADMINS)
async def show(call: Call) -> CommandResult:
    rules = [name.split() for name in await _rules(call)]
    lines = [
        Link(f"{title}: {', '.join(targets)}")
        for rule, title in _RULES.items()
        if (targets := [_mention(target) for kind, target in rules if kind == rule])
    ]
    return CommandResult(
        *(lines or ["This server has no rules, so everyone may chat in every channel."]),
        "Once a person or role is allowed, others are not. So too with channels. A block wins.",
    )


@topic.command(
    "access allow",
    "Put someone or a channel on the allow list",
    _TARGET,
    rank=Rank.ADMIN,
    **_FOR_ADMINS,
)
async def allow(call: Call, target: str) -> CommandResult:
    return await _set_rule(call, target, "allow", drop=("block",))


@topic.command(
    "access block",
    "Put someone or a channel on the block list",
    _TARGET,
    rank=Rank.ADMIN,
    **_FOR_ADMINS,
)
async def block(call: Call, target: str) -> CommandResult:
    return await _set_rule(call, target, "block", drop=("allow",))


@topic.command(
    "access manager",
    "Let a role or a person change settings",
    Option("target", "Mention a role or a person"),
    rank=Rank.ADMIN,
    **_FOR_ADMINS,
)
async def manager(call: Call, target: str) -> CommandResult:
    return await _set_rule(call, target, "manager", drop=())


@topic.command(
    "access clear",
    "Take someone or a channel off every list",
    _TARGET,
    rank=Rank.ADMIN,
    **_FOR_ADMINS,
)
async def clear(call: Call, target: str) -> CommandResult:
    return await _set_rule(call, target, None, drop=tuple(_RULES))


async def _rules(call: Call) -> list[str]:
    if call.caller.in_dm or call.caller.person.is_local:
        raise ChatError("Access rules are for Discord servers.")
    return list(await call.service.storage.settings.saved(call.location, "rule"))


async def _set_rule(
    call: Call, text: str, rule: str | None, drop: tuple[str, ...]
) -> CommandResult:
    await _rules(call)
    found = re.fullmatch(r"<(@[!&]?|#)([0-9]{1,20})>", text.strip())
    if not found or (rule == "manager" and found[1] == "#"):
        raise ChatError(
            f"Pick a mention from Discord's list after typing @ or #, not {clip(text)}."
        )
    target = f"{_KINDS[found[1]]}:{found[2]}"
    if rule:
        await shelf.save(call, "rule", f"{rule} {target}", True)
    for old in drop:
        await call.service.storage.settings.delete_saved(call.location, "rule", f"{old} {target}")
    return await show(call)


def _mention(target: str) -> str:
    kind, id_ = target.split(":")
    return f"<{_MARKS[kind]}{id_}>"
