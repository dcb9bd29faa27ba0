"""Commands for a server's own rules: where the bot talks, to whom, and who may tune it."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...strategies.errors import clip
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from ..chat.saved_items import SavedItems
from ..chat.settings import ChannelSettings
from . import values
from .command import CommandGroup, Option, command
from .result import CommandResult, Link

_KINDS = {"@": "user", "@!": "user", "@&": "role", "#": "channel"}
_MARKS = {"user": "@", "role": "@&", "channel": "#"}
_RULES = {"allow": "Allowed", "block": "Blocked", "manager": "May change settings"}
_TARGET = Option("target", "Mention a person, a role or a channel")

_for_admins = functools.partial(command, rank=Rank.ADMIN, always_open=True, private=True)


@dataclass
class AccessCommands(CommandGroup):
    """/listen, /playground and /access."""

    title = "Access"
    settings: ChannelSettings
    saved: SavedItems

    @command(
        "listen",
        "Answer every message in this channel, not only mentions",
        Option("value", "true or false; else it is switched over", required=False, kind="flag"),
        rank=Rank.MANAGER,
    )
    async def listen(self, caller: Admitted, value: str = "") -> CommandResult:
        listening = values.flag(value) if value else not caller.settings.listen
        if caller.in_dm:
            return CommandResult("In direct messages I always answer.")
        if listening and not caller.front_end.hears_everything:
            raise ChatError(
                "Discord does not let me read other messages. The bot's owner can turn on Message "
                "Content Intent in the developer portal, under Bot, and then restart me."
            )
        await self.settings.set(caller.location, listen=listening)
        return CommandResult(f"I answer {'every message here' if listening else 'when spoken to'}.")

    @command(
        "playground",
        "Let anyone change this channel's settings",
        Option("value", "true or false", kind="flag"),
        rank=Rank.MANAGER,
    )
    async def playground(self, caller: Admitted, value: str) -> CommandResult:
        is_open = values.flag(value)
        await self.settings.set(caller.location, playground=is_open)
        return CommandResult(
            f"{'Anyone' if is_open else 'Only managers'} may change the settings here."
        )

    @_for_admins("access show", "Show this server's rules")
    async def show(self, caller: Admitted) -> CommandResult:
        _require_server(caller)
        return await self._rules(caller)

    @_for_admins("access allow", "Put someone or a channel on the allow list", _TARGET)
    async def allow(self, caller: Admitted, target: str) -> CommandResult:
        return await self._change(caller, target, add="allow", drop=["block"])

    @_for_admins("access block", "Put someone or a channel on the block list", _TARGET)
    async def block(self, caller: Admitted, target: str) -> CommandResult:
        return await self._change(caller, target, add="block", drop=["allow"])

    @_for_admins(
        "access manager",
        "Let a role or a person change settings",
        Option("target", "Mention a role or a person"),
    )
    async def manager(self, caller: Admitted, target: str) -> CommandResult:
        return await self._change(caller, target, add="manager")

    @_for_admins("access clear", "Take someone or a channel off every list", _TARGET)
    async def clear(self, caller: Admitted, target: str) -> CommandResult:
        return await self._change(caller, target, drop=_RULES)

    async def _change(
        self, caller: Admitted, mention: str, add: str = "", drop: Iterable[str] = ()
    ) -> CommandResult:
        _require_server(caller)
        found = re.fullmatch(r"<(@[!&]?|#)([0-9]{1,20})>", mention.strip())
        if not found or (add == "manager" and found[1] == "#"):
            raise ChatError(
                f"Pick a mention from Discord's list after typing @ or #, not {clip(mention)}."
            )
        target = f"{_KINDS[found[1]]}:{found[2]}"
        if add:
            await self.saved.save(caller.location, "rule", f"{add} {target}", True)
        for rule in drop:
            await self.saved.delete(caller.location, "rule", f"{rule} {target}")
        return await self._rules(caller)

    async def _rules(self, caller: Admitted) -> CommandResult:
        rules = [name.split() for name in await self.saved.all(caller.location, "rule")]
        lines = [
            Link(f"{title}: {', '.join(targets)}")
            for rule, title in _RULES.items()
            if (targets := [_mention(target) for kind, target in rules if kind == rule])
        ]
        return CommandResult(
            *(lines or ["This server has no rules, so everyone may chat in every channel."]),
            "Once a person or role is allowed, others are not. So too with channels. A block wins.",
        )


def _require_server(caller: Admitted) -> None:
    if caller.in_dm or caller.person.is_local:
        raise ChatError("Access rules are for Discord servers.")


def _mention(target: str) -> str:
    kind, id_ = target.split(":")
    return f"<{_MARKS[kind]}{id_}>"
