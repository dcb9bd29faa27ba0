"""The slash commands and message menus: a discord.py command tree, made from the command table."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import discord
from discord import app_commands

from ...config.language import marked, set_language
from ...config.text import storable
from ..chat.errors import ChatError
from ..commands.command import Command, Option
from ..commands.table import COMMANDS
from .front_end import DiscordFrontEnd
from .interactions import CommandRun, caller_of
from .splitting import length, shorten

# Numbers are text too, so that "0,7" and "random" reach us and errors can name the range.
_OPTION_TYPES = {"text": str, "flag": bool, "file": discord.Attachment}
_GROUP = marked("{name} commands")
_MOST_CHOICES = 25
_CHOICE_CHARACTERS = 100


class SlashCommands(app_commands.CommandTree):
    """Every chat command as an application command. `sync()` registers them with Discord.

    No default permissions are set, because roles and playgrounds can only be checked in code.
    `claim` is called first in the task that handles an interaction, and says whether to go on.
    """

    def __init__(self, front: DiscordFrontEnd, claim: Callable[[int], bool]) -> None:
        super().__init__(
            front.client,
            allowed_contexts=app_commands.AppCommandContext(guild=True, dm_channel=True),
            # Never as an app on a person's account, which would work in any server.
            allowed_installs=app_commands.AppInstallationType(guild=True),
        )
        self._front = front
        self._claim = claim
        for command in COMMANDS.values():
            self._add_slash_command(command)
            if command.on_messages:
                self._add_message_menu(command)

    async def interaction_check(self, interaction: discord.Interaction) -> bool:
        set_language(self._front.locales.of_interaction(interaction))
        return self._claim(interaction.id)

    async def on_error(self, interaction: discord.Interaction, error: Exception) -> None:
        """Answer a command from an older registration. The chat says what is wrong with it."""
        if isinstance(error, app_commands.CommandNotFound):
            name = " ".join([*error.parents, error.name])
        elif isinstance(error, app_commands.CommandSignatureMismatch):
            name = error.command.qualified_name
        else:
            raise error.__cause__ or error
        if interaction.type == discord.InteractionType.autocomplete:
            await interaction.response.autocomplete([])
        else:
            values = {option: value for option, value in interaction.namespace}
            await CommandRun(self._front, interaction).run(name, values)

    def _add_slash_command(self, command: Command) -> None:
        async def run(interaction: discord.Interaction, **values: Any) -> None:
            await CommandRun(self._front, interaction).run(command.name, values)

        # discord.py reads a command's options from its callback's signature.
        first = inspect.signature(run).parameters["interaction"]
        run.__signature__ = inspect.Signature([first, *map(_parameter, command.options)])  # pyright: ignore[reportFunctionMemberAccess]
        app_commands.describe(**{option.name: option.description for option in command.options})(
            run
        )
        group, _, name = command.name.rpartition(" ")
        slash = app_commands.Command(name=name, description=command.summary, callback=run)
        for option in command.options:
            if option.complete:
                self._add_autocomplete(slash, command, option)
        (self._group(group) if group else self).add_command(slash)

    def _group(self, name: str) -> app_commands.Group:
        group = self.get_command(name)
        if not isinstance(group, app_commands.Group):
            description = app_commands.locale_str(
                _GROUP.format(name=name), template=_GROUP, values={"name": name}
            )
            group = app_commands.Group(name=name, description=description)
            self.add_command(group)
        return group

    def _add_autocomplete(
        self, slash: app_commands.Command, command: Command, option: Option
    ) -> None:
        @slash.autocomplete(option.name)
        async def complete(interaction: discord.Interaction, _: str) -> list[app_commands.Choice]:
            typed = {name: storable(str(value)) for name, value in interaction.namespace}
            offered = []
            with contextlib.suppress(ChatError):
                caller = await caller_of(self._front, interaction)
                for choice in await self._front.complete(caller, command, option.name, typed):
                    if length(choice.value) <= _CHOICE_CHARACTERS:
                        label = shorten(choice.label or choice.value, _CHOICE_CHARACTERS)
                        offered.append(app_commands.Choice(name=label, value=choice.value))
            return offered[:_MOST_CHOICES]

    def _add_message_menu(self, command: Command) -> None:
        @self.context_menu(name=command.name.title())
        async def run(interaction: discord.Interaction, message: discord.Message) -> None:
            await CommandRun(self._front, interaction).run(command.name, {"reply": message.id})


def _parameter(option: Option) -> inspect.Parameter:
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.required else None,
        annotation=_OPTION_TYPES[option.kind],
    )
