from pathlib import Path


async def test_the_settings_come_and_the_switches_stay(you, backend):
    for line in ("/settemp 0.3", "/setsystem Be a pirate.", "/setseed 5", "/playground true"):
        await you.command(line)
    await you.command("/channel other")
    for line in ("/setmaxtokens 9", "/setsystem My own"):
        await you.command(line)
    assert "seed: random → 5" in await you.command("/copysettings #General")
    assert Path("old-system-prompt.txt").read_text() == "My own"
    await you.say("Hello")
    request = backend.requests[-1]
    assert (request.system, request.seed) == ("Be a pirate.", 5)
    assert "temperature(0.3)" in request.pipeline
    assert "playground: false" in await you.command("/settings")
    await you.command("/server set max_tokens 33")
    assert "max_tokens: 33 (server)" in await you.command("/settings")
    assert "temperature(0.3)" not in await you.command("/pipeline undo")


async def test_a_thread_overrides_what_its_channel_would_give_it(you):
    await you.say("Hello")
    await you.command("/channel other")
    await you.command("/setseed 5")
    await you.command("/thread side")
    await you.command("/copysettings general")
    assert "seed: random (thread)" in await you.command("/settings")
    assert "already" in await you.command("/copysettings general")


async def test_a_mistyped_channel_clears_nothing(you):
    await you.command("/setseed 5")
    assert "no channel genral" in await you.refusal("/copysettings genral")
    assert "That is this channel" in await you.refusal("/copysettings general")
    assert "seed: 5" in await you.command("/settings")
