"""Plugins that hang or crash outside sampling, and large preset files, with real processes."""

import asyncio
import os
import signal

import pytest

from samplecord.bot.chat import plugins
from samplecord.bot.chat.caller import Rank
from samplecord.bot.sandbox import process
from samplecord.config.loader import ConfigError
from samplecord.config.options import ModelOptions
from samplecord.model.worker.supervisor import LocalBackend
from samplecord.strategies import Registry
from support.command_line import started
from support.plugins import FaultyPlugin, write_plugin
from support.replies import eventually, request, run_backend
from support.scripted import running_app

pytestmark = pytest.mark.slow


@pytest.fixture
def plugin(tmp_path):
    return FaultyPlugin(tmp_path / "plugins")


@pytest.fixture
async def app(tmp_path, backend, plugin, monkeypatch):
    """An app that loads its plugins as the real one does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISCORD_TOKEN", "secret")
    monkeypatch.setenv("HF_TOKEN", "secret")
    monkeypatch.setattr(plugins, "STEP_SECONDS", 3)
    monkeypatch.setattr(process, "IMPORT_SECONDS", 3)
    folder = write_plugin(plugin.path.with_name("sound.py")).parent
    async with running_app(tmp_path / "data", backend, plugins_dir=folder) as app:
        yield app


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_a_fault_fails_that_command_and_names_its_plugin(you, visitor, plugin):
    for moment, fault, expected in [
        ("validator", "exit", "faulty could not be set up: SystemExit"),
        ("serializer", "exit", "faulty could not be set up"),
        ("validator", "hang", "The plugin shaky.py hung for 3 seconds."),
        ("constructor", "crash", "The plugin shaky.py crashed with exit code 7."),
        ("facts", "interrupt", "faulty could not be set up: KeyboardInterrupt"),
        ("serializer", "hang", "The plugin shaky.py hung for 3 seconds."),
    ]:
        plugin.order(moment, fault)
        refusal = asyncio.create_task(you.refusal("/pipeline set cutoff -> faulty(1) -> cutoff"))
        assert await eventually(plugin.victim) != os.getpid()
        if fault == "hang":
            assert await visitor(1).say("Hi") == "You said: Hi"
            assert "top_k(3)" in await visitor(1, Rank.MANAGER).command("/settopk 3")
            assert not refusal.done()
        assert expected in await refusal
        assert fault in ("exit", "interrupt") or not is_alive(plugin.victim())
    assert "faulty" not in await you.command("/pipeline show")


async def test_a_plugins_step_is_edited_like_any_other(you, backend):
    assert "Did you mean cutoff?" in await you.refusal("/pipeline add cutof")
    await you.command("/pipeline set top_k(5)")
    assert "floor must be a number from 0 to 1" in await you.refusal("/pipeline add cutoff(2)")
    for line in ("add cutoff", "param cutoff floor 0,5", "move cutoff 2"):
        await you.command(f"/pipeline {line}")
    await you.command("/settopk 7")
    offered = await you.terminal.complete("/pipeline param cutoff floor ")
    assert [choice.text for choice in offered] == ["0.5", "0.01"]
    await you.say("Hi")
    assert backend.requests[-1].pipeline == "top_k(7) -> cutoff(0.5) -> multinomial"


async def test_a_saved_pipeline_that_begins_to_hang_fails_its_messages(you, plugin, backend):
    await you.command("/pipeline set faulty(1)")
    plugin.path.write_text(plugin.path.read_text() + "# Edited.\n")
    await you.command("/plugins reload")
    plugin.order("validator", "hang")
    assert "The plugin shaky.py hung" in await you.refusal("Hi")
    plugin.order("validator", "hang")
    assert "/pipeline reset" in await you.refusal("Again")
    assert not plugin.victim() and not backend.requests
    await you.command("/pipeline reset")
    await you.say("Hi")


async def test_an_import_that_hangs_or_crashes_costs_only_its_plugin(you, app, plugin):
    write_plugin(plugin.path.with_name("sound.py"), "class Cutoff", "while True: pass\nclass C")
    plugin.path.with_name("new.py").write_text("import os\nos._exit(5)\n")
    report = await you.command("/plugins reload")
    assert "failed sound.py: The earlier version stays. It hung for 3 seconds" in report
    assert "failed new.py: It crashed with exit code 5" in report
    await you.command("/pipeline set cutoff -> faulty")

    without = app.config.current.model_copy(
        update={"plugins_dir": None, "plugins": [plugin.path], "pipeline": "cutoff"}
    )
    with pytest.raises(ConfigError, match="no step called cutoff"):
        await app.chat.plugins.reload(without, must_fit=True)
    await you.command("/pipeline set cutoff(0.3)")


async def test_plugins_see_no_secret_and_may_print(you, plugin):
    report = "import os\nprint('[\"')\nraise ValueError(list(os.environ.values()).count('secret'))"
    plugin.path.write_text(report)
    assert "ValueError: 0" in await you.command("/plugins reload")


async def test_a_large_preset_holds_up_no_other_command(you, visitor, tmp_path):
    (tmp_path / "big.yaml").write_text("pipeline: faulty(2)\nnotes:\n" + "- word\n" * 30_000)
    imported = asyncio.create_task(you.line("/preset import big.yaml"))
    assert "cutoff" in await visitor(1, Rank.MANAGER).command("/pipeline add cutoff")
    assert not imported.done()
    assert "faulty(2)" in (await imported)["message"]


async def test_the_worker_names_a_step_that_hangs_while_it_is_built(tiny_folder, plugin):
    sources = Registry.discover([plugin.path]).sources
    worker = LocalBackend(ModelOptions(model=tiny_folder, step_timeout=1.5), sources)
    await worker.start()
    try:
        plugin.order("validator", "hang")
        outcome = await run_backend(worker, request(pipeline="faulty(1)"))
    finally:
        await worker.close()
    assert "The step faulty hung" in outcome.end.message


@pytest.mark.parametrize(
    ("moment", "number", "code"),
    [("import", signal.SIGTERM, 0), ("import", signal.SIGINT, 130), ("facts", signal.SIGTERM, 0)],
)
async def test_a_signal_ends_the_bot_and_its_hung_child(
    tmp_path, tiny_folder, plugin, moment, number, code
):
    plugin.order(moment, "hang")
    with started(tmp_path, "chat", "--model", tiny_folder, "--plugin", plugin.path) as bot:
        bot.stdin.write(b"/pipeline add faulty\n")
        bot.stdin.flush()
        child = await eventually(plugin.victim, seconds=120)
        bot.send_signal(number)
        assert bot.wait(60) == code
    assert not is_alive(child)
