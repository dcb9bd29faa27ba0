"""Commands with which people get or delete their own data."""

import datetime
import json
from dataclasses import dataclass
from typing import Any

from ...config.language import tr
from ...config.storage.turn import Turn
from ..chat.caller import Admitted
from ..chat.conversations import Conversations
from ..chat.planning import route_of
from .command import CommandGroup, command
from .result import CommandResult, File

# Below the 10 MiB that Discord allows an upload.
_FILE_BYTES = 8 * 2**20


@dataclass
class DataCommands(CommandGroup):
    """/forgetme and /export."""

    title = "Your data"
    conversations: Conversations

    @command(
        "forgetme",
        "Delete everything you have said to me, everywhere, and my replies to it",
        private=True,
        always_open=True,
        deletes=True,
    )
    async def forget(self, caller: Admitted) -> CommandResult:
        count, is_erased = await self.conversations.delete_person(caller.person)
        if not is_erased:
            return CommandResult(
                tr(
                    "Removed {count:,} stored turns, but their text could not be erased from the "
                    "bot's files yet: its disk is full, or its database is busy.",
                    count=count,
                ),
                tr("I no longer read them, and will try again every minute until they are erased."),
            )
        return CommandResult(
            tr(
                "Deleted {count:,} stored turns: all that you wrote, and my replies to it.",
                count=count,
            ),
            "" if caller.person.is_local else tr("The messages in Discord itself are not touched."),
        )

    @command(
        "export",
        "Get everything that I have stored about you as a file",
        private=True,
        always_open=True,
        costly=True,
    )
    async def export(self, caller: Admitted) -> CommandResult:
        parts: list[list[bytes]] = [[]]
        size = 0
        async for conversation, turn in self.conversations.by_author(caller.person):
            line = json.dumps(_entry(conversation, turn), ensure_ascii=False).encode()
            size += len(line) + len(",\n")
            if size > _FILE_BYTES and parts[-1]:
                parts.append([])
                size = len(line)
            parts[-1].append(line)
        files = [_file(number, lines) for number, lines in enumerate(parts, start=1)]
        summary = tr(
            "{sum:,} stored turns: what you wrote, and my replies to it.", sum=sum(map(len, parts))
        )
        return CommandResult(summary, files=files)


def _file(number: int, lines: list[bytes]) -> File:
    name = "samplecord-export.json" if number == 1 else f"samplecord-export-{number}.json"
    return File(name, b"[\n" + b",\n".join(lines) + b"\n]\n")


def _entry(conversation: str, turn: Turn) -> dict[str, Any]:
    entry = {
        "conversation": conversation,
        "time": datetime.datetime.fromtimestamp(turn.created, datetime.UTC).isoformat(),
        "role": turn.role,
        "speaker": turn.speaker,
        "text": turn.text,
        "reasoning": turn.reasoning,
        "attachments": [{"name": file.name, "text": file.text} for file in turn.attachments],
        "message_ids": list(map(str, turn.message_ids)),
    }
    if turn.record:
        entry |= {key: getattr(turn.record, key) for key in ("model", "pipeline", "seed")}
        route = route_of(turn.record)
        if route.detours:
            entry["taken_back"] = [detour.text for detour in route.detours]
        if route.rivals:
            entry["losing_replies"] = [rival.text for rival in route.rivals]
    return entry
