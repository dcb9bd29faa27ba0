"""The settings other than the pipeline, where each comes from, and the server's defaults."""

import asyncio
import contextlib
import dataclasses
from typing import Any

from ...config.storage.location import Location
from ...config.storage.turns import History
from ...model.request import Message
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.parameters import show_value
from ..chat.caller import Rank
from ..chat.errors import ChatError
from ..chat.planning import fill_placeholders
from . import values
from .changes import CHECK_SECONDS, limitations, replace_pipeline
from .command import Call, Option, Topic, offer
from .result import Code, CommandResult

topic = Topic("Settings")

# Those that anyone who may tune a channel can set, and that a server can have defaults for.
_TUNABLE = ("pipeline", "system", "max_tokens", "seed", "stop", "model")
_ORIGINS = {"config": "config file", "default": "built-in default"}
_SETTING = Option("setting", ", ".join(_TUNABLE) + " or all", complete=offer(*_TUNABLE, "all"))


@topic.command("settings", "Show this channel's settings and where each comes from")
async def show(call: Call) -> CommandResult:
    settings, model = await call.settings(), await call.model_name()
    shown = {name: _show(name, getattr(settings, name)) for name in settings.origins}
    if settings.model in ("", model):
        window = call.service.models.context_tokens(model)
        shown["model"] = f"{model}, with a context of {window:,} tokens"
    if settings.max_tokens > call.service.config.max_tokens_limit:
        shown["max_tokens"] += f", capped at {call.service.config.max_tokens_limit}"
    lines = [
        f"{name}: {shown[name]} ({_ORIGINS.get(origin, origin)})"
        for name, origin in settings.origins.items()
    ]
    return CommandResult(Code("\n".join(lines)), *await obstacles(call))


async def obstacles(call: Call) -> list[str]:
    """What keeps this channel's pipeline from running as it is written."""
    try:
        await call.service.model_name(call.location)
        return await limitations(call, await call.pipeline())
    except ChatError as error:
        return [str(error)]


@topic.command(
    "setseed",
    "Seed every reply with one number, to make replies repeatable",
    Option("value", "A whole number, or random", complete=offer("random")),
    rank=Rank.PLAYER,
)
async def set_seed(call: Call, value: str) -> CommandResult:
    return await change_setting(call, call.location, "seed", value)


@topic.command(
    "setmaxtokens",
    "Set how long a reply may be",
    Option("value", "A number of tokens", complete=offer(128, 256, 512, 1024)),
    rank=Rank.PLAYER,
)
async def set_max_tokens(call: Call, value: str) -> CommandResult:
    return await change_setting(call, call.location, "max_tokens", value)


@topic.command(
    "setsystem",
    "Set the system prompt",
    Option("value", "Text, which may use {date}, {time} and {bot}; or default; or none"),
    rank=Rank.PLAYER,
)
async def set_system(call: Call, value: str) -> CommandResult:
    return await change_setting(call, call.location, "system", value)


@topic.command(
    "setstop",
    "Set the texts that end a reply",
    Option("value", 'One text, or a list such as ["END", "\\n\\n"]; or default; or none'),
    rank=Rank.PLAYER,
)
async def set_stop(call: Call, value: str) -> CommandResult:
    return await change_setting(call, call.location, "stop", value)


@topic.command("unset", "Clear an override, to inherit the value", _SETTING, rank=Rank.PLAYER)
async def unset(call: Call, setting: str) -> CommandResult:
    return await _clear(call, call.location, _names(setting))


@topic.command(
    "server set",
    "Set a default for the whole server",
    Option("setting", ", ".join(_TUNABLE), complete=offer(*_TUNABLE)),
    Option("value", "Its value; else the one that this channel has now", required=False),
    rank=Rank.ADMIN,
)
async def set_for_server(call: Call, setting: str, value: str = "") -> CommandResult:
    server, (name, *others) = call.location.whole_server, _names(setting)
    if others:
        raise ChatError("Set the server's defaults one at a time.")
    if value:
        answer = await change_setting(call, server, name, value)
    else:
        answer = await _store(call, server, name, getattr(await call.settings(), name))
    return CommandResult(*answer.blocks, "It applies wherever a channel has no value of its own.")


@topic.command("server unset", "Clear one of the server's defaults", _SETTING, rank=Rank.ADMIN)
async def unset_for_server(call: Call, setting: str) -> CommandResult:
    return await _clear(call, call.location.whole_server, _names(setting))


async def check_system(call: Call, system: str) -> None:
    """Refuse a system prompt that leaves no room for a message."""
    if not (backend := await call.loaded_model()):
        return
    request = dataclasses.replace(
        await call.service.replies.request(call.caller, History([], {})),
        system=fill_placeholders(system, call.caller.front_end.bot_name),
        messages=(Message("user", "."),),
    )
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(CHECK_SECONDS):
            await backend.preview(request)


async def change_setting(call: Call, place: Location, name: str, text: str) -> CommandResult:
    if text.strip().lower() == "default":
        return await _clear(call, place, (name,))
    match name:
        case "pipeline":
            pipeline = call.service.registry.parse(text)
            await replace_pipeline(call, pipeline, place)
            return CommandResult(
                "Set pipeline to:", Code(str(pipeline)), *await limitations(call, pipeline)
            )
        case "system":
            value = values.system(text)
            await check_system(call, value)
        case "max_tokens":
            value = await values.max_tokens(call, text)
        case "model":
            value = values.model(call, text)
        case "seed":
            value = values.seed(text)
        case _:
            value = values.stop_strings(text)
    return await _store(call, place, name, value)


async def _store(call: Call, place: Location, name: str, value: Any) -> CommandResult:
    await call.service.storage.settings.set(place, **{name: value})
    if name == "model":
        return CommandResult(f"Set model to {_show(name, value)}.", *await obstacles(call))
    if name in ("seed", "max_tokens"):
        return CommandResult(f"Set {name} to {_show(name, value)}.")
    return CommandResult(f"Set {name} to:", Code(_show(name, value)))


async def _clear(call: Call, place: Location, names: tuple[str, ...]) -> CommandResult:
    async with call.service.locks[place.conversation]:
        cleared = await call.service.storage.settings.clear(place, *names)
    now = await call.service.settings(place)
    return CommandResult(
        "Cleared. Now inherited:" if cleared else "Already inherited:",
        Code("\n".join(f"{name}: {_show(name, getattr(now, name))}" for name in names)),
        *(await obstacles(call) if {"pipeline", "model"} & {*names} else ()),
    )


def _names(text: str) -> tuple[str, ...]:
    wanted = "".join(filter(str.isalpha, text.lower()))
    names = tuple(name for name in _TUNABLE if wanted in ("all", name.replace("_", "")))
    if not names:
        hint = did_you_mean(text, _TUNABLE) or f" Choose from {', '.join(_TUNABLE)}."
        raise ChatError(f"There is no setting called {clip(text)}.{hint}")
    return names


def _show(name: str, value: Any) -> str:
    """Clipped, so that /settings fits one message. /context and /pipeline show give it all."""
    if name == "seed" and value is None:
        return "random"
    if name == "model" and not value:
        return "the default"
    if isinstance(value, bool | int):
        return show_value(value)
    if name == "stop" and value:
        return clip(show_value(value), 300)
    return clip(value or "none", 500)
