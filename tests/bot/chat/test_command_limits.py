"""The bounds on commands, which do not wait in the queue of replies."""

import asyncio

import pytest

from samplecord.bot.chat import line, settings
from samplecord.bot.chat.caller import Rank
from samplecord.bot.chat.errors import ChatError
from support.replies import eventually
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


async def test_people_take_turns_in_a_line_that_is_bounded(monkeypatch):
    monkeypatch.setattr(line, "MOST_IN_ALL", line.MOST_PER_PERSON + 1)
    shared, served, go = line.Line("jobs"), [], asyncio.Event()

    async def job(person):
        async with shared.turn(person):
            await go.wait()
            served.append(person)

    jobs = [asyncio.create_task(job(person)) for person in ["ann"] * line.MOST_PER_PERSON + ["bo"]]
    await asyncio.sleep(0)
    with pytest.raises(ChatError, match="You already have 8 jobs waiting"):
        await job("ann")
    with pytest.raises(ChatError, match="Too many jobs are waiting"):
        await job("cy")
    go.set()
    await asyncio.gather(*jobs)
    await job("cy")
    assert served[:3] == ["ann", "bo", "ann"] and served[-1] == "cy"


async def test_a_busy_model_gets_one_check_at_a_time(visitor, backend, monkeypatch):
    monkeypatch.setattr(settings, "_CHECK_SECONDS", 0.01)
    asked, free = [], asyncio.Event()

    async def answer_late(question, *named):
        asked.append(question)
        await free.wait()

    backend.check = backend.preview = answer_late
    tuner = visitor(1, Rank.MANAGER)
    for _ in range(line.MOST_PER_PERSON // 2):
        await tuner.command("/setsystem Be brief.")
        await tuner.command('/pipeline set ban(["no"])')
    for text in ("/setsystem Be kind.", '/pipeline add ban(["yes"])', "/context"):
        assert "already have 8 commands for the model waiting" in await tuner.refusal(text)
    await tuner.command("/settemp 1")
    await visitor(2, Rank.MANAGER).command("/setsystem Be kind.")
    assert len(asked) == 1
    free.set()
    await eventually(lambda: len(asked) == line.MOST_PER_PERSON + 1)
    await tuner.command("/setsystem Be kind.")


async def test_commands_and_completions_a_minute_are_bounded(visitor, configure):
    configure(requests_per_minute=1)
    tuner = visitor(1, Rank.MANAGER)
    for _ in range(6):
        await tuner.command("/settemp 1")
    assert "limit of 6 commands a minute" in await tuner.refusal("/settemp 1")
    assert "nothing to stop" in await tuner.refusal("/stop")
    await tuner.say("Hi")
    await visitor(2).command("/settings")
    offers = [bool(await tuner.terminal.complete("/preset use pre")) for _ in range(31)]
    assert offers == [True] * 30 + [False]


async def test_context_does_not_load_a_model(tmp_path):
    models = {"one": ScriptedBackend(), "two": ScriptedBackend()}
    async with running_app(tmp_path, models) as app:
        you = Typist(app)
        await you.command("/model two")
        assert "has not started yet" in await you.refusal("/context")
        assert models["one"].is_running and not models["two"].is_running
        await you.say("Hi")
        assert "You said: Hi" in await you.command("/context")
