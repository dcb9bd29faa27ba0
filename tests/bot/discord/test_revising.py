"""Discord's messages follow an undo, an edit and a page turn. Forms, questions and votes."""

import asyncio

import pytest

from support.discord_server import Fault, until
from support.discord_server.entities import Permission


def answers(bot, *texts):
    scripts = iter(texts)
    bot.backend.script = lambda request: next(scripts, "More")


async def context(world, bot):
    await world.ask(world.ben, world.general, "Next")
    return bot.prompt[:-1]


async def test_buttons_page_through_long_and_short_versions_after_a_restart(world, bot):
    answers(bot, "x" * 2500, "Short")
    first = await world.ask(world.ben, world.general, "Hello")
    await world.press(world.ben, world.general.from_bot[-1], "Regenerate")
    assert first.buttons == ["◀", "2/2", "▶", "Regenerate", "Explain"]
    await bot.start()
    assert "Only the person who asked" in (await world.press(world.cho, first, "◀")).text
    await world.press(world.ben, first, "◀")
    _, rest = world.general.from_bot
    assert first.content + rest.content == "x" * 2500 and "1/2" in rest.buttons
    await world.press(world.ben, rest, "▶")
    assert world.general.from_bot == [first] and first.content == "Short"
    assert await context(world, bot) == ["Hello", "Short"]


async def test_two_quick_page_turns_leave_one_set_of_messages(world, bot):
    answers(bot, "x" * 2500, "Short")
    first = await world.ask(world.ben, world.general, "Hello")
    await world.slash(world.ben, world.general, "regenerate")
    await world.press(world.ben, first, "◀", wait=False)
    await world.press(world.ana, first, "◀")
    assert "".join(message.content for message in world.general.from_bot) == "x" * 2500


async def test_an_edit_is_labelled_and_pings_nobody(world, bot):
    reply = await world.ask(world.ben, world.general, "Hello")
    told = await world.slash(world.ben, world.general, "edit", text="Hi @everyone")
    assert told.private and not reply.pinged
    assert reply.content == "Hi @everyone\n-# Edited by a person."
    assert "Explain" not in reply.buttons
    await world.press(world.ben, reply, "◀")
    assert reply.content == "You said: Hello" and "Explain" in reply.buttons


async def test_the_form_edits_the_reply_that_it_was_opened_for(world, bot):
    reply = await world.ask(world.ben, world.general, "Hello")
    opened = await world.slash(world.ben, world.general, "edit")
    assert opened.inputs[0]["value"] == "You said: Hello"
    later = await world.ask(world.ben, world.general, "Later")
    await world.submit(opened, "One\nTwo")
    assert reply.content.startswith("One\nTwo\n") and later.content == "You said: Later"
    assert (await world.menu(world.ben, reply, "Edit")).inputs[0]["value"] == "One\nTwo"


async def test_undo_deletes_every_part_and_the_quote(world, bot):
    answers(bot, "Kept", "x" * 4500)
    kept = await world.ask(world.ben, world.general, "One")
    remark = await world.say(world.cho, world.general, "A remark")
    await world.mention(world.ben, world.general, "Two", reply_to=remark)
    told = await world.slash(world.ben, world.general, "undo")
    assert told.private and "stays here" in told.text
    assert world.general.from_bot == [kept] and b"A remark" not in bot.stored_bytes
    assert await context(world, bot) == ["One", "Kept"]


async def test_undo_deletes_the_answer_to_a_command(world, bot):
    await world.slash(world.ben, world.general, "ask", prompt="Hello")
    await world.slash(world.ben, world.general, "undo")
    assert not world.general.from_bot


async def test_undo_ends_a_reply_that_is_being_written(world, bot):
    answers(bot, ["Half", asyncio.Event()])
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await bot.first_message(world.general)
    await world.slash(world.ben, world.general, "undo")
    assert not world.general.from_bot and await context(world, bot) == []


@pytest.mark.parametrize(
    ("command", "options", "shown"),
    [("undo", {}, []), ("edit", {"text": "Mine"}, ["Mine\n-# Edited by a person."])],
)
async def test_a_change_that_an_outage_and_a_crash_held_up_is_made_at_the_next_start(
    world, bot, command, options, shown
):
    await world.ask(world.ben, world.general, "Hello")
    for route in ("edit", "delete"):
        world.faults.add(route, Fault(0), times=10_000)
    told = await world.slash(world.ben, world.general, command, wait=False, **options)
    await until(lambda: told.text)
    await bot.crash()
    world.faults.clear()
    await bot.start()
    await bot.settle()
    assert [message.content for message in world.general.from_bot] == shown


async def test_reset_asks_first_and_only_once(world, bot):
    await world.ask(world.ben, world.general, "Hello")
    asked = await world.slash(world.ana, world.general, "reset")
    assert asked.private and "cannot be undone" in asked.text
    await world.press(world.ana, asked.original, "Cancel")
    assert not asked.original.buttons and len(await context(world, bot)) == 2

    asked = await world.slash(world.ana, world.general, "reset")
    await bot.start()
    done = await world.press(world.ana, asked.original, "Delete it")
    assert "cleared" in done.text and not done.private and not asked.original.buttons
    assert await context(world, bot) == []
    assert "cleared" in (await world.slash(world.ana, world.general, "reset", confirm=True)).text


async def test_a_system_prompt_by_form_and_by_file(world, bot):
    await world.submit(await world.slash(world.ana, world.general, "system edit"), "One\n\nTwo")
    await world.ask(world.ben, world.general, "Hello")
    assert bot.backend.requests[-1].system == "One\n\nTwo"
    file = ("prompt.txt", b"A line.\r\n" * 600)
    await world.slash(world.ana, world.general, "system import", file=file)
    assert "/system import" in (await world.slash(world.ana, world.general, "system edit")).text
    (whole,) = (await world.slash(world.ana, world.general, "system show")).files
    assert whole.data == (b"A line.\n" * 600).strip()


async def test_settings_are_copied_only_from_where_the_person_can_see(world, bot):
    async def copy(channel):
        return (await world.slash(world.ana, world.general, "copysettings", channel=channel)).text

    await world.slash(world.ana, world.random, "setsystem", value="Hush")
    world.overwrite(world.random, world.ana, deny=Permission.VIEW)
    foreign = world.add_channel("foreign", world.add_guild("Away"))
    for name in (world.random.mention, "#random", foreign.mention, "nowhere"):
        assert "You can see no channel" in await copy(name)
    world.overwrite(world.random, world.ana)
    assert "→ Hush" in await copy(world.random.mention)
    assert "already" in await copy("Random")


async def test_a_transcript_goes_to_the_manager_alone(world, bot):
    await world.ask(world.ben, world.general, "Hello")
    told = await world.slash(world.ana, world.general, "transcript")
    assert told.private and b"Ben\n    Hello" in told.files[0].data


async def test_a_duel_is_blind_and_its_votes_survive_a_restart(world, bot):
    await world.slash(world.ana, world.general, "voting on", pipelines="top_k(1) | top_k(2)")
    duel = (await world.slash(world.ben, world.general, "duel", prompt="Hi @everyone")).original
    assert not duel.private and not duel.pinged
    assert "top" not in duel.content + str(duel.components)
    assert (await world.press(world.ben, duel, "A is better")).private
    await bot.start()
    assert "already voted" in (await world.press(world.ben, duel, "B is better")).text
    await world.press(world.cho, duel, "Tie")
    assert "Only the person who asked" in (await world.press(world.cho, duel, "Reveal")).text
    revealed = await world.press(world.ben, duel, "Reveal")
    assert not revealed.private and "A 1, B 0, tie 1" in revealed.text and "top_k" in revealed.text
    assert (await world.press(world.cho, duel, "Reveal")).private
    assert "2 votes" in (await world.slash(world.cho, world.general, "ranking")).text


async def test_long_replies_in_a_duel_are_shown_whole_above_the_buttons(world, bot):
    answers(bot, "x" * 3500, "y" * 3500)
    await world.slash(world.ana, world.general, "voting on")
    duel = await world.slash(world.ben, world.general, "duel", prompt="Hi")
    assert duel.text.count("x") >= 3500 and duel.text.count("y") >= 3500 and not duel.files
    assert [message for message in duel.messages if message.buttons] == duel.messages[-1:]
