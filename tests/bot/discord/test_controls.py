"""Stop, Regenerate and Continue, the ids of controls, and the position in line."""

import asyncio

import pytest

from support.discord_server import Fault, until
from support.discord_server.entities import COMPONENT
from support.scripted import ScriptedBackend


async def test_stop_keeps_the_text_and_continue_finishes_it(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    await world.press(world.ben, reply, "Stop")
    assert (reply.content, reply.buttons) == (
        "Before\n-# Stopped.",
        ["Regenerate", "Continue", "Explain"],
    )
    gate.set()
    await world.press(world.ben, reply, "Continue")
    assert (reply.content, reply.buttons) == ("Before after", ["Regenerate", "Explain"])
    assert bot.backend.requests[-1].prefix == (0,)


async def test_a_reply_cut_at_the_length_limit_says_so(world, bot):
    await world.slash(world.ana, world.general, "setmaxtokens", value="2")
    reply = await world.ask(world.ben, world.general, "Hello")
    assert reply.content == "You said:\n-# Cut off at the length limit of 2 tokens."
    assert "Continue" in reply.buttons


async def test_regenerate_uses_the_new_setting_and_removes_surplus_parts(world, bot):
    scripts = iter(["x" * 4500, "Short", "Next"])
    bot.backend.script = lambda request: next(scripts)
    first = await world.ask(world.ben, world.general, "Hello")
    last = world.general.from_bot[-1]
    told = await world.slash(world.ana, world.general, "settemp", value="1.3")
    await world.press(world.ben, last, "Regenerate")
    assert world.general.from_bot == [first, told.original] and first.content == "Short"
    assert "temperature(1.3)" in bot.backend.requests[-1].pipeline
    await world.ask(world.ben, world.general, "And?")
    assert bot.prompt == ["Hello", "Short", "And?"]


async def test_the_regenerate_command_takes_a_link(world, bot):
    old = await world.ask(world.ben, world.general, "One")
    new = await world.ask(world.ben, world.general, "Two")
    bot.backend.script = lambda request: "Again"
    told = await world.slash(world.ben, world.general, "regenerate", reply=old.link)
    elsewhere = await world.slash(world.ben, world.random, "regenerate", reply=new.link)
    assert told.private and (old.content, new.content) == ("Again", "You said: Two")
    assert "not a reply of mine in this conversation" in elsewhere.text


async def test_two_quick_presses_make_one_regeneration(world, bot, gate):
    gate.set()
    reply = await world.ask(world.ben, world.general, "Hello")
    gate.clear()
    presses = [await world.press(world.ben, reply, "Regenerate", wait=False) for _ in range(2)]
    await until(lambda: any("still being written" in press.text for press in presses))
    gate.set()
    await world.settle()
    assert len(bot.backend.requests) == 2 and reply.content == "Before after"


async def test_an_old_thread_and_its_buttons_work_after_a_restart(world, bot):
    thread = world.add_thread(world.ben, world.general)
    await world.slash(world.ana, world.general, "settemp", value="0.3")
    await world.slash(world.ana, thread, "setmaxtokens", value="2")
    cut = await world.ask(world.ben, thread, "One")
    world.state.set_archived(thread, True)
    await bot.start()
    later = await world.ask(world.ben, thread, "Two")
    request = bot.backend.requests[-1]
    assert bot.prompt == ["One", "You said:", "Two"]
    assert "temperature(0.3)" in request.pipeline and request.max_tokens == 2
    await world.press(world.ben, cut, "Continue")
    assert cut.content == "You said: One"
    bot.backend.script = lambda request: "Anew"
    await world.press(world.ben, later, "Regenerate")
    assert later.content == "Anew"


async def test_a_reply_in_an_archived_thread_is_replaced_by_a_new_message(world, bot):
    thread = world.add_thread(world.ben, world.general)
    old = await world.ask(world.ben, thread, "One")
    world.state.set_archived(thread, True)
    bot.backend.script = lambda request: "Anew"
    await world.press(world.ben, old, "Regenerate")
    assert [message.content for message in thread.from_bot] == ["Anew"]


async def test_a_reply_that_is_too_old_to_edit_is_replaced_by_a_new_message(world, bot):
    old = await world.ask(world.ben, world.general, "One")
    world.faults.add("edit", Fault(400, 30046))
    bot.backend.script = lambda request: "Anew"
    await world.press(world.ben, old, "Regenerate")
    assert [message.content for message in world.general.from_bot] == ["Anew"]
    await world.ask(world.ben, world.general, "Two")
    assert bot.prompt == ["One", "Anew", "Two"]


async def test_custom_ids_keep_the_form_that_posted_messages_hold(world, bot):
    reply = await world.ask(world.ben, world.general, "One")
    ids = [control["custom_id"] for control in reply.controls]
    assert ids == ["regenerate?reply=#2&-=0", "explain?reply=#2&-=1"]
    data = {"custom_id": "settemp?-=0&%3D=value", "component_type": 3, "values": ["0.25"]}
    chosen = await world.send_interaction(COMPONENT, world.ana, world.general, data, reply)
    assert "temperature(0.25)" in chosen.text


async def test_a_press_is_answered_even_if_its_button_or_command_is_gone(world, bot):
    reply = await world.ask(world.ben, world.general, "One")
    for custom_id, answer in [("stop?reply=#2&-=0", "⚠️"), ("gone?-=0", "no command /gone")]:
        data = {"custom_id": custom_id, "component_type": 2}
        pressed = await world.send_interaction(COMPONENT, world.ben, world.general, data, reply)
        assert pressed.private and answer in pressed.text


async def test_no_view_or_form_stays_in_memory(world, bot):
    assert (await world.ask(world.ben, world.general, "One")).buttons
    assert (await world.slash(world.ana, world.general, "pipeline edit")).modal
    store = bot.discord.client._connection._view_store
    assert not (store._views or store._synced_message_views or store._modals)


async def test_a_button_on_a_forgotten_reply_says_so(world, bot):
    reply = await world.ask(world.ben, world.general, "One")
    await world.slash(world.ana, world.general, "reset", confirm=True)
    await world.ask(world.ben, world.general, "Two")
    pressed = await world.press(world.ben, reply, "Regenerate")
    assert pressed.private and "has been deleted" in pressed.text


@pytest.mark.slow
async def test_a_waiting_request_shows_its_position_and_can_be_stopped(world, stopped_bot):
    gate = asyncio.Event()
    await stopped_bot.start(ScriptedBackend(lambda request: ["Busy", gate], max_concurrent=1))
    channels = [world.general, world.random, world.add_channel("third")]
    for person, channel in zip([world.ana, world.ben, world.cho], channels, strict=True):
        await world.mention(person, channel, "Hello", wait=False)
        await until(lambda channel=channel: channel.from_bot)
    _, (second,), (third,) = (channel.from_bot for channel in channels)
    assert third.content == "-# Waiting in line: number 2."
    await world.press(world.ben, second, "Stop", wait=False)
    await until(lambda: third.content == "-# Waiting in line: number 1.")
    gate.set()
    await world.settle()
    assert (second.content, third.content) == ("-# Stopped.", "Busy")


@pytest.mark.slow
async def test_one_persons_flood_does_not_hold_up_another(world, stopped_bot):
    gate = asyncio.Event()
    backend = ScriptedBackend(lambda request: [gate, "Done"], max_concurrent=1)
    await stopped_bot.start(backend)
    flood = [await world.mention(world.ben, world.general, "Ben", wait=False) for _ in range(20)]
    await until(lambda: len(world.general.from_bot) == 19)
    await world.mention(world.cho, world.random, "Cho", wait=False)
    await until(lambda: world.random.from_bot)
    gate.set()
    await world.settle()
    assert [request.messages[-1].text for request in backend.requests] == [
        "Ben",
        "Cho",
        "Ben",
        "Ben",
    ]
    answers = [reply.content for message in flood for reply in world.replies_to(message)]
    assert answers[:3] == ["Done"] * 3 and len(answers) == 20
    assert all("Please wait for a reply" in answer for answer in answers[3:])
