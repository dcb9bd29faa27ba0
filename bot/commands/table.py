"""The table of all commands."""

from collections.abc import Iterable

from ...config.language import listed, sentences, tr
from ...strategies.errors import clip
from ..chat.errors import ChatError
from . import (
    access,
    cards,
    characters,
    chat,
    compare,
    data,
    duels,
    lab,
    lore,
    models,
    named,
    personas,
    pipeline,
    plugins,
    presets,
    revising,
    sampling,
    setting_up,
    settings,
)
from .command import Command, CommandGroup
from .help import HelpCommands
from .suggestions import likely_command

# In the order of /help and the manual.
GROUPS: tuple[type[CommandGroup], ...] = (
    chat.ChatCommands,
    revising.RevisionCommands,
    sampling.SamplingCommands,
    pipeline.PipelineCommands,
    presets.PresetCommands,
    named.NamedCommands,
    lab.LabCommands,
    compare.CompareCommands,
    duels.DuelCommands,
    characters.CharacterCommands,
    cards.CardCommands,
    lore.LoreCommands,
    personas.PersonaCommands,
    settings.SettingCommands,
    setting_up.SetupCommands,
    models.ModelCommands,
    plugins.PluginCommands,
    access.AccessCommands,
    data.DataCommands,
    HelpCommands,
)
HelpCommands.topics = GROUPS
COMMANDS = {command.name: command for group in GROUPS for command in group.commands()}


def find_command(name: str) -> Command:
    """The command of that name, or a ChatError that suggests another.

    The first word of a family, such as "pipeline", stands for the one that shows or lists.
    """
    for known in (name, f"{name} show", f"{name} list"):
        if known in COMMANDS:
            return COMMANDS[known]
    first = name.partition(" ")[0]
    family = [command for command in COMMANDS.values() if command.name.startswith(f"{first} ")]
    if family:
        names = listed(command.name.split()[1] for command in family)
        problem = tr("/{command} takes one of: {names}.", command=first, names=names)
        raise ChatError(sentences(problem, _hint(name, family) if name != first else ""))
    problem = tr("There is no command /{name}.", name=clip(first))
    raise ChatError(sentences(problem, _hint(first, COMMANDS.values()) or tr("/help lists them.")))


def _hint(typed: str, commands: Iterable[Command]) -> str:
    name = likely_command(typed, commands)
    return name and tr("Did you mean {name}?", name=f"/{name}")
