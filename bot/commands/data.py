"""A person's own data."""

import datetime
import json
from collections.abc import AsyncIterator
from typing import Any

from ...config.storage.turn import Turn
from .command import Call, Topic
from .result import CommandResult, File

topic = Topic("Your data")

# Below Discord's 10 MiB for an upload.
_FILE_BYTES = 8 * 2**20
_PAGE = 500


@topic.command(
    "forgetme",
    "Delete everything you have said to me, everywhere, and my replies to it",
    private=True,
    always_open=True,
)
async def forget(call: Call) -> CommandResult:
    person = call.caller.person
    deleted = await call.service.storage.delete.person(person.id, person.dm_server)
    call.service.replies.withdraw(deleted)
    return CommandResult(
        f"Deleted {len(deleted):,} stored turns: all that you wrote, and my replies to it.",
        "" if person.is_local else "The messages in Discord itself are not touched.",
    )


@topic.command(
    "export",
    "Get everything that I have stored about you as a file",
    private=True,
    always_open=True,
    costly=True,
)
async def export(call: Call) -> CommandResult:
    parts: list[list[bytes]] = [[]]
    size = 0
    async for entry in _entries(call):
        line = json.dumps(entry, ensure_ascii=False).encode()
        if (size := size + len(line) + 2) > _FILE_BYTES and parts[-1]:
            parts.append([])
            size = len(line)
        parts[-1].append(line)
    files = [
        File(f"samplecord-export{f'-{n}' * (n > 1)}.json", b"[\n%b\n]\n" % b",\n".join(part))
        for n, part in enumerate(parts, start=1)
    ]
    count = sum(map(len, parts))
    return CommandResult(
        f"{count:,} stored turns: what you wrote, and my replies to it.", files=files
    )


async def _entries(call: Call) -> AsyncIterator[dict[str, Any]]:
    last = 0
    while page := await call.service.storage.turns.by_author(call.caller.person.id, last, _PAGE):
        for conversation, turn in page:
            yield _entry(conversation, turn)
        last = page[-1][1].id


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
    return entry
