"""The commands for lorebooks, and where their entries stand in a request."""

import json
import re
from pathlib import Path

import pytest

from support.cards import book, card, entry, png, saved

WORLD = book(
    entry("dragon", "Dragons eat salt.", name="Dragons"),
    entry("salt", "It comes from the marsh."),
    entry("king", "The king is a child."),
    entry("", "It always rains.", constant=True),
)


@pytest.fixture(autouse=True)
def plain_replies(backend):
    backend.script = lambda request: "Indeed."


def notes(backend):
    """The lore of the latest request, by the text of the message that it stands before."""
    return {
        message.text: [note.text.removeprefix("[Background: ")[:-1] for note in message.notes]
        for message in backend.requests[-1].messages
        if message.notes
    }


async def test_lore_stays_where_it_was_triggered_and_is_not_repeated(you, backend):
    await you.command(f"/lore import {saved('world.json', WORLD)}")
    for text in ("A dragon!", "Run.", "Tell the king.", "The dragon again"):
        await you.say(text)
    assert backend.requests[-1].system == "It always rains."
    assert notes(backend) == {
        "A dragon!": ["Dragons eat salt.", "It comes from the marsh."],
        "Tell the king.": ["The king is a child."],
    }


async def test_context_shows_what_was_triggered_and_why(you):
    await you.command(f"/character import {saved('m.json', card(character_book=WORLD))}")
    await you.say("The king")
    await you.say("A dragon!")
    said = await you.command("/context")
    assert "Dragons: by “dragon”" in said and "salt: by “salt” in other lore" in said
    assert "It always rains.: always" in said
    assert "stays from earlier messages:\nking" in said


async def test_lore_that_is_no_longer_triggered_leaves_when_it_outgrows_its_room(you, backend):
    entries = [entry(word, f"{word} " * 300) for word in ("aaa", "bbb", "ccc")]
    await you.command(f"/lore import {saved('world.json', book(*entries))}")
    shown = []
    for text in ("aaa", "bbb", "ccc"):
        await you.say(text)
        shown.append(list(notes(backend)))
    assert shown == [["aaa"], ["aaa", "bbb"], ["ccc"]]


async def test_lore_that_is_edited_or_turned_off_leaves_the_prompt(you, backend):
    await you.command(f"/lore import {saved('world.json', WORLD)}")
    await you.say("The king has salt.")
    await you.command("/lore edit world 3 content The king is old.")
    await you.command("/lore edit world 2 enabled off")
    await you.say("The king?")
    assert notes(backend) == {"The king?": ["The king is old."]}
    await you.command("/lore off")
    await you.say("The king?")
    assert (notes(backend), backend.requests[-1].system) == ({}, "")


async def test_a_replay_has_the_same_prompt_after_all_is_deleted(you, backend):
    fields = {"scenario": "{{roll:d999999}}", "post_history_instructions": "{{roll:d999999}}"}
    await you.command(f"/character import {saved('m.json', card(character_book=WORLD, **fields))}")
    await you.say("A dragon!")
    await you.say("The king")
    first, lore = backend.requests[-1], notes(backend)
    await you.command("/character delete mira")
    await you.say("/replay")
    again = backend.requests[-1]
    assert notes(backend) == lore
    for field in ("system", "postscript", "stop", "bot_name"):
        assert getattr(again, field) == getattr(first, field)
    assert again.messages[0].is_greeting


async def test_sillytaverns_file_keeps_its_own_spelling_through_edits(you):
    world = {"entries": {"0": {"uid": 0, "key": ["a"], "content": "b", "disable": False, "x": 1}}}
    await you.command(f"/lore import {saved('My World.json', world)}")
    await you.command("/lore edit my-world 1 keys c, /d{1,2}/i")
    await you.command("/lore edit my-world 1 enabled false")
    await you.command("/lore add my-world e,f Some text.")
    assert await you.command("/lore show my-world") == "1. [off] b\n2. [e, f] Some text."
    file = Path(re.search(r"Saved to (.*)", await you.command("/lore delete my-world"))[1])
    entries = json.loads(file.read_bytes())["entries"]
    assert entries["0"] == world["entries"]["0"] | {"key": ["c", "/d{1,2}/i"], "disable": True}
    assert entries["1"]["key"] == ["e", "f"]
    assert "lorebooks: none" in await you.command("/settings")


async def test_books_come_from_a_card_or_are_begun_by_hand_and_work_together(you, backend):
    await you.command(f"/lore import {saved('m.png', png(chara=card(character_book=WORLD)))}")
    await you.command("/lore add house cellar The cellar is locked.")
    await you.command("/character new Tom")
    await you.command("/lore add tom cat {{char}} fears cats.")
    await you.say("king, cellar, cat")
    assert len(notes(backend)["king, cellar, cat"]) == 3
    assert "here: m." in await you.command("/lore off house")
    assert "here: m, house." in await you.command("/lore use house")
    assert "Did you mean house?" in await you.refusal("/lore use hous")
