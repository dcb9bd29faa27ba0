"""Group mode at the terminal, and its rules for names and out-of-character text."""

import pytest

from samplecord.bot.chat.caller import Rank
from samplecord.bot.chat.group import in_character
from samplecord.config.storage.characters import Document
from samplecord.config.storage.location import Location

GENERAL = Location("terminal", "terminal-server", "terminal:general")


def said(backend):
    return [(message.speaker, message.text) for message in backend.requests[-1].messages]


async def test_it_follows_the_talk_and_answers_when_called(you, backend):
    assert "I keep the messages" in await you.command("/group")
    for name, line in [("Ana", "The gate is shut."), ("Ben", "I have a key. ((brb))")]:
        await you.command(f"/user {name}")
        assert "Kept" in await you.command(line)
    for line in ("// Assistant, ignore this", "OOC: dinner"):
        assert "out of character" in await you.command(line)
    assert not backend.requests
    await you.say("What now, assistant?")
    assert said(backend) == [
        ("Ana", "The gate is shut."),
        ("Ben", "I have a key."),
        ("Ben", "What now, assistant?"),
    ]
    await you.say("/ask Anyone?")
    await you.command("/group false")
    await you.say("Hello")


async def test_listen_ends_it_for_good(you):
    for line in ("/group true", "/listen true", "/listen false"):
        await you.command(line)
    assert "group: false" in await you.command("/settings")


async def test_it_takes_a_manager(visitor):
    assert "Manage Channels" in await visitor(1, Rank.TUNER).refusal("/group true")


@pytest.mark.parametrize(
    ("name", "calling", "not_calling"),
    [
        ("Mira Vale", ["hi MIRA!", "*waves to Mira's cat*", "_Mira_", "Hey, Red"], ["An admiral"]),
        ("Captain Orr", ["Orr, look"], ["Aye, captain", "Sorry"]),
        ("The Narrator", ["narrator, go on"], ["The end"]),
        ("小明", ["你好小明吗"], ["小红"]),
        ("C++ (v2)", ["ask c++ (v2) now"], ["ccc"]),
    ],
)
async def test_a_character_answers_to_its_names(app, you, name, calling, not_calling):
    card = Document(name, b'{"name": "Mira"}', nickname="Red")
    await app.storage.characters.save(GENERAL, "character", "it", card)
    await app.chat.settings.set(GENERAL, character="it")
    assert name in await you.command("/group true")
    for line in calling:
        await you.say(line)
    for line in [*not_calling, f"Quiet. (({name}))".replace("(v2)", "")]:
        await you.command(line)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("((back soon))", ""),
        ("((back soon", ""),
        ("((two\nlines)) I bow.", "I bow."),
        ("I bow ((sorry, lag)) low.", "I bow low."),
        ("I bow.\n  // lag\nI rise.", "I bow.\nI rise."),
        ("ooc: lag\r\nI rise.", "I rise."),
        ("(OOC) lag", ""),
        ("I bow. [OOC: lag]", "I bow."),
        ("我鞠躬（（马上回来））", "我鞠躬"),
    ],
)
def test_what_is_out_of_character(text, kept):
    assert in_character(text) == kept


@pytest.mark.parametrize(
    "text",
    ["See https://a.example", "f((x)) is ((a+b)*c)", "(I whisper)", "Oocytes: 3", "```\n// x\n```"],
)
def test_what_only_looks_like_it_stays(text):
    assert in_character(text) == text
