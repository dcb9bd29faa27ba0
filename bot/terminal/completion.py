"""Completes commands and their options, from the same sources as Discord's autocomplete."""

from collections.abc import Mapping

from prompt_toolkit.completion import CompleteEvent, Completion, PathCompleter
from prompt_toolkit.document import Document

from ...config.language import tr
from ...strategies.pipeline.fullwidth import plain
from ..chat.caller import Caller
from ..chat.errors import ChatError
from ..commands.command import Choice, Command
from ..commands.dispatcher import Dispatcher
from ..commands.table import COMMANDS
from .parsing import split_command, split_values, with_plain_slash


async def complete_line(
    commands: Dispatcher, caller: Caller, own: Mapping[str, Command], line: str
) -> list[Completion]:
    line = with_plain_slash(line)
    if not line.startswith("/"):
        return []
    names = [
        Completion(f"/{name}", -len(line), display_meta=tr(command.summary))
        for name, command in (COMMANDS | dict(own)).items()
        if f"/{name}".startswith(plain(line).lower())
    ]
    try:
        command, rest = split_command(line, own)
    except ChatError:
        return names
    if names or not command.options:
        return names
    values = split_values(command, rest)
    name, typed = [*values.items()][-1]
    option = next(option for option in command.options if option.name == name)
    if option.kind == "file":
        return list(
            PathCompleter(expanduser=True).get_completions(Document(typed), CompleteEvent())
        )
    if command.name in own:
        return []
    if option.kind == "flag":
        choices = [Choice(word) for word in ("true", "false") if word.startswith(typed.lower())]
    else:
        choices = await commands.complete(caller, command, option.name, values)
    return [
        Completion(
            choice.value,
            -len(typed),
            display=choice.value.rpartition("->")[2].strip(),
            display_meta=choice.label.removeprefix(f"{choice.value}: "),
        )
        for choice in choices
    ]
