"""The routes that need no real model."""

import re
from urllib.parse import urljoin

import pytest

from samplecord.bot.web.playground.plugin_watch import PluginWatch
from samplecord.strategies.plugins.loader import Source
from support.web import serving

RECIPE = {"prompt": "Once", "pipeline": "greedy", "seed": "1", "max_tokens": 3}


async def test_every_file_that_the_page_names_is_served_without_the_key(client):
    waiting, seen = ["/"], set()
    while waiting:
        seen.add(path := waiting.pop())
        async with client.stranger.get(path) as response:
            text = await response.text()
            assert response.status == 200, path
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert (response.content_type == "text/javascript") == path.endswith(".js")
        named = re.findall(r'(?:src=|href=|from )"([^"]+\.\w+)"', text)
        waiting += {urljoin(path, name) for name in named} - seen
    assert {"/static/views/candidates.js", "/static/styles/theme.css"} <= seen


async def test_a_step_is_added_where_the_chat_would_put_it(client):
    body = {"text": "temperature(2) -> top_p(0.5)", "add": "top_k(k=1)"}
    parsed = await client.json("/playground/pipeline", body)
    assert parsed["text"] == "temperature(2.0) -> top_k(1) -> top_p(0.5) -> multinomial"
    assert parsed["steps"][1] == {"name": "top_k", "values": {"k": "1"}}
    assert parsed["advice"] == ["top_k(1) leaves one token, so top_p after it can do nothing."]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seed": "-1"}, "The seed must be a whole number"),
        ({"max_tokens": 10**6}, "max_tokens_limit"),
        ({"model": "mian"}, "There is no model called mian"),
        ({"stop": '["a", 3]'}, "stop strings"),
        ({"prefix": [-1]}, "prefix.0"),
        ({"pipeline": "json_schema(@person)"}, "no file called @person"),
        ({"pipeline": "top_k(-1)"}, "k must be a whole number"),
        ({"pipeline": "top_k(9)\n" * 20, "max_tokens": 8000}, "too much to trace"),
    ],
)
async def test_a_bad_recipe_is_refused_with_its_cause(client, backend, changes, cause):
    refusal = await client.json("/playground/reply", RECIPE | changes, status=400)
    assert cause in refusal["error"]["message"]
    assert not backend.requests


async def test_a_seed_too_large_for_javascript_arrives_whole(client, backend):
    backend.script = lambda request: "upon"
    await client.events("/playground/reply", RECIPE | {"seed": str(2**63 - 1)})
    assert backend.requests[0].seed == 2**63 - 1


async def test_a_saved_preset_reaches_the_terminal_and_the_api(client, you):
    await client.json("/playground/save-preset", {"name": "My One", "pipeline": "min_p(0.2)"})
    assert "min_p(0.2)" in await you.command("/preset use my-one")
    assert any("my-one" in model["id"] for model in (await client.json("/v1/models"))["data"])
    await client.json("/playground/delete-preset", {"name": "my-one"})
    assert "my-one" not in (await client.json("/playground/setup"))["presets"]


async def test_a_built_in_preset_cannot_be_replaced(client):
    body = {"name": "precise", "pipeline": "greedy"}
    refusal = await client.json("/playground/save-preset", body, status=400)
    assert "built-in preset" in refusal["error"]["message"]


async def test_a_pipeline_goes_to_one_discord_channel_and_can_be_undone_there(world, bot):
    async with serving(bot.app, channels=bot.discord.channels) as client:
        channels = (await client.json("/playground/channels"))["channels"]
        ids = {(channel["server"], channel["name"]): channel["id"] for channel in channels}
        body = {"channel": ids["Home", "general"], "pipeline": "min_p(0.2)"}
        await client.json("/playground/send-to-channel", body)
        await client.json("/playground/send-to-channel", body | {"channel": "x"}, status=400)
    await world.ask(world.ben, world.general, "Hello")
    await world.ask(world.ben, world.random, "Hello")
    await world.slash(world.ana, world.general, "pipeline undo")
    await world.ask(world.ben, world.general, "Hello")
    assert ["min_p" in asked.pipeline for asked in bot.backend.requests] == [True, False, False]


async def test_outside_the_bot_there_are_no_channels_and_it_says_why(client):
    refusal = await client.json("/playground/channels", status=400)
    assert "web_port" in refusal["error"]["message"]


@pytest.mark.parametrize("kind", ["file", "editable package"])
async def test_a_saved_plugin_is_reloaded_once_its_file_has_settled(
    app, configure, tmp_path, monkeypatch, kind
):
    file = tmp_path / "watched_steps" / "__init__.py"
    file.parent.mkdir()
    file.write_text("one")
    plugins, loaded = app.chat.plugins, []
    if kind == "file":
        configure(plugins=[file])
    else:
        monkeypatch.syspath_prepend(tmp_path)
        sources = [Source("package", "watched", "watched_steps.steps")]
        monkeypatch.setattr(type(plugins.catalog), "sources", sources)

    async def reload(config):
        loaded.append(file.read_text())

    monkeypatch.setattr(plugins, "reload", reload)
    watch = PluginWatch(plugins, app.config)
    for text in ("", "another", None, None):
        if text is not None:
            file.write_text(text)
        await watch.check()
    assert loaded == ["another"]
