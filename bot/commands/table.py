"""The table of all commands, and /help, which lists it."""

from ...strategies.errors import clip, did_you_mean
from ..chat.caller import Admitted
from ..chat.errors import ChatError
from . import (
    access,
    chat,
    compare,
    data,
    lab,
    models,
    named,
    personas,
    pipeline,
    plugins,
    presets,
    sampling,
    settings,
)
from .command import Choice, Command, CommandGroup, Option, Typed, command
from .result import Code, CommandResult


class HelpCommands(CommandGroup):
    """/help."""

    title = "Help"

    async def _names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in dict.fromkeys(name.split()[0] for name in COMMANDS)]

    @command(
        "help",
        "List the commands, or explain one",
        Option("command", "A command or a group", required=False, complete=_names),
        private=True,
    )
    async def show(self, caller: Admitted, command: str = "") -> CommandResult:
        wanted = command.strip().lstrip("/").lower()
        if not wanted:
            return CommandResult(
                "Talk to me and I answer. Each channel has its own conversation and sampling "
                "pipeline.",
                *(f"{group.title}: {_overview(group)}" for group in GROUPS),
                "/help COMMAND explains one, and /strategies lists the sampling steps.",
            )
        found = [known for name, known in COMMANDS.items() if wanted in (name, name.split()[0])]
        return CommandResult(Code("\n".join(map(_describe, found or [find_command(wanted)]))))


# In the order of /help and the manual.
GROUPS: tuple[type[CommandGroup], ...] = (
    chat.ChatCommands,
    sampling.SamplingCommands,
    pipeline.PipelineCommands,
    presets.PresetCommands,
    named.NamedCommands,
    lab.LabCommands,
    compare.CompareCommands,
    personas.PersonaCommands,
    settings.SettingCommands,
    models.ModelCommands,
    plugins.PluginCommands,
    access.AccessCommands,
    data.DataCommands,
    HelpCommands,
)
COMMANDS = {command.name: command for group in GROUPS for command in group.commands()}


def find_command(name: str) -> Command:
    """The command of that name, or a ChatError that suggests another."""
    if name in COMMANDS:
        return COMMANDS[name]
    first = name.partition(" ")[0]
    if seconds := [known.split()[1] for known in COMMANDS if known.startswith(f"{first} ")]:
        hint = (
            did_you_mean(f"/{name}", (f"/{known}" for known in COMMANDS)) if name != first else ""
        )
        raise ChatError(f"/{first} takes one of: {', '.join(seconds)}.{hint}")
    hint = did_you_mean(f"/{first}", (f"/{known.split()[0]}" for known in COMMANDS))
    raise ChatError(f"There is no command /{clip(first)}.{hint or ' /help lists them.'}")


def _overview(group: type[CommandGroup]) -> str:
    seconds: dict[str, list[str]] = {}
    for member in group.commands():
        first, *rest = member.name.split()
        seconds.setdefault(first, []).extend(rest)
    return ", ".join(f"/{first} {'|'.join(rest)}".strip() for first, rest in seconds.items())


def _describe(command: Command) -> str:
    options = [f"  {option.name.upper()}: {option.description}" for option in command.options]
    return "\n".join([command.usage, f"  {command.summary}.", *options])
