"""Runs commands. Slash commands, buttons, forms and typed lines are all checked here."""

from ...config.language import marked, tr
from ...strategies import PipelineError
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.access import RateLimit
from ..chat.caller import Admitted, Caller
from ..chat.chat import Chat
from ..chat.errors import ChatError, NotAllowedError
from ..chat.live_reply import LiveReply
from .command import Arguments, Choice, Command, Typed, require_rank
from .result import CommandResult
from .table import GROUPS

# Multiples of `requests_per_minute`. By default they allow 2 commands and 10 keys a second.
_COMMANDS_PER_REQUEST = 6
_COMPLETIONS_PER_REQUEST = 30


class Dispatcher:
    """Checks who may use a command, and hands it to its group."""

    def __init__(self, chat: Chat) -> None:
        self._gate = chat.gate
        self._rate_limit = chat.rate_limit
        self._command_limit = RateLimit(chat.config, _COMMANDS_PER_REQUEST, marked("commands"))
        self._completion_limit = RateLimit(
            chat.config, _COMPLETIONS_PER_REQUEST, marked("completions")
        )
        groups = [group.with_parts_of(chat) for group in GROUPS]
        self._group_of = {command.name: group for group in groups for command in group.commands()}

    async def admit(self, caller: Caller, command: Command) -> Admitted:
        """Raise ChatError unless the caller may use the command here."""
        if command.owner_only and not caller.person.is_owner:
            raise NotAllowedError(tr(tr("Only the bot's owner can do that.")))
        admitted = await self._gate.admit(caller, command.ignores_lists)
        require_rank(admitted, command.rank)
        return admitted

    async def run(
        self, caller: Admitted, command: Command, arguments: Arguments
    ) -> CommandResult | LiveReply:
        command.require_options(arguments)
        if not command.unlimited:
            self._command_limit.count(caller)
        if command.costly:
            self._rate_limit.count(caller)
        return await command.run(self._group_of[command.name], caller, **arguments)

    async def complete(
        self, caller: Caller, command: Command, option: str, typed: Typed
    ) -> list[Choice]:
        """The option's choices that contain what has been typed, those that start with it first."""
        completer = next(
            (known.complete for known in command.options if known.name == option), None
        )
        if not completer:
            return []
        try:
            self._completion_limit.count(caller)
            admitted = await self.admit(caller, command)
            choices = await completer(self._group_of[command.name], admitted, typed)
        except (ChatError, PipelineError):
            return []
        text = plain_word(typed.get(option, ""))
        fitting = [
            choice
            for choice in choices
            if text in plain_word(choice.value) or text in plain_word(choice.label)
        ]
        return sorted(fitting, key=lambda choice: not choice.value.lower().startswith(text))
