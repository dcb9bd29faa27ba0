"""Commands for a server's own rules: where the bot talks, to whom, and who may tune it."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...config.language import listed, marked, tr
from ...config.schema import LiveConfig
from ...strategies.errors import clip
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from ..chat.group import call_names, in_group_mode
from ..chat.saved_items import SavedItems
from ..chat.settings import ChannelSettings
from . import values
from .command import CommandGroup, Option, command
from .result import CommandResult, Link

_KINDS = {"@": "user", "@!": "user", "@&": "role", "#": "channel"}
_MARKS = {"user": "@", "role": "@&", "channel": "#"}
_RULES = {
    "allow": marked("Allowed"),
    "block": marked("Blocked"),
    "manager": marked("May change settings"),
    "bridge": marked("Bridges"),
}
_TARGET = Option("target", "Mention a person, a role or a channel")
_ALWAYS_IN_DMS = marked("In direct messages I always answer.")

_for_admins = functools.partial(command, rank=Rank.ADMIN, always_open=True, private=True)


@dataclass
class AccessCommands(CommandGroup):
    """/listen, /group, /playground and /access."""

    title = "Access"
    settings: ChannelSettings
    saved: SavedItems
    config: LiveConfig

    @command(
        "listen",
        "Answer every message in this channel, not only mentions",
        Option("value", "true or false; else it is switched over", required=False, kind="flag"),
        rank=Rank.MANAGER,
    )
    async def listen(self, caller: Admitted, value: str = "") -> CommandResult:
        listening = values.flag(value) if value else not caller.settings.listen
        if caller.in_dm:
            return CommandResult(tr(_ALWAYS_IN_DMS))
        if listening:
            _require_content(caller)
        # Group mode must not come back unannounced.
        ends_group = {"group": False} if caller.settings.group else {}
        await self.settings.set(caller.location, listen=listening, **ends_group)
        return CommandResult(
            tr("I answer every message here.") if listening else tr("I answer when spoken to.")
        )

    @command(
        "group",
        "Follow the talk in this channel, and answer when mentioned or named",
        Option("value", "true or false; else it is switched over", required=False, kind="flag"),
        rank=Rank.MANAGER,
    )
    async def group(self, caller: Admitted, value: str = "") -> CommandResult:
        is_on = values.flag(value) if value else not in_group_mode(caller.settings)
        if caller.in_dm:
            return CommandResult(tr(_ALWAYS_IN_DMS))
        if not is_on:
            await self.settings.set(caller.location, group=False)
            return CommandResult(
                tr("Group mode is off. /reset deletes the messages that I have kept here.")
            )
        _require_content(caller)
        await self.settings.set(caller.location, group=True, listen=False)
        days = self.config.current.retention_days
        return CommandResult(
            tr(
                "Group mode is on. From now on I keep the messages in this channel and its "
                "threads, so that I can follow the talk."
            ),
            tr(
                "I answer when I am mentioned, replied to, or called {names}.",
                names=listed(call_names(caller)),
            ),
            tr("I skip what is out of character: (( asides )), and lines that begin // or OOC:"),
            tr("Messages are deleted after {days:g} days.", days=days) if days else "",
            tr(
                "Deleting a message deletes my copy. /export gives you yours, and /forgetme "
                "deletes them all."
            ),
        )

    @command(
        "playground",
        "Let anyone change this channel's settings",
        Option("value", "true or false", kind="flag"),
        rank=Rank.MANAGER,
    )
    async def playground(self, caller: Admitted, value: str) -> CommandResult:
        is_open = values.flag(value)
        await self.settings.set(caller.location, playground=is_open)
        if is_open:
            return CommandResult(tr("Anyone may change the settings here."))
        return CommandResult(tr("Only managers may change the settings here."))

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

    @_for_admins(
        "access bridge",
        "Let a bot's messages count, such as those of a bridge to another chat",
        Option("target", "Mention the bot, or give the id of a webhook"),
    )
    async def bridge(self, caller: Admitted, target: str) -> CommandResult:
        rules = await self._change(caller, target, add="bridge")
        note = tr(
            "All that a bridge relays counts as its own, so I cannot block the people behind it "
            "one by one. PluralKit and Tupperbox need no rule."
        )
        return CommandResult(*rules.blocks, note)

    @_for_admins("access clear", "Take someone or a channel off every list", _TARGET, deletes=True)
    async def clear(self, caller: Admitted, target: str) -> CommandResult:
        return await self._change(caller, target, drop=_RULES)

    async def _change(
        self, caller: Admitted, mention: str, add: str = "", drop: Iterable[str] = ()
    ) -> CommandResult:
        _require_server(caller)
        # A webhook cannot be mentioned, so its bare id will do to name a bridge or to clear one.
        is_bare_id = add in ("bridge", "") and re.fullmatch(r"[0-9]{15,20}", mention.strip())
        text = f"<@{mention.strip()}>" if is_bare_id else mention.strip()
        found = re.fullmatch(r"<(@[!&]?|#)([0-9]{1,20})>", text)
        if add == "bridge" and not (found and _KINDS[found[1]] == "user"):
            raise ChatError(
                tr("Mention the bot itself and not its role, or give the id of a webhook.")
            )
        if not found or (add == "manager" and found[1] == "#"):
            raise ChatError(
                tr(
                    "Pick a mention from Discord's list after typing @ or #, not {text}.",
                    text=clip(mention),
                )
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
            Link(f"{tr(title)}: {listed(targets)}")
            for rule, title in _RULES.items()
            if (targets := [_mention(target) for kind, target in rules if kind == rule])
        ]
        return CommandResult(
            *(lines or [tr("This server has no rules, so everyone may chat in every channel.")]),
            tr(
                "Once a person or role is allowed, others are not. So too with channels. "
                "A block wins."
            ),
        )


def _require_server(caller: Admitted) -> None:
    if caller.in_dm or caller.person.is_local:
        raise ChatError(tr("Access rules are for Discord servers."))


def _require_content(caller: Admitted) -> None:
    if not caller.front_end.hears_everything:
        raise ChatError(
            tr(
                "Discord does not let me read other messages. The bot's owner can turn on Message "
                "Content Intent in the developer portal, under Bot, and then restart me."
            )
        )


def _mention(target: str) -> str:
    kind, id_ = target.split(":")
    return f"<{_MARKS[kind]}{id_}>"
