"""Commands that take settings from a form, a file or another channel."""

from dataclasses import dataclass

from ...config.language import tr
from ..chat.access import Gate
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError, NotAllowedError
from .command import Option, Upload, command
from .result import Code, CommandResult, File, Form
from .settings import TUNABLE, SettingGroup, show_setting
from .uploads import read_text

_SHOWN_CHARACTERS = 1800
# How the model answers. Who may talk or tune, and what is listened to, stay each channel's own.
_COPIED = (*TUNABLE, "character", "lorebooks")


@dataclass
class SetupCommands(SettingGroup):
    """/system and /copysettings."""

    title = "Setting up"
    gate: Gate

    @command("system show", "Show the whole system prompt", private=True)
    async def show(self, caller: Admitted) -> CommandResult:
        if not (system := caller.settings.system):
            return CommandResult(tr("There is no system prompt here."))
        if len(system) <= _SHOWN_CHARACTERS:
            return CommandResult(Code(system))
        file = File("system-prompt.txt", system.encode())
        return CommandResult(Code(f"{system[:_SHOWN_CHARACTERS]}…"), files=[file])

    @command("system edit", "Edit the system prompt in a form, with line breaks", rank=Rank.TUNER)
    async def edit(self, caller: Admitted) -> CommandResult:
        return CommandResult(
            tr("No form can open for this. Use /system show, and then /system import FILE."),
            form=Form(tr("System prompt"), caller.settings.system, "setsystem"),
        )

    @command(
        "system import",
        "Set the system prompt from a file",
        Option("file", "A text file", kind="file"),
        rank=Rank.TUNER,
        costly=True,
    )
    async def import_file(self, caller: Admitted, file: Upload) -> CommandResult:
        return await self.change(caller, caller.location, "system", await read_text(file))

    @command(
        "copysettings",
        "Give this channel the settings of another",
        Option("channel", "The channel or thread to copy from, as in #general"),
        rank=Rank.TUNER,
    )
    async def copy(self, caller: Admitted, channel: str) -> CommandResult:
        there = await caller.front_end.in_channel(caller, channel.strip())
        if there.conversation == caller.conversation:
            raise ChatError(tr("That is this channel. Name the one to copy from."))
        try:
            source = (await self.gate.admit(there)).settings
        except NotAllowedError:
            raise ChatError(tr("You cannot use me in that channel, so it is not copied.")) from None
        before, after = await self.settings.copy(source, caller.location, _COPIED)
        lines = [
            f"{name}: {show_setting(name, old)} → {show_setting(name, new)}"
            for name in _COPIED
            if (old := getattr(before, name)) != (new := getattr(after, name))
        ]
        if not lines:
            return CommandResult(tr("This channel already answers with those settings."))
        # No other command could bring it back.
        is_lost = (
            before.origins["system"] in ("thread", "channel") and before.system != after.system
        )
        files = [File("old-system-prompt.txt", before.system.encode())]
        return CommandResult(
            tr("Copied. The conversation goes on, with these changes:"),
            Code("\n".join(lines)),
            *await self.settings.obstacles(caller, after),
            files=files if is_lost and before.system else [],
        )
