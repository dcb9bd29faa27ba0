"""Logging in, staying connected, and shutting down."""

import asyncio
import re
from urllib.parse import parse_qs, urlsplit

import discord
import pytest

from samplecord.bot.cli import doctor
from samplecord.bot.discord.account import DiscordError, look_up_account
from samplecord.config.schema import Config
from support.discord_server import Fault, Permission, until
from support.discord_server.entities import snowflake


@pytest.fixture(autouse=True)
def no_pause_between_logins(monkeypatch):
    """discord.py waits 5 s before each IDENTIFY but the first."""

    async def go_on(self, shard_id, *, initial=False):
        pass

    monkeypatch.setattr(discord.Client, "before_identify_hook", go_on)


async def test_it_registers_its_commands_and_prints_an_invite_link(world, stopped_bot, capsys):
    await stopped_bot.start()
    query = parse_qs(urlsplit(re.search(r"https://\S+", capsys.readouterr().out)[0]).query)
    assert query["client_id"] == [str(world.bot.id)]
    assert query["scope"] == ["bot applications.commands"]
    too_much = Permission.ADMINISTRATOR | Permission.MANAGE_CHANNELS | Permission.MANAGE_SERVER
    too_much |= Permission.MANAGE_MESSAGES
    assert int(query["permissions"][0]) == sum(Permission) - too_much
    assert {"ask", "settemp", "pipeline"} <= {command["name"] for command in world.state.commands}
    assert all(command["integration_types"] == [0] for command in world.state.commands)


async def test_it_runs_even_if_its_commands_cannot_be_registered(world, stopped_bot, caplog):
    world.faults.add("register", 403)
    await stopped_bot.start()
    assert "commands were not updated" in caplog.text
    assert await world.ask(world.ben, world.general, "Hello")


async def test_a_wrong_token_and_no_network_each_name_the_remedy(world):
    with pytest.raises(DiscordError, match="Reset Token"):
        await look_up_account("wrong")
    world.faults.source = lambda route: Fault(0)
    with pytest.raises(DiscordError, match=r"cannot be reached .* Check the network"):
        await look_up_account(world.state.token)


@pytest.mark.parametrize(
    ("token", "content_intent", "verdicts", "remedy"),
    [
        (None, True, ["ok", "ok"], "Invite: https://"),
        (None, False, ["ok", "warn"], "developer portal"),
        ("wrong", True, ["FAIL", "skip"], "Reset Token"),
    ],
)
async def test_doctor_checks_the_token_and_the_intent(
    world, capsys, token, content_intent, verdicts, remedy
):
    world.state.content_intent, token = content_intent, token or world.state.token
    await doctor._check_discord(doctor._Report(), Config(discord_token=token))
    output = capsys.readouterr().out
    assert [line.split()[0] for line in output.splitlines()] == verdicts
    assert remedy in output and token not in output
    assert not world.gateway.counts


@pytest.mark.parametrize("code", [None, 1000, 1001, 4000, 4009, "reconnect"])
async def test_after_a_drop_it_resumes_and_misses_nothing(world, bot, gate, code):
    await world.mention(world.ben, world.general, "Before the drop", wait=False)
    await until(lambda: world.general.from_bot)
    world.gateway.ask_to_reconnect() if code == "reconnect" else world.gateway.drop(code)
    gate.set()
    await world.mention(world.ben, world.random, "During the drop")
    for channel in (world.general, world.random):
        assert [message.content for message in channel.from_bot] == ["Before after"]
    assert (world.gateway.counts["identify"], world.gateway.counts["resume"]) == (1, 1)


async def test_after_a_lost_session_it_identifies_again(world, bot):
    await world.ask(world.ben, world.general, "One")
    world.gateway.forget_sessions()
    await world.settle()
    await world.ask(world.ben, world.general, "Two")
    assert bot.prompt == ["One", "You said: One", "Two"]
    assert world.gateway.counts["identify"] == 2 and world.server.requests["register"] == 1


@pytest.mark.slow
async def test_a_failed_first_connection_is_tried_again(world, stopped_bot):
    world.faults.add("gateway", 503)
    await stopped_bot.start()
    assert await world.ask(world.ben, world.general, "Hello")
    # discord.py's own report of the failure.
    assert all("Attempting a reconnect" in line for line in world.errors)
    world.errors.clear()


@pytest.mark.parametrize(("code", "message"), [(4004, "Reset Token"), (4013, "code 4013")])
async def test_a_final_close_code_ends_the_bot_without_a_login_loop(
    world, stopped_bot, code, message
):
    world.gateway.refusals += [code] * 3
    with pytest.raises(DiscordError, match=message):
        await stopped_bot.start()
    assert world.gateway.counts["identify"] == 1


async def test_a_refused_intent_is_done_without(world, stopped_bot, caplog):
    world.state.content_intent = True
    world.gateway.refusals.append(4014)
    await stopped_bot.start()
    assert "Going on without it" in caplog.text
    assert "developer portal" in (await world.slash(world.ana, world.general, "listen")).text


async def test_it_shards_when_discord_asks_and_finishes_the_reply_in_flight(world, bot, gate):
    other_shard = snowflake(age=60) & ~(1 << 22) | ~world.guild.id & 1 << 22
    far = world.add_guild("Far", id=other_shard)
    far.members[world.ben] = []
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await until(lambda: world.general.from_bot)
    world.gateway.shards_needed = 2
    world.gateway.forget_sessions()
    await until(lambda: world.gateway.is_connected)
    gate.set()
    await world.settle()
    assert world.general.from_bot[0].content == "Before after"
    world.gateway.drop(4000)
    for channel in (world.random, world.add_channel("far", far), world.dm(world.ben)):
        assert (await world.ask(world.ben, channel, "Hello")).content == "Before after"


async def test_shutdown_lets_a_reply_finish_and_turns_newcomers_away(world, stopped_bot, gate):
    await stopped_bot.start(shutdown_seconds=60)
    await world.mention(world.ben, world.general, "Hello", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    stopping = asyncio.create_task(stopped_bot.stop())
    await until(lambda: stopped_bot.app.chat.replies._closing)
    await world.mention(world.cho, world.random, "Me too", wait=False)
    (refusal,) = await until(lambda: world.random.from_bot)
    gate.set()
    await stopping
    assert reply.content == "Before after" and "shutting down" in refusal.content


async def test_shutdown_marks_what_cannot_finish_and_it_can_go_on_later(world, bot, gate):
    for person in (world.ben, world.cho):
        await world.mention(person, world.general, "Hello", wait=False)
    await until(lambda: len(world.general.from_bot) == 2)
    await bot.start()
    written, waiting = sorted(world.general.from_bot, key=lambda message: message.reply_to.id)
    assert written.content == "Before\n-# Stopped, because the bot is shutting down."
    assert waiting.content == "-# Stopped, because the bot is shutting down."
    gate.set()
    await world.press(world.ben, written, "Continue")
    await world.press(world.cho, waiting, "Regenerate")
    assert written.content == waiting.content == "Before after"


async def test_a_crash_in_a_regeneration_brings_the_old_answer_back(world, bot):
    reply = await world.ask(world.ben, world.general, "Hello")
    bot.backend.script = lambda request: ["Half", asyncio.Event()]
    await world.press(world.ben, reply, "Regenerate", wait=False)
    await until(lambda: reply.content == "Half")
    await bot.crash()
    await bot.start()
    await world.settle()
    assert reply.content == "You said: Hello\n-# Interrupted by a restart."
    assert reply.buttons == ["Regenerate", "Explain"]
    edits = len(reply.versions)
    await bot.start()
    await world.settle()
    assert len(reply.versions) == edits


async def test_replies_that_a_crash_cut_off_are_marked_at_the_next_start(world, bot):
    gate = asyncio.Event()
    bot.backend.script = lambda request: [request.messages[-1].text.strip("?"), gate, " after"]
    await world.mention(world.ben, world.general, "Before", wait=False)
    unanswered = await world.mention(world.ben, world.random, "?", wait=False)
    await bot.first_message(world.general)
    await until(lambda: len(bot.backend.requests) == 2)
    await bot.crash()
    await bot.start()
    await world.settle()
    (half,), (notice,) = world.general.from_bot, world.replies_to(unanswered)
    assert half.content == "Before\n-# Interrupted by a restart."
    assert notice.content == "-# Interrupted by a restart."
    gate.set()
    for message in (half, notice):
        await world.press(world.ben, message, "Regenerate")
    assert (half.content, notice.content) == ("Before after", "after")


@pytest.mark.parametrize("shards", [1, 2])
async def test_it_is_not_healthy_while_the_gateway_is_down(world, stopped_bot, monkeypatch, shards):
    monkeypatch.setattr(discord.backoff.ExponentialBackoff, "delay", lambda self: 0.01)
    world.gateway.shards_needed = shards
    await stopped_bot.start()
    await until(lambda: stopped_bot.discord.is_connected)
    world.faults.source = lambda route: Fault(503) if route == "gateway" else None
    world.gateway.drop()
    await until(lambda: world.faults.injected)
    assert not stopped_bot.discord.is_connected
    world.faults.source = lambda route: None
    await until(lambda: stopped_bot.discord.is_connected)
    # discord.py's own reports of the failures.
    assert all("Attempting a reconnect" in line for line in world.errors)
    world.errors.clear()
