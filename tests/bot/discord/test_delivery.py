"""Failing requests, missing permissions and repeated events."""

import asyncio
import time

import pytest

from samplecord.bot.discord import pacing, retries
from support.discord_server import Fault, Permission, until

PASSING = [Fault(503), Fault(503, late=True), Fault(0), Fault(0, late=True), Fault(429)]


@pytest.mark.parametrize("fault", PASSING, ids=str)
async def test_a_transient_fault_costs_nothing_and_repeats_nothing(world, bot, gate, fault):
    for route in ("send", "edit"):
        world.faults.add(route, fault)
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await until(lambda: world.general.from_bot)
    gate.set()
    await world.settle()
    assert [message.content for message in world.general.from_bot] == ["Before after"]
    assert world.faults.injected.total() == 2


@pytest.mark.parametrize("fault", [Fault(0), Fault(0, late=True), Fault(429)], ids=str)
async def test_an_interaction_is_answered_once_through_a_transient_fault(world, bot, fault):
    for route in ("respond", "edit_response"):
        world.faults.add(route, fault)
    asked = await world.slash(world.ben, world.general, "ask", prompt="Hello")
    world.faults.add("respond", fault)
    told = await world.slash(world.ana, world.general, "settemp", value="0.2")
    assert world.general.from_bot == [asked.original, told.original]
    assert asked.text == "You said: Hello" and "temperature(0.2)" in told.text


async def test_an_outage_in_mid_reply_is_made_up_for_by_the_last_edit(world, bot, gate):
    tries = len(retries.PAUSES) + 1
    world.faults.add("send", Fault(503, late=True), times=tries)
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await until(lambda: world.faults.injected["503"] == tries)
    gate.set()
    await world.settle()
    assert [message.content for message in world.general.from_bot] == ["Before after"]


@pytest.mark.slow
async def test_a_burst_of_requests_is_spread_out_under_the_global_limit(world, bot, monkeypatch):
    monkeypatch.setattr(pacing, "WINDOW_SECONDS", 0.4)
    start = time.monotonic()
    await asyncio.gather(*(bot.discord.client.fetch_channel(world.general.id) for _ in range(101)))
    assert time.monotonic() - start >= 2 * 0.4


async def test_typing_may_fail(world, bot):
    world.faults.add("typing", 503)
    assert (await world.ask(world.ben, world.general, "Hello")).content == "You said: Hello"


async def test_without_read_message_history_it_answers_in_a_plain_message(world, bot):
    world.overwrite(world.general, world.bot, deny=Permission.READ_HISTORY)
    await world.mention(world.ben, world.general, "Hello")
    (reply,) = world.general.from_bot
    assert reply.content == "You said: Hello" and reply.reply_to is None


async def test_without_send_messages_it_logs_why_and_ask_still_works(world, bot, gate, caplog):
    world.overwrite(world.general, world.bot, deny=Permission.SEND)
    await world.mention(world.ben, world.general, "Hello")
    assert not world.general.from_bot
    assert "Missing Permissions" in caplog.text and str(world.general.id) in caplog.text
    gate.set()
    asked = await world.slash(world.ben, world.general, "ask", prompt="Again")
    assert asked.text == "Before after"


async def test_ask_and_its_buttons_work_in_a_channel_that_the_bot_cannot_see(world, bot):
    world.overwrite(world.general, world.bot, deny=Permission.VIEW)
    asked = await world.slash(world.ben, world.general, "ask", prompt="Hello")
    bot.backend.script = lambda request: "x" * 2500
    await world.press(world.ben, asked.original, "Regenerate")
    first, second = world.general.from_bot
    assert first is asked.original and first.content + second.content == "x" * 2500


async def test_a_locked_thread_costs_that_reply_alone(world, bot):
    thread = world.add_thread(world.ben, world.general)
    thread.locked = True
    await world.mention(world.ana, thread, "Hello")
    assert not thread.from_bot
    assert (await world.ask(world.ana, world.general, "Hello")).content == "You said: Hello"


async def test_automod_is_named_and_the_stop_button_goes(world, bot, gate):
    world.state.blocked_words.append("after")
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await until(lambda: world.general.from_bot)
    gate.set()
    await world.settle()
    reply, notice = world.general.from_bot
    assert reply.content == "Before" and "Stop" not in reply.buttons
    assert "AutoMod blocked the rest" in notice.content


async def test_every_event_twice_and_ready_twice_give_one_reply(world, bot):
    world.faults.duplicate = lambda event: True
    world.gateway.send_ready(world.gateway.sessions[0])
    reply = await world.ask(world.ben, world.general, "Hello")
    await world.slash(world.ben, world.general, "ask", prompt="Hello")
    await world.press(world.ben, reply, "Regenerate")
    assert len(world.general.from_bot) == 2 and len(bot.backend.requests) == 3
    assert world.server.requests["register"] == 1
