"""What Discord shows catches up with what is stored: in a crowd, after an outage, after a start."""

import asyncio
import time

import pytest

from samplecord.bot.discord import connection, outbox, posting, retries, streaming
from samplecord.model.events import Failed
from support.discord_server import Fault, Permission, until

INTERRUPTED = "-# Interrupted by a restart."
STOPPED = "-# Stopped, because the bot is shutting down."


def break_discord(world, late=False):
    """Every write fails until `mend_discord`. If late, it takes effect all the same."""
    writes = ("send", "edit", "edit_response", "delete")
    world.faults.source = lambda route: Fault(503, late=late) if route in writes else None


def mend_discord(world):
    world.faults.source = lambda route: None


async def crowd(world, size):
    people = [world.add_member(f"Person {number}") for number in range(size)]
    return [await world.mention(person, world.general, "Hello", wait=False) for person in people]


async def stored(bot):
    return await bot.app.storage.deliveries.unfinished(f"discord:{bot.discord.client.user.id}")


async def until_stored(bot, count=1, is_final=True):
    async with asyncio.timeout(60):
        while True:
            contents = [left.content for left in await stored(bot)]
            if sum(bool(found and found.is_final == is_final) for found in contents) >= count:
                return
            await asyncio.sleep(0.002)


async def crash_and_start(world, bot):
    await bot.crash()
    mend_discord(world)
    await bot.start()
    await world.settle()
    assert not await stored(bot)


def outcomes(world, questions):
    return [[reply.content for reply in world.replies_to(question)] for question in questions]


@pytest.mark.slow
@pytest.mark.parametrize("size", [15, 30])
async def test_a_crowd_that_a_shutdown_had_no_time_for_is_told_after_the_start(
    world, bot, gate, monkeypatch, size
):
    monkeypatch.setattr(connection, "_LAST_EDITS_SECONDS", 0.1)
    questions = await crowd(world, size)
    await until_stored(bot, size, is_final=False)
    await until(lambda: len(world.general.from_bot) >= 2)
    await bot.stop()
    assert sum(message.content.endswith(STOPPED) for message in world.general.from_bot) < size
    await bot.start()
    await world.settle()
    assert outcomes(world, questions) == [[f"Before\n{STOPPED}"]] + [[STOPPED]] * (size - 1)
    assert all(message.buttons[0] == "Regenerate" for message in world.general.from_bot)


async def test_an_answer_that_waits_out_a_429_when_the_bot_is_killed_is_shown_whole(
    world, bot, gate
):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    world.faults.add("edit", Fault(429, retry_after=600))
    gate.set()
    await until_stored(bot)
    await until(lambda: world.faults.injected)
    await crash_and_start(world, bot)
    assert (reply.content, reply.buttons) == ("Before after", ["Regenerate", "Explain"])


@pytest.mark.slow
async def test_a_reply_is_completed_after_an_outage_of_any_length(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    break_discord(world)
    gate.set()
    # At the longest pause, this many tries take over a minute of real time.
    await until(lambda: world.faults.injected["503"] > 2 * len(retries.PAUSES) + 3)
    mend_discord(world)
    await world.settle()
    assert world.general.from_bot == [reply] and reply.content == "Before after"


@pytest.mark.slow
@pytest.mark.parametrize("nonce_is_forgotten", [False, True])
async def test_a_line_whose_posts_were_never_confirmed_gets_one_outcome_each_after_a_kill(
    world, bot, gate, monkeypatch, nonce_is_forgotten
):
    break_discord(world, late=True)
    questions = await crowd(world, 20)
    await until_stored(bot, 20, is_final=False)
    await until(lambda: len(world.general.from_bot) >= 2)
    await bot.crash()
    if nonce_is_forgotten:
        world.state.by_nonce.clear()
        monkeypatch.setattr(posting, "_NONCE_SECONDS", 0)
    mend_discord(world)
    await bot.start()
    await world.settle()
    shown = outcomes(world, questions)
    assert all(len(replies) == 1 and replies[0].endswith(INTERRUPTED) for replies in shown)
    assert len(world.general.from_bot) == 20


@pytest.mark.parametrize("token_expires", [False, True])
async def test_an_ask_that_is_killed_before_its_first_token_has_one_outcome(
    world, bot, token_expires
):
    bot.backend.script = lambda request: [asyncio.Event()]
    asked = await world.slash(world.ben, world.general, "ask", prompt="Hello", wait=False)
    await bot.first_message(world.general)
    asked.expired = token_expires
    await crash_and_start(world, bot)
    (reply,) = world.general.from_bot
    assert (reply.content, reply.buttons) == (INTERRUPTED, ["Regenerate"])


async def test_an_ask_whose_response_was_never_confirmed_has_one_outcome(world, bot, gate):
    world.faults.add("respond", Fault(429, retry_after=600, late=True))
    asked = await world.slash(world.ben, world.general, "ask", prompt="Hello", wait=False)
    await until(lambda: asked.messages)
    await crash_and_start(world, bot)
    assert world.general.from_bot == [asked.original] and asked.text == INTERRUPTED


@pytest.mark.slow
async def test_finished_answers_go_before_places_in_line(world, bot, monkeypatch):
    gates = [asyncio.Event() for _ in range(30)]
    bot.backend.script = lambda request: [gates[len(bot.backend.requests) - 1], "Done"]
    discord_answers, written, update = asyncio.Event(), [], streaming.ReplyStream.update

    async def held_update(stream, poster):
        await discord_answers.wait()
        written.append("answer" if stream.is_final else "status")
        return await update(stream, poster)

    monkeypatch.setattr(streaming.ReplyStream, "update", held_update)
    await crowd(world, 30)
    await until_stored(bot, 30, is_final=False)
    for gate in gates[:20]:
        gate.set()
    await until_stored(bot, 20)
    discord_answers.set()
    await until(lambda: len(written) > 21)
    # One write may have been on its way already.
    assert written[:21].count("answer") == 20
    for gate in gates:
        gate.set()


@pytest.mark.slow
async def test_places_in_line_take_at_most_a_quarter_of_a_channels_budget(world, bot, gate):
    start = time.monotonic()
    questions = await crowd(world, 30)
    await until(lambda: sum("Waiting" in reply.content for reply in world.general.from_bot) > 10)
    assert time.monotonic() - start >= 10 * 4 * outbox.EDIT_SECONDS
    gate.set()
    await world.settle()
    assert outcomes(world, questions) == [["Before after"]] * 30


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        (["Half", Failed("Out of memory.")], "Half\n⚠️ Out of memory."),
        ("One two three", "One two\n-# Cut off at the length limit of 2 tokens."),
        ("", "-# The model's reply was empty."),
    ],
)
async def test_errors_and_closing_notes_outlast_a_kill(world, stopped_bot, script, shown):
    await stopped_bot.start(max_tokens=2)
    stopped_bot.backend.script = lambda request: script
    break_discord(world)
    question = await world.mention(world.ben, world.general, "Hello", wait=False)
    await until_stored(stopped_bot)
    await crash_and_start(world, stopped_bot)
    assert outcomes(world, [question]) == [[shown]]


async def test_a_refusal_outlasts_a_kill(world, bot):
    break_discord(world)
    question = await world.mention(world.ben, world.general, wait=False)
    await until_stored(bot)
    await crash_and_start(world, bot)
    (reply,) = world.replies_to(question)
    assert "Write something" in reply.content and not reply.buttons


async def test_an_answer_that_was_stored_just_before_the_kill_is_not_called_interrupted(
    world, bot, gate, monkeypatch
):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    with monkeypatch.context() as patch:
        patch.setattr(streaming.ReplyStream, "save", lambda self: asyncio.sleep(0))
        break_discord(world)
        gate.set()
        await until(lambda: not bot.app.chat.replies.active(f"channel:{world.general.id}"))
        await bot.crash()
    mend_discord(world)
    await bot.start()
    await world.settle()
    assert reply.content == "Before after"


async def test_a_regeneration_takes_over_from_an_answer_that_is_not_yet_shown(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    break_discord(world)
    gate.set()
    await until_stored(bot)
    bot.backend.script = lambda request: "Anew"
    told = await world.slash(world.ben, world.general, "regenerate", wait=False)
    await until(lambda: told.text)
    mend_discord(world)
    await world.settle()
    assert world.general.from_bot == [reply] and reply.content == "Anew"


async def test_a_refused_reply_is_not_tried_again(world, bot):
    world.overwrite(world.general, world.bot, deny=Permission.SEND)
    await world.mention(world.ben, world.general, "Hello")
    tries = world.server.requests["send"]
    await crash_and_start(world, bot)
    assert world.server.requests["send"] == tries


async def test_a_reply_that_was_deleted_while_the_bot_was_off_is_not_posted_again(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    await bot.crash()
    await world.delete(reply, wait=False)
    await bot.start()
    await world.settle()
    assert not world.general.from_bot and not await stored(bot)


async def test_a_bug_in_showing_a_reply_ends_it_with_a_notice(world, bot, gate, monkeypatch):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    monkeypatch.setattr(streaming, "render_reply", lambda reply, heading: 1 / 0)
    await world.settle()
    _, notice = world.general.from_bot
    assert (reply.content, reply.buttons) == ("Before", ["Regenerate"])
    assert "Something went wrong" in notice.content
    assert "ZeroDivisionError" in world.errors.pop()


@pytest.mark.parametrize("deletion", ["person", "conversation", "channel", "age"])
async def test_deletion_reaches_text_that_is_not_yet_shown(world, bot, deletion):
    bot.backend.script = lambda request: ["swordfish", Failed("No.")]
    break_discord(world)
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await until_stored(bot)
    assert b"swordfish" in bot.stored_bytes
    delete, channel = bot.app.storage.delete, f"channel:{world.general.id}"
    await {
        "person": lambda: delete.person(f"user:{world.ben.id}", "no DMs"),
        "conversation": lambda: delete.conversation(channel),
        "channel": lambda: delete.location(channel),
        "age": lambda: delete.older_than(time.time()),
    }[deletion]()
    assert not any(left.content for left in await stored(bot))
    # The reply is still in memory, and showing it must not store it again.
    mend_discord(world)
    await world.settle()
    await bot.start()
    assert b"swordfish" not in bot.stored_bytes


async def test_forgetme_reaches_a_refusal_that_is_not_yet_shown(world, bot):
    break_discord(world)
    await world.mention(world.ben, world.general, wait=False)
    await until_stored(bot)
    await bot.app.storage.delete.person(f"user:{world.ben.id}", "no DMs")
    assert str(world.ben.id).encode() not in bot.stored_bytes
    mend_discord(world)


async def test_half_a_reply_loses_its_stop_button_even_if_its_turn_was_deleted(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    reply = await bot.first_message(world.general)
    break_discord(world)
    await bot.app.chat.conversations.reset(f"channel:{world.general.id}")
    await crash_and_start(world, bot)
    assert (reply.content, reply.buttons) == (INTERRUPTED, [])
