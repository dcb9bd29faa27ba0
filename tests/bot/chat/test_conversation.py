"""Conversations and their replies: memory, redoing, failures and deletion."""

import asyncio
import json
import logging
from pathlib import Path

import pytest

from samplecord.model.events import Failed, Reasoning
from support.replies import eventually
from support.scripted import running_app
from support.terminal import Typist


def last_read(backend):
    return [message.text for message in backend.requests[-1].messages]


def stored_bytes(app):
    return b"".join(file.read_bytes() for file in app.config.current.data_dir.iterdir())


async def held_reply(you, backend, line="Tell a story"):
    """A reply that has said two words and waits for the gate."""
    gate, count = asyncio.Event(), len(backend.requests)
    script, backend.script = backend.script, lambda request: ["Once upon", gate, " a time"]
    task = asyncio.create_task(you.line(line))
    replies = you.terminal._replies._active
    await eventually(lambda: any(reply.text == "Once upon" for reply in replies.values()))
    assert len(backend.requests) == count + 1
    backend.script = script
    return task, gate


async def test_two_channels_keep_their_own_settings_and_context_across_a_restart(tmp_path, backend):
    channels = {"general": ("top_k(2) -> greedy", "apple"), "other": ("mirostat(3.0)", "pear")}
    async with running_app(tmp_path, backend) as app:
        you = Typist(app)
        for channel, (pipeline, word) in channels.items():
            await you.command(f"/channel {channel}")
            await you.command(f"/pipeline set {pipeline}")
            await you.say(word)
    async with running_app(tmp_path, backend) as app:
        you = Typist(app)
        for channel, (pipeline, word) in channels.items():
            await you.command(f"/channel #{channel.upper()}")
            await you.say("Again")
            assert last_read(backend) == [word, f"You said: {word}", "Again"]
            assert backend.requests[-1].pipeline == pipeline


async def test_regenerate_uses_the_new_settings_and_leaves_one_answer(you, backend):
    assert "no reply in this conversation" in await you.refusal("/regenerate")
    backend.script = lambda request: request.pipeline.partition(" ")[0]
    assert await you.say("Hi") == "temperature(0.7)"
    await you.command("/settemp 1.5")
    assert await you.say("/regenerate") == "temperature(1.5)"
    assert last_read(backend) == ["Hi"]
    await you.say("Next")
    assert last_read(backend) == ["Hi", "temperature(1.5)", "Next"]


async def test_a_failure_is_told_and_costs_no_earlier_answer(you, backend):
    await you.say("Hi")
    script, backend.script = backend.script, lambda request: ["Half", Failed("It broke.")]
    assert await you.refusal("/regenerate") == await you.refusal("More") == "It broke."
    backend.script = script
    await you.say("/regenerate")
    assert last_read(backend) == ["Hi", "You said: Hi", "More"]


async def test_a_bug_reaches_the_log_and_not_the_chat(you, backend, caplog):
    backend.script = lambda request: 1 / 0
    assert "log has the details" in await you.refusal("Hi")
    assert "ZeroDivisionError" in caplog.text


async def test_continue_goes_on_with_the_replys_own_seed_and_pipeline(you, backend):
    await you.command("/setmaxtokens 2")
    cut = await you.line("one two")
    assert (cut["text"], cut["finish"]) == ("You said:", "length")
    await you.command("/settemp 3")
    await you.command("/setmaxtokens 9")
    whole = await you.line("/continue")
    assert (whole["text"], whole["seed"]) == ("You said: one two", cut["seed"])
    first, second = backend.requests
    assert (list(second.prefix), second.pipeline) == (cut["token_ids"], first.pipeline)
    assert "cut off or stopped" in await you.refusal("/continue")


async def test_stop_keeps_what_was_written_and_continue_finishes_it(you, app, backend):
    assert "nothing to stop" in await you.refusal("/stop")
    task, _ = await held_reply(you, backend)
    assert "still being written" in await Typist(app).refusal("/regenerate")
    await Typist(app).command("/stop")
    assert (await task)["text"] == "Once upon"
    await you.say("/continue")
    assert len(backend.requests[-1].prefix) == 2


async def test_messages_sent_at_once_are_answered_in_order(you, app, backend):
    task, gate = await held_reply(you, backend)
    second = asyncio.create_task(Typist(app).say("And then?"))
    await eventually(lambda: len(app.chat.replies._active) == 2)
    gate.set()
    await asyncio.gather(task, second)
    assert last_read(backend) == ["Tell a story", "Once upon a time", "And then?"]


async def test_shutting_down_marks_the_reply_in_flight(tmp_path, backend):
    async with running_app(tmp_path, backend) as app:
        task, _ = await held_reply(Typist(app), backend)
    assert (await task)["text"] == "Once upon"
    async with running_app(tmp_path, backend) as app:
        await Typist(app).say("/continue")
    assert len(backend.requests[-1].prefix) == 2


async def test_reasoning_is_kept_apart_and_can_be_viewed(you, backend):
    backend.script = lambda request: [Reasoning("Let me see."), "Four."]
    assert await you.say("2 + 2?") == "Four."
    assert await you.command("/reasoning") == "Let me see."
    await you.say("Thanks")
    assert last_read(backend) == ["2 + 2?", "Four.", "Thanks"]


async def test_the_model_is_told_who_spoke(you, backend):
    for name in ("Ana", "Ben Li"):
        await you.command(f"/user {name}")
        await you.say("Hi")
    asked = [one for one in backend.requests[-1].messages if one.role == "user"]
    assert [one.speaker for one in asked] == ["Ana", "Ben Li"]


@pytest.mark.parametrize("command", ["/reset", "/forgetme"])
async def test_deleting_erases_the_text_stops_the_reply_and_keeps_settings(
    you, app, backend, command
):
    await you.command("/setseed 4")
    await you.say("swordfish")
    task, _ = await held_reply(you, backend, "More swordfish")
    await Typist(app).command(command)
    await task
    assert b"swordfish" not in stored_bytes(app) and b"Once upon" not in stored_bytes(app)
    assert (await you.line("Hi"))["seed"] == 4 and last_read(backend) == ["Hi"]


async def test_export_and_forgetme_cover_one_person_everywhere(you, app, backend):
    for line in ("Mine 🦊", "/channel other", "Mine too", "/user Ben", "His", "/user you"):
        await you.line(line)
    await you.command("/export")
    exported = json.loads(Path("samplecord-export.json").read_bytes())
    texts = ["Mine 🦊", "You said: Mine 🦊", "Mine too", "You said: Mine too"]
    assert [entry["text"] for entry in exported] == texts
    assert "Deleted 4 stored turns" in await you.command("/forgetme")
    assert b"Mine" not in stored_bytes(app)
    await you.say("Hi")
    assert last_read(backend) == ["His", "You said: His", "Hi"]


async def test_a_full_disk_is_told_and_chat_goes_on_once_there_is_room(you, app, backend):
    await you.say("Before")
    connection = app.storage.database.connection
    connection.execute("PRAGMA max_page_count = 1")
    assert "disk is full" in await you.refusal("/setsystem " + "long " * 3000)
    assert "disk is full" in await you.refusal("long " * 3000)
    connection.execute("PRAGMA max_page_count = 1000000")
    await you.say("After")
    assert last_read(backend) == ["Before", "You said: Before", "After"]
    assert backend.requests[-1].system == ""


async def test_logs_hold_no_message_text_at_any_level(you, backend, caplog):
    caplog.set_level(logging.DEBUG, "samplecord")
    for line in (
        "swordfish",
        "/setsystem swordfish",
        "/swordfish",
        "/settemp swordfish",
        "/context",
    ):
        await you.line(line)
    backend.script = lambda request: ["swordfish", Failed("It broke.")]
    await you.refusal("swordfish")
    assert caplog.records and "swordfish" not in caplog.text
