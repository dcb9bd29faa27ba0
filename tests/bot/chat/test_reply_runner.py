"""Every reply ends, whatever raises, and says why."""

import asyncio
import contextlib

import pytest

from samplecord.bot.chat.errors import ChatError
from samplecord.bot.chat.live_reply import LiveReply
from samplecord.config.storage.turn import Turn
from samplecord.model.events import Finished, Searching, Started
from support.replies import TRICK_STEPS, eventually
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


async def test_a_reply_that_ran_out_of_time_keeps_its_text_and_says_why(you, backend, capsys):
    backend.script = lambda _: ["So far", Finished("length", (1, 2), out_of_time=True)]
    assert await you.say("hi") == "So far"
    notes = capsys.readouterr().err
    assert "used up the time" in notes and "length limit" not in notes
    await you.say("and?")
    assert backend.requests[-1].messages[1].text == "So far"


async def test_a_reply_ends_and_frees_its_place_when_releasing_the_model_raises(
    app, you, monkeypatch, caplog
):
    use = app.generator.models.use

    @contextlib.asynccontextmanager
    async def faulty(*arguments):
        async with use(*arguments) as backend:
            yield backend
        raise RuntimeError("stuck")

    monkeypatch.setattr(app.generator.models, "use", faulty)
    async with asyncio.timeout(60):
        assert [await you.say("a"), await you.say("b")] == ["You said: a", "You said: b"]
    assert "RuntimeError: stuck" in caplog.text


@pytest.mark.slow
async def test_a_replay_ends_when_a_reload_removes_its_plugin(tmp_path, capsys):
    plugin = tmp_path / "plugins" / "tricks.py"
    plugin.parent.mkdir()
    plugin.write_text(TRICK_STEPS.read_text())
    backend, gate = ScriptedBackend(), asyncio.Event()
    async with running_app(tmp_path / "data", backend, plugins_dir=plugin.parent) as app:
        you = Typist(app)
        await you.command("/pipeline set slow -> greedy")
        await you.say("hi")
        backend.script = lambda _: [gate, "Again"]
        replay = asyncio.create_task(you.say("/replay"))
        await eventually(lambda: len(backend.requests) == 2)
        plugin.unlink()
        await Typist(app).command("/plugins reload")
        gate.set()
        async with asyncio.timeout(60):
            assert await replay == "Again"
    assert "A replay with seed" in capsys.readouterr().err


def test_a_review_that_raises_becomes_a_note():
    def review(reply):
        raise ChatError("The step is gone.")

    turn = Turn(role="assistant", author="ana", speaker="Bot")
    reply = LiveReply(turn, "channel", review=review, text="Hello")
    reply.take(Finished("eos", (1,)))
    reply.close()
    assert reply.done.is_set()
    assert reply.notes == ["The reply could not be checked afterwards. The step is gone."]


async def test_a_reply_that_takes_the_whole_batch_makes_the_next_wait_in_line(app, backend, you):
    gate = asyncio.Event()
    backend.script = lambda request: [Started((1,), 0, 9, room=4), Searching(4, 1), gate, "Hi"]
    asking = asyncio.create_task(you.say("Hello"))
    await eventually(lambda: any(reply.searching for reply in app.chat.replies._active.values()))
    queue = app.chat.replies._generator.queue
    other = queue.join("elsewhere", "server", "ben", "main")
    assert not other.running
    gate.set()
    await asking
    assert other.running
