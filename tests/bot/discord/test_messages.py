"""Which plain messages get an answer, and how their text is read."""

import asyncio

import pytest

from support.discord_server import until
from support.discord_server.entities import PIN_NOTICE


async def test_a_mention_gets_a_reply_and_a_follow_up_remembers_it(world, bot):
    first = await world.ask(world.ben, world.general, "Hello")
    await world.ask(world.ben, world.general, "And then?")
    assert first.content == "You said: Hello"
    assert bot.prompt == ["Hello", "You said: Hello", "And then?"]


async def test_a_reply_to_the_bot_needs_no_mention(world, bot):
    first = await world.ask(world.ben, world.general, "Hello")
    again = await world.say(world.cho, world.general, "Really?", reply_to=first)
    assert [message.content for message in world.replies_to(again)] == ["You said: Really?"]


async def test_ask_is_answered_in_public_and_joins_the_conversation(world, bot):
    asked = await world.slash(world.ben, world.general, "ask", prompt="Why?")
    await world.ask(world.ben, world.general, "Sure?")
    assert asked.text == "You said: Why?" and not asked.private
    assert bot.prompt == ["Why?", "You said: Why?", "Sure?"]


async def test_a_dm_is_answered_only_for_someone_who_shares_a_server(world, bot):
    stranger = world.add_user("Sam")
    for person in (world.ben, stranger):
        await world.say(person, world.dm(person), "Psst")
    refused = await world.slash(stranger, world.dm(stranger), "ask", prompt="Psst")
    assert world.dm(world.ben).from_bot[0].content == "You said: Psst"
    assert "share a server" in world.dm(stranger).from_bot[0].content
    assert "share a server" in refused.text
    assert len(bot.backend.requests) == 1


async def test_dms_end_when_the_bot_leaves_the_shared_server(world, bot):
    await world.say(world.ben, world.dm(world.ben), "One")
    await world.remove_bot(world.guild)
    await world.say(world.ben, world.dm(world.ben), "Two")
    assert "share a server" in world.dm(world.ben).from_bot[-1].content


async def test_it_types_until_the_first_words_come(world, bot):
    gate = asyncio.Event()
    bot.backend.script = lambda request: [gate, "There."]
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await until(lambda: world.general.typing_count)
    assert not world.general.from_bot
    gate.set()
    await world.settle()
    assert world.general.from_bot[0].content == "There."


async def test_a_message_that_arrives_blank_gets_a_one_line_hint(world, bot):
    reply = await world.ask(world.ben, world.general, "Hello")
    own_role = world.guild.members[world.bot][0]
    unpinged = await world.say(world.ben, world.general, "More", reply_to=reply, ping=False)
    by_role = await world.say(world.ben, world.general, f"{own_role.mention} more")
    for message in (unpinged, by_role):
        (hint,) = world.replies_to(message)
        assert "can't read that message" in hint.content and "\n" not in hint.content
    assert len(bot.backend.requests) == 1


async def test_with_the_intent_those_messages_are_answered(world, reading_bot):
    own_role = world.guild.members[world.bot][0]
    await world.say(world.ben, world.general, f"{own_role.mention} one")
    await world.say(world.ben, world.general, "two", reply_to=world.general.from_bot[0], ping=False)
    assert reading_bot.prompt == ["one", "You said: one", "two"]


async def test_a_bare_mention_gets_a_pointer(world, bot):
    greeting = (await world.ask(world.ben, world.general)).content
    assert "Three things to try" in greeting and "/help" in greeting
    assert not bot.backend.requests


@pytest.mark.parametrize("content_intent", [False, True])
async def test_announcements_bots_and_webhooks_get_silence(world, stopped_bot, content_intent):
    world.state.content_intent = content_intent
    await stopped_bot.start()
    other_bot = world.add_member("Other", is_bot=True)
    await world.say(world.ana, world.general, "@everyone Meeting at five")
    await world.say(world.ana, world.general, f"{world.ben.mention} just us")
    await world.mention(other_bot, world.general, "Hello")
    await world.mention(world.add_user("Hook"), world.general, "Hello", webhook_id="7")
    await world.mention(world.ana, world.general, type=PIN_NOTICE)
    assert not world.general.from_bot and not world.general.typing_count


async def test_a_message_from_an_unknown_server_is_not_taken_for_a_dm(world, reading_bot):
    reading_bot.discord.client._connection._guilds.clear()
    await world.say(world.owner, world.general, "Not for the bot")
    assert not world.general.from_bot


async def test_listen_answers_every_message_in_that_channel_alone(world, reading_bot):
    await world.slash(world.ana, world.general, "listen", value=True)
    for channel in (world.general, world.random):
        await world.say(world.ben, channel, "Anyone?")
    await world.say(world.add_member("Other", is_bot=True), world.general, "Beep")
    await world.say(world.ben, world.general, files=[("cat.png", b"\x89PNG")])
    await world.slash(world.ana, world.general, "listen")
    await world.say(world.ben, world.general, "Still?")
    assert [request.messages[-1].text for request in reading_bot.backend.requests] == ["Anyone?"]
    assert len(world.general.from_bot) == 3 and not world.random.from_bot


async def test_listen_without_the_intent_says_how_to_turn_it_on(world, bot):
    answer = await world.slash(world.ana, world.general, "listen", value=True)
    assert "Message Content Intent" in answer.text and "developer portal" in answer.text


async def test_a_word_stays_in_its_channel(world, bot):
    elsewhere = world.add_guild("Elsewhere")
    elsewhere.members[world.ben] = []
    thread = world.add_thread(world.ben, world.general)
    channels = [world.general, world.random, thread, world.add_channel("general", elsewhere)]
    channels.append(world.dm(world.ben))
    for round_ in ("first", "second"):
        for number, channel in enumerate(channels):
            await world.ask(world.ben, channel, f"{round_}{number}")
            assert all(text.endswith(str(number)) for text in bot.prompt)
            assert len(bot.prompt) == (1 if round_ == "first" else 3)


async def test_the_prompt_knows_who_spoke_by_their_nickname(world, bot):
    world.guild.nicknames[world.ben] = "Benny"
    await world.ask(world.ben, world.general, "I like tea")
    await world.slash(world.cho, world.general, "ask", prompt="I like coffee")
    request = bot.backend.requests[-1]
    assert [message.speaker for message in request.messages if message.role == "user"] == [
        "Benny",
        "Cho",
    ]
    assert request.bot_name == "Sampler"


async def test_mentions_and_emoji_become_readable(world, bot):
    world.guild.nicknames[world.cho] = "Chocho"
    text = (
        f"Tell {world.cho.mention} and {world.moderators.mention} in {world.random.mention} "
        "<a:wave:123> at <t:86400:R> to use </pipeline show:5>"
    )
    await world.ask(world.ben, world.general, text)
    await world.slash(world.ben, world.general, "ask", prompt=text)
    readable = (
        "Tell @Chocho and @Moderators in #random :wave: at 1970-01-02 00:00 UTC "
        "to use /pipeline show"
    )
    assert bot.prompt[0] == bot.prompt[2] == readable
