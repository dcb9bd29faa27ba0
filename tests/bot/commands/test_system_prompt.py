from pathlib import Path

import pytest

PROMPT = "You are Zoë.\n\n- Be brief.\n- Say “café”."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_a_file_keeps_its_line_breaks_however_it_was_saved(you, backend, encoding, line_end):
    Path("my prompt.txt").write_text(f"{PROMPT}\n", encoding, newline=line_end)
    assert PROMPT in await you.command("/system import my prompt.txt")
    await you.say("Hello")
    assert backend.requests[-1].system == await you.command("/system show") == PROMPT


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "is empty"), (b"\x89PNG\0\0\1", "not a text file"), (b"a " * 10**5, "too long")],
    ids=["empty", "binary", "long"],
)
async def test_a_bad_file_changes_nothing(you, data, cause):
    await you.command("/setsystem Old")
    Path("prompt.txt").write_bytes(data)
    assert cause in await you.refusal("/system import prompt.txt")
    assert await you.command("/system show") == "Old"
