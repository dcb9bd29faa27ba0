"""Commands that show, set and clear settings, for a channel or as a server's defaults."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from ...config.language import listed, marked, tr
from ...config.schema import LiveConfig
from ...config.storage.location import Location
from ...model.pool import ModelPool
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.fullwidth import plain_word
from ...strategies.pipeline.parameters import show_value
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from ..chat.plugins import Plugins
from ..chat.settings import ChannelSettings
from . import values
from .command import CommandGroup, Option, command, offer
from .result import Code, CommandResult

# The settings that a tuner may change, and that a server can have defaults for.
TUNABLE = ("pipeline", "system", "max_tokens", "seed", "stop", "model", "thinking")
_ORIGINS = {
    "thread": marked("thread"),
    "channel": marked("channel"),
    "server": marked("server"),
    "config": marked("config file"),
    "default": marked("built-in default"),
}
_TIME_IS_SLOW = marked(
    "{time} changes every minute, and the model must then read the whole conversation again. That "
    "slows replies. {date} changes only once a day."
)
_SHOWN_CHARACTERS = 500
_SETTING = Option("setting", ", ".join(TUNABLE) + " or all", complete=offer(*TUNABLE, "all"))


@dataclass
class SettingGroup(CommandGroup):
    """The base of the groups whose commands change a setting by its name."""

    settings: ChannelSettings
    plugins: Plugins
    models: ModelPool
    config: LiveConfig

    async def change(
        self, caller: Admitted, location: Location, name: str, text: str
    ) -> CommandResult:
        """Set a setting to a typed value, or clear it if that is "default"."""
        if plain_word(text) == "default":
            return await self.clear(caller, location, [name])
        return await self.store(caller, location, name, await self._read(caller, name, text))

    async def store(
        self, caller: Admitted, location: Location, name: str, value: Any
    ) -> CommandResult:
        await self.settings.set(location, **{name: value})
        if name == "pipeline":
            obstacles = await self.settings.obstacles(
                caller, dataclasses.replace(caller.settings, pipeline=value)
            )
            return CommandResult(tr("Set {name} to:", name=name), Code(value), *obstacles)
        if name == "system":
            # Not on one line as in /settings, so that its line breaks are seen to be there.
            shown = value if len(value) <= _SHOWN_CHARACTERS else f"{value[:_SHOWN_CHARACTERS]}…"
            slow = tr(_TIME_IS_SLOW) if "{time}" in value.lower() else ""
            return CommandResult(tr("Set {name} to:", name=name), Code(shown or "none"), slow)
        if name == "stop":
            return CommandResult(tr("Set {name} to:", name=name), Code(show_setting(name, value)))
        obstacles = await self._obstacles(caller, [name])
        return CommandResult(
            tr("Set {name} to {value}.", name=name, value=show_setting(name, value)),
            *obstacles,
        )

    async def clear(self, caller: Admitted, location: Location, names: list[str]) -> CommandResult:
        cleared = await self.settings.clear(location, *names)
        now = await self.settings.resolve(location)
        return CommandResult(
            tr("Cleared. Now inherited:") if cleared else tr("Already inherited:"),
            Code("\n".join(f"{name}: {show_setting(name, getattr(now, name))}" for name in names)),
            *await self._obstacles(caller, names),
        )

    async def _read(self, caller: Admitted, name: str, text: str) -> Any:
        match name:
            case "pipeline":
                pipeline = await self.plugins.parse(caller.person.id, text)
                await self.settings.check_steps(caller, pipeline.steps)
                return pipeline.text
            case "system":
                system = values.system(text)
                await self.settings.check_system(caller, system)
                return system
            case "max_tokens":
                window = self.models.context_tokens(self.settings.model_or_default(caller.settings))
                return values.max_tokens(text, window, self.config.current.max_tokens_limit)
            case "model":
                return values.model(text, self.models.entries)
            case "seed":
                return values.seed(text)
            case "stop":
                return values.stop_strings(text)
            case "thinking":
                return values.thinking(text)

    async def _obstacles(self, caller: Admitted, changed: list[str]) -> list[str]:
        if {"pipeline", "model", "thinking"} & set(changed):
            return await self.settings.obstacles(
                caller, await self.settings.resolve(caller.location)
            )
        return []


@dataclass
class SettingCommands(SettingGroup):
    """/settings, the commands that set one setting, /unset and /server."""

    title = "Settings"

    @command("settings", "Show this channel's settings and where each comes from")
    async def show(self, caller: Admitted) -> CommandResult:
        settings, limit = caller.settings, self.config.current.max_tokens_limit
        shown = {name: show_setting(name, getattr(settings, name)) for name in settings.origins}
        model = self.settings.model_or_default(settings)
        if settings.model in ("", model):
            window = self.models.context_tokens(model)
            shown["model"] = tr(
                "{model}, with a context of {window:,} tokens", model=model, window=window
            )
        if settings.max_tokens > limit:
            shown["max_tokens"] += tr(", capped at {limit}", limit=limit)
        lines = [
            f"{name}: {shown[name]} ({tr(_ORIGINS.get(origin, origin))})"
            for name, origin in settings.origins.items()
        ]
        obstacles = await self.settings.obstacles(caller, settings)
        return CommandResult(Code("\n".join(lines)), *obstacles)

    @command(
        "setseed",
        "Seed every reply with one number, to make replies repeatable",
        Option("value", "A whole number, or random", complete=offer("random")),
        rank=Rank.TUNER,
    )
    async def set_seed(self, caller: Admitted, value: str) -> CommandResult:
        return await self.change(caller, caller.location, "seed", value)

    @command(
        "setmaxtokens",
        "Set how long a reply may be",
        Option("value", "A number of tokens", complete=offer(128, 256, 512, 1024)),
        rank=Rank.TUNER,
    )
    async def set_max_tokens(self, caller: Admitted, value: str) -> CommandResult:
        return await self.change(caller, caller.location, "max_tokens", value)

    @command(
        "setsystem",
        "Set the system prompt",
        Option("value", "Text, which may use {date}, {time} and {bot}; or default; or none"),
        rank=Rank.TUNER,
    )
    async def set_system(self, caller: Admitted, value: str) -> CommandResult:
        return await self.change(caller, caller.location, "system", value)

    @command(
        "setstop",
        "Set the texts that end a reply",
        Option("value", 'One text, or a list such as ["END", "\\n\\n"]; or default; or none'),
        rank=Rank.TUNER,
    )
    async def set_stop(self, caller: Admitted, value: str) -> CommandResult:
        return await self.change(caller, caller.location, "stop", value)

    @command(
        "unset", "Clear an override, to inherit the value", _SETTING, rank=Rank.TUNER, deletes=True
    )
    async def unset(self, caller: Admitted, setting: str) -> CommandResult:
        return await self.clear(caller, caller.location, _names(setting))

    @command(
        "server set",
        "Set a default for the whole server",
        Option("setting", ", ".join(TUNABLE), complete=offer(*TUNABLE)),
        Option("value", "Its value; else the one that this channel has now", required=False),
        rank=Rank.ADMIN,
    )
    async def set_default(self, caller: Admitted, setting: str, value: str = "") -> CommandResult:
        name, *others = _names(setting)
        if others:
            raise ChatError(tr("Set the server's defaults one at a time."))
        server = caller.location.whole_server
        if value:
            result = await self.change(caller, server, name, value)
        else:
            result = await self.store(caller, server, name, getattr(caller.settings, name))
        return CommandResult(
            *result.blocks, tr("It applies wherever a channel has no value of its own.")
        )

    @command(
        "server unset",
        "Clear one of the server's defaults",
        _SETTING,
        rank=Rank.ADMIN,
        deletes=True,
    )
    async def unset_default(self, caller: Admitted, setting: str) -> CommandResult:
        return await self.clear(caller, caller.location.whole_server, _names(setting))


def _names(text: str) -> list[str]:
    """The setting that was typed, however it is spaced, or all of them."""
    wanted = "".join(filter(str.isalpha, plain_word(text)))
    names = [name for name in TUNABLE if wanted in ("all", name.replace("_", ""))]
    if not names:
        hint = did_you_mean(text, TUNABLE) or tr(" Choose from {names}.", names=listed(TUNABLE))
        raise ChatError(tr("There is no setting called {text}.{hint}", text=clip(text), hint=hint))
    return names


def show_setting(name: str, value: Any) -> str:
    """A setting's value in words, clipped so that /settings fits one message."""
    if name == "seed" and value is None:
        return "random"
    if name == "model" and not value:
        return tr("the default")
    if name == "lorebooks":
        return listed(value) or "none"
    if name == "voting":
        return clip(" | ".join(value[text] or text for text in value), 300) or "off"
    if isinstance(value, bool | int):
        return show_value(value)
    if name == "stop" and value:
        return clip(show_value(value), 300)
    return clip(value or "none", 500)
