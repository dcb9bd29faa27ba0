"""The commands for characters, and what a card puts into a request."""

import json
import re
from pathlib import Path

import pytest

from samplecord.bot.characters.files import unpack
from samplecord.bot.chat.caller import Rank
from samplecord.config.storage.backup import back_up
from support.cards import archive, book, card, entry, picture, png, saved


def exported(message):
    return Path(re.search(r"Saved to (.*)", message)[1])


def on_disk(app):
    return b"".join(file.read_bytes() for file in app.config.current.data_dir.glob("*.db*"))


async def test_a_card_becomes_the_prompt_and_speaks_first(you, backend):
    fields = {"post_history_instructions": "Answer <USER> in a line.", "creator_notes": "Mine."}
    await you.command("/user Ana")
    said = await you.command(f"/character import {saved('m.png', png(chara=card(**fields)))}")
    assert said.endswith("Mira: Shut the door, Ana. The lamp hates a draught.")
    assert (await you.line("Hello"))["character"] == "Mira"
    request = backend.requests[-1]
    assert request.system.split("\n\n")[1:] == [
        "Mira keeps the lighthouse on Gull Rock.",
        "Mira's personality: dry and patient",
        "Scenario: Ana has come in from a storm.",
    ]
    assert [(m.role, m.is_greeting) for m in request.messages] == [
        ("assistant", True),
        ("user", False),
    ]
    assert request.examples[0].endswith("Ana: Is it lonely?\nMira: The gulls talk enough.")
    assert "Answer Ana in a line." in request.postscript
    assert (request.bot_name, request.stop) == ("Mira", ("\nAna:",))
    assert "Mine." not in str(request)


async def test_with_several_people_only_the_postscript_names_one(you, backend):
    await you.command(
        f"/character import {saved('m.json', card(post_history_instructions='{{user}}'))}"
    )
    for name in ("Ana", "Ben", "Cy"):
        await you.command(f"/user {name}")
        await you.say("Hello")
    ben, cy = backend.requests[-2:]
    assert ben.system == cy.system and "User has come in" in cy.system
    assert cy.postscript.endswith("Cy]")


@pytest.mark.parametrize(
    ("own", "start"),
    [
        ("", "Be kind.\n\nYou are Mira."),
        ("Be curt.", "Be curt.\n\nMira"),
        ("{{Original}} Rhyme.", "Be kind. Rhyme."),
    ],
)
async def test_the_cards_system_prompt_replaces_the_channels(you, backend, own, start):
    await you.command("/setsystem Be kind.")
    await you.command(f"/character import {saved('m.json', card(system_prompt=own))}")
    await you.say("Hello")
    assert backend.requests[-1].system.startswith(start)
    await you.command("/character off")
    await you.say("Hello")
    assert (backend.requests[-1].system, backend.requests[-1].examples) == ("Be kind.", ())


async def test_greetings_are_versions_and_come_again_after_a_reset(you, backend):
    await you.command(
        f"/character import {saved('m.json', card(alternate_greetings=['Two.', 'Three.']))}"
    )
    assert (await you.command("/character greet 2")).endswith("Mira: Two.")
    assert "has 3 greetings" in await you.refusal("/character greet 4")
    assert "card's own text" in await you.refusal("/regenerate")
    await you.line("/versions next")
    await you.say("Hello")
    assert [message.text for message in backend.requests[-1].messages] == ["Three.", "Hello"]
    assert "Shut the door" in await you.command("/reset")
    assert "Shut the door" in await you.command("/thread cellar")


FILES = {
    "json": lambda document: json.dumps(document).encode(),
    "png": lambda document: png(chara=document),
    "charx": lambda document: archive({"card.json": document, "assets/a.png": picture()}),
}


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize("version", [1, 2, 3])
async def test_a_round_trip_loses_nothing(you, format, version):
    lore = book(entry("a", "@@depth 1\r\nb", extensions={"x": 1}), more=None)
    document = card(version, character_book=lore, extensions={"other": [1.5]}) | {"top": "kept"}
    await you.command(f"/character import {saved('m.bin', FILES[format](document))}")
    file = exported(await you.command("/character export"))
    assert file.name == f"mira.{format}"
    assert "saved it as mira." in await you.command(f"/character import {file}")
    assert (
        json.loads(exported(await you.command("/character export json")).read_bytes()) == document
    )


async def test_an_edit_changes_one_field_in_every_channel(app, you, backend):
    await you.command(f"/character import {saved('m.png', png(chara=card(1, extra=1)))}")
    await you.command("/channel other")
    await you.command("/character use Mira")
    assert "Gull Rock" in await you.command("/character edit description A retired pilot.")
    await you.command("/character edit nickname Mi")
    assert "has no name" in await you.refusal("/character edit name none")
    assert "no field called age" in await you.refusal("/character edit age 3")
    assert "description: A retired pilot." in await you.command("/character show")
    await you.command("/channel general")
    await you.say("Hello")
    assert "A retired pilot.\n\nMi's personality" in backend.requests[-1].system
    document = json.loads(exported(await you.command("/character export json")).read_bytes())
    assert (document["spec"], document["data"]["extra"]) == ("chara_card_v2", 1)


async def test_a_character_carries_its_settings_to_another_server(you, visitor, backend):
    for line in ("/character new Old Tom", "/pipeline set top_k(3)", "/setmaxtokens 33"):
        await you.command(line)
    await you.command("/setstop END")
    await you.command("/character save")
    file = exported(await you.command("/character export"))
    manager = visitor(1, Rank.MANAGER)
    assert "None yet" in await manager.command("/character list")
    await manager.command(f"/character import {file}")
    await manager.say("Hello")
    request = backend.requests[-1]
    assert (request.pipeline, request.max_tokens, request.stop) == (
        "top_k(3) -> multinomial",
        33,
        ("END",),
    )


async def test_a_pipeline_that_does_not_work_here_is_left_out(you):
    document = card(extensions={"samplecord": {"pipeline": "no_such_step", "max_tokens": 9}})
    said = await you.command(f"/character import {saved('m.json', document)}")
    assert "pipeline is not used" in said and "no_such_step" in said and "max_tokens: 9" in said


async def test_another_card_of_the_same_name_replaces_nothing_unless_asked(you):
    await you.command(f"/character import {saved('a.json', card())}")
    other = saved("b.json", card(scenario="Elsewhere."))
    assert "saved it as mira-2" in await you.command(f"/character import {other}")
    replaced = exported(await you.command(f"/character import {other} mira"))
    assert json.loads(replaced.read_bytes()) == card()


async def test_a_persona_is_a_character_and_grows_when_it_is_edited(you, backend):
    await you.command("/persona save pirate You are {bot}. Say arr.")
    await you.command("/character use pirate")
    await you.command("/character edit scenario At sea.")
    await you.say("Hello")
    assert backend.requests[-1].system == "You are pirate. Say arr.\n\nScenario: At sea."
    await you.command("/persona use pirate")
    await you.say("Hello")
    assert backend.requests[-1].system == "You are Assistant. Say arr."


async def test_a_refused_file_changes_nothing(you):
    await you.command(f"/character import {saved('m.json', card())}")
    before = await you.command("/settings"), await you.command("/character list")
    with Path("huge.png").open("wb") as file:
        file.truncate(33 * 2**20)
    causes = {
        "huge.png": "over 32 MiB",
        saved("photo.png", picture("JPEG")): "JPEG picture",
        saved("link.png", b"\n<!DOCTYPE html><title>Log in</title>"): "a web page",
        saved("book.json", book(entry("a", "b"))): "/lore import",
    }
    for name, cause in causes.items():
        assert re.match(
            f"{name} is not imported.*{cause}", await you.refusal(f"/character import {name} mira")
        )
    assert (await you.command("/settings"), await you.command("/character list")) == before


async def test_members_may_look_but_not_change(visitor):
    await visitor(1, Rank.MANAGER).command(f"/character import {saved('m.json', card())}")
    member = visitor(2)
    assert "Gull Rock" in await member.command("/character show")
    for line in ("import m.json", "edit name X", "delete mira", "off", "use mira", "save", "greet"):
        assert "Manage Channels" in await member.refusal(f"/character {line}")


async def test_backup_and_every_deletion_cover_cards(app, visitor, tmp_path):
    manager, alone = visitor(1, Rank.MANAGER), visitor(2, Rank.MANAGER, channel=5, in_dm=True)
    for who, word in ((manager, "alpha"), (manager, "bravo"), (alone, "charlie")):
        await who.command(
            f"/character import {saved('m.json', card(name=word, scenario=word * 3))}"
        )
    await alone.command("/lore add private key deltadelta")
    assert b"alphaalpha" in back_up(app.config.current.data_dir, tmp_path / "copy").read_bytes()
    assert {"charlie.json", "private.json"} <= {
        Path(path).name for path in re.findall(r"Saved to (.*)", await alone.command("/export"))
    }

    await manager.command("/character delete alpha")
    await alone.command("/forgetme")
    assert b"bravobravo" in on_disk(app)
    await app.chat.conversations.delete_location("server:900")
    await app.storage.database.rewrite()
    assert not re.search(rb"alphaalpha|bravobravo|charlie|deltadelta", on_disk(app))


async def test_a_card_that_is_edited_as_json_keeps_its_picture(you, backend):
    await you.command(f"/character import {saved('m.png', png(chara=card()))}")
    await you.command(f"/character import {saved('m.json', card(scenario='At sea.'))} mira")
    found = unpack(exported(await you.command("/character export")).read_bytes())
    assert (found.document, found.container) == (card(scenario="At sea."), picture())
    await you.command(f"/character import {saved('t.json', card(name='Tom'))} mira")
    assert exported(await you.command("/character export")).suffix == ".json"


async def test_a_deleted_persona_leaves_the_channel_unless_it_has_grown(you):
    for line in ("/persona save tom Arr.", "/character use tom", "/persona delete tom"):
        await you.command(line)
    await you.command("/persona save tom Another.")
    assert "character" not in await you.line("Hello")
    for line in ("/character use tom", "/character edit scenario At sea.", "/persona delete tom"):
        await you.command(line)
    assert (await you.line("Hello"))["character"] == "tom"


async def test_a_card_hands_back_the_persona_that_it_replaces_or_takes_along(you):
    await you.command("/persona save mira Say arr.")
    said = await you.command(f"/character import {saved('m.json', card())} mira")
    assert "Say arr." in exported(said).read_text()
    assert "Say arr." in await you.command("/character delete mira")
