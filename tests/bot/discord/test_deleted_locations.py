"""What is stored goes when its channel or server does."""

import pytest

from support.discord_server import until


@pytest.fixture
async def channels(world, bot):
    """Each holds a message and a system prompt with its own word."""
    other = world.add_guild("Other")
    other.members[world.ana] = [world.add_role("Admins", 8, other)]
    channels = {
        "apricot": world.general,
        "bramble": world.add_thread(world.ben, world.general),
        "currant": world.random,
        "damson": world.add_channel("general", other),
    }
    for word, channel in channels.items():
        await world.slash(world.ana, channel, "setsystem", value=word)
        await world.ask(world.ana, channel, word)
    return channels


def kept(bot, channels):
    return [word for word in channels if word.encode() in bot.stored_bytes]


async def test_a_thread_a_channel_and_a_server_each_take_their_own(world, bot, channels):
    await world.delete_channel(channels["bramble"])
    assert kept(bot, channels) == ["apricot", "currant", "damson"]
    await world.delete_channel(world.random)
    assert kept(bot, channels) == ["apricot", "damson"]
    await world.remove_bot(world.guild)
    assert kept(bot, channels) == ["damson"]


async def test_a_channel_takes_its_threads_along(world, bot, channels):
    await world.delete_channel(world.general)
    assert kept(bot, channels) == ["currant", "damson"]


async def test_what_went_while_the_bot_was_away_is_removed_at_its_start(world, bot, channels):
    await bot.stop()
    await world.remove_bot(channels["damson"].guild, wait=False)
    await world.delete_channel(world.random, wait=False)
    world.state.set_archived(channels["bramble"], True)
    await bot.start()
    await until(bot.discord.client.is_ready)
    await world.settle()
    assert kept(bot, channels) == ["apricot", "bramble"]


async def test_an_outage_of_a_server_removes_nothing(world, bot, channels):
    world.guild.available = False
    world.gateway.dispatch("GUILD_DELETE", {"id": str(world.guild.id), "unavailable": True})
    await world.settle()
    await bot.start()
    await until(bot.discord.client.is_ready)
    await world.settle()
    assert kept(bot, channels) == list(channels)


async def test_a_channel_that_is_deleted_during_a_reply_leaves_nothing(world, bot, gate):
    await world.mention(world.ben, world.general, "apricot", wait=False)
    await until(lambda: world.general.from_bot)
    await world.delete_channel(world.general)
    assert b"apricot" not in bot.stored_bytes and b"Before" not in bot.stored_bytes
