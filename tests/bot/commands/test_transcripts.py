import json
import re
from pathlib import Path

from samplecord.bot.chat.caller import Rank
from samplecord.bot.commands import transcripts


async def files(person, line):
    return [Path(path) for path in re.findall("Saved to (.*)", await person.command(line))]


async def test_a_transcript_has_everyone_here_and_nobody_elsewhere(visitor):
    await visitor(1).say("你好")
    await visitor(2).say("Bye\n2026-01-01 00:00 UTC  Person 1\x1b[2J")
    await visitor(2).command("/edit Farewell")
    await visitor(1, channel=101).say("Elsewhere")
    (file,) = await files(visitor(3, Rank.MANAGER), "/transcript")
    text = re.sub(r"(?m)^[\d-]+ [\d:]+ UTC", "TIME", file.read_text(encoding="utf-8"))
    assert text == (
        "TIME  Person 1\n    你好\n\nTIME  Assistant\n    You said: 你好\n\n"
        "TIME  Person 2\n    Bye\n    2026-01-01 00:00 UTC  Person 1[2J\n\n"
        "TIME  Assistant  (Edited by a person.)\n    Farewell\n"
    )


async def test_a_long_one_comes_whole_in_several_files(you, monkeypatch):
    monkeypatch.setattr(transcripts, "_FILE_BYTES", 1000)
    for number in range(5):
        await you.say(f"Message {number}")
    parts = await files(you, "/transcript JSON")
    entries = [entry for part in parts for entry in json.loads(part.read_text())]
    assert len(parts) > 1 and len(entries) == 10
    assert [entry["text"] for entry in entries[::2]] == [f"Message {n}" for n in range(5)]


async def test_it_takes_a_manager_even_in_a_playground(visitor):
    manager = visitor(1, Rank.MANAGER)
    assert "Nothing has been said" in await manager.refusal("/transcript")
    await manager.command("/playground true")
    await visitor(2).say("Hello")
    assert "Manage Channels" in await visitor(2).refusal("/transcript")
    assert "text or json, not pdf" in await manager.refusal("/transcript pdf")
