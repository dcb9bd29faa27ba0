"""Every command, implemented once. Discord and the terminal only parse and render."""

from collections.abc import Mapping

from ...strategies.errors import clip, did_you_mean
from ..chat.errors import ChatError
from . import (
    access,
    chat,
    compare,
    data,
    lab,
    models,
    personas,
    pipeline,
    plugins,
    presets,
    sampling,
    settings,
)
from .command import Call, Choice, Command, Option, Topic
from .result import Code, CommandResult

_help = Topic("Help")


async def _command_names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [Choice(name) for name in dict.fromkeys(name.split()[0] for name in COMMANDS)]


@_help.command(
    "help",
    "List the commands, or explain one",
    Option("command", "A command or a group", required=False, complete=_command_names),
    private=True,
)
async def show_help(call: Call, command: str = "") -> CommandResult:
    wanted = command.strip().lstrip("/").lower()
    if not wanted:
        return CommandResult(
            "Talk to me and I answer. Each channel has its own conversation and sampling pipeline.",
            *(f"{topic.title}: {_overview(topic)}" for topic in TOPICS),
            "/help COMMAND explains one, and /strategies lists the sampling steps.",
        )
    found = [one for one in COMMANDS.values() if wanted in (one.name, one.name.split()[0])]
    return CommandResult(Code("\n".join(map(_describe, found or [find_command(wanted)]))))


def find_command(name: str) -> Command:
    if name in COMMANDS:
        return COMMANDS[name]
    group = name.partition(" ")[0]
    members = [known.split()[1] for known in COMMANDS if known.startswith(f"{group} ")]
    hint = did_you_mean(f"/{name}", (f"/{known}" for known in COMMANDS)) if name != group else ""
    if members:
        raise ChatError(f"/{group} takes one of: {', '.join(members)}.{hint}")
    hint = did_you_mean(f"/{group}", (f"/{known.split()[0]}" for known in COMMANDS))
    raise ChatError(f"There is no command /{clip(group)}.{hint or ' /help lists them.'}")


def _overview(topic: Topic) -> str:
    groups: dict[str, list[str]] = {}
    for command in topic.commands:
        first, *rest = command.name.split()
        groups.setdefault(first, []).extend(rest)
    return ", ".join(f"/{first} {'|'.join(rest)}".strip() for first, rest in groups.items())


def _describe(command: Command) -> str:
    options = [f"  {option.name.upper()}: {option.description}" for option in command.options]
    return "\n".join([command.usage, f"  {command.summary}.", *options])


_MODULES = (
    chat,
    sampling,
    pipeline,
    presets,
    lab,
    compare,
    personas,
    settings,
    models,
    plugins,
    access,
    data,
)
TOPICS = (*(module.topic for module in _MODULES), _help)
COMMANDS = {command.name: command for topic in TOPICS for command in topic.commands}
