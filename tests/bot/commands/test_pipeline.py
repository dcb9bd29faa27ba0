"""The /set commands for sampling, /pipeline, /strategies and /plugins."""

import asyncio

import pytest

from samplecord.config.schema import DEFAULT_PIPELINE
from support.plugins import write_plugin
from support.scripted import running_app
from support.terminal import Typist


@pytest.fixture
def used(you, backend):
    async def pipeline_of_the_next_reply():
        await you.say("Hi")
        return backend.requests[-1].pipeline

    return pipeline_of_the_next_reply


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        ("/settemp 1.5", "0.7", "1.5"),
        ("/SetTemp  .5 ", "0.7", "0.5"),
        ("/settopk 0", "50", "0"),
        ("/settopk 20.0", "50", "20"),
        ("/settopp 1", "0.9", "1.0"),
        ("/setpenalty 1.25", "1.1", "1.25"),
        ("/setgreedy on", "multinomial", "greedy"),
        ("/pipeline add min_p(0.1)", "multi", "min_p(0.1) -> multi"),
        ('/pipeline add ban(["a b", "c"]) 2', "repe", 'ban(["a b", "c"]) -> repe'),
        ("/pipeline add mirostat(3, 0.1)", "multinomial", "mirostat(3.0)"),
        ("/pipeline remove 3", "top_k(50) -> ", ""),
        ("/pipeline move top_p 3", "top_k(50) -> top_p(0.9)", "top_p(0.9) -> top_k(50)"),
        ("/pipeline param repetition_penalty scope context", ', scope="reply"', ""),
        ("/pipeline param 2 Window 64", "1.1", "1.1, window=64"),
        ("/pipeline set `top_k(3)→greedy`", DEFAULT_PIPELINE, "top_k(3) -> greedy"),
    ],
)
async def test_a_change_is_shown_used_and_undone(you, used, line, old, new):
    expected = DEFAULT_PIPELINE.replace(old, new)
    assert expected in (await you.command(line)).splitlines()
    assert await used() == expected
    assert DEFAULT_PIPELINE in await you.command("/pipeline undo")
    assert await used() == DEFAULT_PIPELINE
    assert "no change to undo" in await you.refusal("/pipeline undo")


async def test_temperature_zero_is_greedy_with_the_penalty(you, used):
    assert "greedy is now on" in await you.command("/settemp 0")
    assert await used() == DEFAULT_PIPELINE.replace("multinomial", "greedy")
    assert "Greedy is now off" in await you.command("/settemp 0.2")
    assert await used() == DEFAULT_PIPELINE.replace("0.7", "0.2")


async def test_a_bad_temperature_is_refused_and_a_decimal_comma_is_read(you, used):
    await you.command("/settemp 0,4")
    for value in ("nan", "inf", "-1", "hot", "1e999", "true", "0.5 0.6", "[1]"):
        assert "must be a number from 0 to 100" in await you.refusal(f"/settemp {value}")
    assert await used() == DEFAULT_PIPELINE.replace("0.7", "0.4")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/settemp", "Usage: /settemp VALUE"),
        ("/setemp 1", "Did you mean /settemp?"),
        ("/settopk 2.5", "a whole number"),
        ("/settopk 1,000", "could mean 1000 or 1.000"),
        ("/settopp 90", "from 0 to 1"),
        ("/setgreedy maybe", "true or false"),
        ("/pipeline nope", "takes one of: show, set"),
        ("/pipeline ad top_k(1)", "Did you mean /pipeline add?"),
        ("/pipeline show all", "takes no value"),
        ("/pipeline set top_k(5) -> topp(1)", "At character 13: There is no step called topp. Did"),
        ("/pipeline set greedy -> top_k(5)", "must be last"),
        ("/pipeline add top_k(1)->top_p(1)", "one step at a time"),
        ("/pipeline add top_k(1) -> top_p(1)", "one step at a time"),
        ("/pipeline add top_k", "as in top_k(50)"),
        ("/pipeline add top_k(1) 9", "from 1 to 5"),
        ("/pipeline param top_k p 1", "It takes k"),
        ("/pipeline param top_k k", "Usage: /pipeline param STEP NAME VALUE"),
        ("/strategies minp", "Did you mean min_p?"),
    ],
)
async def test_a_mistake_is_explained_and_changes_nothing(you, used, line, message):
    assert message in await you.refusal(line)
    assert await used() == DEFAULT_PIPELINE


async def test_a_missing_step_is_inserted_and_a_repeated_one_changes_first(you, used):
    await you.command("/pipeline set top_k(9) -> top_k(3)")
    for line in ("/settopp 0.5", "/setpenalty 2", "/settemp 3", "/settopk 7"):
        await you.command(line)
    assert await used() == (
        "temperature(3.0) -> repetition_penalty(2.0) -> top_k(7) -> top_k(3) -> top_p(0.5) "
        "-> multinomial"
    )


async def test_settemp_beside_dynamic_temperature_is_refused(you):
    await you.command("/pipeline set dynamic_temperature(0.5, 2)")
    assert "has dynamic_temperature" in await you.refusal("/settemp 1")


async def test_an_order_that_cannot_work_is_pointed_out(you):
    await you.command("/settopk 1")
    assert "Note: top_k(1) leaves one token" in await you.command("/pipeline move 2 4")


async def test_reset_goes_back_to_the_inherited_pipeline_and_can_be_undone(you, used):
    await you.command("/pipeline set greedy")
    assert "greedy" in await you.command("/pipeline edit")
    await you.command("/pipeline reset")
    assert await used() == DEFAULT_PIPELINE
    await you.command("/pipeline undo")
    assert await used() == "greedy"


async def test_changes_made_at_once_are_all_kept(app, used):
    lines = ("/settemp 2", "/settopk 3", "/settopp 0.4", "/pipeline remove repetition_penalty")
    await asyncio.gather(*(Typist(app).command(line) for line in lines))
    assert await used() == "temperature(2.0) -> top_k(3) -> top_p(0.4) -> multinomial"


async def test_strategies_explains_every_step_and_its_example_works(you, registry):
    listing = await you.command("/strategies")
    assert listing.index("top_k: ") < listing.index("plugin trick_steps.py") < listing.index("slow")
    for kind in registry.plugins[0].steps:
        explained = await you.command(f"/strategies {kind.name}")
        assert "From the built-in plugin" in explained and kind.credit in explained
        example = explained.partition("Example: ")[2].splitlines()[0]
        await you.command(f"/channel {kind.name}")
        assert kind.name in await you.command(example)
        # In one channel the examples add up, except for two that cannot stand beside a rewinder.
        await you.command("/channel general")
        if kind.name in ("beam_search", "power_sampling"):
            assert "ban_phrases cannot take tokens back" in await you.refusal(example)
        else:
            assert kind.name in await you.command(example)


@pytest.mark.slow
async def test_a_saved_pipeline_whose_plugin_is_gone_is_kept_until_it_returns(tmp_path, backend):
    file = write_plugin(tmp_path / "plugins" / "mine.py")
    async with running_app(tmp_path, backend, plugins_dir=file.parent) as app:
        you = Typist(app)
        await you.command("/pipeline set cutoff(0.2)")
        assert "Lowest probability kept" in await you.command("/strategies cutoff")
        await you.say("Before")

        write_plugin(file, "def apply", "def (")
        assert "failed mine.py: The earlier version stays" in await you.command("/plugins reload")
        await you.say("During")

        file.unlink()
        assert "mine.py" not in await you.command("/plugins reload")
        for line in ("Hello?", "/settemp 1"):
            assert "uses the step cutoff" in await you.refusal(line)
        for line in ("/pipeline show", "/settings"):
            assert "/pipeline reset" in await you.command(line)

        write_plugin(file, "le=1", "le=0.1")
        await you.command("/plugins reload")
        assert "no longer fits its plugin" in await you.refusal("Hello?")

        write_plugin(file)
        assert "loaded mine.py: cutoff" in await you.command("/plugins reload")
        await you.say("After")
    assert backend.requests[-1].pipeline == "cutoff(0.2) -> multinomial"
    assert backend.requests[-1].messages[0].text == "Before"
