"""The program as an operator runs it: its own process, the real worker and the real model."""

import signal

import pytest

from support.discord_process import bot_process
from support.models import SMOL

QUESTION = "What is the sea?"

pytestmark = pytest.mark.slow


async def test_the_real_model_talks_through_discord(world, tmp_path):
    (tmp_path / "samplecord.toml").write_text(
        'device = "cpu"\npipeline = "greedy"\nmax_tokens = 16\nshutdown_seconds = 0\n'
        'log_level = "debug"\n'
    )

    async def ask(channel, text):
        question = await world.mention(world.ben, channel, text, wait=False)
        (reply,) = await bot.until(lambda: world.replies_to(question))
        await bot.until(lambda: "Regenerate" in reply.buttons)
        return reply.content.partition("\n-# ")[0]

    async def command(channel, name, **options):
        answer = await world.slash(world.ana, channel, name, wait=False, **options)
        await bot.until(lambda: answer.text)
        assert "⚠️" not in answer.text

    async with bot_process(world, tmp_path, "--model", SMOL) as bot:
        await bot.until(lambda: world.gateway.is_connected)
        await ask(world.general, "Remember this: my cat is called Pumpkin.")
        assert "Pumpkin" in await ask(world.general, "What is my cat called?")

        plain, hot = world.add_channel("plain"), world.add_channel("hot")
        await command(hot, "settemp", value="3")
        await command(hot, "setseed", value="1")
        usual = await ask(plain, QUESTION)
        assert await ask(hot, QUESTION) != usual
        assert await ask(world.random, QUESTION) == usual

        # At this temperature the end token is as unlikely as any other.
        await command(hot, "setmaxtokens", value="3000")
        question = await world.mention(world.ben, hot, "Go on.", wait=False)
        (reply,) = await bot.until(lambda: world.replies_to(question))
        await bot.until(lambda: len(reply.versions) > 1)
        assert len(reply.versions[1]) > len(reply.versions[0])
        bot.process.send_signal(signal.SIGTERM)
        assert await bot.process.wait() == 0

    last = hot.from_bot[-1]
    assert last.content.endswith("the bot is shutting down.") and "Continue" in last.buttons
    assert f"client_id={world.bot.id}" in bot.output
    for unwanted in (world.state.token, "Pumpkin", "ERROR", "Traceback", "Unclosed"):
        assert unwanted not in bot.output


async def test_a_wrong_token_is_one_line_before_any_model_is_loaded(world, tmp_path):
    async with bot_process(world, tmp_path, "--model", tmp_path, token="not-the-token") as bot:
        assert await bot.process.wait() == 1
    (line,) = bot.output.splitlines()
    assert "Reset Token" in line and "not-the-token" not in line
