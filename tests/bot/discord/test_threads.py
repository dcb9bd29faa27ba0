"""Threads and forum posts: the conversation with which each begins."""

from support.discord_server import Permission
from support.discord_server.entities import FORUM


async def test_thread_opens_its_own_conversation_with_the_channels_settings(world, reading_bot):
    await world.slash(world.ana, world.general, "settemp", value="0.25")
    await world.ask(world.ben, world.general, "In the channel")
    opened = await world.slash(world.ben, world.general, "thread", name="😀" * 120)
    thread = next(
        channel for channel in world.state.channels.values() if channel.mention in opened.text
    )
    await world.say(world.ben, thread, "In the thread")
    assert thread.parent is world.general and reading_bot.prompt == ["In the thread"]
    assert "temperature(0.25)" in reading_bot.backend.requests[-1].pipeline
    await world.slash(world.ana, thread, "settemp", value="1.5")
    assert "(thread)" in (await world.slash(world.ben, thread, "settings")).text
    assert "temperature(0.25)" in (await world.slash(world.ben, world.general, "settings")).text


async def test_thread_says_why_it_cannot_open_one(world, bot):
    world.overwrite(world.general, world.bot, deny=Permission.CREATE_THREADS)
    world.faults.add("open_thread", 503, after=1)
    post = world.add_thread(world.ben, world.add_channel("help", type=FORUM))
    for channel, reason in [
        (world.general, "Create Public Threads"),
        (world.random, "Discord did not open"),
        (post, "only in a text channel"),
        (world.dm(world.ben), "no threads"),
    ]:
        assert reason in (await world.slash(world.ben, channel, "thread")).text


async def test_a_thread_from_a_reply_begins_with_the_context_up_to_it(world, bot):
    start = await world.ask(world.ben, world.general, "One")
    await world.ask(world.ben, world.general, "Two")
    await world.ask(world.ben, world.add_thread(world.ben, world.general, start=start), "Aside")
    assert bot.prompt == ["One", "You said: One", "Aside"]
    await world.ask(world.ben, world.general, "Three")
    assert "Aside" not in bot.prompt


async def test_a_thread_from_a_persons_message_includes_it(world, reading_bot):
    earlier = await world.mention(world.ben, world.general, "One")
    start = await world.say(world.cho, world.general, "An idea")
    await world.ask(world.ben, world.general, "Two")
    thread = world.add_thread(world.ben, world.general, start=start)
    await world.ask(world.ben, thread, "Good?")
    assert reading_bot.prompt == ["One", "You said: One", "An idea", "Good?"]
    await world.delete(earlier, start)
    await world.ask(world.ben, thread, "Now?")
    assert not {"One", "An idea"} & set(reading_bot.prompt)


async def test_a_forum_post_is_a_conversation_that_starts_with_its_first_message(
    world, reading_bot
):
    forum = world.add_channel("help", type=FORUM)
    first, second = world.add_thread(world.ben, forum), world.add_thread(world.cho, forum)
    await world.say(world.ben, first, "My build fails")
    await world.ask(world.ben, first, "Ideas?")
    assert reading_bot.prompt == ["My build fails", "Ideas?"]
    await world.ask(world.cho, second, "Hello")
    assert reading_bot.prompt == ["Hello"]
