"""Explain, branch, replay and compare in Discord, with the real model."""

import io
import threading

import pytest
from PIL import Image

from samplecord.bot.discord import interactions
from samplecord.bot.lab.views import pictures
from support.discord_server import until
from support.discord_server.entities import Permission
from support.scripted import Borrowed

pytestmark = pytest.mark.slow


@pytest.fixture
async def bot(stopped_bot, worker, registry):
    await stopped_bot.start(Borrowed(worker), registry=registry, max_tokens=8)
    return stopped_bot


@pytest.fixture
async def reply(world, bot):
    await world.slash(world.ana, world.general, "setseed", value="1")
    return await world.ask(world.ben, world.general, "Tell me about cats.")


@pytest.mark.parametrize("defer_seconds", [0.001, 60])
async def test_the_button_opens_a_private_view_whose_controls_turn_its_pages(
    world, reply, monkeypatch, defer_seconds
):
    monkeypatch.setattr(interactions, "_DEFER_SECONDS", defer_seconds)
    before = reply.content
    (view,) = (await world.press(world.cho, reply, "Explain")).messages
    assert view.private and reply.content == before
    assert Image.open(io.BytesIO(view.files[0].data)).width == 1080
    assert "“" in view.content and "%" in view.content and "\n" not in view.content
    assert "the most contested" in view.files[0].alt_text

    await world.select(world.cho, view, "2")
    assert not (await world.press(world.cho, view, "Next")).messages
    (picture,) = view.files
    assert picture.alt_text.startswith("Token 3 of 8")
    await world.press(world.cho, view, "Text")
    await world.press(world.cho, view, "Previous")
    assert "\nToken 2 of 8" in view.content and not view.files
    await world.press(world.cho, view, "Whole reply")
    assert view.content.count("%]") == 8


async def test_the_message_menu_and_a_link_name_a_reply(world, reply):
    await world.ask(world.ben, world.general, "And dogs?")
    by_menu = await world.menu(world.cho, reply, "Explain")
    by_link = await world.slash(world.cho, world.general, "explain", reply=reply.link)
    last = await world.slash(world.cho, world.general, "explain")
    assert by_menu.files[0].data == by_link.files[0].data != last.files[0].data
    assert "not a reply of mine" in (await world.menu(world.cho, reply.reply_to, "Explain")).text


async def test_a_channel_that_forbids_files_gets_sentences(world, reply):
    world.overwrite(world.general, world.bot, deny=Permission.ATTACH_FILES)
    answer = await world.slash(world.cho, world.general, "explain")
    assert not answer.files and "Candidates left: model 49,152" in answer.text


async def test_nobody_explains_a_reply_that_they_cannot_see(world, reply):
    elsewhere = [world.random, world.dm(world.cho), world.add_thread(world.cho, world.general)]
    for channel in elsewhere:
        for reference in (reply.link, str(reply.id), "#2"):
            for command in ("explain", "replay"):
                refused = await world.slash(world.cho, channel, command, reply=reference)
                assert "not a reply of mine" in refused.text and not refused.files
    (view,) = (await world.press(world.cho, reply, "Explain")).messages
    await world.slash(world.ana, world.general, "access block", target=world.cho.mention)
    for refused in (
        await world.press(world.cho, reply, "Explain"),
        await world.press(world.cho, view, "Whole reply"),
        await world.menu(world.cho, reply, "Explain"),
    ):
        assert "not allowed" in refused.text and not refused.files


async def test_branching_changes_the_reply_for_its_asker_alone(world, reply):
    before = reply.content
    views = {}
    for user in (world.cho, world.ben, world.ana):
        (views[user],) = (await world.slash(user, world.general, "explain", token="3")).messages
    refused = await world.select(world.cho, views[world.cho], "8", index=2)
    assert "Only the person who asked" in refused.text and reply.content == before
    await world.select(world.ben, views[world.ben], "8", index=2)
    assert "Branched at token 3" in reply.content and not views[world.ben].controls
    stale = await world.select(world.ana, views[world.ana], "1", index=2)
    assert "has been replaced since" in stale.text


async def test_a_replay_is_a_message_of_its_own(world, reply):
    before = reply.content
    (replay,) = (await world.slash(world.cho, world.general, "replay")).messages
    assert "the same 8 tokens" in replay.content and not replay.buttons
    assert replay.content.splitlines()[0] == before.splitlines()[0]
    assert reply.content == before


async def test_a_comparison_is_adopted_by_those_who_may(world, bot):
    arguments = {"pipelines": 'greedy | say("@everyone **hi**")', "prompt": "Hello"}
    (shown,) = (await world.slash(world.ben, world.general, "compare", **arguments)).messages
    assert shown.files and r"\*\*hi\*\*" in shown.content and not shown.pinged
    assert "Manage Channels" in (await world.press(world.ben, shown, "Adopt A")).text
    await world.press(world.ana, shown, "Adopt A")
    assert "pipeline: greedy" in (await world.slash(world.ben, world.general, "settings")).text


async def test_the_lab_counts_against_the_same_limit(world, stopped_bot, worker):
    await stopped_bot.start(Borrowed(worker), requests_per_minute=2, max_tokens=2)
    await world.ask(world.ben, world.general, "Hi")
    assert (await world.slash(world.ben, world.general, "explain")).files
    for command, options in (("replay", {}), ("compare", {"pipelines": "greedy | precise"})):
        refused = await world.slash(world.ben, world.general, command, **options)
        assert "limit of 2 requests a minute" in refused.text


async def test_the_bot_answers_while_a_picture_is_drawn(world, reply, monkeypatch):
    drawing, finish, draw = threading.Event(), threading.Event(), pictures.explanation_picture

    def slowly(*arguments):
        drawing.set()
        assert finish.wait(60)
        return draw(*arguments)

    monkeypatch.setattr(pictures, "explanation_picture", slowly)
    explained = await world.slash(world.ben, world.general, "explain", wait=False)
    await until(drawing.is_set)
    other = await world.slash(world.ana, world.general, "settemp", value="0.5", wait=False)
    await until(lambda: "0.5" in other.text)
    assert not explained.files
    finish.set()
    await until(lambda: explained.files)
