"""What is stored goes when its channel or server does."""

import pytest

from support.discord_server import until


@pytest.fixture
async def places(world, bot):
    """Each holds a message and a system prompt with its own word."""
    other = world.add_guild("Other")
    other.members[world.ana] = [world.add_role("Admins", 8, other)]
    places = {
        "apricot": world.general,
        "bramble": world.add_thread(world.ben, world.general),
        "currant": world.random,
        "damson": world.add_channel("general", other),
    }
    for word, place in places.items():
        await world.slash(world.ana, place, "setsystem", value=word)
        await world.ask(world.ana, place, word)
    return places


def kept(bot, places):
    return [word for word in places if word.encode() in bot.stored_bytes]


async def test_a_thread_a_channel_and_a_server_each_take_their_own(world, bot, places):
    await world.delete_channel(places["bramble"])
    assert kept(bot, places) == ["apricot", "currant", "damson"]
    await world.delete_channel(world.random)
    assert kept(bot, places) == ["apricot", "damson"]
    await world.remove_bot(world.guild)
    assert kept(bot, places) == ["damson"]


async def test_a_channel_takes_its_threads_along(world, bot, places):
    await world.delete_channel(world.general)
    assert kept(bot, places) == ["currant", "damson"]


async def test_what_went_while_the_bot_was_away_is_removed_at_its_start(world, bot, places):
    await bot.stop()
    await world.remove_bot(places["damson"].guild, wait=False)
    await world.delete_channel(world.random, wait=False)
    world.state.set_archived(places["bramble"], True)
    await bot.start()
    await until(bot.discord.client.is_ready)
    await world.settle()
    assert kept(bot, places) == ["apricot", "bramble"]


async def test_an_outage_of_a_server_removes_nothing(world, bot, places):
    world.guild.available = False
    world.gateway.dispatch("GUILD_DELETE", {"id": str(world.guild.id), "unavailable": True})
    await world.settle()
    await bot.start()
    await until(bot.discord.client.is_ready)
    await world.settle()
    assert kept(bot, places) == list(places)


async def test_a_channel_that_is_deleted_during_a_reply_leaves_nothing(world, bot, gate):
    await world.mention(world.ben, world.general, "apricot", wait=False)
    await until(lambda: world.general.from_bot)
    await world.delete_channel(world.general)
    assert b"apricot" not in bot.stored_bytes and b"Before" not in bot.stored_bytes
