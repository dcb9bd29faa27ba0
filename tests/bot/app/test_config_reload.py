"""Following the config file, and the retention period."""

import asyncio

import pytest

from samplecord.bot.app import config_reload, retention
from samplecord.config.loader import ConfigSources
from support.plugins import write_plugin
from support.replies import eventually


@pytest.fixture
async def edit(app, tmp_path, monkeypatch, caplog):
    """Saves the config file as an editor does, and returns what is logged about it."""
    monkeypatch.setattr(config_reload, "WATCH_SECONDS", 0.005)
    caplog.set_level("INFO", "samplecord")
    sources = ConfigSources({"data_dir": app.config.current.data_dir}, tmp_path / "bot.toml")
    follower = asyncio.create_task(config_reload.follow_config(app, sources))
    await asyncio.sleep(0)

    async def save(text):
        caplog.clear()
        (tmp_path / "new").write_text(text)
        (tmp_path / "new").replace(sources.path)
        await eventually(lambda: "config" in " ".join(caplog.messages))
        return " ".join(caplog.messages)

    yield save
    follower.cancel()
    await asyncio.gather(follower, return_exceptions=True)


async def test_an_edit_takes_effect_and_a_bad_one_is_reported(edit, you, visitor, backend):
    await edit('system = "New"\n[access]\nblock_users = [1]')
    for text, problem in {
        "system = ": "not valid TOML",
        "max_tokens = -1": "max_tokens cannot be -1",
        'pipeline = "topk(1)"': "Did you mean top_k?",
    }.items():
        logged = await edit(text)
        assert problem in logged and "The old config stays" in logged
    await you.say("Hi")
    assert backend.requests[-1].system == "New"
    await visitor(1).refusal("Hi")
    await edit("")
    await visitor(1).say("Hi")


async def test_what_needs_a_restart_is_named_and_the_rest_applies(edit, app):
    assert "model needs a restart" in await edit('model = "other"\nmax_tokens = 5')
    assert (app.config.current.max_tokens, app.config.current.model != "other") == (5, True)


@pytest.mark.slow
async def test_a_new_plugin_and_a_pipeline_that_uses_it(edit, you, backend, tmp_path):
    write_plugin(tmp_path / "steps" / "mine.py")
    await edit('plugins_dir = "steps"\npipeline = "cutoff"')
    await you.say("Hi")
    assert backend.requests[-1].pipeline == "cutoff"


async def test_turns_past_the_retention_period_are_erased(you, app, backend, configure):
    await you.say("swordfish")
    app.storage.database.connection.execute("UPDATE turns SET created = created - 2 * 86400")
    await you.say("Recent")
    for days, expected in {0: 4, 3: 4, 1: 2}.items():
        configure(retention_days=days)
        await retention.expire(app)
        assert len((await app.storage.turns.history("terminal:general", 999)).turns) == expected
    assert b"swordfish" not in app.storage.database.path.read_bytes()
