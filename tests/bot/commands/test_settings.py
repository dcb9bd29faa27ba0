"""The other settings, where they come from, presets and personas."""

import datetime
import json
from pathlib import Path

import pytest

from samplecord.bot.chat.caller import Rank
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("/setseed 0", "seed", 0),
        ("/setmaxtokens 7", "max_tokens", 7),
        ('/setsystem You are {bot}. Say {"a": {b}}', "system", 'You are Assistant. Say {"a": {b}}'),
        (r"/setstop \n\n", "stop", ("\n\n",)),
        ('/setstop ["END", " x "]', "stop", ("END", " x ")),
        ("/setstop [INST]", "stop", ("[INST]",)),
    ],
)
async def test_a_setting_reaches_the_model(you, backend, line, field, value):
    await you.command(line)
    await you.say("Hi")
    assert getattr(backend.requests[-1], field) == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/setseed -1", "from 0 to"),
        ("/setmaxtokens 0", "from 1 to 4096"),
        ("/setmaxtokens 5000", "the size of the context"),
        ('/setstop ["a", 1]', "up to 16 stop strings"),
        ("/unset sead", "Did you mean seed?"),
        ("/server set all 1", "one at a time"),
        pytest.param("/setsystem " + "a" * 20_001, "too long", id="long"),
    ],
)
async def test_a_bad_value_changes_nothing(you, line, message):
    before = await you.command("/settings")
    assert message in await you.refusal(line)
    assert await you.command("/settings") == before


async def test_a_seed_holds_for_every_reply_until_it_is_random_again(you):
    await you.command("/setseed 5")
    assert [(await you.line("Hi"))["seed"] for _ in range(2)] == [5, 5]
    await you.command("/setseed random")
    assert len({(await you.line("Hi"))["seed"] for _ in range(3)}) > 1


async def test_the_system_prompt_can_be_inherited_emptied_and_dated(you, backend, configure):
    configure(system="The year: {date}")
    for line in ("/setsystem Mine", "/setsystem none", "/setsystem default"):
        await you.command(line)
        await you.say("Hi")
    mine, empty, inherited = (request.system for request in backend.requests)
    assert (mine, empty) == ("Mine", "")
    assert abs(int(inherited[-4:]) - datetime.date.today().year) <= 1


async def test_settings_resolve_thread_channel_server_file(you, backend, configure):
    async def assert_length(tokens, origin):
        await you.say("Hi")
        assert backend.requests[-1].max_tokens == tokens
        assert f"max_tokens: {tokens} ({origin})" in await you.command("/settings")

    await assert_length(512, "built-in default")
    configure(max_tokens=40)
    await assert_length(40, "config file")
    await you.command("/server set max_tokens 30")
    await assert_length(30, "server")
    await you.command("/setmaxtokens 20")
    await you.command("/thread Side talk")
    await assert_length(20, "channel")
    assert len(backend.requests[-1].messages) == 1
    await you.command("/setmaxtokens 10")
    await assert_length(10, "thread")
    await you.command("/channel general")
    await assert_length(20, "channel")
    await you.command("/unset all")
    await assert_length(30, "server")
    await you.command("/server unset max_tokens")
    await assert_length(40, "config file")


async def test_a_channels_pipeline_can_become_the_servers(you, backend):
    await you.command("/pipeline set top_k(2)")
    await you.command("/server set pipeline")
    await you.command("/channel other")
    assert "top_k(2) -> top_p(0.5) -> multinomial" in await you.command("/settopp 0.5")


async def test_the_operators_cap_holds_for_earlier_settings_too(you, backend, configure):
    await you.command("/setmaxtokens 900")
    configure(max_tokens_limit=100)
    await you.say("Hi")
    assert backend.requests[-1].max_tokens == 100
    assert "capped at 100" in await you.command("/settings")
    assert "operator's limit" in await you.refusal("/setmaxtokens 101")


async def test_built_in_presets_include_the_models_own(tmp_path):
    backend = ScriptedBackend(generation_config={"do_sample": True, "top_k": 8, "num_beams": 2})
    async with running_app(tmp_path, backend) as app:
        you = Typist(app)
        listed = (await you.command("/preset list")).splitlines()
        names = [line.partition(":")[0] for line in listed[:5]]
        assert names == ["precise", "balanced", "creative", "minimind", "model"]
        assert "num_beams" in await you.command("/preset use model")
        await you.say("Hi")
        await you.command("/preset use MiniMind")
        await you.say("Hi")
    assert [request.pipeline for request in backend.requests] == [
        "top_k(8) -> multinomial",
        "temperature(0.85) -> top_k(50) -> top_p(0.85) -> multinomial",
    ]


async def test_presets_are_saved_per_server(visitor):
    here, next_door = visitor(1, Rank.MANAGER), visitor(1, Rank.MANAGER, channel=101)
    await here.command("/pipeline set top_k(2)")
    await here.command("/preset save My Own")
    assert "top_k(2)" in await next_door.command("/preset use my-own")
    far = visitor(1, Rank.MANAGER, channel=102, server=901)
    assert "no preset called my-own" in await far.refusal("/preset use my-own")
    assert "built-in" in await here.refusal("/preset save precise")
    assert "A name has up to 40" in await here.refusal("/preset save ../x")
    assert "top_k(2)" in await here.command("/preset delete my-own")
    assert "my-own" not in await here.command("/preset list")


async def test_an_export_imports_as_the_same_pipeline_and_replaces_nothing(you, backend):
    await you.command('/pipeline set ban(["naïve"]) -> greedy')
    Path("pipeline.json").write_text("Someone's file")
    assert "pipeline-2.json" in await you.command("/preset export")
    await you.command("/channel other")
    await you.command("/preset import pipeline-2.json")
    await you.say("Hi")
    assert backend.requests[-1].pipeline == 'ban(["naïve"]) -> greedy'
    assert Path("pipeline.json").read_text() == "Someone's file"


@pytest.mark.parametrize("typed", ["My Mix.txt", '"My Mix.txt"', r"My\ Mix.txt"])
async def test_an_import_is_applied_saved_and_names_what_it_left_out(you, typed):
    Path("My Mix.txt").write_text(json.dumps({"temp": 2, "penalty_alpha": 3}), encoding="utf-16")
    answer = await you.command(f"/preset import {typed}")
    assert "(SillyTavern)" in answer and "penalty_alpha" in answer
    assert await you.command("/pipeline show") == "temperature(2.0) -> multinomial"
    assert "my-mix: temperature(2.0)" in await you.command("/preset list")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no file"),
        (b"\x89PNG\0\1\2\3", "not a text file"),
        pytest.param(b" " * 9 * 2**20, "8 MiB", id="large"),
    ],
    ids=["missing", "binary", "large"],
)
async def test_a_file_that_is_no_preset(you, content, message):
    if content:
        Path("preset.json").write_bytes(content)
    assert message in await you.refusal("/preset import preset.json")


async def test_a_persona_is_a_system_prompt_with_its_pipeline(you, backend):
    await you.command("/pipeline set top_k(2)")
    await you.command("/persona save pirate You are {bot}, a pirate.")
    await you.command("/channel deck")
    assert "Did you mean pirate?" in await you.refusal("/persona use pirat")
    await you.command("/persona use Pirate")
    assert "pirate: You are {bot}" in await you.command("/persona list")
    await you.command("/persona delete pirate")
    assert "None yet" in await you.command("/persona list")
    await you.say("Hi")
    assert backend.requests[-1].system == "You are Assistant, a pirate."
    assert backend.requests[-1].pipeline == "top_k(2) -> multinomial"
